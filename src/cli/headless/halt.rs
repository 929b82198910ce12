//! `reins halt ROBOT…`, which halts the named robots on every runner that has them.

use std::collections::HashSet;

use clap::Args;
use indexmap::IndexSet;

use super::{
    CommandFlags, Failure,
    client::Client,
    confirm::{self, Confirmation},
    halt_all,
    sent::SentCommands,
};
use crate::{
    clock::Now,
    draft::hint,
    fleet::{RunnerView, Work},
    link::{RunnerName, SyncDetail},
    protocol::{Action, Method},
};

/// If more robot ids than this are unknown, they are listed on one line with no spelling hints.
const MAX_HINTED_IDS: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// The full id of each robot
    #[arg(value_name = "ROBOT", value_parser = super::id, required_unless_present = "all")]
    pub(super) robots: Vec<String>,
    /// Act on every robot of every runner. `halt --all` also halts robots that appear later, until `release --all`
    #[arg(long, conflicts_with = "robots")]
    pub(super) all: bool,
    #[command(flatten)]
    pub(super) options: CommandFlags,
}

#[derive(Args)]
pub struct HaltArguments {
    #[command(flatten)]
    confirmation: Confirmation,
    /// Also lock the halt, so that nobody else can release the robot while you work on it
    #[arg(long, conflicts_with = "all")]
    lock: bool,
    #[command(flatten)]
    target: Arguments,
}

pub async fn halt(arguments: HaltArguments) -> Result<(), Failure> {
    let HaltArguments { confirmation, lock, target: Arguments { robots, all, options } } =
        arguments;
    if all {
        return halt_all::run(&confirmation, &options).await;
    }
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::Abridged)?;
    let mut sent = SentCommands::for_stops(&options, &client);
    let (mut dialled, mut heard_mono_ms) = (HashSet::new(), sent.began.mono_ms);
    let is_searching =
        |client: &Client, name: &RunnerName| !client.is_runner(name) && !client.is_closed(name);
    loop {
        // More runners can appear on any pass, because an ssh host lists its runners after login.
        let known = dialled.len();
        dialled.extend(client.names().filter(|name| client.is_runner(name)).cloned());
        for robot in robots.iter().filter(|_| dialled.len() > known) {
            sent.send_to_all(&mut client, &Action::HaltRobot { robot_id: robot.clone() });
            // A runner that is too old to lock still takes the halt.
            if lock {
                sent.send_to_all(&mut client, &Action::LockRobot { robot_id: robot.clone() });
            }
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
    sent.report_unanswered(&client);
    let undialled = client.names().filter(|name| !dialled.contains(*name));
    for cause in undialled.filter_map(|name| client.why_silent(name)) {
        sent.add_unreached(&format!("halt NOT SENT to {cause}"));
    }
    let has_no_runner =
        !client.is_explicit && client.names().all(|name| client.why_silent(name).is_none());

    let halted = sent.accepted().filter_map(|(.., action, _)| Some(action.target()?.id));
    let halted = IndexSet::<String>::from_iter(halted);
    let in_order = Vec::from_iter(halted.iter().cloned());
    confirm::report_halts(&mut client, &mut sent, &in_order, &confirmation, true).await?;
    client.add_dead_runners().await;
    let left = HashSet::<String>::from_iter(report_dead_runners(&client, &mut sent, &robots));
    if has_no_runner {
        client.no_runner_lines().iter().for_each(|line| sent.add_unreached(line));
        return sent.finish();
    }
    suggest_cancel(&client, &mut sent, &robots);
    let unknown =
        Vec::from_iter(robots.iter().filter(|id| !halted.contains(*id) && !left.contains(*id)));
    if !unknown.is_empty() && !sent.has_refusals() {
        client.load_briefly(|_| true).await;
        report_unknown_robots(&client, &mut sent, &unknown);
    }
    sent.finish()
}

/// Warns of dead runners that may have left one of `ids` moving. Returns every robot that a dead
/// runner may have left moving.
fn report_dead_runners(client: &Client, sent: &mut SentCommands, ids: &[String]) -> Vec<String> {
    let (fleet, now, mut all_left) = (&client.fleet, Now::read(), Vec::new());
    for runner in fleet.runners() {
        let left = fleet.left_in_motion(runner, now);
        if left.iter().any(|id| ids.contains(id)) {
            fleet.exit_warning(runner, now).iter().for_each(|it| sent.add_unreached(it));
        }
        all_left.extend(left);
    }
    all_left
}

fn report_unknown_robots(client: &Client, sent: &mut SentCommands, unknown: &[&String]) {
    // If no runner answered, do not blame the robot's id.
    if client.synced().next().is_none() {
        sent.add_unreached("no runner has confirmed the halt");
    } else if unknown.len() > MAX_HINTED_IDS {
        let names = crate::fleet::words::list(unknown.iter(), usize::MAX);
        sent.add_refusal(&format!("NOT HALTED, as no runner that answered took them: {names}"));
    } else {
        unknown.iter().for_each(|robot| sent.add_refusal(&no_such_robot(client, robot)));
    }
}

/// Suggests `reins cancel` for these robots' missions on runners that can cancel but not halt.
fn suggest_cancel(client: &Client, sent: &mut SentCommands, robots: &[String]) {
    let is_meant = |id: &str| robots.iter().any(|robot| robot == id);
    let only_cancels =
        |r: &&RunnerView| r.allows(Method::CancelMission) && !r.allows(Method::HaltRobot);
    for runner in client.fleet.runners().filter(only_cancels) {
        let missions = runner.record.live_work().filter_map(Work::mission);
        for mission in missions.filter(|mission| mission.robots().any(is_meant)) {
            let (name, id) = (&runner.name, &mission.id);
            let advice = format!("{name} cannot halt, and still runs {id}: `reins cancel {id}`");
            sent.add_refusal(&advice);
        }
    }
}

pub fn no_such_robot(client: &Client, robot: &str) -> String {
    let view = client.fleet.robot(robot, Now::read());
    if view.is_some_and(|view| view.runners().all(RunnerView::follows)) {
        return format!(
            "`{robot}` is only in a log that reins follows, and nothing here controls it"
        );
    }
    if let Some(view) =
        client.fleet.robot(robot, Now::read()).filter(|it| !it.runner().is_heard(Now::read()))
    {
        return format!("`{robot}` is on {}, which has not answered", view.runner().name);
    }
    let hint = hint(robot, client.fleet.robot_ids());
    format!("no runner that answered has a robot `{robot}`{hint}")
}
