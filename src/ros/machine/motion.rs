//! Tracks the goals and velocities that the source has sent to a robot, so a stop can end them.
//!
//! rosbridge does not tell a client its goal's ROS id. So each entry, which is a goal that the
//! source sent, is *matched* to the next goal to appear in the robot's status. The match may be
//! wrong, so if cancelling that goal fails, the stop *widens* to all goals of the action.

use std::collections::VecDeque;

use super::actions::{Actions, GoalChange};
use crate::{
    control::{goals::GoalStage, source::StopScope},
    ros::{MotionKind, SourceMotion, driver::GoalId},
};

const MAX_MOTIONS: usize = 4_096;
/// A goal can appear in the robot's status up to this long before the source reports sending it.
const EARLY_GOAL_MS: u64 = 250;
/// A stopped goal that has not appeared yet is still cancelled if it appears within this time. A
/// bridge may have queued it behind another goal, which AgenticROS lets run for 120 seconds.
const LATE_GOAL_MS: u64 = 150_000;

/// How sure it is that an entry is matched to the right goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The goal appeared after the source reported sending one.
    Likely,
    /// The goal appeared just before the source's report, so a later goal is a better match.
    Doubtful,
    /// The operator picked this goal, so its id is known.
    Certain,
}

#[derive(Debug)]
pub struct TrackedMotion {
    pub motion: SourceMotion,
    sent_ms: u64,
    /// The action and id of the robot's goal that this entry is believed to be.
    pub matched: Option<(String, GoalId)>,
    pub certainty: Certainty,
    /// The source has reported that this goal or velocity ended.
    pub has_ended: bool,
    pub stopped_ms: Option<u64>,
    pub is_widened: bool,
    /// The stop that covered this entry has finished.
    is_settled: bool,
}

impl TrackedMotion {
    /// The action of this entry's goal. `None` for a velocity, or if the action is not yet known.
    pub fn action(&self) -> Option<&str> {
        match &self.motion.kind {
            MotionKind::Goal { action } => Some(action),
            _ => self.matched.as_ref().map(|(action, _)| action.as_str()),
        }
    }

    pub fn is_published(&self) -> bool {
        matches!(self.motion.kind, MotionKind::Published { .. })
    }

    pub fn is_covered_by(&self, scope: &StopScope) -> bool {
        let SourceMotion { mission_id, by_operator, must_finish, .. } = &self.motion;
        match scope {
            StopScope::Missions(ids) => {
                !must_finish && mission_id.as_ref().is_some_and(|id| ids.contains(id))
            }
            StopScope::Agent => !must_finish && !by_operator,
            StopScope::DirectCalls => mission_id.is_none(),
            StopScope::Halt | StopScope::Shutdown => true,
        }
    }

    fn awaits_goal_on(&self, action: &str) -> bool {
        let is_open =
            !self.has_ended && (self.matched.is_none() || self.certainty == Certainty::Doubtful);
        is_open
            && match &self.motion.kind {
                MotionKind::Goal { action: own } => own == action,
                MotionKind::Inferred => !self.is_settled,
                MotionKind::Published { .. } => false,
            }
    }
}

/// One robot's tracked goals and velocities, oldest first.
#[derive(Debug, Default)]
pub struct TrackedMotions(VecDeque<TrackedMotion>);

impl TrackedMotions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(
        &mut self,
        motion: SourceMotion,
        matched: Option<(String, GoalId, Certainty)>,
        now: u64,
    ) {
        if self.0.len() == MAX_MOTIONS {
            self.0.pop_front();
        }
        self.0.push_back(TrackedMotion {
            motion,
            sent_ms: now,
            certainty: matched.as_ref().map_or(Certainty::Likely, |(.., certainty)| *certainty),
            matched: matched.map(|(action, id, _)| (action, id)),
            has_ended: false,
            stopped_ms: None,
            is_widened: false,
            is_settled: false,
        });
    }

    pub fn actions(&self) -> Vec<String> {
        self.0.iter().filter_map(TrackedMotion::action).map(String::from).collect()
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|entry| match &entry.motion.kind {
            MotionKind::Published { topic, .. } => Some(topic.as_str()),
            _ => None,
        })
    }

    /// Adds motion that the source has reported. If its goal has already appeared, matches the two.
    pub fn begin(&mut self, motion: SourceMotion, actions: &Actions, now: u64) {
        self.end(motion.id);
        let matched = match &motion.kind {
            MotionKind::Goal { action } => actions.get(action).and_then(|known| {
                let newest_first = known.goals.iter().rev();
                let recent = newest_first.filter(|goal| now <= goal.first_seen_ms + EARLY_GOAL_MS);
                let id = recent.map(|goal| goal.id).find(|id| !self.is_matched(*id))?;
                Some((action.clone(), id, Certainty::Doubtful))
            }),
            _ => None,
        };
        self.add(motion, matched, now);
    }

    /// Removes ended motion, unless it is being stopped: only the robot can confirm a stop.
    pub fn end(&mut self, id: u64) {
        let is_it = |entry: &TrackedMotion| entry.motion.id == id;
        self.0.iter_mut().filter(|entry| is_it(entry)).for_each(|entry| entry.has_ended = true);
        self.0.retain(|entry| !is_it(entry) || (entry.stopped_ms.is_some() && !entry.is_settled));
    }

    pub fn attempt_ended(&mut self, mission_id: &str) {
        for entry in
            self.0.iter_mut().filter(|it| it.motion.mission_id.as_deref() == Some(mission_id))
        {
            entry.motion.must_finish = false;
            entry.has_ended |=
                entry.motion.kind == MotionKind::Inferred && entry.stopped_ms.is_none();
        }
    }

    pub fn is_matched(&self, goal: GoalId) -> bool {
        self.0.iter().any(|entry| entry.matched.as_ref().is_some_and(|(_, id)| *id == goal))
    }

    /// Updates matches as a goal starts or ends. Returns true if a stop covers the new goal.
    pub fn follow(&mut self, change: &GoalChange) -> bool {
        let matched = Some((change.action.clone(), change.goal.id));
        if change.stage != GoalStage::Started {
            // A step may send several goals in turn, so free its entry to match the next one.
            let is_free = |entry: &&mut TrackedMotion| {
                entry.motion.kind == MotionKind::Inferred && entry.stopped_ms.is_none()
            };
            for entry in self.0.iter_mut().filter(is_free) {
                entry.matched.take_if(|own| Some(&*own) == matched.as_ref());
            }
            return false;
        }
        let awaiting = self.0.iter_mut().filter(|entry| entry.awaits_goal_on(&change.action));
        // A goal still unseen when its stop finished was probably rejected, so match it last.
        let Some(entry) = awaiting.min_by_key(|entry| (entry.is_settled, entry.certainty)) else {
            return false;
        };
        (entry.matched, entry.certainty, entry.is_settled) = (matched, Certainty::Likely, false);
        entry.stopped_ms.is_some()
    }

    /// Marks the entries that `is_covered` selects as being stopped, and returns the newly marked.
    pub fn stop(
        &mut self,
        is_covered: impl Fn(&TrackedMotion) -> bool,
        now: u64,
    ) -> Vec<MotionKind> {
        let covered =
            self.0.iter_mut().filter(|entry| entry.stopped_ms.is_none() && is_covered(entry));
        let marking = covered.map(|entry| {
            entry.stopped_ms = Some(now);
            entry.motion.kind.clone()
        });
        marking.collect()
    }

    /// The goals that are being stopped.
    pub fn targets(&self) -> impl Iterator<Item = &TrackedMotion> {
        self.0.iter().filter(|it| it.stopped_ms.is_some() && !it.is_settled && !it.is_published())
    }

    pub fn widen(&mut self, action: &str) {
        let stopped =
            self.0.iter_mut().filter(|it| it.stopped_ms.is_some() && it.action() == Some(action));
        stopped.for_each(|entry| entry.is_widened = true);
    }

    /// True if the source has set a velocity that no stop covers.
    pub fn has_live_velocity(&self) -> bool {
        self.0.iter().any(|entry| entry.is_published() && entry.stopped_ms.is_none())
    }

    /// Drops the entries of a finished stop, except goals that have not appeared and still might.
    pub fn settle(&mut self) {
        self.0.retain_mut(|entry| {
            entry.is_settled = entry.stopped_ms.is_some();
            let is_goal = matches!(entry.motion.kind, MotionKind::Goal { .. });
            !entry.is_settled || (is_goal && entry.matched.is_none() && !entry.has_ended)
        });
    }

    /// Drops stale entries. `still_for_ms` gives how long the robot has been still since a time.
    pub fn prune(&mut self, still_for_ms: impl Fn(u64) -> Option<u64>, now: u64) {
        self.0.retain(|entry| match entry.stopped_ms {
            Some(stopped_ms) => !entry.is_settled || now < stopped_ms + LATE_GOAL_MS,
            // An ended step with no goal is dropped once the robot has been still for a second.
            None => {
                !entry.has_ended
                    || entry.matched.is_some()
                    || still_for_ms(entry.sent_ms).is_none_or(|ms| ms < 1_000)
            }
        });
    }
}
