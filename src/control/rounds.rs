//! Objectives at work: rounds in flight, the pursuit of a mission, and stopping short.

use std::collections::{BTreeSet, VecDeque};

use super::{
    Control, Waiting,
    ledger::{LedgerRow, LedgerWrite, StoredObjective},
    missions::{CancelCause, RunningMission},
    objective::{self, ObjectiveChange, RoundOutcome},
    source::{Round, StopScope},
};
use crate::{
    draft::template,
    protocol::{
        Body, Level, MissionStarted, ObjectiveUpdated, Phase, Refusal, RefusalCode, TargetKind,
        Turn, limits, new_id,
    },
};

/// Keeps a mission that fails at once from spending a whole budget before anyone can react.
const BETWEEN_ROUNDS_MS: u64 = 250;
/// How many rounds' leftover motion a pursuit's stop sequence covers.
const MAX_MISSIONS: usize = 64;

/// What this runner alone knows of an objective.
#[derive(Debug, Default)]
pub struct Progress {
    in_flight: u64,
    debiting: bool,
    pub next_round_mono_ms: Option<u64>,
    /// What its rounds have moved since its last stop sequence.
    robots: BTreeSet<String>,
    missions: VecDeque<String>,
}

/// The round that a debit's rows record.
pub fn debited(rows: &[LedgerRow]) -> Option<Round> {
    match rows.last()? {
        LedgerRow::Objective(entry) => Some(Round {
            objective_id: entry.record.id.clone(),
            number: entry.record.rounds_started,
        }),
        LedgerRow::Robot { .. } => None,
    }
}

impl Control {
    fn is_own(&self, entry: &StoredObjective) -> bool {
        entry
            .pursuit
            .as_ref()
            .map_or(self.identity.profile.has_agent, |pursuit| pursuit.runner == self.identity.name)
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

    /// Gives the agent a budget, unless it has one: the stored cap beats a flag.
    pub(super) fn ensure_budget(&mut self, text: &str, max_rounds: u64) {
        match self.ledger.budget().map(|budget| budget.record.max_rounds) {
            None => {
                let entry = self.new_objective(text, max_rounds, None);
                let ticket = self.commit(Some(LedgerWrite::Create {
                    entry: entry.clone(),
                    unless_budgeted: true,
                }));
                self.waiting.insert(ticket, Waiting::Budget(entry));
            }
            Some(stored) if stored != max_rounds => {
                let message = format!(
                    "the stored budget of {stored} rounds stands, not --max-rounds {max_rounds}; change it with `reins resume`"
                );
                self.notify(Level::Info, message);
            }
            Some(_) => {}
        }
    }

    /// A budget that was asked for and could not be stored must not leave the agent without one.
    pub(super) fn budget_failed(&mut self, entry: StoredObjective, refusal: &Refusal) {
        self.adopt_objective(entry);
        self.notify(
            Level::Alert,
            format!("the budget could not be stored, so the agent is refused: {refusal}"),
        );
    }

    pub(super) fn recover_objectives(&mut self) {
        let own: Vec<StoredObjective> = self.own_objectives().cloned().collect();
        for StoredObjective { record, pursuit, .. } in own {
            self.progress.insert(record.id.clone(), Progress::default());
            if record.phase == Phase::Active && pursuit.is_some() {
                let _ = self.stop_objective(&record.id, ObjectiveChange::Pause);
            } else if !self.settle(&record.id, RoundOutcome::Unfinished) {
                self.publish_objective(&record.id);
            }
        }
    }

    /// A change by this runner or another of its name.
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
        let was_active = before.is_some_and(|before| before.record.phase == Phase::Active);
        if cancels || was_active && entry.record.phase == Phase::Paused {
            self.overrule_starts(TargetKind::Objective, &id);
        }
        self.publish_objective(&id);
    }

    fn cancel_rounds(&mut self, entry: &StoredObjective) {
        let id = &entry.record.id;
        let reason = entry
            .record
            .blocked_reason
            .as_ref()
            .map(|block| format!("its objective was {}", block.message));
        let rounds =
            self.missions.iter().filter(|(_, running)| running.objective_id.as_ref() == Some(id));
        for mission_id in rounds.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.cancel_mission(
                &mission_id,
                CancelCause::Objective,
                "reins".into(),
                reason.clone(),
            );
            self.stop_mission_motion(&mission_id);
        }
        // A direct call in flight has no token, so only the sequence can end it.
        let in_flight = self.progress.get(id).filter(|progress| progress.in_flight > 0);
        if let Some(progress) = in_flight.filter(|_| entry.pursuit.is_none()) {
            self.send_sequence(progress.robots.iter().cloned().collect(), StopScope::Agent);
        }
    }

    /// With no round in flight: schedules the next, or sends the stop sequence if it stopped short.
    fn advance(&mut self, objective_id: &str, delay_ms: u64) {
        let (Some(entry), Some(progress)) =
            (self.ledger.objectives.get(objective_id), self.progress.get_mut(objective_id))
        else {
            return;
        };
        if progress.in_flight > 0 || progress.debiting {
            return;
        }
        let pursuing = entry.record.phase == Phase::Active && entry.pursuit.is_some();
        progress.next_round_mono_ms = pursuing.then_some(self.now.mono_ms + delay_ms);
        if matches!(entry.record.phase, Phase::Paused | Phase::Blocked)
            && entry.replaced_by.is_none()
        {
            let robots = std::mem::take(&mut progress.robots).into_iter().collect();
            let scope = match entry.pursuit {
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
            agent_budget: entry.pursuit.is_none(),
            replaced_by: entry.replaced_by.clone(),
        }));
    }

    pub(super) fn begin_due_rounds(&mut self) {
        let now = self.now.mono_ms;
        let due = self.progress.iter_mut().filter_map(|(id, progress)| {
            progress.next_round_mono_ms.take_if(|due| *due <= now).map(|_| id.clone())
        });
        for objective_id in due.collect::<Vec<_>>() {
            if let Some(cause) = self.round_obstacle(&objective_id) {
                self.pause_pursuit(&objective_id, &cause);
                continue;
            }
            let mission_id = new_id("mn");
            let turn =
                Turn { session_id: self.identity.stream.clone(), turn_id: mission_id.clone() };
            let write = LedgerWrite::Change {
                objective_id: objective_id.clone(),
                change: ObjectiveChange::Debit(turn),
            };
            let ticket = self.commit(Some(write));
            self.progress.entry(objective_id.clone()).or_default().debiting = true;
            self.waiting.insert(ticket, Waiting::Round { objective_id, mission_id });
        }
    }

    fn round_obstacle(&self, objective_id: &str) -> Option<String> {
        let pursuit = self.ledger.objectives.get(objective_id)?.pursuit.as_ref()?;
        let robots = self.robots.planned(&pursuit.mission);
        self.unavailable()
            .map(String::from)
            .or_else(|| robots.iter().find_map(|id| self.halt_against(id)))
    }

    pub(super) fn pause_pursuit(&mut self, objective_id: &str, cause: &str) {
        if self.stop_objective(objective_id, ObjectiveChange::Pause) == Ok(true) {
            self.notify(Level::Warning, format!("{objective_id} is paused: {cause}"));
        }
    }

    pub(super) fn round_debited(
        &mut self,
        objective_id: &str,
        mission_id: String,
        outcome: Result<Vec<LedgerRow>, Refusal>,
    ) {
        self.progress.entry(objective_id.into()).or_default().debiting = false;
        let round = match outcome {
            Ok(rows) => debited(&rows).map(|round| round.number),
            Err(refusal) => {
                self.pause_pursuit(
                    objective_id,
                    &format!("its next round could not be recorded: {refusal}"),
                );
                return self.advance(objective_id, BETWEEN_ROUNDS_MS);
            }
        };
        self.round_began(objective_id, [].iter());
        if let Some(cause) = self.round_obstacle(objective_id) {
            self.pause_pursuit(objective_id, &cause);
        }
        let active =
            self.objective(objective_id).ok().filter(|entry| entry.record.phase == Phase::Active);
        match active.and_then(|entry| entry.pursuit.clone()) {
            Some(pursuit) => self.run(
                MissionStarted {
                    mission_id,
                    mission: pursuit.mission,
                    by: Some(pursuit.by.into()),
                    adapter: None,
                    objective_id: Some(objective_id.into()),
                    round,
                    rerun_of: None,
                    observed: false,
                },
                Some(self.now.mono_ms + limits::START_LIFETIME_MS),
            ),
            // A stop came while the debit was being written. The round stays spent.
            None => self.round_ended(objective_id, RoundOutcome::Unfinished),
        }
    }

    pub(super) fn round_began<'a>(
        &mut self,
        objective_id: &str,
        robots: impl Iterator<Item = &'a String>,
    ) {
        let progress = self.progress.entry(objective_id.into()).or_default();
        progress.in_flight += 1;
        progress.robots.extend(robots.filter(|id| self.robots.has(id)).cloned());
        self.publish_objective(objective_id);
    }

    pub(super) fn round_mission_ended(
        &mut self,
        mission_id: String,
        running: RunningMission,
        mut verdict: RoundOutcome,
    ) {
        let Some(objective_id) = running.objective_id else { return };
        let (Some(entry), Some(progress)) =
            (self.ledger.objectives.get(&objective_id), self.progress.get_mut(&objective_id))
        else {
            return;
        };
        progress.robots.extend(running.moved.into_iter().filter(|id| self.robots.has(id)));
        // An agent's round is its call, which has no verdict and ends by itself.
        let Some(pursuit) = &entry.pursuit else { return };
        if progress.missions.len() == MAX_MISSIONS {
            progress.missions.pop_front();
        }
        progress.missions.push_back(mission_id);
        if let Some(until) = pursuit.until.as_deref().filter(|_| verdict == RoundOutcome::Complete)
        {
            let reached = template::resolve(&until.into(), &running.outputs);
            if !reached.as_ref().is_ok_and(template::is_truthy) {
                verdict = RoundOutcome::Unfinished;
            }
            if let Err(unresolved) = reached {
                self.notify(
                    Level::Warning,
                    format!("`until` of {objective_id} counts as false: {unresolved}"),
                );
            }
        }
        self.round_ended(&objective_id, verdict);
    }

    pub(super) fn round_ended(&mut self, objective_id: &str, verdict: RoundOutcome) {
        let Some(progress) = self.progress.get_mut(objective_id) else { return };
        progress.in_flight = progress.in_flight.saturating_sub(1);
        if progress.in_flight > 0 || !self.settle(objective_id, verdict) {
            self.advance(objective_id, BETWEEN_ROUNDS_MS);
            self.publish_objective(objective_id);
        }
    }

    /// True if the verdict, or the cap, changed the record.
    fn settle(&mut self, objective_id: &str, verdict: RoundOutcome) -> bool {
        let change = ObjectiveChange::Settle(verdict);
        let changes = self.ledger.objectives.get(objective_id).is_some_and(
            |StoredObjective { record, .. }| {
                objective::apply(record, &change, self.now.wall_ms)
                    .is_ok_and(|next| next != *record)
            },
        );
        changes
            && self
                .take_effect(LedgerWrite::Change { objective_id: objective_id.into(), change })
                .is_ok()
    }
}
