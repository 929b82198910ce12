//! What happened over a period, for a handover: failures, step times, cost and interventions. No I/O.

mod coverage;
mod tally;

use std::{cmp::Reverse, collections::HashMap, ops::Range};

use alphanumeric_sort::compare_str;
use itertools::Itertools;
use serde::Serialize;
pub use tally::Tally;
use tally::{Fact, UNTIMED};

use crate::{
    fleet::words,
    link::RunnerName,
    protocol::{CommandLogged, Method, Millis, MissionStatus, Target, TargetKind},
};

/// A trend counts failures in this many equal parts of the period, oldest first.
pub const TREND_CELLS: usize = 12;
const CHART_CELLS: usize = 48;
pub type Trend = [usize; TREND_CELLS];

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The period, which begins no earlier than the oldest work that is known.
    pub from: Millis,
    pub to: Millis,
    /// The runners whose events do not reach back to the time that was asked for.
    pub gaps: Vec<Gap>,
    pub missions: MissionCounts,
    #[serde(flatten)]
    pub all: Counts,
    /// The failures, and all the steps, in finer parts of the period than a trend has.
    #[serde(skip)]
    pub chart: [Vec<usize>; 2],
    pub causes: Vec<CauseRow>,
    pub robots: Vec<RobotRow>,
    pub capabilities: Vec<CapabilityRow>,
    pub objectives: Vec<ObjectiveRow>,
    pub agents: Vec<AgentRow>,
    pub commands: Vec<CommandRow>,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub runner: RunnerName,
    /// Events from before this time may be missing.
    pub complete_from: Millis,
    /// The runner's very first event came then, so it has no earlier ones.
    pub is_first_event: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct MissionCounts {
    pub ok: usize,
    pub failed: usize,
    pub cancelled: usize,
    pub lost: usize,
}

/// Counts of steps and direct calls that ran to an end. One that was retried counts once.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Counts {
    pub steps: usize,
    pub failures: usize,
    pub trend: Trend,
}

#[derive(Debug, Serialize)]
pub struct CauseRow {
    pub cause: String,
    /// The cause as a filter finds it, with `#` for each number.
    #[serde(skip)]
    pub pattern: String,
    pub failures: usize,
    /// The robot with the most such failures comes first.
    pub robots: Vec<String>,
    pub trend: Trend,
}

#[derive(Debug, Serialize)]
pub struct RobotRow {
    pub robot_id: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The robot's commonest cause of failure.
    pub cause: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct CapabilityRow {
    pub capability: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The times are those of the steps that succeeded.
    pub median_ms: Option<u32>,
    pub p95_ms: Option<u32>,
}

#[derive(Debug, Serialize)]
pub struct ObjectiveRow {
    pub objective_id: String,
    pub objective: String,
    pub rounds: usize,
}

#[derive(Debug, Serialize)]
pub struct AgentRow {
    pub session_id: String,
    pub tokens: i64,
    pub cost_millicents: i64,
}

#[derive(Debug, Serialize)]
pub struct CommandRow {
    pub at: Millis,
    pub runner: RunnerName,
    pub command_id: String,
    pub by: String,
    pub verified: bool,
    pub method: String,
    pub target: Option<Target>,
    /// The command and its target in words, such as `halt amr`.
    pub text: String,
    pub reason: Option<String>,
}

impl Counts {
    fn add(&mut self, failed_in_cell: Option<usize>) {
        self.steps += 1;
        if let Some(cell) = failed_in_cell {
            self.failures += 1;
            self.trend[cell] += 1;
        }
    }
}

impl Report {
    pub fn of(tally: &Tally, asked: Range<Millis>) -> Self {
        let firsts = tally.robots.0.values().filter_map(|steps| Some(steps.front()?.at));
        let firsts = firsts.chain(tally.commands.keys().next().map(|(at, ..)| *at));
        let known_from = firsts.chain(tally.facts.iter().map(|(at, _)| *at)).min();
        let from = known_from.unwrap_or(asked.end).clamp(asked.start.min(asked.end), asked.end);
        let mut report =
            Self { from, to: asked.end, gaps: gaps(tally, asked.start), ..Self::default() };
        report.add_steps(tally);
        report.add_facts(tally);
        let commands =
            tally.commands.iter().filter(|((at, ..), _)| (asked.start..=asked.end).contains(at));
        // A command that went to several runners has one id, and dates from the first to take it.
        let commands = commands.unique_by(|(_, command)| &command.command_id);
        report.commands =
            commands.map(|((at, runner, _), it)| command_row(tally, *at, runner, it)).collect();
        report.commands.reverse();
        report
    }

    /// The totals in a sentence, such as `12 missions: 9 ok, 3 failed. 4 of 50 steps failed (8%).`
    pub fn summary(&self) -> String {
        let MissionCounts { ok, failed, cancelled, lost } = self.missions;
        let counts = [(ok, "ok"), (failed, "failed"), (cancelled, "cancelled"), (lost, "lost")];
        let parts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(n, word)| format!("{n} {word}"));
        let missions = match ok + failed + cancelled + lost {
            0 => String::new(),
            all => format!("{}: {}. ", words::count(all, "mission"), parts.format(", ")),
        };
        match self.all {
            Counts { steps: 0, .. } => format!("{missions}No step ran to its end."),
            Counts { steps, failures, .. } => {
                let (share, steps) = (words::percent(failures, steps), words::count(steps, "step"));
                format!("{missions}{failures} of {steps} failed ({share}).")
            }
        }
    }

    fn add_steps(&mut self, tally: &Tally) {
        let (from, to) = (self.from, self.to);
        let cell = |at: Millis, cells: usize| {
            let period = u128::from(to.abs_diff(from)) + 1;
            (u128::from(at.abs_diff(from)) * cells as u128 / period) as usize
        };
        self.chart = [(); 2].map(|()| vec![0; CHART_CELLS]);
        let mut capabilities = vec![(Counts::default(), Vec::new()); tally.capabilities.0.len()];
        let mut causes = vec![(Counts::default(), Vec::new()); tally.causes.0.len()];
        let text =
            |cause: usize| tally.causes.0[cause].as_deref().unwrap_or(tally.causes.name(cause));
        for robot_id in tally.robots.0.keys() {
            let (mut counts, mut own_causes) = (Counts::default(), HashMap::<usize, usize>::new());
            for step in tally.steps_of(robot_id, from).take_while(|step| step.at <= to) {
                let failed_in = step.cause.map(|_| cell(step.at, TREND_CELLS));
                let column = cell(step.at, CHART_CELLS);
                self.chart[0][column] += usize::from(step.has_failed());
                self.chart[1][column] += 1;
                let (of_capability, times) = &mut capabilities[usize::from(step.capability)];
                [&mut self.all, &mut counts, of_capability]
                    .into_iter()
                    .for_each(|it| it.add(failed_in));
                match step.cause.map(|number| usize::from(number.get() - 1)) {
                    Some(cause) => {
                        causes[cause].0.add(failed_in);
                        *own_causes.entry(cause).or_default() += 1;
                    }
                    None => times.extend((step.duration_ms != UNTIMED).then_some(step.duration_ms)),
                }
            }
            own_causes.iter().for_each(|(cause, count)| causes[*cause].1.push((*count, robot_id)));
            let commonest =
                own_causes.into_iter().max_by_key(|&(cause, count)| (count, Reverse(cause)));
            let (robot_id, cause) =
                (robot_id.to_string(), commonest.map(|(it, _)| text(it).into()));
            self.robots.extend((counts.steps > 0).then_some(RobotRow { robot_id, counts, cause }));
        }
        self.robots.sort_by(|a, b| {
            b.counts
                .failures
                .cmp(&a.counts.failures)
                .then_with(|| compare_str(&a.robot_id, &b.robot_id))
        });
        for (index, (Counts { failures, trend, .. }, mut robots)) in causes.into_iter().enumerate()
        {
            robots.sort_by(|a, b| b.0.cmp(&a.0).then_with(|| compare_str(a.1, b.1)));
            let robots = robots.into_iter().map(|(_, id)| id.to_string()).collect();
            let (cause, pattern) = (text(index).into(), tally.causes.name(index).into());
            self.causes.extend((failures > 0).then_some(CauseRow {
                cause,
                pattern,
                failures,
                robots,
                trend,
            }));
        }
        self.causes.sort_by_key(|row| Reverse(row.failures));
        for (index, (counts, mut times)) in capabilities.into_iter().enumerate() {
            let [median_ms, p95_ms] = [50, 95].map(|percent| {
                let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
                Some(*times.select_nth_unstable(rank).1)
            });
            let capability = tally.capabilities.name(index).into();
            let row = (counts.steps > 0).then_some(CapabilityRow {
                capability,
                counts,
                median_ms,
                p95_ms,
            });
            self.capabilities.extend(row);
        }
        self.capabilities.sort_by_key(|row| Reverse((row.counts.failures, row.counts.steps)));
    }

    fn add_facts(&mut self, tally: &Tally) {
        let mut rounds = vec![0; tally.objectives.0.len()];
        let mut spent = vec![(0, 0); tally.sessions.0.len()];
        for (_, fact) in tally.facts.iter().filter(|(at, _)| (self.from..=self.to).contains(at)) {
            match *fact {
                Fact::Ended(Some(MissionStatus::Ok)) => self.missions.ok += 1,
                Fact::Ended(Some(MissionStatus::Error)) => self.missions.failed += 1,
                Fact::Ended(Some(MissionStatus::Cancelled)) => self.missions.cancelled += 1,
                Fact::Ended(None) => self.missions.lost += 1,
                Fact::Round { objective } => rounds[usize::from(objective)] += 1,
                Fact::Spent { session, tokens, millicents } => {
                    let total = &mut spent[usize::from(session)];
                    *total = (total.0 + i64::from(tokens), total.1 + i64::from(millicents));
                }
            }
        }
        let objectives = tally.objectives.0.iter().zip(rounds).filter(|(_, rounds)| *rounds > 0);
        let objectives = objectives.map(|((id, text), rounds)| ObjectiveRow {
            objective_id: id.to_string(),
            objective: text.clone(),
            rounds,
        });
        self.objectives = objectives.sorted_by_key(|row| Reverse(row.rounds)).collect();
        let agents = tally.sessions.0.keys().zip(spent).filter(|(_, spent)| *spent != (0, 0));
        let agents = agents.map(|(id, (tokens, cost_millicents))| AgentRow {
            session_id: id.to_string(),
            tokens,
            cost_millicents,
        });
        self.agents =
            agents.sorted_by_key(|row| Reverse((row.cost_millicents, row.tokens))).collect();
    }
}

fn gaps(tally: &Tally, from: Millis) -> Vec<Gap> {
    let gaps = tally.coverage.iter().filter_map(|(runner, seen)| {
        let (first_seq, at) = seen.complete_from()?;
        let complete_from = tally.kept_from.map_or(at, |kept_from| kept_from.max(at));
        let is_first_event = first_seq == 1 && complete_from == at;
        (complete_from > from).then(|| Gap {
            runner: runner.clone(),
            complete_from,
            is_first_event,
        })
    });
    gaps.sorted_by_key(|gap| (gap.is_first_event, Reverse(gap.complete_from))).collect()
}

impl Gap {
    /// `time` is [`Self::complete_from`] in words.
    pub fn words(&self, time: &str) -> String {
        match self.is_first_event {
            true => format!("The journal of {} begins at {time}.", self.runner),
            false => {
                format!("INCOMPLETE: what is known of {} reaches back only to {time}.", self.runner)
            }
        }
    }
}

fn command_row(
    tally: &Tally,
    at: Millis,
    runner: &RunnerName,
    command: &CommandLogged,
) -> CommandRow {
    let CommandLogged { command_id, method, target, by, verified, reason, .. } = command.clone();
    let name = target.as_ref().map(|Target { kind, id }| {
        let known = match kind {
            TargetKind::Approval => tally.requests.peek(id),
            TargetKind::Objective => tally.objectives.0.get(&**id),
            _ => None,
        };
        known.filter(|name| !name.is_empty()).unwrap_or(id).as_str()
    });
    let verb = Method::named(&method).map_or(&*method, |it| it.words());
    let text = [verb].into_iter().chain(name).join(" ");
    CommandRow {
        at,
        runner: runner.clone(),
        command_id,
        by,
        verified,
        method,
        target,
        text,
        reason,
    }
}

#[cfg(test)]
mod tests;
