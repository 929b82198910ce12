//! Forgiving field readers, for what JavaScript and language models really send: `null` for NaN,
//! fractions for integers, numbers for names. Only [`required_index`] rejects a value of the wrong
//! type.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::{Value, value::RawValue};

pub fn maybe_text<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: for<'a> From<&'a str>,
{
    Ok(match Value::deserialize(input)? {
        Value::Null => None,
        Value::String(text) => Some(text.as_str().into()),
        other => Some(other.to_string().as_str().into()),
    })
}

pub fn text<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: for<'a> From<&'a str> + Default,
{
    maybe_text(input).map(Option::unwrap_or_default)
}

pub fn maybe_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    Ok(match Value::deserialize(input)? {
        Value::String(text) => text.trim().parse().ok().filter(|n: &f64| n.is_finite()),
        other => other.as_f64(),
    })
}

/// JavaScript's largest safe integer. Clamping to it keeps sums and differences from overflowing.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub fn maybe_count<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    Ok(maybe_number(input)?.map(|number| number.min(MAX_SAFE_INTEGER) as u64))
}

pub fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    maybe_count(input).map(Option::unwrap_or_default)
}

pub fn index<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    count(input).map(|count| usize::try_from(count).unwrap_or(usize::MAX))
}

/// Reads a step's index, and fails if it is invalid. A guess would overwrite another step's record.
pub fn required_index<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    let index = maybe_number(input)?.filter(|number| *number >= 0.0);
    let index = index.ok_or_else(|| Error::custom("an index must be a number of 0 or more"))?;
    Ok(index.min(MAX_SAFE_INTEGER) as usize)
}

pub fn maybe_index<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    Ok(maybe_count(input)?.and_then(|count| usize::try_from(count).ok()))
}

pub fn millis<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    Ok(maybe_number(input)?
        .map_or(0, |number| number.clamp(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER) as i64))
}

pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Value::deserialize(input)? == true)
}

/// Reads a `T`, or gives the default if the value is anything else.
pub fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: DeserializeOwned + Default,
{
    Ok(serde_json::from_str(<&RawValue>::deserialize(input)?.get()).unwrap_or_default())
}

pub fn is_false(flag: &bool) -> bool {
    !flag
}
