//! The console without its I/O: it applies runners' updates to the state, and draws frames.

use std::{collections::BTreeMap, io};

use jiff::tz::TimeZone;
use ratatui::{buffer::Buffer, layout::Size};

use super::{
    cache::CacheStamp,
    frame, halt_all,
    keymap::Keymap,
    loading, navigate,
    overlays::{self, Overlay},
    picture_loading,
    prelude::*,
    save::{self, PendingSave},
    settings::Settings,
    telemetry, travel,
    views::VIEWS,
};
use crate::{link::Update, planner, protocol::Body};

const FIRST_PAGES: usize = 3;
const MANY_LANES: usize = 100;
/// On a quick link, history is loaded unasked until the console has this many missions, or a day's.
const FIRST_MISSIONS: usize = 2_000;
const FIRST_MS: Millis = 24 * 3_600_000;
const QUICK_LINK_MS: u64 = 100;
const TALLY_PAGES: usize = 4;
const INFO_MESSAGE_MS: u64 = 5_000;

pub struct App {
    pub ui: UiState,
    /// Only the last overlay is drawn, and it gets the keys.
    pub overlays: Vec<Box<dyn Overlay>>,
    pub clickable: Vec<(Rect, ClickTarget)>,
    /// `armed_until_ms` before the last key. It is restored if an Esc was only part of another key.
    pub was_armed_until_ms: Option<u64>,
    pub saving: Option<PendingSave>,
    /// The cells that the last frame left blank for the pixels of `ui.picture`.
    pub pixels: Option<Rect>,
    /// The robots whose telemetry each runner has been asked for.
    watched: BTreeMap<RunnerName, Vec<String>>,
}

/// This is here, and not beside `Settings`, because the default keys include the views' keys.
impl Default for Settings {
    fn default() -> Self {
        let (operator, tips, theme, folder) = Default::default();
        let (bell, ascii, low_bandwidth, no_mouse) = (false, false, false, false);
        let (view, keys) = (VIEWS[0].info().id, Keymap::new(VIEWS.iter().map(|view| view.info())));
        Self {
            operator,
            bell,
            tips,
            view,
            theme,
            folder,
            keys,
            ascii,
            low_bandwidth,
            no_mouse,
            pictures: None,
            has_true_colour: false,
        }
    }
}

impl App {
    pub fn new(settings: Settings, zone: TimeZone, size: Size) -> Self {
        let (overlays, clickable, watched) = Default::default();
        let ui = UiState::new(VIEWS, settings, zone, size);
        Self {
            ui,
            overlays,
            clickable,
            was_armed_until_ms: None,
            saving: None,
            pixels: None,
            watched,
        }
    }

    /// Draws a frame, and keeps the scroll positions and clickable areas that it reports.
    pub fn draw(&mut self) -> Buffer {
        let (buffer, layout) = frame::draw(&self.ui, self.overlays.last().map(Box::as_ref));
        let ui = &mut self.ui;
        ui.list_mut().top = layout.list_top.unwrap_or(ui.list().top);
        ui.story_top = layout.story_top.unwrap_or(ui.story_top);
        ui.detail_rows = layout.detail_rows.unwrap_or(ui.detail_rows);
        if let Some((open, top)) = ui.inspection.as_mut().zip(layout.inspector_top) {
            open.top = top;
        }
        ui.overlay_scroll = layout.overlay;
        ui.list_mut().has_moved = false;
        picture_loading::look_at(ui, layout.picture);
        (self.clickable, self.pixels) = (layout.clickable, layout.pixels);
        buffer
    }

    /// Records that a whole frame reached the terminal, so the operator can have seen any dialog.
    pub fn drawn(&mut self, mono_ms: u64) {
        if self.is_in_dialog() {
            self.ui.paste_guard.dialog_drawn(mono_ms);
        }
    }

    /// Whether a dialog is open that would refuse a `y` now, because keys are still arriving fast.
    pub fn is_dialog_early(&self) -> bool {
        self.is_in_dialog() && !self.ui.paste_guard.has_paused()
    }

    pub fn is_in_dialog(&self) -> bool {
        self.overlays.last().is_some_and(|overlay| overlay.is_dialog())
    }

    pub fn update(&mut self, runner: &RunnerName, update: Update, now: Now) {
        let ui = &mut self.ui;
        ui.set_clock(now);
        travel::record(ui, runner, &update);
        warn_of_undone_stops(ui, &update);
        match &update {
            Update::Command { command_id, state } => {
                let answering = ui.live_fleet().runner(runner);
                let lacks_target =
                    answering.and_then(|it| planner::lacks_target(state, it)) == Some(true);
                if let Some(line) = ui.commands.settle(runner, command_id, state, lacks_target, now)
                {
                    let top = self.overlays.last_mut();
                    if top.is_some_and(|overlay| overlay.answered(command_id, state, &line, ui)) {
                        self.overlays.clear();
                        ui.overlay_scroll = OverlayScroll::default();
                    }
                    ui.say(line.level, line.text);
                }
            }
            Update::Live(events) => ui.cache.note_live_events(events, now),
            Update::Synced { reset: true, .. } => {
                loading::load_past(ui, runner.clone(), FIRST_PAGES)
            }
            Update::Past { more: false, .. } => _ = ui.loading.insert(runner.clone(), 0),
            Update::Past { .. } => {
                ui.loading.entry(runner.clone()).and_modify(|due| *due = due.saturating_sub(1));
            }
            Update::Found { more: false, .. } => {
                self.saving.iter_mut().for_each(|saving| saving.answered(runner));
            }
            Update::Picture { picture_id, base64 } => {
                picture_loading::fetched(ui, picture_id, base64)
            }
            // Events that stop at an unknown time would make the past look as if nothing had happened.
            Update::Summary(_)
                if ui
                    .live_fleet()
                    .runner(runner)
                    .is_some_and(|it| it.cursor.is_some() && !it.is_summarized()) =>
            {
                ui.loading.remove(runner);
                ui.event_store.remove(runner);
            }
            Update::SiteReleased { by } if ui.halt_all.as_ref().is_some_and(|it| !it.is_undone) => {
                halt_all::note_release(ui);
                ui.say(
                    Level::Alert,
                    format!("{} {by} has UNDONE your halt of {runner}", glyph::WARNING),
                );
            }
            Update::Removed => {
                ui.loading.remove(runner);
                ui.commands.forget(runner);
                ui.event_store.remove(runner);
            }
            _ => {}
        }
        loading::follow(ui, runner, &update);
        halt_all::note_answer(ui, runner, &update);
        ui.live_fleet_mut().apply(runner, update, now);
        halt_all::follow_runner(ui, runner);
    }

    /// Advances time travel, refreshes the caches and requests missing data. Call before `draw`.
    pub fn refresh(&mut self, now: Now) {
        let ui = &mut self.ui;
        ui.set_clock(now);
        travel::play(ui, self.overlays.last().and_then(|overlay| overlay.shown_mission()));
        save::continue_saving(ui, &mut self.saving);
        let since = |mono_ms: u64| now.mono_ms.saturating_sub(mono_ms);
        halt_all::report(ui);
        ui.message.take_if(|(line, at)| line.level == Level::Info && since(*at) >= INFO_MESSAGE_MS);
        // On a large fleet, a seek uses up this frame's time, so older history loads later.
        let is_frame_full = ui.cache.attention.is_blank() && ui.fleet.lane_count() > MANY_LANES;
        let revision = ui.fleet.revision();
        if ui.cache.attention.is_due(revision, now, true) {
            let mut is_new = ui.alerts.refresh(&ui.fleet, ui.now);
            if let Some(past) = &mut ui.past {
                is_new = past.live_alerts.refresh(&past.live, now);
            }
            if is_new && ui.settings.bell {
                ui.effects.push(ConsoleEffect::Bell);
            }
            // A warning stays until the next key, and would hide the problem from an empty chair.
            ui.message.take_if(|(_, at)| {
                is_new
                    && since(*at) >= INFO_MESSAGE_MS
                    && ui.commands.pending().next().is_none()
                    && ui.halt_all.is_none()
            });
            ui.sites.counts =
                planner::count_sites(ui.live_fleet(), ui.halt_all.as_ref().map(|it| &it.plan), now);
            ui.cache.attention = CacheStamp::of_fleet(revision, now, ui.fleet.lane_count());
        }
        navigate::refresh_overview(ui);
        if ui.view().refresh(ui)
            || ui.cache.rows.is_due(revision, now, !ui.list().filter.is_empty())
        {
            navigate::rebuild_rows(ui);
        }
        navigate::reach_row(ui, ui.list().cursor().unwrap_or(0));
        if let Some(overlay) = self.overlays.last_mut() {
            overlay.refresh(ui);
        }
        if !is_frame_full {
            load_wanted_history(ui);
        }
        if ui.past.is_none() {
            let (list, height) = (&ui.views[ui.current_view].1, ui.size.height.into());
            let requests = ui.sites.choose(&ui.fleet, list, height, &ui.alerts.items, now);
            requests.into_iter().for_each(|(runner, request)| ui.request(runner, request));
        }
        telemetry::watch(ui, &mut self.watched);
        let in_overlay = self.overlays.last().and_then(|overlay| overlay.unloaded(ui));
        loading::fetch_what_is_shown(ui, in_overlay);
    }

    /// Takes the mission file that the operator named, or the reason why it could not be read.
    pub fn file_read(&mut self, text: io::Result<String>) {
        let chooser = self.overlays.last().filter(|overlay| overlay.awaits_file());
        match text {
            _ if chooser.is_none() => {}
            Ok(text) => {
                let text = overlays::as_json(&mut self.ui, text);
                self.overlays.extend(overlays::edit_new(&self.ui, &text))
            }
            Err(error) => self.ui.warn(error.to_string()),
        }
    }

    /// Takes the text that the user's external editor saved, or the reason why the editor failed.
    pub fn edited(&mut self, text: io::Result<String>) {
        match (text, self.overlays.last_mut()) {
            (Ok(text), Some(overlay)) => overlay.replace_text(&text),
            (Ok(_), None) => {}
            (Err(error), _) => self.ui.warn(format!("{error}; the draft is as it was")),
        }
    }
}

/// Loads more history from each runner for which the view looks beyond what is loaded.
fn load_wanted_history(ui: &mut UiState) {
    let wanted = ui
        .fleet
        .detailed_runners()
        .filter(|it| it.has_more_past() && ui.view().wants_history(ui, it));
    for runner in Vec::from_iter(wanted.map(|runner| runner.name.clone())) {
        if !travel::load_from_event_store(ui, &runner) {
            loading::load_more(ui, runner);
        }
    }
    let from = ui.view().tally_from(ui);
    let has_few = !ui.settings.low_bandwidth
        && ui.live_fleet().detailed_runners().map(|it| it.record.mission_count()).sum::<usize>()
            < FIRST_MISSIONS;
    let wanted = ui.live_fleet().detailed_runners().filter(|runner| {
        let is_quick = runner.heartbeat.round_trip_ms < QUICK_LINK_MS;
        let is_wanted = from.is_some_and(|from| ui.tally.lacks(&runner.name, from))
            || has_few
                && is_quick
                && runner.has_more_past()
                && ui.tally.lacks(&runner.name, ui.real_now.wall_ms - FIRST_MS);
        is_wanted
            && runner.has_older_history()
            && runner.is_heard(ui.real_now)
            && ui.loading.get(&runner.name).is_none_or(|due| *due == 0)
    });
    for runner in Vec::from_iter(wanted.map(|runner| runner.name.clone())) {
        loading::load_past(ui, runner, if from.is_some() { TALLY_PAGES } else { 1 });
    }
}

/// Replaces this console's own `halt amr: accepted` when someone else lets that go on.
fn warn_of_undone_stops(ui: &mut UiState, update: &Update) {
    let Update::Live(events) = update else { return };
    for event in events {
        if let Body::CommandLogged(command) = &event.body
            && let Some(label) = ui.commands.undone_by(command)
        {
            if command.method == Method::ReleaseFleet.name() {
                halt_all::note_release(ui);
            }
            let (by, why) = (command.signature(), words::because(command.reason.as_deref()));
            ui.say(Level::Alert, format!("{} {by} has UNDONE your {label}{why}", glyph::WARNING));
        }
    }
}
