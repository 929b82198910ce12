//! Writes to the terminal on a thread, since a write can block for ever. Only frames wait for it.

use std::{
    io::{self, Write},
    sync::mpsc,
};

use tokio::sync::watch;

/// Frames are sent only to an idle writer, so the queue holds nothing but changes of mode.
const QUEUE: usize = 16;

pub struct TerminalWriter {
    chunks: mpsc::SyncSender<Vec<u8>>,
    sent: u64,
    written: watch::Receiver<u64>,
}

impl TerminalWriter {
    pub fn start() -> io::Result<Self> {
        let (chunks, queue) = mpsc::sync_channel::<Vec<u8>>(QUEUE);
        let (progress, written) = watch::channel(0);
        std::thread::Builder::new().name("terminal".into()).spawn(move || {
            for chunk in queue {
                let mut output = io::stdout().lock();
                if output.write_all(&chunk).and_then(|()| output.flush()).is_err() {
                    return;
                }
                drop(output);
                // Wait for the bytes to leave, or a serial driver would queue many old frames.
                let _ = rustix::termios::tcdrain(io::stdout());
                progress.send_modify(|count| *count += 1);
            }
        })?;
        Ok(Self { chunks, sent: 0, written })
    }

    pub fn send(&mut self, chunk: Vec<u8>) {
        if !chunk.is_empty() && self.chunks.try_send(chunk).is_ok() {
            self.sent += 1;
        }
    }

    pub fn is_idle(&self) -> bool {
        *self.written.borrow() == self.sent
    }

    pub fn has_failed(&self) -> bool {
        self.written.has_changed().is_err()
    }

    /// Resolves when all is written, or writing has failed. Cancel-safe.
    pub async fn idle(&self) {
        let _ = self.written.clone().wait_for(|written| *written == self.sent).await;
    }
}
