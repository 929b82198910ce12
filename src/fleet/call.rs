//! An agent's tool call with its result. A call that names a robot is shown on that robot's lane.

use std::sync::Arc;

use super::{
    Stamped,
    agent::ParsedAgentEvent,
    index::{LaneIds, Placement},
};
use crate::protocol::{AgentActivity, Json, Millis, Picture, ToolResult};

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub tool: String,
    pub args: Option<Json>,
    request: Option<Arc<Stamped<ParsedAgentEvent>>>,
    reply: Option<Arc<Stamped<ParsedAgentEvent>>>,
    /// The call is part of the runner's present, so its result may still come.
    pub(super) present: bool,
    pub(super) bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOutcome {
    Running,
    Ok,
    Failed,
    /// The call was stopped, or its agent gave it up.
    Cancelled,
    /// The runner refused the call, so it never reached a robot.
    Refused,
    /// History has no result for the call, or the agent's turn ended without one.
    Unknown,
}

impl Default for ToolCall {
    fn default() -> Self {
        let tool = "tool call".into();
        Self { tool, args: None, request: None, reply: None, present: false, bytes: 0 }
    }
}

impl ToolCall {
    /// Returns true if the event was new, and so takes more memory.
    pub(super) fn apply(&mut self, event: Arc<Stamped<ParsedAgentEvent>>, present: bool) -> bool {
        self.present |= present;
        let is_request = matches!(event.activity, AgentActivity::ToolUse(_));
        let slot = if is_request { &mut self.request } else { &mut self.reply };
        let was_empty = slot.is_none();
        if slot.as_ref().is_none_or(|held| held.seq < event.seq) {
            if let AgentActivity::ToolUse(used) = &event.activity {
                (self.tool, self.args) = (used.name.clone(), used.args.clone());
            }
            *slot = Some(event);
        }
        was_empty
    }

    fn events(&self) -> impl Iterator<Item = &Arc<Stamped<ParsedAgentEvent>>> {
        self.request.iter().chain(&self.reply)
    }

    /// Returns the `seq` of the call's first known event.
    pub fn seq(&self) -> u64 {
        self.events().next().map_or(0, |event| event.seq)
    }

    pub(super) fn placement(&self) -> Option<Placement> {
        let robot = self.robot().filter(|_| self.outcome() != CallOutcome::Refused);
        Some(Placement {
            first_seq: self.events().next()?.seq,
            period: self.ended_at().map(|end| (self.started_at(), end)),
            robots: robot.map(LaneIds::one).unwrap_or_default(),
            round: self.round().map(|(objective, round)| (objective.into(), round)),
            ..Placement::default()
        })
    }

    pub fn robot(&self) -> Option<&str> {
        self.events().find_map(|event| event.robot_id.as_deref())
    }

    /// Returns the id of the objective that the call was charged to, and the round's number.
    pub fn round(&self) -> Option<(&str, u64)> {
        self.events().find_map(|event| Some((event.objective_id.as_deref()?, event.round?)))
    }

    pub fn turn(&self) -> Option<&str> {
        self.events().find_map(|event| event.turn_id.as_deref())
    }

    /// Only the end of the name is compared, because MCP clients put the server's name before it.
    pub fn runs_a_mission(&self) -> bool {
        self.tool.ends_with("run_mission")
    }

    /// Returns the id of the mission that the call ran, if the runner or the tool's result names it.
    pub(super) fn mission_id(&self) -> Option<&str> {
        let in_reply = || {
            let (_, rest) =
                self.reply().filter(|_| self.runs_a_mission())?.split_once("mission_id")?;
            let mut words =
                rest.split(|letter: char| letter.is_whitespace() || "\"\\:=,}".contains(letter));
            words.find(|word| !word.is_empty())
        };
        self.events().find_map(|event| event.mission_id.as_deref()).or_else(in_reply)
    }

    /// True if only the result was received, and not the call itself.
    pub fn is_orphan(&self) -> bool {
        self.request.is_none()
    }

    pub fn started_at(&self) -> Millis {
        self.events().next().map_or(0, |event| event.at)
    }

    pub fn ended_at(&self) -> Option<Millis> {
        let abandoned = (!self.present).then(|| self.started_at());
        self.reply.as_ref().map(|reply| reply.at).or(abandoned)
    }

    /// Returns `None` unless both the call and its result were received.
    pub fn duration_ms(&self) -> Option<u64> {
        Some((self.reply.as_ref()?.at - self.request.as_ref()?.at).max(0) as u64)
    }

    fn result(&self) -> Option<&ToolResult> {
        match &self.reply.as_ref()?.activity {
            AgentActivity::ToolResult(result) => Some(result),
            _ => None,
        }
    }

    pub fn outcome(&self) -> CallOutcome {
        match self.result() {
            _ if self.events().any(|event| event.refused) => CallOutcome::Refused,
            _ if self.events().any(|event| event.cancelled) => CallOutcome::Cancelled,
            Some(result) if result.success => CallOutcome::Ok,
            Some(_) => CallOutcome::Failed,
            None if self.present => CallOutcome::Running,
            None => CallOutcome::Unknown,
        }
    }

    pub fn picture(&self) -> Option<&Picture> {
        self.reply.as_ref()?.picture.as_deref()
    }

    /// Returns the text of the result that the agent received.
    pub fn reply(&self) -> Option<&str> {
        self.result().map(ToolResult::text_for_agent)
    }
}
