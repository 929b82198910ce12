//! The details of one entry in an agent's story, such as a tool call's arguments and result.

use serde_json::Value;

use super::{
    badges::mission_summary,
    details::{BORDERS, LABEL, WIDE, in_a_row, labelled},
    picture,
    story::{call_outcome, outcome_badge, took},
    times,
};
use crate::{
    console::prelude::*,
    fleet::{CallOutcome, ConversationEntry, Stamped, ToolCall},
    protocol::Usage,
};

const MAX_LINES: usize = 1_000;
/// A longer line is split before it is wrapped, because a phrase cuts off very long text.
const PIECE_BYTES: usize = 4 << 10;

/// The width of the story on a wide screen, where the details are beside it.
pub fn story_width(screen: u16) -> u16 {
    screen / 5 * 3
}

/// The entry to show: the selected one, or else the newest call, or else the newest entry.
fn shown<'a>(ui: &'a UiState, agent: SessionRef<'a>) -> Option<&'a Stamped<ConversationEntry>> {
    let newest_call = || agent.session.conversation().entry(agent.recent_calls().next()?.seq());
    ui.selected_entry().or_else(newest_call).or(agent.entries().last())
}

pub fn draw(ui: &UiState, canvas: &mut Canvas, mut area: Rect, agent: SessionRef) {
    let Some(entry) = shown(ui, agent).filter(|_| !area.is_empty()) else { return };
    let first = ui.story_cursor().and_then(|at| at.line);
    let tone = if first.is_some() { Tone::Selected } else { Tone::Strong };
    let with_outcome = |name: &str, outcome, ms| {
        phrase(tone, name)
            .quiet(SEPARATOR)
            .then(outcome_badge(agent, outcome).phrase())
            .quiet(format!(" {}", took(ui, agent, outcome, entry.at, ms)))
    };
    let title = match &entry.value {
        ConversationEntry::Turn(turn) => with_outcome("turn", turn.outcome, turn.duration_ms),
        ConversationEntry::Call(call) => {
            with_outcome(&call.tool, call_outcome(agent, call), call.duration_ms())
        }
        ConversationEntry::Text(_) => phrase(tone, "the agent said"),
        ConversationEntry::Error(_) => phrase(tone, "error"),
        ConversationEntry::Remark { kind, .. } => phrase(tone, kind),
    };
    let (lines, rows) = (detail_lines(ui), usize::from(area.height) - 1);
    canvas.layout.detail_rows = Some(rows);
    let first = first.unwrap_or(0).min(lines.len().saturating_sub(rows));
    let extent = format!("lines {}-{} of {}", first + 1, first + rows, lines.len());
    let extent = quiet(if lines.len() > rows { &extent } else { "" });
    canvas.rule(&mut area, title, extent);
    picture::draw(ui, canvas, &mut area, agent.runner, entry.call().and_then(ToolCall::picture));
    let lines = lines.into_iter().skip(first);
    canvas.lines(&mut area, lines.map(|line| line.indented(2)));
}

pub fn detail_lines(ui: &UiState) -> Vec<Phrase> {
    let Some((agent, entry)) = ui.selected_session().and_then(|t| Some((t, shown(ui, t)?))) else {
        return Vec::new();
    };
    let screen = ui.size.width.saturating_sub(BORDERS);
    let pane = if screen >= WIDE { screen - story_width(screen) - 2 } else { screen };
    let width = usize::from(pane).saturating_sub(3);
    let mut out = EntryLines { ui, lines: Vec::new(), width: width.saturating_sub(LABEL + 1) };
    match &entry.value {
        ConversationEntry::Text(text) | ConversationEntry::Remark { text, .. } => {
            return block(ui, Tone::Normal, text, width);
        }
        ConversationEntry::Error(error) => return block(ui, Tone::Alert, error, width),
        ConversationEntry::Turn(turn) => {
            out.add("prompt", Tone::Normal, Some(&turn.prompt));
            out.add("spent", Tone::Normal, usage_words(turn.usage));
            out.add("id", Tone::Quiet, turn.id.as_ref());
        }
        ConversationEntry::Call(call) => out.call(ui, agent, call),
    }
    let started = ui.time(times::local(ui, agent.runner, entry.at), "%F %T");
    out.add("started", Tone::Quiet, Some(started));
    out.lines
}

struct EntryLines<'a> {
    ui: &'a UiState,
    lines: Vec<Phrase>,
    /// The width of the text beside the labels.
    width: usize,
}

impl EntryLines<'_> {
    fn add(&mut self, label: &str, tone: Tone, text: Option<impl AsRef<str>>) {
        let lines = text.map(|text| block(self.ui, tone, text.as_ref(), self.width));
        self.lines.extend(labelled(label, lines.unwrap_or_default()));
    }

    fn call(&mut self, ui: &UiState, agent: SessionRef, call: &ToolCall) {
        if let Some(run) = agent.mission_of(call) {
            let way = Phrase::default().hint(ui.key(UiAction::Mission), "goes to");
            let lines = vec![mission_summary(ui, run), way.quiet(&run.1.id)];
            self.lines.extend(labelled("mission", lines));
        }
        let orphan = call.is_orphan().then_some("only its result was seen");
        self.add("orphan", Tone::Warning, orphan);
        let tone = match call.outcome() {
            CallOutcome::Failed => Tone::Alert,
            CallOutcome::Refused => Tone::Warning,
            _ => Tone::Normal,
        };
        let args = call.args.as_ref().map(|args| laid_out(args.text()));
        let reply = call.reply().map(laid_out);
        let mut parts = [("args", Tone::Normal, args), ("result", tone, reply)];
        // For a call that failed or was refused, the result comes before the arguments.
        if tone != Tone::Normal {
            parts.reverse();
        }
        parts.into_iter().for_each(|(label, tone, text)| self.add(label, tone, text));
        self.add("robot", Tone::Normal, call.robot());
        let round = call.round().map(|(objective, round)| format!("{round} of {objective}"));
        self.add("round", Tone::Quiet, round);
    }
}

/// Gives each field of a JSON object, and each object in a list, a line. Other text is unchanged.
fn laid_out(text: &str) -> String {
    fn lay_out(fields: &serde_json::Map<String, Value>, depth: usize, lines: &mut Vec<String>) {
        let indent = "  ".repeat(depth);
        for (name, value) in fields {
            match value {
                Value::Object(inner) if inner.values().any(|v| v.is_object() || v.is_array()) => {
                    lines.push(format!("{indent}{name}"));
                    lay_out(inner, depth + 1, lines);
                }
                Value::Array(items) if items.iter().any(Value::is_object) => {
                    lines.push(format!("{indent}{name}"));
                    lines.extend(items.iter().map(|item| format!("{indent}- {}", in_a_row(item))));
                }
                Value::String(text) if text.contains('\n') => {
                    lines.push(format!("{indent}{name}\n{text}"));
                }
                _ => lines.push(format!("{indent}{name} {value}")),
            }
        }
    }
    let mut lines = Vec::new();
    lay_out(&serde_json::from_str(text).unwrap_or_default(), 0, &mut lines);
    if lines.is_empty() { text.into() } else { lines.join("\n") }
}

/// Wraps text, keeping its own line breaks and indentation.
fn block(ui: &UiState, tone: Tone, text: &str, width: usize) -> Vec<Phrase> {
    let pieces = text.lines().flat_map(|line| {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let (piece, more) = rest.map(|r| r.split_at(r.floor_char_boundary(PIECE_BYTES)))?;
            rest = Some(more).filter(|more| !more.is_empty());
            Some(piece)
        })
    });
    let mut all = pieces.flat_map(|piece| {
        let (text, indent) = (piece.trim_start(), piece.len() - piece.trim_start().len());
        let (indent, hang) = (indent.min(width / 2), if text.starts_with("- ") { 2 } else { 0 });
        let lines = ui.wrap(tone, text, width.saturating_sub(indent + hang)).into_iter();
        let margins = std::iter::once(indent).chain(std::iter::repeat(indent + hang));
        margins.zip(lines).map(|(margin, line)| line.indented(margin))
    });
    let mut lines = Vec::from_iter(all.by_ref().take(MAX_LINES));
    lines.extend(all.next().map(|_| quiet(format!("{} the rest is cut", glyph::MORE))));
    lines
}

/// Formats usage as `12.4k in · 416 out · $0.0431`, or returns `None` if none was reported.
pub fn usage_words(usage: Usage) -> Option<String> {
    let tokens = |count: Option<i64>, way| count.map(|n| format!("{} {way}", words::tokens(n)));
    let figures = [
        tokens(usage.input_tokens, "in"),
        tokens(usage.output_tokens, "out"),
        usage.cost_millicents.map(words::cost),
    ];
    Some(Vec::from_iter(figures.into_iter().flatten()).join(SEPARATOR)).filter(|s| !s.is_empty())
}
