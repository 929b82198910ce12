//! Draws one mission as a waterfall chart of its steps with the inspector, or one direct call.

use super::{
    badges::{direct_call_badge, mission_badge, step_badge_in},
    bars::{Brush, Strip},
    details::{LABEL, TITLE_CELLS, WIDE, labelled, steps_width},
    inspector, picture, plan, times,
};
use crate::{
    console::{lookup::focus_step, prelude::*, timeline::Axis},
    fleet::{PlanStep, StepState, StepView, ToolCall},
};

/// A running mission's chart covers this long, and doubles whenever the mission outgrows it.
const MIN_WATERFALL_MS: u64 = 5_000;

pub fn draw(ui: &UiState, canvas: &mut Canvas, mut area: Rect, run: MissionRef) {
    let believed = run.0.as_shown(run.1);
    let run @ (runner, mission) = (run.0, &*believed);
    let title = strong(mission.title())
        .clipped(usize::from(area.width / 3))
        .quiet(SEPARATOR)
        .then(mission_badge(ui, run).phrase());
    let round = mission.start().and_then(|start| start.round).map(|it| format!("round {it}"));
    let id_and_runner = [&*mission.id, &runner.name].join(SEPARATOR);
    let origin = match area.width {
        ..WIDE => round.unwrap_or(runner.name.to_string()),
        _ => round.map(|it| it + SEPARATOR).unwrap_or_default() + &id_and_runner,
    };
    canvas.rule(&mut area, title, quiet(origin));
    // On a slow link, drawing the steps would take seconds each time the selection moved.
    if ui.settings.low_bandwidth && ui.inspection.is_none() {
        let hint = Phrase::default().gap(2).hint(ui.key(UiAction::Open), "shows its steps");
        return canvas.line(&mut area, hint);
    }
    if let Some(goal) = mission.definition().and_then(|plan| plan.goal()) {
        canvas.line(&mut area, quiet("  goal ").plain(goal));
    }
    if let Some(plan) = mission.as_plan() {
        canvas.lines(&mut area, plan::heading(runner, plan));
    }
    let step = ui.inspection.as_ref().map_or(focus_step(mission), |open| mission.step(open.step));
    if area.width >= WIDE {
        let columns = steps_width(area.width).into();
        waterfall(ui, canvas, take_left(&mut area, columns), run, step.index);
        let divider = quiet(format!(" {}", glyph::DIVIDER));
        canvas.lines(&mut take_left(&mut area, 2), std::iter::repeat(divider));
        canvas.line(&mut area, Phrase::default().gap(2).then(step_title(run, step)));
    } else {
        let rows = mission.step_count().min(usize::from(area.height / 2).max(1));
        waterfall(ui, canvas, take_top(&mut area, rows), run, step.index);
        canvas.rule(&mut area, step_title(run, step), Phrase::default());
    }
    picture::draw(
        ui,
        canvas,
        &mut area,
        runner,
        step.result().and_then(|it| it.picture.as_deref()),
    );
    let lines = inspector::lines(ui, run, step);
    let cursor = ui.inspection.as_ref().and_then(|open| open.line);
    let cursor = cursor.map(|line| line.min(lines.len().saturating_sub(1)));
    let top = ui.inspection.as_ref().map_or(0, |open| open.top);
    let shown = layout::window(top, cursor.or(Some(0)), lines.len(), area.height.into());
    canvas.layout.inspector_top = Some(shown.start);
    let cut_at = (shown.end < lines.len()).then(|| shown.end.saturating_sub(1));
    for (place, line) in lines.into_iter().enumerate().take(shown.end).skip(shown.start) {
        let line = match cursor == Some(place) {
            true => phrase(Tone::Selected, glyph::CURSOR.to_string()).gap(1).then(line.text),
            false => Phrase::default().gap(2).then(line.text),
        };
        let more = if cut_at == Some(place) { " more below" } else { "" };
        canvas.ends(&mut area, line, quiet(more).on_click(ClickTarget::Line(place)));
    }
}

fn step_title(run: MissionRef, step: StepView) -> Phrase {
    let badge = step_badge_in(run, step.state());
    strong(step.name()).clipped(TITLE_CELLS).quiet(SEPARATOR).and(badge.tone, badge.text)
}

fn waterfall(ui: &UiState, canvas: &mut Canvas, mut area: Rect, run: MissionRef, chosen: usize) {
    let (runner, mission) = run;
    let shown = layout::window(0, Some(chosen), mission.step_count(), area.height.into());
    let steps: Vec<_> = shown.map(|index| mission.step(index)).collect();
    let widest = |most: usize, text: &dyn Fn(&StepView) -> String| {
        let widths = steps.iter().map(|step| ui.width_of(&plain(text(step))));
        widths.max().unwrap_or(0).min(most)
    };
    // A plan's steps have sentences for names and no robot, so they need different columns.
    let is_plan = mission.as_plan().is_some();
    let capability =
        |step: &StepView| step.of_plan().map_or(step.capability().into(), PlanStep::summary);
    let robot = |step: &StepView| if is_plan { String::new() } else { step.robot().into() };
    let prose = usize::from(area.width) * 2 / 5;
    let name_width = widest(if is_plan { prose * 3 / 4 } else { 14 }, &|step| step.name().into());
    let capability_width = widest(if is_plan { prose } else { 18 }, &capability);
    let robot_width = widest(12, &robot);
    let text_width = name_width + capability_width + robot_width + 18;
    let cells = usize::from(area.width).saturating_sub(text_width);

    let until = runner.known_until(ui.now);
    let took_ms = (mission.ended_at().unwrap_or(until) - mission.started_at).max(1) as u64;
    let length_ms = match mission.is_live() {
        true => took_ms.div_ceil(MIN_WATERFALL_MS).next_power_of_two() * MIN_WATERFALL_MS,
        false => took_ms + 1,
    };
    let cell_ms = length_ms.div_ceil(cells.max(1) as u64) as Millis;
    let axis = Axis { start: mission.started_at, cell_ms, cells };
    let is_current = runner.is_heard(ui.now);

    for step in steps {
        let badge = step_badge_in(run, step.state());
        let is_chosen = step.index == chosen;
        let text = if badge.tone == Tone::Quiet { Tone::Quiet } else { Tone::Normal };
        let name = match &ui.inspection {
            Some(open) if is_chosen && open.line.is_none() => Tone::Selected,
            _ if is_chosen => Tone::Strong,
            _ => text,
        };
        let cursor = if is_chosen && ui.inspection.is_some() { glyph::CURSOR } else { ' ' };
        let took = step.duration_ms(until).map(|ms| match step.result() {
            Some(_) => words::duration(ms),
            None => words::age(ms),
        });
        let mut strip = Strip::new(cells, ui);
        let brush = Brush { axis, until, label: "", is_call: step.is_delegated() };
        step.spans().into_iter().for_each(|span| strip.paint(span, &brush));
        let is_flagged = step.notices().next().is_some() || !step.flags().is_empty();
        let warning = if is_flagged { glyph::WARNING } else { ' ' };
        let bar = match step.state() {
            StepState::Skipped => quiet(badge.text),
            _ => strip.phrase(),
        };
        let line = strong(format!("{cursor} "))
            .and(badge.tone, format!("{} ", badge.glyph))
            .column(phrase(name, step.name()), name_width + 1)
            .column(phrase(text, capability(&step)), capability_width + 1)
            .column(phrase(text, robot(&step)), robot_width)
            .and(text, format!("{:>6} ", took.unwrap_or_default()))
            .and(Tone::Warning, format!("{warning} "))
            .then(bar)
            .on_click(ClickTarget::Step(step.index));
        canvas.line(&mut area, if is_current { line } else { line.in_tone(Tone::Quiet) });
    }
}

pub fn draw_call(
    ui: &UiState,
    canvas: &mut Canvas,
    mut area: Rect,
    runner: &RunnerView,
    call: &ToolCall,
) {
    let title = strong(&call.tool).quiet(SEPARATOR);
    let origin = quiet(format!("the agent's direct call{SEPARATOR}{}", runner.name));
    canvas.rule(&mut area, title.then(direct_call_badge(ui, runner, call).phrase()), origin);
    picture::draw(ui, canvas, &mut area, runner, call.picture());
    let started = times::exact(ui, runner, call.started_at());
    let facts = [
        ("started", Some(&*started)),
        ("args", call.args.as_ref().map(|args| args.text())),
        ("reply", call.reply()),
    ];
    let width = usize::from(area.width).saturating_sub(LABEL + 3);
    for (label, text) in facts {
        let lines = text.map(|text| ui.wrap(Tone::Normal, text, width)).unwrap_or_default();
        let lines = labelled(label, lines);
        canvas.lines(&mut area, lines.map(|line| line.indented(2)));
    }
}
