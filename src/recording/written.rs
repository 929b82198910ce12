//! Which of one runner's events a recording has, so that none is written twice and a gap shows.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    ops::RangeInclusive,
};

use crate::protocol::Event;

const PAGE_EVENTS: u64 = 1_024;
/// 16 million events, which is more than a journal keeps.
const MAX_PAGES: usize = 16_384;

/// A `seq` alone is not enough: a runner that is killed gives out the unsaved ones again.
#[derive(Default)]
pub struct Written {
    hasher: RandomState,
    /// A fingerprint for each `seq`; 0 where there is none.
    pages: BTreeMap<u64, Vec<u32>>,
}

impl Written {
    /// Not of the whole text, which has `runner` added once it has been in a recording.
    fn fingerprint(&self, event: &Event) -> u32 {
        self.hasher.hash_one((event.at, event.body.kind(), event.body.mission_id())) as u32 | 1
    }

    fn at(&self, seq: u64) -> u32 {
        self.pages.get(&(seq / PAGE_EVENTS)).map_or(0, |page| page[(seq % PAGE_EVENTS) as usize])
    }

    pub fn has(&self, event: &Event) -> bool {
        self.at(event.seq) == self.fingerprint(event)
    }

    /// Another event was written under its `seq`.
    pub fn contradicts(&self, event: &Event) -> bool {
        self.at(event.seq) != 0 && !self.has(event)
    }

    /// True if it is new.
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
