//! Tracks the goals, velocities and follow-me loops that AgenticROS has active on each robot.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use crate::{
    control::source::{SourceEvent, StopRequest, StopScope},
    ros::{MotionKind, RobotLinkInput, SourceMotion, driver::RosMessage},
    sources::attach::effects::{AttachEffect, AttachEffects},
};

/// A goal or a velocity that a hook has let through to a robot.
#[derive(Deserialize)]
pub struct HookMotion {
    id: u64,
    name: String,
    ending: StopMethod,
    robot_ids: Vec<String>,
    mission_id: Option<String>,
    #[serde(default)]
    by_operator: bool,
    #[serde(default)]
    must_finish: bool,
}

#[derive(Clone, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum StopMethod {
    Goal,
    Velocity { is_stamped: bool },
    Text { topic: String, text: String },
}

/// A follow-me loop in AgenticROS. The loop keeps publishing velocities after the call that started
/// it has returned, and only another tool call ends it.
#[derive(Clone, PartialEq)]
pub struct Following {
    pub robot_id: String,
    pub mode: &'static str,
    pub mission_id: Option<String>,
    pub by_operator: bool,
}

impl Following {
    pub fn name(&self) -> String {
        format!("following ({})", self.mode)
    }

    fn is_covered_by(&self, stop: &StopRequest) -> bool {
        match &stop.scope {
            StopScope::Missions(ids) => self.mission_id.as_ref().is_some_and(|id| ids.contains(id)),
            StopScope::Agent => !self.by_operator,
            StopScope::DirectCalls => {
                self.mission_id.is_none() && stop.robots.contains(&self.robot_id)
            }
            StopScope::Halt => stop.robots.contains(&self.robot_id),
            StopScope::Shutdown => true,
        }
    }
}

#[derive(Default)]
pub struct MotionTracker {
    /// The key is the hook's id, and then the id that the hook gave the motion.
    sent: BTreeMap<(u64, u64), HookMotion>,
    following: Vec<Following>,
    /// The robots that were last reported as having motion.
    moving: Vec<String>,
}

/// Every hook counts its motions from 1, but the robot link needs ids that differ.
fn link_id(hook_id: u64, id: u64) -> u64 {
    hook_id << 40 | id
}

fn names_by_robot<'a>(
    motions: impl Iterator<Item = &'a HookMotion>,
    following: &[Following],
) -> BTreeMap<String, Vec<String>> {
    let sent = motions.flat_map(|it| it.robot_ids.iter().map(|id| (id.clone(), it.name.clone())));
    let loops = following.iter().map(|it| (it.robot_id.clone(), it.name()));
    BTreeMap::from_iter(sent.chain(loops).unique().into_group_map())
}

impl MotionTracker {
    pub fn moving_robots(&self) -> &[String] {
        &self.moving
    }

    pub fn began(&mut self, hook_id: u64, began: HookMotion, effects: &mut AttachEffects) {
        let absolute = |name: &str| format!("/{}", name.trim_start_matches('/'));
        let published =
            |topic: &str, ending| MotionKind::Published { topic: absolute(topic), ending };
        let kind = match began.ending.clone() {
            StopMethod::Goal => MotionKind::Goal { action: absolute(&began.name) },
            StopMethod::Velocity { is_stamped } => {
                published(&began.name, RosMessage::Zero { is_stamped: Some(is_stamped) })
            }
            StopMethod::Text { topic, text } => published(&topic, RosMessage::Text(text)),
        };
        let HookMotion { id, by_operator, must_finish, .. } = began;
        let (mission_id, robot_ids) = (began.mission_id.clone(), began.robot_ids.clone());
        let motion =
            SourceMotion { id: link_id(hook_id, id), kind, mission_id, by_operator, must_finish };
        effects.push(AttachEffect::Link(RobotLinkInput::Began { robot_ids, motion }));
        self.sent.insert((hook_id, id), began);
        self.report(effects);
    }

    pub fn velocity_set(&self, hook_id: u64, id: u64, effects: &mut AttachEffects) {
        let Some(HookMotion { name, robot_ids, mission_id, .. }) = self.sent.get(&(hook_id, id))
        else {
            return;
        };
        for robot_id in robot_ids.iter().cloned() {
            let (name, mission_id) = (name.clone(), mission_id.clone());
            effects.event(SourceEvent::VelocitySet { robot_id, name, mission_id });
        }
    }

    pub fn ended(&mut self, hook_id: u64, id: u64, effects: &mut AttachEffects) {
        effects.push(AttachEffect::Link(RobotLinkInput::Ended { id: link_id(hook_id, id) }));
        self.sent.remove(&(hook_id, id));
        self.report(effects);
    }

    /// Returns the names of what the hook left active, by robot. The robots' records keep showing
    /// them, because nothing has stopped those robots yet.
    pub fn forget_hook(&mut self, hook_id: u64) -> BTreeMap<String, Vec<String>> {
        let left = Vec::from_iter(self.sent.extract_if(.., |(hook, _), _| *hook == hook_id));
        names_by_robot(left.iter().map(|(_, motion)| motion), &[])
    }

    pub fn following_covered_by(&self, stop: &StopRequest) -> Vec<Following> {
        self.following.iter().filter(|it| it.is_covered_by(stop)).cloned().collect()
    }

    pub fn change_following(
        &mut self,
        effects: &mut AttachEffects,
        change: impl FnOnce(&mut Vec<Following>),
    ) {
        change(&mut self.following);
        self.report(effects);
    }

    fn report(&mut self, effects: &mut AttachEffects) {
        let mut names = names_by_robot(self.sent.values(), &self.following);
        let before = std::mem::replace(&mut self.moving, names.keys().cloned().collect());
        before.into_iter().for_each(|robot_id| _ = names.entry(robot_id).or_default());
        for (robot_id, active) in names {
            effects.event(SourceEvent::Motion { robot_id, active, sensed: None });
        }
    }
}
