//! A JSON value that is kept as text, and functions that repair and measure JSON text.

use std::{borrow::Cow, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};
use serde_json::{Value, value::RawValue};

use super::limits;

/// Any JSON value, unparsed. Inputs and outputs are most of a fleet's bytes and are seldom looked
/// at, so keeping them as text saves memory.
///
/// It can be deserialized only from a string, not from a [`Value`] or a reader.
#[derive(Clone, JsonSchema)]
#[schemars(transparent, inline, description = "")]
pub struct Json(#[schemars(with = "Value")] Arc<str>);

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text()).map_err(S::Error::custom)?.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(<&RawValue>::deserialize(input)?.get().into()))
    }
}

impl Json {
    /// Serializes a value. The result is `null` if the value has no JSON form.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).as_deref().unwrap_or("null").into())
    }

    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(&mend_surrogates(text))
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn read<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// Parses the text. Returns `null` if it has over 128 levels or a number too large for `f64`.
    pub fn value(&self) -> Value {
        self.read().unwrap_or_default()
    }

    /// Replaces a value that is too large or deep for an event with a preview. Returns true if it did.
    pub fn shorten(&mut self) -> bool {
        // The event and its message wrap the value in up to six more levels.
        let fits = self.text().len() <= limits::STEP_FIELD_BYTES
            && nesting(self.text()) <= limits::NESTING - 6;
        if !fits {
            let preview = &self.text()[..self.text().floor_char_boundary(1024)];
            *self = Self::of(&serde_json::json!({ "truncated": preview }));
        }
        !fits
    }
}

/// The default is the empty object.
impl Default for Json {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.text())
    }
}

/// Whether two values are equal, counting `1` and `1.0` as one number, as JavaScript does.
pub fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => one == other,
    }
}

/// Lists every value that has no other inside it, each with a path such as `poses.0.x`.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let members = match value {
        Value::Object(fields) => Vec::from_iter(fields.iter().map(|(name, it)| (name.clone(), it))),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = members.into_iter().flat_map(|(name, member)| match leaves(member) {
        none if none.is_empty() => vec![(name, member)],
        some => some.into_iter().map(|(path, leaf)| (format!("{name}.{path}"), leaf)).collect(),
    });
    below.collect()
}

/// Cuts `text` to take at most `limit` bytes once escaped for JSON. Returns true if it was cut.
pub fn shorten_text(text: &mut String, limit: usize) -> bool {
    let mut escaped_bytes = 0;
    let cut = text.char_indices().find(|&(_, character)| {
        escaped_bytes += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            '\0'..'\x20' => 6,
            _ => character.len_utf8(),
        };
        escaped_bytes > limit
    });
    if let Some((at, _)) = cut {
        text.truncate(at);
    }
    cut.is_some()
}

/// Returns the error's message without its line and column, for a caller that gives its own.
pub fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).into()
}

/// How many levels of arrays and objects `text` has.
pub fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest) = (0_usize, 0);
    let (mut in_string, mut escaped) = (false, false);
    for byte in text.bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// Turns each lone surrogate escape into `\ufffd`, keeping every offset. JavaScript writes one
/// when it cuts a string inside an emoji, and serde_json would refuse the whole message.
pub fn mend_surrogates(text: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(text);
    let mut next_escape = 0;
    for (at, _) in text.match_indices('\\') {
        if at < next_escape {
            continue;
        }
        next_escape = at + 2;
        match (unit_at(at), unit_at(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => next_escape = at + 12,
            (Some(0xD800..=0xDFFF), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_keeps_its_text() {
        let json = Json::parse(r#" {"x": [1e999, "\n"]} "#).unwrap();
        assert_eq!(json.text(), r#"{"x": [1e999, "\n"]}"#);
        assert!(Json::parse(r#"{"x": [1,]}"#).is_err());
    }
}
