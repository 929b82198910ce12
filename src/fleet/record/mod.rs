//! Folds one runner's events, in any order, into a record of its robots, work and log.

mod logbook;
mod trim;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use logbook::Logbook;

use super::{
    AgentSession, CallOutcome, LogEntry, MissionRun, Stamped, ToolCall,
    agent::{AgentSessions, ParsedAgentEvent},
    approvals::ApprovalRecord,
    failures::Failures,
    id_slab::IdSlab,
    index::{Index, Lane, WorkId, WorkSet, WorkSlot},
    log,
};
use crate::protocol::{
    AgentActivity, AgentEvent, ApprovalState, Body, Capability, Event, FloorMap, InboxUpdated,
    Level, Millis, Notice, Objective, ObjectiveUpdated, PolicyUpdated, Robot, RunnerUpdated,
    json::shorten_text, limits,
};

const MAX_ALERTS: usize = 100;
const MAX_OBJECTIVES: usize = 2_000;
const MAX_ROBOTS: usize = 50_000;
/// What an event costs in memory beyond its text.
const EVENT_OVERHEAD_BYTES: usize = 128;
/// What a mission costs in memory beyond its events: its own fields and its index entries.
const MISSION_OVERHEAD_BYTES: usize = 832;

#[derive(Clone, Debug, Default)]
pub struct RunnerRecord {
    condition: Option<Stamped<RunnerUpdated>>,
    capabilities: Option<Stamped<Vec<Capability>>>,
    missions: IdSlab<MissionRun>,
    /// The slots of missions that only notices have named. These missions are in no index.
    notice_only: BTreeSet<usize>,
    /// The tool calls that have an id, under the key `session/id`.
    calls: IdSlab<ToolCall>,
    sessions: AgentSessions,
    objectives: BTreeMap<String, Option<Stamped<ObjectiveUpdated>>>,
    pub approvals: ApprovalRecord,
    pub log: Logbook,
    /// The newest alerts, by `seq`.
    pub(super) alerts: BTreeMap<u64, Stamped<Notice>>,
    pub(super) failures: Failures,
    inbox: Option<Stamped<InboxUpdated>>,
    floor_map: Option<Stamped<Box<FloorMap>>>,
    refusal: Option<Stamped<String>>,
    pub(super) index: Index,
    lists_robots: bool,
    work_bytes: usize,
    /// If running work keeps the record over its limit, the next trim waits until it is this large.
    trim_at_bytes: usize,
    /// The runner has more than `MAX_ROBOTS` robots, so some are missing here.
    pub has_unkept_robots: bool,
    /// Work that ended before this time may have been dropped to save memory.
    pub(super) forgotten_until: Option<Millis>,
    /// How many events were of a type that this version does not know.
    pub unknown: u64,
    pub unreadable: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work<'a> {
    Mission(&'a MissionRun),
    Call(&'a ToolCall),
}

impl<'a> Work<'a> {
    pub fn mission(self) -> Option<&'a MissionRun> {
        match self {
            Self::Mission(mission) => Some(mission),
            Self::Call(_) => None,
        }
    }

    pub fn failure(self) -> Option<String> {
        match self {
            Self::Mission(mission) => mission.failure(),
            Self::Call(call) => (call.outcome() == CallOutcome::Failed)
                .then(|| format!("{}: {}", call.tool, call.reply().unwrap_or("failed"))),
        }
    }

    pub fn started_at(self) -> Millis {
        match self {
            Self::Mission(mission) => mission.started_at,
            Self::Call(call) => call.started_at(),
        }
    }
}

impl RunnerRecord {
    /// Folds in one event. `present` is false for an event from history. Work known only from
    /// history is never shown as running, because the runner's present includes all running work.
    pub fn apply(&mut self, event: Event, present: bool) {
        let stamp = Stamped { seq: event.seq, at: event.at, value: () };
        let bytes = event.json.text().len() + EVENT_OVERHEAD_BYTES;
        let is_abridged = event.is_abridged();
        match event.body {
            Body::RunnerUpdated(condition) => {
                self.log.write(stamp.with(LogEntry::Runner(condition.clone())));
                stamp.with(condition).store_if_newer(&mut self.condition);
            }
            Body::CapabilitiesListed(listed) => {
                stamp.with(listed.capabilities).store_if_newer(&mut self.capabilities);
            }
            Body::RobotUpdated(robot) => {
                self.lists_robots = true;
                if let Some(lane) = self.lane_within_limit(&robot.robot_id) {
                    lane.set_robot(stamp.with(robot));
                }
            }
            Body::StopSent(stop) => {
                if !stop.changed_nothing() {
                    self.log.write(stamp.with(LogEntry::Stop(stop.clone())));
                }
                if let Some(lane) = self.lane_within_limit(&stop.robot_id) {
                    lane.add_stop(stamp.with(stop));
                }
            }
            Body::ObjectiveUpdated(updated) => self.apply_objective(stamp.with(updated)),
            Body::Agent(agent) => self.apply_agent(stamp, agent, bytes, present),
            Body::ApprovalUpdated(approval) => {
                // An operator's answer is in the log already, as a command.
                if !matches!(approval.state, ApprovalState::Approved | ApprovalState::Denied) {
                    self.log
                        .write(stamp.with(LogEntry::Approval(approval.clone().outline().into())));
                }
                self.approvals.apply(stamp.seq, *approval, present);
            }
            Body::PolicyUpdated(updated) => {
                let outline = PolicyUpdated { rules: None, ..updated.clone() };
                self.log.write(stamp.with(LogEntry::Policy(outline)));
                // A policy from history may be one that the runner has since been started without.
                if present {
                    self.approvals.apply_policy(stamp.with(updated));
                }
            }
            Body::InboxUpdated(inbox) => _ = stamp.with(inbox).store_if_newer(&mut self.inbox),
            Body::MapUpdated(map) => _ = stamp.with(map).store_if_newer(&mut self.floor_map),
            Body::CommandLogged(command) => {
                self.log.write(stamp.with(LogEntry::Command(command)));
            }
            Body::Notice(mut notice) => {
                shorten_text(&mut notice.message, limits::REASON_BYTES);
                let entry = LogEntry::Notice(notice.clone());
                if notice.level == Level::Alert && !log::duplicates_attention(&notice) {
                    self.alerts.insert(stamp.seq, stamp.with(notice.clone()));
                    if self.alerts.len() > MAX_ALERTS {
                        self.alerts.pop_first();
                    }
                }
                let lane = notice.robot_id.as_deref().and_then(|id| self.index.lanes.get_mut(id));
                if let Some(lane) = lane.filter(|_| notice.level == Level::Warning)
                    && lane.warning.as_ref().is_none_or(|held| held.seq < stamp.seq)
                {
                    lane.warning = Some(stamp.with(notice.message.clone()).into());
                }
                self.log.write(stamp.with(entry));
                self.apply_to_mission(stamp, Body::Notice(notice), bytes, present, false);
            }
            Body::Unreadable { kind, cause } => {
                let is_new = self.log.write(stamp.with(LogEntry::Unreadable { kind, cause }));
                self.unreadable += u64::from(is_new);
            }
            body if body.work_id().is_some() => {
                self.apply_to_mission(stamp, body, bytes, present, is_abridged);
            }
            body => {
                let is_new =
                    self.log.write(stamp.with(LogEntry::Unknown { kind: body.kind().into() }));
                self.unknown += u64::from(is_new);
            }
        }
    }

    fn lane_within_limit(&mut self, robot: &str) -> Option<&mut Lane> {
        let fits = self.index.lanes.len() < MAX_ROBOTS || self.index.lanes.contains_key(robot);
        self.has_unkept_robots |= !fits;
        fits.then(|| self.index.lane_mut(robot.into()))
    }

    fn apply_objective(&mut self, updated: Stamped<ObjectiveUpdated>) {
        let slot = self.objectives.entry(updated.objective.id.clone()).or_default();
        updated.store_if_newer(slot);
        if self.objectives.len() > MAX_OBJECTIVES {
            let oldest = self.objectives.values().flatten().min_by_key(|stored| stored.seq);
            if let Some(id) = oldest.map(|stored| stored.objective.id.clone()) {
                self.objectives.remove(&id);
            }
        }
    }

    fn apply_to_mission(
        &mut self,
        stamp: Stamped<()>,
        body: Body,
        bytes: usize,
        present: bool,
        is_abridged: bool,
    ) {
        let Some(id) = body.work_id() else { return };
        let dispatched_to = match &body {
            Body::StepStarted(step) => Some(step.robot_id.clone()),
            _ => None,
        };
        let (slot, mission) = self.missions.get_or_make(id, |id| MissionRun::new(id.clone()));
        let (before, bytes_before) = (mission.placement(), mission.bytes);
        mission.bytes = mission.bytes.max(MISSION_OVERHEAD_BYTES);
        if mission.apply(stamp, body, present, is_abridged) {
            mission.bytes += bytes;
        }
        self.work_bytes += mission.bytes - bytes_before;
        let after = mission.placement();
        if mission.is_over() {
            self.failures.update(mission);
        }
        if after.is_none() {
            self.notice_only.insert(slot);
        } else if before.is_none() {
            self.notice_only.remove(&slot);
        }
        self.index.relocate(WorkSlot::Mission(slot), before.as_ref(), after.as_ref());
        if let Some(robot) = dispatched_to {
            self.index.lane_mut(robot).dispatched = true;
        }
    }

    fn apply_agent(&mut self, stamp: Stamped<()>, event: AgentEvent, bytes: usize, present: bool) {
        if event.refused && event.event.kind == "tool_result" {
            let mut message = event.event.content.clone().unwrap_or_default();
            shorten_text(&mut message, limits::REASON_BYTES);
            self.log.write(stamp.with(LogEntry::AgentRefused(message.clone())));
            stamp.with(message).store_if_newer(&mut self.refusal);
        }
        let session = event.session_id.clone();
        let event = Arc::new(stamp.with(ParsedAgentEvent::from(event)));
        self.sessions.apply(&session, event.clone(), bytes, present);
        let (AgentActivity::ToolUse(_) | AgentActivity::ToolResult(_), Some(id)) =
            (&event.activity, &event.call_id)
        else {
            return;
        };
        let (slot, call) =
            self.calls.get_or_make(&format!("{session}/{id}"), |_| ToolCall::default());
        let before = call.placement();
        if call.apply(event, present) {
            call.bytes += bytes;
            self.work_bytes += bytes;
        }
        self.index.relocate(WorkSlot::Call(slot), before.as_ref(), call.placement().as_ref());
    }

    pub fn condition(&self) -> Option<&RunnerUpdated> {
        self.condition.as_deref()
    }

    pub(super) fn condition_seq(&self) -> u64 {
        self.condition.as_ref().map_or(0, |condition| condition.seq)
    }

    pub(super) fn inbox(&self) -> Option<&InboxUpdated> {
        self.inbox.as_deref()
    }

    pub fn floor_map(&self) -> Option<&FloorMap> {
        self.floor_map.as_ref().map(|map| &*map.value)
    }

    /// Returns `None` if the runner has not listed its capabilities.
    pub fn capabilities(&self) -> Option<&[Capability]> {
        self.capabilities.as_ref().map(|listed| &listed.value[..])
    }

    /// The robots that the runner says it has.
    pub fn robots(&self) -> impl Iterator<Item = &Robot> {
        let listed = self.index.lanes.values().filter_map(|lane| lane.robot.as_deref());
        listed.filter(|robot| !robot.retired)
    }

    pub fn robot_ids(&self) -> impl Iterator<Item = &str> {
        let robots = self.index.lanes.iter().filter(|(_, lane)| !lane.is_emitter());
        robots.filter(|(_, lane)| self.is_visible(lane)).map(|(id, _)| &**id)
    }

    pub(super) fn emitter_ids(&self) -> impl Iterator<Item = &str> {
        self.index.lanes.iter().filter(|(_, lane)| lane.is_emitter()).map(|(id, _)| &**id)
    }

    pub(super) fn lane(&self, robot: &str) -> Option<&Lane> {
        self.index.lanes.get(robot).map(Box::as_ref).filter(|lane| self.is_visible(lane))
    }

    /// Hides a retired robot, and one that a mission named but never used, which may be a typo.
    fn is_visible(&self, lane: &Lane) -> bool {
        match &lane.robot {
            Some(robot) => !robot.retired || robot.halted.is_some(),
            None => lane.dispatched || lane.is_emitter() || !self.lists_robots,
        }
    }

    pub(super) fn objective_ids(&self) -> impl Iterator<Item = &str> {
        self.objectives.keys().map(String::as_str)
    }

    pub(super) fn objective(&self, id: &str) -> Option<&Stamped<ObjectiveUpdated>> {
        self.objectives.get(id)?.as_ref()
    }

    /// The budget of the agent that is attached to this runner.
    pub fn agent_budget(&self) -> Option<&Objective> {
        let stored = self.objectives.values().flatten();
        let budgets = stored.filter(|stored| stored.agent_budget && stored.replaced_by.is_none());
        budgets.max_by_key(|stored| stored.seq).map(|stored| &stored.value.objective)
    }

    pub fn mission(&self, id: &str) -> Option<&MissionRun> {
        self.missions.get(id).filter(|mission| mission.first_seq != u64::MAX)
    }

    pub fn mission_count(&self) -> usize {
        self.index.ranks.len()
    }

    /// Lists the missions and plans, newest first.
    pub fn missions(&self) -> impl Iterator<Item = &MissionRun> {
        self.newest_first(&self.index.all).filter_map(Work::mission)
    }

    /// The missions that were started as reruns of this one, newest first.
    pub fn reruns_of(&self, id: &str) -> impl Iterator<Item = &MissionRun> {
        let reruns = self.index.reruns.get(id).into_iter();
        reruns.flat_map(|reruns| self.newest_first(reruns)).filter_map(Work::mission)
    }

    /// The plans that serve a goal, newest first.
    pub fn plans_for(&self, goal_id: &str) -> impl Iterator<Item = &MissionRun> + use<'_> {
        let plans = self.index.goals.get(goal_id).into_iter();
        plans.flat_map(|plans| self.newest_first(plans)).filter_map(Work::mission)
    }

    pub fn has_goals(&self) -> bool {
        !self.index.goals.is_empty()
    }

    pub fn sessions(&self) -> impl Iterator<Item = &AgentSession> {
        self.sessions.by_id.values()
    }

    pub fn session(&self, id: &str) -> Option<&AgentSession> {
        self.sessions.by_id.get(id)
    }

    /// Unfinished missions and calls, newest first.
    pub fn live_work(&self) -> impl Iterator<Item = Work<'_>> {
        self.newest_first(&self.index.live)
    }

    pub(super) fn work(&self, id: WorkId) -> Option<Work<'_>> {
        match id.slot {
            WorkSlot::Mission(slot) => self.missions.at(slot).map(Work::Mission),
            WorkSlot::Call(slot) => self.calls.at(slot).map(Work::Call),
        }
    }

    pub(super) fn newest_first<'a>(&'a self, ids: &'a WorkSet) -> impl Iterator<Item = Work<'a>> {
        ids.iter().rev().filter_map(|&id| self.work(id))
    }

    /// Returns the message with which the runner last refused a call by the agent.
    pub fn last_refusal(&self) -> Option<&Stamped<String>> {
        self.refusal.as_ref()
    }
}
