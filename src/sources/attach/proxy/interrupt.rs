//! Answers running calls in the server's place, when a stop has ended them.

use super::{CallState, McpProxy, McpResult, ProxiedCall, ProxyOutput};
use crate::{
    control::source::{StopRequest, StopScope, stopped_call_words},
    policy::ToolKind,
};

/// A server need not answer a cancelled call, so only this many that were stopped are remembered.
const MAX_ANSWERED: usize = 64;

/// The words for a call that a stop has ended, when no more is known of the stop than its scope.
pub fn stopped_words(scope: &StopScope, robot_id: &str) -> String {
    let cause = match scope {
        StopScope::Halt => format!("an operator or the policy halted {robot_id}"),
        StopScope::Agent => "its objective was stopped".into(),
        StopScope::Shutdown => "the server has died, or the runner is shutting down".into(),
        _ => format!("an operator or the policy stopped {robot_id}"),
    };
    stopped_call_words(&cause)
}

impl McpProxy {
    /// Tells the agent at once about each of its direct calls that this stop ends.
    pub fn interrupt(&mut self, stop: &StopRequest) {
        let is_acting =
            |it: &ProxiedCall| it.info.kind == ToolKind::Acts && it.state == CallState::Running;
        for call_id in self.calls_where(is_acting) {
            let call = &self.calls[&call_id];
            let (Some(_), Some(robot_id)) = (&call.id, &call.info.direct_robot) else { continue };
            let is_halted = stop.scope == StopScope::Halt && stop.robots.contains(robot_id);
            if is_halted || stop.scope == StopScope::Agent {
                self.answer_early(&call_id, stopped_words(&stop.scope, robot_id));
            }
        }
    }

    /// Answers a running call in the server's place.
    pub fn answer_early(&mut self, call_id: &str, text: String) {
        let Some(call) = self.calls.get(call_id).filter(|it| it.state == CallState::Running) else {
            return;
        };
        match call.id.clone() {
            Some(id) => self.send_tool_error(id, &text),
            None => {
                let (call_id, reason) = (call_id.into(), text.clone());
                self.outputs.push_back(ProxyOutput::CallRefused { call_id, reason });
            }
        }
        self.finish(call_id, McpResult::cancelled(text), None);
        if let answered @ [oldest, ..] = &self.calls_where(|it| it.state == CallState::Answered)[..]
            && answered.len() > MAX_ANSWERED
        {
            self.close(oldest, McpResult::error(""));
        }
    }
}
