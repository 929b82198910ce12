//! Ways to find a runner's work without visiting all of it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::{Deref, Range},
    sync::{Arc, OnceLock},
};

use itertools::Itertools;

use super::{Attention, Stamped, sorted::Sorted};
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

/// The lanes that a mission or a call lies on, sorted. Cheap to clone, since every event takes
/// two placements.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Robots {
    #[default]
    None,
    One(Name),
    Many(Arc<[Name]>),
}

impl Robots {
    pub fn add(&mut self, robots: impl IntoIterator<Item = Name>) {
        let mut more = BTreeSet::new();
        for robot in robots {
            match self {
                Self::None => *self = Self::One(robot),
                _ if self.binary_search(&robot).is_ok() => {}
                _ => more.extend([robot]),
            }
        }
        if !more.is_empty() {
            *self = Self::Many(self.iter().cloned().merge(more).collect());
        }
    }
}

impl Deref for Robots {
    type Target = [Name];

    fn deref(&self) -> &[Name] {
        match self {
            Self::None => &[],
            Self::One(robot) => std::slice::from_ref(robot),
            Self::Many(robots) => robots,
        }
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
    pub robots: Robots,
    pub round: Option<(String, u64)>,
    pub rerun_of: Option<String>,
    pub failed: bool,
    pub is_plan: bool,
    pub goal: Option<String>,
}

impl Placement {
    fn beginning(&self) -> (u64, &[Name], bool) {
        (self.first_seq, &self.robots, self.is_plan)
    }
}

/// Work in the order in which it began.
pub(super) type Sequence = Sorted<WorkId>;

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
    by_end: Sorted<(Millis, WorkId)>,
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
        self.all.back().map(|id| id.first_seq)
    }

    /// All work that overlaps the window, and a little that follows it.
    pub fn during(&self, window: Range<Millis>) -> impl Iterator<Item = WorkId> {
        let last_end = window.end.saturating_add(self.longest_ms);
        let ended = self.by_end.starting_at(&(window.start, WorkId::LEAST));
        let ended = ended.take_while(move |(end, _)| *end <= last_end).map(|(_, id)| id);
        ended.chain(self.live.iter()).copied()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    pub all: Sequence,
    pub live: Sequence,
    pub ranks: Sorted<Rank>,
    /// Missions that failed or were lost in the runner's present.
    pub failed: Sequence,
    /// What `failed` asks of a human. It is worked out again after a failure or a rerun changes.
    pub failures: OnceLock<Vec<Attention>>,
    pub lanes: BTreeMap<Name, Lane>,
    pub has_new_lane: bool,
    /// By objective, numbered by round.
    pub rounds: HashMap<String, Sorted<(u64, WorkId)>>,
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
        // Most moves are only an ending, which leaves the order of beginning as it is.
        let is_reordered = old.map(Placement::beginning) != new.map(Placement::beginning);
        for (placement, member) in [(old, false), (new, true)] {
            if let Some(placement) = placement {
                self.set(slot, placement, member, is_reordered);
            }
        }
        for robot in old.filter(|_| is_reordered).iter().flat_map(|old| old.robots.iter()) {
            let is_empty = |lane: &Lane| lane.all.is_empty() && lane.robot.is_none();
            if self.lanes.get(robot).is_some_and(is_empty) {
                self.lanes.remove(robot);
            }
        }
    }

    fn set(&mut self, slot: Slot, placement: &Placement, member: bool, is_reordered: bool) {
        let id = WorkId { first_seq: placement.first_seq, slot };
        let is_live = placement.period.is_none();
        if is_reordered {
            self.all.set(id, member);
        }
        if is_live {
            self.live.set(id, member);
        }
        if let Some(started_at) = placement.mission_started_at {
            self.ranks.set(Rank { is_live, started_at, id }, member);
        }
        if placement.failed {
            self.failed.set(id, member);
        }
        for robot in placement.robots.iter() {
            let lane = self.lane_mut(robot.clone());
            if is_reordered {
                lane.all.set(id, member);
            }
            if is_reordered && placement.is_plan {
                lane.plans = lane.plans.saturating_add_signed(if member { 1 } else { -1 });
            }
            match placement.period {
                None => lane.live.set(id, member),
                Some((from, to)) => {
                    lane.longest_ms = lane.longest_ms.max(to - from);
                    lane.by_end.set((to, id), member);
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

fn set_in<T: Ord>(groups: &mut HashMap<String, Sorted<T>>, group: &str, key: T, member: bool) {
    let members = groups.entry(group.into()).or_default();
    members.set(key, member);
    if members.is_empty() {
        groups.remove(group);
    }
}
