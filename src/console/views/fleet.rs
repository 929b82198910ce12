//! The Fleet view. Each robot has a lane: a row that shows its work on a shared time axis.

use super::{inbox, objectives};
use crate::{
    console::{
        filter,
        overview::{SortKey, failure_count},
        prelude::*,
        widgets::{
            lane, list_area, map, mission, movement, pinned_rows, robot_badge, robot_state,
            row_start, work_line,
        },
    },
    fleet::Work,
    planner::Standing,
};

/// From this width there is room for the speed of every robot.
const ROOM_FOR_SPEED: usize = 110;
/// From this size, the map and the inbox are beside the selected robot.
const ROOM_FOR_PANELS: (u16, u16) = (150, 36);
const MAX_DETAILS_WIDTH: u16 = 128;
/// A panel of details that has at least this many rows also lists the robot's recent work.
const ROOM_FOR_RECENT: u16 = 20;
const DETAIL_ROWS: usize = 15;
const CAVEAT_ROWS: usize = 2;

pub struct FleetTab;

type Column = (SortKey, &'static str, usize, fn(&RobotView) -> Phrase);

impl View for FleetTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::FLEET,
            title: "Fleet",
            keys: &["1"],
            help: "Fleet: a lane for each robot, worst first",
            when_empty: "No robots yet.",
        }
    }

    fn refresh(&self, ui: &mut UiState) -> bool {
        ui.overview.is_reordered
    }

    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize) {
        let ids = ui.overview.lanes.keys();
        (ids.take(limit).map(|id| Row::Robot(id.to_string())).collect(), ui.overview.lanes.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Row::Robot(id) = row else { return None };
        let robot = ui.fleet.robot(id, ui.now)?;
        let listed = robot.record().into_iter().flat_map(|robot| [&robot.name, &robot.kind]);
        let mut words: Vec<&str> = listed.flatten().map(String::as_str).collect();
        words.extend(
            robot.runners().map(|runner| &*runner.name).chain([Standing::of(&robot).word()]),
        );
        let runs = robot.live_missions().into_iter();
        words.extend(runs.flat_map(|(runner, run)| [run.title(), runner.status(run).word()]));
        let failures = filter::recent_failures(ui, row).join(" ");
        Some(format!("{id} {} {} {failures}", words.join(" "), robot_badge(ui, &robot).text))
    }

    fn wants_history(&self, ui: &UiState, runner: &RunnerView) -> bool {
        let axis = ui.timeline.axis(ui.size.width.into(), ui.now);
        let left_edge = axis.shifted(runner.heartbeat.clock_offset_ms).start;
        !ui.timeline.is_summed() && runner.known_from().is_some_and(|from| left_edge < from)
    }

    fn tally_from(&self, ui: &UiState) -> Option<Millis> {
        let axis = ui.timeline.axis(usize::from(ui.size.width) * 2 / 3, ui.now);
        ui.timeline.is_summed().then(|| lane::on_wall_clock(ui, axis).start)
    }

    fn suggests_budget(&self, selected: &Targets) -> bool {
        selected.open_objectives.is_empty()
    }

    fn has_timeline(&self) -> bool {
        true
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let has_panels = ui.size.width >= ROOM_FOR_PANELS.0
            && ui.size.height >= ROOM_FOR_PANELS.1
            && ui.inspection.is_none()
            && !ui.settings.low_bandwidth;
        let rows = (ui.list().rows.len() + 1).min(usize::from(area.height / 2));
        draw_lanes(
            ui,
            canvas,
            if has_panels { take_top(&mut area, rows) } else { list_area(ui, &mut area) },
        );
        let Some(Row::Robot(id)) = ui.list().selected() else { return };
        let Some(robot) = ui.fleet.robot(id, ui.now) else { return };
        if has_panels {
            let columns = (area.width / 2).min(MAX_DETAILS_WIDTH);
            let left = take_left(&mut area, columns.into());
            if map::has_positions(ui) {
                let rows = usize::from(area.height)
                    - inbox::rows_wanted(ui).min(usize::from(area.height / 3));
                let mut inside = canvas.framed(take_top(&mut area, rows), false);
                canvas.rule(&mut inside, strong("map"), quiet(ui.key(UiAction::Show(ViewId::MAP))));
                map::draw(ui, canvas, inside, id, 0);
            }
            inbox::draw_brief(ui, canvas, area);
            area = left;
        }
        let mut inside = canvas.framed(area, ui.is_inside());
        if inside.height >= ROOM_FOR_RECENT && ui.inspection.is_none() && !ui.settings.low_bandwidth
        {
            let rows = usize::from(inside.height) - usize::from(inside.height / 2).max(DETAIL_ROWS);
            recent_work(ui, canvas, take_bottom(&mut inside, rows), &robot);
        }
        details(ui, canvas, inside, &robot);
    }
}

/// The columns that the visible robots have something for, and that there is room for.
fn columns(ui: &UiState, robots: &[(&Row, RobotView)], width: usize) -> Vec<Column> {
    let any = |has: fn(&RobotView) -> bool| robots.iter().any(|(_, robot)| has(robot));
    let is_reported = any(|robot| robot.reports_movement());
    let has_battery =
        any(|robot| robot.readings().is_some_and(|it| it.telemetry.battery.is_some()));
    let has_speed = is_reported && (width >= ROOM_FOR_SPEED || ui.overview.sort == SortKey::Speed);
    let all: [(bool, Column); 4] = [
        (is_reported, (SortKey::Motion, "MOTION", 7, movement::word)),
        (has_speed, (SortKey::Speed, "SPEED", 9, movement::speed)),
        (has_battery, (SortKey::Battery, "BATT", 5, movement::battery)),
        (
            is_reported || any(|it| failure_count(it).is_some()),
            (SortKey::Failures, "FAIL", 5, failure_rate),
        ),
    ];
    all.into_iter().filter_map(|(is_shown, column)| is_shown.then_some(column)).collect()
}

fn failure_rate(robot: &RobotView) -> Phrase {
    let Some((failed, all)) = failure_count(robot) else { return Phrase::default() };
    let tone = if failed * 4 >= all { Tone::Warning } else { Tone::Quiet };
    phrase(tone, format!("{:>4}", words::percent(failed, all)))
}

fn draw_lanes(ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
    let robots = pinned_rows(ui, canvas, area).into_iter().filter_map(|row| match row {
        Row::Robot(id) => Some((row, ui.fleet.robot(id, ui.now)?)),
        _ => None,
    });
    let (robots, width) = (Vec::from_iter(robots), usize::from(area.width));
    let name = |robot: &RobotView| plain(if robot.id.is_empty() { "(no robot)" } else { robot.id });
    // The width does not follow the visible names, or the lanes would shift as rows are reordered.
    let longest =
        ui.overview.lanes.keys().map(|id| if id.is_empty() { 10 } else { id.len() }).max();
    let (name_width, now_width) =
        (longest.unwrap_or(0).clamp(6, (width / 5).max(6)), (width / 3).min(44));
    let columns = columns(ui, &robots, width);
    let used: usize = columns.iter().map(|(_, _, cells, _)| cells + 1).sum();
    let axis = ui.timeline.axis(width.saturating_sub(name_width + now_width + used + 4), ui.now);
    let when = if ui.past.is_some() { "THEN" } else { "NOW" };
    let titles = [(SortKey::Robot, "ROBOT", name_width), (SortKey::State, when, now_width)];
    let titles =
        titles.into_iter().chain(columns.iter().map(|&(key, title, cells, _)| (key, title, cells)));
    let heading = titles.fold(Phrase::default().gap(2), |line, (key, title, cells)| {
        let arrow = if ui.overview.is_reversed { glyph::ASCENDING } else { glyph::DESCENDING };
        line.column(
            if key == ui.overview.sort { strong(format!("{title}{arrow}")) } else { quiet(title) },
            cells,
        )
    });
    canvas.line(&mut area, heading.then(lane::ruler(ui, axis)));
    for (row, robot) in &robots {
        let line =
            row_start(ui, row, name(robot), name_width).column(robot_state(ui, robot), now_width);
        let line =
            columns.iter().fold(line, |line, (_, _, cells, cell)| line.column(cell(robot), *cells));
        canvas.line(&mut area, line.then(lane::lane(ui, robot, axis)));
    }
}

fn recent_work(ui: &UiState, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    let count = failure_count(robot).map(|(failed, all)| {
        format!("{failed} of its last {} failed", words::count(all, "mission"))
    });
    canvas.rule(
        &mut area,
        strong(format!("work on {}", robot.id)),
        quiet(count.unwrap_or_default()),
    );
    let recent = robot.recent_work(area.height.into()).into_iter();
    canvas.lines(&mut area, recent.map(|(runner, work)| work_line(ui, runner, work).indented(2)));
}

fn details(ui: &UiState, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    let targets = ui.selected_targets();
    if ui.inspection.is_none() && robot.readings().is_some() {
        canvas.rule(&mut area, movement::summary(robot), Phrase::default());
    }
    for budget in targets.open_objectives.values().take(2) {
        objectives::budget_rule(ui, canvas, &mut area, budget);
    }
    let caveat = robot.fresh_warning().or(robot.caveat()).filter(|_| ui.inspection.is_none());
    let width = usize::from(area.width).saturating_sub(2);
    let caveat = caveat.map(|text| ui.wrap(Tone::Warning, &format!("{}: {text}", robot.id), width));
    let caveat =
        Vec::from_iter(caveat.into_iter().flatten().take(CAVEAT_ROWS).map(|it| it.indented(2)));
    canvas.lines(&mut take_bottom(&mut area, caveat.len()), caveat);
    let is_busy = ui.inspection.is_some() || !targets.missions.is_empty();
    match (robot.live_work().next().or_else(|| robot.last_work()), ui.shown_mission()) {
        (Some((runner, Work::Call(call))), _) if !is_busy => {
            mission::draw_call(ui, canvas, area, runner, call);
        }
        (_, Some(run)) => mission::draw(ui, canvas, area, run),
        _ => {
            let listed = robot.record().into_iter().flat_map(|r| [&r.name, &r.kind, &r.transport]);
            let facts = listed.flatten().map(String::as_str).chain([&*robot.runner().name]);
            canvas.rule(&mut area, strong(robot.id), quiet(Vec::from_iter(facts).join(SEPARATOR)));
            canvas.line(&mut area, quiet("  No work on this robot yet."));
        }
    }
}
