//! The messages that reins itself sends to the server, which the agent never sees.

use serde_json::{Value, json};

use super::{McpProxy, ProxyOutput};
use crate::protocol::rpc;

impl McpProxy {
    pub fn send_internal_call(&mut self, request: u64, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        self.send_internal_request(request, "tools/call", params);
    }

    pub fn send_internal_request(&mut self, request: u64, method: &str, params: Value) {
        let id = format!("{}{request}", self.id_prefix);
        let line = rpc::request(id, method, &self.session.complete(params));
        self.outputs.push_back(ProxyOutput::ToServer(line.into()));
    }

    /// Asks the server to give up one of reins's own calls.
    pub fn cancel_internal_call(&mut self, request: u64) {
        self.send_cancellation(format!("{}{request}", self.id_prefix).into());
    }

    /// Asks the server to give up one of the agent's calls.
    pub fn cancel_at_server(&mut self, call_id: &str) {
        if let Some(id) = self.calls.get(call_id).and_then(|call| call.id.clone()) {
            self.send_cancellation(id);
        }
    }

    fn send_cancellation(&mut self, id: Value) {
        let params =
            self.session.complete(json!({ "requestId": id, "reason": "stopped by reins" }));
        let line = rpc::notification("notifications/cancelled", &params);
        self.outputs.push_back(ProxyOutput::ToServer(line.into()));
    }
}
