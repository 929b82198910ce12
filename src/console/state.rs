//! The state behind the views, and the [`View`] trait that turns that state into rows and cells.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use indexmap::IndexMap;
use jiff::{Timestamp, tz::TimeZone};
use ratatui::layout::{Rect, Size};
use textwrap::WordSplitter;

use super::{
    alerts::Alerts,
    bindings::{CopyKind, UiAction, ViewId, ViewInfo},
    cache::CacheStamps,
    canvas::Canvas,
    effect::ConsoleEffect,
    focus::{Inspection, ShownPicture, StoryCursor},
    layout::OverlayScroll,
    list::{List, MissionKey, Row, SessionKey},
    lookup::{MissionRef, SessionRef},
    overview::Overview,
    past::TimeTravel,
    paste_guard::PasteGuard,
    phrase::{Charset, Phrase, phrase, sanitize},
    settings::Settings,
    sites::Sites,
    targets::Targets,
    theme::Tone,
    timeline::Timeline,
    tracker::{CommandTracker, HaltAllProgress, Intent},
    trails::Trails,
};
use crate::{
    clock::Now,
    fleet::{ConversationEntry, Fleet, LogLine, RunnerView, Stamped},
    link::{LinkRequest, RunnerName},
    protocol::{Level, Millis},
    replay::EventStore,
    report::{Report, Tally},
};

/// More history is requested when the selection is within this many rows of the end of a list.
pub const LOOK_AHEAD_ROWS: usize = 50;
/// This many steps and missions take about 8 MB.
const TALLY_ROWS: usize = 400_000;

/// One tab of the console. The first four methods are all that a new view must have.
pub trait View {
    fn info(&self) -> ViewInfo;

    /// The rows in order, before any filter, and how many there are in all. A long list should
    /// stop at `limit` rows, so that a frame's work does not grow with the fleet.
    fn rows(&self, ui: &UiState, limit: usize) -> (Vec<Row>, usize);

    /// The text in which the filter looks for its words.
    fn search_text(&self, ui: &UiState, row: &Row) -> Option<String>;

    /// Updates what the view keeps in `ui`, before each frame. Returns true if its rows changed.
    fn refresh(&self, _ui: &mut UiState) -> bool {
        false
    }

    /// The robots, missions, objectives or sessions whose fields the filter reads for `row`.
    fn subjects(&self, ui: &UiState, row: &Row) -> Vec<Row> {
        self.targets(ui, row)
    }

    /// Handles the keys that zoom. `None` leaves them to the timeline.
    fn zoom_out(&self, _ui: &mut UiState, _levels: isize) -> Option<()> {
        None
    }

    /// The time back to which the view needs the tally, if it does.
    fn tally_from(&self, _ui: &UiState) -> Option<Millis> {
        None
    }

    /// Keys of the view's own, which the hint line offers first.
    fn hints(&self, _ui: &UiState) -> Vec<(UiAction, &'static str)> {
        Vec::new()
    }

    /// Draws the visible rows. Clickable areas and scroll positions go back in `canvas.layout`.
    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect);

    /// Draws anything that goes above the text for a view that has no rows.
    fn draw_empty(&self, _ui: &UiState, _canvas: &mut Canvas, _area: &mut Rect) {}

    /// The robots, missions, objectives or sessions that a command on `row` goes to.
    fn targets(&self, _ui: &UiState, row: &Row) -> Vec<Row> {
        Vec::from_iter(row.home_view().map(|_| row.clone()))
    }

    /// Handles Enter. `None` leaves it to the console, which opens the selected mission's steps.
    fn open(&self, _ui: &mut UiState) -> Option<()> {
        None
    }

    /// What the hint line says that Enter does, if [`Self::open`] would handle it.
    fn open_hint(&self, _ui: &UiState) -> Option<&'static str> {
        None
    }

    /// Handles a move up or down. `None` leaves it to the console, which moves the selection.
    fn step(&self, _ui: &mut UiState, _by: isize) -> Option<()> {
        None
    }

    /// What a copy key takes from one of this view's [`Row::Custom`] rows.
    fn copy(&self, _ui: &UiState, _row: &Row, _what: CopyKind) -> Option<String> {
        None
    }

    /// Whether the operator is looking further back than the loaded history of `runner`.
    fn wants_history(&self, ui: &UiState, _runner: &RunnerView) -> bool {
        ui.is_near_end_of_list()
    }

    /// Whether the hint line offers to give an agent a budget.
    fn suggests_budget(&self, _selected: &Targets) -> bool {
        false
    }

    /// Whether the keys that pan the timeline apply.
    fn has_timeline(&self) -> bool {
        false
    }
}

pub type ViewTable = &'static [&'static dyn View];

/// Views and overlays get a shared reference to this when they draw, so drawing cannot change it.
pub struct UiState {
    pub settings: Settings,
    pub zone: TimeZone,
    pub size: Size,
    /// The fleet that the views show. During time travel, this is the fleet at the playhead.
    pub fleet: Fleet,
    /// The time that the views show. During time travel, this is the playhead's.
    pub now: Now,
    pub real_now: Now,
    pub past: Option<TimeTravel>,
    pub event_store: EventStore,
    /// The console was started read-only, whatever its runners would allow.
    pub is_read_only: bool,
    /// Every view with its list, in the order of the tabs.
    pub views: Vec<(&'static dyn View, List)>,
    /// The index in `views` of the view on screen.
    pub current_view: usize,
    pub inspection: Option<Inspection>,
    pub story_cursor: Option<StoryCursor>,
    /// Copied from the last `Layout` that had an agent's story.
    pub story_top: u64,
    /// Copied from the last `Layout` that had an entry's details.
    pub detail_rows: usize,
    pub overlay_scroll: OverlayScroll,
    pub timeline: Timeline,
    pub alerts: Alerts,
    pub overview: Overview,
    pub sites: Sites,
    pub tally: Tally,
    pub trails: Trails,
    pub report: Report,
    /// How many steps each of the map and the report has been zoomed out from how it opens.
    pub map_zoom: isize,
    pub report_zoom: isize,
    pub picture: Option<ShownPicture>,
    /// The view whose row set the present filter, and to which Esc returns.
    pub came_from: Option<ViewId>,
    pub cache: CacheStamps,
    pub commands: CommandTracker,
    /// The last halt of every robot that this console sent.
    pub halt_all: Option<HaltAllProgress>,
    /// After one press of the key that halts every robot, the time by which a second must come.
    pub armed_until_ms: Option<u64>,
    /// Edits that have not run, by the text that they began from. They are not kept by mission,
    /// because an agent's next try at the same plan has another id.
    pub drafts: IndexMap<String, String>,
    /// The message at the foot of the screen, and when it appeared.
    pub message: Option<(LogLine, u64)>,
    pub paste_guard: PasteGuard,
    /// The open dialog acts on the marked rows, so confirming it clears the marks.
    pub dialog_uses_marks: bool,
    /// The runners that have yet to answer a request for large values.
    pub fetching_from: HashSet<RunnerName>,
    /// When the large values of each event, by runner and `seq`, were last requested.
    pub fetched_mono_ms: HashMap<(RunnerName, u64), u64>,
    /// How many requested pages of history each runner has yet to send.
    pub loading: HashMap<RunnerName, usize>,
    pub effects: Vec<ConsoleEffect>,
}

impl UiState {
    pub fn new(views: ViewTable, settings: Settings, zone: TimeZone, size: Size) -> Self {
        Self {
            current_view: views.iter().position(|it| it.info().id == settings.view).unwrap_or(0),
            views: views.iter().map(|view| (*view, List::default())).collect(),
            settings,
            zone,
            size,
            fleet: Fleet::default(),
            now: Now::default(),
            real_now: Now::default(),
            past: None,
            event_store: EventStore::default(),
            is_read_only: false,
            inspection: None,
            story_cursor: None,
            story_top: 0,
            detail_rows: 0,
            overlay_scroll: OverlayScroll::default(),
            timeline: Timeline::default(),
            alerts: Alerts::default(),
            overview: Overview::default(),
            sites: Sites::default(),
            tally: Tally::keeping(TALLY_ROWS),
            trails: Trails::default(),
            report: Report::default(),
            map_zoom: 0,
            report_zoom: 0,
            picture: None,
            came_from: None,
            cache: CacheStamps::default(),
            commands: CommandTracker::default(),
            halt_all: None,
            armed_until_ms: None,
            drafts: IndexMap::new(),
            message: None,
            paste_guard: PasteGuard::default(),
            dialog_uses_marks: false,
            fetching_from: HashSet::new(),
            fetched_mono_ms: HashMap::new(),
            loading: HashMap::new(),
            effects: Vec::new(),
        }
    }

    pub fn view(&self) -> &'static dyn View {
        self.views[self.current_view].0
    }

    pub fn is_showing(&self, id: ViewId) -> bool {
        self.view().info().id == id
    }

    pub fn list(&self) -> &List {
        &self.views[self.current_view].1
    }

    pub fn list_mut(&mut self) -> &mut List {
        &mut self.views[self.current_view].1
    }

    pub fn is_near_end_of_list(&self) -> bool {
        self.list().cursor().unwrap_or(0) + LOOK_AHEAD_ROWS >= self.list().total
    }

    pub fn mission(&self, key: &MissionKey) -> Option<MissionRef<'_>> {
        key.find(&self.fleet)
    }

    pub fn session(&self, key: &SessionKey) -> Option<SessionRef<'_>> {
        SessionRef::find(&self.fleet, key)
    }

    pub fn charset(&self) -> Charset {
        if self.settings.ascii { Charset::Ascii } else { Charset::Unicode }
    }

    pub fn width_of(&self, phrase: &Phrase) -> usize {
        phrase.width(self.charset())
    }

    /// Breaks `text` into lines of at most `width` cells.
    pub fn wrap(&self, tone: Tone, text: &str, width: usize) -> Vec<Phrase> {
        let text = sanitize(text);
        let text = self.charset().spell(&text);
        // Ids have hyphens, and must stay whole.
        let options =
            textwrap::Options::new(width.max(1)).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(&text, options).iter().map(|line| phrase(tone, line)).collect()
    }

    /// Whether one more press of the halt-all key would halt every robot.
    pub fn is_armed(&self) -> bool {
        self.armed_until_ms.is_some_and(|until_ms| self.real_now.mono_ms < until_ms)
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.say(Level::Warning, text);
    }

    pub fn request(&mut self, runner: RunnerName, request: LinkRequest) {
        self.effects.push(ConsoleEffect::Send(runner, request));
    }

    pub fn key(&self, act: UiAction) -> String {
        self.settings.keys.key(act)
    }

    pub fn set_clock(&mut self, now: Now) {
        self.real_now = now;
        if self.past.is_none() {
            self.now = now;
        }
    }

    pub fn live_fleet(&self) -> &Fleet {
        self.past.as_ref().map_or(&self.fleet, |past| &past.live)
    }

    pub fn live_fleet_mut(&mut self) -> &mut Fleet {
        self.past.as_mut().map_or(&mut self.fleet, |past| &mut past.live)
    }

    /// The range of times to which the playhead can move.
    pub fn event_store_span(&self) -> Range<Millis> {
        let present = (!self.event_store.is_file()).then_some(self.real_now.wall_ms);
        let end = self.event_store.last().map(|last| last.time).max(present).unwrap_or_default();
        self.event_store.first().map_or(end, |first| first.time)..end
    }

    /// The live runners whose history before the playhead is not fully loaded.
    pub fn partly_known(&self) -> impl Iterator<Item = &RunnerView> {
        self.past.iter().flat_map(|past| {
            past.live.detailed_runners().filter(|runner| {
                runner.known_from().is_some()
                    && past.playhead.time < self.event_store.joined(&runner.name)
            })
        })
    }

    /// Whether a halt of every robot is in force, so that runners that connect later are halted.
    pub fn halts_new_runners(&self) -> bool {
        self.halt_all.as_ref().is_some_and(|halt| halt.plan.is_in_force())
    }

    pub fn is_fleet_halted(&self) -> bool {
        self.halts_new_runners()
            || self.fleet.detailed_runners().any(|it| it.fleet_halt().is_some())
            || self.sites.counts.values().any(|site| !site.halted.is_empty() || site.halt.is_some())
    }

    /// Formats a time in this machine's time zone. `format` is as for `strftime`.
    pub fn time(&self, wall_ms: Millis, format: &str) -> String {
        let local = Timestamp::from_millisecond(wall_ms).map(|at| self.zone.to_datetime(at));
        local.map_or_else(|_| "?".into(), |local| local.strftime(format).to_string())
    }

    /// Shows a message, unless a more severe one is showing. A warning stays until the next key.
    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        if self.message.as_ref().is_none_or(|(shown, _)| shown.level <= level) {
            self.message = Some((LogLine { level, text: text.into() }, self.real_now.mono_ms));
        }
    }

    /// Sends a command to its runners, and returns the command's id.
    pub fn send(&mut self, intent: Intent, reason: Option<&str>) -> String {
        let (id, requests) =
            self.commands.open(intent, &self.settings.operator, reason, self.real_now);
        self.effects
            .extend(requests.into_iter().map(|(to, request)| ConsoleEffect::Send(to, request)));
        id
    }

    /// The mission shown beneath the list. For a robot, it is the running one or else the last.
    pub fn shown_mission(&self) -> Option<MissionRef<'_>> {
        if let Some(open) = &self.inspection {
            return self.mission(&open.mission);
        }
        match self.view().targets(self, self.list().selected()?).first()? {
            Row::Robot(id) => {
                let robot = self.fleet.robot(id, self.now)?;
                robot.live_missions().first().copied().or_else(|| robot.last_mission())
            }
            Row::Mission(key) => self.mission(key),
            Row::Objective(id) => {
                let round = *self.fleet.objective(id, self.now)?.rounds(1).first()?;
                Some((round.runner, round.work.mission()?))
            }
            Row::Session(key) => match self.selected_entry() {
                Some(entry) => self.session(key)?.mission_of(entry.call()?),
                None => self.session(key)?.last_mission(),
            },
            Row::Custom(_) => None,
        }
    }

    /// What a command goes to: the marked rows, or else the selected one.
    pub fn chosen_targets(&self) -> Targets<'_> {
        if self.has_marks() {
            let rows =
                self.list().chosen().into_iter().flat_map(|it| self.view().targets(self, it));
            Targets::of(&self.fleet, self.now, rows)
        } else {
            self.selected_targets()
        }
    }

    pub fn selected_targets(&self) -> Targets<'_> {
        self.first_selected_targets(usize::MAX)
    }

    /// A row of the inbox can stand for thousands of robots, which are too many for each frame.
    pub fn first_selected_targets(&self, most: usize) -> Targets<'_> {
        let rows = self.list().selected().map(|row| self.view().targets(self, row));
        let mut targets = Targets::of_first(&self.fleet, self.now, rows.unwrap_or_default(), most);
        if let Some(open) = &self.inspection {
            targets.missions.retain(|key, _| *key == open.mission);
        }
        targets
    }

    /// Whether a command would go to the marked rows rather than to the selection.
    pub fn has_marks(&self) -> bool {
        self.inspection.is_none() && !self.list().marks.is_empty()
    }

    /// Whether the arrow keys move inside a mission or a story, rather than among the rows.
    pub fn is_inside(&self) -> bool {
        self.inspection.is_some() || self.story_cursor().is_some()
    }

    pub fn selected_session(&self) -> Option<SessionRef<'_>> {
        match self.list().selected()? {
            Row::Session(key) => self.session(key),
            _ => None,
        }
    }

    /// The story's cursor, if its session is selected. It survives a visit to another view.
    pub fn story_cursor(&self) -> Option<&StoryCursor> {
        self.story_cursor.as_ref().filter(
            |at| matches!(self.list().selected(), Some(Row::Session(key)) if *key == at.session),
        )
    }

    /// The index of the selected entry. If that entry is after the playhead, or was merged into an
    /// earlier one as history loaded, this is the index of the entry before it.
    pub fn entry_index(&self) -> Option<usize> {
        let (seq, entries) = (self.story_cursor()?.seq, self.selected_session()?.entries());
        let up_to = entries.partition_point(|entry| entry.seq <= seq);
        (!entries.is_empty()).then(|| up_to.saturating_sub(1))
    }

    pub fn selected_entry(&self) -> Option<&Stamped<ConversationEntry>> {
        self.selected_session()?.entries().get(self.entry_index()?)
    }

    pub fn read(&mut self, seq: u64) {
        if let Some(Row::Session(key)) = self.list().selected() {
            self.story_cursor = Some(StoryCursor { session: key.clone(), seq, line: None });
        }
    }
}
