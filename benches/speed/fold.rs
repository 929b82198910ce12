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

/// Events a second: parsed, and folded. Memory is full for most of them, so as much is let go as is kept.
fn rates(mut console: Bench) -> [f64; 2] {
    let mut script = Script::new(RUNNERS, ROBOTS);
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
    [parse_ms, fold_ms].map(|ms| EVENTS as f64 / ms * 1e3)
}

pub fn run(figures: &mut Figures) {
    let [parsed, folded] = rates(Bench::without_event_store());
    figures.note("parsing into Value", parsed, "events/s");
    figures.note("decoding and folding", folded, "events/s");
    figures.at_least("ratio", folded / parsed, "×", 0.8);
    let [parsed, taped] = rates(Bench::default());
    figures.note("the same, and keeping them for time travel", taped, "events/s");
    figures.note("ratio", taped / parsed, "×");
}
