//! Values that remember which event set them, so that the order of arrival does not matter.

use std::ops::Deref;

use crate::protocol::Millis;

#[derive(Clone, Debug, PartialEq)]
pub struct Stamped<T> {
    pub seq: u64,
    pub at: Millis,
    pub value: T,
}

impl<T> Deref for Stamped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl Stamped<()> {
    pub(super) fn with<T>(&self, value: T) -> Stamped<T> {
        Stamped { seq: self.seq, at: self.at, value }
    }
}

impl<T> Stamped<T> {
    /// Stores this in `slot` unless that holds a newer event. Returns true if the slot was empty.
    pub(super) fn store_if_newer(self, slot: &mut Option<Self>) -> bool {
        let was_empty = slot.is_none();
        if slot.as_ref().is_none_or(|stored| stored.seq < self.seq) {
            *slot = Some(self);
        }
        was_empty
    }

    /// Like [`Self::store_if_newer`], but with `replaces` it also overwrites an equal `seq`.
    pub(super) fn store_or_replace(self, slot: &mut Option<Self>, replaces: bool) -> bool {
        slot.take_if(|stored| replaces && stored.seq == self.seq);
        self.store_if_newer(slot)
    }

    /// Inserts this into a list that is sorted by `seq`. Returns true if it was not there yet.
    pub(super) fn insert_sorted(self, list: &mut Vec<Self>) -> bool {
        let position = list.binary_search_by_key(&self.seq, |stored| stored.seq);
        position.map_err(|position| list.insert(position, self)).is_err()
    }
}
