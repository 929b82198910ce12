//! What became of a command, as `--json` prints it.

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::output;
use crate::{
    link::Delivery,
    protocol::{Action, Method, RefusalCode, TargetKind},
};

#[skip_serializing_none]
#[derive(Clone, Default, Serialize)]
struct Line<'a> {
    runner: &'a str,
    command_id: &'a str,
    method: &'static str,
    outcome: &'static str,
    changed: Option<bool>,
    durable: Option<bool>,
    mission_id: Option<String>,
    objective_id: Option<String>,
    robot_id: Option<String>,
    code: Option<RefusalCode>,
    message: Option<&'a str>,
}

/// An accepted command for a whole fleet gives a line for each robot, as if each had been named.
/// `silence` is why there is no answer, if there is none.
pub fn print(
    runner: &str,
    command_id: &str,
    action: &Action,
    delivery: &Delivery,
    silence: Option<&str>,
) {
    let id_of = |kind| action.target().filter(|target| target.kind == kind).map(|target| target.id);
    let line = Line {
        runner,
        command_id,
        method: action.method().name(),
        mission_id: id_of(TargetKind::Mission),
        objective_id: id_of(TargetKind::Objective),
        robot_id: id_of(TargetKind::Robot),
        ..Line::default()
    };
    let lines = match delivery {
        Delivery::Answered(Ok(accepted)) => {
            let line = Line {
                outcome: "accepted",
                changed: Some(accepted.changed),
                durable: accepted.durable,
                mission_id: accepted.mission_id.clone().or(line.mission_id),
                objective_id: accepted.objective_id.clone().or(line.objective_id),
                ..line
            };
            let method =
                if action.method().is_stop() { Method::HaltRobot } else { Method::ReleaseRobot };
            let of_robot = |(robot_id, changed): (&String, &bool)| Line {
                method: method.name(),
                robot_id: Some(robot_id.clone()),
                changed: Some(*changed),
                ..line.clone()
            };
            accepted
                .by_robot
                .as_ref()
                .map_or_else(|| vec![line.clone()], |it| it.iter().map(of_robot).collect())
        }
        Delivery::Answered(Err(refusal)) => {
            vec![Line {
                outcome: "refused",
                code: Some(refusal.code),
                message: Some(&refusal.message),
                ..line
            }]
        }
        Delivery::NotSent | Delivery::Overflowed => vec![Line { outcome: "not_sent", ..line }],
        Delivery::Unknown => vec![Line { outcome: "unknown", message: silence, ..line }],
    };
    // Trouble with the output must not keep a stop from the other runners.
    lines.iter().for_each(|line| drop(output::json(line)));
}
