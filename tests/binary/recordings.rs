//! `reins record`, and reading what a killed runner left.

use std::{collections::BTreeMap, fs, path::Path};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{
    eventually,
    machine::{Machine, Process},
    pty::Console,
};

const MISSION: &str = r#"{"name": "NAME", "steps": [{"id": "stop", "capability": "drive_base",
    "inputs": {"linear_x": 0}}]}"#;

fn run_mission(machine: &Machine, name: &str) {
    machine.write("mission.json", MISSION.replace("NAME", name));
    machine.json(&["run", "mission.json", "--wait"]);
}

fn events(text: &str) -> Vec<Value> {
    assert!(text.starts_with("{\"reins_recording\":1}\n"), "{text}");
    let mut events: Vec<Value> = text.lines().skip(1).flat_map(serde_json::from_str).collect();
    events.sort_by_key(|event| event["seq"].as_u64());
    events
}

fn recorded(machine: &Machine) -> String {
    fs::read_to_string(machine.home().join("day.jsonl")).unwrap_or_default()
}

fn journalled(machine: &Machine) -> Vec<Value> {
    events(&machine.run(&["export", "dock"]).stdout)
}

fn end(mut process: Process) {
    process.signal(Signal::TERM);
    assert!(process.0.wait().unwrap().success());
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.map(|path| (path.display().to_string(), fs::read(&path).unwrap())).collect()
}

#[test]
fn a_recording_has_the_past_and_what_happened_while_it_was_cut_off_each_once() {
    let machine = Machine::new();
    let runner = machine.serve("dock", &["--sim", "--idle"]);
    ["first", "second"].into_iter().for_each(|name| run_mission(&machine, name));
    let recorder = Process(machine.command(&["record", "day.jsonl"]).spawn().unwrap());
    eventually("the past", || recorded(&machine).contains("first").then_some(()));

    recorder.signal(Signal::STOP);
    end(runner);
    let runner = machine.serve("dock", &["--sim", "--idle"]);
    ["unseen", "also unseen"].into_iter().for_each(|name| run_mission(&machine, name));
    end(runner);
    let _runner = machine.serve("dock", &["--sim", "--idle"]);
    recorder.signal(Signal::CONT);
    run_mission(&machine, "live");
    eventually("every event", || {
        (events(&recorded(&machine)) == journalled(&machine)).then_some(())
    });
    end(recorder);
    assert_eq!(recorded(&machine).matches("mission_finished").count(), 5);
}

#[test]
fn a_file_is_never_overwritten_and_appending_adds_only_what_it_lacks() {
    let machine = Machine::new();
    let _runner = machine.serve("dock", &["--sim", "--idle"]);
    run_mission(&machine, "first");
    assert_eq!(machine.run(&["record", "day.jsonl", "--once"]).status, 0);
    let before = recorded(&machine);
    for again in [&["record", "day.jsonl"][..], &["export", "runners/dock", "-o", "day.jsonl"]] {
        let ran = machine.run(again);
        assert!(ran.status == 1 && ran.stderr.contains("day.jsonl exists"), "{ran:?}");
    }
    assert_eq!(machine.run(&["record", "mission.json", "--append"]).status, 1);
    assert_eq!(recorded(&machine), before);

    machine.write("day.jsonl", &before[..before.len() - 9]);
    let ran = machine.run(&["export", "day.jsonl"]);
    let warning = format!("line {} was skipped: cut off", before.lines().count());
    assert!(ran.status == 0 && ran.stderr.contains(&warning), "{ran:?}");
    run_mission(&machine, "second");
    assert_eq!(machine.run(&["record", "day.jsonl", "--once", "--append"]).status, 0);
    assert_eq!(events(&recorded(&machine)), journalled(&machine));
}

#[test]
fn a_killed_runners_journal_is_read_with_its_log_and_left_as_it_is() {
    let machine = Machine::new();
    let runner = machine.serve("dock", &["--sim", "--idle"]);
    run_mission(&machine, "last words");
    assert_eq!(machine.run(&["halt", "--all"]).status, 0);
    drop(runner);
    let folder = machine.home().join("runners/dock");
    let before = contents(&folder);
    let events = journalled(&machine);
    assert!(events.iter().any(|event| event["mission"]["name"] == "last words"));
    assert!(
        events.iter().any(|event| event["method"] == "fleet/halt" && event["runner"] == "dock")
    );
    Console::start(&["open", folder.to_str().unwrap()], "true")
        .wait_for("dock logged no exit")
        .press("2")
        .wait_for("last words");
    assert_eq!(contents(&folder), before);

    for name in ["journal.db", "journal.db-wal"] {
        machine.write(&format!("copy/dock/{name}"), fs::read(folder.join(name)).unwrap());
    }
    assert_eq!(self::events(&machine.run(&["export", "copy/dock/journal.db"]).stdout), events);
    assert_eq!(contents(&machine.home().join("copy/dock")).len(), 2);
}

/// Runs reins with at most this much address space.
#[cfg(target_os = "linux")]
fn within(machine: &Machine, mebibytes: u64, arguments: &str) -> crate::support::machine::Finished {
    use crate::support::machine::{Finished, REINS};
    let script = format!("ulimit -v {} && exec \"$0\" {arguments}", mebibytes << 10);
    let mut command = std::process::Command::new("sh");
    command.args(["-c", &script, REINS]).current_dir(machine.home());
    Finished::of(command.env("REINS_HOME", machine.home()).env("HOME", machine.home()))
}

#[test]
#[cfg(target_os = "linux")]
fn a_recording_that_would_not_fit_in_memory_is_refused_before_it_is_read() {
    let machine = Machine::new();
    let path = machine.write("day.jsonl", "{\"reins_recording\":1}\n");
    fs::File::options().write(true).open(path).unwrap().set_len(500 << 20).unwrap();
    within(&machine, 800, "open day.jsonl").assert_fails(1, "reins may use 800 MiB");
}

#[test]
#[cfg(target_os = "linux")]
fn an_export_takes_less_memory_than_its_recording() {
    use std::{io, process::Stdio};
    const BYTES: u64 = 64_000_000;
    let (machine, text) = (Machine::new(), "x".repeat(BYTES as usize / 1_000));
    let line = |seq| format!(r#"{{"seq":{seq},"at":1,"type":"novel","x":"{text}","runner":"a"}}"#);
    let lines = Vec::from_iter((1..=1_000).rev().map(line)).join("\n");
    machine.write("day.jsonl", format!("{{\"reins_recording\":1}}\n{lines}\n"));
    let mut command = machine.command(&["export", "day.jsonl"]);
    let mut export = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    // The last events are left unread, so that the process is still there to be measured.
    let mut most = io::Read::take(export.0.stdout.take().unwrap(), BYTES - 1_000_000);
    assert_eq!(io::copy(&mut most, &mut io::sink()).unwrap(), BYTES - 1_000_000);
    let status = fs::read_to_string(format!("/proc/{}/status", export.0.id())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<u64>().unwrap() << 10 < BYTES, "{peak} KiB");
}
