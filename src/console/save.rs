//! Collects the events of a mission, its reruns and the commands on its robots, to save to a file.

use std::{collections::HashSet, path::PathBuf};

use indexmap::IndexSet;

use super::{export::MissionExport, prelude::*};
use crate::{
    protocol::{Body, Event, rpc::HistoryQuery},
    replay::IndexKey,
};

/// At most this many reruns and originals are saved with a mission, the closest ones first.
const MAX_RELATED: usize = 50;
/// After waiting this long for a runner's history, the save goes ahead with what is loaded.
const TIMEOUT_MS: u64 = 10_000;

/// A save that waits for a live runner's history, which the console may not have loaded.
pub struct PendingSave {
    mission: MissionKey,
    path: Option<PathBuf>,
    asked: HashSet<String>,
    unanswered: usize,
    asked_mono_ms: u64,
}

impl PendingSave {
    pub fn answered(&mut self, runner: &RunnerName) {
        if *runner == self.mission.runner {
            self.unanswered = self.unanswered.saturating_sub(1);
        }
    }
}

pub fn save(ui: &mut UiState, path: Option<&str>, pending: &mut Option<PendingSave>) {
    let Some((runner, mission)) = ui.shown_mission() else {
        return ui.warn("nothing was saved: select a mission first");
    };
    *pending = Some(PendingSave {
        mission: MissionKey::of(runner, mission),
        path: path.map(crate::home::expand_user),
        asked: HashSet::new(),
        unanswered: 0,
        asked_mono_ms: 0,
    });
    ui.say(Level::Info, "saving");
    continue_saving(ui, pending);
}

pub fn continue_saving(ui: &mut UiState, pending: &mut Option<PendingSave>) {
    let now = ui.real_now;
    let is_ready =
        |s: &mut PendingSave| s.unanswered == 0 || now.mono_ms > s.asked_mono_ms + TIMEOUT_MS;
    let Some(mut saving) = pending.take_if(is_ready) else { return };
    let runner = saving.mission.runner.clone();
    let (related, context) = related_missions(ui, &saving.mission);
    let keys = [IndexKey::Mission, IndexKey::Plan, IndexKey::Commands];
    let own = related.iter().flat_map(|id| keys.map(|key| key(id.clone())));
    let events = ui.event_store.excerpt(&runner, &Vec::from_iter(own), &Vec::from_iter(context));
    let lacks_large_values = events.iter().any(Event::is_abridged);
    let live = ui.live_fleet().runner(&runner);
    let has_more =
        live.is_some_and(|live| live.known_from().is_some() || ui.event_store.is_trimmed());
    let can_ask = saving.unanswered == 0 && live.is_some_and(|live| live.is_heard(now));
    if (has_more || lacks_large_values) && can_ask {
        for id in related.iter().filter(|id| saving.asked.insert(id.to_string())) {
            let query = HistoryQuery { about: Some(id.clone()), ..HistoryQuery::default() };
            ui.request(runner.clone(), LinkRequest::Find(query));
            (saving.unanswered, saving.asked_mono_ms) = (saving.unanswered + 1, now.mono_ms);
        }
        if saving.unanswered > 0 {
            *pending = Some(saving);
            return;
        }
    }
    let saved: HashSet<_> = events.iter().filter_map(|event| event.body.work_id()).collect();
    let missions = saved.len();
    let is_whole = missions == related.len() && (can_ask || !has_more) && !lacks_large_values;
    let PendingSave { mission, path, .. } = saving;
    let export = MissionExport { mission, path, events, missions, is_whole };
    ui.effects.push(ConsoleEffect::Save(export));
}

/// The ids of the mission, its originals and reruns, and the keys of related events.
fn related_missions(ui: &UiState, mission: &MissionKey) -> (IndexSet<String>, IndexSet<IndexKey>) {
    let mut related = IndexSet::from([mission.id.to_string()]);
    let mut context = IndexSet::from([IndexKey::Condition, IndexKey::Capabilities]);
    let mut index = 0;
    while let Some(id) = related.get_index(index).cloned() {
        index += 1;
        related.extend(ui.event_store.reruns_of(&mission.runner, &id).map(String::from));
        for event in ui.event_store.excerpt(&mission.runner, &[IndexKey::Mission(id)], &[]) {
            let robot = match event.body {
                Body::MissionStarted(started) => {
                    related.extend(started.rerun_of);
                    let keys =
                        |id: String| [IndexKey::Objective(id.clone()), IndexKey::Commands(id)];
                    context.extend(started.objective_id.into_iter().flat_map(keys));
                    started.mission.robot_id().map(String::from)
                }
                Body::StepStarted(step) => Some(step.robot_id.into()),
                Body::Transcript(transcript) => transcript.entry.robot_id.map(String::from),
                _ => None,
            };
            let keys = [IndexKey::Robot, IndexKey::Stops, IndexKey::Commands];
            context.extend(robot.iter().flat_map(|id| keys.map(|key| key(id.clone()))));
        }
        related.truncate(MAX_RELATED);
    }
    (related, context)
}
