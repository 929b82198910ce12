//! The commands that lock a halt, take a lock off, and override other operators' locks.

use super::next_step::{NextStep, Planned, allowed};
use crate::console::{
    intents::intent,
    overlays::{Confirm, OnConfirm},
    prelude::*,
};

pub(super) fn lock(ui: &UiState, targets: &Targets) -> Planned {
    let intents = targets.robots.keys().filter_map(|&id| {
        intent(ui, Action::LockRobot { robot_id: id.into() }, format!("lock {id}"))
    });
    allowed(intents.collect(), targets, Method::LockRobot).map(NextStep::Send)
}

pub(super) fn unlock(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let action = |robot_id| Action::UnlockRobot { robot_id };
    let dialog = on_locked(ui, targets, "Take your lock off?", action)?;
    let note = "The robot stays halted, and anyone can release it once it has no lock.";
    Ok(NextStep::Ask(Box::new(dialog.note(note).with_reason(reason))))
}

pub(super) fn override_locks(ui: &UiState, targets: &Targets, reason: Option<&str>) -> Planned {
    let action = |robot_id| Action::OverrideLocks { robot_id };
    let dialog = on_locked(ui, targets, "OVERRIDE the locks, and release?", action)?;
    if reason.is_none() {
        let key = ui.key(UiAction::Override);
        return Err(format!(
            "nothing was sent: an override needs a reason, as in {key} ROBOT REASON"
        ));
    }
    let warning = "Someone may be working on the robot. Everyone is told that you did this.";
    Ok(NextStep::Ask(Box::new(dialog.warning(warning).with_reason(reason))))
}

/// A dialog that sends `action` for each target that is locked, and lists the locks.
fn on_locked(
    ui: &UiState,
    targets: &Targets,
    title: &str,
    action: fn(String) -> Action,
) -> Planned<Confirm> {
    let halts = targets.robots.values().filter_map(|robot| Some((robot.id, robot.halt()?)));
    let locked = Vec::from_iter(halts.filter(|(_, halt)| !halt.locks.is_empty()));
    let method = action(locked.first().ok_or("nothing here is locked")?.0.into()).method();
    let verb = method.verb();
    let intents =
        locked.iter().filter_map(|&(id, _)| intent(ui, action(id.into()), format!("{verb} {id}")));
    let on_confirm = OnConfirm::Send(allowed(intents.collect(), targets, method)?);
    let named = locked.iter().map(|(id, halt)| format!("{id}{SEPARATOR}{}", words::halted(halt)));
    Ok(Confirm::new(title, verb, on_confirm).with_targets(named.collect()))
}
