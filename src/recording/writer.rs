//! Writes a recording: a header, then one event a line with its runner's name added.

use std::io::{self, Write};

use indexmap::IndexMap;

use super::VERSION;
use crate::{
    protocol::{Event, Json},
    text::clean_json,
};

/// Adds the field `runner` to an event's text. Fields that this version does not know are kept.
pub fn with_runner(runner: &str, event: &Event) -> Json {
    let mut fields: IndexMap<String, Json> = event.json.read().unwrap_or_default();
    fields.insert("runner".into(), Json::of(&runner));
    Json::of(&fields)
}

pub struct RecordingWriter<W>(W);

impl<W: Write> RecordingWriter<W> {
    /// Writes the header. Give it a buffered `out`, and [`Writer::flush`] at the end.
    pub fn new(mut out: W) -> io::Result<Self> {
        writeln!(out, r#"{{"reins_recording":{VERSION}}}"#)?;
        Ok(Self(out))
    }

    /// Appends to a recording that already has its header.
    pub fn after_header(out: W) -> Self {
        Self(out)
    }

    /// Events may come in any order.
    pub fn write(&mut self, runner: &str, event: &Event) -> io::Result<()> {
        writeln!(self.0, "{}", clean_json(with_runner(runner, event).text()))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
