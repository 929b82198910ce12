//! The stop commands: halt, pause and cancel.

use indexmap::IndexSet;

use super::next_step::{NextStep, Planned, allowed, describe_objective};
use crate::{
    console::{
        intents::{cancel_mission, halt_robot, intent, pause_objective},
        lookup::{agent_budget, objective_of},
        overlays::{Cancellation, Confirm, OnConfirm},
        permissions::why_not_sent,
        prelude::*,
        tracker::Intent,
    },
    protocol::rpc::Role,
};

pub(super) fn halt(ui: &UiState, targets: &Targets) -> Planned {
    if targets.robots.is_empty() {
        let key = ui.key(UiAction::HaltAll);
        return Err(format!("no robot here to halt: {key} twice halts all"));
    }
    halt_by_id(ui, targets.robots.keys().copied())
}

/// Halts robots through the runners that have them now, even if the screen shows the past.
pub(super) fn halt_by_id<'a>(ui: &UiState, ids: impl IntoIterator<Item = &'a str>) -> Planned {
    let ids = Vec::from_iter(ids);
    let intents = Vec::from_iter(ids.iter().filter_map(|id| halt_robot(ui, id)));
    match ids.iter().find_map(|id| ui.live_fleet().robot(id, ui.real_now)) {
        _ if !intents.is_empty() => Ok(NextStep::Send(intents)),
        None => Err("nothing was sent: no robot is known".into()),
        Some(robot) => {
            let why = why_not_sent(robot.runners(), &[Method::HaltRobot]);
            Err(match robot.runners().any(|runner| runner.allows(Method::CancelMission)) {
                true => format!("{why}. {} cancels its mission", ui.key(UiAction::Cancel)),
                false => why,
            })
        }
    }
}

/// A warning that names the runners a halt was not sent to, since they can still move the robot.
pub(super) fn runners_left_out(ui: &UiState, targets: &Targets) -> Option<String> {
    let robots = targets.robots.keys().filter_map(|id| ui.live_fleet().robot(id, ui.real_now));
    let mut robots = Vec::from_iter(robots);
    robots.retain(|robot| robot.runners().any(|it| it.allows(Method::HaltRobot)));
    let is_closed =
        |runner: &&RunnerView| runner.can_run_work() && !runner.allows(Method::HaltRobot);
    let closed = robots.iter().flat_map(RobotView::runners).filter(is_closed);
    let named: IndexSet<_> = closed.map(with_why_left_out).collect();
    (!named.is_empty()).then(|| format!("halt NOT SENT to {}", Vec::from_iter(named).join(", ")))
}

fn with_why_left_out(runner: &RunnerView) -> String {
    let why = match &runner.session {
        Some(session) if session.role == Role::Watch => "watch only",
        Some(_) if runner.cursor.is_some() => "it has no halt",
        _ => "not reached",
    };
    format!("{} ({why})", runner.name)
}

fn nothing_running(ui: &UiState, targets: &Targets) -> String {
    let robots = Vec::from_iter(targets.robots.keys().copied()).join(", ");
    let key = ui.key(UiAction::Halt);
    match robots.is_empty() {
        true => "nothing was sent: it is not running".into(),
        false => format!("nothing was sent: no mission is running. {key} halts {robots}"),
    }
}

/// Pauses the agent's budget. An agent that has none is made to ask before each move instead.
fn pause_agent(ui: &UiState, runner: &RunnerView) -> Option<Intent> {
    match agent_budget(&ui.fleet, ui.now, runner) {
        Some(budget) => pause_objective(ui, &budget),
        None => Intent::new(Action::RequireApproval {}, "hold the agent's moves".into(), [runner]),
    }
}

pub(super) fn pause(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let objectives = targets.stoppable_objectives();
    let agents = targets.tool_runners().filter(|_| targets.objectives.is_empty());
    let agents = Vec::from_iter(agents.filter_map(|runner| pause_agent(ui, runner)));
    if targets.missions.is_empty() && objectives.is_empty() && agents.is_empty() {
        return Err(nothing_running(ui, targets));
    }
    let missions = targets.missions.values().filter_map(|&(runner, mission)| {
        let action = Action::PauseMission { mission_id: mission.id.to_string() };
        Intent::new(action, format!("pause {}", mission.title()), [runner])
    });
    let pauses = objectives.iter().filter_map(|it| pause_objective(ui, it));
    let intents =
        allowed(missions.chain(pauses).chain(agents).collect(), targets, Method::PauseMission)?;
    let Some(warning) = targets.objectives.iter().find_map(ObjectiveView::stop_warning) else {
        return Ok(NextStep::Send(intents));
    };
    let title = format!("Pause {}?", words::count(intents.len(), "objective"));
    let named = targets.objectives.iter().map(describe_objective).collect();
    let dialog = Confirm::new(&title, "pause", OnConfirm::Send(intents)).with_targets(named);
    Ok(NextStep::Ask(Box::new(dialog.warning(warning).with_reason(reason))))
}

fn has_running_call(targets: &Targets) -> bool {
    targets.robots.values().flat_map(|it| it.live_work()).any(|(_, work)| work.mission().is_none())
}

pub(super) fn cancel(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let objectives = targets.stoppable_objectives();
    match (targets.missions.is_empty(), objectives.is_empty()) {
        (true, true) if targets.tool_runners().next().is_some() && has_running_call(targets) => {
            return super::approvals::steer(ui, targets, reason.or(Some("cancelled")));
        }
        (true, true) => return Err(nothing_running(ui, targets)),
        (true, false) => return cancel_objectives(ui, targets, reason),
        (false, _) => {}
    }
    let cancellations = targets.missions.values().filter_map(|&(runner, mission)| {
        let objective = objective_of(&ui.fleet, ui.now, mission).filter(ObjectiveView::is_open);
        Some(Cancellation {
            mission: MissionKey::of(runner, mission),
            cancel: cancel_mission((runner, mission))?,
            pause_objective: objective.as_ref().and_then(|it| pause_objective(ui, it)),
        })
    });
    let cancellations: Vec<_> = cancellations.collect();
    if cancellations.is_empty() {
        return Err(why_not_sent(targets.runners.values().copied(), &[Method::CancelMission]));
    }
    let used = targets.missions.values().flat_map(|(_, mission)| mission.robots());
    let robots: IndexSet<_> = targets.robots.keys().copied().chain(used).collect();
    let halts =
        robots.iter().filter_map(|id| halt_robot(ui, ui.fleet.robot(id, ui.now)?.id)).collect();
    let has_rounds = cancellations.iter().any(|each| each.pause_objective.is_some());
    let title = match cancellations.len() {
        1 => "Cancel this mission?".into(),
        count => format!("Cancel {count} missions?"),
    };
    let mut dialog =
        Confirm::new(&title, "cancel", OnConfirm::Cancel(cancellations)).with_halts(halts);
    if has_rounds {
        let note = "This also pauses its objective: no new round starts until you resume it.";
        dialog = dialog.note(note);
    }
    if let Some(first) = objectives.first() {
        let (title, key) = (&first.record().objective, ui.key(UiAction::Pause));
        let note = format!("{title} is between rounds, and goes on. {key} pauses it.");
        dialog = dialog.warning(&note);
    }
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

fn cancel_objectives(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let objectives = targets.stoppable_objectives();
    let intents = objectives.iter().filter_map(|objective| {
        let record = objective.record();
        let action = Action::CancelObjective { objective_id: record.id.clone() };
        intent(ui, action, format!("cancel {}", record.objective))
    });
    let intents = allowed(intents.collect(), targets, Method::CancelObjective)?;
    let title = format!("Cancel {}?", words::count(intents.len(), "objective"));
    let named = objectives.iter().copied().map(describe_objective).collect();
    let mut dialog = Confirm::new(&title, "cancel", OnConfirm::Send(intents))
        .with_targets(named)
        .with_halts(targets.robots.keys().filter_map(|id| halt_robot(ui, id)).collect());
    if objectives.iter().any(|objective| !objective.runner().follows()) {
        dialog = dialog.note("Any round in flight is cancelled, and no other starts.");
    }
    if let Some(warning) = objectives.iter().copied().find_map(ObjectiveView::stop_warning) {
        dialog = dialog.warning(warning);
    }
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}
