//! The keys that read-only overlays share, such as the help and the comparison.

use crossterm::event::{KeyCode, KeyEvent};

use super::overlay::{AfterKey, Overlay};
use crate::console::prelude::*;

const PAGE_ROWS: isize = 15;

/// The key that opened the overlay also closes it. No text is typed here, so the stop keys work.
pub fn key(
    overlay: &mut impl Overlay,
    opener: UiAction,
    key: KeyEvent,
    ui: &mut UiState,
) -> AfterKey {
    match ui.settings.keys.lookup(key, false) {
        _ if key.code == KeyCode::Esc => return AfterKey::Close,
        Some(UiAction::Up) => overlay.scroll(-1),
        Some(UiAction::Down) => overlay.scroll(1),
        Some(UiAction::PageUp) => overlay.scroll(-PAGE_ROWS),
        Some(UiAction::PageDown | UiAction::Mark) => overlay.scroll(PAGE_ROWS),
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
