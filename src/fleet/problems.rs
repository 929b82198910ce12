//! Finds each problem in a fleet that a human should act on. `attention` then groups them.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use itertools::Itertools;

use super::{
    Fleet, Health, ObjectiveView, RobotView, RunnerName, RunnerView, Work, cause_of, words,
};
use crate::{
    clock::Now,
    protocol::{Millis, OVERRIDE_ALERT, Phase, StopState, signature},
};

const SAME_FAILURE_ROUNDS: usize = 3;

/// The kinds of problem, ordered with the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Concern {
    /// A stop is not working, or a halted robot is moving again.
    Alarm,
    LockOverridden,
    StopFailed,
    NotSupervised,
    RunnerStale,
    /// A dispatch waits for approval.
    Approval,
    DiskFault,
    SiteFault,
    PolicyFault,
    RobotLinkDown,
    StopUnconfirmed,
    /// A robot has no work, and nothing has ended the velocity or the goal that it was last given.
    LeftMoving,
    TwoMissions,
    Alert,
    ObjectiveBlocked,
    SameFailure,
    BudgetLow,
    Note,
    MissionFailed,
    /// Someone meant this, so it is no alert. It is listed because the next shift inherits it.
    Halted,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Runner(RunnerName),
    Robot(String),
    Mission(RunnerName, Arc<str>),
    Objective(String),
}

pub(super) struct Problem<'a> {
    pub concern: Concern,
    /// Problems of one concern that have the same cause are shown and acknowledged together.
    pub cause: Cow<'a, str>,
    pub subject: Subject,
    pub runner: &'a RunnerView,
    /// The event that began the problem, or 0 if the cause alone tells it from any other.
    pub seq: u64,
    pub at: Option<Millis>,
    pub robot: Option<&'a str>,
    /// It is empty for a failed mission, since few of those are ever put into words.
    pub text: String,
}

impl<'a> Problem<'a> {
    fn of_runner(runner: &'a RunnerView, concern: Concern, seq: u64, text: String) -> Self {
        let (cause, subject) = (Cow::from(&*runner.name), Subject::Runner(runner.name.clone()));
        Self { concern, cause, subject, runner, seq, at: None, robot: None, text }
    }

    fn on(self, robot: Option<&'a str>) -> Self {
        let robot = robot.filter(|id| !id.is_empty());
        Self { robot, subject: robot.map_or(self.subject, |id| Subject::Robot(id.into())), ..self }
    }
}

pub(super) fn find(fleet: &Fleet, now: Now) -> Vec<Problem<'_>> {
    let mut found = Vec::new();
    for runner in fleet.runners() {
        of_connection(fleet, runner, now, &mut found);
        of_runner(fleet, runner, now, &mut found);
    }
    let robots = robots_to_check(fleet).into_iter().filter_map(|id| fleet.robot(id, now));
    robots.filter(|robot| !robot.is_emitter()).for_each(|robot| of_robot(&robot, &mut found));
    let mut runaways = HashSet::new();
    for objective in fleet.objective_ids().into_iter().filter_map(|id| fleet.objective(id, now)) {
        let repeated = objective.repeated_failure().filter(|(_, n)| *n >= SAME_FAILURE_ROUNDS);
        if let Some(problem) = of_objective(fleet, &objective, repeated.as_ref()) {
            runaways.extend(repeated.map(|(failure, _)| (&*objective.record().id, failure)));
            found.push(problem);
        }
    }
    fleet.runners().for_each(|runner| of_missions(runner, &runaways, &mut found));
    found
}

/// Picks the few robots that may have a problem, so that a large fleet is not checked in full.
fn robots_to_check(fleet: &Fleet) -> BTreeSet<&str> {
    let lanes = fleet.runners().flat_map(|runner| &runner.record.index.lanes);
    let troubled = lanes.filter(|(_, lane)| lane.may_need_attention()).map(|(id, _)| &**id);
    let shared = fleet.holders_by_lane().iter().filter(|(_, holders)| holders.len() > 1);
    troubled.chain(shared.map(|(id, _)| &**id)).collect()
}

fn of_connection<'a>(
    fleet: &Fleet,
    runner: &'a RunnerView,
    now: Now,
    found: &mut Vec<Problem<'a>>,
) {
    let (name, cause) = (&runner.name, runner.outage.as_ref().map(|outage| &outage.message));
    let text = match (runner.health(now), cause) {
        // The runners of a site that has just been listed have yet to answer the first call.
        (Health::Stale { .. }, None) if runner.is_unconfirmed() => return,
        (Health::Stale { silent_ms }, _) => {
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            format!("no data from {name} for {}{cause}", words::age(silent_ms))
        }
        (Health::Connecting, Some(cause)) => format!("{name}: {cause}"),
        (Health::Exited, _)
            if let left = fleet.left_in_motion(runner, now)
                && !left.is_empty() =>
        {
            format!(
                "{name} exited in mid-work, and {} may be moving; nothing can be stopped through it",
                words::list(left.iter(), 3)
            )
        }
        (Health::Exited, _) if runner.record.live_work().next().is_some() => {
            format!("{name} exited in mid-work; nothing can be stopped through it")
        }
        _ => return,
    };
    let problem = Problem::of_runner(runner, Concern::RunnerStale, 0, text);
    // A site can lose thousands of runners to one cause.
    found.push(match cause.filter(|_| runner.site.is_some() && !runner.has_exited()) {
        Some(cause) => Problem { cause: cause.into(), ..problem },
        None => problem,
    });
}

fn of_runner<'a>(fleet: &Fleet, runner: &'a RunnerView, now: Now, found: &mut Vec<Problem<'a>>) {
    let (name, record) = (&runner.name, &runner.record);
    let problem = |concern, seq, text| Problem::of_runner(runner, concern, seq, text);
    // Consoles call a runner by different names, so a cause that is shared must not have the name.
    let shared = |concern, seq, text| Problem { cause: "".into(), ..problem(concern, seq, text) };
    if runner.is_unsupervised() {
        let detail = record.condition().and_then(|condition| condition.detail.as_deref());
        let detail = detail.unwrap_or("it cannot see or stop its agent's work");
        let text = format!("{name} is NOT SUPERVISED: {detail}");
        found.push(shared(Concern::NotSupervised, record.condition_seq(), text));
    }
    if let Some(fault) = runner.disk_fault() {
        found.push(shared(Concern::DiskFault, record.condition_seq(), format!("{name}: {fault}")));
    }
    if let Some(fault) = runner.site_fault().filter(|_| runner.site.is_none()) {
        found.push(shared(Concern::SiteFault, record.condition_seq(), format!("{name} {fault}")));
    }
    if let Some(fault) = runner.policy_state().and_then(|state| state.fault.as_ref()) {
        let text = format!("{fault}; {name} keeps its old policy");
        found.push(shared(Concern::PolicyFault, record.approvals.policy_seq(), text));
    }
    for alert in record.alerts.values() {
        let robot = alert.robot_id.as_deref();
        let text = format!("{}: {}", robot.unwrap_or(name), alert.message);
        let cause = cause_of(&alert.message, robot.unwrap_or_default()).into();
        let is_override = alert.message.starts_with(OVERRIDE_ALERT);
        let raised = problem(
            if is_override { Concern::LockOverridden } else { Concern::Alert },
            alert.seq,
            text,
        );
        found.push(Problem { cause, at: Some(alert.at), ..raised }.on(robot));
    }
    for (seq, approval) in runner.waiting_approvals() {
        let left = words::age(runner.ms_left(approval, now));
        let asks = problem(Concern::Approval, seq, format!("{left} left: {}", approval.question()));
        let cause = approval.approval_id.as_str().into();
        found.push(Problem { cause, ..asks }.on(Some(&approval.robot_id)));
    }
    for note in record.inbox().iter().flat_map(|inbox| &inbox.notes) {
        let words =
            note.text.split(|letter: char| letter.is_whitespace() || ",:;".contains(letter));
        let robot =
            words.map(|it| it.trim_end_matches('.')).find(|it| fleet.robot(it, now).is_some());
        let by = signature(&note.by, note.verified);
        let left = problem(Concern::Note, 0, format!("note by {by}: {}", note.text));
        found
            .push(Problem { cause: note.key.as_str().into(), at: Some(note.at), ..left }.on(robot));
    }
}

/// Leaves out the failures that an objective's problem or an alert already tells of. A rerun
/// clears the failure that it reruns, and the earlier ones like it on that robot.
fn of_missions<'a>(
    runner: &'a RunnerView,
    runaways: &HashSet<(&str, String)>,
    found: &mut Vec<Problem<'a>>,
) {
    let (record, mut cleared) = (&runner.record, HashSet::new());
    for (id, failure) in record.failures.by_mission.iter().sorted_by_key(|(_, it)| Reverse(it.seq))
    {
        let like = (&*failure.cause, &*failure.robot);
        let is_in_alert = || {
            let error = failure.text.split_once(": ").map_or(&*failure.text, |(_, error)| error);
            let mut alerts = record.alerts.values();
            alerts.any(|it| it.robot_id.as_deref() == Some(like.1) && it.message.ends_with(error))
        };
        let is_runaway = |objective: &str| {
            runaways.iter().any(|(id, text)| *id == objective && words::brief(text) == failure.text)
        };
        if record.reruns_of(id).next().is_some() {
            cleared.insert(like);
        }
        if cleared.contains(&like)
            || failure.objective_id.as_deref().is_some_and(is_runaway)
            || is_in_alert()
        {
            continue;
        }
        found.push(Problem {
            concern: Concern::MissionFailed,
            cause: like.0.into(),
            subject: Subject::Mission(runner.name.clone(), id.clone()),
            runner,
            seq: failure.seq,
            at: Some(failure.at),
            robot: Some(like.1).filter(|id| !id.is_empty()),
            text: String::new(),
        });
    }
}

fn of_robot<'a>(robot: &RobotView<'a>, found: &mut Vec<Problem<'a>>) {
    let (id, runner) = (robot.id, robot.runner());
    let changed_seq = runner.record.lane(id).map_or(0, |lane| lane.changed_seq);
    let mut raise = |concern, (runner, seq), cause: &'static str, text| {
        let problem = Problem::of_runner(runner, concern, seq, text);
        let subject = Subject::Robot(id.into());
        found.push(Problem { cause: cause.into(), subject, ..problem }.on(Some(id)));
    };
    let state = (runner, changed_seq);
    if let Some((alarm, detail)) = robot.alarm() {
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        raise(Concern::Alarm, state, alarm.words(), format!("{id} {}{detail}", alarm.words()));
    } else if let Some((runner, stop)) = robot.failed_stop() {
        let detail = stop.detail.as_deref().unwrap_or("it may be moving");
        let text = format!("the stop sequence for {id} failed: {detail}");
        let began = (runner, runner.record.lane(id).map_or(0, |lane| lane.stops_failing_seq));
        raise(Concern::StopFailed, began, "the stop sequence failed", text);
    } else if let Some(since) = robot.left_moving_since().filter(|_| robot.is_left_moving()) {
        let age = words::age(runner.clock(robot.now).abs_diff(since));
        let motion = robot.possible_motion().join(", ");
        let text = format!("{id} was left moving {age} ago: nothing has ended {motion}");
        raise(Concern::LeftMoving, state, "left moving with no work", text);
    }
    if runner.has_exited() {
        return;
    }
    if robot.is_link_down() {
        let cause = robot.caveat().map(|caveat| format!(": {caveat}")).unwrap_or_default();
        let text = format!("the link to {id} is down{cause}");
        raise(Concern::RobotLinkDown, state, "the link is down", text);
    } else if let Some(stop) = robot
        .link_stop()
        .filter(|stop| stop.state == StopState::Unconfirmed && robot.halt().is_some())
    {
        let cause = stop.detail.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        let text = format!("{id} has not confirmed its halt{cause}");
        raise(Concern::StopUnconfirmed, state, "the halt is not confirmed", text);
    }
    let mut here = robot.live_missions();
    here.retain(|(_, it)| {
        it.as_plan().is_none() && !it.is_observed() && it.current_step().robot() == id
    });
    if let [(runner, newest), _, ..] = here[..]
        && !id.is_empty()
    {
        let runners = Vec::from_iter(here.iter().map(|(runner, _)| &*runner.name).sorted().dedup());
        let from = match runners.len() {
            1 => String::new(),
            _ => format!(", from {}", runners.join(" and ")),
        };
        let text = format!("{} missions are on {id} at once{from}", here.len());
        raise(Concern::TwoMissions, (runner, newest.first_seq), "several missions at once", text);
    }
    if let Some(halt) = robot.halt() {
        let cause = words::halted(halt);
        let halted = Problem::of_runner(runner, Concern::Halted, 0, format!("{id} is {cause}"));
        found.push(Problem { cause: cause.into(), ..halted }.on(Some(id)));
    }
}

/// An objective raises one problem at most, which names the robot of its last round.
fn of_objective<'a>(
    fleet: &'a Fleet,
    view: &ObjectiveView<'a>,
    repeated: Option<&(String, usize)>,
) -> Option<Problem<'a>> {
    let objective = view.is_open().then(|| view.record())?;
    let (title, used, budget) =
        (&objective.objective, objective.rounds_started, objective.max_rounds);
    let streak =
        repeated.map(|(failure, rounds)| format!("same failure {rounds} times: {failure}"));
    let (concern, text) = match (objective.phase, streak) {
        (Phase::Blocked, streak) => {
            let text = match view.external_block() {
                Some(why) => format!("{title} is blocked at {used}/{budget}: {why}"),
                None => format!("{title} is {} after round {used}/{budget}", view.phase_words()),
            };
            (Concern::ObjectiveBlocked, [text].into_iter().chain(streak).join("; "))
        }
        (Phase::Active, Some(streak)) => (Concern::SameFailure, format!("{title}: {streak}")),
        (Phase::Active, None) if used * 5 >= budget * 4 => {
            (Concern::BudgetLow, format!("{title} has used {used} of {budget} rounds"))
        }
        _ => return None,
    };
    let robot = view.rounds(1).first().and_then(|round| match round.work {
        Work::Mission(mission) => {
            let id = mission.failed_step().unwrap_or(mission.current_step()).robot();
            Some(fleet.robot(&id, Now::default())?.id)
        }
        Work::Call(call) => call.robot(),
    });
    let failure = repeated.map(|(failure, _)| cause_of(failure, "")).unwrap_or_default();
    let since = if concern == Concern::ObjectiveBlocked { used } else { 0 };
    Some(Problem {
        cause: format!("{} {since}/{budget} {failure}", objective.id).into(),
        subject: Subject::Objective(objective.id.clone()),
        robot,
        ..Problem::of_runner(
            view.runner(),
            concern,
            0,
            robot.into_iter().chain([&*text]).join(": "),
        )
    })
}
