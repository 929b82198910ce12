//! Admission decides whether a mission's step, or an agent's call, may go to a robot.
//!
//! A source sends an [`AdmissionRequest`] before each attempt at a mission's step, and before each
//! acting call by an agent. It dispatches only on [`Verdict::Admit`], so silence moves nothing.
//! The rules are the list in [`stages`]: add a new rule there.

mod stages;

use serde_json::Value;

use super::{
    CommitResult, Control, PendingWork,
    missions::CancelCause,
    objective::RoundOutcome,
    rounds::debited_round,
    source::{Instruction, Round},
};
use crate::protocol::{Json, Refusal, StepStarted};

#[derive(Clone, Debug)]
pub struct AdmissionRequest {
    pub kind: RequestKind,
    pub tool: String,
    /// Exactly what the tool would receive. A step's templates are resolved. A `run_mission` call
    /// has the raw mission, whose steps are admitted later, one by one.
    pub arguments: Json,
    /// The robots that the tool would really move. An empty or unknown id could mean any robot.
    pub robots: Vec<String>,
    /// The call can only stop a robot, as a zero velocity does, so no rule may refuse it.
    pub only_stops: bool,
}

#[derive(Clone, Debug)]
pub enum RequestKind {
    /// One attempt at a step of a running mission. An empty `robot_id` means the default robot.
    Step(StepStarted),
    /// A call by an agent, which costs a round. `resumes` is the mission that it would resume.
    AgentCall { call_id: String, session_id: String, resumes: Option<String> },
}

/// Names the request that a verdict answers. A mission asks about one attempt at a time.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestId {
    Step { mission_id: String },
    AgentCall { call_id: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Dispatch now. An agent's call gets the round that was spent on it, if there is a budget.
    Admit(Option<Round>),
    Hold(HoldReason),
    /// Do not dispatch. Refusing a step also cancels its mission and pauses its objective.
    Refuse(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldReason {
    /// The step's mission is paused. The source asks again once the mission is resumed.
    Paused,
    /// The call's round is being stored. Another verdict follows, and the source need not ask.
    Debit,
}

/// A request, and what has happened to it while it was held.
#[derive(Clone, Debug)]
pub struct Admission {
    request: AdmissionRequest,
    /// What the store said about spending a round on the call, once it has answered.
    debit: Option<Result<Option<Round>, Refusal>>,
    is_withdrawn: bool,
}

impl AdmissionRequest {
    pub fn step(step: StepStarted, tool: String, arguments: Json, only_stops: bool) -> Self {
        let robots = vec![step.robot_id.to_string()];
        Self { kind: RequestKind::Step(step), tool, arguments, robots, only_stops }
    }

    pub fn call(kind: RequestKind, tool: &str, arguments: &Value, robots: Vec<String>) -> Self {
        Self { kind, tool: tool.into(), arguments: Json::of(arguments), robots, only_stops: false }
    }

    pub fn id(&self) -> RequestId {
        match &self.kind {
            RequestKind::Step(step) => RequestId::Step { mission_id: step.mission_id.clone() },
            RequestKind::AgentCall { call_id, .. } => {
                RequestId::AgentCall { call_id: call_id.clone() }
            }
        }
    }
}

impl Verdict {
    /// Whether the source may dispatch, or `None` if it must wait for another verdict.
    pub fn is_admitted(&self) -> Option<bool> {
        (*self != Self::Hold(HoldReason::Debit)).then_some(matches!(self, Self::Admit(_)))
    }
}

impl Admission {
    fn round(&self) -> Option<Round> {
        self.debit.clone()?.ok()?
    }
}

impl Control {
    pub(super) fn request_admission(&mut self, mut request: AdmissionRequest) {
        if let RequestKind::Step(step) = &mut request.kind
            && step.robot_id.is_empty()
        {
            step.robot_id = self.robots.default_id().into();
            request.robots = vec![step.robot_id.to_string()];
        }
        self.decide(Admission { request, debit: None, is_withdrawn: false });
    }

    /// Runs every stage again, because a stop may have arrived while the round was being stored.
    pub(super) fn call_debited(&mut self, held: Admission, rows: CommitResult) {
        self.decide(Admission { debit: Some(rows.map(|rows| debited_round(&rows))), ..held });
    }

    fn decide(&mut self, admission: Admission) {
        let round = admission.round();
        let verdict = stages::run(self, &admission).unwrap_or(Verdict::Admit(round.clone()));
        let id = admission.request.id();
        let AdmissionRequest { kind, tool, arguments, robots, only_stops } = admission.request;
        tracing::debug!(?id, ?tool, ?robots, bytes = arguments.text().len(), ?verdict, "admission");
        match (kind, &verdict) {
            (RequestKind::Step(step), Verdict::Admit(_)) => self.step_admitted(step, only_stops),
            (RequestKind::Step(step), Verdict::Hold(_)) => self.send_token(&step.mission_id),
            (RequestKind::Step(step), Verdict::Refuse(reason)) => {
                if self.missions.get(&step.mission_id).is_some_and(|it| !it.token.cancelled) {
                    self.cancel_as_reins(&step.mission_id, CancelCause::Cancel, reason);
                }
                self.send_token(&step.mission_id);
            }
            (RequestKind::AgentCall { call_id, .. }, Verdict::Admit(_)) => {
                round.iter().for_each(|round| self.round_began(&round.objective_id, &robots));
                self.calls.insert(call_id, round);
                for robot_id in robots.iter().filter(|_| !only_stops) {
                    self.work_started(robot_id, None);
                }
            }
            (RequestKind::AgentCall { .. }, Verdict::Hold(_)) => {}
            // A round that is already on disk stays spent, even though its call never ran.
            (RequestKind::AgentCall { .. }, Verdict::Refuse(_)) => {
                if let Some(Round { objective_id, .. }) = round {
                    self.round_began(&objective_id, &[]);
                    self.round_ended(&objective_id, RoundOutcome::Unfinished);
                }
            }
        }
        self.instruct(Instruction::Verdict { id, verdict });
    }

    /// Ends the round of an admitted call, or withdraws a call that is still held.
    pub(super) fn call_ended(&mut self, call_id: String) {
        match self.calls.remove(&call_id) {
            Some(Some(round)) => self.round_ended(&round.objective_id, RoundOutcome::Unfinished),
            Some(None) => {}
            None => {
                let id = RequestId::AgentCall { call_id };
                for pending in self.pending.values_mut() {
                    if let PendingWork::Call(held) = pending {
                        held.is_withdrawn |= held.request.id() == id;
                    }
                }
            }
        }
    }
}
