//! The start commands: resume, release, rerun and new objectives. Each asks for confirmation.

use std::collections::{BTreeMap, BTreeSet};

use color_eyre::eyre::Result;
use indexmap::IndexMap;

use super::next_step::{NextStep, Planned, allowed, describe_objective};
use crate::{
    console::{
        intents::intent,
        lookup::agent_budget,
        overlays::{Confirm, Editor, FieldKind, OnConfirm, edit_call, shown_call},
        permissions::why_not_sent,
        prelude::*,
        tracker::Intent,
    },
    planner,
    protocol::{Mission, Phase},
};

const PROPOSED_ROUNDS: u64 = 5;
const MAX_NAMED: usize = 4;

pub(super) fn resume(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let paused: Vec<MissionRef> = targets.paused_missions().collect();
    let is_only_asking = paused.is_empty() && targets.open_objectives.is_empty();
    if is_only_asking && targets.tool_runners().any(RunnerView::is_asking) {
        return super::approvals::waive(targets, reason);
    }
    let dialog = match paused.is_empty() {
        true => resume_objectives(ui, targets)?,
        false => resume_missions(ui, targets, &paused)?,
    };
    let halted = targets.halted_robots().map(|robot| robot.id);
    let budgets = targets.stopped_objectives().filter(|_| !paused.is_empty());
    let budgets = budgets.map(|budget| &*budget.record().objective);
    let left = [
        left_stopped("halted", halted.collect(), format!("{} releases", ui.key(UiAction::Release))),
        left_stopped(
            "stopped",
            budgets.collect(),
            format!("{} again resumes", ui.key(UiAction::Resume)),
        ),
    ];
    let dialog = left.iter().flatten().fold(dialog, |d, note| d.warning(note));
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

/// A note that names what a resume leaves halted or stopped, and the key that would change that.
fn left_stopped(state: &str, mut names: Vec<&str>, next_move: String) -> Option<String> {
    let more = names.split_off(names.len().min(MAX_NAMED)).len();
    let more = if more == 0 { String::new() } else { format!(" and {more} more") };
    (!names.is_empty()).then(|| format!("Still {state}: {}{more}. {next_move}.", names.join(", ")))
}

fn resume_missions(ui: &UiState, targets: &Targets, paused: &[MissionRef]) -> Planned<Confirm> {
    let intents = paused.iter().filter_map(|&(runner, mission)| {
        let action = Action::ResumeMission { mission_id: mission.id.to_string() };
        Intent::new(action, format!("resume {}", mission.title()), [runner])
    });
    let intents = allowed(intents.collect(), targets, Method::ResumeMission)?;
    let named = paused.iter().map(|(_, mission)| {
        let step = mission.current_step();
        let by = mission.control().and_then(|control| control.by.as_deref()).unwrap_or("the agent");
        let why = mission.stop_reason().map(|why| format!(": {why}")).unwrap_or_default();
        let place = format!("{} on {}", step.name(), step.robot_words());
        [mission.title(), &place, &format!("paused by {by}{why}")].join(SEPARATOR)
    });
    let title = format!("Resume {}?", words::count(intents.len(), "mission"));
    let dialog =
        Confirm::new(&title, "resume", OnConfirm::Send(intents)).with_targets(named.collect());
    let can_step = targets.allow(&[Method::StepMission]);
    let step = can_step
        .then(|| format!(" To run one step only, go back and press {}.", ui.key(UiAction::Step)));
    Ok(dialog.note(&format!("The robots will move again.{}", step.unwrap_or_default())))
}

fn resume_objectives(ui: &UiState, targets: &Targets) -> Planned<Confirm> {
    // An objective that was selected directly can have its budget raised even while it is active.
    let objectives: Vec<_> = match targets.objectives.is_empty() {
        true => targets.stopped_objectives().collect(),
        false => targets.open_objectives.values().collect(),
    };
    if objectives.is_empty() {
        let halted = targets.halted_robots().next().ok_or("nothing here is paused")?;
        let key = ui.key(UiAction::Release);
        return Err(format!("nothing is paused. {key} releases {}", halted.id));
    }
    let proposed = |objective: &ObjectiveView| match objective.rounds_left() {
        0 => objective.record().rounds_started + PROPOSED_ROUNDS,
        _ => objective.record().max_rounds,
    };
    let intents = objectives.iter().filter_map(|objective| {
        let record = objective.record();
        let action = Action::ResumeObjective { objective_id: record.id.clone(), max_rounds: None };
        intent(ui, action, format!("resume {}", record.objective))
    });
    let intents = allowed(intents.collect(), targets, Method::ResumeObjective)?;
    let named = objectives.iter().map(|objective| describe_objective(objective)).collect();
    let asking = |title: &str| {
        let dialog = Confirm::new(title, "resume", OnConfirm::Send(intents)).with_targets(named);
        match objectives.iter().any(|objective| objective.runner().follows()) {
            true => dialog.note("Rounds run when its Namzu host next drives it."),
            false => dialog,
        }
    };
    Ok(match objectives[..] {
        [only] => {
            let record = only.record();
            let title = match only.rounds_left() {
                _ if record.phase == Phase::Active => "Raise the budget?",
                0 => "Raise the budget and resume?",
                _ => "Resume this objective?",
            };
            let kind = FieldKind::Budget { used: record.rounds_started, max: record.max_rounds };
            asking(title).with_field(kind, &proposed(only).to_string())
        }
        _ => asking(&format!("Resume {} objectives?", objectives.len()))
            .note("Their budgets stay as they are; raise them one at a time."),
    })
}

pub(super) fn release(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let halted: Vec<_> = targets.halted_robots().collect();
    if halted.is_empty() {
        return Err("nothing here is halted".into());
    }
    let intents = halted.iter().filter_map(|robot| {
        let action = Action::ReleaseRobot { robot_id: robot.id.into() };
        intent(ui, action, format!("release {}", robot.id))
    });
    let intents = allowed(intents.collect(), targets, Method::ReleaseRobot)?;
    let named = halted.iter().filter_map(|robot| {
        let halt = robot.halt()?;
        let why = halt.reason.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        Some(format!(
            "{}{SEPARATOR}halted by {}{why}{}",
            robot.id,
            halt.signature(),
            words::locks(halt)
        ))
    });
    let title = match halted[..] {
        [only] => format!("Release {}?", only.id),
        _ => format!("Release {} robots?", halted.len()),
    };
    let note = match halted.iter().filter_map(|robot| robot.halt()).any(|it| !it.locks.is_empty()) {
        true => "This takes off only your own lock. The robot is free once it has none.",
        false => "Agents and operators can move it again. Nothing is resumed.",
    };
    let dialog = Confirm::new(&title, "release", OnConfirm::Send(intents))
        .with_targets(named.collect())
        .note(note);
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

/// Whether every robot is marked. Releasing them all then also ends the halt of future robots.
pub(super) fn marks_cover_fleet(ui: &UiState, targets: &Targets) -> bool {
    let is_marked = |id: &str| id.is_empty() || targets.robots.contains_key(id);
    let controlled = ui.fleet.runners().filter(|runner| runner.can_run_work());
    let mut robots = controlled.flat_map(|runner| runner.record.robots());
    ui.has_marks() && ui.is_fleet_halted() && robots.all(|robot| is_marked(&robot.robot_id))
}

pub(super) fn release_all(ui: &UiState, reason: Option<&str>) -> Planned {
    let commands = planner::release_all(&ui.fleet, false);
    if commands.is_empty() && !ui.halts_new_runners() && ui.fleet.site_halts.is_empty() {
        return Err("no robot is halted".into());
    }
    let (open, closed): (Vec<_>, Vec<_>) =
        commands.into_iter().partition(|(runner, action)| runner.allows(action.method()));
    let halted = open.iter().map(|(runner, _)| (&runner.name, *runner)).collect::<BTreeMap<_, _>>();
    let halted = halted.into_values().flat_map(|runner| runner.record.robots());
    let (mut by_cause, mut locked) = (IndexMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    for (robot, halt) in halted.filter_map(|robot| Some((robot, robot.halted.as_ref()?))) {
        let cause = (halt.signature(), halt.reason.as_deref());
        let robots =
            if halt.locks.is_empty() { by_cause.entry(cause).or_default() } else { &mut locked };
        robots.insert(&robot.robot_id);
    }
    // Each reason gets its own line, so that a colleague's halt for another reason is noticed.
    by_cause.sort_by_key(|_, robots| robots.len());
    let named = by_cause.iter().map(|((by, why), robots)| {
        let robots = words::list(robots.iter(), MAX_NAMED);
        format!("{robots}{SEPARATOR}halted by {by}{}", words::because(*why))
    });
    let intents = open.iter().filter_map(|(runner, action)| {
        let label = format!("release {}", action.target().map_or("all".into(), |target| target.id));
        Intent::new(action.clone(), label, [*runner])
    });
    let release = OnConfirm::ReleaseAll(
        intents.collect(),
        planner::release_sites(&ui.fleet, &ui.fleet.site_halts),
    );
    let mut dialog = Confirm::new("Release EVERY robot?", "release", release)
        .with_targets(named.collect())
        .note("Agents and operators can move them again. Nothing is resumed.");
    if !locked.is_empty() {
        dialog = dialog.warning(&format!(
            "Locked, and staying halted: {}.",
            words::list(locked.iter(), MAX_NAMED)
        ));
    }
    if let Some((runner, action)) = closed.first() {
        let why = planner::why_not_allowed(runner, action.method());
        dialog = dialog.warning(&format!("Some stay halted: {why}."));
    }
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

fn new_objective(text: &str, mission: Option<Mission>) -> Action {
    let (objective, max_rounds) = (text.into(), PROPOSED_ROUNDS);
    Action::CreateObjective { objective, max_rounds, mission, until: None }
}

pub(super) fn budget(ui: &UiState, targets: &Targets) -> Planned {
    let has_agent = |runner: &&RunnerView| runner.traits().agent && !runner.has_exited();
    let chosen = targets.runners.values().copied().find(has_agent);
    let any = || ui.fleet.runners().find(has_agent).filter(|_| targets.runners.is_empty());
    let runner =
        chosen.or_else(any).ok_or("only `reins attach` and the simulator have an agent")?;
    let old = agent_budget(&ui.fleet, ui.now, runner);
    let text = old.as_ref().map_or("agent budget", |old| &old.record().objective);
    let action = new_objective(text, None);
    let intent = Intent::new(action, format!("budget for {}", runner.name), [runner]);
    let intent = intent.ok_or_else(|| why_not_sent([runner], &[Method::CreateObjective]))?;
    let title = format!("Give the agent of {} a budget?", runner.name);
    let mut dialog = Confirm::new(&title, "give it", OnConfirm::Send(vec![intent]))
        .note("Each call that acts costs a round. With none left, the agent is refused.")
        .with_field(FieldKind::Rounds, &PROPOSED_ROUNDS.to_string())
        .with_field(FieldKind::Objective, text);
    if let Some(old) = &old {
        dialog = dialog.warning(&format!("It replaces: {}", describe_objective(old)));
    }
    Ok(NextStep::Ask(Box::new(dialog)))
}

fn shown_plan(ui: &UiState) -> Result<(MissionRef<'_>, &Mission), String> {
    let (runner, mission) = ui.shown_mission().ok_or("no mission has run here yet")?;
    let plan = mission.full_definition().ok_or("this mission's runner did not send its plan")?;
    Ok(((runner, mission), plan))
}

pub(super) fn edit(ui: &UiState, reason: Option<&str>) -> Planned {
    if let Some((runner, call)) = shown_call(ui) {
        return edit_call(ui, runner, call).map(NextStep::Ask);
    }
    let ((runner, mission), plan) = shown_plan(ui)?;
    if runner.has_exited() || !runner.allows(Method::RunMission) {
        return Err(why_not_sent([runner], &[Method::RunMission]));
    }
    Ok(NextStep::Ask(Box::new(Editor::new(ui, (runner, mission), plan, reason))))
}

pub(super) fn pursue(ui: &UiState, reason: Option<&str>) -> Planned {
    let ((runner, mission), plan) = shown_plan(ui)?;
    let action = new_objective(mission.title(), Some(plan.clone()));
    let runs_missions = Some(runner).filter(|runner| !runner.follows());
    let intent = Intent::new(action, format!("pursue {}", mission.title()), runs_missions);
    let intent = intent.ok_or_else(|| why_not_sent([runner], &[Method::CreateObjective]))?;
    let robots = Vec::from_iter(mission.robots()).join(", ");
    let title = "Pursue this mission as an objective?";
    let dialog = Confirm::new(title, "start", OnConfirm::Send(vec![intent]))
        .with_targets(vec![[mission.title(), &robots, &runner.name].join(SEPARATOR)])
        .note("It runs now, and again until it succeeds or the rounds are spent.")
        .with_field(FieldKind::Rounds, &PROPOSED_ROUNDS.to_string())
        .with_field(FieldKind::Objective, mission.title())
        .with_field(FieldKind::Until, "");
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}
