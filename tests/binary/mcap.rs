//! `reins export --format mcap`, checked by the `mcap` reader for Python.

#[path = "../python/mod.rs"]
mod python;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::machine::{Finished, Machine};

const START_MS: u64 = 1_790_000_000_250;

#[test]
fn the_reference_reader_finds_events_log_lines_and_lanes_on_the_runners_clock() {
    let Some(python) = python::interpreter("the MCAP check") else { return };
    let step = |attempt, inputs| {
        json!({ "type": "step_started", "mission_id": "mn_1", "step_index": 0, "attempt": attempt,
            "robot_id": "arm-1", "inputs": inputs })
    };
    let events = [
        json!({ "type": "mission_started", "mission_id": "mn_1",
            "mission": { "name": "fetch", "steps": [{ "id": "pick", "capability": "grasp" }] } }),
        step(1, json!({ "x": 1, "grid": [[1]], "either": null })),
        json!({ "type": "attempt_failed", "mission_id": "mn_1", "step_index": 0, "attempt": 1,
            "error": "slipped", "retry_in_ms": 500 }),
        step(2, json!({ "x": "far", "either": {} })),
        json!({ "type": "transcript", "entry": { "mission_id": "mn_1", "step_index": 0,
            "result": { "status": "error", "error": "slipped again" } } }),
        json!({ "type": "from_the_future" }),
    ];
    let lines = events.into_iter().zip(0..).map(|(mut event, index)| {
        (event["seq"], event["at"]) = (json!(index + 1), json!(START_MS + index * 1_000));
        event["runner"] = "dock".into();
        format!("{event}\n")
    });
    let machine = Machine::new();
    machine.write("day.jsonl", format!("{{\"reins_recording\":1}}\n{}", String::from_iter(lines)));
    assert_eq!(machine.run(&["export", "day.jsonl", "-o", "day.mcap"]).status, 0);
    let piped = machine.command(&["export", "day.jsonl", "--format", "mcap"]).output().unwrap();
    assert_eq!(piped.stdout, std::fs::read(machine.home().join("day.mcap")).unwrap());

    let reader = format!("{}/read_mcap.py", python::FOLDER);
    let ran = Finished::of(Command::new(python).arg(reader).arg(machine.home().join("day.mcap")));
    assert_eq!(ran.status, 0, "{ran:?}");
    let messages: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let on = |topic: &str| {
        let topic = format!("/reins/dock/{topic}");
        Vec::from_iter(messages.iter().filter(|message| message["topic"] == topic))
    };
    let (log, failed) = (on("log"), on("attempt_failed")[0]);
    assert_eq!(failed["log_time"], (START_MS + 2_000) * 1_000_000);
    assert_eq!(
        (&failed["schema"], &failed["data"]["error"]),
        (&json!("reins.attempt_failed"), &json!("slipped"))
    );
    assert!(failed["fields"].as_array().unwrap().contains(&json!("retry_in_ms")));
    assert_eq!((log.len(), on("other").len(), &log[4]["schema"]), (6, 1, &json!("foxglove.Log")));
    assert_eq!(
        log[4]["data"],
        json!({ "timestamp": { "sec": 1_790_000_004, "nsec": 250_000_000 }, "level": 4,
            "message": "mn_1 pick (grasp) failed: slipped again", "name": "dock", "file": "", "line": 0 })
    );
    let states = on("robots/arm_1").into_iter().map(|message| &message["data"]["state"]);
    assert_eq!(Vec::from_iter(states), ["grasp", "retrying", "grasp", "failed"]);
}
