//! What each of AgenticROS's tools does to a robot, and to which one.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::routes::ConfiguredRoute;
use crate::{
    control::admission::CallPurpose,
    policy::{ToolKind, is_all_zero, is_zero_velocity},
    protocol::{self, Robot},
    sources::attach::proxy::{CallInfo, ToolCatalog},
};

pub const LIST_ROBOTS: &str = "ros2_list_robots";
pub const PUBLISH: &str = "ros2_publish";
pub const RUN_MISSION: &str = "run_mission";
pub const FOLLOW_START: &str = "ros2_follow_me_start";
pub const FOLLOW_STOP: &str = "ros2_follow_me_stop";

/// A tool that is not known to only read or only stop counts as acting.
pub fn kind(tool: &str, args: &Value) -> ToolKind {
    match tool {
        "ros2_discover_robots"
        | "ros2_find_robots_for"
        | "ros2_subscribe_once"
        | "ros2_param_get"
        | "ros2_camera_snapshot"
        | "ros2_depth_distance"
        | "ros2_follow_me_status" => ToolKind::Reads,
        _ if tool.starts_with("ros2_list_") || tool.starts_with("memory_") => ToolKind::Reads,
        FOLLOW_STOP | "mission_cancel" | "mission_pause" => ToolKind::Stops,
        PUBLISH if is_zero_velocity(args) => ToolKind::Stops,
        "ros2_service_call" if text(args, "service").ends_with("/_action/cancel_goal") => {
            ToolKind::Stops
        }
        RUN_MISSION if only_brakes(&args["mission"]) => ToolKind::Stops,
        _ => ToolKind::Acts,
    }
}

/// Whether the tool addresses one robot, and not the fleet, a mission or the agent's memory.
fn is_direct(tool: &str) -> bool {
    let of_the_fleet = ["ros2_list_capabilities", "ros2_discover_robots", "ros2_find_robots_for"];
    let is_about_missions = tool == RUN_MISSION || tool.starts_with("mission_");
    !(tool == LIST_ROBOTS
        || of_the_fleet.contains(&tool)
        || is_about_missions
        || tool.starts_with("memory_"))
}

fn text<'a>(args: &'a Value, field: &str) -> &'a str {
    args[field].as_str().unwrap_or_default().trim()
}

/// Agents often stop a robot with a mission that has only `drive_base` steps at speed zero.
fn only_brakes(mission: &Value) -> bool {
    let brakes = |step: &Value| {
        let speeds = ["linear_x", "angular_z"].map(|name| &step["inputs"][name]);
        step["capability"] == "drive_base"
            && speeds.iter().all(|speed| speed.is_null() || is_all_zero(speed))
    };
    mission["steps"].as_array().is_some_and(|steps| !steps.is_empty() && steps.iter().all(brakes))
}

/// Reads the `mode` of a follow-me call in the same way as AgenticROS.
pub fn follow_mode(args: &Value) -> &'static str {
    match (&args["mode"], text(args, "mode").to_lowercase().as_str()) {
        (Value::Null, _) | (_, "depth") => "depth",
        (_, "local") => "local",
        _ => "node",
    }
}

#[derive(Debug, Deserialize)]
pub struct ConfiguredRobot {
    pub record: Robot,
    pub namespace: String,
    #[serde(default)]
    pub route: ConfiguredRoute,
}

/// The robots in AgenticROS's configuration. reins uses them to refuse a call early and to show it
/// under the right robot. The hook checks again at the transport, where the ROS name is final.
#[derive(Debug, Default)]
pub struct Roster(pub Vec<ConfiguredRobot>);

impl ToolCatalog for Roster {
    fn describe(&self, tool: &str, args: &Value) -> CallInfo {
        let (purpose, robots) = match tool {
            RUN_MISSION => (CallPurpose::StartsMission, self.of_mission(args)),
            "mission_resume" => (CallPurpose::Resumes(text(args, "mission_id").into()), Vec::new()),
            _ => (CallPurpose::Direct, vec![self.addressed(args)]),
        };
        let direct_robot = is_direct(tool).then(|| self.addressed(args));
        CallInfo { kind: kind(tool, args), robots, direct_robot, purpose }
    }

    fn has_robot(&self, robot_id: &str) -> bool {
        self.0.iter().any(|robot| robot.record.robot_id == robot_id)
    }
}

impl Roster {
    fn named(&self, robot_id: Option<&str>) -> String {
        let mut records = self.0.iter().map(|robot| &robot.record);
        let default = || records.find(|it| it.default).map(|it| it.robot_id.as_str());
        robot_id.and_then(protocol::robot_id).or_else(default).unwrap_or_default().into()
    }

    /// The robot that a call really addresses: a robot's namespace in a ROS name beats `robot_id`.
    pub fn addressed(&self, args: &Value) -> String {
        let named = self.named(args["robot_id"].as_str());
        let names = ["topic", "action", "service", "node"].map(|field| text(args, field));
        let path = names.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        let is_under = |it: &str| path.trim_start_matches('/').starts_with(&format!("{it}/"));
        let owns = |ConfiguredRobot { namespace, .. }: &&ConfiguredRobot| {
            let rewritten = format!("robot{}", namespace.replace('-', ""));
            !namespace.is_empty() && (is_under(namespace) || is_under(&rewritten))
        };
        let owner = self.0.iter().filter(owns).max_by_key(|robot| robot.record.robot_id == named);
        owner.map_or(named, |robot| robot.record.robot_id.clone())
    }

    /// Every robot that a `run_mission` call would address.
    fn of_mission(&self, args: &Value) -> Vec<String> {
        let mission = &args["mission"];
        let Some(steps) = mission["steps"].as_array() else {
            return vec![self.named(args["robot_id"].as_str())];
        };
        let each = steps.iter().map(|step| {
            let mut inputs = step["inputs"].as_object().cloned().unwrap_or_default();
            if text(&step["inputs"], "robot_id").is_empty() {
                inputs.insert("robot_id".into(), mission["robot_id"].clone());
            }
            self.addressed(&inputs.into())
        });
        // A robot that is named by a template is checked when its step asks for admission.
        each.filter(|id| !id.contains("{{")).sorted().dedup().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_true_zero_is_a_stop() {
        let publish = |kind: &str, message| {
            super::kind("ros2_publish", &json!({ "type": kind, "message": message }))
        };
        assert_eq!(
            publish("geometry_msgs/msg/Twist", json!({ "linear": { "x": 0 } })),
            ToolKind::Stops
        );
        let stamped =
            json!({ "header": { "frame_id": "base" }, "twist": { "angular": { "z": 0.0 } } });
        assert_eq!(publish("geometry_msgs/TwistStamped", stamped), ToolKind::Stops);
        assert_eq!(
            publish("geometry_msgs/msg/Twist", json!({ "linear": { "x": "0.3" } })),
            ToolKind::Acts
        );
        assert_eq!(publish("std_msgs/msg/Float64", json!({ "data": 0 })), ToolKind::Acts);
        assert_eq!(kind("a_tool_from_next_year", &json!({})), ToolKind::Acts);
    }

    #[test]
    fn a_ros_name_beats_the_robot_id() {
        let robot = |id: &str, default| ConfiguredRobot {
            route: ConfiguredRoute::default(),
            record: Robot { robot_id: id.into(), default, ..Robot::default() },
            namespace: id.into(),
        };
        let roster = Roster(vec![robot("amr", true), robot("arm", false)]);
        for name in ["/amr/navigate_to_pose", "amr/cmd_vel", "/robotamr/cmd_vel"] {
            assert_eq!(roster.addressed(&json!({ "robot_id": "arm", "topic": name })), "amr");
        }
        assert_eq!(
            roster.addressed(&json!({ "robot_id": " arm", "topic": "/amrx/cmd_vel" })),
            "arm"
        );
        assert_eq!(roster.addressed(&json!({ "topic": "/cmd_vel" })), "amr");
    }
}
