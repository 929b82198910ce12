//! The real terminal: taken, drawn on, and given back however the console ends. Nothing here
//! blocks, so a slow or stalled terminal cannot hold up a stop.

mod painter;
mod rate_limit;
mod writer;

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use crossterm::{Command, clipboard::CopyToClipboard, terminal};
pub use painter::Painter;
use ratatui::{buffer::Buffer, layout::Size};
use rate_limit::RateLimiter;
use rustix::event::{PollFd, PollFlags, Timespec};
use writer::TerminalWriter;

use super::settings::Settings;
use crate::clock::Now;

/// The alternate screen, bracketed paste and no cursor.
const ENTER: &str = "\x1b[?1049h\x1b[?2004h\x1b[?25l";
/// Buttons and the wheel. crossterm's own command also asks for every motion, which floods a slow line.
const MOUSE: &str = "\x1b[?1000h\x1b[?1006h";
/// It begins by cancelling a sequence that was cut short.
const LEAVE: &str = "\x18\x1b[m\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[?1049l\x1b[?25h";
/// What is assumed of a terminal that does not say its size, as a serial line does not.
const DEFAULT_SIZE: Size = Size::new(80, 24);

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    writer: TerminalWriter,
    painter: Painter,
    /// `None` unless the line is slow.
    limiter: Option<RateLimiter>,
    has_mouse: bool,
    /// What goes out ahead of the next frame.
    unsent: String,
    clipboard: Option<String>,
    is_ringing: bool,
}

impl Screen {
    pub fn open(settings: &Settings) -> io::Result<Self> {
        if !io::stdout().is_terminal() {
            let advice =
                "the console needs a terminal; for a script, use `reins ls` or `reins tail`";
            return Err(io::Error::other(advice));
        }
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                if TAKEN.swap(false, Ordering::SeqCst) {
                    let mut output = io::stdout();
                    let _ = output.write_all(LEAVE.as_bytes()).and_then(|()| output.flush());
                    let _ = terminal::disable_raw_mode();
                }
                report(panic);
            }));
        });
        let mut screen = Self {
            writer: TerminalWriter::start()?,
            painter: Painter::default(),
            limiter: settings.low_bandwidth.then(RateLimiter::default),
            has_mouse: !settings.no_mouse,
            unsent: String::new(),
            clipboard: None,
            is_ringing: false,
        };
        screen.take()?;
        Ok(screen)
    }

    /// Also after a shell has had the terminal, and has set its own modes.
    pub fn take(&mut self) -> io::Result<()> {
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        self.unsent = [ENTER, if self.has_mouse { MOUSE } else { "" }].concat();
        self.forget();
        Ok(())
    }

    /// Waits no longer than `patience` for a terminal that takes no output.
    pub async fn restore(&mut self, time_limit: Duration) {
        if TAKEN.swap(false, Ordering::SeqCst) {
            self.writer.send(LEAVE.into());
            let _ = tokio::time::timeout(time_limit, self.writer.idle()).await;
            // On a terminal that has gone this fails, and there is nobody left to tell.
            let _ = terminal::disable_raw_mode();
        }
    }

    pub fn size(&self) -> Size {
        match rustix::termios::tcgetwinsize(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => Size::new(size.ws_col, size.ws_row),
            _ => DEFAULT_SIZE,
        }
    }

    /// The last frame is still on its way. No other is drawn meanwhile, so none can queue.
    pub fn is_busy(&self) -> bool {
        !self.writer.is_idle()
    }

    pub async fn ready(&self) {
        self.writer.idle().await;
    }

    /// Sends what differs, or as much of it as a slow line has room for. True if that was all.
    pub fn show(&mut self, frame: &Buffer, is_for_key: bool) -> bool {
        if self.unsent.is_empty() {
            if let Some(text) = self.clipboard.take() {
                let _ = CopyToClipboard::to_clipboard_from(text).write_ansi(&mut self.unsent);
            }
            self.unsent.extend(std::mem::take(&mut self.is_ringing).then_some('\x07'));
        }
        let Some(limiter) = &mut self.limiter else {
            let mut out = std::mem::take(&mut self.unsent);
            self.painter.paint(frame, &mut out);
            self.writer.send(out.into_bytes());
            return true;
        };
        let mono_ms = Now::read().mono_ms;
        let room = limiter.room(self.unsent.len() + self.painter.cost(frame), is_for_key, mono_ms);
        let mut out: String = self.unsent.drain(..room.min(self.unsent.len())).collect();
        let is_whole = self.unsent.is_empty() && self.painter.paint_within(frame, &mut out, room);
        limiter.spend(out.len(), mono_ms);
        self.writer.send(out.into_bytes());
        is_whole
    }

    /// The next frame answers a key.
    pub fn hurry(&mut self) {
        self.painter.restart();
    }

    /// The next frame is drawn whole: a terminal that was resized may have moved its text.
    pub fn forget(&mut self) {
        self.painter = Painter::default();
    }

    pub fn ring(&mut self) {
        self.is_ringing = true;
    }

    /// Through the terminal, with OSC 52, so it reaches the operator's machine across ssh.
    pub fn copy(&mut self, text: String) {
        self.clipboard = Some(text);
    }

    /// Writing has failed, or a panic in another task has given it back.
    pub fn is_gone(&self) -> bool {
        self.writer.has_failed() || !TAKEN.load(Ordering::SeqCst)
    }
}

/// Waits up to half a second for it. macOS cannot poll every terminal, but there too one that has
/// gone has no attributes.
fn hangs_up() -> bool {
    let output = io::stdout();
    let mut watched = [PollFd::new(&output, PollFlags::empty())];
    let polled =
        rustix::event::poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 500_000_000 }));
    polled.is_ok() && watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
        || rustix::termios::tcgetattr(&output).is_err()
}

/// Resolves as soon as the terminal hangs up, with or without a signal.
pub fn hang_up() -> tokio::sync::oneshot::Receiver<()> {
    let (hung_up, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        while !hangs_up() {
            std::thread::sleep(Duration::from_millis(20));
        }
        hung_up.send(())
    });
    receiver
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    const IN_PSEUDO_TERMINAL: &str = "REINS_TEST_PANIC";

    /// It runs itself again in a pseudo-terminal, since no input makes the binary panic.
    #[test]
    fn a_panic_is_reported_on_the_restored_terminal() {
        if std::env::var_os(IN_PSEUDO_TERMINAL).is_some() {
            let _screen = Screen::open(&Settings::default()).unwrap();
            panic!("on purpose");
        }
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let modes = || format!("{:?}", pty.master.get_termios().unwrap().local_flags);
        let before = modes();
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_is_reported_on_the_restored_terminal"]);
        command.env(IN_PSEUDO_TERMINAL, "1");
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = String::new();
        pty.master.try_clone_reader().unwrap().read_to_string(&mut output).unwrap();
        assert!(!child.wait().unwrap().success());
        let (_, after_leaving) = output.split_once("\x1b[?1049l").unwrap();
        assert!(after_leaving.contains("on purpose"), "{output:?}");
        assert_eq!(modes(), before);
    }
}
