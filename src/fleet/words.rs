//! Formats times, counts and long text in short forms for people to read.

use itertools::Itertools;

use std::borrow::Cow;

use crate::protocol::Accepted;
use crate::protocol::{Halt, resembles_verification};

/// Nothing takes 20 years. Such a time spans a clock that was set, as after a start in 1970.
const CLOCK_SET_SECONDS: u64 = 20 * 365 * 86_400;

/// Formats an age in a single unit: `12s`, `5m`, `3h`, `2d`.
pub fn age(ms: u64) -> String {
    match ms / 1_000 {
        CLOCK_SET_SECONDS.. => "?".into(),
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Formats how long something took: `40ms`, `2.1s`, `3m05s`, `2h10m`.
pub fn duration(ms: u64) -> String {
    match ms / 1_000 {
        CLOCK_SET_SECONDS.. => "?".into(),
        _ if ms < 100 => format!("{ms}ms"),
        seconds @ ..60 => format!("{seconds}.{}s", ms % 1_000 / 100),
        seconds @ ..3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3_600, seconds % 3_600 / 60),
    }
}

/// Formats a count with its noun: `1 robot`, `3 robots`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lists no more than `most` names: `a, b, c and 4 more`.
pub fn list(
    mut names: impl ExactSizeIterator<Item = impl std::fmt::Display>,
    most: usize,
) -> String {
    let named = names.by_ref().take(most).join(", ");
    match names.len() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Formats a share as `12%`. Only none reads `0%`, and only all reads `100%`.
pub fn percent(part: usize, whole: usize) -> String {
    let rounded = (part * 100 + whole / 2).checked_div(whole).unwrap_or(0);
    format!("{}%", if (1..whole).contains(&part) { rounded.clamp(1, 99) } else { rounded })
}

/// Draws counts as a row of bars. The largest fills its cell, unless it is under eight.
pub fn sparkline(counts: &[usize]) -> String {
    let most = counts.iter().copied().fold(8, usize::max);
    counts.iter().map(|count| bar(*count, most)).collect()
}

/// One cell, filled from the bottom by the share that `part` is of `whole`.
pub fn bar(part: usize, whole: usize) -> char {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    BARS[(part * 8).div_ceil(whole.max(1)).min(8)]
}

/// Formats a count of tokens: `980`, `12.4k`, `3.1M`.
pub fn tokens(count: i64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}.{}k", count / 1_000, count % 1_000 / 100),
        _ => format!("{}.{}M", count / 1_000_000, count % 1_000_000 / 100_000),
    }
}

/// Formats a cost in dollars: `$0.0042`, `$1.25`.
pub fn cost(millicents: i64) -> String {
    let decimals = if millicents < 100_000 { 4 } else { 2 };
    format!("${:.decimals$}", millicents as f64 / 100_000.0)
}

/// Cuts a value or an error message to 200 bytes, so that it fits in a line of text.
pub fn brief(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(200)];
    format!("{kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

/// Returns `: ` and the reason, to end a message with, or nothing if there is no reason.
pub fn because(reason: Option<&str>) -> String {
    reason
        .filter(|text| !text.is_empty())
        .map(|text| format!(": {}", brief(text)))
        .unwrap_or_default()
}

/// Ends the outcome of a denial or a steer with all the words that the agent is given.
pub fn told(accepted: &Accepted) -> String {
    accepted.told.as_ref().map(|words| format!(". The agent is told: {words}")).unwrap_or_default()
}

/// Such as `amr STAYS LOCKED by ana`, if a release or an unlock has left any robot locked.
pub fn still_locked(accepted: &Accepted) -> Option<String> {
    let locked = accepted.still_locked.as_ref()?.iter();
    Some(list(locked.map(|(id, holders)| format!("{id} STAYS LOCKED by {holders}")), 3))
}

/// A reason in brackets, to follow a name. It cannot be worded to pass for the mark of a verified name.
pub fn aside(reason: &str) -> String {
    let label = if resembles_verification(reason) { "reason: " } else { "" };
    format!(" ({label}{reason})")
}

/// Such as `halted by ana (spill)`. A halt that has locks is told by those instead.
pub fn halted(halt: &Halt) -> String {
    let signed = |name: Cow<str>, reason: &Option<String>| match reason {
        Some(reason) => format!("{name}{}", aside(&brief(reason))),
        None => name.into(),
    };
    match Vec::from_iter(halt.locks.iter().map(|it| signed(it.signature(), &it.reason))) {
        locks if locks.is_empty() => {
            format!("halted by {}", signed(halt.signature(), &halt.reason))
        }
        locks => format!("LOCKED by {}", locks.join(" and ")),
    }
}

/// Such as `; LOCKED by ana (wheel off)`, or nothing if the halt has no lock.
pub fn locks(halt: &Halt) -> String {
    if halt.locks.is_empty() { String::new() } else { format!("; {}", halted(halt)) }
}
