//! Ways to find a runner's work without visiting all of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{Attention, Stamped};
use crate::protocol::{Millis, Robot, RobotLink, StopSent};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WorkId {
    Mission(Arc<str>),
    Call(Arc<str>),
}

/// Everything about a mission or a call that decides where it is indexed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Placement {
    pub first_seq: u64,
    /// `None` while it is live.
    pub period: Option<(Millis, Millis)>,
    /// `None` for a call.
    pub mission_started_at: Option<Millis>,
    pub robots: Arc<[Arc<str>]>,
    pub round: Option<(String, u64)>,
    pub rerun_of: Option<String>,
    pub failed: bool,
    pub is_plan: bool,
    pub goal: Option<String>,
}

impl Placement {
    fn beginning(&self) -> (u64, &[Arc<str>], bool) {
        (self.first_seq, &self.robots, self.is_plan)
    }
}

/// Work in the order in which it began.
pub(super) type Sequence = BTreeSet<(u64, WorkId)>;

/// A mission's place in a list, where the greatest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub is_live: bool,
    pub started_at: Millis,
    first_seq: u64,
    pub id: Arc<str>,
}

/// One robot, as one runner knows it.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    pub robot: Option<Stamped<Robot>>,
    /// The last few, oldest first: one cancel sends the sequence more than once.
    pub stops: Vec<Stamped<StopSent>>,
    /// Work was really sent to it, not only planned.
    pub dispatched: bool,
    /// How much of its work is plans.
    plans: usize,
    pub all: Sequence,
    pub live: Sequence,
    by_end: BTreeSet<(Millis, WorkId)>,
    longest_ms: Millis,
}

impl Lane {
    /// It is a planner's, and no robot is behind it.
    pub fn is_emitter(&self) -> bool {
        self.robot.is_none() && self.plans > 0 && self.plans == self.all.len()
    }

    /// False if nothing on this runner alone can be wrong with its robot.
    pub fn may_need_attention(&self) -> bool {
        self.live.len() > 1
            || self.robot.as_ref().is_some_and(|robot| robot.link == Some(RobotLink::Down))
            || self.stops.last().is_some_and(|stop| !stop.ok)
    }

    pub fn newest_seq(&self) -> Option<u64> {
        self.all.last().map(|(seq, _)| *seq)
    }

    /// All work that overlaps the window, and a little that follows it.
    pub fn during(&self, window: Range<Millis>) -> impl Iterator<Item = &WorkId> {
        let last_end = window.end.saturating_add(self.longest_ms);
        let ended = self.by_end.range((window.start, WorkId::Mission(Arc::default()))..);
        let ended = ended.take_while(move |(end, _)| *end <= last_end).map(|(_, id)| id);
        ended.chain(self.live.iter().map(|(_, id)| id))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    pub all: Sequence,
    pub live: Sequence,
    pub ranks: BTreeSet<Rank>,
    /// Missions that failed or were lost in the runner's present.
    pub failed: Sequence,
    /// What `failed` asks of a human. It is worked out again after a failure or a rerun changes.
    pub failures: OnceLock<Vec<Attention>>,
    pub lanes: BTreeMap<Arc<str>, Lane>,
    pub has_new_lane: bool,
    /// By objective, numbered by round.
    pub rounds: HashMap<String, Sequence>,
    /// By the mission that was run again.
    pub reruns: HashMap<String, Sequence>,
    /// Plans, by the goal that they serve.
    pub goals: HashMap<String, Sequence>,
}

impl Index {
    pub fn lane_mut(&mut self, robot: &str) -> &mut Lane {
        let known = self.lanes.get_key_value(robot).map(|(id, _)| id.clone());
        self.has_new_lane |= known.is_none();
        self.lanes.entry(known.unwrap_or_else(|| robot.into())).or_default()
    }

    pub fn relocate(&mut self, id: &WorkId, old: Option<Placement>, new: Option<Placement>) {
        if old.iter().chain(&new).any(|either| either.failed || either.rerun_of.is_some()) {
            self.failures.take();
        }
        if old == new {
            return;
        }
        // Most moves are only an ending, which leaves the order of beginning as it is.
        let is_reordered =
            old.as_ref().map(Placement::beginning) != new.as_ref().map(Placement::beginning);
        for (placement, member) in [(&old, false), (&new, true)] {
            if let Some(placement) = placement {
                if is_reordered {
                    self.set_beginning(id, placement, member);
                }
                self.set(id, placement, member);
            }
        }
        for robot in old.iter().flat_map(|old| old.robots.iter()) {
            let is_empty = |lane: &Lane| lane.all.is_empty() && lane.robot.is_none();
            if self.lanes.get(robot).is_some_and(is_empty) {
                self.lanes.remove(robot);
            }
        }
    }

    fn set_beginning(&mut self, id: &WorkId, placement: &Placement, member: bool) {
        let (first_seq, robots, is_plan) = placement.beginning();
        set(&mut self.all, (first_seq, id.clone()), member);
        for robot in robots {
            let lane = self.lane_mut(robot);
            set(&mut lane.all, (first_seq, id.clone()), member);
            if is_plan {
                lane.plans = lane.plans.saturating_add_signed(if member { 1 } else { -1 });
            }
        }
    }

    fn set(&mut self, id: &WorkId, placement: &Placement, member: bool) {
        let key = || (placement.first_seq, id.clone());
        if placement.period.is_none() {
            set(&mut self.live, key(), member);
        }
        if let (WorkId::Mission(id), Some(started_at)) = (id, placement.mission_started_at) {
            let (is_live, first_seq) = (placement.period.is_none(), placement.first_seq);
            set(&mut self.ranks, Rank { is_live, started_at, first_seq, id: id.clone() }, member);
        }
        if placement.failed {
            set(&mut self.failed, key(), member);
        }
        for robot in placement.robots.iter() {
            let lane = self.lane_mut(robot);
            match placement.period {
                None => set(&mut lane.live, key(), member),
                Some((from, to)) => {
                    lane.longest_ms = lane.longest_ms.max(to - from);
                    set(&mut lane.by_end, (to, id.clone()), member);
                }
            }
        }
        if let Some((objective, round)) = &placement.round {
            set_in(&mut self.rounds, objective, (*round, id.clone()), member);
        }
        if let Some(goal) = &placement.goal {
            set_in(&mut self.goals, goal, key(), member);
        }
        if let Some(original) = &placement.rerun_of {
            set_in(&mut self.reruns, original, key(), member);
        }
    }
}

fn set<T: Ord>(members: &mut BTreeSet<T>, key: T, member: bool) {
    if member {
        members.insert(key);
    } else {
        members.remove(&key);
    }
}

fn set_in(groups: &mut HashMap<String, Sequence>, group: &str, key: (u64, WorkId), member: bool) {
    let members = groups.entry(group.into()).or_default();
    set(members, key, member);
    if members.is_empty() {
        groups.remove(group);
    }
}
