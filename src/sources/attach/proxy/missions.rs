//! Ties an agent's calls to the missions that they start.

use serde_json::Value;

use super::{CallState, McpProxy, McpResult};

impl McpProxy {
    /// The running calls whose mission has not appeared yet, oldest first, with their arguments.
    pub fn calls_awaiting_a_mission(&self) -> impl Iterator<Item = (&String, &Value)> {
        let running = self.calls.iter().filter(|(_, call)| call.state == CallState::Running);
        let awaiting = running.filter(|(_, call)| call.may_start_a_mission());
        awaiting.map(|(call_id, call)| (call_id, &call.arguments))
    }

    pub fn mission_started(&mut self, call_id: &str, mission_id: &str) {
        if let Some(call) = self.calls.get_mut(call_id) {
            (call.mission_id, call.is_mission_running) = (Some(mission_id.into()), true);
        }
    }

    /// A call that did not come over MCP gets no answer from the server, so it ends here.
    pub fn mission_ended(&mut self, mission_id: &str) {
        for call_id in self.calls_where(|call| call.mission_id.as_deref() == Some(mission_id)) {
            self.calls[&call_id].is_mission_running = false;
            if self.calls[&call_id].id.is_none() {
                let text = format!("{mission_id} has ended");
                self.close(&call_id, McpResult { text, ..McpResult::default() });
            }
        }
    }
}
