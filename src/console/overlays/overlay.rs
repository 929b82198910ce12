//! The trait that every overlay implements, and what an overlay can ask for after a key.

use crossterm::event::KeyEvent;

use crate::{
    console::{prelude::*, request::CommandRequest},
    fleet::LogLine,
    link::{Delivery, RunnerName},
};

pub enum AfterKey {
    Stay,
    Close,
    /// It and those beneath it.
    CloseAll,
    /// Open another overlay on top of this one.
    Open(Box<dyn Overlay>),
    /// Close, and then perform an action with an optional argument.
    Perform(UiAction, Option<String>),
    /// Close, and then run a command.
    Command(CommandRequest),
}

pub trait Overlay {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey;

    /// `area` is the view's: the header and the status lines stay in sight.
    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect);

    /// The bottom line of the screen.
    fn hints(&self, ui: &UiState) -> Phrase;

    /// The editor's keys are in force.
    fn is_editor(&self) -> bool {
        false
    }

    /// A key can make it send a command, and it asks `dialog_keys::confirms` of that key first.
    fn is_dialog(&self) -> bool {
        false
    }

    /// The `seq` of each event whose large values it needs.
    fn unloaded(&self, _app: &UiState) -> Option<(RunnerName, Vec<u64>)> {
        None
    }

    /// The mouse wheel. It only ever scrolls: it changes nothing that a dialog would send.
    fn scroll(&mut self, rows: isize) {
        if let Some(scroll) = self.scroll_position() {
            scroll.text_top = scroll.text_top.saturating_add_signed(rows);
        }
    }

    /// Where to keep the scroll position that [`Self::draw`] reports in `canvas.layout.overlay`.
    fn scroll_position(&mut self) -> Option<&mut OverlayScroll> {
        None
    }

    /// A mission that it shows, which is to be folded if the tape has it.
    fn wanted(&self) -> Option<&MissionKey> {
        None
    }

    fn paste(&mut self, _text: &str, _app: &mut UiState) {}

    /// The user's own editor has returned this.
    fn replace_text(&mut self, _text: &str) {}

    /// Called before each frame, to keep up with the fleet.
    fn follow(&mut self, _app: &UiState) {}

    /// News of a command, and the same in words.
    fn answered(
        &mut self,
        _id: &str,
        _state: &Delivery,
        _line: &LogLine,
        _app: &mut UiState,
    ) -> bool {
        false
    }
}
