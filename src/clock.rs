//! This machine's time, as a value that logic without I/O takes as an argument.

use std::{sync::LazyLock, time::Instant};

use crate::protocol::Millis;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Since the epoch. It can jump.
    pub wall_ms: Millis,
    /// Since this process first asked. It never jumps.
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

/// Sleeps until [`Now::mono_ms`] reaches `mono_ms`; for ever if there is none.
pub async fn sleep_until(mono_ms: Option<u64>) {
    match mono_ms.and_then(|ms| ORIGIN.checked_add(std::time::Duration::from_millis(ms))) {
        Some(instant) => tokio::time::sleep_until(instant.into()).await,
        None => std::future::pending().await,
    }
}
