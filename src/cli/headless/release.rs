//! `reins release`, which lets halted robots accept work again, and `reins unlock`.

use super::{
    CommandFlags, Failure,
    client::Client,
    halt::{Arguments, no_such_robot},
    output,
    sent::SentCommands,
    site_halt,
};
use crate::{
    clock::Now,
    link::{RunnerName, SyncDetail},
    planner,
    protocol::{Action, Method},
};

/// Releases are sent this many at a time, so that none expires while it waits behind the others.
const BATCH_SIZE: usize = 200;

#[derive(clap::Args)]
pub struct ReleaseArguments {
    /// Release in spite of other operators' locks. This needs a --reason, and raises an alert on every console
    #[arg(long = "override", conflicts_with = "all", requires = "reason")]
    overrides: bool,
    #[command(flatten)]
    target: Arguments,
}

#[derive(clap::Args)]
pub struct UnlockArguments {
    /// The full id of each robot
    #[arg(value_name = "ROBOT", value_parser = super::id, required = true)]
    robots: Vec<String>,
    #[command(flatten)]
    options: CommandFlags,
}

pub async fn run(ReleaseArguments { overrides, target }: ReleaseArguments) -> Result<(), Failure> {
    match overrides {
        true => release(target, |robot_id| Action::OverrideLocks { robot_id }).await,
        false => release(target, |robot_id| Action::ReleaseRobot { robot_id }).await,
    }
}

pub async fn unlock(UnlockArguments { robots, options }: UnlockArguments) -> Result<(), Failure> {
    let target = Arguments { robots, all: false, options };
    release(target, |robot_id| Action::UnlockRobot { robot_id }).await
}

async fn release(target: Arguments, action_for: fn(String) -> Action) -> Result<(), Failure> {
    let Arguments { robots, all, options } = target;
    let mut client = Client::dial(&options.common, SyncDetail::Abridged)?;
    client.add_dead_runners().await;
    client.await_summary(|_| true).await;
    let halt_of = |id: &String| client.fleet.robot(id, Now::read())?.halt();
    if robots.iter().filter_map(halt_of).any(|halt| !halt.locks.is_empty()) {
        // The lock may be under the operator's name on the site.
        client.await_both_ways().await;
    }
    let had_site_halt = all && !client.seen_site_halts.is_empty();
    if had_site_halt {
        site_halt::begin_release(&mut client);
    }
    let (fleet, now) = (&client.fleet, Now::read());
    let mut commands: Vec<(RunnerName, Action)> = Vec::new();
    if all {
        let each = planner::release_all(fleet, options.common.json).into_iter();
        commands.extend(each.map(|(runner, action)| (runner.name.clone(), action)));
    }
    let dead = fleet.runners().map(|runner| (runner, runner.left_in_motion()));
    let dead = Vec::from_iter(dead.filter(|(_, left)| !left.is_empty()));
    for robot in &robots {
        let action = action_for(robot.clone());
        let recipients = planner::recipients(fleet, &action, now);
        // If any robot's id is mistyped, release none of them.
        if recipients.is_empty() && !dead.iter().any(|(_, left)| left.contains(&**robot)) {
            return Err(client.not_found(&no_such_robot(&client, robot)));
        }
        commands.extend(recipients.iter().map(|it| (it.runner.name.clone(), action.clone())));
    }
    let mut has_dismissed = false;
    for (runner, left) in &dead {
        if all || left.iter().all(|id| robots.iter().any(|robot| robot == id)) {
            client.dismiss_dead_runner(&runner.name);
            let (name, left) = (&runner.name, crate::fleet::words::list(left.iter(), usize::MAX));
            output::note(&format!(
                "{name} exited with {left} in motion; reins will not warn of that again"
            ));
            has_dismissed = true;
        }
    }
    if !has_dismissed && !had_site_halt {
        client.require_any()?;
    }
    if commands.is_empty() && !has_dismissed && !had_site_halt {
        output::note("no robot is halted");
    }

    // A runner that is known only from the broker's summary is reported below as not reached.
    commands.retain(|(runner, _)| client.seen(runner).is_some());
    let mut sent = SentCommands::new(&options);
    for batch in commands.chunks(BATCH_SIZE) {
        for (runner, action) in batch {
            sent.send(&mut client, runner, action.clone(), false);
        }
        sent.await_answers(&mut client, true).await;
    }
    if had_site_halt {
        site_halt::finish_release(&mut client, &mut sent).await;
    }
    let has_freed = sent.accepted().any(|(.., action, it)| {
        it.still_locked.is_none() && action.method() != Method::UnlockRobot
    });
    if has_freed
        && !all
        && !options.common.json
        && client.synced().any(|runner| runner.fleet_halt().is_some())
    {
        output::note("other robots, and any that appear, stay halted until `reins release --all`");
    }
    for cause in client.unreached() {
        sent.add_unreached(&format!("release not sent to {cause}"));
    }
    sent.finish()
}
