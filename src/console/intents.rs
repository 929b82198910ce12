//! Builds commands, each addressed to the runners that have its target and allow it.

use super::{prelude::*, tracker::Intent};
use crate::{planner, protocol::Approval};

/// Returns `None` if no runner that has the action's target allows the action.
pub fn intent(ui: &UiState, action: Action, label: String) -> Option<Intent> {
    let recipients = planner::recipients(ui.live_fleet(), &action, ui.real_now);
    Intent::new(action, label, recipients)
}

pub fn halt_robot(ui: &UiState, id: &str) -> Option<Intent> {
    intent(ui, Action::HaltRobot { robot_id: id.into() }, format!("halt {id}"))
}

pub fn cancel_mission((runner, mission): MissionRef) -> Option<Intent> {
    let action = Action::CancelMission { mission_id: mission.id.to_string() };
    Intent::new(action, format!("cancel {}", mission.title()), [runner])
}

pub fn pause_objective(ui: &UiState, objective: &ObjectiveView) -> Option<Intent> {
    let record = objective.record();
    let action = Action::PauseObjective { objective_id: record.id.clone() };
    intent(ui, action, format!("pause {}", record.objective))
}

pub fn deny(runner: &RunnerView, approval: &Approval) -> Option<Intent> {
    let action = Action::Deny { approval_id: approval.approval_id.clone() };
    Intent::new(action, format!("deny {}", approval.robot_id), [runner])
}
