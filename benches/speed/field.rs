//! The console on a runner with a long history, through a real sshd and a cellular link.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    figures::{Figures, ms_since, ms_taken, percentile},
    memory::InstantMissions,
    support::{
        machine::Machine,
        missions::endless,
        pty::Console,
        sshd::Sshd,
        wire::{CELLULAR, Wire},
    },
};

const FINISHED: usize = 10_000;
const ROBOTS: [&str; 10] = ["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9"];
const CUT: Duration = Duration::from_secs(15);

fn lane_says(console: &Console, robot: &str, words: &str) -> bool {
    let screen = console.terminal.screen().contents();
    screen.lines().any(|line| line.contains(&format!(" {robot}  ")) && line.contains(words))
}

/// Counts the rows of the Missions view. It then returns to the Fleet view, which keeps loading
/// history.
fn missions_known(console: &mut Console) -> usize {
    let screen = console.press("2").wait_for("q quit").wait_for("MISSION ").terminal.screen();
    let screen = screen.contents();
    console.press("1").wait_for("NOW");
    let place = screen.split_once(" row ").unwrap().1.split_whitespace().next().unwrap();
    place.split_once('/').unwrap().1.parse().unwrap()
}

pub fn run(figures: &mut Figures) {
    let (robot, laptop) = (Machine::new(), Machine::new());
    let sshd = Sshd::start(&robot).expect("this row needs sshd");
    let _sim = robot.serve("sim", &["--sim", "--idle", "--robots", &ROBOTS.join(",")]);
    let mut missions = InstantMissions::on(&robot);
    (0..FINISHED / ROBOTS.len()).for_each(|_| _ = missions.run("errand", 3, ROBOTS.into_iter()));
    let mut on_robot = robot.socket("sim", "control");
    let mut start = on_robot.start_params(json!({}));
    for id in ROBOTS {
        start["mission"] = json!({"name": "patrol", "robot_id": id, "steps": [endless()]});
        assert_eq!(on_robot.ask("mission/run", start.clone())["changed"], true);
    }
    let wire = Wire::to(sshd.port, CELLULAR);
    let path = sshd.install_client(&laptop, wire.port, "");

    let began = Instant::now();
    let mut console = Console::start_with(|command, _| {
        command.arg("ssh://robot");
        command.env("PATH", path);
    });
    console.wait_until("every live mission", |console| {
        ROBOTS.iter().all(|id| lane_says(console, id, "patrol, step 1/1"))
    });
    figures.at_most("start to every live mission", ms_since(began) / 1e3, "s", 5.0);

    let known_before = missions_known(&mut console);
    let (mut stopped, mut shown) = (Vec::new(), Vec::new());
    for id in ROBOTS {
        console.press("c").wait_for("Cancel this mission?");
        let began = Instant::now();
        console.press("y");
        on_robot.events.clear();
        while !on_robot.events.iter().any(|event| event["type"] == "mission_finished") {
            on_robot.receive().unwrap();
        }
        stopped.push(ms_since(began));
        console.wait_until("a cancel", |console| lane_says(console, id, "last cancelled"));
        shown.push(ms_since(began));
        console.press("j");
    }
    let known = missions_known(&mut console);
    assert!(known_before < known && known < FINISHED, "the past was not loading meanwhile");
    figures.at_most("cancel key to mission ended: worst", percentile(&stopped, 100), "ms", 1e3);
    figures.at_most("to that on the screen: worst", percentile(&shown, 100), "ms", 1e3);

    let cut_at = Instant::now();
    wire.cut();
    console.wait_for("stale");
    figures.note("cut to stale", ms_since(cut_at) / 1e3, "s");
    let mut missions = InstantMissions::on(&robot);
    let missed = 3 * ROBOTS.len();
    (0..3).for_each(|_| _ = missions.run("unseen", 3, ROBOTS.into_iter()));
    while console.read(cut_at + CUT) {}
    wire.restore();
    let took = ms_taken(|| {
        console.wait_until("recovery", |console| {
            ROBOTS.iter().all(|id| lane_says(console, id, "last ok"))
        });
    });
    figures.note("mended to live again", took / 1e3, "s");
    console.press("2/unseen ok\r").wait_for(&format!(" 1/{missed}"));
    figures.note("missions run during the cut, all shown", missed as f64, "");
}
