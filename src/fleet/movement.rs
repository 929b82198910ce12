//! Combines what a robot's runners report of its movement, stops and telemetry.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Fleet, Health, RobotView, RunnerName, RunnerView, words};
use crate::{
    clock::Now,
    protocol::{Method, Millis, Movement, Robot, StopProgress, StopState, Telemetry},
};

/// A measurement is shown with its age once it is this old.
const OLD_MS: u64 = 5_000;

/// The ways in which a stop can have failed or been undone, with the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    NotTakingEffect,
    MovingWhileHalted,
    Undelivered,
}

impl Alarm {
    pub fn of(robot: &Robot) -> Option<Self> {
        match robot.stop_state() {
            Some(StopState::NotTakingEffect) => Some(Self::NotTakingEffect),
            Some(StopState::Undelivered) => Some(Self::Undelivered),
            _ => robot.is_moving_while_halted().then_some(Self::MovingWhileHalted),
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::NotTakingEffect => "STOP NOT TAKING EFFECT",
            Self::MovingWhileHalted => "MOVING WHILE HALTED",
            Self::Undelivered => "STOP NOT DELIVERED",
        }
    }
}

/// A robot's telemetry, with the current time on its runner's clock to tell how old it is.
pub struct Readings<'a> {
    pub telemetry: &'a Telemetry,
    clock: Millis,
}

impl Readings<'_> {
    pub fn age_ms(&self, at: Millis) -> u64 {
        (self.clock - at).max(0) as u64
    }

    pub fn is_old(&self, at: Millis) -> bool {
        self.age_ms(at) >= OLD_MS
    }

    fn dated(&self, text: String, at: Millis) -> String {
        match self.is_old(at) {
            true => format!("{text} ({} ago)", words::age(self.age_ms(at))),
            false => text,
        }
    }

    /// Formats the speed as `0.50 m/s`, or as `20 deg/s` for a turn on the spot.
    pub fn speed(&self) -> Option<String> {
        let speed = self.telemetry.speed?;
        let text = match (format!("{:.2}", speed.linear), speed.angular.to_degrees().round()) {
            (linear, degrees @ 1.0..) if linear == "0.00" => format!("{degrees} deg/s"),
            (linear, _) => format!("{linear} m/s"),
        };
        Some(self.dated(text, speed.at))
    }

    /// Formats the pose as `(1.2, 0.0) in odom, heading 90 deg`.
    pub fn pose(&self) -> Option<String> {
        let pose = self.telemetry.pose.as_ref()?;
        let frame = pose.frame.as_ref().map(|frame| format!(" in {frame}")).unwrap_or_default();
        let [x, y] = [pose.x, pose.y].map(|metres| (metres * 10.0).round() / 10.0 + 0.0);
        let degrees = pose.heading.to_degrees().round().rem_euclid(360.0) + 0.0;
        Some(self.dated(format!("({x:.1}, {y:.1}){frame}, heading {degrees} deg"), pose.at))
    }

    pub fn battery(&self) -> Option<String> {
        self.telemetry
            .battery
            .map(|battery| self.dated(format!("{:.0}%", battery.percent), battery.at))
    }
}

impl Fleet {
    /// Lists the robots that may have been moving when `runner` exited. A robot is left out if
    /// another runner has a robot link to it, and so can see and stop it.
    pub fn left_in_motion(&self, runner: &RunnerView, now: Now) -> Vec<String> {
        let is_covered = |id: &str| {
            let robot = self.robot(id, now);
            robot.is_some_and(|it| {
                it.records().any(|(other, record)| other.is_heard(now) && record.own_link.is_some())
            })
        };
        runner.left_in_motion().into_iter().filter(|id| !is_covered(id)).map(String::from).collect()
    }

    /// Returns a warning if `runner` exited while robots may have been moving.
    pub fn exit_warning(&self, runner: &RunnerView, now: Now) -> Option<String> {
        let (name, robots) = (&runner.name, self.left_in_motion(runner, now).join(", "));
        (!robots.is_empty()).then(|| format!("{robots} MAY BE MOVING: {name} exited in mid-work, and nothing can be stopped through it"))
    }

    /// The [`Self::exit_warning`] of every runner that has one.
    pub fn exit_warnings(&self, now: Now) -> impl Iterator<Item = String> {
        self.runners().filter_map(move |runner| self.exit_warning(runner, now))
    }

    /// Lists, for each responding runner, those of `robot_ids` that it has telemetry for.
    pub fn telemetry_holders<'a>(
        &self,
        robot_ids: impl Iterator<Item = &'a str>,
        now: Now,
    ) -> BTreeMap<RunnerName, Vec<String>> {
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for robot in robot_ids.filter_map(|id| self.robot(id, now)) {
            for (runner, _) in robot.records().filter(|(runner, it)| {
                it.telemetry.is_some() && runner.is_heard(now) && !runner.is_summarized()
            }) {
                holders.entry(runner.name.clone()).or_default().push(robot.id.into());
            }
        }
        holders
    }
}

impl<'a> RobotView<'a> {
    /// True if any runner listens to the robot's own reports of its movement.
    pub fn reports_movement(&self) -> bool {
        self.records().any(|(_, robot)| robot.movement.is_some())
    }

    /// Returns `Moving` if any responding runner says so. Only a runner with no delay can say `Still`.
    pub fn movement(&self) -> Movement {
        let reported = self.records().filter_map(|(runner, robot)| {
            match (runner.health(self.now), robot.movement?) {
                (Health::Live, movement) | (Health::Behind { .. }, movement @ Movement::Moving) => {
                    Some(movement)
                }
                _ => None,
            }
        });
        let reported = Vec::from_iter(reported);
        let first =
            [Movement::Moving, Movement::Still].into_iter().find(|it| reported.contains(it));
        first.unwrap_or_default()
    }

    /// Lists the robot's uncancelled goals and velocities, unless it reports that it is still.
    pub fn possible_motion(&self) -> Vec<&'a str> {
        let mut motion = self.motion();
        if !motion.is_empty() && self.movement() == Movement::Still {
            motion.clear();
        }
        motion
    }

    /// Lists the ROS actions on which the robot reports an active goal.
    pub fn goals(&self) -> Vec<&'a str> {
        let heard = self.records().filter(|(runner, _)| runner.is_heard(self.now));
        heard.flat_map(|(_, robot)| &robot.goals).map(String::as_str).unique().collect()
    }

    /// Returns the worst alarm of any runner that has not exited, with that runner's explanation.
    pub fn alarm(&self) -> Option<(Alarm, Option<&'a str>)> {
        let running = self.records().filter(|(runner, _)| !runner.has_exited());
        let (alarm, robot) = running
            .filter_map(|(_, robot)| Some((Alarm::of(robot)?, robot)))
            .min_by_key(|(alarm, _)| *alarm)?;
        let detail = robot.stop.as_ref().and_then(|stop| stop.detail.as_deref());
        Some((alarm, detail.filter(|_| alarm != Alarm::MovingWhileHalted)))
    }

    /// Lists the newest stop that each runner has sent over its robot link.
    pub fn link_stops(&self) -> impl Iterator<Item = (&'a RunnerView, &'a StopProgress)> {
        self.records().filter_map(|(runner, robot)| Some((runner, robot.stop.as_deref()?)))
    }

    /// Returns a stop that the robot has not confirmed, if there is one, or else the newest stop.
    pub fn link_stop(&self) -> Option<&'a StopProgress> {
        let rank = |runner: &RunnerView, stop: &StopProgress| {
            (stop.state != StopState::Confirmed, runner.wall_time(stop.at, self.now))
        };
        self.link_stops().max_by_key(|(runner, stop)| rank(runner, stop)).map(|(_, stop)| stop)
    }

    /// True if a stop is on its way to the robot, and is neither confirmed nor overdue.
    pub fn is_stopping(&self) -> bool {
        self.link_stop()
            .is_some_and(|stop| matches!(stop.state, StopState::Sending | StopState::Sent))
    }

    /// Returns the health of the robot's most trusted runner.
    pub fn health(&self) -> Health {
        self.runner().health(self.now)
    }

    /// True if the robot's runners only watch and stop it. They run no work, so a halt blocks none.
    pub fn cannot_refuse_work(&self) -> bool {
        self.records().all(|(_, robot)| robot.own_link.is_some())
            && self.runners().all(|runner| !runner.offers(Method::PauseMission))
    }

    /// Says what limits a runner in seeing or stopping the robot, if anything does.
    pub fn caveat(&self) -> Option<&'a str> {
        self.records().find_map(|(_, robot)| robot.caveat.as_deref())
    }

    /// Returns the newest telemetry from any runner.
    pub fn readings(&self) -> Option<Readings<'a>> {
        let each = self.records().flat_map(|(runner, robot)| {
            let both = robot.telemetry.as_deref().into_iter().chain(runner.telemetry.get(self.id));
            both.map(|telemetry| Readings { telemetry, clock: runner.clock(self.now) })
        });
        each.max_by_key(|readings| readings.telemetry.at().map(|at| at - readings.clock))
    }
}
