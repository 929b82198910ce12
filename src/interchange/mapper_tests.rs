//! Tests the conversion of an agent's events to AHP actions, against AHP's own reducers.

use ahp::reducers::{ReduceOutcome, apply_action_to_chat, apply_action_to_session};
use ahp_types::{
    actions::StateAction,
    state::{ChatState, SessionState},
};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::mapper::{Disposition::*, Mapped as Outcome, SessionMapper};
use crate::protocol::{AgentEventFields, Json};

/// Parses an event written as `[@turn] [#call] type [content]`.
fn event(mut written: &str) -> AgentEventFields {
    let mut event = AgentEventFields::default();
    loop {
        let (word, rest) = written.split_once(' ').unwrap_or((written, ""));
        written = rest;
        match word.split_at(1) {
            ("@", turn) => event.turn_id = Some(turn.into()),
            ("#", call) => event.tool_call_id = Some(call.into()),
            _ => {
                return AgentEventFields { kind: word.into(), content: Some(rest.into()), ..event };
            }
        }
    }
}

fn map_all(mapper: &mut SessionMapper, events: &[&str]) -> Vec<Outcome> {
    let times = (0..).step_by(1_000);
    events.iter().zip(times).map(|(written, at)| mapper.map(&event(written), at)).collect()
}

fn wire(events: &[&str]) -> Vec<Value> {
    let mapped = map_all(&mut SessionMapper::default(), events).into_iter();
    mapped.flat_map(|mapped| mapped.actions).collect()
}

/// Applies actions with AHP's own reducers. Returns the chat's state, the session's state, and how
/// many actions changed nothing.
pub(super) fn reduce(wire: &[Value]) -> (Value, Value, usize) {
    let chat = json!({"resource": "ahp-chat:/s", "title": "", "status": 1, "turns": [],
        "modifiedAt": "2026-01-01T00:00:00Z"});
    let session = json!({"provider": "p", "title": "", "status": 1, "lifecycle": "creating",
        "activeClients": [], "chats": []});
    let mut chat: ChatState = serde_json::from_value(chat).unwrap();
    let mut session: SessionState = serde_json::from_value(session).unwrap();
    let mut ignored = 0;
    for line in wire {
        let action: StateAction = serde_json::from_value(line.clone()).unwrap();
        let mut bare = line.clone();
        bare.as_object_mut().unwrap().shift_remove("channel");
        assert_eq!(Json::of(&action), Json::of(&bare), "AHP's own types write it differently");
        let outcome = match line["type"].as_str().unwrap().starts_with("chat/") {
            true => apply_action_to_chat(&mut chat, &action),
            false => apply_action_to_session(&mut session, &action),
        };
        assert!(matches!(outcome, ReduceOutcome::Applied | ReduceOutcome::NoOp), "{line}");
        ignored += usize::from(matches!(outcome, ReduceOutcome::NoOp));
    }
    (json!(chat), json!(session), ignored)
}

fn outline(action: &Value) -> String {
    let (_, kind) = action["type"].as_str().unwrap().split_once('/').unwrap();
    let part = &action["part"];
    let named = [&action["toolCallId"], &part["id"], &part["kind"], &action["turnId"]];
    let name = named.into_iter().find_map(Value::as_str).filter(|name| *name != kind);
    name.map_or(kind.into(), |name| format!("{kind}({name})"))
}

#[test]
fn every_row_of_the_table() {
    let orphan = |inner| format!("turnStarted(turn-orphan-0) {inner} turnComplete(turn-orphan-0)");
    let began = "toolCallStart(tc-0) toolCallReady(tc-0)";
    let unasked = "toolCallStart(tc-orphan-result-0) toolCallReady(tc-orphan-result-0) \
        toolCallComplete(tc-orphan-result-0)";
    let (notice, turn) = ("responsePart(systemNotification)", "turn_started");
    let rows: [(&[&str], &str, _); _] = [
        (&["usage", turn], "turnStarted(turn-1)", Mapped),
        (&["@t turn_started"], "turnStarted(t)", Mapped),
        (&["@ turn_started"], "turnStarted(turn-0)", Mapped),
        (&[turn, turn], "turnCancelled(turn-0) turnStarted(turn-1)", Mapped),
        (&[turn, "turn_complete"], "turnComplete(turn-0)", Mapped),
        (&[turn, "@other turn_complete"], "turnComplete(other)", Mapped),
        (&["turn_complete"], "", Dropped),
        (&[turn, "input_needed"], "", Dropped),
        (&[turn, "text hi"], "responsePart(part-0)", Mapped),
        (&["text hi"], &orphan("responsePart(part-0)"), Mapped),
        (&["@t text hi"], "turnStarted(t) responsePart(part-0)", Mapped),
        (&[turn, "tool_use"], began, Mapped),
        (&["tool_use"], &orphan(began), Mapped),
        (&[turn, "tool_use", "tool_result"], "toolCallComplete(tc-0)", Mapped),
        (
            &[turn, "#c tool_use", "tool_result 42"],
            &format!("toolCallComplete(c) {notice}"),
            Mapped,
        ),
        (&[turn, "#c tool_use", "#c tool_result", "#c tool_result"], "toolCallComplete(c)", Mapped),
        (&[turn, "tool_result"], unasked, Mapped),
        (&["tool_result"], &orphan(unasked), Mapped),
        (&[turn, "usage {}"], "", Carried),
        (&[turn, "error boom"], "error", Mapped),
        (&["error boom"], "creationFailed", Mapped),
        (&[turn, "status failed"], "error", Mapped),
        (&["status failed"], "creationFailed", Mapped),
        (&[turn, "status killed"], "error", Mapped),
        (&[turn, "status terminated"], "error", Mapped),
        (&["status killed"], "", Dropped),
        (&["status terminated"], "", Dropped),
        (&[turn, "status completed"], "", Dropped),
        (&[turn, "status waiting_input"], "", Dropped),
        (&[turn, "status running"], "", Dropped),
        (&[turn, r#"system {"span": 1}"#], "", Carried),
        (&[turn, r#"system {"level": 1, "text": "x"}"#], notice, Mapped),
        (&["system hi"], &orphan(notice), Mapped),
        (&["runtime_session_id r"], "", Carried),
        (&[turn, "finding x"], "", Dropped),
    ];
    for (events, expected, disposition) in rows {
        let Outcome { actions, note } =
            map_all(&mut SessionMapper::default(), events).pop().unwrap();
        let outlined = Vec::from_iter(actions.iter().map(outline)).join(" ");
        assert_eq!((&*outlined, note.disposition), (expected, disposition), "{events:?}");
        assert_eq!(note.index as usize, events.len() - 1);
        reduce(&wire(events));
    }
    let flagged = AgentEventFields { diagnostic: Some(true), ..event("system hi") };
    assert_eq!(SessionMapper::default().map(&flagged, 0).note.disposition, Carried);
}

#[test]
fn results_pair_by_id_and_else_with_the_newest_call() {
    let (chat, _, ignored) = reduce(&wire(&[
        r#"turn_started {"user_message": "tidy up"}"#,
        r#"tool_use {"tool": "outer", "input": {"x": 1}}"#,
        r#"tool_use {"name": "inner", "display_name": "Inner", "invocation_message": "Going"}"#,
        r#"#c tool_use {"tool_name": "named", "tool": "other"}"#,
        r#"#c tool_result {"is_ok": false, "past_tense_message": "denied"}"#,
        r#"tool_result {"success": "yes", "content": "odd"}"#,
        r#"tool_result {"content": "done", "past_tense_message": "Did it"}"#,
        "turn_complete",
    ]));
    let turn = &chat["turns"][0];
    assert_eq!((&turn["message"]["text"], &turn["duration"]), (&json!("tidy up"), &json!(7000)));
    let call = |position: usize, fields: &[&str]| {
        let call = &turn["responseParts"][position]["toolCall"];
        Value::from_iter(fields.iter().map(|field| call[field].clone()))
    };
    assert_eq!(
        call(0, &["toolName", "invocationMessage", "toolInput", "pastTenseMessage", "content"]),
        json!(["outer", "Running outer", "{\"x\":1}", "Did it", [{"type": "text", "text": "done"}]])
    );
    assert_eq!(
        call(1, &["toolCallId", "displayName", "invocationMessage", "success"]),
        json!(["tc-1", "Inner", "Going", false])
    );
    assert_eq!(
        call(2, &["toolName", "status", "error", "content"]),
        json!(["named", "completed", {"message": "denied"}, null])
    );
    assert_eq!(ignored, 0);
}

#[test]
fn a_result_that_outlives_its_turn_keeps_its_tool() {
    let events = ["@t turn_started", r#"tool_use {"tool": "slow"}"#, "error", "@t tool_result ok"];
    let (chat, _, ignored) = reduce(&wire(&events));
    assert_eq!(chat["turns"][0]["responseParts"][1]["error"]["message"], "Unknown error");
    let call = &chat["turns"][1]["responseParts"][0]["toolCall"];
    assert_eq!((&call["toolName"], &call["success"], ignored), (&json!("slow"), &json!(true), 0));
}

#[test]
fn the_runtimes_own_error_flag_beats_the_content() {
    let failed =
        AgentEventFields { tool_error: Some(true), ..event(r#"tool_result {"is_ok":true}"#) };
    let actions = SessionMapper::default().map(&failed, 0).actions;
    assert_eq!(json!(actions[3])["result"]["success"], false);
}

#[test]
fn a_long_result_is_echoed_in_whole_characters() {
    let result = format!("tool_result {}𝄞", "a".repeat(199));
    assert_eq!(wire(&[&result])[4]["part"]["content"], "a".repeat(199) + "...");
}

#[test]
fn usage_is_coerced_truncated_and_never_negative() {
    let mut mapper = SessionMapper::default();
    let first = r#"usage {"input_tokens": "12", "output_tokens": 7.9, "cost_millicents": null}"#;
    let second = r#"usage {"input_tokens": -50, "output_tokens": "NaN"}"#;
    map_all(&mut mapper, &[first, second, "usage 3", "runtime_session_id r"]);
    let expected = json!({"runtime_session_id": "r", "input_tokens": 0, "output_tokens": 7});
    assert_eq!(json!(mapper.meta), expected);
}

fn any_events(turns: &'static [&str]) -> impl Strategy<Value = Vec<(AgentEventFields, i64)>> {
    use proptest::sample::select;
    let activities = [
        "turn_started go",
        "turn_complete",
        "text hi",
        r#"tool_use {"tool": "t", "args": [1]}"#,
        "tool_use ?",
        "tool_result 42",
        r#"tool_result {"is_ok": false}"#,
        r#"usage {"input_tokens": 3}"#,
        "error",
        "status killed",
        "system hi",
    ];
    let at = prop_oneof![0..100_000_i64, any::<i64>(), Just(i64::MAX)];
    let one = (select(turns), select(&["#", "#", "#a", "#b"][..]), select(activities.to_vec()), at);
    let one = one
        .prop_map(|(turn, call, activity, at)| (event(&format!("{turn} {call} {activity}")), at));
    proptest::collection::vec(one, 0..40)
}

fn actions(mapper: &mut SessionMapper, events: &[(AgentEventFields, i64)]) -> Vec<Value> {
    let actions = events.iter().flat_map(|(event, at)| mapper.map(event, *at).actions);
    actions.collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn a_saved_context_goes_on_with_the_same_valid_actions(
        events in any_events(&["@", "@", "@t", "@u"]),
        cut in 0..40_usize,
    ) {
        let whole = actions(&mut SessionMapper::default(), &events);
        reduce(&whole);
        let (before, after) = events.split_at(cut.min(events.len()));
        let mut mapper = SessionMapper::default();
        let mut resumed = actions(&mut mapper, before);
        resumed.extend(actions(&mut Json::of(&mapper).read().unwrap(), after));
        prop_assert_eq!(resumed, whole);
    }

    #[test]
    fn the_reducers_keep_every_text_and_call(events in any_events(&["@"])) {
        let (chat, _, ignored) = reduce(&actions(&mut SessionMapper::default(), &events));
        let sent = |kind| events.iter().filter(|(event, _)| event.kind == kind).count();
        let kept = |kind| chat.to_string().matches(&format!("\"kind\":\"{kind}\"")).count();
        prop_assert_eq!((ignored, kept("markdown")), (0, sent("text")));
        prop_assert!(kept("toolCall") >= sent("tool_use"));
    }
}
