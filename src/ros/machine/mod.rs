//! The robot link's state machine, for all of a runner's robots. No I/O.

mod actions;
mod connection;
mod motion;
mod robot;
mod sensors;
mod stopping;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use robot::LinkedRobot;
#[cfg(test)]
pub use sensors::MAX_READING_AGE_MS;

use super::{
    Endpoint, MAX_DDS_ROBOTS, MAX_ROBOTS, RobotLinkInput, RobotLinkSettings, RobotSpec,
    driver::{DriverCommand, DriverEvent},
};
use crate::{
    clock::Now,
    control::{
        robot_link::{RobotLinkEvent, RobotLinkInstruction, RobotLinkStatus},
        source::StopScope,
    },
    protocol::{Level, Notice},
};

#[derive(Debug, PartialEq)]
pub enum RobotLinkOutput {
    /// A command for the driver of that robot's connection.
    Command { robot_id: String, command: DriverCommand },
    /// An event for `control`.
    Report(RobotLinkEvent),
}

pub struct RobotLinkMachine {
    settings: RobotLinkSettings,
    robots: IndexMap<String, LinkedRobot>,
    /// Robots that were halted before the source had listed them.
    early_halts: BTreeSet<String>,
    /// The runner is shutting down, and is waiting for [`RobotLinkEvent::Idle`].
    is_shutting_down: bool,
    outputs: Vec<RobotLinkOutput>,
}

impl RobotLinkMachine {
    pub fn new(settings: RobotLinkSettings) -> Self {
        let (robots, early_halts, outputs) = Default::default();
        Self { settings, robots, early_halts, is_shutting_down: false, outputs }
    }

    pub fn take_outputs(&mut self) -> Vec<RobotLinkOutput> {
        if self.is_shutting_down && !self.robots.values().any(LinkedRobot::is_busy) {
            self.is_shutting_down = false;
            self.outputs.push(RobotLinkOutput::Report(RobotLinkEvent::Idle));
        }
        std::mem::take(&mut self.outputs)
    }

    /// When [`RobotLinkMachine::tick`] next has something to do.
    pub fn deadline_mono_ms(&self) -> Option<u64> {
        self.robots.values().map(LinkedRobot::deadline_ms).min()
    }

    pub fn tick(&mut self, now: Now) {
        for robot in self.robots.values_mut().filter(|robot| robot.deadline_ms() <= now.mono_ms) {
            robot.advance(now, &mut self.outputs);
        }
    }

    /// The endpoint and names that a driver needs to carry out a [`DriverCommand::Connect`].
    pub fn route(&self, robot_id: &str) -> Option<(Endpoint, super::names::RobotNames)> {
        self.robots.get(robot_id).map(|robot| (robot.endpoint.clone(), robot.names.clone()))
    }

    pub fn handle_driver_event(&mut self, robot_id: &str, event: DriverEvent, now: Now) {
        self.with(robot_id, now, |robot| robot.handle_driver_event(event, now));
    }

    pub fn handle(&mut self, input: RobotLinkInput, now: Now) {
        match input {
            RobotLinkInput::Robots(specs) => self.list(&specs, now),
            RobotLinkInput::Began { robot_ids, motion } => {
                for robot_id in robot_ids {
                    self.with(&robot_id, now, |robot| robot.began(motion.clone(), now));
                }
            }
            RobotLinkInput::Ended { id } => self.with_all(now, |robot| robot.motions.end(id)),
            RobotLinkInput::Instruction(instruction) => self.follow_instruction(instruction, now),
        }
    }

    fn follow_instruction(&mut self, instruction: RobotLinkInstruction, now: Now) {
        match instruction {
            RobotLinkInstruction::Stop(stop) => {
                for robot_id in stop.robots {
                    self.with(&robot_id, now, |robot| robot.stop(&stop.scope, now));
                    if stop.scope == StopScope::Halt && !self.robots.contains_key(&robot_id) {
                        self.early_halts.insert(robot_id);
                    }
                }
            }
            RobotLinkInstruction::Released { robot_id } => {
                self.early_halts.remove(&robot_id);
                self.with(&robot_id, now, LinkedRobot::release);
            }
            RobotLinkInstruction::Work { robot_id, step } => {
                let step = step.filter(|_| self.settings.infers_goals);
                self.with(&robot_id, now, |robot| robot.work_started(step, now));
            }
            RobotLinkInstruction::AttemptEnded { mission_id, is_retried } => {
                self.with_all(now, |robot| robot.attempt_ended(&mission_id, is_retried, now));
            }
            RobotLinkInstruction::ShutDown => self.is_shutting_down = true,
        }
    }

    fn with(&mut self, robot_id: &str, now: Now, change: impl FnOnce(&mut LinkedRobot)) {
        if let Some(robot) = self.robots.get_mut(robot_id) {
            change(robot);
            robot.advance(now, &mut self.outputs);
        }
    }

    /// Applies `change` to every robot that has tracked motion.
    fn with_all(&mut self, now: Now, change: impl Fn(&mut LinkedRobot)) {
        for robot in self.robots.values_mut().filter(|robot| !robot.motions.is_empty()) {
            change(robot);
            robot.advance(now, &mut self.outputs);
        }
    }

    fn list(&mut self, specs: &[RobotSpec], now: Now) {
        if let Err(cause) = self.settings.names.check(specs) {
            let notice = Notice::new(Level::Alert, cause.to_string());
            self.outputs.push(RobotLinkOutput::Report(RobotLinkEvent::Notice(notice)));
        }
        let mut before = std::mem::take(&mut self.robots);
        let mut unlinked = Vec::new();
        for spec in specs {
            match spec.endpoint.clone().and_then(|endpoint| self.room_for(endpoint)) {
                Ok(endpoint) => {
                    let names = self.settings.names.of(spec, specs);
                    let robot = match before.shift_remove(&spec.robot_id) {
                        Some(robot) => robot.moved_to(endpoint, names),
                        None => LinkedRobot::new(spec.robot_id.clone(), endpoint, names),
                    };
                    self.robots.insert(spec.robot_id.clone(), robot);
                }
                Err(cause) => unlinked.push((spec.robot_id.clone(), cause)),
            }
        }
        for robot_id in before.into_keys() {
            // Consoles may still show a removed robot, so say why it has no link.
            if specs.iter().all(|spec| spec.robot_id != robot_id) {
                unlinked.push((robot_id.clone(), "it is no longer configured".into()));
            }
            self.outputs
                .push(RobotLinkOutput::Command { robot_id, command: DriverCommand::Disconnect });
        }
        self.outputs.extend(unlinked.into_iter().map(|(robot_id, cause)| {
            tracing::warn!(robot = robot_id, cause, "no robot link");
            let caveat =
                Some(format!("only the hook can stop it, and nothing confirms a stop: {cause}"));
            let status = RobotLinkStatus { caveat, ..RobotLinkStatus::default() };
            RobotLinkOutput::Report(RobotLinkEvent::Status { robot_id, status })
        }));
        for (robot_id, robot) in &mut self.robots {
            if self.early_halts.remove(robot_id) {
                robot.stop(&StopScope::Halt, now);
            }
            robot.advance(now, &mut self.outputs);
        }
    }

    fn room_for(&self, endpoint: Endpoint) -> Result<Endpoint, String> {
        let is_dds = |endpoint: &Endpoint| matches!(endpoint, Endpoint::Dds { .. });
        let on_dds = self.robots.values().filter(|robot| is_dds(&robot.endpoint)).count();
        match self.robots.len() < MAX_ROBOTS && !(is_dds(&endpoint) && on_dds == MAX_DDS_ROBOTS) {
            true => Ok(endpoint),
            false => Err(format!(
                "a runner links to at most {MAX_ROBOTS} robots, {MAX_DDS_ROBOTS} of them over DDS"
            )),
        }
    }
}

#[cfg(test)]
pub mod tests;
