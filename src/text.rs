//! The one place where text from outside is read, and made safe for a terminal.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, Read},
    path::Path,
};

const SMALL_FILE_BYTES: usize = 1 << 20;

/// At most the first `most_bytes` of `source`, as UTF-8 or in the encoding that its BOM names.
pub fn read_prefix(source: impl Read, most_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(most_bytes as u64).read_to_end(&mut bytes)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, malformed) if !malformed || bytes.len() == most_bytes => Ok(text.into_owned()),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not UTF-8 text; save it as UTF-8",
        )),
    }
}

/// A file of settings or keys. An error names the file.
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

/// The number of the line that has this byte, from 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Characters that a terminal acts on, or that reorder or hide the text around them.
pub fn is_unsafe_to_print(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
                | '\u{2066}'..='\u{2069}' | '\u{feff}'
        )
}

/// `text` as one inert line: breaks and tabs become spaces, and other active characters `�`.
pub fn clean(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let inert = |character| match character {
        '\n' | '\r' | '\t' => ' ',
        _ if is_unsafe_to_print(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    Cow::Owned(text.chars().map(inert).collect())
}

/// Compact JSON as one inert line with the same meaning: active characters become escapes.
pub fn clean_json(json: &str) -> Cow<'_, str> {
    if !json.contains(is_unsafe_to_print) {
        return Cow::Borrowed(json);
    }
    let mut inert = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            // JSON allows these three only between tokens.
            '\n' | '\r' | '\t' => inert.push(' '),
            _ if is_unsafe_to_print(character) => {
                inert.push_str(&format!("\\u{:04x}", character as u32))
            }
            _ => inert.push(character),
        }
    }
    Cow::Owned(inert)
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
