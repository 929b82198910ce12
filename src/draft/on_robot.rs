//! Addresses a mission to a robot.

use crate::protocol::{Json, Mission};

/// Sets the mission's `robot_id`, or removes it. A step that names its own robot keeps that one.
pub fn on_robot(mission: &Mission, robot_id: Option<&str>) -> Mission {
    let mut fields: indexmap::IndexMap<String, Json> = mission.json().read().unwrap_or_default();
    match robot_id {
        Some(id) => fields.insert("robot_id".into(), Json::of(&id)),
        None => fields.shift_remove("robot_id"),
    };
    Mission::from_json(Json::of(&fields)).unwrap_or_else(|_| mission.clone())
}
