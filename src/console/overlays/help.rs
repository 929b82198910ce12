//! The help panel. One page has the keys that work here, and the other the words and the symbols.

use super::{
    glossary,
    overlay::{AfterKey, Overlay},
    pager,
};
use crate::console::{permissions, prelude::*};

const COLUMN: usize = 76;

#[derive(Default)]
pub struct Help {
    shows_words: bool,
}

fn row(heading: &str, key: Phrase, meaning: &str) -> Phrase {
    let heading = Phrase::default().column(quiet(heading), 9);
    heading.column(key, 11).plain(meaning)
}

fn key_lines(ui: &UiState) -> Vec<Phrase> {
    let mut lines = Vec::new();
    let mut group = None;
    for binding in ui.settings.keys.bindings().filter(|it| permissions::is_offered(ui, it.act)) {
        let is_first = group.replace(binding.group) != Some(binding.group);
        let heading = if is_first { &format!("{:?}", binding.group) } else { "" };
        let keys = match ui.settings.keys.keys(binding.act) {
            [] => ui.key(binding.act),
            keys => keys.join(" "),
        };
        lines.push(row(heading, phrase(Tone::Key, keys), binding.help));
    }
    lines
}

fn word_lines() -> Vec<Phrase> {
    let sections = glossary::SECTIONS.iter().flat_map(|(heading, words)| {
        let headings = std::iter::once(*heading).chain(std::iter::repeat(""));
        headings.zip(*words).map(|(heading, (word, meaning))| row(heading, strong(word), meaning))
    });
    let mut lines = Vec::from_iter(sections);
    let (bar, call) = (glyph::BAR, glyph::CALL);
    let symbols = [
        (Tone::Active, [glyph::BAR_START, bar, bar], "An attempt at a step"),
        (Tone::Quiet, [glyph::DONE_START, glyph::RULE, glyph::RULE], "It succeeded"),
        (Tone::Alert, [bar, bar, glyph::FAILED], "It failed"),
        (Tone::Warning, [bar, bar, glyph::CANCELLED], "It was cancelled"),
        (Tone::Warning, [glyph::BACKOFF; 3], "Waiting to try again"),
        (Tone::Warning, [glyph::PAUSED, glyph::HOLD, glyph::HOLD], "Held by a pause"),
        (Tone::Normal, [glyph::SHORT_CALL, call, call], "An agent's direct call"),
        (Tone::Warning, [call; 3], "Left moving after its work ended"),
        (
            Tone::Alert,
            [glyph::WAITING, '▄', glyph::SPENT],
            "Zoomed out: none, half or all of the steps failed",
        ),
        (Tone::Quiet, [glyph::NO_DATA; 3], "No data: not heard, or not loaded"),
    ];
    for (index, (tone, cells, meaning)) in symbols.into_iter().enumerate() {
        let heading = if index == 0 { "Lanes" } else { "" };
        lines.push(row(heading, phrase(tone, String::from_iter(cells)), meaning));
    }
    lines
}

impl Overlay for Help {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        if matches!(key.code, KeyCode::Tab | KeyCode::Left | KeyCode::Right) {
            (self.shows_words, ui.overlay_scroll) = (!self.shows_words, OverlayScroll::default());
            return AfterKey::Stay;
        }
        pager::key(UiAction::Help, key, ui)
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect) {
        let (title, lines) = match self.shows_words {
            true => ("Words and symbols", word_lines()),
            false => ("Keys", key_lines(ui)),
        };
        let columns = if usize::from(area.width) >= 2 * COLUMN + 4 { 2 } else { 1 };
        let rows = lines.len().div_ceil(columns);
        let mut inside = canvas.panel(area, title, columns * COLUMN, rows);
        let height = usize::from(inside.height);
        let first = ui.overlay_scroll.text_top.min(lines.len().saturating_sub(height * columns));
        canvas.layout.overlay.text_top = first;
        let mut rest = lines.into_iter().skip(first);
        for _ in 0..columns {
            canvas.lines(&mut take_left(&mut inside, COLUMN), rest.by_ref());
        }
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        let other = if self.shows_words { "the keys" } else { "what the words mean" };
        Phrase::default().hint("Tab", other).then(pager::hints(ui))
    }
}
