//! Ranks a robot by how much it needs an operator, for sorting a fleet and for its totals.

use super::RobotCondition;
use crate::{
    fleet::{RobotView, WorkStatus},
    protocol::Movement,
};

/// After this many failed missions in a row, a robot is unlikely to get over it by itself.
const STUCK_AFTER: usize = 3;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A stop is not working, or the robot may be moving when it should not.
    Unsafe,
    NoData,
    Stuck,
    Asking,
    Failed,
    Halted,
    Paused,
    Running,
    Idle,
}

impl Standing {
    pub fn of(robot: &RobotView) -> Self {
        use RobotCondition::*;
        match RobotCondition::of(robot).first() {
            Some(Exited | Stale { .. } | Unconfirmed { .. } | LinkDown) => return Self::NoData,
            Some(Halted | Locked | Halting) => return Self::Halted,
            Some(_) => return Self::Unsafe,
            None => {}
        }
        let missions = robot.live_missions();
        let is_paused = missions.iter().any(|(_, mission)| {
            matches!(mission.status(), WorkStatus::Paused | WorkStatus::Pausing { .. })
        });
        match failures_in_a_row(robot) {
            _ if robot.is_left_moving() => Self::Unsafe,
            _ if robot.waiting_approvals().next().is_some() => Self::Asking,
            _ if is_paused => Self::Paused,
            STUCK_AFTER.. => Self::Stuck,
            1.. => Self::Failed,
            0 if robot.live_work().next().is_some() => Self::Running,
            0 if robot.movement() == Movement::Moving => Self::Running,
            0 if !robot.possible_motion().is_empty() => Self::Running,
            0 => Self::Idle,
        }
    }

    /// The word under which the header counts the robot, and a filter finds it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Unsafe => "unsafe",
            Self::NoData => "unknown",
            Self::Stuck | Self::Failed => "failing",
            Self::Asking => "asking",
            Self::Halted => "halted",
            Self::Paused => "paused",
            Self::Running => "running",
            Self::Idle => "idle",
        }
    }

    /// Running and idle robots rank alike, so that ordinary work does not reorder a list.
    pub fn rank(self) -> Self {
        self.min(Self::Running)
    }
}

pub fn failures_in_a_row(robot: &RobotView) -> usize {
    robot.outcomes().take_while(|has_failed| *has_failed).count()
}
