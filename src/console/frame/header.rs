//! The top two lines: the totals, the runners and the time, and then the tabs.

use itertools::Itertools;

use crate::{
    console::{prelude::*, widgets::standing_tone},
    fleet::Health,
    planner::{SiteCount, Standing},
    protocol::rpc::Role,
    site::SiteUrl,
};

/// Round trips are rounded to this step, and hidden at zero, to keep an idle screen unchanged.
const ROUND_TRIP_STEP_MS: u64 = 50;
/// A list of this many rows is all on screen, so the place in it can go unsaid.
const SHORT_LIST: usize = 8;
const FEW_RUNNERS: usize = 3;
/// The sort order of a runner that is live and has no trouble.
const WELL: u8 = 3;

/// Draws a line across every view while a stop is not working, or after a lock was overridden.
pub fn draw_alarm(ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
    let alerts = ui.past.as_ref().map_or(&ui.alerts, |past| &past.live_alerts);
    let [first, others @ ..] = &alerts.alarms[..] else { return };
    let more =
        if others.is_empty() { String::new() } else { format!(" and {} more ", others.len()) };
    let line = phrase(Tone::Alarm, format!(" {} {first}", glyph::WARNING));
    canvas.spread(area, line, (Tone::Alarm, ' '), phrase(Tone::Alarm, more));
}

pub fn draw(ui: &UiState, canvas: &mut Canvas, area: &mut Rect) {
    let (mut top, width, list) = (take_top(area, 1), usize::from(area.width), ui.list());
    let mut state = Phrase::default();
    if !list.filter.is_empty() {
        state = phrase(Tone::Warning, format!("/{}", list.filter)).clipped(width / 4).gap(2);
    }
    if !list.marks.is_empty() {
        state = state.and(Tone::Warning, format!("{} marked  ", list.marks.len()));
    }
    let state = if ui.width_of(&state) > 0 { state.indented(1) } else { state };
    let place = list.cursor().map(|cursor| quiet(format!("row {}/{} ", cursor + 1, list.total)));
    let place = place.unwrap_or_default();
    // A screen that is too narrow gets tabs that are closer, and then only the other tabs' keys.
    let spare = |tabs: &[(ViewId, Phrase)], beside: usize| {
        let used: usize = tabs.iter().map(|(_, tab)| ui.width_of(tab)).sum();
        width.checked_sub(used + ui.width_of(&state) + beside)
    };
    let choices = [(" ", ui.width_of(&place)), ("", 0)].into_iter();
    let mut choices = choices.map(|(gap, beside)| (tabs(ui, gap, true), beside));
    let fitting = choices.find(|(tabs, beside)| spare(tabs, *beside).is_some());
    let tabs = fitting.map_or_else(|| tabs(ui, " ", false), |(tabs, _)| tabs);
    let (state, above) = match spare(&tabs, ui.width_of(&place) + 1) {
        Some(_) => (state.clone().then(place), None),
        None => (state.clone(), Some(place).filter(|_| list.total > SHORT_LIST)),
    };
    draw_summary(ui, canvas, &mut top, above.unwrap_or_default());
    let (mut row, mut line) = (take_top(&mut area.clone(), 1), Phrase::default());
    for (id, tab) in tabs {
        let cells = take_left(&mut row, ui.width_of(&tab));
        canvas.layout.clickable.push((cells, ClickTarget::Tab(id)));
        line = line.then(tab);
    }
    canvas.ends(area, line, state);
}

/// The runners and the clock show the present, even during time travel. `place` goes in if it fits.
fn draw_summary(ui: &UiState, canvas: &mut Canvas, area: &mut Rect, place: Phrase) {
    let format = if ui.event_store.is_file() { "" } else { "  %R " };
    let clock = quiet(ui.time(ui.real_now.wall_ms, format));
    let room = usize::from(area.width).saturating_sub(ui.width_of(&clock) + 1);
    let [most, spare] = [0, room].map(|full| room.saturating_sub(ui.width_of(&totals(ui, full))));
    let runners = runners(ui, most, spare);
    let room = room.saturating_sub(ui.width_of(&runners));
    let has_place = ui.width_of(&totals(ui, 0)) + ui.width_of(&place) < room;
    let place = if has_place { place.indented(1) } else { Phrase::default() };
    canvas.ends(area, totals(ui, room - ui.width_of(&place)), place.then(runners).then(clock));
}

fn tabs(ui: &UiState, gap: &str, has_titles: bool) -> Vec<(ViewId, Phrase)> {
    let live = ui.past.as_ref().filter(|_| !ui.event_store.is_file());
    let open = live.map_or(&ui.alerts, |past| &past.live_alerts).items.len();
    let tab = |ViewInfo { id, title, .. }| {
        let key = ui.key(UiAction::Show(id));
        let (tone, text) = match id == ViewId::INBOX && open > 0 {
            true => (Tone::Warning, format!("{key} {title} ({open})")),
            false if has_titles || ui.is_showing(id) => (Tone::Quiet, format!("{key} {title}")),
            false => (Tone::Quiet, key),
        };
        let tone = if ui.is_showing(id) { Tone::Selected } else { tone };
        (id, phrase(tone, text).indented(1).plain(gap))
    };
    ui.views.iter().map(|(view, _)| tab(view.info())).collect()
}

/// Such as `reins  200 robots: 4 failing · 3 halted · 163 running`. Running and idle robots are
/// left out if they would take more than `room`.
fn totals(ui: &UiState, room: usize) -> Phrase {
    let all: usize = ui.overview.totals.values().sum();
    let mut line = strong(" reins");
    if all > 0 {
        line = line.plain(format!("  {}", words::count(all, "robot")));
    }
    let totals = Vec::from_iter(&ui.overview.totals);
    let alike = totals.iter().map(|(standing, _)| standing.word()).unique();
    for (index, word) in alike.enumerate() {
        let mut those = totals.iter().filter(|(standing, _)| standing.word() == word).peekable();
        let Some(&&(&standing, _)) = those.peek() else { continue };
        let count: usize = those.map(|(_, count)| **count).sum();
        let longer = line.clone().quiet(if index == 0 { ": " } else { SEPARATOR });
        let longer = longer.and(standing_tone(standing), format!("{count} {word}"));
        // The idle robots without the running ones would read as a fleet that is doing nothing.
        if standing >= Standing::Running && ui.width_of(&longer) > room {
            break;
        }
        line = longer;
    }
    line
}

/// Lists as many runners as fit in `room`. Those in trouble come first, so they are cut off last.
/// After the first few, a runner that is well must fit in `spare`, which the totals leave free.
fn runners(ui: &UiState, room: usize, spare: usize) -> Phrase {
    if ui.event_store.is_file() {
        let names = Vec::from_iter(ui.fleet.runners().map(|runner| &*runner.name)).join(", ");
        return quiet(format!("  a recording of {names} ")).clipped(room);
    }
    let own_links = ui.live_fleet().detailed_runners().filter(|runner| runner.site.is_none());
    let mut chips = Vec::from_iter(own_links.map(|runner| chip(ui, runner)));
    chips.sort_by_key(|(rank, _)| *rank);
    let mut line = strong(if ui.past.is_some() { "  now:" } else { "" });
    for (site, count) in ui.sites.counts.iter().filter(|(_, count)| count.runners > 0) {
        line = line.gap(2).then(site_chip(site, count));
    }
    let (count, has_sites) = (chips.len(), !ui.sites.counts.is_empty());
    for (index, (rank, chip)) in chips.into_iter().enumerate() {
        let chip = chip();
        let room = if index >= FEW_RUNNERS && rank >= WELL { spare } else { room };
        let reserve = if index + 1 < count { 6 } else { 0 };
        if (index > 0 || has_sites) && ui.width_of(&line) + ui.width_of(&chip) + 2 + reserve > room
        {
            return line.quiet(format!("  +{}", count - index));
        }
        line = line.gap(2).then(chip);
    }
    line
}

fn role_words(role: Role) -> &'static str {
    match role {
        Role::Control => "",
        Role::Stop => " (stop only)",
        Role::Watch => " (watch)",
    }
}

/// One label stands for all the runners of a site.
fn site_chip(site: &str, count: &SiteCount) -> Phrase {
    let SiteCount { runners, unconfirmed, lost, role, .. } = *count;
    let (tone, glyph, state) = match (lost, unconfirmed) {
        (0, 0) => (Tone::Normal, glyph::LIVE, words::count(runners, "runner")),
        (0, _) => (Tone::Warning, glyph::PENDING, format!("{unconfirmed}/{runners} unconfirmed")),
        _ => (Tone::Alert, glyph::FAILED, format!("{lost}/{runners} not reached")),
    };
    phrase(tone, format!("{glyph} {site}: {state}{}", role_words(role)))
}

/// A runner's sort order and its label. The label is lazy, since few of a large fleet's are shown.
fn chip(ui: &UiState, runner: &RunnerView) -> (u8, impl FnOnce() -> Phrase) {
    let (is_new, has_failed) = (runner.cursor.is_none(), runner.outage.is_some());
    // A site stands in for its runners until it has one.
    let is_site = || runner.address.parse().is_ok_and(|url: SiteUrl| url.runner.is_none());
    let (rank, tone, glyph, state) = match runner.health(ui.real_now) {
        Health::Exited if is_site() => (4, Tone::Quiet, glyph::PENDING, ": no runner".into()),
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
            (WELL, Tone::Normal, glyph::LIVE, delay.unwrap_or_default())
        }
    };
    let role = runner
        .session
        .as_ref()
        .map_or("", |it| role_words(if it.methods.is_empty() { Role::Watch } else { it.role }));
    let caveat = runner.caveat().map(|caveat| format!(" {} {caveat}", glyph::WARNING));
    (if caveat.is_some() { rank.min(2) } else { rank }, move || {
        let limits = Some(runner.limit_words().join(", ")).filter(|words| !words.is_empty());
        phrase(tone, format!("{glyph} {}{state}{role}", runner.name))
            .quiet(limits.map(|words| format!(" ({words})")).unwrap_or_default())
            .and(Tone::Warning, caveat.unwrap_or_default())
    })
}
