//! The inbox as the console last worked it out, and what its own operator has acknowledged.

use std::collections::HashMap;

use crate::{
    clock::Now,
    fleet::{Attention, Concern, Fleet, OwnAcknowledgements, Subject},
};

/// A problem that is older than this when it is first seen comes from history, and rings no bell.
const NEWS_MS: u64 = 60_000;

#[derive(Default)]
pub struct Alerts {
    /// The open items, with the most urgent first.
    pub items: Vec<Attention>,
    /// The halts that are in force, and then the acknowledged items.
    pub others: Vec<Attention>,
    /// The messages about stops that are not working, and locks that were overridden.
    pub alarms: Vec<String>,
    own: OwnAcknowledgements,
    /// The key of the item that the operator last jumped to.
    visited: Option<String>,
}

impl Alerts {
    /// Returns true if any item is new, or has spread to another robot.
    pub fn refresh(&mut self, fleet: &Fleet, now: Now) -> bool {
        let all = fleet.inbox(&self.own, now);
        let alarms = all.iter().filter(|item| match item.concern {
            // Whoever overrides a lock must not be able to acknowledge that before others see it.
            Concern::LockOverridden => {
                item.is_alert() || item.wall_ms.is_some_and(|at| now.wall_ms.abs_diff(at) < NEWS_MS)
            }
            concern => concern == Concern::Alarm,
        });
        self.alarms = alarms.map(|item| item.text.clone()).collect();
        // A problem that clears and then comes back is open again.
        self.own.retain(|key, _| all.iter().any(|item| item.key == *key));
        let before =
            HashMap::<_, _>::from_iter(self.items.drain(..).map(|it| (it.key, it.robots.len())));
        (self.items, self.others) = all.into_iter().partition(Attention::is_alert);
        self.items.iter().any(|item| {
            let has_spread =
                |robots: &usize| item.robots.len() > *robots && item.concern < Concern::Note;
            before.get(&item.key).is_none_or(has_spread)
                && item.wall_ms.is_none_or(|at| now.wall_ms.abs_diff(at) < NEWS_MS)
        })
    }

    pub fn find(&self, key: &str) -> Option<&Attention> {
        self.items.iter().chain(&self.others).find(|item| item.key == key)
    }

    fn visited_index(&self) -> Option<usize> {
        self.items.iter().position(|item| Some(&item.key) == self.visited.as_ref())
    }

    /// The index of the item that the footer shows, and that the acknowledge key would remove.
    pub fn current(&self) -> usize {
        self.visited_index().unwrap_or(0)
    }

    pub fn visit_next(&mut self) -> Option<Subject> {
        let next = self.visited_index().map_or(0, |index| (index + 1) % self.items.len());
        let item = self.items.get(next)?;
        self.visited = Some(item.key.clone());
        Some(item.subject.clone())
    }

    /// Hides the item on this console, whether or not its runners can be told.
    pub fn acknowledge(&mut self, item: &Attention) {
        self.own.entry(item.key.clone()).or_default().extend(item.runners.iter().cloned());
    }
}
