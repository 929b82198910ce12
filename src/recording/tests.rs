//! Tests the reading and writing of recordings, and what a recorder chooses to write.

use serde_json::json;

use super::*;
use crate::{
    link::Update,
    protocol::{Cursor, Event, Json, Millis},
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

fn order(recording: &mut Recording) -> String {
    let events = recording.events().map(Result::unwrap);
    Vec::from_iter(events.map(|(runner, event)| format!("{runner} {}", event.seq))).join(", ")
}

#[test]
fn runners_are_merged_by_time_and_each_keeps_its_order_when_its_clock_jumps_back() {
    let dock = [event(3, 5), event(1, 10), event(2, 30)].map(|event| ("dock", event));
    let bytes = [written(&dock), written(&[("lab", event(1, 20)), dock[1].clone()])].concat();
    let mut recording = read(&bytes[..]).unwrap();
    assert_eq!(order(&mut recording), "dock 1, lab 1, dock 2, dock 3");
    assert_eq!(recording.event(0).unwrap().1.json.value()["text"], "a\n\u{9b}");
    assert!(recording.warnings.is_empty());
}

#[test]
fn a_damaged_or_cut_off_line_costs_only_itself() {
    let mut bytes = written(&[("dock", event(1, 1))]);
    bytes.extend(b"{\"seq\":2}\n{\"seq\":3,\"runner\":\"dock\"}\n{\"seq\":4,\"run");
    let mut recording = read(&bytes[..]).unwrap();
    assert_eq!(order(&mut recording), "dock 1, dock 3");
    assert_eq!(
        recording.warnings,
        ["line 3 was skipped: it has no `runner`", "line 5 was skipped: cut off"]
    );
}

#[test]
fn an_event_that_cannot_be_decoded_is_counted_once_however_often_it_is_read() {
    let mut bytes = written(&[("dock", event(1, 1))]);
    bytes.extend(b"{\"seq\":2,\"type\":\"step_started\",\"runner\":\"dock\"}\n");
    bytes.extend(b"{\"seq\":3,\"type\":null,\"runner\":\"dock\"}\n");
    let mut recording = read(&bytes[..]).unwrap();
    assert_eq!(recording.warnings, ["line 4 was skipped: its `type` is not text"]);
    assert_eq!([order(&mut recording), order(&mut recording)], ["dock 1, dock 2"; 2]);
    let warning = recording.unreadable_warning().unwrap();
    assert!(warning.contains("1 unreadable, beginning with event 2 of dock: missing"), "{warning}");
}

#[test]
fn a_newer_format_is_refused_and_other_text_is_no_recording() {
    let error = read(&br#"{"reins_recording":2}"#[..]).err().unwrap();
    assert!(error.to_string().contains("upgrade reins"));
    assert!(!has_header(&b"{\"seq\":1}\n"[..]).unwrap());
}

#[test]
fn a_recording_too_large_for_memory_is_sorted_from_disk_with_each_event_once() {
    let line = |seq: u64| {
        let text = format!("{seq:<100}").repeat(1_000);
        format!(r#"{{"seq":{seq},"at":1,"type":"novel","x":NaN,"text":"{text}","runner":"a"}}"#)
            + "\n"
    };
    let lines = String::from_iter((0..90).map(|index| line(index * 7 % 60 + 1)));
    let recording = read(format!("{{\"reins_recording\":1}}\n{lines}").as_bytes()).unwrap();
    assert!(recording.len() == 60 && recording.warnings.is_empty());
    for (event, seq) in recording.into_events().zip(1..) {
        assert!(event.unwrap().1.json == Json::parse(&line(seq)).unwrap(), "{seq}");
    }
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
