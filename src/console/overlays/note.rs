//! The prompt for a note to other operators.

use super::{
    dialog_keys,
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::console::{inbox, prelude::*};

pub struct NoteField(TextField);

impl NoteField {
    pub fn new(text: &str) -> Self {
        Self(TextField::new(text))
    }
}

impl Overlay for NoteField {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        match (key.code, self.0.text().trim()) {
            (KeyCode::Esc, _) | (KeyCode::Enter, "") => return AfterKey::Close,
            (KeyCode::Enter, _) if !dialog_keys::confirms(ui, key, false) => {}
            (KeyCode::Enter, text) => match inbox::leave_note(ui, text) {
                Ok(()) => return AfterKey::Close,
                Err(why) => ui.warn(why),
            },
            _ => self.0.key(key),
        }
        AfterKey::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn paste(&mut self, text: &str, _: &mut UiState) {
        self.0.paste(text);
    }

    fn draw(&self, _: &UiState, canvas: &mut Canvas, area: Rect) {
        let mut inside =
            canvas.panel(area, "A note for the other consoles and the next shift", 76, 2);
        let typed = self.0.phrase(inside.width.into());
        canvas.lines(
            &mut inside,
            [typed, quiet("It stays in the inbox until someone acknowledges it.")],
        );
    }

    fn hints(&self, _: &UiState) -> Phrase {
        Phrase::default().hint("Enter", "leave the note").hint("Esc", "close")
    }
}
