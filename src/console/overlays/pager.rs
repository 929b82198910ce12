//! The keys that read-only overlays share, such as the help and the comparison.

use super::overlay::AfterKey;
use crate::console::prelude::*;

const PAGE_ROWS: isize = 15;

/// The key that opened the overlay also closes it. No text is typed here, so the stop keys work.
pub fn key(opener: UiAction, key: KeyEvent, ui: &mut UiState) -> AfterKey {
    match ui.settings.keys.lookup(key, false) {
        _ if key.code == KeyCode::Esc => return AfterKey::Close,
        Some(UiAction::Up) => ui.overlay_scroll.move_by(-1),
        Some(UiAction::Down) => ui.overlay_scroll.move_by(1),
        Some(UiAction::PageUp) => ui.overlay_scroll.move_by(-PAGE_ROWS),
        Some(UiAction::PageDown | UiAction::Mark) => ui.overlay_scroll.move_by(PAGE_ROWS),
        Some(UiAction::Back | UiAction::Quit | UiAction::Open) => return AfterKey::Close,
        Some(act) if act == opener => return AfterKey::Close,
        Some(act @ (UiAction::Halt | UiAction::Pause | UiAction::Cancel)) => {
            return AfterKey::Perform(act, None);
        }
        _ => {}
    }
    AfterKey::Stay
}

/// The hints always offer scrolling, because they are drawn before the text's length is known.
pub fn hints(ui: &UiState) -> Phrase {
    let keys = format!("{} {}", ui.key(UiAction::Up), ui.key(UiAction::Down));
    let hints = Phrase::default().hint(keys, "scroll");
    hints.hint(ui.key(UiAction::Mark), "next page").hint("Esc", "close")
}
