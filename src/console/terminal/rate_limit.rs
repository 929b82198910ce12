//! How many bytes a slow line may be sent, and when. No I/O.

use std::collections::VecDeque;

/// No second carries more. A 9,600 baud line takes 960.
const BYTES_A_SECOND: usize = 580;
/// Events that are too many to show whole leave this much of each second to keys.
const KEPT_FOR_KEYS: usize = 230;
/// A little over a second, since writes do not arrive exactly as they left.
const WINDOW_MS: u64 = 1_050;

#[derive(Default)]
pub struct RateLimiter {
    /// When, and how many bytes.
    sent: VecDeque<(u64, usize)>,
}

impl RateLimiter {
    /// How many of the `wanted` bytes may go now. Events wait until they can be shown whole, if
    /// one second can carry them.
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
