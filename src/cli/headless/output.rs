//! Standard output and error, where everything is cleaned and a closed pipe is no fault.

use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Failure;
pub use crate::{cli::failure::note, fleet::words::brief};
use crate::{
    protocol::{Json, Millis},
    text::{clean, clean_json},
};

/// False once the reader has gone.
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

pub fn json(value: &impl Serialize) -> Result<bool, Failure> {
    write(&clean_json(Json::of(value).text()))
}

/// Aligned columns under a header. Nothing is printed if there are no rows.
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
        let padded = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width() + 2)));
        write(padded.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// A time of this machine's wall clock, in its time zone.
pub fn local_time(wall_ms: Millis, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(wall_ms).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// For a [`Failure`], whose lines are printed apart: outside text must not add lines of its own.
pub fn one_line(text: &str) -> String {
    clean(text).into_owned()
}
