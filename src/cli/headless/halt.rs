//! `halt` and `release`.

use clap::Args;

use super::{
    Commanding, Failure,
    client::{Client, NO_RUNNER},
    confirm::{self, Confirmation},
    output,
    sent::Sent,
};
use crate::{
    clock::Now,
    draft::hint,
    fleet::{Runner, Work},
    link::RunnerName,
    protocol::{Action, Method},
};

/// How long the runners' robots are waited for, to say that a name is none of theirs.
const LISTING_MS: u64 = 1_500;

#[derive(Args)]
pub struct Arguments {
    /// Robot ids, in full
    #[arg(value_name = "ROBOT", value_parser = super::id, required_unless_present = "all")]
    robots: Vec<String>,
    /// Every robot of every runner
    #[arg(long, conflicts_with = "robots")]
    all: bool,
    #[command(flatten)]
    options: Commanding,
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
    let mut client = Client::dial_to_stop(&options.common)?;
    let mut sent = Sent::of_stops(&options, &client);
    let began = Now::read();
    let halt = |robot: &str| Action::HaltRobot { robot_id: robot.into() };
    let (mut names, mut unlisted) = (Vec::new(), Vec::new());
    let machines = |client: &Client| -> Vec<RunnerName> {
        client.names().filter(|name| !client.is_runner(name)).cloned().collect()
    };
    loop {
        let new = client.names().filter(|name| client.is_runner(name) && !names.contains(*name));
        for name in new.cloned().collect::<Vec<_>>() {
            // These need no subscription, and a runner without the robot says so.
            robots.iter().for_each(|robot| sent.send(&mut client, &name, halt(robot), true));
            unlisted.extend(all.then(|| name.clone()));
            names.push(name);
        }
        let listed: Vec<_> = unlisted.extract_if(.., |name| client.seen(name).is_some()).collect();
        for name in listed {
            for robot in client.fleet.runner(&name).map(robots_of).unwrap_or_default() {
                sent.send(&mut client, &name, halt(&robot), false);
            }
        }
        let done = sent.collect(&client, true)
            && unlisted.iter().chain(&machines(&client)).all(|name| client.is_closed(name));
        if done || !client.advance(began.mono_ms + client.patience_ms()).await {
            break;
        }
    }
    sent.give_up(&client);
    unlisted.extend(machines(&client));
    for cause in unlisted.iter().filter_map(|name| client.silence(name)) {
        sent.miss(&format!("halt NOT SENT to {cause}"));
    }
    if !client.named && client.names().all(|name| client.silence(name).is_none()) {
        sent.miss(NO_RUNNER);
        return sent.finish();
    }
    confirm::report_halts(&mut client, &mut sent, &confirmation, began, options.common.json)
        .await?;
    point_to_cancel(&client, &mut sent, &robots);
    let everyone = client.fleet.robot_ids().into_iter().filter(|id| all && !id.is_empty());
    for robot in everyone.filter(|robot| is_only_in_a_log(&client, robot)) {
        output::note(&format!("NOT HALTED: {}", no_such_robot(&client, robot)));
    }

    let is_halted =
        |sent: &Sent, id: &str| sent.accepted().any(|(.., asked, _)| *asked == halt(id));
    let unknown: Vec<_> = robots.iter().filter(|robot| !is_halted(&sent, robot)).collect();
    if !unknown.is_empty() && !sent.has_refusals() {
        let is_heard = |client: &Client, n| client.seen(n).is_some() || client.outage(n).is_some();
        client.wait_for(LISTING_MS, |client| names.iter().all(|n| is_heard(client, n))).await;
        // If none answered, the name is not what is wrong.
        if client.synced().next().is_some() {
            unknown.iter().for_each(|robot| sent.refuse(&no_such_robot(&client, robot)));
        } else {
            sent.miss("no runner has confirmed the halt");
        }
    } else if all && !names.iter().any(|name| sent.went_to(name)) {
        sent.refuse("nothing was halted: no runner that answered lists a robot that it can halt");
    }
    sent.finish()
}

/// A runner that has no halt may still have a cancel. No `robots` is all of them.
fn point_to_cancel(client: &Client, sent: &mut Sent, robots: &[String]) {
    let is_meant = |id: &str| robots.iter().any(|robot| robot == id);
    let only_cancels =
        |r: &&Runner| r.allows(Method::CancelMission) && !r.allows(Method::HaltRobot);
    for runner in client.fleet.runners().filter(only_cancels) {
        for mission in runner.record.live_work().filter_map(Work::mission) {
            if robots.is_empty() || mission.robots().any(is_meant) {
                let (name, id) = (&runner.name, &mission.id);
                sent.refuse(&format!(
                    "{name} cannot halt, and still runs {id}: `reins cancel {id}`"
                ));
            }
        }
    }
}

fn robots_of(runner: &Runner) -> Vec<String> {
    let listed = runner.record.robots().map(|robot| robot.robot_id.as_str());
    // A runner need not list its robots, and then its missions are all that names them.
    let live = runner.record.missions().filter(|mission| mission.is_live());
    let mut ids: Vec<_> = listed.map(String::from).collect();
    if runner.lists_no_robot() && runner.allows(Method::HaltRobot) {
        ids.extend(live.flat_map(|mission| mission.robots()).map(String::from));
        ids.push(Runner::UNNAMED_ROBOT.into());
    }
    ids
}

fn is_only_in_a_log(client: &Client, robot: &str) -> bool {
    client.fleet.robot(robot, Now::read()).is_some_and(|view| view.runners().all(Runner::follows))
}

fn no_such_robot(client: &Client, robot: &str) -> String {
    if is_only_in_a_log(client, robot) {
        return format!(
            "`{robot}` is only in a log that reins follows, and nothing here controls it"
        );
    }
    let hint = hint(robot, client.fleet.robot_ids());
    format!("no runner that answered has a robot `{robot}`{hint}")
}

pub async fn release(Arguments { robots, all, options }: Arguments) -> Result<(), Failure> {
    let mut client = Client::connect(&options.common).await?;
    let mut sent = Sent::new(&options);
    let (fleet, now) = (&client.fleet, Now::read());
    let is_halted = |id: &&str| fleet.robot(id, now).is_some_and(|robot| robot.halt().is_some());
    let robots = match all {
        true => fleet.robot_ids().into_iter().filter(is_halted).map(String::from).collect(),
        false => robots,
    };
    if robots.is_empty() {
        output::note("no robot is halted");
    }
    let mut holders: Vec<(RunnerName, &String)> = Vec::new();
    for robot in &robots {
        // A start is all or nothing, so one slip of the pen releases none.
        let view = fleet.robot(robot, now).filter(|view| !view.runners().all(Runner::follows));
        let view = view.ok_or_else(|| client.not_found(&no_such_robot(&client, robot)))?;
        let runners = view.runners().filter(|runner| !runner.follows());
        holders.extend(runners.map(|runner| (runner.name.clone(), robot)));
    }
    for (runner, robot) in holders {
        sent.send(&mut client, &runner, Action::ReleaseRobot { robot_id: robot.clone() }, false);
    }
    sent.await_starts(&mut client, true).await;
    if let Err(Failure::Unreachable(causes)) = client.require_all() {
        causes.lines().for_each(|cause| sent.miss(&format!("release not sent to {cause}")));
    }
    sent.finish()
}
