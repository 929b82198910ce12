//! `halt --all` and `release --all`, on large fleets and with runners that restart or die.

use std::{collections::HashSet, sync::atomic::Ordering::SeqCst};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    crowd::Crowd,
    eventually,
    machine::{Finished, Machine},
    missions::{endless, step},
    mock::start_runner_with,
    pty::Console,
};

const TOKEN: &str = "a-token-for-the-tests-of-halts";

fn halted(machine: &Machine) -> Vec<String> {
    let listed = machine.json(&["ls"]);
    let halted =
        listed["robots"].as_array().unwrap().iter().filter(|robot| robot["halted"].is_object());
    halted.map(|robot| robot["robot_id"].as_str().unwrap().into()).collect()
}

fn run_on(machine: &Machine, robot: &str, step: Value) -> Finished {
    machine.write("mission.json", json!({"robot_id": robot, "steps": [step]}).to_string());
    machine.run(&["run", "mission.json"])
}

#[test]
fn a_robot_that_its_runner_never_listed_is_halted_and_so_is_the_next() {
    let machine = Machine::new();
    let _runner = machine.plain_mcp();
    machine.run(&["halt", "x"]);
    machine.succeed(&["release", "x"]);
    let hang = || step("stay", "hang", json!({}));
    let id = run_on(&machine, "y", hang()).stdout.trim().to_owned();
    machine.shown(&id, |mission| mission["step"] != 0);

    assert!(machine.run(&["halt", "--all"]).stdout.contains("accepted by mcp, for x, y"));
    machine.shown(&id, |mission| mission["status"] == "cancelled");
    run_on(&machine, "z", hang()).assert_fails(1, "the whole fleet was halted");

    machine.succeed(&["release", "y"]);
    assert_eq!(run_on(&machine, "y", hang()).status, 0);
    run_on(&machine, "z", hang()).assert_fails(1, "halted");
    machine.succeed(&["release", "--all"]);
    assert_eq!(run_on(&machine, "z", hang()).status, 0);
}

#[test]
fn a_fleet_halt_outlives_a_restart_and_halts_a_robot_that_is_added() {
    let machine = Machine::new();
    let sim = machine.quiet_sim();
    machine.succeed(&["halt", "--all", "--reason", "fire alarm"]);
    machine.succeed(&["release", "arm"]);
    drop(sim);
    let _sim = machine.serve("sim", &["--sim", "--idle", "--robots", "amr,arm,tug"]);
    assert_eq!(halted(&machine), ["amr", "tug"]);
    assert_eq!(machine.json(&["show", "tug"])["halted"]["reason"], "fire alarm");
    machine.succeed(&["halt", "--all"]);
    assert_eq!(halted(&machine), ["amr", "arm", "tug"]);
}

#[test]
fn the_robot_of_a_runner_that_was_killed_in_mid_move_is_named_everywhere() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mut yard = machine.serve("yard", &["--sim", "--idle", "--robots", "tug"]);
    let id = run_on(&machine, "tug", endless()).stdout.trim().to_owned();
    machine.shown(&id, |mission| mission["step"] != 0);
    // The runner answers `history` only after writing all earlier events, so this flushes its
    // journal.
    machine.socket("yard", "control").ask("history", json!({}));
    yard.signal(Signal::KILL);
    yard.0.wait().unwrap();

    let halt = machine.run(&["halt", "--all"]);
    halt.assert_fails(3, "tug MAY BE MOVING: yard exited");
    assert!(halt.stdout.contains("accepted by sim, for amr, arm"), "{halt:?}");
    let doctor = machine.run(&["doctor"]);
    assert!(doctor.status == 1 && doctor.stdout.contains("FIX   tug MAY BE MOVING"), "{doctor:?}");
    let listed = machine.run(&["ls"]);
    assert!(
        listed
            .stdout
            .lines()
            .any(|line| line.contains("tug") && line.contains("exited, may be moving")),
        "{listed:?}"
    );
    let mut console = Console::start_with(|command, _| command.env("REINS_HOME", machine.home()));
    console
        .wait_for("exited, may be moving")
        .press("\x1b[20~\x1b[20~")
        .wait_for("tug MAY BE MOVING");

    machine.succeed(&["release", "--all"]);
    machine.succeed(&["halt", "--all"]);
}

#[test]
fn ten_thousand_robots_are_halted_in_one_line_and_all_released() {
    let machine = Machine::new();
    let _sim = machine.serve("sim", &["--sim", "--idle", "--robots", "10000"]);
    let halt = machine.run(&["halt", "--all"]);
    assert_eq!(
        (halt.status, &*halt.stdout),
        (0, "halt all: accepted by sim, for 10000 robots\n"),
        "{halt:?}"
    );
    assert_eq!(halted(&machine).len(), 10_000);
    assert_eq!(
        machine.succeed(&["release", "--all"]),
        "release all: accepted by sim, for 10000 robots"
    );
    assert_eq!(halted(&machine).len(), 0);
}

#[test]
fn a_thousand_runners_are_each_sent_the_halt_with_no_subscription() {
    let (machine, crowd) = (Machine::new(), Crowd::of(1_000));
    let halt = Finished::of(
        machine.command(&["halt", "--all"]).args(crowd.flags()).env("REINS_TOKEN", TOKEN),
    );
    assert_eq!(
        (halt.status, &*halt.stdout),
        (0, "halt all: accepted by 1000 runners, for 10000 robots\n"),
        "{halt:?}"
    );
    assert!(crowd.halts.load(SeqCst) >= 1_000);
}

#[test]
fn a_runner_without_fleet_halt_is_sent_a_halt_for_each_of_12000_robots() {
    let robots = Vec::from_iter((1..=12_000).map(|number| format!("r{number}")));
    let record =
        |(robot, seq)| json!({"seq": seq, "at": 0, "type": "robot_updated", "robot_id": robot});
    let (url, commands) = start_runner_with(robots.iter().zip(1..).map(record).collect());
    let machine = Machine::new();
    for targets in [&["--all".to_owned()], &robots[..]] {
        Finished::of(
            machine.command(&["halt", "--runner", &url]).args(targets).env("REINS_TOKEN", TOKEN),
        );
        let sent = HashSet::<_>::from_iter(
            commands.try_iter().map(|halt| halt["params"]["robot_id"].to_string()),
        );
        assert_eq!(sent.len(), robots.len());
    }
}

#[test]
fn watchers_never_use_up_the_room_that_a_halt_needs() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let _watchers = Vec::from_iter((0..64).map(|_| machine.socket("sim", "watch")));
    let _consoles = Vec::from_iter((0..200).map(|_| machine.socket("sim", "control")));
    machine.succeed(&["halt", "amr"]);
    eventually("the halt", || (halted(&machine) == ["amr"]).then_some(()));
}
