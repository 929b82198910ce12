//! `halt`, of named robots.

use std::collections::HashSet;

use clap::Args;
use indexmap::IndexSet;

use super::{
    Commanding, Failure,
    client::{Client, NO_RUNNER},
    confirm::{self, Confirmation},
    halt_all,
    sent::Sent,
};
use crate::{
    clock::Now,
    draft::hint,
    fleet::{RunnerView, Work},
    link::SyncDetail,
    protocol::{Action, Method},
};

/// More unknown names than this share one line.
const HINTED_NAMES: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// Robot ids, in full
    #[arg(value_name = "ROBOT", value_parser = super::id, required_unless_present = "all")]
    pub(super) robots: Vec<String>,
    /// Every robot of every runner. A halt also holds robots that appear, until `release --all`
    #[arg(long, conflicts_with = "robots")]
    pub(super) all: bool,
    #[command(flatten)]
    pub(super) options: Commanding,
}

#[derive(Args)]
pub struct HaltArguments {
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    target: Arguments,
}

pub async fn halt(arguments: HaltArguments) -> Result<(), Failure> {
    let HaltArguments { confirmation, target: Arguments { robots, all, options } } = arguments;
    if all {
        return halt_all::run(&confirmation, &options).await;
    }
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::Abridged)?;
    let mut sent = Sent::of_stops(&options, &client);
    let began = Now::read();
    let (mut dialled, mut heard_mono_ms) = (HashSet::new(), began.mono_ms);
    let is_searching = |client: &Client, name: &crate::link::RunnerName| {
        !client.is_runner(name) && !client.is_closed(name)
    };
    loop {
        // A machine behind ssh lists its runners later.
        let known = dialled.len();
        dialled.extend(client.names().filter(|name| client.is_runner(name)).cloned());
        for robot in robots.iter().filter(|_| dialled.len() > known) {
            sent.send_to_all(&mut client, &Action::HaltRobot { robot_id: robot.clone() });
        }
        let unread = client.deliveries.len();
        let is_answered = sent.collect(&mut client, true);
        if client.deliveries.len() < unread {
            heard_mono_ms = Now::read().mono_ms;
        }
        let is_done = is_answered && !client.names().any(|name| is_searching(&client, name));
        if is_done || !client.advance(heard_mono_ms + client.timeout_ms()).await {
            break;
        }
    }
    sent.give_up(&client);
    for name in client.names().filter(|name| !dialled.contains(*name)) {
        client
            .silence(name)
            .into_iter()
            .for_each(|cause| sent.miss(&format!("halt NOT SENT to {cause}")));
    }
    let is_alone = !client.named && client.names().all(|name| client.silence(name).is_none());

    let halted = sent.accepted().filter_map(|(.., action, _)| Some(action.target()?.id));
    let halted = IndexSet::<String>::from_iter(halted);
    let reporting = confirm::Reporting { began, json: options.common.json, names_successes: true };
    confirm::report_halts(
        &mut client,
        &mut sent,
        halted.iter().cloned().collect(),
        &confirmation,
        reporting,
    )
    .await?;
    client.add_dead_runners().await;
    let left = name_the_dead(&client, &mut sent, &robots);
    if is_alone {
        sent.miss(NO_RUNNER);
        return sent.finish();
    }
    point_to_cancel(&client, &mut sent, &robots);
    let unknown =
        Vec::from_iter(robots.iter().filter(|id| !halted.contains(*id) && !left.contains(*id)));
    if !unknown.is_empty() && !sent.has_refusals() {
        client.load_briefly(|_| true).await;
        name_the_unknown(&client, &mut sent, &unknown);
    }
    sent.finish()
}

/// Returns the robots that dead runners left in motion.
fn name_the_dead(client: &Client, sent: &mut Sent, robots: &[String]) -> HashSet<String> {
    let (fleet, now, mut all_left) = (&client.fleet, Now::read(), HashSet::new());
    for runner in fleet.runners() {
        let left = fleet.left_in_motion(runner, now);
        if left.iter().any(|id| robots.contains(id)) {
            fleet.exit_warning(runner, now).into_iter().for_each(|notice| sent.miss(&notice));
        }
        all_left.extend(left);
    }
    all_left
}

fn name_the_unknown(client: &Client, sent: &mut Sent, unknown: &[&String]) {
    // If none answered, the name is not what is wrong.
    if client.synced().next().is_none() {
        sent.miss("no runner has confirmed the halt");
    } else if unknown.len() > HINTED_NAMES {
        let names = crate::fleet::words::list(unknown.iter(), usize::MAX);
        sent.refuse(&format!("NOT HALTED, as no runner that answered took them: {names}"));
    } else {
        unknown.iter().for_each(|robot| sent.refuse(&no_such_robot(client, robot)));
    }
}

/// A runner that has no halt may still have a cancel.
fn point_to_cancel(client: &Client, sent: &mut Sent, robots: &[String]) {
    let is_meant = |id: &str| robots.iter().any(|robot| robot == id);
    let only_cancels =
        |r: &&RunnerView| r.allows(Method::CancelMission) && !r.allows(Method::HaltRobot);
    for runner in client.fleet.runners().filter(only_cancels) {
        for mission in runner.record.live_work().filter_map(Work::mission) {
            if mission.robots().any(is_meant) {
                let (name, id) = (&runner.name, &mission.id);
                sent.refuse(&format!(
                    "{name} cannot halt, and still runs {id}: `reins cancel {id}`"
                ));
            }
        }
    }
}

pub fn no_such_robot(client: &Client, robot: &str) -> String {
    if client
        .fleet
        .robot(robot, Now::read())
        .is_some_and(|view| view.runners().all(RunnerView::follows))
    {
        return format!(
            "`{robot}` is only in a log that reins follows, and nothing here controls it"
        );
    }
    let hint = hint(robot, client.fleet.robot_ids());
    format!("no runner that answered has a robot `{robot}`{hint}")
}
