//! The newest events, shared by all clients: each has only a place in it. No I/O.

use std::collections::VecDeque;

use crate::protocol::Json;

/// A client further behind than this is too slow, and is closed.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Backlog {
    events: VecDeque<Json>,
    bytes: usize,
    /// The `seq` just before the oldest event here. Within a run there are no gaps.
    base_seq: u64,
}

impl Backlog {
    pub fn after(base_seq: u64) -> Self {
        Self { events: VecDeque::new(), bytes: 0, base_seq }
    }

    pub fn push(&mut self, event: Json) {
        self.bytes += event.text().len();
        self.events.push_back(event);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.events.pop_front()
        {
            self.bytes -= oldest.text().len();
            self.base_seq += 1;
        }
    }

    /// `None` if some of the events after `seq` are gone, or if `seq` is yet to come.
    pub fn since(&self, seq: u64) -> Option<impl Iterator<Item = &Json>> {
        let skipped = usize::try_from(seq.checked_sub(self.base_seq)?).ok()?;
        (skipped <= self.events.len()).then(|| self.events.range(skipped..))
    }
}
