//! An MCP proxy between an agent and its server. It does no I/O and knows no tool names.
//!
//! Every line passes unchanged and at once, except that a call which may move a robot is held
//! until it is admitted, and an operator may edit it then. Other traffic goes past a held call. The
//! proxy also reports each call and its result, for the agent's timeline.

mod call;
mod mcp;

use std::{collections::VecDeque, sync::Arc};

pub use call::{CallInfo, ToolCatalog};
use call::{CallState, McpRequest, ProxiedCall};
use indexmap::IndexMap;
use mcp::{FromAgent, McpResult};
use serde_json::{Value, json};
use tokio_util::bytes::Bytes;

use crate::{
    control::{
        admission::{AdmissionRequest, RequestKind, Verdict},
        source::{Round, SourceEvent, StopRequest, StopScope},
    },
    lines::MAX_LINE_BYTES,
    policy::ToolKind,
    protocol::{Body, new_id, rpc},
};

const MAX_CALLS: usize = 1_024;
/// How long a call that the agent has cancelled may still turn out to start a mission.
const MISSION_START_TIMEOUT_MS: u64 = 10_000;

#[expect(clippy::large_enum_variant, reason = "each is handled at once, and none is kept")]
pub enum ProxyOutput {
    ToServer(Bytes),
    ToAgent(Bytes),
    Event(SourceEvent),
    CallStarted { call_id: String, tool: String, arguments: Value, is_edited: bool },
    CallRefused { call_id: String, reason: String },
    InternalResult { request: u64, error: Option<String> },
}

pub struct McpProxy {
    catalog: Arc<dyn ToolCatalog>,
    /// Starts the JSON-RPC ids of reins's own calls. The agent must not be able to guess it.
    id_prefix: String,
    session_id: String,
    agent_name: Option<String>,
    is_server_starting: bool,
    reads_need_admission: bool,
    calls: IndexMap<String, ProxiedCall>,
    outputs: VecDeque<ProxyOutput>,
}

/// Operators see this id, so it begins with the agent's name, as in `claude-code-4f1c09`.
fn session_id(agent: &str) -> String {
    format!("{}-{:06x}", &agent[..agent.floor_char_boundary(32)], fastrand::u32(..1 << 24))
}

impl McpProxy {
    pub fn new(catalog: Arc<dyn ToolCatalog>, secret: &str) -> Self {
        Self {
            catalog,
            id_prefix: format!("{secret}-"),
            session_id: session_id("agent"),
            agent_name: None,
            is_server_starting: true,
            reads_need_admission: false,
            calls: IndexMap::new(),
            outputs: VecDeque::new(),
        }
    }

    pub fn next_output(&mut self) -> Option<ProxyOutput> {
        self.outputs.pop_front()
    }

    pub fn agent_name(&self) -> Option<&str> {
        self.agent_name.as_deref()
    }

    pub fn set_catalog(&mut self, catalog: Arc<dyn ToolCatalog>) {
        self.calls.values_mut().for_each(|it| it.info = catalog.describe(&it.tool, &it.arguments));
        self.catalog = catalog;
    }

    /// While the server is starting, acting calls wait, because admission would refuse them.
    pub fn set_server_starting(&mut self, is_starting: bool) {
        if std::mem::replace(&mut self.is_server_starting, is_starting) && !is_starting {
            let waiting = self.calls_where(|call| call.state == CallState::AwaitingServer);
            waiting.iter().for_each(|call_id| self.request_admission(call_id));
        }
    }

    /// A policy can deny a tool that only reads. Without such a rule, reads pass at once.
    pub fn set_reads_need_admission(&mut self, need_it: bool) {
        self.reads_need_admission = need_it;
    }

    pub fn agent_line(&mut self, line: Bytes, now_ms: u64) {
        tracing::debug!(bytes = line.len(), "MCP line from the agent");
        match mcp::read_agent(&line) {
            FromAgent::Unclear { id } => {
                tracing::warn!(bytes = line.len(), "refused an MCP line that could hide a call");
                return self.outputs.push_back(ProxyOutput::ToAgent(mcp::unclear(id).into()));
            }
            FromAgent::Call { id, tool, arguments } => {
                return drop(self.open_call(tool, arguments, Some((id, line))));
            }
            FromAgent::Cancelled { id } => {
                let cancelled = self.calls_where(|call| call.has_id(&id));
                cancelled.iter().for_each(|call_id| self.cancel(call_id, now_ms));
            }
            FromAgent::Initialize { client } if self.agent_name.is_none() => {
                (self.session_id, self.agent_name) = (session_id(&client), Some(client));
            }
            FromAgent::Initialize { .. } | FromAgent::Other => {}
        }
        self.outputs.push_back(ProxyOutput::ToServer(line));
    }

    pub fn server_line(&mut self, mut line: Bytes) {
        tracing::debug!(bytes = line.len(), "MCP line from the server");
        if let Some((id, response)) = mcp::read_response(&line) {
            let own = id.as_str().and_then(|id| id.strip_prefix(&self.id_prefix)?.parse().ok());
            if let Some(request) = own {
                let McpResult { text, is_error, .. } = McpResult::of(response);
                let error = is_error.then_some(text);
                return self.outputs.push_back(ProxyOutput::InternalResult { request, error });
            }
            if let Some(call_id) = self.calls_where(|it| it.has_id(&id) && !it.is_held()).first() {
                let is_answered = self.calls[call_id].state == CallState::Answered;
                line = self.calls[call_id].with_note_of_edit(line);
                self.close_with_outcome(call_id, McpResult::of(response));
                if is_answered {
                    return;
                }
            }
        }
        self.outputs.push_back(ProxyOutput::ToAgent(line));
    }

    /// Calls a tool for reins itself. The agent sees neither the call nor its answer.
    pub fn send_internal_call(&mut self, request: u64, tool: &str, arguments: Value) {
        let params = json!({ "name": tool, "arguments": arguments });
        let line = rpc::request(format!("{}{request}", self.id_prefix), "tools/call", &params);
        self.outputs.push_back(ProxyOutput::ToServer(line.into()));
    }

    /// Returns the call's id. A call that did not come over MCP is admitted like any other.
    pub fn open_call(&mut self, tool: String, arguments: Value, request: McpRequest) -> String {
        let (call_id, info) = (new_id("call"), self.catalog.describe(&tool, &arguments));
        let (kind, (id, line)) = (info.kind, request.unzip());
        tracing::debug!(call_id, ?tool, ?kind, "tool call");
        let call = ProxiedCall { id, line, tool, arguments, info, ..ProxiedCall::default() };
        self.calls.insert(call_id.clone(), call);
        let held_bytes: usize = self.calls.values().flat_map(|it| &it.line).map(Bytes::len).sum();
        match kind {
            ToolKind::Stops => {
                self.start(&call_id, None);
                // A call that is held now would undo this stop if it were forwarded later.
                for held in self.calls_where(|it| it.is_held() && it.info.kind == ToolKind::Acts) {
                    self.refuse(&held, "you sent a stop before this call could be admitted");
                }
                if self.calls.len() > MAX_CALLS {
                    self.close(&call_id, McpResult::error("too many calls are open to track it"));
                }
            }
            _ if self.calls.len() > MAX_CALLS => {
                self.refuse(&call_id, &format!("{MAX_CALLS} calls are unfinished"))
            }
            ToolKind::Acts if held_bytes > MAX_LINE_BYTES => {
                self.refuse(&call_id, "too much was sent before it could be admitted");
            }
            ToolKind::Acts if self.is_server_starting => {}
            ToolKind::Acts => self.request_admission(&call_id),
            ToolKind::Reads if self.reads_need_admission => self.request_admission(&call_id),
            ToolKind::Reads => self.start(&call_id, None),
        }
        call_id
    }

    fn request_admission(&mut self, call_id: &str) {
        let Some(call) = self.calls.get_mut(call_id) else { return };
        (call.state, call.has_asked) = (CallState::AwaitingVerdict, true);
        let (session_id, purpose) = (self.session_id.clone(), call.purpose());
        let kind = RequestKind::AgentCall { call_id: call_id.into(), session_id, purpose };
        let robots = call.info.robots.clone();
        let request = AdmissionRequest::call(kind, &call.tool, &call.arguments, robots);
        let request = AdmissionRequest { tool_kind: call.info.kind, ..request };
        self.outputs.push_back(ProxyOutput::Event(SourceEvent::Admission(request)));
    }

    /// A verdict for a call that has been withdrawn is ignored.
    pub fn verdict(&mut self, call_id: &str, verdict: Verdict) {
        match verdict {
            Verdict::Admit(round) => self.start(call_id, round),
            Verdict::Hold(_) => {}
            Verdict::AskAgain(edit) => {
                let Some(call) = self.calls.get_mut(call_id).filter(|it| it.is_held()) else {
                    return;
                };
                edit.into_iter().for_each(|edit| call.edit(edit.value(), &*self.catalog));
                self.request_admission(call_id);
            }
            Verdict::Refuse(reason) => self.drop_held(call_id, reason, true),
        }
    }

    fn start(&mut self, call_id: &str, round: Option<Round>) {
        let Some(call) = self.calls.get_mut(call_id).filter(|call| call.is_held()) else { return };
        (call.state, call.round) = (CallState::Running, round);
        self.outputs.extend(call.line.take().map(ProxyOutput::ToServer));
        let (tool, arguments, is_edited) =
            (call.tool.clone(), call.arguments.clone(), call.is_edited);
        self.record(call_id, None);
        let call_id = call_id.into();
        self.outputs.push_back(ProxyOutput::CallStarted { call_id, tool, arguments, is_edited });
    }

    /// Refuses the call if it is still held.
    pub fn refuse(&mut self, call_id: &str, cause: &str) {
        self.drop_held(call_id, format!("Refused by reins: {cause}."), true);
    }

    fn drop_held(&mut self, call_id: &str, reason: String, tells_agent: bool) {
        let Some(call) = self.calls.get(call_id).filter(|call| call.is_held()) else { return };
        tracing::debug!(call_id, tool = ?call.tool, tells_agent, "held call dropped");
        if let Some(id) = call.id.clone().filter(|_| tells_agent) {
            self.outputs.push_back(ProxyOutput::ToAgent(mcp::tool_error(id, &reason).into()));
        }
        self.record(call_id, None);
        self.close(call_id, McpResult::error(&reason));
        self.outputs.push_back(ProxyOutput::CallRefused { call_id: call_id.into(), reason });
    }

    /// Under MCP a cancelled call gets no answer, although the server may go on with its work.
    fn cancel(&mut self, call_id: &str, now_ms: u64) {
        self.drop_held(call_id, "the agent cancelled this call before it ran".into(), false);
        let Some(call) = self.calls.get_mut(call_id) else { return };
        call.cancelled_at_ms = Some(now_ms);
        if call.info.kind == ToolKind::Acts {
            let abandoned = SourceEvent::CallAbandoned { call_id: call_id.into() };
            self.outputs.push_back(ProxyOutput::Event(abandoned));
        }
    }

    /// Closes each cancelled call once it has no mission and can no longer start one.
    pub fn tick(&mut self, now_ms: u64) {
        let is_over = |call: &ProxiedCall| {
            let wait_ms = if call.may_start_a_mission() { MISSION_START_TIMEOUT_MS } else { 0 };
            !call.is_mission_running
                && call.cancelled_at_ms.is_some_and(|at| at + wait_ms <= now_ms)
        };
        let text = "the agent stopped waiting for this call, so it got no result";
        self.calls_where(is_over).iter().for_each(|id| self.close(id, McpResult::cancelled(text)));
    }

    /// Tells the agent at once about each of its direct calls that this stop ends.
    pub fn interrupt(&mut self, stop: &StopRequest) {
        let is_acting =
            |it: &ProxiedCall| it.info.kind == ToolKind::Acts && it.state == CallState::Running;
        for call_id in self.calls_where(is_acting) {
            let call = &self.calls[&call_id];
            let (Some(_), Some(robot_id)) = (&call.id, &call.info.direct_robot) else { continue };
            let cause = match stop.scope {
                StopScope::Halt if stop.robots.contains(robot_id) => {
                    format!("an operator or the policy halted {robot_id}")
                }
                StopScope::Agent => "its objective was stopped".into(),
                _ => continue,
            };
            let text = format!(
                "Stopped by reins: {cause}, and this call did not finish. A human operator must continue it."
            );
            self.answer_early(&call_id, text);
        }
    }

    /// Answers a running call in the server's place.
    pub fn answer_early(&mut self, call_id: &str, text: String) {
        let Some(call) = self.calls.get(call_id).filter(|it| it.state == CallState::Running) else {
            return;
        };
        self.outputs.push_back(match call.id.clone() {
            Some(id) => ProxyOutput::ToAgent(mcp::tool_error(id, &text).into()),
            None => ProxyOutput::CallRefused { call_id: call_id.into(), reason: text.clone() },
        });
        self.finish(call_id, McpResult::cancelled(text), None);
    }

    /// Ends a direct call that did not come over MCP.
    pub fn call_ended(&mut self, call_id: &str, error: Option<String>) {
        self.drop_held(call_id, error.clone().unwrap_or_default(), false);
        let is_error = error.is_some();
        self.close_with_outcome(
            call_id,
            McpResult { text: error.unwrap_or("done".into()), is_error, ..McpResult::default() },
        );
    }

    pub fn server_ended(&mut self) {
        let text = "the server ended before it answered";
        self.calls_where(ProxiedCall::is_held).iter().for_each(|id| self.refuse(id, text));
        self.calls_where(|_| true).iter().for_each(|id| self.close(id, McpResult::error(text)));
    }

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

    fn calls_where(&self, matches: impl Fn(&ProxiedCall) -> bool) -> Vec<String> {
        self.calls.iter().filter(|(_, call)| matches(call)).map(|(id, _)| id.clone()).collect()
    }

    fn close(&mut self, call_id: &str, result: McpResult) {
        self.finish(call_id, result, None);
        self.calls.shift_remove(call_id);
    }

    /// For a result from the tool itself. A mission's steps have been counted one by one.
    fn close_with_outcome(&mut self, call_id: &str, result: McpResult) {
        let call = self.calls.get(call_id).filter(|it| it.has_asked && it.mission_id.is_none());
        let outcome = call.map(|_| result.outcome());
        self.finish(call_id, result, outcome);
        self.calls.shift_remove(call_id);
    }

    /// Reports the call's result, and ends its round or withdraws its request for admission.
    fn finish(&mut self, call_id: &str, result: McpResult, outcome: Option<Result<(), String>>) {
        let is_open = |call: &&ProxiedCall| call.state != CallState::Answered;
        let Some(call) = self.calls.get(call_id).filter(is_open) else { return };
        tracing::debug!(call_id, result.is_error, bytes = result.text.len(), "tool call ended");
        if call.has_asked {
            let ended = SourceEvent::CallEnded { call_id: call_id.into(), outcome };
            self.outputs.push_back(ProxyOutput::Event(ended));
        }
        self.record(call_id, Some(result));
        self.calls[call_id].state = CallState::Answered;
    }

    /// Puts the call, or its result, on the agent's timeline.
    fn record(&mut self, call_id: &str, result: Option<McpResult>) {
        let Some(call) = self.calls.get(call_id) else { return };
        let mut event = call.event(&self.session_id, call_id, result.as_ref());
        for (picture, base64) in result.into_iter().flat_map(|result| result.pictures) {
            self.outputs.push_back(ProxyOutput::Event(SourceEvent::Picture { picture, base64 }));
        }
        event.robot_id.take_if(|id| !self.catalog.has_robot(id));
        self.outputs.push_back(ProxyOutput::Event(SourceEvent::Event(Body::Agent(event))));
    }
}

#[cfg(test)]
mod tests;
