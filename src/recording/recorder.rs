//! Turns one link's updates into every event of its runner, once. No I/O.

use super::written::Written;
use crate::{link::Update, protocol::Event};

#[derive(Default)]
pub struct Recorder {
    written: Written,
    /// How many times its runner has begun a new journal, whose numbers start over.
    pub new_journals: u64,
    /// Every event up to this `seq` is written, or is known to be gone.
    complete_to: u64,
    newest: u64,
    past: Past,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Past {
    #[default]
    Unasked,
    /// Until no `seq` is missing.
    Gaps,
    /// To its end, as some numbers now stand for other events.
    Whole,
    Done,
}

#[derive(Debug, Default, PartialEq)]
pub struct Step {
    pub write: Vec<Event>,
    pub load_past: bool,
    /// Events from while the link was down that the runner's journal no longer has.
    pub lost: u64,
}

impl Recorder {
    /// Counts an event of an earlier recording as written.
    pub fn resume(&mut self, new_journals: u64, event: &Event) {
        if new_journals > self.new_journals {
            *self = Self { new_journals, ..Self::default() };
        }
        if new_journals == self.new_journals {
            self.written.insert(event);
            self.newest = self.newest.max(event.seq);
        }
    }

    /// The present and all the past are written.
    pub fn is_complete(&self) -> bool {
        self.past == Past::Done
    }

    pub fn update(&mut self, update: Update) -> Step {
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
            _ => return Step::default(),
        };
        let mut step = Step { write: events, ..Step::default() };
        step.write.retain(|event| event.seq > 0 && self.written.insert(event));
        self.newest = step.write.iter().map(|event| event.seq).fold(self.newest, u64::max);
        if let Some(more) = more.filter(|_| !self.is_complete()) {
            let missing = self.written.missing(self.complete_to + 1..=self.newest);
            step.load_past = more && (missing > 0 || self.past == Past::Whole);
            if !step.load_past {
                step.lost = if self.complete_to > 0 { missing } else { 0 };
                self.past = Past::Done;
            }
        }
        if self.is_complete() {
            self.complete_to = self.newest;
        }
        step
    }

    fn start_over(&mut self, present: &[Event], seq: u64) {
        let is_renumbered =
            seq < self.newest || present.iter().any(|event| self.written.contradicts(event));
        if is_renumbered && !present.iter().any(|event| self.written.has(event)) {
            *self = Self { new_journals: self.new_journals + 1, ..Self::default() };
        }
        self.complete_to = self.complete_to.min(seq);
        self.past =
            if is_renumbered || self.past == Past::Whole { Past::Whole } else { Past::Gaps };
    }
}
