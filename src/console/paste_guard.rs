//! Whether a key that would confirm a dialog came from someone who had read it. Text that is
//! pasted without brackets comes as keys, but with no pauses between them.

use crossterm::event::KeyEvent;

/// People's keys are further apart than this, and a paste's are nearer, on a serial line too.
const PAUSE_MS: u64 = 25;
/// After a key that the dialog had no use for. A slow link can split a paste by more than a pause.
const LONG_PAUSE_MS: u64 = 300;
/// A stop is held up no longer than it takes the next byte of a burst to come.
const STOP_PAUSE_MS: u64 = 3;

#[derive(Default)]
pub struct PasteGuard {
    /// When the open dialog was first drawn.
    drawn_mono_ms: Option<u64>,
    /// Since the last key.
    silent_ms: u64,
    follows_unused_key: bool,
    is_deliberate: bool,
    /// A key that confirms, and the silence that must follow it.
    held: Option<(KeyEvent, u64)>,
    /// That silence has come, and the key is being pressed again.
    is_confirmed: bool,
}

impl PasteGuard {
    /// Any key or paste comes through here first. Returns the held key, which now confirms nothing.
    pub fn key_arrived(&mut self, read_mono_ms: u64, is_in_dialog: bool) -> Option<KeyEvent> {
        self.drawn_mono_ms.take_if(|_| !is_in_dialog);
        let held = self.held.take().map(|(key, _)| key);
        let is_suspect = std::mem::take(&mut self.follows_unused_key) || held.is_some();
        let had_pause = std::mem::take(&mut self.silent_ms)
            >= if is_suspect { LONG_PAUSE_MS } else { PAUSE_MS };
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

    /// The present key came after the dialog was drawn, and after a pause.
    pub fn is_deliberate(&self) -> bool {
        self.is_deliberate
    }

    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    pub fn hold(&mut self, key: KeyEvent, is_stop: bool) {
        self.held = Some((key, if is_stop { STOP_PAUSE_MS } else { PAUSE_MS }));
    }

    /// Returns the held key, once it may confirm.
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
