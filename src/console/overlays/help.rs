//! The keys that work here, and what the symbols mean.

use std::cell::Cell;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use super::{Flow, Overlay, pager};
use crate::console::{
    app::App,
    canvas::{Canvas, Phrase, phrase, take_left},
    control, glyph,
    keymap::{Act, BINDINGS},
    theme::Tone,
};

const COLUMN: usize = 76;

#[derive(Default)]
pub struct Help {
    /// Drawing brings it back within the text.
    first: Cell<usize>,
}

fn row(heading: &str, key: Phrase, meaning: &str) -> Phrase {
    let heading = Phrase::default().column(phrase(Tone::Quiet, heading), 9);
    heading.column(key, 11).and(Tone::Normal, meaning)
}

fn lines(app: &App) -> Vec<Phrase> {
    let mut lines = Vec::new();
    let mut group = None;
    for binding in BINDINGS.iter().filter(|binding| control::is_offered(app, binding.act)) {
        let is_first = group.replace(binding.group) != Some(binding.group);
        let heading = if is_first { binding.group.title() } else { "" };
        let keys = match app.settings.keys.keys(binding.act) {
            [] => app.key(binding.act),
            keys => keys.join(" "),
        };
        lines.push(row(heading, phrase(Tone::Key, keys), binding.help));
    }
    let (bar, call) = (glyph::BAR, glyph::CALL);
    let symbols = [
        (Tone::Normal, [glyph::BAR_START, bar, bar], "An attempt at a step"),
        (Tone::Alert, [bar, bar, glyph::FAILED], "It failed"),
        (Tone::Warning, [bar, bar, glyph::CANCELLED], "It was cancelled"),
        (Tone::Warning, [glyph::BACKOFF; 3], "Waiting to try again"),
        (Tone::Warning, [glyph::PAUSED, glyph::HOLD, glyph::HOLD], "Held by a pause"),
        (Tone::Normal, [glyph::SHORT_CALL, call, call], "An agent's direct call"),
        (Tone::Quiet, [glyph::NO_DATA; 3], "No data: not heard, or not loaded"),
    ];
    for (place, (tone, cells, meaning)) in symbols.into_iter().enumerate() {
        let heading = if place == 0 { "Lanes" } else { "" };
        lines.push(row(heading, phrase(tone, String::from_iter(cells)), meaning));
    }
    lines
}

impl Overlay for Help {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        pager::key(self, Act::Help, key, app)
    }

    fn scroll(&mut self, rows: isize) {
        self.first.update(|first| first.saturating_add_signed(rows));
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, area: Rect) {
        let lines = lines(app);
        let columns = if usize::from(area.width) >= 2 * COLUMN + 4 { 2 } else { 1 };
        let rows = lines.len().div_ceil(columns);
        let mut inside = canvas.panel(area, "Keys", columns * COLUMN, rows);
        let height = usize::from(inside.height);
        self.first.set(self.first.get().min(lines.len().saturating_sub(height * columns)));
        let mut rest = lines.into_iter().skip(self.first.get());
        for _ in 0..columns {
            canvas.lines(&mut take_left(&mut inside, COLUMN), rest.by_ref());
        }
    }

    fn hints(&self, app: &App) -> Phrase {
        pager::hints(app)
    }
}
