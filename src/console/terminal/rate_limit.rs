//! Limits how many bytes a second are sent to a terminal on a slow link. No I/O.

use std::collections::VecDeque;

/// The limit for any one second. A 9,600 baud link carries 960 bytes a second.
const BYTES_A_SECOND: usize = 580;
/// When updates change more than fits, this many bytes of each second are reserved for keys.
const KEPT_FOR_KEYS: usize = 230;
/// The window is a little over a second, since the link can bunch writes together.
const WINDOW_MS: u64 = 1_050;

#[derive(Default)]
pub struct RateLimiter {
    /// The time and the size of each recent write.
    sent: VecDeque<(u64, usize)>,
}

impl RateLimiter {
    /// How many of the `wanted` bytes may be sent now. A frame that no key caused waits until it
    /// can go whole, unless it is too large for any one second.
    pub fn room(&mut self, wanted: usize, is_for_key: bool, mono_ms: u64) -> usize {
        self.sent.retain(|(at, _)| at + WINDOW_MS > mono_ms);
        let spent: usize = self.sent.iter().map(|(_, bytes)| bytes).sum();
        let left = BYTES_A_SECOND.saturating_sub(spent);
        match wanted {
            _ if is_for_key || wanted <= left => left.min(wanted),
            ..=BYTES_A_SECOND => 0,
            _ => left.saturating_sub(KEPT_FOR_KEYS),
        }
    }

    pub fn spend(&mut self, bytes: usize, mono_ms: u64) {
        self.sent.extend((bytes > 0).then_some((mono_ms, bytes)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_carries_over_600_bytes() {
        let (mut limiter, mut random) = (RateLimiter::default(), fastrand::Rng::with_seed(1));
        let sent = Vec::from_iter((0..60_000).step_by(70).map(|mono_ms| {
            let room = limiter.room(random.usize(..900), random.bool(), mono_ms);
            limiter.spend(room, mono_ms);
            room
        }));
        let most = sent.windows(1_000 / 70 + 1).map(|second| second.iter().sum::<usize>()).max();
        assert_eq!(most, Some(580));
    }

    #[test]
    fn events_wait_to_go_whole_and_a_flood_of_them_leaves_room_for_a_key() {
        let mut limiter = RateLimiter::default();
        assert_eq!(limiter.room(5_000, false, 0), 350);
        limiter.spend(350, 0);
        assert_eq!(limiter.room(400, true, 10), 230);
        assert_eq!(limiter.room(400, false, 10), 0);
        assert_eq!(limiter.room(400, false, WINDOW_MS), 400);
    }
}
