//! Text with roles, and the one way in which it reaches the screen: cleaned and clipped.

use std::cell::Cell;

use ratatui::{
    buffer::{self, Buffer},
    layout::Rect,
    style::Color,
    widgets::{Block, Clear, Widget},
};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{
    glyph,
    mouse::Spot,
    theme::{Theme, Tone},
};
use crate::text;

/// More of one value than any screen is asked to lay out.
const MAX_BYTES: usize = 8 << 10;
/// No script or emoji needs more for one cell, and a pile of combining marks would flood a slow line.
const MAX_GRAPHEME_BYTES: usize = 64;
const LONG_RULE: usize = 20;
const RULE_END: usize = 2;

thread_local! {
    /// Escapes change a text's width, so they must be there before any layout, in every phrase.
    static IS_ASCII: Cell<bool> = const { Cell::new(false) };
}

pub fn keep_to_ascii(is_ascii: bool) {
    IS_ASCII.set(is_ascii);
}

/// Under `--ascii`, other characters become JSON's escapes, but for those that `keep` picks.
pub fn spelled(text: &str, keep: impl Fn(char) -> bool) -> String {
    if !IS_ASCII.get() || text.is_ascii() {
        return text.into();
    }
    let spell = |character: char| match character.is_ascii() || keep(character) {
        true => character.to_string(),
        false => {
            character.encode_utf16(&mut [0; 2]).iter().map(|u| format!("\\u{u:04x}")).collect()
        }
    };
    text.chars().map(spell).collect()
}

/// One line of inert text, and what a click on its row means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Phrase(Vec<(Tone, String)>, Option<Spot>);

pub fn phrase(tone: Tone, text: impl AsRef<str>) -> Phrase {
    Phrase::default().and(tone, text)
}

pub fn inert(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_BYTES)];
    let mut clean = text::clean(kept);
    let is_pile = |grapheme: &str| grapheme.len() > MAX_GRAPHEME_BYTES;
    if clean.len() > MAX_GRAPHEME_BYTES && !clean.is_ascii() && clean.graphemes(true).any(is_pile) {
        let graphemes = clean.graphemes(true).map(|one| if is_pile(one) { "�" } else { one });
        clean = String::from_iter(graphemes).into();
    }
    let mut inert = spelled(&clean, |symbol| glyph::in_ascii(symbol).is_some());
    inert.extend((kept.len() < text.len()).then_some(glyph::MORE));
    inert
}

/// `text` broken into lines of at most `width` cells.
pub fn wrapped(tone: Tone, text: &str, width: usize) -> Vec<Phrase> {
    textwrap::wrap(&inert(text), width.max(1)).iter().map(|line| phrase(tone, line)).collect()
}

impl Phrase {
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.0.push((tone, inert(text.as_ref())));
        self
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        Self(self.0, self.1.or(rest.1))
    }

    pub fn clicking(self, spot: Spot) -> Self {
        Self(self.0, Some(spot))
    }

    pub fn gap(self, cells: usize) -> Self {
        self.and(Tone::Normal, " ".repeat(cells))
    }

    /// A key and what it does.
    pub fn hint(self, key: impl AsRef<str>, does: &str) -> Self {
        self.and(Tone::Key, key).and(Tone::Normal, format!(" {does}  "))
    }

    /// Adds `cell` in exactly `width` cells, and a space.
    pub fn column(self, cell: Self, width: usize) -> Self {
        let cell = cell.clipped(width);
        let padding = width.saturating_sub(cell.width()) + 1;
        self.then(cell).gap(padding)
    }

    pub fn in_tone(mut self, tone: Tone) -> Self {
        self.0.iter_mut().for_each(|part| part.0 = tone);
        self
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    pub fn clipped(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut kept = Self(Vec::new(), self.1);
        let Some(mut room) = width.checked_sub(1) else { return kept };
        for (tone, mut text) in self.0 {
            let overflow = text.grapheme_indices(true).find(|(_, grapheme)| {
                room.checked_sub(grapheme.width()).map(|left| room = left).is_none()
            });
            let cut = overflow.map(|(at, _)| at);
            if let Some(at) = cut {
                text.truncate(at);
                text.push(glyph::MORE);
            }
            kept.0.push((tone, text));
            if cut.is_some() {
                break;
            }
        }
        kept
    }
}

impl FromIterator<(Tone, char)> for Phrase {
    fn from_iter<I: IntoIterator<Item = (Tone, char)>>(cells: I) -> Self {
        let mut parts: Vec<(Tone, String)> = Vec::new();
        for (tone, cell) in cells {
            match parts.last_mut() {
                Some((last, text)) if *last == tone => text.push(cell),
                _ => parts.push((tone, cell.into())),
            }
        }
        parts.into_iter().fold(Self::default(), |phrase, (tone, text)| phrase.and(tone, text))
    }
}

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub spots: Vec<(Rect, Spot)>,
}

/// Takes up to `rows` off the top of `area`.
pub fn take_top(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    let taken = Rect { height, ..*area };
    *area = Rect { y: area.y + height, height: area.height - height, ..*area };
    taken
}

pub fn take_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn take_left(area: &mut Rect, columns: usize) -> Rect {
    let width = columns.min(area.width.into()) as u16;
    let taken = Rect { width, ..*area };
    *area = Rect { x: area.x + width, width: area.width - width, ..*area };
    taken
}

impl Canvas<'_> {
    /// Writes on the top row of `area`, and takes that row off it.
    pub fn line(&mut self, area: &mut Rect, mut phrase: Phrase) {
        let row = take_top(area, 1).intersection(self.buffer.area);
        if row.is_empty() {
            return;
        }
        self.spots.extend(phrase.1.take().map(|spot| (row, spot)));
        let mut x = row.x;
        for (tone, text) in phrase.clipped(row.width.into()).0 {
            let room = usize::from(row.right() - x);
            (x, _) = self.buffer.set_stringn(x, row.y, text, room, self.theme.style(tone));
        }
    }

    pub fn lines(&mut self, area: &mut Rect, phrases: impl IntoIterator<Item = Phrase>) {
        for phrase in phrases.into_iter().take(area.height.into()) {
            self.line(area, phrase);
        }
    }

    /// One row with `right` at its end, for which `left` gives way.
    pub fn ends(&mut self, area: &mut Rect, left: Phrase, right: Phrase) {
        self.spread(area, left, ' ', right);
    }

    /// A horizontal rule that carries a title.
    pub fn rule(&mut self, area: &mut Rect, title: Phrase, right: Phrase) {
        let dash = || phrase(Tone::Quiet, glyph::RULE.to_string());
        let right = match right.width() {
            0 => right,
            _ => Phrase::default().gap(1).then(right).gap(1).then(dash()),
        };
        self.spread(area, dash().gap(1).then(title).gap(1), glyph::RULE, right);
    }

    fn spread(&mut self, area: &mut Rect, left: Phrase, filler: char, right: Phrase) {
        let room = usize::from(area.width).saturating_sub(right.width());
        let left = left.clipped(room);
        let fill = filler.to_string().repeat(room.saturating_sub(left.width()));
        self.line(area, left.and(Tone::Quiet, fill).then(right));
    }

    /// Leaves a long rule or border only its ends, since a slow line skips blank cells.
    pub fn shorten_rules(&mut self) {
        let is_rule = |cell: &buffer::Cell| cell.symbol().starts_with(glyph::RULE);
        for row in self.buffer.content.chunks_mut(usize::from(self.buffer.area.width).max(1)) {
            for run in row.chunk_by_mut(|one, next| is_rule(one) && is_rule(next)) {
                if let length @ LONG_RULE.. = run.len() {
                    run[RULE_END..length - RULE_END].fill(buffer::Cell::EMPTY);
                }
            }
        }
    }

    /// Lays the theme's ground under all that was drawn, and puts ASCII for symbols if asked.
    pub fn finish(&mut self, is_plain: bool) {
        let ground = self.theme.style(Tone::Normal);
        for cell in &mut self.buffer.content {
            for (colour, ground) in [(&mut cell.fg, ground.fg), (&mut cell.bg, ground.bg)] {
                *colour = ground.filter(|_| *colour == Color::Reset).unwrap_or(*colour);
            }
            let symbol = cell.symbol().chars().next().filter(|_| is_plain);
            if let Some(plain) = symbol.and_then(glyph::in_ascii) {
                cell.set_char(plain);
            } else if IS_ASCII.get() && !cell.symbol().is_ascii() {
                cell.set_char(glyph::UNKNOWN);
            }
        }
    }

    /// Clears a framed box at the foot of `over`, so that the lanes stay in view, and returns
    /// its inside.
    pub fn panel(&mut self, mut over: Rect, title: &str, width: usize, rows: usize) -> Rect {
        let mut area = take_bottom(&mut over, rows + 2);
        Clear.render(area, self.buffer);
        let margin = usize::from(area.width).saturating_sub(width + 4) / 2;
        take_left(&mut area, margin);
        let area = take_left(&mut area, width + 4);
        Block::bordered().render(area, self.buffer);
        let mut heading = area.inner(ratatui::layout::Margin::new(1, 0));
        self.line(&mut heading, phrase(Tone::Strong, format!(" {title} ")));
        area.inner(ratatui::layout::Margin::new(2, 1))
    }
}
