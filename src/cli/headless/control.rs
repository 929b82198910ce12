//! `reins pause`, `cancel` and `resume`, which act on a mission or an objective.

use clap::Args;

use super::{
    CommandFlags, Failure,
    client::Client,
    confirm::{self, Confirmation},
    describe, output,
    sent::SentCommands,
    target::{self, NamedTarget},
};
use crate::{
    cli::note,
    clock::Now,
    fleet::{LogEntry, WorkStatus},
    link::SyncDetail,
    planner,
    protocol::{Action, Method},
};

/// When only the start of an id is given, how long to wait for slower runners, which may have
/// another id that starts the same way. A full id is acted on at once.
const AMBIGUITY_WAIT_MS: u64 = 200;
/// A runner whose state takes longer than this is sent the stop anyway, in case it has the work.
const SEND_ANYWAY_MS: u64 = 500;
/// How long to wait for an accepted command to take effect before printing the target's state.
const EFFECT_MS: u64 = 300;

#[derive(Args)]
pub struct Arguments {
    /// The id of a mission or an objective, or the first characters of it
    #[arg(value_parser = super::id)]
    id: String,
    #[command(flatten)]
    options: CommandFlags,
}

#[derive(Args)]
pub struct ResumeArguments {
    /// Raise the objective's budget to N rounds in total
    #[arg(long, value_name = "N", value_parser = crate::cli::count)]
    max_rounds: Option<u64>,
    #[command(flatten)]
    target: Arguments,
}

#[derive(Args)]
pub struct CancelArguments {
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    target: Arguments,
}

#[derive(Clone, Copy)]
enum Stop {
    Pause,
    Cancel,
}

impl Stop {
    fn action(self, id: &str, is_mission: bool) -> Action {
        match (self, is_mission, id.into()) {
            (Self::Pause, true, mission_id) => Action::PauseMission { mission_id },
            (Self::Cancel, true, mission_id) => Action::CancelMission { mission_id },
            (Self::Pause, false, objective_id) => Action::PauseObjective { objective_id },
            (Self::Cancel, false, objective_id) => Action::CancelObjective { objective_id },
        }
    }
}

pub async fn pause(arguments: Arguments) -> Result<(), Failure> {
    stop(Stop::Pause, arguments, None).await
}

pub async fn cancel(arguments: CancelArguments) -> Result<(), Failure> {
    stop(Stop::Cancel, arguments.target, Some(arguments.confirmation).filter(|it| it.wait)).await
}

async fn stop(
    stop: Stop,
    Arguments { id, options }: Arguments,
    confirmation: Option<Confirmation>,
) -> Result<(), Failure> {
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::Abridged)?;
    let mut sent = SentCommands::for_stops(&options, &client);
    let began = sent.began;
    let mut found: Option<NamedTarget> = None;
    let mut warning = None;
    loop {
        let waited = Now::read().mono_ms - began.mono_ms;
        let unheard = client.names().filter(|n| client.seen(n).is_none() && !client.is_closed(n));
        let mut unheard: Vec<_> = unheard.cloned().collect();
        if found.is_none() {
            let open = target::open_matches(&client, &id);
            let all_shown = unheard.is_empty() || waited >= AMBIGUITY_WAIT_MS;
            if open.first().is_some_and(|first| all_shown || first.id == id) {
                let target = found.insert(target::only(&client, &id, open)?);
                let objective = client.fleet.objective(&target.id, Now::read());
                warning = objective.and_then(|view| view.stop_warning());
            }
        }
        if let Some(target) = &found {
            send_to_holders(&mut client, &mut sent, stop, target);
            if !is_shared(&client, target) {
                unheard.clear();
            }
        }
        for runner in unheard.iter().filter(|_| waited >= SEND_ANYWAY_MS) {
            let id = found.as_ref().map_or(&id, |target| &target.id);
            if found.is_none() {
                sent.send(&mut client, runner, stop.action(id, true), true);
            }
            sent.send(&mut client, runner, stop.action(id, false), true);
        }
        let answered = sent.collect(&mut client, true);
        let is_accepted_unseen = found.is_none() && sent.accepted().next().is_some();
        let checkpoints = [AMBIGUITY_WAIT_MS, SEND_ANYWAY_MS, client.timeout_ms()];
        match checkpoints.into_iter().find(|&ms| ms > waited) {
            Some(ms) if !(answered && (unheard.is_empty() || is_accepted_unseen)) => {
                client.advance(began.mono_ms + ms).await
            }
            _ => break,
        };
    }
    sent.report_unanswered(&client);
    if found.is_none() && sent.is_empty() {
        // The work has ended or never existed. If it has ended, send the stop anyway, so that its
        // runner says so and records the attempt in its journal.
        let ended = target::find(&mut client, &id).await;
        let ended = ended.map_err(|failure| match client.undialled_warning() {
            Some(warning) => Failure::Unreachable(format!("{failure}\n{warning}")),
            None => failure,
        })?;
        send_to_holders(&mut client, &mut sent, stop, &ended);
        sent.await_answers(&mut client, true).await;
    }
    let is_accepted = sent.accepted().next().is_some();
    if found.is_none() && !is_accepted && !sent.has_refusals() {
        sent.add_refusal(&format!(
            "no runner that answered has unfinished work with the id `{id}`"
        ));
    }
    if let Some(warning) = warning.filter(|_| is_accepted) {
        note(warning);
    }
    if let Some(confirmation) = confirmation.filter(|_| is_accepted) {
        let target = match found {
            Some(target) => target,
            None => {
                client.await_full_state().await;
                target::find(&mut client, &id).await?
            }
        };
        confirm::await_cancel(&mut client, &mut sent, &target, &confirmation).await?;
    } else if let Some(target) = &found {
        print_effect(&mut client, &sent, target).await?;
    }
    sent.finish()
}

/// Whether several runners can hold the target. That is true only of an agent's objective.
fn is_shared(client: &Client, target: &NamedTarget) -> bool {
    let objective = client.fleet.objective(&target.id, Now::read());
    objective.is_some_and(|view| view.updated().agent_budget)
}

fn send_to_holders(client: &mut Client, sent: &mut SentCommands, stop: Stop, target: &NamedTarget) {
    let action = stop.action(&target.id, target.mission_on.is_some());
    match &target.mission_on {
        Some(runner) => sent.send(client, runner, action, false),
        None => sent.send_to_all(client, &action),
    }
}

pub async fn resume(arguments: ResumeArguments) -> Result<(), Failure> {
    let ResumeArguments { max_rounds, target: Arguments { id, options } } = arguments;
    let mut client = Client::dial(&options.common, SyncDetail::Abridged)?;
    client.await_summary(|_| true).await;
    client.require_any()?;
    let target = target::find_preferring_open(&mut client, &id).await?;
    let objective = client.fleet.objective(&target.id, Now::read());
    let (runner, action) = match (&target.mission_on, objective, target.id.clone()) {
        (None, Some(view), objective_id) => {
            let action = Action::ResumeObjective { objective_id, max_rounds };
            let chosen = planner::recipients(&client.fleet, &action, Now::read()).pop();
            (chosen.map_or(view.runner(), |it| it.runner).name.clone(), action)
        }
        (Some(runner), _, mission_id) if max_rounds.is_none() => {
            (runner.clone(), Action::ResumeMission { mission_id })
        }
        (.., id) => {
            let message = format!("--max-rounds is for objectives; {id} is a mission");
            return Err(Failure::Usage(message));
        }
    };
    client.note_unreached();
    let mut sent = SentCommands::new(&options);
    sent.send(&mut client, &runner, action, false);
    sent.await_answers(&mut client, true).await;
    print_effect(&mut client, &sent, &target).await?;
    sent.finish()
}

/// Prints the target's state a moment after the command, since an accepted command may not have
/// taken effect yet.
async fn print_effect(
    client: &mut Client,
    sent: &SentCommands<'_>,
    target: &NamedTarget,
) -> Result<(), Failure> {
    let Some((runner, command_id, ..)) = sent.accepted().next().filter(|_| !sent.is_json()) else {
        return Ok(());
    };
    let is_logged = |client: &Client| {
        let mut log =
            client.fleet.runner(runner).into_iter().flat_map(|r| r.record.log.listed().rev());
        log.any(|entry| matches!(&entry.value, LogEntry::Command(c) if c.command_id == command_id))
    };
    let is_in_effect = |client: &Client| {
        target.mission(client).is_none_or(|(runner, mission)| match mission.status() {
            WorkStatus::Pausing { .. } | WorkStatus::Cancelling { .. } => false,
            WorkStatus::Paused | WorkStatus::Cancelled => !runner.may_be_moving(mission),
            _ => true,
        })
    };
    client.wait_for(EFFECT_MS, |client| is_logged(client) && is_in_effect(client)).await;
    let now = Now::read();
    let state = match (target.mission(client), client.fleet.objective(&target.id, now)) {
        // The command's events have not arrived yet, so the known state would be out of date.
        _ if !is_logged(client) => return Ok(()),
        (Some((runner, mission)), _) => {
            let words = runner.status_words(mission, now);
            match mission.status() {
                WorkStatus::Pausing { moving: true } | WorkStatus::Cancelling { moving: true } => {
                    let step = mission.current_step();
                    let can_halt = runner.allows(Method::HaltRobot);
                    let halt = can_halt.then(|| format!("; or `reins halt {}`", step.robot()));
                    format!("{words} until `{}` ends{}", step.name(), halt.unwrap_or_default())
                }
                _ => words,
            }
        }
        (None, Some(view)) => describe::objective_state(&view),
        (None, None) => return Ok(()),
    };
    output::line(&format!("{}: {state}", target.id)).map(drop)
}
