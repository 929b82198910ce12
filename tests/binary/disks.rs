//! A runner whose disk stops taking writes.

#![cfg(target_os = "linux")]

use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use crate::support::{
    eventually,
    machine::{Machine, Process, REINS},
    missions::{endless, step},
};

const SIM: &str = "serve --name sim --sim --idle --faults 0 --robots amr,arm,cart";

/// `set_broken(true)` makes the running runner's disk fail, and `set_broken(false)` repairs it.
fn stops_get_through_and_rounds_do_not(machine: &Machine, set_broken: impl Fn(bool)) {
    eventually("the runner", || (machine.run(&["ls"]).status == 0).then_some(()));
    let mission = machine.start(&[endless()]);
    let look = step("look", "find_object", json!({"target": "keys", "robot_id": "cart"}));
    let until = "{{look.outputs.found}}";
    let objective = machine.succeed(&[
        "pursue",
        machine.plan(&[look]),
        "--max-rounds",
        "9999",
        "--until",
        until,
    ]);
    set_broken(true);

    let spent = machine.shown(&objective, |it| it["phase"] == "paused")["roundsStarted"].clone();
    machine.run(&["resume", &objective]).assert_fails(1, "cannot write to its disk");
    machine.run(&["run", "mission.json"]).assert_fails(1, "cannot write to its disk");
    for stop in [["pause", &mission], ["cancel", &mission], ["halt", "arm"], ["cancel", &objective]]
    {
        let answer = machine.json(&stop);
        assert_eq!((&answer["changed"], &answer["durable"]), (&json!(true), &json!(false)));
    }
    machine.shown(&mission, |it| it["status"] == "cancelled");
    assert_eq!(machine.json(&["show", &objective])["roundsStarted"], spent);
    assert!(machine.run(&["halt", "arm"]).stderr.contains("NOT SAVED"));
    // A client that connects after the failure is told about it too.
    assert!(machine.succeed(&["ls"]).contains("cannot write to its disk"));
    assert!(machine.run(&["doctor"]).stdout.contains("FIX   runner sim: the runner cannot write"));

    set_broken(false);
    eventually("the disk", || machine.json(&["halt", "amr"])["durable"].is_null().then_some(()));
    let history = machine.socket("sim", "watch").history();
    assert!(history.iter().zip(1..).all(|(event, seq)| event["seq"] == seq), "events were lost");
    assert!(!machine.succeed(&["ls"]).contains("cannot write to its disk"));
}

/// A disk with open files cannot be made read-only, so a file size limit of 0 makes the writes
/// fail.
#[test]
fn a_disk_that_refuses_every_write() {
    let machine = Machine::new();
    let mut command = machine.command(&Vec::from_iter(SIM.split(' ')));
    let runner = Process(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    stops_get_through_and_rounds_do_not(&machine, |broken| {
        let limit = Rlimit { current: broken.then_some(0), maximum: None };
        prlimit(Some(Pid::from_child(&runner.0)), Resource::Fsize, limit).unwrap();
    });
    drop(runner);
    let _sim = machine.quiet_sim();
    assert!(machine.json(&["show", "arm"])["halted"].is_object());
}

#[test]
fn a_runner_names_the_halts_that_its_exit_forgets() {
    let machine = Machine::new();
    let mut command = machine.command(&Vec::from_iter(SIM.split(' ')));
    let mut runner = Process(command.stderr(std::process::Stdio::piped()).spawn().unwrap());
    eventually("the runner", || (machine.run(&["ls"]).status == 0).then_some(()));
    let limit = Rlimit { current: Some(0), maximum: None };
    prlimit(Some(Pid::from_child(&runner.0)), Resource::Fsize, limit).unwrap();
    machine.succeed(&["halt", "arm"]);
    runner.signal(rustix::process::Signal::TERM);
    let said = std::io::read_to_string(runner.0.stderr.take().unwrap()).unwrap();
    assert!(said.contains("NOT SAVED, and forgotten with this exit: the halt of arm"), "{said}");
}

/// A command that runs `script` with a private file system mounted at `$0`, and reins's path in
/// `$1`.
fn on_own_disk(folder: &std::path::Path, options: &str, script: &str) -> Option<Command> {
    let command = |script: &str| {
        let mut command = Command::new("unshare");
        let script = format!("mount -t tmpfs -o {options} disk \"$0\" && {script}");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script]).arg(folder).arg(REINS);
        command.env("REINS_HOME", folder).env_remove("REINS_TOKEN");
        command
    };
    let can_mount = command("true").output().is_ok_and(|output| output.status.success());
    if !can_mount {
        println!("left out: this machine allows no mount in a user namespace");
    }
    can_mount.then(|| command(script))
}

#[test]
fn a_disk_that_is_really_full() {
    let (machine, disk) = (Machine::new(), tempfile::tempdir().unwrap());
    let Some(mut command) = on_own_disk(disk.path(), "size=8m", &format!("exec \"$1\" {SIM}"))
    else {
        return;
    };
    let runner = Process(command.spawn().unwrap());
    let seen_from_here = format!("/proc/{}/root{}", runner.0.id(), disk.path().display());
    std::os::unix::fs::symlink(format!("{seen_from_here}/runners"), machine.home().join("runners"))
        .unwrap();
    let filler = format!("{seen_from_here}/filler");
    stops_get_through_and_rounds_do_not(&machine, |broken| match broken {
        true => assert!(std::fs::write(&filler, vec![0; 8 << 20]).is_err()),
        false => std::fs::remove_file(&filler).unwrap(),
    });
}

#[test]
fn a_runner_that_could_keep_no_halt_does_not_start() {
    let disk = tempfile::tempdir().unwrap();
    let Some(mut command) = on_own_disk(disk.path(), "ro", &format!("exec \"$1\" {SIM}")) else {
        return;
    };
    let ran = crate::support::machine::Finished::of(&mut command);
    ran.assert_fails(1, "Read-only file system");
    ran.assert_fails(1, "REINS_HOME");
}
