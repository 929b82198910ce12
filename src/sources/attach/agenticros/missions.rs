//! The missions that AgenticROS is running, and which of the agent's calls started each one.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::tools::RUN_MISSION;
use crate::{protocol::MissionStarted, sources::attach::proxy::McpProxy};

#[derive(Default)]
pub struct HookMission {
    /// The hook that runs the mission. An operator's mission has none until it has begun.
    pub hook_id: Option<u64>,
    pub by_operator: bool,
    /// The tool and the arguments of the attempt that is waiting for admission.
    pub attempt: Option<(String, Value)>,
}

#[derive(Default)]
pub struct HookMissions {
    pub by_id: HashMap<String, HookMission>,
    /// Missions that came with no MCP call, by the id of the call that awaits admission for each.
    held: HashMap<String, MissionStarted>,
}

impl HookMissions {
    pub fn run_by(&self, hook_id: u64) -> Vec<String> {
        let running = self.by_id.iter().filter(|(_, mission)| mission.hook_id == Some(hook_id));
        running.map(|(mission_id, _)| mission_id.clone()).collect()
    }

    /// Returns the admitted call that most likely started the agent's mission. If there is none, as
    /// under `--no-mcp`, the mission is held until it is admitted as a call of its own.
    pub fn find_call(&mut self, started: &MissionStarted, proxy: &mut McpProxy) -> Option<String> {
        let plan = started.mission.json().value();
        let best = proxy.calls_awaiting_a_mission().min_by_key(|(_, args)| {
            let has_its_goal = !args["mission"].is_object() && args["goal"] == plan["goal"];
            (args["mission"] != plan, !has_its_goal)
        });
        if let Some((call_id, _)) = best {
            return Some(call_id.clone());
        }
        let call_id = proxy.open_call(RUN_MISSION.into(), json!({ "mission": plan }), None);
        self.held.insert(call_id, started.clone());
        None
    }

    pub fn take_held(&mut self, call_id: &str) -> Option<MissionStarted> {
        self.held.remove(call_id)
    }

    pub fn end(&mut self, mission_id: &str, proxy: &mut McpProxy) {
        self.by_id.remove(mission_id);
        for (call_id, _) in self.held.extract_if(|_, started| started.mission_id == mission_id) {
            proxy.refuse(&call_id, "its mission ended before it could be admitted");
        }
        proxy.mission_ended(mission_id);
    }
}
