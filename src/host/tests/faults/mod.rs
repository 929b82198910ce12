//! A runner and three consoles under virtual time. The rules, the hub, the SQLite store, the
//! sessions and the fold are the real ones; so is the robot link. The network, the broker, the source,
//! the bridge, the robots and the operators are models.
//!
//! `REINS_SEEDS=A..B` chooses the seeds; a single one prints its events.
//! `tests/guards.mjs` shows that each check can fail.

mod approvals;
mod bridge;
mod broker;
mod console;
mod network;
mod robots;
mod runner;
mod site;
mod source;
mod witness;

use console::Console;
use fastrand::Rng;
use network::Network;
use runner::ModelRunner;
use witness::Witness;

use crate::clock::Now;

const ROBOTS: [&str; 3] = ["amr", "arm", "scout"];
/// From this seed on, the runner is also on a site, and two of the consoles reach it only that way.
const FIRST_SITE_SEED: u64 = 1_000;
const STORM_MS: u64 = 25_000;
/// Time enough to notice a dead link, dial again and let every objective spend its budget.
const CALM_MS: u64 = 120_000;

/// One machine's clocks, as offsets from the simulation's time.
struct Clock {
    wall_skew_ms: i64,
    mono_skew_ms: u64,
}

impl Clock {
    fn random(rng: &mut Rng) -> Self {
        Self { wall_skew_ms: rng.i64(-600_000..600_000), mono_skew_ms: rng.u64(..10_000_000) }
    }

    fn read(&self, time: u64) -> Now {
        let wall_ms = 1_790_000_000_000 + time as i64 + self.wall_skew_ms;
        Now { wall_ms, mono_ms: time + self.mono_skew_ms }
    }
}

/// What every part of the simulation shares.
struct Simulation {
    time: u64,
    /// The time since the previous turn.
    elapsed_ms: u64,
    rng: Rng,
    witness: Witness,
}

impl Simulation {
    fn is_stormy(&self) -> bool {
        self.time < STORM_MS
    }

    /// Returns true about once in `period_ms`, but only in the first `STORM_MS`, when faults
    /// happen.
    fn fault_occurs(&mut self, period_ms: u64) -> bool {
        self.is_stormy() && self.rng.u64(..period_ms) < self.elapsed_ms
    }

    fn robot(&mut self) -> String {
        self.rng.choice(ROBOTS).unwrap().into()
    }
}

fn simulate(seed: u64, narrates: bool) -> Witness {
    fastrand::seed(seed);
    let (rng, witness) = (Rng::with_seed(!seed), Witness::default());
    let mut world = Simulation { time: 0, elapsed_ms: 0, rng, witness };
    world.witness.narrates = narrates;
    let mut runner = ModelRunner::new(&mut world);
    let mut network = Network::default();
    network.broker = (seed >= FIRST_SITE_SEED).then(Default::default);
    let is_on_site = |number| number > 0 && network.broker.is_some();
    let mut consoles = [0, 1, 2].map(|number| Console::new(number, is_on_site(number), &mut world));
    loop {
        world.elapsed_ms = world.rng.u64(1..80);
        world.time += world.elapsed_ms;
        runner.turn(&mut world, &mut network);
        world.witness.check_locks();
        consoles.iter_mut().for_each(|console| console.turn(&mut world, &mut network));
        if world.is_stormy() || !runner.is_at_rest() && world.time < STORM_MS + CALM_MS {
            continue;
        }
        let faults = consoles.iter().filter_map(|console| console.disagreement(&world));
        let halt = world.witness.unconfirmed_halt();
        let halt =
            halt.map(|id| (witness::Check::NoStopIsLost, format!("{id} never confirmed its halt")));
        match faults.chain(halt).collect::<Vec<_>>() {
            faults if faults.is_empty() && network.is_empty(world.time) => return world.witness,
            faults if world.time >= STORM_MS + CALM_MS => {
                assert!(!faults.is_empty(), "seed {seed} never came to rest");
                world.witness.faults.extend(faults);
                return world.witness;
            }
            _ => {}
        }
    }
}

#[test]
fn the_rules_hold_through_drops_delays_restarts_and_skewed_clocks() {
    let chosen = std::env::var("REINS_SEEDS").unwrap_or_else(|_| "0..1200".into());
    let (first, end) = chosen.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let half = |parity| {
        let runs = seeds.clone().filter(|seed| seed % 2 == parity);
        Vec::from_iter(
            runs.map(|seed| (seed, simulate(seed, seeds.end - seeds.start == 1).results())),
        )
    };
    let runs = std::thread::scope(|scope| {
        let odd = scope.spawn(|| half(1));
        [half(0), odd.join().unwrap()].concat()
    });

    let (mut faults, mut seen) = (Vec::new(), std::collections::BTreeMap::<String, usize>::new());
    for (seed, (found, tally)) in runs {
        faults.extend(
            found.into_iter().map(|(check, what)| format!("{check:?}: seed {seed}: {what}")),
        );
        tally.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("{seen:#?}");
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    let on_site =
        witness::MUST_HAPPEN_ON_A_SITE.into_iter().filter(|_| seeds.end >= FIRST_SITE_SEED + 100);
    for what in witness::MUST_HAPPEN.into_iter().chain(on_site) {
        assert!(seen.contains_key(what) || seeds.end - seeds.start < 100, "never saw: {what}");
    }
}
