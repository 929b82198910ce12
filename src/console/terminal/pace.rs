//! How many bytes a slow line may be sent, and when. No I/O.

use std::collections::VecDeque;

/// No second carries more. A 9,600 baud line takes 960.
const BYTES_A_SECOND: usize = 580;
/// Events leave this much of each second to keys, so that one is answered at once.
const KEPT_FOR_KEYS: usize = 160;
/// A little over a second, since writes do not arrive exactly as they left.
const WINDOW_MS: u64 = 1_050;

#[derive(Default)]
pub struct Pace {
    /// When, and how many bytes.
    sent: VecDeque<(u64, usize)>,
}

impl Pace {
    pub fn room(&mut self, is_for_key: bool, mono_ms: u64) -> usize {
        self.sent.retain(|(at, _)| at + WINDOW_MS > mono_ms);
        let spent: usize = self.sent.iter().map(|(_, bytes)| bytes).sum();
        BYTES_A_SECOND.saturating_sub(spent + if is_for_key { 0 } else { KEPT_FOR_KEYS })
    }

    pub fn spend(&mut self, bytes: usize, mono_ms: u64) {
        self.sent.extend((bytes > 0).then_some((mono_ms, bytes)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_carries_over_600_bytes_and_events_leave_room_for_a_key() {
        let mut pace = Pace::default();
        let mut sent = Vec::new();
        for mono_ms in (0..20_000).step_by(70) {
            let is_for_key = mono_ms > 10_000;
            let room = pace.room(is_for_key, mono_ms).min(250);
            pace.spend(room, mono_ms);
            sent.push(room);
            assert!(is_for_key || pace.room(true, mono_ms) >= KEPT_FOR_KEYS);
        }
        let most = sent.windows(1_000 / 70 + 1).map(|second| second.iter().sum::<usize>()).max();
        assert_eq!(most, Some(BYTES_A_SECOND));
        assert!(most <= Some(600));
    }
}
