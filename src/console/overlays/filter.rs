//! Narrows the rows as one types.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::{Flow, Overlay, input::Input};
use crate::console::{
    app::App,
    canvas::{Canvas, Phrase, phrase},
    theme::Tone,
};

pub struct Filter(Input);

impl Filter {
    pub fn new(text: &str) -> Self {
        Self(Input::new(text))
    }
}

impl Overlay for Filter {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        match key.code {
            KeyCode::Enter => return Flow::Close,
            KeyCode::Esc => {
                app.filter("");
                return Flow::Close;
            }
            KeyCode::Up => app.list_mut().step(-1),
            KeyCode::Down => app.list_mut().step(1),
            _ => {
                self.0.key(key);
                app.filter(self.0.text());
            }
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, app: &mut App) {
        self.0.paste(text);
        app.filter(self.0.text());
    }

    fn draw(&self, _: &App, _: &mut Canvas, _: Rect) {}

    fn hints(&self, _: &App) -> Phrase {
        let typed = phrase(Tone::Key, "/").column(self.0.phrase(40), 40);
        typed.hint("Enter", "keep").hint("Esc", "clear")
    }
}
