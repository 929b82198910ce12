//! The rules of admission, as a list of stages. To add a rule, write a function and list it.

use super::{Admission, CallPurpose, HoldReason, RequestKind, Verdict};
use crate::{
    control::{
        Control, MAX_PENDING, PendingWork,
        ledger::LedgerWrite,
        objective::{Denied, check_round},
        stops::describe_stop,
        tokens::CancelCause,
    },
    policy::ToolKind,
    protocol::{Halt, RefusalCode, Turn},
};

/// A stage returns `None` to let the request go on to the next stage.
type AdmissionStage = fn(&mut Control, &Admission) -> Option<Verdict>;

/// The first stage that gives a verdict decides, and a request that passes them all is admitted.
/// A held request starts again from the top, so it always meets the newest halts and pauses.
/// Keep `debit_round` last, so that a call which another stage refuses costs no round.
const STAGES: &[AdmissionStage] = &[
    check_runner,
    check_halts,
    check_pauses,
    check_expiry,
    check_mission_token,
    check_budget,
    check_steering,
    check_policy_and_approval,
    debit_round,
];

const PAUSED: Verdict = Verdict::Hold(HoldReason::Paused);

pub(super) fn run(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let request = &admission.request;
    match (request.tool_kind, &request.kind) {
        // No rule may delay a stop, but a paused or cancelled mission still runs no further step.
        (ToolKind::Stops, _) => check_mission_token(control, admission),
        // An agent may look at a robot that it may not move.
        (ToolKind::Reads, RequestKind::AgentCall { .. }) => {
            control.judge(request).err().map(Verdict::Refuse)
        }
        (_, RequestKind::AgentCall { purpose: CallPurpose::PartOfCall, .. }) => {
            let refusal = check_runner(control, admission);
            let refusal = refusal.or_else(|| check_halts(control, admission));
            refusal.or_else(|| control.judge(request).err().map(Verdict::Refuse))
        }
        _ => STAGES.iter().find_map(|stage| stage(control, admission)),
    }
}

fn refuse_until_a_human_acts(cause: &str, remedy: &str) -> Option<Verdict> {
    Some(Verdict::Refuse(format!(
        "Refused by reins: {cause}. A human operator must {remedy} before you can continue. Do not retry; tell the user."
    )))
}

/// Refuses a call that its agent has given up, or that the runner cannot take on.
fn check_runner(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let RequestKind::AgentCall { .. } = admission.request.kind else { return None };
    if admission.is_withdrawn {
        return Some(Verdict::Refuse("The call was withdrawn.".into()));
    }
    if let Some(cause) = control.unavailable_reason() {
        return refuse_until_a_human_acts(cause, "start it again");
    }
    let refusal = format!("Refused by reins: {MAX_PENDING} calls are unfinished. Wait for them.");
    (control.pending.len() + control.calls.len() >= MAX_PENDING).then_some(Verdict::Refuse(refusal))
}

/// Refuses all work on a halted robot.
fn check_halts(control: &mut Control, Admission { request, .. }: &Admission) -> Option<Verdict> {
    let (robot_id, cause) =
        request.robots.iter().find_map(|id| Some((id, control.halt_reason(id)?)))?;
    let RequestKind::Step(step) = &request.kind else {
        return refuse_until_a_human_acts(&cause, "release it");
    };
    if control.cancel_as_reins(&step.mission_id, CancelCause::Halt(robot_id.clone()), &cause) {
        control.stop_mission_motion(&step.mission_id);
    }
    Some(Verdict::Refuse(cause))
}

/// While an operator has a mission paused, the agent may neither resume it nor use its robots.
/// The agent's calls are refused, and its other missions are paused too.
fn check_pauses(control: &mut Control, Admission { request, .. }: &Admission) -> Option<Verdict> {
    let resumed = match &request.kind {
        RequestKind::AgentCall { purpose: CallPurpose::Resumes(id), .. } => Some(id),
        RequestKind::AgentCall { .. } => None,
        RequestKind::Step(step) => {
            control.missions.get(&step.mission_id).filter(|it| it.by_agent && !it.token.paused)?;
            None
        }
    };
    let (paused_id, Halt { by, reason, .. }) =
        control.missions.iter().find_map(|(id, running)| {
            let pause = running.operator_pause.as_ref()?;
            let may_share = |id: &String| !control.robots.has(id) || running.robots.contains(id);
            (resumed == Some(id) || request.robots.iter().any(may_share))
                .then(|| (id, pause.clone()))
        })?;
    let RequestKind::Step(step) = &request.kind else {
        let pause = describe_stop("paused", &by, reason.as_deref());
        let cause = format!("mission {paused_id} was {pause}");
        return refuse_until_a_human_acts(&cause, "resume or cancel it");
    };
    let reason = Some(format!("{paused_id} is paused on {}", step.robot_id));
    control.pause_mission(&step.mission_id, Halt::new(by, reason)).then_some(PAUSED)
}

/// The source may have been frozen since an operator ran or resumed the mission. If the first step
/// after that command comes too late, a run is cancelled and a resume is paused again.
fn check_expiry(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let RequestKind::Step(step) = &admission.request.kind else { return None };
    let running = control.missions.get(&step.mission_id)?;
    let is_late = control.now.mono_ms > running.start_by_mono_ms?;
    if !is_late || running.token.paused || running.token.cancelled {
        return None;
    }
    let reason = "its start expired before it could reach the robot";
    let verdict = if running.was_resumed {
        let pause = Halt::new("reins", Some(reason.into()));
        control.pause_mission(&step.mission_id, pause);
        PAUSED
    } else {
        control.cancel_as_reins(&step.mission_id, CancelCause::Cancel, reason);
        Verdict::Refuse(reason.into())
    };
    control.warn_of_step(&step.mission_id, None, reason.into());
    Some(verdict)
}

/// Refuses the steps of a cancelled or unknown mission, and holds those of a paused one.
fn check_mission_token(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let RequestKind::Step(step) = &admission.request.kind else { return None };
    let (token, _) = control.token_of(&step.mission_id);
    if token.cancelled {
        return Some(Verdict::Refuse(token.reason.unwrap_or_default()));
    }
    token.paused.then_some(PAUSED)
}

/// Refuses a call when the agent's objective is paused or blocked, or has no round left.
fn check_budget(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    admission.request.purpose().filter(|purpose| **purpose != CallPurpose::Message)?;
    let mut record = control.ledger.budget()?.record.clone();
    // This call's own round may have been the last one, and must not count against it.
    if admission.round().is_some() {
        record.rounds_started = record.rounds_started.min(record.max_rounds - 1);
    }
    let denied = check_round(&record).err()?;
    let cause = format!("the objective \"{}\" cannot go on: {denied}", record.objective);
    let is_spent = matches!(denied, Denied::Exhausted(_));
    refuse_until_a_human_acts(&cause, if is_spent { "raise the budget" } else { "resume it" })
}

/// If an operator steered the agent while it had no call open, its next call is told instead.
fn check_steering(control: &mut Control, Admission { request, .. }: &Admission) -> Option<Verdict> {
    request.purpose()?;
    request.robots.iter().find_map(|id| control.unheard.remove(id)).map(Verdict::Refuse)
}

/// Refuses what the policy forbids, and holds what needs a human's approval.
fn check_policy_and_approval(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let request = &admission.request;
    let asking_rule = match control.judge(request) {
        Ok(asking_rule) => asking_rule,
        Err(words) => return Some(Verdict::Refuse(words)),
    };
    // Only an answer lets a waiting request go ahead, even if it would no longer have to ask.
    if control.approvals.is_waiting(&request.id()) {
        return Some(Verdict::Hold(HoldReason::Approval));
    }
    let running = request.as_step().and_then(|step| control.missions.get(&step.mission_id));
    let is_abandoned = running.is_some_and(|it| it.is_abandoned);
    let is_exempt = running.is_some_and(|it| it.is_approved)
        || request.tool_kind != ToolKind::Acts
        || !request.reaches_a_robot();
    if is_exempt || control.use_grant(request) {
        return None;
    }
    let cause = asking_rule.or_else(|| control.standing_reason_to_ask(request))?;
    Some(if is_abandoned {
        Verdict::Refuse("it needs approval, and its agent has stopped waiting for it".into())
    } else if admission.debit.is_some() {
        Verdict::Refuse("Refused by reins: this now needs approval. Nothing ran; ask again.".into())
    } else {
        control.ask(request, cause)
    })
}

/// Holds a call until its round is on disk, so that no crash can hand the round out twice.
fn debit_round(control: &mut Control, admission: &Admission) -> Option<Verdict> {
    let RequestKind::AgentCall { call_id, session_id, purpose } = &admission.request.kind else {
        return None;
    };
    if *purpose == CallPurpose::Message {
        return None;
    }
    let has_budget = control.ledger.budget().is_some();
    let failure = match &admission.debit {
        // The store is asked even if no budget is known here, because another runner of the same
        // name may just have been given one.
        None => {
            let turn = Turn { session_id: session_id.clone(), turn_id: call_id.clone() };
            let held = PendingWork::Call(Box::new(admission.clone()));
            control.commit_then(Some(LedgerWrite::DebitAgent(turn)), held);
            return Some(Verdict::Hold(HoldReason::Debit));
        }
        Some(Err(refusal)) if has_budget || refusal.code != RefusalCode::Storage => refusal.clone(),
        Some(Ok(None)) if has_budget => RefusalCode::Storage.because("the budget is not on disk"),
        Some(_) => return None,
    };
    let cause = format!("the round could not be recorded: {failure}");
    refuse_until_a_human_acts(&cause, "put that right")
}
