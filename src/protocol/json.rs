//! A JSON value that is kept as text, and functions that repair and measure JSON text.

use std::{borrow::Cow, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser::Error};
use serde_json::{Value, value::RawValue};

use super::limits;

/// What Python writes for the floats that JSON has no number for.
const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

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

    /// Parses JSON from outside. `NaN`, `Infinity` and `-Infinity` become strings of those words.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        parse_foreign(text)
    }

    /// Skips the parsing, for text that came from [`Json::text`].
    pub(crate) fn restore(text: &str) -> Self {
        Self(text.into())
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

/// Parses JSON that another program wrote. A lone surrogate becomes `\ufffd`, and Python's `NaN`,
/// `Infinity` and `-Infinity` become strings. They must not become `null`, which ROS reads as zero.
pub fn parse_foreign<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    let text = mend_surrogates(text);
    serde_json::from_str(&text).or_else(|error| {
        let Cow::Owned(quoted) = quote_non_finite(&text) else { return Err(error) };
        serde_json::from_str(&quoted).map_err(|error| {
            // Quotes shift the columns, so look for a syntax error in text of the original length.
            let padded = replace_non_finite(&text, |word| format!("{:<1$}", 0, word.len()));
            serde_json::from_str::<&RawValue>(&padded).err().unwrap_or(error)
        })
    })
}

/// Makes the repairs of [`parse_foreign`] to a text that something else will parse.
pub fn mend(text: &str) -> Cow<'_, str> {
    match mend_surrogates(text) {
        Cow::Borrowed(text) => quote_non_finite(text),
        Cow::Owned(text) => quote_non_finite(&text).into_owned().into(),
    }
}

/// Puts quotes around each `NaN`, `Infinity` and `-Infinity` that stands where a value does.
fn quote_non_finite(text: &str) -> Cow<'_, str> {
    replace_non_finite(text, |word| format!("\"{word}\""))
}

/// Whether this is what [`parse_foreign`] makes of a float that is not finite.
pub fn is_non_finite(value: &Value) -> bool {
    value.as_str().is_some_and(|text| NON_FINITE.contains(&text))
}

fn replace_non_finite(text: &str, replacement: impl Fn(&str) -> String) -> Cow<'_, str> {
    let (mut mended, mut copied_to) = (String::new(), 0);
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => in_string = !in_string,
            b'N' | b'I' | b'-' if !in_string && at >= copied_to => {
                let ends_value = |rest: &str| {
                    matches!(
                        rest.trim_ascii_start().bytes().next(),
                        None | Some(b',' | b']' | b'}')
                    )
                };
                let is_here = |word: &&str| text[at..].strip_prefix(word).is_some_and(ends_value);
                if let Some(word) = NON_FINITE.into_iter().find(is_here) {
                    mended.extend([&text[copied_to..at], &replacement(word)]);
                    copied_to = at + word.len();
                }
            }
            _ => {}
        }
    }
    if copied_to == 0 { Cow::Borrowed(text) } else { Cow::Owned(mended + &text[copied_to..]) }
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

    #[test]
    fn pythons_floats_become_strings_and_text_that_names_them_is_kept() {
        let json = Json::parse(r#"{"é\\":[NaN,-1, Infinity ,-Infinity],"b":"\" NaN, x","c":NaN}"#);
        assert_eq!(
            json.unwrap().text(),
            r#"{"é\\":["NaN",-1, "Infinity" ,"-Infinity"],"b":"\" NaN, x","c":"NaN"}"#
        );
        for broken in ["[-NaN]", "[1Infinity]", "[NaNa]", "{NaN: 1}", "[NaN NaN]", "[--Infinity]"] {
            assert!(Json::parse(broken).is_err(), "{broken}");
        }
    }

    #[test]
    fn mending_makes_both_repairs_and_copies_no_text_that_needs_neither() {
        assert_eq!(mend(r#"["\ud83d", NaN]"#), r#"["\ufffd", "NaN"]"#);
        assert!(matches!(mend(r#"["NaN", -1]"#), Cow::Borrowed(_)));
    }

    #[test]
    fn an_error_after_a_nan_is_placed_in_the_original_text() {
        assert_eq!(Json::parse("[NaN, -Infinity, ?]").unwrap_err().column(), 18);
    }
}
