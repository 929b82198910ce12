//! The sizes and labels that the panes of details beneath a list share.

use serde_json::Value;

use crate::console::prelude::*;

/// On a screen at least this wide, details are drawn beside the steps or the story, not below.
pub const WIDE: u16 = 130;
/// The inspector's title shows at most this many cells of a step's name.
pub const TITLE_CELLS: usize = 50;
pub const LABEL: usize = 8;
/// The two sides of a panel.
pub const BORDERS: u16 = 2;

pub fn inspector_width(screen: u16) -> usize {
    let screen = screen.saturating_sub(BORDERS);
    let pane = if screen >= WIDE { screen - steps_width(screen) - 2 } else { screen };
    pane.saturating_sub(2).into()
}

pub fn steps_width(screen: u16) -> u16 {
    screen / 2
}

pub fn labelled(label: &str, lines: Vec<Phrase>) -> impl Iterator<Item = Phrase> {
    lines.into_iter().enumerate().map(move |(index, line)| {
        let label = if index == 0 { label } else { "" };
        Phrase::default().column(quiet(label), LABEL).then(line)
    })
}

/// Formats a JSON object as `x 4  y 1`, so that it can wrap between its fields.
pub fn in_a_row(value: &Value) -> String {
    let Some(fields) = value.as_object() else { return value.to_string() };
    Vec::from_iter(fields.iter().map(|(name, value)| format!("{name} {value}"))).join("  ")
}
