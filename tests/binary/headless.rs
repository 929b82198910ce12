//! The headless commands, on simulated robots.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::{Value, json};

use crate::support::{
    machine::{Finished, Machine, Process},
    missions::{endless, step},
};

fn instant(id: &str) -> Value {
    step(id, "wait", json!({"seconds": 0}))
}

#[test]
fn run_waits_for_the_whole_result_and_ls_and_show_find_it() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let result =
        machine.result(&[instant("a"), step("b", "place_object", json!({})), instant("c")]);
    let statuses = [0, 1, 2].map(|index| result["steps"][index]["status"].clone());
    assert_eq!(statuses, ["ok", "error", "skipped"]);
    assert_eq!((&result["steps_run"], &result["steps_total"]), (&2.into(), &3.into()));

    let id = result["mission_id"].as_str().unwrap();
    let listing = machine.json(&["ls"]);
    assert_eq!(
        listing["runners"],
        json!([{"name": "sim", "kind": "sim", "state": "live", "disk_fault": null, "caveat": null,
            "site_fault": null, "fleet_halt": null, "asking": false, "policy": null}])
    );
    assert_eq!(listing["missions"][0]["mission_id"], id);
    assert_eq!(machine.json(&["show", &id[..6]])["result"], result);
    assert!(machine.succeed(&["ls"]).contains("it is carrying nothing"));
    assert!(machine.succeed(&["show", id]).contains("2. b: place_object on amr  failed"));
}

#[test]
fn a_wait_for_a_failure_lasts_until_its_stop_sequence_has_gone_out() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let drive = step("go", "drive_base", json!({"linear_x": 0.1}));
    let plan = machine.plan(&[drive, step("put", "place_object", json!({}))]);
    machine.run(&["run", plan, "--wait"]).assert_fails(1, " failed: put: ");
}

#[test]
fn a_mistyped_command_suggests_the_right_one() {
    let machine = Machine::new();
    machine.run(&["hlat", "amr"]).assert_fails(2, "did you mean `reins halt`?");
    machine.run(&["stop"]).assert_fails(2, "nothing was done; did you mean `reins halt --all`?");
    machine.run(&["yard"]).assert_fails(3, "no runner named `yard`");
    let _sim = machine.quiet_sim();
    let ended = machine.result(&[instant("a")]);
    let id = ended["mission_id"].as_str().unwrap();
    machine.run(&["resume", id]).assert_fails(1, "has ended: rerun it instead");
}

#[test]
fn a_pause_holds_a_retry_until_resume_and_cancel_ends_it() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mut failing = step("go", "navigate_to", json!({"x": 99, "y": 0}));
    failing["retry"] = json!({"max_attempts": 3, "backoff_ms": 3_600_000});
    let id = machine.start(&[failing]);
    let attempts = |mission: &Value| mission["steps"][0]["attempts"].as_array().unwrap().len();

    let answer = machine.json(&["pause", &id, "--reason", "wet floor"]);
    assert_eq!((&answer["outcome"], &answer["changed"]), (&"accepted".into(), &true.into()));
    let paused = machine.shown(&id, |mission| mission["status"] == "paused");
    assert_eq!((attempts(&paused), &paused["reason"]), (1, &"wet floor".into()));
    assert_eq!(machine.json(&["pause", &id])["changed"], false);

    machine.succeed(&["resume", &id]);
    machine.shown(&id, |mission| attempts(mission) == 2);
    machine.succeed(&["cancel", &id]);
    assert_eq!(attempts(&machine.shown(&id, |mission| mission["status"] == "cancelled")), 2);
    let late = machine.run(&["cancel", &id, "--json"]);
    assert_eq!((late.status, &late.json()["code"]), (1, &"finished".into()));
}

#[test]
fn a_halt_cancels_refuses_and_survives_a_restart_until_release() {
    let machine = Machine::new();
    let sim = machine.quiet_sim();
    let id = machine.start(&[endless()]);
    machine.succeed(&["halt", "amr", "--reason", "spill"]);
    machine.shown(&id, |mission| mission["status"] == "cancelled");
    drop(sim);
    let _sim = machine.quiet_sim();
    assert_eq!(machine.json(&["show", "amr"])["halted"]["reason"], "spill");
    machine.run(&["run", machine.plan(&[instant("a")])]).assert_fails(1, "halted");
    machine.run(&["release", "amr", "arn"]).assert_fails(1, "did you mean `arm`?");
    machine.succeed(&["release", "--all"]);
    assert_eq!(machine.result(&[instant("a")])["status"], "ok");
}

#[test]
fn a_halt_goes_to_every_runner_with_the_robot_and_a_start_never_guesses() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let _yard = machine.serve("yard", &["--sim", "--idle", "--robots", "amr,tug"]);
    machine.run(&["run", machine.plan(&[instant("a")])]).assert_fails(2, "pick one with --runner");
    let on_tug = machine.result(&[step("a", "wait", json!({"robot_id": "tug", "seconds": 0}))]);
    assert_eq!(machine.json(&["show", on_tug["mission_id"].as_str().unwrap()])["runner"], "yard");

    let told = machine.succeed(&["halt", "amr"]);
    assert!(told.contains("accepted by sim") && told.contains("accepted by yard"), "{told}");
    machine.run(&["halt", "tub"]).assert_fails(1, "did you mean `tug`?");
    assert_eq!(machine.succeed(&["halt", "--all", "--json"]).lines().count(), 4);
}

#[test]
fn rerun_from_a_step_builds_on_the_recorded_outputs() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let go = step("go", "navigate_to", json!({"x": 3, "y": 1, "speed": 100}));
    let on = step("on", "navigate_to", json!({"x": "{{go.outputs.x}}", "y": 99, "speed": 100}));
    let failed = machine.result(&[go, on]);
    let id = failed["mission_id"].as_str().unwrap();
    machine.write("edited.json", machine.succeed(&["show", id, "--plan"]).replace("99", "2"));

    let result = machine.json(&["rerun", id, "--file", "edited.json", "--from", "on", "--wait"]);
    assert_eq!(result["steps_total"], 1);
    assert_eq!(result["steps"][0]["inputs"]["x"].as_f64(), Some(3.0));
    assert_eq!(machine.json(&["show", result["mission_id"].as_str().unwrap()])["rerun_of"], id);
    machine.run(&["rerun", id, "--from", "onn"]).assert_fails(2, "`on`");
    machine.run(&["rerun", &machine.start(&[endless()])]).assert_fails(1, "has not ended");
}

#[test]
fn check_places_each_mistake_and_run_starts_nothing_that_has_one() {
    let machine = Machine::new();
    machine.write("m.json", "{\"steps\": [\n  {\"id\": \"a\", \"capability\": \"wiat\"}\n]}");
    assert!(machine.run(&["check", "m.json"]).stderr.contains("no runner answered"));
    let _sim = machine.quiet_sim();
    let checked = machine.run(&["check", "m.json"]);
    assert!(checked.status == 1 && checked.stdout.starts_with("m.json:2:"), "{checked:?}");
    assert_eq!(machine.run(&["check", "m.json", "--json"]).json()["ok"], false);
    machine.run(&["run", "m.json"]).assert_fails(1, "did you mean `wait`?");
    machine.run(&["run", "absent.json"]).assert_fails(2, "cannot read absent.json");
    machine.write("huge.json", " ".repeat(20 << 20));
    machine.run(&["run", "huge.json"]).assert_fails(1, "1 MiB");
    assert_eq!(machine.json(&["ls"])["missions"], json!([]));
}

#[test]
fn a_mission_runs_however_it_was_saved() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let mission = json!({"name": "café", "steps": [instant("a")]});
    let windows = format!("\u{feff}{mission:#}\n\n").replace('\n', "\r\n");
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        json!({"mission": mission}).to_string().into_bytes(),
    ] {
        let file = std::fs::File::open(machine.write("m.json", bytes)).unwrap();
        let result =
            Finished::of(machine.command(&["run", "-", "--wait", "--json"]).stdin(file)).json();
        assert_eq!(result["summary"], "café ran 1 of 1 steps; ok");
    }
    machine.write("latin.json", b"{\"name\": \"caf\xe9\"}");
    machine.run(&["run", "latin.json"]).assert_fails(1, "save it as UTF-8");
}

#[test]
fn tail_prints_events_as_they_happen() {
    let machine = Machine::new();
    let _sim = machine.quiet_sim();
    let tail = |flags| {
        let mut tail = Process(machine.command(flags).stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(tail.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.next().unwrap();
        (tail, lines)
    };
    let ((_words, mut words), (_json, lines)) = (tail(&["tail"][..]), tail(&["tail", "--json"]));
    machine.result(&[instant("a\u{1b}[2J")]);
    let events = lines.map(|line| serde_json::from_str::<Value>(&line).unwrap());
    let ours = events.filter(|event| event["mission_id"].is_string() && event["runner"] == "sim");
    let types: Vec<_> = ours.map(|event| event["type"].clone()).take(3).collect();
    assert_eq!(types, ["mission_started", "step_started", "mission_finished"]);
    assert!(words.find(|line| line.contains("try 1 on amr")).unwrap().contains("a�[2J (wait)"));
}

#[test]
fn the_exit_status_tells_usage_from_refusal_from_no_runner() {
    let machine = Machine::new();
    for command in [&["ls"][..], &["cancel", "mn_1"], &["halt", "--all"], &["release", "amr"]] {
        machine.run(command).assert_fails(3, "reins serve --sim");
    }
    let _sim = machine.quiet_sim();
    machine.run(&["ls", "--runner", "sin"]).assert_fails(3, "these have: sim");
    machine.run(&["pause", "mn_none"]).assert_fails(1, "no mission or objective");
    machine.run(&["pause", "amr"]).assert_fails(1, "is a robot");
    machine.run(&["cancel", ""]).assert_fails(2, "it is empty");
    let ids = [machine.start(&[endless()]), machine.start(&[endless()])];
    machine.run(&["cancel", "mn_"]).assert_fails(2, "2 ids start with");
    assert!(ids.iter().all(|id| machine.json(&["show", id])["status"] == "running"));
}

#[test]
fn a_rerun_after_a_failure_names_the_finished_steps_that_run_again() {
    let machine = Machine::new();
    let _runner = machine.plain_mcp();
    let weigh = |id| step(id, "weigh", json!({"item": "salt"}));
    let failed = machine.result(&[weigh("tare"), weigh("dose"), step("pour", "fail", json!({}))]);
    let id = failed["mission_id"].as_str().unwrap();
    let again = machine.run(&["rerun", id]);
    assert!(
        again.status == 0
            && again.stderr.contains("tare, dose")
            && again.stderr.contains("--from pour"),
        "{again:?}"
    );
    assert_eq!(machine.run(&["rerun", id, "--from", "pour"]).stderr, "");
}
