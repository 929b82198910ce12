//! Which records have been taken, by their content, since most have no id.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
};

use crate::protocol::{Body, Json, Millis, PlanEvent};

/// More than a journal of the default size holds.
const MAX_RECORDS: usize = 1_500_000;
/// The reading that stands for the journal.
pub const JOURNAL: u64 = 0;

#[derive(Default)]
pub struct Seen {
    hasher: RandomState,
    copies: HashMap<u64, Copies>,
    order: VecDeque<(u64, Millis)>,
    /// Records from before this were taken once, and are no longer remembered one by one.
    pub forgotten_until: Millis,
}

/// A log can rightly hold one line twice, such as two fragments of text in one millisecond.
#[derive(Default)]
struct Copies {
    taken: u32,
    /// How many the newest reading has met.
    met: u32,
    reading: u64,
}

impl Seen {
    pub fn is_new(&mut self, reading: u64, at: Millis, body: &Body) -> bool {
        let (key, most) = match body.plan() {
            Some(PlanEvent { source_id, event_id: Some(id), .. }) => {
                (self.hasher.hash_one((source_id, id)), 1)
            }
            _ => (self.hasher.hash_one(Json::of(body).text()), u32::MAX),
        };
        let copies = self.copies.entry(key).or_insert_with(|| {
            self.order.push_back((key, at));
            Copies::default()
        });
        let before = if copies.reading == reading { copies.met } else { 0 };
        (copies.reading, copies.met) = (reading, before.saturating_add(1).min(most));
        let is_new = copies.met > copies.taken;
        copies.taken = copies.taken.max(copies.met);
        if self.order.len() > MAX_RECORDS
            && let Some((oldest, at)) = self.order.pop_front()
        {
            self.copies.remove(&oldest);
            self.forgotten_until = self.forgotten_until.max(at.saturating_add(1));
        }
        is_new
    }
}
