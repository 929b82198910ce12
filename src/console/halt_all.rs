//! The console's side of a halt of every robot: it sends what the planner says, and shows its report.

use std::collections::HashSet;

use super::{
    app::{App, ConsoleEffect},
    keymap::{Act, View},
    orders::Ticket,
};
use crate::{
    fleet::{LogLine, RunnerView},
    link::{LinkRequest, RunnerName, Update},
    planner::{HaltAll, HaltProblem},
    protocol::{Action, Level},
};

/// The log has the rest.
const SHOWN_GAPS: usize = 2;

pub struct HaltOfAll {
    plan: HaltAll,
    /// Something has happened that may change its report.
    has_news: bool,
    said: Option<LogLine>,
    logged: HashSet<String>,
}

impl App {
    pub fn start_halt_all(&mut self, reason: Option<&str>) {
        let mut plan = HaltAll::new(&self.settings.operator, reason, false);
        if let Some(earlier) = self.halt_all.take() {
            plan = plan.taking_over(earlier.plan);
        }
        self.halt_all =
            Some(HaltOfAll { plan, has_news: true, said: None, logged: HashSet::new() });
        self.orders.halt_all =
            Some(Ticket::new(Action::HaltFleet { list: false }, "halt all".into(), self.real_now));
        for name in Vec::from_iter(self.live_fleet().runners().map(|runner| runner.name.clone())) {
            self.follow_halt_all(&name);
        }
    }

    /// A runner that this console reaches from now on is halted too.
    pub fn is_halting_newcomers(&self) -> bool {
        self.halt_all.as_ref().is_some_and(|halt| halt.plan.is_in_force())
    }

    /// Comes before the update is folded, and [`App::follow_halt_all`] after.
    pub fn settle_halt_all(&mut self, runner: &RunnerName, update: &Update) {
        let Some(halt) = &mut self.halt_all else { return };
        halt.has_news |= halt.plan.is_waiting_for(runner)
            && matches!(update, Update::Command { .. } | Update::Down(_));
        if let Update::Command { command_id, state } = update {
            // A console's links subscribe by themselves, which is all that this can ask for.
            halt.plan.record_delivery(runner, command_id, state);
        }
    }

    pub fn follow_halt_all(&mut self, name: &RunnerName) {
        let Some(mut halt) = self.halt_all.take() else { return };
        let (runner, was_waiting) =
            (self.live_fleet().runner(name), halt.plan.is_waiting_for(name));
        let requests =
            runner.map(|runner| halt.plan.next_requests(runner, self.real_now)).unwrap_or_default();
        if runner.is_none() {
            halt.plan.forget(name);
        }
        halt.has_news |= was_waiting != halt.plan.is_waiting_for(name);
        // One that has exited gets the halt if it starts again, but owes no answer meanwhile.
        let is_owing =
            halt.plan.is_waiting_for(name) && !runner.is_some_and(RunnerView::has_exited);
        if let Some(ticket) = &mut self.orders.halt_all {
            match is_owing {
                true => ticket.waiting.insert(name.clone()),
                false => ticket.waiting.remove(name),
            };
        }
        self.halt_all = Some(halt);
        for request in requests {
            if let LinkRequest::Command(order) = &request {
                self.orders.claim(&order.command_id);
            }
            self.effects.push(ConsoleEffect::Send(name.clone(), request));
        }
    }

    /// Halts no more runners, and stops resending to those for which `gives_up` holds.
    pub fn end_halt_all(&mut self, gives_up: impl Fn(&RunnerView) -> bool) {
        let Some(mut halt) = self.halt_all.take() else { return };
        halt.plan.end();
        let waiting = halt
            .plan
            .waiting()
            .filter(|name| self.live_fleet().runner(name).is_some_and(&gives_up));
        let names = Vec::from_iter(waiting.cloned());
        for name in &names {
            self.effects.extend(
                halt.plan
                    .abandon(name)
                    .into_iter()
                    .map(|request| ConsoleEffect::Send(name.clone(), request)),
            );
        }
        self.halt_all = Some(halt);
        names.iter().for_each(|name| self.follow_halt_all(name));
    }

    pub fn report_halt_all(&mut self) {
        let Some(mut halt) = self.halt_all.take_if(|halt| halt.has_news) else { return };
        let report = halt.plan.report(self.live_fleet(), self.real_now);
        // The line of pending commands names those whose answer is on its way.
        let problems = Vec::from_iter(
            report
                .problems
                .into_iter()
                .filter(|(problem, _)| *problem != HaltProblem::Awaited)
                .map(|(_, text)| text),
        );
        for text in problems.iter().filter(|text| !halt.logged.contains(*text)) {
            self.orders.note(
                "all".into(),
                LogLine { level: Level::Alert, text: text.clone() },
                self.real_now,
            );
        }
        let is_pending =
            self.orders.halt_all.as_ref().is_some_and(|ticket| !ticket.waiting.is_empty());
        let is_futile = report.summary.is_none() && !is_pending;
        let summary =
            report.summary.or(is_futile.then(|| "halt all: no runner has accepted it".into()));
        let more = (problems.len() > SHOWN_GAPS).then(|| {
            format!(
                "{} more in the log ({})",
                problems.len() - SHOWN_GAPS,
                self.key(Act::Show(View::Log))
            )
        });
        let parts =
            summary.into_iter().chain(problems.iter().take(SHOWN_GAPS).cloned()).chain(more);
        let level = if problems.is_empty() && !is_futile { Level::Info } else { Level::Alert };
        let line = parts
            .reduce(|line, part| format!("{line}; {part}"))
            .map(|text| LogLine { level, text });
        if line != halt.said {
            self.message.take_if(|(shown, _)| Some(&*shown) == halt.said.as_ref());
            line.iter().for_each(|line| self.say(line.level, &line.text));
        }
        (halt.has_news, halt.said, halt.logged) = (false, line, HashSet::from_iter(problems));
        self.halt_all = Some(halt);
    }
}
