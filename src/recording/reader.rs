//! Reads a recording. A line that cannot be read is skipped with a warning.

use std::io::{self, Read};

use color_eyre::eyre::{OptionExt, Result, ensure, eyre};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Recording, RecordingBuilder, Skipped, UndecodedEvent, VERSION};
use crate::{
    lines::Lines,
    protocol::{Json, Millis, json::without_position, lenient},
};

pub const HEADER_WITHIN_BYTES: u64 = 64 << 10;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct LineLabels {
    reins_recording: Option<Value>,
    runner: Option<String>,
    #[serde(deserialize_with = "lenient::count")]
    seq: u64,
    #[serde(deserialize_with = "lenient::millis")]
    at: Millis,
    #[serde(rename = "type", deserialize_with = "present")]
    kind: Option<Value>,
}

/// Keeps a `null` apart from a field that is missing.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

fn version(lines: &mut Lines, source: &mut impl Read) -> io::Result<Option<Value>> {
    let first = lines.next(source)?.or_else(|| lines.unterminated());
    Ok(first.and_then(|line| line.json().ok()?.read::<LineLabels>().ok()?.reins_recording))
}

pub fn has_header(source: impl Read) -> io::Result<bool> {
    Ok(version(&mut Lines::default(), &mut source.take(HEADER_WITHIN_BYTES))?.is_some())
}

pub fn read(source: impl Read) -> io::Result<Recording> {
    let mut builder = RecordingBuilder::default();
    let skipped = scan(source, |runner, event| builder.add(runner, event))?;
    let mut recording = builder.finish()?;
    recording.warnings = skipped.into_warnings();
    Ok(recording)
}

/// Gives each event and its runner's name to `take`, in the order of the file.
pub fn scan(
    mut source: impl Read,
    mut take: impl FnMut(&str, UndecodedEvent) -> io::Result<()>,
) -> io::Result<Skipped> {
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
        Ok(None) => Ok(()),
        Err(cause) => {
            skipped.note(format!("line {number} was skipped: {cause:#}"));
            Ok(())
        }
    };
    while let Some(line) = lines.next(&mut source)? {
        read(line.number, line.json())?;
    }
    if let Some(line) = lines.unterminated() {
        read(line.number, line.json().map_err(|_| eyre!("cut off")))?;
    }
    Ok(skipped)
}

/// Returns `None` for a header line, which can appear in the middle of recordings that were
/// concatenated.
fn labelled(json: Json) -> Result<Option<(String, UndecodedEvent)>> {
    let LineLabels { reins_recording, runner, seq, at, kind } =
        json.read().map_err(|error| eyre!("it is not an event: {}", without_position(&error)))?;
    if reins_recording.is_some() {
        return Ok(None);
    }
    let runner = runner.ok_or_eyre("it has no `runner`")?;
    ensure!(seq > 0, "it has no `seq`");
    ensure!(kind.is_none_or(|kind| kind.is_string()), "its `type` is not text");
    Ok(Some((runner, UndecodedEvent { seq, at, json })))
}
