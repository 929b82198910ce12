//! The Map view: where the robots are, where they are going, and where they may not go.

use super::fleet::FleetTab;
use crate::console::{
    prelude::*,
    widgets::{WIDE, map, movement, pinned_rows, robot_state, row_start},
};

const LIST_WIDTH: usize = 48;
const CLOSEST_ZOOM: isize = -6;

pub struct MapTab;

impl View for MapTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::MAP,
            title: "Map",
            keys: &["7"],
            help: "Map: the robots, their goals and the zones",
            when_empty: "No robots yet.",
        }
    }

    fn refresh(&self, ui: &mut UiState) -> bool {
        FleetTab.refresh(ui)
    }

    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize) {
        FleetTab.rows(ui, limit)
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        FleetTab.search_text(ui, row)
    }

    fn open(&self, ui: &mut UiState) -> Option<()> {
        crate::console::navigate::show(ui, ViewId::FLEET);
        None
    }

    fn zoom_out(&self, ui: &mut UiState, levels: isize) -> Option<()> {
        ui.map_zoom = (ui.map_zoom + levels).clamp(CLOSEST_ZOOM, 0);
        Some(())
    }

    fn hints(&self, ui: &UiState) -> Vec<(UiAction, &'static str)> {
        let out = (ui.map_zoom < 0).then_some((UiAction::ZoomOut, "zoom out"));
        [(UiAction::Down, "next robot"), (UiAction::ZoomIn, "zoom in")]
            .into_iter()
            .chain(out)
            .collect()
    }

    fn wants_history(&self, _: &UiState, _: &RunnerView) -> bool {
        false
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let robot = |row: &Row| match row {
            Row::Robot(id) => ui.fleet.robot(id, ui.now),
            _ => None,
        };
        if area.width >= WIDE {
            let mut list = take_left(&mut area, LIST_WIDTH);
            let rows = pinned_rows(ui, canvas, list);
            canvas.line(&mut list, quiet("  ROBOT"));
            for (row, robot) in rows.into_iter().filter_map(|row| Some((row, robot(row)?))) {
                let line = row_start(ui, row, plain(robot.id), 12).then(robot_state(ui, &robot));
                canvas.line(&mut list, line.clipped(LIST_WIDTH - 1));
            }
        }
        let Some(robot) = ui.list().selected().and_then(robot) else { return };
        let mut inside = canvas.framed(area, false);
        canvas.rule(&mut inside, movement::summary(&robot), Phrase::default());
        canvas.line(&mut inside, robot_state(ui, &robot).indented(1));
        match map::has_positions(ui) {
            true => map::draw(ui, canvas, inside, robot.id, ui.map_zoom),
            false => canvas.line(
                &mut inside,
                quiet(" No robot has reported a position. A robot link reads them from odometry."),
            ),
        }
    }
}
