//! Tests that a seek gives the same state as folding every event from the start.

use serde_json::json;

use super::*;
use crate::{
    clock::Now,
    fleet::{
        Fleet,
        script::{EPOCH, Script},
    },
    link::Update,
    protocol::{Cursor, Json},
};

fn event_store_of(events: &[Event]) -> EventStore {
    EventStore::of_file(events.iter().map(|event| ("dock".into(), event.clone())))
}

/// Makes far more events than a seek folds. Some of the first ones still matter at the end.
fn long_day() -> Vec<Event> {
    let mut dock = Script::dock();
    dock.robot("cart", json!({"halted": {"by": "ana"}})).budget("active", 0, 900);
    dock.until_backoff("never_ends", None);
    let mission = json!({"robot_id": "cart", "steps": []});
    dock.emit("mission_started", json!({"mission_id": "carts_last", "mission": mission}));
    dock.finish("carts_last", "ok").call("open_call", "ros2_action_goal", "arm");
    for round in 1..=800 {
        dock.failing_mission(&format!("mn_{round}"), Some(round)).wait(700);
        if round % 500 == 0 {
            dock.budget("paused", round, 900).robot("cart", json!({}));
        }
    }
    dock.events
}

fn seek(event_store: &EventStore, playhead: &Playhead) -> (Seeker, Fleet, Now) {
    let (mut seeker, mut fleet) = <(Seeker, Fleet)>::default();
    let (now, _) = seeker.seek(event_store, playhead, &mut fleet, |_| LiveRunner::default());
    (seeker, fleet, now)
}

/// Folds all the events from the start, to compare a seek with.
fn folded(events: &[Event]) -> Fleet {
    let mut fleet = Fleet::default();
    let cursor = Cursor { stream: String::new(), seq: 0 };
    let update = Update::Synced { reset: true, events: events.to_vec(), cursor };
    fleet.apply(&"dock".into(), update, Now::default());
    fleet
}

fn state(fleet: &Fleet, now: Now) -> String {
    let robots = fleet.robot_ids().into_iter().filter_map(|id| fleet.robot(id, now)).map(|robot| {
        let live = Vec::from_iter(robot.live_work().map(|(_, work)| work));
        format!("{:?}", (robot.record(), live, robot.last_mission().map(|(_, last)| last)))
    });
    let budget = fleet.objective("ob_1", now).map(|objective| objective.record());
    format!("{:?}", (Vec::from_iter(robots), budget))
}

fn mission_count(fleet: &Fleet) -> usize {
    fleet.runners().map(|runner| runner.record.missions().count()).sum()
}

fn on(events: &[Event], position: usize) -> Playhead {
    Playhead {
        time: events[position].at,
        tiebreak: Tiebreak::Event("dock".into(), events[position].seq),
    }
}

#[test]
fn a_seek_gives_the_state_that_folding_from_the_start_does() {
    let events = long_day();
    let event_store = event_store_of(&events);
    for position in [0, 7, 30, 4_003, 4_700, 5_514, 7_777, events.len() - 1] {
        let (_, fleet, now) = seek(&event_store, &on(&events, position));
        assert_eq!(now.wall_ms, events[position].at);
        assert_eq!(state(&fleet, now), state(&folded(&events[..=position]), now), "at {position}");
    }
}

#[test]
fn what_a_seek_leaves_out_is_marked_and_loads_as_pages() {
    let events = long_day();
    let (event_store, dock) = (event_store_of(&events), RunnerName::from("dock"));
    let (mut seeker, mut fleet, now) = seek(&event_store, &on(&events, events.len() - 1));
    assert!(mission_count(&fleet) < 400);
    assert!(fleet.runner("dock").unwrap().known_from() > Some(EPOCH + 1_000_000));
    while seeker.load_past(&event_store, &dock, &mut fleet, &LiveRunner::default()) {}
    assert_eq!((mission_count(&fleet), fleet.runner("dock").unwrap().known_from()), (802, None));
    assert_eq!(state(&fleet, now), state(&folded(&events), now));
}

#[test]
fn going_forward_and_back_in_small_steps_agrees_with_a_fresh_seek() {
    let events = long_day();
    let event_store = event_store_of(&events);
    let (mut seeker, mut fleet, _) = seek(&event_store, &on(&events, 5_500));
    for position in [5_501, 5_520, 5_520, 5_505, 5_900] {
        let (now, _) = seeker
            .seek(&event_store, &on(&events, position), &mut fleet, |_| LiveRunner::default());
        assert_eq!(state(&fleet, now), state(&folded(&events[..=position]), now), "at {position}");
    }
}

#[test]
fn a_trimmed_event_store_keeps_what_still_matters_and_starts_where_it_is_complete() {
    let events = long_day();
    let mut event_store = event_store_of(&events);
    assert!(event_store.tracks.get_mut("dock").unwrap().trim(200_000));
    assert!(event_store.len() < 500 && event_store.is_trimmed());
    let first = event_store.first().unwrap();
    assert_eq!(event_store.next_event(&first, Direction::Back), None);
    for playhead in [first, event_store.last().unwrap()] {
        let seq = event_store.event_at(&playhead).unwrap().1.seq;
        let (_, fleet, now) = seek(&event_store, &playhead);
        assert_eq!(state(&fleet, now), state(&folded(&events[..seq as usize]), now));
    }
}

#[test]
fn steps_visit_every_event_of_every_runner_once_in_any_order_of_arrival() {
    let mut dock = Script::dock();
    dock.failing_mission("m", None);
    let both = dock.events.iter().rev().chain(&dock.events);
    let event_store =
        EventStore::of_file(both.flat_map(|e| ["a", "b"].map(|name| (name.into(), e.clone()))));
    let walk = |from, way| {
        Vec::from_iter(std::iter::successors(from, |at| event_store.next_event(at, way)))
    };
    let (forward, mut back) =
        (walk(event_store.first(), Direction::Forward), walk(event_store.last(), Direction::Back));
    back.reverse();
    assert_eq!((forward.len(), &forward), (2 * dock.events.len(), &back));
    assert!(
        forward.iter().zip(1..).all(|(playhead, count)| event_store.count_until(playhead) == count)
    );
}

#[test]
fn a_failure_is_one_stop_though_its_mission_ends_with_it() {
    let mut dock = Script::dock();
    dock.failing_mission("m", None).start("n", None).finish("n", "error");
    dock.emit("stop_sent", json!({"robot_id": "amr", "ok": false}));
    let event_store = event_store_of(&dock.events);
    let failures = std::iter::successors(event_store.first(), |at| {
        event_store.next_failure(at, Direction::Forward)
    });
    let kinds =
        failures.skip(1).map(|at| event_store.event_at(&at).unwrap().1.body.kind().to_owned());
    assert_eq!(Vec::from_iter(kinds), ["mission_finished", "mission_finished", "stop_sent"]);
}

fn notice(seq: u64, at: Millis) -> Event {
    Event::decode(Json::of(&json!({"seq": seq, "at": at, "type": "notice"})))
}

#[test]
fn time_goes_on_where_a_clock_was_set_back_and_is_shown_as_written() {
    let ats = [EPOCH, 0, EPOCH + 1_000, EPOCH - 3_600_000, EPOCH - 3_598_000];
    let event_store =
        event_store_of(&Vec::from_iter(ats.iter().zip(1..).map(|(at, seq)| notice(seq, *at))));
    let last = event_store.last().unwrap();
    assert_eq!(last.time - event_store.first().unwrap().time, 3_000);
    assert_eq!(seek(&event_store, &last).2.wall_ms, EPOCH - 3_598_000);
}

#[test]
fn a_clock_that_swings_between_its_extremes_overflows_nothing() {
    let ats = [(1 << 53) - 1, 1].into_iter().cycle();
    let event_store =
        event_store_of(&Vec::from_iter((1..=4_000).zip(ats).map(|(seq, at)| notice(seq, at))));
    assert!(event_store.tracks["dock"].entries.iter().map(|entry| entry.time).is_sorted());
    assert_eq!(seek(&event_store, &event_store.last().unwrap()).2.wall_ms, 1);
}

#[test]
fn a_runner_that_counts_from_one_again_loses_no_event() {
    let later = EPOCH + 60_000;
    let event_store = event_store_of(&[notice(1, EPOCH), notice(1, later), notice(2, later + 1)]);
    assert_eq!(event_store.len(), 3);
    assert_eq!(event_store.event("dock (2)", 2).unwrap().at, later + 1);
}

#[test]
fn a_followed_log_keeps_its_own_times_between_its_runners_remarks() {
    let event = |seq: u64, at: Millis, kind: &str| {
        let fields = serde_json::json!({ "seq": seq, "at": at, "type": kind, "level": "info",
            "message": "m", "payload": { "plan_id": seq.to_string() } });
        Event::decode(crate::protocol::Json::of(&fields))
    };
    let events = [
        event(1, 900_000, "notice"),
        event(2, 10_000, "plan_created"),
        event(3, 900_001, "notice"),
        event(4, 50_000, "plan_created"),
        event(5, 20_000, "plan_created"),
        event(6, 900_002, "notice"),
    ];
    let mut live = EventStore::default();
    [0, 5, 3, 4, 2, 1]
        .into_iter()
        .for_each(|position| live.add(&"log".into(), &events[position], 0));
    for event_store in [EventStore::of_file(events.map(|event| ("log".into(), event))), live] {
        let times =
            Vec::from_iter(event_store.tracks["log"].entries.iter().map(|entry| entry.time));
        assert_eq!(times, [10_000, 10_000, 50_000, 50_000, 50_000, 900_002]);
    }
}
