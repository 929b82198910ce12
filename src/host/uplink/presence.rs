//! Decides when a runner publishes its summary, and when only a heartbeat.

use crate::{
    clock::Now,
    host::hub::Hub,
    site::{HEARTBEAT_EVERY_MS, Heartbeat, Publish, Summary, Topics, publish, retain},
};

/// An urgent event waits this long for those that follow it. Calls are answered no more often.
const URGENT_MS: u64 = 200;

#[derive(Default)]
pub struct Presence {
    connection: String,
    /// The `seq` of the summary that clients are taken to have.
    seq: Option<u64>,
    sent_ms: u64,
    due_ms: u64,
}

impl Presence {
    pub fn new(connection: String) -> Self {
        Self { connection, ..Self::default() }
    }

    pub fn deadline_ms(&self) -> u64 {
        self.due_ms
    }

    pub fn called(&mut self, wants_summary: bool, now: Now) {
        self.seq.take_if(|_| wants_summary);
        self.due_ms = self.due_ms.min(now.mono_ms.max(self.sent_ms + URGENT_MS));
    }

    pub fn poll(&mut self, topics: &Topics, runner: &str, hub: &Hub, now: Now) -> Option<Publish> {
        if self.seq < Some(hub.urgent_seq) {
            self.due_ms = self.due_ms.min(now.mono_ms + URGENT_MS);
        }
        if now.mono_ms < self.due_ms {
            return None;
        }
        (self.sent_ms, self.due_ms) = (now.mono_ms, now.mono_ms + HEARTBEAT_EVERY_MS);
        let (identity, seq) = (hub.control().identity(), hub.control().seq());
        if self.seq.replace(seq) != Some(seq) {
            return Some(self.summary(topics, runner, hub, now));
        }
        let (stream, uptime_ms) = (identity.stream.clone(), identity.uptime_ms(now));
        let heartbeat = Heartbeat { stream, seq, now: now.wall_ms, uptime_ms };
        Some(publish(topics.of_runner(runner, "heartbeat"), &heartbeat))
    }

    pub fn summary(&self, topics: &Topics, runner: &str, hub: &Hub, now: Now) -> Publish {
        let (introduction, seq) = (hub.control().identity().introduction(now), hub.control().seq());
        let ((events, partial), connection) = (hub.snapshot().summary(), self.connection.clone());
        let summary = Summary { introduction, connection, seq, partial, events };
        retain(topics.of_runner(runner, "summary"), &summary)
    }
}
