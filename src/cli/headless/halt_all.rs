//! `halt --all`.

use std::collections::{BTreeSet, HashSet};

use super::{
    Commanding, Failure, answer_line,
    client::{Client, NO_RUNNER, SLOWEST_MS},
    confirm::{self, Confirmation},
    output,
    sent::Sent,
};
use crate::{
    clock::{Now, sleep_until},
    fleet::RunnerView,
    link::{Delivery, LinkRequest, RunnerName, SyncDetail, Update},
    planner::{HaltAll, HaltProblem},
    protocol::limits,
};

pub async fn run(confirmation: &Confirmation, options: &Commanding) -> Result<(), Failure> {
    let json = options.common.json;
    let mut client = Client::dial_to_stop(&options.common, SyncDetail::OnRequest)?;
    let mut sent = Sent::of_stops(options, &client);
    let began = Now::read();
    let mut halt = HaltAll::new(&client.operator, options.reason.as_deref(), json);
    exchange(&mut client, &mut halt).await;

    client.add_dead_runners().await;
    client.load_briefly(RunnerView::follows).await;
    // Whether a robot of a log or of a dead runner is another runner's too shows only in that one's state.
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
    client.outline(|name| accepting.contains(name) && (needs_all || unproven.contains(name))).await;

    let watched = accepting.iter().filter(|name| confirmation.wait || unproven.contains(*name));
    let mut robots = BTreeSet::new();
    for runner in watched.filter_map(|name| client.fleet.runner(name)) {
        if runner.cursor.is_none() {
            sent.miss(&format!(
                "the robots of {} may be moving: it has not said how they stand",
                runner.name
            ));
        }
        robots.extend(runner.record.robots().map(|robot| robot.robot_id.clone()));
    }
    let reporting = confirm::Reporting { began, json, names_successes: false };
    confirm::report_halts(
        &mut client,
        &mut sent,
        robots.into_iter().collect(),
        confirmation,
        reporting,
    )
    .await?;

    let problems = halt.report(&client.fleet, Now::read()).problems;
    for (problem, text) in &problems {
        match problem {
            HaltProblem::Unreached | HaltProblem::Awaited => sent.miss(text),
            HaltProblem::Refused => sent.refuse(text),
            HaltProblem::Unsaved | HaltProblem::Uncontrolled => output::note(text),
        }
    }
    let exited = client.fleet.runners().filter(|runner| runner.has_exited());
    for cause in
        exited.filter(|it| halt.is_waiting_for(&it.name)).filter_map(|it| client.silence(&it.name))
    {
        sent.miss(&format!("halt NOT SENT to {cause}"));
    }
    if !client.named && client.fleet.runners().all(RunnerView::has_exited) && summary.is_none() {
        sent.miss(NO_RUNNER);
    } else if summary.is_none() {
        sent.refuse("no runner has accepted the halt");
    }
    sent.finish()
}

/// Sends the halt, and takes answers for as long as they keep coming.
async fn exchange(client: &mut Client, halt: &mut HaltAll) {
    for name in Vec::from_iter(client.names().cloned()) {
        follow(client, halt, &name);
    }
    let mut waiting = HashSet::<RunnerName>::from_iter(halt.waiting().cloned());
    let began_mono_ms = Now::read().mono_ms;
    let (mut heard_mono_ms, timeout_ms) = (began_mono_ms, client.timeout_ms());
    let mut enquire_at = Some(heard_mono_ms + limits::STOP_RESEND_MS);
    // A machine that has listed its runners is removed, and they are added, in one go.
    let mut is_listing = false;
    while !waiting.is_empty() || is_listing {
        let (name, update) = tokio::select! {
            biased;
            received = client.receive() => received,
            () = sleep_until(enquire_at) => {
                // It may be a runner that ignores what it does not know.
                waiting.iter().for_each(|name| client.request(name, LinkRequest::Subscribe));
                enquire_at = None;
                continue;
            }
            () = sleep_until(Some(heard_mono_ms + timeout_ms)) => return,
        };
        is_listing = update == Update::Removed;
        let is_progress = matches!(update, Update::Command { .. } | Update::Added { .. });
        // A runner that has no halt of its fleet can take long to say which robots it has.
        let is_loading = matches!(update, Update::Heartbeat(_))
            && waiting.contains(&name)
            && client.seen(&name).is_none();
        if is_progress || is_loading && heard_mono_ms < began_mono_ms + SLOWEST_MS {
            heard_mono_ms = Now::read().mono_ms;
        }
        client.fold(&name, update);
        follow(client, halt, &name);
        match halt.is_waiting_for(&name) && !client.is_closed(&name) {
            true => waiting.insert(name),
            false => waiting.remove(&name),
        };
    }
}

fn follow(client: &mut Client, halt: &mut HaltAll, name: &RunnerName) {
    let deliveries = client.deliveries.drain(..);
    let mut requests = Vec::from_iter(
        deliveries.filter_map(|(runner, id, it)| halt.record_delivery(&runner, &id, &it)),
    );
    match client.fleet.runner(name) {
        Some(runner) => requests.extend(halt.next_requests(runner, Now::read())),
        None => halt.forget(name),
    }
    requests.into_iter().for_each(|request| client.request(name, request));
}

fn print_answers(client: &Client, halt: &HaltAll) {
    for (runner, command_id, action, delivery) in halt.answers() {
        let silence = client.silence(runner);
        if silence.is_some() || delivery != Delivery::Unknown {
            answer_line::print(runner, command_id, &action, &delivery, silence.as_deref());
        }
    }
}
