//! A start that is a ledger write is on disk before the rules look at it again. If a stop or its
//! expiry has overtaken it by then, it is taken back before anything can act on it.

use super::{
    Control,
    ledger::{LedgerRow, LedgerWrite},
    objective::ObjectiveChange,
};
use crate::protocol::{Refusal, TargetKind};

impl Control {
    /// Adopts what a start stored, unless `moment` says that its time has passed.
    pub(super) fn adopt_start(
        &mut self,
        rows: Vec<LedgerRow>,
        allowed: Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let overtaken = if allowed.is_err() { rows.clone() } else { Vec::new() };
        for row in &overtaken {
            if let LedgerRow::Robot { robot_id, .. } = row
                && let Some(halted) = self.ledger.halt_of(robot_id).cloned()
            {
                self.invalidate_starts(TargetKind::Robot, robot_id);
                let _ =
                    self.apply_and_store(LedgerWrite::Halt { robot_id: robot_id.clone(), halted });
            }
        }
        self.adopt_stored(rows);
        let Some(LedgerRow::Objective(entry)) = overtaken.last() else { return allowed };
        let id = &entry.record.id;
        let _ = self.stop_objective(id, ObjectiveChange::Pause);
        allowed
            .map_err(|late| late.code.because(format!("{late}. {id} was stored, and is stopped")))
    }

    /// A row with a stop that is not stored yet is left as that stop made it.
    pub(super) fn adopt_stored(&mut self, rows: Vec<LedgerRow>) {
        for row in rows {
            if !self.unsaved.contains_key(&row.key()) {
                self.adopt(row);
            }
        }
    }
}
