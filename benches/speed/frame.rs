//! The time to draw one 200×50 frame, for a small and a large fleet that both fill the screen.

use reins::Bench;

use crate::{
    figures::{Figures, median, ms_taken, percentile},
    runners::connect,
    script::{Batch, MISSION_EVENTS, Script, wall_ms},
    support::eventually,
};

const FRAMES: usize = 500;
/// The time between a robot's events, chosen so that the small fleet's history fills the timeline.
const ROUND_MS: i64 = 2_400;

/// Builds a fleet with ten robots on each runner, each of them in the first step of a mission.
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

/// Times a frame after an event and a move of the selection, so the last frame cannot be reused.
fn time_frame(console: &mut Bench, seq: usize) -> f64 {
    console.press(if seq.is_multiple_of(2) { 'g' } else { 'j' });
    console.receive(0, &Batch::alert(0, seq, &format!("alert {seq}")).message());
    console.hear_all();
    ms_taken(|| assert!(!console.frame().is_empty()))
}

pub fn run(figures: &mut Figures) {
    let mut large = fleet(1_000, 100_000);
    let mut small = fleet(50, 500);
    let mut seqs = 1_000_000..;
    let views = [
        ('1', "Fleet"),
        ('2', "Missions"),
        ('5', "Log"),
        ('6', "Inbox"),
        ('7', "Map"),
        ('8', "Report"),
    ];
    for (key, view) in views {
        let mut took = [(); 3].map(|()| Vec::new());
        small.press(key);
        large.press(key);
        for seq in seqs.by_ref().take(FRAMES) {
            for (console, took) in [&mut small, &mut large].into_iter().zip(&mut took) {
                took.push(time_frame(console, seq));
            }
        }
        for seq in seqs.by_ref().take(FRAMES / 10) {
            large.forget_screen();
            took[2].push(time_frame(&mut large, seq));
        }
        // On a large fleet, the inbox is worked out again only a few times a second.
        large.press('g');
        let newest = format!("alert {}", seqs.start - 1);
        eventually(&newest, || large.screen().contains(&newest).then_some(()));
        figures.note(&format!("{view}: the large one, worst"), percentile(&took[1], 100), "ms");
        let [small_ms, large_ms, whole_ms] = took.map(|took| median(&took));
        figures.note(&format!("{view}: 50 robots, 500 steps"), small_ms, "ms");
        figures.at_most(&format!("{view}: 1,000 robots, 100,000 steps"), large_ms, "ms", 2.0);
        figures.at_most(&format!("{view}: ratio"), large_ms / small_ms, "×", 1.5);
        figures.at_most(&format!("{view}: the large one, painted whole"), whole_ms, "ms", 2.0);
    }
}
