//! What a client knows of every runner, built by folding the runners' events into state. No I/O.
//!
//! Folding an event twice changes nothing, and the order of arrival does not matter: of two events
//! that set the same thing, the higher `seq` wins. Text is kept as it came, so clean it before it
//! is shown.
//!
//! *Work* is a mission, a plan or an agent's tool call. A *plan* comes from an outside planner, its
//! *emitter*, and reins only watches it. A *lane* is the row of one robot or emitter. A runner's
//! *present* is the events that make up its current state, with all unfinished work; the rest is
//! its *history*.

mod agent;
mod approvals;
mod attention;
mod bulk;
mod call;
mod cause;
mod conversation;
mod failures;
mod id_slab;
mod index;
mod lint;
mod log;
mod mission;
mod movement;
mod objective;
mod plan;
mod problems;
mod record;
mod robot;
mod runner;
mod span;
mod stamped;
mod status;
mod step;
mod summary;
pub mod words;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::OnceLock,
};

pub use agent::AgentSession;
use alphanumeric_sort::compare_str;
pub use attention::{Attention, OwnAcknowledgements};
pub use call::{CallOutcome, ToolCall};
pub use cause::cause_of;
pub use conversation::{AgentTurn, Conversation, ConversationEntry};
use indexmap::IndexMap;
use itertools::{Either, Itertools};
pub use log::{LogEntry, LogLine};
pub use mission::MissionRun;
pub use movement::{Alarm, Readings};
pub use objective::{ObjectiveView, RoundView};
pub use plan::{Plan, PlanStep};
pub use problems::{Concern, Subject};
pub use record::{RunnerRecord, Work};
pub use robot::RobotView;
pub use runner::{Health, RunnerView};
pub use span::{Span, SpanKind};
pub use stamped::Stamped;
pub use status::WorkStatus;
pub use step::{StepState, StepView};

use crate::{
    clock::Now,
    link::{RunnerName, Update},
    protocol::{Level, Millis, Name},
    site::SiteHalt,
};

/// Roughly how much memory all runners' missions and calls may take. The oldest go first.
const WORK_BYTES: usize = 44 << 20;
const MAX_LINK_CHANGES: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Fleet {
    runners: BTreeMap<RunnerName, Box<RunnerView>>,
    /// A cache of the runners that may have each lane, so that finding a robot need not search them
    /// all. Adding a lane clears it.
    holders: OnceLock<IndexMap<Name, Vec<RunnerName>>>,
    /// The runners that are not known only from a summary. On a site, they are few.
    detailed: BTreeSet<RunnerName>,
    /// By site, the halts that its broker holds for every runner.
    pub site_halts: BTreeMap<RunnerName, Vec<SiteHalt>>,
    lane_count: usize,
    work_bytes: usize,
    link_changes: VecDeque<LinkChange>,
    revision: u64,
}

/// A log line about a connection, such as its loss. The client writes it; no runner sends it.
#[derive(Clone, Debug)]
pub struct LinkChange {
    /// A number that identifies this change, and is higher for later ones.
    pub number: u64,
    pub wall_ms: Millis,
    pub runner: RunnerName,
    pub level: Level,
    pub text: String,
}

impl Default for Fleet {
    fn default() -> Self {
        Self::keeping(WORK_BYTES)
    }
}

impl Fleet {
    pub fn keeping(work_bytes: usize) -> Self {
        let (runners, holders, detailed, site_halts, link_changes) = Default::default();
        Self {
            runners,
            holders,
            detailed,
            site_halts,
            lane_count: 0,
            work_bytes,
            link_changes,
            revision: 0,
        }
    }

    pub fn keep(&mut self, work_bytes: usize) {
        self.work_bytes = work_bytes;
    }

    /// Folds in an update. [`Update::Command`] is ignored: the command's sender handles it.
    pub fn apply(&mut self, name: &RunnerName, update: Update, now: Now) {
        if !matches!(update, Update::Heartbeat(_) | Update::Telemetry(_) | Update::Picture { .. }) {
            self.revision += 1;
        }
        let update = match update {
            Update::SiteHalts(halts) if halts.is_empty() => {
                return drop(self.site_halts.remove(name));
            }
            Update::SiteHalts(halts) => return drop(self.site_halts.insert(name.clone(), halts)),
            Update::SiteReleased { .. } => return,
            Update::Removed => {
                self.detailed.remove(name);
                self.lane_count -=
                    self.runners.remove(name).map_or(0, |it| it.record.index.lanes.len());
                return;
            }
            update => update,
        };
        let share = self.work_bytes / self.detailed.len().max(1);
        let runner = self.runners.entry(name.clone()).or_insert_with(|| {
            self.detailed.insert(name.clone());
            RunnerView::new(name.clone()).into()
        });
        let (was_summarized, lanes) = (runner.is_summarized(), runner.record.index.lanes.len());
        let change = runner.apply(update, now);
        runner.record.trim(share);
        self.lane_count = self.lane_count + runner.record.index.lanes.len() - lanes;
        match (was_summarized, runner.is_summarized()) {
            (false, true) => drop(self.detailed.remove(name)),
            (true, false) => drop(self.detailed.insert(name.clone())),
            _ => {}
        }
        if std::mem::take(&mut runner.record.index.has_new_lane) {
            self.holders.take();
        }
        if let Some((level, text)) = change {
            if self.link_changes.len() == MAX_LINK_CHANGES {
                self.link_changes.pop_front();
            }
            let (number, wall_ms, runner) = (self.revision, now.wall_ms, name.clone());
            self.link_changes.push_back(LinkChange { number, wall_ms, runner, level, text });
        }
    }

    /// Goes up with every update except heartbeats and telemetry, so that callers can cache by it.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Lists the runners, sorted by name.
    pub fn runners(&self) -> impl ExactSizeIterator<Item = &RunnerView> + Clone {
        self.runners.values().map(Box::as_ref)
    }

    /// Lists the runners whose events this client takes. Use it for whatever runs in every frame.
    pub fn detailed_runners(&self) -> impl Iterator<Item = &RunnerView> + Clone {
        match self.summarized_count() {
            0 => Either::Left(self.runners()),
            _ => Either::Right(self.detailed.iter().filter_map(|name| self.runner(name))),
        }
    }

    /// Counts the runners that are known only from their summaries.
    pub fn summarized_count(&self) -> usize {
        self.runners.len() - self.detailed.len()
    }

    pub fn runner(&self, name: &str) -> Option<&RunnerView> {
        self.runners.get(name).map(Box::as_ref)
    }

    /// Returns the names of each lane's runners, with the lanes in natural order: amr-2, amr-10.
    fn holders_by_lane(&self) -> &IndexMap<Name, Vec<RunnerName>> {
        self.holders.get_or_init(|| {
            let mut holders = IndexMap::<_, Vec<_>>::new();
            for runner in self.runners() {
                for lane in runner.record.index.lanes.keys() {
                    holders.entry(lane.clone()).or_default().push(runner.name.clone());
                }
            }
            holders.sort_unstable_by(|one, _, other, _| compare_str(one, other));
            holders
        })
    }

    /// Lists the runners that may have this lane, sorted by name.
    fn holders(&self, lane: &str) -> impl Iterator<Item = &RunnerView> {
        self.holders_by_lane().get(lane).into_iter().flatten().filter_map(|name| self.runner(name))
    }

    /// Lists missions and plans: unfinished ones first, then the newest. The list is lazy, so
    /// taking one screenful is cheap.
    pub fn ranked_missions(&self, now: Now) -> impl Iterator<Item = (&RunnerView, &MissionRun)> {
        let each = self.runners().enumerate().map(|(position, runner)| {
            runner.record.index.ranks.iter().rev().map(move |rank| {
                let started_at = runner.wall_time(rank.started_at, now);
                ((rank.is_live, started_at, Reverse(position)), (runner, rank.id))
            })
        });
        let ranked = each.kmerge_by(|one, other| one.0 > other.0);
        ranked.filter_map(|(_, (runner, id))| Some((runner, runner.record.work(id)?.mission()?)))
    }

    pub fn mission_count(&self) -> usize {
        self.runners().map(|runner| runner.record.mission_count()).sum()
    }

    /// Lists the changes of connection, oldest first.
    pub fn link_changes(&self) -> impl DoubleEndedIterator<Item = &LinkChange> {
        self.link_changes.iter()
    }

    /// Lists each robot once, however many runners have it. Work that names no robot has the empty id.
    pub fn robot_ids(&self) -> BTreeSet<&str> {
        self.runners().flat_map(|runner| runner.record.robot_ids()).collect()
    }

    /// Lists the ids of the robots, and then those of the emitters of plans.
    pub fn lane_ids(&self) -> Vec<&str> {
        // Each frame calls this, so avoid sorting when every cached lane is a robot's, as is usual.
        let holders = self.holders_by_lane();
        let held: usize = holders.values().map(Vec::len).sum();
        if held == self.runners().map(|runner| runner.record.robot_ids().count()).sum::<usize>() {
            return holders.keys().map(|id| &**id).collect();
        }
        let robots = self.robot_ids();
        let emitters = self.runners().flat_map(|runner| runner.record.emitter_ids());
        let emitters: BTreeSet<_> = emitters.filter(|id| !robots.contains(id)).collect();
        robots.into_iter().sorted_by(|one, other| compare_str(one, other)).chain(emitters).collect()
    }

    /// Counts the lanes. A lane counts once for each runner that has it.
    pub fn lane_count(&self) -> usize {
        self.lane_count
    }

    /// Finds a robot, or an emitter of plans, by the id of its lane.
    pub fn robot(&self, id: &str, now: Now) -> Option<RobotView<'_>> {
        RobotView::gather(self, id, now)
    }

    /// Lists each objective once, however many runners share it.
    pub fn objective_ids(&self) -> BTreeSet<&str> {
        self.runners().flat_map(|runner| runner.record.objective_ids()).collect()
    }

    pub fn objective(&self, id: &str, now: Now) -> Option<ObjectiveView<'_>> {
        ObjectiveView::gather(self, id, now)
    }

    /// Lists what a human should act on, and then the halts. It is slow: it visits every lane.
    pub fn attention(&self, now: Now) -> Vec<Attention> {
        let mut items = self.inbox(&OwnAcknowledgements::new(), now);
        items.retain(|item| item.acknowledged_by.is_none());
        items
    }

    /// Like [`Self::attention`], followed by the items that have been acknowledged.
    pub fn inbox(&self, own: &OwnAcknowledgements, now: Now) -> Vec<Attention> {
        attention::gather(self, own, now)
    }

    /// Lists the operators of the other consoles on any runner that is responding.
    pub fn other_consoles(&self, now: Now) -> BTreeSet<&str> {
        let heard = self.detailed_runners().filter(|runner| runner.is_heard(now));
        heard.flat_map(|runner| &runner.consoles).map(String::as_str).collect()
    }
}

#[cfg(test)]
mod activity_tests;
#[cfg(test)]
pub mod script;
#[cfg(test)]
mod tests;
