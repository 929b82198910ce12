//! Reads a recording. A line that cannot be read is skipped with a warning.

use std::{
    collections::HashSet,
    io::{self, Read},
    sync::Arc,
};

use color_eyre::eyre::{OptionExt, Result, eyre};
use serde::Deserialize;
use serde_json::Value;

use super::{Recording, Skipped, VERSION};
use crate::{
    lines::Lines,
    protocol::{Event, Json},
};

pub const HEADER_WITHIN_BYTES: u64 = 64 << 10;

#[derive(Default, Deserialize)]
struct LineLabels {
    reins_recording: Option<Value>,
    runner: Option<String>,
}

fn version(lines: &mut Lines, source: &mut impl Read) -> io::Result<Option<Value>> {
    let first = lines.next(source)?.or_else(|| lines.unterminated());
    Ok(first.and_then(|line| line.json().ok()?.read::<LineLabels>().ok()?.reins_recording))
}

pub fn has_header(source: impl Read) -> io::Result<bool> {
    Ok(version(&mut Lines::default(), &mut source.take(HEADER_WITHIN_BYTES))?.is_some())
}

pub fn read(source: impl Read) -> io::Result<Recording> {
    let (mut events, mut names) = (Vec::new(), HashSet::<Arc<str>>::new());
    let skipped = scan(source, |name, event| {
        let name = names.get(name).cloned().unwrap_or_else(|| name.into());
        names.insert(name.clone());
        events.push((name, event));
    })?;
    Ok(Recording::new(events, skipped))
}

/// Gives each event and its runner's name to `take`, in the order of the file.
pub fn scan(mut source: impl Read, mut take: impl FnMut(&str, Event)) -> io::Result<Skipped> {
    let (mut lines, mut skipped) = (Lines::default(), Skipped::default());
    match version(&mut lines, &mut source)? {
        None => return Err(io::Error::other("it is not a recording")),
        Some(version) if version.as_f64() == Some(VERSION as f64) => {}
        Some(version) => {
            return Err(io::Error::other(format!(
                "it is a recording of format {version}, and this reins knows {VERSION}: upgrade reins"
            )));
        }
    }
    let mut read = |number, json: Result<Json>| match json.and_then(labelled) {
        Ok(Some((runner, event))) => take(&runner, event),
        Ok(None) => {}
        Err(cause) => skipped.note(format!("line {number} was skipped: {cause:#}")),
    };
    while let Some(line) = lines.next(&mut source)? {
        read(line.number, line.json());
    }
    if let Some(line) = lines.unterminated() {
        read(line.number, line.json().map_err(|_| eyre!("cut off")));
    }
    Ok(skipped)
}

/// Splits a line into its runner's name and its event. Returns `None` for a header line, which can
/// appear in the middle of recordings that were concatenated.
fn labelled(json: Json) -> Result<Option<(String, Event)>> {
    let labels: LineLabels = json.read().unwrap_or_default();
    if labels.reins_recording.is_some() {
        return Ok(None);
    }
    match (labels.runner.ok_or_eyre("it has no `runner`")?, Event::decode(json)) {
        (_, Event { seq: 0, .. }) => Err(eyre!("it has no `seq`")),
        labelled => Ok(Some(labelled)),
    }
}
