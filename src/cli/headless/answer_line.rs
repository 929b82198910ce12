//! Prints the outcome of a command as a line of JSON, for `--json`.

use indexmap::IndexMap;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::output;
use crate::{
    link::Delivery,
    protocol::{Action, Method, RefusalCode, TargetKind},
};

#[skip_serializing_none]
#[derive(Default, Serialize)]
struct AnswerLine<'a> {
    runner: &'a str,
    command_id: &'a str,
    method: &'static str,
    outcome: &'static str,
    changed: Option<bool>,
    durable: Option<bool>,
    mission_id: Option<String>,
    objective_id: Option<String>,
    robot_id: Option<String>,
    approval_id: Option<String>,
    told: Option<&'a str>,
    still_locked: Option<&'a IndexMap<String, String>>,
    code: Option<RefusalCode>,
    message: Option<&'a str>,
}

/// Prints one line, or for an accepted halt or release of a whole fleet, one line for each robot.
/// `silence` explains why the runner did not answer, if it did not.
pub fn print(
    runner: &str,
    command_id: &str,
    action: &Action,
    delivery: &Delivery,
    silence: Option<&str>,
) {
    let id_of = |kind| action.target().filter(|target| target.kind == kind).map(|target| target.id);
    let mut line = AnswerLine {
        runner,
        command_id,
        method: action.method().name(),
        mission_id: id_of(TargetKind::Mission),
        objective_id: id_of(TargetKind::Objective),
        robot_id: id_of(TargetKind::Robot),
        approval_id: id_of(TargetKind::Approval)
            .filter(|_| matches!(action.method(), Method::Approve | Method::Deny)),
        ..AnswerLine::default()
    };
    let mut by_robot = None;
    match delivery {
        Delivery::Answered(Ok(accepted)) => {
            line.outcome = "accepted";
            (line.changed, line.durable) = (Some(accepted.changed), accepted.durable);
            line.mission_id = accepted.mission_id.clone().or(line.mission_id);
            line.objective_id = accepted.objective_id.clone().or(line.objective_id);
            line.told = accepted.told.as_deref();
            line.still_locked = accepted.still_locked.as_deref();
            by_robot = accepted.by_robot.as_deref();
        }
        Delivery::Answered(Err(refusal)) => {
            line.outcome = "refused";
            (line.code, line.message) = (Some(refusal.code), Some(refusal.message.as_str()));
        }
        Delivery::NotSent | Delivery::Overflowed => line.outcome = "not_sent",
        Delivery::Unknown => (line.outcome, line.message) = ("unknown", silence),
    }
    // Write errors are ignored, so that they cannot keep a stop from reaching the other runners.
    let Some(by_robot) = by_robot else { return drop(output::json(&line)) };
    let method = if action.method().is_stop() { Method::HaltRobot } else { Method::ReleaseRobot };
    line.method = method.name();
    let locked = line.still_locked.take().into_iter().flatten();
    for (robot_id, changed) in by_robot {
        (line.robot_id, line.changed) = (Some(robot_id.clone()), Some(*changed));
        drop(output::json(&line));
    }
    for (robot_id, holders) in locked {
        let message = format!("{robot_id} is locked by {holders}");
        let (robot_id, code, message) =
            (Some(robot_id.clone()), Some(RefusalCode::Locked), Some(&*message));
        let refused = AnswerLine {
            runner,
            command_id,
            method: method.name(),
            outcome: "refused",
            robot_id,
            code,
            message,
            ..AnswerLine::default()
        };
        drop(output::json(&refused));
    }
}
