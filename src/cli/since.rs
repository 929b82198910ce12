//! The value of `--since`: a length of time back from now, or a time.

use std::str::FromStr;

use jiff::{Span, Timestamp, civil, tz::TimeZone};

use crate::protocol::Millis;

#[derive(Clone)]
pub enum Since {
    Ago(Span),
    TimeOfDay(civil::Time),
    At(Timestamp),
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
        let local = |time: civil::DateTime| TimeZone::system().to_timestamp(time).ok();
        // A bare number could be hours, minutes or a time of day, and `08:00:00` also reads as a length.
        let since = match (text.contains(':'), text.contains(char::is_alphabetic)) {
            (false, true) => text.parse().ok().map(|span: Span| Self::Ago(span.abs())),
            (true, false) if !text.contains('-') => padded.parse().ok().map(Self::TimeOfDay),
            _ => text.parse().ok().or_else(|| local(text.parse().ok()?)).map(Self::At),
        };
        since.ok_or(
            "give a length such as 90m, 8h or 2d, or a time such as 06:00 or 2026-09-21 14:02",
        )
    }
}

impl Since {
    /// The time that this means when it is `now`. A time of day is the last time that it came.
    pub fn before(&self, now: Millis) -> Millis {
        let zone = TimeZone::system();
        let earlier = |now: Timestamp| match self {
            Self::At(time) => Some(*time),
            // A length is elapsed time, even over a change of the clocks, so it is counted in UTC.
            Self::Ago(span) => {
                let then = TimeZone::UTC.to_datetime(now).checked_sub(*span).ok()?;
                TimeZone::UTC.to_timestamp(then).ok()
            }
            Self::TimeOfDay(time) => {
                let now = zone.to_datetime(now);
                let day =
                    if *time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
                zone.to_timestamp(day.to_datetime(*time)).ok()
            }
        };
        let now = Timestamp::from_millisecond(now).ok();
        now.and_then(earlier).map_or(Millis::MIN, Timestamp::as_millisecond)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_and_times_are_read_and_a_bare_number_is_refused() {
        let now = 1_790_000_000_000;
        let ago = |text: &str| text.parse::<Since>().map(|since| now - since.before(now));
        assert_eq!(["90m", "1h 30m", "-90 min"].map(ago), [Ok(5_400_000); 3]);
        assert_eq!(ago("2026-09-21T14:13:00Z"), Ok(20_000));
        assert!(
            ["6:00", "23:59:59"].map(ago).iter().all(|ms| (0..=90_000_000).contains(&ms.unwrap()))
        );
        assert!(["8", "soon", "", "25:00"].map(ago).iter().all(Result::is_err));
    }
}
