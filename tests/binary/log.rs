//! The diagnostic logs: the file of `--log`, and the one that a runner always keeps.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{
    eventually,
    machine::{Finished, Machine},
};

fn read(machine: &Machine, name: &str) -> String {
    fs::read_to_string(machine.home().join(name)).unwrap_or_default()
}

#[test]
fn both_ends_log_a_halt_and_a_wrong_token_but_no_token() {
    let machine = Machine::new();
    let _sim = machine.serve("sim", &["--sim", "--idle", "--robots", "amr", "--log", "all.log"]);
    let listing = machine.listing("sim");
    let [url, control, watch] =
        ["url", "control_token", "watch_token"].map(|field| listing[field].as_str().unwrap());
    let wrong = "a-token-that-the-runner-does-not-know";
    for (token, status) in [(wrong, 3), (control, 0)] {
        let mut halt = machine.command(&["--log", "halt.log", "halt", "amr", "--runner", url]);
        assert_eq!(Finished::of(halt.env("REINS_TOKEN", token)).status, status);
    }

    let client = read(&machine, "halt.log");
    for expected in ["dialling", "401", "exiting", "connected", "robot/halt"] {
        assert!(client.contains(expected), "{expected}: {client}");
    }
    let [own, requested] = ["runners/sim/runner.log", "all.log"].map(|name| {
        eventually(name, || Some(read(&machine, name)).filter(|log| log.contains("stop sequence")))
    });
    assert!(own.contains("client refused") && !own.contains("DEBUG"), "{own}");
    assert!(requested.contains("client refused") && requested.contains("DEBUG"), "{requested}");
    let logs = [client, own, requested].concat();
    assert!([wrong, control, watch].iter().all(|token| !logs.contains(token)), "{logs}");
    let mode = fs::metadata(machine.home().join("halt.log")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn doctor_finds_the_log_of_a_runner_that_has_exited_and_it_says_why() {
    let machine = Machine::new();
    drop(machine.quiet_sim());
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = taken.local_addr().unwrap().to_string();
    assert_ne!(machine.run(&["serve", "--sim", "--name", "sim", "--listen", &listen]).status, 0);

    let path = machine.home().join("runners/sim/runner.log");
    assert!(machine.run(&["doctor"]).stdout.contains(path.to_str().unwrap()));
    let log = fs::read_to_string(path).unwrap();
    assert!(log.contains("exiting") && log.contains(&listen), "{log}");
}

#[test]
fn a_log_that_cannot_be_used_is_left_alone_and_keeps_no_stop_back() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    machine.write("mission.json", "{}");
    rustix::fs::mkfifoat(rustix::fs::CWD, machine.home().join("pipe"), 0o600.into()).unwrap();
    for path in ["mission.json", "no/such/folder.log", "runners", "pipe"] {
        let ran = machine.run(&["halt", "amr", "--log", path]);
        assert!(ran.status == 0 && ran.stderr.contains("going on without a log"), "{ran:?}");
        assert!(machine.json(&["show", "amr"])["halted"].is_object());
        machine.succeed(&["release", "amr"]);
    }
    assert_eq!(read(&machine, "mission.json"), "{}");
}
