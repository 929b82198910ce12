//! Without MCP, the goals and service calls that a hook holds until they are admitted, and the
//! limits with which it checks what cannot wait.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::{messages::ToHook, tools};
use crate::{
    policy::Policy,
    protocol::Millis,
    sources::attach::{
        AttachMode,
        effects::{AttachEffects, Peer},
        proxy::McpProxy,
    },
};

#[derive(Serialize)]
pub struct HookLimits {
    max_speed: Option<f64>,
    max_angular_speed: Option<f64>,
    dry_run: bool,
    has_mcp: bool,
    judges_velocities: bool,
    judges_messages: bool,
}

impl HookLimits {
    pub fn new(mode: AttachMode, policy: &Policy, is_asking: bool) -> Self {
        let (max_speed, max_angular_speed) = (policy.max_speed(), policy.max_angular_speed());
        let enforces = |limit: bool| is_asking || limit && !policy.dry_run;
        let judges_velocities = enforces(policy.judges_more_than_speed(tools::PUBLISH));
        let limits_motion = max_speed.or(max_angular_speed).is_some() || policy.has_zones();
        Self {
            max_speed,
            max_angular_speed,
            dry_run: policy.dry_run,
            has_mcp: mode == AttachMode::Mcp,
            judges_velocities,
            judges_messages: judges_velocities || enforces(limits_motion),
        }
    }
}

/// By the proxy's id for each call, its hook and the number that the hook gave it.
#[derive(Default)]
pub struct HookCalls(HashMap<String, (u64, u64)>);

impl HookCalls {
    pub fn open(&mut self, from: (u64, u64), tool: String, args: Value, proxy: &mut McpProxy) {
        self.0.insert(proxy.open_call(tool, args, None), from);
    }

    /// `verdict` is the arguments if an operator edited them, or else the refusal.
    pub fn answer(
        &self,
        call_id: &str,
        verdict: Result<Option<&Value>, &str>,
        at: Millis,
        effects: &mut AttachEffects,
    ) {
        let Some(&(hook_id, request)) = self.0.get(call_id) else { return };
        let (edit, refusal) = (verdict.ok().flatten(), verdict.err());
        effects
            .line(Peer::Hook(hook_id), ToHook::CallVerdict { request, at, refusal, edit }.encode());
    }

    /// Ends one call of this hook, or with no `request`, all of them.
    pub fn end(
        &mut self,
        hook_id: u64,
        request: Option<u64>,
        error: Option<String>,
        proxy: &mut McpProxy,
    ) {
        let is_meant =
            |_: &String, from: &mut (u64, u64)| *from == (hook_id, request.unwrap_or(from.1));
        for (call_id, _) in self.0.extract_if(is_meant) {
            proxy.call_ended(&call_id, error.clone());
        }
    }
}
