//! Follows a folder of Grackle's logs, which has one file for each session.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use super::{
    Follower, Reader,
    intake::{Intake, SkipCounts},
    unknown_kind,
};

/// Deep enough to find `logs/SESSION/stream.jsonl` under Grackle's own folder.
const MAX_DEPTH: usize = 2;
const MAX_ENTRIES: usize = 100_000;

pub struct LogFolder(BTreeMap<PathBuf, Follower>);

/// Finds every `stream.jsonl` under `folder`, and every `.jsonl` file directly in it.
fn find(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut found, mut folders, mut visited) = (Vec::new(), Vec::new(), 0);
    let mut next = Some((folder.read_dir()?, 0));
    while let Some((entries, depth)) = next {
        for path in entries.flatten().map(|entry| entry.path()) {
            visited += 1;
            if visited > MAX_ENTRIES {
                return Err(io::Error::other("it is over the limit of 100,000 files and folders"));
            }
            let is_log = path.ends_with("stream.jsonl")
                || depth == 0 && path.extension().is_some_and(|ending| ending == "jsonl");
            if is_log && path.is_file() {
                found.push(path);
            } else if depth < MAX_DEPTH && path.is_dir() {
                folders.push((path, depth + 1));
            }
        }
        let mut rest = std::iter::from_fn(|| folders.pop());
        next = rest.find_map(|(path, depth)| Some((path.read_dir().ok()?, depth)));
    }
    Ok(found)
}

impl LogFolder {
    /// Returns `None` for an empty folder.
    pub fn open(folder: &Path) -> io::Result<Option<Self>> {
        if folder.read_dir()?.next().is_none() {
            return Ok(None);
        }
        let mut refusal = None;
        for path in find(folder)? {
            match Reader::open(&path, "") {
                Ok(_) => return Ok(Some(Self(BTreeMap::new()))),
                Err(error) => refusal = Some(format!("{}: {error}", path.display())),
            }
        }
        let no_logs = || unknown_kind("it is a folder without a stream.jsonl or objectives");
        Err(refusal.map_or_else(no_logs, io::Error::other))
    }

    pub fn poll(&mut self, folder: &Path, intake: &mut Intake) -> io::Result<()> {
        let mut paths = find(folder)?;
        // Read the oldest sessions first, so that a console lists the newest at the top.
        paths.sort_by_cached_key(|path| match self.0.contains_key(path) {
            true => None,
            false => Some((path.metadata().and_then(|held| held.modified()).ok(), path.clone())),
        });
        let mut before = std::mem::take(&mut self.0);
        for path in paths {
            let mut file = before.remove(&path).unwrap_or_else(|| {
                let label = path.strip_prefix(folder).unwrap_or(&path).display().to_string();
                Follower::unopened(&path, &label)
            });
            file.poll(intake);
            if file.failure.is_some() {
                file.poll(intake);
            }
            if let Some(Reader::File(tail)) = &mut file.reader {
                tail.close();
            }
            self.0.insert(path, file);
        }
        Ok(())
    }

    pub fn files(&mut self) -> impl Iterator<Item = &mut Follower> {
        self.0.values_mut()
    }

    pub fn skipped(&self) -> SkipCounts {
        self.0.values().fold(SkipCounts::default(), |sum, file| SkipCounts {
            unreadable: sum.unreadable
                + file.skipped().unreadable
                + u64::from(file.failure().is_some()),
            encrypted: sum.encrypted + file.skipped().encrypted,
            partly_read: sum.partly_read + file.skipped().partly_read,
        })
    }
}
