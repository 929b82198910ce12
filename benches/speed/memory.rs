//! Whether memory stays flat from a million events to ten million.

use std::time::Instant;

use serde_json::json;

use crate::{
    figures::Figures,
    process::resident_mb,
    runners::{ROBOTS, RUNNERS, Runners, large_console},
    script::{Batch, Script, wall_ms},
    support::{machine::Machine, missions::step, socket::Socket},
};

const MILLION: usize = 1_000_000;
/// Memory counts as flat if it grows by no more than this factor.
const MAX_GROWTH: f64 = 1.1;
const MISSIONS_AT_ONCE: usize = 100;

/// Reports the peak memory of `pid`. `go_on(n)` must return once `n` events in total have been
/// sent.
fn watch(figures: &mut Figures, pid: u32, mut go_on: impl FnMut(usize)) -> f64 {
    let began = Instant::now();
    let [early, late] = [1, 10].map(|millions| {
        go_on(millions * MILLION);
        let most = resident_mb(pid, "VmHWM");
        figures.note(&format!("most resident, by {millions} million events"), most, "MB");
        most
    });
    figures.at_most("growth", late / early, "×", MAX_GROWTH);
    figures.note("rate", (10 * MILLION) as f64 / began.elapsed().as_secs_f64(), "events/s");
    late
}

pub fn console(figures: &mut Figures) {
    let runners = Runners::start(RUNNERS);
    let mut console = large_console(&runners.urls, None);
    let (mut script, mut sent) = (Script::new(RUNNERS, ROBOTS), 0);
    let most = watch(figures, console.pid(), |events| {
        while sent < events {
            runners.send(script.turn(wall_ms(), 1));
            sent += ROBOTS / RUNNERS;
        }
        runners.wait_until_read();
    });
    runners.send(Batch::alert(0, sent, "that was all"));
    console.wait_for("that was all").wait_for(&format!("/{ROBOTS}"));
    figures.at_most("100 runners and 1,000 robots", most, "MB", 150.0);
}

pub fn runner(figures: &mut Figures) {
    let machine = Machine::new();
    let sim = machine.serve("sim", &["--sim", "--idle", "--faults", "0", "--robots", "1000"]);
    let mut missions = InstantMissions::on(&machine);
    let robots = machine.json(&["ls"])["robots"].as_array().unwrap().clone();
    let mut robots = robots.iter().map(|robot| robot["robot_id"].as_str().unwrap()).cycle();
    watch(figures, sim.0.id(), |events| {
        while missions.run("errand", 10, robots.by_ref().take(MISSIONS_AT_ONCE)) < events {}
    });
}

/// Makes the runner `sim` run missions that finish at once.
pub struct InstantMissions {
    socket: Socket,
    start: serde_json::Value,
}

impl InstantMissions {
    pub fn on(machine: &Machine) -> Self {
        let mut socket = machine.socket("sim", "control");
        let start = socket.start_params(json!({}));
        socket.events.clear();
        Self { socket, start }
    }

    /// Runs one mission on each robot, and returns the newest `seq` once they have all finished.
    pub fn run<'a>(
        &mut self,
        name: &str,
        steps: usize,
        robots: impl Iterator<Item = &'a str>,
    ) -> usize {
        let stand = |index| step(&format!("stand{index}"), "drive_base", json!({"linear_x": 0}));
        let steps = Vec::from_iter((0..steps).map(stand));
        let (mut running, mut seq) = (0, 0);
        for robot in robots {
            self.start["mission"] = json!({"name": name, "robot_id": robot, "steps": steps});
            self.socket.send("mission/run", self.start.clone());
            running += 1;
        }
        while running > 0 {
            let message = self.socket.receive().unwrap();
            assert!(message["error"].is_null(), "{message}");
            for event in self.socket.events.drain(..) {
                running -= usize::from(event["type"] == "mission_finished");
                seq = event["seq"].as_u64().unwrap() as usize;
            }
        }
        seq
    }
}
