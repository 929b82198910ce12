//! A view of one objective, combined from every runner that shares it.

use std::cmp::Reverse;

use super::{CallOutcome, Fleet, RunnerView, Stamped, Work};
use crate::{
    clock::Now,
    protocol::{BlockCode, Objective, ObjectiveUpdated, Phase},
};

/// The pace of an objective is measured over this many of its newest rounds.
const RATE_ROUNDS: usize = 6;
/// If no round has begun for this many times the usual gap, the objective counts as idle.
const MISSED_ROUNDS: u64 = 3;
/// A streak of rounds with the same failure is counted up to this length.
const STREAK_ROUNDS: usize = 99;

pub struct ObjectiveView<'a> {
    /// The runners that have the objective, with the most trusted first. There is at least one.
    holders: Vec<(&'a RunnerView, &'a Stamped<ObjectiveUpdated>)>,
    now: Now,
}

#[derive(Clone, Copy)]
pub struct RoundView<'a> {
    pub number: u64,
    pub runner: &'a RunnerView,
    /// The round's mission if it ran one, or else the agent's call.
    pub work: Work<'a>,
    /// The id of the agent's turn in which the round was started, if the runner gave one.
    pub turn: Option<&'a str>,
}

impl RoundView<'_> {
    pub fn is_live(&self) -> bool {
        match self.work {
            Work::Mission(mission) => mission.is_live(),
            Work::Call(call) => call.outcome() == CallOutcome::Running,
        }
    }
}

impl<'a> ObjectiveView<'a> {
    pub(super) fn gather(fleet: &'a Fleet, id: &str, now: Now) -> Option<Self> {
        let held = fleet.runners().filter_map(|r| Some((r, r.record.objective(id)?)));
        let mut holders: Vec<_> = held.collect();
        holders.sort_by_key(|(runner, held)| {
            Reverse((
                runner.trust_rank(now),
                held.objective.revision,
                held.objective.rounds_started,
            ))
        });
        (!holders.is_empty()).then_some(Self { holders, now })
    }

    /// Returns the most trusted runner, whose record of the objective is the one shown.
    pub fn runner(&self) -> &'a RunnerView {
        self.holders[0].0
    }

    /// Lists every runner that has the objective, including those that have exited.
    pub fn runners(&self) -> impl Iterator<Item = &'a RunnerView> {
        self.holders.iter().map(|(runner, _)| *runner)
    }

    pub fn updated(&self) -> &'a ObjectiveUpdated {
        self.holders[0].1
    }

    pub fn record(&self) -> &'a Objective {
        &self.updated().objective
    }

    /// True if the objective can still run rounds, now or once it is resumed.
    pub fn is_open(&self) -> bool {
        self.record().phase != Phase::Complete && self.updated().replaced_by.is_none()
    }

    pub fn rounds_left(&self) -> u64 {
        self.record().max_rounds.saturating_sub(self.record().rounds_started)
    }

    pub fn has_round_in_flight(&self) -> bool {
        let mut present = self.holders.iter().filter(|(runner, _)| !runner.has_exited());
        present.any(|(_, held)| held.rounds_in_flight.is_some_and(|rounds| rounds > 0))
    }

    /// Warns of what a stop may cost when the objective belongs to Namzu, an outside agent
    /// framework. Namzu does not say when a round is running, so any active objective may have one.
    pub fn stop_warning(&self) -> Option<&'static str> {
        (self.runner().follows() && self.record().phase == Phase::Active).then_some(
            "Namzu loses the verdict of any round that is running now: its work goes on, and it counts as spent.",
        )
    }

    /// Describes the objective's phase in a few words.
    pub fn phase_words(&self) -> &'static str {
        let code = self.record().blocked_reason.as_ref().map(|block| block.code);
        match (self.record().phase, code) {
            _ if self.updated().replaced_by.is_some() => "replaced",
            (Phase::Active, _) => "active",
            (Phase::Paused, _) if self.has_round_in_flight() => "paused, a round in flight",
            (Phase::Paused, _) => "paused",
            (Phase::Complete, _) => "complete",
            (Phase::Blocked, Some(BlockCode::RoundCap)) => "blocked: budget spent",
            (Phase::Blocked, Some(BlockCode::RunnerFailed)) => "blocked: runner failed",
            (Phase::Blocked, Some(BlockCode::External)) => "blocked from outside",
            (Phase::Blocked, None) => "blocked",
        }
    }

    /// Says who blocked the objective from outside and why, which the code `external` does not.
    pub fn external_block(&self) -> Option<&'a str> {
        let block = self.record().blocked_reason.as_ref()?;
        (block.code == BlockCode::External && !block.message.is_empty()).then_some(&*block.message)
    }

    /// The newest `limit` rounds that are known, newest first.
    pub fn rounds(&self, limit: usize) -> Vec<RoundView<'a>> {
        let id = &self.record().id;
        let mut rounds = Vec::new();
        for runner in self.runners() {
            let indexed =
                runner.record.index.rounds.get(id).into_iter().flat_map(|all| all.iter().rev());
            // Take twice as many, since a round can be listed both as a call and as the mission it ran.
            rounds.extend(indexed.take(limit.saturating_mul(2)).filter_map(|(number, work)| {
                let work = runner.record.work(*work)?;
                let turn = match work {
                    Work::Call(call) => call.turn(),
                    Work::Mission(_) => None,
                };
                Some(RoundView { number: *number, runner, work, turn })
            }));
        }
        rounds.sort_by_key(|round| (Reverse(round.number), round.work.mission().is_none()));
        rounds.dedup_by(|call, kept| {
            let is_same = call.number == kept.number;
            kept.turn = kept.turn.or(call.turn.filter(|_| is_same));
            is_same
        });
        rounds.truncate(limit);
        rounds
    }

    /// Returns the failure of the last finished round, and how many rounds in a row have had it.
    pub fn repeated_failure(&self) -> Option<(String, usize)> {
        let rounds = self.rounds(STREAK_ROUNDS);
        let mut failures =
            rounds.iter().skip_while(|round| round.is_live()).map(|round| round.work.failure());
        let failure = failures.next()??;
        let repeats = failures.take_while(|earlier| earlier.as_ref() == Some(&failure)).count();
        Some((failure, repeats + 1))
    }

    /// Returns the typical time from the start of one recent round to the start of the next.
    pub fn round_ms(&self) -> Option<u64> {
        let rounds = self.rounds(RATE_ROUNDS);
        let began = |round: &RoundView| round.runner.wall_time(round.work.started_at(), self.now);
        let mut gaps: Vec<u64> = std::iter::zip(&rounds, rounds.iter().skip(1))
            .map(|(new, old)| began(new).abs_diff(began(old)) / (new.number - old.number))
            .collect();
        // Use the median, so that one long pause does not distort the result.
        gaps.sort_unstable();
        gaps.get(gaps.len().checked_sub(1)? / 2).copied()
    }

    /// Estimates how long the remaining rounds will last at the current pace. Returns `None` if the
    /// objective has stopped or is idle, or if its runner is not responding.
    pub fn budget_lasts_ms(&self) -> Option<u64> {
        let (round_ms, last) = (self.round_ms()?, *self.rounds(1).first()?);
        let idle_ms = last.runner.clock(self.now).abs_diff(last.work.started_at());
        let is_spending = self.record().phase == Phase::Active
            && self.rounds_left() > 0
            && self.runner().is_heard(self.now)
            && (last.is_live() || idle_ms <= round_ms.saturating_mul(MISSED_ROUNDS));
        is_spending.then(|| round_ms.saturating_mul(self.rounds_left()))
    }

    /// True if a call by the agent has been refused since this budget last changed.
    pub fn is_refusing_agent(&self) -> bool {
        self.updated().agent_budget
            && self.record().phase != Phase::Active
            && self.holders.iter().any(|(runner, held)| {
                runner.record.last_refusal().is_some_and(|refusal| refusal.seq > held.seq)
            })
    }
}
