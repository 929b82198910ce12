//! Keeps a few bytes for each step, mission, round and command, so that a whole shift fits in memory.

use std::{
    collections::{BTreeMap, VecDeque},
    hash::{BuildHasher, Hash, RandomState},
};

use hashlink::LruCache;
use indexmap::IndexMap;

use super::coverage::Coverage;
use crate::{
    fleet::{cause_of, words},
    link::{RunnerName, Update},
    protocol::{
        AgentActivity, AgentEvent, ApprovalState, Body, CommandLogged, Event, Method, Millis,
        MissionStatus, Name, StepStatus, TranscriptEntry, Usage, addressed_robot,
    },
};

/// How many steps and calls can be awaiting their results.
const MAX_OPEN: usize = 20_000;
const MAX_COMMANDS: usize = 10_000;
const MAX_NAMES: usize = 20_000;

/// Numbers a bounded set of names. Past the bound, new names share the number of `(others)`.
#[derive(Debug, Default)]
pub(super) struct Names<T>(pub IndexMap<Name, T>);

impl<T: Default> Names<T> {
    fn entry(&mut self, name: &str) -> (u16, &mut T) {
        let index = self.0.get_index_of(name).unwrap_or_else(|| {
            let name = if self.0.len() < MAX_NAMES { &*words::brief(name) } else { "(others)" };
            let entry = self.0.entry(name.into());
            let index = entry.index();
            entry.or_default();
            index
        });
        (index as u16, &mut self.0[index])
    }

    pub fn name(&self, number: usize) -> &str {
        self.0.get_index(number).map_or("", |(name, _)| name)
    }
}

/// A step or a direct call that ran to its end.
#[derive(Clone, Copy, Debug)]
pub struct StepRow {
    pub at: Millis,
    pub(super) duration_ms: u32,
    pub(super) capability: u16,
    /// The number of the cause, counted from 1, if it failed.
    pub(super) cause: Option<std::num::NonZeroU16>,
}

impl StepRow {
    pub fn has_failed(&self) -> bool {
        self.cause.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fact {
    /// A mission or a plan ended. It has no status if it was lost.
    Ended(Option<MissionStatus>),
    Round {
        objective: u16,
    },
    Spent {
        session: u16,
        tokens: i32,
        millicents: i32,
    },
}

#[derive(Debug)]
pub struct Tally {
    max_rows: usize,
    rows: usize,
    /// Goes up with each change, so that a report need be made again only then.
    pub revision: u64,
    /// Everything before this time has been dropped to save memory.
    pub kept_from: Option<Millis>,
    pub(super) coverage: BTreeMap<RunnerName, Coverage>,
    /// Each robot's steps, sorted by time.
    pub(super) robots: Names<VecDeque<StepRow>>,
    pub(super) capabilities: Names<()>,
    /// With each cause is the error's own text, for as long as that has always been the same.
    pub(super) causes: Names<Option<String>>,
    /// By id, each objective's text.
    pub(super) objectives: Names<String>,
    pub(super) sessions: Names<()>,
    pub(super) facts: Vec<(Millis, Fact)>,
    pub(super) commands: BTreeMap<(Millis, RunnerName, u64), CommandLogged>,
    /// What each recently answered request for approval was for, by its id.
    pub(super) requests: LruCache<String, String>,
    /// The robot, the tool and the start of each open step and call, by a hash of its id.
    open: LruCache<u64, (Name, Name, Millis)>,
    hasher: RandomState,
}

impl Tally {
    pub fn keeping(max_rows: usize) -> Self {
        let (robots, capabilities, causes, objectives, sessions) = Default::default();
        let (coverage, facts, commands, hasher) = Default::default();
        let (requests, open) = (LruCache::new(MAX_COMMANDS), LruCache::new(MAX_OPEN));
        Self {
            max_rows,
            rows: 0,
            revision: 0,
            kept_from: None,
            coverage,
            robots,
            capabilities,
            causes,
            objectives,
            sessions,
            facts,
            commands,
            requests,
            open,
            hasher,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Counts the events of an update. `ahead_ms` is how far the runner's clock is ahead.
    pub fn follow(&mut self, runner: &RunnerName, update: &Update, ahead_ms: Millis) {
        // A runner that has no journal counts from 1 again when it restarts.
        if let Update::Synced { reset: true, cursor, .. } = update
            && self.coverage.get(runner).is_some_and(|seen| seen.newest_seq() > cursor.seq)
        {
            self.coverage.remove(runner);
        }
        self.add_all(runner, update.events(), ahead_ms);
    }

    /// Adds events in any order, each once.
    pub(super) fn add_all(&mut self, runner: &RunnerName, events: &[Event], ahead_ms: Millis) {
        let mut events = Vec::from_iter(events);
        events.sort_by_key(|event| event.seq);
        for event in events {
            let at = event.at.saturating_sub(ahead_ms);
            if self.coverage.entry(runner.clone()).or_default().add(event.seq, at) {
                self.count(runner, event, at);
            }
        }
    }

    /// Adds the next event of a file, which has each event once, and each runner's in order.
    pub fn add_next(&mut self, runner: &RunnerName, event: &Event) {
        self.coverage.entry(runner.clone()).or_default().add(event.seq, event.at);
        self.count(runner, event, event.at);
    }

    /// The time before which events of this runner are missing, if any are.
    pub fn complete_from(&self, runner: &RunnerName) -> Option<Millis> {
        let gap =
            self.coverage.get(runner)?.complete_from().filter(|(first_seq, _)| *first_seq > 1);
        gap.map(|(_, at)| at).max(self.kept_from)
    }

    /// Whether older history of this runner would add to a report that begins at `from`.
    pub fn lacks(&self, runner: &RunnerName, from: Millis) -> bool {
        let from = self.kept_from.map_or(from, |kept_from| kept_from.max(from));
        self.coverage.get(runner).and_then(Coverage::complete_from).is_some_and(|(_, at)| at > from)
    }

    /// The robot's steps and direct calls that ended from this time on.
    pub fn steps_of(&self, robot_id: &str, from: Millis) -> impl Iterator<Item = &StepRow> {
        let steps = self.robots.0.get(robot_id).into_iter();
        steps.flat_map(move |steps| steps.range(steps.partition_point(|step| step.at < from)..))
    }

    fn count(&mut self, runner: &RunnerName, event: &Event, at: Millis) {
        self.revision += 1;
        match &event.body {
            Body::ObjectiveUpdated(update) => {
                let (_, text) = self.objectives.entry(&update.objective.id);
                *text = words::brief(&update.objective.objective);
            }
            _ if Some(at) < self.kept_from => {}
            Body::MissionStarted(started) if started.round.is_some() => {
                self.add_round(at, started.objective_id.as_deref())
            }
            Body::StepStarted(step) => {
                let key = self.key((runner, &step.mission_id, step.step_index));
                let first_at = self.open.peek(&key).map_or(at, |(.., first_at)| *first_at);
                self.open.insert(key, (step.robot_id.clone(), Name::default(), first_at));
            }
            Body::Transcript(transcript) => self.add_result(runner, &transcript.entry, at),
            Body::MissionFinished(end) => self.add_fact(at, Fact::Ended(Some(end.result.status))),
            Body::MissionLost(_) => self.add_fact(at, Fact::Ended(None)),
            Body::PlanCompleted(_) => self.add_fact(at, Fact::Ended(Some(MissionStatus::Ok))),
            Body::PlanFailed(_) => self.add_fact(at, Fact::Ended(Some(MissionStatus::Error))),
            Body::PlanStepCompleted(plan) | Body::PlanStepFailed(plan) => {
                let error = matches!(event.body, Body::PlanStepFailed(_));
                let error = error.then(|| plan.payload.error.as_deref().unwrap_or_default());
                let emitter = plan.source_id.as_deref().unwrap_or_default();
                self.add_step(emitter, "(plan step)", at, None, error);
            }
            Body::Agent(agent) => self.add_agent_event(runner, agent, at),
            Body::ApprovalUpdated(approval) if approval.state != ApprovalState::Waiting => {
                let request = format!("{} to {}", approval.robot_id, approval.summary);
                self.requests.insert(approval.approval_id.clone(), words::brief(&request));
            }
            Body::CommandLogged(command) if is_intervention(command) => {
                let reason = command.reason.as_deref().map(words::brief);
                let kept = CommandLogged { reason, result: None, ..command.clone() };
                self.commands.insert((at, runner.clone(), event.seq), kept);
                if self.commands.len() > MAX_COMMANDS {
                    self.commands.pop_first();
                }
            }
            _ => {}
        }
    }

    fn key(&self, id: impl Hash) -> u64 {
        self.hasher.hash_one(id)
    }

    fn add_result(&mut self, runner: &RunnerName, entry: &TranscriptEntry, at: Millis) {
        let result = &entry.result;
        let open = self.open.remove(&self.key((runner, &entry.mission_id, entry.step_index)));
        let error = match result.status {
            StepStatus::Ok => None,
            StepStatus::Error => {
                Some(result.error.as_deref().or(result.message.as_deref()).unwrap_or_default())
            }
            _ => return,
        };
        // A source's own figure includes any wait for approval before the first attempt.
        let seen_ms = open.as_ref().map_or(u64::MAX, |(.., began)| at.abs_diff(*began) + 1);
        let robot = open.map(|(robot, ..)| robot).or_else(|| addressed_robot(&result.inputs));
        let robot = robot.or_else(|| entry.robot_id.clone()).unwrap_or_default();
        self.add_step(&robot, &result.capability, at, Some(result.duration_ms.min(seen_ms)), error);
    }

    fn add_agent_event(&mut self, runner: &RunnerName, agent: &AgentEvent, at: Millis) {
        let key = self.key((runner, &agent.session_id, agent.event.call_id()));
        let robot = agent.robot_id.as_deref().filter(|_| !agent.refused);
        if robot.is_none() && agent.event.kind != "usage" {
            return;
        }
        match (agent.event.activity(), robot) {
            (AgentActivity::Usage(usage @ Usage { cost_millicents, .. }), _) => {
                let [tokens, millicents] = [usage.tokens(), cost_millicents].map(|figure| {
                    figure.unwrap_or(0).clamp(i32::MIN.into(), i32::MAX.into()) as i32
                });
                let (session, ()) = self.sessions.entry(&agent.session_id);
                self.add_fact(at, Fact::Spent { session, tokens, millicents });
            }
            (AgentActivity::ToolUse(used), Some(robot)) => {
                self.open.insert(key, (robot.into(), used.name.into(), at));
                self.add_round(at, agent.round.and(agent.objective_id.as_deref()));
            }
            (AgentActivity::ToolResult(result), Some(robot)) if !agent.cancelled => {
                let open = self.open.remove(&key);
                let tool = open.as_ref().map_or("(direct call)", |(_, tool, _)| tool);
                let error = (!result.success).then(|| result.text_for_agent());
                let took_ms = open.as_ref().map(|(.., began)| at.abs_diff(*began));
                self.add_step(robot, tool, at, took_ms, error);
            }
            _ => {}
        }
    }

    fn add_round(&mut self, at: Millis, objective_id: Option<&str>) {
        if let Some((objective, _)) = objective_id.map(|id| self.objectives.entry(id)) {
            self.add_fact(at, Fact::Round { objective });
        }
    }

    fn add_step(
        &mut self,
        robot: &str,
        name: &str,
        at: Millis,
        ms: Option<u64>,
        error: Option<&str>,
    ) {
        let cause = error.and_then(|error| {
            let (count, error_line) = (self.causes.0.len(), error.trim().lines().next());
            let (number, text) = self.causes.entry(&cause_of(error, robot));
            let is_same = usize::from(number) == count || text.as_deref() == error_line;
            *text =
                error_line.filter(|line| is_same && words::brief(line) == *line).map(String::from);
            std::num::NonZeroU16::new(number + 1)
        });
        let duration_ms = ms.and_then(|ms| ms.try_into().ok()).unwrap_or(UNTIMED);
        let (capability, ()) = self.capabilities.entry(name);
        let (_, steps) = self.robots.entry(robot);
        let position = steps.partition_point(|step| step.at <= at);
        // Doubling would waste up to half of the memory that all robots' steps may take.
        if steps.len() == steps.capacity() {
            steps.reserve_exact(steps.len() / 8 + 8);
        }
        steps.insert(position, StepRow { at, duration_ms, capability, cause });
        self.row_added();
    }

    fn add_fact(&mut self, at: Millis, fact: Fact) {
        self.facts.push((at, fact));
        self.row_added();
    }

    /// Drops the oldest eighth of the rows when there are too many.
    fn row_added(&mut self) {
        self.rows += 1;
        if self.rows <= self.max_rows {
            return;
        }
        let steps = self.robots.0.values().flatten().map(|step| step.at);
        let all = steps.chain(self.facts.iter().map(|(at, _)| *at));
        let mut sample = Vec::from_iter(all.step_by(self.rows.div_ceil(10_000)));
        let eighth = sample.len() / 8;
        let from = sample.select_nth_unstable(eighth).1.saturating_add(1);
        for steps in self.robots.0.values_mut() {
            steps.drain(..steps.partition_point(|step| step.at < from));
        }
        self.facts.retain(|(at, _)| *at >= from);
        self.rows = self.facts.len() + self.robots.0.values().map(VecDeque::len).sum::<usize>();
        self.kept_from = Some(from);
    }
}

/// The duration of a step whose start is not known.
pub(super) const UNTIMED: u32 = u32::MAX;

/// Whether the command stopped, released or approved something, as opposed to starting routine work.
fn is_intervention(command: &CommandLogged) -> bool {
    let routine = [Method::RunMission, Method::CreateObjective, Method::Acknowledge];
    command.result.as_ref().is_some_and(|accepted| accepted.changed)
        && Method::named(&command.method).is_some_and(|method| !routine.contains(&method))
}
