//! The filter prompt, which narrows the view's rows as the operator types.

use super::{
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::console::{filter::RowFilter, navigate, prelude::*};

pub struct Filter(TextField);

impl Filter {
    pub fn new(text: &str) -> Self {
        Self(TextField::new(text))
    }
}

impl Overlay for Filter {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        match key.code {
            KeyCode::Enter => {
                RowFilter::new(self.0.text()).mistake().into_iter().for_each(|it| ui.warn(it));
                return AfterKey::Close;
            }
            KeyCode::Esc => {
                navigate::filter(ui, "");
                return AfterKey::Close;
            }
            KeyCode::Up => ui.list_mut().step(-1),
            KeyCode::Down => ui.list_mut().step(1),
            _ => {
                self.0.key(key);
                navigate::filter(ui, self.0.text());
            }
        }
        AfterKey::Stay
    }

    fn paste(&mut self, text: &str, ui: &mut UiState) {
        self.0.paste(text);
        navigate::filter(ui, self.0.text());
    }

    fn draw(&self, _: &UiState, _: &mut Canvas, _: Rect) {}

    fn hints(&self, _: &UiState) -> Phrase {
        let typed = phrase(Tone::Key, "/").column(self.0.phrase(40), 40);
        typed.hint("Enter", "keep").hint("Esc", "clear")
    }
}
