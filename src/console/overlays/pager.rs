//! The keys of an overlay that is only read.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Flow, Overlay};
use crate::console::{app::App, canvas::Phrase, keymap::Act};

const PAGE_ROWS: isize = 15;

/// The action that opened it also closes it. Nothing is typed here, so the keys that stop work.
pub fn key(overlay: &mut impl Overlay, opener: Act, key: KeyEvent, app: &mut App) -> Flow {
    match app.settings.keys.lookup(key, false) {
        _ if key.code == KeyCode::Esc => return Flow::Close,
        Some(Act::Up) => overlay.scroll(-1),
        Some(Act::Down) => overlay.scroll(1),
        Some(Act::PageUp) => overlay.scroll(-PAGE_ROWS),
        Some(Act::PageDown | Act::Mark) => overlay.scroll(PAGE_ROWS),
        Some(Act::Back | Act::Quit | Act::Open) => return Flow::Close,
        Some(act) if act == opener => return Flow::Close,
        Some(act @ (Act::Halt | Act::Pause | Act::Cancel)) => {
            app.act(act, None);
            return Flow::Close;
        }
        _ => {}
    }
    Flow::Stay
}

/// The hints are drawn before the text, so they cannot know whether there is more of it.
pub fn hints(app: &App) -> Phrase {
    let keys = format!("{} {}", app.key(Act::Up), app.key(Act::Down));
    let hints = Phrase::default().hint(keys, "scroll");
    hints.hint(app.key(Act::Mark), "next page").hint("Esc", "close")
}
