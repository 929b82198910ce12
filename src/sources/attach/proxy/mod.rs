//! An MCP proxy between an agent and its server. It does no I/O and knows no tool names.
//!
//! Every line passes unchanged and at once, except that a call which may move a robot is held
//! until it is admitted. Other traffic goes past a held call. The proxy also reports each call and
//! its result, for the agent's timeline.

mod mcp;

use std::{collections::VecDeque, sync::Arc};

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
    protocol::{AgentEvent, AgentEventFields, Body, Level, Notice, new_id, rpc},
};

const MAX_CALLS: usize = 1_024;
/// How long a call that the agent has cancelled may still turn out to start a mission.
const MISSION_START_TIMEOUT_MS: u64 = 10_000;

/// Tells the proxy what the tools of one kind of server do.
pub trait ToolCatalog: Send + Sync {
    fn describe(&self, tool: &str, arguments: &Value) -> CallInfo;
    fn has_robot(&self, robot_id: &str) -> bool;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ToolKind {
    Reads,
    /// The call can only stop a robot, so it is never held or refused.
    Stops,
    /// The call may move a robot, so it needs admission.
    #[default]
    Acts,
}

#[derive(Debug, Default)]
pub struct CallInfo {
    pub kind: ToolKind,
    /// Every robot that the call may move.
    pub robots: Vec<String>,
    /// The robot that a direct call addresses. A call about missions or the fleet has none.
    pub direct_robot: Option<String>,
    pub resumes_mission: Option<String>,
    pub starts_mission: bool,
}

#[expect(clippy::large_enum_variant, reason = "each is handled at once, and none is kept")]
pub enum ProxyOutput {
    ToServer(Bytes),
    ToAgent(Bytes),
    Event(SourceEvent),
    CallStarted { call_id: String, tool: String, arguments: Value },
    CallRefused { call_id: String, reason: String },
    InternalResult { request: u64, error: Option<String> },
}

/// A call's JSON-RPC id and line, or `None` if the call did not come over MCP.
type McpRequest = Option<(Value, Bytes)>;

#[derive(Default, PartialEq)]
enum CallState {
    /// The call is held, and admission will be requested once the server has started.
    #[default]
    AwaitingServer,
    AwaitingVerdict,
    Running,
    /// The proxy has answered the agent itself, so it will drop the server's answer.
    Answered,
}

#[derive(Default)]
struct ProxiedCall {
    /// The JSON-RPC id, or `None` for a call that did not come over MCP.
    id: Option<Value>,
    /// The agent's request, for as long as it is held.
    line: Option<Bytes>,
    tool: String,
    arguments: Value,
    info: CallInfo,
    state: CallState,
    round: Option<Round>,
    mission_id: Option<String>,
    is_mission_running: bool,
    cancelled_at_ms: Option<u64>,
}

impl ProxiedCall {
    fn is_held(&self) -> bool {
        matches!(self.state, CallState::AwaitingServer | CallState::AwaitingVerdict)
    }

    fn has_id(&self, id: &Value) -> bool {
        self.id.as_ref().is_some_and(|own| mcp::same_id(own, id))
    }
}

pub struct McpProxy {
    catalog: Arc<dyn ToolCatalog>,
    /// Starts the JSON-RPC ids of reins's own calls. The agent must not be able to guess it.
    id_prefix: String,
    session_id: String,
    agent_name: Option<String>,
    is_server_starting: bool,
    calls: IndexMap<String, ProxiedCall>,
    outputs: VecDeque<ProxyOutput>,
}

impl McpProxy {
    pub fn new(catalog: Arc<dyn ToolCatalog>, secret: &str) -> Self {
        Self {
            catalog,
            id_prefix: format!("{secret}-"),
            session_id: new_id("ses"),
            agent_name: None,
            is_server_starting: true,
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
            FromAgent::Initialize { client } => self.agent_name = Some(client),
            FromAgent::Other => {}
        }
        self.outputs.push_back(ProxyOutput::ToServer(line));
    }

    pub fn server_line(&mut self, line: Bytes) {
        tracing::debug!(bytes = line.len(), "MCP line from the server");
        if let Some((id, response)) = mcp::read_response(&line) {
            let own = id.as_str().and_then(|id| id.strip_prefix(&self.id_prefix)?.parse().ok());
            if let Some(request) = own {
                let McpResult { text, is_error } = McpResult::of(response);
                let error = is_error.then_some(text);
                return self.outputs.push_back(ProxyOutput::InternalResult { request, error });
            }
            if let Some(call_id) = self.calls_where(|it| it.has_id(&id) && !it.is_held()).first() {
                let is_answered = self.calls[call_id].state == CallState::Answered;
                self.close(call_id, McpResult::of(response));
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
                self.refuse_held("you sent a stop before this call could be admitted");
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
            ToolKind::Reads => self.start(&call_id, None),
        }
        call_id
    }

    fn request_admission(&mut self, call_id: &str) {
        let Some(call) = self.calls.get_mut(call_id) else { return };
        call.state = CallState::AwaitingVerdict;
        let (session_id, resumes) = (self.session_id.clone(), call.info.resumes_mission.clone());
        let kind = RequestKind::AgentCall { call_id: call_id.into(), session_id, resumes };
        let robots = call.info.robots.clone();
        let request = AdmissionRequest::call(kind, &call.tool, &call.arguments, robots);
        self.outputs.push_back(ProxyOutput::Event(SourceEvent::Admission(request)));
    }

    /// A verdict for a call that has been withdrawn is ignored.
    pub fn verdict(&mut self, call_id: &str, verdict: Verdict) {
        match verdict {
            Verdict::Admit(round) => self.start(call_id, round),
            Verdict::Hold(_) => {}
            Verdict::Refuse(reason) => self.drop_held(call_id, reason, true),
        }
    }

    fn start(&mut self, call_id: &str, round: Option<Round>) {
        let Some(call) = self.calls.get_mut(call_id).filter(|call| call.is_held()) else { return };
        (call.state, call.round) = (CallState::Running, round);
        self.outputs.extend(call.line.take().map(ProxyOutput::ToServer));
        let (tool, arguments) = (call.tool.clone(), call.arguments.clone());
        self.record(call_id, None);
        let call_id = call_id.into();
        self.outputs.push_back(ProxyOutput::CallStarted { call_id, tool, arguments });
    }

    /// Refuses the call if it is still held.
    pub fn refuse(&mut self, call_id: &str, cause: &str) {
        self.drop_held(call_id, format!("Refused by reins: {cause}."), true);
    }

    fn refuse_held(&mut self, cause: &str) {
        self.calls_where(ProxiedCall::is_held).iter().for_each(|id| self.refuse(id, cause));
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
        if call.is_mission_running {
            let message = "its agent has stopped waiting for it; the mission carries on";
            let mission_id = call.mission_id.clone();
            let notice = Notice { mission_id, ..Notice::new(Level::Warning, message) };
            self.outputs.push_back(ProxyOutput::Event(SourceEvent::Event(Body::Notice(notice))));
        }
    }

    /// Closes each cancelled call once it has no mission and can no longer start one.
    pub fn tick(&mut self, now_ms: u64) {
        let is_over = |call: &ProxiedCall| {
            let may_start_one = call.info.starts_mission && call.mission_id.is_none();
            let wait_ms = if may_start_one { MISSION_START_TIMEOUT_MS } else { 0 };
            !call.is_mission_running
                && call.cancelled_at_ms.is_some_and(|at| at + wait_ms <= now_ms)
        };
        let text = "the agent stopped waiting for this call, so it got no result";
        self.calls_where(is_over).iter().for_each(|id| self.close(id, McpResult::error(text)));
    }

    /// Tells the agent at once about each of its direct calls that this stop ends.
    pub fn interrupt(&mut self, stop: &StopRequest) {
        let is_acting =
            |it: &ProxiedCall| it.info.kind == ToolKind::Acts && it.state == CallState::Running;
        for call_id in self.calls_where(is_acting) {
            let call = &self.calls[&call_id];
            let (Some(id), Some(robot_id)) = (&call.id, &call.info.direct_robot) else { continue };
            let cause = match stop.scope {
                StopScope::Halt if stop.robots.contains(robot_id) => {
                    format!("an operator halted {robot_id}")
                }
                StopScope::Agent => "its objective was stopped".into(),
                _ => continue,
            };
            let text = format!(
                "Stopped by reins: {cause}, and this call did not finish. A human operator must continue it."
            );
            self.outputs.push_back(ProxyOutput::ToAgent(mcp::tool_error(id.clone(), &text).into()));
            self.finish(&call_id, McpResult::error(text));
        }
    }

    pub fn server_ended(&mut self) {
        let text = "the server ended before it answered";
        self.refuse_held(text);
        self.calls_where(|_| true).iter().for_each(|id| self.close(id, McpResult::error(text)));
    }

    /// The running calls whose mission has not appeared yet, oldest first, with their arguments.
    pub fn calls_awaiting_a_mission(&self) -> impl Iterator<Item = (&String, &Value)> {
        let running = self.calls.iter().filter(|(_, call)| call.state == CallState::Running);
        let awaiting = running.filter(|(_, it)| it.info.starts_mission && it.mission_id.is_none());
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
                self.close(&call_id, McpResult { text, is_error: false });
            }
        }
    }

    fn calls_where(&self, matches: impl Fn(&ProxiedCall) -> bool) -> Vec<String> {
        self.calls.iter().filter(|(_, call)| matches(call)).map(|(id, _)| id.clone()).collect()
    }

    fn close(&mut self, call_id: &str, result: McpResult) {
        self.finish(call_id, result);
        self.calls.shift_remove(call_id);
    }

    /// Reports the call's result, and ends its round or withdraws its request for admission.
    fn finish(&mut self, call_id: &str, result: McpResult) {
        let is_open = |call: &&ProxiedCall| call.state != CallState::Answered;
        let Some(call) = self.calls.get(call_id).filter(is_open) else { return };
        tracing::debug!(call_id, result.is_error, bytes = result.text.len(), "tool call ended");
        if call.info.kind == ToolKind::Acts && call.state != CallState::AwaitingServer {
            let ended = SourceEvent::CallEnded { call_id: call_id.into() };
            self.outputs.push_back(ProxyOutput::Event(ended));
        }
        self.record(call_id, Some(result));
        self.calls[call_id].state = CallState::Answered;
    }

    /// Puts the call, or its result, on the agent's timeline.
    fn record(&mut self, call_id: &str, result: Option<McpResult>) {
        let Some(call) = self.calls.get(call_id) else { return };
        let (kind, content, tool_error) = match result {
            None => ("tool_use", mcp::describe_call(&call.tool, &call.arguments), None),
            Some(McpResult { text, is_error }) => ("tool_result", text, Some(is_error)),
        };
        let (kind, content, tool_call_id) = (kind.into(), Some(content), Some(call_id.into()));
        let event =
            AgentEventFields { kind, content, tool_call_id, tool_error, ..Default::default() };
        self.outputs.push_back(ProxyOutput::Event(SourceEvent::Event(Body::Agent(AgentEvent {
            session_id: self.session_id.clone(),
            event,
            robot_id: call.info.direct_robot.clone().filter(|id| self.catalog.has_robot(id)),
            objective_id: call.round.as_ref().map(|round| round.objective_id.clone()),
            round: call.round.as_ref().map(|round| round.number),
            mission_id: call.mission_id.clone(),
            // A held call is recorded only when it is dropped.
            refused: call.is_held(),
        }))));
    }
}

#[cfg(test)]
mod tests;
