//! Changes the view, the filter and the selection, and rebuilds the rows to match.

use super::{cache::CacheStamp, filter::RowFilter, overview::SortKey, prelude::*};
use crate::{
    fleet::{Subject, ToolCall},
    protocol::rpc::HistoryQuery,
};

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
    refresh_overview(ui);
    ui.overview.is_reordered = false;
    let (view, list, height) = (ui.view(), ui.list(), usize::from(ui.size.height).max(1));
    let needs_all = !list.filter.is_empty() || !list.marks.is_empty();
    let mut limit =
        if needs_all { usize::MAX } else { reach.max(list.top).saturating_add(2 * height) };
    let (mut rows, total) = loop {
        let (rows, total) = view.rows(ui, limit);
        let with_room = &rows[..rows.len().saturating_sub(height)];
        let has_selection = || list.wanted.as_ref().is_none_or(|row| with_room.contains(row));
        if total <= limit.max(rows.len()) || has_selection() {
            break (rows, total);
        }
        limit = limit.saturating_mul(4);
    };
    let (made, filter) = (rows.len(), RowFilter::new(&list.filter));
    if !list.filter.trim().is_empty() {
        // Selected and marked rows pass any filter, so that a key never acts on a hidden row, and a
        // change of state never removes the selection.
        rows.retain(|row| {
            filter.passes(ui, row) || list.wanted.as_ref() == Some(row) || list.marks.contains(row)
        });
    }
    ui.cache.rows =
        CacheStamp::new(ui.fleet.revision(), ui.real_now, made + ui.fleet.summarized_count());
    let total = rows.len() + total.saturating_sub(made);
    ui.list_mut().set_rows(rows, total);
}

fn switch_view(ui: &mut UiState, id: ViewId) {
    // The map and the fleet list the same robots, so they share a selection.
    let pair = [ViewId::MAP, ViewId::FLEET];
    let robot = ui.list().selected().filter(|_| pair.contains(&ui.view().info().id)).cloned();
    for (view, list) in &mut ui.views {
        if let Some(robot) = robot.as_ref().filter(|it| list.wanted.as_ref() != Some(it))
            && pair.contains(&view.info().id)
        {
            list.select(robot.clone());
        }
    }
    let index = ui.views.iter().position(|(view, _)| view.info().id == id);
    (ui.current_view, ui.inspection, ui.came_from) = (index.unwrap_or(ui.current_view), None, None);
}

pub fn refresh_overview(ui: &mut UiState) {
    let (revision, lanes) = (ui.fleet.revision(), ui.fleet.lane_count());
    let has_new =
        lanes != ui.overview.lane_count && ui.cache.overview.allows_new_robots(ui.real_now);
    if ui.cache.overview.is_due(revision, ui.real_now, true) || has_new {
        ui.overview.refresh(&ui.fleet, ui.now, ui.real_now);
        ui.cache.overview = CacheStamp::of_fleet(revision, ui.real_now, lanes);
    }
}

/// Orders the robots by the column that `name` begins, or else by the next column.
pub fn sort(ui: &mut UiState, name: Option<&str>, is_reversed: bool) {
    let mut from_present =
        SortKey::ALL.into_iter().cycle().skip_while(|it| it.0 != ui.overview.sort);
    let chosen = match name.map(str::to_lowercase) {
        Some(name) => SortKey::ALL.into_iter().find(|(_, column, _)| column.starts_with(&name)),
        None => from_present.nth(1),
    };
    let Some((key, _, words)) = chosen else {
        return ui.warn(format!("say which: {}", SortKey::ALL.map(|(_, name, _)| name).join(", ")));
    };
    ui.overview.sort_by(key, is_reversed);
    ui.cache.overview = CacheStamp::default();
    show(ui, if ui.is_showing(ViewId::MAP) { ViewId::MAP } else { ViewId::FLEET });
    ui.list_mut().top = 0;
    ui.say(Level::Info, format!("robots: {words}{}", if is_reversed { ", inverted" } else { "" }));
}

/// Shows the rows of another view that a row stands for. Esc comes back.
pub fn drill(ui: &mut UiState, to: ViewId, text: &str) {
    let from = ui.view().info().id;
    show(ui, to);
    filter(ui, text);
    ui.came_from = Some(from);
}

pub fn show(ui: &mut UiState, id: ViewId) {
    switch_view(ui, id);
    ui.view().refresh(ui);
    rebuild_rows(ui);
    // Items of the inbox close while it is out of sight, and it should not then open on nothing.
    if id == ViewId::INBOX && ui.list().selected().is_none() {
        ui.list_mut().step(0);
    }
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
        Subject::Mission(runner, id) => {
            // A failure stays in the inbox for longer than its mission stays in memory.
            let key = MissionKey { runner, id };
            if ui.mission(&key).is_none() {
                let query =
                    HistoryQuery { id: Some(key.id.to_string()), ..HistoryQuery::default() };
                ui.request(key.runner.clone(), LinkRequest::Find(query));
            }
            reveal(ui, Row::Mission(key));
        }
        Subject::Runner(name) => drill(ui, ViewId::LOG, &name),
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
