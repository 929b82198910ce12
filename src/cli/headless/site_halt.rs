//! What `halt --all` and `release --all` do beyond their runners, on a site.

use super::{Failure, client::Client, output, sent::SentCommands};
use crate::{
    clock::Now,
    fleet::RunnerView,
    link::RunnerName,
    planner::{self, HaltAll},
    site::SiteHalt,
};

pub const COUNT_EVERY_MS: u64 = 1_000;
/// Counting a large site takes milliseconds, so it is not done after every update.
const CHECK_EVERY_MS: u64 = 100;

pub fn counts(client: &Client, halt: &HaltAll) -> Vec<String> {
    let sites = planner::count_sites(&client.fleet, Some(halt), Now::read());
    sites
        .iter()
        .filter_map(|(site, it)| Some(format!("{site}: {}", it.halt.as_ref()?.words())))
        .collect()
}

/// Shows the count each second, until the robots of every runner that answered have confirmed.
pub async fn await_confirmations(client: &mut Client, halt: &HaltAll, longest_ms: u64) {
    for check in 1..=longest_ms / CHECK_EVERY_MS {
        let sites = planner::count_sites(&client.fleet, Some(halt), Now::read());
        if sites.values().flat_map(|site| &site.halt).all(|count| count.unconfirmed.is_empty()) {
            return;
        }
        if check % (COUNT_EVERY_MS / CHECK_EVERY_MS) == 0 {
            counts(client, halt).iter().for_each(|count| output::note(count));
        }
        client.wait_for(CHECK_EVERY_MS, |_| false).await;
    }
}

/// Without a wait for them, the count of robots that have confirmed would only alarm.
pub fn print_result(client: &Client, halt: &HaltAll, has_waited: bool) -> Result<(), Failure> {
    for count in counts(client, halt).iter().filter(|_| has_waited) {
        output::line(count)?;
    }
    for site in client.fleet.site_halts.keys() {
        output::line(&format!(
            "{site}: any runner that returns or joins is halted too, until `reins release --all`"
        ))?;
    }
    Ok(())
}

/// Withdraws the halts that the sites' brokers held when this client looked.
pub fn begin_release(client: &mut Client) {
    for (site, request) in planner::release_sites(&client.fleet, &client.seen_site_halts) {
        client.request(&site, request);
    }
}

/// Waits for the state of those of `runners` whose summaries leave robots out. Returns a line for
/// each whose state did not come.
pub async fn await_unlisted_robots(client: &mut Client, runners: &[&RunnerName]) -> Vec<String> {
    let is_partial = |client: &Client, name: &RunnerName| {
        client.fleet.runner(name).is_some_and(RunnerView::is_partly_known)
    };
    let partial = Vec::from_iter(runners.iter().filter(|name| is_partial(client, name)));
    let is_loaded = |client: &Client| !partial.iter().any(|name| is_partial(client, name));
    client.wait_for(client.timeout_ms(), is_loaded).await;
    let still_partial = partial.iter().filter(|name| is_partial(client, name));
    still_partial
        .map(|name| format!("some robots of {name} may be moving: it has not reported their state"))
        .collect()
}

/// Waits for the brokers, and says of each whether it still holds such a halt.
pub async fn finish_release(client: &mut Client, sent: &mut SentCommands<'_>) {
    let holds = |client: &Client, site: &RunnerName, seen: &[SiteHalt]| {
        client.fleet.site_halts.get(site).into_iter().flatten().any(|halt| seen.contains(halt))
    };
    let is_done =
        |it: &Client| !it.seen_site_halts.iter().any(|(site, seen)| holds(it, site, seen));
    client.wait_for(client.timeout_ms(), is_done).await;
    for (site, seen) in client.seen_site_halts.iter().filter(|(_, seen)| !seen.is_empty()) {
        match holds(client, site, seen) {
            true => sent.add_refusal(&format!(
                "{site} STAYS HALTED for runners that join: that ends only with a release that has \
                 the role control, and that a runner accepts"
            )),
            false => output::note(&format!("{site}: runners that join are no longer halted")),
        }
    }
}
