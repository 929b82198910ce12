//! What `halt --all` and `release --all` do beyond their runners, on a site.

use super::{Failure, client::Client, output};
use crate::{
    clock::Now,
    planner::{self, HaltAll},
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
    for (site, request) in
        planner::release_sites(&client.fleet, &client.seen_site_halts, Now::read())
    {
        client.request(&site, request);
    }
}

/// Waits for the brokers, and returns a line for each that still holds such a halt.
pub async fn finish_release(client: &mut Client) -> Vec<String> {
    let still_halted = |client: &Client| {
        let held = client.seen_site_halts.iter().filter(|(site, seen)| {
            client.fleet.site_halts.get(*site).into_iter().flatten().any(|halt| seen.contains(halt))
        });
        Vec::from_iter(held.map(|(site, _)| format!("{site} STAYS HALTED for runners that join: that ends only with a release that has the role control, and that a runner accepts")))
    };
    client.wait_for(client.timeout_ms(), |client| still_halted(client).is_empty()).await;
    still_halted(client)
}
