//! Measures how many events a second the console decodes and folds into its state.

use reins::Bench;

use crate::{
    figures::{Figures, ms_taken},
    runners::{ROBOTS, RUNNERS, connect},
    script::{Script, wall_ms},
};

const EVENTS: usize = 2_000_000;
/// Messages are prepared for this many events at a time, outside the measured time.
const SLICE_EVENTS: usize = 20_000;

/// The console's memory is full for most of the run, so the figure includes evicting old work.
fn events_a_second(mut console: Bench) -> f64 {
    let mut script = Script::new(RUNNERS, ROBOTS);
    connect(&mut console, RUNNERS);
    let mut fold_ms = 0.0;
    for _ in 0..EVENTS / SLICE_EVENTS {
        let turns = (0..SLICE_EVENTS * RUNNERS / ROBOTS).map(|_| script.turn(wall_ms(), 1));
        let messages = Vec::from_iter(turns.map(|turn| (turn.runner, turn.message())));
        fold_ms += ms_taken(|| {
            messages.iter().for_each(|(runner, message)| console.receive(*runner, message));
        });
    }
    assert_eq!(console.events_folded(), EVENTS as u64);
    assert!(console.screen().contains(&format!("1/{ROBOTS} ")), "{}", console.screen());
    EVENTS as f64 / fold_ms * 1e3
}

pub fn run(figures: &mut Figures) {
    let folded = events_a_second(Bench::without_event_store());
    figures.note("decoding and folding", folded, "events/s");
    let kept = events_a_second(Bench::default());
    figures.note("the same, and keeping them for time travel", kept, "events/s");
}
