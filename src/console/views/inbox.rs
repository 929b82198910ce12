//! The Inbox view: everything that needs a person, most urgent first, and who else is connected.

use crate::{
    console::{
        bindings::CopyKind,
        filter,
        list::CustomKey,
        navigate,
        prelude::*,
        widgets::{
            attention_line, heading, list_area, mission, robot_state, row_start, times,
            visible_rows,
        },
    },
    fleet::{Attention, Concern},
};

/// Opening the inbox loads this much history, to find what the last shift left open.
const LOOK_BACK_MS: Millis = 24 * 3_600_000;
const ROBOT_CELLS: usize = 39;
/// The list of an item's robots leaves this many rows for its newest mission.
const MISSION_ROWS: usize = 8;

pub struct InboxTab;

fn item<'a>(ui: &'a UiState, row: &Row) -> Option<&'a Attention> {
    let Row::Custom(key) = row else { return None };
    ui.alerts.find(&key.name)
}

impl View for InboxTab {
    fn info(&self) -> ViewInfo {
        ViewInfo {
            id: ViewId::INBOX,
            title: "Inbox",
            keys: &["6"],
            help: "Inbox: what is open, notes, and who else is here",
            when_empty: "Nothing needs attention.",
        }
    }

    fn refresh(&self, _: &mut UiState) -> bool {
        true
    }

    fn rows(&self, ui: &UiState, _limit: usize) -> (Vec<Row>, usize) {
        let row = |item: &Attention| {
            Row::Custom(CustomKey { kind: "item", name: item.key.as_str().into(), number: 0 })
        };
        let rows = Vec::from_iter(ui.alerts.items.iter().chain(&ui.alerts.others).map(row));
        (rows.clone(), rows.len())
    }

    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String> {
        let Attention { text, robots, runners, acknowledged_by, concern, .. } = item(ui, row)?;
        let state =
            acknowledged_by.as_ref().map_or("open".into(), |by| format!("acknowledged by {by}"));
        let runners = words::list(runners.iter().map(|(name, _)| name), usize::MAX);
        Some([text, &robots.join(" "), &runners, &state, concern.word()].join(" "))
    }

    fn targets(&self, ui: &UiState, row: &Row) -> Vec<Row> {
        match item(ui, row) {
            Some(item) if item.robots.len() > 1 => {
                item.robots.iter().cloned().map(Row::Robot).collect()
            }
            item => Vec::from_iter(item.and_then(|item| Row::of(item.subject.clone()))),
        }
    }

    fn open(&self, ui: &mut UiState) -> Option<()> {
        let item = item(ui, ui.list().selected()?)?.clone();
        match (item.concern, item.count, item.robots.len()) {
            (Concern::MissionFailed, 2.., _) => {
                navigate::drill(ui, ViewId::MISSIONS, &filter::term("cause", &item.cause))
            }
            (.., 2..) => {
                navigate::drill(ui, ViewId::FLEET, &filter::term("robot", &item.robots.join(",")))
            }
            _ => navigate::jump(ui, item.subject),
        }
        Some(())
    }

    fn open_hint(&self, ui: &UiState) -> Option<&'static str> {
        ui.list().selected().map(|_| "go there")
    }

    fn hints(&self, ui: &UiState) -> Vec<(UiAction, &'static str)> {
        let open = ui.list().selected().and_then(|row| item(ui, row)).filter(|it| it.is_alert());
        let answer = open.map(|item| match item.concern {
            Concern::Approval => (UiAction::Answer, "answer"),
            _ => (UiAction::Acknowledge, "acknowledge"),
        });
        answer.into_iter().chain([(UiAction::Note, "note")]).collect()
    }

    fn copy(&self, ui: &UiState, row: &Row, what: CopyKind) -> Option<String> {
        let item = item(ui, row)?;
        Some(if what == CopyKind::Id { item.robots.join(" ") } else { item.text.clone() })
    }

    fn wants_history(&self, _: &UiState, _: &RunnerView) -> bool {
        false
    }

    fn tally_from(&self, ui: &UiState) -> Option<Millis> {
        Some(ui.now.wall_ms - LOOK_BACK_MS)
    }

    fn draw_empty(&self, ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
        canvas.line(area, company(ui));
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        canvas.line(&mut area, company(ui));
        let mut list = list_area(ui, &mut area);
        let rows =
            visible_rows(ui, canvas, list).iter().filter_map(|row| Some((row, item(ui, row)?)));
        let width = usize::from(area.width).saturating_sub(10);
        canvas.line(&mut list, heading(&[("LAST", 4), ("WHAT", width)]));
        for (row, item) in Vec::from_iter(rows) {
            let age = item
                .wall_ms
                .map_or("now".into(), |at| words::age((ui.now.wall_ms - at).max(0) as u64));
            canvas.line(&mut list, row_start(ui, row, quiet(age), 4).then(attention_line(item)));
        }
        if let Some(item) = ui.list().selected().and_then(|row| item(ui, row)) {
            let inside = canvas.framed(area, false);
            details(ui, canvas, inside, item);
        } else {
            let down = ui.key(UiAction::Down);
            let text = format!("  The selected row has closed. {down} selects the first.");
            canvas.lines(&mut area, [Phrase::default(), quiet(text)]);
        }
    }
}

fn company(ui: &UiState) -> Phrase {
    let others = ui.live_fleet().other_consoles(ui.real_now);
    let company = match others.len() {
        _ if ui.event_store.is_file() => Phrase::default(),
        0 => quiet("No other console is connected."),
        _ => quiet("Also connected: ").plain(words::list(others.iter(), 8)),
    };
    let is_loading = ui.loading.values().any(|pages| *pages > 0);
    company
        .indented(2)
        .and(Tone::Warning, if is_loading { "  Older history is still loading." } else { "" })
}

fn details(ui: &UiState, canvas: &mut Canvas, mut area: Rect, item: &Attention) {
    let state =
        item.acknowledged_by.as_ref().map_or("open".into(), |by| format!("acknowledged by {by}"));
    let runners = words::list(item.runners.iter().map(|(name, _)| name), 3);
    canvas.rule(&mut area, strong(state), quiet(runners));
    let which = if item.count > 1 { "The last" } else { "This" };
    let facts = [
        Some((Tone::Normal, item.text.clone())),
        item.wall_ms.map(|at| (Tone::Quiet, format!("{which} was at {}.", times::brief(ui, at)))),
    ];
    let width = usize::from(area.width).saturating_sub(3);
    let lines = facts.into_iter().flatten().flat_map(|(tone, text)| ui.wrap(tone, &text, width));
    canvas.lines(&mut area, lines.map(|line| line.indented(2)));
    let run = match Row::of(item.subject.clone()) {
        Some(Row::Mission(key)) => ui.mission(&key),
        _ => ui.shown_mission().filter(|_| item.robots.len() <= 1),
    };
    if item.robots.len() > 1 {
        let spare = usize::from(area.height).saturating_sub(run.map_or(0, |_| MISSION_ROWS));
        draw_robots(ui, canvas, &mut area, &item.robots, spare.max(3) - 1);
    }
    if let Some(run) = run.filter(|_| area.height > 2) {
        mission::draw(ui, canvas, area, run);
    }
}

/// Lists what each robot is doing now, in as many columns as fit.
fn draw_robots(ui: &UiState, canvas: &mut Canvas, area: &mut Rect, ids: &[String], rows: usize) {
    let columns = (usize::from(area.width) / ROBOT_CELLS).max(1);
    let shown = &ids[..ids.len().min(rows * columns)];
    let count = (shown.len() < ids.len()).then(|| format!("{} of {}", shown.len(), ids.len()));
    canvas.rule(area, strong("these robots now"), quiet(count.unwrap_or_default()));
    let cell = |line: Phrase, id: &String| {
        let state = ui.fleet.robot(id, ui.now).map(|robot| robot_state(ui, &robot));
        line.column(plain(id), 10).column(state.unwrap_or_default(), ROBOT_CELLS - 13)
    };
    let lines = shown.chunks(columns).map(|ids| ids.iter().fold(Phrase::default().gap(2), cell));
    canvas.lines(area, lines);
}

/// How many rows [`draw_brief`] could fill.
pub fn rows_wanted(ui: &UiState) -> usize {
    ui.alerts.items.len().max(4) + 2
}

/// Draws the open items as a panel, for another view that has room to spare.
pub fn draw_brief(ui: &UiState, canvas: &mut Canvas, area: Rect) {
    let (mut inside, items) = (canvas.framed(area, false), &ui.alerts.items);
    let title = strong("inbox").quiet(format!("{SEPARATOR}{} open", items.len()));
    canvas.rule(&mut inside, title, quiet(ui.key(UiAction::Show(ViewId::INBOX))));
    canvas.lines(&mut inside, items.iter().map(|item| attention_line(item).indented(1)));
}
