//! How an agent's call ends: answered by the server, given up by the agent, or cut short by a stop.

use tokio_util::bytes::Bytes;

use super::{
    calls::Stage,
    mcp::{self, Outcome},
    supervisor::{Output, Peer, Supervisor},
    tools,
};
use crate::{
    control::source::{SourceEvent, StopRequest, StopScope},
    protocol::{Body, Level, Notice, rpc},
};

/// How long after its agent gave up a `run_mission` call may still turn out to start a mission.
const UNSTARTED_MS: u64 = 10_000;

impl Supervisor {
    /// Ends the call's round. It stays known, so that the server's late answer can be dropped.
    fn conclude(&mut self, call_id: &str, outcome: Outcome) {
        let Some(call) = self.calls.open.get_mut(call_id).filter(|call| call.stage == Stage::Sent)
        else {
            return;
        };
        call.stage = Stage::Answered;
        if call.acts {
            self.report(SourceEvent::CallEnded { call_id: call_id.into() });
        }
        self.record(call_id, Some(outcome), false);
    }

    pub(super) fn close(&mut self, call_id: &str, outcome: Outcome) {
        self.conclude(call_id, outcome);
        self.calls.open.shift_remove(call_id);
    }

    pub(super) fn server_line(&mut self, line: Bytes) {
        let message = rpc::Message::parse(&String::from_utf8_lossy(&line))
            .ok()
            .filter(|message| message.method.is_none());
        if let Some((id, response)) =
            message.and_then(|message| Some((message.id.clone()?, message)))
        {
            if let Some(request) = self.own_request(&id) {
                let outcome = Outcome::of(response);
                return self.internal_call_done(request, outcome.is_error.then_some(outcome.text));
            }
            if let Some(call_id) = self.calls.find(&id) {
                let answered =
                    self.calls.open.get(&call_id).is_some_and(|call| call.stage == Stage::Answered);
                self.close(&call_id, Outcome::of(response));
                if answered {
                    return;
                }
            }
        }
        self.outputs.push(Output::Line(Peer::Agent, line));
    }

    /// The server never answers a call that the agent has given up, though its work goes on.
    pub(super) fn abandon(&mut self, call_id: &str) {
        let Some(call) = self.calls.open.get_mut(call_id) else { return };
        call.abandoned_ms = Some(self.now_ms);
        if let Some(mission_id) =
            call.mission_id.clone().filter(|id| self.missions.contains_key(id))
        {
            let notice = Notice::new(
                Level::Warning,
                "its agent has stopped waiting for it; the mission carries on",
            );
            self.report(SourceEvent::Event(Body::Notice(Notice {
                mission_id: Some(mission_id),
                ..notice
            })));
        }
    }

    pub(super) fn expire_calls(&mut self) {
        if self.calls.overtake_at_ms.is_some_and(|at| at <= self.now_ms) {
            self.refuse_undecided("you sent a stop before this call could be admitted");
        }
        let over = self.calls.open.iter().filter(|(_, call)| {
            let time_limit = if call.tool == tools::RUN_MISSION && call.mission_id.is_none() {
                UNSTARTED_MS
            } else {
                0
            };
            let running = call.mission_id.as_ref().is_some_and(|id| self.missions.contains_key(id));
            matches!(call.stage, Stage::Sent | Stage::Answered)
                && !running
                && call.abandoned_ms.is_some_and(|at| at + time_limit <= self.now_ms)
        });
        for call_id in over.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.close(
                &call_id,
                Outcome::error("the agent stopped waiting for this call, so it got no result"),
            );
        }
    }

    /// A stop ends the direct calls that it covers, and their agent is told so at once.
    pub(super) fn interrupt_calls(&mut self, stop: &StopRequest) {
        let covered = self.calls.open.iter().filter_map(|(call_id, call)| {
            let robot_id = self.roster.addressed(&call.args);
            let cause = match stop.scope {
                _ if !(call.acts
                    && call.stage == Stage::Sent
                    && tools::concerns_a_robot(&call.tool)) =>
                {
                    return None;
                }
                StopScope::Halt if stop.robots.contains(&robot_id) => {
                    format!("an operator halted {robot_id}")
                }
                StopScope::Agent => "its objective was stopped".into(),
                _ => return None,
            };
            Some((call_id.clone(), call.id.clone()?, cause))
        });
        for (call_id, id, cause) in covered.collect::<Vec<_>>() {
            let text = format!(
                "Stopped by reins: {cause}, and this call did not finish. A human operator must continue it."
            );
            self.outputs.push(Output::Line(Peer::Agent, mcp::tool_error(id, &text).into()));
            self.conclude(&call_id, Outcome::error(text));
        }
    }

    /// No open call will be answered now.
    pub fn server_ended(&mut self) {
        for call_id in self.calls.open.keys().cloned().collect::<Vec<_>>() {
            self.close(&call_id, Outcome::error("the server ended before it answered"));
        }
    }
}
