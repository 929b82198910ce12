//! Changes the view, the filter and the selection, and rebuilds the rows to match.

use super::{cache::CacheStamp, prelude::*};
use crate::fleet::{Subject, ToolCall};

pub fn rebuild_rows(ui: &mut UiState) {
    make_rows(ui, ui.list().cursor().unwrap_or(0));
}

/// Makes sure that the list has the row at `index`, and a screenful after it.
pub fn reach_row(ui: &mut UiState, index: usize) {
    if ui.list().lacks_rows_at(index, ui.size.height.into()) {
        make_rows(ui, index);
    }
}

/// Rows more than a screen past both `reach` and the selection may be left out.
fn make_rows(ui: &mut UiState, reach: usize) {
    let (view, list, height) = (ui.view(), ui.list(), usize::from(ui.size.height).max(1));
    let needs_all = !list.filter.is_empty() || !list.marks.is_empty();
    let mut limit = if needs_all { usize::MAX } else { reach.saturating_add(2 * height) };
    let (mut rows, total) = loop {
        let (rows, total) = view.rows(ui, limit);
        let with_room = &rows[..rows.len().saturating_sub(height)];
        let has_selection = || list.wanted.as_ref().is_none_or(|row| with_room.contains(row));
        if total <= limit.max(rows.len()) || has_selection() {
            break (rows, total);
        }
        limit = limit.saturating_mul(4);
    };
    let (made, filter) = (rows.len(), list.filter.to_lowercase());
    if !filter.trim().is_empty() {
        // Selected and marked rows pass any filter, so that a key never acts on a hidden row, and a
        // change of state never removes the selection.
        rows.retain(|row| {
            let text = view.search_text(ui, row).unwrap_or_default().to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
                || list.wanted.as_ref() == Some(row)
                || list.marks.contains(row)
        });
    }
    ui.cache.rows = CacheStamp::new(ui.fleet.revision(), ui.real_now, made);
    let total = rows.len() + total.saturating_sub(made);
    ui.list_mut().set_rows(rows, total);
}

fn switch_view(ui: &mut UiState, id: ViewId) {
    let index = ui.views.iter().position(|(view, _)| view.info().id == id);
    (ui.current_view, ui.inspection) = (index.unwrap_or(ui.current_view), None);
}

pub fn show(ui: &mut UiState, id: ViewId) {
    switch_view(ui, id);
    rebuild_rows(ui);
}

/// Selects `row` in the view that lists rows of its kind, and clears that view's marks.
pub fn reveal(ui: &mut UiState, row: Row) {
    switch_view(ui, row.home_view().unwrap_or(ui.view().info().id));
    ui.list_mut().select(row);
    clear_marks(ui);
}

pub fn clear_marks(ui: &mut UiState) {
    ui.list_mut().marks.clear();
    rebuild_rows(ui);
}

pub fn filter(ui: &mut UiState, text: &str) {
    ui.list_mut().set_filter(text);
    rebuild_rows(ui);
}

pub fn jump(ui: &mut UiState, subject: Subject) {
    match subject {
        Subject::Robot(id) => reveal(ui, Row::Robot(id)),
        Subject::Objective(id) => reveal(ui, Row::Objective(id)),
        Subject::Mission(runner, id) => reveal(ui, Row::Mission(MissionKey { runner, id })),
        Subject::Runner(name) => {
            show(ui, ViewId::LOG);
            filter(ui, &name);
        }
    }
}

/// Selects the shown mission in the Missions view. For a plan, filters to the plans of its goal.
pub fn go_to_mission(ui: &mut UiState) {
    let Some((runner, mission)) = ui.shown_mission() else {
        let call = ui.selected_entry().and_then(|entry| entry.call());
        let why = match call.is_some_and(ToolCall::runs_a_mission) {
            true => "no mission of this call is known",
            false => "there is no mission here",
        };
        return ui.warn(why);
    };
    let goal = mission.as_plan().and_then(|plan| plan.goal_id()).map(String::from);
    let (row, from) = (Row::Mission(MissionKey::of(runner, mission)), ui.view().info());
    show(ui, ViewId::MISSIONS);
    filter(ui, &goal.unwrap_or_default());
    reveal(ui, row);
    if from.id != ViewId::MISSIONS {
        let back = ui.key(UiAction::Show(from.id));
        ui.say(Level::Info, format!("{back} goes back to {}", from.title));
    }
}
