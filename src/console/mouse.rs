//! Clicks and the wheel. They select and scroll, and never send a command.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{app::App, keymap::View, list::Row, overlays::Flow};
use crate::replay::Playhead;

const WHEEL_ROWS: isize = 3;

/// What was drawn at a place. A row is named by its id, so a click takes what was seen.
#[derive(Clone, Debug, PartialEq)]
pub enum Spot {
    Tab(View),
    Row(Row),
    Step(usize),
    /// Of the inspector.
    Line(usize),
    /// Of an agent's story, by its `seq`.
    Entry(u64),
    /// The whole tape, from left to right.
    Scrubber,
}

impl App {
    pub fn point(&mut self, mouse: MouseEvent) {
        let by = match mouse.kind {
            MouseEventKind::ScrollUp => -1,
            MouseEventKind::ScrollDown => 1,
            MouseEventKind::Down(MouseButton::Left) if self.overlays.is_empty() => {
                return self.click(Position::new(mouse.column, mouse.row));
            }
            _ => return,
        };
        if self.overlays.is_empty() {
            return self.step(by);
        }
        self.with_overlay(|overlay, _| {
            overlay.scroll(by * WHEEL_ROWS);
            Flow::Stay
        });
    }

    fn click(&mut self, at: Position) {
        let spot = self.spots.borrow().iter().find(|(area, _)| area.contains(at)).cloned();
        let Some((area, spot)) = spot else { return };
        if matches!(spot, Spot::Step(_) | Spot::Line(_)) && self.inspection.is_none() {
            self.go_in();
        }
        match (spot, &mut self.inspection) {
            (Spot::Tab(view), _) => self.show(view),
            (Spot::Row(row), _) => {
                self.inspection = None;
                self.reading.take_if(|_| matches!(row, Row::Session(_)));
                self.list_mut().select(row);
            }
            (Spot::Entry(seq), _) => self.read(seq),
            (Spot::Step(step), Some(open)) => (open.step, open.line) = (step, None),
            (Spot::Line(line), Some(open)) => {
                open.line = Some(line);
                self.go_in();
            }
            (Spot::Scrubber, _) => {
                let span = self.event_store_span();
                let share = f64::from(at.x - area.x) / f64::from(area.width.max(2) - 1);
                self.go_to(Playhead::at(
                    span.start + ((span.end - span.start) as f64 * share) as i64,
                ));
            }
            (Spot::Step(_) | Spot::Line(_), None) => {}
        }
    }
}
