//! Turns frames into as few bytes as possible. No I/O. ratatui's backend is not used, because it
//! cannot stop at a byte limit, and it sends several times as much for each move and change of
//! style.

mod slide;

use std::{fmt::Write, ops::Range};

use ratatui::{
    buffer::{Buffer, Cell},
    style::{Color, Modifier},
};
use slide::{Cells, Rows, row};
use unicode_width::UnicodeWidthStr;

/// The bottom rows show messages and pending commands, so they are sent first.
const FOOT_ROWS: u16 = 4;
/// A row may be sent in parts once there is room for this many bytes, or it might never fit.
const MAX_WHOLE_ROW: usize = 200;
/// From this many cells on, erasing to the end of the row takes fewer bytes than writing spaces.
const ERASE_FROM_CELLS: usize = 4;
/// Rewriting up to this many unchanged cells takes no more bytes than moving the cursor past them.
const REWRITE_CELLS: u16 = 3;

type Pen = (Color, Color, Modifier);

const PLAIN: Pen = (Color::Reset, Color::Reset, Modifier::empty());

fn pen(cell: &Cell) -> Pen {
    (cell.fg, cell.bg, cell.modifier)
}

/// Whether a symbol looks the same in two styles. A space has no visible text colour.
fn looks_alike(symbol: &str, one: Pen, other: Pen) -> bool {
    let shows = |pen: Pen| pen.2.intersects(Modifier::REVERSED | Modifier::UNDERLINED);
    one == other || symbol == " " && one.1 == other.1 && !shows(one) && !shows(other)
}

fn is_same(one: &Cell, other: &Cell) -> bool {
    one.symbol() == other.symbol() && looks_alike(one.symbol(), pen(one), pen(other))
}

/// Tracks what the terminal shows after the bytes sent so far.
#[derive(Clone, Default)]
pub struct Painter {
    shown: Buffer,
    cursor: Option<(u16, u16)>,
    pen: Pen,
    /// The row at which the last frame ran out of bytes. The next starts there, so no row starves.
    resume_row: u16,
}

impl Painter {
    /// Makes the next frame start from the top, where the selection is.
    pub fn restart(&mut self) {
        self.resume_row = 0;
    }

    /// Appends to `out` the bytes that change the screen into `frame`.
    pub fn paint(&mut self, frame: &Buffer, out: &mut String) {
        self.fit(frame, out);
        for y in 0..frame.area.height {
            self.paint_row(frame, y, out, usize::MAX);
        }
    }

    /// Like `paint`, but keeps `out` within `limit` bytes, and returns true if everything fitted.
    /// Outdated rows that do not fit are blanked, so that two pages never read as one.
    pub fn paint_within(&mut self, frame: &Buffer, out: &mut String, limit: usize) -> bool {
        if !self.all_or_none(out, limit, |painter, out| painter.fit(frame, out)) {
            return false;
        }
        if let Some(rows) = slide::of_rows(&self.shown, frame) {
            self.all_or_none(out, limit, |painter, out| painter.slide_rows(rows, out));
        }
        if !self.clone().paint_rows(frame, &mut out.clone(), limit) {
            for y in 0..frame.area.height {
                if slide::misleads(row(&self.shown, y), row(frame, y))
                    && !self.all_or_none(out, limit, |painter, out| painter.blank(y, out))
                {
                    return false;
                }
            }
        }
        self.paint_rows(frame, out, limit)
    }

    /// How many bytes [`Self::paint_within`] needs to send the whole frame.
    pub fn cost(&self, frame: &Buffer) -> usize {
        let mut out = String::new();
        self.clone().paint_within(frame, &mut out, usize::MAX);
        out.len()
    }

    fn all_or_none(
        &mut self,
        out: &mut String,
        limit: usize,
        change: impl FnOnce(&mut Self, &mut String),
    ) -> bool {
        let (before, length) = (self.clone(), out.len());
        change(self, out);
        let fits = out.len() <= limit;
        if !fits {
            *self = before;
            out.truncate(length);
        }
        fits
    }

    fn fit(&mut self, frame: &Buffer, out: &mut String) {
        if frame.area != self.shown.area {
            out.push_str("\x1b[m\x1b[2J");
            *self = Self { shown: Buffer::empty(frame.area), ..Self::default() };
        }
    }

    fn paint_rows(&mut self, frame: &Buffer, out: &mut String, limit: usize) -> bool {
        let foot = frame.area.height.saturating_sub(FOOT_ROWS);
        let resume = self.resume_row.min(foot);
        for y in (foot..frame.area.height).chain(resume..foot).chain(0..resume) {
            if row(&self.shown, y).iter().zip(row(frame, y)).all(|(old, new)| is_same(old, new)) {
                continue;
            }
            let whole_row = |painter: &mut Self, out: &mut String| {
                painter.slide_cells(frame, y, out);
                painter.paint_row(frame, y, out, usize::MAX);
            };
            if !self.all_or_none(out, limit, whole_row) {
                let is_cut = limit.saturating_sub(out.len()) >= MAX_WHOLE_ROW;
                if is_cut {
                    self.paint_row(frame, y, out, limit);
                }
                self.resume_row = if y < foot { y + u16::from(is_cut) } else { resume };
                return false;
            }
        }
        self.resume_row = 0;
        true
    }

    /// Moves the cursor and resets the style, since erased cells take the current background.
    fn prepare_to_erase(&mut self, x: u16, y: u16, out: &mut String) {
        self.move_to(x, y, out);
        self.cursor = Some((x, y));
        if !looks_alike(" ", self.pen, PLAIN) {
            self.change_pen(PLAIN, out);
        }
    }

    fn shown_rows(&mut self, rows: Range<u16>) -> &mut [Cell] {
        let width = usize::from(self.shown.area.width);
        &mut self.shown.content[usize::from(rows.start) * width..usize::from(rows.end) * width]
    }

    fn blank(&mut self, y: u16, out: &mut String) {
        self.prepare_to_erase(0, y, out);
        out.push_str("\x1b[K");
        self.shown_rows(y..y + 1).fill(Cell::EMPTY);
    }

    /// Deletes rows at one end and inserts as many at the other, so that the rows below stay put.
    fn slide_rows(&mut self, Rows { within, by }: Rows, out: &mut String) {
        let count = by.unsigned_abs();
        let (top, bottom) = (within.start, within.end - count);
        let (deleted, inserted) = if by > 0 { (bottom, top) } else { (top, bottom) };
        for (y, code) in [(deleted, 'M'), (inserted, 'L')] {
            self.prepare_to_erase(0, y, out);
            let _ = write!(out, "\x1b[{count}{code}");
        }
        let cells = usize::from(count) * usize::from(self.shown.area.width);
        self.shown_rows(deleted..deleted + count).fill(Cell::EMPTY);
        match by > 0 {
            true => self.shown_rows(within).rotate_right(cells),
            false => self.shown_rows(within).rotate_left(cells),
        }
    }

    fn slide_cells(&mut self, frame: &Buffer, y: u16, out: &mut String) {
        if let Some(Cells { from, by }) = slide::of_cells(row(&self.shown, y), row(frame, y)) {
            self.prepare_to_erase(from as u16, y, out);
            let _ = write!(out, "\x1b[{by}P");
            let rest = &mut self.shown_rows(y..y + 1)[from..];
            rest[..by].fill(Cell::EMPTY);
            rest.rotate_left(by);
        }
    }

    /// Paints the changed cells of one row, and stops before `out` exceeds `limit` bytes.
    fn paint_row(&mut self, frame: &Buffer, y: u16, out: &mut String, limit: usize) {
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
            // Erase first: a terminal that draws `⚠️` narrow would leave old text beside it.
            if cells > 1 && cell.symbol().chars().count() > 1 {
                let _ = write!(out, "\x1b[{cells}X");
            }
            out.push_str(if is_erased { "\x1b[K" } else { cell.symbol() });
            if out.len() > limit {
                out.truncate(before.0);
                (self.cursor, self.pen) = (before.1, before.2);
                return;
            }
            let end = if is_erased { width } else { x + cells };
            // Cells under a wide character, old or new, are marked so that they get repainted.
            let was_wide = self.shown[(end - 1, y)].symbol().width() > 1;
            for covered in x..(end + u16::from(was_wide)).min(width) {
                self.shown[(covered, y)] = Cell::new(if is_erased { " " } else { "" });
            }
            self.shown[(x, y)] = cell.clone();
            // The cursor is known only after one narrow character: terminals differ on the rest.
            let is_sure = cells == 1 && cell.symbol().chars().count() == 1 && end < width;
            self.cursor = is_sure.then_some((end, y));
            x = end;
        }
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
            Some((_, row)) if x == 0 && row + 1 == y => out.write_str("\r\n"),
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

/// The SGR parameter for a colour. The sixteen named colours use codes that every terminal knows.
fn colour_code(colour: Color, base: u8) -> String {
    use Color::*;
    let usual = [Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray];
    let bright =
        [DarkGray, LightRed, LightGreen, LightYellow, LightBlue, LightMagenta, LightCyan, White];
    let mut named = (base..).zip(usual).chain((base + 60..).zip(bright));
    match colour {
        Indexed(index) => format!("{};5;{index}", base + 8),
        Rgb(red, green, blue) => format!("{};2;{red};{green};{blue}", base + 8),
        _ => named.find(|(_, it)| *it == colour).map_or(base + 9, |(code, _)| code).to_string(),
    }
}

#[cfg(test)]
mod tests;
