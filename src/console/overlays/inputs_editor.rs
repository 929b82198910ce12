//! A small editor for the inputs of a request that waits for approval.

use ratatui::{style::Style, widgets::Widget};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};
use serde_json::Value;

use super::editor::sanitized_lines;
use crate::{
    console::{phrase::Charset, prelude::*},
    protocol::{json, limits},
    text,
};

/// This is enough for the largest inputs that can be approved, once they are pretty-printed.
const MAX_BYTES: usize = 16 * limits::APPROVAL_INPUT_BYTES;

pub struct InputsEditor {
    area: TextArea<'static>,
    charset: Charset,
}

impl InputsEditor {
    /// The cursor starts after the first number or text, which is most often what is to be changed.
    pub fn new(inputs: &Value, charset: Charset) -> Self {
        let lines = sanitized_lines(charset, &format!("{inputs:#}"));
        let first = lines.iter().position(|line| !line.ends_with(['{', '['])).unwrap_or(0);
        let column = lines[first].trim_end_matches([',', '"']).chars().count();
        let mut area = TextArea::new(lines);
        area.move_cursor(CursorMove::Jump(first as u16, column as u16));
        area.set_wrap_mode(WrapMode::Glyph);
        area.set_cursor_line_style(Style::new());
        Self { area, charset }
    }

    pub fn rows(&self) -> usize {
        self.area.lines().len()
    }

    fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn key(&mut self, key: KeyEvent, ui: &UiState) {
        match (ui.settings.keys.lookup(key, true), key.code) {
            (Some(UiAction::Undo), _) => drop(self.area.undo()),
            (_, KeyCode::Char(typed)) if text::is_unsafe_to_print(typed) => {}
            _ => drop(self.area.input(key)),
        }
    }

    pub fn paste(&mut self, text: &str) {
        if self.text().len() + text.len() <= MAX_BYTES {
            self.area.insert_str(sanitized_lines(self.charset, text).join("\n"));
        }
    }

    /// Fails with the mistake, and moves the cursor to it.
    pub fn inputs(&mut self) -> Result<Value, String> {
        match serde_json::from_str(&self.text()) {
            Ok(inputs @ Value::Object(_)) => Ok(inputs),
            Ok(_) => Err("the inputs must be a JSON object".into()),
            Err(error) => {
                let (line, column) =
                    (error.line().saturating_sub(1), error.column().saturating_sub(1));
                self.area.move_cursor(CursorMove::Jump(line as u16, column as u16));
                Err(format!("that is not JSON: {}", json::without_position(&error)))
            }
        }
    }

    pub fn draw(&self, canvas: &mut Canvas, area: Rect) {
        if !area.is_empty() {
            self.area.render(area, canvas.buffer);
        }
    }
}
