//! Ways to find a runner's work without visiting all of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::{Arc, OnceLock},
};

use super::{Attention, Stamped};
use crate::protocol::{Millis, Name, Robot, RobotLink, StopSent};

/// Where on its shelf a mission or a call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Mission(usize),
    Call(usize),
}

/// Ordered by when the work began, which unlike its slot does not depend on the order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WorkId {
    pub first_seq: u64,
    pub slot: Slot,
}

impl WorkId {
    const LEAST: Self = Self { first_seq: 0, slot: Slot::Mission(0) };
}

/// The sorted ids of the lanes that a mission or a call is shown on. A slice takes less memory than a
/// set, and is cheap to clone into a [`Placement`].
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct LaneIds(Arc<[Name]>);

impl LaneIds {
    pub fn one(id: &str) -> Self {
        Self([id.into()].into())
    }

    pub fn add(&mut self, ids: impl IntoIterator<Item = Name>) {
        let mut new =
            BTreeSet::from_iter(ids.into_iter().filter(|id| self.0.binary_search(id).is_err()));
        if !new.is_empty() {
            new.extend(self.iter().cloned());
            self.0 = new.into_iter().collect();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Name> {
        self.0.iter()
    }
}

/// Everything about a mission or a call that decides where it is indexed.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Placement {
    pub first_seq: u64,
    /// `None` while it is live.
    pub period: Option<(Millis, Millis)>,
    /// `None` for a call.
    pub mission_started_at: Option<Millis>,
    pub robots: LaneIds,
    pub round: Option<(String, u64)>,
    pub rerun_of: Option<String>,
    pub failed: bool,
    pub is_plan: bool,
    pub goal: Option<String>,
}

/// Work in the order in which it began.
pub(super) type Sequence = BTreeSet<WorkId>;

/// A mission's place in a list, where the greatest comes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub is_live: bool,
    pub started_at: Millis,
    pub id: WorkId,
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
            || self.robot.as_ref().is_some_and(|robot| {
                robot.link == Some(RobotLink::Down)
                    || robot.stop.is_some()
                    || robot.is_moving_while_halted()
            })
            || self.stops.last().is_some_and(|stop| !stop.ok)
    }

    pub fn newest_seq(&self) -> Option<u64> {
        self.all.last().map(|id| id.first_seq)
    }

    /// All work that overlaps the window, and a little that follows it.
    pub fn during(&self, window: Range<Millis>) -> impl Iterator<Item = WorkId> {
        let last_end = window.end.saturating_add(self.longest_ms);
        let ended = self.by_end.range((window.start, WorkId::LEAST)..);
        let ended = ended.take_while(move |(end, _)| *end <= last_end).map(|(_, id)| id);
        ended.chain(self.live.iter()).copied()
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
    pub lanes: BTreeMap<Name, Lane>,
    pub has_new_lane: bool,
    /// By objective, numbered by round.
    pub rounds: HashMap<String, BTreeSet<(u64, WorkId)>>,
    /// By the mission that was run again.
    pub reruns: HashMap<String, Sequence>,
    /// Plans, by the goal that they serve.
    pub goals: HashMap<String, Sequence>,
}

impl Index {
    pub fn lane_mut(&mut self, robot: Name) -> &mut Lane {
        self.lanes.entry(robot).or_insert_with(|| {
            self.has_new_lane = true;
            Lane::default()
        })
    }

    pub fn relocate(&mut self, slot: Slot, old: Option<&Placement>, new: Option<&Placement>) {
        if old.iter().chain(&new).any(|either| either.failed || either.rerun_of.is_some()) {
            self.failures.take();
        }
        if old == new {
            return;
        }
        for (placement, member) in [(old, false), (new, true)] {
            if let Some(placement) = placement {
                self.set(slot, placement, member);
            }
        }
        for robot in old.iter().flat_map(|old| old.robots.iter()) {
            let is_empty = |lane: &Lane| lane.all.is_empty() && lane.robot.is_none();
            if self.lanes.get(robot).is_some_and(is_empty) {
                self.lanes.remove(robot);
            }
        }
    }

    fn set(&mut self, slot: Slot, placement: &Placement, member: bool) {
        let id = WorkId { first_seq: placement.first_seq, slot };
        let is_live = placement.period.is_none();
        set_member(&mut self.all, id, member);
        if is_live {
            set_member(&mut self.live, id, member);
        }
        if let Some(started_at) = placement.mission_started_at {
            set_member(&mut self.ranks, Rank { is_live, started_at, id }, member);
        }
        if placement.failed {
            set_member(&mut self.failed, id, member);
        }
        for robot in placement.robots.iter() {
            let lane = self.lane_mut(robot.clone());
            set_member(&mut lane.all, id, member);
            if placement.is_plan {
                lane.plans = lane.plans.saturating_add_signed(if member { 1 } else { -1 });
            }
            match placement.period {
                None => set_member(&mut lane.live, id, member),
                Some((from, to)) => {
                    lane.longest_ms = lane.longest_ms.max(to - from);
                    set_member(&mut lane.by_end, (to, id), member);
                }
            }
        }
        if let Some((objective, round)) = &placement.round {
            set_in(&mut self.rounds, objective, (*round, id), member);
        }
        if let Some(goal) = &placement.goal {
            set_in(&mut self.goals, goal, id, member);
        }
        if let Some(original) = &placement.rerun_of {
            set_in(&mut self.reruns, original, id, member);
        }
    }
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, member: bool) {
    if member {
        set.insert(item)
    } else {
        set.remove(&item)
    };
}

fn set_in<T: Ord>(groups: &mut HashMap<String, BTreeSet<T>>, group: &str, key: T, member: bool) {
    let members = groups.entry(group.into()).or_default();
    set_member(members, key, member);
    if members.is_empty() {
        groups.remove(group);
    }
}
