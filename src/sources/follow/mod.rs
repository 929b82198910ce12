//! Another system's records as events: motebit, Grackle, Namzu and AgenticROS.
//!
//! A [`Follower`] keeps up with one path. When in doubt it reads from the start again, and the
//! [`Intake`] lets through only what is new.

mod database;
mod intake;
mod logs;
mod namzu;
mod pipe;
mod record;
mod seen;
mod serve;
mod tail;
mod text;

use std::{
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use intake::{Intake, Tally};
pub use record::Kind;
pub use serve::profile;
use tail::Stamp;

use crate::{
    protocol::{Body, Event, Level},
    recording::Recording,
    sqlite,
};

const EXPECTED: &str = "expected motebit's database, event envelopes or export; Grackle's \
    stream.jsonl or a folder of them; a Namzu objective store; or AgenticROS transcript entries";

pub struct Follower {
    path: PathBuf,
    label: String,
    reader: Option<Reader>,
    /// How the file stood when it was refused, so that it is not read again until it changes.
    refused: Option<Stamp>,
    trouble: Option<Trouble>,
    first_pass: Option<tokio::sync::oneshot::Sender<()>>,
}

enum Reader {
    File(Box<tail::Tail>),
    Pipe(Box<pipe::Pipe>),
    Database(database::Database),
    Logs(logs::Logs),
    Store(namzu::Store),
}

enum Progress {
    Current,
    /// The path must be read from the start again, for this reason if it is worth telling.
    Replaced(Option<&'static str>),
}

struct Trouble {
    error: io::Error,
    /// A file can be absent or half written for a moment, so trouble counts from its second poll.
    polls: u64,
}

/// An error of the kind `InvalidData`, which reading again will not mend.
fn unknown(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{what}; {EXPECTED}"))
}

impl Reader {
    /// `None` for a file or folder that is empty so far.
    fn open(path: &Path, label: &str) -> io::Result<Option<Self>> {
        if path == "-" {
            return Ok(Some(Self::Pipe(pipe::Pipe::stdin(label)?.into())));
        }
        let kind = path.metadata()?.file_type();
        Ok(if kind.is_dir() {
            match namzu::Store::open(path) {
                Some(store) => Some(Self::Store(store)),
                None => logs::Logs::open(path)?.map(Self::Logs),
            }
        } else if kind.is_fifo() {
            Some(Self::Pipe(pipe::Pipe::named(path, label)?.into()))
        } else if !kind.is_file() {
            return Err(unknown("it is not a file, folder or pipe"));
        } else if sqlite::is_database(path)? {
            Some(Self::Database(database::Database::open(path, label)?))
        } else {
            tail::Tail::open(path, label)?.map(|tail| Self::File(tail.into()))
        })
    }

    fn poll(&mut self, path: &Path, intake: &mut Intake) -> io::Result<Progress> {
        match self {
            Self::File(tail) => tail.poll(path, intake),
            Self::Pipe(pipe) => pipe.poll(intake).map(|()| Progress::Current),
            Self::Database(database) => database.poll(path, intake),
            Self::Logs(logs) => logs.poll(path, intake).map(|()| Progress::Current),
            Self::Store(store) => store.poll(intake).map(|()| Progress::Current),
        }
    }
}

impl Follower {
    /// `-` is standard input. Fails on a path that is missing or of no known kind.
    pub fn open(path: &Path, label: &str) -> io::Result<Self> {
        Ok(Self { reader: Reader::open(path, label)?, ..Self::unopened(path, label) })
    }

    /// Waits until `input` has shown its kind.
    pub fn piped(input: impl io::Read + Send + 'static, label: &str) -> io::Result<Self> {
        let reader = Some(Reader::Pipe(pipe::Pipe::recognised(input, label)?.into()));
        Ok(Self { reader, ..Self::unopened(Path::new("-"), label) })
    }

    fn unopened(path: &Path, label: &str) -> Self {
        Self {
            path: path.into(),
            label: label.into(),
            reader: None,
            refused: None,
            trouble: None,
            first_pass: None,
        }
    }

    /// `None` while nothing has been written.
    pub fn kind(&self) -> Option<Kind> {
        match self.reader.as_ref()? {
            Reader::File(tail) => tail.text.kind(),
            Reader::Pipe(pipe) => pipe.text.kind(),
            Reader::Database(_) => Some(Kind::Motebit),
            Reader::Logs(_) => Some(Kind::Grackle),
            Reader::Store(_) => Some(Kind::Namzu),
        }
    }

    /// A runner's name for it.
    pub fn name(&self) -> &'static str {
        self.kind().map_or("follow", Kind::name)
    }

    /// Reads all that a file or folder has, once.
    pub fn read(mut self) -> io::Result<Recording> {
        let (sender, batches) = mpsc::channel();
        let mut intake = Intake::new(move |batch| drop(sender.send(batch)));
        let reader = self.reader.as_mut().ok_or_else(|| unknown("it is empty"))?;
        reader.poll(&self.path, &mut intake)?;
        self.finish(&mut intake);
        intake.flush();
        let (runner, mut recording) = (Arc::<str>::from(self.name()), Recording::default());
        let mut records = Vec::new();
        for (at, body) in batches.try_iter().flatten() {
            match body {
                Body::Notice(notice) if notice.level == Level::Info => {}
                Body::Notice(notice) => recording.warnings.push(notice.message),
                body => records.push((at, body)),
            }
        }
        // An agent's events mean what they do by their order in its log, whatever its clock said.
        if self.kind() != Some(Kind::Grackle) {
            records.sort_by_key(|(at, body)| (*at, body.plan().map(|plan| plan.version_clock)));
        }
        let events = records.into_iter().zip(1..);
        recording.events =
            events.map(|((at, body), seq)| (runner.clone(), Event::new(seq, at, body))).collect();
        recording.warnings.extend(self.tally().words().map(|words| format!("left out: {words}")));
        Ok(recording)
    }

    /// No more is coming, so a last line that is not whole counts as unreadable.
    fn finish(&mut self, intake: &mut Intake) {
        match &mut self.reader {
            Some(Reader::File(tail)) => tail.text.finish(intake),
            Some(Reader::Logs(logs)) => logs.files().for_each(|file| file.finish(intake)),
            _ => {}
        }
    }

    /// Takes in whatever is new, and tells of trouble and of its end.
    fn poll(&mut self, intake: &mut Intake) {
        let stamp = self.path.metadata().ok().filter(|held| held.is_file()).map(Stamp::from);
        if stamp.is_none() || self.refused != stamp {
            let error = self.advance(intake).err();
            let is_final = |error: &io::Error| error.kind() == io::ErrorKind::InvalidData;
            self.refused = stamp.filter(|_| error.as_ref().is_some_and(is_final));
            if error.is_none() && self.trouble().is_some() {
                intake.tell(Level::Info, format!("{} can be read again", self.label));
            }
            let polls = self.trouble.as_ref().map_or(0, |trouble| trouble.polls);
            self.trouble = error.map(|error| Trouble { error, polls });
        }
        if let Some(trouble) = &mut self.trouble {
            trouble.polls += 1;
            if trouble.polls == 2 {
                intake.tell(Level::Warning, format!("{}: {}", self.label, trouble.error));
            }
        }
    }

    fn advance(&mut self, intake: &mut Intake) -> io::Result<()> {
        if let Some(reader) = &mut self.reader {
            let Progress::Replaced(how) = reader.poll(&self.path, intake)? else { return Ok(()) };
            if let Some(how) = how {
                intake.tell(Level::Info, format!("{} {how}: reading it afresh", self.label));
            }
        }
        self.reader = None;
        self.reader = Reader::open(&self.path, &self.label)?;
        self.reader.as_mut().map_or(Ok(()), |reader| reader.poll(&self.path, intake).map(drop))
    }

    fn trouble(&self) -> Option<&io::Error> {
        self.trouble.as_ref().filter(|trouble| trouble.polls >= 2).map(|trouble| &trouble.error)
    }

    fn tally(&self) -> Tally {
        match &self.reader {
            None => Tally::default(),
            Some(Reader::File(tail)) => tail.text.reading.tally,
            Some(Reader::Pipe(pipe)) => pipe.text.reading.tally,
            Some(Reader::Database(database)) => database.reading.tally,
            Some(Reader::Logs(logs)) => logs.tally(),
            Some(Reader::Store(store)) => store.tally(),
        }
    }

    /// In a few words, why what is shown may not be all that has happened.
    fn caveat(&self) -> Option<String> {
        let state = match (self.trouble().map(io::Error::kind), &self.reader) {
            (Some(io::ErrorKind::NotFound), _) => Some("source missing"),
            (Some(_), _) => Some("source unreadable"),
            (None, Some(Reader::Pipe(pipe))) if pipe.has_ended => Some("input ended"),
            (None, _) if self.kind().is_none() && self.trouble.is_none() => Some("empty so far"),
            (None, _) => None,
        };
        let facts: Vec<_> =
            state.map(String::from).into_iter().chain(self.tally().words()).collect();
        (!facts.is_empty()).then(|| facts.join(", "))
    }
}

#[cfg(test)]
mod tests;
