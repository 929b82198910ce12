//! Events from their text. Those written as reins writes them take one pass over it.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};

use super::{Body, Event, Json, Millis, json::mend_surrogates, lenient};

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
        let Fields { seq, at, body } = json.read().unwrap_or_else(|_| Fields::in_any_order(&json));
        Self { seq, at, body, json }
    }

    /// The events of a notification. `None` unless it is written as reins writes it and every
    /// event is readable, which leaves all else to [`super::rpc::Message`] and [`Event::decode`].
    pub fn all_in_usual(message: &str) -> Option<Vec<Self>> {
        let list =
            message.strip_prefix(r#"{"jsonrpc":"2.0","method":"events","params":{"events":["#)?;
        let list = mend_surrogates(list.strip_suffix("]}}")?);
        let (mut rest, mut events) = (&*list, Vec::with_capacity(16));
        while rest.starts_with('{') {
            let (Fields { seq, at, body }, json) = Json::first_in(rest)?;
            rest = rest.get(json.text().len()..)?;
            events.push(Self { seq, at, body, json });
            if rest.is_empty() {
                return Some(events);
            }
            rest = rest.strip_prefix(',')?;
        }
        None
    }
}

/// It deserializes only if `seq`, `at` and `type` come first, since they say how to read the rest.
struct Fields {
    seq: u64,
    at: Millis,
    body: Body,
}

#[derive(Deserialize)]
struct Seq(#[serde(deserialize_with = "lenient::count")] u64);

#[derive(Default, Deserialize)]
struct At(#[serde(deserialize_with = "lenient::millis")] Millis);

impl Fields {
    fn in_any_order(json: &Json) -> Self {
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
            Ok(Head { seq: Seq(seq), at: At(at), kind }) => {
                Self { seq, at, body: Body::decode(&kind, json) }
            }
            Err(error) => {
                let body = Body::Unreadable { kind: String::new(), cause: error.to_string() };
                Self { seq: 0, at: 0, body }
            }
        }
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(HeadFirst)
    }
}

struct HeadFirst;

impl<'de> Visitor<'de> for HeadFirst {
    type Value = Fields;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Fields, A::Error> {
        let Seq(seq) = next_field(&mut fields, "seq")?;
        let At(at) = next_field(&mut fields, "at")?;
        let kind = next_field(&mut fields, "type")?;
        Ok(Fields { seq, at, body: Body::read(kind, MapAccessDeserializer::new(fields))? })
    }
}

fn next_field<'de, A: MapAccess<'de>, T: Deserialize<'de>>(
    fields: &mut A,
    name: &'static str,
) -> Result<T, A::Error> {
    match fields.next_key::<&str>()? {
        Some(key) if key == name => fields.next_value(),
        _ => Err(Error::missing_field(name)),
    }
}
