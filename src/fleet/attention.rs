//! Finds the problems in a fleet that a human should act on.

use std::{collections::BTreeSet, sync::Arc};

use super::{Fleet, Health, ObjectiveView, RobotView, RunnerName, RunnerView, Work, words};
use crate::{
    clock::Now,
    protocol::{Phase, StopState},
};

/// Only this many of a runner's newest failed missions are considered.
const MAX_FAILURES: usize = 100;
const SAME_FAILURE_ROUNDS: usize = 3;

/// The kinds of problem, ordered with the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Concern {
    /// A stop is not working, or a halted robot is moving again.
    Alarm,
    StopFailed,
    NotSupervised,
    RunnerStale,
    /// A dispatch waits for approval.
    Approval,
    DiskFault,
    PolicyFault,
    RobotLinkDown,
    StopUnconfirmed,
    TwoMissions,
    Alert,
    ObjectiveBlocked,
    SameFailure,
    BudgetLow,
    MissionFailed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Runner(RunnerName),
    Robot(String),
    Mission(RunnerName, Arc<str>),
    Objective(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    pub concern: Concern,
    pub subject: Subject,
    /// The `seq` of an alert or a request, which tells those of one subject apart. Otherwise it is 0.
    pub seq: u64,
    pub text: String,
}

pub(super) fn gather(fleet: &Fleet, now: Now) -> Vec<Attention> {
    let mut items = Vec::new();
    for runner in fleet.runners() {
        of_runner(fleet, runner, now, &mut items);
        items.extend_from_slice(runner.record.index.failures.get_or_init(|| of_missions(runner)));
    }
    let robots = robots_to_check(fleet).into_iter().filter_map(|id| fleet.robot(id, now));
    for robot in robots.filter(|robot| !robot.is_emitter()) {
        of_robot(&robot, &mut items);
    }
    for objective in fleet.objective_ids().into_iter().filter_map(|id| fleet.objective(id, now)) {
        of_objective(&objective, &mut items);
    }
    items.sort_by_key(|item| item.concern);
    items
}

/// Picks the few robots that may have a problem, so that a large fleet is not checked in full.
fn robots_to_check(fleet: &Fleet) -> BTreeSet<&str> {
    let lanes = fleet.runners().flat_map(|runner| &runner.record.index.lanes);
    let troubled = lanes.filter(|(_, lane)| lane.may_need_attention()).map(|(id, _)| &**id);
    let shared = fleet.holders_by_lane().iter().filter(|(_, holders)| holders.len() > 1);
    troubled.chain(shared.map(|(id, _)| &**id)).collect()
}

fn of_runner(fleet: &Fleet, runner: &RunnerView, now: Now, items: &mut Vec<Attention>) {
    let name = &runner.name;
    let mut raise = |concern, seq, text| {
        items.push(Attention { concern, subject: Subject::Runner(name.clone()), seq, text });
    };
    let cause = runner.outage.as_ref().map(|outage| &outage.message);
    match (runner.health(now), cause) {
        (Health::Stale { silent_ms }, _) => {
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            let text = format!("no data from {name} for {}{cause}", words::age(silent_ms));
            raise(Concern::RunnerStale, 0, text);
        }
        (Health::Connecting, Some(cause)) => {
            raise(Concern::RunnerStale, 0, format!("{name}: {cause}"));
        }
        (Health::Exited, _)
            if let left = fleet.left_in_motion(runner, now)
                && !left.is_empty() =>
        {
            let text = format!(
                "{name} exited in mid-work, and {} may be moving; nothing can be stopped through it",
                words::list(left.iter(), 3)
            );
            raise(Concern::RunnerStale, 0, text);
        }
        (Health::Exited, _) if runner.record.live_work().next().is_some() => {
            let text = format!("{name} exited in mid-work; nothing can be stopped through it");
            raise(Concern::RunnerStale, 0, text);
        }
        _ => {}
    }
    if runner.is_unsupervised() {
        let detail = runner.record.condition().and_then(|condition| condition.detail.as_deref());
        let detail = detail.unwrap_or("it cannot see or stop its agent's work");
        raise(Concern::NotSupervised, 0, format!("{name} is NOT SUPERVISED: {detail}"));
    }
    if let Some(fault) = runner.disk_fault() {
        raise(Concern::DiskFault, 0, format!("{name}: {fault}"));
    }
    if let Some(fault) = runner.policy_state().and_then(|state| state.fault.as_ref()) {
        raise(Concern::PolicyFault, 0, format!("{fault}; {name} keeps its old policy"));
    }
    for (seq, text) in runner.record.alerts.iter().rev() {
        raise(Concern::Alert, *seq, format!("{name}: {text}"));
    }
    for (seq, approval) in runner.waiting_approvals() {
        let subject = match &*approval.robot_id {
            "" => Subject::Runner(name.clone()),
            robot_id => Subject::Robot(robot_id.into()),
        };
        let left = words::age(runner.ms_left(approval, now));
        let text = format!("{left} left: {}", approval.question());
        items.push(Attention { concern: Concern::Approval, subject, seq, text });
    }
}

/// Groups missions with the same title and failure into one item. Rerunning the newest clears it.
fn of_missions(runner: &RunnerView) -> Vec<Attention> {
    let (record, mut items) = (&runner.record, Vec::new());
    let failed =
        record.newest_first(&record.index.failed).take(MAX_FAILURES).filter_map(Work::mission);
    let mut alike = indexmap::IndexMap::new();
    for mission in failed {
        alike.entry((mission.title(), mission.failure())).or_insert((mission, 0)).1 += 1;
    }
    for ((title, failure), (newest, times)) in alike {
        if record.reruns_of(&newest.id).next().is_none() {
            let times = if times > 1 { format!(" {times} times") } else { String::new() };
            let (ended, failure) = (newest.status().word(), failure.unwrap_or_default());
            items.push(Attention {
                concern: Concern::MissionFailed,
                subject: Subject::Mission(runner.name.clone(), newest.id.clone()),
                seq: 0,
                text: format!("{title} {ended}{times}: {failure}"),
            });
        }
    }
    items
}

fn of_robot(robot: &RobotView, items: &mut Vec<Attention>) {
    let id = robot.id;
    let mut raise = |concern, text| {
        items.push(Attention { concern, subject: Subject::Robot(id.into()), seq: 0, text });
    };
    if let Some((alarm, detail)) = robot.alarm() {
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        raise(Concern::Alarm, format!("{id} {}{detail}", alarm.words()));
    } else if let Some((_, stop)) = robot.last_stop().filter(|(_, stop)| !stop.ok) {
        let detail = stop.detail.as_deref().unwrap_or("it may be moving");
        raise(Concern::StopFailed, format!("the stop sequence for {id} failed: {detail}"));
    }
    if robot.runner().has_exited() {
        return;
    }
    if robot.is_link_down() {
        let cause = robot.caveat().map(|caveat| format!(": {caveat}")).unwrap_or_default();
        raise(Concern::RobotLinkDown, format!("the link to {id} is down{cause}"));
    } else if let Some(stop) = robot
        .link_stop()
        .filter(|stop| stop.state == StopState::Unconfirmed && robot.halt().is_some())
    {
        let cause = stop.detail.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        raise(Concern::StopUnconfirmed, format!("{id} has not confirmed its halt{cause}"));
    }
    let missions = robot.live_missions();
    let missions = missions
        .iter()
        .filter(|(_, mission)| mission.as_plan().is_none() && !mission.is_observed());
    let here = missions.filter(|(_, mission)| mission.current_step().robot() == id);
    let mut runners = Vec::from_iter(here.map(|(runner, _)| &*runner.name));
    let here = runners.len();
    if here > 1 && !id.is_empty() {
        runners.sort_unstable();
        runners.dedup();
        let from = match runners.len() {
            1 => String::new(),
            _ => format!(", from {}", runners.join(" and ")),
        };
        raise(Concern::TwoMissions, format!("{here} missions are on {id} at once{from}"));
    }
}

fn of_objective(view: &ObjectiveView, items: &mut Vec<Attention>) {
    let objective = view.record();
    if !view.is_open() {
        return;
    }
    let (title, used, budget) =
        (&objective.objective, objective.rounds_started, objective.max_rounds);
    let mut raise = |concern, text| {
        let subject = Subject::Objective(objective.id.clone());
        items.push(Attention { concern, subject, seq: 0, text });
    };
    match objective.phase {
        Phase::Blocked => {
            let text = match view.external_block() {
                Some(why) => format!("{title} is blocked at {used}/{budget}: {why}"),
                None => format!("{title} is {} after round {used}/{budget}", view.phase_words()),
            };
            raise(Concern::ObjectiveBlocked, text);
        }
        Phase::Active => {
            let repeated = view.repeated_failure();
            if let Some((failure, rounds)) = repeated.filter(|(_, n)| *n >= SAME_FAILURE_ROUNDS) {
                raise(
                    Concern::SameFailure,
                    format!("{title}: same failure {rounds} times: {failure}"),
                );
            }
            if used * 5 >= budget * 4 {
                raise(Concern::BudgetLow, format!("{title} has used {used} of {budget} rounds"));
            }
        }
        Phase::Paused | Phase::Complete => {}
    }
}
