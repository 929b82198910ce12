//! The result of planning a command, and helpers that stop and start commands share.

use color_eyre::eyre::Result;

use crate::console::{overlays::Overlay, permissions::why_not_sent, prelude::*, tracker::Intent};

pub enum NextStep {
    Send(Vec<Intent>),
    Ask(Box<dyn Overlay>),
    HaltAll,
}

/// The error is a message for the operator: why nothing was sent, and what to do instead.
pub type Planned<T = NextStep> = Result<T, String>;

pub fn describe_objective(objective: &ObjectiveView) -> String {
    let record = objective.record();
    let rounds = format!("{} of {} rounds used", record.rounds_started, record.max_rounds);
    [&record.objective, objective.phase_words(), &rounds].join(SEPARATOR)
}

/// Returns `intents`, or if there are none, the reason why no runner allows `method`.
pub fn allowed(intents: Vec<Intent>, targets: &Targets, method: Method) -> Planned<Vec<Intent>> {
    match intents.is_empty() {
        true => Err(why_not_sent(targets.runners.values().copied(), &[method])),
        false => Ok(intents),
    }
}
