//! Time travel: the views get the fleet as it was at a playhead, and the live fleet is set aside.

use jiff::{SignedDuration, Timestamp, civil};

use super::{
    bindings::Travel,
    cache::CacheStamps,
    list::SessionKey,
    loading,
    lookup::focus_step,
    navigate,
    past::{REAL_SPEED, SPEEDS, TimeTravel},
    prelude::*,
};
use crate::{
    link::Update,
    protocol::{Body, Event},
    replay::{Direction, EventStore, IndexKey, LiveRunner, Playhead, Seeker},
    report::Tally,
};

/// Playback skips a gap between events that would take more seconds than this to play.
const MAX_WAIT_S: Millis = 30;
const SCRUB_CELLS: Millis = 10;
/// A live runner's history is loaded back to this long before the playhead.
const LEAD_IN_MS: Millis = 600_000;
const FILE_TALLY_ROWS: usize = 4_000_000;
const DAY_AND_TIME: &str = "%F %T";

/// What the replay needs to know of a live runner. In the past, it allows only a halt.
fn live_runner(runner: Option<&RunnerView>, now: Now) -> LiveRunner {
    let Some(runner) = runner else { return LiveRunner::default() };
    let mut session = runner.session.clone().unwrap_or_default();
    session.methods.retain(|method| method == Method::HaltRobot.name());
    LiveRunner {
        session,
        known_until: Some(runner.wall_time(runner.known_until(now), now)),
        outage: runner.outage.clone(),
        known_from: runner.known_from(),
    }
}

/// Adds a live runner's update to the event store, the tally and the trails.
pub fn record(ui: &mut UiState, name: &RunnerName, update: &Update) {
    let now = ui.real_now;
    if let Update::Synced { reset: true, cursor, .. } = update {
        ui.event_store.rejoin(name, cursor.seq, now.wall_ms);
    }
    let ahead_ms = ui.live_fleet().runner(name).map_or(0, |r| r.clock(now) - now.wall_ms);
    update.events().iter().for_each(|event| ui.event_store.add(name, event, ahead_ms));
    ui.tally.follow(name, update, ahead_ms);
    ui.trails.follow(update, ahead_ms);
}

pub fn open_file(
    ui: &mut UiState,
    events: impl IntoIterator<Item = (RunnerName, Event)>,
    warnings: &[String],
) {
    ui.tally = Tally::keeping(FILE_TALLY_ROWS);
    ui.event_store = EventStore::of_file(events.into_iter().inspect(|(runner, event)| {
        ui.tally.add_next(runner, event);
        ui.trails.add_from_file(event);
    }));
    go_to(ui, Playhead::at(Millis::MAX));
    let trimmed = ui.event_store.is_trimmed().then_some("its oldest events did not fit in memory");
    let warnings = Vec::from_iter(trimmed.into_iter().chain(warnings.iter().map(|w| &**w)));
    if !warnings.is_empty() {
        ui.warn(warnings.join("; "));
    }
}

/// Moves the playhead and stops playback. If the screen was live, this starts time travel.
pub fn go_to(ui: &mut UiState, playhead: Playhead) {
    let past = ui.past.get_or_insert_with(|| TimeTravel {
        playhead: playhead.clone(),
        live: std::mem::take(&mut ui.fleet),
        live_alerts: std::mem::take(&mut ui.alerts),
        seeker: Seeker::default(),
        speed: REAL_SPEED,
        played_ms: None,
        requested_time: None,
    });
    (past.playhead, past.played_ms, past.requested_time) = (playhead, None, None);
    ui.timeline.snap_back();
    seek_fleet(ui);
    ui.cache = CacheStamps::default();
    navigate::rebuild_rows(ui);
}

/// Returns to the live screen, or goes to the end of a recording.
pub fn return_to_now(ui: &mut UiState) {
    ui.timeline.snap_back();
    if ui.event_store.is_file() {
        go_to(ui, Playhead::at(Millis::MAX));
    } else if let Some(past) = ui.past.take() {
        (ui.fleet, ui.alerts) = (past.live, past.live_alerts);
        (ui.now, ui.cache) = (ui.real_now, CacheStamps::default());
        navigate::rebuild_rows(ui);
    }
}

fn seek_fleet(ui: &mut UiState) {
    let (end, now) = (Playhead::at(ui.event_store_span().end), ui.real_now);
    let Some(TimeTravel { playhead, live, seeker, .. }) = &mut ui.past else { return };
    let within = playhead.clone().min(end);
    *playhead = ui.event_store.first().into_iter().fold(within, Ord::max);
    let live_runner = |name: &str| live_runner(live.runner(name), now);
    let (shown, is_rebuilt) = seeker.seek(&ui.event_store, playhead, &mut ui.fleet, live_runner);
    ui.now = shown;
    if is_rebuilt {
        ui.cache = CacheStamps::default();
    }
}

/// Applies one more page of older stored events. Returns false if live, or if there are no more.
pub fn load_from_event_store(ui: &mut UiState, runner: &RunnerName) -> bool {
    ui.past.as_mut().is_some_and(|past| {
        let live_runner = live_runner(past.live.runner(runner), ui.real_now);
        past.seeker.load_past(&ui.event_store, runner, &mut ui.fleet, &live_runner)
    })
}

/// Advances the playhead during playback, and updates the shown fleet as more history loads.
pub fn play(ui: &mut UiState, in_overlay: Option<&MissionKey>) {
    let (end, now) = (ui.past.is_some().then(|| ui.event_store_span().end), ui.real_now);
    let Some((past, end)) = ui.past.as_mut().zip(end) else { return };
    if let Some(played_ms) = past.played_ms.take() {
        let speed = SPEEDS[past.speed];
        let passed_ms = now.mono_ms.saturating_sub(played_ms) as Millis * speed / 1_000;
        let mut time = past.playhead.time + passed_ms;
        let next = ui.event_store.next_event(&past.playhead, Direction::Forward);
        if let Some(next) = next.filter(|next| next.time - time > MAX_WAIT_S * speed) {
            time = next.time - speed;
        }
        past.playhead = Playhead::at(time);
        // Live history grows in real time, so only playback that is faster reaches its end.
        let is_over = if ui.event_store.is_file() { time >= end } else { time > end };
        past.played_ms = (!is_over).then_some(now.mono_ms);
        if is_over && !ui.event_store.is_file() {
            return_to_now(ui);
            return ui.say(Level::Info, "caught up: this is live");
        }
    }
    continue_seeking(ui);
    seek_fleet(ui);
    load_open_mission(ui, in_overlay);
    let wanted = ui.partly_known().filter(|runner| {
        let from = runner.known_from().map(|from| runner.wall_time(from, now));
        from > Some(ui.now.wall_ms - LEAD_IN_MS)
    });
    for runner in Vec::from_iter(wanted.map(|runner| runner.name.clone())) {
        loading::load_more(ui, runner);
    }
}

/// Moves the playhead back as history loads, until the time that was asked for or the first event.
fn continue_seeking(ui: &mut UiState) {
    let first = ui.event_store_span().start;
    let Some(past) = &mut ui.past else { return };
    let Some(requested_time) = past.requested_time.take() else { return };
    past.playhead = Playhead::at(requested_time);
    let is_loading = past.live.runners().any(RunnerView::has_more_past);
    if requested_time < first && is_loading && !ui.event_store.is_trimmed() {
        past.requested_time = Some(requested_time);
    } else if requested_time < first {
        ui.warn(format!("nothing is known before {}", ui.time(first, DAY_AND_TIME)));
    }
}

fn go_to_time(ui: &mut UiState, text: &str) {
    let Some(time) = read_time(ui, text) else {
        let advice =
            "give a time such as 14:02:11 or 2026-09-21 14:02, or a step such as -5m or +90s";
        return ui.warn(advice);
    };
    go_to(ui, Playhead::at(time));
    let span = ui.event_store_span();
    if time > span.end {
        ui.warn(format!("nothing is known after {}", ui.time(span.end, DAY_AND_TIME)));
    } else if let Some(past) = ui.past.as_mut().filter(|_| time < span.start) {
        past.requested_time = Some(time);
    }
}

/// Loads the mission that the operator has open, if it ended too long before the playhead.
fn load_open_mission(ui: &mut UiState, in_overlay: Option<&MissionKey>) {
    let open = in_overlay.or(ui.inspection.as_ref().map(|open| &open.mission));
    let Some(key) = open.filter(|key| ui.mission(key).is_none()) else { return };
    let shown_seq = ui.fleet.runner(&key.runner).and_then(|r| Some(r.cursor.as_ref()?.seq));
    let mut events =
        ui.event_store.excerpt(&key.runner, &[IndexKey::Mission(key.id.to_string())], &[]);
    events.retain(|event| Some(event.seq) <= shown_seq);
    if !events.is_empty() {
        ui.fleet.apply(&key.runner, Update::Found { events, more: false }, ui.now);
    }
}

fn playhead(ui: &UiState) -> Playhead {
    let present = || Playhead::at(ui.event_store_span().end);
    ui.past.as_ref().map_or_else(present, |past| past.playhead.clone())
}

pub fn scrub(ui: &mut UiState, direction: Millis) {
    let by = direction * SCRUB_CELLS * ui.timeline.cell_ms();
    go_to(ui, Playhead::at(playhead(ui).time + by));
}

pub fn travel(ui: &mut UiState, travel: Travel, argument: Option<&str>) {
    let from = playhead(ui);
    let none = |what: &str, direction| {
        let side = if direction == Direction::Back { "earlier" } else { "later" };
        format!("there is no {side} {what}")
    };
    let to = match travel {
        _ if ui.event_store.last().is_none() => Err("nothing has happened yet".into()),
        Travel::Freeze if ui.past.as_ref().is_none_or(TimeTravel::is_playing) => Ok(from),
        Travel::Freeze => return play_at(ui, 0),
        Travel::Slower | Travel::Faster if ui.past.is_none() => Ok(from),
        Travel::Slower => return play_at(ui, -1),
        Travel::Faster => return play_at(ui, 1),
        Travel::Event(way) => ui.event_store.next_event(&from, way).ok_or(none("event", way)),
        Travel::Failure(way) => ui.event_store.next_failure(&from, way).ok_or(none("failure", way)),
        Travel::End(Direction::Back) => Ok(Playhead::at(Millis::MIN)),
        Travel::End(Direction::Forward) => Ok(ui.event_store.last().unwrap_or(from)),
        Travel::GoTo => return go_to_time(ui, argument.unwrap_or_default()),
    };
    match to {
        Ok(playhead) => go_to(ui, playhead),
        Err(why) => return ui.warn(why),
    }
    if matches!(travel, Travel::Failure(_)) {
        select_what_failed(ui);
    }
}

/// Starts playback, `faster` steps faster than before. A recording at its end starts over.
fn play_at(ui: &mut UiState, faster: isize) {
    if ui.event_store.is_file() && playhead(ui).time >= ui.event_store_span().end {
        go_to(ui, Playhead::at(Millis::MIN));
    }
    if let Some(past) = &mut ui.past {
        past.speed = past.speed.saturating_add_signed(faster).min(SPEEDS.len() - 1);
        past.played_ms.get_or_insert(ui.real_now.mono_ms);
        past.requested_time = None;
    }
}

/// Parses a time or an offset. A time of day gets the date that is nearest to the stored history.
fn read_time(ui: &UiState, text: &str) -> Option<Millis> {
    let shown = Timestamp::from_millisecond(ui.now.wall_ms).ok()?;
    let from = playhead(ui).time;
    let in_store_time = |wanted: Timestamp| from + wanted.as_millisecond() - ui.now.wall_ms;
    if text.starts_with(['-', '+']) {
        return shown.checked_add(text.parse::<SignedDuration>().ok()?).ok().map(in_store_time);
    }
    let placed = |local| ui.zone.to_timestamp(local).ok().map(in_store_time);
    let padded = if text.find(':') == Some(1) { format!("0{text}") } else { text.into() };
    if let Ok(local) = padded.parse::<civil::DateTime>() {
        return placed(local);
    }
    let (time, today) = (padded.parse().ok()?, ui.zone.to_datetime(shown).date());
    let days = [today.yesterday().ok(), Some(today), today.tomorrow().ok()];
    let times = days.into_iter().flatten().filter_map(|day| placed(day.to_datetime(time)));
    let span = ui.event_store_span();
    times.min_by_key(|&time| (time.abs_diff(time.clamp(span.start, span.end)), time.abs_diff(from)))
}

fn select_what_failed(ui: &mut UiState) {
    let playhead = playhead(ui);
    let Some((runner, event)) = ui.event_store.event_at(&playhead) else { return };
    let key = event.body.work_id().map(|id| MissionKey { runner: runner.clone(), id: id.into() });
    let mission = key.as_ref().and_then(|key| ui.mission(key));
    let robot = match &event.body {
        Body::StopSent(stop) => Some(stop.robot_id.clone()),
        Body::Agent(agent) => agent.robot_id.clone(),
        _ => mission.map(|(_, mission)| focus_step(mission).robot().into()),
    };
    if let Body::Agent(agent) = &event.body
        && (ui.is_showing(ViewId::AGENTS) || robot.is_none())
    {
        let session = SessionKey { runner: runner.clone(), id: agent.session_id.as_str().into() };
        let last_changed =
            ui.session(&session).and_then(|agent| agent.session.conversation().last_changed_seq());
        navigate::reveal(ui, Row::Session(session));
        return last_changed.into_iter().for_each(|seq| ui.read(seq));
    }
    let (robot, mission) = (robot.map(Row::Robot), key.map(Row::Mission));
    let row = if ui.is_showing(ViewId::FLEET) { robot.or(mission) } else { mission.or(robot) };
    row.into_iter().for_each(|row| navigate::reveal(ui, row));
}
