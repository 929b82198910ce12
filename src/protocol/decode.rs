//! Decodes an event from its JSON text.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Body, Event, Json, Millis, MissionLost, lenient};

#[derive(Deserialize)]
struct Seq(#[serde(deserialize_with = "lenient::count")] u64);

#[derive(Default, Deserialize)]
struct At(#[serde(deserialize_with = "lenient::millis")] Millis);

impl Body {
    /// Reads an event's fields as the type `kind`.
    pub fn decode(kind: &str, json: &Json) -> Self {
        let body = Self::read(kind, &mut serde_json::Deserializer::from_str(json.text()));
        body.unwrap_or_else(|error| Self::Unreadable {
            kind: kind.into(),
            cause: error.to_string(),
        })
    }
}

impl Event {
    /// Never fails: an event that cannot be read gets a [`Body::Unreadable`], or a
    /// [`Body::MissionLost`] if it was to end a mission.
    pub fn decode(json: Json) -> Self {
        let parts = serde_json::Deserializer::from_str(json.text()).deserialize_map(HeaderFirst);
        let (seq, at, body) = parts.unwrap_or_else(|_| decode_in_any_order(&json));
        Self { seq, at, body, json }
    }
}

/// Parses the text twice: first for `seq`, `at` and `type`, then for the fields of that type.
fn decode_in_any_order(json: &Json) -> (u64, Millis, Body) {
    #[derive(Deserialize)]
    #[serde(expecting = "an event: an object with `seq`, `at` and `type`")]
    struct EventHeader<'a> {
        seq: Seq,
        #[serde(default)]
        at: At,
        #[serde(rename = "type", default, borrow)]
        kind: Cow<'a, str>,
    }
    match serde_json::from_str(json.text()) {
        Ok(EventHeader { seq: Seq(seq), at: At(at), kind }) => {
            let body = Body::decode(&kind, json);
            (seq, at, unreadable_end(&body, json).unwrap_or(body))
        }
        Err(error) => (0, 0, Body::Unreadable { kind: String::new(), cause: error.to_string() }),
    }
}

/// A mission whose result cannot be read has ended all the same, and must not go on as running.
fn unreadable_end(body: &Body, json: &Json) -> Option<Body> {
    let Body::Unreadable { kind, cause } = body else { return None };
    let lost: MissionLost = (kind == "mission_finished").then(|| json.read().ok())??;
    let cause = cause.rsplit_once(" at line ").map_or(&**cause, |(cause, _)| cause);
    let reason = format!("it ended, but its result cannot be read: {cause}");
    Some(Body::MissionLost(MissionLost { reason, ..lost }))
}

/// Parses an event only once if it begins with `seq`, `at` and `type`, as reins writes it. A seek in
/// time travel decodes thousands of events while the operator waits.
struct HeaderFirst;

impl<'de> Visitor<'de> for HeaderFirst {
    type Value = (u64, Millis, Body);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (Some(("seq", Seq(seq))), Some(("at", At(at))), Some(("type", kind))) =
            (fields.next_entry()?, fields.next_entry()?, fields.next_entry()?)
        else {
            return Err(Error::custom("the event does not begin with `seq`, `at` and `type`"));
        };
        Ok((seq, at, Body::read(kind, MapAccessDeserializer::new(fields))?))
    }
}
