//! The list at the top of a view: its size, its visible rows, its heading and its cursor.

use crate::console::prelude::*;

/// However long a list is, it leaves at least this many rows for the details beneath it.
const DETAIL_ROWS: usize = 9;
/// While a mission is open, the list shrinks to this many rows, or to a fifth of a tall view.
const INSPECTING_ROWS: usize = 4;

/// Takes the room for a list and its heading off the top of a view.
pub fn list_area(ui: &UiState, area: &mut Rect) -> Rect {
    let height = usize::from(area.height);
    let most = match ui.inspection {
        Some(_) => INSPECTING_ROWS.max(height / 5),
        None => height.saturating_sub(DETAIL_ROWS.max(height / 3)).max(height.div_ceil(2)),
    };
    take_top(area, most.min(ui.list().rows.len() + 1))
}

/// The first cells of a row: the cursor, the mark and the row's name.
pub fn row_start(ui: &UiState, row: &Row, name: Phrase, width: usize) -> Phrase {
    let is_selected = ui.list().selected() == Some(row);
    let cursor = if is_selected { glyph::CURSOR } else { ' ' };
    let mark = if ui.list().marks.contains(row) { glyph::MARK } else { ' ' };
    let name = if is_selected && !ui.is_inside() { name.in_tone(Tone::Selected) } else { name };
    strong(format!("{cursor}{mark}")).column(name, width).on_click(ClickTarget::Row(row.clone()))
}

pub fn heading(columns: &[(&str, usize)]) -> Phrase {
    let add = |row: Phrase, &(title, width): &(&str, usize)| row.column(quiet(title), width);
    columns.iter().filter(|(_, width)| *width > 0).fold(Phrase::default().gap(2), add)
}

/// Like [`visible_rows`], for a list that sorts itself. It scrolls only when the operator moves, so
/// that the top stays in sight. A selected row that has drifted away is shown at the nearer edge.
pub fn pinned_rows<'a>(ui: &'a UiState, canvas: &mut Canvas, area: Rect) -> Vec<&'a Row> {
    let (list, height) = (ui.list(), usize::from(area.height).saturating_sub(1));
    let shown =
        layout::window(list.top, list.cursor().filter(|_| list.has_moved), list.rows.len(), height);
    canvas.layout.list_top = Some(shown.start);
    let mut rows = Vec::from_iter(&list.rows[shown.clone()]);
    if let Some(cursor) = list.cursor().filter(|cursor| !shown.contains(cursor)) {
        let edge = if cursor < shown.start { rows.first_mut() } else { rows.last_mut() };
        edge.into_iter().for_each(|edge| *edge = &list.rows[cursor]);
    }
    rows
}

/// The rows that fit in `area` beneath a heading. Reports the scroll position to the canvas.
pub fn visible_rows<'a>(ui: &'a UiState, canvas: &mut Canvas, area: Rect) -> &'a [Row] {
    let (list, height) = (ui.list(), usize::from(area.height).saturating_sub(1));
    let shown = layout::window(list.top, list.cursor(), list.rows.len(), height);
    canvas.layout.list_top = Some(shown.start);
    list.rows.get(shown).unwrap_or_default()
}
