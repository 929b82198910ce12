//! Objectives: their rounds, budgets, pauses and restarts.

use super::*;
use crate::control::objective::{self, Denied, ObjectiveChange};

fn pursue(rig: &mut ControlRig, max_rounds: u64, until: Option<&str>) -> Value {
    let params = json!({ "objective": "fetch", "max_rounds": max_rounds, "mission": mission(&["amr"]), "until": until });
    json!({ "objective_id": rig.command(Method::CreateObjective, params).unwrap().unwrap().objective_id })
}

fn next_round(rig: &mut ControlRig) -> Option<String> {
    let before = rig.runs().len();
    rig.wait(1_000);
    rig.commit_all();
    rig.runs().get(before).cloned()
}

fn block(rig: &ControlRig) -> Option<BlockCode> {
    rig.objective().blocked_reason.map(|block| block.code)
}

#[test]
fn a_round_is_on_disk_before_it_runs() {
    let mut rig = ControlRig::new();
    pursue(&mut rig, 2, None);
    rig.wait(0);
    assert!(rig.runs().is_empty());
    rig.commit_one();
    assert_eq!(rig.stored.objectives.values().next().unwrap().record.rounds_started, 1);
    assert_eq!(rig.runs().len(), 1);
}

#[test]
fn the_budget_blocks_when_the_last_round_ends_and_only_a_raise_lifts_it() {
    let mut rig = ControlRig::new();
    let mut target = pursue(&mut rig, 2, None);
    for _ in 0..2 {
        let round = next_round(&mut rig).unwrap();
        assert_eq!(rig.objective().phase, Phase::Active);
        rig.finish(&round, "error");
    }
    assert_eq!((next_round(&mut rig), block(&rig)), (None, Some(BlockCode::RoundCap)));
    assert_eq!(
        code(rig.command(Method::ResumeObjective, target.clone())),
        Some(RefusalCode::Invalid)
    );
    target["max_rounds"] = json!(3);
    rig.command(Method::ResumeObjective, target.clone());
    let last = next_round(&mut rig).unwrap();
    rig.finish(&last, "ok");
    assert_eq!((rig.objective().phase, rig.objective().rounds_started), (Phase::Complete, 3));
    for method in [Method::ResumeObjective, Method::PauseObjective, Method::CancelObjective] {
        assert_eq!(code(rig.command(method, target.clone())), Some(RefusalCode::Finished));
    }
}

#[test]
fn a_pause_keeps_the_outcome_of_the_round_in_flight() {
    let mut rig = ControlRig::new();
    let target = pursue(&mut rig, 5, None);
    let round = next_round(&mut rig).unwrap();
    rig.command(Method::PauseObjective, target);
    assert!(rig.attempt(&round, "amr"));
    rig.finish(&round, "ok");
    assert_eq!(rig.objective().phase, Phase::Complete);
}

#[test]
fn until_decides_and_stopping_short_ends_what_the_rounds_left_active() {
    let mut rig = ControlRig::new();
    let target = pursue(&mut rig, 5, Some("{{s0.outputs.found}}"));
    let play = |rig: &mut ControlRig, found| {
        let round = next_round(rig).unwrap();
        rig.attempt(&round, "amr");
        rig.transcribe(
            &round,
            json!({ "id": "s0", "status": "ok", "outputs": { "found": found } }),
        );
        rig.finish(&round, "ok");
        round
    };
    let first = play(&mut rig, 0);
    assert!(rig.stops().is_empty());
    rig.command(Method::PauseObjective, target.clone());
    assert_eq!(rig.stops()[0].scope, StopScope::Missions(vec![first]));
    rig.command(Method::ResumeObjective, target);
    play(&mut rig, 1);
    assert_eq!(rig.objective().phase, Phase::Complete);
}

#[test]
fn a_cancel_blocks_as_external_and_a_lost_mission_as_runner_failed() {
    let mut rig = ControlRig::new();
    let target = pursue(&mut rig, 5, None);
    let round = next_round(&mut rig).unwrap();
    rig.command(Method::CancelObjective, target.clone());
    assert!(!rig.attempt(&round, "amr"));
    rig.finish(&round, "cancelled");
    assert_eq!(block(&rig), Some(BlockCode::External));

    rig.command(Method::ResumeObjective, target);
    let mission_id = next_round(&mut rig).unwrap();
    rig.report(SourceEvent::Lost(MissionLost { mission_id, reason: "threw".into() }));
    assert_eq!(block(&rig), Some(BlockCode::RunnerFailed));
}

#[test]
fn a_restart_leaves_the_round_spent_and_the_objective_paused() {
    let mut rig = ControlRig::new();
    pursue(&mut rig, 5, None);
    let round = next_round(&mut rig).unwrap();
    let mut again = ControlRig::recovering(
        rig.stored,
        Recovered { unfinished_missions: vec![round], ..Recovered::default() },
    );
    assert_eq!((next_round(&mut again), again.count("mission_lost")), (None, 1));
    assert_eq!((again.objective().phase, again.objective().rounds_started), (Phase::Paused, 1));
}

#[test]
fn a_stop_during_the_debit_spends_the_round_and_dispatches_nothing() {
    let mut rig = ControlRig::new();
    rig.report(SourceEvent::Budget { objective: "work".into(), max_rounds: 5 });
    rig.commit_all();
    rig.call("call", "amr");
    rig.command(Method::PauseObjective, json!({ "objective_id": rig.objective().id }));
    assert!(rig.verdict("call").unwrap().unwrap_err().contains("paused"));
    assert_eq!(rig.objective().rounds_started, 1);
}

#[test]
fn a_broken_disk_refuses_rounds_but_not_an_agent_without_a_budget() {
    let mut rig = ControlRig::new();
    rig.call("free", "amr");
    rig.fail_commits();
    assert_eq!(rig.verdict("free"), Some(Ok(None)));
    rig.report(SourceEvent::Budget { objective: "work".into(), max_rounds: 5 });
    rig.fail_commits();
    rig.call("budgeted", "amr");
    rig.commit_all();
    assert!(rig.verdict("budgeted").unwrap().unwrap_err().contains("could not be recorded"));
}

#[test]
fn a_resume_of_an_old_revision_is_a_typed_error() {
    let mut rig = ControlRig::new();
    pursue(&mut rig, 5, None);
    let record = rig.objective();
    let stale = objective::apply(
        &record,
        &ObjectiveChange::Resume { expected_revision: 0, max_rounds: None },
        0,
    );
    assert_eq!(
        stale,
        Err(Denied::Stale { id: record.id, expected_revision: 0, actual_revision: 1 })
    );
}
