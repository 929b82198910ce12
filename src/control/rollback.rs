//! Undoes a start command that became invalid while it was being stored. For example, if a halt
//! arrives while a release is being saved, the robot is halted again before anything can move it.

use super::{
    Control,
    ledger::{LedgerRow, LedgerWrite},
    objective::ObjectiveChange,
};
use crate::protocol::{Refusal, TargetKind};

impl Control {
    /// Applies the rows that a start command stored, and undoes them if it is no longer `allowed`.
    pub(super) fn adopt_start(
        &mut self,
        rows: Vec<LedgerRow>,
        allowed: Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let to_undo = if allowed.is_err() { rows.clone() } else { Vec::new() };
        for row in &to_undo {
            if let LedgerRow::Robot { robot_id, .. } = row
                && let Some(halted) = self.ledger.halt_of(robot_id).cloned()
            {
                self.invalidate_starts(TargetKind::Robot, robot_id);
                let _ =
                    self.apply_and_store(LedgerWrite::Halt { robot_id: robot_id.clone(), halted });
            }
        }
        self.adopt_stored(rows);
        let Some(LedgerRow::Objective(entry)) = to_undo.last() else { return allowed };
        let id = &entry.record.id;
        let _ = self.stop_objective(id, ObjectiveChange::Pause);
        allowed
            .map_err(|late| late.code.because(format!("{late}. {id} was stored, and is stopped")))
    }

    /// Applies stored rows, except where a newer stop has changed the row and is not yet stored.
    pub(super) fn adopt_stored(&mut self, rows: Vec<LedgerRow>) {
        for row in rows {
            if !self.unsaved.contains_key(&row.key()) {
                self.adopt(row);
            }
        }
    }
}
