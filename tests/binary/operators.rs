//! Tokens for named operators, and locks, over a runner's own listener.

use serde_json::json;

use crate::support::{
    machine::{Finished, Machine},
    missions::endless,
    pty::Console,
};

fn issue(machine: &Machine, name: &str, role: &str) -> String {
    machine.succeed(&["token", "sim", "--issue", name, "--role", role])
}

fn with(machine: &Machine, token: &str, arguments: &[&str]) -> Finished {
    let url = machine.listing("sim")["url"].as_str().unwrap().to_owned();
    Finished::of(machine.command(arguments).args(["--runner", &url]).env("REINS_TOKEN", token))
}

#[test]
fn a_token_carries_its_operators_name_and_role_until_it_is_revoked() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let [ana, bo, cy] = [("ana", "control"), ("bo", "stop"), ("cy", "watch")]
        .map(|(name, role)| issue(&machine, name, role));
    let listed = machine.succeed(&["token", "sim", "--list"]);
    assert!(listed.contains("bo        stop") && !listed.contains(&bo), "{listed}");
    machine
        .run(&["token", "sim", "--issue", "bo", "--role", "control"])
        .assert_fails(1, "--revoke bo");

    with(&machine, &cy, &["halt", "amr"]).assert_fails(1, "cy may only watch");
    machine.write("config.toml", "operator = 'someone else'");
    assert_eq!(with(&machine, &bo, &["halt", "amr"]).status, 0);
    assert_eq!(machine.halt_of("amr"), json!({"by": "bo", "verified": true}));
    with(&machine, &bo, &["release", "amr"]).assert_fails(1, "bo may only stop");
    assert_eq!(with(&machine, &ana, &["release", "amr"]).status, 0);

    machine.succeed(&["halt", "arm", "--lock", "--reason", "verified"]);
    assert!(machine.succeed(&["ls"]).contains("LOCKED by someone else (reason: verified)"));
    let report = machine.succeed(&["report"]);
    assert!(report.contains("ana (verified)") && !report.contains("else (verified)"), "{report}");

    let url = machine.listing("sim")["url"].as_str().unwrap().to_owned();
    let mut console = Console::start_with(|command, _| {
        command.arg(&url);
        command.env("REINS_TOKEN", &bo);
    });
    console.wait_for("(stop only)");
    machine.succeed(&["token", "sim", "--revoke", "bo"]);
    console.wait_for("stale");
    with(&machine, &bo, &["halt", "amr"]).assert_fails(3, "refused the token");
    machine.run(&["token", "sim", "--revoke", "bo"]).assert_fails(1, "has no token");
    assert_eq!(with(&machine, &machine.succeed(&["token", "sim"]), &["halt", "amr"]).status, 0);
}

#[test]
fn locks_outlast_a_restart_and_a_lost_ledger_and_only_an_override_lifts_anothers() {
    let machine = Machine::new();
    let mut sim = machine.quiet_sim();
    let [ana, bo] = ["ana", "bo"].map(|name| issue(&machine, name, "control"));
    for token in [&ana, &bo] {
        assert_eq!(
            with(&machine, token, &["halt", "amr", "--lock", "--reason", "wheel off"]).status,
            0
        );
    }
    for loses_ledger in [false, true] {
        drop(sim);
        for file in ["ledger.db", "ledger.db-wal", "ledger.db-shm"].iter().filter(|_| loses_ledger)
        {
            drop(std::fs::remove_file(machine.home().join("runners/sim").join(file)));
        }
        sim = machine.quiet_sim();
        machine
            .run(&["release", "amr"])
            .assert_fails(1, "locked by ana (verified) and bo (verified)");
    }
    let all = machine.run(&["release", "--all", "--json"]);
    all.assert_fails(1, "amr STAYS LOCKED");
    assert_eq!([&all.json()["robot_id"], &all.json()["code"]], ["amr", "locked"]);
    with(&machine, &ana, &["release", "amr"]).assert_fails(1, "amr STAYS LOCKED by bo (verified)");
    machine.run(&["run", machine.plan(&[endless()])]).assert_fails(1, "halted");

    let mut console = Console::on(&machine);
    console.wait_for("halted, locked").wait_for("LOCKED by bo (verified) (wheel off)");
    with(&machine, &ana, &["release", "amr", "--override"]).assert_fails(2, "--reason");
    assert_eq!(
        with(&machine, &ana, &["release", "amr", "--override", "--reason", "bo left"]).status,
        0
    );
    console.wait_until("the alarm", |it| {
        let top = it.terminal.screen().contents().lines().next().unwrap_or_default().to_owned();
        top.contains("amr: LOCK OVERRIDDEN by ana (verified): bo left")
    });
    assert!(machine.halt_of("amr").is_null());
}
