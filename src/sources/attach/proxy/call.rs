//! One tool call as the proxy tracks it, and what a catalog says of it.

use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::mcp::{self, McpResult};
use crate::{
    control::{admission::CallPurpose, source::Round},
    policy::ToolKind,
    protocol::{AgentEvent, AgentEventFields},
};

/// Tells the proxy what the tools of one kind of server do.
pub trait ToolCatalog: Send + Sync {
    fn describe(&self, tool: &str, arguments: &Value) -> CallInfo;
    fn has_robot(&self, robot_id: &str) -> bool;

    /// Asked just before a call goes to the server. An error refuses the call with that cause.
    fn redirect(&self, _tool: &str, _arguments: &Value) -> Result<Option<Redirect>, String> {
        Ok(None)
    }

    /// Whether a result that is not marked as an error reports a failure all the same.
    fn has_failed(&self, _result: &McpResult) -> bool {
        false
    }
}

/// Other arguments for a call, and the words that tell the agent so.
pub struct Redirect {
    pub arguments: Value,
    pub note: String,
}

#[derive(Debug, Default)]
pub struct CallInfo {
    pub kind: ToolKind,
    /// Every robot that the call may move.
    pub robots: Vec<String>,
    /// The robot that a direct call addresses. A call about missions or the fleet has none.
    pub direct_robot: Option<String>,
    pub purpose: CallPurpose,
}

/// A call's JSON-RPC id and line, or `None` if the call did not come over MCP.
pub type McpRequest = Option<(Value, Bytes)>;

#[derive(Default, PartialEq)]
pub enum CallState {
    /// The call is held, and admission will be requested once the server has started.
    #[default]
    AwaitingServer,
    AwaitingVerdict,
    Running,
    /// The proxy has answered the agent itself, so it will drop the server's answer.
    Answered,
}

#[derive(Default)]
pub struct ProxiedCall {
    /// The JSON-RPC id, or `None` for a call that did not come over MCP.
    pub id: Option<Value>,
    /// The agent's request, for as long as it is held.
    pub line: Option<Bytes>,
    pub tool: String,
    pub arguments: Value,
    pub info: CallInfo,
    pub state: CallState,
    /// Admission has been requested, so `Control` must be told when the call ends.
    pub has_asked: bool,
    /// An operator has replaced the arguments.
    pub is_edited: bool,
    /// Words for the agent to read before the server's answer.
    pub note: Option<String>,
    pub round: Option<Round>,
    pub mission_id: Option<String>,
    pub is_mission_running: bool,
    pub cancelled_at_ms: Option<u64>,
}

impl ProxiedCall {
    pub fn is_held(&self) -> bool {
        matches!(self.state, CallState::AwaitingServer | CallState::AwaitingVerdict)
    }

    pub fn has_id(&self, id: &Value) -> bool {
        self.id.as_ref().is_some_and(|own| mcp::same_id(own, id))
    }

    pub fn may_start_a_mission(&self) -> bool {
        self.info.purpose == CallPurpose::StartsMission && self.mission_id.is_none()
    }

    pub fn purpose(&self) -> CallPurpose {
        match &self.info.purpose {
            CallPurpose::Direct if self.id.is_none() => CallPurpose::Message,
            purpose => purpose.clone(),
        }
    }

    /// If the request cannot be rewritten, it stays as it was, and so does not match its approval.
    pub fn edit(&mut self, arguments: Value, catalog: &dyn ToolCatalog) {
        if let Some(line) = &mut self.line {
            let Some(edited) = mcp::with_arguments(line, &arguments) else { return };
            *line = edited.into();
        }
        self.info = catalog.describe(&self.tool, &arguments);
        // Otherwise the agent would believe that its own arguments were used.
        self.note = Some(format!("An operator changed the arguments to {arguments}"));
        (self.arguments, self.is_edited) = (arguments, true);
    }

    /// Lets the catalog change the request that goes to the server, or refuse it.
    pub fn redirect(&mut self, catalog: &dyn ToolCatalog) -> Result<(), String> {
        let (Some(line), Some(Redirect { arguments, note })) =
            (&mut self.line, catalog.redirect(&self.tool, &self.arguments)?)
        else {
            return Ok(());
        };
        *line = mcp::with_arguments(line, &arguments).ok_or("its request is unreadable")?.into();
        self.note = Some(note);
        Ok(())
    }

    pub fn with_note(&self, response: Bytes) -> Bytes {
        let noted = self.note.as_ref().and_then(|note| mcp::with_note(&response, note));
        noted.map_or(response, Bytes::from)
    }

    /// The call, or its result, as an event of the agent's timeline.
    pub fn event(&self, session_id: &str, call_id: &str, result: Option<&McpResult>) -> AgentEvent {
        let (kind, content, tool_error) = match result {
            None => ("tool_use", mcp::describe_call(&self.tool, &self.arguments), None),
            Some(result) => ("tool_result", result.text.clone(), Some(result.is_error)),
        };
        let (kind, content, tool_call_id) = (kind.into(), Some(content), Some(call_id.into()));
        AgentEvent {
            session_id: session_id.into(),
            event: AgentEventFields {
                kind,
                content,
                tool_call_id,
                tool_error,
                ..Default::default()
            },
            robot_id: self.info.direct_robot.clone(),
            objective_id: self.round.as_ref().map(|round| round.objective_id.clone()),
            round: self.round.as_ref().map(|round| round.number),
            mission_id: self.mission_id.clone(),
            // A held call is recorded only when it is dropped.
            refused: self.is_held(),
            cancelled: result.is_some_and(|result| result.is_cancelled),
            pictures: result.iter().flat_map(|it| &it.pictures).map(|it| it.0.clone()).collect(),
        }
    }
}
