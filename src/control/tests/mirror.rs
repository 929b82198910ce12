//! Commands on another system's objectives pass the same rules, and then go to the source.

use super::*;
use crate::control::{mirror, objective::ObjectiveChange};

fn mirroring() -> Bench {
    let mut bench = Bench::new();
    bench.control.identity.profile.mirrors = true;
    show(&mut bench, 4, "paused");
    bench
}

fn show(bench: &mut Bench, revision: u64, phase: &str) {
    let objective = json!({ "id": "o", "revision": revision, "phase": phase, "maxRounds": 5, "roundsStarted": 1 });
    let body = Body::ObjectiveUpdated(Json::of(&json!({ "objective": objective })).read().unwrap());
    bench.report(SourceEvent::Mirror(mirror::MirrorEvent::Records(vec![(-7, body)])));
}

fn changes(bench: &Bench) -> Vec<(u64, ObjectiveChange)> {
    let changes = bench.orders.iter().filter_map(|order| match order {
        Instruction::Mirror(mirror::MirrorInstruction::Change { ticket, change, .. }) => {
            Some((*ticket, change.clone()))
        }
        _ => None,
    });
    changes.collect()
}

#[test]
fn records_keep_their_time_and_are_acknowledged_once_on_disk() {
    let mut bench = mirroring();
    let saved = Instruction::Mirror(mirror::MirrorInstruction::Saved);
    assert!(bench.events.last().unwrap().at == -7 && !bench.orders.contains(&saved));
    bench.commit_all();
    assert!(bench.orders.contains(&saved));
}

#[test]
fn a_repeated_stop_reaches_the_store_once_and_is_answered_by_it() {
    let mut bench = mirroring();
    let params = json!({ "objective_id": "o", "command_id": "same" });
    let watcher = bench.send_as(rpc::Role::Watch, Method::PauseObjective, params.clone());
    assert_eq!(code(bench.answer(watcher)), Some(RefusalCode::Forbidden));
    let requests = [(); 2].map(|()| bench.send(Method::PauseObjective, params.clone()));
    let [(ticket, ObjectiveChange::Pause)] = changes(&bench)[..] else {
        panic!("{:?}", bench.orders)
    };
    bench.commit_all();
    assert_eq!(bench.answer(requests[0]), None);
    bench.report(SourceEvent::Mirror(mirror::MirrorEvent::Changed { ticket, outcome: Ok(true) }));
    bench.commit_all();
    assert_eq!(requests.map(|id| bench.answer(id).unwrap().unwrap().changed), [true, true]);
    assert_eq!(bench.count("command_logged"), 2);
}

#[test]
fn a_resume_names_the_revision_shown_and_never_overrules_a_later_stop() {
    let (mut bench, target) = (mirroring(), json!({ "objective_id": "o" }));
    let overtaken = bench.send(Method::ResumeObjective, target.clone());
    bench.send(Method::PauseObjective, target.clone());
    bench.commit_all();
    assert_eq!(code(bench.answer(overtaken)), Some(RefusalCode::Stale));

    let looked =
        json!({ "objective_id": "o", "seen": { "stream": "run", "seq": bench.control.seq() } });
    show(&mut bench, 5, "blocked");
    assert_eq!(code(bench.command(Method::ResumeObjective, looked)), Some(RefusalCode::Stale));
    let late = bench.send(Method::ResumeObjective, target.clone());
    bench.wait(6_000);
    bench.commit_all();
    assert_eq!(code(bench.answer(late)), Some(RefusalCode::Expired));
    assert_eq!(changes(&bench).len(), 1);

    bench.command(Method::ResumeObjective, target);
    assert_eq!(
        changes(&bench)[1].1,
        ObjectiveChange::Resume { expected_revision: 5, max_rounds: None }
    );
}
