//! The ways in which Grackle's runtimes, Namzu's CLI and Python write their records.

use serde_json::{Value, json};

use super::{Follower, Kind, tests::Bench};
use crate::{
    control::objective::ObjectiveChange,
    fleet::RunnerRecord,
    protocol::{Json, RefusalCode},
};

const GOAL: &str = include_str!("../../../tests/data/follow/namzu-goal.json");

/// Lists a log's calls as a console would show them.
fn calls(log: &str) -> Vec<String> {
    let (mut bench, mut record) = (Bench::new(), RunnerRecord::default());
    let recording = Follower::open(&bench.write("log", log).path("log"), "log").unwrap().read();
    let recording = recording.unwrap();
    assert_eq!(recording.warnings, [""; 0]);
    recording.into_events().for_each(|event| record.apply(event.unwrap().1, true));
    let entries = record.sessions().flat_map(|session| session.conversation().entries());
    let calls = entries.filter_map(|entry| entry.call());
    calls.map(|it| format!("{} {:?} {}", it.tool, it.outcome(), it.reply().unwrap())).collect()
}

fn line(kind: &str, content: &str, more: Value) -> String {
    let mut line =
        json!({ "session_id": "s", "type": kind, "timestamp": 1_790_000_000, "content": content });
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    format!("{line}\n")
}

#[test]
fn in_every_runtime_parallel_calls_get_their_own_results_and_outcomes() {
    for log in [
        include_str!("../../../tests/data/follow/grackle-acp.jsonl"),
        include_str!("../../../tests/data/follow/grackle-claude.jsonl"),
        include_str!("../../../tests/data/follow/grackle-codex.jsonl"),
        include_str!("../../../tests/data/follow/grackle-copilot.jsonl"),
    ] {
        let expected = ["navigate Failed path blocked", r#"battery Ok {"percent":80}"#];
        assert_eq!(calls(log), expected, "{log}");
        // Codex numbers its calls from the start in each turn.
        assert_eq!(calls(&log.repeat(2)), expected.repeat(2), "{log}");
    }
}

#[test]
fn each_mark_of_failure_is_read() {
    let raw = |raw: Value| json!({ "raw": raw.to_string() });
    for (content, more, has_failed) in [
        ("no", json!({ "tool_error": true }), true),
        ("no", raw(json!({ "item": { "status": "declined" } })), true),
        ("no", raw(json!({ "item": { "status": "completed", "exit_code": 2 } })), true),
        ("no", raw(json!({ "data": { "success": false } })), true),
        (r#"{"is_ok":true,"content":"[exit 1] no"}"#, json!({}), true),
        (r#"{"is_ok":true,"content":"[exit 0] yes"}"#, json!({}), false),
        (r#"{"file":"a","changes":[],"status":"failed"}"#, json!({}), true),
        (r#"{"is_ok":false,"range":NaN}"#, json!({}), true),
        ("[exit 1] quoted", raw(json!({ "tool_use_id": "A", "is_error": false })), false),
    ] {
        let events = Bench::new().write("log", &line("tool_result", content, more)).poll();
        assert_eq!(events[0]["event"]["toolError"], has_failed, "{events:?}");
    }
}

#[test]
fn a_call_that_is_announced_as_ended_does_not_stay_running() {
    let raw = json!({ "sessionUpdate": "tool_call", "toolCallId": "A", "status": "failed",
        "rawOutput": { "error": "no map" } });
    let log = line("tool_use", r#"{"tool":"plan"}"#, json!({ "raw": raw.to_string() }));
    assert_eq!(calls(&log), ["plan Failed no map"]);
}

#[test]
fn a_record_with_an_unreadable_part_is_shown_and_counted() {
    let log = [
        line("text", "a", json!({})),
        line("text", "b", json!({ "timestamp": "yesterday" })),
        line("tool_result", "c", json!({ "raw": "{cut" })),
        line("text", "d", json!({ "timestamp": 7 })),
        line("text", "e", json!({ "timestamp": 8 })),
    ];
    let mut bench = Bench::new();
    let times = bench.write("log", &log.concat()).new_fields("/at");
    assert_eq!(times, "1790000000000 1790000000000 1790000000000 7 8");
    assert_eq!(bench.follower.caveat().unwrap(), "2 partly read");
    let starts = Vec::from_iter(bench.notices.iter().map(|it| it.split(',').next().unwrap()));
    let expected = [
        r#"line 2 of log: `timestamp` is "yesterday""#,
        "line 3 of log: `raw` is not JSON",
        r#"line 4 of log: `timestamp` is "7""#,
    ];
    assert_eq!(starts, expected);
}

#[test]
fn a_transcript_from_python_keeps_its_nan_and_its_time_in_seconds() {
    let entry = r#"{"mission_id": "m", "step_index": 0, "started_at": 1790000000.5,
        "result": {"status": "ok", "outputs": {"range": NaN}, "duration_ms": 500}}"#;
    for log in [entry.replace('\n', ""), format!("[{entry}]")] {
        let event = Bench::new().write("log", &log).poll().remove(0);
        assert_eq!(event["entry"]["result"]["outputs"], json!({ "range": "NaN" }));
        assert_eq!(event["entry"]["started_at"], 1_790_000_000_500_u64);
        assert_eq!(event["at"], 1_790_000_001_000_u64);
    }
}

#[test]
fn a_sessions_goal_is_watched_until_it_is_cleared_and_replaced() {
    let (mut bench, mut number) = (Bench::new(), 0);
    let first = Json::parse(&GOAL.replace("ses_one", "a.b")).unwrap().value();
    let mut revise = |change: &dyn Fn(&mut Value)| {
        let mut record = first.clone();
        number += 1;
        record["storageRevision"] = number.into();
        change(&mut record["goal"]);
        bench.write(&format!("log/goals/.revisions/a~002eb/{number}.json"), &record.to_string());
        let [event] = &bench.poll()[..] else { panic!("not one event") };
        let fields = ["objective", "phase", "roundsStarted", "maxRounds", "blockedReason/code"];
        let fields = fields.iter().filter_map(|it| event["objective"].pointer(&format!("/{it}")));
        Vec::from_iter(fields.map(Value::to_string)).join(" ").replace('"', "")
    };
    assert_eq!(revise(&|_| {}), "tidy the bench active 0 5");
    let spend = |goal: &mut Value| {
        (goal["phase"], goal["roundsAdmitted"]) = ("blocked".into(), 5.into());
        goal["blockedReason"] = json!({ "code": "round-limit", "message": "no rounds left" });
    };
    assert_eq!(revise(&spend), "tidy the bench blocked 5 5 round_cap");
    assert_eq!(revise(&|goal| *goal = Value::Null), "tidy the bench blocked 5 5 external");
    assert_eq!(revise(&|goal| goal["objective"] = "dock".into()), "dock active 0 5");
    assert_eq!((bench.follower.kind(), bench.notices.len()), (Some(Kind::NamzuGoals), 0));
    assert_eq!(bench.change(ObjectiveChange::Pause), Err(RefusalCode::Unsupported));
}
