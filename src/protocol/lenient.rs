//! Field readers for what JavaScript and language models really send: `null` for NaN, fractions
//! for integers, numbers for names. Only [`place`] may cost an event.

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
const LARGEST: f64 = 9_007_199_254_740_991.0;

pub fn maybe_count<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    Ok(maybe_number(input)?.map(|number| number.min(LARGEST) as u64))
}

pub fn count<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    maybe_count(input).map(Option::unwrap_or_default)
}

pub fn index<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    count(input).map(|count| usize::try_from(count).unwrap_or(usize::MAX))
}

/// An index that says what its event is about. Guessing one would overwrite another step.
pub fn place<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    let place = maybe_number(input)?.filter(|number| *number >= 0.0);
    let place = place.ok_or_else(|| Error::custom("an index must be a number of 0 or more"))?;
    Ok(place.min(LARGEST) as usize)
}

pub fn maybe_index<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    Ok(maybe_count(input)?.and_then(|count| usize::try_from(count).ok()))
}

pub fn millis<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    Ok(maybe_number(input)?.map_or(0, |number| number.clamp(-LARGEST, LARGEST) as i64))
}

pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Value::deserialize(input)? == true)
}

/// The default in place of anything that is not a `T`.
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
