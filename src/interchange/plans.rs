//! Exports missions and plans as JSON Lines of plan events for motebit, an outside planner. The
//! events are written in an order that motebit's plan lifecycle allows.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    io::{self, Write},
};

use serde::{Deserialize, Serialize};

use crate::{
    fleet::{MissionRun, RunnerRecord, StepState, StepView, WorkStatus},
    protocol::{Json, Millis, PlanPayload, PlanStage},
    recording::{
        Recording,
        spool::{self, Spool},
    },
};

#[derive(Serialize, Deserialize)]
struct Envelope {
    /// This id is the same in every export, so that a receiver can drop events it already has.
    event_id: String,
    motebit_id: String,
    timestamp: Millis,
    event_type: String,
    payload: Json,
    version_clock: u64,
    tombstoned: bool,
}

type TimedStage = (Millis, PlanStage, PlanPayload);

/// Returns how many missions and plans it wrote. It holds only one of them in memory at a time.
pub fn write(out: &mut dyn Write, recording: &mut Recording) -> io::Result<usize> {
    let (mut spool, mut order, mut count) = (Spool::default(), Vec::new(), 0);
    for same_id in by_work(recording)?.chunk_by(|one, other| one.id_hash == other.id_hash) {
        let mut written = HashSet::new();
        for own in same_id.chunk_by(|one, other| one.runner == other.runner) {
            let (mut record, mut runner) = (RunnerRecord::default(), Default::default());
            for key in own {
                let (name, event) = recording.event(key.position as usize)?;
                record.apply(event, true);
                runner = name;
            }
            for run in record.missions() {
                let first_robot = run.step(0).robot();
                let emitter = if first_robot.is_empty() { &*runner } else { &*first_robot };
                // One runner can be recorded under two names, so skip a mission already written.
                if !written.insert((emitter.to_owned(), run.id.clone())) {
                    continue;
                }
                for envelope in lifecycle(run).into_iter().map(|stage| wrap(run, emitter, stage)) {
                    let place = spool.push(&Json::of(&envelope))?;
                    let key = (envelope.timestamp, own[0].runner, own[0].position, place);
                    spool::push_key(&mut order, key)?;
                }
            }
        }
        count += written.len();
    }
    order.sort_unstable();
    let (mut spool, mut clocks) = (spool.into_reader()?, HashMap::<String, u64>::new());
    for (.., place) in order {
        let envelope: Envelope = spool.read(place)?.read()?;
        let clock = clocks.entry(envelope.motebit_id.clone()).or_default();
        *clock += 1;
        super::write_line(out, &Envelope { version_clock: *clock, ..envelope })?;
    }
    Ok(count)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WorkKey {
    /// Two ids with the same hash are only folded together, and still come out as two.
    id_hash: u64,
    runner: u32,
    position: u32,
}

/// Lists the events of missions and plans, with each one's together.
fn by_work(recording: &mut Recording) -> io::Result<Vec<WorkKey>> {
    let (hasher, mut keys) = (RandomState::new(), Vec::new());
    for position in 0..recording.len() {
        if let Some(id) = recording.event(position)?.1.body.work_id() {
            let (id_hash, runner) = (hasher.hash_one(id), recording.runner_rank(position) as u32);
            spool::push_key(&mut keys, WorkKey { id_hash, runner, position: position as u32 })?;
        }
    }
    keys.sort_unstable();
    Ok(keys)
}

fn wrap(run: &MissionRun, emitter: &str, (timestamp, stage, payload): TimedStage) -> Envelope {
    let objective = || run.start()?.objective_id.as_deref();
    let goal_id =
        run.as_plan().and_then(|plan| plan.goal_id()).or_else(objective).map(String::from);
    let step = payload.ordinal.map(|ordinal| format!(":{ordinal}")).unwrap_or_default();
    Envelope {
        event_id: format!("{}:{}{step}", run.id, stage.name()),
        motebit_id: emitter.into(),
        timestamp,
        event_type: stage.name().into(),
        payload: Json::of(&PlanPayload { plan_id: run.id.to_string(), goal_id, ..payload }),
        version_clock: 0,
        tombstoned: false,
    }
}

/// Lists a run's events. Readers sort by time, so times are raised where a clock jumped back.
fn lifecycle(run: &MissionRun) -> Vec<TimedStage> {
    let (title, total_steps) = (Some(run.title().into()), Some(run.step_count()));
    let created = PlanPayload { title, total_steps, ..PlanPayload::default() };
    let mut stages = vec![(run.started_at, PlanStage::Created, created)];
    let mut latest = run.started_at;
    for step in run.steps() {
        // A mission's steps run one after another, but a plan's steps may overlap.
        let mut floor = if run.as_plan().is_some() { run.started_at } else { latest };
        for (at, stage, payload) in step_stages(run, step).unwrap_or_default() {
            floor = floor.max(at);
            stages.push((floor, stage, payload));
        }
        latest = latest.max(floor);
    }
    let failed = |reason| (PlanStage::Failed, Some(reason));
    let (stage, reason) = match (run.status(), run.failure().unwrap_or_default()) {
        (WorkStatus::Ok, _) => (PlanStage::Completed, None),
        (WorkStatus::Failed, why) => failed(if why.is_empty() { "failed".into() } else { why }),
        (WorkStatus::Cancelled, _) => failed(cancellation(run)),
        (WorkStatus::Lost, why) => failed(format!("lost, outcome unknown: {why}")),
        _ => return stages,
    };
    let ended_at = run.ended_at().unwrap_or(latest).max(latest);
    stages.push((ended_at, stage, PlanPayload { reason, ..PlanPayload::default() }));
    stages
}

fn cancellation(run: &MissionRun) -> String {
    run.stop_reason().map_or("cancelled".into(), |reason| format!("cancelled: {reason}"))
}

/// Lists a step's events. Returns `None` if it never began, as motebit has no event for a skip.
fn step_stages(run: &MissionRun, step: StepView) -> Option<Vec<TimedStage>> {
    let (attempts, planned) = (step.attempts(), step.of_plan());
    let (started_at, last) = (attempts.first()?.started_at, attempts.last()?);
    // A mission's step ids may repeat or be missing, so make an id from the step's index.
    let step_id = planned.and_then(|planned| planned.step_id()).map(String::from);
    let base = PlanPayload {
        step_id: step_id.or_else(|| Some(format!("{}-{}", run.id, step.index))),
        ordinal: Some(step.index),
        ..PlanPayload::default()
    };
    let description = match (step.capability(), step.robot()) {
        ("", _) => step.name().into(),
        (capability, robot) if robot.is_empty() => format!("{}: {capability}", step.name()),
        (capability, robot) => format!("{}: {capability} on {robot}", step.name()),
    };
    let started = PlanPayload { description: Some(description), ..base.clone() };
    let mut stages = vec![(started_at, PlanStage::StepStarted, started)];
    let task_id = planned.and_then(|planned| planned.task_id()).map(String::from);
    let base = PlanPayload { task_id, ..base };
    if let Some(planned) = planned.filter(|_| base.task_id.is_some()) {
        let routing_choice = planned.routing_choice().map(|choice| Json::of(&choice.value()));
        let delegated = PlanPayload { routing_choice, ..base.clone() };
        let at = planned.delegated_at().unwrap_or(started_at);
        stages.push((at, PlanStage::StepDelegated, delegated));
    }
    let calls = planned.map_or(last.number.max(step.attempt_number()), |planned| {
        planned.tool_calls().unwrap_or(0)
    });
    let error = match step.state() {
        StepState::Ok => None,
        StepState::Failed => Some(step.error().unwrap_or("failed").into()),
        StepState::Cancelled => Some(cancellation(run)),
        _ => return Some(stages),
    };
    let stage = if error.is_some() { PlanStage::StepFailed } else { PlanStage::StepCompleted };
    let ended = PlanPayload { tool_calls_made: error.is_none().then_some(calls), error, ..base };
    stages.push((last.ended_at.unwrap_or(started_at), stage, ended));
    Some(stages)
}
