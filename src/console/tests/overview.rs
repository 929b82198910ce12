//! The fleet at a glance: its totals, its order, its filters, and a timeline that is zoomed out.

use super::*;
use crate::{console::list::Row, fleet::script::EPOCH};

fn charged(percent: u64) -> serde_json::Value {
    json!({"own_link": "ws://amr:9090", "movement": "still",
        "telemetry": {"battery": {"percent": percent, "at": EPOCH}}})
}

/// `arm` has failed three times, `cart-10` is halted, and `cart-2` has a low battery.
fn mixed() -> TestConsole {
    let mut console = TestConsole::new(|dock| {
        ["m1", "m2", "m3"].iter().for_each(|id| _ = dock.failing_mission(id, None));
        dock.robot("cart-100", charged(90)).robot("cart-2", charged(7));
        dock.robot("cart-10", halted()).robot("cart-1", charged(50))
    });
    console.worst_first();
    console
}

fn listed(console: &mut TestConsole) -> String {
    let ids = console.app.ui.list().rows.iter().filter_map(|row| match row {
        Row::Robot(id) => Some(&**id),
        _ => None,
    });
    Vec::from_iter(ids).join(" ")
}

#[test]
fn the_header_has_totals_and_the_worst_robot_is_first() {
    let mut console = mixed();
    console.shows("6 robots: 1 failing · 1 halted · 4 idle").shows("✕ failed 3×: gripper");
    assert_eq!(listed(&mut console), "arm cart-10 amr cart-1 cart-2 cart-100");
    console.shows("· idle, failed on arm");
}

#[test]
fn any_column_sorts_in_either_direction() {
    let mut console = mixed();
    assert_eq!(listed(console.press("O")), "amr arm cart-1 cart-2 cart-10 cart-100");
    assert_eq!(listed(console.press("I")), "cart-100 cart-10 cart-2 cart-1 arm amr");
    let by_battery = listed(console.palette("sort batt").shows("BATT▾"));
    assert_eq!(by_battery, "cart-2 cart-1 cart-100 amr arm cart-10");
    console.palette("sort colour").shows("say which: state, robot");
}

#[test]
fn rows_keep_their_order_while_the_operator_moves_among_them() {
    let mut console = mixed();
    let before = listed(console.press("Down"));
    assert_eq!(listed(console.then(|dock| dock.robot("cart-100", halted()))), before);
    let after = listed(console.then(|dock| dock.wait(5_000)));
    assert_eq!(after, "arm cart-10 cart-100 amr cart-1 cart-2");
    console.shows("▸ cart-1 ");
}

#[test]
fn a_filter_takes_words_fields_measures_and_negation() {
    for (filter, robots) in [
        ("gripper slipped", "arm amr"),
        ("cart !state:halted", "cart-1 cart-2 cart-100"),
        ("robot:cart-1", "cart-1"),
        ("robot:cart-1*,arm -halted", "arm cart-1 cart-100"),
        ("battery<20%", "cart-2"),
        ("FAIL>50", "arm"),
        ("cause:\"gripper slipped\" state:failing", "arm"),
    ] {
        let mut console = mixed();
        assert_eq!(listed(console.press("/").type_text(filter)), robots, "{filter}");
    }
}

#[test]
fn a_filter_works_alike_in_every_view() {
    for view in ["1", "2", "3", "6", "7", "8"] {
        for (filter, has_rows) in [("slipped", true), ("robot:arm", true), ("robot:cart", false)] {
            let mut console = TestConsole::runaway();
            console.press(view).press("/").type_text(filter);
            assert_eq!(!console.app.ui.list().rows.is_empty(), has_rows, "{filter} in {view}");
        }
    }
}

#[test]
fn a_timeline_of_a_whole_shift_shows_how_much_failed() {
    let mut console = TestConsole::new(|dock| {
        dock.failing_mission("m1", None).wait(3 * 3_600_000).failing_mission("m2", None);
        dock.start("m3", None).dispatch("m3", 1, 1).result("m3", 1, "ok", 0).finish("m3", "ok")
    });
    let screen = console.press("- - - - - - -").shows("-4h").screen();
    let marks = |robot: &str| {
        let lane = screen.lines().find(|line| line.contains(robot)).unwrap();
        lane.rsplit('%').next().unwrap().replace(' ', "")
    };
    assert_eq!([marks(" amr "), marks("  arm ")], ["··", "█▄"]);
}

#[test]
fn a_step_of_an_ended_plan_is_not_waiting() {
    let mut console = TestConsole::new(|dock| {
        dock.plan("p", "created", json!({"title": "survey", "total_steps": 2}));
        dock.plan("p", "step_started", json!({"ordinal": 0, "description": "List"}));
        dock.plan("p", "failed", json!({"reason": "no power"}))
    });
    console.press("2 Enter Down").shows("skipped").lacks("waiting");
}

#[test]
fn a_time_across_a_clock_that_was_set_is_not_given() {
    let mut console = TestConsole::new(|dock| {
        dock.start("m", None).dispatch("m", 0, 1);
        dock.events.iter_mut().for_each(|event| event.at = 5_000);
        dock.wait(1_000).slip("m", 1).result("m", 0, "error", 1_000).finish("m", "error")
    });
    for keys in ["", "2", "Enter"] {
        let screen = console.press(keys).screen();
        assert!(!screen.contains("497222h") && !screen.contains("20717d"), "{screen}");
    }
}

#[test]
fn a_comparison_without_a_number_is_explained() {
    for filter in ["battery<low", "speed=1", "cart !fail>"] {
        mixed().press("/").type_text(filter).press("Enter").shows("needs < or > and a number");
    }
    mixed().press("/").type_text("battery<20 x=1").press("Enter").lacks("a number");
}

#[test]
fn the_header_never_counts_the_idle_robots_without_the_running_ones() {
    let mut console = mixed();
    console.then(|dock| dock.start("m4", None).dispatch("m4", 0, 1));
    for width in 50..100 {
        let screen = console.resize(width, 24).screen();
        let header = screen.lines().next().unwrap();
        assert!(header.contains("running") || !header.contains("idle"), "{header}");
    }
    console.shows("1 running · 3 idle");
}

fn large_fleet() -> TestConsole {
    TestConsole::new(|dock| (0..150).fold(dock, |dock, n| dock.robot(&format!("r{n}"), json!({}))))
}

#[test]
fn on_a_large_fleet_an_alert_shows_in_the_next_frame() {
    let alert = json!({"level": "alert", "message": "smoke in bay 2"});
    large_fleet().then(|dock| dock.emit("notice", alert)).shows("smoke in bay 2");
}

#[test]
fn many_healthy_runners_leave_room_for_the_totals() {
    let mut console = large_fleet();
    console.app.ui.size = Size::new(120, 24);
    for runner in 0..20 {
        console.connect(&format!("yard-{runner}"), Script::dock().connection());
    }
    console.shows("152 robots: 152 idle");
}
