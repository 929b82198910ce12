//! An MCP proxy between an agent and its server. It does no I/O and knows no tool names.
//!
//! Every line passes unchanged and at once, except that a call which may move a robot is held
//! until it is admitted, and an operator may edit it then. Other traffic goes past a held call. The
//! proxy also reports each call and its result, for the agent's timeline.

mod call;
mod internal;
mod interrupt;
mod mcp;
mod missions;
mod session;

use std::{collections::VecDeque, sync::Arc};

pub use call::{CallInfo, Redirect, ToolCatalog};
use call::{CallState, McpRequest, ProxiedCall};
use indexmap::IndexMap;
pub use interrupt::stopped_words;
use mcp::FromAgent;
pub use mcp::{McpResult, is_harmless, read_server};
use serde_json::Value;
use session::AgentSession;
use tokio_util::bytes::Bytes;

use crate::{
    control::{
        admission::{AdmissionRequest, RequestKind, Verdict},
        source::{Round, SourceEvent},
    },
    lines::MAX_LINE_BYTES,
    mcp_http::{NOT_DELIVERED, OUTCOME_UNKNOWN},
    policy::ToolKind,
    protocol::{Body, new_id, rpc},
};

const MAX_CALLS: usize = 1_024;
/// How long a call that the agent has cancelled may still turn out to start a mission.
const MISSION_START_TIMEOUT_MS: u64 = 10_000;

pub enum ProxyOutput {
    ToServer(Bytes),
    ToAgent(Bytes),
    Event(SourceEvent),
    CallStarted {
        call_id: String,
        tool: String,
        arguments: Value,
        is_edited: bool,
    },
    CallRefused {
        call_id: String,
        reason: String,
    },
    /// The connection to a server at a URL broke during this call.
    CallLost {
        call_id: String,
    },
    /// The proxy has forgotten the call, because the server has answered it or never will.
    CallClosed {
        call_id: String,
        is_error: bool,
    },
    InternalResult {
        request: u64,
        result: McpResult,
    },
    SessionOpened,
    /// The agent has asked for the tools, or the server has said that they have changed.
    ToolsInDoubt {
        have_changed: bool,
    },
}

/// Whether a tool succeeded, or else its error.
type Outcome = Result<(), String>;

pub struct McpProxy {
    catalog: Arc<dyn ToolCatalog>,
    /// Starts the JSON-RPC ids of reins's own calls. The agent must not be able to guess it.
    id_prefix: String,
    session: AgentSession,
    is_server_starting: bool,
    reads_need_admission: bool,
    calls: IndexMap<String, ProxiedCall>,
    outputs: VecDeque<ProxyOutput>,
}

impl McpProxy {
    pub fn new(catalog: Arc<dyn ToolCatalog>, secret: &str) -> Self {
        Self {
            catalog,
            id_prefix: format!("{secret}-"),
            session: AgentSession::new(),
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
        self.session.agent_name.as_deref()
    }

    pub fn session_id(&self) -> &str {
        &self.session.id
    }

    pub fn is_session_open(&self) -> bool {
        self.session.is_open
    }

    pub fn has_waiting_calls(&self) -> bool {
        self.calls.values().any(|call| call.state == CallState::AwaitingServer)
    }

    /// Refuses the calls that wait for the server to start.
    pub fn refuse_waiting_calls(&mut self, cause: &str) {
        let waiting = self.calls_where(|call| call.state == CallState::AwaitingServer);
        waiting.iter().for_each(|call_id| self.refuse(call_id, cause));
    }

    /// Has the agent read these words with the answer to each of its calls that is running.
    pub fn note_on_running_calls(&mut self, words: &str) {
        let running = self.calls.values_mut().filter(|call| call.state == CallState::Running);
        running.for_each(|call| _ = call.note.get_or_insert_with(|| words.into()));
    }

    pub fn set_catalog(&mut self, catalog: Arc<dyn ToolCatalog>) {
        self.calls.values_mut().for_each(|it| it.info = catalog.describe(&it.tool, &it.arguments));
        self.catalog = catalog;
    }

    /// While the server is starting, acting calls wait, because admission would refuse them.
    pub fn set_server_starting(&mut self, is_starting: bool) {
        if std::mem::replace(&mut self.is_server_starting, is_starting) && !is_starting {
            self.end_waiting_of(|_, _| true);
        }
    }

    /// Asks for the admission of some of the calls that wait for the server to start.
    pub fn end_waiting_of(&mut self, is_meant: impl Fn(&str, &CallInfo) -> bool) {
        let mut waiting = self.calls_where(|call| call.state == CallState::AwaitingServer);
        waiting.retain(|call_id| is_meant(call_id, &self.calls[call_id].info));
        waiting.iter().for_each(|call_id| self.request_admission(call_id));
    }

    /// A policy can deny a tool that only reads. Without such a rule, reads pass at once.
    pub fn set_reads_need_admission(&mut self, need_it: bool) {
        self.reads_need_admission = need_it;
    }

    pub fn agent_line(&mut self, line: Bytes, now_ms: u64) {
        tracing::debug!(bytes = line.len(), "MCP line from the agent");
        let (request, message) = mcp::read_agent(&line);
        let opens_session = self.session.observe(&message);
        match request {
            FromAgent::Unclear { id } => {
                tracing::warn!(bytes = line.len(), "refused an MCP line that could hide a call");
                self.outputs.push_back(ProxyOutput::ToAgent(mcp::unclear(id).into()));
            }
            FromAgent::Call { id, tool, arguments } => {
                self.open_call(tool, arguments, Some((id, line)));
            }
            FromAgent::Cancelled { id } => {
                let cancelled = self.calls_where(|call| call.has_id(&id));
                cancelled.iter().for_each(|call_id| self.cancel(call_id, now_ms));
                self.outputs.push_back(ProxyOutput::ToServer(line));
            }
            FromAgent::ListTools => {
                self.outputs.push_back(ProxyOutput::ToServer(line));
                self.outputs.push_back(ProxyOutput::ToolsInDoubt { have_changed: false });
            }
            FromAgent::Other => self.outputs.push_back(ProxyOutput::ToServer(line)),
        }
        self.outputs.extend(opens_session.then_some(ProxyOutput::SessionOpened));
    }

    pub fn server_line(&mut self, line: Bytes) {
        tracing::debug!(bytes = line.len(), "MCP line from the server");
        let message = mcp::read_server(&line).unwrap_or_default();
        if message.method.as_deref() == Some("notifications/tools/list_changed") {
            self.outputs.push_back(ProxyOutput::ToolsInDoubt { have_changed: true });
        }
        let Some(id) = message.id.clone().filter(|_| message.method.is_none()) else {
            return self.outputs.push_back(ProxyOutput::ToAgent(line));
        };
        if let Some(request) =
            id.as_str().and_then(|id| id.strip_prefix(&self.id_prefix)?.parse().ok())
        {
            let result = self.result_of(message);
            return self.outputs.push_back(ProxyOutput::InternalResult { request, result });
        }
        let Some(call_id) =
            self.calls_where(|it| it.has_id(&id) && !it.is_held()).into_iter().next()
        else {
            return self.outputs.push_back(ProxyOutput::ToAgent(line));
        };
        let call = &self.calls[&call_id];
        let answer = (call.state != CallState::Answered).then(|| call.with_note(line));
        let code = message.error.as_ref().and_then(|error| error.code.try_into().ok());
        if code == Some(OUTCOME_UNKNOWN) {
            self.outputs.push_back(ProxyOutput::CallLost { call_id: call_id.clone() });
        }
        // A server at a URL that did not get a call may have restarted.
        if code == Some(NOT_DELIVERED) {
            self.outputs.push_back(ProxyOutput::ToolsInDoubt { have_changed: true });
        }
        self.close_with_outcome(&call_id, self.result_of(message));
        self.outputs.extend(answer.map(ProxyOutput::ToAgent));
    }

    fn result_of(&self, response: rpc::Message) -> McpResult {
        let mut result = McpResult::of(response);
        result.is_error |= self.catalog.has_failed(&result);
        result
    }

    fn send_tool_error(&mut self, id: Value, text: &str) {
        let line = mcp::tool_error(id, text, self.session.has_version_in_requests());
        self.outputs.push_back(ProxyOutput::ToAgent(line.into()));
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
        let (session_id, purpose) = (self.session.id.clone(), call.purpose());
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
        if let Err(cause) = call.redirect(&*self.catalog) {
            return self.refuse(call_id, &cause);
        }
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
            self.send_tool_error(id, &reason);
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

    fn calls_where(&self, matches: impl Fn(&ProxiedCall) -> bool) -> Vec<String> {
        self.calls.iter().filter(|(_, call)| matches(call)).map(|(id, _)| id.clone()).collect()
    }

    fn close(&mut self, call_id: &str, result: McpResult) {
        self.finish_and_forget(call_id, result, None);
    }

    /// For a result from the tool itself. A mission's steps have been counted one by one.
    fn close_with_outcome(&mut self, call_id: &str, result: McpResult) {
        let call = self.calls.get(call_id).filter(|it| it.has_asked && it.mission_id.is_none());
        let outcome = call.map(|_| result.outcome());
        self.finish_and_forget(call_id, result, outcome);
    }

    fn finish_and_forget(&mut self, call_id: &str, result: McpResult, outcome: Option<Outcome>) {
        let is_error = result.is_error;
        self.finish(call_id, result, outcome);
        if let Some((call_id, _)) = self.calls.shift_remove_entry(call_id) {
            self.outputs.push_back(ProxyOutput::CallClosed { call_id, is_error });
        }
    }

    /// Reports the call's result, and ends its round or withdraws its request for admission.
    fn finish(&mut self, call_id: &str, result: McpResult, outcome: Option<Outcome>) {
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
        let mut event = call.event(&self.session.id, call_id, result.as_ref());
        for (picture, base64) in result.into_iter().flat_map(|result| result.pictures) {
            self.outputs.push_back(ProxyOutput::Event(SourceEvent::Picture { picture, base64 }));
        }
        event.robot_id.take_if(|id| !self.catalog.has_robot(id));
        self.outputs.push_back(ProxyOutput::Event(SourceEvent::Event(Body::Agent(event))));
    }
}

#[cfg(test)]
mod tests;
