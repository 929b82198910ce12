//! Presses keys on the real application, with scripted runners in place of links.

mod agents;
mod aim;
mod approvals;
mod bulk;
mod bytes;
mod claims;
mod control;
mod explain;
mod halt_all;
mod inbox;
mod lists;
mod manual;
mod map;
mod movement;
mod new_mission;
mod new_view;
mod overview;
mod pictures;
mod report;
mod rerun;
mod screens;
mod settings;
mod spoiled;
mod stops;
mod tools;
mod travel;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Size;
use serde_json::json;

use super::{
    Settings, app::App, effect::ConsoleEffect, input, keyboard::InputEvent, overview::SortKey,
};
use crate::{
    fleet::script::{Script, now_at},
    link::{Delivery, Heartbeat, LinkRequest, Outage, OutageKind, OutgoingCommand, Update},
    protocol::{Accepted, Action},
};

struct TestConsole {
    app: App,
    /// The script of the runner that is named `dock`.
    dock: Script,
}

impl TestConsole {
    fn empty() -> Self {
        let settings = Settings { operator: "ana".into(), bell: true, ..Settings::default() };
        let mut app = App::new(settings, jiff::tz::TimeZone::UTC, Size::new(80, 24));
        // With the robots in a fixed order, a test's keys reach the same one whatever has failed.
        app.ui.overview.sort = SortKey::Robot;
        Self { app, dock: Script::dock() }
    }

    fn new(story: impl FnOnce(&mut Script) -> &mut Script) -> Self {
        let mut console = Self::empty();
        story(&mut console.dock);
        let connection = console.dock.connection();
        console.connect("dock", connection);
        console
    }

    /// An agent's first three rounds failed in the same way, and the fourth is about to retry a
    /// pick.
    fn runaway() -> Self {
        Self::new(|dock| {
            for round in 1..=3 {
                dock.budget("active", round, 5);
                dock.failing_mission(&format!("mn_{round}"), Some(round)).wait(1000);
            }
            dock.budget("active", 4, 5).until_backoff("mn_4", Some(4)).wait(500)
        })
    }

    /// Puts the robots in the order that a real console starts with.
    fn worst_first(&mut self) -> &mut Self {
        self.palette("sort state").app.ui.message = None;
        self
    }

    fn connect(&mut self, name: &str, connection: [Update; 3]) {
        connection.into_iter().for_each(|update| self.update(name, update));
        self.update(name, Update::Past { events: Vec::new(), more: false });
    }

    fn update(&mut self, name: &str, update: Update) {
        let now = now_at(self.dock.mono_ms);
        self.app.update(&name.into(), update, now);
        self.app.refresh(now);
    }

    fn then(&mut self, story: impl FnOnce(&mut Script) -> &mut Script) -> &mut Self {
        let events = std::mem::take(&mut story(&mut self.dock).events);
        self.update("dock", Update::Live(events));
        self
    }

    fn exit(&mut self, name: &str) {
        let message = format!("{name} has exited");
        self.update(name, Update::Down(Outage { kind: OutageKind::Exited, message }));
    }

    /// Delivers input as a person would: after a frame was drawn, and with a pause on each side.
    fn input(&mut self, event: Event) -> &mut Self {
        self.take([InputEvent::Event(event), InputEvent::Silence(300)])
    }

    fn take(&mut self, typed: impl IntoIterator<Item = InputEvent>) -> &mut Self {
        let now = now_at(self.dock.mono_ms);
        for typed in typed {
            input::handle(&mut self.app, typed, now.mono_ms, now);
            self.app.refresh(now);
            self.app.drawn(now.mono_ms);
        }
        self
    }

    fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.app.ui.size = Size { width, height };
        self.app.refresh(now_at(self.dock.mono_ms));
        self
    }

    /// Presses keys by their names, which are separated by spaces.
    fn press(&mut self, keys: &str) -> &mut Self {
        for name in keys.split_whitespace() {
            self.input(Event::Key(key(name)));
        }
        self
    }

    fn type_text(&mut self, text: &str) -> &mut Self {
        for letter in text.chars() {
            self.input(Event::Key(KeyCode::Char(letter).into()));
        }
        self
    }

    fn palette(&mut self, text: &str) -> &mut Self {
        self.press(":").type_text(text).press("Enter")
    }

    /// The commands sent since the last call, each with its runner.
    fn commands(&mut self) -> Vec<(String, OutgoingCommand)> {
        let sent = self.app.ui.effects.drain(..).filter_map(|effect| match effect {
            ConsoleEffect::Send(runner, LinkRequest::Command(order)) => {
                Some((runner.to_string(), order))
            }
            _ => None,
        });
        sent.collect()
    }

    fn actions(&mut self) -> Vec<Action> {
        self.commands().into_iter().map(|(_, order)| order.action).collect()
    }

    fn answer(&mut self, state: Delivery) -> Vec<OutgoingCommand> {
        let commands = self.commands();
        for (runner, order) in &commands {
            let command_id = order.command_id.clone();
            self.update(runner, Update::Command { command_id, state: state.clone() });
        }
        commands.into_iter().map(|(_, order)| order).collect()
    }

    fn accept(&mut self) -> Vec<OutgoingCommand> {
        self.answer(Delivery::Answered(Ok(Accepted::changed(true))))
    }

    fn screen(&mut self) -> String {
        self.app.refresh(now_at(self.dock.mono_ms));
        let buffer = self.app.draw();
        let rows = buffer.content.chunks(buffer.area.width.max(1).into());
        let text =
            |row: &[ratatui::buffer::Cell]| String::from_iter(row.iter().map(|c| c.symbol()));
        Vec::from_iter(rows.map(|row| text(row).trim_end().to_owned())).join("\n")
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no `{text}` in:\n{screen}");
        self
    }

    #[track_caller]
    fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "`{text}` is in:\n{screen}");
        self
    }
}

fn key(name: &str) -> KeyEvent {
    if let Some(letter) = name.strip_prefix("Ctrl-") {
        return KeyEvent::new(key(&letter.to_lowercase()).code, KeyModifiers::CONTROL);
    }
    KeyEvent::from(match name {
        "Enter" => KeyCode::Enter,
        "Esc" => KeyCode::Esc,
        "Tab" => KeyCode::Tab,
        "Up" => KeyCode::Up,
        "Down" => KeyCode::Down,
        "Left" => KeyCode::Left,
        "Right" => KeyCode::Right,
        "Home" => KeyCode::Home,
        "End" => KeyCode::End,
        "PageUp" => KeyCode::PageUp,
        "PageDown" => KeyCode::PageDown,
        "Backspace" => KeyCode::Backspace,
        "Space" => KeyCode::Char(' '),
        "F9" => KeyCode::F(9),
        _ => KeyCode::Char(name.parse().unwrap()),
    })
}

fn halt(robot: &str) -> Action {
    Action::HaltRobot { robot_id: robot.into() }
}

fn halted() -> serde_json::Value {
    json!({"halted": {"by": "ana", "reason": "spill"}})
}

fn heartbeat(mono_ms: u64, behind_ms: u64) -> Update {
    let clock_offset_ms = now_at(0).wall_ms;
    Update::Heartbeat(Heartbeat {
        heard_mono_ms: mono_ms,
        round_trip_ms: 1,
        clock_offset_ms,
        behind_ms,
    })
}

fn halt_fleet() -> Action {
    Action::HaltFleet { list: false }
}
