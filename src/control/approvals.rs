//! Dispatches that wait for a human, and the answers to them.
//!
//! An approval dispatches nothing itself. It leaves a *grant*, and the source asks again. The grant
//! admits that one request if it has the inputs that were shown, comes in time, and follows no stop.

use std::collections::HashMap;

use hashlink::LruCache;
use indexmap::IndexMap;

use super::{
    Control, MAX_REMEMBERED,
    admission::{AdmissionRequest, HoldReason, RequestId, Verdict},
    source::StopScope,
    tokens::CancelCause,
};
use crate::{
    policy::Dispatch,
    protocol::{
        Accepted, Approval, ApprovalState, Body, Command, Json, Millis, Refusal, RefusalCode,
        Target, TargetKind, denial_words, json, limits, new_id,
    },
};

const MAX_WAITING: usize = 1_000;
const LISTED_STEPS: usize = 20;

#[derive(Debug)]
struct WaitingRequest {
    request: AdmissionRequest,
    approval: Approval,
    began_mono_ms: u64,
    lapses_mono_ms: u64,
    is_paged: bool,
}

#[derive(Debug)]
struct Grant {
    inputs: Json,
    robots: Vec<String>,
    /// The newest event when the approval took effect.
    seq: u64,
    expires_mono_ms: u64,
    rest_of_mission: bool,
    /// The request has come, and has passed on the strength of this grant.
    is_used: bool,
}

#[derive(Debug)]
pub struct Approvals {
    waiting: IndexMap<RequestId, WaitingRequest>,
    grants: HashMap<RequestId, Grant>,
    /// How each recent request ended, for an operator who answers too late.
    ended: LruCache<String, String>,
    /// Something has happened that may rule out a waiting request.
    pub are_in_doubt: bool,
}

impl Default for Approvals {
    fn default() -> Self {
        let (waiting, grants, are_in_doubt) = Default::default();
        Self { waiting, grants, ended: LruCache::new(MAX_REMEMBERED), are_in_doubt }
    }
}

impl Approvals {
    pub fn deadline_mono_ms(&self, console_gone_mono_ms: u64) -> Option<u64> {
        let page = self.waiting.values().any(|it| !it.is_paged).then_some(console_gone_mono_ms);
        self.waiting.values().map(|waiting| waiting.lapses_mono_ms).chain(page).min()
    }

    pub fn is_waiting(&self, id: &RequestId) -> bool {
        self.waiting.contains_key(id)
    }

    pub fn has_grant(&self, id: &RequestId) -> bool {
        self.grants.contains_key(id)
    }

    pub fn revoke_grants(&mut self) {
        self.grants.clear();
    }

    /// The agent's direct calls that wait to go to this robot, or that may still ask again.
    pub fn calls_on(&self, robot_id: &str) -> Vec<RequestId> {
        let waiting = self.waiting.iter().map(|(id, it)| (id, &it.request.robots));
        let all = waiting.chain(self.grants.iter().map(|(id, grant)| (id, &grant.robots)));
        let on_robot = all.filter(|(_, robots)| robots.iter().any(|id| id == robot_id));
        let ids = on_robot.map(|(id, _)| id.clone());
        ids.filter(|id| matches!(id, RequestId::AgentCall { .. })).collect()
    }

    fn find(&self, approval_id: &str) -> Result<&WaitingRequest, Refusal> {
        let found = self.waiting.values().find(|it| it.approval.approval_id == approval_id);
        found.ok_or_else(|| match self.ended.peek(approval_id) {
            Some(how) => RefusalCode::Finished.because(format!("{approval_id} {how}")),
            None => {
                RefusalCode::NotFound.because(format!("this runner has no request {approval_id}"))
            }
        })
    }
}

impl Control {
    /// Makes the request wait for an operator. `cause` says why.
    pub(super) fn ask(&mut self, request: &AdmissionRequest, cause: String) -> Verdict {
        let refuse = |why: &str| Verdict::Refuse(format!("Refused by reins: {why}. Nothing ran."));
        if request.inputs().text().len() > limits::APPROVAL_INPUT_BYTES {
            return refuse("this needs approval, and its inputs are over the limit of 16 KiB");
        }
        if self.approvals.waiting.len() >= MAX_WAITING {
            return refuse("1000 requests are waiting for approval already");
        }
        let timeout_ms = self.enforced.policy.approval_timeout_ms();
        let approval = Approval {
            approval_id: new_id("ap"),
            cause,
            expires_at: self.now.wall_ms + timeout_ms as Millis,
            ..self.describe_request(request)
        };
        if let Some(step) = request.as_step() {
            self.hold_for_approval(&step.mission_id);
        }
        self.emit(Body::ApprovalUpdated(approval.clone().into()));
        let (began_mono_ms, lapses_mono_ms) = (self.now.mono_ms, self.now.mono_ms + timeout_ms);
        let (id, request, is_paged) = (request.id(), request.clone(), false);
        let waiting = WaitingRequest { request, approval, began_mono_ms, lapses_mono_ms, is_paged };
        self.approvals.waiting.insert(id, waiting);
        self.page_unseen_requests();
        Verdict::Hold(HoldReason::Approval)
    }

    /// Pages once for each waiting request, as soon as there is no console to answer it.
    pub(super) fn page_unseen_requests(&mut self) {
        if self.console_gone_mono_ms() > self.now.mono_ms {
            return;
        }
        let unpaged = self.approvals.waiting.values_mut().filter(|it| !it.is_paged).map(|it| {
            it.is_paged = true;
            it.approval.clone()
        });
        for approval in Vec::from_iter(unpaged) {
            let message = format!("asks to {}, and no console is connected", approval.summary);
            self.page(Some(&approval.robot_id), approval.mission_id.as_deref(), message);
        }
    }

    /// The step that would end an earlier step's velocity may now never run, as under a pause.
    fn hold_for_approval(&mut self, mission_id: &str) {
        let Some(running) = self.missions.get_mut(mission_id) else { return };
        running.start_by_mono_ms = None;
        let may_move = |id: &&String| self.robots.get(id).is_some_and(|it| !it.motion.is_empty());
        let moving = running.moved.iter().filter(may_move).cloned().collect();
        self.send_sequence(moving, StopScope::Missions(vec![mission_id.into()]));
    }

    fn describe_request(&self, request: &AdmissionRequest) -> Approval {
        let step = request.as_step();
        let mission = step.and_then(|it| self.missions.get(&it.mission_id)).map(|it| &it.mission);
        let later = mission.zip(step).map(|(plan, it)| plan.steps().iter().skip(it.step_index + 1));
        let mut later = later.into_iter().flatten();
        let mut steps_to_come = Vec::from_iter(later.by_ref().take(LISTED_STEPS).map(|step| {
            let inputs = step.inputs.as_ref().map(Json::value);
            let (capability, inputs) = (Some(&*step.capability), inputs.as_ref());
            let planned = Dispatch { capability, inputs, is_planned: true, ..Dispatch::default() };
            let robot = step.robot_id().map(|id| format!("{id}: ")).unwrap_or_default();
            shortened(robot + &planned.summary())
        }));
        steps_to_come.extend(Some(later.count()).filter(|n| *n > 0).map(|n| format!("{n} more")));
        let objective = || Some(&*self.ledger.budget()?.record.objective);
        let goal = mission.and_then(|it| it.goal().or(it.name())).or_else(objective);
        self.with_dispatch(request, |dispatch| Approval {
            robot_id: shortened(dispatch.robot_id.into()),
            summary: shortened(dispatch.summary()),
            inputs: request.inputs().clone(),
            tool: shortened(request.tool.clone()),
            capability: dispatch.capability.map(|it| shortened(it.into())),
            mission_id: step.map(|it| it.mission_id.clone()),
            step_index: step.map(|it| it.step_index),
            goal: goal.map(|it| shortened(it.into())),
            steps_to_come,
            ..Approval::default()
        })
    }

    /// The targets whose stop outdates an approval of this request, and the robots it would move.
    pub(super) fn approval_targets(
        &self,
        approval_id: &str,
    ) -> Result<(Option<Target>, Vec<String>), Refusal> {
        let WaitingRequest { request, .. } = self.approvals.find(approval_id)?;
        Ok((self.work_target(request), request.robots.clone()))
    }

    fn work_target(&self, request: &AdmissionRequest) -> Option<Target> {
        Some(match request.as_step() {
            Some(step) => Target { kind: TargetKind::Mission, id: step.mission_id.clone() },
            None => {
                Target { kind: TargetKind::Objective, id: self.ledger.budget()?.record.id.clone() }
            }
        })
    }

    /// Refuses an answer that could not work, so that the operator can put it right in time.
    pub(super) fn check_answer(
        &self,
        approval_id: &str,
        rest_of_mission: bool,
        inputs: Option<&Json>,
    ) -> Result<(), Refusal> {
        let WaitingRequest { request, .. } = self.approvals.find(approval_id)?;
        if rest_of_mission && request.as_step().is_none() {
            return Err(RefusalCode::Invalid.because("this is a direct call, and has no mission"));
        }
        let Some(inputs) = inputs else { return Ok(()) };
        if inputs.value()["robot_id"] != request.inputs().value()["robot_id"] {
            let advice = "an edit cannot change `robot_id`: deny this, and say which robot to use";
            return Err(RefusalCode::Invalid.because(advice));
        }
        self.check_edit(request, inputs).map_err(|fault| RefusalCode::Invalid.because(fault))
    }

    pub(super) fn approve(
        &mut self,
        command: &Command,
        approval_id: &str,
        rest_of_mission: bool,
        inputs: Option<&Json>,
    ) {
        let Ok(WaitingRequest { request, .. }) = self.approvals.find(approval_id) else { return };
        let is_new = |inputs: &&Json| !json::is_same(&inputs.value(), &request.inputs().value());
        let (id, edit) = (request.id(), inputs.filter(is_new).cloned());
        let summary = edit.as_ref().map(|inputs| self.summary_of_edit(request, inputs));
        let grant = Grant {
            inputs: edit.as_ref().unwrap_or(request.inputs()).clone(),
            robots: request.robots.clone(),
            seq: self.seq,
            expires_mono_ms: self.now.mono_ms + limits::START_LIFETIME_MS,
            rest_of_mission,
            is_used: false,
        };
        let closed = self.close_approval(&id, ApprovalState::Approved, |approval| {
            (approval.by, approval.rest_of_mission) = (Some(command.by.clone()), rest_of_mission);
            (approval.inputs, approval.edited) = (grant.inputs.clone(), edit.is_some());
            approval.summary = summary.map_or(approval.summary.clone(), shortened);
        });
        self.approvals.grants.insert(id, grant);
        closed.into_iter().for_each(|it| self.give_verdict(it, Verdict::AskAgain(edit.clone())));
    }

    /// Whether an approval covers this very request.
    pub(super) fn use_grant(&mut self, request: &AdmissionRequest) -> bool {
        let Some(grant) = self.approvals.grants.get(&request.id()) else { return false };
        let stopped = self.stopped_since(grant.seq, self.work_target(request), &request.robots);
        let is_as_shown = json::is_same(&grant.inputs.value(), &request.inputs().value());
        let is_valid = is_as_shown
            && grant.robots == request.robots
            && self.now.mono_ms <= grant.expires_mono_ms
            && stopped.is_none()
            && self.fleet_halted_at <= grant.seq;
        self.approvals.grants.entry(request.id()).and_modify(|grant| grant.is_used = is_valid);
        is_valid
    }

    /// A grant serves one request, whatever its verdict.
    pub(super) fn spend_grant(&mut self, id: &RequestId, is_admitted: bool) {
        let Some(grant) = self.approvals.grants.remove(id) else { return };
        if let RequestId::Step { mission_id } = id
            && let Some(running) = self.missions.get_mut(mission_id)
        {
            running.is_approved |= is_admitted && grant.is_used && grant.rest_of_mission;
        }
    }

    pub(super) fn deny(
        &mut self,
        command: &Command,
        approval_id: &str,
    ) -> Result<Accepted, Refusal> {
        let id = self.approvals.find(approval_id)?.request.id();
        let words = denial_words(&command.by, command.reason.as_deref());
        self.refuse_waiting(&id, ApprovalState::Denied, Some(&command.by), words.clone());
        Ok(Accepted { told: Some(words), ..Accepted::changed(true) })
    }

    /// Ends the wait, and gives the agent these words. Returns false if nothing was waiting.
    pub(super) fn refuse_waiting(
        &mut self,
        id: &RequestId,
        state: ApprovalState,
        by: Option<&str>,
        words: String,
    ) -> bool {
        self.approvals.grants.remove(id);
        let closed = self.close_approval(id, state, |approval| {
            (approval.by, approval.reason) = (by.map(String::from), Some(words.clone()));
        });
        let Some(request) = closed else { return false };
        if let (RequestId::Step { mission_id }, Some(by)) = (id, by) {
            self.cancel_mission(mission_id, CancelCause::Steer, by.into(), Some(words.clone()));
        }
        self.give_verdict(request, Verdict::Refuse(words));
        true
    }

    pub(super) fn lapse_approvals(&mut self) {
        let waiting = self.approvals.waiting.iter();
        let due = waiting.filter(|(_, it)| it.lapses_mono_ms <= self.now.mono_ms).map(|(id, it)| {
            let seconds = (it.lapses_mono_ms - it.began_mono_ms) as f64 / 1e3;
            let later = it.request.as_step().filter(|step| step.step_index > 0 || step.attempt > 1);
            let from = later.map(|step| format!(" from step {} on", step.step_index + 1));
            let words = format!(
                "No operator approved this within {seconds} s, so nothing ran{}. You may ask again.",
                from.unwrap_or_default()
            );
            (id.clone(), words)
        });
        for (id, words) in Vec::from_iter(due) {
            self.refuse_waiting(&id, ApprovalState::Lapsed, None, words);
        }
    }

    /// For a request whose source no longer waits for a verdict.
    pub(super) fn withdraw_approval(&mut self, id: &RequestId, cause: &str) {
        self.approvals.grants.remove(id);
        self.close_approval(id, ApprovalState::Withdrawn, |it| it.reason = Some(cause.into()));
    }

    /// Withdraws each waiting request that a stop or a new policy has ruled out.
    pub(super) fn reconsider_approvals(&mut self) {
        while std::mem::take(&mut self.approvals.are_in_doubt) {
            let waiting = self.approvals.waiting.values().map(|waiting| waiting.request.clone());
            for request in Vec::from_iter(waiting) {
                let Some(verdict) = self.reconsider(request.clone()) else { continue };
                let cause = match &verdict {
                    Verdict::Refuse(reason) if reason.is_empty() => "its mission was cancelled",
                    Verdict::Refuse(reason) => reason,
                    _ => "its mission was paused",
                };
                self.withdraw_approval(&request.id(), cause);
                self.give_verdict(request, verdict);
            }
        }
    }

    pub(super) fn recover_approvals(&mut self, unanswered: Vec<Approval>) {
        for approval in unanswered {
            let (state, reason) = (ApprovalState::Withdrawn, Some("the runner died".into()));
            self.emit(Body::ApprovalUpdated(Approval { state, reason, ..approval }.into()));
        }
    }

    fn close_approval(
        &mut self,
        id: &RequestId,
        state: ApprovalState,
        complete: impl FnOnce(&mut Approval),
    ) -> Option<AdmissionRequest> {
        let WaitingRequest { request, mut approval, .. } =
            self.approvals.waiting.shift_remove(id)?;
        approval.state = state;
        complete(&mut approval);
        let by = approval.by.as_deref().unwrap_or_default();
        let how = match state {
            ApprovalState::Approved => format!("was already approved by {by}, and may be running"),
            ApprovalState::Denied => format!("was already denied by {by}"),
            ApprovalState::Lapsed => "has lapsed, and did not run".into(),
            _ => "was withdrawn, and did not run".into(),
        };
        self.approvals.ended.insert(approval.approval_id.clone(), how);
        self.emit(Body::ApprovalUpdated(approval.into()));
        Some(request)
    }
}

fn shortened(mut text: String) -> String {
    if json::shorten_text(&mut text, limits::ID_BYTES) {
        text.push('…');
    }
    text
}
