//! The console's state, and how input changes it. What must happen outside comes back as effects.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
};

use jiff::{Timestamp, tz::TimeZone};
use ratatui::layout::{Rect, Size};

use super::{
    Settings,
    alerts::Alerts,
    bulk::Fetches,
    canvas,
    consent::Consent,
    derived::{Derived, Stamp},
    halt_all::HaltOfAll,
    keymap::{Act, View},
    keys::Arming,
    list::{self, List, MissionKey, Scroll},
    mouse::Spot,
    orders::{Intent, Orders},
    overlays::{Drafts, Flow, Overlay},
    reading::Reading,
    report::{MissionExport, Saving},
    timeline::Timeline,
    travel::Past,
};
use crate::{
    clock::Now,
    fleet::{Fleet, LogLine, MissionRun, RunnerView},
    link::{LinkRequest, RunnerName, Update},
    planner,
    protocol::{Level, Millis, Usage},
    replay::EventStore,
};

const BACKGROUND_PAGES: usize = 3;
/// More of the past is asked for when the selection is this near the end of a list.
const LOOK_AHEAD_ROWS: usize = 50;
const MANY_LANES: usize = 100;
const GOOD_NEWS_MS: u64 = 5_000;

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a key makes a few, and they are not kept")]
pub enum ConsoleEffect {
    Send(RunnerName, LinkRequest),
    /// Open this text in the user's own editor, and answer with [`App::edited`].
    Edit(String),
    Copy(String),
    Save(MissionExport),
    Connect(String),
    Disconnect(RunnerName),
    /// Change to the theme of this name; with none, say which there are.
    Theme(Option<String>),
    Bell,
    Redraw,
    Suspend,
    Quit,
}

/// The operator is inside one mission, which stays on screen whatever starts after it.
pub struct Inspection {
    pub mission: MissionKey,
    pub step: usize,
    /// The inspector's line, once the operator has gone in from the steps.
    pub line: Option<usize>,
    /// The paths of the outputs that the operator has opened.
    pub unfolded: HashSet<String>,
    pub scroll: Scroll,
}

pub struct App {
    pub settings: Settings,
    /// What the views show: in the past, the fleet and the time of the playhead.
    pub fleet: Fleet,
    pub now: Now,
    pub real_now: Now,
    /// `None` while the screen is live.
    pub past: Option<Past>,
    pub event_store: EventStore,
    /// No link may send a command, so nothing waits for a runner to say so.
    pub is_read_only: bool,
    pub saving: Option<Saving>,
    /// What a click means where, in the last frame.
    pub spots: RefCell<Vec<(Rect, Spot)>>,
    pub size: Size,
    pub view: View,
    lists: [List; View::ALL.len()],
    pub inspection: Option<Inspection>,
    pub reading: Option<Reading>,
    /// In the last frame: the `seq` at the top of an agent's story, and the rows of its details.
    pub story_top: Cell<u64>,
    pub detail_rows: Cell<usize>,
    pub timeline: Timeline,
    pub alerts: Alerts,
    pub orders: Orders,
    pub drafts: Drafts,
    /// The last takes the keys.
    pub overlays: Vec<Box<dyn Overlay>>,
    /// A line for the operator, and when it was said.
    pub message: Option<(LogLine, u64)>,
    pub arming: Arming,
    pub consent: Consent,
    /// The open dialog is about the marked rows.
    pub asks_of_marks: bool,
    /// The last halt of every robot that this console sent.
    pub halt_all: Option<HaltOfAll>,
    pub fetches: Fetches,
    pub effects: Vec<ConsoleEffect>,
    pub zone: TimeZone,
    pub derived: Derived,
    /// Pages of the past that were asked for and have not come.
    loading: HashMap<RunnerName, usize>,
    /// By runner, the robots whose telemetry it has been asked for.
    pub watched: BTreeMap<RunnerName, Vec<String>>,
}

impl App {
    pub fn new(settings: Settings, zone: TimeZone, size: Size) -> Self {
        canvas::keep_to_ascii(settings.ascii);
        Self {
            view: settings.view,
            settings,
            fleet: Fleet::default(),
            now: Now::default(),
            real_now: Now::default(),
            past: None,
            event_store: EventStore::default(),
            is_read_only: false,
            saving: None,
            spots: RefCell::default(),
            size,
            lists: Default::default(),
            inspection: None,
            reading: None,
            story_top: Cell::default(),
            detail_rows: Cell::default(),
            timeline: Timeline::default(),
            alerts: Alerts::default(),
            orders: Orders::default(),
            drafts: Drafts::default(),
            overlays: Vec::new(),
            message: None,
            arming: Arming::default(),
            consent: Consent::default(),
            asks_of_marks: false,
            halt_all: None,
            fetches: Fetches::default(),
            effects: Vec::new(),
            zone,
            derived: Derived::default(),
            loading: HashMap::new(),
            watched: BTreeMap::new(),
        }
    }

    /// What to press for an action.
    pub fn key(&self, act: Act) -> String {
        self.settings.keys.key(act)
    }

    pub fn set_clock(&mut self, now: Now) {
        self.real_now = now;
        if self.past.is_none() {
            self.now = now;
        }
    }

    pub fn list(&self) -> &List {
        &self.lists[self.view as usize]
    }

    pub fn list_mut(&mut self) -> &mut List {
        &mut self.lists[self.view as usize]
    }

    pub fn mission(&self, key: &MissionKey) -> Option<(&RunnerView, &MissionRun)> {
        let runner = self.fleet.runner(&key.runner)?;
        Some((runner, runner.record.mission(&key.id)?))
    }

    /// A time on this machine's wall clock, in `strftime`'s notation.
    pub fn time(&self, wall_ms: Millis, format: &str) -> String {
        let local = Timestamp::from_millisecond(wall_ms).map(|at| self.zone.to_datetime(at));
        local.map_or_else(|_| "?".into(), |local| local.strftime(format).to_string())
    }

    /// Good news does not cover bad, which stays until the next key.
    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        if self.message.as_ref().is_none_or(|(shown, _)| shown.level <= level) {
            self.message = Some((LogLine { level, text: text.into() }, self.real_now.mono_ms));
        }
    }

    /// Returns the command's id.
    pub fn send(&mut self, intent: Intent, reason: Option<&str>) -> String {
        let (id, requests) =
            self.orders.open(intent, &self.settings.operator, reason, self.real_now);
        self.effects
            .extend(requests.into_iter().map(|(to, request)| ConsoleEffect::Send(to, request)));
        id
    }

    pub fn update(&mut self, runner: &RunnerName, update: Update, now: Now) {
        self.set_clock(now);
        self.record(runner, &update);
        match &update {
            Update::Command { command_id, state } => {
                let answering = self.live_fleet().runner(runner);
                let lacks_target =
                    answering.and_then(|it| planner::lacks_target(state, it)) == Some(true);
                if let Some(line) = self.orders.settle(runner, command_id, state, lacks_target, now)
                {
                    self.with_overlay(|overlay, app| {
                        overlay.answered(command_id, state, &line, app)
                    });
                    self.say(line.level, line.text);
                }
            }
            Update::Synced { reset: true, .. } => self.load_past(runner.clone(), BACKGROUND_PAGES),
            Update::Past { .. } => {
                self.loading.entry(runner.clone()).and_modify(|due| *due = due.saturating_sub(1));
            }
            Update::Found { more: false, .. } => {
                self.saving.iter_mut().for_each(|saving| saving.answered(runner));
            }
            Update::Removed => {
                self.loading.remove(runner);
                self.orders.forget(runner);
                self.event_store.remove(runner);
            }
            _ => {}
        }
        self.fetches.follow(runner, &update);
        self.settle_halt_all(runner, &update);
        self.live_fleet_mut().apply(runner, update, now);
        self.follow_halt_all(runner);
    }

    /// What the user's own editor left, or why it could not be used.
    pub fn edited(&mut self, text: Result<String, String>) {
        match (text, self.overlays.last_mut()) {
            (Ok(text), Some(overlay)) => overlay.replace_text(&text),
            (Ok(_), None) => {}
            (Err(cause), _) => self.say(Level::Warning, cause),
        }
    }

    pub fn with_overlay(&mut self, handle: impl FnOnce(&mut dyn Overlay, &mut Self) -> Flow) {
        let Some(mut overlay) = self.overlays.pop() else { return };
        // It goes back beneath any that it opens.
        let place = self.overlays.len();
        match handle(&mut *overlay, self) {
            Flow::Stay => self.overlays.insert(place, overlay),
            Flow::Close => {}
            Flow::CloseAll => self.overlays.clear(),
        }
    }

    /// Brings what is derived up to date. Call it before drawing.
    pub fn refresh(&mut self, now: Now) {
        self.set_clock(now);
        self.play();
        self.go_on_saving();
        let since = |mono_ms: u64| now.mono_ms.saturating_sub(mono_ms);
        self.report_halt_all();
        self.message.take_if(|(line, at)| line.level == Level::Info && since(*at) >= GOOD_NEWS_MS);
        // A large fleet's seek folds enough for one frame: more of the past waits for the next.
        let is_spent = self.derived.attention.is_blank() && self.fleet.lane_count() > MANY_LANES;
        let revision = self.fleet.revision();
        if self.derived.rows.is_due(revision, now, !self.list().filter.is_empty()) {
            self.rebuild_rows();
        }
        self.reach_row(self.list().cursor().unwrap_or(0));
        if self.derived.attention.is_due(revision, now, true) {
            let mut is_new = self.alerts.refresh(self.fleet.attention(self.now));
            if let Some(past) = &mut self.past {
                is_new = past.live_alerts.refresh(past.live.attention(now));
            }
            if is_new && self.settings.bell {
                self.effects.push(ConsoleEffect::Bell);
            }
            self.derived.attention = Stamp::new(revision, now, self.fleet.lane_count());
        }
        self.with_overlay(|overlay, app| {
            overlay.follow(app);
            Flow::Stay
        });
        if !is_spent {
            self.look_back();
        }
        self.watch_telemetry();
        self.fetch_what_is_shown();
    }

    pub fn rebuild_rows(&mut self) {
        self.make_rows(self.list().cursor().unwrap_or(0));
    }

    /// Makes sure that the list has the row at `place`, and a screenful after it.
    pub fn reach_row(&mut self, place: usize) {
        if self.list().falls_short(place, self.size.height.into()) {
            self.make_rows(place);
        }
    }

    fn make_rows(&mut self, reach: usize) {
        let (rows, total) = list::rows(self, reach);
        self.derived.rows = Stamp::new(self.fleet.revision(), self.real_now, rows.len());
        let unmade = total.saturating_sub(rows.len());
        let rows = list::filtered(self, rows);
        let total = rows.len() + unmade;
        self.list_mut().set_rows(rows, total);
    }

    /// Asks for more of the past wherever the operator is looking beyond what is loaded.
    fn look_back(&mut self) {
        let list = self.list();
        let near_end = list.cursor().unwrap_or(0) + LOOK_AHEAD_ROWS >= list.total;
        let axis = self.timeline.axis(self.size.width.into(), self.now);
        let wanted = self.fleet.runners().filter(|runner| {
            let left_edge = axis.shifted(runner.heartbeat.clock_offset_ms).start;
            let is_looking = match self.view {
                View::Fleet => runner.known_from().is_some_and(|from| left_edge < from),
                View::Missions | View::Log => near_end,
                View::Agents => self.selected_talk().map_or(near_end, |talk| {
                    let place = self.read_place().unwrap_or(talk.entries().len());
                    // What a session has spent is known only from all of it.
                    let has_totals = talk.session.conversation().usage != Usage::default();
                    let wants_all = has_totals && !self.settings.low_bandwidth;
                    talk.runner.name == runner.name && (wants_all || place < LOOK_AHEAD_ROWS)
                }),
                View::Objectives => false,
            };
            is_looking && runner.has_more_past()
        });
        for runner in Vec::from_iter(wanted.map(|runner| runner.name.clone())) {
            if !self.load_from_event_store(&runner) {
                self.load_more(runner);
            }
        }
    }

    /// Asks a runner for one more page of its past, unless one is on its way.
    pub fn load_more(&mut self, runner: RunnerName) {
        let is_idle = self.loading.get(&runner).is_none_or(|due| *due == 0);
        if is_idle && self.live_fleet().runner(&runner).is_some_and(RunnerView::has_more_past) {
            self.load_past(runner, 1);
        }
    }

    fn load_past(&mut self, runner: RunnerName, pages: usize) {
        self.loading.insert(runner.clone(), pages);
        self.effects.push(ConsoleEffect::Send(runner, LinkRequest::LoadPast { pages }));
    }
}
