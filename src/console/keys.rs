//! Where each key, click and paste goes: to a stop, to the open overlay, or to the key table.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::{
    app::App,
    control,
    keyboard::Typed,
    keymap::{self, Act},
    overlays::Flow,
};
use crate::{clock::Now, protocol::Level};

const SECOND_PRESS_MS: u64 = 3_000;
/// With Alt these move over or delete a word, wherever text is typed.
const WORD_KEYS: [KeyCode; 4] =
    [KeyCode::Char('b'), KeyCode::Char('f'), KeyCode::Char('d'), KeyCode::Backspace];

/// The first of the two presses that halt everything.
#[derive(Default)]
pub struct Arming {
    pressed_mono_ms: Option<u64>,
    /// What the last key took back, in case that was no key.
    disarmed: Option<u64>,
}

impl Arming {
    pub fn is_armed(&self, now: Now) -> bool {
        self.pressed_mono_ms.is_some_and(|at| now.mono_ms < at + SECOND_PRESS_MS)
    }
}

impl App {
    /// Returns whether the screen may have changed.
    pub fn input(&mut self, typed: Typed, read_mono_ms: u64, now: Now) -> bool {
        self.set_clock(now);
        match typed {
            Typed::Silence(ms) => {
                let Some(key) = self.consent.silence(ms) else { return false };
                self.with_overlay(|overlay, app| overlay.key(key, app));
            }
            Typed::NotEscape => self.arming.pressed_mono_ms = self.arming.disarmed.take(),
            Typed::Event(Event::Key(key)) if self.is_escape_and_key(key) => {
                for key in [
                    KeyCode::Esc.into(),
                    KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT),
                ] {
                    self.amid_keys(read_mono_ms, |app| app.press(key));
                }
            }
            Typed::Event(Event::Mouse(mouse)) if !self.settings.no_mouse => self.point(mouse),
            Typed::Event(Event::Key(key)) => self.amid_keys(read_mono_ms, |app| app.press(key)),
            Typed::Event(Event::Paste(text)) => {
                self.amid_keys(read_mono_ms, |app| app.paste(&text))
            }
            Typed::Unreadable => self.amid_keys(read_mono_ms, |app| {
                app.consent.key_was_stray();
                app.say(
                    Level::Warning,
                    "nothing was sent: a key could not be read; is the terminal set to UTF-8?",
                );
            }),
            Typed::Event(_) => return false,
        }
        true
    }

    fn amid_keys(&mut self, read_mono_ms: u64, handle: impl FnOnce(&mut Self)) {
        let overtaken = self.consent.key_came(read_mono_ms, self.is_in_dialog());
        handle(self);
        if let Some(key) = overtaken {
            self.refuse_unread(key);
        }
    }

    /// A terminal sends Alt and a key just as it sends Esc and then that key.
    fn is_escape_and_key(&self, key: KeyEvent) -> bool {
        let is_one_character = matches!(
            key.code,
            KeyCode::Char(_) | KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace
        );
        let is_bound = [false, true]
            .into_iter()
            .any(|in_editor| self.settings.keys.lookup(key, in_editor).is_some());
        let edits_text = !self.overlays.is_empty() && WORD_KEYS.contains(&key.code);
        key.modifiers.contains(KeyModifiers::ALT) && is_one_character && !is_bound && !edits_text
    }

    fn paste(&mut self, text: &str) {
        if self.overlays.is_empty() {
            self.say(Level::Warning, "pasted text was ignored: it never runs as keys");
        }
        self.with_overlay(|overlay, app| {
            overlay.paste(text, app);
            Flow::Stay
        });
    }

    fn press(&mut self, key: KeyEvent) {
        self.message = None;
        let act = self.act_of(key);
        let is_armed = self.arming.is_armed(self.real_now);
        self.arming.disarmed = self.arming.pressed_mono_ms.take();
        if act == Some(Act::HaltAll) {
            match is_armed || control::is_read_only(self) {
                true => self.act(Act::HaltAll, None),
                false => self.arming.pressed_mono_ms = Some(self.real_now.mono_ms),
            }
        } else if let Some(act @ (Act::Suspend | Act::Redraw)) = act.filter(|_| self.is_spare(key))
        {
            self.act(act, None);
        } else if !self.overlays.is_empty() {
            let key = if keymap::key_name(key) == "Ctrl-C" { KeyCode::Esc.into() } else { key };
            self.with_overlay(|overlay, app| overlay.key(key, app));
        } else if let Some(act) = act {
            self.act(act, None);
        } else {
            self.warn_of_unbound(key);
        }
    }

    /// A stop works in Caps Lock too, unless the capital has a use of its own.
    pub fn act_of(&self, key: KeyEvent) -> Option<Act> {
        let in_lower_case = || {
            let code = KeyCode::Char(key.code.as_char()?.to_ascii_lowercase());
            self.settings.keys.lookup(KeyEvent { code, ..key }, false).filter(|act| act.is_stop())
        };
        self.settings.keys.lookup(key, false).or_else(in_lower_case)
    }

    /// For a key that may have been meant as a stop.
    pub fn warn_of_unbound(&mut self, key: KeyEvent) {
        let Some(letter) = key.code.as_char().filter(|_| control::is_offered(self, Act::Abandon))
        else {
            return;
        };
        let capital = KeyEvent { code: KeyCode::Char(letter.to_ascii_uppercase()), ..key };
        if !letter.is_ascii() {
            self.say(
                Level::Warning,
                format!(
                    "nothing was sent: `{letter}` is no key here; is another keyboard layout on?"
                ),
            );
        } else if self.settings.keys.lookup(capital, false) == Some(Act::Halt) {
            self.say(Level::Warning, format!("nothing was sent: {} halts", self.key(Act::Halt)));
        }
    }

    /// No open overlay has a use for it.
    fn is_spare(&self, key: KeyEvent) -> bool {
        let is_editing = self.overlays.last().is_some_and(|overlay| overlay.is_editor());
        keymap::key_name(key).starts_with("Ctrl-")
            && !(is_editing && self.settings.keys.lookup(key, true).is_some())
    }

    fn is_in_dialog(&self) -> bool {
        self.overlays.last().is_some_and(|overlay| overlay.is_dialog())
    }

    /// A dialog asks this of each key that would confirm it. If the answer is no, the dialog either
    /// gets the key again once a pause has followed it, or the operator is told why not.
    pub fn confirms(&mut self, key: KeyEvent, is_stop: bool) -> bool {
        match (self.consent.is_given(), self.consent.is_informed()) {
            (true, _) => return true,
            (false, true) => self.consent.hold(key, is_stop),
            (false, false) => self.refuse_unread(key),
        }
        false
    }

    fn refuse_unread(&mut self, key: KeyEvent) {
        self.consent.key_was_stray();
        let name = keymap::key_name(key);
        self.say(
            Level::Warning,
            format!("nothing was sent: {name} came too fast, like pasted text; press it again"),
        );
    }

    /// A whole frame has gone to the terminal.
    pub fn drawn(&mut self, mono_ms: u64) {
        if self.is_in_dialog() {
            self.consent.dialog_drawn(mono_ms);
        }
    }

    /// The dialog would refuse an answer that came now, so it is better drawn after the pause.
    pub fn is_dialog_early(&self) -> bool {
        self.is_in_dialog() && !self.consent.has_paused()
    }
}
