//! Writes a log on a thread of its own, so that a slow or full disk never delays a stop.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, SyncSender},
    },
    time::Duration,
};

use super::file::LogFile;
use crate::text;

const MAX_QUEUED_LINES: usize = 4_096;
const MAX_LINE_BYTES: usize = 1_024;
const FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

enum Queued {
    Line(String),
    /// Answered when every earlier line has been written.
    Flush(SyncSender<()>),
}

pub struct LogWriter {
    queue: SyncSender<Queued>,
    /// The lines that found the queue full or could not be written, since the log last said so.
    lost: Arc<AtomicU64>,
}

impl LogWriter {
    pub fn start(file: LogFile) -> io::Result<Self> {
        let (queue, queued) = mpsc::sync_channel(MAX_QUEUED_LINES);
        let writer = Self { queue, lost: Arc::default() };
        let lost = writer.lost.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || {
            for item in queued {
                match item {
                    Queued::Line(line) => append(&file, line, &lost),
                    Queued::Flush(done) => drop(done.send(())),
                }
            }
        })?;
        Ok(writer)
    }

    /// Queues `event` as one line that is safe to show on a terminal. It never blocks.
    pub fn send(&self, event: &str) {
        let line = text::clean(event.trim_end());
        let line = format!("{}\n", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]);
        if self.queue.try_send(Queued::Line(line)).is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
    }

    pub fn flush(&self) {
        let (done, written) = mpsc::sync_channel(1);
        // A full queue has no room for the request. The wait then only gives the thread time.
        let _unsent = self.queue.try_send(Queued::Flush(done));
        let _ = written.recv_timeout(FLUSH_TIMEOUT);
    }
}

fn append(file: &LogFile, mut line: String, lost: &AtomicU64) {
    let count = lost.swap(0, Relaxed);
    if count > 0 {
        line +=
            &format!("{:.6}  WARN reins::log: {count} lines were lost\n", jiff::Timestamp::now());
    }
    if file.append(&line).is_err() {
        lost.fetch_add(count + 1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_event_is_one_short_line_with_no_escapes() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let writer = LogWriter::start(LogFile::open(file.path(), 1 << 20).unwrap()).unwrap();
        writer.send(&format!("a\nb\u{1b}[2J{}\n", "é".repeat(5_000)));
        while fs::read(&file).unwrap().is_empty() {
            writer.flush();
        }
        let written = fs::read_to_string(&file).unwrap();
        assert!(written.starts_with("a b\u{fffd}[2Jé") && written.ends_with("é\n"), "{written}");
        assert!(written.len() <= MAX_LINE_BYTES + 1);
    }

    #[test]
    fn lines_that_could_not_be_written_are_counted_in_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let (path, lost) = (folder.path().join("reins.log"), AtomicU64::new(0));
        let file = LogFile::open(&path, 1 << 20).unwrap();
        fs::remove_dir_all(&folder).unwrap();
        (0..3).for_each(|_| append(&file, "lost\n".into(), &lost));
        fs::create_dir(&folder).unwrap();
        append(&file, "kept\n".into(), &lost);
        let written = fs::read_to_string(path).unwrap();
        assert!(written.starts_with("kept\n") && written.ends_with(" 3 lines were lost\n"));
    }
}
