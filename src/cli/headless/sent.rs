//! Tracks the commands that this process has sent to runners, and reports the outcome of each.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::{CommandFlags, Failure, answer_line, client::Client, output};
use crate::{
    clock::Now,
    link::{Delivery, LinkRequest, OutgoingCommand, RunnerName},
    planner,
    protocol::{Accepted, Action, Level, Method, limits, new_id},
};

pub struct SentCommands<'a> {
    options: &'a CommandFlags,
    pub began: Now,
    /// The id for each method and target, so that a command sent to several runners has one id.
    command_ids: HashMap<(&'static str, Option<String>), String>,
    /// Keyed by runner and command id.
    commands: IndexMap<(RunnerName, String), SentCommand>,
    /// How many commands each runner has yet to answer. A runner with none left is removed.
    unanswered: HashMap<RunnerName, usize>,
    refusals: Vec<String>,
    unreached: Vec<String>,
}

struct SentCommand {
    action: Action,
    /// Sent without knowing whether the runner has the target, so "not found" is not a failure.
    is_speculative: bool,
    accepted: Option<Accepted>,
    is_reported: bool,
}

/// A short name for the command in messages, such as `halt amr`.
fn label(action: &Action) -> String {
    match action {
        Action::CreateObjective { .. } => "pursue".into(),
        Action::RunMission { rerun_of: Some(_), .. } => "rerun".into(),
        Action::ReleaseFleet { .. } => "release all".into(),
        Action::RequireApproval {} => "ask on".into(),
        Action::WaiveApproval {} => "ask off".into(),
        _ => {
            let target = action.target().map(|target| format!(" {}", target.id));
            format!("{}{}", action.method().verb(), target.unwrap_or_default())
        }
    }
}

impl<'a> SentCommands<'a> {
    pub fn new(options: &'a CommandFlags) -> Self {
        let (command_ids, commands, unanswered, refusals, unreached) = Default::default();
        Self { options, began: Now::read(), command_ids, commands, unanswered, refusals, unreached }
    }

    pub fn for_stops(options: &'a CommandFlags, client: &Client) -> Self {
        let unreached = Vec::from_iter(client.undialled_warning().as_deref().map(output::one_line));
        Self { unreached, ..Self::new(options) }
    }

    pub fn is_json(&self) -> bool {
        self.options.common.json
    }

    /// Sends the command, unless this runner has been sent it already.
    pub fn send(
        &mut self,
        client: &mut Client,
        runner: &RunnerName,
        action: Action,
        is_speculative: bool,
    ) {
        let target = match &action {
            Action::RunMission { mission, .. } => mission.robot_id().map(String::from),
            _ => action.target().map(|target| target.id),
        };
        let key = (action.method().name(), target);
        let id = self.command_ids.entry(key).or_insert_with(|| new_id("cmd")).clone();
        let key = (runner.clone(), id.clone());
        if self.commands.contains_key(&key) || !client.is_runner(runner) {
            return;
        }
        let outgoing = OutgoingCommand {
            command_id: id,
            by: client.operator.clone(),
            reason: self.options.reason.clone(),
            action: action.clone(),
            seen: client.seen(runner).cloned(),
        };
        client.request(runner, LinkRequest::Command(outgoing));
        let command = SentCommand { action, is_speculative, accepted: None, is_reported: false };
        self.commands.insert(key, command);
        *self.unanswered.entry(runner.clone()).or_default() += 1;
    }

    /// Sends to every runner that the planner picks. That includes runners that do not allow the
    /// command, so that they record their refusal in their journals.
    pub fn send_to_all(&mut self, client: &mut Client, action: &Action) {
        let recipients = planner::recipients(&client.fleet, action, Now::read());
        let recipients = recipients.iter().map(|it| (it.runner.name.clone(), it.is_speculative));
        for (runner, is_speculative) in Vec::from_iter(recipients) {
            self.send(client, &runner, action.clone(), is_speculative);
        }
    }

    /// Each accepted command, as (runner, command id, action, answer).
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

    pub fn add_refusal(&mut self, message: &str) {
        self.refusals.push(output::one_line(message));
    }

    pub fn add_unreached(&mut self, message: &str) {
        self.unreached.push(output::one_line(message));
    }

    /// Handles the answers received so far, and prints accepted ones if `announce` is set. Returns
    /// true once no more answers can be expected.
    pub fn collect(&mut self, client: &mut Client, announce: bool) -> bool {
        for (runner, id, delivery) in std::mem::take(&mut client.deliveries) {
            let key = (runner, id);
            let open = self.commands.get(&key).filter(|it| !it.is_reported);
            let open = open.filter(|_| delivery != Delivery::Unknown);
            let Some((command, runner)) = open.zip(client.fleet.runner(&key.0)) else { continue };
            let lacks_target = match command.is_speculative {
                true => planner::lacks_target(&delivery, runner),
                false => Some(false),
            };
            match lacks_target {
                // The answer cannot be judged until the runner has said what kind it is.
                None if !client.is_closed(&key.0) => {
                    client.deliveries.push_back((key.0, key.1, delivery))
                }
                Some(true) => self.close(&key, None),
                _ => self.report(&key, &delivery, announce),
            }
        }
        self.unanswered.keys().all(|runner| client.is_closed(runner))
    }

    /// Waits for answers until a start command would have expired and its answer could have come.
    pub async fn await_answers(&mut self, client: &mut Client, announce: bool) {
        let deadline = Now::read().mono_ms + limits::START_LIFETIME_MS + client.timeout_ms();
        while !self.collect(client, announce) && client.advance(deadline).await {}
        self.report_unanswered(client);
    }

    /// Reports the commands that still have no answer, with the cause given once for each runner.
    pub fn report_unanswered(&mut self, client: &Client) {
        let mut open = IndexMap::<_, Vec<_>>::new();
        for ((runner, id), command) in self.commands.iter_mut().filter(|(_, it)| !it.is_reported) {
            command.is_reported = true;
            open.entry(runner.clone()).or_default().push((id.clone(), command.action.clone()));
        }
        self.unanswered.clear();
        for (runner, commands) in open {
            let was_heard = client.fleet.runner(&runner).is_some_and(|it| it.session.is_some());
            let cause = client
                .why_silent(&runner)
                .or_else(|| was_heard.then(|| format!("{runner} exited")));
            let (Some(cause), [(_, first), others @ ..]) = (cause, &commands[..]) else { continue };
            let others = others.iter().filter(|(_, action)| action.method() == first.method());
            let others =
                others.filter_map(|(_, action)| Some(format!(", {}", action.target()?.id)));
            let label = label(first) + &String::from_iter(others);
            self.add_unreached(
                &planner::outcome(&label, first.method(), &Delivery::Unknown, &runner).text,
            );
            self.add_unreached(&format!("  {cause}"));
            for (id, action) in commands.iter().filter(|_| self.is_json()) {
                answer_line::print(&runner, id, action, &Delivery::Unknown, Some(&cause));
            }
        }
    }

    pub fn finish(mut self) -> Result<(), Failure> {
        let has_unreached = !self.unreached.is_empty();
        self.refusals.append(&mut self.unreached);
        match self.refusals.join("\n") {
            lines if has_unreached => Err(Failure::Unreachable(lines)),
            lines if !lines.is_empty() => Err(Failure::Refused(lines)),
            _ => Ok(()),
        }
    }

    fn report(&mut self, key: &(RunnerName, String), delivery: &Delivery, announce: bool) {
        let Some(SentCommand { action, .. }) = self.commands.get(key) else { return };
        let ((runner, id), json) = (key, self.is_json());
        let line = planner::outcome(&label(action), action.method(), delivery, runner);
        let accepted = match delivery {
            Delivery::Answered(Ok(accepted)) => Some(accepted.clone()),
            _ => None,
        };
        if json && (announce || accepted.is_none()) {
            answer_line::print(runner, id, action, delivery, None);
        }
        match delivery {
            // A release that leaves its robot halted has not done what a script asked for.
            Delivery::Answered(Ok(it))
                if it.still_locked.is_some() && action.method() != Method::UnlockRobot =>
            {
                self.add_refusal(&line.text)
            }
            Delivery::Answered(Ok(_)) if line.level > Level::Info => output::note(&line.text),
            // A write error is ignored, so that it cannot keep a stop from the other runners.
            Delivery::Answered(Ok(_)) if announce && !json => drop(output::line(&line.text)),
            Delivery::Answered(Ok(_)) => {}
            Delivery::Answered(Err(_)) => self.add_refusal(&line.text),
            _ => self.add_unreached(&line.text),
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
