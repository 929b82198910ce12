//! Keeps the counts of each site, and subscribes to the runners that are on screen or in trouble.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexSet;
use itertools::Itertools;

use crate::{
    clock::Now,
    console::list::{List, Row},
    fleet::{Attention, Concern, Fleet, RunnerView},
    link::{LinkRequest, RunnerName},
    planner::SiteCount,
};

/// A site of up to this many runners would fit on a small screen, so all of it counts as on screen.
const SMALL_SITE: usize = 20;
const MAX_MARKED: usize = 100;
const MAX_IN_TROUBLE: usize = 32;
const MAX_OUTGROWN: usize = 64;
/// Holding a key down must not subscribe to every runner that it passes.
const CHOOSE_EVERY_MS: u64 = 200;

#[derive(Default)]
pub struct Sites {
    pub counts: BTreeMap<RunnerName, SiteCount>,
    subscribed: HashSet<RunnerName>,
    next_choice_ms: u64,
}

fn runners_of<'a>(fleet: &'a Fleet, row: &Row, now: Now) -> Vec<&'a RunnerView> {
    match row {
        Row::Robot(id) => fleet.robot(id, now).iter().flat_map(|it| it.runners()).collect(),
        Row::Objective(id) => fleet.objective(id, now).iter().flat_map(|it| it.runners()).collect(),
        Row::Mission(key) => Vec::from_iter(fleet.runner(&key.runner)),
        Row::Session(key) => Vec::from_iter(fleet.runner(&key.runner)),
        Row::Custom(_) => Vec::new(),
    }
}

impl Sites {
    /// Returns the requests that change the subscriptions. `alerts` has the most urgent first.
    pub fn choose(
        &mut self,
        fleet: &Fleet,
        list: &List,
        height: usize,
        alerts: &[Attention],
        now: Now,
    ) -> Vec<(RunnerName, LinkRequest)> {
        if self.counts.is_empty() || now.mono_ms < self.next_choice_ms {
            return Vec::new();
        }
        self.next_choice_ms = now.mono_ms + CHOOSE_EVERY_MS;
        let visible = list.rows.iter().skip(list.top).take(height);
        let rows =
            list.selected().into_iter().chain(visible).chain(list.marks.iter().take(MAX_MARKED));
        let on_screen =
            rows.flat_map(|row| runners_of(fleet, row, now).into_iter().take(SMALL_SITE));
        let open = alerts.iter().filter(|item| item.concern != Concern::RunnerStale);
        let is_on_site =
            |name: &&RunnerName| fleet.runner(name).is_some_and(|it| it.site.is_some());
        let in_trouble = open.flat_map(|item| &item.runners).map(|(name, _)| name);
        let in_trouble = in_trouble.filter(is_on_site).unique().take(MAX_IN_TROUBLE);
        let outgrown = self.counts.values().flat_map(|count| &count.outgrown).take(MAX_OUTGROWN);
        let is_small = self.counts.values().map(|count| count.runners).sum::<usize>() <= SMALL_SITE;
        let all = is_small.then(|| fleet.runners().filter(|it| !it.has_exited()));
        let named = in_trouble.chain(outgrown).filter_map(|name| fleet.runner(name));
        let wanted =
            on_screen.chain(named).chain(all.into_iter().flatten()).filter(|it| it.site.is_some());
        let wanted = IndexSet::<_>::from_iter(wanted.map(|it| (&it.name, it.is_summarized())));
        // A subscription that has not begun is asked for again, as the site may have had too many.
        let new = wanted
            .iter()
            .filter(|(name, is_summarized)| *is_summarized || !self.subscribed.contains(*name));
        let mut requests =
            Vec::from_iter(new.map(|&(name, _)| (name.clone(), LinkRequest::Subscribe)));
        let before = std::mem::replace(
            &mut self.subscribed,
            wanted.iter().map(|&(name, _)| name.clone()).collect(),
        );
        let dropped = before.into_iter().filter(|name| !self.subscribed.contains(name));
        requests.extend(dropped.map(|name| (name, LinkRequest::Unsubscribe)));
        requests
    }
}
