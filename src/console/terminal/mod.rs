//! Sets up the real terminal, sends it frames, and restores it however the console ends. Nothing
//! here blocks, so a slow or stalled terminal cannot delay a stop.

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
use ratatui::{
    buffer::Buffer,
    layout::{Rect, Size},
};
use rate_limit::RateLimiter;
use rustix::event::{PollFd, PollFlags, Timespec};
use writer::TerminalWriter;

use super::{
    picture::{DecodedPicture, PictureProtocol},
    settings::Settings,
};
use crate::clock::Now;

/// Switches to the alternate screen, turns bracketed paste on, and hides the cursor.
const ENTER: &str = "\x1b[?1049h\x1b[?2004h\x1b[?25l";
/// Reports only buttons and the wheel. crossterm also asks for motion, which floods a slow link.
const MOUSE: &str = "\x1b[?1000h\x1b[?1006h";
/// Undoes `ENTER` and `MOUSE`. Its first byte cancels any escape sequence that was cut short.
const LEAVE: &str = "\x18\x1b[m\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[?1049l\x1b[?25h";
/// The size assumed for a terminal that does not report one, such as a serial line.
const DEFAULT_SIZE: Size = Size::new(80, 24);

static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    writer: TerminalWriter,
    painter: Painter,
    limiter: Option<RateLimiter>,
    has_mouse: bool,
    /// Escape sequences to send before the next frame.
    unsent: String,
    clipboard: Option<String>,
    is_ringing: bool,
    pictures: Option<PictureProtocol>,
    /// The id and the cells of the picture whose pixels the terminal has, or is about to get.
    placed: Option<(String, Rect)>,
    /// The sequence that draws it, which goes after the next frame.
    unsent_picture: String,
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
            pictures: settings.pictures,
            placed: None,
            unsent_picture: String::new(),
        };
        screen.enter()?;
        Ok(screen)
    }

    /// Puts the terminal in the console's modes. Call it again after a shell or an editor has run.
    pub fn enter(&mut self) -> io::Result<()> {
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        self.unsent = [ENTER, if self.has_mouse { MOUSE } else { "" }].concat();
        self.repaint_all();
        Ok(())
    }

    /// Restores the terminal's modes, waiting at most `time_limit` for it to accept output.
    pub async fn restore(&mut self, time_limit: Duration) {
        if TAKEN.swap(false, Ordering::SeqCst) {
            self.writer.send(LEAVE.into());
            let _ = tokio::time::timeout(time_limit, self.writer.idle()).await;
            // This fails if the terminal has closed, and then there is nobody to tell.
            let _ = terminal::disable_raw_mode();
        }
    }

    pub fn size() -> Size {
        match rustix::termios::tcgetwinsize(io::stdout()) {
            Ok(size) if size.ws_col > 0 && size.ws_row > 0 => Size::new(size.ws_col, size.ws_row),
            _ => DEFAULT_SIZE,
        }
    }

    /// Whether the last frame is still being written. No other is drawn until it is done.
    pub fn is_busy(&self) -> bool {
        !self.writer.is_idle()
    }

    pub async fn ready(&self) {
        self.writer.idle().await;
    }

    /// Sends the changed cells, or as many as a slow link has room for. Returns true if all went.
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
            out += &std::mem::take(&mut self.unsent_picture);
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

    /// Makes the next frame start from the top row, so that the response to a key shows first.
    pub fn paint_from_top(&mut self) {
        self.painter.restart();
    }

    /// Makes the next frame repaint every cell, since a resized terminal may have moved its text.
    pub fn repaint_all(&mut self) {
        self.painter = Painter::default();
        self.unsent.extend(self.placed.take().and(self.pictures).map(PictureProtocol::erase));
    }

    /// Has the terminal draw a picture's pixels after the next frame, unless it is there already.
    pub fn place_picture(&mut self, picture: Option<(&str, &DecodedPicture, Rect)>) {
        let wanted = picture.map(|(id, _, cells)| (id.to_owned(), cells));
        if wanted == self.placed {
            return;
        }
        self.repaint_all();
        if let Some((protocol, (_, decoded, cells))) = self.pictures.zip(picture) {
            (self.placed, self.unsent_picture) = (wanted, protocol.draw(decoded, cells));
        }
    }

    pub fn ring(&mut self) {
        self.is_ringing = true;
    }

    /// Copies text with the OSC 52 sequence, which reaches the operator's clipboard across ssh.
    pub fn copy(&mut self, text: String) {
        self.clipboard = Some(text);
    }

    /// Whether writing has failed, or a panic in another task has already restored the terminal.
    pub fn is_gone(&self) -> bool {
        self.writer.has_failed() || !TAKEN.load(Ordering::SeqCst)
    }
}

/// Waits up to half a second for the terminal to close. macOS cannot poll every terminal, so this
/// also checks whether the terminal's attributes can still be read.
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

    /// The test runs itself again in a pseudo-terminal, since no input makes the binary panic.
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
