//! `reins halt --all`: does the I/O for the planner's [`HaltAll`], and prints the result.

use std::collections::{BTreeSet, HashSet};

use super::{
    CommandFlags, Failure, answer_line,
    client::{Client, MAX_WAIT_MS},
    confirm::{self, Confirmation},
    output,
    sent::SentCommands,
    site_halt,
};
use crate::{
    clock::{Now, sleep_until},
    fleet::RunnerView,
    link::{Delivery, RunnerName, SyncDetail, Update},
    planner::{HaltAll, HaltProblem},
    protocol::limits,
};

pub async fn run(confirmation: &Confirmation, options: &CommandFlags) -> Result<(), Failure> {
    let json = options.common.json;
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::OnRequest)?;
    let mut sent = SentCommands::for_stops(options, &client);
    let mut halt = HaltAll::new(&client.operator, options.reason.as_deref(), json);
    exchange(&mut client, &mut halt).await;

    client.add_dead_runners().await;
    client.load_briefly(RunnerView::follows).await;
    // A robot in a followed log, or of a dead runner, may also belong to a live runner that has
    // halted it. Finding that out takes the state of every live runner.
    let is_in_doubt = |runner: &RunnerView| runner.follows() || !runner.left_in_motion().is_empty();
    let needs_all = confirmation.wait || client.fleet.runners().any(is_in_doubt);
    let accepting = HashSet::<RunnerName>::from_iter(halt.answers().into_iter().filter_map(
        |(name, .., delivery)| matches!(delivery, Delivery::Answered(Ok(_))).then(|| name.clone()),
    ));
    let unproven = HashSet::<RunnerName>::from_iter(halt.with_unsent_stops().cloned());
    let summary = halt.report(&client.fleet, Now::read()).summary;
    match &summary {
        _ if json => print_answers(&client, &halt),
        Some(summary) => drop(output::line(summary)?),
        None => {}
    }
    let is_wanted = |name: &_| accepting.contains(name) && (needs_all || unproven.contains(name));
    client.await_summary(is_wanted).await;

    let watched = accepting.iter().filter(|name| confirmation.wait || unproven.contains(*name));
    let watched = Vec::from_iter(watched);
    for warning in site_halt::await_unlisted_robots(&mut client, &watched).await {
        sent.add_unreached(&warning);
    }
    let mut robots = BTreeSet::new();
    for runner in watched.iter().filter_map(|name| client.fleet.runner(name)) {
        if runner.cursor.is_none() {
            let warning = "may be moving: it has not reported their state";
            sent.add_unreached(&format!("the robots of {} {warning}", runner.name));
        }
        robots.extend(runner.record.robots().map(|robot| robot.robot_id.clone()));
    }
    let robots = Vec::from_iter(robots);
    if confirmation.wait {
        site_halt::await_confirmations(&mut client, &halt, confirmation.left_ms(sent.began)).await;
    }
    confirm::report_halts(&mut client, &mut sent, &robots, confirmation, false).await?;

    if !json {
        site_halt::print_result(&client, &halt, confirmation.wait)?;
    }
    let problems = halt.report(&client.fleet, Now::read()).problems;
    for (problem, text) in &problems {
        match problem {
            HaltProblem::Unreached | HaltProblem::Awaited => sent.add_unreached(text),
            HaltProblem::Refused => sent.add_refusal(text),
            HaltProblem::Unsaved | HaltProblem::Uncontrolled => output::note(text),
        }
    }
    let exited = client.fleet.runners().filter(|runner| runner.has_exited());
    let unanswered = exited.filter(|runner| halt.is_waiting_for(&runner.name));
    for (name, cause) in unanswered.filter_map(|it| Some((&it.name, client.why_silent(&it.name)?)))
    {
        // An empty site has the halt all the same, at its broker.
        let verdict = if client.fleet.site_halts.contains_key(name) {
            "NO ROBOT HALTED on"
        } else {
            "halt NOT SENT to"
        };
        sent.add_unreached(&format!("{verdict} {cause}"));
    }
    let has_no_runner = !client.is_explicit
        && client.fleet.site_halts.is_empty()
        && client.fleet.runners().all(RunnerView::has_exited);
    if summary.is_none() && has_no_runner {
        client.no_runner_lines().iter().for_each(|line| sent.add_unreached(line));
    } else if summary.is_none() {
        sent.add_refusal("no runner has accepted the halt");
    }
    sent.finish()
}

/// Sends the halt, and collects answers until all have come or they stop coming.
async fn exchange(client: &mut Client, halt: &mut HaltAll) {
    for name in Vec::from_iter(client.names().cloned()) {
        advance_halt(client, halt, &name);
    }
    let mut waiting = HashSet::<RunnerName>::from_iter(halt.waiting().cloned());
    let began_mono_ms = Now::read().mono_ms;
    let (mut heard_mono_ms, timeout_ms) = (began_mono_ms, client.timeout_ms());
    let mut subscribe_at = Some(heard_mono_ms + limits::STOP_RESEND_MS);
    let mut count_at = began_mono_ms + site_halt::COUNT_EVERY_MS;
    while !waiting.is_empty() {
        let (name, update) = tokio::select! {
            biased;
            received = client.receive() => received,
            () = sleep_until(subscribe_at) => {
                // A silent runner may be ignoring `fleet/halt` as an unknown method. Subscribe, to
                // learn its robots and halt them one by one.
                waiting.iter().for_each(|name| client.subscribe(name));
                subscribe_at = None;
                continue;
            }
            () = sleep_until(Some(heard_mono_ms + timeout_ms)) => return,
        };
        if Now::read().mono_ms >= count_at {
            count_at += site_halt::COUNT_EVERY_MS;
            site_halt::counts(client, halt).iter().for_each(|count| output::note(count));
        }
        let is_progress = matches!(update, Update::Command { .. } | Update::Added { .. });
        // A runner without `fleet/halt` must list its robots first, which can be slow.
        let is_loading = matches!(update, Update::Heartbeat(_))
            && waiting.contains(&name)
            && client.seen(&name).is_none();
        if is_progress || is_loading && heard_mono_ms < began_mono_ms + MAX_WAIT_MS {
            heard_mono_ms = Now::read().mono_ms;
        }
        client.fold(&name, update);
        advance_halt(client, halt, &name);
        match halt.is_waiting_for(&name) && !client.is_closed(&name) {
            true => waiting.insert(name),
            false => waiting.remove(&name),
        };
    }
}

fn advance_halt(client: &mut Client, halt: &mut HaltAll, name: &RunnerName) {
    let mut requests = Vec::new();
    for (runner, id, delivery) in client.deliveries.drain(..) {
        requests.extend(halt.record_delivery(&runner, &id, &delivery));
    }
    match client.fleet.runner(name) {
        Some(runner) => requests.extend(halt.next_requests(runner, Now::read())),
        None => halt.forget(name),
    }
    requests.into_iter().for_each(|request| client.request(name, request));
}

fn print_answers(client: &Client, halt: &HaltAll) {
    for (runner, command_id, action, delivery) in halt.answers() {
        let silence = client.why_silent(runner);
        if silence.is_some() || delivery != Delivery::Unknown {
            answer_line::print(runner, command_id, &action, &delivery, silence.as_deref());
        }
    }
}
