//! The trait that every overlay implements, and what an overlay can ask for after a key.

use crate::{
    console::{prelude::*, request::CommandRequest},
    link::Delivery,
};

/// What an overlay asks for after a key. `Perform` and `Command` close it first.
pub enum AfterKey {
    Stay,
    Close,
    /// Close this overlay and all those beneath it.
    CloseAll,
    Open(Box<dyn Overlay>),
    Perform(UiAction, Option<String>),
    Command(CommandRequest),
}

pub trait Overlay {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey;

    /// Draws within the view's `area`, so that the header and the footer stay visible.
    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect);

    /// The keys to list on the bottom line of the screen.
    fn hints(&self, _ui: &UiState) -> Phrase {
        Phrase::default()
    }

    /// Whether the keys of the `Editor` group apply.
    fn is_editor(&self) -> bool {
        false
    }

    /// Whether a key can send a command here. Such a key must first pass `dialog_keys::confirms`.
    fn is_dialog(&self) -> bool {
        false
    }

    /// The runner and the `seq` of each event whose large values the overlay needs.
    fn unloaded(&self, _ui: &UiState) -> Option<(RunnerName, Vec<u64>)> {
        None
    }

    /// Handles the mouse wheel. It must not change anything that a dialog would send.
    fn scroll(&mut self, rows: isize, ui: &mut UiState) {
        ui.overlay_scroll.move_by(rows);
    }

    /// A mission that the overlay shows, which time travel must load even if it ended long before.
    fn shown_mission(&self) -> Option<&MissionKey> {
        None
    }

    /// Whether the overlay has asked for a mission file to be read.
    fn awaits_file(&self) -> bool {
        false
    }

    fn paste(&mut self, _text: &str, _ui: &mut UiState) {}

    /// Takes the text that the user's external editor saved.
    fn replace_text(&mut self, _text: &str) {}

    /// Called before each frame, so that the overlay can refresh what it derives from the fleet.
    fn refresh(&mut self, _ui: &UiState) {}

    /// Takes the outcome of a command, and the message for it. Returns true to close every overlay.
    fn answered(&mut self, _id: &str, _: &Delivery, _: &LogLine, _ui: &mut UiState) -> bool {
        false
    }
}
