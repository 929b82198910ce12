//! Policies and approvals on the built-in runners, through the commands.

use serde_json::{Value, json};

use crate::support::{
    eventually,
    machine::{Machine, Process},
    missions::step,
};

const STAIRS: &str =
    "[[keep_out]]\nname = 'stairs'\npolygon = [[2, -1], [4, -1], [4, 1], [2, 1]]\n";

fn sim(machine: &Machine, policy: &str, flags: &[&str]) -> Process {
    machine.write("policy.toml", policy);
    let quiet = ["--sim", "--idle", "--faults", "0", "--robots", "amr", "--policy", "policy.toml"];
    machine.serve("sim", &[&quiet, flags].concat())
}

fn go(x: u8, y: u8) -> Value {
    step(&format!("to{x}"), "navigate_to", json!({"x": x, "y": y, "speed": 100}))
}

fn request(machine: &Machine, summary: &str) -> String {
    eventually(summary, || {
        let waiting = machine.json(&["ls"])["approvals"][0].clone();
        let is_it = waiting["summary"].as_str()?.starts_with(summary);
        is_it.then(|| waiting["approval_id"].as_str().unwrap().into())
    })
}

fn alerts(machine: &Machine, count: usize) -> Vec<Value> {
    eventually("the alert program", || {
        let text = std::fs::read_to_string(machine.home().join("alerts.jsonl")).ok()?;
        let alerts = Vec::from_iter(text.lines().flat_map(serde_json::from_str));
        (alerts.len() >= count).then_some(alerts)
    })
}

fn await_notice(machine: &Machine, part: &str) {
    eventually(part, || {
        machine.run(&["export", "sim", "--format", "jsonl"]).stdout.contains(part).then_some(())
    });
}

#[test]
fn a_step_is_edited_and_allowed_and_the_next_is_denied() {
    let machine = Machine::new();
    let _sim = sim(&machine, STAIRS, &["--ask"]);
    let rest = step("rest", "wait", json!({"seconds": 0}));
    let id = machine.succeed(&["run", machine.plan(&[go(9, 5), rest, go(1, 1)])]);
    let first = request(&machine, "drive to (9, 5)");
    assert!(machine.succeed(&["show", &first]).contains("drive to (1, 1)"));
    machine.run(&["approve", &first, "--set", "z=1"]).assert_fails(2, "there is no input `z`");
    machine
        .run(&["approve", &first, "--set", "x=3", "--set", "y=0"])
        .assert_fails(1, "keep_out `stairs`");
    machine.run(&["approve", &first, "--set", "x=far"]).assert_fails(1, "no number");
    machine.succeed(&["approve", &first[..8], "--set", "x=6"]);

    let second = request(&machine, "drive to (1, 1)");
    machine.run(&["approve", &first]).assert_fails(1, "already approved");
    let told = machine.json(&["deny", &second, "--reason", "wet floor"])["told"].clone();
    let mission = machine.shown(&id, |mission| mission["status"] == "cancelled");
    assert!(told.as_str().unwrap().contains("wet floor") && mission["reason"] == told);
    assert_eq!(machine.json(&["show", "amr"])["telemetry"]["pose"]["x"], 6.0);
}

#[test]
fn asking_is_turned_on_for_good_and_a_request_does_not_outlive_its_runner() {
    let machine = Machine::new();
    let runner = machine.quiet_sim();
    machine.succeed(&["ask", "on"]);
    machine.succeed(&["run", machine.plan(&[go(1, 1)])]);
    let lost = request(&machine, "drive");
    drop(runner);
    let _sim = machine.quiet_sim();
    let listing = machine.json(&["ls"]);
    assert_eq!(
        (&listing["approvals"], &listing["runners"][0]["asking"]),
        (&json!([]), &json!(true))
    );
    assert_eq!(machine.run(&["approve", &lost]).status, 1);
    machine.succeed(&["ask", "off"]);
    assert_eq!(machine.result(&[go(1, 1)])["status"], "ok");
}

#[test]
fn a_paused_mission_runs_one_step_at_a_time() {
    let machine = Machine::new();
    let _sim = sim(&machine, "default = 'allow'", &["--ask"]);
    let id = machine.succeed(&["run", machine.plan(&[go(1, 1), go(2, 2)])]);
    request(&machine, "drive");
    machine.succeed(&["pause", &id]);
    machine.succeed(&["ask", "off"]);
    for reached in [1, 2] {
        machine.shown(&id, |mission| mission["status"] == "paused" && mission["step"] == reached);
        machine.succeed(&["step", &id]);
    }
    machine.shown(&id, |mission| mission["status"] == "ok");
    assert_eq!(machine.json(&["show", "amr"])["halted"], Value::Null);
}

#[test]
fn the_lint_applies_the_policy_and_a_changed_file_takes_effect_unless_it_is_broken() {
    let machine = Machine::new();
    let _sim = sim(&machine, "on_alert = ['tee', '-a', 'alerts.jsonl']\nmax_speed = 0.3", &[]);
    let plan = machine.plan(&[step("drive", "drive_base", json!({"linear_x": 0.95}))]);
    machine.run(&["run", plan]).assert_fails(1, "0.95 m/s is 0.65 over the limit");

    machine.write("policy.toml", "max_speed = 1\nmax_sped = 2");
    assert!(
        alerts(&machine, 1)[0]["message"].as_str().unwrap().contains("policy.toml:2: unknown key")
    );
    assert_eq!(machine.run(&["check", plan]).status, 1);
    machine.write("policy.toml", "max_speed = 1\nmax_velocity_seconds = 0.2");
    eventually("the new limit", || (machine.run(&["run", plan]).status == 0).then_some(()));
    await_notice(&machine, "a velocity stood for 0.2 s");
    machine.shown("amr", |robot| robot["movement"] == "still");
}

#[test]
fn a_robot_that_drives_into_a_zone_is_halted_and_the_alert_is_given_as_text() {
    let machine = Machine::new();
    let zone = STAIRS.replace("stairs", "$(touch x); stairs");
    let _sim = sim(&machine, &format!("on_alert = ['tee', '-a', 'alerts.jsonl']\n{zone}"), &[]);
    machine.result(&[step("drive", "drive_base", json!({"linear_x": 1}))]);
    let alert = &alerts(&machine, 1)[0];
    assert_eq!((&alert["runner"], &alert["robot_id"]), (&json!("sim"), &json!("amr")));
    assert!(alert["text"].as_str().unwrap().contains("keep_out `$(touch x); stairs`"));
    machine.shown("amr", |robot| robot["halted"]["by"] == "policy" && robot["movement"] == "still");
}

#[test]
fn an_alert_program_that_fails_or_hangs_is_an_alert_and_delays_no_halt() {
    for (program, alert) in [
        ("['no-such-program']", "cannot start no-such-program"),
        ("['sh', '-c', 'echo no route >&2; exit 7']", "exit status: 7: no route"),
        ("['sleep', '600']", "had not ended after 0.5 s, and was killed"),
    ] {
        let machine = Machine::new();
        let policy = format!(
            "halt_after_same_failure = 1\non_alert_timeout_seconds = 0.5\non_alert = {program}"
        );
        let _sim = sim(&machine, &policy, &[]);
        machine.result(&[go(99, 0)]);
        machine.shown("amr", |robot| robot["halted"]["by"] == "policy");
        await_notice(&machine, alert);
    }
}

#[test]
fn a_policy_that_cannot_be_read_keeps_its_runner_from_starting_and_check_says_why() {
    let machine = Machine::new();
    let serve = |file| machine.run(&["serve", "--sim", "--policy", file]);
    serve("missing.toml").assert_fails(2, "cannot read missing.toml");
    machine.write("policy.toml", "\ndefault = 'block'");
    serve("policy.toml").assert_fails(2, "policy.toml:2: unknown variant `block`, expected one of");
    let checked = machine.run(&["check", "policy.toml", "--json"]);
    assert_eq!((checked.status, &checked.json()["findings"][0]["line"]), (1, &json!(2)));

    machine.write("policy.toml", machine.succeed(&["policy"]));
    assert_eq!(machine.succeed(&["check", "policy.toml"]), "policy.toml: no errors");
    let plan = machine.plan(&[go(1, 1)]);
    assert!(machine.run(&["check", plan, "--policy", "policy.toml"]).stdout.contains("max_speed"));
}
