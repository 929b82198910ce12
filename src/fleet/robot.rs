//! A view of one robot, combined from every runner that has its id.

use std::ops::Range;

use super::{Fleet, MissionRun, RunnerView, Stamped, Work, index::Lane};
use crate::{
    clock::Now,
    protocol::{Halt, Millis, MissionStatus, Robot, RobotLink, StopSent},
};

/// A robot's rate of failure is judged by this many of its missions and calls.
const RECENT_WORK: usize = 20;
const LEFT_MOVING_MS: Millis = 10_000;

pub struct RobotView<'a> {
    pub id: &'a str,
    /// The runners that have the robot, with the most trusted first. There is at least one.
    holders: Vec<(&'a RunnerView, &'a Lane)>,
    pub(super) now: Now,
}

impl<'a> RobotView<'a> {
    pub(super) fn gather(fleet: &'a Fleet, id: &str, now: Now) -> Option<Self> {
        let lanes = fleet.holders(id).filter_map(|runner| Some((runner, runner.record.lane(id)?)));
        let mut holders: Vec<_> = lanes.collect();
        // A followed log shows no halts or motion, so its runner ranks below even an exited one.
        holders.sort_by_key(|(r, _)| (r.follows(), std::cmp::Reverse(r.trust_rank(now))));
        let (id, _) = holders.first()?.0.record.index.lanes.get_key_value(id)?;
        Some(Self { id, holders, now })
    }

    /// Returns the most trusted of the robot's runners.
    pub fn runner(&self) -> &'a RunnerView {
        self.holders[0].0
    }

    /// True if this lane belongs to an emitter of plans, so that there is no robot to stop.
    pub fn is_emitter(&self) -> bool {
        self.holders.iter().all(|(_, lane)| lane.is_emitter())
    }

    /// Lists every runner that has the robot, including those that have exited.
    pub fn runners(&self) -> impl Iterator<Item = &'a RunnerView> {
        self.holders.iter().map(|(runner, _)| *runner)
    }

    /// Lists the runners that have not exited, or all of them if all have exited.
    fn current(&self) -> impl Iterator<Item = (&'a RunnerView, &'a Lane)> {
        let all_exited = self.runner().has_exited();
        self.holders.iter().copied().filter(move |(runner, _)| all_exited || !runner.has_exited())
    }

    /// Lists each current runner with its record of the robot.
    pub fn records(&self) -> impl Iterator<Item = (&'a RunnerView, &'a Robot)> {
        self.current().filter_map(|(runner, lane)| Some((runner, lane.robot.as_deref()?)))
    }

    /// Lists the records from the runners that are tied for the highest trust.
    fn trusted_records(&self) -> impl Iterator<Item = &'a Robot> {
        let best = self.runner().trust_rank(self.now);
        let equals = self.holders.iter().filter(move |(r, _)| r.trust_rank(self.now) == best);
        equals.filter_map(|(_, lane)| lane.robot.as_deref())
    }

    pub fn record(&self) -> Option<&'a Robot> {
        self.trusted_records().next()
    }

    pub fn halt(&self) -> Option<&'a Halt> {
        self.trusted_records().find_map(|robot| robot.halted.as_ref())
    }

    /// True if only some trusted runners have halted the robot, so work can reach it through others.
    pub fn is_partly_halted(&self) -> bool {
        self.halt().is_some() && self.trusted_records().any(|robot| robot.halted.is_none())
    }

    pub fn is_link_down(&self) -> bool {
        self.trusted_records().any(|robot| robot.link == Some(RobotLink::Down))
    }

    /// Lists the goals and velocities that nothing has ended. While there are any, the robot may be
    /// moving. Those of an exited runner count until another runner starts newer work.
    pub fn motion(&self) -> Vec<&'a str> {
        let counts = |runner: &RunnerView| {
            !runner.has_exited()
                || self.runner().has_exited()
                || self.last_work().is_none_or(|(last, _)| last.has_exited())
        };
        let lanes = self.holders.iter().filter(|(runner, _)| counts(runner));
        let records = lanes.filter_map(|(_, lane)| lane.robot.as_deref());
        records.flat_map(|robot| &robot.motion).map(String::as_str).collect()
    }

    /// Returns the last stop sequence of a runner on which it failed, or else the newest of all.
    pub fn last_stop(&self) -> Option<(&'a RunnerView, &'a Stamped<StopSent>)> {
        let stops = self.current().filter_map(|(runner, lane)| Some((runner, lane.stops.last()?)));
        stops.max_by_key(|(runner, stop)| (!stop.ok, runner.wall_time(stop.at, self.now)))
    }

    /// Returns the last stop if it failed. Around a server that reins can only refuse, no later stop
    /// will succeed, so the failure counts only while it leaves the robot in doubt.
    pub fn failed_stop(&self) -> Option<(&'a RunnerView, &'a Stamped<StopSent>)> {
        let is_fresh = || self.fresh_stops().any(|(_, stop)| !stop.ok);
        let is_in_doubt =
            || self.halt().is_some() || !self.possible_motion().is_empty() && is_fresh();
        self.last_stop().filter(|(runner, stop)| {
            !stop.ok && (!stop.was_impossible() || !runner.traits().tools || is_in_doubt())
        })
    }

    /// Lists the stop sequences sent since the robot's last work began, with their wall-clock times.
    pub fn fresh_stops(&self) -> impl Iterator<Item = (Millis, &'a StopSent)> {
        let began =
            self.last_work().map(|(runner, work)| runner.wall_time(work.started_at(), self.now));
        let stops = self.current().flat_map(|(runner, lane)| {
            lane.stops.iter().map(|stop| (runner.wall_time(stop.at, self.now), &stop.value))
        });
        stops.filter(move |(sent_at, _)| began.is_none_or(|began| began <= *sent_at))
    }

    /// Returns a runner's warning about the robot, unless work has begun on it since.
    pub fn fresh_warning(&self) -> Option<&'a str> {
        self.current().find_map(|(_, lane)| {
            let warning = lane.warning.as_deref().filter(|it| Some(it.seq) > lane.newest_seq());
            Some(&*warning?.value)
        })
    }

    /// Lists the robot's unfinished missions and calls, newest first on each runner.
    pub fn live_work(&self) -> impl Iterator<Item = (&'a RunnerView, Work<'a>)> {
        let all = self.current().flat_map(|(runner, lane)| {
            runner.record.newest_first(&lane.live).map(move |work| (runner, work))
        });
        all.filter(|&(runner, work)| {
            work.mission().is_none_or(|mission| runner.silence(mission).is_none())
                && !self.is_duplicate(runner, work)
        })
    }

    /// True if `runner` only observes this work, which is also reported by the runner that does it.
    fn is_duplicate(&self, runner: &RunnerView, work: Work) -> bool {
        if work.mission().is_some_and(MissionRun::is_observed) {
            let mut others = self.current().filter(|(other, _)| other.name != runner.name);
            return others.any(|(other, lane)| {
                other
                    .record
                    .newest_first(&lane.live)
                    .any(|it| !it.mission().is_some_and(MissionRun::is_observed))
            });
        }
        work.mission().filter(|_| runner.follows()).is_some_and(|mission| {
            self.runners()
                .any(|other| !other.follows() && other.record.mission(&mission.id).is_some())
        })
    }

    /// Returns text such as `silent for 2d` if a log has gone quiet during the last mission.
    pub fn silence(&self) -> Option<String> {
        self.last_mission().and_then(|(runner, mission)| runner.silence(mission))
    }

    /// Lists the unfinished missions. Those whose current step is on this robot come first.
    pub fn live_missions(&self) -> Vec<(&'a RunnerView, &'a MissionRun)> {
        let missions =
            self.live_work().filter_map(|(runner, work)| Some((runner, work.mission()?)));
        let mut missions: Vec<_> = missions.collect();
        missions.sort_by_key(|(_, mission)| mission.current_step().robot() != self.id);
        missions
    }

    /// The mission or call that began last.
    pub fn last_work(&self) -> Option<(&'a RunnerView, Work<'a>)> {
        self.newest(|_| true)
    }

    pub fn last_mission(&self) -> Option<(&'a RunnerView, &'a MissionRun)> {
        let (runner, work) = self.newest(|work| work.mission().is_some())?;
        Some((runner, work.mission()?))
    }

    /// When the robot's last work ended, on its runner's clock, if that left it moving.
    pub fn left_moving_since(&self) -> Option<Millis> {
        let is_idle = self.live_work().next().is_none() && !self.runner().has_exited();
        let is_left = is_idle && self.halt().is_none() && !self.possible_motion().is_empty();
        let (runner, last) = self.last_work().filter(|_| is_left)?;
        let ended_at = match last {
            Work::Mission(mission) => mission.ended_at(),
            Work::Call(call) => call.ended_at(),
        };
        Some(ended_at? + self.runner().clock(self.now) - runner.clock(self.now))
    }

    /// True once the robot has been left moving for longer than an agent usually means it to be.
    pub fn is_left_moving(&self) -> bool {
        let clock = self.runner().clock(self.now);
        self.left_moving_since().is_some_and(|since| clock - since >= LEFT_MOVING_MS)
    }

    /// For each of the robot's newest missions that ran to an end, newest first, whether it failed
    /// on this robot.
    pub fn outcomes(&self) -> impl Iterator<Item = bool> {
        let (runner, lane) = self.holders[0];
        let missions =
            runner.record.newest_first(&lane.all).take(RECENT_WORK).filter_map(Work::mission);
        // A summary has failures but few successes, so only its newest outcome says anything.
        let most = if runner.is_summarized() { 1 } else { usize::MAX };
        let outcomes = missions.filter_map(|mission| match mission.ending() {
            Some(MissionStatus::Ok) => Some(false),
            Some(MissionStatus::Error) => {
                Some(mission.failed_step().is_none_or(|step| step.robot() == self.id))
            }
            _ => mission.lost.as_ref().map(|_| true),
        });
        outcomes.take(most)
    }

    /// Lists the robot's newest missions and calls, newest first.
    pub fn recent_work(&self, limit: usize) -> Vec<(&'a RunnerView, Work<'a>)> {
        let each = self.holders.iter().flat_map(|&(runner, lane)| {
            runner.record.newest_first(&lane.all).take(limit).map(move |work| (runner, work))
        });
        let mut recent: Vec<_> = each.collect();
        recent.sort_by_key(|(runner, work)| -runner.wall_time(work.started_at(), self.now));
        recent.truncate(limit);
        recent
    }

    fn newest(&self, wanted: impl Fn(&Work) -> bool) -> Option<(&'a RunnerView, Work<'a>)> {
        let newest = self.holders.iter().filter_map(|&(runner, lane)| {
            let work = runner.record.newest_first(&lane.all).find(&wanted)?;
            (!self.is_duplicate(runner, work)).then_some((runner, work))
        });
        newest.max_by_key(|(runner, work)| runner.wall_time(work.started_at(), self.now))
    }

    /// Lists the work that may overlap a window of this machine's monotonic time, ended work first.
    pub fn during(
        &self,
        window: Range<Millis>,
    ) -> impl Iterator<Item = (&'a RunnerView, Work<'a>)> {
        self.holders.iter().flat_map(move |&(runner, lane)| {
            let offset = runner.heartbeat.clock_offset_ms;
            let ids = lane.during(window.start + offset..window.end + offset);
            ids.filter_map(move |id| Some((runner, runner.record.work(id)?)))
        })
    }
}
