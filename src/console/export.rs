//! Writes a mission and the events around it to a file, for a bug report.

use std::{
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

use super::list::MissionKey;
use crate::{
    fleet::{LogLine, words},
    protocol::{Event, Level},
    recording::RecordingWriter,
};

const MAX_COPIES: usize = 1_000;

#[derive(Debug, PartialEq)]
pub struct MissionExport {
    pub mission: MissionKey,
    /// With `None`, the file is named after the mission and goes in the current folder.
    pub path: Option<PathBuf>,
    pub events: Vec<Event>,
    pub missions: usize,
    pub is_whole: bool,
}

impl MissionExport {
    /// Writes a new file, never overwriting one, and returns the message for the operator.
    pub fn save(self) -> LogLine {
        let (level, text) = match (self.write(), self.is_whole) {
            (Ok(path), is_whole) => {
                let (missions, events) = (self.missions, self.events.len());
                let what = [words::count(missions, "mission"), words::count(events, "event")];
                let gap = if is_whole { "" } else { "; some of its history could not be had" };
                let level = if is_whole { Level::Info } else { Level::Warning };
                (level, format!("saved {} to {}{gap}", what.join(", "), path.display()))
            }
            (Err(cause), _) => (
                Level::Warning,
                format!("NOT SAVED: {cause}; the palette's `save FILE` names another file"),
            ),
        };
        LogLine { level, text }
    }

    fn write(&self) -> Result<PathBuf, String> {
        if self.missions == 0 {
            return Err("its events are no longer in memory".into());
        }
        let path = self.path.clone().unwrap_or_else(|| free_name(&self.mission.id));
        let write = || -> io::Result<PathBuf> {
            let mut writer = RecordingWriter::new(BufWriter::new(File::create_new(&path)?))?;
            self.events.iter().try_for_each(|event| writer.write(&self.mission.runner, event))?;
            writer.flush()?;
            std::path::absolute(&path)
        };
        write().map_err(|error| format!("{}: {error}", path.display()))
    }
}

/// An unused file name. The id comes from a runner, so only its letters and digits are kept.
fn free_name(id: &str) -> PathBuf {
    let harmless = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let stem: String = id.chars().take(64).map(harmless).collect();
    let usual = format!("reins-{stem}.jsonl");
    let copies = (2..MAX_COPIES).map(|copy| format!("reins-{stem}-{copy}.jsonl"));
    let free = std::iter::once(usual.clone()).chain(copies).find(|name| !Path::new(name).exists());
    free.unwrap_or(usual).into()
}
