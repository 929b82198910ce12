//! Keeps JSON texts in a temporary file, so that sorting them takes memory only for their keys.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;

use crate::protocol::Json;

/// A spool stays in memory up to this size, so that a small file needs no disk.
const MEMORY_BYTES: usize = 4 << 20;
const MAX_KEYS: usize = 30_000_000;

/// Where a text is in its spool. A later text has a higher place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(u64);

pub struct Spool {
    file: BufWriter<SpooledTempFile>,
    bytes: u64,
}

pub struct SpoolReader {
    file: BufReader<SpooledTempFile>,
    offset: u64,
    buffer: Vec<u8>,
}

impl Default for Spool {
    fn default() -> Self {
        Self { file: BufWriter::new(SpooledTempFile::new(MEMORY_BYTES)), bytes: 0 }
    }
}

fn explained(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!(
        "a temporary file in {folder} failed: {error}; set TMPDIR to use another folder"
    ))
}

/// Adds a key to those that will be sorted. Fails, where `Vec::push` would abort, if memory runs out.
pub fn push_key<Key>(keys: &mut Vec<Key>, key: Key) -> io::Result<()> {
    if keys.len() == MAX_KEYS {
        return Err(io::Error::other("it is over the limit of 30 million events"));
    }
    keys.try_reserve(1).map_err(|_| io::Error::other("there is too little memory to sort it"))?;
    keys.push(key);
    Ok(())
}

impl Spool {
    pub fn push(&mut self, json: &Json) -> io::Result<Place> {
        let (place, text) = (Place(self.bytes), json.text().as_bytes());
        let length = u32::try_from(text.len()).map_err(io::Error::other)?.to_le_bytes();
        self.file.write_all(&length).and_then(|()| self.file.write_all(text)).map_err(explained)?;
        self.bytes += (length.len() + text.len()) as u64;
        Ok(place)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn into_reader(self) -> io::Result<SpoolReader> {
        let mut file = self.file.into_inner().map_err(|error| explained(error.into_error()))?;
        file.rewind().map_err(explained)?;
        Ok(SpoolReader { file: BufReader::new(file), offset: 0, buffer: Vec::new() })
    }
}

impl SpoolReader {
    pub fn read(&mut self, Place(offset): Place) -> io::Result<Json> {
        let mut read = || {
            // A relative seek keeps the buffer, and most reads are near the one before.
            self.file.seek_relative(offset as i64 - self.offset as i64)?;
            let mut length = [0; 4];
            self.file.read_exact(&mut length)?;
            self.buffer.resize(u32::from_le_bytes(length) as usize, 0);
            self.file.read_exact(&mut self.buffer)?;
            self.offset = offset + (length.len() + self.buffer.len()) as u64;
            str::from_utf8(&self.buffer).map(Json::restore).map_err(io::Error::other)
        };
        read().map_err(explained)
    }
}
