//! Commands on another system's objectives pass the same rules, and then go to the source.

use super::*;
use crate::control::{mirror, objective::ObjectiveChange};

fn mirroring() -> ControlRig {
    let mut rig = ControlRig::new();
    rig.control.identity.profile.mirrors = true;
    show(&mut rig, 4, "paused");
    rig
}

fn show(rig: &mut ControlRig, revision: u64, phase: &str) {
    let objective = json!({ "id": "o", "revision": revision, "phase": phase, "maxRounds": 5, "roundsStarted": 1 });
    let body = Body::ObjectiveUpdated(Json::of(&json!({ "objective": objective })).read().unwrap());
    rig.report(SourceEvent::Mirror(mirror::MirrorEvent::Records(vec![(-7, body)])));
}

fn changes(rig: &ControlRig) -> Vec<(u64, ObjectiveChange)> {
    let changes = rig.orders.iter().filter_map(|order| match order {
        Instruction::Mirror(mirror::MirrorInstruction::Change { ticket, change, .. }) => {
            Some((*ticket, change.clone()))
        }
        _ => None,
    });
    changes.collect()
}

#[test]
fn records_keep_their_time_and_are_acknowledged_once_on_disk() {
    let mut rig = mirroring();
    let saved = Instruction::Mirror(mirror::MirrorInstruction::Saved);
    assert!(rig.events.last().unwrap().at == -7 && !rig.orders.contains(&saved));
    rig.commit_all();
    assert!(rig.orders.contains(&saved));
}

#[test]
fn a_repeated_stop_reaches_the_store_once_and_is_answered_by_it() {
    let mut rig = mirroring();
    let params = json!({ "objective_id": "o", "command_id": "same" });
    let watcher = rig.send_as(rpc::Role::Watch, Method::PauseObjective, params.clone());
    assert_eq!(code(rig.answer(watcher)), Some(RefusalCode::Forbidden));
    let requests = [(); 2].map(|()| rig.send(Method::PauseObjective, params.clone()));
    let [(ticket, ObjectiveChange::Pause)] = changes(&rig)[..] else { panic!("{:?}", rig.orders) };
    rig.commit_all();
    assert_eq!(rig.answer(requests[0]), None);
    rig.report(SourceEvent::Mirror(mirror::MirrorEvent::Changed { ticket, outcome: Ok(true) }));
    rig.commit_all();
    assert_eq!(requests.map(|id| rig.answer(id).unwrap().unwrap().changed), [true, true]);
    assert_eq!(rig.count("command_logged"), 2);
}

#[test]
fn a_resume_names_the_revision_shown_and_never_overrules_a_later_stop() {
    let (mut rig, target) = (mirroring(), json!({ "objective_id": "o" }));
    let overtaken = rig.send(Method::ResumeObjective, target.clone());
    rig.send(Method::PauseObjective, target.clone());
    rig.commit_all();
    assert_eq!(code(rig.answer(overtaken)), Some(RefusalCode::Stale));

    let looked =
        json!({ "objective_id": "o", "seen": { "stream": "run", "seq": rig.control.seq() } });
    show(&mut rig, 5, "blocked");
    assert_eq!(code(rig.command(Method::ResumeObjective, looked)), Some(RefusalCode::Stale));
    let late = rig.send(Method::ResumeObjective, target.clone());
    rig.wait(6_000);
    rig.commit_all();
    assert_eq!(code(rig.answer(late)), Some(RefusalCode::Expired));
    assert_eq!(changes(&rig).len(), 1);

    rig.command(Method::ResumeObjective, target);
    assert_eq!(
        changes(&rig)[1].1,
        ObjectiveChange::Resume { expected_revision: 5, max_rounds: None }
    );
}
