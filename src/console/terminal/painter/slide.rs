//! Finds text that has only moved, which a terminal can move itself for a few bytes. No I/O.

use std::ops::Range;

use ratatui::buffer::{Buffer, Cell};

/// Moving text is worthwhile only if it saves more cells than its escape sequences take bytes.
const ROWS_BYTES: isize = 24;
const CELLS_BYTES: isize = 10;
const MAX_ROWS: i16 = 4;
const MAX_CELLS: usize = 12;

/// The rows in `within` move down by `by`, or up if it is negative. Blank rows fill the gap.
pub struct Rows {
    pub within: Range<u16>,
    pub by: i16,
}

/// From column `from`, the rest of a row moves left by `by` cells.
pub struct Cells {
    pub from: usize,
    pub by: usize,
}

pub fn row(buffer: &Buffer, y: u16) -> &[Cell] {
    let width = usize::from(buffer.area.width);
    &buffer.content[usize::from(y) * width..][..width]
}

fn differs(shown: Option<&Cell>, wanted: &Cell) -> isize {
    isize::from(shown.map_or(" ", Cell::symbol) != wanted.symbol())
}

/// Counts the cells that differ. Cells beyond the end of `shown` count as blank.
fn distance(shown: &[Cell], wanted: &[Cell]) -> isize {
    wanted.iter().enumerate().map(|(x, cell)| differs(shown.get(x), cell)).sum()
}

/// The vertical move that saves the most cells, such as when a list scrolls or gains a row.
pub fn of_rows(shown: &Buffer, frame: &Buffer) -> Option<Rows> {
    let height = frame.area.height;
    let still = Vec::from_iter((0..height).map(|y| distance(row(shown, y), row(frame, y))));
    let saved = |y: u16, source: &[Cell]| still[usize::from(y)] - distance(source, row(frame, y));
    let blanked = Vec::from_iter((0..height).map(|y| saved(y, &[])));
    let mut best = (ROWS_BYTES, None);
    for by in (-MAX_ROWS..=MAX_ROWS).filter(|by| *by != 0) {
        let count = by.unsigned_abs();
        // Rows are counted from the edge at which the blank rows come in.
        let y = |index: u16| if by > 0 { index } else { height - 1 - index };
        let mut run = (isize::MIN, 0);
        for index in count..height {
            let start = index - count;
            let opening = (start..index).map(|index| blanked[usize::from(y(index))]).sum();
            run = run.max((opening, start));
            run.0 += saved(y(index), row(shown, y(start)));
            if run.0 > best.0 {
                let (one, other) = (y(run.1), y(index));
                best = (run.0, Some(Rows { within: one.min(other)..one.max(other) + 1, by }));
            }
        }
    }
    best.1
}

/// The move to the left that saves the most cells. Only ASCII is moved, since its width is certain.
pub fn of_cells(shown: &[Cell], wanted: &[Cell]) -> Option<Cells> {
    if shown.iter().any(|cell| cell.symbol().len() != 1) {
        return None;
    }
    let mut best = (CELLS_BYTES, None);
    for by in 1..=MAX_CELLS {
        let mut saved = 0;
        for (from, cell) in wanted.iter().enumerate().rev() {
            saved += differs(shown.get(from), cell) - differs(shown.get(from + by), cell);
            if saved > best.0 && from + by <= shown.len() {
                best = (saved, Some(Cells { from, by }));
            }
        }
    }
    best.1
}

/// Whether a row would mislead if left as it is: half its letters are wrong even after a move.
pub fn misleads(shown: &[Cell], wanted: &[Cell]) -> bool {
    let Cells { from, by } = of_cells(shown, wanted).unwrap_or(Cells { from: 0, by: 0 });
    let slid = shown[..from].iter().chain(&shown[from + by..]);
    let mut written = slid.zip(wanted).filter(|(cell, _)| cell.symbol() != " ");
    let letters = written.clone().filter(|(cell, _)| cell.symbol().contains(char::is_alphanumeric));
    letters.map(|(cell, wanted)| 2 * differs(Some(cell), wanted) - 1).sum::<isize>() >= 0
        && written.any(|(cell, wanted)| cell.symbol() != wanted.symbol())
}
