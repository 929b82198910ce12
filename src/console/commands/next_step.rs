//! The result of planning a command, and the wording that the dialogs about objectives share.

use color_eyre::eyre::Result;

use crate::console::{overlays::Overlay, prelude::*, tracker::Intent};

pub enum NextStep {
    Send(Vec<Intent>),
    Ask(Box<dyn Overlay>),
    HaltAll,
}

/// The error is a message for the operator: why nothing was sent, and what to do instead.
pub type Planned = Result<NextStep, String>;

pub fn describe_objective(objective: &ObjectiveView) -> String {
    let record = objective.record();
    let rounds = format!("{} of {} rounds used", record.rounds_started, record.max_rounds);
    [&record.objective, objective.phase_words(), &rounds].join(SEPARATOR)
}
