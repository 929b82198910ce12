//! Agents' sessions, and beneath them the selected one's story.

use ratatui::layout::Rect;

use super::{
    entry, heading,
    mission::WIDE,
    objectives, row_start,
    status_style::{Look, call_look, look},
    story, times,
};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, phrase, take_bottom, take_left, take_top},
        glyph::{self, SEPARATOR},
        list::Row,
        reading::Talk,
        targets::agent_budget,
        theme::Tone,
    },
    fleet::{CallOutcome, Conversation, ConversationEntry, Health, words},
    protocol::Usage,
};

/// The list keeps one row in this many, and the story has the rest.
const LIST_SHARE: usize = 4;
/// Each heading, and its width.
const FIGURES: [(&str, usize); 4] = [("TURNS", 5), ("CALLS", 6), ("TOKENS", 7), ("COST", 8)];

pub fn draw(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let most = if app.reading().is_some() && area.width < WIDE {
        1
    } else {
        (usize::from(area.height) / LIST_SHARE).max(1)
    };
    sessions(app, canvas, take_top(&mut area, app.list().rows.len().min(most) + 1));
    let Some(talk) = app.selected_talk() else { return };
    if let Some(budget) = agent_budget(app, talk.runner) {
        objectives::budget_rule(app, canvas, &mut area, &budget);
    }
    let spent = match usage_words(talk.session.conversation().usage) {
        None => "no tokens reported".into(),
        Some(spent) if is_partial(talk) => format!("at least {spent}"),
        Some(spent) => spent,
    };
    let title = phrase(Tone::Strong, &talk.session.id).clipped(usize::from(area.width / 3));
    canvas.rule(&mut area, title, phrase(Tone::Quiet, spent));
    if area.width >= WIDE {
        let columns = entry::story_width(area.width).into();
        story::draw(app, canvas, take_left(&mut area, columns), talk);
        let divider = phrase(Tone::Quiet, format!(" {}", glyph::DIVIDER));
        canvas.lines(&mut take_left(&mut area, 2), std::iter::repeat(divider));
        entry::draw(app, canvas, area, talk);
    } else {
        let height = usize::from(area.height);
        let rows = match app.reading().map(|reading| reading.line) {
            None => 0,
            Some(None) => height / 2,
            Some(Some(_)) => height.saturating_sub(2),
        };
        entry::draw(app, canvas, take_bottom(&mut area, rows), talk);
        story::draw(app, canvas, area, talk);
    }
}

/// Its runner has history that is not here, which may hold more of it.
pub fn is_partial(talk: Talk) -> bool {
    talk.runner.known_from().is_some()
}

fn figures(talk: Talk) -> [Option<String>; FIGURES.len()] {
    let story = talk.session.conversation();
    let figures = [
        (story.turns > 0).then(|| story.turns.to_string()),
        Some(story.calls.to_string()),
        story.usage.tokens().map(words::tokens),
        story.usage.cost_millicents.map(words::cost),
    ];
    figures.map(|figure| Some(figure? + if is_partial(talk) { "+" } else { "" }))
}

fn sessions(app: &App, canvas: &mut Canvas, mut area: Rect) {
    let rows = app.list().visible(usize::from(area.height).saturating_sub(1)).iter();
    let rows = rows.filter_map(|row| match row {
        Row::Session(key) => app.talk(key).map(|talk| (row, talk, figures(talk))),
        _ => None,
    });
    let rows: Vec<_> = rows.collect();
    // A figure that no agent reports leaves its room to the names.
    let is_reported = |place: &usize| rows.iter().any(|(.., figures)| figures[*place].is_some());
    let reported = Vec::from_iter((0..FIGURES.len()).filter(is_reported));
    let fixed: usize = reported.iter().map(|place| FIGURES[*place].1 + 1).sum();
    let last = |talk: &Talk| times::local(app, talk.runner, talk.session.last_at());
    let when = times::column_width(app, rows.iter().map(|(_, talk, _)| last(talk)));
    let flexible = usize::from(area.width).saturating_sub(fixed + when + 6);
    let (name, runner) = ((flexible * 3 / 10).min(38), (flexible / 5).min(16));
    let now = (flexible - name - runner).min(40);
    let mut columns = vec![("AGENT", name), ("RUNNER", runner), ("NOW", now)];
    columns.extend(reported.iter().map(|place| FIGURES[*place]).chain([("LAST", when)]));
    canvas.line(&mut area, heading(&columns));
    for (row, talk, figures) in &rows {
        let mut line = row_start(app, row, phrase(Tone::Normal, &talk.session.id), name)
            .column(phrase(Tone::Quiet, &talk.runner.name), runner)
            .column(session_look(app, *talk).phrase(), now);
        for &place in &reported {
            let figure = figures[place].as_deref().unwrap_or("-");
            line = line.column(phrase(Tone::Normal, figure), FIGURES[place].1);
        }
        canvas.line(&mut area, line.and(Tone::Quiet, times::brief(app, last(talk))));
    }
}

/// Such as `12.4k in · 416 out · $0.0431`. `None` if nothing was reported.
pub fn usage_words(usage: Usage) -> Option<String> {
    let tokens = |count: Option<i64>, way| count.map(|n| format!("{} {way}", words::tokens(n)));
    let figures = [
        tokens(usage.input_tokens, "in"),
        tokens(usage.output_tokens, "out"),
        usage.cost_millicents.map(words::cost),
    ];
    Some(Vec::from_iter(figures.into_iter().flatten()).join(SEPARATOR)).filter(|s| !s.is_empty())
}

/// The one thing to know about an agent now.
pub fn session_look(app: &App, talk: Talk) -> Look {
    match talk.runner.health(app.now) {
        Health::Exited => return look(Tone::Quiet, glyph::UNKNOWN, "its runner exited"),
        Health::Stale { silent_ms } => {
            let text = format!("no data for {}", words::age(silent_ms));
            return look(Tone::Warning, glyph::UNKNOWN, text);
        }
        _ => {}
    }
    let story = talk.session.conversation();
    let last_told = last_told(story);
    let is_busy = last_told.glyph == glyph::RUNNING || story.status.as_deref() == Some("running");
    match talk.silence().filter(|_| is_busy) {
        Some(silence) => look(Tone::Warning, glyph::UNKNOWN, silence),
        None => last_told,
    }
}

fn last_told(story: &Conversation) -> Look {
    if let Some(call) = story.running_calls().next() {
        return look(Tone::Active, glyph::RUNNING, &call.tool);
    }
    let last = story.entries().last().map(|entry| &entry.value);
    match (story.status.as_deref(), story.last_turn().map(|turn| turn.outcome), last) {
        (Some("waiting_input"), ..) => look(Tone::Warning, glyph::PAUSED, "waiting for input"),
        (Some("completed"), ..) => look(Tone::Normal, glyph::OK, "completed"),
        (Some(word @ ("failed" | "killed" | "terminated")), ..) => {
            look(Tone::Alert, glyph::FAILED, word)
        }
        (.., Some(ConversationEntry::Error(error))) => look(Tone::Alert, glyph::FAILED, error),
        (_, Some(CallOutcome::Running), _) => look(Tone::Active, glyph::RUNNING, "in a turn"),
        (_, None, Some(ConversationEntry::Call(call))) if call.outcome() != CallOutcome::Ok => {
            let outcome = call_look(call.outcome());
            Look { text: format!("last call {}", outcome.text), ..outcome }
        }
        (Some(word), ..) => look(Tone::Normal, glyph::WAITING, word),
        // Without turns, nothing tells thinking from resting.
        (_, None, _) => look(Tone::Quiet, glyph::WAITING, "no call running"),
        _ => look(Tone::Quiet, glyph::WAITING, "between turns"),
    }
}
