//! Support for a runner that mirrors another system's objectives. A command on such an objective
//! gets the usual checks, and then the source carries it out in that system.

use super::{Control, MAX_PENDING, PendingWork, objective::ObjectiveChange, source};
use crate::protocol::{
    Accepted, Action, Body, Command, Event, Millis, Objective, Phase, Refusal, RefusalCode,
    TargetKind,
};

#[derive(Clone, Debug)]
pub enum MirrorEvent {
    /// The other system's events, each with its time. [`MirrorInstruction::Saved`] answers.
    Records(Vec<(Millis, Body)>),
    /// Whether a [`MirrorInstruction::Change`] changed anything. It comes after the new record.
    Changed { ticket: u64, outcome: Result<bool, Refusal> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum MirrorInstruction {
    /// The records are in the journal. The source waits for this so as not to outrun the disk.
    Saved,
    /// The source must not resume an objective after `expires_mono_ms`.
    Change {
        ticket: u64,
        objective_id: String,
        change: ObjectiveChange,
        expires_mono_ms: Option<u64>,
    },
}

impl Control {
    /// Remembers the revision of a mirrored objective from an earlier run's journal.
    pub fn recall(&mut self, event: &Event) {
        self.note_mirrored(&event.body);
    }

    pub(super) fn mirror_report(&mut self, report: MirrorEvent) {
        match report {
            MirrorEvent::Records(records) => {
                for (at, body) in records {
                    self.note_mirrored(&body);
                    self.emit_at(at, body);
                }
                self.commit_then(None, PendingWork::Records);
            }
            MirrorEvent::Changed { ticket, outcome } => match self.pending.remove(&ticket) {
                Some(PendingWork::Source(command)) if command.action.method().is_stop() => {
                    self.stop_acted(*command, outcome.map(Accepted::changed));
                }
                Some(PendingWork::Source(command)) => {
                    self.log_and_answer(&command, outcome.map(Accepted::changed));
                }
                _ => {}
            },
        }
    }

    /// A stop by the other system makes earlier start commands stale, as an operator's stop does.
    fn note_mirrored(&mut self, body: &Body) {
        let Body::ObjectiveUpdated(updated) = body else { return };
        let Objective { id, phase, .. } = &updated.objective;
        if *phase != Phase::Active {
            self.invalidate_starts(TargetKind::Objective, id);
        }
        self.mirrored.insert(id.clone(), updated.objective.revision);
    }

    pub(super) fn mirrored_revision(&self, objective_id: &str) -> Result<u64, Refusal> {
        self.mirrored.peek(objective_id).copied().ok_or_else(|| {
            RefusalCode::NotFound.because(format!("the store has no objective {objective_id}"))
        })
    }

    /// Hands a stop, or a start command that has been stored and checked, to the source.
    pub(super) fn delegate(&mut self, command: Command) {
        let (objective_id, change) = match self.change_for(&command) {
            Ok(planned) => planned,
            Err(refusal) => return self.log_and_answer(&command, Err(refusal)),
        };
        if command.action.method().is_stop() {
            self.invalidate_starts(TargetKind::Objective, &objective_id);
        }
        self.last_ticket += 1;
        let (ticket, expires_mono_ms) = (self.last_ticket, self.expiry_mono_ms(&command));
        self.pending.insert(ticket, PendingWork::Source(Box::new(command)));
        let order = MirrorInstruction::Change { ticket, objective_id, change, expires_mono_ms };
        self.instruct(source::Instruction::Mirror(order));
    }

    fn change_for(&self, command: &Command) -> Result<(String, ObjectiveChange), Refusal> {
        if self.pending.len() >= MAX_PENDING {
            return Err(RefusalCode::Storage.because("the followed store is not answering"));
        }
        Ok(match &command.action {
            Action::PauseObjective { objective_id } => {
                (objective_id.clone(), ObjectiveChange::Pause)
            }
            Action::CancelObjective { objective_id } => {
                (objective_id.clone(), super::stops::cancellation(command))
            }
            Action::ResumeObjective { objective_id, max_rounds } => {
                let expected_revision = self.mirrored_revision(objective_id)?;
                let change = ObjectiveChange::Resume { expected_revision, max_rounds: *max_rounds };
                (objective_id.clone(), change)
            }
            _ => return Err(RefusalCode::Unsupported.because("it can only steer objectives")),
        })
    }
}
