use super::*;
use crate::control::objective::{self, Denied, ObjectiveChange};

fn pursue(bench: &mut Bench, max_rounds: u64, until: Option<&str>) -> Value {
    let params = json!({ "objective": "fetch", "max_rounds": max_rounds, "mission": mission(&["amr"]), "until": until });
    json!({ "objective_id": bench.command(Method::CreateObjective, params).unwrap().unwrap().objective_id })
}

fn next_round(bench: &mut Bench) -> Option<String> {
    let before = bench.runs().len();
    bench.wait(1_000);
    bench.commit_all();
    bench.runs().get(before).cloned()
}

fn block(bench: &Bench) -> Option<BlockCode> {
    bench.objective().blocked_reason.map(|block| block.code)
}

#[test]
fn a_round_is_on_disk_before_it_runs() {
    let mut bench = Bench::new();
    pursue(&mut bench, 2, None);
    bench.wait(0);
    assert!(bench.runs().is_empty());
    bench.commit_one();
    assert_eq!(bench.stored.objectives.values().next().unwrap().record.rounds_started, 1);
    assert_eq!(bench.runs().len(), 1);
}

#[test]
fn the_cap_blocks_when_the_last_round_settles_and_only_a_raise_lifts_it() {
    let mut bench = Bench::new();
    let mut target = pursue(&mut bench, 2, None);
    for _ in 0..2 {
        let round = next_round(&mut bench).unwrap();
        assert_eq!(bench.objective().phase, Phase::Active);
        bench.finish(&round, "error");
    }
    assert_eq!((next_round(&mut bench), block(&bench)), (None, Some(BlockCode::RoundCap)));
    assert_eq!(
        code(bench.command(Method::ResumeObjective, target.clone())),
        Some(RefusalCode::Invalid)
    );
    target["max_rounds"] = json!(3);
    bench.command(Method::ResumeObjective, target.clone());
    let last = next_round(&mut bench).unwrap();
    bench.finish(&last, "ok");
    assert_eq!((bench.objective().phase, bench.objective().rounds_started), (Phase::Complete, 3));
    for method in [Method::ResumeObjective, Method::PauseObjective, Method::CancelObjective] {
        assert_eq!(code(bench.command(method, target.clone())), Some(RefusalCode::Finished));
    }
}

#[test]
fn a_pause_keeps_the_verdict_of_the_round_in_flight() {
    let mut bench = Bench::new();
    let target = pursue(&mut bench, 5, None);
    let round = next_round(&mut bench).unwrap();
    bench.command(Method::PauseObjective, target);
    assert!(bench.attempt(&round, "amr"));
    bench.finish(&round, "ok");
    assert_eq!(bench.objective().phase, Phase::Complete);
}

#[test]
fn until_decides_and_stopping_short_ends_what_the_rounds_left_standing() {
    let mut bench = Bench::new();
    let target = pursue(&mut bench, 5, Some("{{s0.outputs.found}}"));
    let play = |bench: &mut Bench, found| {
        let round = next_round(bench).unwrap();
        bench.attempt(&round, "amr");
        bench.transcribe(
            &round,
            json!({ "id": "s0", "status": "ok", "outputs": { "found": found } }),
        );
        bench.finish(&round, "ok");
        round
    };
    let first = play(&mut bench, 0);
    assert!(bench.stops().is_empty());
    bench.command(Method::PauseObjective, target.clone());
    assert_eq!(bench.stops()[0].scope, StopScope::Missions(vec![first]));
    bench.command(Method::ResumeObjective, target);
    play(&mut bench, 1);
    assert_eq!(bench.objective().phase, Phase::Complete);
}

#[test]
fn a_cancel_blocks_as_external_and_a_lost_mission_as_runner_failed() {
    let mut bench = Bench::new();
    let target = pursue(&mut bench, 5, None);
    let round = next_round(&mut bench).unwrap();
    bench.command(Method::CancelObjective, target.clone());
    assert!(!bench.attempt(&round, "amr"));
    bench.finish(&round, "cancelled");
    assert_eq!(block(&bench), Some(BlockCode::External));

    bench.command(Method::ResumeObjective, target);
    let mission_id = next_round(&mut bench).unwrap();
    bench.report(SourceEvent::Lost(MissionLost { mission_id, reason: "threw".into() }));
    assert_eq!(block(&bench), Some(BlockCode::RunnerFailed));
}

#[test]
fn a_restart_leaves_the_round_spent_and_the_objective_paused() {
    let mut bench = Bench::new();
    pursue(&mut bench, 5, None);
    let round = next_round(&mut bench).unwrap();
    let mut again = Bench::recovering(
        bench.stored,
        Recovered { unfinished_missions: vec![round], ..Recovered::default() },
    );
    assert_eq!((next_round(&mut again), again.count("mission_lost")), (None, 1));
    assert_eq!((again.objective().phase, again.objective().rounds_started), (Phase::Paused, 1));
}

#[test]
fn a_stop_during_the_debit_spends_the_round_and_dispatches_nothing() {
    let mut bench = Bench::new();
    bench.report(SourceEvent::Budget { objective: "work".into(), max_rounds: 5 });
    bench.commit_all();
    bench.call("call", "amr");
    bench.command(Method::PauseObjective, json!({ "objective_id": bench.objective().id }));
    assert!(bench.verdict("call").unwrap().unwrap_err().contains("paused"));
    assert_eq!(bench.objective().rounds_started, 1);
}

#[test]
fn a_broken_disk_refuses_rounds_but_not_an_agent_without_a_budget() {
    let mut bench = Bench::new();
    bench.call("free", "amr");
    bench.fail_commits();
    assert_eq!(bench.verdict("free"), Some(Ok(None)));
    bench.report(SourceEvent::Budget { objective: "work".into(), max_rounds: 5 });
    bench.fail_commits();
    bench.call("budgeted", "amr");
    bench.commit_all();
    assert!(bench.verdict("budgeted").unwrap().unwrap_err().contains("could not be recorded"));
}

#[test]
fn a_resume_of_an_old_revision_is_a_typed_error() {
    let mut bench = Bench::new();
    pursue(&mut bench, 5, None);
    let record = bench.objective();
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
