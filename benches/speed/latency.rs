//! How long the console keeps its operator waiting, while 100 runners flood it with events.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    attach::Rig,
    figures::{Figures, median, ms_taken, percentile},
    runners::{FLOOD_PER_SECOND, RUNNERS, Runners, large_console},
    script::{Batch, wall_ms},
    support::pty::Console,
};

const SAMPLES: usize = 200;

/// Waits a random time, so that samples are spread evenly between two frames.
fn wait_randomly(console: &mut Console) {
    let until = Instant::now() + Duration::from_millis(fastrand::u64(20..80));
    while console.read(until) {}
    console.received.clear();
}

fn report(figures: &mut Figures, what: &str, took: &[f64], limit_ms: f64) {
    figures.note(&format!("{what}: median"), median(took), "ms");
    figures.at_most(&format!("{what}: 99th percentile"), percentile(took, 99), "ms", limit_ms);
}

fn report_flood(figures: &mut Figures, rate: f64) {
    figures.at_least(
        "meanwhile the console took",
        rate,
        "events/s",
        FLOOD_PER_SECOND as f64 * 0.99,
    );
}

pub fn cancel_key(figures: &mut Figures) {
    let (mut rig, runners) = (Rig::start("moving"), Runners::start(RUNNERS));
    let home = rig.line();
    let addresses = [&runners.urls[..], &["agenticros".into()]].concat();
    let mut console = large_console(&addresses, Some(&home));
    let (took, rate) = runners.flooding(|| {
        // By name, `amr` sorts ahead of the flood's robots.
        console.press("Og");
        Vec::from_iter((0..SAMPLES).map(|_| {
            console.wait_for(&format!("{}, step 1/1", rig.line()));
            console.press("c").wait_for("Cancel this mission?");
            wait_randomly(&mut console);
            ms_taken(|| {
                console.press("y");
                assert_eq!(rig.line(), "cancelled");
            })
        }))
    });
    report(figures, "key to robot", &took, 20.0);
    report_flood(figures, rate);
}

pub fn to_screen(figures: &mut Figures) {
    let runners = Runners::start(RUNNERS + 1);
    let mut console = large_console(&runners.urls, None);
    let mut seq = 0;
    let mut tell = |mut event: Value| {
        seq += 1;
        (event["seq"], event["at"]) = (seq.into(), wall_ms().into());
        runners.send(Batch { runner: RUNNERS, last_seq: seq, events: vec![event.to_string()] });
    };
    tell(json!({"type": "robot_updated", "robot_id": "agv"}));
    let (took, rate) = runners.flooding(|| {
        console.press("Og").wait_for("ROBOT▾");
        let mut took = [(); 3].map(|()| Vec::new());
        for sample in 0..SAMPLES {
            let (id, alert) = (format!("trip {sample}."), format!("alert {sample}."));
            let steps = json!([{"id": "go", "capability": "navigate_to"}]);
            let mission = json!({"name": id, "robot_id": "agv", "steps": steps});
            let (key, place) = [("j", " 2/1001"), ("k", " 1/1001")][sample % 2];
            let mut time = |place: usize, shown: &str, act: &mut dyn FnMut(&mut Console)| {
                wait_randomly(&mut console);
                took[place].push(ms_taken(|| {
                    act(&mut console);
                    console.wait_for(shown);
                }));
            };
            time(0, &id, &mut |_| {
                tell(json!({"type": "mission_started", "mission_id": id, "mission": mission}));
            });
            tell(json!({"type": "mission_finished", "mission_id": id, "result": {"status": "ok"}}));
            time(1, &alert, &mut |_| {
                tell(json!({"type": "notice", "level": "alert", "message": alert}));
            });
            time(2, place, &mut |console| _ = console.press(key));
        }
        took
    });
    report(figures, "a mission to its lane", &took[0], 50.0);
    report(figures, "an alert to the foot", &took[1], 50.0);
    report(figures, "a key to the screen", &took[2], 20.0);
    report_flood(figures, rate);
}
