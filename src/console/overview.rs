//! How every robot stands, the totals of that, and the order in which the robots are listed.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::{
    clock::Now,
    fleet::{Fleet, RobotView},
    planner::{Standing, failures_in_a_row},
    protocol::{Movement, Name},
};

/// The rows keep their order for this long after the operator has moved among them.
const HOLD_MS: u64 = 4_000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SortKey {
    #[default]
    State,
    Robot,
    Motion,
    Speed,
    Battery,
    Failures,
}

impl SortKey {
    pub const ALL: [(Self, &str, &str); 6] = [
        (Self::State, "state", "worst first"),
        (Self::Robot, "robot", "by name"),
        (Self::Motion, "motion", "moving first"),
        (Self::Speed, "speed", "fastest first"),
        (Self::Battery, "battery", "lowest battery first"),
        (Self::Failures, "failures", "highest rate of failure first"),
    ];

    /// The lowest comes first. A robot that has no such figure comes last in either direction.
    fn of(self, robot: &RobotView, standing: Standing) -> Option<f64> {
        Some(match self {
            Self::State if robot.is_emitter() => return None,
            Self::State if standing == Standing::Stuck => {
                f64::from(standing as u8) + 1.0 / failures_in_a_row(robot) as f64
            }
            Self::State => (standing.rank() as u8).into(),
            Self::Robot => 0.0,
            Self::Motion => {
                let order = [Movement::Moving, Movement::Unknown, Movement::Still];
                order.iter().position(|it| *it == robot.movement())? as f64
            }
            Self::Speed => -robot.readings()?.telemetry.speed?.linear,
            Self::Battery => robot.readings()?.telemetry.battery?.percent,
            Self::Failures => {
                failure_count(robot).map(|(failed, all)| -(failed as f64) / all as f64)?
            }
        })
    }
}

/// How many of the robot's recent missions failed, and how many there were, if there were any.
pub fn failure_count(robot: &RobotView) -> Option<(usize, usize)> {
    robot
        .outcomes()
        .filter(|_| !robot.runner().is_summarized())
        .map(|has_failed| (usize::from(has_failed), 1))
        .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
}

#[derive(Default)]
pub struct Overview {
    /// Every lane, in the order in which they are listed.
    pub lanes: IndexMap<Name, Standing>,
    /// How many robots have each standing. Emitters of plans are not counted.
    pub totals: BTreeMap<Standing, usize>,
    pub sort: SortKey,
    pub is_reversed: bool,
    /// The fleet's count of lanes when this was made.
    pub lane_count: usize,
    /// The order has changed since the rows were last made.
    pub is_reordered: bool,
    held_until_ms: u64,
}

impl Overview {
    pub fn hold_order(&mut self, now: Now) {
        self.held_until_ms = now.mono_ms + HOLD_MS;
    }

    pub fn sort_by(&mut self, sort: SortKey, is_reversed: bool) {
        (self.sort, self.is_reversed, self.held_until_ms) = (sort, is_reversed, 0);
    }

    /// `now` is the time that the fleet is shown at, which in the past is not `real_now`.
    pub fn refresh(&mut self, fleet: &Fleet, now: Now, real_now: Now) {
        let is_held = real_now.mono_ms < self.held_until_ms;
        let mut ranked = Vec::new();
        self.totals.clear();
        for robot in fleet.lane_ids().into_iter().filter_map(|id| fleet.robot(id, now)) {
            let standing = Standing::of(&robot);
            if !robot.is_emitter() && !robot.id.is_empty() {
                *self.totals.entry(standing).or_default() += 1;
            }
            let rank = match is_held {
                true => self.lanes.get_index_of(robot.id).map(|place| place as f64),
                false => {
                    self.sort.of(&robot, standing).map(|it| if self.is_reversed { -it } else { it })
                }
            };
            ranked.push((rank.unwrap_or(f64::INFINITY), robot.id, standing));
        }
        if self.is_reversed && self.sort == SortKey::Robot {
            ranked.reverse();
        }
        // The sort is stable, so robots that rank alike stay in natural order.
        ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
        self.is_reordered |= !ranked.iter().map(|(_, id, _)| *id).eq(self.lanes.keys());
        self.lanes = ranked.into_iter().map(|(_, id, standing)| (id.into(), standing)).collect();
        self.lane_count = fleet.lane_count();
    }
}
