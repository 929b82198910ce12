//! Remembers which of a runner's events have been recorded, to avoid repeats and to find gaps.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    ops::RangeInclusive,
};

use crate::protocol::Event;

const PAGE_EVENTS: u64 = 1_024;
/// This many pages hold 16 million events, which is more than a journal keeps.
const MAX_PAGES: usize = 16_384;

/// Keeps a fingerprint for each `seq`, because a killed runner reuses the numbers it had not saved.
#[derive(Default)]
pub struct WrittenEvents {
    hasher: RandomState,
    /// The fingerprints in pages of `PAGE_EVENTS`. A 0 means that no event has that `seq`.
    pages: BTreeMap<u64, Vec<u32>>,
}

impl WrittenEvents {
    /// Hashes only a few fields, since the text differs once a recording has added `runner` to it.
    fn fingerprint(&self, event: &Event) -> u32 {
        self.hasher.hash_one((event.at, event.body.kind(), event.body.mission_id())) as u32 | 1
    }

    fn at(&self, seq: u64) -> u32 {
        self.pages.get(&(seq / PAGE_EVENTS)).map_or(0, |page| page[(seq % PAGE_EVENTS) as usize])
    }

    pub fn has(&self, event: &Event) -> bool {
        self.at(event.seq) == self.fingerprint(event)
    }

    /// True if a different event was written with the same `seq`.
    pub fn contradicts(&self, event: &Event) -> bool {
        self.at(event.seq) != 0 && !self.has(event)
    }

    /// Returns true if the event is new.
    pub fn insert(&mut self, event: &Event) -> bool {
        let fingerprint = self.fingerprint(event);
        let page = self.pages.entry(event.seq / PAGE_EVENTS);
        let page = page.or_insert_with(|| vec![0; PAGE_EVENTS as usize]);
        let before = std::mem::replace(&mut page[(event.seq % PAGE_EVENTS) as usize], fingerprint);
        if self.pages.len() > MAX_PAGES {
            self.pages.pop_first();
        }
        before != fingerprint
    }

    pub fn missing(&self, seqs: RangeInclusive<u64>) -> u64 {
        if seqs.is_empty() {
            return 0;
        }
        let pages = self.pages.range(seqs.start() / PAGE_EVENTS..=seqs.end() / PAGE_EVENTS);
        let slots = pages.flat_map(|(number, page)| (number * PAGE_EVENTS..).zip(page));
        let held = slots.filter(|(seq, fingerprint)| **fingerprint != 0 && seqs.contains(seq));
        seqs.end() - seqs.start() + 1 - held.count() as u64
    }
}
