//! The real terminal: taken, drawn on, and given back however the console ends.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
};

use crossterm::{cursor, event, execute, queue, style, terminal};
use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
    layout::Size,
};
use rustix::event::{PollFd, PollFlags, Timespec};

/// A frame leaves in one write, so that it never shows half drawn.
const FRAME_BYTES: usize = 64 << 10;

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Dropping it gives the terminal back. ratatui's own `Terminal` is not used: it writes on every
/// draw even when nothing changed, and its drop panics on a terminal that has gone.
pub struct Screen {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    shown: Buffer,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        if !io::stdout().is_terminal() {
            let advice =
                "the console needs a terminal; for a script, use `reins ls` or `reins tail`";
            return Err(io::Error::other(advice));
        }
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        let backend = CrosstermBackend::new(BufWriter::with_capacity(FRAME_BYTES, io::stdout()));
        let mut screen = Self { backend, shown: Buffer::default() };
        execute!(
            screen.backend,
            terminal::EnterAlternateScreen,
            event::EnableBracketedPaste,
            cursor::Hide
        )?;
        Ok(screen)
    }

    pub fn size(&self) -> io::Result<Size> {
        self.backend.size()
    }

    /// Writes only the cells that differ, and nothing at all if none do.
    pub fn show(&mut self, frame: Buffer) -> io::Result<()> {
        if frame == self.shown {
            return Ok(());
        }
        if frame.area != self.shown.area {
            queue!(self.backend, terminal::Clear(terminal::ClearType::All))?;
            self.shown = Buffer::empty(frame.area);
        }
        self.backend.draw(self.shown.diff(&frame).into_iter())?;
        self.shown = frame;
        Write::flush(&mut self.backend)
    }

    /// The next frame is drawn whole: a terminal that was resized may have moved its text.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    pub fn ring(&mut self) -> io::Result<()> {
        execute!(self.backend, style::Print('\x07'))
    }

    /// It hung up, with or without a signal; or a panic in another task has given it back.
    pub fn is_gone(&self) -> bool {
        let output = io::stdout();
        let mut watched = [PollFd::new(&output, PollFlags::empty())];
        let polled = rustix::event::poll(&mut watched, Some(&Timespec::default()));
        let hung_up = watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR);
        (polled.is_ok() && hung_up) || !TAKEN.load(Ordering::SeqCst)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // On a terminal that has gone these fail, and there is nobody left to tell.
        let _ = execute!(
            io::stdout(),
            event::DisableBracketedPaste,
            terminal::LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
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
            // With no drop, only the hook can give the terminal back.
            std::mem::forget(Screen::take().unwrap());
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
