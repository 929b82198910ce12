//! Groups events into items, and keeps those that make up the present. No I/O.

use std::collections::HashMap;

use hashlink::LruCache;
use indexmap::IndexMap;
use itertools::{Either, Itertools};

use super::item_events::ItemEvents;
use crate::protocol::{AgentEvent, Body, Event, Json, StepStatus, robot_id};

const MAX_ITEMS: usize = 30_000;
const MAX_RECORDS: usize = 30_000;
/// How many ended items a late event can still be filed under.
const MAX_ENDED: usize = 4_096;

/// Where an event belongs in the journal.
#[derive(Clone, Debug)]
pub struct JournalEntry {
    pub seq: u64,
    /// The `seq` of its item's first event.
    pub item: u64,
    pub kind: String,
    /// The mission, plan, objective, command or robot that it is about.
    pub subject: Option<String>,
    /// A command's target, or the objective of a round.
    pub parent: Option<String>,
    pub ends_item: bool,
    pub json: Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    Mission(String),
    Plan(String),
    Turn {
        session: String,
    },
    /// A tool call outside any turn.
    Call {
        session: String,
        id: String,
    },
}

#[derive(Debug, Default)]
struct Item {
    first_seq: u64,
    events: ItemEvents,
    parent: Option<String>,
    announced: bool,
    ended: bool,
    /// On how many lanes it is the last.
    lanes: usize,
}

#[derive(Debug)]
pub struct Snapshot {
    /// The latest event of each kind and subject, for kinds in which only that one counts.
    records: IndexMap<(String, Option<String>), (u64, Json)>,
    items: IndexMap<Key, Item>,
    last_on_lane: HashMap<String, Key>,
    ended: LruCache<Key, u64>,
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            records: IndexMap::new(),
            items: IndexMap::new(),
            last_on_lane: HashMap::new(),
            ended: LruCache::new(MAX_ENDED),
        }
    }
}

impl Snapshot {
    /// Every event, whole, in `seq` order.
    pub fn events(&self) -> Vec<Json> {
        let items = self.items.values().flat_map(|item| item.events.whole());
        in_order(self.records.values().map(|(seq, json)| (*seq, json)).chain(items).collect())
    }

    /// The outline that says how robots and running work stand, in `seq` order; then the rest, newest
    /// first, so that no work seems to run for want of its end. Large events are abridged.
    pub fn outline_and_rest(&self) -> (Vec<Json>, Vec<Json>) {
        let records = self
            .records
            .iter()
            .map(|((kind, _), (seq, json))| (kind != "capabilities_listed", (*seq, json)));
        let items = self.items.values().flat_map(|item| {
            item.events.abridged().map(|(is_telling, event)| (is_telling && !item.ended, event))
        });
        let (outline, rest) =
            records.chain(items).partition_map(|(is_outline, event)| match is_outline {
                true => Either::Left(event),
                false => Either::Right(event),
            });
        (in_order(outline), in_order(rest).into_iter().rev().collect())
    }

    /// Those that this runner announced; a transcript from elsewhere may yet go on.
    pub fn unfinished_missions(&self) -> Vec<String> {
        let unfinished = self.items.iter().filter(|(_, item)| item.announced && !item.ended);
        let ids = unfinished.filter_map(|(key, _)| match key {
            Key::Mission(id) => Some(id.clone()),
            _ => None,
        });
        ids.collect()
    }

    /// `abridged` is as [`Event::abridged`] gives it.
    pub fn file(&mut self, event: &Event, abridged: Option<Json>) -> JournalEntry {
        let mut filed = JournalEntry {
            seq: event.seq,
            item: event.seq,
            kind: event.body.kind().into(),
            subject: subject(&event.body).map(String::from),
            parent: parent(&event.body).map(String::from),
            ends_item: true,
            json: event.json.clone(),
        };
        if let Some(key) = self.key(&event.body) {
            self.add_to_item(key, event, abridged, &mut filed);
        } else if is_record(&event.body) {
            let slot = (filed.kind.clone(), filed.subject.clone());
            if matches!(&event.body, Body::RobotUpdated(robot) if robot.retired) {
                self.records.retain(|(_, subject), _| *subject != filed.subject);
            } else if self.records.insert(slot, (event.seq, event.json.clone())).is_none()
                && self.records.len() > MAX_RECORDS
            {
                let oldest = self.records.keys().position(|(kind, _)| *kind == filed.kind);
                oldest.map(|oldest| self.records.shift_remove_index(oldest));
            }
        }
        filed
    }

    fn key(&self, body: &Body) -> Option<Key> {
        let Body::Agent(AgentEvent { session_id, event, .. }) = body else {
            let plan = || body.plan().map(|plan| Key::Plan(plan.payload.plan_id.clone()));
            return body.mission_id().map(|id| Key::Mission(id.into())).or_else(plan);
        };
        let turn = Key::Turn { session: session_id.clone() };
        if event.kind == "turn_started" || self.items.contains_key(&turn) {
            return Some(turn);
        }
        let id = event
            .tool_call_id
            .clone()
            .filter(|_| matches!(event.kind.as_str(), "tool_use" | "tool_result"))?;
        Some(Key::Call { session: session_id.clone(), id })
    }

    fn add_to_item(
        &mut self,
        key: Key,
        event: &Event,
        abridged: Option<Json>,
        filed: &mut JournalEntry,
    ) {
        let restarts =
            matches!(&event.body, Body::Agent(agent) if agent.event.kind == "turn_started");
        if restarts {
            self.items.swap_remove(&key);
        }
        if !self.items.contains_key(&key) {
            if let Some(&first_seq) = self.ended.get(&key) {
                filed.item = first_seq;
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
            .or_insert_with(|| Item { first_seq: event.seq, ..Item::default() });
        item.events.push(event, abridged);
        item.announced |= matches!(event.body, Body::MissionStarted(_));
        item.ended |= ends(&key, &event.body, item.announced);
        item.parent = item.parent.take().or(filed.parent.take());
        (filed.item, filed.parent, filed.ends_item) =
            (item.first_seq, item.parent.clone(), item.ended);

        if let Some(lane) = lane(&event.body, item.announced)
            .filter(|lane| self.last_on_lane.get(*lane) != Some(&key))
            && (self.last_on_lane.len() < MAX_RECORDS || self.last_on_lane.contains_key(lane))
        {
            item.lanes += 1;
            if let Some(displaced) = self.last_on_lane.insert(lane.into(), key.clone()) {
                self.items
                    .get_mut(&displaced)
                    .into_iter()
                    .for_each(|item| item.lanes = item.lanes.saturating_sub(1));
                self.drop_if_past(displaced);
            }
        }
        self.drop_if_past(key);
    }

    fn drop_if_past(&mut self, key: Key) {
        let Some(item) = self.items.get(&key).filter(|item| item.ended && item.lanes == 0) else {
            return;
        };
        let first_seq = item.first_seq;
        self.items.swap_remove(&key);
        if matches!(key, Key::Mission(_) | Key::Plan(_)) {
            self.ended.insert(key, first_seq);
        }
    }
}

fn in_order(mut events: Vec<(u64, &Json)>) -> Vec<Json> {
    events.sort_unstable_by_key(|(seq, _)| *seq);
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
    )
}

fn subject(body: &Body) -> Option<&str> {
    match body {
        Body::RobotUpdated(robot) => Some(&robot.robot_id),
        Body::StopSent(stop) => Some(&stop.robot_id),
        Body::ObjectiveUpdated(update) => Some(&update.objective.id),
        Body::CommandLogged(logged) => Some(&logged.command_id),
        _ => body.work_id(),
    }
}

fn parent(body: &Body) -> Option<&str> {
    match body {
        Body::MissionStarted(started) => started.objective_id.as_deref(),
        Body::Agent(agent) => agent.objective_id.as_deref(),
        Body::CommandLogged(logged) => logged.target.as_ref().map(|target| target.id.as_str()),
        _ => None,
    }
}

fn ends(key: &Key, body: &Body, announced: bool) -> bool {
    match (key, body) {
        (
            _,
            Body::MissionFinished(_)
            | Body::MissionLost(_)
            | Body::PlanCompleted(_)
            | Body::PlanFailed(_),
        ) => true,
        (_, Body::Transcript(transcript)) => {
            let entry = &transcript.entry;
            !announced
                && entry.result.status != StepStatus::Paused
                && entry.step_index + 1 >= entry.step_total
        }
        (Key::Turn { .. }, Body::Agent(agent)) => {
            matches!(agent.event.kind.as_str(), "turn_complete" | "error")
        }
        (Key::Call { .. }, Body::Agent(agent)) => agent.event.kind == "tool_result",
        _ => false,
    }
}

fn lane(body: &Body, announced: bool) -> Option<&str> {
    let named = match body {
        Body::MissionStarted(started) => started.mission.robot_id(),
        Body::StepStarted(step) => Some(step.robot_id.as_str()),
        Body::Transcript(transcript) if !announced => transcript.entry.robot_id.as_deref(),
        _ => body.plan().and_then(|plan| plan.source_id.as_deref()),
    };
    named.and_then(robot_id)
}
