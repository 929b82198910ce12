//! Reads small text files, and makes untrusted text safe to print on a terminal.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, ErrorKind::InvalidData, Read},
    path::Path,
};

const SMALL_FILE_BYTES: usize = 1 << 20;

/// Reads up to `max_bytes` of `source`, as UTF-8 or in the encoding that its byte order mark names.
pub fn read_prefix(source: impl Read, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, malformed) if !malformed || bytes.len() == max_bytes => Ok(text.into_owned()),
        _ => Err(io::Error::new(InvalidData, "it is not UTF-8 text; save it as UTF-8")),
    }
}

/// Reads a file of up to 1 MiB, such as settings or a key. Errors include the path.
pub fn read_small_file(path: &Path) -> io::Result<String> {
    // UTF-16 takes up to twice the room of the text that it holds.
    let text = File::open(path).and_then(|file| read_prefix(file, 2 * SMALL_FILE_BYTES + 4));
    let text = text.and_then(|text| match text.len() > SMALL_FILE_BYTES {
        true => Err(io::Error::other("it is over the limit of 1 MiB")),
        false => Ok(text),
    });
    text.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
    })
}

/// The number, counted from 1, of the line that contains the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Whether this character would control a terminal, or reorder or hide the text around it.
pub fn is_unsafe_to_print(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2066}'..='\u{2069}' | '\u{feff}'
        )
}

/// Makes `text` one safe line. Line breaks and tabs become spaces, and other unsafe characters `�`.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let safe = |character| match character {
        '\n' | '\r' | '\t' => ' ',
        _ if is_unsafe_to_print(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    Cow::Owned(text.chars().map(safe).collect())
}

/// Makes JSON one safe line without changing its value, by escaping the unsafe characters.
pub fn clean_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_unsafe_to_print) {
        return Cow::Borrowed(json);
    }
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // JSON allows these three only between tokens.
            '\n' | '\r' | '\t' => safe.push(' '),
            _ if is_unsafe_to_print(character) => {
                safe.push_str(&format!("\\u{:04x}", character as u32))
            }
            _ => safe.push(character),
        }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_overrides_become_inert() {
        assert_eq!(clean("a\u{1b}[2J\u{202e}b\nc\u{9b}"), "a�[2J�b c�");
    }

    #[test]
    fn cleaned_json_keeps_its_value() {
        let json = "[\"a\u{202e}\u{9b}\",\n1]";
        assert_eq!(clean_json(json), r#"["a\u202e\u009b", 1]"#);
    }
}
