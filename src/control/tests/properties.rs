//! Whatever the order of commands, calls, attempts and commits, the rules hold.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;

use super::*;

const ROBOTS: [&str; 2] = ["amr", "arm"];

/// What the source has been instructed so far. Each new instruction is checked against this.
#[derive(Default)]
struct SourceView {
    read: usize,
    restrictions: Restrictions,
    tokens: HashMap<String, ControlToken>,
    rounds: HashSet<(String, u64)>,
}

fn play(rig: &mut ControlRig, (kind, pick): (u8, usize), step: usize) {
    let robot = ROBOTS[pick % 2];
    let runs = rig.runs();
    let mission_id = runs.iter().rev().nth(pick % 3).cloned().unwrap_or_else(|| "none".into());
    let objective_id =
        rig.stored.objectives.keys().nth(pick % 2).cloned().unwrap_or_else(|| "none".into());
    let target =
        json!({ "robot_id": robot, "mission_id": mission_id, "objective_id": objective_id });
    match kind {
        0 => _ = rig.send(Method::RunMission, json!({ "mission": mission(&[robot]) })),
        1 => _ = rig.send(Method::CreateObjective, json!({ "objective": "o", "max_rounds": 2, "mission": (pick > 2).then(|| mission(&[robot])) })),
        2..=9 | 22 | 23 => {
            let on_a_target = Method::ALL.into_iter().filter(|method| !matches!(method, Method::RunMission | Method::CreateObjective));
            rig.send(on_a_target.cycle().nth(usize::from(kind) % 22).unwrap(), target);
        }
        10 => _ = rig.send(Method::ReleaseRobot, target),
        11 => rig.finish(&mission_id, ["ok", "error"][pick % 2]),
        12 | 13 => rig.call(&format!("{robot}/{step}"), robot),
        14 => (0..step).for_each(|earlier| rig.report(SourceEvent::CallEnded { call_id: format!("{robot}/{earlier}"), outcome: None })),
        15 => rig.wait(300),
        16 => rig.commit_all(),
        _ => rig.commit_one(),
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(300))]

    #[test]
    fn nothing_moves_against_a_stop_or_past_a_budget(moves in prop::collection::vec((0_u8..24, 0_usize..6), 1..120)) {
        let (mut rig, mut source) = (ControlRig::new(), SourceView::default());
        for (step, &each) in moves.iter().enumerate() {
            play(&mut rig, each, step);
            for order in &rig.orders[source.read..] {
                match order {
                    Instruction::Restrict(change) => source.restrictions.apply(change.clone()),
                    Instruction::Token { mission_id, token, .. } => {
                        let before = source.tokens.insert(mission_id.clone(), token.clone());
                        prop_assert!(token.cancelled || !before.is_some_and(|token| token.cancelled), "a cancel was undone");
                    }
                    Instruction::Run { mission, .. } => {
                        prop_assert!(mission.planned_robots().flatten().all(|robot| !source.restrictions.halted.contains(&robot.to_string())));
                    }
                    Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict: Verdict::Admit(round) } => {
                        prop_assert!(!source.restrictions.halted.iter().any(|robot| call_id.starts_with(robot)));
                        if let Some(Round { objective_id, number }) = round {
                            prop_assert!(rig.stored.objectives[objective_id].record.rounds_started >= *number);
                            prop_assert!(source.rounds.insert((objective_id.clone(), *number)), "a round ran twice");
                        }
                    }
                    _ => {}
                }
            }
            source.read = rig.orders.len();
            if let Some(mission_id) = rig.runs().last().filter(|_| step % 3 == 0) {
                let stopped = source.tokens.get(mission_id).is_some_and(|token| token.cancelled || token.paused);
                let admitted = rig.attempt(mission_id, "amr");
                prop_assert!(!(admitted && (stopped || source.restrictions.halted.iter().any(|robot| robot == "amr"))));
            }
        }

        rig.commit_all();
        // The answer to a halt of the fleet waits a moment for its stop sequence.
        rig.wait(500);
        rig.commit_all();
        let mut spent: HashMap<&str, u64> = HashMap::new();
        for event in &rig.events {
            if let Body::ObjectiveUpdated(ObjectiveUpdated { objective, .. }) = &event.body {
                let before = spent.insert(&objective.id, objective.rounds_started).unwrap_or(0);
                prop_assert!((before..=objective.max_rounds).contains(&objective.rounds_started));
            }
        }
        prop_assert_eq!(rig.answers.len() as u64, rig.last_request);
        prop_assert_eq!(rig.count("command_logged") as u64, rig.last_request);
        prop_assert_eq!(&rig.control.ledger.halts, &rig.stored.halts);
        for (id, entry) in &rig.stored.objectives {
            prop_assert_eq!(rig.control.ledger.objectives[id].record.phase, entry.record.phase);
        }
    }
}
