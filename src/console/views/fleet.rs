//! One lane for each robot, on a shared time axis.

use ratatui::layout::Rect;

use super::{
    bars::{Brush, Strip},
    heading, list_area, log, mission, movement, objectives, row_start,
    status_style::{lane_words, work_line},
};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_bottom, take_left, wrapped},
        glyph::SEPARATOR,
        list::Row,
        targets::{self, Targets},
        theme::Tone,
        timeline::Axis,
    },
    fleet::{Health, RobotView, Work, words},
    protocol::Millis,
};

const CELLS_BETWEEN_TICKS: usize = 20;
/// With this many rows beneath the lanes, half of them show what happened lately.
const ROOM_FOR_PAST: u16 = 27;
const CAVEAT_ROWS: usize = 2;

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let mut lanes = list_area(app, &mut area);
    let rows = app.list().visible(usize::from(lanes.height).saturating_sub(1));
    let robots = rows.iter().filter_map(|row| match row {
        Row::Robot(id) => Some((row, app.fleet.robot(id, app.now)?)),
        _ => None,
    });
    let robots: Vec<_> = robots.collect();
    let width = usize::from(area.width);
    let longest = robots.iter().map(|(_, robot)| name(robot).width()).max().unwrap_or(0);
    let (name_width, now_width) = (longest.clamp(6, (width / 5).max(6)), (width / 3).min(40));
    let measures = movement::columns(robots.iter().map(|(_, robot)| robot), width);
    let measures_width: usize =
        measures.iter().filter(|(_, cells)| *cells > 0).map(|(_, cells)| cells + 1).sum();
    let axis = app
        .timeline
        .axis(width.saturating_sub(name_width + now_width + measures_width + 4), app.now);
    let when = if app.past.is_some() { "THEN" } else { "NOW" };
    let columns = heading(&[&[("ROBOT", name_width), (when, now_width)], &measures[..]].concat());
    canvas.line(&mut lanes, columns.then(ruler(app, axis)));
    for (row, robot) in &robots {
        let mut line = row_start(app, row, name(robot), name_width)
            .column(lane_words(app, robot).phrase(), now_width);
        if measures_width > 0 {
            let cells = movement::cells(robot)
                .into_iter()
                .zip(measures)
                .filter(|(_, (_, cells))| *cells > 0);
            line = cells.fold(line, |line, (cell, (_, cells))| line.column(cell, cells));
        }
        canvas.line(&mut lanes, line.then(lane(app, robot, axis)));
    }
    let Some(Row::Robot(id)) = app.list().selected() else { return };
    let Some(robot) = app.fleet.robot(id, app.now) else { return };
    if area.height >= ROOM_FOR_PAST && app.inspection.is_none() && !app.settings.low_bandwidth {
        let rows = usize::from(area.height / 2);
        past(app, canvas, take_bottom(&mut area, rows), &robot);
    }
    details(app, canvas, area, &robot);
}

fn past(app: &App, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    if area.width >= mission::WIDE {
        let columns = usize::from(area.width / 2);
        let mut left = take_left(&mut area, columns);
        take_left(&mut area, 1);
        canvas.rule(
            &mut left,
            phrase(Tone::Strong, "work on ").then(name(robot).in_tone(Tone::Strong)),
            Phrase::default(),
        );
        let recent = robot.recent_work(left.height.into()).into_iter();
        let lines = recent
            .map(|(runner, work)| Phrase::default().gap(2).then(work_line(app, runner, work)));
        canvas.lines(&mut left, lines);
    }
    log::draw_recent(app, canvas, area);
}

fn name(robot: &RobotView) -> Phrase {
    phrase(Tone::Normal, if robot.id.is_empty() { "(no robot)" } else { robot.id })
}

/// Each label ends at the cell that it names.
fn ruler(app: &App, axis: Axis) -> Phrase {
    let is_panned = app.timeline.is_panned() || app.past.is_some();
    let label = |ticks: usize| {
        let back_ms = (ticks * CELLS_BETWEEN_TICKS) as Millis * axis.cell_ms;
        let end = axis.window().end.min(app.now.mono_ms as Millis);
        let wall_ms = app.now.wall_ms - app.now.mono_ms as Millis + end - back_ms;
        match (is_panned, ticks) {
            (true, 0) => phrase(Tone::Warning, format!("PAST {}", app.time(wall_ms, "%T"))),
            (true, _) => phrase(Tone::Quiet, app.time(wall_ms, "%T")),
            (false, 0) => phrase(Tone::Quiet, "now"),
            (false, _) => phrase(Tone::Quiet, format!("-{}", words::age(back_ms as u64))),
        }
    };
    let mut ruler = Phrase::default();
    for ticks in (0..=axis.cells / CELLS_BETWEEN_TICKS).rev() {
        let (label, end) = (label(ticks), axis.cells - ticks * CELLS_BETWEEN_TICKS);
        if let Some(gap) = end.checked_sub(ruler.width() + label.width()) {
            ruler = ruler.gap(gap).then(label);
        }
    }
    ruler
}

fn lane(app: &App, robot: &RobotView, axis: Axis) -> Phrase {
    let mut strip = Strip::new(axis.cells);
    for (runner, work) in robot.during(axis.window()) {
        let (axis, until) =
            (axis.shifted(runner.heartbeat.clock_offset_ms), runner.known_until(app.now));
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
    if runner.health(app.now) == Health::Live {
        return strip.phrase();
    }
    strip.shade(axis.cell_of(runner.known_until(app.now)) + 1, axis.cell_of(runner.clock(app.now)));
    strip.phrase().in_tone(Tone::Quiet)
}

fn details(app: &App, canvas: &mut Canvas, mut area: Rect, robot: &RobotView) {
    let targets = Targets::selected(app);
    if app.inspection.is_none() {
        canvas.lines(&mut area, movement::summary(robot));
        let caveat = robot.caveat().map(|caveat| {
            wrapped(
                Tone::Warning,
                &format!("{}: {caveat}", robot.id),
                usize::from(area.width).saturating_sub(2),
            )
        });
        canvas.lines(
            &mut area,
            caveat
                .into_iter()
                .flatten()
                .take(CAVEAT_ROWS)
                .map(|line| Phrase::default().gap(2).then(line)),
        );
    }
    for budget in targets.budgets.values().take(2) {
        objectives::budget_rule(app, canvas, &mut area, budget);
    }
    let is_busy = app.inspection.is_some() || !targets.missions.is_empty();
    match (robot.live_work().next().or_else(|| robot.last_work()), targets::shown_mission(app)) {
        (Some((runner, Work::Call(call))), _) if !is_busy => {
            mission::draw_call(app, canvas, area, runner, call);
        }
        (_, Some(run)) => mission::draw(app, canvas, area, run),
        _ => {
            let listed = robot.record().into_iter().flat_map(|r| [&r.name, &r.kind, &r.transport]);
            let facts = listed.flatten().map(String::as_str).chain([&*robot.runner().name]);
            let facts = phrase(Tone::Quiet, Vec::from_iter(facts).join(SEPARATOR));
            canvas.rule(&mut area, name(robot).in_tone(Tone::Strong), facts);
            canvas.line(&mut area, phrase(Tone::Quiet, "  No work on this robot yet."));
        }
    }
}
