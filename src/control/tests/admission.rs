//! The verdicts that admission gives to steps and to an agent's calls.

use super::*;

fn with_budget(max_rounds: u64) -> Bench {
    let mut bench = Bench::new();
    bench.report(SourceEvent::Budget { objective: "patrol".into(), max_rounds });
    bench.commit_all();
    bench
}

#[test]
fn a_call_is_held_until_its_round_is_stored_and_may_spend_the_last_one() {
    let mut bench = with_budget(1);
    bench.call("last", "amr");
    assert_eq!(bench.verdicts("last"), [Verdict::Hold(HoldReason::Debit)]);
    bench.commit_all();
    assert_eq!(bench.verdict("last").unwrap().unwrap().unwrap().number, 1);

    bench.call("over", "amr");
    assert!(matches!(&bench.verdicts("over")[..], [Verdict::Refuse(why)] if why.contains("raise")));
}

#[test]
fn a_held_call_meets_a_halt_that_came_after_it() {
    let mut bench = with_budget(5);
    bench.call("held", "amr");
    bench.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
    assert!(bench.verdict("held").unwrap().unwrap_err().contains("amr was halted"));

    bench.call("later", "amr");
    bench.commit_all();
    assert_eq!(bench.objective().rounds_started, 1, "a call refused at once costs no round");
}

#[test]
fn a_withdrawn_call_is_never_admitted_and_its_round_ends() {
    let mut bench = with_budget(1);
    bench.call("withdrawn", "amr");
    bench.report(SourceEvent::CallEnded { call_id: "withdrawn".into() });
    bench.commit_all();
    assert!(bench.verdict("withdrawn").unwrap().is_err());
    assert_eq!(bench.objective().phase, Phase::Blocked);
}

#[test]
fn held_calls_are_bounded() {
    let mut bench = Bench::new();
    (0..=MAX_PENDING).for_each(|number| bench.call(&number.to_string(), "amr"));
    assert!(bench.verdict(&MAX_PENDING.to_string()).unwrap().unwrap_err().contains("unfinished"));
}

#[test]
fn a_step_is_held_by_a_pause_and_refused_after_a_cancel() {
    let mut bench = Bench::new();
    let id = bench.run(&["amr"]);
    assert_eq!(bench.step_verdict(&id, "", false), Verdict::Admit(None));
    bench.command(Method::PauseMission, json!({ "mission_id": id }));
    assert_eq!(bench.step_verdict(&id, "amr", false), Verdict::Hold(HoldReason::Paused));
    bench.command(Method::CancelMission, json!({ "mission_id": id, "reason": "spill" }));
    assert_eq!(bench.step_verdict(&id, "amr", false), Verdict::Refuse("spill".into()));
    assert!(matches!(bench.step_verdict("unknown", "amr", true), Verdict::Refuse(_)));
}

#[test]
fn a_late_first_step_is_refused_and_its_mission_is_cancelled() {
    let mut bench = Bench::new();
    let id = bench.run(&["amr"]);
    bench.wait(5_001);
    assert!(matches!(bench.step_verdict(&id, "amr", false), Verdict::Refuse(_)));
    assert!(bench.control.missions[&id].token.cancelled);
}

#[test]
fn a_request_that_only_stops_passes_a_halt_and_costs_no_round() {
    let mut bench = with_budget(1);
    let id = bench.run(&["arm"]);
    bench.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
    assert_eq!(bench.step_verdict(&id, "amr", true), Verdict::Admit(None));
    let request = AdmissionRequest { only_stops: true, ..call_request("zero", "amr") };
    bench.report(SourceEvent::Admission(request));
    assert_eq!(bench.verdicts("zero"), [Verdict::Admit(None)]);
}
