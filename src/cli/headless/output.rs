//! Writes to standard output, with text made safe for a terminal. A closed pipe is not an error.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Failure;
pub use crate::{cli::failure::note, fleet::words::brief};
use crate::{
    protocol::{Json, Millis},
    text::{clean, clean_json},
};

/// Returns false if the reader has closed the pipe, as `head` does.
fn write(line: &str) -> Result<bool, Failure> {
    match writeln!(io::stdout(), "{line}") {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::Refused(format!("cannot write the output: {error}"))),
    }
}

pub fn line(text: &str) -> Result<bool, Failure> {
    write(&clean(text))
}

/// Set once the command has given its result under `--json`.
static HAS_ANSWERED: AtomicBool = AtomicBool::new(false);

/// Says that the command's JSON is complete, even if it has printed none.
pub fn close_json() {
    HAS_ANSWERED.store(true, Ordering::Relaxed);
}

/// Gives a script the cause of a failure, if the command has printed nothing else for it to read.
pub fn json_failure(failure: &Failure) {
    if !HAS_ANSWERED.load(Ordering::Relaxed) {
        let _ = json(&serde_json::json!({ "ok": false, "error": failure.to_string() }));
    }
}

pub fn json(value: &impl Serialize) -> Result<bool, Failure> {
    close_json();
    write(&clean_json(Json::of(value).text()))
}

/// Prints aligned columns under a header, or nothing if there are no rows.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> Result<(), Failure> {
    if rows.is_empty() {
        return Ok(());
    }
    let rows = std::iter::once(header.map(String::from)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| clean(&brief(&cell)).into_owned())).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(0, usize::max)
    });
    for row in &rows {
        let pad =
            |(cell, width): (&String, usize)| cell.clone() + &" ".repeat(width - cell.width() + 2);
        write(String::from_iter(row.iter().zip(widths).map(pad)).trim_end())?;
    }
    Ok(())
}

/// Formats a time of this machine's clock in the local time zone.
pub fn local_time(wall_ms: Millis, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(wall_ms).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// Cleans text for a [`Failure`], so that line breaks in it cannot pass for messages of their own.
pub fn one_line(text: &str) -> String {
    clean(text).into_owned()
}
