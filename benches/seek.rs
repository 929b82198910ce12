//! How long the console takes to show another time of a million events: `cargo bench --bench seek`.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use reins::Replay;
use serde_json::{Value, json};

const EVENTS: usize = 1_000_000;
const SEEKS: usize = 200;
const TARGET: Duration = Duration::from_millis(100);
const START_MS: i64 = 1_790_000_000_000;
const EVENT_MS: i64 = 20;

/// The ten events of one mission of three steps. Every seventh fails at its last.
fn mission(number: usize, robot: &str, at: i64) -> Vec<Value> {
    let id = format!("mn_{number:012x}");
    let ending = if number.is_multiple_of(7) { "error" } else { "ok" };
    let inputs = json!({"x": number % 40, "y": 1.5, "frame": "map"});
    let step = |name| json!({"id": name, "capability": "navigate_to", "inputs": inputs});
    let names = ["shelf", "dock", "home"];
    let plan = json!({"name": "fetch the box", "robot_id": robot, "steps": names.map(step)});
    let mut events = vec![
        json!({"type": "mission_started", "mission_id": id, "mission": plan, "by": "agent"}),
        json!({"type": "robot_updated", "robot_id": robot, "motion": ["/navigate_to_pose"]}),
    ];
    for (index, name) in names.into_iter().enumerate() {
        let result = json!({"id": name, "capability": "navigate_to", "inputs": inputs,
            "status": if index == 2 { ending } else { "ok" }, "duration_ms": 20,
            "outputs": {"reached": true, "pose": {"x": 4.0, "y": 1.5, "yaw": 0.0}}});
        events.extend([
            json!({"type": "step_started", "mission_id": id, "step_index": index, "attempt": 1,
                "robot_id": robot, "inputs": inputs}),
            json!({"type": "transcript", "entry": {"mission_id": id, "robot_id": robot,
                "started_at": at, "step_index": index, "step_total": 3, "result": result}}),
        ]);
    }
    events
        .push(json!({"type": "mission_finished", "mission_id": id, "result": {"status": ending}}));
    events.push(json!({"type": "robot_updated", "robot_id": robot}));
    events
}

fn recording(runners: usize, robots: usize) -> impl Iterator<Item = (String, String)> {
    (0..EVENTS / 10).flat_map(move |number| {
        let (robot, first) = (number % robots, number as i64 * 10);
        let events = mission(number, &format!("amr-{robot}"), START_MS + first * EVENT_MS);
        events.into_iter().zip(first..).map(move |(mut event, place)| {
            (event["seq"], event["at"]) =
                ((place + 1).into(), (START_MS + place * EVENT_MS).into());
            (format!("dock-{}", robot % runners), event.to_string())
        })
    })
}

fn main() -> ExitCode {
    let mut is_met = true;
    for (runners, robots) in [(1, 10), (10, 1_000)] {
        let mut replay = Replay::of(recording(runners, robots));
        let mut random = fastrand::Rng::with_seed(1);
        let mut took = Vec::from_iter((0..SEEKS).map(|_| {
            let place = random.i64(0..EVENTS as i64);
            let began = Instant::now();
            let frame = replay.seek(START_MS + place * EVENT_MS);
            assert!(frame.contains(&format!(" {}/{EVENTS} ", place + 1)), "{frame}");
            began.elapsed()
        }));
        took.sort();
        let [median, p99, worst] = [SEEKS / 2, SEEKS * 99 / 100 - 1, SEEKS - 1].map(|at| took[at]);
        println!(
            "{EVENTS} events, {runners} runners, {robots} robots: \
             median {median:.1?}, 99th percentile {p99:.1?}, worst {worst:.1?}"
        );
        is_met &= p99 < TARGET;
    }
    if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
