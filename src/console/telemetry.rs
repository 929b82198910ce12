//! Asks runners for frequent telemetry of the robots whose telemetry is on screen.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::prelude::*;
use crate::protocol::limits;

pub fn watch(ui: &mut UiState, watched: &mut BTreeMap<RunnerName, Vec<String>>) {
    let count = match ui.is_showing(ViewId::MAP) {
        _ if ui.settings.low_bandwidth => 0,
        true => limits::TELEMETRY_ROBOTS,
        false => usize::from(ui.size.height),
    };
    let near = ui
        .list()
        .selected()
        .into_iter()
        .chain(ui.list().rows.iter().skip(ui.list().top).take(count));
    let near = near.filter_map(|row| match row {
        Row::Robot(id) if ui.past.is_none() => Some(&**id),
        _ => None,
    });
    let wanted = ui.fleet.telemetry_holders(near.unique(), ui.now);
    let dropped = watched.keys().filter(|runner| !wanted.contains_key(*runner));
    let changed = wanted.iter().filter(|(runner, ids)| watched.get(*runner) != Some(ids));
    let requests = dropped
        .map(|runner| (runner, Vec::new()))
        .chain(changed.map(|(runner, ids)| (runner, ids.clone())));
    ui.effects.extend(requests.map(|(runner, robot_ids)| {
        ConsoleEffect::Send(runner.clone(), LinkRequest::WatchTelemetry { robot_ids })
    }));
    *watched = wanted;
}
