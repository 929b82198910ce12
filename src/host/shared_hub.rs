//! Shares the [`Hub`] between tasks, and routes its outputs to the source, robot link and store.

use std::sync::{Mutex, PoisonError};

use tokio::sync::{mpsc, watch};

use super::{
    hub::{Hub, HubOutput},
    instruction_queue::InstructionQueue,
    jobs::{self, Job},
    store,
};
use crate::{
    clock::Now,
    control::{Commit, ControlInput, paging::Page, source::Instruction},
    ros,
};

/// The hub behind a mutex, so that a command is handled at once by the task that read it.
pub struct SharedHub {
    inner: Mutex<Inner>,
    /// Signalled whenever there may be a frame for a client, or the hub's deadline may have moved.
    pub changed: watch::Sender<()>,
}

struct Inner {
    hub: Hub,
    source: InstructionQueue<Instruction>,
    link: InstructionQueue<ros::RobotLinkInput>,
    /// `None` once the runner has exited.
    jobs: Option<jobs::Sender>,
    dropped_jobs: u64,
    /// `None` once the runner has exited.
    pages: Option<mpsc::Sender<Page>>,
}

impl SharedHub {
    pub fn new(
        hub: Hub,
        source: mpsc::Sender<Instruction>,
        link: mpsc::Sender<ros::RobotLinkInput>,
        jobs: jobs::Sender,
        pages: mpsc::Sender<Page>,
    ) -> Self {
        let (source, link) = (InstructionQueue::new(source), InstructionQueue::new(link));
        let (jobs, pages) = (Some(jobs), Some(pages));
        let inner = Mutex::new(Inner { hub, source, link, jobs, dropped_jobs: 0, pages });
        let shared_hub = Self { inner, changed: watch::Sender::new(()) };
        shared_hub.update(|_, _| {});
        shared_hub
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Hub) -> T) -> T {
        read(&self.lock().hub)
    }

    pub fn handle(&self, input: ControlInput) {
        self.update(|hub, now| hub.handle(input, now));
    }

    pub fn update(&self, update: impl FnOnce(&mut Hub, Now)) {
        let mut inner = self.lock();
        update(&mut inner.hub, Now::read());
        while let outputs = inner.hub.take_outputs()
            && !outputs.is_empty()
        {
            outputs.into_iter().for_each(|output| inner.route(output));
        }
        self.changed.send_replace(());
    }

    /// Waits until a full channel has room, then sends the instructions that were waiting for it.
    pub async fn flush_instructions(&self) {
        let (source, link) = {
            let inner = self.lock();
            (inner.source.room(), inner.link.room())
        };
        tokio::select! {
            () = source => self.lock().source.flush(),
            () = link => self.lock().link.flush(),
        }
    }

    /// For taking frames and dropping clients, which gives no other task anything to do.
    pub fn update_quietly<T>(&self, update: impl FnOnce(&mut Hub) -> T) -> T {
        update(&mut self.lock().hub)
    }

    /// Lets the store and the alert program finish what they were given, and end.
    pub fn close_queues(&self) {
        let mut inner = self.lock();
        (inner.jobs, inner.pages) = (None, None);
    }

    pub async fn exited(&self) {
        let mut changed = self.changed.subscribe();
        while !self.has_exited() && changed.changed().await.is_ok() {}
    }

    pub fn has_exited(&self) -> bool {
        self.lock().jobs.is_none()
    }
}

impl Inner {
    fn route(&mut self, output: HubOutput) {
        let job = match output {
            HubOutput::Instruction(instruction) => return self.source.push(instruction),
            HubOutput::Link(instruction) => {
                return self.link.push(ros::RobotLinkInput::Instruction(instruction));
            }
            // The consoles and the journal still get an alert that this full queue drops.
            HubOutput::Page(page) => {
                if let Some(pages) = &self.pages {
                    let _ = pages.try_send(page);
                }
                return;
            }
            HubOutput::Append(event) => Job::Append(event),
            HubOutput::Commit(commit) => Job::Commit(commit),
            HubOutput::History { caller, query } => Job::History { caller, query },
        };
        let Some(job) = self.jobs.as_ref().and_then(|jobs| jobs.offer(job)) else { return };
        self.dropped_jobs += 1;
        if self.dropped_jobs.is_power_of_two() {
            tracing::warn!(self.dropped_jobs, "the disk is not keeping up");
        }
        let refusal = store::unwritable("it is not keeping up");
        match job {
            Job::Append(_) => {}
            Job::Commit(Commit { ticket, .. }) => {
                let failed = ControlInput::Committed { ticket, outcome: Err(refusal) };
                self.hub.handle(failed, Now::read());
            }
            Job::History { caller, .. } => self.hub.history_read(caller, Err(refusal)),
        }
    }
}
