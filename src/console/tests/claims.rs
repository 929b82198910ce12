//! The screen claims no more than the runner has said.

use super::*;

#[test]
fn a_call_is_not_said_to_run_once_its_runner_is_unheard() {
    let mut desk = Desk::new(|dock| dock.call("c", "ros2_publish", "amr"));
    desk.shows("► running").dock.wait(5000);
    desk.shows("running (as of 5s ago)").exit("dock");
    desk.shows("? unknown").lacks("running");
}

#[test]
fn nor_is_an_objective() {
    let mut desk = Desk::new(|dock| dock.budget("active", 1, 5));
    desk.press("3").shows("► active").dock.wait(5000);
    desk.shows("active (as of 5s ago)").exit("dock");
    desk.shows("active, its runner exited").lacks("►");
}

#[test]
fn a_robot_that_was_once_halted_makes_no_other_unknown() {
    let mut desk = Desk::empty();
    desk.dock = Script::default();
    let connection = desk.dock.robot("amr", json!({})).failing_mission("m", None).connection();
    desk.connect("dock", connection);
    desk.press("e").shows("no problems found");
}

#[test]
fn nor_is_a_step() {
    let mut desk = Desk::new(|dock| dock.start("m", None).dispatch("m", 0, 1));
    desk.shows("shelf · running").exit("dock");
    desk.shows("shelf · unknown").lacks("running");
}
