//! Leftovers are goals and velocities that were still active when the runner last ended.

use std::collections::BTreeMap;

use super::{Control, source::StopScope};
use crate::protocol::{Level, Movement, Robot, RunnerState, Telemetry};

#[derive(Debug, Default)]
pub struct Leftovers {
    /// Their names by robot. The robots' records list them too, so they survive another restart.
    names: BTreeMap<String, Vec<String>>,
    /// Whether this run has already sent the stop sequences for its leftovers.
    ordered: bool,
}

impl Leftovers {
    pub fn on(&self, robots: &[String]) -> BTreeMap<String, Vec<String>> {
        robots.iter().filter_map(|id| Some((id.clone(), self.names.get(id)?.clone()))).collect()
    }

    pub fn robots(&self) -> Vec<String> {
        self.names.keys().cloned().collect()
    }

    pub fn forget(&mut self, robot_id: &str) -> Option<Vec<String>> {
        self.names.remove(robot_id)
    }
}

impl Control {
    /// Warns of the robot's leftovers, and returns those that its record should keep showing.
    pub(super) fn inherit_motion(&mut self, robot: &Robot) -> Vec<String> {
        if robot.motion.is_empty() {
            return Vec::new();
        }
        let Robot { robot_id, motion, .. } = robot;
        let names = motion.join(", ");
        let message =
            format!("{robot_id} may still be moving: the last run ended with {names} still active");
        // A warning is enough if the record keeps showing it. An alert would outlast the stop.
        let can_stop = self.identity.profile.can_stop();
        let level = if can_stop { Level::Warning } else { Level::Alert };
        self.notify_of_robot(robot_id, level, message);
        if !can_stop {
            return Vec::new();
        }
        self.leftovers.names.insert(robot_id.clone(), motion.clone());
        motion.clone()
    }

    /// Without its id, a goal can only be cancelled with every other goal of its action. Another
    /// agent window would read that as success, so under AgenticROS only halted robots are stopped.
    pub(super) fn stop_leftovers(&mut self) {
        let can_send = self.robots.is_listed() && self.state.state == RunnerState::Ready;
        if !can_send || std::mem::replace(&mut self.leftovers.ordered, true) {
            return;
        }
        let mut robots = self.leftovers.robots();
        robots.retain(|id| !self.identity.profile.agenticros || self.is_halted(id));
        self.send_sequence(robots, StopScope::Halt);
    }

    /// Shows a robot's motion and leftovers. New motion replaces a leftover with the same name.
    pub(super) fn show_motion(
        &mut self,
        robot_id: &str,
        mut active: Vec<String>,
        sensed: Option<(Movement, Telemetry)>,
    ) {
        if let Some(left) = self.leftovers.names.get_mut(robot_id) {
            left.retain(|name| !active.contains(name));
            active.extend(left.iter().cloned());
        }
        let (movement, telemetry) = sensed.unzip();
        self.telemetry.extend(telemetry.map(|telemetry| (robot_id.into(), telemetry)));
        self.update_robot(robot_id, |robot| {
            (robot.motion, robot.movement) = (active, movement.or(robot.movement));
        });
    }

    pub(super) fn forget_leftovers(&mut self, robot_id: &str) {
        if let Some(left) = self.leftovers.forget(robot_id) {
            self.update_robot(robot_id, |robot| robot.motion.retain(|name| !left.contains(name)));
        }
    }
}
