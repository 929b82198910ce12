//! What each of AgenticROS's tools does to a robot, and to which one.

use serde::Deserialize;
use serde_json::Value;

use super::motion::Route;
use crate::protocol::{self, Robot};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ToolKind {
    Reads,
    /// Never refused, by anything.
    Stops,
    /// Costs a round. Any tool not known to be one of the others.
    Acts,
}

pub const RUN_MISSION: &str = "run_mission";
pub const FOLLOW_START: &str = "ros2_follow_me_start";
pub const FOLLOW_STOP: &str = "ros2_follow_me_stop";

pub fn effect(tool: &str, args: &Value) -> ToolKind {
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
        "ros2_publish" if is_zero_velocity(args) => ToolKind::Stops,
        "ros2_service_call" if text(args, "service").ends_with("/_action/cancel_goal") => {
            ToolKind::Stops
        }
        RUN_MISSION if only_brakes(&args["mission"]) => ToolKind::Stops,
        _ => ToolKind::Acts,
    }
}

/// Whether a direct call of it belongs on a robot's lane.
pub fn concerns_a_robot(tool: &str) -> bool {
    let of_the_fleet = [
        "ros2_list_robots",
        "ros2_list_capabilities",
        "ros2_discover_robots",
        "ros2_find_robots_for",
        RUN_MISSION,
    ];
    !(of_the_fleet.contains(&tool) || tool.starts_with("memory_") || tool.starts_with("mission_"))
}

pub fn text<'a>(args: &'a Value, field: &str) -> &'a str {
    args[field].as_str().unwrap_or_default().trim()
}

fn is_all_zero(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| name == "header" || is_all_zero(value))
        }
        other => other.as_f64() == Some(0.0),
    }
}

fn is_zero_velocity(args: &Value) -> bool {
    let kind = text(args, "type").replace("/msg/", "/");
    matches!(kind.as_str(), "geometry_msgs/Twist" | "geometry_msgs/TwistStamped")
        && is_all_zero(&args["message"])
}

/// A mission of nothing but `drive_base` at zero is how an agent says stop.
fn only_brakes(mission: &Value) -> bool {
    let brakes = |step: &Value| {
        let speeds = ["linear_x", "angular_z"].map(|name| &step["inputs"][name]);
        step["capability"] == "drive_base"
            && speeds.iter().all(|speed| speed.is_null() || is_all_zero(speed))
    };
    mission["steps"].as_array().is_some_and(|steps| !steps.is_empty() && steps.iter().all(brakes))
}

/// As AgenticROS reads a follow tool's `mode`.
pub fn follow_mode(args: &Value) -> &'static str {
    match (&args["mode"], text(args, "mode").to_lowercase().as_str()) {
        (Value::Null, _) | (_, "depth") => "depth",
        (_, "local") => "local",
        _ => "node",
    }
}

#[derive(Debug, Deserialize)]
pub struct Configured {
    pub record: Robot,
    pub namespace: String,
    #[serde(default)]
    pub route: Route,
}

/// The hook has the last word, at the transport. This is for refusing early and for the lanes.
#[derive(Debug, Default)]
pub struct Roster(pub Vec<Configured>);

impl Roster {
    pub fn has(&self, robot_id: &str) -> bool {
        self.0.iter().any(|robot| robot.record.robot_id == robot_id)
    }

    fn named(&self, robot_id: Option<&str>) -> String {
        let default = || {
            self.0
                .iter()
                .find(|robot| robot.record.default)
                .map(|robot| robot.record.robot_id.as_str())
        };
        robot_id.and_then(protocol::robot_id).or_else(default).unwrap_or_default().into()
    }

    /// The robot that a call really addresses: a ROS name in another's namespace beats `robot_id`.
    pub fn addressed(&self, args: &Value) -> String {
        let named = self.named(args["robot_id"].as_str());
        let path = ["topic", "action", "service", "node"]
            .iter()
            .map(|field| text(args, field))
            .find(|name| !name.is_empty());
        let path = path.unwrap_or_default().trim_start_matches('/');
        let owns = |robot: &&Configured| {
            let prefixes =
                [robot.namespace.clone(), format!("robot{}", robot.namespace.replace('-', ""))];
            !robot.namespace.is_empty()
                && prefixes.iter().any(|prefix| {
                    path.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
                })
        };
        let owner = self.0.iter().filter(owns).max_by_key(|robot| robot.record.robot_id == named);
        owner.map_or(named, |robot| robot.record.robot_id.clone())
    }

    /// Every robot that a `run_mission` call would address.
    pub fn of_mission(&self, args: &Value) -> Vec<String> {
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
        // A template is checked when its step comes.
        let known: std::collections::BTreeSet<String> =
            each.filter(|id| !id.contains("{{")).collect();
        known.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_true_zero_is_a_stop() {
        let publish = |kind: &str, message| {
            effect("ros2_publish", &json!({ "type": kind, "message": message }))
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
        assert_eq!(effect("a_tool_from_next_year", &json!({})), ToolKind::Acts);
    }

    #[test]
    fn a_ros_name_beats_the_robot_id() {
        let robot = |id: &str, default| Configured {
            route: Route::default(),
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
