//! Other systems' records: `reins serve --follow` and `reins open`, while another process writes.

use std::{fs, io::Write, path::Path, process::Stdio};

use serde_json::Value;

use crate::support::{
    eventually,
    machine::{Machine, Process},
    pty::Console,
};

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data");
const MOTEBIT: &str = include_str!("../data/follow/motebit.jsonl");
const GRACKLE: &str = include_str!("../data/follow/grackle.jsonl");
const TRANSCRIPT: &str = include_str!("../data/follow/transcript.jsonl");

fn append(path: &Path, text: &str) {
    fs::OpenOptions::new().append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn with_store() -> Machine {
    let machine = Machine::new();
    let mut copy = std::process::Command::new("cp");
    assert!(
        copy.arg("-R").arg(format!("{DATA}/namzu")).arg(machine.home()).status().unwrap().success()
    );
    machine
}

fn revision(machine: &Machine, name: &str) -> Option<Value> {
    let path = machine.home().join(format!("namzu/objectives/.revisions/{name}.json"));
    Some(serde_json::from_slice(&fs::read(path).ok()?).unwrap())
}

fn open(path: &Path, flags: &[&str]) -> Console {
    Console::start(&[&["open", path.to_str().unwrap()], flags].concat(), "true")
}

/// Waits until the journal contains the text `last`, and then counts the occurrences of `counted`.
fn count_at(machine: &Machine, last: &str, counted: &str) -> usize {
    eventually(last, || {
        let journal = machine.run(&["export", "runners/other"]).stdout;
        journal.contains(last).then(|| journal.matches(counted).count())
    })
}

#[test]
fn each_kind_of_log_opens_and_updates_live() {
    for (log, first, later) in [
        (MOTEBIT, "Restock the café", "Order what is missing"),
        (GRACKLE, "Check the dock", "The dock is clear."),
        (TRANSCRIPT, "fetch the box", "gripper slipped"),
    ] {
        let (machine, (start, rest)) = (Machine::new(), log.split_at(log.find('\n').unwrap() + 20));
        let path = machine.write("log", start);
        let mut console = open(&path, &[]);
        console.wait_for(first);
        append(&path, &format!("{rest}garbage\n"));
        console.wait_for(later).wait_for("1 unreadable").press(":log\r");
        console.wait_for(&format!("line {} of", log.lines().count() + 1));
    }
}

#[test]
fn a_database_updates_live_while_its_writer_holds_it() {
    let machine = Machine::new();
    let path = machine.home().join("motebit.db");
    let motebit = rusqlite::Connection::open(&path).unwrap();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE events (event_id TEXT PRIMARY KEY,
        motebit_id, device_id, event_type, payload, version_clock, timestamp, tombstoned)";
    motebit.execute_batch(schema).unwrap();
    let insert = |line: &str| {
        let row = "INSERT INTO events VALUES (?1->>'event_id', ?1->>'motebit_id', NULL,
            ?1->>'event_type', ?1->>'payload', ?1->>'version_clock', ?1->>'timestamp', 0)";
        motebit.execute(row, [line]).unwrap();
    };
    MOTEBIT.lines().take(1).for_each(insert);
    let mut console = open(&path, &[]);
    console.wait_for("motebit (watch)").wait_for("Restock the café");
    MOTEBIT.lines().skip(1).for_each(insert);
    console.wait_for("Order what is missing").press("H").wait_for("nothing was sent");
}

#[test]
fn a_long_log_opens_on_its_newest_work_and_keeps_its_oldest_warning() {
    let (machine, last) = (Machine::new(), TRANSCRIPT.lines().last().unwrap());
    let mission =
        |n| last.replace("mn_1", &format!("mn_{n}")).replace("04000", &format!("{n:05}")) + "\n";
    let log = format!("garbage\n{}", String::from_iter((1..=1_000).map(mission)));
    let mut console = open(&machine.write("log", log), &[]);
    console.wait_for(" mn_1000").press(":log\r").wait_for("line 1 of");
}

#[test]
fn a_pipe_opens_as_a_live_log_or_as_a_recording() {
    let machine = Machine::new();
    let path = machine.home().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let (first, second) = TRANSCRIPT.split_at(TRANSCRIPT.find('\n').unwrap() + 1);
    let mut console = open(&path, &[]);
    let mut pipe = fs::File::create(&path).unwrap();
    pipe.write_all(first.as_bytes()).unwrap();
    console.wait_for("agenticros (watch)").wait_for("fetch the box");
    pipe.write_all(second.as_bytes()).unwrap();
    drop(pipe);
    console.wait_for("gripper slipped").wait_for("input ended");

    machine.write("log", TRANSCRIPT);
    let mut console = open(&path, &[]);
    fs::write(&path, machine.run(&["export", "log"]).stdout).unwrap();
    console.wait_for("NOT LIVE").wait_for("gripper slipped");
}

#[test]
fn an_objective_paused_from_the_console_has_its_next_revision_on_disk() {
    let machine = with_store();
    let mut console = open(&machine.home().join("namzu"), &["--control"]);
    console.wait_for("Calibrate").press("/Patrol\r").wait_for("Patrol the yard").wait_for("1/1");
    console.press("p").wait_for("Namzu loses the verdict");
    assert_eq!(revision(&machine, "patrol/6"), None);
    console.press("y").wait_for("accepted").wait_for("paused");
    let mut expected = revision(&machine, "patrol/5").unwrap();
    let mut paused = revision(&machine, "patrol/6").unwrap();
    (expected["revision"], expected["phase"]) = (6.into(), "paused".into());
    expected["updatedAt"] = paused["updatedAt"].clone();
    assert_eq!(paused, expected);

    (paused["revision"], paused["phase"]) = (7.into(), "complete".into());
    machine.write("namzu/objectives/.revisions/patrol/7.json", paused.to_string());
    console.wait_for("complete");
}

#[test]
fn a_store_is_only_watched_without_control_and_is_steered_with_it_after_a_restart() {
    let machine = with_store();
    let watching = machine.serve("other", &["--follow", "namzu"]);
    assert_eq!(count_at(&machine, "run_7", "objective_updated"), 21);
    assert_eq!(machine.run(&["pause", "patrol"]).status, 1);
    assert_eq!(revision(&machine, "patrol/6"), None);
    drop(watching);

    let _steering = machine.serve("other", &["--follow", "namzu/objectives", "--control"]);
    assert_eq!(machine.json(&["ls"])["objectives"].as_array().unwrap().len(), 4);
    machine.json(&["resume", "dock.bay-2", "--max-rounds", "6"]);
    let resumed = revision(&machine, "dock~002ebay-2/9").unwrap();
    assert!(
        resumed["phase"] == "active"
            && resumed["maxRounds"] == 6
            && resumed["blockedReason"].is_null()
    );
    let ran = machine.run(&["cancel", "patrol", "--reason", "gate is shut"]);
    assert!(ran.status == 0 && ran.stderr.contains("Namzu loses the verdict"), "{ran:?}");
    let block = revision(&machine, "patrol/6").unwrap()["blockedReason"].take();
    assert!(block["code"] == "external" && block["message"].to_string().contains("gate is shut"));
    assert_eq!(count_at(&machine, "objective/cancel", "objective_updated"), 23);

    let newer = resumed.to_string().replace(r#""schemaVersion":1"#, r#""schemaVersion":2"#);
    machine
        .write("namzu/objectives/.revisions/dock~002ebay-2/10.json", newer.replace(":9,", ":10,"));
    let ran = machine.run(&["pause", "dock.bay-2"]);
    assert!(ran.status == 1 && ran.stderr.contains("schemaVersion is 2"), "{ran:?}");
    assert_eq!(revision(&machine, "dock~002ebay-2/11"), None);
}

#[test]
fn a_follower_beside_a_real_runner_does_not_spoil_a_halt() {
    let machine = Machine::new();
    machine.write("log", TRANSCRIPT);
    let _follower = machine.serve("other", &["--follow", "log"]);
    count_at(&machine, "gripper slipped", "");
    for robots in ["amr", "--all"] {
        let ran = machine.run(&["halt", robots]);
        assert!(
            ran.status == 1 && ran.stderr.contains("amr") && ran.stderr.contains("only in a log"),
            "{ran:?}"
        );
    }
    let _runner = machine.serve("dock", &["--sim", "--idle", "--robots", "amr"]);
    for command in ["halt", "release"] {
        let ran = machine.run(&[command, "amr"]);
        assert!(ran.status == 0 && ran.stdout.contains("accepted by dock"), "{ran:?}");
    }
}

#[test]
fn work_left_unfinished_in_an_old_log_is_unknown() {
    let machine = Machine::new();
    let first = TRANSCRIPT.lines().next().unwrap().replace("1790000000000", "1690000000000");
    machine.write("log", first + "\n");
    let _follower = machine.serve("other", &["--follow", "log"]);
    count_at(&machine, "mn_1", "");
    let listed = &machine.json(&["ls"])["missions"][0];
    assert_eq!((&listed["status"], &listed["step"]), (&"unknown".into(), &1.into()));
    assert!(machine.run(&["show", "amr"]).stdout.contains("now       silent for"));
    let shown = machine.run(&["show", "mn_1"]).stdout;
    assert!(shown.contains("unknown, silent for") && shown.contains("2. #2 on amr"), "{shown}");
}

#[test]
fn a_follower_that_is_killed_in_a_long_log_journals_each_record_once() {
    let machine = Machine::new();
    let text = GRACKLE.lines().nth(3).unwrap().to_owned() + "\n";
    let path = machine.write("log", format!("{text}garbage\n{}", text.repeat(19_999)));
    let first = machine.serve("other", &["--follow", "log"]);
    count_at(&machine, "agent_event", "agent_event");
    drop(first);
    append(&path, &text.replace("is clear", "is blocked"));
    let _second = machine.serve("other", &["--follow", "log"]);
    assert_eq!(count_at(&machine, "is blocked", "agent_event"), 20_001);
    assert_eq!(count_at(&machine, "is blocked", "line 2 of log"), 1);
    eventually("the count", || {
        (machine.json(&["ls"])["runners"][0]["caveat"] == "1 unreadable").then_some(())
    });
}

#[test]
fn standard_input_is_followed_and_refused_if_it_is_of_no_known_kind() {
    let machine = Machine::new();
    let serve = |text: &str| {
        let mut command = machine.command(&["serve", "--name", "other", "--follow", "-"]);
        let mut process = Process(command.stdin(Stdio::piped()).spawn().unwrap());
        process.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
        process
    };
    let mut process = serve(TRANSCRIPT);
    assert_eq!(count_at(&machine, "gripper slipped", "\"transcript\""), 2);
    process.0.stdin.take();
    count_at(&machine, "input ended", "");
    drop(process);
    assert_eq!(serve("a,b\n").0.wait().unwrap().code(), Some(1));
}

#[test]
fn what_cannot_be_followed_or_controlled_is_refused_at_once() {
    let machine = Machine::new();
    machine.write("table.csv", "a,b\n");
    machine.write("log", MOTEBIT);
    machine.write("old.jsonl", MOTEBIT.replace('\n', "\r"));
    for (arguments, status, cause) in [
        (&["serve", "--follow", "table.csv"][..], 1, "expected motebit's database"),
        (&["open", "table.csv"], 1, "expected motebit's database"),
        (&["export", "/dev/zero"], 1, "not a file, folder or pipe"),
        (&["export", "old.jsonl"], 1, "only CR"),
        (&["export", "table.csv"], 1, "or a recording"),
        (&["serve", "--follow", "absent"], 2, "absent: No such file"),
        (&["serve", "--follow", "log", "--control"], 2, "Namzu"),
    ] {
        let ran = machine.run(arguments);
        assert!(ran.status == status && ran.stderr.contains(cause), "{ran:?}");
    }
}

#[test]
fn namzus_goals_can_be_watched_and_not_controlled() {
    let machine = Machine::new();
    machine.write(".namzu/goals/ses_one.json", include_str!("../data/follow/namzu-goal.json"));
    open(&machine.home().join(".namzu"), &[]).wait_for("namzu (watch)").wait_for("tidy the bench");
    let ran = machine.run(&["serve", "--follow", ".namzu/goals", "--control"]);
    ran.assert_fails(2, "--control is only for a Namzu objective store");
}

#[test]
fn a_time_with_no_zone_is_read_in_the_zone_that_tz_names_with_one_warning() {
    let machine = Machine::new();
    machine.write("log", GRACKLE.replace(".000Z", ""));
    let mut export = machine.command(&["export", "log"]);
    let ran = crate::support::machine::Finished::of(export.env("TZ", "XXX-2"));
    assert!(ran.stdout.contains(r#""at":1780297200000"#), "{ran:?}");
    assert_eq!(ran.stderr.matches("has no zone").count(), 1, "{ran:?}");
}

#[test]
fn a_mission_file_with_a_nan_is_refused_with_its_place() {
    let machine = Machine::new();
    for word in ["NaN", "-Infinity"] {
        let step = format!(r#"{{"id": "a", "capability": "go", "inputs": {{"x": {word}}}}}"#);
        machine.write("m.json", format!("{{\"steps\": [\n{step}]}}"));
        let ran = machine.run(&["check", "m.json"]);
        let said = ran.stdout + &ran.stderr;
        assert!(ran.status != 0 && said.contains("m.json:2:"), "{said}");
        assert!(said.contains("JSON has no NaN or Infinity"), "{said}");
    }
}
