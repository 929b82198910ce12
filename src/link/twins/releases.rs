//! An operator who reaches a runner both ways has a name on each, and may hold a lock under either
//! or both. So a release that leaves the robot locked is tried again through the site.

use hashlink::LruCache;

use crate::{
    link::{Delivery, OutgoingCommand},
    protocol::{Method, RefusalCode, SECOND_TRY},
};

const MAX_RELEASES: usize = 1_000;

/// The id that the owner gave to the command that a runner has logged under this one.
pub fn original_id(command_id: &str) -> &str {
    command_id.strip_suffix(SECOND_TRY).unwrap_or(command_id)
}

pub struct Releases {
    first_tries: LruCache<String, OutgoingCommand>,
    /// The answer to the first try of each release that is on its second.
    first_answers: LruCache<String, Delivery>,
}

impl Default for Releases {
    fn default() -> Self {
        Self {
            first_tries: LruCache::new(MAX_RELEASES),
            first_answers: LruCache::new(MAX_RELEASES),
        }
    }
}

impl Releases {
    pub fn note(&mut self, command: &OutgoingCommand) {
        if matches!(command.action.method(), Method::ReleaseRobot | Method::UnlockRobot) {
            self.first_tries.insert(command.command_id.clone(), command.clone());
        }
    }

    /// Returns the command for the site, if this answer to a first try says that a lock remains.
    pub fn second_try(&mut self, command_id: &str, state: &Delivery) -> Option<OutgoingCommand> {
        let command = self.first_tries.remove(command_id)?;
        let is_locked = match state {
            Delivery::Answered(Ok(accepted)) => accepted.still_locked.is_some(),
            Delivery::Answered(Err(refusal)) => refusal.code == RefusalCode::Locked,
            _ => false,
        };
        is_locked.then(|| {
            // It needs an id of its own, since the runner remembers its answer to the first.
            let command_id = format!("{command_id}{SECOND_TRY}");
            self.first_answers.insert(command_id.clone(), state.clone());
            OutgoingCommand { command_id, ..command }
        })
    }

    /// Turns the outcome of a second try into that of the owner's command.
    pub fn translate(&mut self, command_id: &mut String, state: &mut Delivery) {
        let Some(first_answer) = self.first_answers.get(command_id) else { return };
        if !matches!(state, Delivery::Answered(Ok(_)) | Delivery::Unknown) {
            *state = first_answer.clone();
        }
        command_id.truncate(original_id(command_id).len());
    }
}
