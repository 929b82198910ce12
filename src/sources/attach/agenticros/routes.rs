//! Works out from AgenticROS's configuration how the robot link can reach each robot.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::tools::ConfiguredRobot;
use crate::ros::{self, Endpoint, RobotSpec};

/// What `--ros` says, and the names that go with it.
#[derive(Clone, Debug, Default)]
pub struct LinkChoice {
    /// Overrides the endpoint in AgenticROS's configuration. `Err` says why there is no link.
    pub endpoint: Option<Result<Endpoint, String>>,
    pub names: ros::GivenNames,
}

/// How AgenticROS reaches a robot, and the names that it uses there.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ConfiguredRoute {
    url: String,
    domain: u64,
    /// The ROS environment variables of AgenticROS's process.
    variables: BTreeMap<String, String>,
    namespaces: Vec<String>,
    actions: Vec<String>,
    velocity_topics: Vec<String>,
}

impl LinkChoice {
    /// Returns each robot for the robot link, and the actions whose goals must never be cancelled.
    pub fn plan(&self, robots: &[ConfiguredRobot]) -> (Vec<RobotSpec>, Vec<String>) {
        let specs = Vec::from_iter(robots.iter().map(|robot| self.spec(robot)));
        let left_alone =
            specs.iter().flat_map(|spec| self.names.of(spec, &specs).left_alone).collect();
        (specs, left_alone)
    }

    fn spec(&self, robot: &ConfiguredRobot) -> RobotSpec {
        let ConfiguredRoute { url, domain, variables, namespaces, actions, velocity_topics } =
            &robot.route;
        let configured = || match robot.record.transport.as_deref() {
            Some("rosbridge") => Endpoint::rosbridge(url).map_err(|cause| {
                format!("the rosbridge URL in AgenticROS's configuration is wrong: {cause}")
            }),
            Some("local") => Endpoint::dds(*domain, |name| variables.get(name).cloned())
                .map_err(|error| error.to_string()),
            other => {
                let transport = other.unwrap_or("that transport");
                Err(format!(
                    "reins has no link of its own over {transport}; give it one with --ros"
                ))
            }
        };
        // ROS allows no `-` in a namespace, so only AgenticROS's rewritten form of one is valid.
        let namespaces = Vec::from_iter(namespaces.iter().filter_map(|it| ros::namespace(it)));
        let endpoint = match namespaces.is_empty() {
            true => Err(format!("`{}` is no ROS namespace", robot.namespace)),
            false => self.endpoint.clone().unwrap_or_else(configured),
        };
        let (actions, velocity_topics) = (actions.clone(), velocity_topics.clone());
        let robot_id = robot.record.robot_id.clone();
        RobotSpec { robot_id, endpoint, namespaces, actions, velocity_topics }
    }
}
