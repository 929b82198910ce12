//! Stores values that can be found by id or by slot number, so that indexes need hold only numbers.

use std::{collections::HashMap, sync::Arc};

use slab::Slab;

#[derive(Clone, Debug)]
pub(super) struct IdSlab<T> {
    slots: HashMap<Arc<str>, usize>,
    /// The values are large. Boxing them keeps the slab's spare capacity from costing much memory.
    items: Slab<(Arc<str>, Box<T>)>,
}

impl<T> Default for IdSlab<T> {
    fn default() -> Self {
        Self { slots: HashMap::new(), items: Slab::new() }
    }
}

impl<T> IdSlab<T> {
    pub fn get(&self, id: &str) -> Option<&T> {
        self.at(*self.slots.get(id)?)
    }

    pub fn at(&self, slot: usize) -> Option<&T> {
        self.items.get(slot).map(|(_, value)| &**value)
    }

    pub fn at_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.items.get_mut(slot).map(|(_, value)| &mut **value)
    }

    /// Returns the slot and the value of `id`. If the id is new, `make` creates the value.
    pub fn get_or_make(&mut self, id: &str, make: impl FnOnce(&Arc<str>) -> T) -> (usize, &mut T) {
        let slot = self.slots.get(id).copied().unwrap_or_else(|| {
            let id = Arc::<str>::from(id);
            let slot = self.items.insert((id.clone(), Box::new(make(&id))));
            self.slots.insert(id, slot);
            slot
        });
        (slot, &mut self.items[slot].1)
    }

    pub fn remove(&mut self, slot: usize) -> Option<T> {
        let (id, value) = self.items.try_remove(slot)?;
        self.slots.remove(&id);
        Some(*value)
    }
}
