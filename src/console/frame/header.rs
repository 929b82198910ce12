//! The top two lines: the runners, the number of alerts and the time, and then the tabs.

use crate::{console::prelude::*, fleet::Health, protocol::rpc::Role};

/// Round trips are rounded to this step, and hidden at zero, to keep an idle screen unchanged.
const ROUND_TRIP_STEP_MS: u64 = 50;

/// Draws a line across every view while a stop is not working. It cannot be acknowledged.
pub fn draw_alarm(ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
    let alerts = ui.past.as_ref().map_or(&ui.alerts, |past| &past.live_alerts);
    let [first, others @ ..] = &alerts.alarms[..] else { return };
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more ", others.len()) };
    let line = phrase(Tone::Alarm, format!(" {} {first}", glyph::WARNING));
    canvas.spread(area, line, (Tone::Alarm, ' '), phrase(Tone::Alarm, more));
}

pub fn draw(ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
    // This line always shows the present, even during time travel.
    let alerts = ui.past.as_ref().map_or(&ui.alerts, |past| &past.live_alerts);
    let attention = match alerts.items.len() {
        0 => String::new(),
        1 => "1 needs attention  ".into(),
        count => format!("{count} need attention  "),
    };
    let clock = ui.time(ui.real_now.wall_ms, if ui.event_store.is_file() { "" } else { "%R " });
    let right = phrase(Tone::Warning, attention).quiet(clock);
    let room = usize::from(area.width).saturating_sub(ui.width_of(&right) + 1);
    canvas.ends(area, runners(ui, room), right);

    let tabs = ui.views.iter().fold(Phrase::default(), |tabs, (view, _)| {
        let ViewInfo { id, title, .. } = view.info();
        let tone = if ui.is_showing(id) { Tone::Selected } else { Tone::Quiet };
        let tab = phrase(tone, format!(" {} {title} ", ui.key(UiAction::Show(id))));
        let mut row = take_top(&mut area.clone(), 1);
        take_left(&mut row, ui.width_of(&tabs));
        let cells = take_left(&mut row, ui.width_of(&tab));
        canvas.layout.clickable.push((cells, ClickTarget::Tab(id)));
        tabs.then(tab)
    });
    let list = ui.list();
    let mut state = Phrase::default();
    if !list.filter.is_empty() {
        state = phrase(Tone::Warning, format!("/{}", list.filter)).clipped(20).gap(2);
    }
    if !list.marks.is_empty() {
        state = state.and(Tone::Warning, format!("{} marked  ", list.marks.len()));
    }
    if let Some(cursor) = list.cursor() {
        state = state.quiet(format!("{}/{} ", cursor + 1, list.total));
    }
    canvas.ends(area, tabs, state);
}

/// Lists as many runners as fit in `room`. Those in trouble come first, so they are cut off last.
fn runners(ui: &UiState, room: usize) -> Phrase {
    if ui.event_store.is_file() {
        let names = Vec::from_iter(ui.fleet.runners().map(|runner| &*runner.name)).join(", ");
        return strong(" reins").quiet(format!("  a recording of {names}"));
    }
    let mut chips = Vec::from_iter(ui.live_fleet().runners().map(|runner| chip(ui, runner)));
    chips.sort_by_key(|(rank, _)| *rank);
    let mut line = strong(if ui.past.is_some() { " now:" } else { " reins" });
    let count = chips.len();
    for (index, (_, chip)) in chips.into_iter().enumerate() {
        let chip = chip();
        let reserve = if index + 1 < count { 6 } else { 0 };
        if index > 0 && ui.width_of(&line) + ui.width_of(&chip) + 2 + reserve > room {
            return line.quiet(format!("  +{}", count - index));
        }
        line = line.gap(2).then(chip);
    }
    line
}

/// A runner's sort order and its label. The label is lazy, since few of a large fleet's are shown.
fn chip(ui: &UiState, runner: &RunnerView) -> (u8, impl FnOnce() -> Phrase) {
    let (is_new, has_failed) = (runner.cursor.is_none(), runner.outage.is_some());
    let (rank, tone, glyph, state) = match runner.health(ui.real_now) {
        Health::Exited if is_new => (4, Tone::Quiet, glyph::FAILED, " not running".into()),
        Health::Exited => (4, Tone::Quiet, glyph::FAILED, " exited".into()),
        Health::Stale { silent_ms } => {
            (1, Tone::Alert, glyph::FAILED, format!(" stale {}", words::age(silent_ms)))
        }
        Health::Connecting if has_failed => (1, Tone::Alert, glyph::FAILED, " not reached".into()),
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
        let limits = Some(runner.limit_words().join(", ")).filter(|words| !words.is_empty());
        phrase(tone, format!("{glyph} {}{state}{role}", runner.name))
            .quiet(limits.map(|words| format!(" ({words})")).unwrap_or_default())
            .and(Tone::Warning, caveat.unwrap_or_default())
    })
}
