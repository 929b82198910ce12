//! Draws spans of time as bars in a row of cells, and draws the bar of a budget.

use unicode_width::UnicodeWidthChar;

use crate::{
    console::{
        phrase::{Charset, sanitize},
        prelude::*,
        timeline::Axis,
    },
    fleet::{Span, SpanKind, StepState},
    protocol::Objective,
};

/// A label is cut to fit its bar, and is left out if fewer letters than this would fit.
const MIN_LABEL: usize = 4;

pub struct Strip {
    cells: Vec<(Tone, char)>,
    charset: Charset,
    has_thin_bars: bool,
}

/// How to paint the spans of one step or call.
pub struct Brush<'a> {
    /// The axis, on the clock of the runner that reported the spans.
    pub axis: Axis,
    /// The time at which to end a span that is still open.
    pub until: Millis,
    pub label: &'a str,
    pub is_call: bool,
}

impl Strip {
    pub fn new(cells: usize, ui: &UiState) -> Self {
        // On a slow link, a long thin line would be taken for a rule, and blanked.
        let (charset, has_thin_bars) = (ui.charset(), !ui.settings.low_bandwidth);
        Self { cells: vec![(Tone::Normal, ' '); cells], charset, has_thin_bars }
    }

    fn cells(&mut self, first: i64, last: i64) -> &mut [(Tone, char)] {
        let within = |cell: i64| cell.clamp(0, self.cells.len() as i64) as usize;
        let range = within(first)..within(last.saturating_add(1));
        self.cells.get_mut(range).unwrap_or_default()
    }

    /// Never paints over a failure, so it stays visible when other work shares its cell.
    pub fn fill(&mut self, first: i64, last: i64, paint: (Tone, char)) {
        let open = self.cells(first, last).iter_mut().filter(|(_, held)| *held != glyph::FAILED);
        open.for_each(|cell| *cell = paint);
    }

    pub fn paint(&mut self, span: Span, brush: &Brush) {
        let first = brush.axis.cell_of(span.from);
        // The cell in which a span ends is left to the span that follows it.
        let last = span.to.map_or(brush.axis.cell_of(brush.until), |to| brush.axis.cell_of(to) - 1);
        let state = match span.kind {
            SpanKind::Work(state) => state,
            SpanKind::Backoff => return self.fill(first, last, (Tone::Warning, glyph::BACKOFF)),
            SpanKind::Hold => {
                self.fill(first, last, (Tone::Warning, glyph::HOLD));
                return self.fill(first, first, (Tone::Warning, glyph::PAUSED));
            }
        };
        let last = last.max(first);
        let (tone, end) = match state {
            StepState::Running => (Tone::Active, None),
            StepState::Failed => (Tone::Alert, Some(glyph::FAILED)),
            StepState::Cancelled => (Tone::Warning, Some(glyph::CANCELLED)),
            StepState::Unknown => (Tone::Warning, Some(glyph::UNKNOWN)),
            _ => (Tone::Quiet, None),
        };
        let (start, body) = match brush.is_call {
            true => (glyph::SHORT_CALL, glyph::CALL),
            false if state == StepState::Ok && self.has_thin_bars => {
                (glyph::DONE_START, glyph::RULE)
            }
            false => (glyph::BAR_START, glyph::BAR),
        };
        self.fill(first, last, (tone, body));
        self.fill(first, first, (tone, start));
        self.label(first + 1, last - 1, brush.label);
        if let Some(end) = end {
            self.fill(last, last, (tone, end));
        }
    }

    fn label(&mut self, first: i64, last: i64, label: &str) {
        let label = self.charset.spell(&sanitize(label)).into_owned();
        let cells = self.cells(first, last);
        let letters = label.chars().take(cells.len() + 1);
        let letters: Vec<_> = letters.filter(|letter| letter.width() == Some(1)).collect();
        if cells.len() >= letters.len().min(MIN_LABEL) {
            let margin = usize::from(cells.len() > letters.len());
            let open = cells.iter_mut().skip(margin).zip(letters);
            open.filter(|(cell, _)| cell.1 != glyph::FAILED)
                .for_each(|(cell, letter)| cell.1 = letter);
        }
    }

    /// Shades the empty cells in a range for which there is no data.
    pub fn shade(&mut self, first: i64, last: i64) {
        let empty = self.cells(first, last).iter_mut().filter(|(_, held)| *held == ' ');
        empty.for_each(|cell| *cell = (Tone::Quiet, glyph::NO_DATA));
    }

    pub fn phrase(self) -> Phrase {
        self.cells.into_iter().collect()
    }
}

/// A bar such as `██████▁▁▁▁ 3/5`. It is full only if it is all spent, and empty only if
/// unused.
pub fn budget_bar(objective: &Objective, cells: usize) -> Phrase {
    let (used, budget) = (objective.rounds_started, objective.max_rounds);
    let spent = match used {
        _ if used >= budget => cells,
        0 => 0,
        _ => ((used * cells as u64 / budget) as usize).max(1),
    };
    let tone = match used {
        _ if used >= budget => Tone::Alert,
        _ if used * 5 >= budget * 4 => Tone::Warning,
        _ => Tone::Normal,
    };
    phrase(tone, glyph::SPENT.to_string().repeat(spent))
        .quiet(glyph::UNSPENT.to_string().repeat(cells.saturating_sub(spent)))
        .and(tone, format!(" {used}/{budget}"))
}
