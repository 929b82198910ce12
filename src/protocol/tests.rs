//! Tests that events and commands are read and written as the protocol says.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{json::*, *};
use crate::testing::spoil;

fn decode(text: &str) -> Event {
    Event::decode(Json::parse(text).unwrap())
}

#[test]
fn sloppy_values_from_javascript_are_read() {
    let event = decode(
        r#"{"seq":7.0,"at":1790000000000.5,"type":"attempt_failed","mission_id":"m","new":1,
            "step_index":1.0,"attempt":2,"error":"cut \ud83d","retry_in_ms":null}"#,
    );
    let expected = AttemptFailed {
        mission_id: "m".into(),
        step_index: 1,
        attempt: 2,
        error: "cut \u{fffd}".into(),
        retry_in_ms: 0,
    };
    assert_eq!((event.seq, event.at), (7, 1_790_000_000_000));
    assert_eq!(event.body, Body::AttemptFailed(expected));
}

#[test]
fn only_lone_surrogates_are_mended() {
    let text = r#""\ud83d\ude00 \\ud83d \ude00\ud83d\ud83d\ude00""#;
    let read: String = serde_json::from_str(&mend_surrogates(text)).unwrap();
    assert_eq!(read, "😀 \\ud83d \u{fffd}\u{fffd}😀");
}

#[test]
fn unknown_and_unreadable_events_keep_their_place() {
    let unknown = decode(r#"{"seq":3,"at":1,"type":"weather"}"#);
    assert_eq!((unknown.seq, unknown.body), (3, Body::Unknown { kind: "weather".into() }));
    let broken = decode(r#"{"seq":4,"at":1,"type":"mission_lost"}"#);
    assert_eq!(broken.seq, 4);
    assert!(matches!(broken.body, Body::Unreadable { cause, .. } if cause.contains("mission_id")));
}

#[test]
fn a_mission_whose_result_cannot_be_read_is_lost_and_not_left_running() {
    let end = r#"{"seq":4,"type":"mission_finished","mission_id":"m","result":{"status":"late"}}"#;
    let Body::MissionLost(lost) = decode(end).body else { panic!("not lost") };
    assert_eq!(lost.mission_id, "m");
    assert!(lost.reason.contains("cannot be read: unknown variant `late`"), "{lost:?}");
}

#[test]
fn a_nan_costs_only_its_own_measurement_and_is_never_a_speed() {
    let message = r#"{"method":"events","params":{"events":[{"seq":1,"at":1,"type":"robot_updated",
        "robot_id":"amr","telemetry":{"speed":{"linear":NaN,"angular":0,"at":1},
        "battery":{"percent":80,"at":1}}}]}}"#;
    let Body::RobotUpdated(robot) = events_in(message).unwrap().remove(0).body else { panic!() };
    let telemetry = robot.telemetry.unwrap();
    assert_eq!((telemetry.speed, telemetry.battery.unwrap().percent), (None, 80.0));
}

#[test]
fn a_nan_is_no_stop_passes_no_limit_and_ends_no_objective() {
    use crate::policy::{Dispatch, Policy, is_zero_velocity};
    let policy = Policy::parse("max_speed = 0.5").unwrap();
    for word in ["NaN", "Infinity", "-Infinity"] {
        let text = r#"{"type":"geometry_msgs/msg/Twist","message":{"linear":{"x":X}}}"#;
        let arguments = Json::parse(&text.replace('X', word)).unwrap().value();
        assert!(!is_zero_velocity(&arguments));
        let dispatch = Dispatch { arguments: Some(&arguments), ..Dispatch::default() };
        assert!(policy.judge(&dispatch).unwrap_err().contains("cannot be judged"));
    }
    assert!(!crate::draft::template::is_truthy(&Json::parse("NaN").unwrap().value()));
}

#[test]
fn a_step_is_never_guessed() {
    let entry =
        |index| format!(r#""mission_id":"m","step_index":{index},"result":{{"status":"ok"}}"#);
    for (index, is_read) in
        [("1", true), (r#""1""#, true), (r#""x""#, false), ("null", false), ("-1", false)]
    {
        for kind in ["step_started", "attempt_failed", "transcript"] {
            let fields = entry(index);
            let event = decode(&format!(
                r#"{{"seq":1,"at":1,"type":"{kind}",{fields},"entry":{{{fields}}}}}"#
            ));
            assert_eq!(event.body.mission_id().is_some(), is_read, "{event:?}");
        }
    }
}

fn notification(events: &[String]) -> String {
    let events = events.iter().map(|text| Json::parse(text).unwrap()).collect();
    rpc::notification("events", &rpc::Events { events })
}

/// Reads a notification's events as a client's link does.
fn events_in(message: &str) -> Option<Vec<Event>> {
    let rpc::Events { events } = rpc::Message::parse(message).ok()?.params().ok()?;
    Some(events.into_iter().map(Event::decode).collect())
}

#[test]
fn the_order_of_an_events_keys_does_not_matter() {
    let spoiled = (0..200).flat_map(spoil::with_wrong_values);
    let mut readable = 0;
    for event in spoil::with_nasty_text().into_iter().chain(spoiled) {
        let head = ["seq", "at", "type"];
        let mut fields = Vec::from_iter(event.as_object().cloned().unwrap_or_default());
        fields.sort_by_key(|(name, _)| head.iter().position(|first| first == name).unwrap_or(3));
        let usual = Value::from_iter(fields.clone()).to_string();
        fields.reverse();
        let unusual = decode(&Value::from_iter(fields).to_string());
        let events = events_in(&notification(&[usual.clone(), usual.clone()])).unwrap();
        if matches!(unusual.body, Body::Unreadable { .. }) {
            // The cause has a column number, which does depend on the order.
            assert!(matches!(events[0].body, Body::Unreadable { .. }), "{usual}");
            continue;
        }
        let expected = Event { json: Json::parse(&usual).unwrap(), ..unusual };
        assert_eq!(events, [expected.clone(), expected]);
        readable += 1;
    }
    assert!(readable > 1_000, "{readable}");
}

#[test]
fn no_event_is_taken_from_a_message_that_is_not_json() {
    let event = r#"{"seq":1,"at":2,"type":"weather","sky":["cut \ud83d",{}]}"#;
    let message = notification(&[event.into(), event.into()]).replace("ufffd", "ud83d");
    assert_eq!(events_in(&message), Some(vec![decode(event); 2]));
    for at in 0..message.len() {
        for (skipped, extra) in [(1, ""), (0, ","), (0, "}"), (0, "]")] {
            let broken = format!("{}{extra}{}", &message[..at], &message[at + skipped..]);
            let is_taken = events_in(&broken).is_some();
            assert!(!is_taken || Json::parse(&broken).is_ok(), "{broken}");
        }
    }
}

#[test]
fn a_steps_robot_is_found_however_it_is_written() {
    for (text, expected) in [
        (r#"{"robot_id":"amr","steps":[{},{"inputs":{"x":1}}]}"#, &["amr", "amr"][..]),
        (r#"{"steps":[{"inputs":{"robot_id":"arm"}}]}"#, &["arm"]),
        (r#"{"robot_id":7,"steps":[{"inputs":{"robot_id":"arm"}}]}"#, &["arm"]),
        (r#"{"robot_id":"amr","steps":[{"inputs":{"robot\u005fid":"arm"}}]}"#, &["arm"]),
        (r#"{"steps":[{"inputs":{"robot_id":"amr","x":1e999,"robot_id":"arm"}}]}"#, &["arm"]),
        (r#"{"robot_id":"amr","steps":[{"inputs":{"to":{"robot_id":"arm"}}}]}"#, &["amr"]),
        (r#"["name","goal","amr",[{"inputs":{"robot_id":"arm"}}]]"#, &["arm"]),
    ] {
        let mission: Mission = serde_json::from_str(text).unwrap();
        assert_eq!(Vec::from_iter(mission.planned_robots().flatten()), expected, "{text}");
    }
}

#[test]
fn a_mission_survives_as_the_agent_wrote_it() {
    let text = r#"{"robot_id":" amr ","note":1,"steps":[null,{"id":7,"retry":{"max_attempts":2.9},"inputs":{"robot_id":"arm"}}]}"#;
    let mission: Mission = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_string(&mission).unwrap(), text);
    assert_eq!(mission.steps()[1].id, "7");
    assert_eq!(mission.steps()[1].retry.max_attempts(), 2);
    let robots: Vec<_> = mission.planned_robots().flatten().collect();
    assert_eq!(robots, ["amr", "arm"]);
}

#[test]
fn an_event_reads_back_as_it_was_written() {
    let started = Body::StepStarted(StepStarted {
        mission_id: "m".into(),
        step_index: 0,
        attempt: 1,
        robot_id: "amr".into(),
        inputs: Json::of(&json!({"x": 4})),
        truncated: false,
    });
    let event = Event::new(9, 5, started);
    assert_eq!(
        event.json.text(),
        r#"{"seq":9,"at":5,"type":"step_started","mission_id":"m","step_index":0,"attempt":1,"robot_id":"amr","inputs":{"x":4}}"#
    );
    assert_eq!(Event::decode(event.json.clone()), event);
}

#[test]
fn a_command_reads_back_and_bad_params_name_the_field() {
    let command = Command {
        command_id: "c".into(),
        verified: false,
        claimed_by: None,
        by: "operator".into(),
        reason: None,
        action: Action::ResumeObjective { objective_id: "o".into(), max_rounds: Some(8) },
        guard: Some(StartGuard { seen: Cursor::default(), expires_at_uptime_ms: 5 }),
    };
    let read = |params: Value| {
        Params::new(Some(&Json::of(&params))).command(Method::ResumeObjective, None)
    };
    let mut params = serde_json::to_value(&command).unwrap();
    assert_eq!(read(params.clone()), Ok(command));
    params["max_rounds"] = json!(2.5);
    assert_eq!(
        read(params).unwrap_err().message,
        "`max_rounds` must be a whole number of 1 or more"
    );
}

#[test]
fn oversized_values_are_shortened_to_fit_once_escaped() {
    let mut text = "\u{1}".repeat(100);
    assert!(shorten_text(&mut text, 60));
    assert_eq!(text.len(), 10);
    let mut deep = Json::parse(&format!("{}{}", "[".repeat(70), "]".repeat(70))).unwrap();
    assert!(deep.shorten());
    assert_eq!(nesting(deep.text()), 1);
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn mending_keeps_offsets_and_makes_any_escapes_readable(units in prop::collection::vec(0xD7FE_u16..0xE002, 0..8)) {
        let text = format!("\"{}\"", units.iter().map(|unit| format!("\\u{unit:04x}")).collect::<String>());
        let mended = mend_surrogates(&text);
        prop_assert_eq!(mended.len(), text.len());
        prop_assert_eq!(serde_json::from_str::<String>(&mended).unwrap(), String::from_utf16_lossy(&units));
    }
}
