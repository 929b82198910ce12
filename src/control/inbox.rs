//! Keeps operators' acknowledgements and notes, so that every console and the next shift has them.

use super::Control;
use crate::protocol::{Acknowledgement, Body, Command, InboxUpdated, Note, Refusal, RefusalCode};

/// Beyond this many, the oldest is forgotten.
const MAX_ACKNOWLEDGED: usize = 200;
const MAX_NOTES: usize = 50;

impl Control {
    pub(super) fn recover_inbox(&mut self, last: Option<InboxUpdated>) {
        if let Some(last) = last {
            self.inbox = last;
            self.publish_inbox();
        }
    }

    pub(super) fn acknowledge(&mut self, command: &Command, key: &str) {
        let InboxUpdated { acknowledged, notes } = &mut self.inbox;
        if notes.extract_if(.., |note| note.key == key).count() == 0 {
            let seen = command.guard.as_ref().map_or(0, |guard| guard.seen.seq.min(self.seq));
            let earlier = acknowledged.extract_if(.., |it| it.key == key).map(|it| it.through);
            let through = earlier.fold(seen, u64::max);
            acknowledged.push(Acknowledgement { key: key.into(), through, by: command.by.clone() });
            acknowledged.drain(..acknowledged.len().saturating_sub(MAX_ACKNOWLEDGED));
        }
        self.publish_inbox();
    }

    pub(super) fn leave_note(&mut self, command: &Command) -> Result<(), Refusal> {
        if self.inbox.notes.len() >= MAX_NOTES {
            let advice = format!("{MAX_NOTES} notes are open: acknowledge some first");
            return Err(RefusalCode::Invalid.because(advice));
        }
        let Command { command_id: key, by, verified, reason, .. } = command.clone();
        let (text, at) = (reason.unwrap_or_default(), self.now.wall_ms);
        self.inbox.notes.push(Note { key, text, by, verified, at });
        self.publish_inbox();
        Ok(())
    }

    fn publish_inbox(&mut self) {
        self.emit(Body::InboxUpdated(self.inbox.clone()));
    }
}
