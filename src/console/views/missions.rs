//! The list of missions: unfinished ones first, then the newest.

use ratatui::layout::Rect;

use super::{heading, list_area, mission, row_start, status_style::mission_look, times};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, phrase},
        glyph,
        list::Row,
        targets::{Run, shown_mission},
        theme::Tone,
    },
    fleet::{StepState, WorkStatus, words},
};

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let mut list = list_area(app, &mut area);
    let width = usize::from(area.width);
    // A narrow screen leaves these to the inspector.
    let (id, runner_width) = if width >= 120 { (24, 14) } else { (0, 0) };
    let has_goals = app.fleet.runners().any(|runner| runner.record.has_goals());
    let part_of = if has_goals { ("GOAL/ROUND", 10) } else { ("ROUND", 5) };
    let rows = app.list().visible(usize::from(list.height).saturating_sub(1)).iter();
    let rows = Vec::from_iter(rows.filter_map(|row| match row {
        Row::Mission(key) => Some((row, app.mission(key)?)),
        _ => None,
    }));
    let started = |(runner, run): Run| times::local(app, runner, run.started_at);
    let when = times::column_width(app, rows.iter().map(|(_, run)| started(*run)));
    let fixed = 15 + when + part_of.1 + id + runner_width + if id > 0 { 2 } else { 0 };
    let flexible = width.saturating_sub(fixed);
    let (title, robots) = ((flexible * 3 / 10).min(40), (flexible / 6).min(20));
    let state = flexible - title - robots;
    let columns = [
        ("MISSION", title),
        ("STATE", state),
        ("ROBOTS", robots),
        part_of,
        ("STARTED", when),
        ("TOOK", 7),
        ("RUNNER", runner_width),
        ("ID", id),
    ];
    canvas.line(&mut list, heading(&columns));
    for (row, (runner, run)) in rows {
        let mut look = mission_look(app, (runner, run)).phrase();
        if runner.status(run) == WorkStatus::Running {
            let step = run.current_step();
            let progress = format!("{}/{}", step.index.saturating_add(1), run.step_count());
            // A log may tell of a step only once it has ended.
            let place = match step.state() {
                StepState::Waiting => String::new(),
                StepState::Running => format!(" {progress} {}", step.name()),
                _ => format!(" after {progress} {}", step.name()),
            };
            look = look.and(Tone::Normal, place);
        } else if let Some(failure) = run.failure() {
            look = look.and(Tone::Normal, format!(" {failure}"));
        }
        let round = run.start().and_then(|start| match (start.round, &start.rerun_of) {
            (Some(round), _) => Some(round.to_string()),
            (None, original) => original.as_ref().map(|_| "rerun".into()),
        });
        let goal = run.as_plan().map(|plan| plan.goal_id().unwrap_or("plan").into());
        if run.as_plan().is_some_and(|plan| !plan.flags().is_empty()) {
            look = phrase(Tone::Warning, format!("{} ", glyph::WARNING)).then(look);
        }
        let took = match run.ended_at() {
            _ if runner.status(run) == WorkStatus::Unknown => glyph::UNKNOWN.into(),
            Some(ended_at) => words::duration(ended_at.abs_diff(run.started_at)),
            None => words::age((runner.known_until(app.now) - run.started_at).max(0) as u64),
        };
        let mut line = row_start(app, row, phrase(Tone::Normal, run.title()), title)
            .column(look, state)
            .column(phrase(Tone::Normal, Vec::from_iter(run.robots()).join(",")), robots)
            .column(phrase(Tone::Normal, round.or(goal).unwrap_or_default()), part_of.1)
            .column(phrase(Tone::Quiet, times::brief(app, started((runner, run)))), when)
            .column(phrase(Tone::Quiet, took), 7);
        if id > 0 {
            line = line.column(phrase(Tone::Quiet, &runner.name), runner_width);
            line = line.column(phrase(Tone::Quiet, &run.id), id);
        }
        canvas.line(&mut list, line);
    }
    if let Some(run) = shown_mission(app) {
        mission::draw(app, canvas, area, run);
    }
}
