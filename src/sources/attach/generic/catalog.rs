//! What each of a server's tools does and to which robot, from its annotations and the user's flags.

use std::sync::Arc;

use indexmap::IndexMap;
use rmcp::model::Tool;
use serde_json::Value;

use super::{ToolsFile, ros_mcp};
use crate::{
    control::admission::CallPurpose,
    policy::ToolKind,
    ros::{Endpoint, GivenNames, RobotNames, RobotSpec},
    sources::attach::{
        proxy::{CallInfo, McpResult, Redirect, ToolCatalog},
        relay::operation,
    },
};

/// The arguments in which a tool may name a ROS topic, action, service or parameter.
const ROS_NAME_ARGUMENTS: [&str; 6] =
    ["topic", "action", "action_name", "service", "service_name", "name"];

/// What the user has said of the server and its robots.
pub struct Setup {
    pub file: ToolsFile,
    pub(super) specs: Vec<RobotSpec>,
    names: Vec<RobotNames>,
    pub relay_port: Option<u16>,
    /// The server is not reins's own process, so it can restart, or serve others, unnoticed.
    pub is_at_url: bool,
}

impl Setup {
    pub fn new(file: ToolsFile, specs: Vec<RobotSpec>, given: &GivenNames) -> Self {
        let names = specs.iter().map(|spec| given.of(spec, &specs)).collect();
        Self { file, specs, names, relay_port: None, is_at_url: false }
    }

    /// Where the robot link connects, if there is one.
    pub(super) fn link(&self) -> Option<&Endpoint> {
        self.specs.first()?.endpoint.as_ref().ok()
    }

    pub fn has_relay(&self) -> bool {
        matches!(self.link(), Some(Endpoint::Rosbridge(_)))
    }

    pub(super) fn robot_ids(&self) -> impl Iterator<Item = &String> {
        self.specs.iter().map(|spec| &spec.robot_id)
    }

    /// The robots that work on this id may move. An unknown id could mean any of them.
    pub(super) fn meant_by(&self, robot_id: &str) -> Vec<String> {
        let is_known = self.robot_ids().any(|id| id == robot_id);
        self.robot_ids().filter(|id| !is_known || *id == robot_id).cloned().collect()
    }

    fn only_robot(&self) -> Option<&str> {
        (self.specs.len() == 1).then(|| &*self.specs[0].robot_id)
    }

    pub(super) fn sure_owner(&self, name: &str) -> Option<&str> {
        let name = operation::absolute(name);
        let mut robots = self.robot_ids().zip(&self.names);
        robots.find(|(_, names)| names.owns(&name)).map(|(id, _)| &**id)
    }

    /// The robot that has this ROS name, or else the only robot, or else the empty id.
    pub(super) fn owner(&self, name: &str) -> &str {
        self.sure_owner(name).or(self.only_robot()).unwrap_or_default()
    }

    /// The robot that a call addresses, or the empty id. A ROS name beats what the call claims.
    pub(super) fn addressed(&self, arguments: &Value) -> &str {
        let names = ROS_NAME_ARGUMENTS.iter().filter_map(|argument| arguments[argument].as_str());
        let names = names.filter(|name| name.contains('/'));
        let owner = names.map(|name| self.owner(name)).find(|owner| !owner.is_empty());
        let claimed = arguments[self.robot_argument()].as_str();
        let claimed = self.robot_ids().map(|id| &**id).find(|id| Some(*id) == claimed);
        owner.or(claimed).or(self.only_robot()).unwrap_or_default()
    }

    pub(super) fn robot_argument(&self) -> &str {
        self.file.robot_argument.as_deref().unwrap_or("robot_id")
    }
}

pub struct Catalog {
    pub setup: Arc<Setup>,
    pub tools: IndexMap<String, Tool>,
    pub is_ros_mcp: bool,
}

impl Catalog {
    pub fn new(setup: Arc<Setup>, tools: Vec<Tool>) -> Self {
        let tools: IndexMap<_, _> = tools.into_iter().map(|it| (it.name.to_string(), it)).collect();
        let is_ros_mcp = ros_mcp::TOOLS.iter().all(|tool| tools.contains_key(*tool));
        Self { setup, tools, is_ros_mcp }
    }

    /// The file decides first, then what reins knows of ros-mcp, then the tool's own annotation.
    pub fn kind(&self, tool: &str, arguments: &Value) -> ToolKind {
        let annotations = self.tools.get(tool).and_then(|tool| tool.annotations.as_ref());
        let only_reads = annotations.and_then(|it| it.read_only_hint) == Some(true);
        let known = || ros_mcp::kind(tool, arguments).filter(|_| self.is_ros_mcp);
        let said = self.setup.file.kind(tool, arguments).or_else(known);
        said.unwrap_or(if only_reads { ToolKind::Reads } else { ToolKind::Acts })
    }

    /// Whether calls of this tool are told which robot they are for.
    pub fn names_its_robot(&self, tool: &str) -> bool {
        let has_ids = self.setup.file.robot_argument.is_some() || self.setup.specs.len() > 1;
        has_ids && self.takes_argument(tool, self.setup.robot_argument())
    }

    pub fn takes_argument(&self, tool: &str, argument: &str) -> bool {
        let properties = self.tools.get(tool).and_then(|it| it.input_schema.get("properties"));
        properties.is_some_and(|properties| properties.get(argument).is_some())
    }
}

impl ToolCatalog for Catalog {
    fn describe(&self, tool: &str, arguments: &Value) -> CallInfo {
        let robot_id = self.setup.addressed(arguments).to_owned();
        CallInfo {
            kind: self.kind(tool, arguments),
            robots: vec![robot_id.clone()],
            direct_robot: Some(robot_id),
            purpose: CallPurpose::Direct,
        }
    }

    fn has_robot(&self, robot_id: &str) -> bool {
        self.setup.robot_ids().any(|id| id == robot_id)
    }

    fn redirect(&self, tool: &str, arguments: &Value) -> Result<Option<Redirect>, String> {
        match (self.setup.link(), self.setup.relay_port) {
            (Some(bridge), Some(port)) if tool == ros_mcp::CONNECT && self.is_ros_mcp => {
                ros_mcp::redirect(arguments, bridge, port).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn has_failed(&self, result: &McpResult) -> bool {
        result.body().is_some_and(|body| self.setup.file.has_failed(&body.into()))
    }
}
