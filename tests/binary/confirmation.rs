//! `halt --wait`, `cancel --wait` and the robot link's flags, in the cases that need no ROS.

use serde_json::json;

use crate::support::{eventually, machine::Machine, missions::step, mock};

#[test]
fn the_simulator_reports_movement_and_telemetry_and_confirms_stops() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let amr = || machine.json(&["show", "amr"]);
    assert_eq!(amr()["movement"], "still");
    let steps = [step("go", "navigate_to", json!({"x": 0, "y": 8, "speed": 0.05}))];
    machine.write("m.json", json!({"robot_id": "amr", "steps": steps}).to_string());
    for stop in ["cancel", "halt"] {
        let from = amr()["telemetry"]["pose"]["y"].as_f64();
        let started = machine.json(&["run", "m.json"]);
        let moving = eventually("it is seen to move", || {
            Some(amr()).filter(|it| it["telemetry"]["pose"]["y"].as_f64() > from)
        });
        let (speed, pose) = (&moving["telemetry"]["speed"], &moving["telemetry"]["pose"]);
        assert_eq!(
            json!([moving["movement"], speed["linear"], pose["heading"]]),
            json!(["moving", 0.05, 1.571])
        );
        let target = if stop == "halt" { "amr" } else { started["mission_id"].as_str().unwrap() };
        let ran = machine.run(&[stop, target, "--wait", "--json"]);
        assert_eq!(ran.status, 0, "{ran:?}");
        assert!(
            ran.stdout
                .ends_with("{\"robot_id\":\"amr\",\"confirmed\":true,\"movement\":\"still\"}\n")
        );
        assert_eq!(amr()["telemetry"]["speed"]["linear"], 0.0);
    }
}

#[test]
fn a_halt_whose_stop_is_not_reported_does_not_succeed() {
    let (machine, (url, _commands)) = (Machine::new(), mock::start_runner());
    let plain = machine.run(&["halt", "amr", "--runner", &url]);
    assert!(
        plain.status == 1 && plain.stderr.contains("no word that its stop went out"),
        "{plain:?}"
    );
    let waited = machine.run(&["halt", "amr", "--runner", &url, "--wait", "--timeout", "0.5"]);
    assert!(
        waited.status == 1 && waited.stderr.contains("does not say whether it moves"),
        "{waited:?}"
    );
    assert_eq!(machine.json(&["show", "amr", "--runner", &url])["movement"], "unknown");
}

#[test]
fn a_wrong_flag_of_the_link_is_refused_before_anything_starts() {
    let machine = Machine::new();
    for (arguments, cause) in [
        ("serve --ros amr:9090", "write ws://HOST:PORT"),
        ("attach --ros http://amr -- true", "or off for no link"),
        ("serve --ros ws://127.0.0.1:1 --robots amr-1", "amr-1=NAMESPACE"),
        ("serve --ros ws://127.0.0.1:1 --robots amr --action agv=dock", "names no robot"),
        ("serve --ros ws://127.0.0.1:1 --odom-topic o-dom", "a ROS name has"),
        ("serve --ros ws://127.0.0.1:1 --sim", "cannot be used with"),
        ("serve --ros ws://127.0.0.1:1 -- true", "--mcp"),
        ("serve --mcp --leave-action grip -- true", "--ros"),
        ("serve --mcp --robots amr -- true", "--ros"),
        ("halt amr --timeout 3", "--wait"),
        ("halt amr --wait --timeout soon", "a number of seconds"),
    ] {
        let ran = machine.run(&Vec::from_iter(arguments.split(' ')));
        assert!(ran.status == 2 && ran.stderr.contains(cause), "{arguments}: {ran:?}");
    }
}
