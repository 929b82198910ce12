//! Turns an action and its targets into commands for runners, with a dialog first if one is needed.

mod approvals;
mod locks;
mod next_step;
mod starts;
mod stops;

use std::collections::BTreeSet;

use color_eyre::eyre::Result;
use next_step::{NextStep, Planned};

use super::{
    halt_all, loading, navigate,
    overlays::Overlay,
    permissions::{self, why_not_sent},
    prelude::*,
    request::{CommandRequest, Scope},
    tracker::Intent,
    travel,
};

/// Sends the command, or returns the dialog that must confirm it first.
pub fn run(ui: &mut UiState, request: CommandRequest) -> Option<Box<dyn Overlay>> {
    let act = request.act;
    // Work shown in the past may have ended, so these stops return to the present and act there.
    let needs_present = act.is_stop() && !matches!(act, UiAction::Halt | UiAction::HaltAll)
        || act == UiAction::Halt && matches!(request.scope, Scope::Named(_));
    if needs_present && ui.past.is_some() && permissions::is_offered(ui, act) {
        travel::return_to_now(ui);
    }
    if let Err(why) = check(ui, act).and_then(|()| select_sole_target(ui, &request)) {
        ui.warn(why);
        return None;
    }
    let reruns = ui.shown_mission().filter(|_| matches!(act, UiAction::Edit | UiAction::Pursue));
    let unloaded = reruns.and_then(|(_, mission)| mission.unloaded_definition());
    if loading::lacks_large_values(ui, act, Vec::from_iter(unloaded)) {
        return None;
    }
    let uses_marks = matches!(request.scope, Scope::Chosen) && ui.has_marks();
    let (targets, reason) = (request.targets(ui), request.reason.as_deref());
    match plan(ui, &request, &targets) {
        Ok(NextStep::Send(intents)) => {
            let missed = missed_targets(act, &targets, &intents);
            let runners = stops::runners_left_out(ui, &targets).filter(|_| act == UiAction::Halt);
            let left_out = missed.into_iter().chain(runners).reduce(|a, b| format!("{a}; {b}"));
            for intent in intents {
                ui.send(intent, reason);
            }
            if uses_marks {
                navigate::clear_marks(ui);
            }
            if let Some(warning) = left_out {
                ui.warn(warning);
            }
        }
        Ok(NextStep::Ask(overlay)) => {
            ui.dialog_uses_marks = uses_marks;
            return Some(overlay);
        }
        Ok(NextStep::HaltAll) => halt_all::start(ui, reason),
        Err(why) => {
            // Clear the marks even so, or the next halt would hit them and miss the selected robot.
            if uses_marks && act.is_stop() {
                navigate::clear_marks(ui);
            }
            ui.warn(why);
        }
    }
    None
}

/// Fails with the reason if this console cannot send this kind of command to any target.
pub fn check(ui: &UiState, act: UiAction) -> Result<(), String> {
    Err(match act {
        _ if ui.event_store.is_file() => "nothing was sent: this is a recording".into(),
        _ if ui.is_read_only => "nothing was sent: this console is read-only".into(),
        _ if permissions::is_read_only(ui) => {
            why_not_sent(ui.live_fleet().runners(), act.methods())
        }
        _ if ui.past.is_some() && !act.is_stop() => {
            format!("nothing starts from the past: {} returns to now", ui.key(UiAction::Present))
        }
        _ => return Ok(()),
    })
}

/// Selects the target if there is exactly one. Fails if the action takes one and was given several.
fn select_sole_target(ui: &mut UiState, request: &CommandRequest) -> Result<(), String> {
    let takes_one = matches!(request.act, UiAction::Edit | UiAction::Pursue | UiAction::Budget);
    let rows = match &request.scope {
        Scope::Named(rows) => rows.clone(),
        Scope::Chosen if takes_one && ui.has_marks() => ui.list().marks.iter().cloned().collect(),
        Scope::All => Vec::new(),
        Scope::Chosen | Scope::Unlisted(_) => return Ok(()),
    };
    match &rows[..] {
        [row] => navigate::reveal(ui, row.clone()),
        _ if takes_one && matches!(request.scope, Scope::Chosen) => {
            let advice = format!("{} clears the marks", ui.key(UiAction::Back));
            return Err(format!("this takes one row, and {} are marked: {advice}", rows.len()));
        }
        _ if takes_one => return Err("this takes one target".into()),
        _ => {}
    }
    Ok(())
}

fn plan(ui: &UiState, request: &CommandRequest, targets: &Targets) -> Planned {
    let (act, reason) = (request.act, request.reason.as_deref());
    let runners = targets.runners.values().copied();
    match (act, &request.scope) {
        (UiAction::HaltAll, _) => Ok(NextStep::HaltAll),
        (_, Scope::Unlisted(id)) => stops::halt_by_id(ui, [id.as_str()]),
        (UiAction::Release, Scope::All) => starts::release_all(ui, reason),
        (UiAction::Budget, _) => starts::budget(ui, targets),
        (UiAction::Answer, scope) => {
            approvals::answer(ui, targets, !matches!(scope, Scope::Named(_)), reason)
        }
        _ if targets.runners.is_empty() => Err("select a robot, mission or objective first".into()),
        _ if targets.are_only_plans() => Err("nothing was sent: reins only watches a plan".into()),
        (UiAction::Halt, _) => stops::halt(ui, targets),
        _ if !targets.allow(act.methods()) => Err(why_not_sent(runners, act.methods())),
        (UiAction::Pause, _) => stops::pause(ui, targets, reason),
        (UiAction::Cancel, _) => stops::cancel(ui, targets, reason),
        (UiAction::Resume, _) => starts::resume(ui, targets, reason),
        (UiAction::Release, Scope::Chosen) if starts::marks_cover_fleet(ui, targets) => {
            starts::release_all(ui, reason)
        }
        (UiAction::Release, _) => starts::release(ui, targets, reason),
        (UiAction::Lock, _) => locks::lock(ui, targets),
        (UiAction::Unlock, _) => locks::unlock(ui, targets, reason),
        (UiAction::Override, _) => locks::override_locks(ui, targets, reason),
        (UiAction::Deny, _) => approvals::deny_requests(ui, targets),
        (UiAction::Ask, _) => approvals::require(targets),
        (UiAction::AskOff, _) => approvals::waive(targets, reason),
        (UiAction::Step, _) => approvals::single_step(ui, targets, reason),
        (UiAction::Steer, _) => approvals::steer(ui, targets, reason),
        (UiAction::Edit, _) => starts::edit(ui, reason),
        _ => starts::pursue(ui, reason),
    }
}

/// A warning that names the targets of a halt or a pause for which no command could be sent.
fn missed_targets(act: UiAction, targets: &Targets, intents: &[Intent]) -> Option<String> {
    let objectives = targets.objectives.iter().map(|view| &*view.record().id);
    let (mut meant, noun): (BTreeSet<&str>, _) = match act {
        UiAction::Halt | UiAction::Lock => (targets.robots.keys().copied().collect(), "robot"),
        UiAction::Pause if !targets.objectives.is_empty() => (objectives.collect(), "objective"),
        UiAction::Pause => (targets.missions.keys().map(|key| &*key.id).collect(), "mission"),
        _ => return None,
    };
    meant.remove("");
    for target in intents.iter().filter_map(|intent| intent.action.target()) {
        meant.remove(&*target.id);
    }
    let (done, verb) = match act {
        UiAction::Pause => ("PAUSED", "pause"),
        UiAction::Lock => ("LOCKED", "lock"),
        _ => ("HALTED", "halt"),
    };
    let (count, ids) = (words::count(meant.len(), noun), Vec::from_iter(meant).join(", "));
    (!ids.is_empty()).then(|| format!("NOT {done}: {count} that no runner here can {verb}: {ids}"))
}
