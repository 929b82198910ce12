//! Detects duplicate records by a hash of their content, since most records have no id.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
};

use crate::protocol::{Body, Json, Millis, PlanEvent};

/// This is more records than a journal of the default size holds.
const MAX_RECORDS: usize = 1_500_000;
/// The pass id for records that are read back from the runner's own journal.
pub const JOURNAL: u64 = 0;

#[derive(Default)]
pub struct Seen {
    hasher: RandomState,
    copies: HashMap<u64, Copies>,
    order: VecDeque<(u64, Millis)>,
    /// Records older than this count as seen, although their hashes have been dropped.
    pub forgotten_until: Millis,
}

/// Counts identical records, since a log can validly hold the same line twice.
#[derive(Default)]
struct Copies {
    taken: u32,
    /// How many of them the latest pass over the file has found.
    found: u32,
    pass: u64,
}

impl Seen {
    pub fn is_new(&mut self, pass: u64, at: Millis, body: &Body) -> bool {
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
        let before = if copies.pass == pass { copies.found } else { 0 };
        (copies.pass, copies.found) = (pass, before.saturating_add(1).min(most));
        let is_new = copies.found > copies.taken;
        copies.taken = copies.taken.max(copies.found);
        if self.order.len() > MAX_RECORDS
            && let Some((oldest, at)) = self.order.pop_front()
        {
            self.copies.remove(&oldest);
            self.forgotten_until = self.forgotten_until.max(at.saturating_add(1));
        }
        is_new
    }
}
