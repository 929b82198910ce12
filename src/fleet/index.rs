//! Indexes a runner's missions and calls, so that views need not scan all of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Range,
    sync::Arc,
};

use super::Stamped;
use crate::protocol::{Millis, Name, Robot, RobotLink, StopSent};

const MAX_STOPS: usize = 4;

/// The slot of a mission or a call in its `IdSlab`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WorkSlot {
    Mission(usize),
    Call(usize),
}

/// Identifies a mission or a call. It sorts by when the work began, whatever order events arrived in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WorkId {
    pub first_seq: u64,
    pub slot: WorkSlot,
}

impl WorkId {
    const LEAST: Self = Self { first_seq: 0, slot: WorkSlot::Mission(0) };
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
    /// When the work began and ended, or `None` while it is unfinished.
    pub period: Option<(Millis, Millis)>,
    /// This is `None` for a call.
    pub mission_started_at: Option<Millis>,
    pub robots: LaneIds,
    pub round: Option<(String, u64)>,
    pub rerun_of: Option<String>,
    pub is_plan: bool,
    pub goal: Option<String>,
}

/// A set of missions and calls, in the order in which they began.
pub(super) type WorkSet = BTreeSet<WorkId>;

/// A mission's sort key. Lists show the greatest first: unfinished missions, then the newest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    pub is_live: bool,
    pub started_at: Millis,
    pub id: WorkId,
}

/// One robot or one emitter of plans, with its work, as a single runner knows it.
#[derive(Clone, Debug, Default)]
pub(super) struct Lane {
    pub robot: Option<Stamped<Robot>>,
    /// The `seq` of the newest record that changed more than the robot's telemetry and movement.
    pub changed_seq: u64,
    /// The `seq` of the first stop sequence that failed since one succeeded.
    pub stops_failing_seq: u64,
    /// The last few stop sequences, oldest first. One cancel can send several.
    pub stops: Vec<Stamped<StopSent>>,
    /// The runner's newest warning about the robot, such as a refusal by its policy.
    pub warning: Option<Box<Stamped<String>>>,
    /// A step has really been sent to this robot, and not only planned for it.
    pub dispatched: bool,
    /// How many of the items in `all` are plans.
    plans: usize,
    pub all: WorkSet,
    pub live: WorkSet,
    by_end: BTreeSet<(Millis, WorkId)>,
    longest_ms: Millis,
}

impl Lane {
    /// True if the lane belongs to an emitter of plans, and not to a robot.
    pub fn is_emitter(&self) -> bool {
        self.robot.is_none() && self.plans > 0 && self.plans == self.all.len()
    }

    pub fn set_robot(&mut self, robot: Stamped<Robot>) {
        fn state(robot: &Robot) -> impl PartialEq {
            let stop = robot.stop.as_ref().map(|stop| (stop.state, stop.at));
            (robot.link, stop, robot.is_moving_while_halted(), &robot.motion)
        }
        if self.robot.as_ref().is_none_or(|old| old.seq < robot.seq && state(old) != state(&robot))
        {
            self.changed_seq = robot.seq;
        }
        robot.store_if_newer(&mut self.robot);
    }

    pub fn add_stop(&mut self, stop: Stamped<StopSent>) {
        if !stop.ok && self.stops.last().is_none_or(|last| last.ok && last.seq < stop.seq) {
            self.stops_failing_seq = stop.seq;
        }
        stop.insert_sorted(&mut self.stops);
        self.stops.drain(..self.stops.len().saturating_sub(MAX_STOPS));
    }

    /// A cheap test. False means that this runner's events show no problem with the robot.
    pub fn may_need_attention(&self) -> bool {
        self.live.len() > 1
            || self.robot.as_ref().is_some_and(|robot| {
                robot.link == Some(RobotLink::Down)
                    || robot.stop.is_some()
                    || robot.halted.is_some()
                    || !robot.motion.is_empty() && self.live.is_empty()
                    || robot.is_moving_while_halted()
            })
            || self.stops.last().is_some_and(|stop| !stop.ok)
    }

    pub fn newest_seq(&self) -> Option<u64> {
        self.all.last().map(|id| id.first_seq)
    }

    /// Lists all work that overlaps the window. It may include some that began after the window.
    pub fn during(&self, window: Range<Millis>) -> impl Iterator<Item = WorkId> {
        let last_end = window.end.saturating_add(self.longest_ms);
        let ended = self.by_end.range((window.start, WorkId::LEAST)..);
        let ended = ended.take_while(move |(end, _)| *end <= last_end).map(|(_, id)| id);
        ended.chain(self.live.iter()).copied()
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Index {
    pub all: WorkSet,
    pub live: WorkSet,
    pub ranks: BTreeSet<Rank>,
    /// A map's node has room for eleven, and most runners of a site have one lane. So they are boxed.
    pub lanes: BTreeMap<Name, Box<Lane>>,
    pub has_new_lane: bool,
    /// Each objective's work with its round number, by objective id.
    pub rounds: HashMap<String, BTreeSet<(u64, WorkId)>>,
    /// The reruns of each mission, by the original mission's id.
    pub reruns: HashMap<String, WorkSet>,
    /// The plans that serve each goal, by goal id.
    pub goals: HashMap<String, WorkSet>,
}

impl Index {
    pub fn lane_mut(&mut self, robot: Name) -> &mut Lane {
        self.lanes.entry(robot).or_insert_with(|| {
            self.has_new_lane = true;
            Box::default()
        })
    }

    pub fn relocate(&mut self, slot: WorkSlot, old: Option<&Placement>, new: Option<&Placement>) {
        if old == new {
            return;
        }
        for (placement, is_member) in [(old, false), (new, true)] {
            if let Some(placement) = placement {
                self.set(slot, placement, is_member);
            }
        }
        for robot in old.iter().flat_map(|old| old.robots.iter()) {
            let is_empty = |lane: &Lane| lane.all.is_empty() && lane.robot.is_none();
            if self.lanes.get(robot).is_some_and(|lane| is_empty(lane)) {
                self.lanes.remove(robot);
            }
        }
    }

    fn set(&mut self, slot: WorkSlot, placement: &Placement, is_member: bool) {
        let id = WorkId { first_seq: placement.first_seq, slot };
        let is_live = placement.period.is_none();
        set_member(&mut self.all, id, is_member);
        if is_live {
            set_member(&mut self.live, id, is_member);
        }
        if let Some(started_at) = placement.mission_started_at {
            set_member(&mut self.ranks, Rank { is_live, started_at, id }, is_member);
        }
        for robot in placement.robots.iter() {
            let lane = self.lane_mut(robot.clone());
            set_member(&mut lane.all, id, is_member);
            if placement.is_plan {
                lane.plans = lane.plans.saturating_add_signed(if is_member { 1 } else { -1 });
            }
            match placement.period {
                None => set_member(&mut lane.live, id, is_member),
                Some((from, to)) => {
                    lane.longest_ms = lane.longest_ms.max(to - from);
                    set_member(&mut lane.by_end, (to, id), is_member);
                }
            }
        }
        if let Some((objective, round)) = &placement.round {
            set_in(&mut self.rounds, objective, (*round, id), is_member);
        }
        if let Some(goal) = &placement.goal {
            set_in(&mut self.goals, goal, id, is_member);
        }
        if let Some(original) = &placement.rerun_of {
            set_in(&mut self.reruns, original, id, is_member);
        }
    }
}

fn set_member<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item)
    } else {
        set.remove(&item)
    };
}

fn set_in<T: Ord>(groups: &mut HashMap<String, BTreeSet<T>>, group: &str, key: T, is_member: bool) {
    let members = groups.entry(group.into()).or_default();
    set_member(members, key, is_member);
    if members.is_empty() {
        groups.remove(group);
    }
}
