//! `pause`, `cancel` and `resume`, of a mission or an objective.

use clap::Args;

use super::{
    Commanding, Failure,
    client::Client,
    confirm::{self, Confirmation},
    describe, output,
    sent::Sent,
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

/// A whole id is acted on at once. Part of one gives other runners this long to show a rival.
const RIVALS_MS: u64 = 200;
/// After this long, a runner whose present has not come is sent the stop regardless.
const BLIND_AFTER_MS: u64 = 500;
/// How long the effect of an accepted command is waited for before its state is printed.
const EFFECT_MS: u64 = 300;

#[derive(Args)]
pub struct Arguments {
    /// A mission's or an objective's id, or the start of it
    #[arg(value_parser = super::id)]
    id: String,
    #[command(flatten)]
    options: Commanding,
}

#[derive(Args)]
pub struct ResumeArguments {
    /// Raise the objective's cap to this many rounds in all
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

pub async fn cancel(
    CancelArguments { confirmation, target }: CancelArguments,
) -> Result<(), Failure> {
    stop(Stop::Cancel, target, Some(confirmation).filter(|it| it.wait)).await
}

async fn stop(
    stop: Stop,
    Arguments { id, options }: Arguments,
    confirmation: Option<Confirmation>,
) -> Result<(), Failure> {
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::Abridged)?;
    let mut sent = Sent::of_stops(&options, &client);
    let began = Now::read();
    let mut found: Option<NamedTarget> = None;
    let mut warning = None;
    loop {
        let waited = Now::read().mono_ms - began.mono_ms;
        let unheard = client.names().filter(|n| client.seen(n).is_none() && !client.is_closed(n));
        let mut unheard: Vec<_> = unheard.cloned().collect();
        if found.is_none() {
            let open = target::open_matches(&client, &id);
            let all_shown = unheard.is_empty() || waited >= RIVALS_MS;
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
        for runner in unheard.iter().filter(|_| waited >= BLIND_AFTER_MS) {
            let id = found.as_ref().map_or(&id, |target| &target.id);
            if found.is_none() {
                sent.send(&mut client, runner, stop.action(id, true), true);
            }
            sent.send(&mut client, runner, stop.action(id, false), true);
        }
        let answered = sent.collect(&mut client, true);
        let taken_blind = found.is_none() && sent.accepted().next().is_some();
        let next =
            [RIVALS_MS, BLIND_AFTER_MS, client.timeout_ms()].into_iter().find(|&ms| ms > waited);
        match next {
            Some(ms) if !(answered && (unheard.is_empty() || taken_blind)) => {
                client.advance(began.mono_ms + ms).await
            }
            _ => break,
        };
    }
    sent.give_up(&client);
    if found.is_none() && sent.is_empty() {
        // It has ended, or never was. If it has ended, its runner says so and journals the try.
        let ended = target::find(&mut client, &id).await;
        let ended = ended.map_err(|failure| match client.left_out() {
            Some(left_out) => Failure::Unreachable(format!("{}\n{left_out}", failure.into_cause())),
            None => failure,
        })?;
        send_to_holders(&mut client, &mut sent, stop, &ended);
        sent.await_starts(&mut client, true).await;
    }
    if found.is_none() && sent.accepted().next().is_none() && !sent.has_refusals() {
        sent.refuse(&format!("no runner that answered has unfinished work with the id `{id}`"));
    }
    if let Some(warning) = warning.filter(|_| sent.accepted().next().is_some()) {
        note(warning);
    }
    if let Some(confirmation) = confirmation.filter(|_| sent.accepted().next().is_some()) {
        let target = match found {
            Some(target) => target,
            None => {
                client.settle().await;
                target::find(&mut client, &id).await?
            }
        };
        confirm::await_cancel(
            &mut client,
            &mut sent,
            &target,
            &confirmation,
            began,
            options.common.json,
        )
        .await?;
    } else if let Some(target) = &found {
        print_effect(&mut client, &sent, target, &options).await?;
    }
    sent.finish()
}

/// Only an agent's budget is held by several runners.
fn is_shared(client: &Client, target: &NamedTarget) -> bool {
    let objective = client.fleet.objective(&target.id, Now::read());
    objective.is_some_and(|view| view.updated().agent_budget)
}

fn send_to_holders(client: &mut Client, sent: &mut Sent, stop: Stop, target: &NamedTarget) {
    let action = stop.action(&target.id, target.mission_on.is_some());
    match &target.mission_on {
        Some(runner) => sent.send(client, runner, action, false),
        None => sent.send_to_all(client, &action),
    }
}

pub async fn resume(arguments: ResumeArguments) -> Result<(), Failure> {
    let ResumeArguments { max_rounds, target: Arguments { id, options } } = arguments;
    let mut client = Client::dial(&options.common, SyncDetail::Abridged)?;
    client.outline(|_| true).await;
    client.require_any()?;
    let target = match target::open_matches(&client, &id) {
        open if open.is_empty() => target::find(&mut client, &id).await?,
        open => target::only(&client, &id, open)?,
    };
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
            return Err(Failure::Usage(format!(
                "--max-rounds is for objectives; {id} is a mission"
            )));
        }
    };
    client.note_unreached();
    let mut sent = Sent::new(&options);
    sent.send(&mut client, &runner, action, false);
    sent.await_starts(&mut client, true).await;
    print_effect(&mut client, &sent, &target, &options).await?;
    sent.finish()
}

/// Accepted is not in effect, so this prints where the target stands a moment later.
async fn print_effect(
    client: &mut Client,
    sent: &Sent<'_>,
    target: &NamedTarget,
    options: &Commanding,
) -> Result<(), Failure> {
    let Some((runner, command_id, ..)) = sent.accepted().next().filter(|_| !options.common.json)
    else {
        return Ok(());
    };
    let is_logged = |client: &Client| {
        let mut log = client.fleet.runner(runner).into_iter().flat_map(|r| r.record.log().rev());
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
        // The stream has not caught up with the answer, so what is known is from before it.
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
