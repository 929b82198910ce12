//! Makes keys and pastes of the terminal's bytes, however those were split and joined. No I/O.

use crossterm::event::{Event, KeyCode};
use memchr::memmem;

use super::sequences::{self, ESC, InputToken};

/// The silences that the decoder is to be told of.
pub const SILENCES_MS: [u64; 7] =
    [3, 25, ESCAPE_MS, TYPING_GAP_MS, UNFINISHED_MS, 300, SEQUENCE_MS];
/// An Esc that nothing follows for this long is the key.
const ESCAPE_MS: u64 = 50;
/// Within a paste, a few bytes after this long may be a key.
const TYPING_GAP_MS: u64 = 100;
/// What may be the start of something, or may be a key, waits this long for its rest.
const UNFINISHED_MS: u64 = 150;
/// What can only be the start of a sequence waits this long. So does the memory of an Esc.
const SEQUENCE_MS: u64 = 1_000;
const PASTE_END: &[u8] = b"\x1b[201~";
/// More than this, with no pause, was not typed.
const MAX_TYPED_BYTES: usize = 64;
/// More than the editor takes, so that it refuses a paste that was cut.
const MAX_PASTE_BYTES: usize = 5 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum InputEvent {
    Event(Event),
    /// Bytes that are no key, such as a letter in another encoding than UTF-8.
    Unreadable,
    /// The last Esc has turned out to be the first byte of the key that follows.
    NotEscape,
    /// Nothing has come for this many milliseconds.
    Silence(u64),
}

#[derive(Default)]
pub struct Decoder {
    /// The start of a key, or all of a paste so far.
    pending: Vec<u8>,
    mode: DecoderMode,
    silent_ms: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum DecoderMode {
    #[default]
    Keys,
    /// An Esc was given out as a key, and the rest of its sequence may still come.
    AfterEscape,
    /// `typed_from` is where the bytes begin that came after a pause, as keys do.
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

    /// Nothing has come for `ms`, which is each of [`SILENCES_MS`] in turn.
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

    /// A paste's end mark is not in the bytes before `searched`.
    fn decode(&mut self, searched: usize, typed: &mut Vec<InputEvent>) {
        let mut done = 0;
        while done < self.pending.len() {
            let rest = &self.pending[done..];
            let (token, length) = match self.mode {
                DecoderMode::Paste { .. } => {
                    let skipped = searched.saturating_sub(done);
                    let Some(end) = memmem::find(&rest[skipped..], PASTE_END) else { break };
                    (
                        InputToken::Event(paste(&rest[..skipped + end])),
                        skipped + end + PASTE_END.len(),
                    )
                }
                DecoderMode::AfterEscape if matches!(rest[0], b'[' | b'O') => {
                    match sequences::first(&[&[ESC], rest].concat()) {
                        None => break,
                        Some((token, length @ 3..)) if !matches!(token, InputToken::Unreadable) => {
                            typed.push(InputEvent::NotEscape);
                            (token, length - 1)
                        }
                        Some(_) => {
                            (InputToken::Event(Event::Key(KeyCode::Char(rest[0].into()).into())), 1)
                        }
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

    /// A paste that has lost its end mark must not swallow the stop that is typed after it. One
    /// that is only held up ends in no such bytes, and stays open.
    fn give_up_paste(&mut self, typed_from: Option<usize>, typed: &mut Vec<InputEvent>) {
        let tail = self.pending.len().saturating_sub(MAX_TYPED_BYTES);
        let escape = memchr::memchr(ESC, &self.pending[tail..]).map(|place| tail + place);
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
