//! What opens over a view. The top one takes the keys, so typed text never reaches the key table.

mod compare;
mod confirm;
mod editor;
mod filter;
mod help;
mod input;
mod pager;
mod palette;
mod review;

pub use compare::Compare;
pub use confirm::{Cancellation, Confirm, Deed, FieldKind};
use crossterm::event::KeyEvent;
pub use editor::{Drafts, Editor};
pub use filter::Filter;
pub use help::Help;
pub use palette::Palette;
use ratatui::layout::Rect;

use super::{
    app::App,
    canvas::{Canvas, Phrase},
    list::MissionKey,
};
use crate::{
    fleet::LogLine,
    link::{Delivery, RunnerName},
    protocol::Level,
};

pub enum Flow {
    Stay,
    Close,
    /// It and those beneath it.
    CloseAll,
}

pub trait Overlay {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow;

    /// `area` is the view's: the header and the status lines stay in sight.
    fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect);

    /// The bottom line of the screen.
    fn hints(&self, app: &App) -> Phrase;

    /// The editor's keys are in force.
    fn is_editor(&self) -> bool {
        false
    }

    /// A key can make it send a command, and it asks [`App::confirms`] of that key first.
    fn is_dialog(&self) -> bool {
        false
    }

    /// The `seq` of each event whose large values it needs.
    fn unloaded(&self, _app: &App) -> Option<(RunnerName, Vec<u64>)> {
        None
    }

    /// The mouse wheel. It only ever scrolls: it changes nothing that a dialog would send.
    fn scroll(&mut self, _rows: isize) {}

    /// A mission that it shows, which is to be folded if the tape has it.
    fn wanted(&self) -> Option<&MissionKey> {
        None
    }

    fn paste(&mut self, _text: &str, _app: &mut App) {}

    /// The user's own editor has returned this.
    fn replace_text(&mut self, _text: &str) {}

    /// Called before each frame, to keep up with the fleet.
    fn follow(&mut self, _app: &App) {}

    /// News of a command, and the same in words.
    fn answered(&mut self, _id: &str, _state: &Delivery, _line: &LogLine, _app: &mut App) -> Flow {
        Flow::Stay
    }
}

/// For a key that a dialog has no use for: an operator must not think that it stopped something.
fn ignore(key: KeyEvent, app: &mut App) {
    app.consent.key_was_stray();
    match app.act_of(key).filter(|act| act.is_stop()) {
        Some(act) => {
            let text =
                format!("nothing was sent: {} does not work here; Esc goes back", app.key(act));
            app.say(Level::Warning, text);
        }
        None => app.warn_of_unbound(key),
    }
}
