//! Helpers that the tests of the binary and the benchmarks share.

pub mod broker;
pub mod crowd;
pub mod machine;
pub mod missions;
pub mod mock;
pub mod pty;
pub mod socket;
pub mod spoil;
pub mod sshd;
pub mod wire;

use std::time::{Duration, Instant};

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `ask` until it returns a value, and panics after [`TIMEOUT`].
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
