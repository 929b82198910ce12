//! The diagnostic log: `tracing` events, written to the file of `--log` and to a runner's own file.
//!
//! Code that logs records kinds, ids, names and sizes. It never records a token or a message's body.

mod file;
pub mod panic;
mod writer;

use std::{
    io::{self, Write},
    path::Path,
    sync::OnceLock,
};

use tracing::{Level, Metadata};
use tracing_subscriber::{filter::Targets, fmt::MakeWriter, prelude::*};

use self::{file::LogFile, writer::LogWriter};

const MAX_REQUESTED_BYTES: u64 = 8 << 20;
const MAX_RUNNER_BYTES: u64 = 512 << 10;

/// The log that `--log` asked for.
static REQUESTED: OnceLock<LogWriter> = OnceLock::new();
/// The log in the runner's folder.
static RUNNER: OnceLock<LogWriter> = OnceLock::new();

/// Starts the log of `--log`, which also records traffic. Call it before [`start_for_runner`].
pub fn start(path: &Path) -> io::Result<()> {
    // rustdds reports some of its failures nowhere else. Other libraries may log headers.
    let targets = Targets::new().with_target("rustdds", Level::WARN);
    install(&REQUESTED, LogFile::open(path, MAX_REQUESTED_BYTES)?, targets, Level::DEBUG)
}

/// Starts the small log that every runner keeps, as nobody sees its standard error under an agent.
pub fn start_for_runner(path: &Path) -> io::Result<()> {
    install(&RUNNER, LogFile::open(path, MAX_RUNNER_BYTES)?, Targets::new(), Level::INFO)
}

fn install(
    slot: &OnceLock<LogWriter>,
    file: LogFile,
    libraries: Targets,
    level: Level,
) -> io::Result<()> {
    drop(slot.set(LogWriter::start(file)?));
    let format = tracing_subscriber::fmt::layer().with_writer(Logs);
    // The first log to start sets the filter. A second one shares its subscriber.
    let filter = libraries.with_target(env!("CARGO_CRATE_NAME"), level);
    drop(tracing_subscriber::registry().with(format).with(filter).try_init());
    Ok(())
}

/// Waits briefly for the lines that are still queued, before the process ends.
pub fn flush() {
    [&REQUESTED, &RUNNER].into_iter().filter_map(OnceLock::get).for_each(LogWriter::flush);
}

/// Sends each event to the logs that keep it.
struct Logs;

struct EventWriter {
    is_for_runner: bool,
}

impl MakeWriter<'_> for Logs {
    type Writer = EventWriter;

    fn make_writer(&self) -> EventWriter {
        EventWriter { is_for_runner: true }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> EventWriter {
        let is_own = event.target().starts_with(env!("CARGO_CRATE_NAME"));
        EventWriter { is_for_runner: is_own && *event.level() <= Level::INFO }
    }
}

impl Write for EventWriter {
    /// The subscriber writes each event whole, in one call.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let logs = REQUESTED.get().into_iter().chain(RUNNER.get().filter(|_| self.is_for_runner));
        logs.for_each(|log| log.send(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
