//! Things with ids, each in a numbered slot, so that the index needs to hold only numbers.

use std::{hash::BuildHasher, sync::Arc};

use hashbrown::{DefaultHashBuilder, HashTable};
use slab::Slab;

/// The table and the slab are kept small, since every event goes through both.
#[derive(Clone, Debug)]
pub(super) struct IdSlab<T> {
    slots: HashTable<usize>,
    hasher: DefaultHashBuilder,
    items: Slab<Box<Item<T>>>,
}

#[derive(Clone, Debug)]
struct Item<T> {
    id: Arc<str>,
    hash: u64,
    value: T,
}

impl<T> Default for IdSlab<T> {
    fn default() -> Self {
        Self { slots: HashTable::new(), hasher: DefaultHashBuilder::default(), items: Slab::new() }
    }
}

impl<T> IdSlab<T> {
    fn slot(&self, id: &str, hash: u64) -> Option<usize> {
        self.slots.find(hash, |&slot| *self.items[slot].id == *id).copied()
    }

    pub fn get(&self, id: &str) -> Option<&T> {
        self.at(self.slot(id, self.hasher.hash_one(id))?)
    }

    /// Nearly always the thing with this id, found without reading it.
    pub fn likely(&self, id: &str) -> Option<&T> {
        self.at(*self.slots.find(self.hasher.hash_one(id), |_| true)?)
    }

    pub fn at(&self, slot: usize) -> Option<&T> {
        self.items.get(slot).map(|item| &item.value)
    }

    pub fn at_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.items.get_mut(slot).map(|item| &mut item.value)
    }

    /// With its slot.
    pub fn get_or_make(&mut self, id: &str, make: impl FnOnce(&Arc<str>) -> T) -> (usize, &mut T) {
        let hash = self.hasher.hash_one(id);
        let slot = self.slot(id, hash).unwrap_or_else(|| {
            let id = Arc::from(id);
            let slot = self.items.insert(Box::new(Item { value: make(&id), id, hash }));
            self.slots.insert_unique(hash, slot, |&slot| self.items[slot].hash);
            slot
        });
        (slot, &mut self.items[slot].value)
    }

    /// Gives what `last_look` reads of the thing before it goes.
    pub fn remove<R>(&mut self, slot: usize, last_look: impl FnOnce(&T) -> R) -> Option<R> {
        let item = self.items.try_remove(slot)?;
        self.slots.find_entry(item.hash, |&held| held == slot).ok()?.remove();
        Some(last_look(&item.value))
    }
}
