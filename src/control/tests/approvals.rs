//! Requests that wait for a human, and the answers to them.

use super::*;

const WAITS: Verdict = Verdict::Hold(HoldReason::Approval);
const ADMITTED: Verdict = Verdict::Admit(None);

/// The agent's mission `m` has a step with the inputs `{"x": 9}` that waits.
fn waiting() -> ControlRig {
    let mut rig = ControlRig::new();
    rig.handle(ControlInput::Policy(enforcement::PolicyInput::Ask));
    rig.agent_mission("m");
    assert_eq!(rig.ask_step("m", json!({"x": 9})), WAITS);
    rig
}

#[test]
fn an_approval_admits_the_shown_inputs_once() {
    let mut rig = waiting();
    let Approval { robot_id, inputs, steps_to_come, expires_at, .. } = rig.approval();
    assert_eq!((&*robot_id, inputs.text(), expires_at), ("amr", r#"{"x":9}"#, 50_000));
    assert_eq!(steps_to_come, ["amr: go"]);
    assert_eq!(code(rig.answer_request(Method::Approve, json!({}))), None);
    assert_eq!(rig.newest_verdict(), Verdict::AskAgain(None));
    assert_eq!(rig.ask_step("m", json!({"x": 9.0})), ADMITTED);
    assert_eq!(rig.ask_step("m", json!({"x": 9})), WAITS);
}

#[test]
fn of_two_operators_who_answer_at_once_the_second_is_told_of_the_first() {
    let mut rig = waiting();
    let approval_id = rig.approval().approval_id;
    let [first, second] = ["ana", "ben"]
        .map(|by| rig.send(Method::Approve, json!({"approval_id": approval_id, "by": by})));
    rig.commit_all();
    assert!(rig.answer(first).unwrap().is_ok());
    assert!(rig.answer(second).unwrap().unwrap_err().message.contains("already approved by ana"));
    assert_eq!(
        rig.orders
            .iter()
            .filter(|it| matches!(it, Instruction::Verdict { verdict: Verdict::AskAgain(_), .. }))
            .count(),
        1
    );
}

#[test]
fn a_denial_beats_an_approval_that_is_still_being_stored() {
    let mut rig = waiting();
    let approving = rig.send(Method::Approve, json!({"approval_id": rig.approval().approval_id}));
    let told =
        rig.answer_request(Method::Deny, json!({"reason": "wet floor"})).unwrap().unwrap().told;
    assert_eq!(code(rig.answer(approving)), Some(RefusalCode::Finished));
    assert_eq!(Some(rig.newest_verdict()), told.clone().map(Verdict::Refuse));
    assert_eq!(rig.control.missions["m"].token.reason, told);
}

#[test]
fn an_edit_is_checked_against_the_policy_and_only_it_is_admitted() {
    let mut rig = waiting();
    rig.load("max_speed = 0.3");
    for inputs in [json!({"x": 3, "speed": 2}), json!({"x": 3, "robot_id": "arm"})] {
        let refused = rig.answer_request(Method::Approve, json!({"inputs": inputs}));
        assert_eq!(code(refused), Some(RefusalCode::Invalid));
    }
    rig.answer_request(Method::Approve, json!({"inputs": {"x": 3}}));
    assert_eq!(rig.newest_verdict(), Verdict::AskAgain(Some(Json::of(&json!({"x": 3})))));
    assert_eq!(rig.ask_step("m", json!({"x": 9})), WAITS);
}

#[test]
fn the_rest_of_a_mission_needs_no_approval_until_asking_is_turned_on_again() {
    let mut rig = waiting();
    rig.load("max_speed = 0.3");
    rig.answer_request(Method::Approve, json!({"rest_of_mission": true}));
    assert_eq!(rig.ask_step("m", json!({"x": 9})), ADMITTED);
    assert_eq!(rig.ask_step("m", json!({"x": 1})), ADMITTED);
    assert!(rig.command(Method::RequireApproval, json!({})).unwrap().unwrap().changed);
    assert_eq!(rig.ask_step("m", json!({"x": 2})), WAITS);
    rig.answer_request(Method::Approve, json!({"rest_of_mission": true}));
    rig.ask_step("m", json!({"x": 2}));
    assert!(matches!(rig.ask_step("m", json!({"speed": 2})), Verdict::Refuse(_)));
}

#[test]
fn an_approval_expires_if_its_source_is_slow() {
    let mut rig = waiting();
    rig.answer_request(Method::Approve, json!({"rest_of_mission": true}));
    rig.wait(5_001);
    assert_eq!(rig.ask_step("m", json!({"x": 9})), WAITS);
}

#[test]
fn a_request_lapses_after_50_seconds_and_costs_no_round() {
    let mut rig = ControlRig::with_policy("default = 'ask'");
    rig.report(SourceEvent::Budget { objective: "patrol".into(), max_rounds: 3 });
    rig.commit_all();
    rig.call("c", "amr");
    assert_eq!(
        (rig.control.deadline_mono_ms(), rig.approval().goal),
        (Some(50_000), Some("patrol".into()))
    );
    rig.wait(50_000);
    let words = "No operator approved this within 50 s, so nothing ran. You may ask again.";
    assert_eq!(rig.verdict("c"), Some(Err(words.into())));
    assert_eq!(code(rig.answer_request(Method::Approve, json!({}))), Some(RefusalCode::Finished));
    assert_eq!((rig.objective().rounds_started, rig.objective().phase), (0, Phase::Active));
}

#[test]
fn every_stop_withdraws_a_waiting_request() {
    for (method, params) in [
        (Method::PauseMission, json!({"mission_id": "m"})),
        (Method::CancelMission, json!({"mission_id": "m"})),
        (Method::HaltRobot, json!({"robot_id": "amr"})),
        (Method::HaltFleet, json!({})),
    ] {
        let mut rig = waiting();
        rig.command(method, params);
        assert_eq!(rig.approval().state, ApprovalState::Withdrawn, "{method:?}");
        assert_eq!(rig.newest_verdict().is_admitted(), Some(false));
    }
    let mut rig = waiting();
    rig.handle(ControlInput::ShutDown);
    assert_eq!(rig.approval().state, ApprovalState::Withdrawn);
}

#[test]
fn an_approval_does_not_survive_a_halt_and_a_release() {
    let mut rig = ControlRig::with_policy("default = 'ask'");
    rig.call("c", "amr");
    rig.answer_request(Method::Approve, json!({}));
    rig.command(Method::HaltRobot, json!({"robot_id": "amr"}));
    rig.command(Method::ReleaseRobot, json!({"robot_id": "amr"}));
    rig.call("c", "amr");
    assert_eq!(rig.newest_verdict(), WAITS);
}

#[test]
fn work_that_its_agent_has_given_up_cannot_be_approved() {
    let mut rig = waiting();
    rig.report(SourceEvent::CallAbandoned { call_id: "m".into() });
    assert_eq!(code(rig.answer_request(Method::Approve, json!({}))), Some(RefusalCode::Finished));
    assert!(rig.control.missions["m"].token.cancelled);

    rig.call("direct", "arm");
    rig.report(SourceEvent::CallEnded { call_id: "direct".into(), outcome: None });
    assert_eq!(code(rig.answer_request(Method::Approve, json!({}))), Some(RefusalCode::Finished));
}

#[test]
fn turning_asking_off_starts_nothing_that_waits() {
    let mut rig = waiting();
    rig.command(Method::WaiveApproval, json!({}));
    rig.load("default = 'allow'");
    assert_eq!((rig.approval().state, rig.newest_verdict()), (ApprovalState::Waiting, WAITS));
    rig.agent_mission("later");
    assert_eq!(rig.ask_step("later", json!({})), ADMITTED);
}

#[test]
fn asking_spares_stops_reads_and_operators_and_outlasts_a_restart() {
    let policy = Some(PolicyUpdated { asking: Some("ana".into()), ..Default::default() });
    let mut rig =
        ControlRig::recovering(Ledger::default(), Recovered { policy, ..Default::default() });
    let own = rig.run(&["amr"]);
    assert_eq!(rig.ask_step(&own, json!({})), ADMITTED);
    for tool_kind in [ToolKind::Stops, ToolKind::Reads] {
        rig.report(SourceEvent::Admission(AdmissionRequest {
            tool_kind,
            ..call_request("c", "arm")
        }));
        assert_eq!(rig.newest_verdict(), ADMITTED);
    }
    rig.call("acts", "arm");
    assert_eq!(rig.approval().cause, "ana turned asking on");
}

#[test]
fn a_velocity_does_not_stand_while_the_next_step_waits() {
    let mut rig = waiting();
    rig.answer_request(Method::Approve, json!({}));
    rig.ask_step("m", json!({"x": 9}));
    rig.report(SourceEvent::Motion {
        robot_id: "amr".into(),
        active: vec!["cmd_vel".into()],
        sensed: None,
    });
    rig.ask_step("m", json!({}));
    assert_eq!(rig.stops().pop().unwrap().scope, StopScope::Missions(vec!["m".into()]));
}

#[test]
fn a_single_step_admits_one_attempt_and_its_success_halts_nothing() {
    let mut rig = ControlRig::new();
    rig.agent_mission("m");
    let mission = || json!({"mission_id": "m"});
    rig.command(Method::PauseMission, mission());
    assert_eq!(code(rig.command(Method::StepMission, mission())), Some(RefusalCode::Invalid));
    for _ in 0..2 {
        assert_eq!(rig.ask_step("m", json!({})), Verdict::Hold(HoldReason::Paused));
        rig.transcribe("m", json!({"status": "paused"}));
        assert_eq!(code(rig.command(Method::StepMission, mission())), None);
        assert_eq!(rig.ask_step("m", json!({})), ADMITTED);
        rig.transcribe("m", json!({"status": "ok"}));
    }
    rig.finish("m", "ok");
    assert!(!rig.control.is_halted("amr"));
}
