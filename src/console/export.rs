//! Writes a mission with the events around it, or a picture, to a new file.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Result, WrapErr, ensure};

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
        let path = match self.write() {
            Ok(path) => path,
            Err(error) => {
                let advice = "the palette's `save FILE` names another file";
                let text = format!("NOT SAVED: {error:#}; {advice}");
                return LogLine { level: Level::Warning, text };
            }
        };
        let what =
            [words::count(self.missions, "mission"), words::count(self.events.len(), "event")];
        let gap = if self.is_whole { "" } else { "; some of its history could not be had" };
        let level = if self.is_whole { Level::Info } else { Level::Warning };
        LogLine { level, text: format!("saved {} to {}{gap}", what.join(", "), path.display()) }
    }

    fn write(&self) -> Result<PathBuf> {
        ensure!(self.missions > 0, "its events are no longer in memory");
        let path = self.path.clone().unwrap_or_else(|| unused_name(&self.mission.id, "jsonl"));
        let write = || -> io::Result<PathBuf> {
            let mut writer = RecordingWriter::new(BufWriter::new(File::create_new(&path)?))?;
            self.events.iter().try_for_each(|event| writer.write(&self.mission.runner, event))?;
            writer.flush()?;
            std::path::absolute(&path)
        };
        write().wrap_err_with(|| path.display().to_string())
    }
}

#[derive(Debug, PartialEq)]
pub struct PictureExport {
    pub id: String,
    pub extension: &'static str,
    pub file: std::sync::Arc<[u8]>,
}

impl PictureExport {
    pub fn save(self) -> LogLine {
        let path = unused_name(&self.id, self.extension);
        let written = File::create_new(&path).and_then(|mut file| file.write_all(&self.file));
        let (level, text) = match written.and_then(|()| std::path::absolute(&path)) {
            Ok(path) => (Level::Info, format!("saved the picture to {}", path.display())),
            Err(error) => (Level::Warning, format!("NOT SAVED: {}: {error}", path.display())),
        };
        LogLine { level, text }
    }
}

/// An unused file name. The id comes from a runner, so only its letters and digits are kept.
fn unused_name(id: &str, extension: &str) -> PathBuf {
    let harmless = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let stem: String = id.chars().take(64).map(harmless).collect();
    let usual = format!("reins-{stem}.{extension}");
    let copies = (2..MAX_COPIES).map(|copy| format!("reins-{stem}-{copy}.{extension}"));
    let free = std::iter::once(usual.clone()).chain(copies).find(|name| !Path::new(name).exists());
    free.unwrap_or(usual).into()
}
