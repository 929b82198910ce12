//! What the server may have left moving on each robot, for the consoles and the robot link.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use crate::{
    control::source::{SourceEvent, StopRequest, StopScope},
    ros::{MotionKind, RobotLinkInput, SourceMotion},
    sources::attach::effects::{AttachEffect, AttachEffects},
};

const MAX_MOTIONS: usize = 1_024;

/// Whose work something is, which decides the stops that end it.
#[derive(Clone, Debug, Default)]
pub struct Owner {
    /// Every robot that it may move.
    pub robots: Vec<String>,
    /// The operator's mission that it belongs to. The agent's work has none.
    pub mission_id: Option<String>,
}

impl Owner {
    pub fn is_on_any(&self, robots: &[String]) -> bool {
        self.robots.iter().any(|id| robots.contains(id))
    }

    pub fn is_covered_by(&self, stop: &StopRequest) -> bool {
        match &stop.scope {
            StopScope::Missions(ids) => self.mission_id.as_ref().is_some_and(|id| ids.contains(id)),
            StopScope::Agent => self.mission_id.is_none(),
            StopScope::DirectCalls => self.mission_id.is_none() && self.is_on_any(&stop.robots),
            StopScope::Halt => self.is_on_any(&stop.robots),
            StopScope::Shutdown => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MotionKey {
    /// A velocity that the relay has passed to this topic.
    Topic(String),
    /// A goal that the relay has passed, with the id that its client gave it.
    Goal {
        connection: u64,
        id: Value,
    },
    /// The rest is what calls suggest, for a server that does not use the relay.
    Call(String),
    Velocity {
        robot_id: String,
    },
    /// Whatever the calls for this robot have sent. Only the robot link is told of it.
    Unseen {
        robot_id: String,
    },
}

pub struct Motion {
    /// What consoles show. It is empty if they show nothing.
    pub name: String,
    pub owner: Owner,
    /// What the robot link is told, if anything.
    pub kind: Option<MotionKind>,
}

struct Tracked {
    motion: Motion,
    id: u64,
    began_ms: u64,
    is_stopped: bool,
}

#[derive(Default)]
pub struct Motions {
    tracked: IndexMap<MotionKey, Tracked>,
    last_id: u64,
    /// The names that were last reported, by robot.
    reported: BTreeMap<String, Vec<String>>,
}

impl Motions {
    pub fn get(&self, key: &MotionKey) -> Option<&Motion> {
        self.tracked.get(key).map(|tracked| &tracked.motion)
    }

    pub fn keys(&self) -> impl Iterator<Item = &MotionKey> {
        self.tracked.keys()
    }

    /// Replaces any motion with the same key. A stream that only goes on changes nothing.
    pub fn begin(&mut self, key: MotionKey, motion: Motion, now_ms: u64, out: &mut AttachEffects) {
        let known = self.tracked.get(&key);
        let goes_on = |it: &Tracked| it.motion.owner.mission_id == motion.owner.mission_id;
        if matches!(key, MotionKey::Topic(_)) && known.is_some_and(goes_on) {
            return;
        }
        self.last_id += 1;
        let id = known.map_or(self.last_id, |known| known.id);
        if let Some(kind) = motion.kind.clone() {
            let Owner { robots: robot_ids, mission_id } = motion.owner.clone();
            let by_operator = mission_id.is_some();
            let motion = SourceMotion { id, kind, mission_id, by_operator, must_finish: false };
            out.push(AttachEffect::Link(RobotLinkInput::Began { robot_ids, motion }));
        }
        // `control` clears a robot's motion when it confirms a stop, so the last report may be gone.
        motion.owner.robots.iter().for_each(|robot_id| drop(self.reported.remove(robot_id)));
        self.tracked.insert(key, Tracked { motion, id, began_ms: now_ms, is_stopped: false });
        if self.tracked.len() > MAX_MOTIONS {
            self.tracked.shift_remove_index(0);
        }
        self.report(out);
    }

    pub fn end(&mut self, key: &MotionKey, effects: &mut AttachEffects) {
        let Some(Tracked { motion, id, .. }) = self.tracked.shift_remove(key) else { return };
        if motion.kind.is_some() {
            effects.push(AttachEffect::Link(RobotLinkInput::Ended { id }));
        }
        self.report(effects);
    }

    /// Marks what the stop covers, and returns when the newest of that began.
    pub fn stop(&mut self, stop: &StopRequest) -> Option<u64> {
        let covered = self.tracked.values_mut().filter(|it| it.motion.owner.is_covered_by(stop));
        let marking = covered.map(|tracked| {
            tracked.is_stopped = true;
            tracked.began_ms
        });
        marking.max()
    }

    /// Forgets stopped motion without a report, so consoles show it until the robot confirms the stop.
    pub fn leave_to_link(&mut self) {
        self.tracked.retain(|_, tracked| !tracked.is_stopped);
    }

    /// Forgets the stopped motion of these robots, which the server has ended or a human has seen to.
    pub fn settle(&mut self, robots: &[String], effects: &mut AttachEffects) {
        self.tracked.retain(|_, it| !(it.is_stopped && it.motion.owner.is_on_any(robots)));
        self.report(effects);
    }

    fn report(&mut self, effects: &mut AttachEffects) {
        let motions = self.tracked.values().map(|it| &it.motion).filter(|it| !it.name.is_empty());
        let pairs =
            motions.flat_map(|it| it.owner.robots.iter().map(|id| (id.clone(), it.name.clone())));
        let names = BTreeMap::from_iter(pairs.unique().into_group_map());
        let before = std::mem::replace(&mut self.reported, names);
        for robot_id in before.keys().chain(self.reported.keys()).unique() {
            let active = self.reported.get(robot_id);
            if active != before.get(robot_id) {
                let (robot_id, active) = (robot_id.clone(), active.cloned().unwrap_or_default());
                effects.event(SourceEvent::Motion { robot_id, active, sensed: None });
            }
        }
    }
}
