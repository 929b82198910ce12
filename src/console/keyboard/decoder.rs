//! Decodes the terminal's bytes into keys and pastes, however the reads split or join them. No I/O.

use crossterm::event::{Event, KeyCode};
use memchr::memmem;

use super::sequences::{self, ESC, InputToken};

/// The lengths of silence at which the reader calls [`Decoder::silence`].
pub const SILENCES_MS: [u64; 7] =
    [3, 25, ESCAPE_MS, TYPING_GAP_MS, UNFINISHED_MS, 300, SEQUENCE_MS];
/// An ESC byte with nothing after it for this long is the Esc key, not the start of a sequence.
const ESCAPE_MS: u64 = 50;
/// Inside a paste, a few bytes that come after a gap this long may be a typed key.
const TYPING_GAP_MS: u64 = 100;
/// Bytes that could be either a whole key or the start of something longer wait this long.
const UNFINISHED_MS: u64 = 150;
/// An unfinished escape sequence waits this long for its rest, even after its ESC became a key.
const SEQUENCE_MS: u64 = 1_000;
const PASTE_END: &[u8] = b"\x1b[201~";
/// A burst of more bytes than this was pasted, not typed.
const MAX_TYPED_BYTES: usize = 64;
/// This is above the editor's limit, so the editor refuses a paste that was cut to this size.
const MAX_PASTE_BYTES: usize = 5 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum InputEvent {
    Event(Event),
    /// Bytes that are not a key, such as a letter in an encoding other than UTF-8.
    Unreadable,
    /// The last Esc was not a key after all, but the first byte of the key that follows.
    NotEscape,
    /// No byte has arrived for this many milliseconds.
    Silence(u64),
}

#[derive(Default)]
pub struct Decoder {
    /// The bytes not yet decoded: the start of a key, or all of a paste so far.
    pending: Vec<u8>,
    mode: DecoderMode,
    silent_ms: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum DecoderMode {
    #[default]
    Keys,
    /// An ESC byte was reported as the Esc key, but the rest of a sequence may still follow it.
    AfterEscape,
    /// `typed_from` is the offset of a few last bytes that came after a pause, and may be keys.
    Paste { typed_from: Option<usize> },
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<InputEvent> {
        let (known, had_pause) =
            (self.pending.len(), std::mem::take(&mut self.silent_ms) >= TYPING_GAP_MS);
        self.pending.extend(bytes);
        if let DecoderMode::Paste { typed_from } = &mut self.mode {
            let is_short = |from: &usize| self.pending.len() - from <= MAX_TYPED_BYTES;
            *typed_from =
                typed_from.filter(is_short).or(had_pause.then_some(known).filter(is_short));
        }
        let mut typed = Vec::new();
        self.decode(known.saturating_sub(PASTE_END.len()), &mut typed);
        typed
    }

    /// Call this when nothing has arrived for `ms`, for each of [`SILENCES_MS`] in turn.
    pub fn silence(&mut self, ms: u64) -> Vec<InputEvent> {
        self.silent_ms = ms;
        let mut typed = Vec::new();
        if let DecoderMode::Paste { typed_from } = self.mode
            && ms >= UNFINISHED_MS
        {
            self.give_up_paste(typed_from, &mut typed);
        }
        match (self.mode, &self.pending[..]) {
            (DecoderMode::Keys, [ESC]) if ms >= ESCAPE_MS => {
                typed.push(InputEvent::Event(Event::Key(KeyCode::Esc.into())));
                (self.mode, self.pending) = (DecoderMode::AfterEscape, Vec::new());
            }
            (DecoderMode::AfterEscape, []) if ms >= SEQUENCE_MS => self.mode = DecoderMode::Keys,
            (DecoderMode::AfterEscape, [_, ..]) if ms >= UNFINISHED_MS => {
                self.mode = DecoderMode::Keys;
                self.decode(0, &mut typed);
            }
            (DecoderMode::Keys, [first, ..])
                if ms >= if *first == ESC { SEQUENCE_MS } else { UNFINISHED_MS } =>
            {
                typed.push(InputEvent::Unreadable);
                self.pending.clear();
            }
            _ => {}
        }
        if self.pending.is_empty() && !matches!(self.mode, DecoderMode::Paste { .. }) {
            typed.push(InputEvent::Silence(ms));
        }
        typed
    }

    /// Decodes what is pending. The first `searched` bytes are known to hold no end of a paste.
    fn decode(&mut self, searched: usize, typed: &mut Vec<InputEvent>) {
        let mut done = 0;
        while done < self.pending.len() {
            let rest = &self.pending[done..];
            let (token, length) = match self.mode {
                DecoderMode::Paste { .. } => {
                    let skipped = searched.saturating_sub(done);
                    let Some(found) = memmem::find(&rest[skipped..], PASTE_END) else { break };
                    let end = skipped + found;
                    (InputToken::Event(paste(&rest[..end])), end + PASTE_END.len())
                }
                DecoderMode::AfterEscape if matches!(rest[0], b'[' | b'O') => {
                    match sequences::first(&[&[ESC], rest].concat()) {
                        None => break,
                        Some((token, length @ 3..)) if !matches!(token, InputToken::Unreadable) => {
                            typed.push(InputEvent::NotEscape);
                            (token, length - 1)
                        }
                        Some(_) => (sequences::key(KeyCode::Char(rest[0].into())), 1),
                    }
                }
                _ => {
                    self.mode = DecoderMode::Keys;
                    let Some(first) = sequences::first(rest) else { break };
                    first
                }
            };
            (done, self.mode) = (done + length, DecoderMode::Keys);
            match token {
                InputToken::Event(event) => typed.push(InputEvent::Event(event)),
                InputToken::PasteStart => self.mode = DecoderMode::Paste { typed_from: None },
                InputToken::Unreadable => typed.push(InputEvent::Unreadable),
                InputToken::Ignored => {}
            }
        }
        self.pending.drain(..done);
        if self.pending.len() > MAX_PASTE_BYTES + 2 * MAX_TYPED_BYTES {
            self.pending.drain(MAX_PASTE_BYTES..self.pending.len() - MAX_TYPED_BYTES);
            self.mode = DecoderMode::Paste { typed_from: None };
        }
    }

    /// Ends a paste whose end mark was lost, so that it cannot swallow a stop that is typed after
    /// it. A paste that is only delayed has no key-like bytes at its end, and stays open.
    fn give_up_paste(&mut self, typed_from: Option<usize>, typed: &mut Vec<InputEvent>) {
        let tail = self.pending.len().saturating_sub(MAX_TYPED_BYTES);
        let escape = memchr::memchr(ESC, &self.pending[tail..]).map(|index| tail + index);
        if let Some(keys_from) = typed_from.or(escape) {
            typed.push(InputEvent::Event(paste(self.pending.drain(..keys_from).as_slice())));
            self.mode = DecoderMode::Keys;
            self.decode(0, typed);
        }
    }
}

fn paste(bytes: &[u8]) -> Event {
    Event::Paste(String::from_utf8_lossy(bytes).into())
}
