//! Draws the application, visiting only what is visible. It changes nothing but the cells that
//! remember the last frame: where things were drawn, and how far they were scrolled.

mod advice;
mod agents;
mod banner;
mod bars;
mod entry;
mod fleet;
mod footer;
mod header;
mod inspector;
mod log;
mod mission;
mod missions;
mod movement;
mod objectives;
mod plan;
mod status_style;
mod story;
mod times;
mod welcome;

pub use agents::session_look;
pub use entry::detail_lines;
pub use inspector::inspected_lines;
pub use log::log_row;
pub use movement::WIDE_FLEET;
use ratatui::{buffer::Buffer, layout::Rect};
pub use status_style::{lane_words, mission_look, mission_summary, step_look};

use super::{
    app::App,
    canvas::{Canvas, Phrase, phrase, take_top},
    glyph,
    keymap::View,
    list::Row,
    mouse::Spot,
    theme::Tone,
};

/// The rows that a list leaves to the details beneath it, when it could use them all.
const DETAIL_ROWS: usize = 9;
/// The rows that a list keeps while the operator is inside a mission.
const INSPECTING_ROWS: usize = 4;

pub fn draw(app: &App) -> Buffer {
    let mut area = Rect::new(0, 0, app.size.width, app.size.height);
    let mut buffer = Buffer::empty(area);
    let canvas = &mut Canvas { buffer: &mut buffer, theme: &app.settings.theme, spots: Vec::new() };
    banner::draw(app, canvas, &mut area);
    header::draw_alarm(app, canvas, &mut area);
    footer::draw(app, canvas, &mut area);
    header::draw(app, canvas, &mut area);
    match app.view {
        _ if app.fleet.runners().len() == 0 => welcome::no_runner(canvas, area),
        _ if app.list().rows.is_empty() => welcome::no_rows(app, canvas, area),
        View::Fleet => fleet::draw(app, canvas, area),
        View::Missions => missions::draw(app, canvas, area),
        View::Objectives => objectives::draw(app, canvas, area),
        View::Agents => agents::draw(app, canvas, area),
        View::Log => log::draw(app, canvas, area),
    }
    if let Some(overlay) = app.overlays.last() {
        overlay.draw(app, canvas, area);
    }
    if app.settings.low_bandwidth {
        canvas.shorten_rules();
    }
    // A symbol takes three bytes, and its stand-in one.
    canvas.finish(app.settings.ascii || app.settings.low_bandwidth);
    app.spots.replace(std::mem::take(&mut canvas.spots));
    buffer
}

/// Takes the room for a list and its heading off the top of a view.
fn list_area(app: &App, area: &mut Rect) -> Rect {
    let height = usize::from(area.height);
    let most = match app.inspection {
        Some(_) => INSPECTING_ROWS.max(height / 5),
        None => height.saturating_sub(DETAIL_ROWS.max(height / 3)).max(height.div_ceil(2)),
    };
    take_top(area, most.min(app.list().rows.len() + 1))
}

/// The first cells of a row: whether it is selected or marked, and what it is called.
fn row_start(app: &App, row: &Row, name: Phrase, width: usize) -> Phrase {
    let is_selected = app.list().selected() == Some(row);
    let cursor = if is_selected { glyph::CURSOR } else { ' ' };
    let mark = if app.list().marks.contains(row) { glyph::MARK } else { ' ' };
    let name = if is_selected && !app.is_inside() { name.in_tone(Tone::Selected) } else { name };
    phrase(Tone::Strong, format!("{cursor}{mark}"))
        .column(name, width)
        .clicking(Spot::Row(row.clone()))
}

fn heading(columns: &[(&str, usize)]) -> Phrase {
    let add = |row: Phrase, &(title, width): &(&str, usize)| {
        row.column(phrase(Tone::Quiet, title), width)
    };
    columns.iter().filter(|(_, width)| *width > 0).fold(Phrase::default().gap(2), add)
}
