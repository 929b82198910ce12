//! A one-line text field.

use ratatui_textarea::{CursorMove, TextArea};

use crate::{
    console::{bindings::key_name, prelude::*},
    protocol::limits,
    text,
};

#[derive(Default)]
pub struct TextField(TextArea<'static>);

impl TextField {
    pub fn new(text: &str) -> Self {
        let mut input = Self::default();
        input.paste(text);
        input.0.move_cursor(CursorMove::End);
        input
    }

    pub fn text(&self) -> &str {
        self.0.lines().first().map_or("", String::as_str)
    }

    pub fn key(&mut self, key: KeyEvent) {
        let is_full = self.text().len() >= limits::REASON_BYTES;
        match key_name(key).as_str() {
            "Enter" | "Ctrl-M" | "Tab" => {}
            "Ctrl-U" => *self = Self::default(),
            _ if is_full && matches!(key.code, KeyCode::Char(_)) => {}
            _ => drop(self.0.input(key)),
        }
    }

    pub fn paste(&mut self, text: &str) {
        let room = limits::REASON_BYTES.saturating_sub(self.text().len());
        let text = text::clean(text.trim_end_matches(['\r', '\n']));
        self.0.insert_str(&text[..text.floor_char_boundary(room)]);
    }

    /// The text with its cursor, scrolled so that the cursor is within `width` cells.
    pub fn phrase(&self, width: usize) -> Phrase {
        let cursor = self.0.cursor().1;
        let hidden = (cursor + 2).saturating_sub(width).min(cursor);
        let mut shown = self.text().chars().skip(hidden);
        let before: String = shown.by_ref().take(cursor - hidden).collect();
        let under = shown.next().unwrap_or(' ').to_string();
        plain(before).and(Tone::Selected, under).plain(shown.collect::<String>())
    }
}
