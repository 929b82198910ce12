//! Splits a stream of bytes into lines: numbered text for log files, or raw bytes for a process.

use std::io::{self, Read};

use bytes::Bytes;
use color_eyre::eyre::{Result, eyre};
use encoding_rs::{Decoder, DecoderResult, UTF_8};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use crate::protocol::{Json, json::without_position};

/// The longest line allowed, which is enough for a camera frame in base64.
pub const MAX_LINE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;
/// Replaces bytes that are not valid text. Valid JSON never contains this character unescaped.
const MALFORMED: char = '\0';

/// Yields each line's bytes unchanged, without the `\n`. A line over the limit is an error.
pub fn raw<R: AsyncRead>(input: R) -> FramedRead<R, AnyDelimiterCodec> {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES);
    FramedRead::new(input, codec)
}

/// Writes each line with its `\n`, and shuts the output down after the last.
pub async fn write(mut lines: mpsc::Receiver<Bytes>, mut output: impl AsyncWrite + Unpin) {
    while let Some(line) = lines.recv().await
        && output.write_all(&[&line, &b"\n"[..]].concat()).await.is_ok()
    {}
    let _ = output.shutdown().await;
}

pub struct Lines {
    decoder: Decoder,
    text: String,
    /// The offset in `text` at which the next line starts.
    start: usize,
    /// The offset in `text` up to which `\n` has been searched for.
    searched: usize,
    line_count: u64,
    is_overlong: bool,
}

/// A line that is not blank. Blank lines are counted but skipped.
pub struct NumberedLine {
    /// Counted from 1.
    pub number: u64,
    /// The line's text, or the reason that it cannot be read.
    pub text: Result<String, &'static str>,
}

impl NumberedLine {
    pub fn json(&self) -> Result<Json> {
        Json::parse(self.text.as_ref().map_err(|cause| eyre!(*cause))?).map_err(|error| {
            eyre!("not JSON: {} at column {}", without_position(&error), error.column())
        })
    }
}

impl Default for Lines {
    fn default() -> Self {
        let (decoder, text) = (UTF_8.new_decoder(), String::new());
        Self { decoder, text, start: 0, searched: 0, line_count: 0, is_overlong: false }
    }
}

impl Lines {
    /// Returns the next complete line, or `None` if `source` has no more data yet.
    pub fn next(&mut self, source: &mut impl Read) -> io::Result<Option<NumberedLine>> {
        loop {
            while let Some(length) = self.text[self.searched..].find('\n') {
                let end = self.searched + length;
                let line = self.line(end);
                (self.start, self.searched, self.is_overlong) = (end + 1, end + 1, false);
                self.line_count += 1;
                if line.is_some() {
                    return Ok(line);
                }
            }
            self.text.drain(..self.start);
            if self.text.len() > MAX_LINE_BYTES {
                (self.text, self.is_overlong) = (String::new(), true);
            }
            (self.start, self.searched) = (0, self.text.len());
            let mut bytes = [0; READ_BYTES];
            match source.read(&mut bytes)? {
                0 => {
                    self.text.shrink_to_fit();
                    return Ok(None);
                }
                count => self.decode(&bytes[..count]),
            }
        }
    }

    /// The text after the last line break, which may be a line that is still being written.
    pub fn unterminated(&self) -> Option<NumberedLine> {
        self.line(self.text.len())
    }

    /// Discards the text that [`Lines::unterminated`] returns, once the caller has used it.
    pub fn skip_unterminated(&mut self) {
        (self.start, self.searched, self.is_overlong) = (self.text.len(), self.text.len(), false);
    }

    fn line(&self, end: usize) -> Option<NumberedLine> {
        // Files that were joined with `cat` have a byte order mark in the middle.
        let text = match self.text[self.start..end].trim_end().trim_start_matches('\u{feff}') {
            _ if self.is_overlong => Err("over the limit of 64 MiB"),
            "" => return None,
            text if text.contains(MALFORMED) => Err("not UTF-8 text"),
            text if text.contains("}\r{") => Err("several records, with only CR to end them"),
            text => Ok(text.into()),
        };
        Some(NumberedLine { number: self.line_count + 1, text })
    }

    fn decode(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.text.reserve(3 * bytes.len() + 16);
            let (result, read) =
                self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, false);
            if matches!(result, DecoderResult::Malformed(..)) {
                self.text.push(MALFORMED);
            }
            bytes = &bytes[read..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn byte_by_byte(bytes: &[u8]) -> Vec<(u64, Result<String, &'static str>)> {
        let mut lines = Lines::default();
        let mut read = Vec::new();
        for mut byte in bytes.chunks(1) {
            read.extend(lines.next(&mut byte).unwrap());
        }
        read.into_iter().chain(lines.unterminated()).map(|line| (line.number, line.text)).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let windows = "\u{feff}\"é\"\r\n\r\n2";
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["\"é\"\n\n2\n\n".as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(byte_by_byte(bytes), [(1, Ok("\"é\"".into())), (3, Ok("2".into()))]);
        }
    }

    #[test]
    fn bytes_that_are_not_text_cost_only_their_line() {
        assert_eq!(
            byte_by_byte(b"\"\xe9\"\n2\n"),
            [(1, Err("not UTF-8 text")), (2, Ok("2".into()))]
        );
    }
}
