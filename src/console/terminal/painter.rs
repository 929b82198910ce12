//! Turns frames into few bytes. No I/O.
//!
//! ratatui's backend cannot stop at a budget, and spends several times as much on each move and
//! each change of style.

use std::fmt::Write;

use ratatui::{
    buffer::{Buffer, Cell},
    style::{Color, Modifier},
};
use unicode_width::UnicodeWidthStr;

/// The lines at the foot answer keys and say what is pending, so they are sent first.
const FOOT_ROWS: u16 = 4;
/// Erasing to the end of a row is shorter than this many spaces.
const ERASE_FROM_CELLS: usize = 4;
/// Writing this many unchanged cells again is no longer than moving past them.
const REWRITE_CELLS: u16 = 3;

type Pen = (Color, Color, Modifier);

const PLAIN: Pen = (Color::Reset, Color::Reset, Modifier::empty());

fn pen(cell: &Cell) -> Pen {
    (cell.fg, cell.bg, cell.modifier)
}

/// On a space, most of a style does not show.
fn looks_alike(symbol: &str, one: Pen, other: Pen) -> bool {
    let shows = |pen: Pen| pen.2.intersects(Modifier::REVERSED | Modifier::UNDERLINED);
    one == other || symbol == " " && one.1 == other.1 && !shows(one) && !shows(other)
}

fn is_same(one: &Cell, other: &Cell) -> bool {
    one.symbol() == other.symbol() && looks_alike(one.symbol(), pen(one), pen(other))
}

/// What the terminal shows, as far as it has been told.
#[derive(Default)]
pub struct Painter {
    shown: Buffer,
    cursor: Option<(u16, u16)>,
    pen: Pen,
    /// Where the last frame was cut short. The next goes on from there, so that no row starves.
    resume_row: u16,
}

impl Painter {
    /// The next frame begins at the top, where the selection is.
    pub fn restart(&mut self) {
        self.resume_row = 0;
    }

    /// Adds to `out` what differs, while that stays within `limit` bytes. True if it all did.
    pub fn paint(&mut self, frame: &Buffer, out: &mut String, limit: usize) -> bool {
        if frame.area != self.shown.area {
            const CLEAR: &str = "\x1b[m\x1b[2J";
            if out.len() + CLEAR.len() > limit {
                return false;
            }
            out.push_str(CLEAR);
            *self = Self { shown: Buffer::empty(frame.area), ..Self::default() };
        }
        let foot = frame.area.height.saturating_sub(FOOT_ROWS);
        let resume = self.resume_row.min(foot);
        for y in (foot..frame.area.height).chain(resume..foot).chain(0..resume) {
            if !self.paint_row(frame, y, out, limit) {
                self.resume_row = if y < foot { y + 1 } else { resume };
                return false;
            }
        }
        self.resume_row = 0;
        true
    }

    fn paint_row(&mut self, frame: &Buffer, y: u16, out: &mut String, limit: usize) -> bool {
        let width = frame.area.width;
        let is_blank = |cell: &Cell| is_same(cell, &Cell::EMPTY);
        let blank_from = (0..width).rfind(|x| !is_blank(&frame[(*x, y)])).map_or(0, |x| x + 1);
        let mut x = 0;
        while x < width {
            let cell = &frame[(x, y)];
            let cells = (cell.symbol().width() as u16).clamp(1, width - x);
            if is_same(cell, &self.shown[(x, y)]) {
                x += cells;
                continue;
            }
            let before = (out.len(), self.cursor, self.pen);
            let stale = (x..width).filter(|x| !is_blank(&self.shown[(*x, y)]));
            let is_erased = x >= blank_from && stale.count() >= ERASE_FROM_CELLS;
            self.move_to(x, y, out);
            if !looks_alike(cell.symbol(), self.pen, pen(cell)) {
                self.change_pen(pen(cell), out);
            }
            out.push_str(if is_erased { "\x1b[K" } else { cell.symbol() });
            if out.len() > limit {
                out.truncate(before.0);
                (self.cursor, self.pen) = (before.1, before.2);
                return false;
            }
            let end = if is_erased { width } else { x + cells };
            // What a wide character covers, or covered, matches no cell, and so is written again.
            let was_wide = self.shown[(end - 1, y)].symbol().width() > 1;
            for covered in x..(end + u16::from(was_wide)).min(width) {
                self.shown[(covered, y)] = Cell::new(if is_erased { " " } else { "" });
            }
            self.shown[(x, y)] = cell.clone();
            // Terminals disagree on the width of anything but one narrow character.
            let is_sure = cells == 1 && cell.symbol().chars().count() == 1 && end < width;
            self.cursor = is_sure.then_some((end, y));
            x = end;
        }
        true
    }

    fn move_to(&mut self, x: u16, y: u16, out: &mut String) {
        let _ = match self.cursor {
            Some((from, row)) if row == y && from <= x => {
                let between = (from..x).map(|x| &self.shown[(x, y)]);
                let is_plain = |cell: &Cell| {
                    cell.symbol().len() == 1 && looks_alike(cell.symbol(), self.pen, pen(cell))
                };
                match x - from <= REWRITE_CELLS && between.clone().all(is_plain) {
                    true => between.map(Cell::symbol).try_for_each(|text| out.write_str(text)),
                    false => write!(out, "\x1b[{}C", x - from),
                }
            }
            _ if x == 0 => write!(out, "\x1b[{}H", y + 1),
            _ => write!(out, "\x1b[{};{}H", y + 1, x + 1),
        };
    }

    fn change_pen(&mut self, new: Pen, out: &mut String) {
        let mut codes = Vec::new();
        if new == PLAIN || !new.2.contains(self.pen.2) {
            self.pen = PLAIN;
            codes.push(if new == PLAIN { String::new() } else { "0".into() });
        }
        let modifiers = [
            (Modifier::BOLD, 1),
            (Modifier::DIM, 2),
            (Modifier::UNDERLINED, 4),
            (Modifier::REVERSED, 7),
        ];
        let added = modifiers.into_iter().filter(|(one, _)| (new.2 - self.pen.2).contains(*one));
        codes.extend(added.map(|(_, code)| code.to_string()));
        codes.extend((new.0 != self.pen.0).then(|| colour_code(new.0, 30)));
        codes.extend((new.1 != self.pen.1).then(|| colour_code(new.1, 40)));
        let _ = write!(out, "\x1b[{}m", codes.join(";"));
        self.pen = new;
    }
}

/// The sixteen named colours get the codes that every terminal knows.
fn colour_code(colour: Color, base: u8) -> String {
    let offset = match colour {
        Color::Indexed(index) => return format!("{};5;{index}", base + 8),
        Color::Rgb(red, green, blue) => return format!("{};2;{red};{green};{blue}", base + 8),
        Color::Black => 0,
        Color::Red => 1,
        Color::Green => 2,
        Color::Yellow => 3,
        Color::Blue => 4,
        Color::Magenta => 5,
        Color::Cyan => 6,
        Color::Gray => 7,
        Color::Reset => 9,
        Color::DarkGray => 60,
        Color::LightRed => 61,
        Color::LightGreen => 62,
        Color::LightYellow => 63,
        Color::LightBlue => 64,
        Color::LightMagenta => 65,
        Color::LightCyan => 66,
        Color::White => 67,
    };
    (base + offset).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ratatui::{layout::Rect, style::Style};

    use super::*;

    const AREA: Rect = Rect::new(0, 0, 14, 7);
    const TEXTS: [&str; 6] = ["a", "long text", "機械", "e\u{301}━", "     ", "x 機"];
    const STYLES: [Style; 5] = [
        Style::new(),
        Style::new().bold().red(),
        Style::new().dim(),
        Style::new().reversed().underlined(),
        Style::new().fg(Color::Indexed(81)).bg(Color::Rgb(1, 2, 3)),
    ];

    /// Rows of pieces, each a text and a style.
    fn frames() -> impl Strategy<Value = Buffer> {
        let row = prop::collection::vec((0..TEXTS.len(), 0..STYLES.len()), 0..5);
        prop::collection::vec(row, usize::from(AREA.height)).prop_map(|rows| {
            let mut frame = Buffer::empty(AREA);
            for (y, pieces) in (0..).zip(rows) {
                pieces.into_iter().fold(0, |x, (text, style)| {
                    frame.set_stringn(x, y, TEXTS[text], usize::MAX, STYLES[style]).0
                });
            }
            frame
        })
    }

    fn emulated(colour: Color) -> vt100::Color {
        match colour {
            Color::Red => vt100::Color::Idx(1),
            Color::Indexed(index) => vt100::Color::Idx(index),
            Color::Rgb(red, green, blue) => vt100::Color::Rgb(red, green, blue),
            _ => vt100::Color::Default,
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn a_terminal_ends_up_with_the_last_frame_however_others_were_cut(
            cut in prop::collection::vec((frames(), 0..400_usize), 0..5),
            last in frames(),
        ) {
            let size = |cells: u16| cells.try_into().unwrap();
            let mut terminal = vt100::Parser::new(size(AREA.height), size(AREA.width), 0);
            let mut painter = Painter::default();
            let mut paint = |frame: &Buffer, limit| {
                let mut out = String::new();
                let is_whole = painter.paint(frame, &mut out, limit);
                assert!(out.len() <= limit);
                terminal.process(out.as_bytes());
                (is_whole, out.len())
            };
            cut.iter().for_each(|(frame, limit)| _ = paint(frame, *limit));
            prop_assert!((0..200).any(|_| paint(&last, 60).0));
            prop_assert_eq!(paint(&last, 60), (true, 0));
            for place in AREA.positions() {
                let (wanted, got) = (&last[place], terminal.screen().cell(place.y, place.x).unwrap());
                prop_assert_eq!(got.contents().trim(), wanted.symbol().trim());
                if !got.is_wide_continuation() {
                    prop_assert_eq!(got.bgcolor(), emulated(wanted.bg));
                    prop_assert_eq!(got.inverse(), wanted.modifier.contains(Modifier::REVERSED));
                }
                if wanted.symbol() != " " {
                    prop_assert_eq!(got.fgcolor(), emulated(wanted.fg));
                    prop_assert_eq!(got.bold(), wanted.modifier.contains(Modifier::BOLD));
                }
            }
        }
    }
}
