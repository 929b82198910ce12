//! Events from their text. Those written as reins writes them take one pass over it.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Body, Event, Json, Millis, json::mend_surrogates, lenient};

const USUAL_START: &str = r#"{"jsonrpc":"2.0","method":"events","params":{"events":"#;
/// Room is made at once for this many of a notification's events.
const RESERVED_EVENTS: usize = 16;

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
    /// Never fails: what cannot be read becomes [`Body::Unreadable`].
    pub fn decode(json: Json) -> Self {
        let usual = HeadFirst(|_, seq, at, body| (seq, at, body))
            .deserialize(&mut serde_json::Deserializer::from_str(json.text()));
        let (seq, at, body) = usual.unwrap_or_else(|_| in_any_order(&json));
        Self { seq, at, body, json }
    }

    /// The events of a notification. `None` unless it is written as reins writes it and every
    /// event is readable, which leaves all else to [`super::rpc::Message`] and [`Event::decode`].
    pub fn all_in_usual(message: &str) -> Option<Vec<Self>> {
        let list = mend_surrogates(message.strip_prefix(USUAL_START)?.strip_suffix("}}")?);
        let mut reader = serde_json::Deserializer::from_str(&list);
        let (mut events, first_keys) = reader.deserialize_seq(Batch).ok()?;
        reader.end().ok()?;
        // serde gives a value's text or its fields, not both. But a key is a slice of the list,
        // which shows where its event begins, and so where the one before ends.
        let mut before = &*list;
        for (event, key) in events.iter_mut().zip(first_keys).rev() {
            let key_at = key.as_ptr().addr().checked_sub(list.as_ptr().addr())?;
            let (start, end) = (before.get(..key_at)?.rfind('{')?, before.rfind('}')?);
            event.json = Json::already_checked(before.get(start..=end)?);
            before = before.get(..start)?;
        }
        Some(events)
    }
}

fn in_any_order(json: &Json) -> (u64, Millis, Body) {
    #[derive(Deserialize)]
    #[serde(expecting = "an event: an object with `seq`, `at` and `type`")]
    struct Head<'a> {
        seq: Seq,
        #[serde(default)]
        at: At,
        #[serde(rename = "type", default, borrow)]
        kind: Cow<'a, str>,
    }
    match serde_json::from_str(json.text()) {
        Ok(Head { seq: Seq(seq), at: At(at), kind }) => (seq, at, Body::decode(&kind, json)),
        Err(error) => (0, 0, Body::Unreadable { kind: String::new(), cause: error.to_string() }),
    }
}

/// Reads a list of events without their text, and the first key of each.
struct Batch;

impl<'de> Visitor<'de> for Batch {
    type Value = (Vec<Event>, Vec<&'de str>);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut events = Vec::with_capacity(RESERVED_EVENTS);
        let mut first_keys = Vec::with_capacity(RESERVED_EVENTS);
        let no_text = Json::default();
        // An event is large, and would be copied by each function that returned it.
        let mut keep = |key, seq, at, body| {
            events.push(Event { seq, at, body, json: no_text.clone() });
            first_keys.push(key);
        };
        while list.next_element_seed(HeadFirst(&mut keep))?.is_some() {}
        Ok((events, first_keys))
    }
}

/// Reads an event that begins with `seq`, `at` and `type`, which says how to read the rest. Its
/// function is given the first key, then the event's parts.
struct HeadFirst<F>(F);

impl<'de, T, F: FnOnce(&'de str, u64, Millis, Body) -> T> DeserializeSeed<'de> for HeadFirst<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<T, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, T, F: FnOnce(&'de str, u64, Millis, Body) -> T> Visitor<'de> for HeadFirst<F> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<T, A::Error> {
        let (first_key, Seq(seq)) = next_field(&mut fields, "seq")?;
        let (_, At(at)) = next_field(&mut fields, "at")?;
        let (_, kind) = next_field(&mut fields, "type")?;
        Ok(self.0(first_key, seq, at, Body::read(kind, MapAccessDeserializer::new(fields))?))
    }
}

fn next_field<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    fields: &mut A,
    name: &'static str,
) -> Result<(&'de str, T), A::Error> {
    let key = fields.next_key()?.filter(|key| *key == name);
    Ok((key.ok_or_else(|| Error::missing_field(name))?, fields.next_value()?))
}
