//! Detects and opens what the PATH given to `open`, `export` or `report` holds.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Read},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    path::{Path, PathBuf},
};

use super::{Failure, file};
use crate::{
    home::Home,
    recording::{self, Recording, journal},
    sources::follow::Follower,
    sqlite,
    text::clean,
};

/// A pipe may never end, so no more than this is read from one.
const MAX_PIPED_BYTES: u64 = 1 << 30;

/// Is given the size of a file in bytes.
type SizeCheck = fn(u64) -> io::Result<()>;

pub enum Input {
    /// One of reins's own files: a recording, or a runner's journal.
    Own(Box<Recording>),
    ForeignLog(Box<Follower>),
}

impl Input {
    /// Reads `path`, which may be a temporary copy. Errors name `given`, which the user typed.
    /// `check_size` can refuse one of reins's own files before any of it is read.
    pub fn open(path: &Path, given: &Path, check_size: SizeCheck) -> Result<Self, Failure> {
        let (path, label) = (&resolve(path), &file::label(given));
        let open = || match (pipe(path)?, read_own(path, check_size)?) {
            (Some(pipe), _) => Self::piped(pipe, label),
            (None, Some(recording)) => Ok(Self::Own(recording.into())),
            (None, None) => Ok(Self::ForeignLog(Follower::open(path, label)?.into())),
        };
        open().map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                let message = format!("{error}; or a recording or journal of reins");
                unreadable(given, io::Error::other(message))
            }
            _ => unreadable(given, error),
        })
    }

    /// Reads the first line to detect the format. A recording is then read to its end, while
    /// another system's log is followed as it arrives.
    fn piped(pipe: File, label: &str) -> io::Result<Self> {
        let mut pipe = BufReader::new(pipe);
        let mut start = Vec::new();
        pipe.by_ref().take(recording::HEADER_WITHIN_BYTES).read_until(b'\n', &mut start)?;
        let is_recording = recording::has_header(&start[..])?;
        let whole = io::Cursor::new(start).chain(pipe);
        if !is_recording {
            return Ok(Self::ForeignLog(Follower::piped(whole, label)?.into()));
        }
        let mut whole = whole.take(MAX_PIPED_BYTES);
        let recording = recording::read(&mut whole)?;
        if whole.limit() == 0 { Err(too_large()) } else { Ok(Self::Own(recording.into())) }
    }
}

/// Opens `path` if it is standard input or a named pipe, which can be read only once.
fn pipe(path: &Path) -> io::Result<Option<File>> {
    match path == "-" {
        true if io::stdin().is_terminal() => {
            Err(io::Error::other("it is a terminal: pipe a log in"))
        }
        true => Ok(Some(io::stdin().as_fd().try_clone_to_owned()?.into())),
        false if path.metadata().is_ok_and(|held| held.file_type().is_fifo()) => {
            File::open(path).map(Some)
        }
        false => Ok(None),
    }
}

fn too_large() -> io::Error {
    io::Error::other("it is over the limit of 1 GiB for a pipe: save it, and give the file's name")
}

/// If `path` does not exist but is the name of a local runner, returns that runner's journal.
fn resolve(path: &Path) -> PathBuf {
    let journal = || {
        let name = path.to_str().filter(|_| !path.exists())?.parse().ok()?;
        Some(Home::locate().ok()?.runner(&name).join(journal::FILE))
    };
    journal().filter(|journal| journal.exists()).unwrap_or_else(|| path.into())
}

fn read_own(path: &Path, check_size: SizeCheck) -> io::Result<Option<Recording>> {
    let path = if path.is_dir() { &path.join(journal::FILE) } else { path };
    if !path.is_file() {
        return Ok(None);
    }
    let is_database = sqlite::is_database(path)?;
    let is_own = match is_database {
        true => journal::is_journal(path)?,
        false => recording::has_header(File::open(path)?)?,
    };
    if !is_own {
        return Ok(None);
    }
    check_size(path.metadata()?.len())?;
    if is_database { journal::read(path) } else { recording::read(File::open(path)?) }.map(Some)
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    let message = clean(&format!("{}: {error}", file::label(path))).into_owned();
    match error.kind() {
        io::ErrorKind::NotFound => Failure::Usage(message),
        _ => Failure::Refused(message),
    }
}

/// Sorts the events that `path` holds now, however many, without keeping them in memory.
pub fn read_sorted(path: &Path) -> Result<Recording, Failure> {
    // Detecting the format reads the input more than once, so a pipe is first copied to a file.
    let spool = spool(path).map_err(|error| unreadable(path, error))?;
    match Input::open(spool.as_ref().map_or(path, |spool| spool.path()), path, |_| Ok(()))? {
        Input::Own(recording) => Ok(*recording),
        Input::ForeignLog(follower) => follower.read().map_err(|error| unreadable(path, error)),
    }
}

fn spool(path: &Path) -> io::Result<Option<tempfile::NamedTempFile>> {
    let Some(mut pipe) = pipe(path)? else { return Ok(None) };
    let mut spool = tempfile::NamedTempFile::new()?;
    if io::copy(&mut io::Read::take(&mut pipe, MAX_PIPED_BYTES + 1), &mut spool)? > MAX_PIPED_BYTES
    {
        return Err(too_large());
    }
    Ok(Some(spool))
}
