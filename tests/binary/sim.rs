//! `reins serve --sim`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::Machine,
    missions::{endless, step},
};

fn go(x: Value, y: Value) -> Value {
    step("go", "navigate_to", json!({"x": x, "y": y, "speed": 100}))
}

#[test]
fn robots_keep_their_state_and_outputs_follow_from_inputs() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let pick = step("pick", "pick_object", json!({"object": "box"}));
    let from_the_dock = machine.result(std::slice::from_ref(&pick));
    assert_eq!(from_the_dock["steps"][0]["error"], "no box within reach");

    let look = step("look", "find_object", json!({"target": "box"}));
    let fetch =
        machine.result(&[look, go("{{look.outputs.x}}".into(), "{{look.outputs.y}}".into())]);
    let there = &fetch["steps"][1]["outputs"];
    assert_eq!((there["x"].as_f64(), there["y"].as_f64()), (Some(4.0), Some(1.0)));
    assert_eq!(machine.result(&[pick])["steps"][0]["outputs"], json!({"held": "box"}));

    let further = machine.result(&[go(12.into(), 8.into())]);
    assert!(further["steps"][0]["outputs"]["battery"].as_f64() < there["battery"].as_f64());
}

#[test]
fn the_seed_decides_the_faults() {
    let faults = |seed| {
        let machine = Machine::new();
        let _sim = machine.serve("sim", &["--sim", "--idle", "--faults", "0.5", "--seed", seed]);
        let drives = (0..16).map(|n| {
            let mut drive = go((n % 2).into(), 1.into());
            (drive["id"], drive["on_fail"]) = (format!("go{n}").into(), "continue".into());
            drive
        });
        let result = machine.result(&drives.collect::<Vec<_>>());
        result["steps"].as_array().unwrap().iter().map(|s| s["error"].clone()).collect::<Vec<_>>()
    };
    let first = faults("7");
    assert!(first.contains(&"path blocked".into()) && first.contains(&Value::Null));
    assert_eq!(first, faults("7"));
    assert_ne!(first, faults("8"));
}

#[test]
fn it_keeps_many_robots_busy_at_once() {
    let machine = Machine::new();
    let _sim = machine.serve("sim", &["--sim", "--robots", "30"]);
    eventually("ten missions at once", || {
        let listing = machine.json(&["ls", "--limit", "0"]);
        assert_eq!(listing["robots"].as_array().unwrap().len(), 30);
        (listing["missions"].as_array().unwrap().len() >= 10).then_some(())
    });
}

#[test]
fn a_velocity_outlives_a_mission_that_ends_ok_but_not_one_that_fails() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let drive = step("drive", "drive_base", json!({"linear_x": 0.3}));
    machine.result(std::slice::from_ref(&drive));
    assert_eq!(machine.json(&["show", "amr"])["motion"], json!(["cmd_vel"]));
    machine.result(&[drive, step("drop", "place_object", json!({}))]);
    machine.shown("amr", |robot| robot["motion"] == json!([]));
}

#[test]
fn a_signal_cancels_the_work_before_it_exits() {
    let machine = Machine::new();
    let mut sim = machine.quiet_sim();
    let id = machine.start(&[endless()]);
    sim.signal(Signal::TERM);
    assert!(sim.0.wait().unwrap().success());
    let _sim = machine.quiet_sim();
    assert_eq!(machine.json(&["show", &id])["status"], "cancelled");
}

#[test]
fn wrong_flags_are_usage_errors() {
    let machine = Machine::new();
    for (flags, cause) in [
        (&[][..], "--sim"),
        (&["--sim", "--robots", "0"], "from 1 to 10000"),
        (&["--sim", "--robots", "1e9"], "from 1 to 10000"),
        (&["--sim", "--faults", "2"], "from 0 to 1"),
        (&["--sim", "--bindings", "a.toml"], "cannot be used with"),
        (&["--mcp", "--idle", "--", "true"], "cannot be used with"),
        (&["--mcp"], "CMD"),
    ] {
        machine.run(&[&["serve"], flags].concat()).assert_fails(2, cause);
    }
}
