//! Asks runners for the telemetry of the robots on screen, and of no others.

use super::{
    app::{App, ConsoleEffect},
    keymap::View,
    list::Row,
    views::WIDE_FLEET,
};
use crate::link::LinkRequest;

impl App {
    pub fn watch_telemetry(&mut self) {
        // A narrow screen shows only the selected robot's. On a wide one, every lane that is
        // drawn is within a screen of the selection.
        let shows_all = usize::from(self.size.width) >= WIDE_FLEET && !self.settings.low_bandwidth;
        let reach = if shows_all { usize::from(self.size.height) } else { 0 };
        let cursor = self.list().cursor().unwrap_or(0);
        let near =
            self.list().rows.iter().take(cursor + reach + 1).skip(cursor.saturating_sub(reach));
        let near = near.filter_map(|row| match row {
            Row::Robot(id) if self.view == View::Fleet && self.past.is_none() => Some(&**id),
            _ => None,
        });
        let wanted = self.fleet.telemetry_holders(near, self.now);
        let dropped = self.watched.keys().filter(|runner| !wanted.contains_key(*runner));
        let changed = wanted.iter().filter(|(runner, ids)| self.watched.get(*runner) != Some(ids));
        let requests = dropped
            .map(|runner| (runner, Vec::new()))
            .chain(changed.map(|(runner, ids)| (runner, ids.clone())));
        self.effects.extend(requests.map(|(runner, robot_ids)| {
            ConsoleEffect::Send(runner.clone(), LinkRequest::WatchTelemetry { robot_ids })
        }));
        self.watched = wanted;
    }
}
