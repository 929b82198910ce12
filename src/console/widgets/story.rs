//! An agent's story: its turns, messages and tool calls in order, with a few lines for each.

use serde_json::Value;

use super::{
    badges::{Badge, call_badge, mission_badge},
    details::in_a_row,
    times,
};
use crate::{
    console::prelude::*,
    fleet::{AgentTurn, CallOutcome, ConversationEntry, Stamped, ToolCall},
    protocol::{Json, MissionStatus},
};

/// The width of the left margin, which holds the cursor and the time.
const MARGIN: usize = 11;
const TEXT_ROWS: usize = 3;
/// Arguments larger than this are not parsed, since the line shows only their beginning.
const MAX_PARSED_BYTES: usize = 8 << 10;

/// The left and right ends of a line.
type StoryLine = (Phrase, Phrase);

/// Draws the story. It scrolls to the newest entry, unless the operator has selected one.
pub fn draw(ui: &UiState, canvas: &mut Canvas, mut area: Rect, agent: SessionRef) {
    let (entries, cursor) = (agent.entries(), ui.entry_index());
    let Some(last) = entries.len().checked_sub(1) else {
        return canvas.line(&mut area, quiet("  It has said and done nothing yet."));
    };
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let lines = |index: usize| lines(ui, agent, &entries[index], width, cursor == Some(index));
    let first_to_show = |end: usize| {
        let mut rows = 0;
        let fitting = (0..=end).rev().take_while(|index| {
            rows += lines(*index).len();
            rows <= height
        });
        fitting.last().unwrap_or(end)
    };
    let mut first = first_to_show(last);
    if let Some(cursor) = cursor {
        let was_first = entries.partition_point(|entry| entry.seq < ui.story_top);
        first = first.min(was_first).max(first_to_show(cursor)).min(cursor);
    }
    canvas.layout.story_top = Some(entries[first].seq);
    let mut shown = Vec::from_iter((first..=last).flat_map(lines).take(height));
    if first == 0 && shown.len() < height && agent.is_partial() {
        let gap = Phrase::default().gap(MARGIN).quiet("earlier history is not loaded");
        shown.insert(0, (gap, Phrase::default()));
    }
    let is_current = agent.runner.is_heard(ui.now);
    for line in shown {
        let toned = |part: Phrase| if is_current { part } else { part.in_tone(Tone::Quiet) };
        canvas.ends(&mut area, toned(line.0), toned(line.1));
    }
}

fn lines(
    ui: &UiState,
    agent: SessionRef,
    entry: &Stamped<ConversationEntry>,
    width: usize,
    is_selected: bool,
) -> Vec<StoryLine> {
    let prose = |tone, text: &str| excerpt(ui, tone, text, width.saturating_sub(MARGIN + 3));
    let lines = match &entry.value {
        ConversationEntry::Turn(turn) => vec![turn_line(ui, agent, entry.at, turn)],
        ConversationEntry::Call(call) => call_lines(ui, agent, call),
        ConversationEntry::Text(text) => prose(Tone::Normal, text),
        ConversationEntry::Error(error) => {
            prose(Tone::Alert, &format!("{} error: {error}", glyph::FAILED))
        }
        ConversationEntry::Remark { kind, text } if kind.is_empty() => prose(Tone::Quiet, text),
        ConversationEntry::Remark { kind, text } => prose(Tone::Quiet, &format!("{kind}: {text}")),
    };
    let time = ui.time(times::local(ui, agent.runner, entry.at), "%T");
    let mut margin = Some(match is_selected {
        true => strong(format!("{} ", glyph::CURSOR)).and(Tone::Selected, time),
        false => Phrase::default().gap(2).quiet(time),
    });
    let with_margin = lines.into_iter().map(|(left, right): StoryLine| {
        let margin = Phrase::default().column(margin.take().unwrap_or_default(), MARGIN - 1);
        (margin.then(left), right.on_click(ClickTarget::Entry(entry.seq)))
    });
    with_margin.collect()
}

fn excerpt(ui: &UiState, tone: Tone, text: &str, width: usize) -> Vec<StoryLine> {
    // A character takes at most four bytes, so this many bytes are enough to fill the rows.
    let start = &text[..text.floor_char_boundary(4 * (TEXT_ROWS + 1) * width)];
    let mut lines = ui.wrap(tone, start.trim(), width);
    if lines.len() > TEXT_ROWS {
        lines.truncate(TEXT_ROWS);
        lines.last_mut().into_iter().for_each(|last| {
            *last = std::mem::take(last).quiet(glyph::MORE.to_string());
        });
    }
    lines.into_iter().map(|line| (line.indented(2), Phrase::default())).collect()
}

/// A running call counts as unknown once its runner has exited or its log has gone silent.
fn as_shown(agent: SessionRef, outcome: CallOutcome) -> CallOutcome {
    let is_unheard = || agent.runner.has_exited() || agent.silence().is_some();
    if outcome == CallOutcome::Running && is_unheard() { CallOutcome::Unknown } else { outcome }
}

/// A call that ran a mission succeeds in MCP's terms even when the mission was cancelled.
pub fn call_outcome(agent: SessionRef, call: &ToolCall) -> CallOutcome {
    match (call.outcome(), agent.mission_of(call).and_then(|(_, mission)| mission.ending())) {
        (CallOutcome::Ok | CallOutcome::Failed, Some(MissionStatus::Cancelled)) => {
            CallOutcome::Cancelled
        }
        (CallOutcome::Ok, Some(MissionStatus::Error)) => CallOutcome::Failed,
        (outcome, _) => outcome,
    }
}

pub fn outcome_badge(agent: SessionRef, outcome: CallOutcome) -> Badge {
    call_badge(as_shown(agent, outcome))
}

/// How long a turn or a call took, or how long it has run so far.
pub fn took(
    ui: &UiState,
    agent: SessionRef,
    outcome: CallOutcome,
    from: Millis,
    ms: Option<u64>,
) -> String {
    let so_far = || words::age((agent.runner.known_until(ui.now) - from).max(0) as u64);
    let running = (as_shown(agent, outcome) == CallOutcome::Running).then(so_far);
    ms.map(words::duration).or(running).unwrap_or_default()
}

fn turn_line(ui: &UiState, agent: SessionRef, at: Millis, turn: &AgentTurn) -> StoryLine {
    let badge = outcome_badge(agent, turn.outcome);
    let state = match badge.tone {
        Tone::Normal | Tone::Active => String::new(),
        _ => format!(" {}", badge.text),
    };
    let left = phrase(badge.tone, format!("{} ", badge.glyph))
        .and(Tone::Strong, "turn")
        .and(badge.tone, state)
        .and(Tone::Strong, format!(": {}", turn.prompt));
    let spent =
        [turn.usage.tokens().map(words::tokens), turn.usage.cost_millicents.map(words::cost)];
    let spent = Vec::from_iter(spent.into_iter().flatten()).join(SEPARATOR);
    let took = took(ui, agent, turn.outcome, at, turn.duration_ms);
    (left, quiet(format!(" {spent} {took:>6} ")))
}

fn call_lines(ui: &UiState, agent: SessionRef, call: &ToolCall) -> Vec<StoryLine> {
    let (outcome, run) = (call_outcome(agent, call), agent.mission_of(call));
    let badge = outcome_badge(agent, outcome);
    let mut left = Phrase::default()
        .gap(2)
        .and(badge.tone, format!("{} ", badge.glyph))
        .and(Tone::Strong, &call.tool)
        .gap(1);
    let reply = call.reply().map(str::trim).filter(|reply| !reply.is_empty());
    let mut problem = match outcome {
        CallOutcome::Failed => Some(format!("failed: {}", reply.unwrap_or("no cause given"))),
        CallOutcome::Cancelled if run.is_none() => {
            Some(format!("cancelled: {}", reply.unwrap_or_default()))
        }
        CallOutcome::Refused => Some(reply.unwrap_or("refused").into()),
        _ if badge.glyph == glyph::UNKNOWN => Some("no result was seen".into()),
        _ => None,
    };
    let mut problem_tone = badge.tone;
    match run {
        // Show the mission's own state, since a call can succeed although its mission failed.
        Some(run @ (_, mission)) => {
            let state = mission_badge(ui, run);
            left = left
                .plain(format!("{} {}", glyph::BECOMES, mission.title()))
                .quiet(SEPARATOR)
                .then(state.phrase());
            if state.glyph == glyph::RUNNING {
                let step = mission.current_step().index.saturating_add(1);
                left = left.plain(format!(" {step}/{}", mission.step_count()));
            }
            if let Some(failure) = mission.failure() {
                (problem, problem_tone) = (Some(failure), state.tone);
            }
        }
        None => {
            let args = match call.is_orphan() {
                true => "(its start was not seen)".into(),
                false => call.args.as_ref().map(summarize_args).unwrap_or_default(),
            };
            left = left.then(quiet(args).clipped(40));
            if let Some(reply) = reply.filter(|_| problem.is_none()) {
                left = left.plain(format!(" {} {reply}", glyph::BECOMES));
            }
        }
    }
    let round = call.round().map(|(_, round)| format!(" round {round}")).unwrap_or_default();
    let took = took(ui, agent, outcome, call.started_at(), call.duration_ms());
    let problem = problem.map(|text| Phrase::default().gap(4).and(problem_tone, text));
    let head = (left, quiet(format!("{round} {took:>6} ")));
    std::iter::once(head).chain(problem.map(|line| (line, Phrase::default()))).collect()
}

/// A call's arguments in one line. If they hold a mission, only its name is shown.
fn summarize_args(args: &Json) -> String {
    let value = if args.text().len() <= MAX_PARSED_BYTES { args.value() } else { Value::Null };
    match (value["mission"]["name"].as_str(), value.as_object()) {
        (Some(name), _) => name.into(),
        (_, Some(_)) => in_a_row(&value),
        _ => args.text().into(),
    }
}
