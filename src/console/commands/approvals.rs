//! The commands that keep a human in the loop: answer a request, turn asking on or off, run a
//! single step, and steer the agent.

use super::next_step::{NextStep, Planned, allowed};
use crate::{
    console::{
        intents::{deny, intent},
        overlays::{ApprovalDialog, Confirm, FieldKind, OnConfirm},
        permissions::why_not_sent,
        prelude::*,
        tracker::Intent,
    },
    fleet::WorkStatus,
    protocol::Approval,
};

fn requests_of<'a>(ui: &'a UiState, targets: &Targets) -> Vec<(&'a RunnerView, &'a Approval)> {
    let mut requests = ui.fleet.waiting_approvals(ui.now);
    requests.retain(|(_, approval)| targets.robots.contains_key(&*approval.robot_id));
    requests
}

/// Opens the request of the chosen robot. With `or_any`, it opens the most urgent one otherwise.
pub(super) fn answer(
    ui: &UiState,
    targets: &Targets,
    or_any: bool,
    reason: Option<&str>,
) -> Planned {
    let any = || ui.fleet.waiting_approvals(ui.now).first().copied().filter(|_| or_any);
    let request = requests_of(ui, targets).first().copied().or_else(any);
    let (runner, approval) = request.ok_or("nothing is waiting for approval")?;
    let dialog = ApprovalDialog::new(ui, runner, approval, reason);
    Ok(NextStep::Ask(Box::new(dialog.ok_or_else(|| why_not_sent([runner], &[Method::Approve]))?)))
}

pub(super) fn deny_requests(ui: &UiState, targets: &Targets) -> Planned {
    let requests = requests_of(ui, targets);
    if requests.is_empty() {
        return Err("nothing was sent: nothing here is waiting for approval".into());
    }
    let intents = requests.into_iter().filter_map(|(runner, approval)| deny(runner, approval));
    Ok(NextStep::Send(allowed(intents.collect(), targets, Method::Deny)?))
}

pub(super) fn require(targets: &Targets) -> Planned {
    let intents = targets.runners.values().filter(|it| !it.has_exited()).filter_map(|runner| {
        Intent::new(Action::RequireApproval {}, "turn asking on".into(), [*runner])
    });
    Ok(NextStep::Send(allowed(intents.collect(), targets, Method::RequireApproval)?))
}

pub(super) fn waive(targets: &Targets, reason: Option<&str>) -> Planned {
    let asking = Vec::from_iter(targets.runners.values().copied().filter(|it| it.is_asking()));
    if asking.is_empty() {
        return Err("asking is not turned on here".into());
    }
    let intents = asking.iter().filter_map(|runner| {
        Intent::new(Action::WaiveApproval {}, "turn asking off".into(), [*runner])
    });
    let intents = allowed(intents.collect(), targets, Method::WaiveApproval)?;
    let dialog = Confirm::new("Turn asking off?", "turn it off", OnConfirm::Send(intents))
        .with_targets(asking.iter().map(|runner| runner.name.to_string()).collect())
        .note("Its agent can then move robots without approval, within any policy.")
        .note("Requests that are waiting now still need an answer.");
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

pub(super) fn single_step(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let held = targets.paused_missions().filter(|(_, it)| it.status() == WorkStatus::Paused);
    let held = Vec::from_iter(held);
    if held.is_empty() {
        return Err(match targets.paused_missions().next() {
            Some(_) => "its step is still running: wait for the pause to take effect".into(),
            None => format!("no mission here is paused: {} pauses one", ui.key(UiAction::Pause)),
        });
    }
    let intents = held.iter().filter_map(|&(runner, mission)| {
        let action = Action::StepMission { mission_id: mission.id.to_string() };
        Intent::new(action, format!("one step of {}", mission.title()), [runner])
    });
    let intents = allowed(intents.collect(), targets, Method::StepMission)?;
    let named = held.iter().map(|(_, mission)| {
        let step = mission.current_step();
        let inputs = step.definition().and_then(|it| it.inputs.as_ref());
        let inputs = inputs.map(|it| words::brief(&it.value().to_string())).unwrap_or_default();
        let what =
            format!("{} on {}: {} {inputs}", step.name(), step.robot_words(), step.capability());
        [mission.title(), &what].join(SEPARATOR)
    });
    let dialog = Confirm::new("Run one step?", "run it", OnConfirm::Send(intents))
        .with_targets(named.collect())
        .note("The robot will move. The mission pauses again after this one attempt.");
    Ok(NextStep::Ask(Box::new(dialog.with_reason(reason))))
}

pub(super) fn steer(ui: &UiState, targets: &Targets, message: Option<&str>) -> Planned {
    let missions = targets.missions.values().filter_map(|&(runner, mission)| {
        let action = Action::SteerMission { mission_id: mission.id.to_string() };
        let named = format!("{} on {}", mission.title(), mission.current_step().robot_words());
        Some((Intent::new(action, format!("steer {}", mission.title()), [runner])?, named))
    });
    let has_mission =
        |id: &str| targets.missions.values().any(|(_, it)| it.robots().any(|it| it == id));
    let robots = targets.robots.keys().filter(|id| !has_mission(id)).filter_map(|&id| {
        let intent = intent(ui, Action::SteerRobot { robot_id: id.into() }, format!("steer {id}"))?;
        Some((intent, format!("what the agent is doing on {id}")))
    });
    let (intents, named): (Vec<_>, Vec<_>) = missions.chain(robots).unzip();
    if intents.is_empty() {
        return Err("nothing was sent: there is no mission or agent here to steer".into());
    }
    let dialog = Confirm::new(
        "Cancel, tell the agent why, and let it go on?",
        "steer",
        OnConfirm::Send(intents),
    )
    .with_targets(named)
    .with_field(FieldKind::Message, message.unwrap_or_default());
    Ok(NextStep::Ask(Box::new(dialog)))
}
