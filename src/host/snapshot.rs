//! Keeps the snapshot: the events that a new client needs to know the current state. No I/O.
//!
//! An *item* is the events of one mission, plan, agent turn, tool call or approval. It is in the
//! snapshot while it is unfinished or is a robot's latest. A *record* is an event that replaces
//! the last. The newest alerts are kept too, for an operator who was away.

use std::collections::{HashMap, VecDeque};

use hashlink::LruCache;
use indexmap::IndexMap;
use itertools::{Either, Itertools};

use super::{item_events::ItemEvents, summary::RecentFailures};
use crate::protocol::{
    AgentEvent, Approval, ApprovalState, Body, Event, Json, Level, StepStatus, robot_id,
};

const MAX_ITEMS: usize = 30_000;
const MAX_RECORDS: usize = 30_000;
const MAX_ALERTS: usize = 50;
/// The records that can be large, and that an outline does without.
const BULKY: [&str; 3] = ["capabilities_listed", "inbox_updated", "map_updated"];
/// How many finished items are remembered, so that a late event is still filed under its item.
const MAX_ENDED: usize = 4_096;

/// The subject of the records that outlast a restart, so that the journal's index finds the newest.
/// Journals hold this value, so it must not change.
pub const LASTING: &str = "policy";

/// An event, with the columns by which the journal indexes it.
#[derive(Clone, Debug)]
pub struct JournalEntry {
    pub seq: u64,
    /// The `seq` of the first event of the item that this event belongs to.
    pub item: u64,
    pub kind: String,
    /// The id of the mission, plan, objective, command or robot that the event is about.
    pub subject: Option<String>,
    /// A command's target, the objective of a round, or the mission of an approval.
    pub parent: Option<String>,
    pub ends_item: bool,
    pub json: Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ItemKey {
    Mission(String),
    Plan(String),
    Approval(String),
    Turn { session: String },
    Call { session: String, id: String },
}

#[derive(Debug, Default)]
pub(super) struct SnapshotItem {
    first_seq: u64,
    pub events: ItemEvents,
    /// The robot that the item was last on.
    robot: Option<String>,
    parent: Option<String>,
    announced: bool,
    pub ended: bool,
    /// The number of robots whose latest work this item is.
    latest_on: usize,
}

#[derive(Debug)]
pub struct Snapshot {
    /// The latest record of each kind and subject, with its `seq`.
    pub(super) records: IndexMap<(String, Option<String>), (u64, Json)>,
    pub(super) items: IndexMap<ItemKey, SnapshotItem>,
    latest_by_robot: HashMap<String, ItemKey>,
    ended: LruCache<ItemKey, u64>,
    pub(super) alerts: VecDeque<(u64, Json)>,
    pub(super) failures: RecentFailures,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            records: IndexMap::new(),
            items: IndexMap::new(),
            latest_by_robot: HashMap::new(),
            ended: LruCache::new(MAX_ENDED),
            alerts: VecDeque::new(),
            failures: RecentFailures::default(),
        }
    }
}

impl Snapshot {
    /// Every event of the snapshot, unabridged, in `seq` order.
    pub fn events(&self) -> Vec<Json> {
        let items = self.items.values().flat_map(|item| item.events.whole());
        let others = self.records.values().chain(&self.alerts).map(|(seq, json)| (*seq, json));
        in_order(others.chain(items).collect())
    }

    /// Splits the abridged snapshot in two. The outline has the state of robots and running work,
    /// in `seq` order. The rest is newest first, so that finished work never appears to run.
    pub fn outline_and_rest(&self) -> (Vec<Json>, Vec<Json>) {
        let records = self.records.iter();
        let records =
            records.map(|((kind, _), (seq, json))| (!BULKY.contains(&&**kind), (*seq, json)));
        let items = self.items.values().flat_map(|item| {
            item.events.abridged().map(|(is_essential, event)| (is_essential && !item.ended, event))
        });
        let alerts = self.alerts.iter().map(|(seq, json)| (false, (*seq, json)));
        let (outline, rest) = records.chain(items).chain(alerts).partition_map(
            |(is_outline, event)| match is_outline {
                true => Either::Left(event),
                false => Either::Right(event),
            },
        );
        (in_order(outline), in_order(rest).into_iter().rev().collect())
    }

    /// Unfinished missions that this runner started. Those run elsewhere may still be going.
    pub fn unfinished_missions(&self) -> Vec<String> {
        let unfinished = self.items.iter().filter(|(_, item)| item.announced && !item.ended);
        let ids = unfinished.filter_map(|(key, _)| match key {
            ItemKey::Mission(id) => Some(id.clone()),
            _ => None,
        });
        ids.collect()
    }

    pub fn unanswered_approvals(&self) -> Vec<Approval> {
        let open = self.items.iter().filter(|(key, _)| matches!(key, ItemKey::Approval(_)));
        let events = open.flat_map(|(_, item)| item.events.whole());
        events.filter_map(|(_, json)| json.read().ok()).collect()
    }

    /// Adds an event and returns its journal entry. `abridged` is the result of
    /// [`Event::abridged`].
    pub fn add(&mut self, event: &Event, abridged: Option<Json>) -> JournalEntry {
        let mut entry = JournalEntry {
            seq: event.seq,
            item: event.seq,
            kind: event.body.kind().into(),
            subject: subject(&event.body).map(String::from),
            parent: parent(&event.body).map(String::from),
            ends_item: true,
            json: event.json.clone(),
        };
        if matches!(&event.body, Body::Notice(notice) if notice.level == Level::Alert) {
            self.alerts.push_back((event.seq, event.json.clone()));
            self.alerts.drain(..self.alerts.len().saturating_sub(MAX_ALERTS));
        }
        if let Some(key) = self.key(&event.body) {
            self.add_to_item(key, event, abridged, &mut entry);
        } else if is_record(&event.body) {
            let slot = (entry.kind.clone(), entry.subject.clone());
            if matches!(&event.body, Body::RobotUpdated(robot) if robot.retired) {
                self.records.retain(|(_, subject), _| *subject != entry.subject);
            } else if self.records.insert(slot, (event.seq, event.json.clone())).is_none()
                && self.records.len() > MAX_RECORDS
            {
                let oldest = self.records.keys().position(|(kind, _)| *kind == entry.kind);
                oldest.map(|oldest| self.records.shift_remove_index(oldest));
            }
        }
        entry
    }

    fn key(&self, body: &Body) -> Option<ItemKey> {
        if let Body::ApprovalUpdated(approval) = body {
            return Some(ItemKey::Approval(approval.approval_id.clone()));
        }
        let Body::Agent(AgentEvent { session_id, event, .. }) = body else {
            let plan = || body.plan().map(|plan| ItemKey::Plan(plan.payload.plan_id.clone()));
            return body.mission_id().map(|id| ItemKey::Mission(id.into())).or_else(plan);
        };
        let turn = ItemKey::Turn { session: session_id.clone() };
        if event.kind == "turn_started" || self.items.contains_key(&turn) {
            return Some(turn);
        }
        let is_call = matches!(event.kind.as_str(), "tool_use" | "tool_result");
        let id = event.tool_call_id.clone().filter(|_| is_call)?;
        Some(ItemKey::Call { session: session_id.clone(), id })
    }

    fn add_to_item(
        &mut self,
        key: ItemKey,
        event: &Event,
        abridged: Option<Json>,
        entry: &mut JournalEntry,
    ) {
        let restarts =
            matches!(&event.body, Body::Agent(agent) if agent.event.kind == "turn_started");
        if restarts {
            self.items.swap_remove(&key);
        }
        if !self.items.contains_key(&key) {
            if let Some(&first_seq) = self.ended.get(&key) {
                entry.item = first_seq;
                return;
            }
            if self.items.len() >= MAX_ITEMS {
                let oldest = self.items.values().enumerate().min_by_key(|(_, item)| item.first_seq);
                oldest.map(|(index, _)| index).map(|index| self.items.swap_remove_index(index));
            }
        }
        let item = self
            .items
            .entry(key.clone())
            .or_insert_with(|| SnapshotItem { first_seq: event.seq, ..SnapshotItem::default() });
        item.events.push(event, abridged);
        item.announced |= matches!(event.body, Body::MissionStarted(_));
        item.ended |= ends(&key, &event.body, item.announced);
        item.parent = item.parent.take().or(entry.parent.take());
        (entry.item, entry.parent, entry.ends_item) =
            (item.first_seq, item.parent.clone(), item.ended);
        let outline = || item.events.outline().map(|(seq, json)| (seq, json.clone())).collect();
        self.failures.note(&event.body, item.robot.as_deref(), outline);

        if let Some(robot) = robot_of(&event.body, item.announced)
            .filter(|robot| self.latest_by_robot.get(*robot) != Some(&key))
            && (self.latest_by_robot.len() < MAX_RECORDS
                || self.latest_by_robot.contains_key(robot))
        {
            item.latest_on += 1;
            item.robot = Some(robot.into());
            if let Some(displaced) = self.latest_by_robot.insert(robot.into(), key.clone()) {
                if let Some(item) = self.items.get_mut(&displaced) {
                    item.latest_on = item.latest_on.saturating_sub(1);
                }
                self.drop_if_finished(displaced);
            }
        }
        self.drop_if_finished(key);
    }

    fn drop_if_finished(&mut self, key: ItemKey) {
        let Some(item) = self.items.get(&key).filter(|item| item.ended && item.latest_on == 0)
        else {
            return;
        };
        let first_seq = item.first_seq;
        self.items.swap_remove(&key);
        if matches!(key, ItemKey::Mission(_) | ItemKey::Plan(_)) {
            self.ended.insert(key, first_seq);
        }
    }
}

pub(super) fn in_order(mut events: Vec<(u64, &Json)>) -> Vec<Json> {
    events.sort_unstable_by_key(|(seq, _)| *seq);
    events.dedup_by_key(|(seq, _)| *seq);
    events.into_iter().map(|(_, json)| json.clone()).collect()
}

fn is_record(body: &Body) -> bool {
    matches!(
        body,
        Body::RunnerUpdated(_)
            | Body::CapabilitiesListed(_)
            | Body::RobotUpdated(_)
            | Body::StopSent(_)
            | Body::ObjectiveUpdated(_)
            | Body::PolicyUpdated(_)
            | Body::InboxUpdated(_)
            | Body::MapUpdated(_)
    )
}

fn subject(body: &Body) -> Option<&str> {
    match body {
        Body::RobotUpdated(robot) => Some(&robot.robot_id),
        Body::StopSent(stop) => Some(&stop.robot_id),
        Body::ObjectiveUpdated(update) => Some(&update.objective.id),
        Body::CommandLogged(logged) => Some(&logged.command_id),
        Body::ApprovalUpdated(approval) => Some(&approval.approval_id),
        Body::PolicyUpdated(_) | Body::InboxUpdated(_) => Some(LASTING),
        _ => body.work_id(),
    }
}

fn parent(body: &Body) -> Option<&str> {
    match body {
        Body::MissionStarted(started) => started.objective_id.as_deref(),
        Body::Agent(agent) => agent.objective_id.as_deref(),
        Body::ApprovalUpdated(approval) => approval.mission_id.as_deref(),
        Body::CommandLogged(logged) => logged.target.as_ref().map(|target| target.id.as_str()),
        _ => None,
    }
}

fn ends(key: &ItemKey, body: &Body, announced: bool) -> bool {
    match (key, body) {
        (_, Body::MissionFinished(_) | Body::MissionLost(_)) => true,
        (_, Body::PlanCompleted(_) | Body::PlanFailed(_)) => true,
        (_, Body::ApprovalUpdated(approval)) => approval.state != ApprovalState::Waiting,
        (_, Body::Transcript(transcript)) => {
            let entry = &transcript.entry;
            !announced
                && entry.result.status != StepStatus::Paused
                && entry.step_index + 1 >= entry.step_total
        }
        (ItemKey::Turn { .. }, Body::Agent(agent)) => {
            matches!(agent.event.kind.as_str(), "turn_complete" | "error")
        }
        (ItemKey::Call { .. }, Body::Agent(agent)) => agent.event.kind == "tool_result",
        _ => false,
    }
}

fn robot_of(body: &Body, announced: bool) -> Option<&str> {
    let named = match body {
        Body::MissionStarted(started) => started.mission.robot_id(),
        Body::StepStarted(step) => Some(step.robot_id.as_str()),
        Body::Transcript(transcript) if !announced => transcript.entry.robot_id.as_deref(),
        _ => body.plan().and_then(|plan| plan.source_id.as_deref()),
    };
    named.and_then(robot_id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Notice;

    #[test]
    fn the_newest_alerts_are_kept_for_a_console_that_connects_later() {
        let mut snapshot = Snapshot::default();
        for seq in 1..=120 {
            let level = if seq % 2 == 0 { Level::Alert } else { Level::Warning };
            snapshot.add(&Event::new(seq, 0, Body::Notice(Notice::new(level, "x"))), None);
        }
        let kept = snapshot.events().into_iter().map(|json| Event::decode(json).seq);
        assert_eq!(Vec::from_iter(kept), Vec::from_iter((22..=120).step_by(2)));
        assert_eq!(snapshot.outline_and_rest().1.len(), MAX_ALERTS);
    }
}
