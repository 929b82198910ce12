//! Estimates from pings the round trip, the runner's clocks, and how far behind this client is.

use std::collections::VecDeque;

use super::Heartbeat;
use crate::protocol::{Millis, limits};

/// A delayed reply skews its sample, so the clock offset comes from the quickest of the last few.
const SAMPLES: usize = 8;
const MAX_ANNOUNCEMENTS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct PingSample {
    pub sent_mono_ms: u64,
    pub received_mono_ms: u64,
    pub now: Millis,
    pub uptime_ms: u64,
}

impl PingSample {
    fn round_trip_ms(&self) -> u64 {
        self.received_mono_ms.saturating_sub(self.sent_mono_ms)
    }
}

#[derive(Debug, Default)]
pub struct PingStats {
    samples: VecDeque<PingSample>,
    /// Each `seq` that a ping reply reported but that has not arrived, with the time of that reply.
    announced: VecDeque<(u64, u64)>,
}

impl PingStats {
    pub fn sample(&mut self, sample: PingSample) {
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
    }

    pub fn announce(&mut self, seq: u64, mono_ms: u64) {
        if self.announced.len() < MAX_ANNOUNCEMENTS {
            self.announced.push_back((seq, mono_ms));
        }
    }

    pub fn mark_received(&mut self, seq: u64) {
        self.announced.retain(|&(announced, _)| announced > seq);
    }

    pub fn behind_ms(&self, mono_ms: u64) -> u64 {
        self.announced.front().map_or(0, |&(_, since)| mono_ms.saturating_sub(since))
    }

    /// The runner uptime at which a start command sent now expires. It errs on the early side.
    pub fn expiry(&self, mono_ms: u64) -> Option<u64> {
        Some(self.least_uptime_ms(mono_ms)? + limits::START_LIFETIME_MS)
    }

    /// A lower bound on the runner's uptime, since its last reply took some time to arrive.
    pub fn least_uptime_ms(&self, mono_ms: u64) -> Option<u64> {
        let last = self.samples.back()?;
        Some(last.uptime_ms + mono_ms.saturating_sub(last.received_mono_ms))
    }

    pub fn heartbeat(&self, heard_mono_ms: u64, mono_ms: u64) -> Option<Heartbeat> {
        let last = self.samples.back()?;
        let best = self.samples.iter().min_by_key(|sample| sample.round_trip_ms())?;
        // The runner's wall clock can jump, so only the uptime is taken from the older sample.
        let started_at = last.now - last.uptime_ms as Millis;
        let answered_mono_ms = best.sent_mono_ms + best.round_trip_ms() / 2;
        Some(Heartbeat {
            heard_mono_ms,
            round_trip_ms: last.round_trip_ms(),
            clock_offset_ms: started_at + best.uptime_ms as Millis - answered_mono_ms as Millis,
            behind_ms: self.behind_ms(mono_ms),
        })
    }
}
