//! How the screen shows the movement and the telemetry that a robot itself reports.

use super::*;
use crate::{fleet::script::EPOCH, protocol::TelemetryPage};

fn linked(movement: &str, mut more: serde_json::Value) -> serde_json::Value {
    (more["own_link"], more["movement"]) = ("ws://amr:9090".into(), movement.into());
    more
}

fn halted_with(movement: &str, state: &str, detail: &str) -> serde_json::Value {
    let mut record = linked(movement, halted());
    record["stop"] = json!({"state": state, "at": EPOCH, "detail": detail});
    record
}

#[test]
fn a_halt_reads_still_only_on_the_robots_word_and_while_its_runner_is_heard() {
    let mut console = TestConsole::new(|dock| dock.robot("amr", halted_with("moving", "sent", "")));
    console.shows("! halting, STILL MOVING    moving").lacks("WHILE HALTED");
    console.then(|dock| dock.robot("amr", halted_with("unknown", "unconfirmed", "no odometry")));
    console.shows("halted, not confirmed").shows("amr has not confirmed its halt: no odometry");
    console.then(|dock| dock.robot("amr", halted_with("still", "confirmed", "zero sent")));
    console
        .shows("■ halted: spill            still")
        .shows("amr confirmed the stop that was sent at");
    console.update("dock", heartbeat(0, 2_000));
    console.lacks("still");
    console.update("dock", heartbeat(0, 0));
    console.shows("still").dock.wait(4_000);
    console.lacks("still").shows("unknown");
}

#[test]
fn a_stop_that_is_not_working_tops_every_view_and_cannot_be_acknowledged_away() {
    for (state, alarm) in [
        ("not_taking_effect", " ! amr STOP NOT TAKING EFFECT: why"),
        ("undelivered", " ! amr STOP NOT DELIVERED: why"),
        ("confirmed", " ! amr MOVING WHILE HALTED"),
    ] {
        let mut console =
            TestConsole::new(|dock| dock.robot("amr", halted_with("moving", state, "why")));
        assert!(console.app.ui.effects.contains(&ConsoleEffect::Bell));
        for keys in ["", "A", "2", "?"] {
            assert_eq!(console.press(keys).screen().lines().next(), Some(alarm), "after `{keys}`");
        }
        console.then(|dock| dock.robot("amr", halted_with("still", "confirmed", ""))).lacks(alarm);
    }
}

#[test]
fn telemetry_is_asked_for_only_while_it_is_on_screen_and_shows_its_age_once_old() {
    let telemetry = |x: f64| {
        json!({"pose": {"x": x, "y": -0.01, "heading": -1.571, "at": EPOCH},
        "speed": {"linear": 0.5, "angular": 0, "at": EPOCH}, "battery": {"percent": 42, "at": EPOCH}})
    };
    let record = || linked("moving", json!({"telemetry": telemetry(1.0)}));
    let mut console = TestConsole::new(|dock| dock.robot("amr", record()).robot("arm", record()));
    let asked = |console: &mut TestConsole| {
        let requests = console.app.ui.effects.drain(..).filter_map(|effect| match effect {
            ConsoleEffect::Send(_, LinkRequest::WatchTelemetry { robot_ids }) => {
                Some(robot_ids.join(","))
            }
            _ => None,
        });
        Vec::from_iter(requests)
    };
    assert_eq!(asked(&mut console), ["amr,arm"]);
    let page: TelemetryPage =
        serde_json::from_str(&json!({"robots": {"amr": telemetry(2.0)}}).to_string()).unwrap();
    console.update("dock", Update::Telemetry(page));
    console.shows("amr moving · 0.50 m/s · battery 42% · at (2.0, 0.0), heading 270 deg");
    console.resize(120, 24).shows("moving  0.50 m/s   42%");
    console
        .then(|dock| dock.wait(7_000).robot("amr", record()))
        .shows("battery 42% (7s ago)")
        .shows("~42%");
    assert_eq!(asked(console.press("2")).last().unwrap(), "");
}

#[test]
fn a_robot_that_only_the_hook_can_stop_says_so() {
    let record = json!({"movement": "unknown", "caveat": "only the hook can stop it"});
    TestConsole::new(|dock| dock.robot("amr", record))
        .shows("amr: only the hook can stop it")
        .shows("unknown");
}

#[test]
fn a_step_that_runs_on_after_a_cancel_is_called_moving_only_if_the_robot_is() {
    let mut console = TestConsole::new(|dock| dock.start("m", None).dispatch("m", 0, 1).wait(3000));
    console.then(|dock| dock.control("m", json!({"cancelled": true})));
    for (movement, words) in
        [("moving", "STILL MOVING"), ("unknown", "MAY BE MOVING"), ("still", "not yet in effect")]
    {
        console.then(|dock| dock.robot("amr", linked(movement, json!({}))));
        console.shows(&format!("cancelling, {words}"));
    }
    console.lacks("STILL MOVING");
}
