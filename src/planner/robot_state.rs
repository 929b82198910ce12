//! Describes the state of a robot in words, for the screen and for the headless commands.

use crate::{
    fleet::{Alarm, Health, RobotView, RunnerView, Work, words},
    protocol::{Movement, StopState},
};

/// Something that is not normal about a robot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RobotCondition {
    ExitedInMotion,
    Exited,
    Stale {
        silent_ms: u64,
    },
    /// The robot is known only from a summary that a site's broker had kept.
    Unconfirmed {
        age_ms: u64,
    },
    Alarm(Alarm),
    StopFailed,
    CannotStop,
    NotSupervised,
    PartlyHalted,
    HaltingInMotion,
    HaltedInDoubt,
    Halting,
    HaltUnconfirmed,
    Halted,
    Locked,
    LinkDown,
}

impl RobotCondition {
    /// Lists the robot's conditions, with the most important first.
    pub fn of(robot: &RobotView) -> Vec<Self> {
        let runner = robot.runner();
        let health = match robot.health() {
            Health::Exited if runner.left_in_motion().contains(robot.id) => {
                Some(Self::ExitedInMotion)
            }
            Health::Exited if !robot.possible_motion().is_empty() => Some(Self::ExitedInMotion),
            Health::Exited => Some(Self::Exited),
            Health::Stale { silent_ms } if runner.is_unconfirmed() && runner.outage.is_none() => {
                Some(Self::Unconfirmed { age_ms: silent_ms })
            }
            Health::Stale { silent_ms } => Some(Self::Stale { silent_ms }),
            _ => None,
        };
        let conditions = [
            health,
            robot.alarm().map(|(alarm, _)| Self::Alarm(alarm)),
            robot.failed_stop().map(|(runner, stop)| {
                match stop.was_impossible() && runner.traits().tools {
                    true => Self::CannotStop,
                    false => Self::StopFailed,
                }
            }),
            robot.runners().any(RunnerView::is_unsupervised).then_some(Self::NotSupervised),
            robot.halt().map(|_| Self::of_halted(robot)),
            robot.is_link_down().then_some(Self::LinkDown),
        ];
        conditions.into_iter().flatten().collect()
    }

    fn of_halted(robot: &RobotView) -> Self {
        match robot.movement() {
            _ if robot.is_partly_halted() => Self::PartlyHalted,
            Movement::Moving => Self::HaltingInMotion,
            _ if !robot.possible_motion().is_empty() => Self::HaltedInDoubt,
            _ if robot.is_stopping() => Self::Halting,
            Movement::Unknown if robot.reports_movement() => Self::HaltUnconfirmed,
            _ if robot.halt().is_some_and(|halt| !halt.locks.is_empty()) => Self::Locked,
            _ => Self::Halted,
        }
    }

    pub fn words(self) -> String {
        match self {
            Self::ExitedInMotion => "exited, may be moving",
            Self::Exited => "its runner exited",
            Self::Stale { silent_ms } => return format!("no data for {}", words::age(silent_ms)),
            Self::Unconfirmed { age_ms } => {
                return format!("unconfirmed, {} old", words::age(age_ms));
            }
            Self::Alarm(alarm) => alarm.words(),
            Self::StopFailed => "STOP SEQUENCE FAILED",
            Self::CannotStop => "reins CANNOT STOP IT",
            Self::NotSupervised => "NOT SUPERVISED",
            Self::PartlyHalted => "halted on some runners",
            Self::HaltingInMotion => "halting, STILL MOVING",
            Self::HaltedInDoubt => "halted, MAY BE MOVING",
            Self::Halting => "halting",
            Self::HaltUnconfirmed => "halted, not confirmed",
            Self::Halted => "halted",
            Self::Locked => "halted, locked",
            Self::LinkDown => "link down",
        }
        .into()
    }
}

pub fn alarm_words(robot: &RobotView) -> Option<String> {
    robot.alarm().map(|(alarm, detail)| format!("{}{}", alarm.words(), words::because(detail)))
}

/// Describes the movement that the robot reports, or else why it may be moving, if either is known.
pub fn movement_words(robot: &RobotView) -> Option<String> {
    let named = |what: &str, names: Vec<&str>| match names.join(", ") {
        names if names.is_empty() => what.into(),
        names => format!("{what} ({names})"),
    };
    match (robot.movement(), robot.motion()) {
        (Movement::Still, _) => Some("still".into()),
        (Movement::Moving, motion) => {
            Some(named("moving", Some(robot.goals()).filter(|it| !it.is_empty()).unwrap_or(motion)))
        }
        (Movement::Unknown, motion) if !motion.is_empty() => Some(named("may be moving", motion)),
        (Movement::Unknown, _) => robot.reports_movement().then(|| "movement unknown".into()),
    }
}

/// Describes the robot in full. A lane has room only for the first [`RobotCondition`].
pub fn robot_state(robot: &RobotView) -> String {
    let conditions =
        RobotCondition::of(robot).into_iter().filter_map(|condition| match condition {
            RobotCondition::Alarm(_) => alarm_words(robot),
            RobotCondition::Halted | RobotCondition::Locked => None,
            other => Some(other.words()),
        });
    let mut facts = Vec::from_iter(conditions);
    match robot.halt() {
        Some(halt) => {
            let (by, why) = (halt.signature(), words::because(halt.reason.as_deref()));
            facts.push(format!("HALTED by {by}{why}{}", words::locks(halt)))
        }
        None if robot.link_stop().is_some_and(|stop| stop.state == StopState::Unconfirmed) => {
            facts.push("stop not confirmed".into());
        }
        None => {}
    }
    facts.extend(robot.live_work().map(|(runner, work)| match work {
        Work::Mission(mission) => format!("{} {}", runner.status(mission).word(), mission.id),
        Work::Call(call) => format!("agent's {}", call.tool),
    }));
    facts.extend(robot.waiting_approvals().map(|(_, it)| format!("asks to {}", it.summary)));
    let is_idle = robot.movement() != Movement::Moving && robot.possible_motion().is_empty();
    if facts.is_empty() && is_idle {
        facts.push(robot.silence().unwrap_or("idle".into()));
    }
    facts.extend(movement_words(robot));
    facts.join("; ")
}
