//! Keeps pasted text from confirming a dialog. Without bracketed paste, pasted text arrives as
//! keys, so a key confirms only if the dialog was drawn before it and there is a pause on each side
//! of it.

use crossterm::event::KeyEvent;

/// Typed keys are further apart than this. Pasted ones are closer, even on a serial line.
const PAUSE_MS: u64 = 25;
/// The pause needed after a key that the dialog ignored, since a slow link can split a paste.
const LONG_PAUSE_MS: u64 = 300;
/// A key that confirms a stop waits only this long, enough to see the next byte of a
/// paste.
const STOP_PAUSE_MS: u64 = 3;

#[derive(Default)]
pub struct PasteGuard {
    drawn_mono_ms: Option<u64>,
    silent_ms: u64,
    follows_unused_key: bool,
    has_had_key: bool,
    is_in_burst: bool,
    is_deliberate: bool,
    /// A confirming key that is being held back, and how long the silence after it must be.
    held: Option<(KeyEvent, u64)>,
    /// That silence has passed, and the held key is being given to the dialog again.
    is_confirmed: bool,
}

impl PasteGuard {
    /// Call this first for every key or paste. Returns the held key, if any, which is now refused.
    pub fn key_arrived(&mut self, read_mono_ms: u64, is_in_dialog: bool) -> Option<KeyEvent> {
        self.drawn_mono_ms.take_if(|_| !is_in_dialog);
        let held = self.held.take().map(|(key, _)| key);
        let is_suspect = std::mem::take(&mut self.follows_unused_key) || held.is_some();
        let had_pause = std::mem::take(&mut self.silent_ms)
            >= if is_suspect { LONG_PAUSE_MS } else { PAUSE_MS };
        self.is_in_burst = std::mem::replace(&mut self.has_had_key, true) && !had_pause;
        self.is_deliberate =
            had_pause && self.drawn_mono_ms.is_some_and(|drawn| drawn <= read_mono_ms);
        self.is_confirmed = false;
        held
    }

    pub fn dialog_drawn(&mut self, mono_ms: u64) {
        self.drawn_mono_ms.get_or_insert(mono_ms);
    }

    pub fn key_was_unused(&mut self) {
        self.follows_unused_key = true;
    }

    /// Whether the current key came after the dialog was drawn, and after a pause.
    pub fn is_deliberate(&self) -> bool {
        self.is_deliberate
    }

    /// Whether the current key came hard on the heels of another.
    pub fn is_in_burst(&self) -> bool {
        self.is_in_burst
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub fn hold(&mut self, key: KeyEvent, is_stop: bool) {
        self.held = Some((key, if is_stop { STOP_PAUSE_MS } else { PAUSE_MS }));
    }

    /// Records a silence. Returns the held key if the silence is long enough for it to confirm.
    pub fn silence(&mut self, ms: u64) -> Option<KeyEvent> {
        self.silent_ms = ms;
        let due = self.held.take_if(|(_, needed_ms)| ms >= *needed_ms);
        self.is_confirmed = due.is_some();
        due.map(|(key, _)| key)
    }

    pub fn has_paused(&self) -> bool {
        self.silent_ms >= PAUSE_MS
    }
}
