//! Commands: their checks, resends and answers, and the stops that they cause.

use super::*;
use crate::protocol::RefusalCode::*;

fn amr() -> Value {
    json!({ "robot_id": "amr" })
}

#[test]
fn a_stop_acts_before_its_commit_and_is_answered_after() {
    let mut rig = ControlRig::new();
    let mission_id = rig.run(&["amr"]);
    let request = rig.send(Method::HaltRobot, amr());
    assert_eq!(rig.stops().last().unwrap().scope, StopScope::Halt);
    assert!(!rig.attempt(&mission_id, "amr"));
    assert_eq!(rig.answer(request), None);
    rig.commit_all();
    assert_eq!(rig.answer(request), Some(Ok(Accepted::changed(true))));
}

#[test]
fn a_stop_on_a_broken_or_stalled_disk_says_that_it_is_not_durable() {
    let mut rig = ControlRig::new();
    let failed = rig.send(Method::HaltRobot, amr());
    rig.fail_commits();
    let stalled = rig.send(Method::HaltRobot, json!({ "robot_id": "arm" }));
    rig.wait(2_000);
    for request in [failed, stalled] {
        assert_eq!(rig.answer(request).unwrap().unwrap().durable, Some(false));
    }
}

#[test]
fn a_start_acts_only_after_its_commit() {
    let mut rig = ControlRig::new();
    let request = rig.send(Method::RunMission, json!({ "mission": mission(&["amr"]) }));
    rig.fail_commits();
    assert_eq!((code(rig.answer(request)), rig.runs().len()), (Some(Storage), 0));
}

#[test]
fn a_halt_during_the_commit_of_a_start_wins() {
    let mut rig = ControlRig::new();
    let run = rig.send(Method::RunMission, json!({ "mission": mission(&["amr"]) }));
    rig.send(Method::HaltRobot, amr());
    rig.commit_all();
    assert_eq!((code(rig.answer(run)), rig.runs().len()), (Some(Stale), 0));

    rig.send(Method::ReleaseRobot, amr());
    rig.send(Method::HaltRobot, amr());
    rig.commit_one();
    rig.call("between", "amr");
    assert!(rig.verdict("between").unwrap().is_err());
    rig.commit_all();
    assert!(rig.stored.halts.contains_key("amr"));
}

#[test]
fn a_start_is_stale_after_any_stop_even_one_that_changed_nothing() {
    let mut rig = ControlRig::new();
    let target = json!({ "mission_id": rig.run(&["amr"]) });
    rig.command(Method::PauseMission, target.clone());
    let mut resume = target.clone();
    resume["seen"] = json!({ "stream": "run", "seq": rig.control.seq() });
    assert_eq!(
        rig.command(Method::PauseMission, target.clone()),
        Some(Ok(Accepted::changed(false)))
    );
    assert_eq!(code(rig.command(Method::ResumeMission, resume.clone())), Some(Stale));
    resume["seen"] = json!({ "stream": "an earlier run", "seq": 1_000 });
    assert_eq!(code(rig.command(Method::ResumeMission, resume)), Some(Stale));
    assert_eq!(code(rig.command(Method::ResumeMission, target)), None);
}

#[test]
fn a_late_start_expires_also_when_the_disk_made_it_late() {
    let mut rig = ControlRig::new();
    let slow = rig.send(Method::RunMission, json!({ "mission": mission(&["amr"]) }));
    rig.wait(5_001);
    let late = rig.command(
        Method::RunMission,
        json!({ "mission": mission(&["amr"]), "expires_at_uptime_ms": 5_000 }),
    );
    assert_eq!([code(rig.answer(slow)), code(late)], [Some(Expired); 2]);
    assert!(rig.runs().is_empty());
}

#[test]
fn a_repeat_gets_the_first_answer_and_does_nothing() {
    let mut rig = ControlRig::new();
    let params = json!({ "command_id": "once", "mission": mission(&["amr"]) });
    let (first, early) = (
        rig.send(Method::RunMission, params.clone()),
        rig.send(Method::RunMission, params.clone()),
    );
    rig.commit_all();
    let late = rig.command(Method::RunMission, params);
    assert!(late == rig.answer(first) && late == rig.answer(early));
    assert_eq!((rig.runs().len(), rig.count("command_logged")), (1, 1));
}

#[test]
fn a_watcher_is_refused_and_logged_and_cannot_spend_an_id() {
    let mut rig = ControlRig::new();
    for method in Method::ALL {
        let request =
            rig.send_as(rpc::Role::Watch, method, json!({ "command_id": "x", "robot_id": "amr" }));
        assert_eq!(code(rig.answer(request)), Some(Forbidden));
    }
    assert_eq!(rig.count("command_logged"), Method::ALL.len());
    assert_eq!(
        code(rig.command(Method::HaltRobot, json!({ "command_id": "x", "robot_id": "amr" }))),
        None
    );
}

#[test]
fn a_wrong_target_is_distinguished_from_one_that_has_ended() {
    let mut rig = ControlRig::new();
    let mission_id = rig.run(&["amr"]);
    let rerun = json!({ "mission": mission(&["amr"]), "rerun_of": mission_id });
    assert_eq!(code(rig.command(Method::RunMission, rerun.clone())), Some(Invalid));
    rig.finish(&mission_id, "ok");
    assert_eq!(code(rig.command(Method::RunMission, rerun)), None);
    assert_eq!(
        code(rig.command(Method::CancelMission, json!({ "mission_id": mission_id }))),
        Some(Finished)
    );
    assert_eq!(
        code(rig.command(Method::CancelMission, json!({ "mission_id": "mn_x" }))),
        Some(NotFound)
    );
    assert_eq!(code(rig.command(Method::HaltRobot, json!({ "robot_id": "amrr" }))), Some(NotFound));
}

#[test]
fn a_halt_of_one_robot_lets_an_uninterruptible_step_on_another_finish() {
    let mut rig = ControlRig::new();
    let mission_id = rig.run(&["arm", "amr"]);
    assert!(rig.attempt(&mission_id, "arm"));
    let aborts = |rig: &ControlRig| {
        rig.orders.iter().any(|order| matches!(order, Instruction::Token { abort_any: true, .. }))
    };
    rig.command(Method::HaltRobot, amr());
    assert!(!aborts(&rig) && !rig.attempt(&mission_id, "arm"));
    rig.command(Method::HaltRobot, json!({ "robot_id": "arm" }));
    assert!(aborts(&rig));
}

#[test]
fn work_that_cannot_be_attributed_is_refused_while_any_robot_is_halted() {
    let mut rig = ControlRig::new();
    rig.command(Method::HaltRobot, amr());
    rig.call("stranger", "forklift");
    rig.call("other", "arm");
    rig.commit_all();
    assert!(rig.verdict("stranger").unwrap().unwrap_err().contains("cannot be attributed"));
    assert_eq!(rig.verdict("other"), Some(Ok(None)));
}

#[test]
fn a_hold_that_the_source_never_left_is_shown_again() {
    let mut rig = ControlRig::new();
    let mission_id = rig.run(&["amr"]);
    let target = json!({ "mission_id": mission_id });
    rig.command(Method::PauseMission, target.clone());
    for _ in 0..2 {
        rig.transcribe(&mission_id, json!({ "status": "paused" }));
    }
    rig.command(Method::ResumeMission, target.clone());
    rig.command(Method::PauseMission, target);
    assert_eq!(rig.count("transcript"), 2);
}

#[test]
fn a_failed_sequence_alerts_once_and_is_retried_until_newer_work_starts() {
    let mut rig = ControlRig::new();
    let mission_id = rig.run(&["amr"]);
    rig.attempt(&mission_id, "amr");
    rig.finish(&mission_id, "error");
    for tries in 1..=3 {
        let stops = rig.stops();
        assert_eq!(stops.len(), tries);
        let results = vec![StopSent { robot_id: "amr".into(), ok: false, detail: None }];
        rig.report(SourceEvent::Stopped { stop_id: stops[0].stop_id, results });
        rig.wait(1_000);
    }
    assert_eq!((rig.count("stop_sent"), rig.count("notice")), (1, 1));
    let newer = rig.run(&["amr"]);
    rig.attempt(&newer, "amr");
    assert_eq!(rig.control.deadline_mono_ms(), None);
}

#[test]
fn a_restart_keeps_halts_and_says_what_may_still_be_moving() {
    let mut rig = ControlRig::new();
    rig.command(Method::HaltRobot, amr());
    let moving = Robot {
        robot_id: "arm".into(),
        motion: vec!["/arm/pick".into()],
        link: Some(RobotLink::Up),
        ..Robot::default()
    };
    let mut again = ControlRig::recovering(
        rig.stored,
        Recovered { robots: vec![moving], ..Recovered::default() },
    );
    assert_eq!(
        code(again.command(Method::RunMission, json!({ "mission": mission(&["amr"]) }))),
        Some(Halted)
    );
    assert!(again.events.iter().any(|event| event.json.text().contains("arm may still be moving")));
    assert!(!again.events.iter().any(|event| event.json.text().contains(r#""link""#)));
}

#[test]
fn a_start_is_stale_after_a_further_stop_through_another_runner_of_the_name() {
    let mut rig = ControlRig::new();
    rig.report(SourceEvent::Budget { objective: "work".into(), max_rounds: 5 });
    rig.command(Method::HaltRobot, amr());
    let objective_id = rig.objective().id;
    rig.command(Method::PauseObjective, json!({ "objective_id": objective_id }));
    let seen = json!({ "stream": "run", "seq": rig.control.seq() });

    let halted = ledger::StoredHalt { halt: Halt::default(), command_id: "again".into() };
    let change = objective::ObjectiveChange::Block(Block {
        code: BlockCode::External,
        message: "cancelled".into(),
    });
    for write in [
        LedgerWrite::Halt { robot_id: "amr".into(), halted },
        LedgerWrite::Change { objective_id: objective_id.clone(), change },
    ] {
        let rows = rig.stored.plan(&write, 0).unwrap();
        rows.iter().for_each(|row| rig.stored.put(row.clone()));
        rig.handle(ControlInput::Stored { rows, through: 0 });
    }
    let start = json!({ "robot_id": "amr", "objective_id": objective_id, "seen": seen });
    let starts = [Method::ReleaseRobot, Method::ResumeObjective];
    assert_eq!(starts.map(|method| code(rig.command(method, start.clone()))), [Some(Stale); 2]);
}

#[test]
fn a_refusal_stays_small_whatever_it_quotes() {
    let mut rig = ControlRig::new();
    let (long, mission) = ("x".repeat(1 << 20), mission(&["amr"]));
    let until = format!("{{{{{long}.outputs.found}}}}");
    let params = json!({ "mission": mission, "rerun_of": long, "until": until, "objective": "o", "max_rounds": 1 });
    for method in [Method::RunMission, Method::CreateObjective] {
        let refusal = rig.command(method, params.clone()).unwrap().unwrap_err();
        assert!(refusal.message.len() < 100 && refusal.message.contains("over the limit"));
    }
}

#[test]
fn a_pause_that_had_no_robot_to_halt_does_not_claim_a_halt() {
    let mut rig = ControlRig::new();
    rig.report(SourceEvent::Robots(Vec::new()));
    let mission_id = rig.run(&["amr"]);
    rig.command(Method::PauseMission, json!({ "mission_id": mission_id }));
    rig.finish(&mission_id, "ok");
    let notice = rig.events.last().unwrap().json.text();
    assert!(notice.contains("has no robot to halt"), "{notice}");
}

#[test]
fn the_newest_stop_of_a_target_decides_when_it_is_forgotten() {
    let mut rig = ControlRig::new();
    rig.command(Method::HaltRobot, amr());
    (1..MAX_REMEMBERED)
        .for_each(|n| rig.control.invalidate_starts(TargetKind::Mission, &n.to_string()));
    let seen = json!({ "stream": "run", "seq": rig.control.seq() });
    rig.command(Method::HaltRobot, amr());
    rig.command(Method::HaltRobot, json!({ "robot_id": "arm" }));
    let release = rig.command(Method::ReleaseRobot, json!({ "robot_id": "amr", "seen": seen }));
    assert_eq!(code(release), Some(Stale));
}

#[test]
fn an_agent_cannot_shed_a_pause_by_quitting() {
    let mut rig = ControlRig::new();
    let started = json!({ "mission_id": "m", "mission": mission(&["amr"]) });
    let started = Json::of(&started).read().unwrap();
    rig.report(SourceEvent::MissionStarted { started, call_id: None });
    let operators_own = rig.run(&["arm"]);
    for mission_id in ["m", &operators_own] {
        rig.command(Method::PauseMission, json!({ "mission_id": mission_id }));
    }
    rig.handle(ControlInput::Exit { reason: "the agent quit".into() });
    rig.commit_all();
    assert_eq!(Vec::from_iter(rig.stored.halts.keys()), ["amr"]);
}
