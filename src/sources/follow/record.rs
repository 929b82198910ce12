//! Recognises which system wrote a JSON record from its fields, and turns the record into an event.

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::protocol::{
    AgentEvent, AgentEventFields, Body, Json, Millis, Transcript, TranscriptEntry,
    json::{nesting, shorten_text, without_position},
    limits,
};

const MILLICENTS_A_DOLLAR: f64 = 100_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Motebit,
    Grackle,
    Namzu,
    AgenticRos,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Motebit => "motebit",
            Self::Grackle => "grackle",
            Self::Namzu => "namzu",
            Self::AgenticRos => "agenticros",
        }
    }
}

#[derive(Debug)]
pub enum RecordError {
    Unreadable(String),
    Encrypted,
}

/// A record's time and event, or `None` for a valid record of something that reins does not show.
pub type Parsed = Result<Option<(Option<Millis>, Body)>, RecordError>;

pub struct Record(pub IndexMap<String, Json>);

impl Record {
    /// JSON that is not an object gives a record with no fields.
    pub fn new(json: &Json) -> Self {
        Self(json.read().unwrap_or_default())
    }

    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.0.contains_key(*name))
    }

    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.0.get(name)?.read().ok()
    }

    /// Reads a field as text. An empty string counts as missing.
    fn text(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Value::Null => None,
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        }
    }

    /// Reads a field that holds JSON, either directly or encoded in a string.
    fn nested(&self, name: &str) -> Option<Json> {
        let json = self.0.get(name)?;
        json.read::<String>().map_or(Some(json.clone()), |text| Json::parse(&text).ok())
    }

    /// Reads a time given in milliseconds since the epoch, or in RFC 3339.
    fn time(&self, name: &str) -> Option<Millis> {
        let text = self.text(name)?;
        let time = match text.parse::<f64>() {
            Ok(millis) => jiff::Timestamp::from_millisecond(millis as Millis).ok(),
            Err(_) => text.parse::<jiff::Timestamp>().ok(),
        };
        time.map(|time| time.as_millisecond()).filter(|&at| at > 0)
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
            Some(Kind::Grackle) => Some(self.agent_event()?),
            Some(_) => self.transcript()?,
            None => return Err(RecordError::Unreadable("not a record of a known kind".into())),
        };
        let fits = |(_, body): &(_, Body)| {
            let json = Json::of(body);
            // Sending the event in a batch, inside a message, adds three levels of nesting.
            json.text().len() <= limits::MESSAGE_BYTES - limits::STEP_FIELD_BYTES
                && nesting(json.text()) + 3 <= limits::NESTING
        };
        match event.iter().all(fits) {
            true => Ok(event),
            false => Err(RecordError::Unreadable("too large or deeply nested for an event".into())),
        }
    }

    fn plan_event(&self) -> Parsed {
        let kind = self.text("event_type").unwrap_or_default();
        if !kind.starts_with("plan_") {
            return Ok(None);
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
            Body::Unknown { .. } => Ok(None),
            Body::Unreadable { .. } => Err(unreadable("its payload has no `plan_id` in text")),
            body => Ok(Some((self.time("timestamp"), body))),
        }
    }

    fn agent_event(&self) -> Result<(Option<Millis>, Body), RecordError> {
        let session_id = self.text("session_id");
        let session_id =
            session_id.ok_or(RecordError::Unreadable("`session_id` is empty".into()))?;
        let kind = self.text("type").unwrap_or_default();
        let (raw, inside) = (self.nested("raw"), self.nested("content"));
        let [raw, inside] = [raw, inside].map(|json| Self::new(&json.unwrap_or_default()));
        let mut content = self.text("content").unwrap_or_default();
        // Old logs have a tool call's id and outcome only in `raw`.
        let (mut paired_by, mut tool_error) = (None, None);
        match kind.as_str() {
            "tool_use" => paired_by = raw.text("id"),
            "tool_result" => {
                paired_by = raw.text("tool_use_id");
                let stated = inside.get("is_ok").map(|is_ok: bool| !is_ok);
                tool_error = raw.get("is_error").or(stated).or_else(|| exit_failed(&content));
            }
            "usage" => content = inside.in_millicents().unwrap_or(content),
            _ => {}
        }
        if shorten_text(&mut content, limits::STEP_FIELD_BYTES) {
            content.push('…');
        }
        let event = AgentEventFields {
            kind,
            content: Some(content),
            tool_call_id: self.text("tool_call_id").or(paired_by),
            turn_id: self.text("turn_id"),
            diagnostic: self.get("diagnostic"),
            tool_error,
            timestamp: self.text("timestamp"),
            raw: self.text("raw").filter(|raw| raw.len() <= limits::STEP_FIELD_BYTES),
        };
        let agent = AgentEvent { session_id, event, ..AgentEvent::default() };
        Ok((self.time("timestamp"), Body::Agent(agent)))
    }

    /// Adds `cost_millicents` to a usage record from the oldest logs, which give only dollars.
    fn in_millicents(mut self) -> Option<String> {
        let dollars: f64 = self.get("cost_usd").filter(|_| !self.has(&["cost_millicents"]))?;
        let cost = json!((dollars * MILLICENTS_A_DOLLAR).round() as i64);
        self.0.insert("cost_millicents".into(), Json::of(&cost));
        Some(Json::of(&self.0).text().into())
    }

    /// Reads an AgenticROS transcript entry: bare, as its memory stores it, or in a memory record.
    fn transcript(mut self) -> Parsed {
        if !self.has(&["mission_id"]) {
            let tags: Vec<String> = self.get("tags").unwrap_or_default();
            if !tags.iter().any(|tag| tag == "mission_transcript") {
                return Ok(None);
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
        let at = self.time("started_at").map(|at| at + entry.result.duration_ms as Millis);
        Ok(Some((at, Body::Transcript(Transcript { entry, truncated }))))
    }
}

/// Codex starts the output of a command with `[exit N] `.
fn exit_failed(content: &str) -> Option<bool> {
    let (status, _) = content.strip_prefix("[exit ")?.split_once(']')?;
    status.parse::<i64>().ok().map(|status| status != 0)
}
