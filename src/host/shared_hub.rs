//! Joins the [`Hub`] to its source, its store and the tasks of its connections.

use std::sync::{Mutex, PoisonError};

use tokio::sync::{mpsc, watch};

use super::{
    hub::{Frame, Hub, HubOutput},
    jobs::{self, Job},
    order_queue::OrderQueue,
    store,
};
use crate::{
    clock::Now,
    control::{ControlInput, source::Instruction},
    ros,
};

/// A command is handled on the task that read it, with no queue between it and the source.
pub struct SharedHub {
    inner: Mutex<Inner>,
    /// Changes whenever a client may have something to send, or the deadline may have moved.
    pub changed: watch::Sender<()>,
}

struct Inner {
    hub: Hub,
    orders: OrderQueue<Instruction>,
    link: OrderQueue<ros::RobotLinkInput>,
    /// `None` once the runner has exited.
    jobs: Option<jobs::Sender>,
}

impl SharedHub {
    pub fn new(
        hub: Hub,
        orders: mpsc::Sender<Instruction>,
        link: mpsc::Sender<ros::RobotLinkInput>,
        jobs: jobs::Sender,
    ) -> Self {
        let shared_hub = Self {
            inner: Mutex::new(Inner {
                hub,
                orders: OrderQueue::new(orders),
                link: OrderQueue::new(link),
                jobs: Some(jobs),
            }),
            changed: watch::Sender::new(()),
        };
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

    /// Passes on the orders that had to wait, once there is room for one.
    pub async fn flush_orders(&self) {
        let (source, link) = {
            let inner = self.lock();
            (inner.orders.room(), inner.link.room())
        };
        tokio::select! {
            () = source => self.lock().orders.flush(),
            () = link => self.lock().link.flush(),
        }
    }

    pub fn next_frame(&self, client: u64) -> Option<Frame> {
        self.lock().hub.next_frame(client)
    }

    pub fn close_store(&self) {
        self.lock().jobs = None;
    }

    pub fn has_exited(&self) -> bool {
        self.lock().jobs.is_none()
    }
}

impl Inner {
    fn route(&mut self, output: HubOutput) {
        let job = match output {
            HubOutput::Instruction(order) => return self.orders.push(order),
            HubOutput::Link(order) => {
                return self.link.push(ros::RobotLinkInput::Instruction(order));
            }
            HubOutput::Append(event) => Job::Append(event),
            HubOutput::Commit(commit) => Job::Commit(commit),
            HubOutput::History { caller, query } => Job::History { caller, query },
        };
        let Some(job) = self.jobs.as_ref().and_then(|jobs| jobs.offer(job)) else { return };
        let refusal = store::unwritable("it is not keeping up");
        match job {
            Job::Append(_) => {}
            Job::Commit(commit) => self.hub.handle(
                ControlInput::Committed { ticket: commit.ticket, outcome: Err(refusal) },
                Now::read(),
            ),
            Job::History { caller, .. } => self.hub.history_read(caller, Err(refusal)),
        }
    }
}
