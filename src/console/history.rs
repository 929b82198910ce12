//! Asks runners for older history, one page at a time.

use super::prelude::*;
use crate::{
    fleet::RunnerView,
    link::{LinkRequest, RunnerName},
};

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
