//! The loop that joins the terminal and the links to the application.

use std::io::{self, Write};

use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{
    Settings,
    app::{App, Effect},
    terminal::Screen,
    theme::Theme,
    views,
};
use crate::{
    clock::{Now, sleep_until},
    link::{Links, RunnerName, Update},
};

/// Events are drawn at most this often. A key is drawn at once.
const FRAME_MS: u64 = 33;
/// How often bars grow and ages count when nothing arrives.
const TICK_MS: u64 = 250;
/// Updates are folded for this long at most before the keyboard is looked at again.
const FOLD_MS: u64 = 4;

pub async fn run(links: Links, settings: Settings) -> io::Result<()> {
    let endings = Endings::listen()?;
    let mut screen = Screen::take()?;
    let app = App::new(settings, jiff::tz::TimeZone::system(), screen.size()?);
    let mut session = Session { app, links, endings, theme: Theme::terminal() };
    loop {
        let draft = match session.operate(&mut screen).await {
            Ok(Some(draft)) => draft,
            Err(error) if !screen.is_gone() => return Err(error),
            _ => return Ok(()),
        };
        drop(screen);
        let Some(edited) = session.wait_for_editor(&draft).await else { return Ok(()) };
        screen = Screen::take()?;
        session.app.size = screen.size()?;
        session.app.edited(edited.map_err(|error| format!("{error}; the draft is as it was")));
    }
}

struct Session {
    app: App,
    links: Links,
    endings: Endings,
    theme: Theme,
}

impl Session {
    /// Runs until the console should end, or has a draft for the user's own editor.
    async fn operate(&mut self, screen: &mut Screen) -> io::Result<Option<String>> {
        let mut input = EventStream::new();
        let (mut drawn_ms, mut due_ms) = (0, 0);
        loop {
            if Now::read().mono_ms >= due_ms {
                if screen.is_gone() {
                    return Ok(None);
                }
                self.app.refresh(Now::read());
                screen.show(views::draw(&self.app, &self.theme))?;
                drawn_ms = Now::read().mono_ms;
                due_ms = drawn_ms + TICK_MS;
            }
            if self.app.effects.is_empty() {
                tokio::select! {
                    biased;
                    () = self.endings.next(true) => return Ok(None),
                    event = input.next() => {
                        let Some(event) = event.transpose()? else { return Ok(None) };
                        if matches!(event, Event::Resize(..)) {
                            screen.forget();
                        }
                        self.app.input(event, Now::read());
                        due_ms = 0;
                    }
                    update = self.links.next() => {
                        self.fold(update);
                        due_ms = due_ms.min(drawn_ms + FRAME_MS);
                    }
                    () = sleep_until(Some(due_ms)) => {}
                }
            }
            for effect in std::mem::take(&mut self.app.effects) {
                match effect {
                    Effect::Send(runner, request) => self.links.send(&runner, request),
                    Effect::Bell => screen.ring()?,
                    Effect::Edit(draft) => return Ok(Some(draft)),
                    Effect::Quit => return Ok(None),
                }
            }
            // The links share this thread: a stop leaves before the frame that shows it is drawn.
            tokio::task::yield_now().await;
        }
    }

    fn fold(&mut self, first: (RunnerName, Update)) {
        let began = Now::read();
        let mut next = Some(first);
        while let Some((runner, update)) = next {
            let now = Now::read();
            self.app.update(&runner, update, now);
            next = (now.mono_ms < began.mono_ms + FOLD_MS).then(|| self.links.try_next()).flatten();
        }
    }

    /// The links stay served meanwhile. `None` if the console was told to end.
    async fn wait_for_editor(&mut self, draft: &str) -> Option<io::Result<String>> {
        let mut editing = std::pin::pin!(edit(draft));
        loop {
            tokio::select! {
                edited = &mut editing => return Some(edited),
                update = self.links.next() => self.fold(update),
                // Ctrl-C is the editor's while it has the terminal.
                () = self.endings.next(false) => return None,
            }
        }
    }
}

async fn edit(draft: &str) -> io::Result<String> {
    let named = ["VISUAL", "EDITOR"].into_iter().filter_map(|name| std::env::var(name).ok());
    let editor = named.into_iter().find(|editor| !editor.trim().is_empty());
    let editor = editor.unwrap_or_else(|| "vi".into());
    let mut file = tempfile::Builder::new().prefix("mission-").suffix(".json").tempfile()?;
    file.write_all(draft.as_bytes())?;
    // As git does it, so that the variable can hold arguments.
    let mut command = tokio::process::Command::new("sh");
    command.arg("-c").arg(format!("{editor} \"$1\"")).arg("sh").arg(file.path());
    let status = command.kill_on_drop(true).status().await?;
    if !status.success() {
        return Err(io::Error::other(format!("the editor `{editor}` failed ({status})")));
    }
    let saved = std::fs::read(file.path())?;
    Ok(encoding_rs::UTF_8.decode(&saved).0.into_owned())
}

/// The signals that end the console in order.
struct Endings {
    terminate: Signal,
    hang_up: Signal,
    interrupt: Signal,
    quit: Signal,
}

impl Endings {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
        })
    }

    async fn next(&mut self, from_keyboard_too: bool) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.hang_up.recv() => return,
                _ = self.interrupt.recv() => {}
                _ = self.quit.recv() => {}
            }
            if from_keyboard_too {
                return;
            }
        }
    }
}
