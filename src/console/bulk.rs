//! Asks for large inputs and outputs when someone looks at them.

use std::collections::{HashMap, HashSet};

use super::{
    app::{App, ConsoleEffect},
    keymap::Act,
    targets::shown_mission,
};
use crate::{
    fleet::MissionRun,
    link::{LinkRequest, RunnerName, Update},
    protocol::{Level, rpc::HistoryQuery},
};

/// So few that what is no longer looked at does not hold a slow link for long.
const EVENTS_AT_ONCE: usize = 8;
/// An event that was asked for and is still not whole is not asked for again within this time.
const AGAIN_MS: u64 = 10_000;

#[derive(Default)]
pub struct Fetches {
    /// The runners that owe an answer.
    busy: HashSet<RunnerName>,
    asked_mono_ms: HashMap<(RunnerName, u64), u64>,
}

impl Fetches {
    pub fn follow(&mut self, runner: &RunnerName, update: &Update) {
        if matches!(
            update,
            Update::Found { more: false, .. } | Update::Synced { .. } | Update::Removed
        ) {
            self.busy.remove(runner);
        }
    }
}

impl App {
    pub fn fetch_what_is_shown(&mut self) {
        let inspected = self.inspection.as_ref().and_then(|open| {
            let (runner, mission) = self.mission(&open.mission)?;
            let seqs =
                mission.step(open.step).unloaded().into_iter().chain(mission.unloaded_definition());
            Some((runner.name.clone(), seqs.collect()))
        });
        let in_overlay = self.overlays.last().and_then(|overlay| overlay.unloaded(self));
        for (runner, seqs) in in_overlay.into_iter().chain(inspected) {
            self.fetch(runner, seqs);
        }
    }

    /// For an action that needs some of the shown mission whole. If that is not here yet, it is
    /// asked for, and the operator is told.
    pub fn lacks_bulk(&mut self, act: Act, unloaded: impl FnOnce(&MissionRun) -> Vec<u64>) -> bool {
        let Some((runner, mission)) = shown_mission(self) else { return false };
        let (name, seqs) = (runner.name.clone(), unloaded(mission));
        if seqs.is_empty() {
            return false;
        }
        let text =
            match self.live_fleet().runner(&name).is_some_and(|it| it.is_heard(self.real_now)) {
                true => format!(
                    "it is large, and is being loaded: press {} again in a moment",
                    self.key(act)
                ),
                false => {
                    format!("it is too large to have been loaded, and {name} cannot be asked now")
                }
            };
        self.say(Level::Warning, text);
        self.fetch(name, seqs);
        true
    }

    fn fetch(&mut self, runner: RunnerName, mut seqs: Vec<u64>) {
        let now = self.real_now;
        let is_heard = self.live_fleet().runner(&runner).is_some_and(|it| it.is_heard(now));
        let Fetches { busy, asked_mono_ms } = &mut self.fetches;
        asked_mono_ms.retain(|_, at| now.mono_ms < *at + AGAIN_MS);
        seqs.retain(|seq| !asked_mono_ms.contains_key(&(runner.clone(), *seq)));
        seqs.truncate(EVENTS_AT_ONCE);
        if is_heard && !seqs.is_empty() && busy.insert(runner.clone()) {
            asked_mono_ms.extend(seqs.iter().map(|seq| ((runner.clone(), *seq), now.mono_ms)));
            let query = HistoryQuery { seqs, ..HistoryQuery::default() };
            self.effects.push(ConsoleEffect::Send(runner, LinkRequest::Find(query)));
        }
    }
}
