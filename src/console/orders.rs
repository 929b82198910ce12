//! The commands that this console has sent, until each runner has answered.

use std::collections::VecDeque;

use indexmap::{IndexMap, IndexSet};

use crate::{
    clock::Now,
    fleet::{LogLine, Runner},
    link::{Delivery, Order, Request, RunnerName},
    protocol::{Action, Cursor, Level, Method, Millis, TargetKind, new_id},
};

const NOTES: usize = 500;
/// Commands whose outcome is unknown are remembered in case a runner tells it after all.
const REMEMBERED: usize = 20_000;

/// A command with its targets fixed, and what the operator had seen of each runner by then.
#[derive(Clone, Debug)]
pub struct Intent {
    pub action: Action,
    /// Such as `halt amr`.
    pub label: String,
    pub to: Vec<(RunnerName, Option<Cursor>)>,
}

impl Intent {
    /// `None` if none of the runners allows it.
    pub fn new<'a>(
        action: Action,
        label: String,
        runners: impl IntoIterator<Item = &'a Runner>,
    ) -> Option<Self> {
        let method = action.method();
        let allowing = runners.into_iter().filter(|runner| runner.allows(method));
        let seen = |runner: &Runner| runner.cursor.clone().filter(|_| !method.is_stop());
        let to: Vec<_> = allowing.map(|runner| (runner.name.clone(), seen(runner))).collect();
        (!to.is_empty()).then_some(Self { action, label, to })
    }
}

pub struct Ticket {
    pub action: Action,
    pub label: String,
    pub sent_mono_ms: u64,
    /// The runners that have not answered.
    pub waiting: Vec<RunnerName>,
    unknown: Vec<RunnerName>,
    is_shared: bool,
    batch: u64,
}

/// The commands of one kind that one key sent, such as a halt of every robot.
#[derive(Default)]
struct Batch {
    number: u64,
    opened: Option<(u64, Method)>,
    sent: usize,
    accepted: usize,
}

pub struct Note {
    pub number: u64,
    pub wall_ms: Millis,
    pub runner: RunnerName,
    pub line: LogLine,
}

#[derive(Default)]
pub struct Orders {
    tickets: IndexMap<String, Ticket>,
    newest: Batch,
    /// The ids of the newest commands, answered or not: a journal's entry can follow the answer.
    own: IndexSet<String>,
    /// Oldest first.
    pub notes: VecDeque<Note>,
}

impl Orders {
    /// Returns the command's id, which is the same for every runner, and the requests to send.
    pub fn open(
        &mut self,
        intent: Intent,
        by: &str,
        reason: Option<&str>,
        now: Now,
    ) -> (String, Vec<(RunnerName, Request)>) {
        let Intent { action, label, mut to } = intent;
        let command_id = new_id("cmd");
        if self.own.len() >= REMEMBERED {
            self.own.drain(..REMEMBERED / 4);
        }
        self.own.insert(command_id.clone());
        let is_shared = to.len() > 1;
        if action.method().is_stop() {
            // A held key must not fill the link's queue with copies of what it already resends.
            for earlier in self.pending().filter(|ticket| ticket.action == action) {
                to.retain(|(runner, _)| !earlier.waiting.contains(runner));
            }
        }
        let waiting: Vec<_> = to.iter().map(|(runner, _)| runner.clone()).collect();
        let requests = to.into_iter().map(|(runner, seen)| {
            let (command_id, action) = (command_id.clone(), action.clone());
            let reason = reason.map(String::from);
            (runner, Request::Command(Order { command_id, by: by.into(), reason, action, seen }))
        });
        let requests = requests.collect();
        if self.tickets.len() >= REMEMBERED {
            self.tickets.retain(|_, ticket| !ticket.waiting.is_empty());
        }
        if !waiting.is_empty() {
            let opened = Some((now.mono_ms, action.method()));
            if self.newest.opened != opened || self.newest.accepted > 0 {
                self.newest = Batch { number: self.newest.number + 1, opened, ..Batch::default() };
            }
            self.newest.sent += 1;
            let (sent_mono_ms, unknown, batch) = (now.mono_ms, Vec::new(), self.newest.number);
            let ticket = Ticket { action, label, sent_mono_ms, waiting, unknown, is_shared, batch };
            self.tickets.insert(command_id.clone(), ticket);
        }
        (command_id, requests)
    }

    /// Returns what to tell the operator.
    pub fn settle(
        &mut self,
        runner: &RunnerName,
        command_id: &str,
        delivery: &Delivery,
        now: Now,
    ) -> Option<LogLine> {
        let ticket = self.tickets.get_mut(command_id)?;
        ticket.waiting.retain(|name| name != runner);
        ticket.unknown.retain(|name| name != runner);
        if *delivery == Delivery::Unknown {
            ticket.unknown.push(runner.clone());
        }
        let (level, outcome) = outcome(delivery, ticket, runner);
        let place = if ticket.is_shared && level > Level::Info {
            format!(" on {runner}")
        } else {
            "".into()
        };
        let mut line = LogLine { level, text: format!("{}{place}: {outcome}", ticket.label) };
        let is_settled = ticket.waiting.is_empty() && ticket.unknown.is_empty();
        if level > Level::Info {
            // One runner's trouble keeps it out of the count, whatever the others answer.
            ticket.batch = 0;
        } else if ticket.batch == self.newest.number {
            // Only the last answer stays on screen, and must not read as the only one.
            self.newest.accepted += usize::from(is_settled);
            if let Batch { sent: sent @ 2.., accepted, .. } = self.newest {
                line.text = format!("{} ({accepted} of {sent} accepted)", line.text);
            }
        }
        if is_settled {
            self.tickets.shift_remove(command_id);
        }
        // The runner's journal has every answer but these.
        if !matches!(delivery, Delivery::Answered(Ok(_))) {
            let number = self.notes.back().map_or(0, |last| last.number + 1);
            let (wall_ms, runner) = (now.wall_ms, runner.clone());
            self.notes.push_back(Note { number, wall_ms, runner, line: line.clone() });
            if self.notes.len() > NOTES {
                self.notes.pop_front();
            }
        }
        Some(line)
    }

    pub fn is_own(&self, command_id: &str) -> bool {
        self.own.contains(command_id)
    }

    /// Oldest first.
    pub fn pending(&self) -> impl Iterator<Item = &Ticket> {
        self.tickets.values().filter(|ticket| !ticket.waiting.is_empty())
    }

    pub fn pending_stops(&self) -> impl Iterator<Item = &Ticket> {
        self.pending().filter(|ticket| ticket.action.method().is_stop())
    }

    /// The newest command for this target that has no answer yet.
    pub fn asked_of(&self, kind: TargetKind, id: &str) -> Option<&Ticket> {
        let aims_here = |ticket: &&Ticket| {
            ticket.action.target().is_some_and(|target| target.kind == kind && target.id == id)
        };
        self.tickets.values().rev().filter(|ticket| !ticket.waiting.is_empty()).find(aims_here)
    }

    /// The requests that would end the resending of every pending stop.
    pub fn abandonments(&self) -> Vec<(RunnerName, Request)> {
        let stops = self.tickets.iter().filter(|(_, ticket)| ticket.action.method().is_stop());
        let requests = stops.flat_map(|(id, ticket)| {
            let abandon = || Request::Abandon { command_id: id.clone() };
            ticket.waiting.iter().map(move |runner| (runner.clone(), abandon()))
        });
        requests.collect()
    }
}

impl Ticket {
    /// `halt`, `pause` and so on.
    pub fn verb(&self) -> &str {
        self.action.method().name().rsplit('/').next().unwrap_or_default()
    }
}

fn outcome(delivery: &Delivery, ticket: &Ticket, runner: &str) -> (Level, String) {
    match delivery {
        Delivery::Answered(Ok(accepted)) if accepted.durable == Some(false) => {
            (Level::Alert, "in effect but NOT SAVED, so a restart would forget it".into())
        }
        // Runners that share a name share their halts, so the second finds nothing to change.
        Delivery::Answered(Ok(accepted)) if accepted.changed || ticket.is_shared => {
            (Level::Info, "accepted".into())
        }
        Delivery::Answered(Ok(_)) => (Level::Info, "accepted, nothing to change".into()),
        Delivery::Answered(Err(refusal)) => (Level::Warning, format!("REFUSED: {refusal}")),
        Delivery::NotSent => {
            (Level::Warning, format!("NOT SENT, the link to {runner} is down; try again later"))
        }
        Delivery::Unknown if ticket.action.method().is_stop() => {
            (Level::Warning, "no longer resent; outcome UNKNOWN, it may still arrive".into())
        }
        Delivery::Unknown => {
            (Level::Warning, format!("outcome UNKNOWN, the link dropped before {runner} answered"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Accepted, RefusalCode};

    #[test]
    fn the_answers_to_one_key_are_counted_together() {
        let (mut orders, dock, now) = (Orders::default(), RunnerName::from("dock"), Now::default());
        let halt = |orders: &mut Orders, robot: &str| {
            let action = Action::HaltRobot { robot_id: robot.into() };
            let (label, to) = (format!("halt {robot}"), vec![(dock.clone(), None)]);
            orders.open(Intent { action, label, to }, "ana", None, now).0
        };
        let accepted = Delivery::Answered(Ok(Accepted::changed(true)));
        let refused = Delivery::Answered(Err(RefusalCode::NotFound.because("no such robot")));
        let [amr, arm, agv] = ["amr", "arm", "agv"].map(|robot| halt(&mut orders, robot));
        orders.settle(&dock, &amr, &accepted, now);
        orders.settle(&dock, &arm, &refused, now);
        let last = orders.settle(&dock, &agv, &accepted, now).unwrap();
        assert_eq!(last.text, "halt agv: accepted (2 of 3 accepted)");
        let alone = halt(&mut orders, "amr");
        assert_eq!(
            orders.settle(&dock, &alone, &accepted, now).unwrap().text,
            "halt amr: accepted"
        );
    }
}
