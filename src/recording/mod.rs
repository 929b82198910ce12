//! Reads and writes files of events: recordings, MCAP exports, and the journals that runners keep.

pub mod footprint;
pub mod journal;
pub mod mcap;
mod reader;
mod recorder;
mod shape;
mod sorted;
pub mod spool;
mod writer;
mod written;

pub use reader::{HEADER_WITHIN_BYTES, has_header, read, scan};
pub use recorder::Recorder;
pub use sorted::{Recording, RecordingBuilder, UndecodedEvent};
pub use writer::{RecordingWriter, with_runner};

const VERSION: u64 = 1;
/// A file can be damaged on every line, so only this many warnings are kept.
const MAX_WARNINGS: usize = 100;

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

    fn into_warnings(mut self) -> Vec<String> {
        if self.count > self.warnings.len() {
            self.warnings.push(format!("{} were skipped in all", self.count));
        }
        self.warnings
    }
}

#[cfg(test)]
mod tests;
