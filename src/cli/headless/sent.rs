//! The commands that one invocation has sent, and the report of what became of each.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{Commanding, Failure, answer_line, client::Client, output};
use crate::{
    clock::Now,
    link::{Delivery, LinkRequest, OutgoingCommand, RunnerName},
    planner,
    protocol::{Accepted, Action, Level, limits, new_id},
};

pub struct Sent<'a> {
    options: &'a Commanding,
    /// By method and target, so that one command keeps its id on every runner.
    command_ids: HashMap<(&'static str, Option<String>), String>,
    /// By runner and id.
    commands: IndexMap<(RunnerName, String), Command>,
    /// How many each runner has yet to answer. None is 0.
    unanswered: HashMap<RunnerName, usize>,
    refusals: Vec<String>,
    silences: Vec<String>,
}

struct Command {
    action: Action,
    is_speculative: bool,
    accepted: Option<Accepted>,
    is_reported: bool,
}

/// Such as `halt amr`.
fn label(action: &Action) -> String {
    match action {
        Action::CreateObjective { .. } => "pursue".into(),
        Action::RunMission { rerun_of: Some(_), .. } => "rerun".into(),
        Action::ReleaseFleet { .. } => "release all".into(),
        _ => {
            let target = action.target().map(|target| format!(" {}", target.id));
            format!("{}{}", action.method().verb(), target.unwrap_or_default())
        }
    }
}

impl<'a> Sent<'a> {
    pub fn new(options: &'a Commanding) -> Self {
        let (command_ids, commands, unanswered, refusals, silences) = Default::default();
        Self { options, command_ids, commands, unanswered, refusals, silences }
    }

    pub fn of_stops(options: &'a Commanding, client: &Client) -> Self {
        let mut sent = Self::new(options);
        if let Some(left_out) = client.left_out() {
            sent.miss(&left_out);
        }
        sent
    }

    /// Does nothing if this runner has been sent this command already.
    pub fn send(
        &mut self,
        client: &mut Client,
        runner: &RunnerName,
        action: Action,
        is_speculative: bool,
    ) {
        let key = (action.method().name(), action.target().map(|target| target.id));
        let id = self.command_ids.entry(key).or_insert_with(|| new_id("cmd")).clone();
        let key = (runner.clone(), id.clone());
        if self.commands.contains_key(&key) || !client.is_runner(runner) {
            return;
        }
        let order = OutgoingCommand {
            command_id: id,
            by: client.operator.clone(),
            reason: self.options.reason.clone(),
            action: action.clone(),
            seen: client.seen(runner).cloned(),
        };
        client.request(runner, LinkRequest::Command(order));
        self.commands
            .insert(key, Command { action, is_speculative, accepted: None, is_reported: false });
        *self.unanswered.entry(runner.clone()).or_default() += 1;
    }

    /// To each runner that the planner gives. One that does not allow it refuses it, and journals that.
    pub fn send_to_all(&mut self, client: &mut Client, action: &Action) {
        let recipients = planner::recipients(&client.fleet, action, Now::read());
        for (runner, is_speculative) in
            Vec::from_iter(recipients.iter().map(|it| (it.runner.name.clone(), it.is_speculative)))
        {
            self.send(client, &runner, action.clone(), is_speculative);
        }
    }

    /// Each accepted command: its runner, its id, what it asked and the answer.
    pub fn accepted(&self) -> impl Iterator<Item = (&RunnerName, &str, &Action, &Accepted)> {
        let all = self.commands.iter();
        all.filter_map(|((runner, id), sent)| {
            Some((runner, &**id, &sent.action, sent.accepted.as_ref()?))
        })
    }

    pub fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    pub fn refuse(&mut self, message: &str) {
        self.refusals.push(output::one_line(message));
    }

    pub fn miss(&mut self, message: &str) {
        self.silences.push(output::one_line(message));
    }

    /// Takes in the answers that have come. True once no other can be expected.
    pub fn collect(&mut self, client: &mut Client, announce: bool) -> bool {
        for (runner, id, delivery) in std::mem::take(&mut client.deliveries) {
            let key = (runner, id);
            let open = self
                .commands
                .get(&key)
                .filter(|it| !it.is_reported && delivery != Delivery::Unknown);
            let Some((command, runner)) = open.zip(client.fleet.runner(&key.0)) else { continue };
            match if command.is_speculative {
                planner::lacks_target(&delivery, runner)
            } else {
                Some(false)
            } {
                None if !client.is_closed(&key.0) => {
                    client.deliveries.push_back((key.0, key.1, delivery))
                }
                Some(true) => self.close(&key, None),
                _ => self.report(&key, &delivery, announce),
            }
        }
        self.unanswered.keys().all(|runner| client.is_closed(runner))
    }

    /// Waits for the answers to starts, for as long as one could still take effect and be told.
    pub async fn await_starts(&mut self, client: &mut Client, announce: bool) {
        let deadline = Now::read().mono_ms + limits::START_LIFETIME_MS + client.timeout_ms();
        while !self.collect(client, announce) && client.advance(deadline).await {}
        self.give_up(client);
    }

    /// Reports whatever still has no answer, and once for each runner why.
    pub fn give_up(&mut self, client: &Client) {
        let mut open = IndexMap::<_, Vec<_>>::new();
        for ((runner, id), command) in self.commands.iter_mut().filter(|(_, it)| !it.is_reported) {
            command.is_reported = true;
            open.entry(runner.clone()).or_default().push((id.clone(), command.action.clone()));
        }
        self.unanswered.clear();
        for (runner, commands) in open {
            let was_heard = client.fleet.runner(&runner).is_some_and(|it| it.session.is_some());
            let cause =
                client.silence(&runner).or_else(|| was_heard.then(|| format!("{runner} exited")));
            let (Some(cause), [(_, first), others @ ..]) = (cause, &commands[..]) else { continue };
            let others =
                others.iter().filter_map(|(_, action)| Some(format!(", {}", action.target()?.id)));
            let label = label(first) + &String::from_iter(others);
            self.miss(&planner::outcome(&label, first.method(), &Delivery::Unknown, &runner).text);
            self.miss(&format!("  {cause}"));
            for (id, action) in commands.iter().filter(|_| self.options.common.json) {
                answer_line::print(&runner, id, action, &Delivery::Unknown, Some(&cause));
            }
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

    fn report(
        &mut self,
        key @ (runner, id): &(RunnerName, String),
        delivery: &Delivery,
        announce: bool,
    ) {
        let Some(Command { action, .. }) = self.commands.get(key) else { return };
        let (line, json) = (
            planner::outcome(&label(action), action.method(), delivery, runner),
            self.options.common.json,
        );
        let accepted = match delivery {
            Delivery::Answered(Ok(accepted)) => Some(accepted.clone()),
            _ => None,
        };
        if json && (announce || accepted.is_none()) {
            answer_line::print(runner, id, action, delivery, None);
        }
        match delivery {
            Delivery::Answered(Ok(_)) if line.level > Level::Info => output::note(&line.text),
            // Trouble with the output must not keep a stop from the other runners.
            Delivery::Answered(Ok(_)) if announce && !json => drop(output::line(&line.text)),
            Delivery::Answered(Ok(_)) => {}
            Delivery::Answered(Err(_)) => self.refuse(&line.text),
            _ => self.miss(&line.text),
        }
        self.close(key, accepted);
    }

    fn close(&mut self, key: &(RunnerName, String), accepted: Option<Accepted>) {
        if let Some(command) = self.commands.get_mut(key) {
            (command.accepted, command.is_reported) = (accepted, true);
        }
        if let Some(count @ 2..) = self.unanswered.remove(&key.0) {
            self.unanswered.insert(key.0.clone(), count - 1);
        }
    }
}
