//! The things that need the operator's attention, without those that were acknowledged.

use std::collections::HashSet;

use crate::fleet::{Attention, Concern, Subject};

type AlertKey = (Concern, Subject, u64);

fn key(item: &Attention) -> AlertKey {
    (item.concern, item.subject.clone(), item.seq)
}

#[derive(Default)]
pub struct Alerts {
    /// The unacknowledged items, with the most urgent first.
    pub items: Vec<Attention>,
    /// The messages about stops that are not working. Acknowledging does not remove these.
    pub alarms: Vec<String>,
    acknowledged: HashSet<AlertKey>,
    /// The item that the operator last jumped to.
    visited: Option<AlertKey>,
}

impl Alerts {
    /// Returns true if any item is new. An item that clears and then comes back counts as new.
    pub fn refresh(&mut self, mut items: Vec<Attention>) -> bool {
        let alarms = items.iter().filter(|item| item.concern == Concern::Alarm);
        self.alarms = alarms.map(|item| item.text.clone()).collect();
        let current: HashSet<AlertKey> = items.iter().map(key).collect();
        self.acknowledged.retain(|held| current.contains(held));
        items.retain(|item| !self.acknowledged.contains(&key(item)));
        let known: HashSet<AlertKey> = self.items.iter().map(key).collect();
        self.items = items;
        self.items.iter().any(|item| !known.contains(&key(item)))
    }

    fn visited_index(&self) -> Option<usize> {
        let visited = self.visited.as_ref()?;
        self.items.iter().position(|item| key(item) == *visited)
    }

    /// The index of the item that the acknowledge key would remove.
    pub fn current(&self) -> usize {
        self.visited_index().unwrap_or(0)
    }

    pub fn visit_next(&mut self) -> Option<Subject> {
        let next = self.visited_index().map_or(0, |index| (index + 1) % self.items.len());
        let item = self.items.get(next)?;
        self.visited = Some(key(item));
        Some(item.subject.clone())
    }

    pub fn acknowledge(&mut self) -> Option<Attention> {
        let item = (!self.items.is_empty()).then(|| self.items.remove(self.current()))?;
        self.acknowledged.insert(key(&item));
        Some(item)
    }
}
