//! Time travel: events kept as text, and the fleet as it was at any of them. No I/O.
//!
//! A seek does not fold from the start. It plays the part of a runner to which a console
//! connects at the playhead: it picks the newest events and the few older ones that still
//! counted then, gives them to the one fold, and serves the rest as pages of history.

mod filing;
mod seeker;
mod track;

use std::{collections::BTreeMap, ops::Range};

pub use filing::IndexKey;
pub use seeker::{LiveRunner, Seeker};
use track::{StoredEvent, Track};

use crate::{
    link::RunnerName,
    protocol::{Event, Millis},
};

/// About how much memory a file's events may take. The oldest go first.
const FILE_BYTES: usize = 1 << 30;
const LIVE_BYTES: usize = 24 << 20;
const MAX_TRACKS: usize = 1_000;

/// A place on the tape. Events are ordered by time, then by runner, then by `seq`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Playhead {
    pub time: Millis,
    place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Event(RunnerName, u64),
    AfterAll,
}

impl Playhead {
    /// After every event of that millisecond.
    pub fn at(time: Millis) -> Self {
        Self { time, place: Place::AfterAll }
    }

    fn on(runner: &RunnerName, entry: &StoredEvent) -> Self {
        Self { time: entry.time, place: Place::Event(runner.clone(), entry.seq) }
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
    /// Counts the changes other than an event added at the end.
    splices: u64,
}

impl EventStore {
    /// The events may come in any order, and more than once.
    pub fn of_file(events: impl IntoIterator<Item = (RunnerName, Event)>) -> Self {
        let mut event_store = Self { is_file: true, ..Self::default() };
        let mut lives: BTreeMap<RunnerName, Vec<RunnerName>> = BTreeMap::new();
        for (runner, event) in events {
            // A runner that lost its journal counts from 1 again, and is shown as another.
            let lives = lives.entry(runner.clone()).or_default();
            let fitting = lives.iter().filter_map(|life| {
                let track =
                    event_store.tracks.get(life).filter(|track| !track.contradicts(&event))?;
                Some((track.entries.back()?.at.abs_diff(event.at), life))
            });
            let life = match (fitting.min(), lives.len()) {
                (Some((_, life)), _) => life.clone(),
                (None, 0) => runner,
                (None, count) => format!("{runner} ({})", count + 1).into(),
            };
            event_store.add(&life, &event, 0);
            if !lives.contains(&life) && event_store.tracks.contains_key(&life) {
                lives.push(life);
            }
        }
        event_store.tracks.values_mut().for_each(Track::retime);
        event_store
    }

    /// `ahead_ms` is how far the runner's clock is ahead of the tape's.
    pub fn add(&mut self, runner: &RunnerName, event: &Event, ahead_ms: Millis) {
        if event.seq == 0 || self.tracks.len() >= MAX_TRACKS && !self.tracks.contains_key(runner) {
            return;
        }
        let share = if self.is_file { FILE_BYTES } else { LIVE_BYTES } / self.tracks.len().max(1);
        let track = self.tracks.entry(runner.clone()).or_default();
        let is_inserted = track.add(event, event.at.saturating_sub(ahead_ms));
        self.splices += u64::from(track.trim(share) || is_inserted);
    }

    /// A link has taken a runner's present afresh, and has yet to load what came before.
    pub fn rejoin(&mut self, runner: &RunnerName, seq: u64, time: Millis) {
        let track = self.tracks.entry(runner.clone()).or_default();
        // It has lost its journal, and counts from 1 again.
        if track.entries.back().is_some_and(|last| last.seq > seq) {
            *track = Track::default();
            self.splices += 1;
        }
        track.joined = time;
    }

    /// Since when a live runner's events have all been heard.
    pub fn joined(&self, runner: &str) -> Millis {
        self.tracks.get(runner).map_or(0, |track| track.joined)
    }

    pub fn remove(&mut self, runner: &str) {
        self.splices += u64::from(self.tracks.remove(runner).is_some());
    }

    pub fn is_file(&self) -> bool {
        self.is_file
    }

    pub fn len(&self) -> usize {
        self.tracks.values().map(|track| track.entries.len()).sum()
    }

    /// Older events have been let go, to stay within memory.
    pub fn is_trimmed(&self) -> bool {
        self.tracks.values().any(|track| track.whole_from > 0)
    }

    /// The first place at which every runner's state is known.
    pub fn first(&self) -> Option<Playhead> {
        let firsts = |is_trimmed: bool| {
            let tracks = self.tracks.iter().filter(move |(_, t)| (t.whole_from > 0) == is_trimmed);
            tracks.filter_map(|(name, t)| Some(Playhead::on(name, t.entries.get(t.whole_start())?)))
        };
        firsts(true).max().or_else(|| firsts(false).min())
    }

    pub fn last(&self) -> Option<Playhead> {
        let tracks = self.tracks.iter();
        tracks.filter_map(|(name, track)| Some(Playhead::on(name, track.entries.back()?))).max()
    }

    /// How many events are at or before the playhead.
    pub fn count_until(&self, playhead: &Playhead) -> usize {
        self.tracks.iter().map(|(name, track)| track.cut(name, playhead)).sum()
    }

    /// The newest event at or before the playhead.
    pub fn event_at(&self, playhead: &Playhead) -> Option<(&RunnerName, Event)> {
        let newest = self.tracks.iter().filter_map(|(name, track)| {
            Some((name, &track.entries[track.cut(name, playhead).checked_sub(1)?]))
        });
        let (name, entry) = newest.max_by_key(|(name, entry)| (entry.time, *name))?;
        Some((name, entry.event()))
    }

    pub fn has_failure(&self, during: Range<Millis>) -> bool {
        self.tracks.values().any(|track| {
            let place = |time| track.entries.partition_point(|entry| entry.time < time);
            track.entries.range(place(during.start)..place(during.end)).any(|e| e.is_failure)
        })
    }

    fn entry(&self, runner: &str, seq: u64) -> Option<&StoredEvent> {
        let track = self.tracks.get(runner)?;
        Some(&track.entries[track.place_of(seq).ok()?])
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
        self.nearest(from, direction, |track, place| track.entries.get(place))
    }

    pub fn next_failure(&self, from: &Playhead, direction: Direction) -> Option<Playhead> {
        self.nearest(from, direction, Track::failure_at)
    }

    /// `stop` gives the entry to stop on for a place, if any.
    fn nearest(
        &self,
        from: &Playhead,
        direction: Direction,
        stop: impl Fn(&Track, usize) -> Option<&StoredEvent>,
    ) -> Option<Playhead> {
        let found = self.tracks.iter().filter_map(|(name, track)| {
            let cut = track.cut(name, from);
            let stop = |place| Some(Playhead::on(name, stop(track, place)?));
            match direction {
                Direction::Forward => (cut..track.entries.len()).find_map(stop),
                Direction::Back => (0..cut).rev().filter_map(stop).find(|place| place < from),
            }
        });
        match direction {
            Direction::Forward => found.min(),
            Direction::Back => found.max().filter(|place| Some(place) >= self.first().as_ref()),
        }
    }

    /// Every event of `whole`, and those of `context` from the time of these, in order. Of a
    /// record in `context`, the version that stood at the start is there too.
    pub fn excerpt(&self, runner: &str, whole: &[IndexKey], context: &[IndexKey]) -> Vec<Event> {
        self.tracks.get(runner).map(|track| track.excerpt(whole, context)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests;
