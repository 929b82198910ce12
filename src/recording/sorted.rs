//! Puts a file's events in order. Their text waits on disk, and each takes 32 bytes of memory.

use std::{io, sync::Arc};

use indexmap::IndexSet;

use super::spool::{self, Place, Spool, SpoolReader};
use crate::protocol::{Body, Event, Json, Millis};

const MAX_RUNNERS: usize = 100_000;

/// Each runner's events are in `seq` order, and runners merge by time.
pub struct Recording {
    /// The runners' names, sorted.
    runners: Vec<Arc<str>>,
    entries: Vec<Entry>,
    spool: SpoolReader,
    unreadable: Unreadable,
    /// About how much text the events have.
    pub bytes: u64,
    /// A warning for each part of the file that was skipped, with its line number and the cause.
    pub warnings: Vec<String>,
}

/// As much of an event as sorting needs. Decoding the rest is the slow part, and is done on reading.
pub struct UndecodedEvent {
    pub seq: u64,
    pub at: Millis,
    pub json: Json,
}

impl From<Event> for UndecodedEvent {
    fn from(Event { seq, at, json, .. }: Event) -> Self {
        Self { seq, at, json }
    }
}

/// The events that turned out to be unreadable, among those read so far.
#[derive(Default)]
struct Unreadable {
    /// The events before this position have been counted, so a second pass counts none again.
    next_position: usize,
    count: u64,
    first: Option<String>,
}

#[derive(Clone, Copy)]
struct Entry {
    runner: usize,
    seq: u64,
    at: Millis,
    place: Place,
}

#[derive(Default)]
pub struct RecordingBuilder {
    runners: IndexSet<Arc<str>>,
    entries: Vec<Entry>,
    spool: Spool,
}

impl RecordingBuilder {
    /// Events may come in any order, and more than once.
    pub fn add(&mut self, runner: &str, event: UndecodedEvent) -> io::Result<()> {
        let known = self.runners.get_index_of(runner);
        let runner = known.unwrap_or_else(|| self.runners.insert_full(runner.into()).0);
        if runner == MAX_RUNNERS {
            return Err(io::Error::other("it is over the limit of 100,000 runners"));
        }
        let place = self.spool.push(&event.json)?;
        spool::push_key(&mut self.entries, Entry { runner, seq: event.seq, at: event.at, place })
    }

    /// Orders the events, and drops exact repeats.
    pub fn finish(self) -> io::Result<Recording> {
        let Self { runners: numbered, mut entries, spool } = self;
        let (bytes, mut spool) = (spool.bytes(), spool.into_reader()?);
        let mut runners = Vec::from_iter(numbered.iter().cloned());
        runners.sort_unstable();
        let ranks =
            Vec::from_iter(numbered.iter().map(|name| runners.partition_point(|it| it < name)));
        entries.iter_mut().for_each(|entry| entry.runner = ranks[entry.runner]);

        entries.sort_unstable_by_key(|entry| (entry.runner, entry.seq, entry.place));
        let mut failure = None;
        entries.dedup_by(|one, other| {
            let mut is_same_text =
                || io::Result::Ok(spool.read(one.place)? == spool.read(other.place)?);
            (one.runner, one.seq, one.at) == (other.runner, other.seq, other.at)
                && is_same_text().map_err(|error| failure = Some(error)).unwrap_or(false)
        });
        failure.map_or(Ok(()), Err)?;
        // A clock that jumps back must not reorder its runner's events.
        for own in entries.chunk_by_mut(|one, other| one.runner == other.runner) {
            let mut latest = Millis::MIN;
            for entry in own {
                latest = latest.max(entry.at);
                entry.at = latest;
            }
        }
        entries.sort_unstable_by_key(|entry| (entry.at, entry.runner, entry.seq, entry.place));
        let (unreadable, warnings) = Default::default();
        Ok(Recording { runners, entries, spool, unreadable, bytes, warnings })
    }
}

impl Recording {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn runner_count(&self) -> usize {
        self.runners.len()
    }

    /// The place of an event's runner among the sorted names. `position` must be below `len`.
    pub fn runner_rank(&self, position: usize) -> usize {
        self.entries[position].runner
    }

    /// Reads an event and its runner's name. `position` must be below `len`.
    pub fn event(&mut self, position: usize) -> io::Result<(Arc<str>, Event)> {
        let Entry { runner, place, .. } = self.entries[position];
        let (runner, event) =
            (self.runners[runner].clone(), Event::decode(self.spool.read(place)?));
        if let Body::Unreadable { cause, .. } = &event.body
            && position >= self.unreadable.next_position
        {
            self.unreadable.next_position = position + 1;
            self.unreadable.count += 1;
            let describe = || format!("event {} of {runner}: {cause}", event.seq);
            self.unreadable.first.get_or_insert_with(describe);
        }
        Ok((runner, event))
    }

    /// A warning for a caller that has read every event, and could use only the readable ones.
    pub fn unreadable_warning(&self) -> Option<String> {
        let Unreadable { count, first, .. } = &self.unreadable;
        first.as_ref().map(|first| format!("left out: {count} unreadable, beginning with {first}"))
    }

    pub fn events(&mut self) -> impl Iterator<Item = io::Result<(Arc<str>, Event)>> {
        (0..self.len()).map(|position| self.event(position))
    }

    /// Frees the temporary file as soon as the iterator is dropped.
    pub fn into_events(mut self) -> impl Iterator<Item = io::Result<(Arc<str>, Event)>> {
        (0..self.len()).map(move |position| self.event(position))
    }
}
