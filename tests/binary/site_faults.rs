//! A site whose broker is frozen, killed and restarted, and a runner that loses one of its two ways.

use rustix::process::Signal;

use crate::{
    site::HALT_ALL,
    support::{broker::Mosquitto, machine::Machine, missions::endless, pty::Console},
};

#[test]
fn a_frozen_broker_delays_a_stop_and_never_lets_a_start_through_late() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "amr,arm", &[]);
    robot.succeed(&["halt", "amr"]);
    let mut console = Console::on(&lead);
    console.wait_for("amr halted by").press("R").wait_for("Release amr?");
    broker.process.as_ref().unwrap().signal(Signal::STOP);
    console.confirm("y", "PENDING").wait_for("no data for").press(":halt arm\r");
    // The runner's own listener does not need the broker.
    assert!(robot.halt_of("arm").is_null());
    console.wait_for("outcome unknown");
    broker.process.as_ref().unwrap().signal(Signal::CONT);
    assert_eq!(robot.await_halt_of("arm")["by"], "lead");
    console.wait_for("release amr: refused");
    assert!(!robot.halt_of("amr").is_null());
}

#[test]
fn a_release_of_the_site_that_arrives_late_withdraws_nothing() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, late, lead) = (Machine::new(), Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    lead.succeed(&["halt", "--all"]);
    let mut console = Console::on(&lead);
    console.wait_for("1 of 1 robot confirmed").press(":release all\r").wait_for("Release EVERY");
    broker.process.as_ref().unwrap().signal(Signal::STOP);
    console.confirm("y", "PENDING").wait_for("outcome unknown");
    broker.process.as_ref().unwrap().signal(Signal::CONT);
    console.wait_for("release all: refused");

    // A console that has noticed the silence must not send the release either.
    console.wait_for("1 of 1 robot confirmed");
    broker.process.as_ref().unwrap().signal(Signal::STOP);
    console.wait_for("when last heard, amr halted by").press(":release all\r");
    console.wait_for("Release EVERY").confirm("y", "NOT SENT");
    broker.process.as_ref().unwrap().signal(Signal::CONT);
    console.wait_for("1 of 1 robot confirmed");
    let _lab = broker.join(&late, "lab", "agv", &[]);
    late.await_halt_of("agv");
}

#[test]
fn a_site_comes_back_after_its_broker_has_lost_everything() {
    let Some(mut broker) = Mosquitto::start() else { return };
    let (robot, late, lead) = (Machine::new(), Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "amr,arm", &[]);
    let id = robot.start(&[endless()]);
    let mut console = Console::on(&lead);
    console.wait_for("1 running");
    broker.process = None;
    console.wait_for("yard: 1/1 not reached").wait_for("2 unknown");
    robot.succeed(&["cancel", &id, "--wait"]);
    lead.run(&["halt", "--all"]).assert_fails(3, "is a broker listening");
    console.press(HALT_ALL).wait_for("PENDING");

    broker.launch();
    console.wait_for("yard halted by lead: 1 of 1 runner answered, 2 of 2 robots confirmed");
    assert_eq!(robot.halt_of("arm")["by"], "lead");
    broker.launch();
    let _lab = broker.join(&late, "lab", "agv", &[]);
    late.await_halt_of("agv");
    console.wait_for("2 of 2 runners answered").press("2").wait_for("cancelled");
}
