//! Shows the movement and the telemetry that a robot itself reports, as columns and as a summary.

use crate::{console::prelude::*, protocol::Movement};

/// The speed of a robot that is moving, unless the measurement is old.
pub fn speed(robot: &RobotView) -> Phrase {
    let readings = robot.readings().filter(|_| robot.movement() == Movement::Moving);
    let fresh = readings.filter(|it| it.telemetry.speed.is_some_and(|speed| !it.is_old(speed.at)));
    quiet(fresh.and_then(|readings| readings.speed()).unwrap_or_default())
}

/// The battery's level. One that is old begins with `~`, and the summary gives its age.
pub fn battery(robot: &RobotView) -> Phrase {
    const LOW_PERCENT: f64 = 20.0;
    let cell = robot.readings().and_then(|readings| {
        let battery = readings.telemetry.battery?;
        let old = if readings.is_old(battery.at) { "~" } else { "" };
        let tone = if battery.percent < LOW_PERCENT { Tone::Warning } else { Tone::Quiet };
        Some(phrase(tone, format!("{:>4}", format!("{old}{:.0}%", battery.percent))))
    });
    cell.unwrap_or_default()
}

pub fn word(robot: &RobotView) -> Phrase {
    let movement = robot.movement();
    let tone = match movement {
        Movement::Moving if robot.halt().is_some() => Tone::Alert,
        Movement::Moving => Tone::Normal,
        Movement::Still => Tone::Quiet,
        Movement::Unknown => Tone::Warning,
    };
    phrase(tone, if robot.reports_movement() { movement.word() } else { "" })
}

/// A title such as `amr moving · 0.50 m/s · battery 42% · at (1.2, 0.0), heading 90 deg`.
pub fn summary(robot: &RobotView) -> Phrase {
    let facts = robot.readings().map(|readings| {
        let pose = readings.pose().map(|pose| format!("at {pose}"));
        [readings.speed(), readings.battery().map(|battery| format!("battery {battery}")), pose]
    });
    let facts = facts.into_iter().flatten().flatten().map(|fact| format!("{SEPARATOR}{fact}"));
    let id = strong(if robot.id.is_empty() { "(no robot)" } else { robot.id });
    id.gap(robot.reports_movement().into()).then(word(robot)).plain(String::from_iter(facts))
}
