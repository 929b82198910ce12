//! Requests what a runner does not send unasked: older history, and large inputs and outputs.

use super::prelude::*;
use crate::{link::Update, protocol::rpc::HistoryQuery};

/// Requests are small, so that values the operator has moved away from do not tie up a slow link.
const EVENTS_AT_ONCE: usize = 8;
/// The large values of one event are requested at most once in this time.
const RETRY_MS: u64 = 10_000;

/// A runner that has answered, reconnected or gone can be asked again.
pub fn follow(ui: &mut UiState, runner: &RunnerName, update: &Update) {
    if let Update::Found { more: false, .. } | Update::Synced { .. } | Update::Removed = update {
        ui.fetching_from.remove(runner);
    }
}

/// Requests what the inspector needs, and the events in `in_overlay`.
pub fn fetch_what_is_shown(ui: &mut UiState, in_overlay: Option<(RunnerName, Vec<u64>)>) {
    let inspected = ui.inspection.as_ref().and_then(|open| {
        let (runner, mission) = ui.mission(&open.mission)?;
        let seqs =
            mission.step(open.step).unloaded().into_iter().chain(mission.unloaded_definition());
        Some((runner.name.clone(), seqs.collect()))
    });

    for (runner, seqs) in in_overlay.into_iter().chain(inspected) {
        fetch(ui, runner, seqs);
    }
}

/// If the shown mission lacks the large values of `seqs`, requests them, warns, and returns true.
pub fn lacks_large_values(ui: &mut UiState, act: UiAction, seqs: Vec<u64>) -> bool {
    let Some((runner, _)) = ui.shown_mission().filter(|_| !seqs.is_empty()) else { return false };
    let name = runner.name.clone();
    let key = ui.key(act);
    ui.warn(match ui.live_fleet().runner(&name).is_some_and(|it| it.is_heard(ui.real_now)) {
        true => format!("it is large, and is being loaded: press {key} again in a moment"),
        false => format!("it is too large to have been loaded, and {name} cannot be asked now"),
    });
    fetch(ui, name, seqs);
    true
}

fn fetch(ui: &mut UiState, runner: RunnerName, mut seqs: Vec<u64>) {
    let now = ui.real_now;
    let is_heard = ui.live_fleet().runner(&runner).is_some_and(|it| it.is_heard(now));
    let (busy, asked_mono_ms) = (&mut ui.fetching_from, &mut ui.fetched_mono_ms);
    asked_mono_ms.retain(|_, at| now.mono_ms < *at + RETRY_MS);
    seqs.retain(|seq| !asked_mono_ms.contains_key(&(runner.clone(), *seq)));
    seqs.truncate(EVENTS_AT_ONCE);
    if is_heard && !seqs.is_empty() && busy.insert(runner.clone()) {
        asked_mono_ms.extend(seqs.iter().map(|seq| ((runner.clone(), *seq), now.mono_ms)));
        let query = HistoryQuery { seqs, ..HistoryQuery::default() };
        ui.request(runner, LinkRequest::Find(query));
    }
}

/// Requests one more page of a runner's history, unless a page is already on its way.
pub fn load_more(ui: &mut UiState, runner: RunnerName) {
    let is_idle = ui.loading.get(&runner).is_none_or(|due| *due == 0);
    if is_idle && ui.live_fleet().runner(&runner).is_some_and(RunnerView::has_more_past) {
        load_past(ui, runner, 1);
    }
}

pub fn load_past(ui: &mut UiState, runner: RunnerName, pages: usize) {
    ui.loading.insert(runner.clone(), pages);
    ui.request(runner, LinkRequest::LoadPast { pages });
}
