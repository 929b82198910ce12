//! Whatever a runner sends, every view draws it as harmless text, and no key causes a panic.

use serde_json::Value;

use super::*;
use crate::{
    protocol::{Body, Event, Json},
    testing::spoil,
};

fn decode(events: &[Value]) -> Vec<Event> {
    events.iter().map(|event| Event::decode(Json::of(event))).collect()
}

fn console(events: &[Value]) -> TestConsole {
    TestConsole::new(|dock| {
        (dock.events, dock.seq) = (decode(events), events.len() as u64);
        dock
    })
}

/// Goes into each of the first `rows` rows of each view, and opens the dialogs on it.
fn walk(console: &mut TestConsole, rows: usize) {
    let row = "Enter j Enter j Enter Esc Esc c Esc r Esc R Esc e Ctrl-S Esc Esc o Esc d Esc Y E j ";
    let views = ["1", "2", "3", "4", "5"].map(|view| format!("{view} {}", row.repeat(rows)));
    for key in
        views.iter().flat_map(|keys| keys.split_whitespace()).chain(["a", "[", ",", "{", "]"])
    {
        let screen = console.press(key).screen();
        assert!(spoil::is_inert(&screen), "after {key}: {screen:?}");
    }
}

#[test]
fn the_samples_are_readable_even_with_nasty_text() {
    for event in decode(&[spoil::every_event(), spoil::with_nasty_text()].concat()) {
        assert!(!matches!(event.body, Body::Unknown { .. } | Body::Unreadable { .. }), "{event:?}");
    }
}

#[test]
fn escapes_and_overrides_in_every_field_stay_inert() {
    let mut console = console(&spoil::with_nasty_text());
    console.shows("amr\u{fffd}]0;");
    walk(&mut console, 5);
    walk(console.resize(160, 40).press("0"), 2);
}

#[test]
fn megabytes_in_any_field_are_cut_to_fit() {
    let events = Vec::from_iter(
        (0..spoil::every_event().len()).map(|at| spoil::with_long_text(at).swap_remove(at)),
    );
    walk(&mut console(&events), 1);
}

#[test]
fn wrong_types_and_extreme_numbers_cost_at_most_their_own_event() {
    for seed in 0..15 {
        let mut events = spoil::with_wrong_values(seed);
        events.push(json!({"seq": 99, "at": 0, "type": "robot_updated", "robot_id": "aardvark"}));
        walk(console(&events).shows("aardvark"), 1 + seed as usize % 3);
    }
}

#[test]
fn a_pile_of_combining_marks_is_one_small_symbol() {
    let robot_id = format!("ae{}z", "\u{301}".repeat(100));
    console(&[json!({"seq": 1, "at": 0, "type": "robot_updated", "robot_id": robot_id})])
        .shows("a�z");
}
