//! What the link says of a robot: whether it moves, and what reins cannot know or do.

use itertools::Itertools;

use super::LinkedRobot;
use crate::{
    control::robot_link::{RobotLinkEvent, RobotLinkStatus},
    protocol::Movement,
    ros::machine::{senses::MAX_READING_AGE_MS, stopping::Stopping},
};

/// A robot that flickers between moving and still reads still again only this often.
const STILL_EVERY_MS: u64 = 1_000;
const NO_ODOMETRY: &str = "no odometry comes on";

impl LinkedRobot {
    /// `None` if nothing has changed.
    pub(super) fn take_status(&mut self, now: u64) -> Option<RobotLinkEvent> {
        let status = Some(self.status(now)).filter(|status| *status != self.shown)?;
        if (self.shown.movement, status.movement) == (Movement::Moving, Movement::Still) {
            self.next_still_ms = now + STILL_EVERY_MS;
        }
        self.shown = status.clone();
        Some(RobotLinkEvent::Status { robot_id: self.id.clone(), status })
    }

    /// What the robot does not say that a stop's confirmation needs.
    pub(super) fn missing_word(&self, now: u64) -> Option<String> {
        let silent = || self.actions.busy().find(|(_, action)| action.is_silent());
        self.no_odometry(now).or_else(|| Some(format!("{} has gone silent", silent()?.0)))
    }

    /// Says so, once a connection has had time to bring some.
    fn no_odometry(&self, now: u64) -> Option<String> {
        let has_had_time =
            self.connection.open_since_ms().is_some_and(|at| now >= at + MAX_READING_AGE_MS);
        let is_missing = self.senses.movement(now) == Movement::Unknown;
        let was_missing = self.shown.caveat.as_ref().is_some_and(|it| it.contains(NO_ODOMETRY));
        (is_missing && (has_had_time || was_missing))
            .then(|| format!("{NO_ODOMETRY} {}", self.names.odometry))
    }

    fn status(&self, now: u64) -> RobotLinkStatus {
        let is_heard =
            self.connection.is_open() && now < self.connection.heard_since_ms + MAX_READING_AGE_MS;
        let goals = self
            .actions
            .busy()
            .filter(|(_, action)| is_heard && !action.is_silent())
            .map(|(name, _)| name.clone());
        let goals = Vec::from_iter(goals);
        let movement = match self.senses.movement(now) {
            _ if !goals.is_empty() => Movement::Moving,
            Movement::Still
                if !is_heard || self.is_listed.is_none() || !self.actions.are_known() =>
            {
                Movement::Unknown
            }
            // A reading from before a goal's end does not say how the goal left the robot.
            Movement::Still if self.senses.received_ms() <= self.actions.last_end_ms() => {
                Some(self.shown.movement).filter(|it| *it == Movement::Moving).unwrap_or_default()
            }
            Movement::Still
                if self.shown.movement == Movement::Moving && now < self.next_still_ms =>
            {
                Movement::Moving
            }
            by_odometry => by_odometry,
        };
        RobotLinkStatus {
            own_link: Some(self.endpoint.to_string()),
            link: self.connection.state(),
            movement,
            goals,
            actions: self
                .actions
                .known()
                .filter(|it| !self.unfound.contains(it))
                .cloned()
                .collect(),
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
        let unplaced = (!self.unplaced.is_empty()).then(|| {
            format!(
                "a halt leaves out {}, unless named with --action",
                self.unplaced.iter().join(", ")
            )
        });
        let unfound = (!self.unfound.is_empty())
            .then(|| format!("it has no action {}: check the name", self.unfound.join(", ")));
        let complaint = self.complaint.as_ref().map(|(cause, _)| cause.clone());
        let all = [complaint, self.missing_word(now), unfound, unlisted, unplaced];
        all.into_iter().flatten().reduce(|all, next| format!("{all}; {next}"))
    }
}
