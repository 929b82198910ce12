//! The Objectives view: each objective's budget, and the rounds of the selected one.

use crate::{
    console::{
        filter, navigate,
        prelude::*,
        widgets::{
            budget_bar, heading, list_area, objective_badge, row_start, visible_rows, work_line,
        },
    },
    fleet::RoundView,
    protocol::Phase,
};

const TITLE_CELLS: usize = 40;
const BAR_CELLS: usize = 10;

pub struct ObjectivesTab;

impl View for ObjectivesTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::OBJECTIVES,
            title: "Objectives",
            keys: &["3"],
            help: "Objectives and budgets",
            when_empty: "No objectives: nothing limits how often an agent tries.",
        }
    }

    fn rows(&self, ui: &UiState, _limit: usize) -> (Vec<Row>, usize) {
        let mut ids = Vec::from_iter(ui.fleet.objective_ids());
        ids.sort_by_cached_key(|id| ui.fleet.objective(id, ui.now).map(|view| !view.is_open()));
        (ids.iter().map(|&id| Row::Objective(id.into())).collect(), ids.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Row::Objective(id) = row else { return None };
        let view = ui.fleet.objective(id, ui.now)?;
        let failures = filter::recent_failures(ui, row).join(" ");
        Some(
            [id, &view.record().objective, view.phase_words(), &view.runner().name, &failures]
                .join(" "),
        )
    }

    /// Lists the missions that were the objective's rounds.
    fn open(&self, ui: &mut UiState) -> Option<()> {
        let Row::Objective(id) = ui.list().selected()?.clone() else { return None };
        navigate::drill(ui, ViewId::MISSIONS, &id);
        Some(())
    }

    fn open_hint(&self, ui: &UiState) -> Option<&'static str> {
        ui.list().selected().map(|_| "rounds")
    }

    fn wants_history(&self, _: &UiState, _: &RunnerView) -> bool {
        false
    }

    fn suggests_budget(&self, _: &Targets) -> bool {
        true
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let mut list = list_area(ui, &mut area);
        let title = usize::from(area.width).saturating_sub(60).clamp(10, 60);
        let columns = [("OBJECTIVE", title), ("ROUNDS USED", 18), ("PHASE", 27), ("SPENT IN", 8)];
        let rows = visible_rows(ui, canvas, list);
        canvas.line(&mut list, heading(&columns));
        let view = |row: &Row| match row {
            Row::Objective(id) => ui.fleet.objective(id, ui.now),
            _ => None,
        };
        for row in rows {
            let Some(objective) = view(row) else { continue };
            let spent_in = objective.budget_lasts_ms().map(|ms| format!("~{}", words::age(ms)));
            let line = row_start(ui, row, plain(&objective.record().objective), title)
                .column(budget_bar(objective.record(), BAR_CELLS), 18)
                .column(objective_badge(ui, &objective).phrase(), 27)
                .plain(spent_in.unwrap_or_default());
            canvas.line(&mut list, line);
        }
        if let Some(objective) = ui.list().selected().and_then(view) {
            let inside = canvas.framed(area, false);
            details(ui, canvas, inside, &objective);
        }
    }
}

fn streak(objective: &ObjectiveView) -> Phrase {
    let repeated = objective.repeated_failure().filter(|(_, rounds)| *rounds > 1);
    let text = repeated.map(|(_, rounds)| format!("same error {}{rounds}", glyph::TIMES));
    phrase(Tone::Warning, text.unwrap_or_default())
}

/// Draws an objective's budget as one line, for use in other views.
pub fn budget_rule(ui: &UiState, canvas: &mut Canvas, area: &mut Rect, objective: &ObjectiveView) {
    let record = objective.record();
    let mut title = strong(&record.objective)
        .clipped(usize::from(area.width / 4))
        .gap(1)
        .then(budget_bar(record, BAR_CELLS))
        .quiet(" rounds");
    let badge = objective_badge(ui, objective);
    if record.phase != Phase::Active || badge.glyph == glyph::PENDING {
        title = title.quiet(SEPARATOR).then(badge.phrase());
    } else if let Some(ms) = objective.budget_lasts_ms() {
        title = title.quiet(format!("{SEPARATOR}spent in ~{}", words::age(ms)));
    }
    canvas.rule(area, title, streak(objective));
}

fn details(ui: &UiState, canvas: &mut Canvas, mut area: Rect, objective: &ObjectiveView) {
    let record = objective.record();
    let runners = Vec::from_iter(objective.runners().map(|runner| &*runner.name)).join(", ");
    let title =
        strong(&record.objective).clipped(TITLE_CELLS).quiet(format!("{SEPARATOR}{runners}"));
    canvas.rule(&mut area, title, streak(objective));
    let aside = |text: String| (Tone::Quiet, text);
    let facts = [
        (record.objective.len() > TITLE_CELLS).then(|| (Tone::Normal, record.objective.clone())),
        record.blocked_reason.as_ref().map(|block| (Tone::Alert, block.message.clone())),
        objective.updated().replaced_by.as_ref().map(|id| aside(format!("replaced by {id}"))),
        objective.round_ms().map(|ms| aside(format!("a round every {}", words::duration(ms)))),
        Some(aside(format!("id {}", record.id))),
    ];
    let width = usize::from(area.width).saturating_sub(2);
    let facts = facts.into_iter().flatten().flat_map(|(tone, text)| ui.wrap(tone, &text, width));
    canvas.lines(&mut area, facts.map(|line| line.indented(2)));
    let rounds = objective.rounds(area.height.into());
    if !rounds.is_empty() {
        let columns = [("ROUND", 5), ("STARTED", 8), ("WORK", 20), ("OUTCOME", 7)];
        canvas.line(&mut area, heading(&columns));
        canvas.lines(&mut area, rounds.iter().map(|round| round_line(ui, round)));
    }
}

fn round_line(ui: &UiState, round: &RoundView) -> Phrase {
    let turn = round.turn.map(|turn| format!("{SEPARATOR}turn {turn}"));
    Phrase::default()
        .gap(2)
        .column(plain(round.number.to_string()), 5)
        .then(work_line(ui, round.runner, round.work))
        .quiet(turn.unwrap_or_default())
}
