//! `reins tail`: prints events as they happen.

use std::collections::HashMap;

use clap::Args;

use super::{CommonFlags, Failure, client::Client, describe, output};
use crate::{
    clock::Now,
    fleet::{Health, RunnerView},
    link::{RunnerName, Update},
    protocol::Event,
    recording::with_runner,
};

#[derive(Args)]
pub struct Arguments {
    /// First print up to this many recent events from each runner
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    lines: usize,
    #[command(flatten)]
    common: CommonFlags,
}

pub async fn run(Arguments { lines, common }: Arguments) -> Result<(), Failure> {
    let mut client = Client::watch(&common)?;
    if client.names().next().is_none() {
        output::note("no runner is running here yet; waiting for one");
    }
    let mut printed_to: HashMap<RunnerName, u64> = HashMap::new();
    let mut silent = Vec::new();
    let mut clock = tokio::time::interval(std::time::Duration::from_secs(1));
    loop {
        let (name, update) = tokio::select! {
            received = client.receive() => received,
            _ = clock.tick() => {
                note_stale_runners(&client, &mut silent);
                continue;
            }
        };
        let events = match (&update, printed_to.get(&name)) {
            (Update::Synced { events, .. }, None) => {
                events[events.len().saturating_sub(lines)..].to_vec()
            }
            (Update::Synced { events, cursor, reset }, Some(&seq)) => {
                let gap = if *reset { "; events from meanwhile may be missing" } else { "" };
                output::note(&format!("{name}: connected again{gap}"));
                // If the runner's journal was replaced, its sequence numbers have started again.
                events.iter().filter(|event| event.seq > seq || cursor.seq < seq).cloned().collect()
            }
            (Update::Live(events), _) => events.clone(),
            (Update::Down(outage), _) => {
                output::note(&format!("{name}: {}", outage.message));
                Vec::new()
            }
            (Update::Garbled { cause }, _) => {
                output::note(&format!("{name}: unreadable message: {cause}"));
                Vec::new()
            }
            _ => Vec::new(),
        };
        client.fold(&name, update);
        let is_all_down = || client.names().all(|name| client.outage(name).is_some());
        if client.is_explicit && printed_to.is_empty() && is_all_down() {
            return Err(Failure::Unreachable("no runner could be reached".into()));
        }
        let Some(runner) = client.fleet.runner(&name) else { continue };
        printed_to.extend(runner.cursor.as_ref().map(|cursor| (name.clone(), cursor.seq)));
        for event in &events {
            if !print(runner, event, common.json)? {
                return Ok(());
            }
        }
    }
}

/// Mentions newly stale runners, so that a dead connection is not taken for a quiet fleet.
fn note_stale_runners(client: &Client, silent: &mut Vec<RunnerName>) {
    let now = Now::read();
    let is_stale = |runner: &&RunnerView| matches!(runner.health(now), Health::Stale { .. });
    let stale = client.synced().filter(is_stale).filter(|runner| runner.outage.is_none());
    let before = std::mem::replace(silent, stale.map(|runner| runner.name.clone()).collect());
    for name in silent.iter().filter(|name| !before.contains(name)) {
        output::note(&format!("{name}: no data for 3 seconds"));
    }
}

/// Returns false if the reader has closed the pipe.
fn print(runner: &RunnerView, event: &Event, json: bool) -> Result<bool, Failure> {
    if json {
        return output::json(&with_runner(&runner.name, event));
    }
    let time = output::local_time(runner.wall_time(event.at, Now::read()), "%T");
    output::line(&format!("{time} {} {}", runner.name, describe::event_line(runner, &event.body)))
}
