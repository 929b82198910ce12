//! Reads records from JSON Lines or from one JSON document, and detects which the text is.

use std::io::{self, Read};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    intake::{Intake, ReadPass},
    record::{Kind, Parsed, Record, RecordError},
    unknown_kind,
};
use crate::{
    lines::{Lines, MAX_LINE_BYTES, NumberedLine},
    protocol::{Json, json::mend},
};

/// The text is rejected after this many lines without a known record.
const MAX_UNKNOWN_LINES: usize = 1_000;

pub struct JsonText {
    pub pass: ReadPass,
    lines: Lines,
    form: Option<(Form, Kind)>,
    /// Lines that were read to detect the form, and have not been passed on yet.
    held: Vec<NumberedLine>,
    held_bytes: usize,
    may_be_document: bool,
    /// The kind of the last held line that is a record.
    held_kind: Option<Kind>,
    records_in_a_row: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Lines,
    Document,
}

/// A document that lists records: motebit's export, or AgenticROS's `memory.json`.
#[derive(Deserialize)]
struct RecordLists<'a> {
    #[serde(borrow)]
    events: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    records: Option<Vec<&'a RawValue>>,
}

/// Returns a document's records, and the kind to assume if there are none.
fn list(text: &str) -> serde_json::Result<(Vec<&RawValue>, Option<Kind>)> {
    if text.trim_start().starts_with('[') {
        return Ok((serde_json::from_str(text)?, None));
    }
    Ok(match serde_json::from_str(text)? {
        RecordLists { events: Some(events), .. } => (events, Some(Kind::Motebit)),
        RecordLists { records: Some(records), .. } => (records, Some(Kind::AgenticRos)),
        _ => (vec![serde_json::from_str(text)?], None),
    })
}

fn record(line: &NumberedLine) -> color_eyre::Result<Record> {
    line.json().map(|json| Record::new(&json))
}

fn event(line: &NumberedLine) -> Parsed {
    record(line).map_err(|error| RecordError::Unreadable(format!("{error:#}")))?.event()
}

impl JsonText {
    pub fn new(label: &str) -> Self {
        Self {
            pass: ReadPass::new(label, "line"),
            lines: Lines::default(),
            form: None,
            held: Vec::new(),
            held_bytes: 0,
            may_be_document: false,
            held_kind: None,
            records_in_a_row: 0,
        }
    }

    pub fn kind(&self) -> Option<Kind> {
        self.form.map(|(_, kind)| kind)
    }

    pub fn is_document(&self) -> bool {
        matches!(self.form, Some((Form::Document, _)))
    }

    /// Reads until the kind of records is known, or `source` has nothing more for now.
    pub fn recognise(&mut self, source: &mut impl Read) -> io::Result<()> {
        while self.form.is_none()
            && let Some(line) = self.lines.next(source)?
        {
            self.hold(line)?;
        }
        Ok(())
    }

    fn hold(&mut self, line: NumberedLine) -> io::Result<()> {
        let text = line.text.as_deref().unwrap_or_default();
        let fields = record(&line).ok();
        let kind = fields.as_ref().and_then(Record::kind);
        if self.held.is_empty() {
            if let Some(hint) = fields.as_ref().and_then(hint) {
                return Err(io::Error::other(hint));
            }
            let holds_list = |fields: &Record| fields.has(&["events"]) || fields.has(&["records"]);
            self.may_be_document = text.trim_start().starts_with('[')
                || text.trim_start().starts_with('{') && fields.as_ref().is_none_or(holds_list);
        }
        self.held_bytes += text.len();
        self.held.push(line);
        self.held_kind = kind.or(self.held_kind);
        self.records_in_a_row = kind.map_or(0, |_| self.records_in_a_row + 1);
        // Two whole records in a row mean JSON Lines: a document has a comma between them.
        if let Some(kind) = kind.filter(|_| !self.may_be_document || self.records_in_a_row > 1) {
            self.form = Some((Form::Lines, kind));
        } else if self.held_bytes > MAX_LINE_BYTES {
            let cause = "it is not JSON Lines, and over the limit of 64 MiB for a document";
            return Err(unknown_kind(cause));
        } else if !self.may_be_document && self.held.len() >= MAX_UNKNOWN_LINES {
            return Err(self.refusal());
        }
        Ok(())
    }

    /// Decides the form and kind from what has been read so far. Blank text stays undecided.
    pub fn decide(&mut self) -> io::Result<()> {
        if self.form.is_none()
            && let Some(line) = self.lines.unterminated()
        {
            let is_whole = line.json().is_ok();
            if is_whole || self.may_be_document && self.held_kind.is_none() || self.held.is_empty()
            {
                self.lines.skip_unterminated();
                self.hold(line)?;
            } else if self.may_be_document && self.document_kind(Some(&line)).is_ok() {
                self.lines.skip_unterminated();
                self.held.push(line);
            }
        }
        if self.form.is_none() && !self.held.is_empty() {
            self.form = Some(match (self.document_kind(None), self.held_kind) {
                (Ok(Some(kind)), _) => (Form::Document, kind),
                (_, Some(kind)) => (Form::Lines, kind),
                (Err(error), None) if self.may_be_document => {
                    return Err(unknown_kind(format!("it is not JSON: {error}")));
                }
                _ => return Err(self.refusal()),
            });
        }
        Ok(())
    }

    fn refusal(&self) -> io::Error {
        match self.held.first().map(|line| (line.number, line.json())) {
            Some((number, Err(cause))) => unknown_kind(format!("line {number} is {cause}")),
            _ => unknown_kind("it is JSON of no known kind"),
        }
    }

    /// Joins the held lines, keeping each at its original line number for error messages.
    fn document(&self, last: Option<&NumberedLine>) -> String {
        let (mut text, mut number) = (String::with_capacity(self.held_bytes), 1);
        for line in self.held.iter().chain(last) {
            text.extend((number..line.number).map(|_| '\n'));
            text.push_str(line.text.as_ref().map_or("\0", |text| text));
            number = line.number;
        }
        mend(&text).into_owned()
    }

    fn document_kind(&self, last: Option<&NumberedLine>) -> serde_json::Result<Option<Kind>> {
        let text = self.document(last);
        let (records, if_empty) = list(&text)?;
        let kind = |raw: &&RawValue| Record::new(&Json::of(raw)).kind();
        Ok(records.iter().find_map(kind).or(if_empty.filter(|_| records.is_empty())))
    }

    /// Passes on every record that `source` has for now. Does nothing until the kind is known.
    pub fn read(&mut self, source: &mut impl Read, intake: &mut Intake) -> io::Result<()> {
        match self.form {
            None => return Ok(()),
            Some((Form::Document, _)) => self.read_document(intake),
            Some((Form::Lines, _)) => {
                for line in std::mem::take(&mut self.held) {
                    intake.take(&mut self.pass, line.number, event(&line));
                }
                while let Some(line) = self.lines.next(source)? {
                    intake.take(&mut self.pass, line.number, event(&line));
                }
                // Take a last line that is already a whole object, without waiting for its end.
                if let Some(line) = self.lines.unterminated()
                    && line.text.as_ref().is_ok_and(|text| text.ends_with('}'))
                    && let Ok(whole) = record(&line)
                {
                    self.lines.skip_unterminated();
                    intake.take(&mut self.pass, line.number, whole.event());
                }
            }
        }
        intake.caught_up(&mut self.pass);
        Ok(())
    }

    fn read_document(&mut self, intake: &mut Intake) {
        let text = self.document(None);
        self.held = Vec::new();
        let (mut number, mut counted) = (1, 0);
        for raw in list(&text).map(|(records, _)| records).unwrap_or_default() {
            let offset = raw.get().as_ptr().addr() - text.as_ptr().addr();
            number += text[counted..offset].matches('\n').count() as u64;
            counted = offset;
            intake.take(&mut self.pass, number, Record::new(&Json::of(&raw)).event());
        }
    }

    /// Ends the input, and counts an incomplete last line as unreadable.
    pub fn finish(&mut self, intake: &mut Intake) {
        if let Some(line) = self.lines.unterminated() {
            self.lines.skip_unterminated();
            let cause = line.text.err().unwrap_or("cut off");
            intake.take(&mut self.pass, line.number, Err(RecordError::Unreadable(cause.into())));
        }
    }
}

/// Advice for reins's own files, which are easily mistaken for ones that can be followed.
fn hint(first: &Record) -> Option<&'static str> {
    if first.has(&["reins_recording"]) {
        Some("it is a recording: give its path to `reins open`")
    } else {
        first.has(&["seq", "at", "type"]).then_some(
            "it has reins's own events: put the line {\"reins_recording\":1} first, and use `reins open`",
        )
    }
}
