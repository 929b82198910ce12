//! The ledger holds halts and objectives. It outlives a runner, and runners of one name share it.
//!
//! The store applies each write to the shared ledger in a transaction. `Control` keeps a copy in
//! memory and applies stops to that copy at once, so that a slow disk never delays a stop.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    CommitResult,
    lockout::{self, Unlocking},
    objective::{self, ObjectiveChange},
};
use crate::protocol::{
    Block, BlockCode, Halt, Millis, Mission, Objective, Phase, Refusal, RefusalCode, Turn,
};

/// Older closed objectives are dropped from the ledger. Their events stay in the journal.
const MAX_CLOSED_OBJECTIVES: usize = 200;
const MAX_OBJECTIVES: usize = 1_200;

/// A halt of the whole fleet is stored as a halt of this robot id, which no real robot has. That
/// lets an older runner with the same name still read the ledger.
pub const FLEET: &str = "";

/// A row as it is stored. A change that an older runner could not read needs a new format version.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LedgerRow {
    Robot {
        robot_id: String,
        halted: Option<StoredHalt>,
        /// The `command_id` of the fleet's halt that this robot was released from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        released_from: Option<String>,
    },
    Objective(Box<StoredObjective>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredHalt {
    pub halt: Halt,
    /// The id of the newest halt command, even one that changed nothing. A release must match it.
    pub command_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredObjective {
    pub record: Objective,
    /// The mission that each round runs, or `None` if this is an attached agent's budget.
    #[serde(rename = "pursuit")]
    pub work: Option<ObjectiveMission>,
    pub replaced_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectiveMission {
    /// Only the runner with this name runs the objective's rounds.
    pub runner: String,
    pub by: String,
    pub mission: Mission,
    pub until: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LedgerWrite {
    /// Halts one robot, or the whole fleet if the id is [`FLEET`].
    Halt { robot_id: String, halted: StoredHalt },
    /// `seen` is what [`Ledger::halt_ids`] returned when the release arrived.
    Release { robot_id: String, seen: Vec<String>, unlocking: Unlocking },
    /// `seen` holds every halt that was in force when the release arrived. Locked ones stay.
    ReleaseFleet { seen: BTreeMap<String, StoredHalt> },
    /// Puts back an objective that the ledger has lost and the journal still has.
    Restore(Box<StoredObjective>),
    /// An agent's new budget replaces its old one. With `unless_budgeted` the old one is kept.
    Create { entry: Box<StoredObjective>, unless_budgeted: bool },
    /// Changes an objective's record.
    Change { objective_id: String, change: ObjectiveChange },
    /// Spends a round of the agent's current budget, if it has one.
    DebitAgent(Turn),
}

impl LedgerWrite {
    /// Whether this write was applied in memory first. If so, the store retries until it succeeds.
    pub fn is_in_effect(&self) -> bool {
        match self {
            Self::Halt { .. } => true,
            Self::Change { change, .. } => {
                !matches!(change, ObjectiveChange::Debit(_) | ObjectiveChange::Resume { .. })
            }
            _ => false,
        }
    }
}

impl LedgerRow {
    pub fn robot(robot_id: &str, halted: Option<StoredHalt>) -> Self {
        Self::Robot { robot_id: robot_id.into(), halted, released_from: None }
    }

    pub fn key(&self) -> String {
        match self {
            Self::Robot { robot_id, .. } => Self::robot_key(robot_id),
            Self::Objective(entry) => Self::objective_key(&entry.record.id),
        }
    }

    pub fn robot_key(id: &str) -> String {
        format!("robot/{id}")
    }

    pub fn objective_key(id: &str) -> String {
        format!("objective/{id}")
    }
}

impl StoredObjective {
    pub fn is_current_budget(&self) -> bool {
        self.work.is_none() && self.replaced_by.is_none()
    }

    pub fn is_cancelled(&self) -> bool {
        let block = self.record.blocked_reason.as_ref();
        self.replaced_by.is_none() && block.is_some_and(|block| block.code == BlockCode::External)
    }

    fn is_closed(&self) -> bool {
        !self.is_current_budget()
            && (self.record.phase == Phase::Complete
                || self.is_cancelled()
                || self.replaced_by.is_some())
    }

    fn changed(&self, change: &ObjectiveChange, now: Millis) -> Result<Box<Self>, Refusal> {
        if let Some(newer) = &self.replaced_by {
            return Err(
                RefusalCode::Finished.because(format!("the budget {newer} has replaced it"))
            );
        }
        Ok(Box::new(Self { record: objective::apply(&self.record, change, now)?, ..self.clone() }))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// The key is a robot's id, or [`FLEET`].
    pub halts: BTreeMap<String, StoredHalt>,
    /// For each robot that was released by itself, the id of the fleet's halt at that time.
    released_from: BTreeMap<String, String>,
    pub objectives: BTreeMap<String, StoredObjective>,
}

impl Ledger {
    pub fn fleet_halt(&self) -> Option<&StoredHalt> {
        self.halts.get(FLEET)
    }

    /// Returns the robot's own halt, or else the fleet's halt unless it was released from that.
    pub fn halt_of(&self, robot_id: &str) -> Option<&StoredHalt> {
        let binds =
            |fleet: &&StoredHalt| self.released_from.get(robot_id) != Some(&fleet.command_id);
        self.halts.get(robot_id).or_else(|| self.fleet_halt().filter(binds))
    }

    /// The robots that were released from the fleet's current halt, and not halted again since.
    pub fn released_from_fleet(&self) -> impl Iterator<Item = &String> {
        let released = self.released_from.keys();
        released.filter(|id| self.fleet_halt().is_some() && self.halt_of(id).is_none())
    }

    /// The result changes whenever the robot is halted again, alone or with the fleet.
    pub fn halt_ids(&self, robot_id: &str) -> Vec<String> {
        let halts = self.halts.get(robot_id).into_iter().chain(self.fleet_halt());
        halts.map(|halted| halted.command_id.clone()).collect()
    }

    pub fn budget(&self) -> Option<&StoredObjective> {
        self.objectives.values().find(|entry| entry.is_current_budget())
    }

    /// Returns the rows that `write` would change, with the row that it is aimed at last.
    pub fn plan(&self, write: &LedgerWrite, now: Millis) -> CommitResult {
        let row = match write {
            LedgerWrite::Halt { robot_id, halted } => {
                // Halting a halted robot keeps the first halt's operator and reason.
                let changes_nothing =
                    robot_id != FLEET || self.released_from_fleet().next().is_none();
                let existing = self.halt_of(robot_id).filter(|_| changes_nothing);
                let halt =
                    lockout::with_locks(&existing.unwrap_or(halted).halt, &halted.halt.locks);
                let command_id = halted.command_id.clone();
                LedgerRow::robot(robot_id, Some(StoredHalt { halt, command_id }))
            }
            LedgerWrite::Release { robot_id, .. } if self.halt_of(robot_id).is_none() => {
                return Ok(Vec::new());
            }
            LedgerWrite::Release { robot_id, seen, .. } if self.halt_ids(robot_id) != *seen => {
                return Err(halted_again(robot_id));
            }
            LedgerWrite::Release { robot_id, unlocking, .. }
                if let Some(kept) = unlocking.apply(robot_id, self.halt_of(robot_id))? =>
            {
                LedgerRow::robot(robot_id, Some(kept))
            }
            LedgerWrite::Release { robot_id, .. } => LedgerRow::Robot {
                robot_id: robot_id.clone(),
                halted: None,
                released_from: self.fleet_halt().map(|fleet| fleet.command_id.clone()),
            },
            LedgerWrite::ReleaseFleet { seen } => {
                let release = |(id, halted): (&String, &StoredHalt)| match seen.get(id) {
                    Some(seen) if seen.command_id == halted.command_id => {
                        Ok(LedgerRow::robot(id, None))
                    }
                    _ => Err(halted_again(id)),
                };
                let unlocked = self.halts.iter().filter(|(_, it)| it.halt.locks.is_empty());
                return unlocked.map(release).collect();
            }
            LedgerWrite::Restore(entry) => LedgerRow::Objective(entry.clone()),
            LedgerWrite::Create { entry, unless_budgeted } => {
                return self.create(entry, *unless_budgeted, now);
            }
            LedgerWrite::Change { objective_id, change } => {
                let missing = || {
                    RefusalCode::NotFound.because(format!("there is no objective {objective_id}"))
                };
                LedgerRow::Objective(
                    self.objectives.get(objective_id).ok_or_else(missing)?.changed(change, now)?,
                )
            }
            LedgerWrite::DebitAgent(turn) => match self.budget() {
                Some(budget) => LedgerRow::Objective(
                    budget.changed(&ObjectiveChange::Debit(turn.clone()), now)?,
                ),
                None => return Ok(Vec::new()),
            },
        };
        Ok(vec![row])
    }

    fn create(&self, entry: &StoredObjective, unless_budgeted: bool, now: Millis) -> CommitResult {
        let mut rows = Vec::new();
        match self.budget().filter(|_| entry.work.is_none()) {
            Some(_) if unless_budgeted => return Ok(rows),
            Some(old) => {
                let message = "a fresh budget replaced it".into();
                let block = Block { code: BlockCode::External, message };
                let mut old = old.changed(&ObjectiveChange::Block(block), now)?;
                old.replaced_by = Some(entry.record.id.clone());
                rows.push(LedgerRow::Objective(old));
            }
            None if self.objectives.len() >= MAX_OBJECTIVES => {
                let message = format!("this runner has {MAX_OBJECTIVES} objectives: cancel some");
                return Err(RefusalCode::Invalid.because(message));
            }
            None => {}
        }
        rows.push(LedgerRow::Objective(Box::new(entry.clone())));
        Ok(rows)
    }

    /// Returns the objective that `write` is aimed at. If the shared ledger refuses a write that
    /// `Control` has already applied in memory, this row corrects its copy.
    pub fn current_row(&self, write: &LedgerWrite) -> Option<LedgerRow> {
        let LedgerWrite::Change { objective_id, .. } = write else { return None };
        self.objectives.get(objective_id).map(|entry| LedgerRow::Objective(Box::new(entry.clone())))
    }

    pub fn put(&mut self, row: LedgerRow) {
        match row {
            LedgerRow::Robot { robot_id, halted, released_from } => {
                match released_from {
                    Some(fleet) => self.released_from.insert(robot_id.clone(), fleet),
                    None => self.released_from.remove(&robot_id),
                };
                match halted {
                    Some(halted) => self.halts.insert(robot_id, halted),
                    None => self.halts.remove(&robot_id),
                };
            }
            LedgerRow::Objective(entry) => {
                drop(self.objectives.insert(entry.record.id.clone(), *entry))
            }
        }
    }

    /// Forgets the oldest closed objectives, and returns their ids.
    pub fn prune(&mut self) -> Vec<String> {
        let mut closed: Vec<_> =
            self.objectives.values().filter(|entry| entry.is_closed()).collect();
        closed.sort_by_key(|entry| std::cmp::Reverse(entry.record.updated_at));
        let oldest = closed.iter().skip(MAX_CLOSED_OBJECTIVES);
        let ids = Vec::from_iter(oldest.map(|entry| entry.record.id.clone()));
        ids.iter().for_each(|id| drop(self.objectives.remove(id)));
        ids
    }
}

fn halted_again(robot_id: &str) -> Refusal {
    let subject = if robot_id == FLEET { "the fleet" } else { robot_id };
    RefusalCode::Stale.because(format!("{subject} was halted again after you looked: look again"))
}
