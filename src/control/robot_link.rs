//! The messages between `Control` and the robot link, and what `Control` does with the link's.

use super::{
    Control, ControlEffect,
    goals::ObservedGoal,
    source::{StopRequest, StopScope},
};
use crate::protocol::{
    Body, Level, Movement, Notice, Robot, RobotLink, StopProgress, StopSent, StopState, Telemetry,
};

#[derive(Clone, Debug, PartialEq)]
pub enum RobotLinkInstruction {
    /// Send this stop, and repeat it until each robot confirms it.
    Stop(StopRequest),
    /// The robot is no longer halted.
    Released { robot_id: String },
    /// Work was admitted, so stop repeating older stops. An agent's direct call has no `step`.
    Work { robot_id: String, step: Option<AdmittedStep> },
    /// If the step will be retried, the link cancels any goal that this attempt left running.
    AttemptEnded { mission_id: String, is_retried: bool },
    /// The link answers with [`RobotLinkEvent::Idle`] once it has finished its stops.
    ShutDown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdmittedStep {
    pub mission_id: String,
    /// The step is uninterruptible, so only a halt or a shutdown cancels its goal.
    pub must_finish: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RobotLinkEvent {
    /// The robot's connection, movement, goals or stop have changed.
    Status { robot_id: String, status: RobotLinkStatus },
    /// The robot's newest measurements.
    Telemetry { robot_id: String, telemetry: Telemetry },
    /// A stop has reached the robot's bridge or network, or has failed to in time.
    StopSent(StopSent),
    /// A goal that another client sent has started or ended.
    Goal(ObservedGoal),
    /// A message for the operator.
    Notice(Notice),
    /// The occupancy grid has been read, or has changed.
    Map(Box<crate::protocol::FloorMap>),
    /// The link has no stop left that waiting longer would help.
    Idle,
}

/// The fields of a [`Robot`] record that come from the robot link.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RobotLinkStatus {
    pub own_link: Option<String>,
    pub link: Option<RobotLink>,
    pub movement: Movement,
    pub goals: Vec<String>,
    pub actions: Vec<String>,
    pub caveat: Option<String>,
    pub stop: Option<StopProgress>,
}

impl RobotLinkStatus {
    pub fn apply_to(self, robot: &mut Robot) {
        let Self { own_link, link, movement, goals, actions, caveat, stop } = self;
        (robot.own_link, robot.link, robot.movement) = (own_link, link, Some(movement));
        (robot.goals, robot.actions, robot.caveat) = (goals, actions, caveat);
        robot.stop = stop.map(Box::new);
    }
}

impl Control {
    pub(super) fn instruct_link(&mut self, order: RobotLinkInstruction) {
        if self.identity.profile.has_link {
            self.effects.push(ControlEffect::Link(order));
        }
    }

    pub(super) fn stop_by_link(&mut self, stop: &StopRequest) {
        self.instruct_link(RobotLinkInstruction::Stop(stop.clone()));
        if stop.scope != StopScope::Halt {
            return;
        }
        // Set this in the same event as the halt, or the robot would show as moving while halted.
        let sending =
            StopProgress { state: StopState::Sending, at: self.now.wall_ms, detail: None };
        for robot_id in &stop.robots {
            if self.robots.get(robot_id).is_some_and(|robot| robot.own_link.is_some()) {
                self.update_robot(robot_id, |robot| robot.stop = Some(sending.clone().into()));
            }
        }
    }

    /// Sends a halt again if the robot had not confirmed it when the last run ended.
    pub(super) fn resume_halt(&mut self, robot: &Robot) {
        let is_unconfirmed = robot.stop_state().is_some_and(|state| state != StopState::Confirmed);
        if is_unconfirmed && self.is_halted(&robot.robot_id) {
            let stop = StopRequest::new(vec![robot.robot_id.clone()], StopScope::Halt);
            self.instruct_link(RobotLinkInstruction::Stop(stop));
        }
    }

    pub(super) fn link_report(&mut self, report: RobotLinkEvent) {
        match report {
            RobotLinkEvent::Status { robot_id, status } => self.adopt_status(&robot_id, status),
            RobotLinkEvent::Telemetry { robot_id, telemetry } => {
                self.record_telemetry(robot_id, telemetry)
            }
            // If the source has a stop sequence, `stop_sent` reports that one and not the link's.
            RobotLinkEvent::StopSent(_) if self.identity.profile.has_stop_sequence => {}
            RobotLinkEvent::StopSent(sent) => self.emit(Body::StopSent(sent)),
            RobotLinkEvent::Goal(goal) => self.observe_goal(goal),
            RobotLinkEvent::Notice(notice) => self.emit(Body::Notice(notice)),
            RobotLinkEvent::Map(map) => self.emit(Body::MapUpdated(map)),
            RobotLinkEvent::Idle => self.is_link_busy = false,
        }
    }

    fn adopt_status(&mut self, robot_id: &str, status: RobotLinkStatus) {
        let before = self.robots.get(robot_id).cloned().unwrap_or_default();
        let progress = |stop: &StopProgress| (stop.state, stop.at);
        let last = before.stop.as_deref().map(progress);
        let update = status.stop.clone().filter(|stop| last != Some(progress(stop)));
        let is_confirmed = update.as_ref().is_some_and(|stop| stop.state == StopState::Confirmed);
        // A robot that confirms the stop and is still has no active goal or velocity left.
        let is_at_rest = is_confirmed && status.movement == Movement::Still;
        if is_at_rest {
            self.leftovers.forget(robot_id);
        }
        let link = self.robots.note_own_link(robot_id, status.link);
        let caveat = self.robots.note_own_caveat(robot_id, status.caveat.clone());
        self.update_robot(robot_id, |robot| {
            RobotLinkStatus { link, caveat, ..status }.apply_to(robot);
            robot.motion.retain(|_| !is_at_rest);
        });
        if is_confirmed {
            self.sequence_confirmed(robot_id);
        }
        let has_broken_halt = !before.is_moving_while_halted()
            && self.robots.get(robot_id).is_some_and(Robot::is_moving_while_halted);
        let broken_halt = has_broken_halt
            .then(|| (Level::Alert, "moving while halted: another halt stops it again".into()));
        for (level, message) in update.and_then(stop_notice).into_iter().chain(broken_halt) {
            self.notify_of_robot(robot_id, level, message);
        }
    }
}

fn stop_notice(stop: StopProgress) -> Option<(Level, String)> {
    let (level, what) = match stop.state {
        StopState::Sending | StopState::Sent => return None,
        StopState::Confirmed => (Level::Info, "the robot confirmed the stop"),
        StopState::Unconfirmed => (Level::Warning, "the robot has not confirmed the stop"),
        StopState::Undelivered => (Level::Alert, "the stop has not been delivered"),
        StopState::NotTakingEffect => (Level::Alert, "the stop is not taking effect"),
    };
    Some((level, stop.detail.map_or(what.into(), |detail| format!("{what}: {detail}"))))
}
