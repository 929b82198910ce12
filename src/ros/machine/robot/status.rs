//! Works out a robot's status: whether it is moving, and what reins cannot see or stop on it.

use itertools::Itertools;

use super::LinkedRobot;
use crate::{
    control::robot_link::{RobotLinkEvent, RobotLinkStatus},
    protocol::{Movement, RobotLink},
    ros::machine::{sensors::MAX_READING_AGE_MS, stopping::Stopping},
};

/// A robot that flickers between moving and still is reported as still at most this often.
const STILL_EVERY_MS: u64 = 1_000;
const NO_ODOMETRY: &str = "no odometry comes on";

impl LinkedRobot {
    /// Returns the status as an event, or `None` if it has not changed since it was last reported.
    pub(super) fn take_status(&mut self, now: u64) -> Option<RobotLinkEvent> {
        let status = Some(self.status(now)).filter(|status| *status != self.shown)?;
        if (self.shown.movement, status.movement) == (Movement::Moving, Movement::Still) {
            self.next_still_ms = now + STILL_EVERY_MS;
        }
        self.log_changes(&status);
        self.shown = status.clone();
        Some(RobotLinkEvent::Status { robot_id: self.id.clone(), status })
    }

    fn log_changes(&self, new: &RobotLinkStatus) {
        let (robot, old) = (&self.id, &self.shown);
        if new.link != old.link && new.link == Some(RobotLink::Up) {
            tracing::info!(robot, endpoint = %self.endpoint, "robot link up");
        }
        if new.caveat != old.caveat
            && let Some(caveat) = &new.caveat
        {
            tracing::warn!(robot, caveat, "robot link caveat");
        }
        let old_state = old.stop.as_ref().map(|stop| stop.state);
        if let Some(stop) = new.stop.as_ref().filter(|stop| Some(stop.state) != old_state) {
            tracing::info!(robot, state = ?stop.state, detail = stop.detail, "stop progress");
        }
    }

    /// Names the missing odometry or action status that keeps a stop from being confirmed.
    pub(super) fn missing_data(&self, now: u64) -> Option<String> {
        let silent = || self.actions.busy().find(|(_, action)| action.is_silent());
        self.no_odometry(now).or_else(|| Some(format!("{} has gone silent", silent()?.0)))
    }

    /// Reports missing odometry, but only after a new connection has had time to deliver some.
    fn no_odometry(&self, now: u64) -> Option<String> {
        let has_had_time =
            self.connection.open_since_ms().is_some_and(|at| now >= at + MAX_READING_AGE_MS);
        let is_missing = self.sensors.movement(now) == Movement::Unknown;
        let was_missing = self.shown.caveat.as_ref().is_some_and(|it| it.contains(NO_ODOMETRY));
        (is_missing && (has_had_time || was_missing))
            .then(|| format!("{NO_ODOMETRY} {}", self.names.odometry))
    }

    fn status(&self, now: u64) -> RobotLinkStatus {
        let is_heard =
            self.connection.is_open() && now < self.connection.heard_since_ms + MAX_READING_AGE_MS;
        let busy = self.actions.busy().filter(|(_, action)| is_heard && !action.is_silent());
        let goals = Vec::from_iter(busy.map(|(name, _)| name.clone()));
        let movement = match self.sensors.movement(now) {
            _ if !goals.is_empty() => Movement::Moving,
            Movement::Still
                if !is_heard || self.is_listed.is_none() || !self.actions.are_known() =>
            {
                Movement::Unknown
            }
            // Odometry from before a goal ended cannot show that the robot is still after it.
            Movement::Still if self.sensors.received_ms() <= self.actions.last_end_ms() => {
                Some(self.shown.movement).filter(|it| *it == Movement::Moving).unwrap_or_default()
            }
            Movement::Still
                if self.shown.movement == Movement::Moving && now < self.next_still_ms =>
            {
                Movement::Moving
            }
            by_odometry => by_odometry,
        };
        let actions = self.actions.known().filter(|it| !self.missing_actions.contains(it));
        RobotLinkStatus {
            own_link: Some(self.endpoint.to_string()),
            link: self.connection.state(),
            movement,
            goals,
            actions: actions.cloned().collect(),
            caveat: self.caveat(now),
            stop: self.stopping.as_ref().and_then(Stopping::progress),
        }
    }

    fn caveat(&self, now: u64) -> Option<String> {
        if let Some(fault) = &self.connection.fault {
            return Some(format!("reins cannot reach {}: {fault}", self.endpoint));
        }
        let unlisted = (self.is_listed == Some(false)).then(|| {
            "its actions cannot be listed, so a halt cancels only Nav2's and those that reins has been told of".into()
        });
        let ambiguous_actions = (!self.ambiguous_actions.is_empty()).then(|| {
            let names = self.ambiguous_actions.iter().join(", ");
            format!("a halt leaves out {names}, unless named with --action")
        });
        let missing_actions = (!self.missing_actions.is_empty()).then(|| {
            format!("it has no action {}: check the name", self.missing_actions.join(", "))
        });
        let read_error = self.read_error.as_ref().map(|(cause, _)| cause.clone());
        let all =
            [read_error, self.missing_data(now), missing_actions, unlisted, ambiguous_actions];
        all.into_iter().flatten().reduce(|all, next| format!("{all}; {next}"))
    }
}
