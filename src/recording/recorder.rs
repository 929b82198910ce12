//! Decides which events from a link to write, so that a recording has each exactly once. No I/O.

use super::written::WrittenEvents;
use crate::{link::Update, protocol::Event};

#[derive(Default)]
pub struct Recorder {
    written: WrittenEvents,
    /// How many times the runner has begun a new journal, in which `seq` starts from 1 again.
    pub new_journals: u64,
    /// Every event up to this `seq` is written, or is known to be gone.
    complete_to: u64,
    newest: u64,
    backfill: Backfill,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Backfill {
    #[default]
    NotStarted,
    /// History is being loaded until no `seq` is missing.
    Gaps,
    /// All of the history is being loaded, because the runner has reused some `seq` numbers.
    Whole,
    Done,
}

#[derive(Debug, Default, PartialEq)]
pub struct RecorderOutput {
    pub write: Vec<Event>,
    pub load_past: bool,
    /// How many events were missed while the link was down, and are gone from the runner's journal.
    pub lost: u64,
}

impl Recorder {
    /// Marks an event as already written, when appending to an existing recording.
    pub fn resume(&mut self, new_journals: u64, event: &Event) {
        if new_journals > self.new_journals {
            *self = Self { new_journals, ..Self::default() };
        }
        if new_journals == self.new_journals {
            self.written.insert(event);
            self.newest = self.newest.max(event.seq);
        }
    }

    /// True once the runner's current state and all its history have been written.
    pub fn is_complete(&self) -> bool {
        self.backfill == Backfill::Done
    }

    pub fn update(&mut self, update: Update) -> RecorderOutput {
        let (events, more) = match update {
            Update::Synced { reset, events, cursor } => {
                if reset {
                    self.start_over(&events, cursor.seq);
                }
                self.newest = cursor.seq;
                (events, reset.then_some(true))
            }
            Update::Live(events) => (events, None),
            Update::Past { events, more } => (events, Some(more)),
            _ => return RecorderOutput::default(),
        };
        let mut output = RecorderOutput { write: events, ..RecorderOutput::default() };
        output.write.retain(|event| event.seq > 0 && self.written.insert(event));
        self.newest = output.write.iter().map(|event| event.seq).fold(self.newest, u64::max);
        if let Some(more) = more.filter(|_| !self.is_complete()) {
            let missing = self.written.missing(self.complete_to + 1..=self.newest);
            output.load_past = more && (missing > 0 || self.backfill == Backfill::Whole);
            if !output.load_past {
                output.lost = if self.complete_to > 0 { missing } else { 0 };
                self.backfill = Backfill::Done;
            }
        }
        if self.is_complete() {
            self.complete_to = self.newest;
        }
        output
    }

    fn start_over(&mut self, present: &[Event], seq: u64) {
        let is_renumbered =
            seq < self.newest || present.iter().any(|event| self.written.contradicts(event));
        if is_renumbered && !present.iter().any(|event| self.written.has(event)) {
            *self = Self { new_journals: self.new_journals + 1, ..Self::default() };
        }
        self.complete_to = self.complete_to.min(seq);
        self.backfill = if is_renumbered || self.backfill == Backfill::Whole {
            Backfill::Whole
        } else {
            Backfill::Gaps
        };
    }
}
