//! One frame at 200×50, of a small fleet and of a large one that fill the screen alike.

use reins::Bench;

use crate::{
    figures::{Figures, median, ms_taken},
    runners::connect,
    script::{MISSION_EVENTS, Script, wall_ms},
};

const FRAMES: usize = 500;
/// The small fleet's past is then as long as the lanes.
const ROUND_MS: i64 = 2_400;

/// Ten robots to a runner, each in the first step of a mission.
fn fleet(robots: usize, steps: usize) -> Bench {
    let runners = robots / 10;
    let (mut script, mut console) = (Script::new(runners, robots), Bench::keeping_all());
    connect(&mut console, runners);
    let (rounds, now) = (steps / robots / 3 * MISSION_EVENTS + 3, wall_ms());
    for left in (0..rounds as i64).rev() {
        for _ in 0..runners {
            let turn = script.turn(now - left * ROUND_MS, ROUND_MS);
            console.receive(turn.runner, &turn.message());
        }
    }
    assert_eq!(console.steps_begun(), steps);
    console
}

pub fn run(figures: &mut Figures) {
    let mut large = fleet(1_000, 100_000);
    let mut small = fleet(50, 500);
    for (key, view) in [('1', "Fleet"), ('2', "Missions")] {
        let mut took = [(); 2].map(|()| Vec::new());
        small.press(key);
        large.press(key);
        for _ in 0..FRAMES {
            for (console, took) in [&mut small, &mut large].into_iter().zip(&mut took) {
                console.hear_all();
                took.push(ms_taken(|| console.frame()));
            }
        }
        let [small_ms, large_ms] = took.map(|took| median(&took));
        figures.note(&format!("{view}: 50 robots, 500 steps"), small_ms, "ms");
        figures.at_most(&format!("{view}: 1,000 robots, 100,000 steps"), large_ms, "ms", 2.0);
        figures.at_most(&format!("{view}: ratio"), large_ms / small_ms, "×", 1.5);
        let derived = Vec::from_iter((0..FRAMES / 10).map(|_| ms_taken(|| large.derive())));
        figures.note(&format!("{view}: its rows and attention afresh"), median(&derived), "ms");
    }
}
