//! Asks runners for frequent telemetry of the robots whose telemetry is on screen.

use std::collections::BTreeMap;

use super::{prelude::*, widgets::movement::WIDE_FLEET};

pub fn watch(ui: &mut UiState, watched: &mut BTreeMap<RunnerName, Vec<String>>) {
    // A narrow screen shows telemetry only for the selected robot. A wide one shows it on every
    // visible row, and those rows are all within a screen's height of the selection.
    let shows_all = usize::from(ui.size.width) >= WIDE_FLEET && !ui.settings.low_bandwidth;
    let reach = if shows_all { usize::from(ui.size.height) } else { 0 };
    let cursor = ui.list().cursor().unwrap_or(0);
    let near = ui.list().rows.iter().take(cursor + reach + 1).skip(cursor.saturating_sub(reach));
    let near = near.filter_map(|row| match row {
        Row::Robot(id) if ui.past.is_none() => Some(&**id),
        _ => None,
    });
    let wanted = ui.fleet.telemetry_holders(near, ui.now);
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
