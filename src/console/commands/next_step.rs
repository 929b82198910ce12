//! What asking for a command leads to.

use crate::{
    console::{overlays::overlay::Overlay, prelude::*, tracker::Intent},
    fleet::ObjectiveView,
};

pub enum NextStep {
    Send(Vec<Intent>),
    Ask(Box<dyn Overlay>),
    HaltAll,
}

/// The move, or why there is none and what to do instead.
pub type Planned = Result<NextStep, String>;

pub fn describe_objective(objective: &ObjectiveView) -> String {
    let record = objective.record();
    let rounds = format!("{} of {} rounds used", record.rounds_started, record.max_rounds);
    [&record.objective, objective.phase_words(), &rounds].join(SEPARATOR)
}
