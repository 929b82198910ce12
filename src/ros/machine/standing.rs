//! What the source has left standing on a robot, and which of the robot's goals each is.
//!
//! rosbridge never tells a client its goal's ROS id. So a goal that appears just after the source
//! sent one is taken for it. If that is wrong, the cancel widens.

use std::collections::VecDeque;

use super::actions::{Actions, Change};
use crate::{
    control::{goals::GoalStage, source::StopScope},
    ros::{MotionKind, SourceMotion, driver::GoalId},
};

const MAX_STANDING: usize = 4_096;
/// The robot's word of a goal can overtake the source's by this much.
const OVERTAKE_MS: u64 = 250;
/// A stopped goal that has not appeared is still cancelled if it does so within this time. It may
/// be queued in a bridge, behind a goal that AgenticROS lets run for 120 seconds.
const LATE_GOAL_MS: u64 = 150_000;

/// How sure a claim is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The goal appeared after the source had sent one.
    Likely,
    /// It appeared just before, so one that appears later takes its place.
    Doubtful,
    /// The goal was named by its id.
    Certain,
}

#[derive(Debug)]
pub struct Entry {
    pub standing: SourceMotion,
    sent_ms: u64,
    /// The action and the id of the robot's goal that it is taken for.
    pub claim: Option<(String, GoalId)>,
    pub certainty: Certainty,
    /// The source says that it is over.
    pub has_ended: bool,
    pub stopped_ms: Option<u64>,
    pub is_widened: bool,
    /// Its stop has been seen through.
    is_settled: bool,
}

impl Entry {
    /// The action of its goal, as far as that is known.
    pub fn action(&self) -> Option<&str> {
        match &self.standing.kind {
            MotionKind::Goal { action } => Some(action),
            _ => self.claim.as_ref().map(|(action, _)| action.as_str()),
        }
    }

    pub fn is_published(&self) -> bool {
        matches!(self.standing.kind, MotionKind::Published { .. })
    }

    pub fn is_covered_by(&self, scope: &StopScope) -> bool {
        let SourceMotion { mission_id, by_operator, must_finish, .. } = &self.standing;
        match scope {
            StopScope::Missions(ids) => {
                !must_finish && mission_id.as_ref().is_some_and(|id| ids.contains(id))
            }
            StopScope::Agent => !must_finish && !by_operator,
            StopScope::Halt | StopScope::Shutdown => true,
        }
    }

    fn awaits_goal_on(&self, action: &str) -> bool {
        let is_open =
            !self.has_ended && (self.claim.is_none() || self.certainty == Certainty::Doubtful);
        is_open
            && match &self.standing.kind {
                MotionKind::Goal { action: own } => own == action,
                MotionKind::Inferred => !self.is_settled,
                MotionKind::Published { .. } => false,
            }
    }
}

/// Oldest first.
#[derive(Debug, Default)]
pub struct Standings(VecDeque<Entry>);

impl Standings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(
        &mut self,
        standing: SourceMotion,
        claim: Option<(String, GoalId, Certainty)>,
        now: u64,
    ) {
        if self.0.len() == MAX_STANDING {
            self.0.pop_front();
        }
        self.0.push_back(Entry {
            standing,
            sent_ms: now,
            certainty: claim.as_ref().map_or(Certainty::Likely, |(.., certainty)| *certainty),
            claim: claim.map(|(action, id, _)| (action, id)),
            has_ended: false,
            stopped_ms: None,
            is_widened: false,
            is_settled: false,
        });
    }

    pub fn actions(&self) -> Vec<String> {
        self.0.iter().filter_map(Entry::action).map(String::from).collect()
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|entry| match &entry.standing.kind {
            MotionKind::Published { topic, .. } => Some(topic.as_str()),
            _ => None,
        })
    }

    /// As the source tells of it.
    pub fn begin(&mut self, standing: SourceMotion, actions: &Actions, now: u64) {
        self.end(standing.id);
        let claim = match &standing.kind {
            MotionKind::Goal { action } => actions.get(action).and_then(|known| {
                let recent =
                    known.goals.iter().rev().filter(|goal| now <= goal.first_seen_ms + OVERTAKE_MS);
                recent
                    .map(|goal| goal.id)
                    .find(|id| !self.claims(*id))
                    .map(|id| (action.clone(), id, Certainty::Doubtful))
            }),
            _ => None,
        };
        self.add(standing, claim, now);
    }

    /// One that is being stopped stays, since only the robot's word ends a stop.
    pub fn end(&mut self, id: u64) {
        let is_it = |entry: &Entry| entry.standing.id == id;
        self.0.iter_mut().filter(|entry| is_it(entry)).for_each(|entry| entry.has_ended = true);
        self.0.retain(|entry| !is_it(entry) || (entry.stopped_ms.is_some() && !entry.is_settled));
    }

    pub fn attempt_ended(&mut self, mission_id: &str) {
        for entry in
            self.0.iter_mut().filter(|it| it.standing.mission_id.as_deref() == Some(mission_id))
        {
            entry.standing.must_finish = false;
            entry.has_ended |=
                entry.standing.kind == MotionKind::Inferred && entry.stopped_ms.is_none();
        }
    }

    pub fn claims(&self, goal: GoalId) -> bool {
        self.0.iter().any(|entry| entry.claim.as_ref().is_some_and(|(_, id)| *id == goal))
    }

    /// Returns whether a goal has started that a stop has been waiting for, or has given up on.
    pub fn follow(&mut self, change: &Change) -> bool {
        let claim = Some((change.action.clone(), change.goal.id));
        if change.stage != GoalStage::Started {
            // A step may send one goal after another.
            let is_free = |entry: &&mut Entry| {
                entry.standing.kind == MotionKind::Inferred && entry.stopped_ms.is_none()
            };
            self.0
                .iter_mut()
                .filter(is_free)
                .for_each(|entry| _ = entry.claim.take_if(|own| Some(&*own) == claim.as_ref()));
            return false;
        }
        let awaiting = self.0.iter_mut().filter(|entry| entry.awaits_goal_on(&change.action));
        // A stopped goal that never appeared was more likely rejected than it is late.
        let Some(entry) = awaiting.min_by_key(|entry| (entry.is_settled, entry.certainty)) else {
            return false;
        };
        (entry.claim, entry.certainty, entry.is_settled) = (claim, Certainty::Likely, false);
        entry.stopped_ms.is_some()
    }

    /// Marks those that `is_covered` as being stopped, and returns the ones that were not already.
    pub fn stop(&mut self, is_covered: impl Fn(&Entry) -> bool, now: u64) -> Vec<MotionKind> {
        let covered =
            self.0.iter_mut().filter(|entry| entry.stopped_ms.is_none() && is_covered(entry));
        let marking = covered.map(|entry| {
            entry.stopped_ms = Some(now);
            entry.standing.kind.clone()
        });
        marking.collect()
    }

    /// The goals that are being stopped.
    pub fn targets(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|it| it.stopped_ms.is_some() && !it.is_settled && !it.is_published())
    }

    pub fn widen(&mut self, action: &str) {
        let stopped =
            self.0.iter_mut().filter(|it| it.stopped_ms.is_some() && it.action() == Some(action));
        stopped.for_each(|entry| entry.is_widened = true);
    }

    /// A velocity stands that no stop covers.
    pub fn has_live_velocity(&self) -> bool {
        self.0.iter().any(|entry| entry.is_published() && entry.stopped_ms.is_none())
    }

    /// The stop is over. Only goals that may yet appear are kept.
    pub fn settle(&mut self) {
        self.0.retain_mut(|entry| {
            entry.is_settled = entry.stopped_ms.is_some();
            let is_goal = matches!(entry.standing.kind, MotionKind::Goal { .. });
            !entry.is_settled || (is_goal && entry.claim.is_none() && !entry.has_ended)
        });
    }

    /// `still_for_ms` says how long the robot has been still since a given time.
    pub fn prune(&mut self, still_for_ms: impl Fn(u64) -> Option<u64>, now: u64) {
        self.0.retain(|entry| match entry.stopped_ms {
            Some(stopped_ms) => !entry.is_settled || now < stopped_ms + LATE_GOAL_MS,
            // An inferred step has left nothing standing, once the robot has been still after it.
            None => {
                !entry.has_ended
                    || entry.claim.is_some()
                    || still_for_ms(entry.sent_ms).is_none_or(|ms| ms < 1_000)
            }
        });
    }
}
