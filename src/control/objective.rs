//! How an objective's record changes. The same rules apply to an attached agent's budget.

use crate::protocol::{Block, BlockCode, Millis, Objective, Phase, Refusal, RefusalCode, Turn};

#[derive(Clone, Debug, PartialEq)]
pub enum ObjectiveChange {
    /// Spends a round, before its work runs.
    Debit(Turn),
    /// Records how the last running round ended.
    Settle(RoundOutcome),
    /// Starts no further round.
    Pause,
    /// Ends the objective until an operator resumes it.
    Block(Block),
    /// Makes the objective active again, if its revision is still the one that the operator saw.
    Resume { expected_revision: u64, max_rounds: Option<u64> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum RoundOutcome {
    Unfinished,
    Complete,
    RunnerFailed(String),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Denied {
    #[error("{id} has changed (revision {actual_revision}, not {expected_revision}): look again")]
    Stale { id: String, expected_revision: u64, actual_revision: u64 },
    #[error("all {0} rounds of its budget are spent")]
    Exhausted(u64),
    #[error("it is paused")]
    Paused,
    #[error("it is blocked: {0}")]
    Blocked(String),
    #[error("it is complete, which is final")]
    Complete,
    #[error("{0} rounds have been started: give a budget above that")]
    BudgetTooLow(u64),
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        let code = match denied {
            Denied::Stale { .. } => RefusalCode::Stale,
            Denied::Complete => RefusalCode::Finished,
            _ => RefusalCode::Invalid,
        };
        code.because(denied.to_string())
    }
}

/// Checks that the objective may start another round.
pub fn check_round(record: &Objective) -> Result<(), Denied> {
    match (record.phase, &record.blocked_reason) {
        (Phase::Complete, _) => Err(Denied::Complete),
        _ if record.rounds_started >= record.max_rounds => {
            Err(Denied::Exhausted(record.max_rounds))
        }
        (Phase::Active, _) => Ok(()),
        (Phase::Paused, _) => Err(Denied::Paused),
        (Phase::Blocked, block) => Err(Denied::Blocked(
            block.as_ref().map(|block| block.message.clone()).unwrap_or_default(),
        )),
    }
}

/// Returns the record after `change`. Its revision goes up only if something changed.
pub fn apply(
    record: &Objective,
    change: &ObjectiveChange,
    now: Millis,
) -> Result<Objective, Denied> {
    let mut next = record.clone();
    let is_open = matches!(record.phase, Phase::Active | Phase::Paused);
    let mut block = |code, message: String| {
        (next.phase, next.blocked_reason) = (Phase::Blocked, Some(Block { code, message }));
    };
    match change {
        ObjectiveChange::Settle(_) if !is_open => {}
        _ if record.phase == Phase::Complete => return Err(Denied::Complete),
        ObjectiveChange::Debit(turn) => {
            check_round(record)?;
            next.rounds_started += 1;
            next.last_turn = Some(turn.clone());
        }
        ObjectiveChange::Settle(RoundOutcome::Complete) => next.phase = Phase::Complete,
        ObjectiveChange::Settle(RoundOutcome::RunnerFailed(cause)) => {
            block(BlockCode::RunnerFailed, cause.clone())
        }
        ObjectiveChange::Settle(RoundOutcome::Unfinished)
            if record.rounds_started >= record.max_rounds =>
        {
            block(BlockCode::RoundCap, Denied::Exhausted(record.max_rounds).to_string());
        }
        ObjectiveChange::Pause if is_open => next.phase = Phase::Paused,
        ObjectiveChange::Settle(RoundOutcome::Unfinished) | ObjectiveChange::Pause => {}
        ObjectiveChange::Block(Block { code, message }) => block(*code, message.clone()),
        &ObjectiveChange::Resume { expected_revision, max_rounds } => {
            if expected_revision != record.revision {
                let (id, actual_revision) = (record.id.clone(), record.revision);
                return Err(Denied::Stale { id, expected_revision, actual_revision });
            }
            next.max_rounds = max_rounds.unwrap_or(record.max_rounds);
            if next.max_rounds <= record.rounds_started {
                return Err(Denied::BudgetTooLow(record.rounds_started));
            }
            (next.phase, next.blocked_reason) = (Phase::Active, None);
        }
    }
    if next != *record {
        (next.revision, next.updated_at) = (record.revision + 1, now);
    }
    Ok(next)
}
