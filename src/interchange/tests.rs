//! Tests the export of missions and plans for motebit, and of agents for AHP.

use serde_json::{Value, json};

use super::{agents, mapper_tests::reduce, plans};
use crate::{
    fleet::script::Script,
    protocol::{Event, Json},
    recording::{Recording, RecordingBuilder},
};

fn recorded(events: &[Event]) -> Recording {
    let mut builder = RecordingBuilder::default();
    events.iter().for_each(|event| builder.add("dock", event.clone().into()).unwrap());
    builder.finish().unwrap()
}

fn lines(written: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(written).into_iter().map(Result::unwrap).collect()
}

fn as_plans(script: &Script) -> Vec<Value> {
    let mut written = Vec::new();
    plans::write(&mut written, &mut recorded(&script.events)).unwrap();
    lines(&written)
}

fn outline(envelopes: &[Value]) -> String {
    let each = envelopes.iter().map(|envelope| {
        let stage = envelope["event_type"].as_str().unwrap().rsplit('_').next().unwrap();
        let ordinal = envelope["payload"]["ordinal"].as_u64();
        ordinal.map_or(stage.into(), |ordinal| format!("{ordinal}:{stage}"))
    });
    Vec::from_iter(each).join(" ")
}

#[test]
fn a_mission_is_a_plan_with_one_start_a_step_however_often_it_was_tried() {
    let written = as_plans(Script::dock().failing_mission("m", Some(1)));
    assert_eq!(outline(&written), "created 0:started 0:completed 1:started 1:failed failed");
    assert_eq!(
        written[2],
        json!({"event_id": "m:plan_step_completed:0", "motebit_id": "amr",
            "timestamp": 1_790_000_004_000_i64, "event_type": "plan_step_completed",
            "payload": {"plan_id": "m", "step_id": "m-0", "ordinal": 0, "tool_calls_made": 1,
                "goal_id": "ob_1"},
            "version_clock": 3, "tombstoned": false})
    );
    assert_eq!(written[3]["payload"]["description"], "pick: pick_object on arm");
    assert_eq!(written[5]["payload"]["reason"], "pick: gripper slipped");
}

#[test]
fn only_an_end_that_is_known_is_written() {
    let mut script = Script::dock();
    script.until_backoff("m", None);
    assert_eq!(outline(&as_plans(&script)), "created 0:started 0:completed 1:started");
    let lost = as_plans(script.emit("mission_lost", json!({"mission_id": "m", "reason": "died"})));
    assert_eq!(lost[4]["payload"]["reason"], "lost, outcome unknown: died");
}

#[test]
fn a_cancel_on_a_clock_that_jumped_back_stays_in_order() {
    let mut script = Script::dock();
    script.wait(9000).start("m", None).dispatch("m", 0, 1).wait(1000).result("m", 0, "ok", 1000);
    script.mono_ms = 2000;
    script.dispatch("m", 1, 1).control("m", json!({"cancelled": true, "reason": "aisle shut"}));
    script.result("m", 1, "cancelled", 0).result("m", 2, "cancelled", 0).finish("m", "cancelled");
    let written = as_plans(&script);
    assert_eq!(outline(&written), "created 0:started 0:completed 1:started 1:failed failed");
    assert_eq!(written[5]["payload"]["reason"], "cancelled: aisle shut");
}

#[test]
fn an_unruly_plan_comes_out_in_a_legal_order() {
    let mut script = Script::default();
    script.survey("p").plan("p", "completed", json!({})).wait(1000);
    script.plan("p", "step_failed", json!({"ordinal": 3, "error": "late"})).events.reverse();
    let written = as_plans(&script);
    assert_eq!(
        outline(&written),
        "created 0:started 0:completed 1:started 1:delegated 1:completed 2:started \
         3:started 3:failed completed"
    );
    assert_eq!(written[0]["payload"]["total_steps"], 4);
    assert_eq!(written[4]["payload"]["routing_choice"]["selected_agent"], "counter");
    assert_eq!(written[5]["payload"]["task_id"], "task-7");
}

#[test]
fn a_routing_choice_is_written_alike_however_it_was_spaced() {
    let event = r#"{"seq": 1, "type": "plan_step_delegated", "payload": {"plan_id": "p",
        "ordinal": 0, "task_id": "t", "routing_choice": { "score": 9.1e-1 }}}"#;
    let events = [Event::decode(Json::parse(event).unwrap())];
    let mut written = Vec::new();
    plans::write(&mut written, &mut recorded(&events)).unwrap();
    assert!(String::from_utf8(written).unwrap().contains(r#""routing_choice":{"score":0.91}"#));
}

#[test]
fn an_agents_actions_carry_its_totals_and_dropped_events_are_reported() {
    let mut script = Script::dock();
    script.agent("usage", json!({"input_tokens": 5}), json!({}));
    script.call("c1", "ros2_publish", "amr").reply("c1", "", false);
    script.agent("usage", json!({"cost_millicents": 9}), json!({})).agent("finding", "", json!({}));
    let mut written = Vec::new();
    assert_eq!(
        agents::write(&mut written, &mut recorded(&script.events)).unwrap(),
        [
            "5 agent events: 2 mapped, 2 carried, 1 dropped",
            "dropped 1 `finding`, first at event 5 of a: no AHP action has its meaning"
        ]
    );
    let written = lines(&written);
    assert_eq!([&written[0]["channel"], &written[1]["channel"]], ["ahp-session:/a", "ahp-chat:/a"]);
    let (chat, session, ignored) = reduce(&written);
    assert_eq!(
        (&session["_meta"], ignored),
        (&json!({"input_tokens": 5, "cost_millicents": 9}), 0)
    );
    let call = &chat["turns"][1]["responseParts"][0]["toolCall"];
    assert_eq!([&call["toolName"], &call["status"]], ["ros2_publish", "completed"]);
}

#[test]
fn a_step_known_only_from_its_transcript_made_one_call() {
    let written = as_plans(Script::default().wait(9).result("m", 0, "ok", 9));
    assert_eq!(written[2]["payload"]["tool_calls_made"], 1);
}
