//! The Fleet view. Each robot has a lane: a row that shows its work on a shared time axis.

use super::{log, objectives};
use crate::{
    console::{
        prelude::*,
        timeline::Axis,
        widgets::{
            Brush, Strip, WIDE, heading, list_area, mission, movement, robot_badge, row_start,
            visible_rows, work_line,
        },
    },
    fleet::{Health, Work},
};

const CELLS_BETWEEN_TICKS: usize = 20;
/// With at least this many rows beneath the lanes, half of them show recent work and the log.
const ROOM_FOR_RECENT: u16 = 27;
const CAVEAT_ROWS: usize = 2;

pub struct FleetTab;

impl View for FleetTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::FLEET,
            title: "Fleet",
            keys: &["1"],
            help: "Fleet: a lane for each robot",
            when_empty: "No robots yet.",
        }
    }

    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize) {
        let ids = ui.fleet.lane_ids();
        (ids.iter().take(limit).map(|&id| Row::Robot(id.into())).collect(), ids.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Row::Robot(id) = row else { return None };
        let robot = ui.fleet.robot(id, ui.now)?;
        let listed = robot.record().into_iter().flat_map(|robot| [&robot.name, &robot.kind]);
        let mut words: Vec<&str> = listed.flatten().map(String::as_str).collect();
        words.extend(robot.runners().map(|runner| &*runner.name));
        let runs = robot.live_missions().into_iter();
        words.extend(runs.flat_map(|(runner, run)| [run.title(), runner.status(run).word()]));
        Some(format!("{id} {} {}", words.join(" "), robot_badge(ui, &robot).text))
    }

    fn wants_history(&self, ui: &UiState, runner: &RunnerView) -> bool {
        let axis = ui.timeline.axis(ui.size.width.into(), ui.now);
        let left_edge = axis.shifted(runner.heartbeat.clock_offset_ms).start;
        runner.known_from().is_some_and(|from| left_edge < from)
    }

    fn suggests_budget(&self, selected: &Targets) -> bool {
        selected.open_objectives.is_empty()
    }

    fn has_timeline(&self) -> bool {
        true
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let mut lanes = list_area(ui, &mut area);
        let rows = visible_rows(ui, canvas, lanes);
        let robots = rows.iter().filter_map(|row| match row {
            Row::Robot(id) => Some((row, ui.fleet.robot(id, ui.now)?)),
            _ => None,
        });
        let robots: Vec<_> = robots.collect();
        let width = usize::from(area.width);
        let longest = robots.iter().map(|(_, robot)| ui.width_of(&name(robot))).max().unwrap_or(0);
        let (name_width, now_width) = (longest.clamp(6, (width / 5).max(6)), (width / 3).min(40));
        let measures = movement::columns(robots.iter().map(|(_, robot)| robot), width);
        let measures_width: usize =
            measures.iter().filter(|(_, cells)| *cells > 0).map(|(_, cells)| cells + 1).sum();
        let cells = width.saturating_sub(name_width + now_width + measures_width + 4);
        let axis = ui.timeline.axis(cells, ui.now);
        let when = if ui.past.is_some() { "THEN" } else { "NOW" };
        let columns =
            heading(&[&[("ROBOT", name_width), (when, now_width)], &measures[..]].concat());
        canvas.line(&mut lanes, columns.then(ruler(ui, axis)));
        for (row, robot) in &robots {
            let mut line = row_start(ui, row, name(robot), name_width)
                .column(robot_badge(ui, robot).phrase(), now_width);
            if measures_width > 0 {
                let cells = movement::cells(robot).into_iter().zip(measures.map(|(_, it)| it));
                let shown = cells.filter(|(_, width)| *width > 0);
                line = shown.fold(line, |line, (cell, width)| line.column(cell, width));
            }
            canvas.line(&mut lanes, line.then(lane(ui, robot, axis)));
        }
        let Some(Row::Robot(id)) = ui.list().selected() else { return };
        let Some(robot) = ui.fleet.robot(id, ui.now) else { return };
        if area.height >= ROOM_FOR_RECENT && ui.inspection.is_none() && !ui.settings.low_bandwidth {
            let rows = usize::from(area.height / 2);
            recent_work_and_log(ui, canvas, take_bottom(&mut area, rows), &robot);
        }
        details(ui, canvas, area, &robot);
    }
}

fn recent_work_and_log(ui: &UiState, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    if area.width >= WIDE {
        let columns = usize::from(area.width / 2);
        let mut left = take_left(&mut area, columns);
        take_left(&mut area, 1);
        let title = strong("work on ").then(name(robot).in_tone(Tone::Strong));
        canvas.rule(&mut left, title, Phrase::default());
        let recent = robot.recent_work(left.height.into()).into_iter();
        let lines =
            recent.map(|(runner, work)| Phrase::default().gap(2).then(work_line(ui, runner, work)));
        canvas.lines(&mut left, lines);
    }
    log::draw_recent(ui, canvas, area);
}

fn name(robot: &RobotView) -> Phrase {
    plain(if robot.id.is_empty() { "(no robot)" } else { robot.id })
}

/// The time labels above the lanes. Each label ends at the cell whose time it gives.
fn ruler(ui: &UiState, axis: Axis) -> Phrase {
    let is_panned = ui.timeline.is_panned() || ui.past.is_some();
    let label = |ticks: usize| {
        let back_ms = (ticks * CELLS_BETWEEN_TICKS) as Millis * axis.cell_ms;
        let end = axis.window().end.min(ui.now.mono_ms as Millis);
        let wall_ms = ui.now.wall_ms - ui.now.mono_ms as Millis + end - back_ms;
        match (is_panned, ticks) {
            (true, 0) => phrase(Tone::Warning, format!("PAST {}", ui.time(wall_ms, "%T"))),
            (true, _) => quiet(ui.time(wall_ms, "%T")),
            (false, 0) => quiet("now"),
            (false, _) => quiet(format!("-{}", words::age(back_ms as u64))),
        }
    };
    let mut ruler = Phrase::default();
    for ticks in (0..=axis.cells / CELLS_BETWEEN_TICKS).rev() {
        let (label, end) = (label(ticks), axis.cells - ticks * CELLS_BETWEEN_TICKS);
        if let Some(gap) = end.checked_sub(ui.width_of(&ruler) + ui.width_of(&label)) {
            ruler = ruler.gap(gap).then(label);
        }
    }
    ruler
}

fn lane(ui: &UiState, robot: &RobotView, axis: Axis) -> Phrase {
    let mut strip = Strip::new(axis.cells, ui.charset());
    for (runner, work) in robot.during(axis.window()) {
        let (axis, until) =
            (axis.shifted(runner.heartbeat.clock_offset_ms), runner.known_until(ui.now));
        match work {
            Work::Mission(mission) => {
                let mission = runner.as_shown(mission);
                for step in mission.begun_steps().filter(|step| step.robot() == robot.id) {
                    let brush =
                        Brush { axis, until, label: &step.name(), is_call: step.is_delegated() };
                    step.spans().into_iter().for_each(|span| strip.paint(span, &brush));
                }
            }
            Work::Call(call) => {
                let label = call.tool.trim_start_matches("ros2_");
                let brush = Brush { axis, until, label, is_call: true };
                call.span().into_iter().for_each(|span| strip.paint(span, &brush));
            }
        }
    }
    let runner = robot.runner();
    let axis = axis.shifted(runner.heartbeat.clock_offset_ms);
    if let Some(from) = runner.known_from() {
        strip.shade(0, axis.cell_of(from) - 1);
    }
    if runner.health(ui.now) == Health::Live {
        return strip.phrase();
    }
    strip.shade(axis.cell_of(runner.known_until(ui.now)) + 1, axis.cell_of(runner.clock(ui.now)));
    strip.phrase().in_tone(Tone::Quiet)
}

fn details(ui: &UiState, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    let targets = ui.selected_targets();
    if ui.inspection.is_none() {
        canvas.lines(&mut area, movement::summary(robot));
        let width = usize::from(area.width).saturating_sub(2);
        let caveat = robot
            .fresh_warning()
            .or(robot.caveat())
            .map(|caveat| format!("{}: {caveat}", robot.id));
        let lines = caveat.iter().flat_map(|text| ui.wrap(Tone::Warning, text, width));
        canvas.lines(&mut area, lines.take(CAVEAT_ROWS).map(|line| line.indented(2)));
    }
    for budget in targets.open_objectives.values().take(2) {
        objectives::budget_rule(ui, canvas, &mut area, budget);
    }
    let is_busy = ui.inspection.is_some() || !targets.missions.is_empty();
    match (robot.live_work().next().or_else(|| robot.last_work()), ui.shown_mission()) {
        (Some((runner, Work::Call(call))), _) if !is_busy => {
            mission::draw_call(ui, canvas, area, runner, call);
        }
        (_, Some(run)) => mission::draw(ui, canvas, area, run),
        _ => {
            let listed = robot.record().into_iter().flat_map(|r| [&r.name, &r.kind, &r.transport]);
            let facts = listed.flatten().map(String::as_str).chain([&*robot.runner().name]);
            let facts = quiet(Vec::from_iter(facts).join(SEPARATOR));
            canvas.rule(&mut area, name(robot).in_tone(Tone::Strong), facts);
            canvas.line(&mut area, quiet("  No work on this robot yet."));
        }
    }
}
