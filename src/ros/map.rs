//! Reads a robot's occupancy grid. A grid can be many megabytes, so it has a connection of its own,
//! where it cannot delay a stop or the odometry that confirms one.

use std::{path::PathBuf, time::Duration};

use tokio::{sync::watch, task::JoinSet};

use super::{Endpoint, dds, rosbridge};
use crate::protocol::FloorMap;

/// A map that is still being built is reported at most this often, and a failed read is retried.
pub const PERIOD: Duration = Duration::from_secs(30);

pub type MapSender = watch::Sender<FloorMap>;

/// A runner has one map, which is the first that any of its robots turns out to have.
pub struct MapReader {
    newest: MapSender,
    changes: watch::Receiver<FloorMap>,
    not_before: tokio::time::Instant,
    task: JoinSet<()>,
}

impl MapReader {
    pub fn new() -> Self {
        let (newest, changes) = watch::channel(FloorMap::default());
        Self { newest, changes, not_before: tokio::time::Instant::now(), task: JoinSet::new() }
    }

    pub fn start_once(&mut self, endpoint: Endpoint, topic: String, ca: Option<PathBuf>) {
        if !self.task.is_empty() {
            return;
        }
        let maps = self.newest.clone();
        self.task.spawn(async move {
            loop {
                let ended = match endpoint.clone() {
                    Endpoint::Rosbridge(url) => {
                        rosbridge::read_maps(url, ca.as_deref(), &topic, &maps).await
                    }
                    Endpoint::Dds { domain, is_local_only } => {
                        dds::read_maps(domain, is_local_only, topic.clone(), maps.clone()).await
                    }
                };
                tracing::warn!(topic, error = ?ended.err(), "the map is no longer being read");
                tokio::time::sleep(PERIOD).await;
            }
        });
    }

    /// Waits for a map that differs from the last one.
    pub async fn next(&mut self) -> FloorMap {
        tokio::time::sleep_until(self.not_before).await;
        // This cannot fail, because `self` holds a sender.
        let _ = self.changes.changed().await;
        self.not_before = tokio::time::Instant::now() + PERIOD;
        self.changes.borrow_and_update().clone()
    }
}
