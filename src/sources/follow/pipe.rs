//! Reads records from standard input or a named pipe.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    time::Duration,
};

use super::{intake::Intake, text::JsonText, unknown_kind};

const CHUNK_BYTES: usize = 64 << 10;
const QUEUED_CHUNKS: usize = 64;
/// A poll ends when no byte has arrived for this long.
const IDLE_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Pipe {
    pub text: JsonText,
    pub has_ended: bool,
    reader: ChunkReader,
}

/// Reads chunks from another thread, because a blocking read could not time out.
struct ChunkReader {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: io::Cursor<Vec<u8>>,
    is_closed: bool,
}

impl Read for ChunkReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.chunks.recv_timeout(IDLE_TIMEOUT) {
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

    /// Blocks until enough has arrived to recognise the kind of records.
    pub fn recognised(input: impl Read + Send + 'static, label: &str) -> io::Result<Self> {
        let mut pipe = Self::start(move || Ok(input), label)?;
        while pipe.text.kind().is_none() {
            pipe.recognise()?;
        }
        Ok(pipe)
    }

    /// Calls `open` on the reading thread, because opening a named pipe waits for its writer.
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
        let reader = ChunkReader { chunks, chunk: io::Cursor::default(), is_closed: false };
        Ok(Self { text: JsonText::new(label), has_ended: false, reader })
    }

    fn recognise(&mut self) -> io::Result<()> {
        self.text.recognise(&mut self.reader)?;
        if self.reader.is_closed {
            self.text.decide()?;
            self.text.kind().ok_or_else(|| unknown_kind("it is empty"))?;
        }
        Ok(())
    }

    pub fn poll(&mut self, intake: &mut Intake) -> io::Result<()> {
        if self.has_ended {
            return Ok(());
        }
        self.recognise()?;
        self.text.read(&mut self.reader, intake)?;
        if self.reader.is_closed {
            self.text.finish(intake);
            self.has_ended = true;
        }
        Ok(())
    }
}
