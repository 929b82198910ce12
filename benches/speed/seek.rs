//! How long the console takes to jump to another time in a recording of a million events.

use reins::Bench;

use crate::{
    figures::{Figures, median, ms_taken, percentile},
    script::Script,
};

const EVENTS: usize = 1_000_000;
const SEEKS: usize = 200;
const START_MS: i64 = 1_790_000_000_000;
const EVENT_MS: i64 = 20;

pub fn run(figures: &mut Figures) {
    for (runners, robots) in [(1, 10), (1, 1_000), (100, 1_000)] {
        let (mut script, each) = (Script::new(runners, robots), robots / runners);
        let time = |turn: usize| START_MS + (turn * each) as i64 * EVENT_MS;
        let events = (0..EVENTS / each).flat_map(|turn| {
            let turn = script.turn(time(turn), robots as i64 * EVENT_MS);
            turn.events.into_iter().map(move |event| (format!("dock-{}", turn.runner), event))
        });
        let (mut console, mut random) = (Bench::of_file(events), fastrand::Rng::with_seed(1));
        let took = Vec::from_iter((0..SEEKS).map(|_| {
            let turn = random.usize(..EVENTS / each);
            ms_taken(|| {
                console.seek(time(turn));
                let screen = console.screen();
                assert!(screen.contains(&format!(" {}/{EVENTS} ", (turn + 1) * each)), "{screen}");
                assert!(screen.contains(" amr-"), "{screen}");
            })
        }));
        let fleet = format!("{robots} robots on {runners}");
        figures.note(&format!("{fleet}: median"), median(&took), "ms");
        figures.at_most(&format!("{fleet}: worst"), percentile(&took, 100), "ms", 100.0);
    }
}
