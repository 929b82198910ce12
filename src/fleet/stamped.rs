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
    pub(super) fn on<T>(&self, value: T) -> Stamped<T> {
        Stamped { seq: self.seq, at: self.at, value }
    }
}

impl<T> Stamped<T> {
    /// Takes the slot unless a newer event holds it. True if the slot was empty.
    pub(super) fn claim(self, slot: &mut Option<Self>) -> bool {
        let was_empty = slot.is_none();
        if slot.as_ref().is_none_or(|held| held.seq < self.seq) {
            *slot = Some(self);
        }
        was_empty
    }

    /// As [`Self::claim`], but with `replaces` it also takes the place of the same event.
    pub(super) fn claim_or_replace(self, slot: &mut Option<Self>, replaces: bool) -> bool {
        slot.take_if(|held| replaces && held.seq == self.seq);
        self.claim(slot)
    }

    /// Takes its place in a list ordered by `seq`. True if it was not there yet.
    pub(super) fn join(self, list: &mut Vec<Self>) -> bool {
        let place = list.binary_search_by_key(&self.seq, |held| held.seq);
        place.map_err(|place| list.insert(place, self)).is_err()
    }
}
