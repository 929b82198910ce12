//! The top two lines: runners, attention and the time; then the views.

use ratatui::layout::Rect;

use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_left, take_top},
        glyph,
        keymap::{Act, View},
        mouse::Spot,
        theme::Tone,
    },
    fleet::{Health, RunnerView, words},
    protocol::rpc::Role,
};

/// A round trip is shown to the nearest of these, and not at all when it rounds to none, so that
/// an idle screen stays still.
const ROUND_TRIP_STEP_MS: u64 = 50;

/// A stop that is not working takes a line across the top of every view, and cannot be acknowledged away.
pub fn draw_alarm(app: &App, canvas: &mut Canvas, area: &mut Rect) {
    let alerts = app.past.as_ref().map_or(&app.alerts, |past| &past.live_alerts);
    let [first, others @ ..] = &alerts.alarms[..] else { return };
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more ", others.len()) };
    let (width, more) = (usize::from(area.width), phrase(Tone::Alarm, more));
    let line = phrase(Tone::Alarm, format!(" {} {first}", glyph::WARNING))
        .clipped(width.saturating_sub(more.width()));
    let fill = width.saturating_sub(line.width() + more.width());
    canvas.line(area, line.and(Tone::Alarm, " ".repeat(fill)).then(more));
}

pub fn draw(app: &App, canvas: &mut Canvas, area: &mut Rect) {
    // This line is of the present, whatever time the rest of the screen shows.
    let alerts = app.past.as_ref().map_or(&app.alerts, |past| &past.live_alerts);
    let attention = match alerts.items.len() {
        0 => String::new(),
        1 => "1 needs attention  ".into(),
        count => format!("{count} need attention  "),
    };
    let right = phrase(Tone::Warning, attention).and(
        Tone::Quiet,
        if app.event_store.is_file() {
            String::new()
        } else {
            app.time(app.real_now.wall_ms, "%R ")
        },
    );
    let room = usize::from(area.width).saturating_sub(right.width() + 1);
    canvas.ends(area, runners(app, room), right);

    let tabs = View::ALL.into_iter().fold(Phrase::default(), |tabs, view| {
        let tone = if view == app.view { Tone::Selected } else { Tone::Quiet };
        let tab = phrase(tone, format!(" {} {} ", app.key(Act::Show(view)), view.title()));
        let mut row = take_top(&mut area.clone(), 1);
        take_left(&mut row, tabs.width());
        canvas.spots.push((take_left(&mut row, tab.width()), Spot::Tab(view)));
        tabs.then(tab)
    });
    let list = app.list();
    let mut state = Phrase::default();
    if !list.filter.is_empty() {
        state = phrase(Tone::Warning, format!("/{}", list.filter)).clipped(20).gap(2);
    }
    if !list.marks.is_empty() {
        state = state.and(Tone::Warning, format!("{} marked  ", list.marks.len()));
    }
    if let Some(cursor) = list.cursor() {
        state = state.and(Tone::Quiet, format!("{}/{} ", cursor + 1, list.total));
    }
    canvas.ends(area, tabs, state);
}

/// Those in trouble come first, so they are the last to be left out.
fn runners(app: &App, room: usize) -> Phrase {
    if app.event_store.is_file() {
        let names = Vec::from_iter(app.fleet.runners().map(|runner| &*runner.name)).join(", ");
        return phrase(Tone::Strong, " reins")
            .and(Tone::Quiet, format!("  a recording of {names}"));
    }
    let mut chips = Vec::from_iter(app.live_fleet().runners().map(|runner| chip(app, runner)));
    chips.sort_by_key(|(rank, _)| *rank);
    let mut line = phrase(Tone::Strong, if app.past.is_some() { " now:" } else { " reins" });
    let count = chips.len();
    for (place, (_, chip)) in chips.into_iter().enumerate() {
        let chip = chip();
        let reserve = if place + 1 < count { 6 } else { 0 };
        if place > 0 && line.width() + chip.width() + 2 + reserve > room {
            return line.and(Tone::Quiet, format!("  +{}", count - place));
        }
        line = line.gap(2).then(chip);
    }
    line
}

/// Its rank, and how to word it: of a large fleet's, few are shown.
fn chip(app: &App, runner: &RunnerView) -> (u8, impl FnOnce() -> Phrase) {
    let (rank, tone, glyph, state) = match runner.health(app.real_now) {
        Health::Exited if runner.cursor.is_none() => {
            (4, Tone::Quiet, glyph::FAILED, " not running".into())
        }
        Health::Exited => (4, Tone::Quiet, glyph::FAILED, " exited".into()),
        Health::Stale { silent_ms } => {
            (1, Tone::Alert, glyph::FAILED, format!(" stale {}", words::age(silent_ms)))
        }
        Health::Connecting if runner.outage.is_some() => {
            (1, Tone::Alert, glyph::FAILED, " not reached".into())
        }
        Health::Connecting => (2, Tone::Quiet, glyph::PENDING, " connecting".into()),
        _ if runner.is_unsupervised() => (0, Tone::Alarm, glyph::WARNING, " NOT SUPERVISED".into()),
        Health::Behind { by_ms } => {
            (2, Tone::Warning, glyph::WARNING, format!(" {} behind", words::age(by_ms)))
        }
        Health::Live => {
            let steps =
                (runner.heartbeat.round_trip_ms + ROUND_TRIP_STEP_MS / 2) / ROUND_TRIP_STEP_MS;
            let delay = (steps > 0).then(|| format!(" {}ms", steps * ROUND_TRIP_STEP_MS));
            (3, Tone::Normal, glyph::LIVE, delay.unwrap_or_default())
        }
    };
    let only_watches = (runner.session.as_ref())
        .is_some_and(|session| session.role == Role::Watch || session.methods.is_empty());
    let role = if only_watches { " (watch)" } else { "" };
    let caveat = runner.caveat().map(|caveat| format!(" {} {caveat}", glyph::WARNING));
    (if caveat.is_some() { rank.min(2) } else { rank }, move || {
        phrase(tone, format!("{glyph} {}{state}{role}", runner.name))
            .and(Tone::Warning, caveat.unwrap_or_default())
    })
}
