//! A buffer of the newest events, shared by all clients. Each client keeps only a position. No I/O.

use std::collections::VecDeque;

use crate::protocol::Json;

/// A client that falls further behind than this is disconnected as too slow.
const MAX_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub struct Backlog {
    events: VecDeque<Json>,
    bytes: usize,
    /// The `seq` just before the oldest buffered event. Within one run, `seq` has no gaps.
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

    /// The events after `seq`, or `None` if some have been dropped or `seq` is in the future.
    pub fn since(&self, seq: u64) -> Option<impl Iterator<Item = &Json>> {
        let skipped = usize::try_from(seq.checked_sub(self.base_seq)?).ok()?;
        (skipped <= self.events.len()).then(|| self.events.range(skipped..))
    }
}
