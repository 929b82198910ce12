use serde_json::json;

use super::*;
use crate::fleet::script::{EPOCH, Script};

fn shift() -> Script {
    let mut dock = Script::dock();
    dock.budget("active", 2, 5);
    dock.failing_mission("mn_1", Some(1)).wait(50_000).failing_mission("mn_2", Some(2));
    dock.start("mn_3", None).dispatch("mn_3", 0, 1).wait(2_000).result("mn_3", 0, "ok", 2_000);
    dock.finish("mn_3", "ok").command("cmd_1", "robot/halt", "amr");
    dock.agent(
        "usage",
        json!({"input_tokens": 900, "output_tokens": 100, "cost_usd": 0.25}),
        json!({}),
    );
    dock
}

fn report_of(tally: &Tally, from_ms: Millis) -> Report {
    Report::of(tally, EPOCH + from_ms..EPOCH + 72_000)
}

#[test]
fn a_shift_is_counted_once_whatever_the_order_of_its_events() {
    let (events, mut tally) = (shift().events, Tally::keeping(1_000));
    let (older, newer) = events.split_at(15);
    [newer, older, &events].iter().for_each(|page| tally.add_all(&"dock".into(), page, 0));
    let report = report_of(&tally, 0);
    assert_eq!(report.summary(), "3 missions: 1 ok, 2 failed. 2 of 5 steps failed (40%).");
    let report = serde_json::to_value(report).unwrap();
    let trend = [0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1];
    let cause =
        json!({"cause": "gripper slipped", "failures": 2, "robots": ["arm"], "trend": trend});
    assert_eq!(report["causes"], json!([cause]));
    assert_eq!(
        (&report["robots"][0]["robot_id"], &report["robots"][1]["steps"]),
        (&json!("arm"), &json!(3))
    );
    let drives = &report["capabilities"][1];
    assert_eq!((&drives["median_ms"], &drives["p95_ms"]), (&json!(4_000), &json!(4_000)));
    assert_eq!(
        report["objectives"],
        json!([{"objective_id": "ob_1", "objective": "agent budget", "rounds": 2}])
    );
    assert_eq!(
        report["agents"],
        json!([{"session_id": "a", "tokens": 1_000, "cost_millicents": 25_000}])
    );
    let halt = &report["commands"][0];
    assert_eq!([&halt["by"], &halt["text"], &halt["reason"]], ["bo", "halt amr", "spill"]);
    assert_eq!(report["gaps"], json!([]));
}

#[test]
fn only_the_period_counts_and_missing_history_is_named() {
    let (events, dock, mut tally) = (shift().events, "dock".into(), Tally::keeping(1_000));
    tally.add_all(&dock, &events[..2], 0);
    tally.add_all(&dock, &events[14..], 0);
    assert_eq!(report_of(&tally, 60_000).all.failures, 1);
    assert!(report_of(&tally, 60_000).gaps.is_empty() && !tally.lacks(&dock, EPOCH + 60_000));
    assert!(report_of(&tally, 5_000).gaps[0].words("T").starts_with("INCOMPLETE"));
    assert!(tally.lacks(&dock, EPOCH + 5_000));
    tally.add_all(&dock, &events, 0);
    assert_eq!(report_of(&tally, -1).gaps[0].words("T"), "The journal of dock begins at T.");
}

#[test]
fn a_command_dates_from_the_first_runner_to_take_it_and_is_inside_the_period() {
    let mut tally = Tally::keeping(1_000);
    for (runner, late_ms) in [("away", 9_000), ("dock", 1_000)] {
        let mut script = Script::dock();
        script.wait(late_ms).command("cmd_1", "robot/halt", "amr").wait(5_000);
        script.failing_mission("mn_1", None);
        tally.add_all(&runner.into(), &script.events, 0);
    }
    let report = report_of(&tally, 0);
    assert_eq!(Vec::from_iter(report.commands.iter().map(|it| it.at)), [EPOCH + 1_000]);
    assert_eq!(report.from, EPOCH + 1_000);
}

#[test]
fn a_full_tally_drops_its_oldest_rows_and_says_so() {
    let (mut dock, mut tally) = (Script::dock(), Tally::keeping(100));
    (0..500).for_each(|number| _ = dock.failing_mission(&format!("mn_{number}"), None));
    tally.add_all(&"dock".into(), &dock.events, 0);
    let report = Report::of(&tally, EPOCH..EPOCH + 5_000_000);
    assert!(tally.rows() <= 100 && (28..=34).contains(&report.missions.failed), "{report:?}");
    assert!(!report.gaps[0].is_first_event && report.gaps[0].complete_from > EPOCH + 4_600_000);
}
