//! Tests the reading and writing of recordings, and what a recorder chooses to write.

use serde_json::json;

use super::*;
use crate::{
    link::Update,
    protocol::{Cursor, Json},
};

fn event(seq: u64, at: Millis) -> Event {
    Event::decode(Json::of(&json!({ "seq": seq, "at": at, "type": "novel", "text": "a\n\u{9b}" })))
}

fn written(events: &[(&str, Event)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = RecordingWriter::new(&mut bytes).unwrap();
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

fn synced(present: &[(u64, Millis)]) -> Update {
    let events: Vec<_> = present.iter().map(|&(seq, at)| event(seq, at)).collect();
    let cursor = Cursor { stream: "run".into(), seq: events.last().unwrap().seq };
    Update::Synced { reset: true, events, cursor }
}

fn past(seqs: &[u64], more: bool) -> Update {
    Update::Past { events: seqs.iter().map(|&seq| event(seq, 0)).collect(), more }
}

/// Returns the events to write, whether to load more history, and how many events were lost.
fn step(recorder: &mut Recorder, update: Update) -> (Vec<u64>, bool, u64) {
    let step = recorder.update(update);
    (step.write.iter().map(|event| event.seq).collect(), step.load_past, step.lost)
}

#[test]
fn a_recorder_pulls_the_past_only_until_no_event_is_missing() {
    let recorder = &mut Recorder::default();
    assert_eq!(step(recorder, synced(&[(3, 0), (5, 0)])), (vec![3, 5], true, 0));
    assert_eq!(step(recorder, past(&[5, 4, 3], false)), (vec![4], false, 0));
    assert_eq!(step(recorder, synced(&[(3, 0), (9, 0)])), (vec![9], true, 0));
    assert_eq!(step(recorder, past(&[9, 8, 7], true)), (vec![8, 7], true, 0));
    assert_eq!(step(recorder, past(&[6, 5], true)), (vec![6], false, 0));
    assert_eq!(step(recorder, synced(&[(20, 0)])), (vec![20], true, 0));
    assert_eq!(step(recorder, past(&[20, 19], false)), (vec![19], false, 9));
}

#[test]
fn numbers_given_out_again_lose_no_event_and_a_new_journal_is_told_apart() {
    let recorder = &mut Recorder::default();
    assert_eq!(step(recorder, synced(&[(1, 0), (2, 0), (3, 0)])), (vec![1, 2, 3], false, 0));
    assert_eq!(step(recorder, synced(&[(1, 0), (3, 7)])), (vec![3], true, 0));
    assert_eq!(recorder.new_journals, 0);
    assert_eq!(step(recorder, synced(&[(1, 9), (2, 9)])), (vec![1, 2], true, 0));
    assert_eq!(recorder.new_journals, 1);
}
