//! Standard input, or a named pipe.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::Duration,
};

use super::{intake::Intake, text::Text, unknown};

const CHUNK_BYTES: usize = 64 << 10;
const QUEUED_CHUNKS: usize = 64;
/// After this long without a byte there is no more for now.
const LULL: Duration = Duration::from_millis(50);

pub struct Pipe {
    pub text: Text,
    pub has_ended: bool,
    inflow: Inflow,
}

/// A blocking read could not say "no more for now", so another thread does the reading.
struct Inflow {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    is_closed: bool,
}

impl Read for Inflow {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.chunks.recv_timeout(LULL) {
                Ok(chunk) => self.chunk = io::Cursor::new(chunk?),
                Err(why) => self.is_closed = why == RecvTimeoutError::Disconnected,
            }
        }
        self.chunk.read(bytes)
    }
}

impl Pipe {
    pub fn stdin(label: &str) -> io::Result<Self> {
        let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Self::start(move || Ok(input), label)
    }

    pub fn named(path: &Path, label: &str) -> io::Result<Self> {
        let path = path.to_owned();
        Self::start(move || File::open(path), label)
    }

    /// Waits until its kind is known.
    pub fn recognised(input: impl Read + Send + 'static, label: &str) -> io::Result<Self> {
        let mut pipe = Self::start(move || Ok(input), label)?;
        while pipe.text.kind().is_none() {
            pipe.recognise()?;
        }
        Ok(pipe)
    }

    /// Opening a named pipe waits for its writer.
    fn start<Input: Read>(
        open: impl FnOnce() -> io::Result<Input> + Send + 'static,
        label: &str,
    ) -> io::Result<Self> {
        let (sender, chunks) = mpsc::sync_channel(QUEUED_CHUNKS);
        std::thread::Builder::new().name("pipe".into()).spawn(move || {
            let pumped = open().and_then(|mut file| {
                let mut bytes = vec![0; CHUNK_BYTES];
                while let count @ 1.. = file.read(&mut bytes)?
                    && sender.send(Ok(bytes[..count].to_vec())).is_ok()
                {}
                Ok(())
            });
            pumped.err().map(|error| sender.send(Err(error)))
        })?;
        let inflow = Inflow { chunks, chunk: io::Cursor::default(), is_closed: false };
        Ok(Self { text: Text::new(label), has_ended: false, inflow })
    }

    fn recognise(&mut self) -> io::Result<()> {
        self.text.recognise(&mut self.inflow)?;
        if self.inflow.is_closed {
            self.text.decide()?;
            self.text.kind().ok_or_else(|| unknown("it is empty"))?;
        }
        Ok(())
    }

    pub fn poll(&mut self, intake: &mut Intake) -> io::Result<()> {
        if self.has_ended {
            return Ok(());
        }
        self.recognise()?;
        self.text.read(&mut self.inflow, intake)?;
        if self.inflow.is_closed {
            self.text.finish(intake);
            self.has_ended = true;
        }
        Ok(())
    }
}
