//! The verdicts that admission gives to steps and to an agent's calls.

use super::*;

fn with_budget(max_rounds: u64) -> ControlRig {
    let mut rig = ControlRig::new();
    rig.report(SourceEvent::Budget { objective: "patrol".into(), max_rounds });
    rig.commit_all();
    rig
}

#[test]
fn a_call_is_held_until_its_round_is_stored_and_may_spend_the_last_one() {
    let mut rig = with_budget(1);
    rig.call("last", "amr");
    assert_eq!(rig.verdicts("last"), [Verdict::Hold(HoldReason::Debit)]);
    rig.commit_all();
    assert_eq!(rig.verdict("last").unwrap().unwrap().unwrap().number, 1);

    rig.call("over", "amr");
    assert!(matches!(&rig.verdicts("over")[..], [Verdict::Refuse(why)] if why.contains("raise")));
}

#[test]
fn a_held_call_meets_a_halt_that_came_after_it() {
    let mut rig = with_budget(5);
    rig.call("held", "amr");
    rig.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
    assert!(rig.verdict("held").unwrap().unwrap_err().contains("amr was halted"));

    rig.call("later", "amr");
    rig.commit_all();
    assert_eq!(rig.objective().rounds_started, 1, "a call refused at once costs no round");
}

#[test]
fn a_withdrawn_call_is_never_admitted_and_its_round_ends() {
    let mut rig = with_budget(1);
    rig.call("withdrawn", "amr");
    rig.report(SourceEvent::CallEnded { call_id: "withdrawn".into(), outcome: None });
    rig.commit_all();
    assert!(rig.verdict("withdrawn").unwrap().is_err());
    assert_eq!(rig.objective().phase, Phase::Blocked);
}

#[test]
fn held_calls_are_bounded() {
    let mut rig = ControlRig::new();
    (0..=MAX_PENDING).for_each(|number| rig.call(&number.to_string(), "amr"));
    assert!(rig.verdict(&MAX_PENDING.to_string()).unwrap().unwrap_err().contains("unfinished"));
}

#[test]
fn a_step_is_held_by_a_pause_and_refused_after_a_cancel() {
    let mut rig = ControlRig::new();
    let id = rig.run(&["amr"]);
    assert_eq!(rig.step_verdict(&id, "", false), Verdict::Admit(None));
    rig.command(Method::PauseMission, json!({ "mission_id": id }));
    assert_eq!(rig.step_verdict(&id, "amr", false), Verdict::Hold(HoldReason::Paused));
    rig.command(Method::CancelMission, json!({ "mission_id": id, "reason": "spill" }));
    assert_eq!(rig.step_verdict(&id, "amr", false), Verdict::Refuse("spill".into()));
    assert!(matches!(rig.step_verdict("unknown", "amr", true), Verdict::Refuse(_)));
}

#[test]
fn a_late_first_step_is_refused_and_its_mission_is_cancelled() {
    let mut rig = ControlRig::new();
    let id = rig.run(&["amr"]);
    rig.wait(5_001);
    assert!(matches!(rig.step_verdict(&id, "amr", false), Verdict::Refuse(_)));
    assert!(rig.control.missions[&id].token.cancelled);
}

#[test]
fn a_request_that_only_stops_passes_a_halt_and_costs_no_round() {
    let mut rig = with_budget(1);
    let id = rig.run(&["arm"]);
    rig.command(Method::HaltRobot, json!({ "robot_id": "amr" }));
    assert_eq!(rig.step_verdict(&id, "amr", true), Verdict::Admit(None));
    let request = AdmissionRequest { tool_kind: ToolKind::Stops, ..call_request("zero", "amr") };
    rig.report(SourceEvent::Admission(request));
    assert_eq!(rig.verdicts("zero"), [Verdict::Admit(None)]);
}
