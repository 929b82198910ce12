//! Tests the fold of plans and of agents' events into a fleet.

use proptest::prelude::*;
use serde_json::json;

use super::{
    script::{Script, fetch_the_box, now_at},
    tests::{fleet_of, record_of},
    *,
};
use crate::protocol::{Event, Usage};

#[test]
fn a_plan_has_steps_counts_a_delegation_and_a_lane_that_is_no_robot() {
    let fleet = fleet_of(Script::dock().survey("p1").survey("p2"));
    assert_eq!(fleet.lane_ids(), ["amr", "arm", "mote"]);
    assert!(!fleet.robot_ids().contains("mote") && fleet.attention(now_at(12_000)).is_empty());
    let record = &fleet.runner("dock").unwrap().record;
    assert_eq!(Vec::from_iter(record.plans_for("stock").map(|plan| &*plan.id)), ["p2", "p1"]);
    let run = record.mission("p1").unwrap();
    assert_eq!((run.title(), run.status()), ("survey", WorkStatus::Running));
    assert_eq!((run.as_plan().unwrap().tool_calls(), record.unknown), (5, 0));
    let (step, planned) = (run.step(1), run.step(1).of_plan().unwrap());
    assert_eq!((&*step.name(), step.duration_ms(0)), ("Count the boxes", Some(3000)));
    assert_eq!(planned.task_id(), Some("task-7"));
    assert_eq!(planned.summary(), "delegated to counter, 2 calls");
}

/// Makes a plan that completes despite a failed step and then sends more events, and one that fails.
fn unruly_plans() -> Vec<Event> {
    let mut script = Script::default();
    script.survey("p1").plan("p1", "step_failed", json!({"ordinal": 2, "error": "no printer"}));
    script.plan("p1", "completed", json!({})).wait(1000);
    script.plan("p1", "step_started", json!({"ordinal": 3, "description": "Extra"}));
    script.plan("p1", "failed", json!({"reason": "late"})).plan("p1", "step_failed", json!({}));
    script.survey("p2").plan("p2", "failed", json!({"reason": "cancelled"})).events.clone()
}

#[test]
fn a_plan_that_breaks_the_rules_is_flagged_and_stays_as_it_ended() {
    let record = record_of(unruly_plans());
    let run = record.mission("p1").unwrap();
    assert_eq!((run.status(), run.step(2).error()), (WorkStatus::Ok, Some("no printer")));
    assert_eq!(
        run.as_plan().unwrap().flags(),
        [
            "more steps than total_steps: 4 of 3",
            "3 events after the end of the plan",
            "1 step event without an ordinal"
        ]
    );
    assert_eq!(
        run.step(3).flags(),
        ["beyond the plan's total_steps of 3", "plan_step_started came after the end of the plan"]
    );
    let failed = record.mission("p2").unwrap();
    assert_eq!(failed.failure().as_deref(), Some("cancelled"));
    assert_eq!(failed.step(2).state(), StepState::Unknown);
    assert!(failed.as_plan().unwrap().flags().is_empty());
}

fn plans_as_shown(record: &RunnerRecord) -> String {
    let shown = ["p1", "p2"].map(|id| {
        let (run, plan) = record.mission(id).map(|run| (run, run.as_plan().unwrap())).unwrap();
        let steps = run.steps().map(|step| {
            let message = step.of_plan().map(|message| (message.summary(), message.task_id()));
            (step.name(), step.state(), step.spans(), step.error(), step.flags(), message)
        });
        let whole = (run.title(), run.status(), run.started_at, run.ended_at(), run.failure());
        format!("{:?}", (whole, plan.flags(), plan.goal_id(), Vec::from_iter(steps)))
    });
    format!("{shown:?} {:?}", Vec::from_iter(record.emitter_ids()))
}

fn conversation() -> Vec<Event> {
    let none = || json!({});
    let usage = json!({"input_tokens": 100, "output_tokens": "20", "cost_millicents": 7.9});
    let mut script = Script::default();
    script.agent("tool_result", "from nowhere", none());
    script.agent("turn_started", json!({"user_message": "tidy up"}), json!({"turnId": "t1"}));
    script.agent("text", "On ", none()).agent("text", "it.", none());
    script.agent("tool_use", json!({"tool": "outer"}), none());
    script.agent("tool_use", json!({"tool": "named"}), json!({"toolCallId": "c1"}));
    script.agent("tool_use", json!({"tool": "inner"}), none()).wait(500);
    script.agent("tool_result", "one", json!({"toolCallId": "c1"})).agent("system", "one", none());
    script.agent("tool_result", json!({"is_ok": false, "past_tense_message": "two"}), none());
    script.agent("usage", &usage, none()).agent("turn_complete", "", none());
    script.agent("turn_started", "again", none()).agent("usage", &usage, none());
    script.agent("error", "overloaded", none()).agent("status", "failed", none()).events.clone()
}

#[test]
fn a_conversation_pairs_calls_and_loses_none() {
    let record = record_of(conversation());
    let conversation = record.session("a").unwrap().conversation();
    let message = conversation.entries().iter().map(|entry| match &entry.value {
        ConversationEntry::Turn(turn) => {
            format!("{} {:?} {:?}", turn.prompt, turn.outcome, turn.duration_ms)
        }
        ConversationEntry::Call(call) => {
            format!("{} {:?} {:?}", call.tool, call.outcome(), call.reply())
        }
        ConversationEntry::Text(text)
        | ConversationEntry::Error(text)
        | ConversationEntry::Remark { text, .. } => text.clone(),
    });
    assert_eq!(
        Vec::from_iter(message),
        [
            "tool call Ok Some(\"from nowhere\")",
            "tidy up Ok Some(500)",
            "On it.",
            "outer Unknown None",
            "named Ok Some(\"one\")",
            "inner Failed Some(\"two\")",
            "again Failed Some(0)",
            "overloaded",
        ]
    );
    let total =
        Usage { input_tokens: Some(200), output_tokens: Some(40), cost_millicents: Some(14) };
    assert_eq!((conversation.usage, conversation.turns, conversation.calls), (total, 2, 4));
}

#[test]
fn a_call_finds_its_mission_while_it_runs_and_by_its_result() {
    let mut script = Script::dock();
    let call = json!({"tool": "mcp__ros__run_mission", "args": {"mission": fetch_the_box()}});
    script.start("earlier", None).agent("tool_use", call, json!({})).start("mn_1", None);
    let found = |script: &Script| {
        let fleet = fleet_of(&mut Script { events: script.events.clone(), ..*script });
        let runner = fleet.runner("dock").unwrap();
        let ConversationEntry::Call(call) =
            &runner.record.session("a").unwrap().conversation().entries()[0].value
        else {
            panic!("no call")
        };
        fleet.mission_of(runner, call).map(|(_, mission)| mission.id.to_string())
    };
    assert_eq!(found(&script).as_deref(), Some("mn_1"));
    assert_eq!(found(script.start("mn_2", None)), None);
    script.agent("tool_result", "Done.\n{\"mission_id\": \"mn_2\"}", json!({}));
    assert_eq!(found(&script).as_deref(), Some("mn_2"));
}

#[test]
fn a_long_session_loses_its_oldest_events() {
    let mut script = Script::default();
    for number in 0..500 {
        script.agent("system", number, json!({}));
    }
    let mut record = record_of(script.events);
    record.trim(60_000);
    let entries = record.session("a").unwrap().conversation().entries();
    assert!((40..100).contains(&entries.len()) && record.forgotten_until.is_some());
    assert_eq!(entries.last().unwrap().seq, 500);
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn plans_fold_alike_however_they_reached_the_runner(
        arrivals in proptest::sample::subsequence(unruly_plans(), 0..15)
            .prop_map(|repeats| [repeats, unruly_plans()].concat())
            .prop_shuffle(),
    ) {
        let renumbered = arrivals.into_iter().zip(1..).map(|(event, seq)| Event { seq, ..event });
        let expected = plans_as_shown(&record_of(unruly_plans()));
        prop_assert_eq!(plans_as_shown(&record_of(renumbered)), expected);
    }

    #[test]
    fn a_conversation_is_the_same_for_any_order_however_often_it_is_read(
        arrivals in Just([conversation(), conversation()].concat()).prop_shuffle(),
    ) {
        let mut record = RunnerRecord::default();
        for event in arrivals {
            record.apply(event, true);
            record.session("a").unwrap().conversation();
        }
        let whole = record_of(conversation());
        prop_assert_eq!(record.session("a").unwrap().conversation(), whole.session("a").unwrap().conversation());
    }
}
