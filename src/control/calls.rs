//! An attached agent's acting calls: each is admitted or refused, and costs a round.

use super::{
    Control, Waiting,
    ledger::{LedgerRow, LedgerWrite},
    objective::{Denied, RoundOutcome, check_round},
    rounds::debited,
    source::{Call, Instruction},
    starts::MAX_WAITING,
    stops::in_words,
};
use crate::protocol::{Halt, Objective, Refusal, RefusalCode, Turn};

fn needs_human(cause: &str, next_move: &str) -> String {
    format!(
        "Refused by reins: {cause}. A human operator must {next_move} before you can continue. Do not retry; tell the user."
    )
}

fn over_budget(record: &Objective, denied: &Denied) -> String {
    let next_move = match denied {
        Denied::Exhausted(_) => "raise the budget",
        _ => "resume it",
    };
    needs_human(
        &format!("the objective \"{}\" cannot go on: {denied}", record.objective),
        next_move,
    )
}

impl Control {
    pub(super) fn call(&mut self, call: Call) {
        let budget = self.ledger.budget().map(|budget| &budget.record);
        let within_budget = budget.map_or(Ok(()), |record| {
            check_round(record).map_err(|denied| over_budget(record, &denied))
        });
        if let Err(refusal) = self.check_call(&call).and(within_budget) {
            return self.order(Instruction::Call { call_id: call.call_id, verdict: Err(refusal) });
        }
        // Also with no budget known here: another runner of this name may just have been given one.
        let turn = Turn { session_id: call.session_id.clone(), turn_id: call.call_id.clone() };
        let ticket = self.commit(Some(LedgerWrite::DebitAgent(turn)));
        self.waiting.insert(ticket, Waiting::Call(call));
    }

    fn check_call(&self, call: &Call) -> Result<(), String> {
        if let Some(cause) = self.unavailable() {
            return Err(needs_human(cause, "start it again"));
        }
        if self.waiting.len() + self.calls.len() >= MAX_WAITING {
            return Err(format!(
                "Refused by reins: {MAX_WAITING} calls are unfinished. Wait for them."
            ));
        }
        if let Some(cause) = call.robots.iter().find_map(|robot_id| self.halt_against(robot_id)) {
            return Err(needs_human(&cause, "release it"));
        }
        let resumed = call
            .resumes
            .as_ref()
            .and_then(|id| Some((id, self.missions.get(id)?.operator_pause.as_ref()?)));
        match resumed
            .or_else(|| call.robots.iter().find_map(|robot_id| self.pause_against(robot_id)))
        {
            Some((mission_id, Halt { by, reason })) => {
                let cause = format!(
                    "mission {mission_id} was {}",
                    in_words("paused", by, reason.as_deref())
                );
                Err(needs_human(&cause, "resume or cancel it"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn call_debited(&mut self, call: Call, outcome: Result<Vec<LedgerRow>, Refusal>) {
        let round = outcome.as_deref().ok().and_then(debited);
        let budget = self.ledger.budget().map(|budget| &budget.record);
        // The round just spent may be the last, so the cap no longer stands against this call.
        let stopped = budget.and_then(|record| {
            let spent = u64::from(round.is_some());
            let before = Objective {
                rounds_started: record.rounds_started.min(record.max_rounds - spent),
                ..record.clone()
            };
            check_round(&before).err().map(|denied| over_budget(record, &denied))
        });
        let unrecorded = outcome
            .err()
            .filter(|refusal| budget.is_some() || refusal.code != RefusalCode::Storage);
        let unrecorded = unrecorded.or_else(|| {
            let unstored = budget.is_some() && round.is_none();
            unstored.then(|| RefusalCode::Storage.because("the budget is not on disk"))
        });
        let refusal = stopped
            .or_else(|| {
                unrecorded.map(|refusal| {
                    needs_human(
                        &format!("the round could not be recorded: {refusal}"),
                        "put that right",
                    )
                })
            })
            .or_else(|| self.check_call(&call).err());

        if let Some(round) = &round {
            self.round_began(&round.objective_id, call.robots.iter().filter(|_| refusal.is_none()));
        }
        self.calls.insert(call.call_id.clone(), round.clone());
        match refusal {
            None => {
                call.robots.iter().for_each(|robot_id| self.work_started(robot_id, None));
                self.order(Instruction::Call { call_id: call.call_id, verdict: Ok(round) });
            }
            Some(refusal) => {
                self.call_ended(&call.call_id);
                self.order(Instruction::Call { call_id: call.call_id, verdict: Err(refusal) });
            }
        }
    }

    pub(super) fn call_ended(&mut self, call_id: &str) {
        if let Some(Some(round)) = self.calls.remove(call_id) {
            self.round_ended(&round.objective_id, RoundOutcome::Unfinished);
        }
    }
}
