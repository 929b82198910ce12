//! The queue to the store. It never waits, and when it is full it still has room for stops.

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

/// Of starts, debits and readings.
pub const MAX_JOBS: usize = 16_384;
/// Room for all the events of a halt of 10,000 robots that each have a mission.
const MAX_EVENT_BYTES: usize = 64 << 20;
/// Stops that wait for the disk. The stored row of one that is dropped would later undo it.
pub const MAX_UNSAVED_WRITES: usize = 50_000;
const MAX_JOBS_A_TURN: usize = 4_096;

#[derive(Debug)]
pub enum Job {
    Append(JournalEntry),
    Commit(Commit),
    History { caller: Caller, query: HistoryQuery },
}

/// What waits in the queue.
#[derive(Default)]
struct Load {
    event_bytes: AtomicUsize,
    other_jobs: AtomicUsize,
}

impl Load {
    /// The count that `job` adds to, by how much, and the most that leaves room for it.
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
    load: Arc<Load>,
}

pub struct Receiver {
    jobs: mpsc::Receiver<Job>,
    load: Arc<Load>,
}

pub fn queue() -> (Sender, Receiver) {
    let ((sender, jobs), load) = (mpsc::channel(), Arc::<Load>::default());
    (Sender { jobs: sender, load: load.clone() }, Receiver { jobs, load })
}

impl Sender {
    /// Gives the job back if the store cannot take it.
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
    /// Empty if nothing came in time, and `None` once the queue is closed and done.
    pub fn batch(&self, time_limit: Duration) -> Option<Vec<Job>> {
        let first = match self.jobs.recv_timeout(time_limit) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return None,
            first => first.ok(),
        };
        let batch: Vec<_> =
            first.into_iter().chain(self.jobs.try_iter().take(MAX_JOBS_A_TURN)).collect();
        for (count, size, _) in batch.iter().map(|job| self.load.of(job)) {
            count.fetch_sub(size, Relaxed);
        }
        Some(batch)
    }
}
