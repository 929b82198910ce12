//! One robot, across every runner that has its id.

use std::ops::Range;

use super::{Fleet, MissionRun, RunnerView, Stamped, Work, index::Lane};
use crate::{
    clock::Now,
    protocol::{Halt, Millis, Robot, RobotLink, StopSent},
};

pub struct RobotView<'a> {
    pub id: &'a str,
    /// Never empty; the most believable first.
    sources: Vec<(&'a RunnerView, &'a Lane)>,
    pub(super) now: Now,
}

impl<'a> RobotView<'a> {
    pub(super) fn gather(fleet: &'a Fleet, id: &str, now: Now) -> Option<Self> {
        let lanes = fleet.holders(id).filter_map(|runner| Some((runner, runner.record.lane(id)?)));
        let mut sources: Vec<_> = lanes.collect();
        // A log knows nothing of halts or motion, so it never speaks for a runner that has gone.
        sources.sort_by_key(|(r, _)| (r.follows(), std::cmp::Reverse(r.authority(now))));
        let (id, _) = sources.first()?.0.record.index.lanes.get_key_value(id)?;
        Some(Self { id, sources, now })
    }

    /// The most believable of its runners.
    pub fn runner(&self) -> &'a RunnerView {
        self.sources[0].0
    }

    /// The lane is a planner's: there is no robot to stop.
    pub fn is_emitter(&self) -> bool {
        self.sources.iter().all(|(_, lane)| lane.is_emitter())
    }

    /// Every runner that has it, exited ones included.
    pub fn runners(&self) -> impl Iterator<Item = &'a RunnerView> {
        self.sources.iter().map(|(runner, _)| *runner)
    }

    /// An exited runner has a say only if all have exited.
    fn current(&self) -> impl Iterator<Item = (&'a RunnerView, &'a Lane)> {
        let all_exited = self.runner().has_exited();
        self.sources.iter().copied().filter(move |(runner, _)| all_exited || !runner.has_exited())
    }

    /// Each runner's record of it.
    pub fn records(&self) -> impl Iterator<Item = (&'a RunnerView, &'a Robot)> {
        self.current().filter_map(|(runner, lane)| Some((runner, lane.robot.as_deref()?)))
    }

    /// The records of the runners that are as believable as the best.
    fn believed(&self) -> impl Iterator<Item = &'a Robot> {
        let best = self.runner().authority(self.now);
        let equals = self.sources.iter().filter(move |(r, _)| r.authority(self.now) == best);
        equals.filter_map(|(_, lane)| lane.robot.as_deref())
    }

    pub fn record(&self) -> Option<&'a Robot> {
        self.believed().next()
    }

    pub fn halt(&self) -> Option<&'a Halt> {
        self.believed().find_map(|robot| robot.halted.as_ref())
    }

    /// Runners that are heard and do not hold the halt that another does: work can still reach it.
    pub fn is_partly_halted(&self) -> bool {
        self.halt().is_some() && self.believed().any(|robot| robot.halted.is_none())
    }

    pub fn is_link_down(&self) -> bool {
        self.believed().any(|robot| robot.link == Some(RobotLink::Down))
    }

    /// The goals and velocities still standing. While there are any, it may be moving.
    /// What a runner left as it exited counts until another starts newer work.
    pub fn motion(&self) -> Vec<&'a str> {
        let counts = |runner: &RunnerView| {
            !runner.has_exited()
                || self.runner().has_exited()
                || self.last_work().is_none_or(|(last, _)| last.has_exited())
        };
        let lanes = self.sources.iter().filter(|(runner, _)| counts(runner));
        let records = lanes.filter_map(|(_, lane)| lane.robot.as_deref());
        records.flat_map(|robot| &robot.motion).map(String::as_str).collect()
    }

    /// A failed stop sequence if any runner's last one failed, else the newest.
    pub fn last_stop(&self) -> Option<(&'a RunnerView, &'a Stamped<StopSent>)> {
        let stops = self.current().filter_map(|(runner, lane)| Some((runner, lane.stops.last()?)));
        stops.max_by_key(|(runner, stop)| (!stop.ok, runner.wall_time(stop.at, self.now)))
    }

    /// The stop sequences sent since its last work began, each with its time on the wall clock.
    pub fn fresh_stops(&self) -> impl Iterator<Item = (Millis, &'a StopSent)> {
        let began =
            self.last_work().map(|(runner, work)| runner.wall_time(work.started_at(), self.now));
        let stops = self.current().flat_map(|(runner, lane)| {
            lane.stops.iter().map(|stop| (runner.wall_time(stop.at, self.now), &stop.value))
        });
        stops.filter(move |(sent_at, _)| began.is_none_or(|began| began <= *sent_at))
    }

    /// Unfinished missions that use it or plan to, and direct calls, newest first on each runner.
    pub fn live_work(&self) -> impl Iterator<Item = (&'a RunnerView, Work<'a>)> {
        let all = self.current().flat_map(|(runner, lane)| {
            runner.record.newest_first(&lane.live).map(move |work| (runner, work))
        });
        all.filter(|&(runner, work)| {
            work.mission().is_none_or(|mission| runner.silence(mission).is_none())
                && !self.is_echo(runner, work)
        })
    }

    /// A followed log, or a runner that only sees goals, tells of work that the runner which runs
    /// it also tells of.
    fn is_echo(&self, runner: &RunnerView, work: Work) -> bool {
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

    /// Such as `silent for 2d`, if its last mission is unfinished in a log that has fallen silent.
    pub fn silence(&self) -> Option<String> {
        self.last_mission().and_then(|(runner, mission)| runner.silence(mission))
    }

    /// Unfinished missions, those whose present step is on this robot first.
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

    /// Its newest missions and calls, newest first.
    pub fn recent_work(&self, limit: usize) -> Vec<(&'a RunnerView, Work<'a>)> {
        let each = self.sources.iter().flat_map(|&(runner, lane)| {
            runner.record.newest_first(&lane.all).take(limit).map(move |work| (runner, work))
        });
        let mut recent: Vec<_> = each.collect();
        recent.sort_by_key(|(runner, work)| -runner.wall_time(work.started_at(), self.now));
        recent.truncate(limit);
        recent
    }

    fn newest(&self, wanted: impl Fn(&Work) -> bool) -> Option<(&'a RunnerView, Work<'a>)> {
        let newest = self.sources.iter().filter_map(|&(runner, lane)| {
            let work = runner.record.newest_first(&lane.all).find(&wanted)?;
            (!self.is_echo(runner, work)).then_some((runner, work))
        });
        newest.max_by_key(|(runner, work)| runner.wall_time(work.started_at(), self.now))
    }

    /// The work that may overlap a window of this machine's monotonic time; ended work first.
    pub fn during(
        &self,
        window: Range<Millis>,
    ) -> impl Iterator<Item = (&'a RunnerView, Work<'a>)> {
        self.sources.iter().flat_map(move |&(runner, lane)| {
            let offset = runner.heartbeat.clock_offset_ms;
            let ids = lane.during(window.start + offset..window.end + offset);
            ids.filter_map(move |id| Some((runner, runner.record.work(id)?)))
        })
    }
}
