//! Admission decides whether a mission's step, or an agent's call, may go to a robot.
//!
//! A source sends an [`AdmissionRequest`] before each attempt at a mission's step, and before each
//! acting call by an agent. It dispatches only on [`Verdict::Admit`], so silence moves nothing.
//! The rules are the list in [`stages`]: add a new rule there.

mod stages;

use serde_json::Value;

use super::{
    CommitResult, Control, PendingWork,
    objective::RoundOutcome,
    rounds::debited_round,
    source::{Instruction, Round},
    tokens::CancelCause,
};
use crate::{
    policy::ToolKind,
    protocol::{Json, Refusal, StepStarted},
};

#[derive(Clone, Debug)]
pub struct AdmissionRequest {
    pub kind: RequestKind,
    pub tool: String,
    /// Exactly what the tool would receive. A step's templates are resolved. A `run_mission` call
    /// has the raw mission under `mission`, and its steps are admitted later, one by one.
    pub arguments: Json,
    /// The robots that the tool would really move. An empty or unknown id could mean any robot.
    pub robots: Vec<String>,
    pub tool_kind: ToolKind,
    /// The source knows that the call sets a velocity, whatever its arguments are called.
    pub sets_velocity: bool,
}

#[derive(Clone, Debug)]
pub enum RequestKind {
    /// One attempt at a step of a running mission. An empty `robot_id` means the default robot.
    Step(StepStarted),
    AgentCall {
        call_id: String,
        session_id: String,
        purpose: CallPurpose,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum CallPurpose {
    /// The call goes to a robot itself.
    #[default]
    Direct,
    /// A message that only the hook or the relay saw. One tool call may send several of these,
    /// so they cost no round.
    Message,
    /// A message that an admitted call sends through the relay. That call has been counted and
    /// approved, so only halts and the policy's limits apply.
    PartOfCall,
    StartsMission,
    /// The call would resume the mission with this id.
    Resumes(String),
}

/// Names the request that a verdict answers. A mission asks about one attempt at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RequestId {
    Step { mission_id: String },
    AgentCall { call_id: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Dispatch now. An agent's call gets the round that was spent on it, if there is a budget.
    Admit(Option<Round>),
    Hold(HoldReason),
    /// An operator has approved the request, perhaps with these inputs in place of its own. The
    /// source asks again, so that an approval can never reach it late, or after a stop.
    AskAgain(Option<Json>),
    /// Do not dispatch. Refusing a step also cancels its mission.
    Refuse(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HoldReason {
    /// The step's mission is paused. The source asks again once the mission is resumed.
    Paused,
    /// The call's round is being stored. Another verdict follows, and the source need not ask.
    Debit,
    /// The request waits for an operator. Another verdict follows, and the source need not ask.
    Approval,
}

/// A request, and what has happened to it while it was held.
#[derive(Clone, Debug)]
pub struct Admission {
    request: AdmissionRequest,
    /// What the store said about spending a round on the call, once it has answered.
    debit: Option<Result<Option<Round>, Refusal>>,
    is_withdrawn: bool,
}

/// An agent's call that was admitted, and has not ended.
#[derive(Debug)]
pub struct OpenCall {
    pub round: Option<Round>,
    pub tool: String,
    pub robots: Vec<String>,
    pub is_direct: bool,
    /// Its agent has stopped waiting for it.
    pub is_abandoned: bool,
}

impl AdmissionRequest {
    pub fn step(step: StepStarted, tool: String, arguments: Json, tool_kind: ToolKind) -> Self {
        let (robots, kind) = (vec![step.robot_id.to_string()], RequestKind::Step(step));
        Self { kind, tool, arguments, robots, tool_kind, sets_velocity: false }
    }

    pub fn call(kind: RequestKind, tool: &str, arguments: &Value, robots: Vec<String>) -> Self {
        let (tool, arguments) = (tool.into(), Json::of(arguments));
        Self { kind, tool, arguments, robots, tool_kind: ToolKind::Acts, sets_velocity: false }
    }

    pub fn id(&self) -> RequestId {
        match &self.kind {
            RequestKind::Step(step) => RequestId::Step { mission_id: step.mission_id.clone() },
            RequestKind::AgentCall { call_id, .. } => {
                RequestId::AgentCall { call_id: call_id.clone() }
            }
        }
    }

    pub fn as_step(&self) -> Option<&StepStarted> {
        match &self.kind {
            RequestKind::Step(step) => Some(step),
            RequestKind::AgentCall { .. } => None,
        }
    }

    /// Returns `None` for a step.
    pub fn purpose(&self) -> Option<&CallPurpose> {
        match &self.kind {
            RequestKind::Step(_) => None,
            RequestKind::AgentCall { purpose, .. } => Some(purpose),
        }
    }

    /// False for a call that only starts or resumes a mission, whose steps will ask for themselves.
    pub fn reaches_a_robot(&self) -> bool {
        !matches!(self.purpose(), Some(CallPurpose::StartsMission | CallPurpose::Resumes(_)))
    }

    /// What an operator sees and may edit: a step's inputs, or a call's arguments.
    pub fn inputs(&self) -> &Json {
        self.as_step().map_or(&self.arguments, |step| &step.inputs)
    }
}

impl Verdict {
    /// Whether the source may dispatch, or `None` if it must wait for another verdict.
    pub fn is_admitted(&self) -> Option<bool> {
        let is_held = matches!(self, Self::Hold(HoldReason::Debit | HoldReason::Approval));
        (!is_held).then_some(matches!(self, Self::Admit(_)))
    }

    /// The inputs that the source must use from now on, if an operator has edited them.
    pub fn into_edit(self) -> Option<Json> {
        match self {
            Self::AskAgain(inputs) => inputs,
            _ => None,
        }
    }
}

impl Admission {
    fn new(request: AdmissionRequest) -> Self {
        Self { request, debit: None, is_withdrawn: false }
    }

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
        self.count_call(&request);
        self.decide(Admission::new(request));
    }

    /// Runs every stage again, because a stop may have arrived while the round was being stored.
    pub(super) fn call_debited(&mut self, held: Admission, rows: CommitResult) {
        self.decide(Admission { debit: Some(rows.map(|rows| debited_round(&rows))), ..held });
    }

    /// Returns the verdict of a request that waits for approval, if it can no longer go ahead.
    pub(super) fn reconsider(&mut self, request: AdmissionRequest) -> Option<Verdict> {
        let verdict = stages::run(self, &Admission::new(request));
        verdict.filter(|verdict| *verdict != Verdict::Hold(HoldReason::Approval))
    }

    fn decide(&mut self, admission: Admission) {
        let round = admission.round();
        let verdict = stages::run(self, &admission).unwrap_or(Verdict::Admit(round.clone()));
        // A round that is already on disk stays spent, even though its call never ran.
        if let (Some(Round { objective_id, .. }), Verdict::Refuse(_)) = (round, &verdict) {
            self.round_began(&objective_id, &[]);
            self.round_ended(&objective_id, RoundOutcome::Unfinished);
        }
        self.give_verdict(admission.request, verdict);
    }

    pub(super) fn give_verdict(&mut self, request: AdmissionRequest, verdict: Verdict) {
        let (id, is_direct) = (request.id(), request.reaches_a_robot());
        let AdmissionRequest { kind, tool, arguments, robots, tool_kind, .. } = request;
        tracing::debug!(?id, ?tool, ?robots, bytes = arguments.text().len(), ?verdict, "admission");
        let is_admitted = matches!(verdict, Verdict::Admit(_));
        if !matches!(verdict, Verdict::AskAgain(_) | Verdict::Hold(HoldReason::Debit)) {
            self.spend_grant(&id, is_admitted);
        }
        match (kind, &verdict) {
            (RequestKind::Step(step), Verdict::Admit(_)) => self.step_admitted(step, tool_kind),
            (RequestKind::Step(step), Verdict::Hold(HoldReason::Paused)) => {
                self.send_token(&step.mission_id)
            }
            (RequestKind::Step(step), Verdict::Refuse(reason)) => {
                if self.missions.get(&step.mission_id).is_some_and(|it| !it.token.cancelled) {
                    self.cancel_as_reins(&step.mission_id, CancelCause::Refusal, reason);
                }
                self.send_token(&step.mission_id);
            }
            (RequestKind::AgentCall { call_id, purpose, .. }, Verdict::Admit(round))
                if tool_kind != ToolKind::Reads && purpose != CallPurpose::PartOfCall =>
            {
                round.iter().for_each(|round| self.round_began(&round.objective_id, &robots));
                for robot_id in robots.iter().filter(|_| tool_kind == ToolKind::Acts) {
                    self.work_started(robot_id, None);
                }
                let call =
                    OpenCall { round: round.clone(), tool, robots, is_direct, is_abandoned: false };
                self.calls.insert(call_id, call);
            }
            _ => {}
        }
        self.instruct(Instruction::Verdict { id: id.clone(), verdict });
        if let (RequestId::Step { mission_id }, true) = (id, is_admitted) {
            self.end_single_step(&mission_id);
        }
    }

    /// Ends the round of an admitted call, or withdraws a call that is still held.
    pub(super) fn call_ended(&mut self, call_id: String, outcome: Option<Result<(), String>>) {
        let Some(call) = self.calls.remove(&call_id) else {
            let id = RequestId::AgentCall { call_id };
            for pending in self.pending.values_mut() {
                if let PendingWork::Call(held) = pending {
                    held.is_withdrawn |= held.request.id() == id;
                }
            }
            return self.withdraw_approval(&id, "its agent gave it up");
        };
        if let Some(round) = call.round {
            self.round_ended(&round.objective_id, RoundOutcome::Unfinished);
        }
        if let Some((robot_id, outcome)) = call.robots.first().zip(outcome) {
            self.count_outcome(robot_id, &call.tool, outcome.err());
        }
    }
}
