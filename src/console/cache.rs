//! Decides when the list's rows and the alerts must be computed again from the fleet.

use crate::{
    clock::Now,
    protocol::{Body, Event, Level},
};

/// A result made from more items than this takes milliseconds, so it is kept for `REUSE_MS`.
const LARGE: usize = 2_000;
/// The same for a result that looks closely at each robot.
const LARGE_FLEET: usize = 100;
const REUSE_MS: u64 = 250;
/// With more robots than this it takes tens of milliseconds, and is kept for longer.
const HUGE_FLEET: usize = 4_000;
const HUGE_REUSE_MS: u64 = 1_000;
/// An alert ends that reuse early, but a flood of alerts does so only this often.
const URGENT_EVERY_MS: u64 = 50;
/// A result that depends on the time is recomputed this often even if the fleet has not changed.
const RECHECK_MS: u64 = 500;

#[derive(Default)]
pub struct CacheStamps {
    pub rows: CacheStamp,
    pub attention: CacheStamp,
    pub overview: CacheStamp,
    pub report: CacheStamp,
    next_urgent_ms: u64,
}

impl CacheStamps {
    /// Makes an alert or a request for approval show in the next frame, however large the fleet is.
    pub fn note_live_events(&mut self, events: &[Event], now: Now) {
        let is_urgent = |event: &Event| match &event.body {
            Body::Notice(notice) => notice.level == Level::Alert,
            body => matches!(body, Body::ApprovalUpdated(_)),
        };
        if now.mono_ms >= self.next_urgent_ms && events.iter().any(is_urgent) {
            (self.attention.reuse_ms, self.next_urgent_ms) = (0, now.mono_ms + URGENT_EVERY_MS);
        }
    }
}

/// When a result was computed, and from which revision of the fleet. The default is out of date.
#[derive(Default)]
pub struct CacheStamp {
    revision: Option<u64>,
    mono_ms: u64,
    reuse_ms: u64,
}

impl CacheStamp {
    pub fn new(revision: u64, now: Now, items: usize) -> Self {
        let reuse_ms = if items > LARGE { REUSE_MS } else { 0 };
        Self { revision: Some(revision), mono_ms: now.mono_ms, reuse_ms }
    }

    pub fn of_fleet(revision: u64, now: Now, robots: usize) -> Self {
        let reuse_ms = match robots {
            HUGE_FLEET.. => HUGE_REUSE_MS,
            _ if robots > LARGE_FLEET => REUSE_MS,
            _ => 0,
        };
        Self { reuse_ms, ..Self::new(revision, now, 0) }
    }

    pub fn age_ms(&self, now: Now) -> u64 {
        now.mono_ms.saturating_sub(self.mono_ms)
    }

    /// Whether a change in the number of robots may be shown yet. A site's arrive in their thousands.
    pub fn allows_new_robots(&self, now: Now) -> bool {
        self.reuse_ms < HUGE_REUSE_MS || self.age_ms(now) >= REUSE_MS
    }

    /// Whether the result has not been computed since the fleet was replaced.
    pub fn is_blank(&self) -> bool {
        self.revision.is_none()
    }

    pub fn is_due(&self, revision: u64, now: Now, depends_on_time: bool) -> bool {
        let age_ms = self.age_ms(now);
        match self.revision == Some(revision) {
            true => depends_on_time && age_ms >= RECHECK_MS.max(self.reuse_ms),
            false => age_ms >= self.reuse_ms,
        }
    }
}
