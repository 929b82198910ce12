//! The screen never states more than the runner has reported.

use super::*;

#[test]
fn a_call_is_not_said_to_run_once_its_runner_is_unheard() {
    let mut console = TestConsole::new(|dock| dock.call("c", "ros2_publish", "amr"));
    console.shows("► running").dock.wait(5000);
    console.shows("running (as of 5s ago)").exit("dock");
    console.shows("? unknown").lacks("running");
}

#[test]
fn nor_is_an_objective() {
    let mut console = TestConsole::new(|dock| dock.budget("active", 1, 5));
    console.press("3").shows("► active").dock.wait(5000);
    console.shows("active (as of 5s ago)").exit("dock");
    console.shows("active, its runner exited").lacks("►");
}

#[test]
fn a_robot_that_was_once_halted_makes_no_other_unknown() {
    let mut console = TestConsole::empty();
    console.dock = Script::default();
    let connection = console.dock.robot("amr", json!({})).failing_mission("m", None).connection();
    console.connect("dock", connection);
    console.press("e").shows("no problems found");
}

#[test]
fn nor_is_a_step() {
    let mut console = TestConsole::new(|dock| dock.start("m", None).dispatch("m", 0, 1));
    console.shows("shelf · running").exit("dock");
    console.shows("shelf · unknown").lacks("running");
}
