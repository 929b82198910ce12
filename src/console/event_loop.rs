//! The console's I/O: feeds keys and updates to `App`, shows frames, and carries out effects.

use std::{io, time::Duration};

use rustix::process::Signal as Raised;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    task::JoinSet,
};

use super::{
    app::App,
    effect::ConsoleEffect,
    external_editor, input,
    keyboard::{InputEvent, Keyboard},
    picture::{self, DecodedPicture},
    picture_loading,
    settings::Settings,
    terminal::Screen,
    theme::Theme,
    travel,
};
use crate::{
    clock::{Now, sleep_until},
    fleet::LogLine,
    link::{Links, RunnerName, Update},
    protocol::{self, Level},
    text,
};

/// Updates from runners cause a frame at most this often. A key causes one at once.
const FRAME_MS: u64 = 25;
/// When nothing arrives, a frame is still drawn this often, so that bars and ages advance.
const TICK_MS: u64 = 250;
/// On a slow link, this replaces both `FRAME_MS` and `TICK_MS`.
const SLOW_FRAME_MS: u64 = 1_000;
/// If only part of a frame fitted on a slow link, the rest is tried again after this long.
const REST_MS: u64 = 100;
/// A dialog is drawn once the keys pause, or after this long at the latest.
const DIALOG_MS: u64 = 100;
/// The loop spends at most this long on a burst of keys or of updates before it checks the other.
const BURST_MS: u64 = 2;
/// How long to wait to restore the terminal. It is enough for a whole frame at 9,600 baud.
const TIMEOUT: Duration = Duration::from_secs(8);
const TIMEOUT_ON_SIGNAL: Duration = Duration::from_secs(1);

pub async fn run(links: Links, settings: Settings) -> io::Result<()> {
    EventLoop::open(Some(links), new_app(settings))?.run().await
}

/// Runs the console on a recording, with the playhead at its end. Events may come in any order.
/// `warnings` are shown on the first screen.
pub async fn replay(
    events: impl IntoIterator<Item = (RunnerName, protocol::Event)>,
    warnings: &[String],
    settings: Settings,
) -> io::Result<()> {
    let mut app = new_app(settings);
    travel::open_file(&mut app.ui, events, warnings);
    if app.ui.event_store.last().is_none() {
        return Err(io::Error::other("there are no events to show"));
    }
    EventLoop::open(None, app)?.run().await
}

fn new_app(settings: Settings) -> App {
    App::new(settings, jiff::tz::TimeZone::system(), Screen::size())
}

struct EventLoop {
    app: App,
    /// This is `None` when the console shows a recording.
    links: Option<Links>,
    screen: Screen,
    shutdown: ShutdownSignals,
    continued: Signal,
    resized: Signal,
    /// Work on files and pictures, which must not keep a key waiting.
    jobs: JoinSet<JobResult>,
}

enum JobResult {
    Saved(LogLine),
    Decoded(String, Result<DecodedPicture, String>),
    Read(io::Result<String>),
}

/// Why the console gives the terminal back, for good or for a while.
enum ExitReason {
    Quit,
    /// A signal arrived, or the terminal closed.
    Ended,
    Suspend,
    Edit(String),
}

async fn next_update(links: &mut Option<Links>) -> (RunnerName, Update) {
    match links {
        Some(links) => links.next().await,
        None => std::future::pending().await,
    }
}

impl EventLoop {
    fn open(links: Option<Links>, mut app: App) -> io::Result<Self> {
        let shutdown = ShutdownSignals::listen()?;
        let continued = signal(SignalKind::from_raw(Raised::CONT.as_raw()))?;
        let resized = signal(SignalKind::window_change())?;
        let screen = Screen::open(&app.ui.settings)?;
        app.ui.size = Screen::size();
        app.ui.is_read_only = links.as_ref().is_some_and(|links| links.address_book().read_only);
        Ok(Self { app, links, screen, shutdown, continued, resized, jobs: JoinSet::new() })
    }

    async fn run(mut self) -> io::Result<()> {
        // Apply the waiting updates first, or the first frame would say that there is no runner.
        if let Some(first) = self.links.as_mut().and_then(Links::try_next) {
            self.apply_updates(first);
        }
        loop {
            let reason = self.operate(Keyboard::open()?).await;
            let is_ended = matches!(reason, ExitReason::Ended);
            self.screen.restore(if is_ended { TIMEOUT_ON_SIGNAL } else { TIMEOUT }).await;
            match reason {
                ExitReason::Quit | ExitReason::Ended => break,
                // Stop the whole process group, as the terminal's own Ctrl-Z would. The system
                // ignores the signal if there is no shell to return to.
                ExitReason::Suspend => rustix::process::kill_current_process_group(Raised::TSTP)?,
                ExitReason::Edit(draft) => {
                    let Some(edited) = self.wait_for_editor(&draft).await else { break };
                    self.app.edited(edited);
                }
            }
            self.screen.enter()?;
            self.app.ui.size = Screen::size();
        }
        let _ = tokio::time::timeout(TIMEOUT_ON_SIGNAL / 2, self.jobs.join_all()).await;
        Ok(())
    }

    async fn operate(&mut self, mut keyboard: Keyboard) -> ExitReason {
        let is_slow = self.app.ui.settings.low_bandwidth;
        let (frame_ms, tick_ms) =
            if is_slow { (SLOW_FRAME_MS, SLOW_FRAME_MS) } else { (FRAME_MS, TICK_MS) };
        let (mut refreshed_ms, mut due_ms, mut needed_since_ms) = (0, 0, 0);
        let (mut needs_frame, mut is_for_key) = (false, true);
        loop {
            if self.screen.is_gone() {
                return ExitReason::Ended;
            }
            let is_due = Now::read().mono_ms >= due_ms;
            if is_due {
                self.app.refresh(Now::read());
                refreshed_ms = Now::read().mono_ms;
                needed_since_ms = if needs_frame { needed_since_ms } else { refreshed_ms };
                (due_ms, needs_frame) = (refreshed_ms + tick_ms, true);
            }
            let is_early = self.app.is_dialog_early() && refreshed_ms < needed_since_ms + DIALOG_MS;
            if needs_frame && !is_early && !self.screen.is_busy() {
                needs_frame = false;
                let drawn_mono_ms = Now::read().mono_ms;
                let frame = self.app.draw();
                let shown = self.app.ui.picture.as_ref().zip(self.app.pixels);
                self.screen.place_picture(shown.and_then(|(shown, cells)| {
                    Some((
                        &*shown.picture.picture_id,
                        shown.decoded.as_ref()?.as_ref().ok()?,
                        cells,
                    ))
                }));
                match self.screen.show(&frame, is_for_key) {
                    true => {
                        is_for_key = false;
                        self.app.drawn(drawn_mono_ms);
                    }
                    false => due_ms = refreshed_ms + REST_MS,
                }
            }
            if self.app.ui.effects.is_empty() {
                tokio::select! {
                    biased;
                    () = self.shutdown.next(true) => return ExitReason::Ended,
                    typed = keyboard.next() => {
                        let Some(typed) = typed else { return ExitReason::Ended };
                        if self.take_input(typed, &mut keyboard) {
                            self.screen.paint_from_top();
                            (due_ms, is_for_key) = (0, true);
                        }
                    }
                    _ = self.resized.recv() => {
                        self.screen.repaint_all();
                        (self.app.ui.size, due_ms, is_for_key) = (Screen::size(), 0, true);
                    }
                    _ = self.continued.recv() => {
                        if self.screen.enter().is_err() {
                            return ExitReason::Ended;
                        }
                        (self.app.ui.size, due_ms) = (Screen::size(), 0);
                    }
                    Some(Ok(result)) = self.jobs.join_next() => {
                        self.take_result(result);
                        due_ms = 0;
                    }
                    () = self.screen.ready(), if needs_frame && !is_early => {}
                    update = next_update(&mut self.links) => {
                        // On a slow link, the answer to a command is drawn at once, as a key is.
                        if self.apply_updates(update) && is_slow {
                            (due_ms, is_for_key) = (0, true);
                        }
                        due_ms = due_ms.min(refreshed_ms + frame_ms);
                    }
                    () = sleep_until(Some(due_ms)) => {}
                }
            }
            for effect in std::mem::take(&mut self.app.ui.effects) {
                if let Some(reason) = self.carry_out(effect) {
                    return reason;
                }
            }
            // The links run on this thread. Yielding lets them send a stop before the next frame.
            tokio::task::yield_now().await;
        }
    }

    /// Handles a burst of keys without drawing between them, so that a stop at its end is not late.
    fn take_input(&mut self, first: (InputEvent, u64), keyboard: &mut Keyboard) -> bool {
        let began = Now::read();
        let (mut next, mut has_changed) = (Some(first), false);
        while let Some((typed, read_mono_ms)) = next {
            let now = Now::read();
            has_changed |= input::handle(&mut self.app, typed, read_mono_ms, now);
            let goes_on = self.app.ui.effects.is_empty() && now.mono_ms < began.mono_ms + BURST_MS;
            next = goes_on.then(|| keyboard.try_next()).flatten();
        }
        has_changed
    }

    fn carry_out(&mut self, effect: ConsoleEffect) -> Option<ExitReason> {
        match effect {
            ConsoleEffect::Send(runner, request) => self.links.as_mut()?.send(&runner, request),
            ConsoleEffect::Copy(text) => self.screen.copy(text),
            ConsoleEffect::Save(export) => self.start_job(|| JobResult::Saved(export.save())),
            ConsoleEffect::SavePicture(export) => {
                self.start_job(|| JobResult::Saved(export.save()))
            }
            ConsoleEffect::Decode { picture_id, base64 } => {
                self.start_job(move || JobResult::Decoded(picture_id, picture::decode(&base64)))
            }
            ConsoleEffect::Read(path) => {
                self.start_job(move || JobResult::Read(text::read_small_file(&path)))
            }
            ConsoleEffect::Connect(runner) => {
                let links = self.links.as_mut()?;
                match runner.parse().and_then(|address| links.add(address)) {
                    Ok(name) => self.app.ui.say(Level::Info, format!("added {name}")),
                    Err(error) => self.app.ui.warn(format!("{error:#}")),
                }
            }
            ConsoleEffect::Disconnect(runner) => self.links.as_mut()?.remove(&runner),
            ConsoleEffect::Theme(name) => self.change_theme(name),
            ConsoleEffect::Bell => self.screen.ring(),
            ConsoleEffect::Redraw => self.screen.repaint_all(),
            ConsoleEffect::Edit(draft) => return Some(ExitReason::Edit(draft)),
            ConsoleEffect::Suspend => return Some(ExitReason::Suspend),
            ConsoleEffect::Quit => return Some(ExitReason::Quit),
        }
        None
    }

    fn start_job(&mut self, job: impl FnOnce() -> JobResult + Send + 'static) {
        self.jobs.spawn_blocking(job);
    }

    fn take_result(&mut self, result: JobResult) {
        match result {
            JobResult::Saved(line) => self.app.ui.say(line.level, line.text),
            JobResult::Decoded(id, decoded) => {
                picture_loading::decoded(&mut self.app.ui, &id, decoded)
            }
            JobResult::Read(text) => self.app.file_read(text),
        }
    }

    fn change_theme(&mut self, name: Option<String>) {
        let folder = &self.app.ui.settings.folder;
        match name.map(|name| Theme::load(&name, folder)) {
            Some(Ok(theme)) => self.app.ui.settings.theme = theme,
            Some(Err(error)) => self.app.ui.warn(error.to_string()),
            None => self.app.ui.warn(format!("say which: {}", Theme::names(folder).join(", "))),
        }
    }

    /// Applies a burst of updates. Returns true if one of them was the outcome of a command.
    fn apply_updates(&mut self, first: (RunnerName, Update)) -> bool {
        let began = Now::read();
        let (mut next, mut is_answer) = (Some(first), false);
        while let Some((runner, update)) = next {
            let now = Now::read();
            is_answer |= matches!(update, Update::Command { .. });
            self.app.update(&runner, update, now);
            let links = self.links.as_mut().filter(|_| now.mono_ms < began.mono_ms + BURST_MS);
            next = links.and_then(Links::try_next);
        }
        is_answer
    }

    /// Keeps applying updates while the editor runs. Returns `None` if the console must exit.
    async fn wait_for_editor(&mut self, draft: &str) -> Option<io::Result<String>> {
        let secrets =
            self.links.iter().flat_map(|links| links.address_book().secret_variables.clone());
        let mut editing = std::pin::pin!(external_editor::edit(draft, secrets.collect()));
        loop {
            tokio::select! {
                edited = &mut editing => return Some(edited),
                update = next_update(&mut self.links) => drop(self.apply_updates(update)),
                // Ctrl-C is meant for the editor, so the console ignores it here.
                () = self.shutdown.next(false) => return None,
            }
        }
    }
}

/// The events on which the console exits cleanly: four signals, and the terminal closing.
struct ShutdownSignals {
    terminate: Signal,
    hang_up: Signal,
    interrupt: Signal,
    quit: Signal,
    terminal_gone: oneshot::Receiver<()>,
}

impl ShutdownSignals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
            terminal_gone: super::terminal::hang_up(),
        })
    }

    async fn next(&mut self, from_keyboard_too: bool) {
        loop {
            tokio::select! {
                _ = self.terminate.recv() => return,
                _ = self.hang_up.recv() => return,
                _ = &mut self.terminal_gone => return,
                _ = self.interrupt.recv() => {}
                _ = self.quit.recv() => {}
            }
            if from_keyboard_too {
                return;
            }
        }
    }
}
