//! Rebuilds halts and objectives from the journals when the ledger has lost them. No I/O.

use std::collections::{BTreeMap, HashSet};

use crate::{
    control::{
        Unlocking,
        ledger::{FLEET, Ledger, LedgerRow, LedgerWrite, StoredHalt, StoredObjective},
    },
    protocol::{Body, Event, Halt, ObjectiveUpdated, Robot, new_id},
};

/// Returns the writes that restore lost halts. A release leaves a row in the ledger, so a
/// journalled halt that has no row at all must have been lost.
pub fn halts(
    ledger: &Ledger,
    rows: &[LedgerRow],
    robots: &[Robot],
    earlier: &[Event],
) -> Vec<LedgerWrite> {
    let keys = HashSet::<String>::from_iter(rows.iter().map(LedgerRow::key));
    let fleet = earlier.iter().rev().find_map(|event| match &event.body {
        Body::RunnerUpdated(runner) => Some(runner.fleet_halt.as_ref()),
        _ => None,
    });
    // A robot that was halted with the fleet has no row of its own.
    let with_fleet = |halt: &Halt| {
        Some(halt) == fleet.flatten() || ledger.fleet_halt().is_some_and(|it| it.halt == *halt)
    };
    let own = robots.iter().filter_map(|robot| {
        Some((&*robot.robot_id, robot.halted.as_ref().filter(|it| !with_fleet(it))?))
    });
    let journalled = own.chain(fleet.flatten().map(|halt| (FLEET, halt)));
    let lost = journalled.filter(|(id, _)| !keys.contains(&LedgerRow::robot_key(id)));
    let command_id = new_id("cmd");
    let write = |(id, halt): (&str, &Halt)| LedgerWrite::Halt {
        robot_id: id.into(),
        halted: StoredHalt { halt: halt.clone(), command_id: command_id.clone() },
    };
    // A fleet halt is journalled after each robot's, so a robot that is free was released later.
    let is_fleet_lost = fleet.flatten().is_some() && !keys.contains(&LedgerRow::robot_key(FLEET));
    let released = robots.iter().filter(|robot| {
        is_fleet_lost && robot.halted.is_none() && !ledger.halts.contains_key(&robot.robot_id)
    });
    let release = |robot: &Robot| LedgerWrite::Release {
        robot_id: robot.robot_id.clone(),
        seen: vec![command_id.clone()],
        unlocking: Unlocking::All,
    };
    lost.map(write).chain(released.map(release)).collect()
}

/// Returns the writes that restore spent rounds, and the agent's budget if the ledger has none. A
/// lost objective that has a mission is not restored, so that it cannot start anything.
pub fn objectives(ledger: &Ledger, mut journalled: Vec<ObjectiveUpdated>) -> Vec<LedgerWrite> {
    journalled.sort_by_key(|it| {
        (it.replaced_by.is_some(), it.objective.rounds_started, it.objective.revision)
    });
    let newest =
        BTreeMap::from_iter(journalled.into_iter().map(|it| (it.objective.id.clone(), it)));
    let (mut restored, mut budgets) = (Vec::new(), Vec::new());
    for ObjectiveUpdated { objective: record, agent_budget, replaced_by, .. } in
        newest.into_values()
    {
        match ledger.objectives.get(&record.id) {
            Some(held)
                if held.record.rounds_started < record.rounds_started
                    || held.replaced_by.is_none() && replaced_by.is_some() =>
            {
                let work = held.work.clone();
                restored.push(StoredObjective { record, replaced_by, work });
            }
            None if agent_budget && replaced_by.is_none() => {
                budgets.push(StoredObjective { record, replaced_by, work: None })
            }
            _ => {}
        }
    }
    let is_replaced = |budget: &StoredObjective| {
        restored.iter().any(|it| it.record.id == budget.record.id && !it.is_current_budget())
    };
    if ledger.budget().is_none_or(is_replaced) {
        restored.extend(budgets.into_iter().max_by_key(|budget| budget.record.updated_at));
    }
    restored.into_iter().map(|entry| LedgerWrite::Restore(entry.into())).collect()
}
