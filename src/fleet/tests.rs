//! Tests the fold of missions, robots, objectives and runners into a fleet.

use proptest::prelude::*;
use serde_json::json;

use super::{
    index::{WorkId, WorkSet},
    script::{EPOCH, Script, now_at},
    *,
};
use crate::{
    link::{Outage, OutageKind},
    protocol::{Body, Event, Json, MissionStatus, Phase},
};

fn connect(fleet: &mut Fleet, name: &str, script: &mut Script) {
    for update in script.connection() {
        fleet.apply(&name.into(), update, now_at(script.mono_ms));
    }
}

pub(super) fn fleet_of(script: &mut Script) -> Fleet {
    let mut fleet = Fleet::default();
    connect(&mut fleet, "dock", script);
    fleet
}

fn flush(fleet: &mut Fleet, script: &mut Script) {
    let events = std::mem::take(&mut script.events);
    fleet.apply(&"dock".into(), Update::Live(events), now_at(script.mono_ms));
}

fn words_of(fleet: &mut Fleet, script: &mut Script) -> String {
    flush(fleet, script);
    let runner = fleet.runner("dock").unwrap();
    runner.status_words(runner.record.mission("m").unwrap(), now_at(script.mono_ms))
}

pub(super) fn record_of(events: impl IntoIterator<Item = Event>) -> RunnerRecord {
    let mut record = RunnerRecord::default();
    events.into_iter().for_each(|event| record.apply(event, true));
    record
}

#[test]
fn accepted_and_in_effect_are_different_states() {
    let mut script = Script::dock();
    let mut fleet = fleet_of(&mut script);
    let mut said = |script: &mut Script| words_of(&mut fleet, script);
    assert_eq!(said(script.until_backoff("m", None)), "pick, try 2/3 in 1s");
    assert_eq!(said(script.wait(1000).dispatch("m", 1, 2)), "running");
    let pause = json!({"paused": true, "reason": "human in aisle"});
    assert_eq!(said(script.control("m", pause)), "pausing, STILL MOVING");
    assert_eq!(said(script.slip("m", 2)), "pausing before the next try");
    assert_eq!(said(script.result("m", 1, "paused", 0)), "paused: human in aisle");
    assert_eq!(said(script.control("m", json!({})).dispatch("m", 1, 3)), "running");
    assert_eq!(said(script.control("m", json!({"cancelled": true}))), "cancelling, STILL MOVING");
    script.robot("arm", json!({"motion": ["/arm/pick"]}));
    assert_eq!(said(script.finish("m", "cancelled")), "cancelled, may be moving");
    assert_eq!(said(script.robot("arm", json!({}))), "cancelled");
}

#[test]
fn attempts_backoffs_and_holds_become_spans() {
    let mut script = Script::dock();
    script.until_backoff("m", None).control("m", json!({"paused": true}));
    script.wait(1000).result("m", 1, "paused", 0).wait(3000).control("m", json!({}));
    let record = record_of(script.dispatch("m", 1, 2).events.clone());
    let step = record.mission("m").unwrap().step(1);
    let spans = step.spans().into_iter();
    let spans: Vec<_> =
        spans.map(|s| (s.from - EPOCH, s.to.map(|to| to - EPOCH), s.kind)).collect();
    assert_eq!(step.robot(), "arm");
    assert_eq!(
        spans,
        [
            (4000, Some(5000), SpanKind::Work(StepState::Failed)),
            (5000, Some(9000), SpanKind::Backoff),
            (9000, None, SpanKind::Work(StepState::Running)),
            (6000, Some(9000), SpanKind::Hold),
        ]
    );
}

#[test]
fn transcripts_alone_give_a_timeline_and_a_result() {
    let mut script = Script::default();
    script.failing_mission("m", None).events.retain(|e| matches!(e.body, Body::Transcript(_)));
    let fleet = fleet_of(&mut script);
    assert_eq!(Vec::from_iter(fleet.robot_ids()), ["amr", "arm"]);
    let (_, mission) = fleet.robot("arm", now_at(10_000)).unwrap().last_mission().unwrap();
    let result = mission.result().unwrap();
    assert_eq!((result.outcome.status, result.outcome.steps_run), (MissionStatus::Error, 2));
    let span = mission.step(1).spans()[0];
    assert_eq!((span.from - EPOCH, span.to), (4000, Some(EPOCH + 10_000)));
}

#[test]
fn half_a_mission_from_history_is_not_running() {
    let mut fleet = fleet_of(&mut Script::dock());
    let events = Script::default().until_backoff("m", None).events.clone();
    fleet.apply(&"dock".into(), Update::Past { events, more: true }, now_at(0));
    let record = &fleet.runner("dock").unwrap().record;
    assert_eq!(record.mission("m").unwrap().status(), WorkStatus::Unknown);
    assert_eq!(record.live_work().count(), 0);
}

#[test]
fn a_silent_runner_goes_stale_and_its_bars_stop() {
    let fleet = fleet_of(Script::dock().until_backoff("m", None));
    let runner = fleet.runner("dock").unwrap();
    assert_eq!(runner.health(now_at(7_999)), Health::Live);
    assert_eq!(runner.health(now_at(17_000)), Health::Stale { silent_ms: 12_000 });
    assert_eq!(runner.known_until(now_at(17_000)), EPOCH + 5_000);
    assert_eq!(fleet.attention(now_at(17_000))[0].text, "no data from dock for 12s");
}

#[test]
fn an_exited_runner_does_not_outvote_a_live_one() {
    let mut old = Script::dock();
    old.robot("amr", json!({"halted": {"by": "ana"}})).budget("blocked", 5, 5);
    let mut fleet = fleet_of(&mut old);
    connect(&mut fleet, "dock-2", Script::dock().budget("active", 5, 9));
    assert!(fleet.robot("amr", now_at(0)).unwrap().is_partly_halted());
    let exited = Outage { kind: OutageKind::Exited, message: "exited".into() };
    fleet.apply(&"dock".into(), Update::Down(exited), now_at(0));
    assert_eq!(fleet.robot_ids().len(), 2);
    assert_eq!(fleet.robot("amr", now_at(0)).unwrap().halt(), None);
    assert_eq!(fleet.objective("ob_1", now_at(0)).unwrap().record().phase, Phase::Active);
}

#[test]
fn a_runaway_is_one_problem_that_names_its_robot() {
    let mut script = Script::dock();
    for round in 1..=4 {
        script.budget("active", round, 5).failing_mission(&format!("m{round}"), Some(round));
    }
    let (fleet, now) = (fleet_of(&mut script), now_at(40_000));
    assert_eq!(fleet.objective("ob_1", now).unwrap().budget_lasts_ms(), Some(10_000));
    assert_eq!(
        Vec::from_iter(fleet.attention(now).into_iter().map(|item| item.text)),
        ["arm: agent budget: same failure 4 times: pick: gripper slipped"]
    );
}

#[test]
fn strange_events_are_counted_once_and_logged() {
    let mut script = Script::dock();
    script.emit("teleported", json!({})).emit("step_started", json!({}));
    script.events.extend(script.events.clone());
    script.events.push(Event::decode(Json::of(&7)));
    let fleet = fleet_of(&mut script);
    let runner = fleet.runner("dock").unwrap();
    assert_eq!((runner.record.unknown, runner.record.unreadable, runner.garbled), (1, 1, 1));
    assert_eq!(runner.record.log.listed().count(), 2);
    assert_eq!(runner.caveat().unwrap(), "2 unreadable messages");
}

#[test]
fn an_unreadable_message_is_reported_until_the_state_is_sent_again() {
    let (mut fleet, name) = (Fleet::default(), "dock".into());
    let [added, connected, synced] = Script::dock().connection();
    for update in [added, connected, Update::Garbled { cause: "NaN".into() }, synced] {
        fleet.apply(&name, update, now_at(0));
    }
    assert_eq!(fleet.runner("dock").unwrap().caveat().unwrap(), "1 unreadable message");
    connect(&mut fleet, "dock", &mut Script::dock());
    assert_eq!(fleet.runner("dock").unwrap().caveat(), None);
}

#[test]
fn old_work_goes_first_and_live_work_stays() {
    let mut script = Script::dock();
    script.until_backoff("live", None);
    for number in 0..200 {
        script.failing_mission(&format!("m{number}"), Some(number));
    }
    let mut record = record_of(script.events);
    record.trim(100_000);
    let kept: Vec<_> = record.missions().map(|mission| &*mission.id).collect();
    assert!(record.forgotten_until.is_some() && (10..40).contains(&kept.len()), "{kept:?}");
    assert_eq!((kept[0], kept[kept.len() - 1]), ("m199", "live"));
    assert_eq!(record.index.rounds["ob_1"].len(), kept.len() - 1);
    assert_eq!(record.lane("arm").unwrap().all.len(), kept.len());
}

#[test]
fn a_lane_yields_only_the_work_near_its_window() {
    let mut script = Script::dock();
    for number in 0..100 {
        script.failing_mission(&format!("m{number}"), None);
    }
    let fleet = fleet_of(&mut script);
    let robot = fleet.robot("amr", now_at(script.mono_ms)).unwrap();
    let near = robot.during(505_000..515_000).filter_map(|(_, work)| work.mission());
    assert_eq!(Vec::from_iter(near.map(|mission| &*mission.id)), ["m50", "m51"]);
}

fn busy_day() -> Vec<Event> {
    let mut script = Script::dock();
    script.budget("active", 1, 5).failing_mission("a", Some(1)).budget("active", 2, 5);
    script.until_backoff("b", Some(2)).control("b", json!({"paused": true}));
    script.emit("notice", json!({"mission_id": "b", "step_index": 1, "message": "odd"}));
    script.result("b", 1, "paused", 0).call("c1", "ros2_publish", "amr").reply("c1", "", false);
    script.call("c2", "ros2_publish", "arm").reply("c2", "halted", true);
    script.start("c", None).emit("mission_lost", json!({"mission_id": "c", "reason": "died"}));
    script.robot("amr", json!({"halted": {"by": "ana"}})).emit("teleported", json!({}));
    script.emit("stop_sent", json!({"robot_id": "amr", "ok": true})).events.clone()
}

/// Describes a record by its work and not by slot numbers, which depend on the order of arrival.
fn digest(record: &RunnerRecord) -> String {
    let work = |id: &WorkId| (id.first_seq, record.work(*id).unwrap());
    let listed = |ids: &WorkSet| Vec::from_iter(ids.iter().map(work));
    let index = &record.index;
    let lanes = index.lanes.iter().map(|(id, lane)| {
        let during = Vec::from_iter(lane.during(0..EPOCH * 2).map(|id| work(&id)));
        (id, &lane.robot, &lane.stops, listed(&lane.all), during)
    });
    let rounds = index.rounds.get("ob_1").into_iter().flat_map(|all| all.iter());
    format!(
        "{:?}",
        (
            [&index.all, &index.live].map(listed),
            Vec::from_iter(index.ranks.iter().map(|rank| work(&rank.id))),
            Vec::from_iter(lanes),
            Vec::from_iter(rounds.map(|(round, id)| (round, work(id)))),
            (record.objective("ob_1"), record.unknown),
        )
    )
}

#[test]
fn dropped_work_leaves_nothing_behind_in_a_reused_slot() {
    let (mut script, mut record, mut all) = (Script::dock(), RunnerRecord::default(), Vec::new());
    for number in 0..200 {
        script.emit("notice", json!({"mission_id": format!("never{number}")}));
        script.failing_mission(&format!("m{number}"), Some(number));
        for event in std::mem::take(&mut script.events) {
            all.push(event.clone());
            record.apply(event, true);
        }
        record.trim(100_000);
    }
    assert!(record.mission("m0").is_none() && record.mission("m199").is_some());
    all.retain(|event| event.body.work_id().is_none_or(|id| record.mission(id).is_some()));
    assert_eq!(digest(&record), digest(&record_of(all)));
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn any_order_and_any_repeats_fold_alike(
        shuffled in Just(busy_day()).prop_shuffle(),
        repeats in proptest::sample::subsequence(busy_day(), 0..20),
    ) {
        let jumbled = record_of(repeats.into_iter().chain(shuffled));
        let ordered = record_of(busy_day());
        prop_assert_eq!(digest(&jumbled), digest(&ordered));
        prop_assert_eq!(Vec::from_iter(jumbled.log.listed()), Vec::from_iter(ordered.log.listed()));
    }

    #[test]
    fn any_part_of_the_events_gives_forward_spans(
        events in proptest::sample::subsequence(busy_day(), 0..30),
    ) {
        let record = record_of(events);
        let steps = record.missions().flat_map(MissionRun::begun_steps);
        for span in steps.flat_map(|step| step.spans()) {
            prop_assert!(span.to.is_none_or(|to| to >= span.from), "{span:?}");
        }
    }
}

#[test]
fn a_step_that_names_no_robot_waits_on_the_one_that_the_runner_chose() {
    let steps = json!([{"id": "a", "capability": "go"}, {"id": "b", "capability": "go"}]);
    let mut script = Script::dock();
    script.emit("mission_started", json!({"mission_id": "m", "mission": {"steps": steps}}));
    let second = |script: &Script| {
        record_of(script.events.clone()).mission("m").unwrap().step(1).robot_words().to_string()
    };
    assert_eq!(second(&script), "the default robot");
    assert_eq!(second(script.dispatch("m", 0, 1)), "amr");
}

#[test]
fn work_that_a_restarted_runner_has_forgotten_needs_attention() {
    let mut fleet = fleet_of(Script::dock().until_backoff("m", None));
    let [_, connected, Update::Synced { events, mut cursor, .. }] = Script::dock().connection()
    else {
        panic!("a connection ends with its sync");
    };
    cursor.stream = "s2".into();
    for update in [connected, Update::Synced { reset: true, events, cursor }] {
        fleet.apply(&"dock".into(), update, now_at(6000));
    }
    let texts = Vec::from_iter(fleet.attention(now_at(6000)).into_iter().map(|item| item.text));
    assert_eq!(texts, ["dock: restarted; the end of fetch the box (m) was not seen"]);
}

#[test]
fn a_failed_stop_needs_attention_once_and_only_until_it_succeeds() {
    let mut script = Script::dock();
    let message = "the stop sequence for amr failed, and is being retried: jammed";
    script.emit("stop_sent", json!({"robot_id": "amr", "ok": false, "detail": "jammed"}));
    script.emit("notice", json!({"level": "alert", "robot_id": "amr", "message": message}));
    let mut fleet = fleet_of(&mut script);
    let texts = Vec::from_iter(fleet.attention(now_at(0)).into_iter().map(|item| item.text));
    assert_eq!(texts, ["the stop sequence for amr failed: jammed"]);
    let newest = fleet.runner("dock").unwrap().record.log.listed().next_back().unwrap();
    assert!(newest.line().text.ends_with(message));
    flush(&mut fleet, script.emit("stop_sent", json!({"robot_id": "amr", "ok": true})));
    assert_eq!(fleet.attention(now_at(0)), []);
}

#[test]
fn motion_left_by_an_exited_runner_shows_until_another_starts_work() {
    let mut first = Script::dock();
    let mut fleet = fleet_of(&mut first);
    let mut second = Script::dock();
    second.failing_mission("m", None).robot("amr", json!({"motion": ["/amr/cmd_vel"]}));
    connect(&mut fleet, "dock-2", second.emit("runner_updated", json!({"state": "exited"})));
    let now = now_at(second.mono_ms);
    assert_eq!(fleet.robot("amr", now).unwrap().motion(), ["/amr/cmd_vel"]);
    flush(&mut fleet, first.wait(second.mono_ms).start("newer", None));
    assert!(fleet.robot("amr", now).unwrap().motion().is_empty());
}
