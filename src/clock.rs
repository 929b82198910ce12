//! This machine's time as a plain value, so that logic without I/O can take it as an argument.

use std::{sync::LazyLock, time::Instant};

use crate::protocol::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Milliseconds since the Unix epoch. This jumps when the system clock is set.
    pub wall_ms: Millis,
    /// Milliseconds since this process first read the time. This never jumps.
    pub mono_ms: u64,
}

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Now {
    pub fn read() -> Self {
        Self {
            wall_ms: jiff::Timestamp::now().as_millisecond(),
            mono_ms: ORIGIN.elapsed().as_millis() as u64,
        }
    }
}

/// Sleeps until [`Now::mono_ms`] reaches `mono_ms`, or for ever if it is `None`.
pub async fn sleep_until(mono_ms: Option<u64>) {
    match mono_ms.and_then(|ms| ORIGIN.checked_add(std::time::Duration::from_millis(ms))) {
        Some(instant) => tokio::time::sleep_until(instant.into()).await,
        None => std::future::pending().await,
    }
}
