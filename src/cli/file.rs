//! Files that a person names on the command line.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::Failure;
use crate::protocol::limits;

/// What to call it in messages.
pub fn label(path: &Path) -> String {
    if path == "-" { "stdin".into() } else { path.display().to_string() }
}

/// `-` is standard input. A huge file is read only far enough for its parser to refuse it.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let source: io::Result<Box<dyn Read>> = match path == "-" {
        true => Ok(Box::new(io::stdin())),
        false => File::open(path).map(|file| Box::new(file) as _),
    };
    let most = 2 * limits::MESSAGE_BYTES + 4;
    let (label, mut bytes) = (label(path), Vec::new());
    source
        .and_then(|source| source.take(most as u64).read_to_end(&mut bytes))
        .map_err(|error| Failure::Usage(format!("cannot read {label}: {error}")))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, malformed) if !malformed || bytes.len() == most => Ok(text.into_owned()),
        _ => Err(Failure::Refused(format!("{label} is not UTF-8 text; save it as UTF-8"))),
    }
}
