//! What survives when a runner is killed, and how files from other versions are opened.

use std::{collections::BTreeSet, path::Path};

use rusqlite::{Connection, config::DbConfig};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{machine::Machine, missions::step};

fn rounds_started(events: &[Value]) -> u64 {
    events
        .iter()
        .filter_map(|event| event["objective"]["roundsStarted"].as_u64())
        .max()
        .unwrap_or(0)
}

fn halted(events: &[Value]) -> BTreeSet<String> {
    let halts = events.iter().filter(|event| event["halted"].is_object());
    halts.map(|event| event["robot_id"].as_str().unwrap().into()).collect()
}

#[test]
fn kill_9_at_50_random_moments_loses_no_answered_halt_and_no_spent_round() {
    const HALTS_PER_RUN: usize = 4;
    let (machine, mut random) = (Machine::new(), fastrand::Rng::with_seed(9));
    let robots = Vec::from_iter((0..50 * HALTS_PER_RUN).map(|number| format!("r{number}")));
    let all = format!("amr,{}", robots.join(","));
    let serve = || machine.serve("sim", &["--sim", "--idle", "--robots", &all]);
    let mission = json!({"robot_id": "amr", "steps": [step("go", "wait", json!({"seconds": 60}))]});
    let (mut promised, mut spent, mut objective_id) = (BTreeSet::new(), 0, Value::Null);

    for to_halt in robots.chunks(HALTS_PER_RUN) {
        let runner = serve();
        let mut socket = machine.socket("sim", "control");
        let mut start = socket.start_params(json!({"objective_id": objective_id}));
        assert!(halted(&socket.events).is_superset(&promised));
        assert!(rounds_started(&socket.events) >= spent);
        if objective_id.is_null() {
            (start["objective"], start["max_rounds"]) = (json!("wait"), json!(1_000));
            start["mission"] = mission.clone();
            objective_id = socket.ask("objective/create", start)["objective_id"].take();
        } else {
            socket.send("objective/resume", start);
        }
        socket.events.clear();
        let mut halts = Vec::new();
        let mut replies = Vec::new();
        // Each halt has at least a reply and a batch of events, so these reads cannot block.
        for robot in to_halt {
            halts.push((socket.send("robot/halt", json!({"robot_id": robot})), robot));
            replies.extend((0..random.usize(..3)).filter_map(|_| socket.receive()));
        }
        // This sleep only picks a random moment for the kill. It does not wait for anything.
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
        runner.signal(Signal::KILL);
        replies.extend(std::iter::from_fn(|| socket.receive()));
        for (id, robot) in halts {
            let answer = replies.iter().find(|reply| reply["id"] == id).map(|it| &it["result"]);
            if answer.is_some_and(|answer| answer["changed"] == true && answer["durable"] != false)
            {
                promised.insert(robot.clone());
            }
        }
        spent = spent.max(rounds_started(&socket.events));
    }

    let _runner = serve();
    let mut socket = machine.socket("sim", "control");
    socket.start_params(json!({}));
    assert!(
        halted(&socket.events).is_superset(&promised) && rounds_started(&socket.events) >= spent
    );
    assert!(!promised.is_empty() && spent > 0, "every kill came too early to prove anything");
    let history = socket.history();
    assert!(
        history.iter().zip(1..).all(|(event, seq)| event["seq"] == seq),
        "the journal has gaps"
    );
    let rounds = Vec::from_iter(history.iter().filter_map(|event| event["round"].as_u64()));
    assert!(rounds.is_sorted_by(|a, b| a < b), "a round ran twice: {rounds:?}");
    for file in ["journal.db", "ledger.db"] {
        let database = Connection::open(machine.home().join("runners/sim").join(file)).unwrap();
        let verdict = database.query_row("PRAGMA integrity_check", [], |row| row.get(0));
        assert_eq!(verdict, Ok("ok".to_owned()));
    }
}

/// The fixtures come from a runner that was killed during a round. Never regenerate them: they
/// stand for files that users already have.
#[test]
fn a_journal_and_a_ledger_of_format_1_open_whole() {
    let machine = Machine::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/format-1");
    for file in ["journal.db", "ledger.db"] {
        machine.write(&format!("runners/sim/{file}"), std::fs::read(fixture.join(file)).unwrap());
    }
    let _sim = machine.quiet_sim();

    let listed = machine.json(&["ls"]);
    let column = |table: &str, field: &str| {
        Value::from_iter(listed[table].as_array().unwrap().iter().map(|row| row[field].clone()))
    };
    assert_eq!(column("robots", "halted"), json!([null, {"by": "operator", "reason": "spill"}]));
    assert_eq!(column("missions", "status"), json!(["lost", "failed", "ok"]));
    let budget = ["phase", "roundsStarted", "maxRounds"].map(|field| column("objectives", field));
    assert_eq!(budget, [json!(["paused"]), json!([1]), json!([3])]);
    let history = machine.socket("sim", "watch").history();
    assert!(history.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert!(history.iter().any(|event| event["entry"]["result"]["outputs"]["found"] == true));
}

#[test]
fn a_halt_outlives_the_loss_of_the_ledger_and_so_does_a_release() {
    let machine = Machine::new();
    let mut sim = machine.quiet_sim();
    machine.succeed(&["halt", "--all"]);
    machine.succeed(&["release", "arm"]);
    sim.signal(Signal::TERM);
    sim.0.wait().unwrap();
    assert!(!machine.home().join("runners/sim/ledger.db-wal").exists());
    std::fs::remove_file(machine.home().join("runners/sim/ledger.db")).unwrap();
    let _sim = machine.quiet_sim();
    let is_halted = |robot| machine.json(&["show", robot])["halted"].is_object();
    assert_eq!([is_halted("amr"), is_halted("arm")], [true, false]);
}

#[test]
fn a_newer_database_keeps_its_write_ahead_log() {
    let machine = Machine::new();
    let path = machine.write("runners/sim/journal.db", "");
    let newer = Connection::open(&path).unwrap();
    newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA user_version = 3").unwrap();
    drop(newer);
    let files = || [&path, &path.with_extension("db-wal")].map(|file| std::fs::read(file).ok());
    let before = files();
    machine.run(&["serve", "--sim", "--name", "sim"]).assert_fails(1, "upgrade reins");
    assert_eq!(files(), before);
}

#[test]
fn a_database_that_is_cut_short_is_named_with_a_remedy_that_keeps_the_halts() {
    let machine = Machine::new();
    let mut runner = machine.quiet_sim();
    machine.succeed(&["halt", "amr"]);
    runner.signal(Signal::TERM);
    runner.0.wait().unwrap();
    for name in ["journal.db", "ledger.db"] {
        let path = machine.home().join("runners/sim").join(name);
        let whole = std::fs::read(&path).unwrap();
        for length in [50, 4_096, whole.len() - 3_000, whole.len() - 1] {
            std::fs::write(&path, &whole[..length]).unwrap();
            let ran = machine.run(&["serve", "--sim", "--name", "sim"]);
            ran.assert_fails(1, &format!("{} is damaged", path.display()));
            ran.assert_fails(1, "move it aside");
            assert_eq!(std::fs::read(&path).unwrap(), whole[..length]);
        }
        std::fs::write(&path, &whole[..4_096]).unwrap();
        machine.run(&["export", path.to_str().unwrap()]).assert_fails(1, "damaged or cut short");
        std::fs::remove_file(&path).unwrap();
        let mut runner = machine.quiet_sim();
        assert!(machine.json(&["show", "amr"])["halted"].is_object(), "without {name}");
        runner.signal(Signal::TERM);
        runner.0.wait().unwrap();
    }
}
