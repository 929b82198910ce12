//! Handles clicks and the mouse wheel. They select and scroll, and never send a command.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{app::App, cursor, navigate, prelude::*, travel};
use crate::replay::Playhead;

const WHEEL_ROWS: isize = 3;

pub fn handle(app: &mut App, mouse: MouseEvent) {
    let by = match mouse.kind {
        MouseEventKind::ScrollUp => -1,
        MouseEventKind::ScrollDown => 1,
        MouseEventKind::Down(MouseButton::Left) if app.overlays.is_empty() => {
            return click(app, Position::new(mouse.column, mouse.row));
        }
        _ => return,
    };
    match app.overlays.last_mut() {
        Some(overlay) => overlay.scroll(by * WHEEL_ROWS, &mut app.ui),
        None => cursor::step(&mut app.ui, by),
    }
}

fn click(app: &mut App, at: Position) {
    let target = app.clickable.iter().find(|(area, _)| area.contains(at)).cloned();
    let ui = &mut app.ui;
    let Some((area, target)) = target else { return };
    if matches!(target, ClickTarget::Step(_) | ClickTarget::Line(_)) && ui.inspection.is_none() {
        cursor::go_in(ui);
    }
    match (target, &mut ui.inspection) {
        (ClickTarget::Tab(view), _) => navigate::show(ui, view),
        (ClickTarget::Row(row), _) => {
            ui.inspection = None;
            ui.story_cursor.take_if(|_| matches!(row, Row::Session(_)));
            ui.list_mut().select(row);
        }
        (ClickTarget::Entry(seq), _) => ui.read(seq),
        (ClickTarget::Step(step), Some(open)) => (open.step, open.line) = (step, None),
        (ClickTarget::Line(line), Some(open)) => {
            open.line = Some(line);
            cursor::go_in(ui);
        }
        (ClickTarget::Scrubber, _) => {
            let span = ui.event_store_span();
            let share = f64::from(at.x - area.x) / f64::from(area.width.max(2) - 1);
            let offset = ((span.end - span.start) as f64 * share) as i64;
            travel::go_to(ui, Playhead::at(span.start + offset));
        }
        (ClickTarget::Step(_) | ClickTarget::Line(_), None) => {}
    }
}
