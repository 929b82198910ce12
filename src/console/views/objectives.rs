//! Objectives, their budgets and their rounds.

use ratatui::layout::Rect;

use super::{
    bars::budget_bar,
    heading, list_area, row_start,
    status_style::{objective_look, work_line},
};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, wrapped},
        glyph::{self, SEPARATOR},
        list::Row,
        theme::Tone,
    },
    fleet::{ObjectiveView, RoundView, words},
    protocol::Phase,
};

const BAR_CELLS: usize = 10;

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let mut list = list_area(app, &mut area);
    let title = usize::from(area.width).saturating_sub(60).clamp(10, 60);
    let columns = [("OBJECTIVE", title), ("BUDGET", 18), ("PHASE", 27), ("SPENT IN", 8)];
    canvas.line(&mut list, heading(&columns));
    let view = |row: &Row| match row {
        Row::Objective(id) => app.fleet.objective(id, app.now),
        _ => None,
    };
    for row in app.list().visible(list.height.into()) {
        let Some(objective) = view(row) else { continue };
        let cap_in = objective.budget_lasts_ms().map(|ms| format!("~{}", words::age(ms)));
        let line = row_start(app, row, phrase(Tone::Normal, &objective.record().objective), title)
            .column(budget_bar(objective.record(), BAR_CELLS), 18)
            .column(objective_look(app, &objective).phrase(), 27)
            .and(Tone::Normal, cap_in.unwrap_or_default());
        canvas.line(&mut list, line);
    }
    if let Some(objective) = app.list().selected().and_then(view) {
        details(app, canvas, area, &objective);
    }
}

fn streak(objective: &ObjectiveView) -> Phrase {
    let repeated = objective.repeated_failure().filter(|(_, rounds)| *rounds > 1);
    let text = repeated.map(|(_, rounds)| format!("same error {}{rounds}", glyph::TIMES));
    phrase(Tone::Warning, text.unwrap_or_default())
}

/// A budget in one line, for other views.
pub fn budget_rule(app: &App, canvas: &mut Canvas, area: &mut Rect, objective: &ObjectiveView) {
    let record = objective.record();
    let mut title = phrase(Tone::Strong, &record.objective)
        .clipped(usize::from(area.width / 4))
        .gap(1)
        .then(budget_bar(record, BAR_CELLS));
    let look = objective_look(app, objective);
    if record.phase != Phase::Active || look.glyph == glyph::PENDING {
        title = title.and(Tone::Quiet, SEPARATOR).then(look.phrase());
    } else if let Some(ms) = objective.budget_lasts_ms() {
        title = title.and(Tone::Quiet, format!("{SEPARATOR}spent in ~{}", words::age(ms)));
    }
    canvas.rule(area, title, streak(objective));
}

fn details(app: &App, canvas: &mut Canvas, mut area: Rect, objective: &ObjectiveView) {
    let record = objective.record();
    let runners = Vec::from_iter(objective.runners().map(|runner| &*runner.name)).join(", ");
    let title = phrase(Tone::Strong, &record.id).and(Tone::Quiet, format!("{SEPARATOR}{runners}"));
    canvas.rule(&mut area, title, streak(objective));
    let facts = [
        Some((Tone::Normal, record.objective.clone())),
        record.blocked_reason.as_ref().map(|block| (Tone::Alert, block.message.clone())),
        objective
            .updated()
            .replaced_by
            .as_ref()
            .map(|id| (Tone::Quiet, format!("replaced by {id}"))),
        objective
            .round_ms()
            .map(|ms| (Tone::Quiet, format!("a round every {}", words::duration(ms)))),
        record.last_turn.as_ref().map(|turn| (Tone::Quiet, format!("last turn {}", turn.turn_id))),
    ];
    let width = usize::from(area.width).saturating_sub(2);
    let facts = facts.into_iter().flatten().flat_map(|(tone, text)| wrapped(tone, &text, width));
    canvas.lines(&mut area, facts.map(|line| Phrase::default().gap(2).then(line)));
    let rounds = objective.rounds(area.height.into());
    if !rounds.is_empty() {
        canvas.line(
            &mut area,
            heading(&[("ROUND", 5), ("STARTED", 8), ("WORK", 20), ("OUTCOME", 7)]),
        );
        canvas.lines(&mut area, rounds.iter().map(|round| round_line(app, round)));
    }
}

fn round_line(app: &App, round: &RoundView) -> Phrase {
    let turn = round.turn.map(|turn| format!("{SEPARATOR}turn {turn}"));
    Phrase::default()
        .gap(2)
        .column(phrase(Tone::Normal, round.number.to_string()), 5)
        .then(work_line(app, round.runner, round.work))
        .and(Tone::Quiet, turn.unwrap_or_default())
}
