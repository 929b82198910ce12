//! The engine, against cases recorded from AgenticROS and against its own differences from it.

use std::sync::Mutex;

use color_eyre::eyre::{OptionExt, Result};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;
use crate::protocol::{Capability, ControlToken, Mission, MissionResult, StepStatus};

/// Plays one case. `replies` answer the calls, and `during` changes the token during one of them.
struct CasePlayer {
    case: Value,
    signal: watch::Sender<TokenState>,
    calls: Mutex<Vec<Value>>,
    progress: Mutex<Vec<StepProgress>>,
}

impl CasePlayer {
    fn flip(&self, cancelled: bool, paused: bool) {
        let reason = self.case["during"]["reason"].as_str().map(String::from);
        let abort_any = self.case["during"]["action"] == "halt";
        self.signal.send_replace(TokenState {
            token: ControlToken { cancelled, paused, reason },
            abort_any,
        });
    }

    fn transcript(&self) -> Value {
        let progress = self.progress.lock().unwrap();
        let entries = progress.iter().filter_map(|progress| match progress {
            StepProgress::Transcript(entry) => Some(json!([entry.step_index, entry.result.status])),
            StepProgress::AttemptFailed(_) => None,
        });
        entries.collect()
    }

    fn call_count(&self) -> usize {
        self.calls.lock().unwrap().len()
    }
}

impl Environment for CasePlayer {
    async fn admit(&self, _: &StepCall) -> Permission {
        let refuses = self.case["during"]["action"] == "refuse";
        if refuses {
            self.flip(true, false);
        }
        if refuses { Permission::NotNow } else { Permission::Dispatch }
    }

    async fn dispatch(&self, call: &StepCall) -> Result<ToolReply, StepFault> {
        self.calls.lock().unwrap().push(json!({"tool": call.tool, "args": call.args}));
        let (step, during) = (call.args["step"].as_str().unwrap(), &self.case["during"]);
        if during["step"] == step && call.attempt == 1 {
            let pauses = during["action"].as_str().unwrap().starts_with("pause");
            self.flip(!pauses, pauses);
        }
        tokio::task::yield_now().await;
        let replies = self.case["replies"][step].as_array().unwrap();
        let reply = replies.get(call.attempt as usize - 1).or(replies.last()).unwrap();
        let text = |key: &str| reply[key].as_str().map(String::from);
        match (text("text"), text("throws"), text("aborts")) {
            (Some(text), ..) => {
                let outputs = reply["outputs"].as_object().cloned();
                Ok(ToolReply { text, outputs, is_error: reply["isError"] == true, picture: None })
            }
            (_, Some(cause), _) => Err(StepFault::Failed(cause)),
            (.., Some(cause)) => Err(StepFault::Aborted(cause)),
            _ => std::future::pending().await,
        }
    }

    async fn record(&self, progress: StepProgress) {
        let action = &self.case["during"]["action"];
        match &progress {
            StepProgress::Transcript(entry) if entry.result.status == StepStatus::Paused => {
                self.flip(action == "pause_then_cancel", false);
            }
            StepProgress::AttemptFailed(_) if action == "cancel_in_backoff" => {
                self.flip(true, false)
            }
            _ => assert_ne!(action, "break_the_sink"),
        }
        self.progress.lock().unwrap().push(progress);
    }
}

/// A binding that always addresses one robot, and reads its outputs from plain text.
struct Docking;

impl CapabilityBinding for Docking {
    fn tool(&self) -> &str {
        "dock_tool"
    }

    fn build_args(&self, inputs: &JsonObject, _: Option<&str>) -> Result<JsonObject> {
        let step = inputs.get("step").ok_or_eyre("no step")?;
        Ok(JsonObject::from_iter([
            ("step".into(), step.clone()),
            ("robot_id".into(), "dock".into()),
        ]))
    }

    fn parse_outputs(&self, text: &str) -> Option<JsonObject> {
        Some(JsonObject::from_iter([("bay".into(), text.into())]))
    }
}

async fn play(case: Value) -> (MissionResult, CasePlayer) {
    let mut registry = Registry::default();
    let capability =
        |id: &str, interruptible| Capability { id: id.into(), interruptible, ..Default::default() };
    for (id, interruptible) in [("move", true), ("look", true), ("grip", false)] {
        registry.add(capability(id, interruptible), id.to_owned());
    }
    registry.add(capability("dock", false), Docking);
    registry.add_unavailable("fly", "this robot has no rotors".into());
    let mission: Mission = serde_json::from_str(&case["mission"].to_string()).unwrap();
    let (signal, token) = TokenHandle::new();
    let script = CasePlayer { case, signal, calls: Mutex::default(), progress: Mutex::default() };
    (run(&mission, "mn_1", &registry, &script, token).await, script)
}

/// The cases were recorded from AgenticROS 0.5.9, without times and prose.
#[tokio::test]
async fn every_recorded_case_gives_agenticros_s_result() {
    let cases = include_str!("../../tests/data/conformance.jsonl").lines();
    assert_eq!(cases.clone().count(), 197);
    for line in cases {
        let (result, script) = play(serde_json::from_str(line).unwrap()).await;
        let mut result: Value = crate::protocol::Json::of(&result).value();
        let without = |value: &mut Value, keys: &[&str]| {
            value.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
        };
        without(&mut result, &["duration_ms", "summary", "robot_id", "mission_id"]);
        for step in result["steps"].as_array_mut().unwrap() {
            without(step, &["duration_ms", "message", "error"]);
        }
        let calls = script.calls.lock().unwrap().clone();
        let played = json!({"calls": calls, "transcript": script.transcript(), "result": result});
        assert_eq!(played, script.case["expect"], "{}", script.case["mission"]["name"]);
    }
}

/// A mission of one step, `a`, whose backoff is a day, so a test that waited for it would hang.
fn retrying(capability: &str, replies: Value, during: Value) -> Value {
    let retry = json!({"max_attempts": 3, "backoff_ms": 86_400_000});
    let step =
        json!({"id": "a", "capability": capability, "inputs": {"step": "a"}, "retry": retry});
    json!({"mission": {"robot_id": "amr", "steps": [step]}, "replies": {"a": replies}, "during": during})
}

#[tokio::test]
async fn a_pause_holds_before_a_retry_and_cuts_its_backoff_short() {
    let replies = json!([{"throws": "slipped"}, {"text": "held"}]);
    let during = |action| json!({"step": "a", "action": action});
    let (_, resumed) = play(retrying("grip", replies.clone(), during("pause_then_resume"))).await;
    assert_eq!(
        (resumed.call_count(), resumed.transcript()),
        (2, json!([[0, "paused"], [0, "ok"]]))
    );
    let (_, ended) = play(retrying("grip", replies, during("pause_then_cancel"))).await;
    assert_eq!(
        (ended.call_count(), ended.transcript()),
        (1, json!([[0, "paused"], [0, "cancelled"]]))
    );
}

#[tokio::test]
async fn nothing_is_dispatched_after_a_cancel() {
    let (fails, hangs) = (json!([{"throws": "slipped"}]), json!([{}]));
    for (capability, replies, during, calls, status) in [
        ("grip", &fails, json!({"step": "a", "action": "cancel"}), 1, "error"),
        ("grip", &fails, json!({"action": "cancel_in_backoff"}), 1, "cancelled"),
        ("grip", &fails, json!({"action": "refuse"}), 0, "cancelled"),
        ("move", &hangs, json!({"step": "a", "action": "cancel"}), 1, "cancelled"),
        ("grip", &hangs, json!({"step": "a", "action": "halt"}), 1, "cancelled"),
        ("grip", &json!([{"aborts": "bumper"}]), Value::Null, 1, "cancelled"),
    ] {
        let (result, script) = play(retrying(capability, replies.clone(), during)).await;
        assert_eq!((script.call_count(), script.transcript()), (calls, json!([[0, status]])));
        assert!(result.outcome.cancellation_reason.is_some());
    }
}

#[tokio::test]
async fn templates_take_hyphens_and_fail_their_step_when_unresolved() {
    let step = |id, v| json!({"id": id, "capability": "look", "inputs": {"step": "a", "v": v}});
    let steps =
        [step("a-1", ""), step("b", "at {{a-1.outputs.x-y}}"), step("c", "{{b.outputs.z}}")];
    let replies = json!({"a": [{"text": r#"{"x-y":[1,{"k":2}]}"#}]});
    let (result, script) = play(json!({"mission": {"steps": steps}, "replies": replies})).await;
    assert_eq!(script.calls.lock().unwrap()[1]["args"]["v"], r#"at [1,{"k":2}]"#);
    assert_eq!(script.call_count(), 2);
    assert!(result.steps[2].error.as_ref().unwrap().contains("{{b.outputs.z}}"));
}

#[tokio::test]
async fn a_binding_decides_robot_and_outputs() {
    let (result, script) = play(retrying("dock", json!([{"text": "7"}]), Value::Null)).await;
    let call = json!({"tool": "dock_tool", "args": {"step": "a", "robot_id": "dock"}});
    assert_eq!(*script.calls.lock().unwrap(), [call]);
    assert_eq!(result.steps[0].outputs.as_ref().unwrap().value(), json!({"bay": "7"}));
}

#[tokio::test]
async fn a_step_that_cannot_be_called_says_why() {
    let steps = ["fly", "moev", "dock"].map(|id| json!({"capability": id, "on_fail": "continue"}));
    let (result, _) = play(json!({"mission": {"steps": steps}})).await;
    let errors: Vec<_> = result.steps.into_iter().filter_map(|step| step.error).collect();
    let unknown = "unknown capability `moev`; did you mean `move`?";
    assert_eq!(errors, ["this robot has no rotors", unknown, "cannot call `dock_tool`: no step"]);
}

#[tokio::test]
async fn backoff_multiplies_and_is_reported_only_when_another_attempt_is_due() {
    let mut case = retrying("grip", json!([{"throws": "slipped"}]), Value::Null);
    case["mission"]["steps"][0]["retry"] =
        json!({"max_attempts": 4.9, "backoff_ms": 2, "backoff_multiplier": 1.5});
    let (_, script) = play(case).await;
    let waits = script.progress.into_inner().unwrap().into_iter().filter_map(|told| match told {
        StepProgress::AttemptFailed(failed) => Some(failed.retry_in_ms),
        StepProgress::Transcript(_) => None,
    });
    assert_eq!(waits.collect::<Vec<_>>(), [2, 3, 5]);
}

#[tokio::test]
async fn a_broken_sink_does_not_fail_the_mission() {
    let case = retrying("move", json!([{"text": ""}]), json!({"action": "break_the_sink"}));
    assert_eq!(play(case).await.0.steps[0].status, StepStatus::Ok);
}

#[tokio::test]
async fn a_nan_in_a_reply_costs_no_outputs_and_is_never_sent_to_a_robot() {
    let step = |id, v| json!({"id": id, "capability": "move", "inputs": {"step": "a", "to": [v]}});
    let steps = [step("a", ""), step("b", "{{a.outputs.x}}"), step("c", "{{a.outputs.range}}")];
    let replies = json!({"a": [{"text": "scanning\n{\"x\": 2, \"range\": Infinity}"}]});
    let (result, script) = play(json!({"mission": {"steps": steps}, "replies": replies})).await;
    let outputs = result.steps[0].outputs.as_ref().unwrap();
    assert_eq!(outputs.value(), json!({"x": 2, "range": "Infinity"}));
    assert_eq!(script.call_count(), 2);
    assert!(result.steps[2].error.as_ref().unwrap().contains(r#"`to.0` is "Infinity""#));
}
