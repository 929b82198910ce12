//! The state of time travel: the playhead, its speed, and the live fleet that is set aside.

use super::alerts::Alerts;
use crate::{
    fleet::Fleet,
    protocol::Millis,
    replay::{Playhead, Seeker},
};

/// The playback speeds, in milliseconds of history for each second of play.
pub const SPEEDS: [Millis; 9] = [250, 500, 1_000, 2_000, 4_000, 10_000, 30_000, 120_000, 600_000];
pub const REAL_SPEED: usize = 2;

pub struct TimeTravel {
    pub playhead: Playhead,
    /// The live fleet, which keeps taking updates. It is empty when the console shows a recording.
    pub live: Fleet,
    pub live_alerts: Alerts,
    pub seeker: Seeker,
    pub speed: usize,
    /// When the playhead last moved, on the real monotonic clock. It is `None` unless playing.
    pub played_ms: Option<u64>,
    /// A time that the operator asked for, which is earlier than the history loaded so far.
    pub requested_time: Option<Millis>,
}

impl TimeTravel {
    pub fn is_playing(&self) -> bool {
        self.played_ms.is_some()
    }

    /// The playback speed as a multiple of real time, such as 0.5 or 4.
    pub fn speed(&self) -> f64 {
        SPEEDS[self.speed] as f64 / 1_000.0
    }
}
