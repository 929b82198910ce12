//! Checks what the robot link has found out about each robot.

use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::{mpsc, watch};

use super::{Diagnosis, Fix, Grade, Note};
use crate::{
    control::robot_link::RobotLinkEvent,
    protocol::{Movement, Robot, RobotLink},
    ros::{self, RobotLinkInput, RobotLinkSettings, RobotSpec},
};

/// DDS takes up to 5 seconds to discover a robot, and as long again to report its goals.
const TIMEOUT: Duration = Duration::from_secs(12);
const NOT_FOUND_ADVICE: &str = "Nothing of this robot was found: check its namespace.";
const NO_ODOMETRY_ADVICE: &str =
    "Without odometry no stop is confirmed. Name its topic with --odom-topic.";

/// Opens a temporary robot link, which only listens, and reports on each robot.
pub async fn try_link(settings: RobotLinkSettings, specs: Vec<RobotSpec>) -> Vec<Diagnosis> {
    let robots = specs.iter().map(|spec| {
        (spec.robot_id.clone(), Robot { robot_id: spec.robot_id.clone(), ..Robot::default() })
    });
    let (sender, mut found) = watch::channel(IndexMap::<String, Robot>::from_iter(robots));
    let note = move |report| {
        sender.send_modify(|robots| match report {
            RobotLinkEvent::Status { robot_id, status } => {
                status.apply_to(robots.entry(robot_id).or_default())
            }
            RobotLinkEvent::Telemetry { robot_id, telemetry } => {
                robots.entry(robot_id).or_default().telemetry = Some(telemetry.into())
            }
            _ => {}
        });
    };
    let (inputs, receiver) = mpsc::channel(1);
    let _ = inputs.try_send(RobotLinkInput::Robots(specs));
    let is_settled = |robot: &Robot| {
        let has_battery = robot.telemetry.as_ref().is_some_and(|it| it.battery.is_some());
        robot.link == Some(RobotLink::Down)
            || (has_battery && robot.movement != Some(Movement::Unknown))
    };
    tokio::select! {
        () = ros::task::run(settings, receiver, note) => {}
        _ = found.wait_for(|robots| robots.values().all(is_settled)) => {}
        () = tokio::time::sleep(TIMEOUT) => {}
    }
    found.borrow().values().filter_map(examine_link).collect()
}

/// Returns `None` if the robot has no robot link and its runner gives no warning about that.
pub fn examine_link(robot: &Robot) -> Option<Diagnosis> {
    let id = &robot.robot_id;
    let caveat = robot.caveat.as_deref();
    let Some(place) = &robot.own_link else {
        return caveat.map(|caveat| Note.report(format!("robot {id}: {caveat}")));
    };
    if robot.link != Some(RobotLink::Up) {
        let (verdict, cause) = match robot.link {
            Some(_) => (Fix, caveat.unwrap_or("its link is down")),
            None => (Note, "its link is still connecting"),
        };
        return Some(verdict.report(format!("robot {id}: {cause}")));
    }
    let telemetry = robot.telemetry.clone().unwrap_or_default();
    let movement = robot.movement.unwrap_or_default().word();
    let battery = telemetry
        .battery
        .map_or("no battery state".into(), |it| format!("battery {:.0}%", it.percent));
    let actions = match robot.actions.join(", ") {
        names if names.is_empty() => "no action found".into(),
        names => format!("actions {names}"),
    };
    let summary =
        format!("robot {id}: linked by {place}; movement {movement}; {battery}; {actions}");
    let is_absent = robot.actions.is_empty() && telemetry.battery.is_none();
    let (verdict, advice) = match telemetry.pose {
        None if is_absent => (Fix, Some(NOT_FOUND_ADVICE)),
        None => (Note, Some(NO_ODOMETRY_ADVICE)),
        Some(_) if caveat.is_some() => (Note, None),
        Some(_) => (Grade::Ok, None),
    };
    let note = caveat.map(|caveat| format!("Note: {caveat}."));
    let remedy = note.into_iter().chain(advice.map(String::from)).collect();
    Some(Diagnosis { verdict, summary, remedy, change: None })
}
