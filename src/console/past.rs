//! The state of time travel: the playhead, its speed, and the live fleet that is set aside.

use super::alerts::Alerts;
use crate::{
    fleet::Fleet,
    protocol::Millis,
    replay::{Playhead, Seeker},
};

/// Milliseconds of the tape in each second of play.
pub const SPEEDS: [Millis; 9] = [250, 500, 1_000, 2_000, 4_000, 10_000, 30_000, 120_000, 600_000];
pub const REAL_SPEED: usize = 2;

pub struct TimeTravel {
    pub playhead: Playhead,
    /// Empty when the tape is a file.
    pub live: Fleet,
    pub live_alerts: Alerts,
    pub seeker: Seeker,
    pub speed: usize,
    /// While it plays: when the playhead last moved, on the real monotonic clock.
    pub played_ms: Option<u64>,
    /// A time that was asked for, from before what has been loaded.
    pub sought: Option<Millis>,
}

impl TimeTravel {
    pub fn is_playing(&self) -> bool {
        self.played_ms.is_some()
    }

    /// Such as 0.5 or 4.
    pub fn speed(&self) -> f64 {
        SPEEDS[self.speed] as f64 / 1_000.0
    }
}
