//! Routes each key, click and paste to the halt of every robot, the top overlay, or an action.

use crossterm::event::{Event, KeyModifiers};

use super::{
    actions, app::App, bindings::key_name, keyboard::InputEvent, mouse, overlays::dialog_keys,
    permissions, prelude::*,
};

const SECOND_PRESS_MS: u64 = 3_000;
/// With Alt, these keys move over a word or delete one in a text field.
const WORD_KEYS: [KeyCode; 4] =
    [KeyCode::Char('b'), KeyCode::Char('f'), KeyCode::Char('d'), KeyCode::Backspace];

/// Returns whether the screen may have changed.
pub fn handle(app: &mut App, typed: InputEvent, read_ms: u64, now: Now) -> bool {
    app.ui.set_clock(now);
    match typed {
        InputEvent::Silence(ms) => {
            let Some(key) = app.ui.paste_guard.silence(ms) else { return false };
            match app.ui.settings.keys.action_of(key) {
                Some(act @ UiAction::Acknowledge) if app.overlays.is_empty() => {
                    actions::perform(app, act, None)
                }
                _ => actions::give_to_overlay(app, key),
            }
        }
        InputEvent::NotEscape => app.ui.armed_until_ms = app.was_armed_until_ms.take(),
        InputEvent::Event(Event::Key(key)) if is_escape_and_key(app, key) => {
            let unmodified = KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT);
            for key in [KeyCode::Esc.into(), unmodified] {
                guarded(app, read_ms, |app| press(app, key));
            }
        }
        InputEvent::Event(Event::Mouse(it)) if !app.ui.settings.no_mouse => mouse::handle(app, it),
        InputEvent::Event(Event::Key(key)) => guarded(app, read_ms, |app| press(app, key)),
        InputEvent::Event(Event::Paste(text)) => guarded(app, read_ms, |app| paste(app, &text)),
        InputEvent::Unreadable => guarded(app, read_ms, |app| {
            app.ui.paste_guard.key_was_unused();
            app.ui.warn("nothing was sent: a key could not be read; is the terminal set to UTF-8?");
        }),
        InputEvent::Event(_) => return false,
    }
    true
}

/// Delivers a key or a paste, and refuses any confirming key that it followed too closely.
fn guarded(app: &mut App, read_ms: u64, deliver: impl FnOnce(&mut App)) {
    let held = app.ui.paste_guard.key_arrived(read_ms, app.is_in_dialog());
    deliver(app);
    if let Some(key) = held {
        dialog_keys::refuse_too_fast(&mut app.ui, key);
    }
}

/// Whether to read Alt and a key as Esc and then that key. Terminals send the same bytes for both.
fn is_escape_and_key(app: &App, key: KeyEvent) -> bool {
    let is_one_character =
        matches!(key.code, KeyCode::Char(_) | KeyCode::Enter | KeyCode::Tab | KeyCode::Backspace);
    let is_bound = [false, true]
        .into_iter()
        .any(|in_editor| app.ui.settings.keys.lookup(key, in_editor).is_some());
    let edits_text = !app.overlays.is_empty() && WORD_KEYS.contains(&key.code);
    key.modifiers.contains(KeyModifiers::ALT) && is_one_character && !is_bound && !edits_text
}

fn paste(app: &mut App, text: &str) {
    match app.overlays.last_mut() {
        Some(overlay) => overlay.paste(text, &mut app.ui),
        None => app.ui.warn("pasted text was ignored: it never runs as keys"),
    }
}

fn press(app: &mut App, key: KeyEvent) {
    app.ui.message = None;
    let act = app.ui.settings.keys.action_of(key);
    let is_armed = app.ui.is_armed();
    app.was_armed_until_ms = app.ui.armed_until_ms.take();
    if act == Some(UiAction::HaltAll) {
        match is_armed || permissions::is_read_only(&app.ui) {
            true => actions::perform(app, UiAction::HaltAll, None),
            false => app.ui.armed_until_ms = Some(app.ui.real_now.mono_ms + SECOND_PRESS_MS),
        }
    } else if let Some(act @ (UiAction::Suspend | UiAction::Redraw)) =
        act.filter(|_| works_over_overlay(app, key))
    {
        actions::perform(app, act, None);
    } else if !app.overlays.is_empty() {
        let key = if key_name(key) == "Ctrl-C" { KeyCode::Esc.into() } else { key };
        actions::give_to_overlay(app, key);
    } else if act == Some(UiAction::Acknowledge) {
        // It hides a problem from every console, so pasted text must not do it.
        match app.ui.paste_guard.is_in_burst() {
            true => dialog_keys::refuse_too_fast(&mut app.ui, key),
            false => app.ui.paste_guard.hold(key, false),
        }
    } else if let Some(act) = act {
        actions::perform(app, act, None);
    } else {
        dialog_keys::warn_of_unbound(&mut app.ui, key);
    }
}

/// Whether `key` is a Ctrl key that the open overlay does not use itself.
fn works_over_overlay(app: &App, key: KeyEvent) -> bool {
    let is_editing = app.overlays.last().is_some_and(|overlay| overlay.is_editor());
    key_name(key).starts_with("Ctrl-")
        && !(is_editing && app.ui.settings.keys.lookup(key, true).is_some())
}
