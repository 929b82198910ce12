//! The goals and velocities that the hooks have sent, for the robots' records and the robot link.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{
    supervisor::{Output, Supervisor},
    tools::Configured,
};
use crate::{
    control::source::SourceEvent,
    ros::{self, Endpoint, MotionKind, RobotSpec, SourceMotion, driver::RosMessage},
};

/// What `--ros` says, and the names that go with it.
#[derive(Clone, Debug, Default)]
pub struct LinkChoice {
    /// In place of the one in AgenticROS's configuration, or why there is to be none.
    pub endpoint: Option<Result<Endpoint, String>>,
    pub names: ros::GivenNames,
}

/// How AgenticROS reaches a robot, and the names that it uses there.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Route {
    url: String,
    domain: u64,
    /// ROS's own, as AgenticROS's process has them.
    variables: BTreeMap<String, String>,
    namespaces: Vec<String>,
    actions: Vec<String>,
    velocity_topics: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Began {
    id: u64,
    name: String,
    ending: Ending,
    robot_ids: Vec<String>,
    mission_id: Option<String>,
    #[serde(default)]
    by_operator: bool,
    #[serde(default)]
    must_finish: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Ending {
    Goal,
    Velocity { is_stamped: bool },
    Text { topic: String, text: String },
}

/// One hook's, by the ids that it gave them.
#[derive(Debug, Default)]
pub struct Motions(BTreeMap<u64, Began>);

impl Motions {
    /// Each robot, with the name of something that stands on it.
    pub fn names(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.values().flat_map(|began| began.robot_ids.iter().map(|id| (id, &began.name)))
    }
}

/// Every hook counts from 1.
fn link_id(hook: u64, id: u64) -> u64 {
    hook << 40 | id
}

fn in_full(name: &str) -> String {
    format!("/{}", name.trim_start_matches('/'))
}

impl LinkChoice {
    fn spec(&self, robot: &Configured) -> RobotSpec {
        let Route { url, domain, variables, namespaces, actions, velocity_topics } = &robot.route;
        let configured = || match robot.record.transport.as_deref() {
            Some("rosbridge") => Endpoint::rosbridge(url).map_err(|cause| {
                format!("the rosbridge URL in AgenticROS's configuration is wrong: {cause}")
            }),
            Some("local") => Endpoint::dds(*domain, |name| variables.get(name).cloned())
                .map_err(|error| error.to_string()),
            other => Err(format!(
                "reins has no link of its own over {}; give it one with --ros",
                other.unwrap_or("that transport")
            )),
        };
        // ROS allows no `-`, so of such a namespace only AgenticROS's rewritten one is left.
        let namespaces = Vec::from_iter(namespaces.iter().filter_map(|it| ros::namespace(it)));
        let endpoint = match namespaces.is_empty() {
            true => Err(format!("`{}` is no ROS namespace", robot.namespace)),
            false => self.endpoint.clone().unwrap_or_else(configured),
        };
        let (actions, velocity_topics) = (actions.clone(), velocity_topics.clone());
        RobotSpec {
            robot_id: robot.record.robot_id.clone(),
            endpoint,
            namespaces,
            actions,
            velocity_topics,
        }
    }
}

impl Supervisor {
    pub(super) fn link_robots(&mut self) {
        let specs = Vec::from_iter(self.roster.0.iter().map(|robot| self.link_choice.spec(robot)));
        let names = &self.link_choice.names;
        let left_alone =
            Vec::from_iter(specs.iter().flat_map(|spec| names.of(spec, &specs).left_alone));
        self.tell_hooks(&json!({ "type": "leave_alone", "actions": left_alone }));
        self.outputs.push(Output::Link(ros::RobotLinkInput::Robots(specs)));
    }

    pub(super) fn motion_began(&mut self, hook_id: u64, began: Began) {
        let kind = match began.ending.clone() {
            Ending::Goal => MotionKind::Goal { action: in_full(&began.name) },
            Ending::Velocity { is_stamped } => {
                let ending = RosMessage::Zero { is_stamped: Some(is_stamped) };
                MotionKind::Published { topic: in_full(&began.name), ending }
            }
            Ending::Text { topic, text } => {
                MotionKind::Published { topic: in_full(&topic), ending: RosMessage::Text(text) }
            }
        };
        let Began { id, by_operator, must_finish, .. } = began;
        let (mission_id, robot_ids) = (began.mission_id.clone(), began.robot_ids.clone());
        let standing =
            SourceMotion { id: link_id(hook_id, id), kind, mission_id, by_operator, must_finish };
        self.outputs.push(Output::Link(ros::RobotLinkInput::Began { robot_ids, motion: standing }));
        self.hooks.get_mut(&hook_id).map(|hook| hook.motions.0.insert(id, began));
        self.show_motion();
    }

    pub(super) fn motion_ended(&mut self, hook_id: u64, id: u64) {
        self.outputs.push(Output::Link(ros::RobotLinkInput::Ended { id: link_id(hook_id, id) }));
        self.hooks.get_mut(&hook_id).map(|hook| hook.motions.0.remove(&id));
        self.show_motion();
    }

    pub(super) fn show_motion(&mut self) {
        let sent = self.hooks.values().flat_map(|hook| hook.motions.names());
        let sent = sent.map(|(robot_id, name)| (robot_id.clone(), name.clone()));
        let mut motion: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (robot_id, name) in
            sent.chain(self.following.iter().map(|it| (it.robot_id.clone(), it.name())))
        {
            let names = motion.entry(robot_id).or_default();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let before = std::mem::replace(&mut self.shown_motion, motion.clone());
        before.into_keys().for_each(|robot_id| _ = motion.entry(robot_id).or_default());
        for (robot_id, standing) in motion {
            self.report(SourceEvent::Motion { robot_id, standing, sensed: None });
        }
    }

    /// AgenticROS has died or frozen, so the link must end whatever it left standing.
    pub(super) fn stop_without_hook(&mut self, cause: &str) {
        let robots = Vec::from_iter(self.shown_motion.keys().cloned());
        if !robots.is_empty() {
            self.report(SourceEvent::Failed { robots, cause: cause.into() });
        }
    }
}
