//! The console without a terminal, for `benches/seek.rs`.

use ratatui::layout::Size;

use super::{Settings, app::App, views};
use crate::{
    clock::Now,
    protocol::{Event, Json},
    replay::{Playhead, Tape},
};

pub struct Replay(App);

impl Replay {
    /// Takes events as JSON, each with its runner's name.
    pub fn of(events: impl Iterator<Item = (String, String)>) -> Self {
        let decode = |(runner, text): (String, String)| {
            Some((runner.into(), Event::decode(Json::parse(&text).ok()?)))
        };
        let mut app = App::new(Settings::default(), jiff::tz::TimeZone::UTC, Size::new(200, 50));
        app.open_file(Tape::of_file(events.filter_map(decode)), &[]);
        Self(app)
    }

    /// All that follows a jump to this time, up to the text of the frame.
    pub fn seek(&mut self, time_ms: i64) -> String {
        self.0.go_to(Playhead::at(time_ms));
        self.0.refresh(Now::read());
        views::draw(&self.0).content.iter().map(|cell| cell.symbol()).collect()
    }
}
