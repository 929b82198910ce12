//! Keeps each robot's newest telemetry, and journals a sparse trail of it.

use super::Control;
use crate::protocol::{Millis, Telemetry, TelemetryPage};

/// New telemetry alone causes a robot's record to be journalled at most this often, and only if it
/// has changed by one of the amounts below.
const TRAIL_EVERY_MS: Millis = 10_000;
const TRAIL_METRES: f64 = 0.25;
const TRAIL_RADIANS: f64 = 0.25;
const TRAIL_PERCENT: f64 = 2.0;

fn extends_trail(last: &Telemetry, new: &Telemetry) -> bool {
    let has_new_part = (last.pose.is_none() && new.pose.is_some())
        || (last.battery.is_none() && new.battery.is_some());
    let has_moved = last.pose.as_ref().zip(new.pose.as_ref()).is_some_and(|(last, new)| {
        (new.x - last.x).hypot(new.y - last.y) >= TRAIL_METRES
            || (new.heading - last.heading).abs() >= TRAIL_RADIANS
    });
    let batteries = last.battery.zip(new.battery);
    let has_drained =
        batteries.is_some_and(|(last, new)| (new.percent - last.percent).abs() >= TRAIL_PERCENT);
    let since_ms = new.at().zip(last.at()).map_or(0, |(new, last)| (new - last).abs());
    has_new_part || (since_ms >= TRAIL_EVERY_MS && (has_moved || has_drained))
}

impl Control {
    pub(super) fn record_telemetry(&mut self, robot_id: String, telemetry: Telemetry) {
        let Some(robot) = self.robots.get(&robot_id) else { return };
        let is_due = robot.telemetry.as_ref().is_none_or(|last| extends_trail(last, &telemetry));
        let due = is_due.then(|| robot.clone());
        self.telemetry.insert(robot_id.clone(), telemetry.clone());
        if let Some(robot) = due {
            self.announce_robot(robot);
        }
        self.check_measurements(&robot_id, &telemetry);
    }

    pub fn telemetry(&self, robot_ids: Vec<String>) -> TelemetryPage {
        let known = |id: String| Some((id.clone(), self.telemetry.get(&id)?.clone()));
        TelemetryPage { robots: robot_ids.into_iter().filter_map(known).collect() }
    }
}
