//! Stores one runner's events in `seq` order, indexed so that a seek decodes only those it needs.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use indexmap::IndexMap;

use super::{
    Playhead, Tiebreak,
    classify::{self, GroupKind, IndexKey, TimeOrigin},
};
use crate::protocol::{Body, Event, Json, Millis, MissionStarted};

/// What an event costs in memory beyond its text, with its share of a group.
const ENTRY_BYTES: usize = 112;
/// A seek folds at most this many events from before its window, preferring the newest.
const MAX_EARLIER_EVENTS: usize = 30_000;
/// A clock that goes back by more than this was set back. A smaller step is only events out of order.
const CLOCK_JUMP_MS: Millis = 5_000;
/// Limits the sum of a clock's backward jumps, so that repeated jumps cannot overflow it.
const MAX_LOST_MS: Millis = 1 << 53;
/// The stop sequences and commands that follow a mission's end by this much belong to it.
const FOLLOW_UP_MS: Millis = 5_000;
/// If work ends this soon after a failure, the failure and the end count as one moment.
const SAME_FAILURE_MS: Millis = 100;

pub struct StoredEvent {
    pub seq: u64,
    /// The event's time on the store's clock, which never goes back.
    pub time: Millis,
    /// The event's time on the runner's clock.
    pub at: Millis,
    pub is_failure: bool,
    is_ending: bool,
    time_origin: TimeOrigin,
    group: u32,
    lane: Option<u32>,
    json: Json,
}

impl StoredEvent {
    pub fn event(&self) -> Event {
        Event::decode(self.json.clone())
    }

    fn bytes(&self) -> usize {
        self.json.text().len() + ENTRY_BYTES
    }
}

#[derive(Clone, Copy)]
struct EventGroup {
    kind: GroupKind,
    has_failed: bool,
    first_seq: u64,
    ended_seq: Option<u64>,
}

#[derive(Default)]
pub struct Track {
    pub entries: VecDeque<StoredEvent>,
    /// From this `seq` on, every event is kept. Of earlier ones, only those that still mattered are.
    pub complete_from: u64,
    pub joined: Millis,
    /// The id of the original mission, by the id of each rerun.
    pub reruns: IndexMap<String, String>,
    groups: IndexMap<IndexKey, EventGroup>,
    /// Numbers each lane twice, for missions and for other work, so that a seek keeps the last of each.
    lanes: HashMap<(String, bool), u32>,
    bytes: usize,
}

impl Track {
    pub fn position_of(&self, seq: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&seq, |entry| entry.seq)
    }

    /// How many entries come before this `seq`.
    pub fn count_before(&self, seq: u64) -> usize {
        self.position_of(seq).unwrap_or_else(|position| position)
    }

    pub fn complete_start(&self) -> usize {
        self.count_before(self.complete_from)
    }

    /// How many entries are at or before the playhead.
    pub fn count_until(&self, name: &str, playhead: &Playhead) -> usize {
        self.entries.partition_point(|entry| match &playhead.tiebreak {
            Tiebreak::AfterAll => entry.time <= playhead.time,
            Tiebreak::Event(runner, seq) => {
                (entry.time, name, entry.seq) <= (playhead.time, runner, *seq)
            }
        })
    }

    /// If the event at `position` is a failure, returns the event to stop on. That is the end of
    /// its work if it follows at once, since until then the work would show as running.
    pub fn failure_at(&self, position: usize) -> Option<&StoredEvent> {
        let failure = self.entries.get(position).filter(|entry| entry.is_failure)?;
        let next =
            self.entries.range(position..).take_while(|e| e.time <= failure.time + SAME_FAILURE_MS);
        next.filter(|entry| entry.group == failure.group && entry.is_ending)
            .last()
            .or(Some(failure))
    }

    /// True if the track has a different event with the same `seq`.
    pub fn contradicts(&self, event: &Event) -> bool {
        self.position_of(event.seq).is_ok_and(|position| self.entries[position].at != event.at)
    }

    /// Stores an event. Returns true if that changed anything other than appending to the track.
    pub fn add(&mut self, event: &Event, time: Millis) -> bool {
        let position = match self.position_of(event.seq) {
            Ok(position) => return self.fill_in(position, event),
            Err(position) => position,
        };
        let time_origin = TimeOrigin::of(&event.body);
        let is_retimed =
            time_origin != TimeOrigin::Remark && self.pull_back_remarks(position, time);
        let before = position.checked_sub(1).map_or(0, |position| self.entries[position].time);
        let after = self.entries.get(position).map(|entry| entry.time);
        let (body, seq) = (&event.body, event.seq);
        if let Body::MissionStarted(MissionStarted { mission_id, rerun_of: Some(id), .. }) = body {
            self.reruns.insert(mission_id.clone(), id.clone());
        }
        let key = IndexKey::of(body);
        let lane = classify::lane(body).map(|lane| {
            let next = self.lanes.len() as u32;
            *self.lanes.entry((lane.into(), matches!(key, IndexKey::Mission(_)))).or_insert(next)
        });
        let new =
            EventGroup { kind: key.kind(), has_failed: false, first_seq: seq, ended_seq: None };
        let slot = self.groups.entry(key);
        let number = slot.index() as u32;
        let group = slot.or_insert(new);
        let entry = StoredEvent {
            seq,
            time: time.max(before).min(after.unwrap_or(Millis::MAX)),
            at: event.at,
            is_failure: classify::is_failure(body, group.has_failed),
            is_ending: classify::is_ending(body),
            time_origin,
            group: number,
            lane,
            json: event.json.clone(),
        };
        group.has_failed |= entry.is_failure;
        group.first_seq = group.first_seq.min(seq);
        group.ended_seq = group.ended_seq.max(entry.is_ending.then_some(seq));
        self.bytes += entry.bytes();
        self.entries.insert(position, entry);
        after.is_some() || is_retimed
    }

    /// Replaces an abridged event with its full form. Returns true if it did.
    fn fill_in(&mut self, position: usize, event: &Event) -> bool {
        let entry = &mut self.entries[position];
        let added = event.json.text().len().saturating_sub(entry.json.text().len());
        let is_fuller = added > 0 && entry.event().is_abridged();
        if is_fuller {
            (entry.json, self.bytes) = (event.json.clone(), self.bytes + added);
        }
        is_fuller
    }

    /// Moves the remarks just before `position` back towards `time`, so that they do not delay a
    /// copied record that follows them. Returns true if any moved.
    fn pull_back_remarks(&mut self, position: usize, time: Millis) -> bool {
        let is_later_remark =
            |entry: &&StoredEvent| entry.time_origin == TimeOrigin::Remark && entry.time > time;
        let start =
            position - self.entries.range(..position).rev().take_while(is_later_remark).count();
        let time = start.checked_sub(1).map_or(time, |before| time.max(self.entries[before].time));
        self.entries.range_mut(start..position).for_each(|entry| entry.time = time);
        start < position
    }

    /// Assigns times to a file's events, so that time advances even if the runner's clock went
    /// back.
    pub fn retime(&mut self) {
        let first = self.entries.iter().map(|entry| entry.at).find(|at| *at > 0);
        let (mut time, mut lost_ms) = (first.unwrap_or(0), 0);
        // `work` is the latest time, ignoring remarks. `clock` is the latest, ignoring copied records.
        let (mut work, mut clock) = (0, 0);
        for entry in &mut self.entries {
            if entry.at > 0 {
                let back_ms = match entry.time_origin {
                    TimeOrigin::Own => clock.max(work) - entry.at.saturating_add(lost_ms),
                    TimeOrigin::Remark => clock - entry.at.saturating_add(lost_ms),
                    TimeOrigin::MaybeCopied => 0,
                };
                if back_ms > CLOCK_JUMP_MS {
                    lost_ms = MAX_LOST_MS.min(lost_ms + back_ms);
                }
                time = work.max(entry.at.saturating_add(lost_ms));
                work = if entry.time_origin == TimeOrigin::Remark { work } else { time };
                clock = if entry.time_origin == TimeOrigin::MaybeCopied {
                    clock
                } else {
                    clock.max(time)
                };
            }
            entry.time = time;
        }
        for entry in self.entries.iter_mut().rev() {
            time = time.min(entry.time);
            entry.time = time;
        }
    }

    /// Lists, in order, the positions before `window` that the state at its end depends on: earlier
    /// events of the work in the window, unfinished work, each lane's last work, and the latest
    /// record of each robot, objective and the like.
    pub fn still_relevant(&self, window: Range<usize>) -> Vec<usize> {
        let Some(end_seq) = window.end.checked_sub(1).map(|last| self.entries[last].seq) else {
            return Vec::new();
        };
        let newest_first = || self.entries.range(..window.end).enumerate().rev();
        let mut is_taken = vec![false; self.groups.len()];
        let mut has_work = vec![false; self.lanes.len()];
        let mut lanes_left = self.lanes.len();
        for (position, entry) in newest_first() {
            if lanes_left == 0 && position < window.start {
                break;
            }
            let is_last =
                entry.lane.is_some_and(|lane| !test_and_set(&mut has_work[lane as usize]));
            lanes_left -= usize::from(is_last);
            is_taken[entry.group as usize] |= is_last || position >= window.start;
        }
        // Find how far back to search: to the oldest work that matters, and to each latest record.
        let (mut oldest_work, mut latest_left) = (u64::MAX, 0);
        let wanted = self.groups.values().zip(is_taken).map(|(group, is_taken)| {
            let is_open = group.ended_seq.is_none_or(|seq| seq > end_seq);
            match group.kind {
                _ if group.first_seq > end_seq => return None,
                GroupKind::Latest => latest_left += 1,
                GroupKind::Work if is_taken || is_open => {
                    oldest_work = oldest_work.min(group.first_seq)
                }
                _ => return None,
            }
            Some(group.kind)
        });
        let mut wanted: Vec<_> = wanted.collect();
        let mut positions = Vec::new();
        for (position, entry) in newest_first() {
            if positions.len() == MAX_EARLIER_EVENTS || latest_left == 0 && entry.seq < oldest_work
            {
                break;
            }
            let wanted = &mut wanted[entry.group as usize];
            let counts = match wanted.take_if(|kind| *kind == GroupKind::Latest) {
                Some(_) => {
                    latest_left -= 1;
                    !entry.is_ending
                }
                None => wanted.is_some(),
            };
            positions.extend((counts && position < window.start).then_some(position));
        }
        positions.reverse();
        positions
    }

    /// Lists the earlier events of the work in `window`, so that a history page has whole missions.
    pub fn earlier_parts(&self, window: Range<usize>) -> Vec<usize> {
        let mut is_touched = vec![false; self.groups.len()];
        let mut first_seq = u64::MAX;
        for entry in self.entries.range(window.clone()) {
            let group = &self.groups[entry.group as usize];
            if group.kind == GroupKind::Work {
                is_touched[entry.group as usize] = true;
                first_seq = first_seq.min(group.first_seq);
            }
        }
        let before = self.count_before(first_seq)..window.start;
        before.filter(|position| is_touched[self.entries[*position].group as usize]).collect()
    }

    /// Drops the oldest events if all take more than `limit` bytes. Returns true if it did.
    pub fn trim(&mut self, limit: usize) -> bool {
        if self.bytes <= limit {
            return false;
        }
        // Dropping to well below the limit makes this slow pass rare. The amount is random, so that
        // many runners do not all need it in the same frame.
        let mut room = limit / 2 + fastrand::usize(..=limit / 8);
        let fits =
            |entry: &&StoredEvent| room.checked_sub(entry.bytes()).map(|r| room = r).is_some();
        let start = self.entries.len() - self.entries.iter().rev().take_while(fits).count().max(1);
        let mut still_relevant = self.still_relevant(start..start + 1);
        let mut room = limit / 4;
        // If not all of these fit, prefer the latest records, since they say which robots are halted.
        still_relevant.sort_by_key(|position| {
            let kind = self.groups[self.entries[*position].group as usize].kind;
            (kind != GroupKind::Latest, usize::MAX - position)
        });
        let mut is_kept = vec![false; start];
        for position in still_relevant {
            let left = room.checked_sub(self.entries[position].bytes());
            (is_kept[position], room) = (left.is_some(), left.unwrap_or(room));
        }
        self.complete_from = self.complete_from.max(self.entries[start].seq);
        let mut is_kept = is_kept.into_iter();
        self.entries.retain(|_| is_kept.next().unwrap_or(true));
        self.renumber();
        true
    }

    /// Drops the groups and lanes that have no events left, and renumbers the rest.
    fn renumber(&mut self) {
        let mut groups = vec![None; self.groups.len()];
        let mut lanes = vec![None; self.lanes.len()];
        for entry in &self.entries {
            groups[entry.group as usize] = Some(0);
            entry.lane.into_iter().for_each(|lane| lanes[lane as usize] = Some(0));
        }
        for numbers in [&mut groups, &mut lanes] {
            numbers.iter_mut().flatten().zip(0..).for_each(|(number, new)| *number = new);
        }
        for entry in &mut self.entries {
            entry.group = groups[entry.group as usize].unwrap_or_default();
            entry.lane = entry.lane.and_then(|lane| lanes[lane as usize]);
        }
        let mut groups = groups.into_iter();
        self.groups.retain(|_, _| groups.next().flatten().is_some());
        self.lanes.retain(|_, number| lanes[*number as usize].map(|new| *number = new).is_some());
        self.reruns.retain(|id, _| self.groups.contains_key(&IndexKey::Mission(id.clone())));
        self.bytes = self.entries.iter().map(StoredEvent::bytes).sum();
    }

    pub fn excerpt(&self, whole: &[IndexKey], context: &[IndexKey]) -> Vec<Event> {
        let numbers = |keys: &[IndexKey]| -> Vec<u32> {
            keys.iter().filter_map(|key| Some(self.groups.get_index_of(key)? as u32)).collect()
        };
        let (whole, context) = (numbers(whole), numbers(context));
        let is_whole = |entry: &&StoredEvent| whole.contains(&entry.group);
        let mut own = self.entries.iter().filter(is_whole);
        let Some(first) = own.next() else { return Vec::new() };
        let until = own.next_back().unwrap_or(first).time.saturating_add(FOLLOW_UP_MS);
        let mut is_seen = vec![false; self.groups.len()];
        let picked = self.entries.iter().rev().filter(|entry| {
            let number = entry.group as usize;
            let is_current = |is_seen: &mut bool| {
                entry.seq > first.seq
                    || self.groups[number].kind == GroupKind::Latest && !test_and_set(is_seen)
            };
            is_whole(entry)
                || context.contains(&entry.group)
                    && entry.time <= until
                    && is_current(&mut is_seen[number])
        });
        let mut events: Vec<_> = picked.map(StoredEvent::event).collect();
        events.reverse();
        events
    }
}

/// Sets a flag, and returns whether it was already set.
fn test_and_set(flag: &mut bool) -> bool {
    std::mem::replace(flag, true)
}
