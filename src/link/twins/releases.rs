//! An operator who reaches a runner both ways has a name on each, and their lock has the name of the
//! way that delivered it first. So a release that a lock refuses is tried again through the site.

use hashlink::LruCache;

use crate::{
    link::{Delivery, OutgoingCommand},
    protocol::{Method, RefusalCode},
};

const MAX_RELEASES: usize = 1_000;
/// The second try needs an id of its own, since the runner remembers its answer to the first.
const SECOND_TRY: &str = "-site";

/// The id that the owner gave to the command that a runner has logged under this one.
pub fn original_id(command_id: &str) -> &str {
    command_id.strip_suffix(SECOND_TRY).unwrap_or(command_id)
}

pub struct Releases {
    first_tries: LruCache<String, OutgoingCommand>,
    /// The answer to the first try of each release that is on its second.
    refusals: LruCache<String, Delivery>,
}

impl Default for Releases {
    fn default() -> Self {
        Self { first_tries: LruCache::new(MAX_RELEASES), refusals: LruCache::new(MAX_RELEASES) }
    }
}

impl Releases {
    pub fn note(&mut self, command: &OutgoingCommand) {
        if matches!(command.action.method(), Method::ReleaseRobot | Method::UnlockRobot) {
            self.first_tries.insert(command.command_id.clone(), command.clone());
        }
    }

    /// Returns the command for the site, if this is a lock's refusal of a first try.
    pub fn second_try(&mut self, command_id: &str, state: &Delivery) -> Option<OutgoingCommand> {
        let command = self.first_tries.remove(command_id)?;
        matches!(state, Delivery::Answered(Err(it)) if it.code == RefusalCode::Locked).then(|| {
            let command_id = format!("{command_id}{SECOND_TRY}");
            self.refusals.insert(command_id.clone(), state.clone());
            OutgoingCommand { command_id, ..command }
        })
    }

    /// Turns the outcome of a second try into that of the owner's command.
    pub fn translate(&mut self, command_id: &mut String, state: &mut Delivery) {
        let Some(refusal) = self.refusals.get(command_id) else { return };
        if !matches!(state, Delivery::Answered(Ok(_)) | Delivery::Unknown) {
            *state = refusal.clone();
        }
        command_id.truncate(original_id(command_id).len());
    }
}
