//! The agent's MCP traffic: passed on unchanged and in order, once each acting call is admitted.

use std::collections::VecDeque;

use indexmap::IndexMap;
use serde_json::Value;
use tokio_util::bytes::Bytes;

use super::{
    mcp::{self, FromAgent, Outcome},
    supervisor::{Output, Peer, Supervisor},
    tools::{self, ToolKind},
};
use crate::{
    control::{
        admission::{AdmissionRequest, RequestKind},
        source::{Round, SourceEvent},
    },
    protocol::{
        AgentEvent, AgentEventFields, Body, MissionStarted, json::shorten_text, limits, new_id, rpc,
    },
};

/// A stop waits this long behind calls that are not yet admitted. Then they are refused, since
/// they would undo it if they followed.
const OVERTAKE_MS: u64 = 250;
const MAX_CALLS: usize = 1_024;

#[derive(Debug, Default, PartialEq)]
pub enum Stage {
    /// Waiting for the host to start.
    #[default]
    Unasked,
    Asked,
    Admitted,
    Sent,
    /// The agent has its answer, or wants none. Whatever the server still says is dropped.
    Answered,
}

#[derive(Debug, Default)]
pub struct ProxiedCall {
    /// `None` for a mission that came by no MCP call.
    pub id: Option<Value>,
    pub tool: String,
    pub args: Value,
    pub acts: bool,
    pub stage: Stage,
    pub round: Option<Round>,
    pub mission_id: Option<String>,
    /// Such a mission, until it is admitted.
    pub unplaced: Option<MissionStarted>,
    pub abandoned_ms: Option<u64>,
}

#[derive(Debug)]
pub struct Calls {
    session_id: String,
    /// The agent's name for itself.
    pub client: Option<String>,
    pub open: IndexMap<String, ProxiedCall>,
    /// Lines for the server, each with its call if it is one.
    queue: VecDeque<(Bytes, Option<String>)>,
    pub overtake_at_ms: Option<u64>,
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            session_id: new_id("ses"),
            client: None,
            open: IndexMap::new(),
            queue: VecDeque::new(),
            overtake_at_ms: None,
        }
    }
}

impl Calls {
    pub fn find(&self, id: &Value) -> Option<String> {
        let mut passed_on = self
            .open
            .iter()
            .filter(|(_, call)| call.id.as_ref().is_some_and(|own| mcp::same_id(own, id)));
        passed_on.next().map(|(call_id, _)| call_id.clone())
    }
}

impl Supervisor {
    pub(super) fn agent_line(&mut self, line: Bytes) {
        let mut call_id = None;
        match mcp::read_agent(&line) {
            FromAgent::Opaque { id } => {
                let message = "reins cannot tell what this asks: send each tools/call alone, with an id and under 128 levels".into();
                let refusal = rpc::failure(
                    id,
                    rpc::Error { code: rpc::INVALID_REQUEST, message, data: None },
                );
                return self.outputs.push(Output::Line(Peer::Agent, refusal.into()));
            }
            FromAgent::Call { id, tool, args } => {
                let effect = tools::effect(&tool, &args);
                if self.calls.open.len() >= MAX_CALLS && effect != ToolKind::Stops {
                    let refusal = mcp::tool_error(
                        id,
                        &format!("Refused by reins: {MAX_CALLS} calls are unfinished."),
                    );
                    return self.outputs.push(Output::Line(Peer::Agent, refusal.into()));
                }
                if effect == ToolKind::Stops {
                    self.calls.overtake_at_ms.get_or_insert(self.now_ms + OVERTAKE_MS);
                }
                let (acts, own_id) = (effect == ToolKind::Acts, new_id("call"));
                let stage = if acts { Stage::Unasked } else { Stage::Admitted };
                self.calls.open.insert(
                    own_id.clone(),
                    ProxiedCall { id: Some(id), tool, args, acts, stage, ..ProxiedCall::default() },
                );
                call_id = Some(own_id);
            }
            FromAgent::Cancelled { id } => {
                self.calls.find(&id).into_iter().for_each(|call_id| self.abandon(&call_id))
            }
            FromAgent::Initialize { mut client } => {
                shorten_text(&mut client, limits::ID_BYTES);
                self.calls.client = Some(client);
            }
            FromAgent::Other => {}
        }
        self.calls.queue.push_back((line, call_id));
        if self.calls.queue.len() > MAX_CALLS {
            self.refuse_undecided("too much was sent before it could be admitted");
        }
        self.ask_about_calls();
        self.pass_on();
    }

    pub(super) fn ask_about_calls(&mut self) {
        if self.starting_until_ms.is_some() {
            return;
        }
        for (call_id, call) in
            self.calls.open.iter_mut().filter(|(_, call)| call.stage == Stage::Unasked)
        {
            call.stage = Stage::Asked;
            let resumes = (call.tool == "mission_resume")
                .then(|| tools::text(&call.args, "mission_id").to_owned());
            let robots = match call.tool.as_str() {
                tools::RUN_MISSION => self.roster.of_mission(&call.args),
                _ if resumes.is_some() => Vec::new(),
                _ => vec![self.roster.addressed(&call.args)],
            };
            let kind = RequestKind::Call {
                call_id: call_id.clone(),
                session_id: self.calls.session_id.clone(),
                resumes,
            };
            let (tool, arguments) = (call.tool.clone(), crate::protocol::Json::of(&call.args));
            let request = AdmissionRequest { kind, tool, arguments, robots, only_stops: false };
            self.outputs.push(Output::Report(SourceEvent::Admission(request)));
        }
    }

    pub(super) fn call_decided(&mut self, call_id: String, verdict: Result<Option<Round>, String>) {
        let Some(call) =
            self.calls.open.get_mut(&call_id).filter(|call| call.stage == Stage::Asked)
        else {
            return self.report(SourceEvent::CallEnded { call_id });
        };
        match verdict {
            Err(refusal) => self.refuse(&call_id, refusal),
            Ok(round) => {
                (call.round, call.stage) = (round, Stage::Admitted);
                if let Some(started) = call.unplaced.take() {
                    self.send_off(&call_id);
                    self.start_mission(call_id, started);
                }
            }
        }
        self.pass_on();
    }

    fn pass_on(&mut self) {
        while let Some((line, call_id)) = self.calls.queue.pop_front() {
            match call_id.as_ref().map(|id| (id, self.calls.open.get(id).map(|call| &call.stage))) {
                Some((_, Some(Stage::Unasked | Stage::Asked))) => {
                    return self.calls.queue.push_front((line, call_id));
                }
                Some((_, None)) => {}
                Some((call_id, Some(_))) => {
                    self.outputs.push(Output::Line(Peer::Server, line));
                    self.send_off(call_id);
                }
                None => self.outputs.push(Output::Line(Peer::Server, line)),
            }
        }
        self.calls.overtake_at_ms = None;
    }

    fn send_off(&mut self, call_id: &str) {
        let Some(call) = self.calls.open.get_mut(call_id) else { return };
        call.stage = Stage::Sent;
        let (tool, args) = (call.tool.clone(), call.args.clone());
        self.record(call_id, None, false);
        self.note_following(&tool, &args, None);
    }

    /// Tells the consoles of the call, or with `outcome` of its end.
    pub(super) fn record(&mut self, call_id: &str, outcome: Option<Outcome>, refused: bool) {
        let Some(call) = self.calls.open.get(call_id) else { return };
        let (kind, content, tool_error) = match outcome {
            None => ("tool_use", mcp::describe_call(&call.tool, &call.args), None),
            Some(Outcome { text, is_error }) => ("tool_result", text, Some(is_error)),
        };
        let lane = tools::concerns_a_robot(&call.tool).then(|| self.roster.addressed(&call.args));
        let event = AgentEvent {
            session_id: self.calls.session_id.clone(),
            event: AgentEventFields {
                kind: kind.into(),
                content: Some(content),
                tool_call_id: Some(call_id.into()),
                tool_error,
                ..Default::default()
            },
            robot_id: lane.filter(|id| self.roster.has(id)),
            objective_id: call.round.as_ref().map(|round| round.objective_id.clone()),
            round: call.round.as_ref().map(|round| round.number),
            mission_id: call.mission_id.clone(),
            refused,
        };
        self.report(SourceEvent::Event(Body::Agent(event)));
    }

    fn refuse(&mut self, call_id: &str, refusal: String) {
        self.record(call_id, None, true);
        self.record(call_id, Some(Outcome::error(&refusal)), true);
        match self.calls.open.shift_remove(call_id) {
            Some(ProxiedCall { id: Some(id), .. }) => {
                self.outputs.push(Output::Line(Peer::Agent, mcp::tool_error(id, &refusal).into()))
            }
            Some(ProxiedCall { unplaced: Some(started), .. }) => {
                self.missions.remove(&started.mission_id);
                self.begin_mission(&started.mission_id, Some(refusal));
            }
            _ => {}
        }
    }

    pub(super) fn refuse_undecided(&mut self, cause: &str) {
        let undecided = self
            .calls
            .open
            .iter()
            .filter(|(_, call)| matches!(call.stage, Stage::Unasked | Stage::Asked));
        for call_id in undecided.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.refuse(&call_id, format!("Refused by reins: {cause}."));
        }
        self.pass_on();
    }
}
