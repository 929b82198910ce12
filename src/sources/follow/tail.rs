//! Follows a text file that may grow, be truncated or be replaced.

use std::{
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::SystemTime,
};

use super::{PollOutcome, intake::Intake, text::JsonText};

/// This many of the last bytes read are compared, to detect a file that was truncated and regrew.
const ANCHOR_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq)]
pub struct FileStamp {
    pub identity: (u64, u64),
    length: u64,
    modified: Option<SystemTime>,
}

impl From<Metadata> for FileStamp {
    fn from(metadata: Metadata) -> Self {
        let identity = (metadata.dev(), metadata.ino());
        Self { identity, length: metadata.len(), modified: metadata.modified().ok() }
    }
}

pub struct Tail {
    pub text: JsonText,
    /// Kept open, so that the last lines of a log that is rotated away are not lost.
    file: Option<File>,
    stamp: FileStamp,
    place: ReadPosition,
    has_unread: bool,
}

#[derive(Default)]
struct ReadPosition {
    offset: u64,
    anchor: Vec<u8>,
}

struct FileCursor<'a>(&'a File, &'a mut ReadPosition);

impl Read for FileCursor<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Self(file, ReadPosition { offset, anchor }) = self;
        let count = file.read_at(bytes, *offset)?;
        *offset += count as u64;
        anchor.extend(&bytes[count.saturating_sub(ANCHOR_BYTES)..count]);
        anchor.drain(..anchor.len().saturating_sub(ANCHOR_BYTES));
        Ok(count)
    }
}

impl ReadPosition {
    fn is_valid_in(&self, file: &File) -> bool {
        let mut now = vec![0; self.anchor.len()];
        let read = file.read_exact_at(&mut now, self.offset - self.anchor.len() as u64);
        read.is_ok() && now == self.anchor
    }
}

impl Tail {
    /// Returns `None` for a file that is still blank.
    pub fn open(path: &Path, label: &str) -> io::Result<Option<Self>> {
        let (file, mut place, mut text) =
            (File::open(path)?, ReadPosition::default(), JsonText::new(label));
        let stamp = file.metadata()?.into();
        text.recognise(&mut FileCursor(&file, &mut place))?;
        text.decide()?;
        let tail = Self { text, file: Some(file), stamp, place, has_unread: true };
        Ok(tail.text.kind().map(|_| tail))
    }

    pub fn poll(&mut self, path: &Path, intake: &mut Intake) -> io::Result<PollOutcome> {
        let stamp = path.metadata().map(FileStamp::from);
        if stamp.as_ref().is_ok_and(|stamp| *stamp == self.stamp) && !self.has_unread {
            return Ok(PollOutcome::Current);
        }
        let is_same_file = stamp.as_ref().is_ok_and(|stamp| stamp.identity == self.stamp.identity);
        if self.file.is_none() && is_same_file {
            self.file = Some(File::open(path)?);
        }
        let file = self.file.as_ref().filter(|file| self.place.is_valid_in(file));
        if let Some(file) = file {
            self.text.read(&mut FileCursor(file, &mut self.place), intake)?;
        }
        let stamp = stamp?;
        let before = std::mem::replace(&mut self.stamp, stamp);
        self.has_unread = false;
        Ok(match () {
            () if stamp == before => PollOutcome::Current,
            () if self.text.is_document() => PollOutcome::Replaced(None),
            () if !is_same_file => PollOutcome::Replaced(Some("was replaced")),
            () if file.is_none() => PollOutcome::Replaced(Some("was cut short or rewritten")),
            () if stamp.length == before.length => PollOutcome::Replaced(None),
            () => PollOutcome::Current,
        })
    }

    /// Closes the file until it changes, as a folder can have more logs than a process may open.
    pub fn close(&mut self) {
        self.file = None;
    }
}
