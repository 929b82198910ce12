//! The keys that move the cursor: up and down, into a mission, and back out.

use super::{
    focus::Inspection, lookup::focus_step, navigate, prelude::*, travel, widgets::inspector,
};

pub fn step(ui: &mut UiState, by: isize) {
    if ui.view().step(ui, by).is_some() {
        return;
    }
    let within =
        |index: usize, count: usize| index.saturating_add_signed(by).min(count.saturating_sub(1));
    let lines = inspector::inspected_lines(ui).len();
    let inspected = ui.inspection.as_ref().and_then(|open| ui.mission(&open.mission));
    let steps = inspected.map_or(0, |(_, mission)| mission.step_count());
    match &mut ui.inspection {
        Some(Inspection { line: Some(line), .. }) => *line = within(*line, lines),
        Some(open) => open.step = within(open.step, steps),
        None => {
            ui.overview.hold_order(ui.real_now);
            navigate::reach_row(ui, ui.list().cursor().unwrap_or(0).saturating_add_signed(by));
            ui.list_mut().step(by);
        }
    }
}

pub fn go_in(ui: &mut UiState) {
    if ui.view().open(ui).is_some() {
        return;
    }
    let mut lines = inspector::inspected_lines(ui);
    match &mut ui.inspection {
        Some(Inspection { line: Some(line), unfolded, .. }) => {
            if let Some(path) = lines.get_mut(*line).and_then(|line| line.fold.take())
                && !unfolded.remove(&path)
            {
                unfolded.insert(path);
            }
        }
        Some(open) => open.line = Some(0),
        None => {
            ui.inspection = ui.shown_mission().map(|(runner, mission)| Inspection {
                mission: MissionKey::of(runner, mission),
                step: focus_step(mission).index,
                line: None,
                unfolded: Default::default(),
                top: 0,
            });
        }
    }
}

pub fn go_back(ui: &mut UiState) {
    if ui.inspection.is_some() {
        ui.inspection.take_if(|open| open.line.take().is_none());
    } else if ui.story_cursor().is_some() {
        ui.story_cursor.take_if(|at| at.line.take().is_none());
    } else if !ui.list().marks.is_empty() {
        navigate::clear_marks(ui);
    } else if !ui.list().filter.is_empty() {
        navigate::filter(ui, "");
        ui.came_from.into_iter().for_each(|view| navigate::show(ui, view));
    } else if !ui.is_showing(ViewId::FLEET) {
        navigate::show(ui, ViewId::FLEET);
    } else if !ui.event_store.is_file() {
        travel::return_to_now(ui);
    }
}
