//! An agent's tool calls. Those that name a robot lie on its lane.

use std::sync::Arc;

use serde::Deserialize;

use super::{Stamped, index::Placement};
use crate::protocol::{AgentEvent, Json, Millis};

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Unique on its runner: the session and the tool call's id.
    pub id: Arc<str>,
    pub tool: String,
    pub args: Option<Json>,
    request: Option<Stamped<AgentEvent>>,
    reply: Option<Stamped<AgentEvent>>,
    present: bool,
    pub(super) bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOutcome {
    Running,
    Ok,
    Failed,
    /// By the runner: it never reached a robot.
    Refused,
    /// History has no result for it.
    Unknown,
}

impl Call {
    /// The call that an event is part of; `None` for an agent's other events.
    pub(super) fn id_of(event: &AgentEvent, seq: u64) -> Option<Arc<str>> {
        let is_call = matches!(&*event.event.kind, "tool_use" | "tool_result");
        is_call.then(|| match &event.event.tool_call_id {
            Some(id) => format!("{}/{id}", event.session_id).into(),
            None => format!("{}#{seq}", event.session_id).into(),
        })
    }

    pub(super) fn new(id: Arc<str>) -> Self {
        let tool = "tool call".into();
        Self { id, tool, args: None, request: None, reply: None, present: false, bytes: 0 }
    }

    /// True if the event took up new room.
    pub(super) fn apply(&mut self, event: Stamped<AgentEvent>, present: bool) -> bool {
        #[derive(Deserialize)]
        struct Content {
            tool: String,
            args: Option<Json>,
        }
        self.present |= present;
        if event.event.kind == "tool_result" {
            return event.claim(&mut self.reply);
        }
        let is_new = event.claim(&mut self.request);
        let content = self.request.as_ref().and_then(|request| request.event.content.as_deref());
        if let Some(Ok(Content { tool, args })) = content.map(serde_json::from_str) {
            (self.tool, self.args) = (tool, args);
        }
        is_new
    }

    fn events(&self) -> impl Iterator<Item = &Stamped<AgentEvent>> {
        self.request.iter().chain(&self.reply)
    }

    pub(super) fn placement(&self) -> Option<Placement> {
        let robot = self.robot().filter(|_| self.outcome() != CallOutcome::Refused);
        Some(Placement {
            first_seq: self.events().next()?.seq,
            period: self.ended_at().map(|end| (self.started_at(), end)),
            robots: robot.map(Arc::from).into_iter().collect(),
            round: self.round().map(|(objective, round)| (objective.into(), round)),
            rerun_of: None,
            failed: false,
        })
    }

    pub fn robot(&self) -> Option<&str> {
        self.events().find_map(|event| event.robot_id.as_deref())
    }

    /// The objective that it was charged to, and as which round.
    pub fn round(&self) -> Option<(&str, u64)> {
        self.events().find_map(|event| Some((event.objective_id.as_deref()?, event.round?)))
    }

    pub fn turn(&self) -> Option<&str> {
        self.events().find_map(|event| event.value.event.turn_id.as_deref())
    }

    pub fn started_at(&self) -> Millis {
        self.events().next().map_or(0, |event| event.at)
    }

    pub fn ended_at(&self) -> Option<Millis> {
        let abandoned = (!self.present).then(|| self.started_at());
        self.reply.as_ref().map(|reply| reply.at).or(abandoned)
    }

    pub fn outcome(&self) -> CallOutcome {
        match &self.reply {
            _ if self.events().any(|event| event.refused) => CallOutcome::Refused,
            Some(reply) if reply.event.tool_error == Some(true) => CallOutcome::Failed,
            Some(_) => CallOutcome::Ok,
            None if self.present => CallOutcome::Running,
            None => CallOutcome::Unknown,
        }
    }

    /// What the agent was told.
    pub fn reply(&self) -> Option<&str> {
        self.reply.as_ref()?.event.content.as_deref()
    }
}
