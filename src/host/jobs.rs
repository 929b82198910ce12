//! The queue to the store. It never waits, and when it is full it still has room for stops.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    time::Duration,
};

use super::present::Filed;
use crate::{
    control::{Caller, Commit},
    protocol::rpc::HistoryQuery,
};

pub const MOST_JOBS: usize = 16_384;
/// Stops that wait for the disk. The stored row of one that is dropped would later undo it.
pub const MOST_UNSAVED_WRITES: usize = 50_000;
const MOST_JOBS_A_TURN: usize = 4_096;

#[derive(Debug)]
pub enum Job {
    Append(Filed),
    Commit(Commit),
    History { caller: Caller, query: HistoryQuery },
}

pub struct Sender {
    jobs: mpsc::Sender<Job>,
    length: Arc<AtomicUsize>,
}

pub struct Receiver {
    jobs: mpsc::Receiver<Job>,
    length: Arc<AtomicUsize>,
}

pub fn queue() -> (Sender, Receiver) {
    let ((sender, jobs), length) = (mpsc::channel(), Arc::<AtomicUsize>::default());
    (Sender { jobs: sender, length: length.clone() }, Receiver { jobs, length })
}

impl Sender {
    /// Gives the job back if the store cannot take it.
    pub fn offer(&self, job: Job) -> Option<Job> {
        let room = match &job {
            Job::Commit(Commit { write: Some(write), .. }) if write.is_in_effect() => {
                MOST_JOBS + MOST_UNSAVED_WRITES
            }
            _ => MOST_JOBS,
        };
        if self.length.load(Relaxed) >= room {
            return Some(job);
        }
        self.length.fetch_add(1, Relaxed);
        self.jobs.send(job).err().map(|unsent| unsent.0)
    }
}

impl Receiver {
    /// Empty if nothing came in time, and `None` once the queue is closed and done.
    pub fn batch(&self, patience: Duration) -> Option<Vec<Job>> {
        let first = match self.jobs.recv_timeout(patience) {
            Err(mpsc::RecvTimeoutError::Disconnected) => return None,
            first => first.ok(),
        };
        let batch: Vec<_> =
            first.into_iter().chain(self.jobs.try_iter().take(MOST_JOBS_A_TURN)).collect();
        self.length.fetch_sub(batch.len(), Relaxed);
        Some(batch)
    }
}
