//! The queue of disk work for the store's thread. Sending never blocks, and stops have extra room.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use super::snapshot::JournalEntry;
use crate::{
    control::{Caller, Commit, ledger::LedgerWrite},
    protocol::rpc::HistoryQuery,
};

/// Limits the queued start commands, round debits and history reads.
pub const MAX_JOBS: usize = 16_384;
/// Enough for all the events from halting 10,000 robots that each have a mission.
const MAX_EVENT_BYTES: usize = 64 << 20;
/// Limits stops waiting for the disk. It is large, as an old row could undo a stop that is dropped.
pub const MAX_UNSAVED_WRITES: usize = 50_000;
const MAX_BATCH_JOBS: usize = 4_096;

#[derive(Debug)]
pub enum Job {
    Append(JournalEntry),
    Commit(Commit),
    History { caller: Caller, query: HistoryQuery },
}

/// How much is waiting in the queue.
#[derive(Default)]
struct QueueLoad {
    event_bytes: AtomicUsize,
    other_jobs: AtomicUsize,
}

impl QueueLoad {
    /// Returns the counter that `job` adds to, the amount that it adds, and the counter's limit.
    fn of(&self, job: &Job) -> (&AtomicUsize, usize, usize) {
        match job {
            Job::Append(event) => (&self.event_bytes, event.json.text().len(), MAX_EVENT_BYTES),
            Job::Commit(Commit { intent: None, write, .. })
                if write.as_ref().is_none_or(LedgerWrite::is_in_effect) =>
            {
                (&self.other_jobs, 1, MAX_JOBS + MAX_UNSAVED_WRITES)
            }
            _ => (&self.other_jobs, 1, MAX_JOBS),
        }
    }
}

pub struct Sender {
    jobs: mpsc::Sender<Job>,
    load: Arc<QueueLoad>,
}

pub struct Receiver {
    jobs: mpsc::Receiver<Job>,
    load: Arc<QueueLoad>,
}

pub fn queue() -> (Sender, Receiver) {
    let ((sender, jobs), load) = (mpsc::channel(), Arc::<QueueLoad>::default());
    (Sender { jobs: sender, load: load.clone() }, Receiver { jobs, load })
}

impl Sender {
    /// Queues the job, or returns it if the queue is full or closed.
    pub fn offer(&self, job: Job) -> Option<Job> {
        let (count, size, room) = self.load.of(&job);
        if count.load(Relaxed) >= room {
            return Some(job);
        }
        count.fetch_add(size, Relaxed);
        self.jobs.send(job).err().map(|unsent| unsent.0)
    }
}

impl Receiver {
    /// Returns the waiting jobs, which may be none, or `None` once the queue is closed and empty.
    pub fn batch(&self, time_limit: Duration) -> Option<Vec<Job>> {
        let first = match self.jobs.recv_timeout(time_limit) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return None,
            first => first.ok(),
        };
        let batch: Vec<_> =
            first.into_iter().chain(self.jobs.try_iter().take(MAX_BATCH_JOBS)).collect();
        for (count, size, _) in batch.iter().map(|job| self.load.of(job)) {
            count.fetch_sub(size, Relaxed);
        }
        Some(batch)
    }
}
