//! A shift from the command line: one mission on many robots, time limits, and the handover.

use serde_json::{Value, json};

use crate::support::{
    machine::Machine,
    missions::{endless, step},
    pty::Console,
};

fn nap() -> Value {
    step("nap", "wait", json!({"seconds": 0}))
}

fn fumble() -> Value {
    step("grab", "pick_object", json!({"object": "<b>|moon"}))
}

fn robots_of(missions: &Value) -> Vec<&str> {
    let missions = missions.as_array().unwrap().iter();
    let mut robots = Vec::from_iter(missions.map(|it| it["robots"][0].as_str().unwrap()));
    robots.sort_unstable();
    robots
}

fn console_on(machine: &Machine, name: &str) -> Console {
    Console::start_with(|command, _| {
        command.env("REINS_HOME", machine.home());
        command.env_remove("REINS_TOKEN");
        command.env("USER", name);
    })
}

#[test]
fn one_mission_runs_on_each_robot_or_on_none_if_one_is_misspelled() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let file = machine.plan(&[nap()]);
    machine.run(&["run", file, "--robot", "amr", "--robot", "aem"]).assert_fails(1, "aem");
    assert_eq!(machine.json(&["ls"])["missions"], json!([]));
    machine.succeed(&["run", file, "--robot", "amr", "--robot", "arm", "--robot", "amr", "--wait"]);
    assert_eq!(robots_of(&machine.json(&["ls"])["missions"]), ["amr", "arm"]);

    machine.succeed(&["halt", "arm"]);
    let ran = machine.run(&["run", file, "--robot", "arm", "--robot", "amr"]);
    ran.assert_fails(1, "halted");
    assert_eq!(ran.stdout.lines().count(), 1);
}

#[test]
fn work_that_outlasts_its_timeout_is_cancelled() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let ran = machine.run(&["run", machine.plan(&[endless()]), "--timeout", "1", "--json"]);
    ran.assert_fails(1, "had not ended after 1 s, and was cancelled");
    assert_eq!(ran.json()["status"], "cancelled");
    machine.succeed(&["run", machine.plan(&[nap()]), "--timeout", "600"]);
}

#[test]
fn since_lists_every_mission_of_its_period_and_no_other() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    (0..12).for_each(|_| drop(machine.result(&[nap()])));
    let count =
        |since| machine.json(&["ls", "--since", since])["missions"].as_array().unwrap().len();
    assert_eq!(["1h", "2999-01-01 00:00"].map(count), [12, 0]);
    machine.run(&["ls", "--since", "8"]).assert_fails(2, "such as 90m");
}

#[test]
fn a_report_is_the_same_live_and_from_a_recording_and_its_markdown_is_inert() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    for steps in [&[nap()][..], &[nap(), fumble()], &[fumble()]] {
        machine.result(steps);
    }
    machine.succeed(&["halt", "arm", "--reason", "a spill"]);
    let live = machine.json(&["report"]);
    assert_eq!(live["missions"], json!({"ok": 1, "failed": 2, "cancelled": 0, "lost": 0}));
    assert_eq!((&live["causes"][0]["failures"], &live["open"][0]["count"]), (&json!(2), &json!(2)));
    assert_eq!(
        [&live["commands"][0]["text"], &live["commands"][0]["reason"]],
        ["halt arm", "a spill"]
    );
    assert!(machine.succeed(&["report"]).contains("2 of 4 steps failed (50%)"));
    assert!(machine.succeed(&["report", "--markdown"]).contains(r"no \<b\>\|moon within reach"));

    machine.succeed(&["export", "sim", "--output", "shift.jsonl"]);
    let recorded = machine.json(&["report", "shift.jsonl"]);
    for field in ["missions", "steps", "failures"] {
        assert_eq!(recorded[field], live[field], "{field}");
    }
    assert_eq!(recorded["causes"][0]["cause"], live["causes"][0]["cause"]);
}

#[test]
fn the_next_shift_sees_what_is_open_even_after_a_restart() {
    let machine = Machine::new();
    let sim = machine.quiet_sim();
    machine.result(&[fumble()]);
    let (mut ana, mut bo) = (console_on(&machine, "ana"), console_on(&machine, "bo"));
    bo.wait_for("Inbox (1)").press("6").wait_for("Also connected: ana");
    ana.wait_for("Inbox (1)").press("A");
    bo.wait_for("acknowledged by ana").press("i").wait_for("A note for");
    bo.press("arm creaks").wait_for("arm creaks").confirm("\r", "note by bo");
    ana.wait_for("note by bo");
    drop(sim);
    let _sim = machine.quiet_sim();
    let open = machine.json(&["report"])["open"].take();
    assert_eq!((open.as_array().unwrap().len(), &open[0]["robots"]), (1, &json!(["arm"])));
}

#[test]
fn a_failure_under_json_is_json() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    machine.write("broken.json", "{");
    let unknown = machine.plan(&[step("a", "fly", json!({}))]);
    for arguments in
        [["run", unknown], ["run", "broken.json"], ["run", "none.json"], ["show", "mn_0"]]
    {
        let ran = machine.run(&[&arguments[..], &["--json"]].concat());
        assert!(ran.status > 0 && ran.json()["ok"] == false && ran.json()["error"].is_string());
    }
}

#[test]
fn a_locale_that_is_not_utf8_gets_ascii() {
    let mut demo = Console::start_with(|command, _| {
        command.arg("demo");
        command.env("LC_ALL", "en_GB.ISO-8859-1");
    });
    assert!(demo.wait_for("patrol the aisles").received.is_ascii());
}
