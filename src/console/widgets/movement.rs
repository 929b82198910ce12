//! Shows the movement and the telemetry that a robot itself reports, as columns and as a summary.

use crate::{console::prelude::*, protocol::Movement};

/// A screen of this width has room for speed and battery on every lane.
pub const WIDE_FLEET: usize = 110;

/// The heading and the width of each column. A column of width 0 is not shown.
pub fn columns<'a>(
    mut robots: impl Iterator<Item = &'a RobotView<'a>>,
    width: usize,
) -> [(&'static str, usize); 3] {
    let is_reported = usize::from(robots.any(RobotView::reports_movement));
    let is_wide = is_reported * usize::from(width >= WIDE_FLEET);
    [("MOTION", 7 * is_reported), ("SPEED", 9 * is_wide), ("BATT", 4 * is_wide)]
}

/// The text for each of [`columns`]. An old measurement is left blank, and only the summary has it.
pub fn cells(robot: &RobotView) -> [Phrase; 3] {
    let (mut speed, mut battery) = (None, None);
    if let Some(readings) = robot.readings() {
        let is_moving = robot.movement() == Movement::Moving;
        let fresh_speed = readings.telemetry.speed.filter(|it| !readings.is_old(it.at));
        speed = fresh_speed.filter(|_| is_moving).and(readings.speed());
        battery =
            readings.telemetry.battery.filter(|it| !readings.is_old(it.at)).and(readings.battery());
    }
    let [speed, battery] = [speed, battery].map(|text| quiet(text.unwrap_or_default()));
    [word(robot), speed, battery]
}

fn word(robot: &RobotView) -> Phrase {
    let movement = robot.movement();
    let tone = match movement {
        Movement::Moving if robot.halt().is_some() => Tone::Alert,
        Movement::Moving => Tone::Active,
        Movement::Still => Tone::Quiet,
        Movement::Unknown => Tone::Warning,
    };
    phrase(tone, if robot.reports_movement() { movement.word() } else { "" })
}

/// A line such as `moving · 0.50 m/s · at (1.2, 0.0), heading 90 deg · battery 42%`.
pub fn summary(robot: &RobotView) -> Option<Phrase> {
    let readings = robot.readings()?;
    let pose = readings.pose().map(|pose| format!("at {pose}"));
    let battery = readings.battery().map(|battery| format!("battery {battery}"));
    let facts = [readings.speed(), battery, pose].into_iter().flatten();
    let facts = String::from_iter(facts.map(|fact| format!("{SEPARATOR}{fact}")));
    let id = plain(format!("  {} ", robot.id));
    Some(id.then(word(robot)).quiet(facts))
}
