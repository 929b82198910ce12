//! Runs objectives: starts each round, records how it ended, and stops the robots afterwards.

use std::collections::{BTreeSet, VecDeque};

use super::{
    CommitResult, Control, PendingWork,
    ledger::{LedgerRow, LedgerWrite, StoredObjective},
    missions::RunningMission,
    objective::{self, ObjectiveChange, RoundOutcome},
    source::{self, Round, StopScope},
    tokens::CancelCause,
};
use crate::{
    draft::template,
    protocol::{
        Body, Level, MissionStarted, ObjectiveUpdated, Phase, Refusal, RefusalCode, TargetKind,
        Turn, limits, new_id,
    },
};

/// This delay keeps a mission that fails at once from spending its budget before anyone can react.
const BETWEEN_ROUNDS_MS: u64 = 250;
/// An objective's stop sequence covers the motion of this many of its latest rounds.
const MAX_MISSIONS: usize = 64;

/// The state of an objective that only this runner needs, and that is not stored.
#[derive(Debug, Default)]
pub struct ObjectiveProgress {
    in_flight: u64,
    debiting: bool,
    pub next_round_mono_ms: Option<u64>,
    /// The robots that its rounds have moved since its last stop sequence.
    robots: BTreeSet<String>,
    missions: VecDeque<String>,
}

/// Finds the round that was spent, in the rows that a debit wrote.
pub fn debited_round(rows: &[LedgerRow]) -> Option<Round> {
    let LedgerRow::Objective(entry) = rows.last()? else { return None };
    Some(Round { objective_id: entry.record.id.clone(), number: entry.record.rounds_started })
}

impl Control {
    fn is_own(&self, entry: &StoredObjective) -> bool {
        let Some(work) = &entry.work else { return self.identity.profile.has_agent };
        work.runner == self.identity.name
    }

    pub(super) fn own_objectives(&self) -> impl Iterator<Item = &StoredObjective> {
        self.ledger.objectives.values().filter(|entry| self.is_own(entry))
    }

    pub(super) fn objective(&self, objective_id: &str) -> Result<&StoredObjective, Refusal> {
        let entry = self.ledger.objectives.get(objective_id).filter(|entry| self.is_own(entry));
        entry.ok_or_else(|| {
            RefusalCode::NotFound.because(format!("this runner has no objective {objective_id}"))
        })
    }

    /// Gives the agent a budget, unless one is stored. A stored budget beats `--max-rounds`.
    pub(super) fn ensure_budget(&mut self, text: &str, max_rounds: u64) {
        match self.ledger.budget().map(|budget| budget.record.max_rounds) {
            None => {
                let entry = self.new_objective(text, max_rounds, None);
                let write = LedgerWrite::Create { entry: entry.clone(), unless_budgeted: true };
                self.commit_then(Some(write), PendingWork::Budget(entry));
            }
            Some(stored) if stored != max_rounds => {
                let message = format!(
                    "the stored budget of {stored} rounds applies, not --max-rounds {max_rounds}; change it with `reins resume`"
                );
                self.notify(Level::Info, message);
            }
            Some(_) => {}
        }
    }

    /// A budget that could not be stored is kept in memory, so that it still limits the agent.
    pub(super) fn budget_failed(&mut self, entry: StoredObjective, refusal: &Refusal) {
        self.adopt_objective(entry);
        let message = format!("the budget could not be stored, so the agent is refused: {refusal}");
        self.notify(Level::Alert, message);
    }

    pub(super) fn recover_objectives(&mut self) {
        let own: Vec<StoredObjective> = self.own_objectives().cloned().collect();
        for StoredObjective { record, work, .. } in own {
            self.progress.insert(record.id.clone(), ObjectiveProgress::default());
            if record.phase == Phase::Active && work.is_some() {
                let _ = self.stop_objective(&record.id, ObjectiveChange::Pause);
            } else if !self.settle(&record.id, RoundOutcome::Unfinished) {
                self.publish_objective(&record.id);
            }
        }
    }

    /// Applies a change to an objective, made by this runner or another with its name.
    pub(super) fn adopt_objective(&mut self, entry: StoredObjective) {
        let id = entry.record.id.clone();
        let before = self.ledger.objectives.insert(id.clone(), entry.clone());
        if before.is_none() {
            self.ledger.prune().iter().for_each(|id| drop(self.progress.remove(id)));
        }
        if before.as_ref() == Some(&entry) || !self.is_own(&entry) {
            return;
        }
        self.progress.entry(id.clone()).or_default();
        let cancels =
            entry.is_cancelled() && !before.as_ref().is_some_and(StoredObjective::is_cancelled);
        if cancels {
            self.cancel_rounds(&entry);
        }
        self.advance(&id, 0);
        self.approvals.are_in_doubt = true;
        let was_blocked = before.as_ref().is_none_or(|it| it.record.phase == Phase::Blocked);
        if let Some(block) = &entry.record.blocked_reason
            && !(was_blocked || entry.is_cancelled() || entry.replaced_by.is_some())
        {
            let message = format!("\"{}\" is blocked: {}", entry.record.objective, block.message);
            self.page(None, None, message);
        }
        let was_active = before.is_some_and(|before| before.record.phase == Phase::Active);
        if cancels || was_active && entry.record.phase == Phase::Paused {
            self.invalidate_starts(TargetKind::Objective, &id);
        }
        self.publish_objective(&id);
    }

    fn cancel_rounds(&mut self, entry: &StoredObjective) {
        let id = &entry.record.id;
        let block = entry.record.blocked_reason.as_ref();
        let reason = format!("its objective was {}", block.map_or("cancelled", |it| &it.message));
        let rounds =
            self.missions.iter().filter(|(_, running)| running.objective_id.as_ref() == Some(id));
        for mission_id in rounds.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.cancel_as_reins(&mission_id, CancelCause::Objective, &reason);
            self.stop_mission_motion(&mission_id);
        }
        // A running direct call has no control token, so only a stop sequence can end it.
        let in_flight = self.progress.get(id).filter(|progress| progress.in_flight > 0);
        if let Some(progress) = in_flight.filter(|_| entry.work.is_none()) {
            self.send_sequence(progress.robots.iter().cloned().collect(), StopScope::Agent);
        }
    }

    /// Once no round is running, schedules the next, or stops the robots if paused or blocked.
    fn advance(&mut self, objective_id: &str, delay_ms: u64) {
        let (Some(entry), Some(progress)) =
            (self.ledger.objectives.get(objective_id), self.progress.get_mut(objective_id))
        else {
            return;
        };
        if progress.in_flight > 0 || progress.debiting {
            return;
        }
        let pursuing = entry.record.phase == Phase::Active && entry.work.is_some();
        progress.next_round_mono_ms = pursuing.then_some(self.now.mono_ms + delay_ms);
        if matches!(entry.record.phase, Phase::Paused | Phase::Blocked)
            && entry.replaced_by.is_none()
        {
            let robots = std::mem::take(&mut progress.robots).into_iter().collect();
            let scope = match entry.work {
                Some(_) => StopScope::Missions(std::mem::take(&mut progress.missions).into()),
                None => StopScope::Agent,
            };
            self.send_sequence(robots, scope);
        }
    }

    fn publish_objective(&mut self, objective_id: &str) {
        let Some(entry) = self.ledger.objectives.get(objective_id) else { return };
        self.emit(Body::ObjectiveUpdated(ObjectiveUpdated {
            objective: entry.record.clone(),
            rounds_in_flight: self.progress.get(objective_id).map(|progress| progress.in_flight),
            agent_budget: entry.work.is_none(),
            replaced_by: entry.replaced_by.clone(),
        }));
    }

    pub(super) fn begin_due_rounds(&mut self) {
        let now = self.now.mono_ms;
        let due = self.progress.iter_mut().filter_map(|(id, progress)| {
            progress.next_round_mono_ms.take_if(|due| *due <= now).map(|_| id.clone())
        });
        for objective_id in due.collect::<Vec<_>>() {
            if let Some(cause) = self.reason_to_skip_round(&objective_id) {
                self.pause_objective_because(&objective_id, &cause);
                continue;
            }
            let mission_id = new_id("mn");
            let turn =
                Turn { session_id: self.identity.stream.clone(), turn_id: mission_id.clone() };
            let change = ObjectiveChange::Debit(turn);
            let write = LedgerWrite::Change { objective_id: objective_id.clone(), change };
            self.progress.entry(objective_id.clone()).or_default().debiting = true;
            self.commit_then(Some(write), PendingWork::Round { objective_id, mission_id });
        }
    }

    fn reason_to_skip_round(&self, objective_id: &str) -> Option<String> {
        let work = self.ledger.objectives.get(objective_id)?.work.as_ref()?;
        let robots = self.robots.planned(&work.mission);
        let halt = || robots.iter().find_map(|id| self.halt_reason(id));
        self.unavailable_reason().map(String::from).or_else(halt)
    }

    pub(super) fn pause_objective_because(&mut self, objective_id: &str, cause: &str) {
        if self.stop_objective(objective_id, ObjectiveChange::Pause) == Ok(true) {
            self.notify(Level::Warning, format!("{objective_id} is paused: {cause}"));
        }
    }

    pub(super) fn round_debited(&mut self, id: &str, mission_id: String, outcome: CommitResult) {
        self.progress.entry(id.into()).or_default().debiting = false;
        let round = match outcome {
            Ok(rows) => debited_round(&rows).map(|round| round.number),
            Err(refusal) => {
                let cause = format!("its next round could not be recorded: {refusal}");
                self.pause_objective_because(id, &cause);
                return self.advance(id, BETWEEN_ROUNDS_MS);
            }
        };
        self.round_began(id, &[]);
        if let Some(cause) = self.reason_to_skip_round(id) {
            self.pause_objective_because(id, &cause);
        }
        let active = self.objective(id).ok().filter(|entry| entry.record.phase == Phase::Active);
        match active.and_then(|entry| entry.work.clone()) {
            Some(work) => {
                let started = source::mission_started(mission_id, work.mission, &work.by);
                let expiry = Some(self.now.mono_ms + limits::START_LIFETIME_MS);
                let objective_id = Some(id.into());
                self.run(MissionStarted { objective_id, round, ..started }, expiry);
            }
            // A stop arrived while the round was being stored. The round stays spent.
            None => self.round_ended(id, RoundOutcome::Unfinished),
        }
    }

    pub(super) fn round_began(&mut self, objective_id: &str, robots: &[String]) {
        let progress = self.progress.entry(objective_id.into()).or_default();
        progress.in_flight += 1;
        let meant = self.robots.meant_by(robots);
        progress.robots.extend(meant.into_iter().filter(|id| self.robots.has(id)));
        self.publish_objective(objective_id);
    }

    pub(super) fn round_mission_ended(
        &mut self,
        mission_id: String,
        running: RunningMission,
        mut outcome: RoundOutcome,
    ) {
        let Some(objective_id) = running.objective_id else { return };
        let (Some(entry), Some(progress)) =
            (self.ledger.objectives.get(&objective_id), self.progress.get_mut(&objective_id))
        else {
            return;
        };
        progress.robots.extend(running.moved.into_iter().filter(|id| self.robots.has(id)));
        // An agent's round ends with its call, whatever happened to the call's mission.
        let Some(work) = &entry.work else { return };
        if progress.missions.len() == MAX_MISSIONS {
            progress.missions.pop_front();
        }
        progress.missions.push_back(mission_id);
        if let Some(until) = work.until.as_deref().filter(|_| outcome == RoundOutcome::Complete) {
            let reached = template::resolve(&until.into(), &running.outputs);
            if !reached.as_ref().is_ok_and(template::is_truthy) {
                outcome = RoundOutcome::Unfinished;
            }
            if let Err(unresolved) = reached {
                let message = format!("`until` of {objective_id} counts as false: {unresolved}");
                self.notify(Level::Warning, message);
            }
        }
        self.round_ended(&objective_id, outcome);
    }

    pub(super) fn round_ended(&mut self, objective_id: &str, outcome: RoundOutcome) {
        let Some(progress) = self.progress.get_mut(objective_id) else { return };
        progress.in_flight = progress.in_flight.saturating_sub(1);
        if progress.in_flight > 0 || !self.settle(objective_id, outcome) {
            self.advance(objective_id, BETWEEN_ROUNDS_MS);
            self.publish_objective(objective_id);
        }
    }

    /// Records a round's outcome. Returns true if that, or a spent budget, changed the objective.
    fn settle(&mut self, objective_id: &str, outcome: RoundOutcome) -> bool {
        let change = ObjectiveChange::Settle(outcome);
        let Some(entry) = self.ledger.objectives.get(objective_id) else { return false };
        let next = objective::apply(&entry.record, &change, self.now.wall_ms);
        let write = LedgerWrite::Change { objective_id: objective_id.into(), change };
        next.is_ok_and(|next| next != entry.record) && self.apply_and_store(write).is_ok()
    }
}
