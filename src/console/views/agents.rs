//! The Agents view: a list of agents' sessions, and beneath it the story of the selected one.

use std::cmp::Reverse;

use super::objectives;
use crate::{
    console::{
        filter,
        list::SessionKey,
        lookup::agent_budget,
        navigate,
        prelude::*,
        state::LOOK_AHEAD_ROWS,
        widgets::{
            Badge, WIDE, badge, call_badge,
            entry::{self, usage_words},
            heading, row_start, story, times, visible_rows,
        },
    },
    fleet::{CallOutcome, Conversation, ConversationEntry, Health},
    protocol::Usage,
};

/// The list takes at most a quarter of the rows, and the story takes the rest.
const LIST_SHARE: usize = 4;
const FIGURES: [(&str, usize); 4] = [("TURNS", 5), ("CALLS", 6), ("TOKENS", 7), ("COST", 8)];

pub struct AgentsTab;

impl View for AgentsTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::AGENTS,
            title: "Agents",
            keys: &["4"],
            help: "Agents: turns, tool calls, tokens and cost",
            when_empty: "No agent has been heard. `reins attach -- CMD` shows one here.",
        }
    }

    fn rows(&self, ui: &UiState, _limit: usize) -> (Vec<Row>, usize) {
        let all = ui.fleet.runners().flat_map(|r| r.record.sessions().map(move |s| (r, s)));
        let mut sessions: Vec<_> = all.collect();
        sessions.sort_by_key(|&(r, s)| Reverse((r.wall_time(s.started_at(), ui.now), &s.id)));
        let keys =
            sessions.iter().map(|(r, s)| SessionKey { runner: r.name.clone(), id: s.id.clone() });
        (keys.map(Row::Session).collect(), sessions.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Row::Session(key) = row else { return None };
        let agent = ui.session(key)?;
        let state = session_badge(ui, agent).text;
        let mut words = vec![&*key.id, &key.runner, &state];
        words.extend(agent.session.conversation().last_turn().map(|turn| &*turn.prompt));
        words.extend(agent.recent_calls().map(|call| &*call.tool));
        let failures = filter::recent_failures(ui, row);
        words.extend(failures.iter().map(String::as_str));
        Some(words.join(" "))
    }

    /// Goes from the session to its newest entry, then to the entry's details, then to its mission.
    fn open(&self, ui: &mut UiState) -> Option<()> {
        match ui.story_cursor().map(|at| at.line) {
            None => ui.read(ui.selected_session()?.entries().last()?.seq),
            Some(None) => ui.story_cursor.as_mut()?.line = Some(0),
            Some(Some(_)) => navigate::go_to_mission(ui),
        }
        Some(())
    }

    fn open_hint(&self, ui: &UiState) -> Option<&'static str> {
        let hint =
            ui.story_cursor().map_or(Some("read"), |at| at.line.is_none().then_some("details"));
        ui.selected_session().and(hint)
    }

    /// Inside a story, scrolls the open details, or else moves to another entry.
    fn step(&self, ui: &mut UiState, by: isize) -> Option<()> {
        if let Some(line) = ui.story_cursor()?.line {
            let last = entry::detail_lines(ui).len().saturating_sub(ui.detail_rows);
            ui.story_cursor.as_mut()?.line =
                Some(line.min(last).saturating_add_signed(by).min(last));
        } else {
            let (entries, index) = (ui.selected_session()?.entries(), ui.entry_index()?);
            ui.read(entries.get(index.saturating_add_signed(by)).or(entries.last())?.seq);
        }
        Some(())
    }

    fn wants_history(&self, ui: &UiState, runner: &RunnerView) -> bool {
        let Some(agent) = ui.selected_session() else { return ui.is_near_end_of_list() };
        let index = ui.entry_index().unwrap_or(agent.entries().len());
        // The total of a session's tokens and cost is right only when all of it is loaded.
        let has_totals = agent.session.conversation().usage != Usage::default();
        let wants_all = has_totals && !ui.settings.low_bandwidth;
        agent.runner.name == runner.name && (wants_all || index < LOOK_AHEAD_ROWS)
    }

    fn suggests_budget(&self, selected: &Targets) -> bool {
        selected.open_objectives.is_empty()
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        let is_cramped = ui.story_cursor().is_some() && area.width < WIDE;
        let most = if is_cramped { 1 } else { (usize::from(area.height) / LIST_SHARE).max(1) };
        sessions(ui, canvas, take_top(&mut area, ui.list().rows.len().min(most) + 1));
        let Some(agent) = ui.selected_session() else { return };
        let mut area = canvas.framed(area, ui.is_inside());
        if let Some(budget) = agent_budget(&ui.fleet, ui.now, agent.runner) {
            objectives::budget_rule(ui, canvas, &mut area, &budget);
        }
        let spent = match usage_words(agent.session.conversation().usage) {
            None => "no tokens reported".into(),
            Some(spent) if agent.is_partial() => format!("at least {spent}"),
            Some(spent) => spent,
        };
        let title = strong(&agent.session.id).clipped(usize::from(area.width / 3));
        canvas.rule(&mut area, title, quiet(spent));
        if area.width >= WIDE {
            let columns = entry::story_width(area.width).into();
            story::draw(ui, canvas, take_left(&mut area, columns), agent);
            let divider = quiet(format!(" {}", glyph::DIVIDER));
            canvas.lines(&mut take_left(&mut area, 2), std::iter::repeat(divider));
            entry::draw(ui, canvas, area, agent);
        } else {
            let height = usize::from(area.height);
            let rows = match ui.story_cursor().map(|at| at.line) {
                None => 0,
                Some(None) => height / 2,
                Some(Some(_)) => height.saturating_sub(2),
            };
            entry::draw(ui, canvas, take_bottom(&mut area, rows), agent);
            story::draw(ui, canvas, area, agent);
        }
    }
}

fn figures(agent: SessionRef) -> [Option<String>; FIGURES.len()] {
    let story = agent.session.conversation();
    let figures = [
        (story.turns > 0).then(|| story.turns.to_string()),
        Some(story.calls.to_string()),
        story.usage.tokens().map(words::tokens),
        story.usage.cost_millicents.map(words::cost),
    ];
    figures.map(|figure| Some(figure? + if agent.is_partial() { "+" } else { "" }))
}

fn sessions(ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
    let rows = visible_rows(ui, canvas, area).iter();
    let rows = rows.filter_map(|row| match row {
        Row::Session(key) => ui.session(key).map(|agent| (row, agent, figures(agent))),
        _ => None,
    });
    let rows: Vec<_> = rows.collect();
    // A column that no agent reports is left out, so that the names get its room.
    let is_reported = |place: &usize| rows.iter().any(|(.., figures)| figures[*place].is_some());
    let reported = Vec::from_iter((0..FIGURES.len()).filter(is_reported));
    let fixed: usize = reported.iter().map(|place| FIGURES[*place].1 + 1).sum();
    let last = |agent: &SessionRef| times::local(ui, agent.runner, agent.session.last_at());
    let when = times::column_width(ui, rows.iter().map(|(_, agent, _)| last(agent)));
    let flexible = usize::from(area.width).saturating_sub(fixed + when + 6);
    let (name, runner) = ((flexible * 3 / 10).min(38), (flexible / 5).min(16));
    let now = (flexible - name - runner).min(40);
    let mut columns = vec![("AGENT", name), ("RUNNER", runner), ("NOW", now)];
    columns.extend(reported.iter().map(|place| FIGURES[*place]).chain([("LAST", when)]));
    canvas.line(&mut area, heading(&columns));
    for (row, agent, figures) in &rows {
        let mut line = row_start(ui, row, plain(&agent.session.id), name)
            .column(quiet(&agent.runner.name), runner)
            .column(session_badge(ui, *agent).phrase(), now);
        for &place in &reported {
            let figure = figures[place].as_deref().unwrap_or("-");
            line = line.column(plain(figure), FIGURES[place].1);
        }
        canvas.line(&mut area, line.quiet(times::brief(ui, last(agent))));
    }
}

/// The most important fact about an agent's current state.
fn session_badge(ui: &UiState, agent: SessionRef) -> Badge {
    match agent.runner.health(ui.now) {
        Health::Exited => return badge(Tone::Quiet, glyph::UNKNOWN, "its runner exited"),
        Health::Stale { silent_ms } => {
            let text = format!("no data for {}", words::age(silent_ms));
            return badge(Tone::Warning, glyph::UNKNOWN, text);
        }
        _ => {}
    }
    let story = agent.session.conversation();
    let latest_state = latest_state(story);
    let is_busy =
        latest_state.glyph == glyph::RUNNING || story.status.as_deref() == Some("running");
    match agent.silence().filter(|_| is_busy) {
        Some(silence) => badge(Tone::Warning, glyph::UNKNOWN, silence),
        None => latest_state,
    }
}

fn latest_state(story: &Conversation) -> Badge {
    if let Some(call) = story.running_calls().next() {
        return badge(Tone::Active, glyph::RUNNING, &call.tool);
    }
    let last = story.entries().last().map(|entry| &entry.value);
    match (story.status.as_deref(), story.last_turn().map(|turn| turn.outcome), last) {
        (Some("waiting_input"), ..) => badge(Tone::Warning, glyph::PAUSED, "waiting for input"),
        (Some("completed"), ..) => badge(Tone::Normal, glyph::OK, "completed"),
        (Some(word @ ("failed" | "killed" | "terminated")), ..) => {
            badge(Tone::Alert, glyph::FAILED, word)
        }
        (.., Some(ConversationEntry::Error(error))) => badge(Tone::Alert, glyph::FAILED, error),
        (_, Some(CallOutcome::Running), _) => badge(Tone::Active, glyph::RUNNING, "in a turn"),
        (_, None, Some(ConversationEntry::Call(call))) if call.outcome() != CallOutcome::Ok => {
            let outcome = call_badge(call.outcome());
            Badge { text: format!("last call {}", outcome.text), ..outcome }
        }
        (Some(word), ..) => badge(Tone::Normal, glyph::WAITING, word),
        // If the agent reports no turns, there is no way to tell thinking from being idle.
        (_, None, _) => badge(Tone::Quiet, glyph::WAITING, "no call running"),
        _ => badge(Tone::Quiet, glyph::WAITING, "between turns"),
    }
}
