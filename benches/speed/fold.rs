//! Messages into the console's state, against the same bytes into `serde_json::Value`.

use std::hint::black_box;

use reins::Bench;
use serde_json::Value;

use crate::{
    figures::{Figures, ms_taken},
    runners::{ROBOTS, RUNNERS, connect},
    script::{Script, wall_ms},
};

const EVENTS: usize = 2_000_000;
/// The two take turns, so that a busy machine slows both alike.
const SLICE_EVENTS: usize = 20_000;

pub fn run(figures: &mut Figures) {
    let (mut script, mut console) = (Script::new(RUNNERS, ROBOTS), Bench::default());
    connect(&mut console, RUNNERS);
    let (mut parse_ms, mut fold_ms) = (0.0, 0.0);
    for _ in 0..EVENTS / SLICE_EVENTS {
        let turns = (0..SLICE_EVENTS * RUNNERS / ROBOTS).map(|_| script.turn(wall_ms(), 1));
        let messages = Vec::from_iter(turns.map(|turn| (turn.runner, turn.message())));
        parse_ms += ms_taken(|| {
            for (_, message) in &messages {
                black_box(serde_json::from_str::<Value>(message).unwrap());
            }
        });
        fold_ms += ms_taken(|| {
            messages.iter().for_each(|(runner, message)| console.receive(*runner, message));
        });
    }
    assert_eq!(console.events_folded(), EVENTS as u64);
    assert!(console.screen().contains(&format!("1/{ROBOTS} ")), "{}", console.screen());
    let rate = |ms| EVENTS as f64 / ms * 1e3;
    figures.note("parsing into Value", rate(parse_ms), "events/s");
    figures.note("decoding, folding and keeping for replay", rate(fold_ms), "events/s");
    figures.at_least("ratio", parse_ms / fold_ms, "×", 0.8);
}
