//! Recognises which system wrote a JSON record from its fields, and turns the record into an event.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{grackle, time};
use crate::protocol::{
    Body, Json, Millis, Transcript, TranscriptEntry,
    json::{nesting, without_position},
    limits,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Motebit,
    Grackle,
    Namzu,
    /// The goals of Namzu's CLI, which can only be watched.
    NamzuGoals,
    AgenticRos,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Motebit => "motebit",
            Self::Grackle => "grackle",
            Self::Namzu | Self::NamzuGoals => "namzu",
            Self::AgenticRos => "agenticros",
        }
    }
}

#[derive(Debug)]
pub enum RecordError {
    Unreadable(String),
    Encrypted,
}

/// Something to tell the operator about a record that is shown all the same.
#[derive(Debug, PartialEq)]
pub enum Doubt {
    /// A part of the record could not be read.
    Lost(String),
    /// A value could be read in more than one way. A file's other records are probably alike.
    Assumed(String),
}

#[derive(Default)]
pub struct ParsedRecord {
    pub at: Option<Millis>,
    /// There are none for a valid record of something that reins does not show.
    pub bodies: Vec<Body>,
    pub doubts: Vec<Doubt>,
}

impl ParsedRecord {
    fn of(body: Body, (at, doubt): (Option<Millis>, Option<Doubt>)) -> Self {
        Self { at, bodies: vec![body], doubts: Vec::from_iter(doubt) }
    }
}

pub type Parsed = Result<ParsedRecord, RecordError>;

pub struct Record(pub IndexMap<String, Json>);

impl Record {
    /// JSON that is not an object gives a record with no fields.
    pub fn new(json: &Json) -> Self {
        Self(json.read().unwrap_or_default())
    }

    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.0.contains_key(*name))
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.read().ok()
    }

    /// Reads a field as text. An empty string counts as missing.
    pub fn text(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Value::Null => None,
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        }
    }

    /// Reads a field that holds JSON, either directly or encoded in a string.
    pub fn nested(&self, name: &str) -> Option<Json> {
        let json = self.0.get(name)?;
        json.read::<String>().map_or(Some(json.clone()), |text| Json::parse(&text).ok())
    }

    pub fn time(&self, name: &str) -> (Option<Millis>, Option<Doubt>) {
        time::read(name, self.0.get(name))
    }

    pub fn kind(&self) -> Option<Kind> {
        if self.has(&["event_type", "payload"]) {
            Some(Kind::Motebit)
        } else if self.has(&["session_id", "type", "timestamp"]) {
            Some(Kind::Grackle)
        } else {
            (self.has(&["mission_id", "step_index"]) && !self.has(&["seq"])
                || self.has(&["namespace", "content"]))
            .then_some(Kind::AgenticRos)
        }
    }

    pub fn event(self) -> Parsed {
        let event = match self.kind() {
            Some(Kind::Motebit) => self.plan_event()?,
            Some(Kind::Grackle) => grackle::parse(&self)?,
            Some(_) => self.transcript()?,
            None => return Err(RecordError::Unreadable("not a record of a known kind".into())),
        };
        let fits = |body: &Body| {
            let json = Json::of(body);
            // Sending the event in a batch, inside a message, adds three levels of nesting.
            json.text().len() <= limits::MESSAGE_BYTES - limits::STEP_FIELD_BYTES
                && nesting(json.text()) + 3 <= limits::NESTING
        };
        match event.bodies.iter().all(fits) {
            true => Ok(event),
            false => Err(RecordError::Unreadable("too large or deeply nested for an event".into())),
        }
    }

    fn plan_event(&self) -> Parsed {
        let kind = self.text("event_type").unwrap_or_default();
        if !kind.starts_with("plan_") {
            return Ok(ParsedRecord::default());
        }
        let unreadable = |cause: &str| RecordError::Unreadable(format!("{kind}: {cause}"));
        let payload =
            self.nested("payload").ok_or_else(|| unreadable("its payload is not JSON"))?;
        let inside = Self::new(&payload);
        if inside.get("_encrypted") == Some(true) {
            return Err(RecordError::Encrypted);
        }
        let fields = IndexMap::from([
            ("payload", payload),
            ("source_id", Json::of(&self.text("motebit_id"))),
            ("event_id", Json::of(&self.text("event_id"))),
            ("version_clock", Json::of(&self.0.get("version_clock"))),
        ]);
        match Body::decode(&kind, &Json::of(&fields)) {
            Body::Unknown { .. } => Ok(ParsedRecord::default()),
            Body::Unreadable { .. } => Err(unreadable("its payload has no `plan_id` in text")),
            body => Ok(ParsedRecord::of(body, self.time("timestamp"))),
        }
    }

    /// Reads an AgenticROS transcript entry: bare, as its memory stores it, or in a memory record.
    fn transcript(mut self) -> Parsed {
        if !self.has(&["mission_id"]) {
            let tags: Vec<String> = self.get("tags").unwrap_or_default();
            if !tags.iter().any(|tag| tag == "mission_transcript") {
                return Ok(ParsedRecord::default());
            }
            self = Self::new(&self.nested("content").unwrap_or_default());
        }
        if let Some(step) = self.0.shift_remove("step") {
            self.0.entry("result".into()).or_insert(step);
        }
        let unreadable = |cause| RecordError::Unreadable(format!("transcript entry: {cause}"));
        let mut entry: TranscriptEntry =
            Json::of(&self.0).read().map_err(|error| unreadable(without_position(&error)))?;
        let truncated = entry.result.shorten();
        let (started_at, doubt) = self.time("started_at");
        entry.started_at = started_at.unwrap_or_default();
        let at = started_at.map(|at| at + entry.result.duration_ms as Millis);
        Ok(ParsedRecord::of(Body::Transcript(Transcript { entry, truncated }), (at, doubt)))
    }
}
