//! A site of 10,000 scripted runners on one mosquitto, with the shipped ACL and without TLS.

use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use reins::Bench;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::{
    figures::{Figures, median, ms_since, ms_taken, percentile},
    memory::InstantMissions,
    process::{bytes_read, cpu_ms, resident_mb},
    runners::large_console,
    site_runners::{self, ScriptedRunner, log_in, message},
    support::{
        broker::{Mosquitto, PASSWORD},
        machine::Machine,
        pty::Console,
    },
};

const RUNNERS: usize = 10_000;
const ROUNDS: usize = 5;
const FRAMES: usize = 400;
/// So many summaries arrive between two frames, at the scripted runners' rate and 40 frames a second.
const SUMMARIES_FOR_A_FRAME: usize = 25;
const WATCH: Duration = Duration::from_secs(10);

fn start_broker() -> Mosquitto {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let mut broker =
        Mosquitto::start_with(|text| text.replace("certfile", "#").replace("keyfile", "#"))
            .unwrap();
    let users = (0..RUNNERS).map(|number| ScriptedRunner::new(number).name);
    broker.set_users(users.chain(["lead", "deputy", "dock"].map(String::from)));
    broker.launch();
    broker
}

fn idle_for(console: &mut Console, time: Duration) {
    let until = Instant::now() + time;
    while console.read(until) {}
    console.received.clear();
}

/// A client that does nothing but send the halt and count the answers.
fn bare_round_trip(port: u16, round: usize) -> f64 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut socket = log_in(port, "deputy", &["runner/+/+/reply/deputy/bare".into()]).await;
        let halt = json!({"from": "bare", "command_id": format!("c{round}"), "by": "deputy"});
        let began = Instant::now();
        socket
            .send(message("operator/deputy/control/all/halt", halt.to_string(), false))
            .await
            .unwrap();
        assert_eq!(socket.take(RUNNERS).count().await, RUNNERS);
        ms_since(began)
    })
}

pub fn run(figures: &mut Figures) {
    let broker = start_broker();
    site_runners::start(broker.port, RUNNERS);
    let url = |user| broker.url(user).replace("mqtts", "mqtt");
    let arguments = [url("lead"), "--password-file".into(), broker.file("password")];
    let open = || {
        let began = Instant::now();
        let mut console = large_console(&arguments, None);
        console.wait_for(&format!("{RUNNERS} robots"));
        let listed_ms = ms_since(began);
        console.wait_for(&format!("yard: {RUNNERS} runners"));
        (console, listed_ms, ms_since(began))
    };
    let (listed, confirmed): (Vec<_>, Vec<_>) =
        (0..ROUNDS).map(|_| open()).map(|it| (it.1, it.2)).unzip();
    figures.at_most("start to the whole site listed", median(&listed), "ms", 2_000.0);
    figures.note("start to the whole site confirmed", median(&confirmed), "ms");

    let (mut console, ..) = open();
    let (robot, pid) = (Machine::new(), console.pid());
    let (site, password) = (url("dock"), robot.write("password", PASSWORD).display().to_string());
    let flags = [
        "--sim",
        "--idle",
        "--faults",
        "0",
        "--robots",
        "zed",
        "--broker",
        &site,
        "--broker-password-file",
        &password,
    ];
    let dock = robot.serve("sim", &flags);
    console.wait_for(&format!("yard: {} runners", RUNNERS + 1));
    let (bytes, cpu) = (bytes_read(pid), cpu_ms(pid));
    idle_for(&mut console, WATCH);
    let quiet = (bytes_read(pid) - bytes) / WATCH.as_secs_f64();
    figures.note("the console takes", quiet / 1e6, "MB/s");
    figures.note("and uses", (cpu_ms(pid) - cpu) / WATCH.as_secs_f64(), "ms/s");
    let (mut missions, began, bytes) =
        (InstantMissions::on(&robot), Instant::now(), bytes_read(pid));
    let mut events = 0;
    while began.elapsed() < WATCH {
        events = missions.run("errand", 100, ["zed"].into_iter());
        idle_for(&mut console, Duration::from_millis(1));
    }
    figures.note(
        "a real runner off screen then makes",
        events as f64 / began.elapsed().as_secs_f64(),
        "events/s",
    );
    let busy = (bytes_read(pid) - bytes) / began.elapsed().as_secs_f64();
    figures.at_most("and the console's traffic grows", busy / quiet, "×", 1.1);
    dock.signal(rustix::process::Signal::TERM);
    console.wait_for(&format!("yard: {RUNNERS} runners"));

    let (mut bare, mut own) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        idle_for(&mut console, WATCH / 2);
        bare.push(bare_round_trip(broker.port, round));
        idle_for(&mut console, WATCH / 2);
        own.push(ms_taken(|| {
            console.press("\x1b[20~\x1b[20~").wait_for("PENDING");
            console.wait_until("every answer", |it| {
                !it.terminal.screen().contents().contains("PENDING")
            });
        }));
    }
    console.wait_for(&format!("{RUNNERS} of {RUNNERS} runners answered"));
    figures.note("a halt to the last answer: bare client", median(&bare), "ms");
    figures.note("the console", median(&own), "ms");
    figures.at_most("ratio", median(&own) / median(&bare), "×", 1.5);
    figures.at_most("the console's memory", resident_mb(pid, "VmHWM"), "MB", 150.0);
}

pub fn frame(figures: &mut Figures) {
    let (mut console, mut runners) =
        (Bench::default(), Vec::from_iter((0..RUNNERS).map(ScriptedRunner::new)));
    for (key, view) in [('1', "Fleet"), ('2', "Missions"), ('6', "Inbox")] {
        let mut hear = |console: &mut Bench, number: usize| {
            let runner = &mut runners[number % RUNNERS];
            let summary = runner.summary();
            console.summarize(&runner.name, summary.as_bytes()).unwrap();
        };
        (0..RUNNERS).for_each(|number| hear(&mut console, number));
        console.press(key);
        let took = Vec::from_iter((0..FRAMES).map(|frame| {
            (0..SUMMARIES_FOR_A_FRAME)
                .for_each(|it| hear(&mut console, frame * SUMMARIES_FOR_A_FRAME + it));
            console.press(if frame.is_multiple_of(2) { 'g' } else { 'j' });
            ms_taken(|| drop(console.frame()))
        }));
        assert!(console.screen().contains(&format!("site: {RUNNERS} runners")));
        figures.at_most(&format!("{view}: median"), median(&took), "ms", 2.0);
        figures.note(&format!("{view}: worst"), percentile(&took, 100), "ms");
    }
}
