//! Reads text files that are named on the command line.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use color_eyre::eyre::{Report, Result, eyre};

use super::Failure;
use crate::{protocol::limits, text};

/// The name to use for this file in messages.
pub fn label(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

/// Reads a file, or standard input for `-`. Of an oversized file it reads only enough for the
/// caller to see that it is over the limit.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let source: io::Result<Box<dyn Read>> = match path == "-" {
        true => Ok(Box::new(io::stdin())),
        false => File::open(path).map(|file| Box::new(file) as _),
    };
    let text = source.and_then(|source| text::read_prefix(source, 2 * limits::MESSAGE_BYTES + 4));
    text.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => Failure::Refused(format!("{}: {error}", label(path))),
        _ => Failure::Usage(format!("cannot read {}: {error}", label(path))),
    })
}

/// Reads a file of settings. A mistake in it is reported with the file's name.
pub fn read_toml<T>(path: &Path, parse: fn(&str) -> Result<T>) -> Result<T, Failure> {
    let text = read_text(path)?;
    let invalid = |error: Report| Failure::usage(error.wrap_err(path.display().to_string()));
    if text.len() > limits::MISSION_BYTES {
        return Err(invalid(eyre!("it is over the limit of 1 MiB")));
    }
    parse(&text).map_err(invalid)
}
