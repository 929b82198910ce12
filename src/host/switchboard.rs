//! Joins the [`Hub`] to its source, its store and the tasks of its connections.

use std::sync::{Mutex, PoisonError};

use tokio::sync::{mpsc, watch};

use super::{
    hub::{Frame, Hub, Output},
    jobs::{self, Job},
    order_queue::OrderQueue,
    store,
};
use crate::{
    clock::Now,
    control::{Input, source::Order},
    ros,
};

/// A command is handled on the task that read it, with no queue between it and the source.
pub struct Switchboard {
    inner: Mutex<Inner>,
    /// Changes whenever a client may have something to send, or the deadline may have moved.
    pub stirred: watch::Sender<()>,
}

struct Inner {
    hub: Hub,
    orders: OrderQueue<Order>,
    link: OrderQueue<ros::Input>,
    /// `None` once the runner has exited.
    jobs: Option<jobs::Sender>,
}

impl Switchboard {
    pub fn new(
        hub: Hub,
        orders: mpsc::Sender<Order>,
        link: mpsc::Sender<ros::Input>,
        jobs: jobs::Sender,
    ) -> Self {
        let board = Self {
            inner: Mutex::new(Inner {
                hub,
                orders: OrderQueue::new(orders),
                link: OrderQueue::new(link),
                jobs: Some(jobs),
            }),
            stirred: watch::Sender::new(()),
        };
        board.update(|_, _| {});
        board
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Hub) -> T) -> T {
        read(&self.lock().hub)
    }

    pub fn handle(&self, input: Input) {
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
        self.stirred.send_replace(());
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
    fn route(&mut self, output: Output) {
        let job = match output {
            Output::Order(order) => return self.orders.push(order),
            Output::Link(order) => return self.link.push(ros::Input::Order(order)),
            Output::Append(event) => Job::Append(event),
            Output::Commit(commit) => Job::Commit(commit),
            Output::History { caller, query } => Job::History { caller, query },
        };
        let Some(job) = self.jobs.as_ref().and_then(|jobs| jobs.offer(job)) else { return };
        let refusal = store::unwritable("it is not keeping up");
        match job {
            Job::Append(_) => {}
            Job::Commit(commit) => self.hub.handle(
                Input::Committed { ticket: commit.ticket, outcome: Err(refusal) },
                Now::read(),
            ),
            Job::History { caller, .. } => self.hub.history_read(caller, Err(refusal)),
        }
    }
}
