//! A file of text that grows, is cut short, or is replaced.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::SystemTime,
};

use super::{Progress, intake::Intake, text::Text};

/// A file that is cut short and grows back between two polls differs in the bytes last read.
const ANCHOR_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub identity: (u64, u64),
    length: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for Stamp {
    fn from(metadata: Metadata) -> Self {
        let identity = (metadata.dev(), metadata.ino());
        Self { identity, length: metadata.len(), modified: metadata.modified().ok() }
    }
}

pub struct Tail {
    pub text: Text,
    /// Kept open, so that the last lines of a log that is rotated away are not lost.
    file: Option<File>,
    stamp: Stamp,
    place: Place,
    has_unread: bool,
}

#[derive(Default)]
struct Place {
    offset: u64,
    anchor: Vec<u8>,
}

struct Onward<'a>(&'a File, &'a mut Place);

impl Read for Onward<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Self(file, Place { offset, anchor }) = self;
        let count = file.read_at(bytes, *offset)?;
        *offset += count as u64;
        anchor.extend(&bytes[count.saturating_sub(ANCHOR_BYTES)..count]);
        anchor.drain(..anchor.len().saturating_sub(ANCHOR_BYTES));
        Ok(count)
    }
}

impl Place {
    fn holds_in(&self, file: &File) -> bool {
        let mut now = vec![0; self.anchor.len()];
        let read = file.read_exact_at(&mut now, self.offset - self.anchor.len() as u64);
        read.is_ok() && now == self.anchor
    }
}

impl Tail {
    /// `None` for a file that is blank so far.
    pub fn open(path: &Path, label: &str) -> io::Result<Option<Self>> {
        let (file, mut place, mut text) = (File::open(path)?, Place::default(), Text::new(label));
        let stamp = file.metadata()?.into();
        text.recognise(&mut Onward(&file, &mut place))?;
        text.decide()?;
        let tail = Self { text, file: Some(file), stamp, place, has_unread: true };
        Ok(tail.text.kind().map(|_| tail))
    }

    pub fn poll(&mut self, path: &Path, intake: &mut Intake) -> io::Result<Progress> {
        let stamp = path.metadata().map(Stamp::from);
        if stamp.as_ref().is_ok_and(|stamp| *stamp == self.stamp) && !self.has_unread {
            return Ok(Progress::Current);
        }
        let is_same_file = stamp.as_ref().is_ok_and(|stamp| stamp.identity == self.stamp.identity);
        if self.file.is_none() && is_same_file {
            self.file = Some(File::open(path)?);
        }
        let file = self.file.as_ref().filter(|file| self.place.holds_in(file));
        if let Some(file) = file {
            self.text.read(&mut Onward(file, &mut self.place), intake)?;
        }
        let stamp = stamp?;
        let before = std::mem::replace(&mut self.stamp, stamp);
        self.has_unread = false;
        Ok(match () {
            () if stamp == before => Progress::Current,
            () if self.text.is_document() => Progress::Replaced(None),
            () if !is_same_file => Progress::Replaced(Some("was replaced")),
            () if file.is_none() => Progress::Replaced(Some("was cut short or rewritten")),
            () if stamp.length == before.length => Progress::Replaced(None),
            () => Progress::Current,
        })
    }

    /// A folder can have more logs than a process may have open files.
    pub fn close(&mut self) {
        self.file = None;
    }
}
