//! Halts every robot: sends the requests that the planner asks for, and shows the planner's report.

use std::collections::HashSet;

use super::{
    prelude::*,
    tracker::{HaltAllProgress, TrackedCommand},
};
use crate::{
    link::Update,
    planner::{HaltAll, HaltProblem},
};

/// The message names this many problems. The log has all of them.
const MAX_SHOWN: usize = 2;
/// Between two reports on a site, a millisecond passes for each so many of its runners.
const RUNNERS_FOR_A_MS: usize = 40;

pub fn start(ui: &mut UiState, reason: Option<&str>) {
    ui.commands.remember_stop(None, "halt of all robots");
    let mut plan = HaltAll::new(&ui.settings.operator, reason, false);
    if let Some(earlier) = ui.halt_all.take() {
        plan = plan.taking_over(earlier.plan);
    }
    ui.halt_all = Some(HaltAllProgress {
        plan,
        is_undone: false,
        has_news: true,
        next_report_ms: 0,
        shown: None,
        logged: HashSet::new(),
    });
    ui.commands.halt_all = Some(TrackedCommand::new(
        Action::HaltFleet { list: false },
        "halt all".into(),
        ui.real_now,
    ));
    for name in Vec::from_iter(ui.live_fleet().runners().map(|runner| runner.name.clone())) {
        follow_runner(ui, &name);
    }
}

/// Call this before an update is applied to the fleet, and [`follow_runner`] after.
pub fn note_answer(ui: &mut UiState, runner: &RunnerName, update: &Update) {
    let Some(halt) = &mut ui.halt_all else { return };
    halt.has_news |= halt.plan.is_waiting_for(runner)
        && matches!(update, Update::Command { .. } | Update::Down(_));
    if let Update::Command { command_id, state } = update {
        // The only request this can return is to subscribe, which a console's links do anyway.
        halt.plan.record_delivery(runner, command_id, state);
    }
}

pub fn follow_runner(ui: &mut UiState, name: &RunnerName) {
    let Some(mut halt) = ui.halt_all.take() else { return };
    let (runner, was_waiting) = (ui.live_fleet().runner(name), halt.plan.is_waiting_for(name));
    let requests =
        runner.map(|runner| halt.plan.next_requests(runner, ui.real_now)).unwrap_or_default();
    if runner.is_none() {
        halt.plan.forget(name);
    }
    halt.has_news |= was_waiting != halt.plan.is_waiting_for(name);
    // A runner that has exited is halted if it starts again, but is not shown as pending meanwhile.
    let is_pending = halt.plan.is_waiting_for(name) && !runner.is_some_and(RunnerView::has_exited);
    if let Some(sent) = &mut ui.commands.halt_all {
        sent.waiting.remove(name);
        sent.waiting.extend(is_pending.then(|| name.clone()));
    }
    ui.halt_all = Some(halt);
    for request in requests {
        if let LinkRequest::Command(command) = &request {
            ui.commands.remember_own(&command.command_id);
        }
        ui.request(name.clone(), request);
    }
}

/// Stops halting new runners, and stops resending to the runners for which `gives_up` is true.
pub fn end(ui: &mut UiState, gives_up: impl Fn(&RunnerView) -> bool) {
    let Some(mut halt) = ui.halt_all.take() else { return };
    halt.plan.end();
    let waiting =
        halt.plan.waiting().filter(|name| ui.live_fleet().runner(name).is_some_and(&gives_up));
    let names = Vec::from_iter(waiting.cloned());
    for name in &names {
        for request in halt.plan.abandon(name) {
            ui.request(name.clone(), request);
        }
    }
    ui.halt_all = Some(halt);
    names.iter().for_each(|name| follow_runner(ui, name));
}

/// Ends the halt, and takes its report off the screen, where it would hide the news of the release.
pub fn note_release(ui: &mut UiState) {
    let Some(halt) = &mut ui.halt_all else { return };
    halt.plan.end();
    halt.is_undone = true;
    ui.message.take_if(|(shown, _)| Some(&*shown) == halt.shown.as_ref());
}

pub fn report(ui: &mut UiState) {
    let now = ui.real_now.mono_ms;
    let Some(mut halt) = ui.halt_all.take_if(|it| it.has_news && now >= it.next_report_ms) else {
        return;
    };
    halt.next_report_ms = now + (ui.live_fleet().summarized_count() / RUNNERS_FOR_A_MS) as u64;
    let report = halt.plan.report(ui.live_fleet(), ui.real_now);
    // Runners that may still answer are left out, since the footer already lists them as pending.
    let problems = report.problems.into_iter().filter(|(kind, _)| *kind != HaltProblem::Awaited);
    let problems = Vec::from_iter(problems.map(|(_, text)| text));
    for text in problems.iter().filter(|text| !halt.logged.contains(*text)) {
        let line = LogLine { level: Level::Alert, text: text.clone() };
        ui.commands.note("all".into(), line, ui.real_now);
    }
    let is_pending = ui.commands.halt_all.as_ref().is_some_and(|sent| !sent.waiting.is_empty());
    let has_failed = report.summary.is_none() && !is_pending;
    let summary =
        report.summary.or(has_failed.then(|| "halt all: no runner has accepted it".into()));
    let (hidden, log) = (problems.len().saturating_sub(MAX_SHOWN), UiAction::Show(ViewId::LOG));
    let more = (hidden > 0).then(|| format!("{hidden} more in the log ({})", ui.key(log)));
    let parts = summary.into_iter().chain(problems.iter().take(MAX_SHOWN).cloned()).chain(more);
    let level = if problems.is_empty() && !has_failed { Level::Info } else { Level::Alert };
    let line =
        parts.reduce(|line, part| format!("{line}; {part}")).map(|text| LogLine { level, text });
    let line = line.filter(|_| !halt.is_undone);
    if line != halt.shown {
        ui.message.take_if(|(shown, _)| Some(&*shown) == halt.shown.as_ref());
        line.iter().for_each(|line| ui.say(line.level, &line.text));
    }
    (halt.has_news, halt.shown, halt.logged) = (false, line, HashSet::from_iter(problems));
    ui.halt_all = Some(halt);
}
