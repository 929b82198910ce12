//! Ties each of the agent's missions to the call that pays for it.

use super::{
    calls::{ProxiedCall, Stage},
    mcp::Outcome,
    supervisor::Supervisor,
    tools::{self, ToolKind},
};
use crate::{
    control::source::SourceEvent,
    protocol::{MissionStarted, new_id},
};

impl Supervisor {
    /// Finds the call behind an agent's mission. One that has none is admitted as a call of its own.
    pub(super) fn place_mission(&mut self, started: MissionStarted) {
        let plan = started.mission.json().value();
        let waiting = self.calls.open.iter().filter(|(_, call)| {
            call.tool == tools::RUN_MISSION
                && call.stage == Stage::Sent
                && call.mission_id.is_none()
        });
        let likeness = |call: &ProxiedCall| {
            (
                call.args["mission"] == plan,
                !call.args["mission"].is_object() && call.args["goal"] == plan["goal"],
            )
        };
        match waiting.rev().max_by_key(|(_, call)| likeness(call)) {
            Some((call_id, _)) => self.start_mission(call_id.clone(), started),
            None => {
                let args = serde_json::json!({ "mission": plan });
                let acts = tools::effect(tools::RUN_MISSION, &args) == ToolKind::Acts;
                let (call_id, stage) =
                    (new_id("call"), if acts { Stage::Unasked } else { Stage::Asked });
                let call = ProxiedCall {
                    tool: tools::RUN_MISSION.into(),
                    args,
                    acts,
                    stage,
                    unplaced: Some(started),
                    ..ProxiedCall::default()
                };
                self.calls.open.insert(call_id.clone(), call);
                match acts {
                    true => self.ask_about_calls(),
                    false => self.call_decided(call_id, Ok(None)),
                }
            }
        }
    }

    pub(super) fn start_mission(&mut self, call_id: String, mut started: MissionStarted) {
        let mission_id = started.mission_id.clone();
        self.calls
            .open
            .entry(call_id.clone())
            .and_modify(|call| call.mission_id = Some(mission_id.clone()));
        let agent = self.calls.client.clone().or_else(|| started.adapter.clone());
        started.by = Some(agent.as_deref().unwrap_or("agent").into());
        self.report(SourceEvent::MissionStarted { started, call_id: Some(call_id) });
        self.begin_mission(&mission_id, None);
    }

    pub(super) fn mission_call_over(&mut self, mission_id: &str) {
        let without_mcp =
            self.calls.open.iter().find(|(_, call)| {
                call.id.is_none() && call.mission_id.as_deref() == Some(mission_id)
            });
        if let Some(call_id) = without_mcp.map(|(id, _)| id.clone()) {
            self.close(
                &call_id,
                Outcome { text: format!("{mission_id} has ended"), is_error: false },
            );
        }
    }
}
