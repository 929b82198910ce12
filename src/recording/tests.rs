use serde_json::json;

use super::*;
use crate::protocol::Json;

fn event(seq: u64, at: Millis) -> Event {
    Event::decode(Json::of(&json!({ "seq": seq, "at": at, "type": "novel", "text": "a\n\u{9b}" })))
}

fn written(events: &[(&str, Event)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes).unwrap();
    events.iter().for_each(|(runner, event)| writer.write(runner, event).unwrap());
    writer.flush().unwrap();
    bytes
}

fn order(recording: &Recording) -> Vec<(&str, u64)> {
    recording.events.iter().map(|(runner, event)| (&**runner, event.seq)).collect()
}

#[test]
fn runners_are_merged_by_time_and_each_keeps_its_order_when_its_clock_jumps_back() {
    let dock = [event(3, 5), event(1, 10), event(2, 30)].map(|event| ("dock", event));
    let bytes = [written(&dock), written(&[("lab", event(1, 20)), dock[1].clone()])].concat();
    let recording = read(&bytes[..]).unwrap();
    assert_eq!(order(&recording), [("dock", 1), ("lab", 1), ("dock", 2), ("dock", 3)]);
    assert_eq!(recording.events[0].1.json.value()["text"], "a\n\u{9b}");
    assert!(recording.warnings.is_empty());
}

#[test]
fn a_damaged_or_cut_off_line_costs_only_itself() {
    let mut bytes = written(&[("dock", event(1, 1))]);
    bytes.extend(b"{\"seq\":2}\n{\"seq\":3,\"runner\":\"dock\"}\n{\"seq\":4,\"run");
    let recording = read(&bytes[..]).unwrap();
    assert_eq!(order(&recording), [("dock", 1), ("dock", 3)]);
    assert_eq!(
        recording.warnings,
        ["line 3 was skipped: it has no `runner`", "line 5 was skipped: cut off"]
    );
}

#[test]
fn a_newer_format_is_refused_and_other_text_is_no_recording() {
    let error = read(&br#"{"reins_recording":2}"#[..]).unwrap_err();
    assert!(error.to_string().contains("upgrade reins"));
    assert!(!has_header(&b"{\"seq\":1}\n"[..]).unwrap());
}
