//! Reads a time in any of the spellings that logs use.

use std::ops::Range;

use itertools::{Itertools, iproduct};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde_json::Value;

use super::record::Doubt;
use crate::{
    fleet::words,
    protocol::{Json, Millis},
};

/// The years 2000 to 2099. A count since 1970 falls within them in at most one of `UNITS`.
const LIKELY_MS: Range<f64> = 946_684_800e3..4_102_444_800e3;
/// Seconds, milliseconds, microseconds and nanoseconds, each as its number to a second.
const UNITS: [f64; 4] = [1.0, 1e3, 1e6, 1e9];
/// The layouts other than ISO 8601's. Each of `CLOCKS` can stand for the `@`.
const LAYOUTS: [&str; 11] = [
    "%Y-%m-%d @",
    "%Y/%m/%d @",
    "%d/%m/%Y @",
    "%m/%d/%Y @",
    "%d.%m.%Y @",
    "%d/%b/%Y:@",
    "%d %b %Y @",
    "%b %d %Y @",
    "%a %d %b %Y @",
    "%a %b %d %Y @",
    "%a %b %d @ %Y",
];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
/// No time is longer, so a longer text is not worth trying in every layout.
const MAX_BYTES: usize = 100;
const NO_TIME: &str = "is neither a date and time nor a count since 1970";

/// A time and what was assumed to read it, or why there is no time.
type Reading = Result<(Millis, Option<String>), &'static str>;

/// Reads the field `name`. The doubt says what was assumed, or why there is no time.
pub fn read(name: &str, json: Option<&Json>) -> (Option<Millis>, Option<Doubt>) {
    read_in(name, json, TimeZone::system)
}

fn read_in(
    name: &str,
    json: Option<&Json>,
    local_zone: impl FnOnce() -> TimeZone,
) -> (Option<Millis>, Option<Doubt>) {
    let text = match json.map(Json::value).unwrap_or_default() {
        Value::Null => return (None, Some(Doubt::Lost(format!("`{name}` is missing")))),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let text = text.trim();
    let reading = match text.parse() {
        Ok(count) => counted(count),
        Err(_) => spelled(text, local_zone),
    };
    let about = |what: &str| format!("`{name}` is {:?}, which {what}", words::brief(text));
    match reading {
        Ok((at @ 1.., assumed)) => (Some(at), assumed.map(|it| Doubt::Assumed(about(&it)))),
        Ok(_) => (None, Some(Doubt::Lost(about("is not after 1970")))),
        Err(cause) => (None, Some(Doubt::Lost(about(cause)))),
    }
}

fn counted(count: f64) -> Reading {
    match UNITS.map(|unit| count / unit * 1e3).into_iter().find(|ms| LIKELY_MS.contains(ms)) {
        // A float cannot hold every nanosecond, and may fall just short of a whole millisecond.
        Some(ms) => Ok(((ms + 1e-3) as Millis, None)),
        None if count < LIKELY_MS.start => {
            let assumed = "is no recent date in any unit, so such times are read as milliseconds";
            Ok((count as Millis, Some(assumed.into())))
        }
        None => Err(NO_TIME),
    }
}

fn spelled(text: &str, local_zone: impl FnOnce() -> TimeZone) -> Reading {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok((time.as_millisecond(), None));
    }
    let (clock, offset) = split_offset(text);
    let clock = wall_clock(&clock)?;
    let (time, assumed) = match offset {
        Some(offset) => (format!("{clock}{offset}").parse(), None),
        None => {
            let zone = local_zone();
            let name = zone.iana_name().unwrap_or("this machine's zone");
            let assumed =
                format!("has no zone, so such times are read in {name}; set TZ for another");
            (zone.to_timestamp(clock), Some(assumed))
        }
    };
    Ok((time.map_err(|_| NO_TIME)?.as_millisecond(), assumed))
}

/// Takes out a word such as `UTC`, `+0200` or `GMT+0200`. A zone's name after an offset is dropped.
fn split_offset(text: &str) -> (String, Option<&str>) {
    let (mut rest, mut offset) = (Vec::new(), None);
    for word in text.split_whitespace() {
        match word.trim_start_matches("UTC").trim_start_matches("GMT") {
            "" | "Z" => offset = Some("Z"),
            number if number.starts_with(['+', '-']) => return (rest.join(" "), Some(number)),
            _ => rest.push(word.trim_end_matches(',')),
        }
    }
    (rest.join(" "), offset)
}

fn wall_clock(text: &str) -> Result<DateTime, &'static str> {
    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    let formats = iproduct!(LAYOUTS, CLOCKS).filter(|_| text.len() <= MAX_BYTES);
    let times =
        formats.flat_map(|(layout, clock)| DateTime::strptime(layout.replace('@', clock), text));
    // A year of two digits is read as one in the first century.
    match times.filter(|time| time.year() >= 1970).dedup().at_most_one() {
        Ok(time) => time.ok_or(NO_TIME),
        Err(_) => Err("may have its day or its month first; write the year first"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: Millis = 1_780_304_400_123;

    fn time(json: &str) -> (Option<Millis>, Option<Doubt>) {
        let zone = || TimeZone::fixed(jiff::tz::offset(2));
        read_in("t", Some(&Json::parse(json).unwrap()), zone)
    }

    #[test]
    fn every_clear_spelling_gives_the_same_time_and_no_doubt() {
        for json in [
            "1780304400.123",
            "1780304400123",
            "1780304400123456",
            "1780304400123000000",
            "1.780304400123e18",
            r#"" 1780304400.123 ""#,
            r#""2026-06-01T09:00:00.123456Z""#,
            r#""2026-06-01 11:00:00,123+02:00""#,
            r#""2026-06-01 11:00:00.123 +0200""#,
            r#""2026-06-01 09:00:00.123 UTC""#,
            r#""20260601T090000.123Z""#,
            r#""2026-06-01 11:00:00.123 +0200 CEST""#,
            r#""2026/06/01 09:00:00.123 UTC""#,
            r#""01.06.2026 04:00:00.123 -05:00""#,
        ] {
            assert_eq!(time(json), (Some(AT), None), "{json}");
        }
        for text in [
            "Mon, 01 Jun 2026 09:00:00 GMT",
            "Mon Jun  1 09:00:00 UTC 2026",
            "Mon Jun 1 11:00:00 2026 +0200",
            "Mon Jun 01 2026 11:00:00 GMT+0200 (Central European Summer Time)",
            "01/Jun/2026:11:00:00 +0200",
            "Jun 1, 2026, 2:30 PM +05:30",
        ] {
            assert_eq!(time(&format!("{text:?}")), (Some(AT - 123), None), "{text}");
        }
    }

    #[test]
    fn a_day_and_a_month_are_read_only_if_they_cannot_be_confused() {
        let (None, Some(Doubt::Lost(message))) = time(r#""01/06/2026 09:00 UTC""#) else {
            panic!()
        };
        assert!(message.contains("its day or its month first"), "{message}");
        for (date, days) in [("13/06/2026", 12), ("6/13/2026", 12), ("06/06/2026", 5)] {
            let read = time(&format!(r#""{date} 09:00:00.123 UTC""#));
            assert_eq!(read, (Some(AT + days * 86_400_000), None), "{date}");
        }
    }

    #[test]
    fn an_ambiguous_time_says_what_was_assumed() {
        for (json, at, assumed) in
            [(r#""2026-06-01T11:00:00.123""#, AT, "no zone"), ("5000", 5_000, "as milliseconds")]
        {
            let (read, Some(Doubt::Assumed(message))) = time(json) else { panic!("{json}") };
            assert!(read == Some(at) && message.contains(assumed), "{read:?} {message}");
        }
    }

    #[test]
    fn what_is_no_time_is_never_guessed() {
        for json in [
            "NaN",
            "Infinity",
            "0",
            "-5",
            "20260601090000",
            "null",
            "{}",
            r#""""#,
            r#""13/06/26 09:00""#,
            r#""2026-06-01 09:00:00 CST""#,
        ] {
            assert!(matches!(time(json), (None, Some(Doubt::Lost(_)))), "{json}");
        }
    }
}
