//! A source that turns other systems' records into events: motebit, Grackle, Namzu and AgenticROS.
//!
//! A [`Follower`] polls one path. If the file may have been rewritten, the file is read from the
//! start again, and the [`Intake`] passes on only the records that are new.

mod database;
mod grackle;
mod intake;
mod logs;
mod namzu;
mod once;
mod pipe;
mod record;
mod seen;
mod serve;
mod tail;
mod text;
mod time;

use std::{
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use intake::{Intake, SkipCounts};
pub use record::Kind;
pub use serve::profile;
use tail::FileStamp;

use crate::{protocol::Level, sqlite};

const EXPECTED: &str = "expected motebit's database, event envelopes or export; Grackle's \
    stream.jsonl or a folder of them; Namzu's objectives or goals; or AgenticROS transcript entries";

#[derive(Default)]
pub struct Follower {
    path: PathBuf,
    label: String,
    reader: Option<Reader>,
    /// The file's stamp when it was rejected, so that it is not read again until it changes.
    refused: Option<FileStamp>,
    failure: Option<ReadFailure>,
    first_pass: Option<tokio::sync::oneshot::Sender<()>>,
}

enum Reader {
    File(Box<tail::Tail>),
    Pipe(Box<pipe::Pipe>),
    Database(database::Database),
    Logs(logs::LogFolder),
    Store(namzu::NamzuStore),
}

enum PollOutcome {
    Current,
    /// The path must be read from the start again. The reason, if any, is shown to the operator.
    Replaced(Option<&'static str>),
}

struct ReadFailure {
    error: io::Error,
    /// A failure is shown only from its second poll, as a file can be briefly missing or partial.
    polls: u64,
}

/// The error for content of an unknown kind. `InvalidData` marks it as not worth retrying.
fn unknown_kind(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{what}; {EXPECTED}"))
}

impl Reader {
    /// Returns `None` for a file or folder that is still empty.
    fn open(path: &Path, label: &str) -> io::Result<Option<Self>> {
        if path == "-" {
            return Ok(Some(Self::Pipe(pipe::Pipe::stdin(label)?.into())));
        }
        let kind = path.metadata()?.file_type();
        Ok(if kind.is_dir() {
            match namzu::NamzuStore::open(path) {
                Some(store) => Some(Self::Store(store)),
                None => logs::LogFolder::open(path)?.map(Self::Logs),
            }
        } else if kind.is_fifo() {
            Some(Self::Pipe(pipe::Pipe::named(path, label)?.into()))
        } else if !kind.is_file() {
            return Err(unknown_kind("it is not a file, folder or pipe"));
        } else if sqlite::is_database(path)? {
            Some(Self::Database(database::Database::open(path, label)?))
        } else {
            tail::Tail::open(path, label)?.map(|tail| Self::File(tail.into()))
        })
    }

    fn poll(&mut self, path: &Path, intake: &mut Intake) -> io::Result<PollOutcome> {
        match self {
            Self::File(tail) => tail.poll(path, intake),
            Self::Pipe(pipe) => pipe.poll(intake).map(|()| PollOutcome::Current),
            Self::Database(database) => database.poll(path, intake),
            Self::Logs(logs) => logs.poll(path, intake).map(|()| PollOutcome::Current),
            Self::Store(store) => store.poll(intake).map(|()| PollOutcome::Current),
        }
    }
}

impl Follower {
    /// Opens a path, or standard input for `-`. Fails if it is missing or of an unknown kind.
    pub fn open(path: &Path, label: &str) -> io::Result<Self> {
        Ok(Self { reader: Reader::open(path, label)?, ..Self::unopened(path, label) })
    }

    /// Follows `input`. Blocks until enough has arrived to recognise its kind.
    pub fn piped(input: impl io::Read + Send + 'static, label: &str) -> io::Result<Self> {
        let reader = Some(Reader::Pipe(pipe::Pipe::recognised(input, label)?.into()));
        Ok(Self { reader, ..Self::unopened(Path::new("-"), label) })
    }

    fn unopened(path: &Path, label: &str) -> Self {
        Self { path: path.into(), label: label.into(), ..Self::default() }
    }

    /// The system that wrote the records, or `None` while there are none.
    pub fn kind(&self) -> Option<Kind> {
        match self.reader.as_ref()? {
            Reader::File(tail) => tail.text.kind(),
            Reader::Pipe(pipe) => pipe.text.kind(),
            Reader::Database(_) => Some(Kind::Motebit),
            Reader::Logs(_) => Some(Kind::Grackle),
            Reader::Store(store) => Some(store.kind),
        }
    }

    /// The default name for a runner that follows this path.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("follow", Kind::name)
    }

    /// Ends the input, so that an incomplete last line counts as unreadable.
    fn finish(&mut self, intake: &mut Intake) {
        match &mut self.reader {
            Some(Reader::File(tail)) => tail.text.finish(intake),
            Some(Reader::Logs(logs)) => logs.files().for_each(|file| file.finish(intake)),
            _ => {}
        }
    }

    /// Reads whatever is new, and sends a notice when reading starts to fail or works again.
    fn poll(&mut self, intake: &mut Intake) {
        let stamp = self.path.metadata().ok().filter(|held| held.is_file()).map(FileStamp::from);
        if stamp.is_none() || self.refused != stamp {
            let error = self.advance(intake).err();
            let is_final = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
            self.refused = stamp.filter(|_| error.as_ref().is_some_and(is_final));
            if error.is_none() && self.failure().is_some() {
                intake.notify(Level::Info, format!("{} can be read again", self.label));
            }
            let polls = self.failure.as_ref().map_or(0, |failure| failure.polls);
            self.failure = error.map(|error| ReadFailure { error, polls });
        }
        if let Some(failure) = &mut self.failure {
            failure.polls += 1;
            if failure.polls == 2 {
                intake.notify(Level::Warning, format!("{}: {}", self.label, failure.error));
            }
        }
    }

    fn advance(&mut self, intake: &mut Intake) -> io::Result<()> {
        if let Some(reader) = &mut self.reader {
            let PollOutcome::Replaced(how) = reader.poll(&self.path, intake)? else {
                return Ok(());
            };
            if let Some(how) = how {
                intake.notify(Level::Info, format!("{} {how}: reading it afresh", self.label));
            }
        }
        self.reader = None;
        self.reader = Reader::open(&self.path, &self.label)?;
        self.reader.as_mut().map_or(Ok(()), |reader| reader.poll(&self.path, intake).map(drop))
    }

    fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref().filter(|failure| failure.polls >= 2).map(|failure| &failure.error)
    }

    fn skipped(&self) -> SkipCounts {
        match &self.reader {
            None => SkipCounts::default(),
            Some(Reader::File(tail)) => tail.text.pass.skipped,
            Some(Reader::Pipe(pipe)) => pipe.text.pass.skipped,
            Some(Reader::Database(database)) => database.pass.skipped,
            Some(Reader::Logs(logs)) => logs.skipped(),
            Some(Reader::Store(store)) => store.skipped(),
        }
    }

    /// Says in a few words why the events shown may be incomplete.
    fn caveat(&self) -> Option<String> {
        let state = match (self.failure().map(io::Error::kind), &self.reader) {
            (Some(io::ErrorKind::NotFound), _) => Some("source missing"),
            (Some(_), _) => Some("source unreadable"),
            (None, Some(Reader::Pipe(pipe))) if pipe.has_ended => Some("input ended"),
            (None, _) if self.kind().is_none() && self.failure.is_none() => Some("empty so far"),
            (None, _) => None,
        };
        let facts: Vec<_> =
            state.map(String::from).into_iter().chain(self.skipped().words()).collect();
        (!facts.is_empty()).then(|| facts.join(", "))
    }
}

#[cfg(test)]
mod system_tests;
#[cfg(test)]
mod tests;
