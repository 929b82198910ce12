//! What a PATH given to `open` or `export` holds.

use std::{
    fs::File,
    io,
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

/// A recording is held in memory, at about three times its size.
pub const MOST_BYTES: u64 = 1 << 30;

pub enum Records {
    /// A recording, or a runner's journal.
    Own(Recording),
    Other(Box<Follower>),
}

impl Records {
    /// `given` is what the person typed, of which `path` may be a copy.
    pub fn open(path: &Path, given: &Path) -> Result<Self, Failure> {
        let path = &resolve(path);
        let opened = read_own(path).and_then(|own| match own {
            Some(recording) => Ok(Self::Own(recording)),
            None => {
                Follower::open(path, &file::label(given)).map(|other| Self::Other(other.into()))
            }
        });
        opened.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => unreadable(
                given,
                io::Error::other(format!("{error}; or a recording or journal of reins")),
            ),
            _ => unreadable(given, error),
        })
    }
}

/// A name that is no file's may be that of a runner of this machine.
fn resolve(path: &Path) -> PathBuf {
    let journal = || {
        let name = path.to_str().filter(|_| !path.exists())?.parse().ok()?;
        Some(Home::locate().ok()?.runner(&name).join(journal::FILE))
    };
    journal().filter(|journal| journal.exists()).unwrap_or_else(|| path.into())
}

fn read_own(path: &Path) -> io::Result<Option<Recording>> {
    let path = if path.is_dir() { &path.join(journal::FILE) } else { path };
    if !path.is_file() {
        return Ok(None);
    }
    let is_database = sqlite::is_database(path)?;
    let is_own = match is_database {
        true => journal::is_journal(path)?,
        false => recording::has_header(File::open(path)?)?,
    };
    match is_own {
        false => Ok(None),
        true if path.metadata()?.len() > MOST_BYTES => Err(io::Error::other(
            "it is over the limit of 1 GiB; a recording can be split, with its first line in each part",
        )),
        true if is_database => journal::read(path).map(Some),
        true => recording::read(File::open(path)?).map(Some),
    }
}

pub fn unreadable(path: &Path, error: io::Error) -> Failure {
    let message = clean(&format!("{}: {error}", file::label(path))).into_owned();
    match error.kind() {
        io::ErrorKind::NotFound => Failure::Usage(message),
        _ => Failure::Refused(message),
    }
}
