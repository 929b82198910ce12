//! The commands that one invocation has sent, and the report of what became of each.

use std::collections::HashMap;

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{Commanding, Failure, client::Client, output};
use crate::{
    link::{Delivery, Order, Request, RunnerName},
    protocol::{Accepted, Action, Refusal, RefusalCode, TargetKind, limits, new_id},
};

pub struct Sent<'a> {
    options: &'a Commanding,
    /// By method and target, so that one command keeps its id on every runner.
    command_ids: HashMap<(&'static str, Option<String>), String>,
    commands: Vec<Command>,
    refusals: Vec<String>,
    silences: Vec<String>,
}

struct Command {
    runner: RunnerName,
    id: String,
    action: Action,
    /// Sent without knowing that the runner has its target, so `not_found` is no news.
    blind: bool,
    accepted: Option<Accepted>,
    reported: bool,
}

impl Command {
    fn verb(&self) -> &'static str {
        match &self.action {
            Action::CreateObjective { .. } => "pursue",
            Action::RunMission { rerun_of: Some(_), .. } => "rerun",
            action => action.method().name().split_once('/').map_or("", |(_, verb)| verb),
        }
    }

    /// Such as `halt amr`.
    fn words(&self) -> String {
        let target = self.action.target().map(|target| format!(" {}", target.id));
        format!("{}{}", self.verb(), target.unwrap_or_default())
    }
}

/// One line of `--json`.
#[skip_serializing_none]
#[derive(Serialize)]
struct Record<'a> {
    runner: &'a str,
    command_id: &'a str,
    method: &'static str,
    outcome: &'static str,
    changed: Option<bool>,
    durable: Option<bool>,
    mission_id: Option<String>,
    objective_id: Option<String>,
    robot_id: Option<String>,
    code: Option<RefusalCode>,
    message: Option<&'a str>,
}

impl<'a> Sent<'a> {
    pub fn new(options: &'a Commanding) -> Self {
        let (commands, refusals, silences) = Default::default();
        Self { options, command_ids: HashMap::new(), commands, refusals, silences }
    }

    pub fn of_stops(options: &'a Commanding, client: &Client) -> Self {
        let mut sent = Self::new(options);
        if let Some(left_out) = client.left_out() {
            sent.miss(&left_out);
        }
        sent
    }

    /// Does nothing if this runner has been sent this command already.
    pub fn send(&mut self, client: &mut Client, runner: &RunnerName, action: Action, blind: bool) {
        let key = (action.method().name(), action.target().map(|target| target.id));
        let id = self.command_ids.entry(key).or_insert_with(|| new_id("cmd")).clone();
        let is_repeat = self.commands.iter().any(|sent| sent.id == id && sent.runner == *runner);
        if is_repeat || !client.is_runner(runner) {
            return;
        }
        let order = Order {
            command_id: id.clone(),
            by: client.operator.clone(),
            reason: self.options.reason.clone(),
            action: action.clone(),
            seen: client.seen(runner).cloned(),
        };
        client.request(runner, Request::Command(order));
        let runner = runner.clone();
        self.commands.push(Command { runner, id, action, blind, accepted: None, reported: false });
    }

    /// Each accepted command: its runner, its id, what it asked and the answer.
    pub fn accepted(&self) -> impl Iterator<Item = (&RunnerName, &str, &Action, &Accepted)> {
        let all = self.commands.iter();
        all.filter_map(|sent| {
            Some((&sent.runner, &*sent.id, &sent.action, sent.accepted.as_ref()?))
        })
    }

    pub fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub fn went_to(&self, runner: &RunnerName) -> bool {
        self.commands.iter().any(|sent| sent.runner == *runner)
    }

    pub fn refuse(&mut self, message: &str) {
        self.refusals.push(output::one_line(message));
    }

    pub fn miss(&mut self, message: &str) {
        self.silences.push(output::one_line(message));
    }

    /// Takes in the answers that have come. True once no other can be expected.
    pub fn collect(&mut self, client: &Client, announce: bool) -> bool {
        let mut commands = std::mem::take(&mut self.commands);
        for command in commands.iter_mut().filter(|command| !command.reported) {
            match client.delivery(&command.runner, &command.id) {
                Some(Delivery::Answered(Ok(accepted))) => {
                    command.accepted = Some(accepted.clone());
                    self.report_accepted(command, accepted, announce);
                }
                Some(Delivery::Answered(Err(refusal)))
                    if command.blind && refusal.code == RefusalCode::Unsupported =>
                {
                    // A runner that only follows a log has no work of its own to stop.
                    match client.fleet.runner(&command.runner).filter(|r| r.session.is_some()) {
                        Some(runner) if runner.follows() => {}
                        None if !client.is_closed(&command.runner) => continue,
                        _ => self.report_refused(command, refusal),
                    }
                }
                Some(Delivery::Answered(Err(refusal))) => self.report_refused(command, refusal),
                Some(Delivery::NotSent) => {
                    let (words, runner) = (command.words(), &command.runner);
                    self.miss(&format!("{words}: not sent, as the link to {runner} is down"));
                    self.print_record(self.record(command, "not_sent"));
                }
                Some(Delivery::Unknown) | None => continue,
            }
            command.reported = true;
        }
        self.commands = commands;
        self.commands.iter().all(|sent| sent.reported || client.is_closed(&sent.runner))
    }

    /// Waits for the answers to starts, for as long as one could still take effect and be told.
    pub async fn await_starts(&mut self, client: &mut Client, announce: bool) {
        let deadline =
            crate::clock::Now::read().mono_ms + limits::START_LIFETIME_MS + client.patience_ms();
        while !self.collect(client, announce) && client.advance(deadline).await {}
        self.give_up(client);
    }

    /// Reports whatever still has no answer.
    pub fn give_up(&mut self, client: &Client) {
        for command in std::mem::take(&mut self.commands) {
            let was_heard =
                client.fleet.runner(&command.runner).is_some_and(|r| r.session.is_some());
            let cause = client.silence(&command.runner);
            let cause = cause.or_else(|| was_heard.then(|| format!("{} exited", command.runner)));
            if let Some(cause) = cause.filter(|_| !command.reported) {
                let meaning = match command.action.method().is_stop() {
                    true => "NOT CONFIRMED, so the robot may still be moving",
                    false => "outcome unknown; look at `reins ls` before trying again",
                };
                self.miss(&format!("{}: {meaning}", command.words()));
                self.miss(&format!("  {cause}"));
                self.print_record(Record {
                    message: Some(&cause),
                    ..self.record(&command, "unknown")
                });
            }
            self.commands.push(Command { reported: true, ..command });
        }
    }

    pub fn finish(mut self) -> Result<(), Failure> {
        let unreached = !self.silences.is_empty();
        self.refusals.append(&mut self.silences);
        match self.refusals.join("\n") {
            lines if unreached => Err(Failure::Unreachable(lines)),
            lines if !lines.is_empty() => Err(Failure::Refused(lines)),
            _ => Ok(()),
        }
    }

    fn report_accepted(&self, command: &Command, accepted: &Accepted, announce: bool) {
        let (words, runner) = (command.words(), &command.runner);
        if announce && self.options.common.json {
            let record = self.record(command, "accepted");
            self.print_record(Record {
                changed: Some(accepted.changed),
                durable: accepted.durable,
                mission_id: accepted.mission_id.clone().or(record.mission_id.clone()),
                objective_id: accepted.objective_id.clone().or(record.objective_id.clone()),
                ..record
            });
        } else if announce {
            let same = if accepted.changed { "" } else { ", with nothing to change" };
            // Trouble with the output must not keep a stop from the other runners.
            let _ = output::line(&format!("{words}: accepted by {runner}{same}"));
        }
        if accepted.durable == Some(false) {
            output::note(&format!(
                "{words}: {runner} COULD NOT SAVE it; a restart would forget it"
            ));
        }
    }

    fn report_refused(&mut self, command: &Command, refusal: &Refusal) {
        if !(command.blind && refusal.code == RefusalCode::NotFound) {
            self.refuse(&format!("{}: refused by {}: {refusal}", command.words(), command.runner));
            let (code, message) = (Some(refusal.code), Some(refusal.message.as_str()));
            self.print_record(Record { code, message, ..self.record(command, "refused") });
        }
    }

    fn record<'c>(&self, command: &'c Command, outcome: &'static str) -> Record<'c> {
        let id_of = |kind| command.action.target().filter(|t| t.kind == kind).map(|t| t.id);
        Record {
            runner: &command.runner,
            command_id: &command.id,
            method: command.action.method().name(),
            outcome,
            changed: None,
            durable: None,
            mission_id: id_of(TargetKind::Mission),
            objective_id: id_of(TargetKind::Objective),
            robot_id: id_of(TargetKind::Robot),
            code: None,
            message: None,
        }
    }

    fn print_record(&self, record: Record) {
        if self.options.common.json {
            let _ = output::json(&record);
        }
    }
}
