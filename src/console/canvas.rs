//! Writes phrases, rules and panels into a frame's buffer, clipped to the area that they are given.

use ratatui::{
    buffer::{self, Buffer},
    layout::Rect,
    style::Color,
    widgets::{Block, BorderType, Clear, Widget},
};

use super::{
    glyph,
    layout::Layout,
    phrase::{Charset, Phrase, phrase},
    theme::{Theme, Tone},
};

const LONG_RULE: usize = 20;
const RULE_END: usize = 2;

pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub charset: Charset,
    pub layout: Layout,
    /// Whether the terminal's real pixels may be used. They would cover a dialog.
    pub has_pixels: bool,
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
        self.layout.clickable.extend(phrase.click.take().map(|target| (row, target)));
        let mut x = row.x;
        for (tone, text) in phrase.runs(row.width.into(), self.charset) {
            let room = usize::from(row.right() - x);
            (x, _) = self.buffer.set_stringn(x, row.y, text, room, self.theme.style(tone));
        }
    }

    pub fn lines(&mut self, area: &mut Rect, phrases: impl IntoIterator<Item = Phrase>) {
        for phrase in phrases.into_iter().take(area.height.into()) {
            self.line(area, phrase);
        }
    }

    /// Writes a row with `left` at its start and `right` at its end. `left` is cut to make room.
    pub fn ends(&mut self, area: &mut Rect, left: Phrase, right: Phrase) {
        self.spread(area, left, (Tone::Quiet, ' '), right);
    }

    pub fn rule(&mut self, area: &mut Rect, title: Phrase, right: Phrase) {
        let dash = || phrase(Tone::Quiet, glyph::RULE.to_string());
        let right = match right.width(self.charset) {
            0 => right,
            _ => right.indented(1).gap(1).then(dash()),
        };
        self.spread(area, dash().gap(1).then(title).gap(1), (Tone::Quiet, glyph::RULE), right);
    }

    /// Like [`Self::ends`], with the cells between the ends in the tone and character of `fill`.
    pub fn spread(&mut self, area: &mut Rect, left: Phrase, fill: (Tone, char), right: Phrase) {
        let room = usize::from(area.width).saturating_sub(right.width(self.charset));
        let left = left.clipped(room);
        let between = fill.1.to_string().repeat(room.saturating_sub(left.width(self.charset)));
        self.line(area, left.and(fill.0, between).then(right));
    }

    /// Makes `area` a panel, and returns its inside. A rule on its first row becomes its title.
    pub fn framed(&mut self, area: Rect, has_focus: bool) -> Rect {
        if area.height < 3 || area.width < 3 {
            return area;
        }
        self.layout.panels.push((area, has_focus));
        Rect { x: area.x + 1, width: area.width - 2, height: area.height - 1, ..area }
    }

    /// Draws the panels' borders, and joins the rules inside them to those.
    pub fn draw_borders(&mut self) {
        for (area, has_focus) in std::mem::take(&mut self.layout.panels) {
            let style = self.theme.style(if has_focus { Tone::Active } else { Tone::Quiet });
            for row in area.intersection(self.buffer.area).rows() {
                let is_rule = |cell: &buffer::Cell| cell.symbol().starts_with(glyph::RULE);
                let [first, last] =
                    [row.x + 1, row.right() - 2].map(|x| is_rule(&self.buffer[(x, row.y)]));
                let is_last = row.bottom() == area.bottom();
                let ends = match row.y == area.y {
                    true => ['╭', '╮'],
                    false if is_last => ['╰', '╯'],
                    false if first => ['├', if last { '┤' } else { glyph::DIVIDER }],
                    false => [glyph::DIVIDER; 2],
                };
                let sides = [row.x, row.right() - 1].into_iter().zip(ends);
                let is_edge =
                    |x: &u16| is_last || row.y == area.y && is_rule(&self.buffer[(*x, row.y)]);
                let edge = Vec::from_iter((row.x + 1..row.right() - 1).filter(is_edge));
                for (x, symbol) in edge.into_iter().map(|x| (x, glyph::RULE)).chain(sides) {
                    self.buffer[(x, row.y)].reset();
                    self.buffer[(x, row.y)].set_char(symbol).set_style(style);
                }
            }
        }
    }

    /// Blanks the middle of long rules and borders, because blank cells cost a slow link nothing.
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

    /// Fills in the theme's default colours. With `is_plain`, also replaces symbols with ASCII.
    pub fn finish(&mut self, is_plain: bool) {
        let base = self.theme.style(Tone::Normal);
        for cell in &mut self.buffer.content {
            for (colour, base) in [(&mut cell.fg, base.fg), (&mut cell.bg, base.bg)] {
                *colour = base.filter(|_| *colour == Color::Reset).unwrap_or(*colour);
            }
            let symbol = cell.symbol().chars().next().filter(|_| is_plain);
            if let Some(plain) = symbol.and_then(glyph::in_ascii) {
                cell.set_char(plain);
            } else if self.charset == Charset::Ascii && !cell.symbol().is_ascii() {
                cell.set_char(glyph::UNKNOWN);
            }
        }
    }

    /// Draws an empty box at the foot of `over`, where it hides the fewest rows. Returns its
    /// inside.
    pub fn panel(&mut self, mut over: Rect, title: &str, width: usize, rows: usize) -> Rect {
        let mut area = take_bottom(&mut over, rows + 2);
        Clear.render(area, self.buffer);
        let margin = usize::from(area.width).saturating_sub(width + 4) / 2;
        take_left(&mut area, margin);
        let area = take_left(&mut area, width + 4);
        Block::bordered().border_type(BorderType::Rounded).render(area, self.buffer);
        let mut heading = area.inner(ratatui::layout::Margin::new(1, 0));
        self.line(&mut heading, phrase(Tone::Strong, format!(" {title} ")));
        area.inner(ratatui::layout::Margin::new(2, 1))
    }
}
