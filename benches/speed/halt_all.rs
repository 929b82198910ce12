//! `halt --all` and `release --all`, from starting the command to its end.

use std::{process::Command, time::Instant};

use futures_util::{SinkExt, StreamExt, future::join_all};
use serde_json::json;
use tokio_tungstenite::tungstenite::ClientRequestBuilder;

use crate::{
    figures::{Figures, median, ms_since, ms_taken},
    support::{
        crowd::{Crowd, allow_open_files},
        machine::{Finished, Machine},
        wire::CELLULAR,
    },
};

const TURNS: usize = 9;
const RUNNERS: usize = 1_000;
/// As many real runners as leave 2 cores some time for the command.
const FEW_RUNNERS: usize = 200;
const TOKEN: &str = "a-token-for-the-benchmark-of-halts";

fn timed(command: &mut Command, summary: &str) -> f64 {
    let began = Instant::now();
    let ran = Finished::of(command);
    assert!(ran.stdout.contains(summary), "{ran:?}");
    ms_since(began)
}

pub fn robots(figures: &mut Figures) {
    let sites = [1_000, 10_000].map(|robots| {
        let machine = Machine::new();
        let sim = machine.serve("sim", &["--sim", "--idle", "--robots", &robots.to_string()]);
        (sim, machine, format!("for {robots} robots"))
    });
    let (mut halts, mut releases) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for (size, (_, machine, summary)) in sites.iter().enumerate().cycle().take(2 * TURNS) {
        for (verb, samples) in [("halt", &mut halts[size]), ("release", &mut releases[size])] {
            samples.push(timed(&mut machine.command(&[verb, "--all"]), summary));
            // The runner answers `history` only after writing all earlier events, so this waits for
            // them.
            machine.socket("sim", "control").ask("history", json!({}));
        }
    }
    let [few, many] = halts.map(|samples| median(&samples));
    figures.note("halt --all, 1,000 robots", few, "ms");
    figures.at_most("halt --all, 10,000 robots", many, "ms", 1e3);
    figures.at_most("their ratio", many / few, "times", 12.0);
    figures.at_most("release --all, 10,000 robots", median(&releases[1]), "ms", 2e3);
}

/// The baseline: the time for a minimal client to connect to every runner at once and ping each.
fn ping_each(runners: &[(String, String)]) -> f64 {
    let ping = async |(url, token): &(String, String)| {
        let request = ClientRequestBuilder::new(url.parse().unwrap()).with_sub_protocol("reins.v1");
        let request = request.with_header("Authorization", format!("Bearer {token}"));
        let (mut socket, _) =
            tokio_tungstenite::connect_async_with_config(request, None, true).await.unwrap();
        socket
            .send(json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string().into())
            .await
            .unwrap();
        assert!(socket.next().await.unwrap().unwrap().to_text().unwrap().contains("uptime_ms"));
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    ms_taken(|| drop(runtime.block_on(join_all(runners.iter().map(ping)))))
}

fn compare(figures: &mut Figures, what: &str, turn: impl FnMut(usize) -> (f64, f64)) {
    let (pings, halts): (Vec<_>, Vec<_>) = (0..TURNS).map(turn).unzip();
    figures.note(&format!("{what}: connect and ping"), median(&pings), "ms");
    figures.note(&format!("{what}: halt --all"), median(&halts), "ms");
    figures.at_most(&format!("{what}: their ratio"), median(&halts) / median(&pings), "times", 1.5);
}

fn summary(runners: usize) -> String {
    format!("accepted by {runners} runners, for {} robots", 10 * runners)
}

pub fn runners(figures: &mut Figures) {
    allow_open_files();
    let (machine, crowd) = (Machine::new(), Crowd::of(RUNNERS));
    let scripted = Vec::from_iter(crowd.urls.iter().map(|url| (url.clone(), TOKEN.to_owned())));
    compare(figures, "scripted runners", |_| {
        let mut halt = machine.command(&["halt", "--all"]);
        (
            ping_each(&scripted),
            timed(halt.args(crowd.flags()).env("REINS_TOKEN", TOKEN), &summary(RUNNERS)),
        )
    });
    drop(crowd);

    [FEW_RUNNERS, RUNNERS].into_iter().for_each(|count| real_runners(figures, count));
}

fn real_runners(figures: &mut Figures, count: usize) {
    let machine = Machine::new();
    let names = Vec::from_iter((0..count).map(|number| format!("dock{number}")));
    let _sims = Vec::from_iter(names.iter().map(|name| {
        let robots = Vec::from_iter((0..10).map(|robot| format!("{name}-{robot}")));
        machine.serve(name, &["--sim", "--idle", "--robots", &robots.join(",")])
    }));
    let real = Vec::from_iter(names.iter().map(|name| {
        let listing = machine.listing(name);
        ["url", "control_token"].map(|field| listing[field].as_str().unwrap().to_owned()).into()
    }));
    compare(figures, &format!("{count} real runners"), |_| {
        // So many processes can starve a link, and a release is never queued for one that is down.
        assert!((0..5).any(|_| machine.run(&["release", "--all"]).status == 0));
        (ping_each(&real), timed(&mut machine.command(&["halt", "--all"]), &summary(count)))
    });
}

pub fn slow_link(figures: &mut Figures) {
    let samples = [(); 3].map(|()| {
        let machine = Machine::new();
        let _runner = machine.plain_mcp();
        let id = machine.start_bulky(125);
        let (url, token) = machine.slow_relay_to("mcp", CELLULAR);
        let took = timed(
            machine.command(&["halt", "--all", "--runner", &url]).env("REINS_TOKEN", token),
            "accepted",
        );
        assert!(!machine.succeed(&["ls"]).contains(&format!("running {id}")));
        took
    });
    figures.at_most("halt --all at 64 kbit/s, 50 MB of outputs", median(&samples), "ms", 2e3);
}
