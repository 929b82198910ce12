//! Halt, pause and cancel.

use indexmap::IndexSet;

use super::{Move, Plan, allowed, intent, obstacle};
use crate::{
    console::{
        app::App,
        keymap::Act,
        list::MissionKey,
        orders::Intent,
        overlays::{Cancellation, Confirm, Deed},
        targets::{Run, Targets, objective_of},
        theme::Tone,
    },
    fleet::{ObjectiveView, RobotView, RunnerView, words},
    protocol::{Action, Method, rpc::Role},
};

fn halt_robot(app: &App, id: &str) -> Option<Intent> {
    intent(app, Action::HaltRobot { robot_id: id.into() }, format!("halt {id}"))
}

pub fn cancel_mission((runner, mission): Run) -> Option<Intent> {
    let action = Action::CancelMission { mission_id: mission.id.to_string() };
    Intent::new(action, format!("cancel {}", mission.title()), [runner])
}

pub fn pause_objective(app: &App, objective: &ObjectiveView) -> Option<Intent> {
    let record = objective.record();
    let action = Action::PauseObjective { objective_id: record.id.clone() };
    intent(app, action, format!("pause {}", record.objective))
}

pub(super) fn halt(app: &App, targets: &Targets) -> Plan {
    if targets.robots.is_empty() {
        return Err(format!("no robot here to halt: {} twice halts all", app.key(Act::HaltAll)));
    }
    halt_by_id(app, targets.robots.keys().copied())
}

/// Through the runners that have these robots now, whatever time the screen shows.
pub(super) fn halt_by_id<'a>(app: &App, ids: impl IntoIterator<Item = &'a str>) -> Plan {
    let ids = Vec::from_iter(ids);
    let intents = Vec::from_iter(ids.iter().filter_map(|id| halt_robot(app, id)));
    match ids.iter().find_map(|id| app.live_fleet().robot(id, app.real_now)) {
        _ if !intents.is_empty() => Ok(Move::Send(intents)),
        None => Err("nothing was sent: no robot is known".into()),
        Some(robot) => {
            let why = obstacle(robot.runners(), &[Method::HaltRobot]);
            Err(match robot.runners().any(|runner| runner.allows(Method::CancelMission)) {
                true => format!("{why}. {} cancels its mission", app.key(Act::Cancel)),
                false => why,
            })
        }
    }
}

/// Names the runners that a halt leaves out: work can still reach their robots through them.
pub(super) fn runners_left_out(app: &App, targets: &Targets) -> Option<String> {
    let robots = targets.robots.keys().filter_map(|id| app.live_fleet().robot(id, app.real_now));
    let robots = Vec::from_iter(
        robots.filter(|robot| robot.runners().any(|it| it.allows(Method::HaltRobot))),
    );
    let is_closed = |runner: &&RunnerView| {
        !(runner.allows(Method::HaltRobot) || runner.follows() || runner.has_exited())
    };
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

fn nothing_running(app: &App, targets: &Targets) -> String {
    let robots = Vec::from_iter(targets.robots.keys().copied()).join(", ");
    match robots.is_empty() {
        true => "nothing was sent: it is not running".into(),
        false => {
            format!(
                "nothing was sent: no mission is running. {} halts {robots}",
                app.key(Act::Halt)
            )
        }
    }
}

pub(super) fn pause(app: &App, targets: &Targets, reason: Option<&str>) -> Plan {
    let objectives = targets.stoppable_objectives();
    if targets.missions.is_empty() && objectives.is_empty() {
        return Err(nothing_running(app, targets));
    }
    let missions = targets.missions.values().filter_map(|&(runner, mission)| {
        let action = Action::PauseMission { mission_id: mission.id.to_string() };
        Intent::new(action, format!("pause {}", mission.title()), [runner])
    });
    let intents = missions
        .chain(objectives.iter().copied().filter_map(|it| pause_objective(app, it)))
        .collect();
    let intents = allowed(intents, targets, Method::PauseMission)?;
    let Some(warning) = targets.objectives.iter().find_map(ObjectiveView::stop_warning) else {
        return Ok(Move::Send(intents));
    };
    let title = format!("Pause {}?", words::count(intents.len(), "objective"));
    let named = targets.objectives.iter().map(super::starts::describe_objective).collect();
    let dialog = Confirm::new(&title, "pause", Deed::Send(intents)).naming(named);
    Ok(Move::Ask(Box::new(dialog.noting(Tone::Warning, warning).with_reason(reason))))
}

pub(super) fn cancel(app: &App, targets: &Targets, reason: Option<&str>) -> Plan {
    let objectives = targets.stoppable_objectives();
    match (targets.missions.is_empty(), objectives.is_empty()) {
        (true, true) => return Err(nothing_running(app, targets)),
        (true, false) => return cancel_objectives(app, &objectives, targets, reason),
        (false, _) => {}
    }
    let cancellations = targets.missions.values().filter_map(|&(runner, mission)| {
        let objective = objective_of(app, mission).filter(ObjectiveView::is_open);
        Some(Cancellation {
            mission: MissionKey::of(runner, mission),
            cancel: cancel_mission((runner, mission))?,
            pause_objective: objective.as_ref().and_then(|it| pause_objective(app, it)),
        })
    });
    let cancellations: Vec<_> = cancellations.collect();
    if cancellations.is_empty() {
        return Err(obstacle(targets.runners.values().copied(), &[Method::CancelMission]));
    }
    let used = targets.missions.values().flat_map(|(_, mission)| mission.robots());
    let robots: IndexSet<_> = targets.robots.keys().copied().chain(used).collect();
    let halts =
        robots.iter().filter_map(|id| halt_robot(app, app.fleet.robot(id, app.now)?.id)).collect();
    let has_rounds = cancellations.iter().any(|each| each.pause_objective.is_some());
    let title = match cancellations.len() {
        1 => "Cancel this mission?".into(),
        count => format!("Cancel {count} missions?"),
    };
    let mut dialog = Confirm::new(&title, "cancel", Deed::Cancel(cancellations)).or_halting(halts);
    if has_rounds {
        let note = "This also pauses its budget: no new round starts until you resume it.";
        dialog = dialog.noting(Tone::Normal, note);
    }
    if let Some(first) = objectives.first() {
        let (title, key) = (&first.record().objective, app.key(Act::Pause));
        let note = format!("{title} is between rounds, and goes on. {key} pauses it.");
        dialog = dialog.noting(Tone::Warning, &note);
    }
    Ok(Move::Ask(Box::new(dialog.with_reason(reason))))
}

fn cancel_objectives(
    app: &App,
    objectives: &[&ObjectiveView],
    targets: &Targets,
    reason: Option<&str>,
) -> Plan {
    let intents = objectives.iter().filter_map(|objective| {
        let record = objective.record();
        let action = Action::CancelObjective { objective_id: record.id.clone() };
        intent(app, action, format!("cancel {}", record.objective))
    });
    let intents = allowed(intents.collect(), targets, Method::CancelObjective)?;
    let title = format!("Cancel {}?", words::count(intents.len(), "objective"));
    let named = objectives.iter().copied().map(super::starts::describe_objective).collect();
    let mut dialog = Confirm::new(&title, "cancel", Deed::Send(intents))
        .naming(named)
        .or_halting(targets.robots.keys().filter_map(|id| halt_robot(app, id)).collect());
    if objectives.iter().any(|objective| !objective.runner().follows()) {
        dialog =
            dialog.noting(Tone::Normal, "Any round in flight is cancelled, and no other starts.");
    }
    if let Some(warning) = objectives.iter().copied().find_map(ObjectiveView::stop_warning) {
        dialog = dialog.noting(Tone::Warning, warning);
    }
    Ok(Move::Ask(Box::new(dialog.with_reason(reason))))
}
