//! Makes one change to a file for `reins doctor --fix`, after it has made a backup.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Result, WrapErr, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{files::MAX_BYTES, splice::EntryEdit};

const MAX_BACKUPS: usize = 1_000;

#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    /// The lines that go and come, marked `-` and `+`, without their secrets.
    pub diff: Vec<String>,
    pub caveat: Option<String>,
    /// What the user must do for the change to take effect.
    pub next: String,
    pub(super) content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Entry(EntryEdit),
    /// Lines for the end of a file, which need not exist yet.
    Lines(Vec<String>),
}

/// The backup of each file that this run has changed. A file gets one, however many entries change.
pub type Backups = HashMap<PathBuf, PathBuf>;

impl Change {
    /// The file is read again here, because its agent may have written to it while the user decided.
    pub fn make(&self, backups: &mut Backups) -> Result<()> {
        let may_create = matches!(self.content, Content::Lines(_));
        if let Some(folder) = self.path.parent().filter(|_| may_create) {
            fs::create_dir_all(folder)?;
        }
        let mut file = private().read(true).create(may_create).open(&self.path)?;
        let mut old = Vec::new();
        Read::take(&mut file, MAX_BYTES + 1).read_to_end(&mut old)?;
        ensure!(old.len() as u64 <= MAX_BYTES, "it is too large");
        let new = self.edited(&old)?;
        if !old.is_empty() && !backups.contains_key(&self.path) {
            let backup = back_up(&self.path, &old).wrap_err("no backup could be made")?;
            backups.insert(self.path.clone(), backup);
        }
        // Writing in place keeps the file's owner, permissions and links, which a rename would not.
        let write = |bytes: &[u8]| {
            file.write_all_at(bytes, 0)?;
            file.set_len(bytes.len() as u64)?;
            file.sync_all()
        };
        write(&new).or_else(|error| {
            write(&old).wrap_err("it may be damaged, so restore it from its backup")?;
            Err(error.into())
        })
    }

    fn edited(&self, old: &[u8]) -> Result<Vec<u8>> {
        let (encoding, mark_length) = Encoding::for_bom(old).unwrap_or((UTF_8, 0));
        let (mark, body) = old.split_at(mark_length);
        let (text, is_malformed) = encoding.decode_without_bom_handling(body);
        ensure!(!is_malformed, "it is not UTF-8 text; save it as UTF-8");
        let text = match &self.content {
            Content::Entry(edit) => edit.apply(&text)?,
            Content::Lines(lines) => {
                let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
                format!("{text}{gap}{}\n", lines.join("\n"))
            }
        };
        // `encoding_rs` reads UTF-16 but does not write it.
        let body = match encoding {
            _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        };
        Ok([mark, &body].concat())
    }
}

/// What these files hold may be secret, so only their owner may read a new one.
fn private() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

/// Writes `bytes` beside `path`, and never over an earlier backup.
fn back_up(path: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    for number in 1..=MAX_BACKUPS {
        let count = if number == 1 { String::new() } else { format!("-{number}") };
        let backup = path.with_added_extension(format!("before-reins{count}"));
        let mut file = match private().create_new(true).open(&backup) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
            opened => opened?,
        };
        let written = file.write_all(bytes).and_then(|()| file.sync_all());
        written.inspect_err(|_| drop(fs::remove_file(&backup)))?;
        return Ok(backup);
    }
    Err(io::Error::other("there are too many already"))
}
