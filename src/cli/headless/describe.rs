//! Describes missions, objectives, robots and events, as text and as JSON for scripts.

use serde::Serialize;
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

use super::output::brief;
use crate::{
    clock::Now,
    fleet::{
        Health, LogEntry, MissionRun, ObjectiveView, Plan, Readings, RobotView, RunnerView,
        StepState,
        words::{self, because},
    },
    protocol::{Body, Millis, Movement, Objective, PlanPayload, StepStatus, TranscriptEntry},
};

#[skip_serializing_none]
#[derive(Serialize)]
pub struct MissionSummary<'a> {
    mission_id: &'a str,
    runner: &'a str,
    name: Option<&'a str>,
    status: &'static str,
    may_be_moving: bool,
    robots: Vec<&'a str>,
    /// The number of the step reached, counted from 1.
    step: usize,
    steps_total: usize,
    started_at: Millis,
    ended_at: Option<Millis>,
    error: Option<String>,
    reason: Option<&'a str>,
    by: Option<&'a str>,
    objective_id: Option<&'a str>,
    round: Option<u64>,
    rerun_of: Option<&'a str>,
    /// This field and those after it are set only for a plan from another system's log.
    emitter: Option<&'a str>,
    goal_id: Option<&'a str>,
    tool_calls: Option<u64>,
    flags: Option<Vec<String>>,
}

pub fn mission_summary<'a>(runner: &'a RunnerView, mission: &'a MissionRun) -> MissionSummary<'a> {
    let (start, plan) = (mission.start(), mission.as_plan());
    MissionSummary {
        mission_id: &mission.id,
        runner: &runner.name,
        name: Some(mission.title()).filter(|&title| title != &*mission.id),
        status: runner.status(mission).word(),
        may_be_moving: runner.may_be_moving(mission)
            || plan.is_none() && mission.current_step().state() == StepState::Running,
        robots: mission.robots().filter(|_| plan.is_none()).collect(),
        step: step_reached(mission),
        steps_total: mission.step_count(),
        started_at: mission.started_at,
        ended_at: mission.ended_at(),
        error: mission.failure(),
        reason: mission.stop_reason(),
        by: start.and_then(|start| start.by.as_deref()),
        objective_id: start.and_then(|start| start.objective_id.as_deref()),
        round: start.and_then(|start| start.round),
        rerun_of: start.and_then(|start| start.rerun_of.as_deref()),
        emitter: plan.map(Plan::emitter),
        goal_id: plan.and_then(Plan::goal_id),
        tool_calls: plan.map(Plan::tool_calls),
        flags: plan.map(Plan::flags),
    }
}

/// The number, counted from 1, of the last step that was tried or paused before. 0 if none.
pub fn step_reached(mission: &MissionRun) -> usize {
    let tried = mission.steps().rfind(|step| {
        step.attempt_number() > 0
            || matches!(step.state(), StepState::Held | StepState::Ok | StepState::Failed)
    });
    tried.map_or(0, |step| step.index + 1)
}

#[derive(Serialize)]
pub struct ObjectiveSummary<'a> {
    #[serde(flatten)]
    objective: &'a Objective,
    runners: Vec<&'a str>,
}

pub fn objective_summary<'a>(view: &ObjectiveView<'a>) -> ObjectiveSummary<'a> {
    let runners = view.runners().map(|runner| &*runner.name).collect();
    ObjectiveSummary { objective: view.record(), runners }
}

pub fn objective_state(view: &ObjectiveView) -> String {
    let Objective { rounds_started, max_rounds, .. } = view.record();
    format!("{}, round {rounds_started}/{max_rounds}", view.phase_words())
}

pub fn robot_summary(robot: &RobotView) -> Value {
    json!({
        "robot_id": robot.id,
        "runners": robot.runners().map(|runner| &*runner.name).collect::<Vec<_>>(),
        "halted": robot.halt(),
        "link": robot.record().and_then(|record| record.link),
        "motion": robot.motion(),
        "missions": robot.live_missions().iter().map(|(_, m)| &*m.id).collect::<Vec<_>>(),
        "movement": robot.movement(),
        "goals": robot.goals(),
        "stop": robot.link_stop(),
        "moving_while_halted": robot.records().any(|(runner, it)| !runner.has_exited() && it.is_moving_while_halted()),
        "own_link": robot.records().find_map(|(_, record)| record.own_link.as_ref()),
        "caveat": robot.caveat(),
        "telemetry": robot.readings().map(telemetry_with_ages),
    })
}

/// Telemetry as JSON. Each reading gets an `age_ms`, because its `at` is by the runner's clock,
/// which a script cannot compare with its own.
fn telemetry_with_ages(readings: Readings) -> Value {
    let mut telemetry = json!(readings.telemetry);
    for part in telemetry.as_object_mut().into_iter().flat_map(|parts| parts.values_mut()) {
        part["age_ms"] = part["at"].as_i64().map(|at| readings.age_ms(at)).into();
    }
    telemetry
}

pub fn runner_state(runner: &RunnerView, now: Now) -> &'static str {
    match runner.health(now) {
        Health::Exited => "exited",
        Health::Connecting => "unreachable",
        Health::Stale { .. } => "stale",
        _ if runner.is_unsupervised() => "not_supervised",
        Health::Behind { .. } => "behind",
        Health::Live => "live",
    }
}

/// Like [`event`], but starts with the id of the event's mission if it has one.
pub fn event_line(runner: &RunnerView, body: &Body) -> String {
    body.mission_id().map(|id| format!("{id} ")).unwrap_or_default() + &event(runner, body)
}

/// Describes an event in one line. Apply the event to `runner` first, which supplies step names.
pub fn event(runner: &RunnerView, body: &Body) -> String {
    let mission = body.mission_id().and_then(|id| runner.record.mission(id));
    let step = |index: usize| match mission.map(|mission| mission.step(index)) {
        Some(step) => format!("{} ({})", step.name(), step.capability()),
        None => format!("step {}", index.saturating_add(1)),
    };
    let logged = |entry: LogEntry| entry.line().text;
    match body {
        Body::MissionStarted(start) => {
            let by = start.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            format!("started{by}{}", because(start.mission.name().or(start.mission.goal())))
        }
        Body::StepStarted(start) => {
            let (robot, inputs) = (&start.robot_id, brief(start.inputs.text()));
            let on = if robot.is_empty() { String::new() } else { format!(" on {robot}") };
            format!("{} try {}{on}: {inputs}", step(start.step_index), start.attempt)
        }
        Body::AttemptFailed(failed) => {
            let (error, wait) = (brief(&failed.error), words::duration(failed.retry_in_ms));
            let step = step(failed.step_index);
            format!("{step} try {} failed: {error}; again in {wait}", failed.attempt)
        }
        Body::Transcript(transcript) => {
            let TranscriptEntry { step_index, result, .. } = &transcript.entry;
            let (step, took) = (step(*step_index), words::duration(result.duration_ms));
            match result.status {
                StepStatus::Ok => format!("{step} ok in {took}"),
                StepStatus::Error => format!("{step} failed{}", because(result.error.as_deref())),
                StepStatus::Skipped => format!("{step} skipped"),
                StepStatus::Cancelled => format!("{step} cancelled"),
                StepStatus::Paused => format!("paused before {step}"),
            }
        }
        Body::ControlChanged(control) => {
            let asked = match (control.token.cancelled, control.token.paused) {
                (true, _) => "cancel",
                (_, true) => "pause",
                _ => "resume",
            };
            let by = control.by.as_ref().map(|by| format!(" from {by}")).unwrap_or_default();
            format!("{asked} accepted{by}{}", because(control.token.reason.as_deref()))
        }
        Body::MissionFinished(finished) => {
            let ended = mission.map_or("", |mission| mission.status().word());
            format!("ended {ended} after {}", words::duration(finished.result.duration_ms))
        }
        Body::MissionLost(lost) => format!("lost, outcome unknown: {}", lost.reason),
        Body::RobotUpdated(robot) => {
            let halted = robot
                .halted
                .as_ref()
                .map(|halt| format!("halted by {}{}", halt.signature(), words::locks(halt)));
            let link = robot.link.map(|link| format!("link {link:?}").to_lowercase());
            let motion = match robot.motion.join(", ") {
                _ if let Some(known @ (Movement::Still | Movement::Moving)) = robot.movement => {
                    known.word().into()
                }
                names if names.is_empty() => "no active goal or velocity".into(),
                names => format!("may be moving ({names})"),
            };
            let facts: Vec<_> = halted.into_iter().chain(link).chain([motion]).collect();
            format!("{}: {}", robot.robot_id, facts.join("; "))
        }
        Body::ObjectiveUpdated(updated) => {
            let Objective { id, phase, rounds_started, max_rounds, .. } = &updated.objective;
            let block = updated.objective.blocked_reason.as_ref().map(|block| &*block.message);
            let phase = format!("{phase:?}").to_lowercase();
            format!("{id} {phase}, round {rounds_started}/{max_rounds}{}", because(block))
        }
        Body::Agent(agent) => {
            format!("agent {}{}", agent.event.kind, because(agent.event.content.as_deref()))
        }
        Body::CapabilitiesListed(listed) => format!("capabilities: {}", listed.capabilities.len()),
        Body::Notice(notice) if notice.mission_id.is_some() => notice.message.clone(),
        Body::Notice(notice) => logged(LogEntry::Notice(notice.clone())),
        Body::CommandLogged(command) => logged(LogEntry::Command(command.clone())),
        Body::StopSent(stop) => logged(LogEntry::Stop(stop.clone())),
        Body::RunnerUpdated(updated) => logged(LogEntry::Runner(updated.clone())),
        Body::ApprovalUpdated(approval) => format!("{} {}", approval.approval_id, approval.line()),
        Body::PolicyUpdated(updated) => logged(LogEntry::Policy(updated.clone())),
        Body::Unreadable { kind, cause } => format!("unreadable `{kind}` event: {cause}"),
        other => match other.plan() {
            Some(plan) => {
                format!("{} {}{}", plan.payload.plan_id, other.kind(), plan_details(&plan.payload))
            }
            None => other.kind().into(),
        },
    }
}

fn plan_details(payload: &PlanPayload) -> String {
    let PlanPayload { title, description, error, reason, task_id, .. } = payload;
    let step = payload.ordinal.map(|ordinal| format!(" #{}", ordinal.saturating_add(1)));
    let said = [title, description, error, reason, task_id].into_iter().find_map(Option::as_deref);
    step.unwrap_or_default() + &because(said)
}
