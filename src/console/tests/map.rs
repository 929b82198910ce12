//! The map: robots, trails, goals, zones and the occupancy grid, now and in the past.

use super::*;

fn at(dock: &mut Script, x: f64, y: f64, heading: f64) -> &mut Script {
    let now = now_at(dock.mono_ms).wall_ms;
    let telemetry = json!({"pose": {"x": x, "y": y, "heading": heading, "at": now}, "battery": {"percent": 61, "at": now}});
    dock.robot(
        "amr",
        json!({"own_link": "ws://amr:9090", "movement": "moving", "telemetry": telemetry}),
    )
}

/// `amr` has driven east and then north, inside walls of 10 by 6 metres.
fn floor() -> TestConsole {
    let mut console = TestConsole::new(|dock| {
        let runs = [vec![0, 21], [18, 2].repeat(9), vec![18, 21]].concat();
        let map = json!({"frame": "map", "resolution": 0.5, "x": 0, "y": 0, "heading": 0, "width": 20, "runs": runs});
        let stairs = json!({"name": "stairs", "polygon": [[7, 1], [9, 1], [9, 2], [7, 2]]});
        dock.emit("map_updated", map)
            .emit("policy_updated", json!({"rules": {"keep_out": [stairs]}}));
        at(dock, 1.0, 1.0, 0.0).wait(5_000);
        at(dock, 3.0, 1.0, 0.0).wait(5_000);
        at(dock, 3.0, 4.0, 1.57)
    });
    console.press("7");
    console
}

#[test]
fn it_draws_walls_zones_and_a_robot_with_its_heading_trail_and_goal() {
    let mut console = floor();
    console.then(|dock| dock.start("m", None).dispatch("m", 0, 1));
    insta::assert_snapshot!("floor", console.screen());
    console.app.ui.settings.ascii = true;
    assert!(console.shows("^amr").screen().is_ascii());
}

#[test]
fn a_request_shows_where_the_robot_would_go() {
    let mut console = floor();
    let approval = json!({"approval_id": "ap_1", "state": "waiting", "robot_id": "amr", "tool": "go",
        "summary": "drive to (8, 4)", "inputs": {"x": 8, "y": 4}, "cause": "--ask", "expires_at": now_at(90_000).wall_ms});
    let path = format!("{}?", crate::console::glyph::HOLD);
    console.lacks(&path).then(|dock| dock.emit("approval_updated", approval)).shows(&path);
}

#[test]
fn it_follows_time_travel() {
    let mut console = floor();
    console.shows("↑amr").shows("at (3.0, 4.0)").press("t , ,");
    console.shows("→amr").shows("at (3.0, 1.0)").press("0").shows("↑amr");
}

#[test]
fn it_shares_its_selection_with_the_fleet_and_says_what_it_lacks() {
    let mut console = floor();
    console.press("1 Down 5 7").shows("arm has no position").press("Up 1").shows("▸ amr");
    TestConsole::new(|dock| dock).press("7").shows("No robot has reported a position");
}

#[test]
fn in_a_crowd_a_failing_robot_has_a_symbol_and_the_legend_has_only_what_is_drawn() {
    let mut console = floor();
    console.then(|dock| {
        dock.failing_mission("m", None);
        let robots = (1..=12).map(|n| format!("cart-{n}")).chain(["arm".into()]);
        robots.zip(1..).fold(dock, |dock, (id, n)| {
            let pose =
                json!({"x": 0.6 * f64::from(n), "y": 5, "heading": 0, "at": now_at(0).wall_ms});
            dock.robot(&id, json!({"telemetry": {"pose": pose}}))
        })
    });
    let screen = console.shows("✕ failing").lacks("asked for").screen();
    assert!(screen.lines().any(|line| line.contains('→') && line.contains('✕')), "{screen}");
}
