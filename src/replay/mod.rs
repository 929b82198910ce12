//! Time travel: stores events as text, and rebuilds the fleet as it was at any of them. No I/O.
//!
//! A seek does not fold from the start. It acts like a runner to which a console connects at the
//! playhead: it folds the newest events and the few older ones that still mattered then, and serves
//! the rest as pages of history.

mod classify;
mod seeker;
mod track;

use std::{collections::BTreeMap, ops::Range};

pub use classify::IndexKey;
pub use seeker::{LiveRunner, Seeker};
use track::{StoredEvent, Track};

use crate::{
    link::RunnerName,
    protocol::{Event, Millis},
};

/// About how much memory a file's events may take. The oldest go first.
const FILE_BYTES: usize = 1 << 30;
const LIVE_BYTES: usize = 24 << 20;
/// The events of further runners are left out.
pub const MAX_TRACKS: usize = 1_000;

/// A position among the stored events, which are ordered by time, then by runner, then by `seq`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Playhead {
    pub time: Millis,
    tiebreak: Tiebreak,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Tiebreak {
    Event(RunnerName, u64),
    AfterAll,
}

impl Playhead {
    /// Returns the position just after every event of that millisecond.
    pub fn at(time: Millis) -> Self {
        Self { time, tiebreak: Tiebreak::AfterAll }
    }

    fn on(runner: &RunnerName, entry: &StoredEvent) -> Self {
        Self { time: entry.time, tiebreak: Tiebreak::Event(runner.clone(), entry.seq) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Back,
    Forward,
}

/// The events of several runners on one time axis.
#[derive(Default)]
pub struct EventStore {
    tracks: BTreeMap<RunnerName, Track>,
    is_file: bool,
    /// Counts every change other than appending an event. After such a change a seek must start afresh.
    edits: u64,
}

impl EventStore {
    /// Stores the events of a file, which may come in any order and more than once.
    pub fn of_file(events: impl IntoIterator<Item = (RunnerName, Event)>) -> Self {
        let mut event_store = Self { is_file: true, ..Self::default() };
        let mut track_names: BTreeMap<RunnerName, Vec<RunnerName>> = BTreeMap::new();
        for (runner, event) in events {
            // A runner that lost its journal counts from 1 again, so gets a new track, `dock (2)`.
            let track_names = track_names.entry(runner.clone()).or_default();
            let fitting = track_names.iter().filter_map(|track_name| {
                let track = event_store
                    .tracks
                    .get(track_name)
                    .filter(|track| !track.contradicts(&event))?;
                Some((track.entries.back()?.at.abs_diff(event.at), track_name))
            });
            let track_name = match (fitting.min(), track_names.len()) {
                (Some((_, track_name)), _) => track_name.clone(),
                (None, 0) => runner,
                (None, count) => format!("{runner} ({})", count + 1).into(),
            };
            event_store.add(&track_name, &event, 0);
            if !track_names.contains(&track_name) && event_store.tracks.contains_key(&track_name) {
                track_names.push(track_name);
            }
        }
        event_store.tracks.values_mut().for_each(Track::retime);
        event_store
    }

    /// Stores one event. `ahead_ms` is how far the runner's clock is ahead of the store's.
    pub fn add(&mut self, runner: &RunnerName, event: &Event, ahead_ms: Millis) {
        if event.seq == 0 || self.tracks.len() >= MAX_TRACKS && !self.tracks.contains_key(runner) {
            return;
        }
        let share = if self.is_file { FILE_BYTES } else { LIVE_BYTES } / self.tracks.len().max(1);
        let track = self.tracks.entry(runner.clone()).or_default();
        let is_inserted = track.add(event, event.at.saturating_sub(ahead_ms));
        self.edits += u64::from(track.trim(share) || is_inserted);
    }

    /// Notes that a link has reloaded a runner's current state, and has not yet loaded its history.
    pub fn rejoin(&mut self, runner: &RunnerName, seq: u64, time: Millis) {
        let track = self.tracks.entry(runner.clone()).or_default();
        // The runner has lost its journal and counts from 1 again, so its old events are dropped.
        if track.entries.back().is_some_and(|last| last.seq > seq) {
            *track = Track::default();
            self.edits += 1;
        }
        track.joined = time;
    }

    /// Returns the time since which every event of a connected runner has been received.
    pub fn joined(&self, runner: &str) -> Millis {
        self.tracks.get(runner).map_or(0, |track| track.joined)
    }

    pub fn remove(&mut self, runner: &str) {
        self.edits += u64::from(self.tracks.remove(runner).is_some());
    }

    pub fn is_file(&self) -> bool {
        self.is_file
    }

    pub fn len(&self) -> usize {
        self.tracks.values().map(|track| track.entries.len()).sum()
    }

    /// True if older events have been dropped to save memory.
    pub fn is_trimmed(&self) -> bool {
        self.tracks.values().any(|track| track.complete_from > 0)
    }

    /// Returns the first position at which every runner's state is known.
    pub fn first(&self) -> Option<Playhead> {
        let firsts = |is_trimmed: bool| {
            let tracks =
                self.tracks.iter().filter(move |(_, t)| (t.complete_from > 0) == is_trimmed);
            tracks.filter_map(|(name, t)| {
                Some(Playhead::on(name, t.entries.get(t.complete_start())?))
            })
        };
        firsts(true).max().or_else(|| firsts(false).min())
    }

    pub fn last(&self) -> Option<Playhead> {
        let tracks = self.tracks.iter();
        tracks.filter_map(|(name, track)| Some(Playhead::on(name, track.entries.back()?))).max()
    }

    /// How many events are at or before the playhead.
    pub fn count_until(&self, playhead: &Playhead) -> usize {
        self.tracks.iter().map(|(name, track)| track.count_until(name, playhead)).sum()
    }

    /// The newest event at or before the playhead.
    pub fn event_at(&self, playhead: &Playhead) -> Option<(&RunnerName, Event)> {
        let newest = self.tracks.iter().filter_map(|(name, track)| {
            Some((name, &track.entries[track.count_until(name, playhead).checked_sub(1)?]))
        });
        let (name, entry) = newest.max_by_key(|(name, entry)| (entry.time, *name))?;
        Some((name, entry.event()))
    }

    pub fn has_failure(&self, during: Range<Millis>) -> bool {
        self.tracks.values().any(|track| {
            let position = |time| track.entries.partition_point(|entry| entry.time < time);
            track.entries.range(position(during.start)..position(during.end)).any(|e| e.is_failure)
        })
    }

    fn entry(&self, runner: &str, seq: u64) -> Option<&StoredEvent> {
        let track = self.tracks.get(runner)?;
        Some(&track.entries[track.position_of(seq).ok()?])
    }

    pub fn event(&self, runner: &str, seq: u64) -> Option<Event> {
        self.entry(runner, seq).map(StoredEvent::event)
    }

    pub fn time_of(&self, runner: &str, seq: u64) -> Option<Millis> {
        self.entry(runner, seq).map(|entry| entry.time)
    }

    /// The missions that were started as reruns of this one, whenever that was.
    pub fn reruns_of(&self, runner: &str, id: &str) -> impl Iterator<Item = &str> {
        let reruns = self.tracks.get(runner).into_iter().flat_map(|track| &track.reruns);
        reruns.filter(move |(_, original)| *original == id).map(|(rerun, _)| &**rerun)
    }

    pub fn next_event(&self, from: &Playhead, direction: Direction) -> Option<Playhead> {
        self.nearest(from, direction, |track, position| track.entries.get(position))
    }

    pub fn next_failure(&self, from: &Playhead, direction: Direction) -> Option<Playhead> {
        self.nearest(from, direction, Track::failure_at)
    }

    /// Finds the nearest position in `direction`. `stop` returns the event to stop on for an index,
    /// if any.
    fn nearest(
        &self,
        from: &Playhead,
        direction: Direction,
        stop: impl Fn(&Track, usize) -> Option<&StoredEvent>,
    ) -> Option<Playhead> {
        let found = self.tracks.iter().filter_map(|(name, track)| {
            let count = track.count_until(name, from);
            let stop = |position| Some(Playhead::on(name, stop(track, position)?));
            match direction {
                Direction::Forward => (count..track.entries.len()).find_map(stop),
                Direction::Back => {
                    (0..count).rev().filter_map(stop).find(|position| position < from)
                }
            }
        });
        match direction {
            Direction::Forward => found.min(),
            Direction::Back => {
                found.max().filter(|position| Some(position) >= self.first().as_ref())
            }
        }
    }

    /// Picks the events for a report, in order: all of the groups in `whole`, and those of the
    /// groups in `context` from the same period. A robot's or runner's record from just before is
    /// included.
    pub fn excerpt(&self, runner: &str, whole: &[IndexKey], context: &[IndexKey]) -> Vec<Event> {
        self.tracks.get(runner).map(|track| track.excerpt(whole, context)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
