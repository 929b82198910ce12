//! A site at work, on a real mosquitto with TLS and the shipped ACL, and on a real NATS.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    broker::{Mosquitto, is_installed, listening},
    eventually,
    machine::Machine,
    missions::{endless, step},
    pty::Console,
    sshd::free_port,
};

pub const HALT_ALL: &str = "\x1b[20~\x1b[20~";

fn names(listed: &Value) -> Vec<&str> {
    listed["runners"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

#[test]
fn the_commands_work_on_a_site_as_on_any_runner() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    for command in [&["ls", "--runner", "yard"][..], &["ls"], &["halt", "amr"]] {
        lead.run(command).assert_fails(3, "yard: no runner has joined");
    }
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    assert_eq!(names(&lead.json(&["ls"])), ["yard/dock"]);
    let quick = step("rest", "wait", json!({"seconds": 0}));
    assert_eq!(lead.result(&[quick])["status"], "ok");
    let id = lead.start(&[endless()]);
    lead.succeed(&["cancel", &id[..8], "--wait"]);
    assert_eq!(robot.json(&["show", &id])["status"], "cancelled");

    assert!(lead.succeed(&["halt", "amr", "--wait"]).contains("amr: still"));
    assert_eq!(robot.halt_of("amr"), json!({"by": "lead", "verified": true}));
    lead.succeed(&["release", "amr"]);
    assert!(robot.halt_of("amr").is_null());

    assert!(lead.succeed(&["report"]).contains("lead (verified)"));
    lead.succeed(&["record", "site.jsonl", "--once"]);
    assert!(std::fs::read_to_string(lead.home().join("site.jsonl")).unwrap().contains(&id));
}

#[test]
fn a_console_approves_and_halts_and_a_lock_holds_against_another_operator() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, other) = (Machine::new(), Machine::new());
    let (_dock, _lab) =
        (broker.join(&robot, "dock", "amr", &["--ask"]), broker.join(&other, "lab", "arm", &[]));
    let [lead, deputy, technician] =
        ["lead", "deputy", "technician"].map(|user| broker.operator(user));
    let mut console = Console::on(&lead);
    console.wait_for("yard: 2 runners");
    let drive = step("go", "drive_base", json!({"linear_x": 0.01}));
    robot.succeed(&["run", robot.plan(&[drive])]);
    console
        .wait_for("amr asks to")
        .press("v")
        .wait_for("linear_x")
        .confirm("y", "accepted by yard/dock");
    robot.shown("amr", |amr| amr["movement"] == "moving");

    console
        .press(HALT_ALL)
        .wait_for("yard halted by lead: 2 of 2 runners answered, 2 of 2 robots confirmed");
    assert_eq!(robot.json(&["show", "amr"])["movement"], "still");
    technician.succeed(&["halt", "amr", "--lock"]);
    deputy.run(&["release", "amr"]).assert_fails(1, "locked by technician (verified)");
    deputy.run(&["release", "--all"]).assert_fails(1, "amr STAYS LOCKED");
    assert!(other.halt_of("arm").is_null() && !robot.halt_of("amr").is_null());
    technician.succeed(&["unlock", "amr"]);
    deputy.succeed(&["release", "amr"]);
    console.wait_for("2 idle");
}

#[test]
fn a_runner_that_was_away_is_halted_once_unless_the_site_has_been_released() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, other, late) = (Machine::new(), Machine::new(), Machine::new());
    let [lead, deputy, technician] =
        ["lead", "deputy", "technician"].map(|user| broker.operator(user));
    drop(broker.join(&robot, "dock", "amr", &[]));
    let _lab = broker.join(&other, "lab", "arm", &[]);
    let halted = technician.run(&["halt", "--all", "--wait"]);
    halted.assert_fails(3, "NOT CONFIRMED by yard/dock (amr): it is offline");
    assert!(
        halted.stdout.contains("1 of 2 runners answered, 1 of 2 robots confirmed"),
        "{halted:?}"
    );

    let dock = broker.join(&robot, "dock", "amr", &[]);
    assert_eq!(robot.await_halt_of("amr")["by"], "technician");
    eventually("the halt's id", || {
        std::fs::metadata(robot.home().join("runners/dock/site-halts.json"))
            .ok()
            .filter(|it| it.len() > 0)
    });
    robot.succeed(&["release", "--all"]);
    drop(dock);
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    // A runner that answers through the broker has had all that the broker retains.
    lead.succeed(&["ls"]);
    assert!(robot.halt_of("amr").is_null());

    technician.run(&["release", "--all"]).assert_fails(1, "yard STAYS HALTED");
    deputy.succeed(&["release", "--all"]);
    let _shed = broker.join(&late, "shed", "agv", &[]);
    lead.succeed(&["ls"]);
    assert!(late.halt_of("agv").is_null() && other.halt_of("arm").is_null());
}

#[test]
fn a_runner_that_is_reached_both_ways_is_listed_once_and_a_clean_exit_leaves_the_site() {
    let Some(broker) = Mosquitto::start() else { return };
    let (both, lead) = (broker.operator("deputy"), broker.operator("lead"));
    let mut dock = broker.join(&both, "dock", "amr", &[]);
    assert_eq!(names(&both.json(&["ls"])), ["dock"]);
    both.succeed(&["halt", "amr"]);
    assert_eq!(both.succeed(&["report"]).matches("halt amr").count(), 1);
    dock.signal(rustix::process::Signal::TERM);
    assert!(dock.0.wait().unwrap().success());
    lead.run(&["ls", "--runner", "yard"]).assert_fails(3, "no runner has joined");
}

#[test]
fn the_basic_case_works_through_nats() {
    const NATS: &str = "/usr/sbin/nats-server";
    if !is_installed(NATS) {
        return;
    }
    let (host, robot, late, port) = (Machine::new(), Machine::new(), Machine::new(), free_port());
    let configuration = format!(
        "server_name: hub\nlisten: 127.0.0.1:-1\njetstream {{ store_dir: '{}' }}\nmqtt {{ listen: 127.0.0.1:{port} }}\n",
        host.home().display()
    );
    let mut command = Command::new(NATS);
    command.arg("-c").arg(host.write("nats.conf", configuration));
    let _nats = listening(command, port);
    let url = |user| format!("mqtt://{user}@127.0.0.1:{port}/yard");
    host.write(
        "config.toml",
        format!("operator = 'night shift'\n[runners.yard]\nurl = '{}'", url("lead")),
    );
    let _dock =
        robot.serve("dock", &["--sim", "--idle", "--robots", "amr", "--broker", &url("dock")]);
    eventually("the runner", || (host.run(&["ls"]).status == 0).then_some(()));
    host.start(&[endless()]);
    host.succeed(&["halt", "--all", "--wait"]);
    // This broker has no ACL, so it vouches for no name.
    assert_eq!(robot.halt_of("amr"), json!({"by": "night shift"}));
    let _lab = late.serve("lab", &["--sim", "--idle", "--robots", "arm", "--broker", &url("lab")]);
    late.await_halt_of("arm");
    host.succeed(&["release", "--all"]);
    assert!(robot.halt_of("amr").is_null());
}

#[test]
fn a_halt_of_the_site_waits_for_the_robots_that_a_summary_leaves_out() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "500", &[]);
    let halted = lead.succeed(&["halt", "--all", "--wait", "--timeout", "60"]);
    assert!(halted.contains("500 of 500 robots confirmed"), "{halted}");
}

#[test]
fn a_console_that_reaches_a_runner_both_ways_counts_it_and_lifts_its_own_lock() {
    let Some(broker) = Mosquitto::start() else { return };
    let (both, other) = (broker.operator("lead"), Machine::new());
    let (_dock, _lab) =
        (broker.join(&both, "dock", "amr", &[]), broker.join(&other, "lab", "arm", &[]));
    both.succeed(&["halt", "amr", "--lock", "--runner", "yard"]);
    let mut console = Console::on(&both);
    // The selection stays on whichever robot arrived first, and the halted one is listed on top.
    console.wait_for("yard: 1 runner").wait_for("2 robots").wait_for("halted, locked");
    console.press("\x1b[A").wait_for("amr LOCKED by lead (verified)");
    console.press("R").wait_for("Release amr?").confirm("y", "release amr: accepted by dock");
    assert!(both.halt_of("amr").is_null());

    console.press(":lock amr wheel\r");
    console.wait_until("the lock", |_| both.halt_of("amr").to_string().contains("\"lead\""));
    both.succeed(&["release", "amr"]);

    console.press(":disconnect yard/lab\r");
    console.wait_until("no arm", |it| !it.terminal.screen().contents().contains("yard: 1 runner"));
    console.press(":connect yard\r").wait_for("yard: 1 runner");
    console.press(HALT_ALL).wait_for("2 of 2 runners answered, 2 of 2 robots confirmed");
}

#[test]
fn a_lock_that_goes_both_ways_holds_against_an_operator_with_the_same_login() {
    let Some(broker) = Mosquitto::start() else { return };
    let (both, deputy) = (broker.operator("lead"), broker.operator("deputy"));
    let _dock = broker.join(&both, "dock", "amr", &[]);
    for is_challenged in [true, false, true, false] {
        both.succeed(&["halt", "amr", "--lock"]);
        if is_challenged {
            deputy.run(&["release", "amr"]).assert_fails(1, "lead (verified)");
        }
        both.succeed(&["release", "amr"]);
        assert!(both.halt_of("amr").is_null());
    }
}

#[test]
fn runners_that_are_halted_without_their_site_are_counted() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead) = (Machine::new(), broker.operator("lead"));
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    robot.succeed(&["halt", "--all"]);
    Console::on(&lead).wait_for("1 runner still halted: yard/dock");
}

#[test]
fn a_release_replaces_the_report_of_a_halt_that_a_runner_never_answered() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, away) = (Machine::new(), Machine::new());
    let (lead, deputy) = (broker.operator("lead"), broker.operator("deputy"));
    let _dock = broker.join(&robot, "dock", "amr", &[]);
    drop(broker.join(&away, "lab", "arm", &[]));
    let mut console = Console::on(&lead);
    console.wait_for("1/2 not reached").press(HALT_ALL).wait_for("1 of 2 runners answered");
    assert!(
        deputy.run(&["release", "--all"]).stderr.contains("yard: runners that join are no longer")
    );
    console.wait_until("the release", |it| {
        let screen = it.terminal.screen().contents();
        !["PENDING", "halt all: accepted", "yard halted"].iter().any(|it| screen.contains(it))
    });
}

#[test]
fn the_halt_of_a_site_with_no_runner_ends_with_its_release() {
    let Some(broker) = Mosquitto::start() else { return };
    let (robot, lead, deputy) =
        (Machine::new(), broker.operator("lead"), broker.operator("deputy"));
    let mut console = Console::on(&lead);
    console.wait_for("no runner has joined").wait_for("yard: no runner");
    console.press(HALT_ALL).wait_for("yard halted by lead");
    assert!(
        deputy.run(&["release", "--all"]).stderr.contains("yard: runners that join are no longer")
    );
    console.wait_for("deputy has UNDONE your halt of yard");
    console.wait_until("no halt", |it| !it.terminal.screen().contents().contains("halted"));
    console.press(HALT_ALL).wait_for("yard halted by lead");
    drop(console);

    let dock = broker.join(&robot, "dock", "amr", &[]);
    robot.await_halt_of("amr");
    lead.succeed(&["halt", "amr"]);
    let _lab = broker.join(&deputy, "lab", "arm", &[]);
    drop(dock);
    eventually("the will", || lead.run(&["ls"]).stderr.find("it is offline"));
    let released = lead.run(&["release", "amr"]);
    released.assert_fails(3, "release not sent to yard/dock");
    assert!(!released.stderr.contains("unknown"), "{released:?}");
}
