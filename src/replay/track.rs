//! One runner's events in `seq` order, indexed so that a seek need decode only those it folds.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use indexmap::IndexMap;

use super::{
    Place, Playhead,
    filing::{self, Dating, IndexKey, Nature},
};
use crate::protocol::{Body, Event, Json, Millis, MissionStarted};

/// What an event costs in memory beyond its text, with its share of a group.
const ENTRY_BYTES: usize = 112;
/// How many events from before a window are picked at most, the newest first.
const MAX_STANDING: usize = 30_000;
/// A clock that goes back by more than this has been set. Less is only disorder.
const CLOCK_JUMP_MS: Millis = 5_000;
/// As large as a time can be. A clock that is set back over and over must not overflow the sum.
const MAX_LOST_MS: Millis = 1 << 53;
/// The stop sequences and commands that follow a mission's end by this much belong to it.
const AFTERMATH_MS: Millis = 5_000;
/// Work that ends this soon after a failure has ended with it.
const AT_ONCE_MS: Millis = 100;

pub struct StoredEvent {
    pub seq: u64,
    /// On the tape's clock, which never goes back.
    pub time: Millis,
    /// On the runner's.
    pub at: Millis,
    pub is_failure: bool,
    is_ending: bool,
    dating: Dating,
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
struct Group {
    nature: Nature,
    has_failed: bool,
    first_seq: u64,
    ended_seq: Option<u64>,
}

#[derive(Default)]
pub struct Track {
    pub entries: VecDeque<StoredEvent>,
    /// Of the events before this `seq`, only those that still counted then have been kept.
    pub whole_from: u64,
    pub joined: Millis,
    /// The original of each rerun.
    pub reruns: IndexMap<String, String>,
    groups: IndexMap<IndexKey, Group>,
    /// A lane has two numbers, since its last mission counts even when a call has followed it.
    lanes: HashMap<(String, bool), u32>,
    bytes: usize,
}

impl Track {
    pub fn place_of(&self, seq: u64) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&seq, |entry| entry.seq)
    }

    /// How many entries come before this `seq`.
    pub fn count_before(&self, seq: u64) -> usize {
        self.place_of(seq).unwrap_or_else(|place| place)
    }

    pub fn whole_start(&self) -> usize {
        self.count_before(self.whole_from)
    }

    /// How many entries are at or before the playhead.
    pub fn cut(&self, name: &str, playhead: &Playhead) -> usize {
        self.entries.partition_point(|entry| match &playhead.place {
            Place::AfterAll => entry.time <= playhead.time,
            Place::Event(runner, seq) => {
                (entry.time, name, entry.seq) <= (playhead.time, runner, *seq)
            }
        })
    }

    /// A failure at this place, or the end of its work if that follows at once: until then the
    /// work would show as running.
    pub fn failure_at(&self, place: usize) -> Option<&StoredEvent> {
        let failure = self.entries.get(place).filter(|entry| entry.is_failure)?;
        let next = self.entries.range(place..).take_while(|e| e.time <= failure.time + AT_ONCE_MS);
        next.filter(|entry| entry.group == failure.group && entry.is_ending)
            .last()
            .or(Some(failure))
    }

    /// It holds another event with this one's `seq`.
    pub fn contradicts(&self, event: &Event) -> bool {
        self.place_of(event.seq).is_ok_and(|place| self.entries[place].at != event.at)
    }

    /// True if it did more than add an event at the end.
    pub fn add(&mut self, event: &Event, time: Millis) -> bool {
        let place = match self.place_of(event.seq) {
            Ok(place) => return self.fill_in(place, event),
            Err(place) => place,
        };
        let dating = Dating::of(&event.body);
        let is_retimed = dating != Dating::Aside && self.pull_back_asides(place, time);
        let before = place.checked_sub(1).map_or(0, |place| self.entries[place].time);
        let after = self.entries.get(place).map(|entry| entry.time);
        let (body, seq) = (&event.body, event.seq);
        if let Body::MissionStarted(MissionStarted { mission_id, rerun_of: Some(id), .. }) = body {
            self.reruns.insert(mission_id.clone(), id.clone());
        }
        let key = IndexKey::of(body);
        let lane = filing::lane(body).map(|lane| {
            let next = self.lanes.len() as u32;
            *self.lanes.entry((lane.into(), matches!(key, IndexKey::Mission(_)))).or_insert(next)
        });
        let new =
            Group { nature: key.nature(), has_failed: false, first_seq: seq, ended_seq: None };
        let slot = self.groups.entry(key);
        let number = slot.index() as u32;
        let group = slot.or_insert(new);
        let entry = StoredEvent {
            seq,
            time: time.max(before).min(after.unwrap_or(Millis::MAX)),
            at: event.at,
            is_failure: filing::is_failure(body, group.has_failed),
            is_ending: filing::is_ending(body),
            dating,
            group: number,
            lane,
            json: event.json.clone(),
        };
        group.has_failed |= entry.is_failure;
        group.first_seq = group.first_seq.min(seq);
        group.ended_seq = group.ended_seq.max(entry.is_ending.then_some(seq));
        self.bytes += entry.bytes();
        self.entries.insert(place, entry);
        after.is_some() || is_retimed
    }

    /// Puts a whole event in the place of its abridged form. True if it did.
    fn fill_in(&mut self, place: usize, event: &Event) -> bool {
        let entry = &mut self.entries[place];
        let added = event.json.text().len().saturating_sub(entry.json.text().len());
        let is_fuller = added > 0 && entry.event().is_abridged();
        if is_fuller {
            (entry.json, self.bytes) = (event.json.clone(), self.bytes + added);
        }
        is_fuller
    }

    /// Moves the asides just before `place` back towards `time`. True if any moved.
    fn pull_back_asides(&mut self, place: usize, time: Millis) -> bool {
        let is_later_aside =
            |entry: &&StoredEvent| entry.dating == Dating::Aside && entry.time > time;
        let start = place - self.entries.range(..place).rev().take_while(is_later_aside).count();
        let time = start.checked_sub(1).map_or(time, |before| time.max(self.entries[before].time));
        self.entries.range_mut(start..place).for_each(|entry| entry.time = time);
        start < place
    }

    /// Gives a file's events their times, so that time goes on where the runner's clock was set back.
    pub fn retime(&mut self) {
        let first = self.entries.iter().map(|entry| entry.at).find(|at| *at > 0);
        let (mut time, mut lost_ms) = (first.unwrap_or(0), 0);
        // The latest times of all but asides, and of all but what may be copied.
        let (mut work, mut clock) = (0, 0);
        for entry in &mut self.entries {
            if entry.at > 0 {
                let back_ms = match entry.dating {
                    Dating::Own => clock.max(work) - entry.at.saturating_add(lost_ms),
                    Dating::Aside => clock - entry.at.saturating_add(lost_ms),
                    Dating::MaybeCopied => 0,
                };
                if back_ms > CLOCK_JUMP_MS {
                    lost_ms = MAX_LOST_MS.min(lost_ms + back_ms);
                }
                time = work.max(entry.at.saturating_add(lost_ms));
                work = if entry.dating == Dating::Aside { work } else { time };
                clock = if entry.dating == Dating::MaybeCopied { clock } else { clock.max(time) };
            }
            entry.time = time;
        }
        for entry in self.entries.iter_mut().rev() {
            time = time.min(entry.time);
            entry.time = time;
        }
    }

    /// The places before `window` that the state at its end depends on, in order: the rest of the
    /// work that the window touches, unfinished work, each lane's last, and each standing record.
    pub fn standing(&self, window: Range<usize>) -> Vec<usize> {
        let Some(end_seq) = window.end.checked_sub(1).map(|last| self.entries[last].seq) else {
            return Vec::new();
        };
        let newest_first = || self.entries.range(..window.end).enumerate().rev();
        let mut is_taken = vec![false; self.groups.len()];
        let mut has_work = vec![false; self.lanes.len()];
        let mut lanes_left = self.lanes.len();
        for (place, entry) in newest_first() {
            if lanes_left == 0 && place < window.start {
                break;
            }
            let is_last = entry.lane.is_some_and(|lane| !set(&mut has_work[lane as usize]));
            lanes_left -= usize::from(is_last);
            is_taken[entry.group as usize] |= is_last || place >= window.start;
        }
        // The search goes back no further than the oldest work that counts, and the last record.
        let (mut oldest_work, mut records_left) = (u64::MAX, 0);
        let wanted = self.groups.values().zip(is_taken).map(|(group, is_taken)| {
            let is_open = group.ended_seq.is_none_or(|seq| seq > end_seq);
            match group.nature {
                _ if group.first_seq > end_seq => return None,
                Nature::Record => records_left += 1,
                Nature::Work if is_taken || is_open => {
                    oldest_work = oldest_work.min(group.first_seq)
                }
                _ => return None,
            }
            Some(group.nature)
        });
        let mut wanted: Vec<_> = wanted.collect();
        let mut places = Vec::new();
        for (place, entry) in newest_first() {
            if places.len() == MAX_STANDING || records_left == 0 && entry.seq < oldest_work {
                break;
            }
            let wanted = &mut wanted[entry.group as usize];
            let counts = match wanted.take_if(|nature| *nature == Nature::Record) {
                Some(_) => {
                    records_left -= 1;
                    !entry.is_ending
                }
                None => wanted.is_some(),
            };
            places.extend((counts && place < window.start).then_some(place));
        }
        places.reverse();
        places
    }

    /// The places before `window` of the work that it touches, so that a page has whole missions.
    pub fn beginnings(&self, window: Range<usize>) -> Vec<usize> {
        let mut is_touched = vec![false; self.groups.len()];
        let mut first_seq = u64::MAX;
        for entry in self.entries.range(window.clone()) {
            let group = &self.groups[entry.group as usize];
            if group.nature == Nature::Work {
                is_touched[entry.group as usize] = true;
                first_seq = first_seq.min(group.first_seq);
            }
        }
        let before = self.count_before(first_seq)..window.start;
        before.filter(|place| is_touched[self.entries[*place].group as usize]).collect()
    }

    /// Lets the oldest events go once they take more than `limit` bytes. True if it did.
    pub fn trim(&mut self, limit: usize) -> bool {
        if self.bytes <= limit {
            return false;
        }
        // Going well below the limit makes this pass rare, and by a random share keeps the passes
        // of many runners from falling in one frame.
        let mut room = limit / 2 + fastrand::usize(..=limit / 8);
        let fits =
            |entry: &&StoredEvent| room.checked_sub(entry.bytes()).map(|r| room = r).is_some();
        let start = self.entries.len() - self.entries.iter().rev().take_while(fits).count().max(1);
        let mut standing = self.standing(start..start + 1);
        let mut room = limit / 4;
        // If even these are too many, records go last: they say which robots are halted.
        standing.sort_by_key(|place| {
            let nature = self.groups[self.entries[*place].group as usize].nature;
            (nature != Nature::Record, usize::MAX - place)
        });
        let mut is_kept = vec![false; start];
        for place in standing {
            let left = room.checked_sub(self.entries[place].bytes());
            (is_kept[place], room) = (left.is_some(), left.unwrap_or(room));
        }
        self.whole_from = self.whole_from.max(self.entries[start].seq);
        let mut is_kept = is_kept.into_iter();
        self.entries.retain(|_| is_kept.next().unwrap_or(true));
        self.renumber();
        true
    }

    /// Drops the groups and lanes that no entry names any more.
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
        let until = own.next_back().unwrap_or(first).time.saturating_add(AFTERMATH_MS);
        let mut is_met = vec![false; self.groups.len()];
        let picked = self.entries.iter().rev().filter(|entry| {
            let number = entry.group as usize;
            let is_current = |is_met: &mut bool| {
                entry.seq > first.seq
                    || self.groups[number].nature == Nature::Record && !set(is_met)
            };
            is_whole(entry)
                || context.contains(&entry.group)
                    && entry.time <= until
                    && is_current(&mut is_met[number])
        });
        let mut events: Vec<_> = picked.map(StoredEvent::event).collect();
        events.reverse();
        events
    }
}

/// Raises a flag, and says whether it was up.
fn set(flag: &mut bool) -> bool {
    std::mem::replace(flag, true)
}
