//! The console at 200×50 with no terminal and no sockets, for `benches/`.

use crossterm::event::{Event as Input, KeyCode};
use ratatui::layout::Size;

use super::{app::App, input, keyboard::InputEvent, settings::Settings, terminal::Painter, travel};
use crate::{
    clock::Now,
    fleet::{Fleet, RunnerView},
    link::{
        Heartbeat, RunnerName, RunnerSummary, Update,
        session::{ClientSession, SessionOutput},
    },
    protocol::{Event, Json, Role},
    replay::Playhead,
    site::Summary,
};

pub struct Bench {
    app: App,
    painter: Painter,
    links: Vec<(RunnerName, ClientSession)>,
    has_event_store: bool,
}

impl Default for Bench {
    fn default() -> Self {
        let app = App::new(Settings::default(), jiff::tz::TimeZone::UTC, Size::new(200, 50));
        Self { app, painter: Painter::default(), links: Vec::new(), has_event_store: true }
    }
}

impl Bench {
    /// A console that keeps no events for time travel, as the headless commands keep none.
    pub fn without_event_store() -> Self {
        Self { has_event_store: false, ..Self::default() }
    }

    /// A console that never drops old missions, however much memory that takes.
    pub fn keeping_all() -> Self {
        let mut bench = Self::default();
        bench.app.ui.fleet = Fleet::keeping(usize::MAX);
        bench
    }

    /// A console on a recording. Each event is a runner's name and the event's JSON.
    pub fn of_file(events: impl Iterator<Item = (String, String)>) -> Self {
        let decode = |(runner, text): (String, String)| {
            Some((runner.into(), Event::decode(Json::parse(&text).ok()?)))
        };
        let mut bench = Self::default();
        travel::open_file(&mut bench.app.ui, events.filter_map(decode), &[]);
        bench
    }

    /// Adds a runner. `answer` returns the runner's replies to the subscription request.
    pub fn connect(&mut self, answer: impl Fn(&str) -> Vec<String>) {
        let (mut session, runner) = (ClientSession::default(), self.links.len());
        session.opened(Now::read().mono_ms);
        let outputs = session.take_outputs();
        self.links.push((format!("dock-{runner}").into(), session));
        for output in outputs {
            let SessionOutput::Send(request) = output else { continue };
            answer(&request).iter().for_each(|message| self.receive(runner, message));
        }
    }

    pub fn receive(&mut self, runner: usize, message: &str) {
        let ((name, session), now) = (&mut self.links[runner], Now::read());
        session.receive(message, now.mono_ms);
        for output in session.take_outputs() {
            match output {
                SessionOutput::Update(update) if self.has_event_store => {
                    self.app.update(name, update, now)
                }
                SessionOutput::Update(update) => self.app.ui.fleet.apply(name, update, now),
                _ => {}
            }
        }
    }

    /// Takes a live summary from the runner `name` of a site.
    pub fn summarize(&mut self, name: &str, summary: &[u8]) -> serde_json::Result<()> {
        let (summary, now) = (serde_json::from_slice::<Summary>(summary)?, Now::read());
        let clock_offset_ms = summary.introduction.now - now.mono_ms as i64;
        let heartbeat =
            Heartbeat { heard_mono_ms: now.mono_ms, clock_offset_ms, ..Heartbeat::default() };
        let summary = RunnerSummary::new("site".into(), summary, Role::Control, Some(heartbeat));
        self.app.update(&format!("site/{name}").into(), Update::Summary(summary.into()), now);
        self.app.ui.effects.clear();
        Ok(())
    }

    /// Delivers a heartbeat from every runner, so that none is shown as stale.
    pub fn hear_all(&mut self) {
        let now = Now::read();
        for (name, _) in &self.links {
            let heartbeat =
                self.app.ui.fleet.runner(name).map(|runner| runner.heartbeat).unwrap_or_default();
            let heartbeat = Heartbeat { heard_mono_ms: now.mono_ms, ..heartbeat };
            self.app.update(name, Update::Heartbeat(heartbeat), now);
        }
    }

    pub fn steps_begun(&self) -> usize {
        let missions = self.app.ui.fleet.runners().flat_map(|runner| runner.record.missions());
        missions.map(|mission| mission.begun_steps().count()).sum()
    }

    /// How many events were understood and applied, assuming that each runner's `seq` starts at 1.
    pub fn events_folded(&self) -> u64 {
        let folded = |runner: &RunnerView| {
            let skipped = runner.garbled + runner.record.unknown + runner.record.unreadable;
            runner.cursor.as_ref().map_or(0, |cursor| cursor.seq.saturating_sub(skipped))
        };
        self.app.ui.fleet.runners().map(folded).sum()
    }

    pub fn press(&mut self, key: char) {
        let now = Now::read();
        let typed = InputEvent::Event(Input::Key(KeyCode::Char(key).into()));
        input::handle(&mut self.app, typed, now.mono_ms, now);
    }

    pub fn seek(&mut self, time_ms: i64) {
        travel::go_to(&mut self.app.ui, Playhead::at(time_ms));
    }

    pub fn forget_screen(&mut self) {
        self.painter = Painter::default();
    }

    /// Refreshes, draws and paints one frame, and returns the bytes for the terminal.
    pub fn frame(&mut self) -> String {
        let mut bytes = String::new();
        self.app.refresh(Now::read());
        self.painter.paint(&self.app.draw(), &mut bytes);
        bytes
    }

    pub fn screen(&mut self) -> String {
        self.app.refresh(Now::read());
        self.app.draw().content.iter().map(|cell| cell.symbol()).collect()
    }
}
