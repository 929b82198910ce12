//! Decides whether a key may confirm a dialog, and warns about keys that did nothing.

use crate::console::{bindings::key_name, permissions, prelude::*};

/// Whether `key` confirms the dialog now. If not, either the dialog gets the key again once a pause
/// has followed it, or the operator is told that it came too fast.
pub fn confirms(ui: &mut UiState, key: KeyEvent, is_stop: bool) -> bool {
    match (ui.paste_guard.is_confirmed(), ui.paste_guard.is_deliberate()) {
        (true, _) => return true,
        (false, true) => ui.paste_guard.hold(key, is_stop),
        (false, false) => refuse_too_fast(ui, key),
    }
    false
}

pub fn refuse_too_fast(ui: &mut UiState, key: KeyEvent) {
    ui.paste_guard.key_was_unused();
    let name = key_name(key);
    ui.warn(format!("nothing was sent: {name} came too fast, like pasted text; press it again"));
}

/// Warns about an unbound key that may have been meant as a stop, such as `h` for `H`.
pub fn warn_of_unbound(ui: &mut UiState, key: KeyEvent) {
    let Some(letter) =
        key.code.as_char().filter(|_| permissions::is_offered(ui, UiAction::Abandon))
    else {
        return;
    };
    let capital = KeyEvent { code: KeyCode::Char(letter.to_ascii_uppercase()), ..key };
    if !letter.is_ascii() {
        ui.warn(format!(
            "nothing was sent: `{letter}` is no key here; is another keyboard layout on?"
        ));
    } else if ui.settings.keys.lookup(capital, false) == Some(UiAction::Halt) {
        ui.warn(format!("nothing was sent: {} halts", ui.key(UiAction::Halt)));
    }
}

/// Handles a key that a dialog does not use. The operator must not think that it stopped something.
pub fn ignore(key: KeyEvent, ui: &mut UiState) {
    ui.paste_guard.key_was_unused();
    match ui.settings.keys.action_of(key).filter(|act| act.is_stop()) {
        Some(act) => {
            let text =
                format!("nothing was sent: {} does not work here; Esc goes back", ui.key(act));
            ui.warn(text);
        }
        None => warn_of_unbound(ui, key),
    }
}
