//! Reads and writes files of events: recordings, MCAP exports, and the journals that runners keep.

pub mod journal;
pub mod mcap;
mod reader;
mod recorder;
mod shape;
mod writer;
mod written;

use std::{collections::BTreeMap, sync::Arc};

pub use reader::{HEADER_WITHIN_BYTES, has_header, read, scan};
pub use recorder::Recorder;
pub use writer::{RecordingWriter, with_runner};

use crate::protocol::{Event, Millis};

const VERSION: u64 = 1;
/// A file can be damaged on every line, so only this many warnings are kept.
const MAX_WARNINGS: usize = 100;

#[derive(Debug, Default)]
pub struct Recording {
    /// Each event with its runner's name. One runner's are in `seq` order, and runners merge by time.
    pub events: Vec<(Arc<str>, Event)>,
    /// A warning for each part of the file that was skipped, with its line number and the cause.
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Skipped {
    warnings: Vec<String>,
    count: usize,
}

impl Skipped {
    fn note(&mut self, warning: String) {
        self.count += 1;
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(warning);
        }
    }
}

impl Recording {
    /// Orders `events`, and drops exact repeats.
    fn new(events: Vec<(Arc<str>, Event)>, skipped: Skipped) -> Self {
        let Skipped { mut warnings, count } = skipped;
        if count > warnings.len() {
            warnings.push(format!("{count} were skipped in all"));
        }
        let mut runners = BTreeMap::<_, Vec<_>>::new();
        for (index, (runner, event)) in events.iter().enumerate() {
            runners.entry(runner).or_default().push((index, event));
        }
        let mut order = Vec::with_capacity(events.len());
        for mut own in runners.into_values() {
            own.sort_by_key(|(_, event)| event.seq);
            own.dedup_by(|(_, one), (_, other)| one.json == other.json);
            // A clock that jumps back must not reorder its runner's events.
            let mut latest = Millis::MIN;
            order.extend(own.into_iter().map(|(index, event)| {
                latest = latest.max(event.at);
                (latest, index)
            }));
        }
        order.sort_by_key(|&(at, _)| at);
        let mut events: Vec<_> = events.into_iter().map(Some).collect();
        let events = order.into_iter().filter_map(|(_, index)| events[index].take()).collect();
        Self { events, warnings }
    }
}

#[cfg(test)]
mod tests;
