//! Reads the terminal on a thread, and reports what was typed and how long the pauses were.
//! crossterm's reader is not used, because it assumes that each read holds whole keys. Over ssh,
//! keys arrive split and joined, so that reader can lose a stop key or invent one.

mod decoder;
mod sequences;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    os::{
        fd::{AsFd, AsRawFd},
        unix::net::UnixStream,
    },
    time::Duration,
};

pub use decoder::{Decoder, InputEvent, SILENCES_MS};
use filedescriptor::{POLLIN, pollfd};
use tokio::sync::mpsc;

use crate::clock::Now;

const QUEUE: usize = 1_024;

/// An input, and the `mono_ms` at which it was read.
pub type TimedInput = (InputEvent, u64);

/// The reading thread runs until this is dropped.
pub struct Keyboard {
    typed: mpsc::Receiver<TimedInput>,
    /// Closing this socket wakes the thread, which then ends without another read.
    _running: UnixStream,
}

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        let terminal = match io::stdin().is_terminal() {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open("/dev/tty")?,
        };
        let (_running, stop) = UnixStream::pair()?;
        let (sender, typed) = mpsc::channel(QUEUE);
        std::thread::Builder::new()
            .name("keyboard".into())
            .spawn(move || read(terminal, &stop, &sender))?;
        Ok(Self { typed, _running })
    }

    /// Returns `None` once the terminal has
    /// closed.
    pub async fn next(&mut self) -> Option<TimedInput> {
        self.typed.recv().await
    }

    pub fn try_next(&mut self) -> Option<TimedInput> {
        self.typed.try_recv().ok()
    }
}

/// A silence is reported only when a poll times out, so a stalled console never invents a pause.
fn read(mut terminal: File, stop: &UnixStream, sender: &mpsc::Sender<TimedInput>) -> Option<()> {
    let (mut decoder, mut bytes, mut silent_ms) = (Decoder::default(), [0; 4096], 0);
    loop {
        let next_ms = SILENCES_MS.into_iter().find(|ms| *ms > silent_ms);
        let mut watched = [stop.as_raw_fd(), terminal.as_raw_fd()].map(|fd| pollfd {
            fd,
            events: POLLIN,
            revents: 0,
        });
        let typed = match filedescriptor::poll(
            &mut watched,
            next_ms.map(|ms| Duration::from_millis(ms - silent_ms)),
        ) {
            Ok(0) => {
                silent_ms = next_ms?;
                decoder.silence(silent_ms)
            }
            Ok(_) if watched[0].revents != 0 => return None,
            Ok(_) => match terminal.read(&mut bytes) {
                Ok(count @ 1..) => {
                    silent_ms = 0;
                    decoder.feed(&bytes[..count])
                }
                Err(error) if is_transient(&error) => continue,
                _ => return None,
            },
            Err(filedescriptor::Error::Poll(error) | filedescriptor::Error::Io(error))
                if is_transient(&error) =>
            {
                continue;
            }
            Err(_) => return None,
        };
        let read_mono_ms = Now::read().mono_ms;
        typed.into_iter().try_for_each(|typed| sender.blocking_send((typed, read_mono_ms))).ok()?;
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
