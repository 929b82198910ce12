//! Goals and velocities that the last run left standing, of which the new source knows nothing.

use std::collections::BTreeMap;

use super::{Control, source::StopScope};
use crate::protocol::{Level, Movement, Robot, RunnerState, Telemetry};

#[derive(Debug, Default)]
pub struct Leftovers {
    /// By robot. They are in its record's `motion` too, so that they outlast this run as well.
    names: BTreeMap<String, Vec<String>>,
    /// The stop sequences that a restart owes have been ordered.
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
    /// Returns what the robot's record goes on showing.
    pub(super) fn inherit_motion(&mut self, robot: &Robot) -> Vec<String> {
        if robot.motion.is_empty() {
            return Vec::new();
        }
        let Robot { robot_id, motion, .. } = robot;
        let message = format!(
            "{robot_id} may still be moving: the last run ended with {} standing",
            motion.join(", ")
        );
        // While the record shows it, an alert would only outlive its cause.
        let can_stop = self.identity.profile.can_stop();
        self.notify_of_robot(
            robot_id,
            if can_stop { Level::Warning } else { Level::Alert },
            message,
        );
        if !can_stop {
            return Vec::new();
        }
        self.leftovers.names.insert(robot_id.clone(), motion.clone());
        motion.clone()
    }

    /// A goal without its id can be cancelled only with all the others of its action. Another
    /// agent window would take that for success, so under AgenticROS it takes a halt.
    pub(super) fn stop_leftovers(&mut self) {
        let can_send = self.robots.is_listed() && self.state.state == RunnerState::Ready;
        if !can_send || std::mem::replace(&mut self.leftovers.ordered, true) {
            return;
        }
        let mut robots = self.leftovers.robots();
        robots.retain(|id| !self.identity.profile.agenticros || self.is_halted(id));
        self.send_sequence(robots, StopScope::Halt);
    }

    /// New work under the same name takes a leftover's place.
    pub(super) fn show_motion(
        &mut self,
        robot_id: &str,
        mut standing: Vec<String>,
        sensed: Option<(Movement, Telemetry)>,
    ) {
        if let Some(left) = self.leftovers.names.get_mut(robot_id) {
            left.retain(|name| !standing.contains(name));
            standing.extend(left.iter().cloned());
        }
        let (movement, telemetry) = sensed.unzip();
        self.telemetry.extend(telemetry.map(|telemetry| (robot_id.into(), telemetry)));
        self.update_robot(robot_id, |robot| {
            (robot.motion, robot.movement) = (standing, movement.or(robot.movement));
        });
    }

    pub(super) fn forget_leftovers(&mut self, robot_id: &str) {
        if let Some(left) = self.leftovers.forget(robot_id) {
            self.update_robot(robot_id, |robot| robot.motion.retain(|name| !left.contains(name)));
        }
    }
}
