//! Which of a runner's events have been seen, so that none counts twice and a gap is known.

use std::collections::BTreeMap;

use crate::protocol::Millis;

const MAX_RANGES: usize = 100_000;

/// Ranges of `seq`. By its first `seq`, each has its last `seq` and the time of its first event.
#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<u64, (u64, Millis)>);

impl Coverage {
    /// Returns false if the event has been seen before.
    pub fn add(&mut self, seq: u64, at: Millis) -> bool {
        let before = self.0.range(..=seq).next_back().map(|(first, range)| (*first, *range));
        let (first, began) = match before {
            Some((_, (last, _))) if last >= seq => return false,
            Some((first, (last, began))) if last + 1 == seq => (first, began),
            _ => (seq, at),
        };
        let after = seq.checked_add(1).and_then(|next| self.0.remove(&next));
        self.0.insert(first, (after.map_or(seq, |(last, _)| last), began));
        if self.0.len() > MAX_RANGES {
            self.0.pop_first();
        }
        true
    }

    pub fn newest_seq(&self) -> u64 {
        self.0.last_key_value().map_or(0, |(_, (last, _))| *last)
    }

    /// The first `seq` and the time from which no event is missing, up to the newest.
    pub fn complete_from(&self) -> Option<(u64, Millis)> {
        self.0.last_key_value().map(|(first, (_, began))| (*first, *began))
    }
}
