//! When the rows and the attention that are derived from the fleet must be derived again.

use crate::clock::Now;

/// What is made of more items than this takes milliseconds, so it is reused for a while.
const LARGE: usize = 2_000;
const REUSE_MS: u64 = 250;
/// For what also depends on the time alone.
const RECHECK_MS: u64 = 500;

#[derive(Default)]
pub struct CacheStamps {
    pub rows: CacheStamp,
    pub attention: CacheStamp,
}

/// The default is due at once.
#[derive(Default)]
pub struct CacheStamp {
    revision: Option<u64>,
    mono_ms: u64,
    is_large: bool,
}

impl CacheStamp {
    pub fn new(revision: u64, now: Now, items: usize) -> Self {
        Self { revision: Some(revision), mono_ms: now.mono_ms, is_large: items > LARGE }
    }

    /// Nothing has been derived since the fleet was made afresh.
    pub fn is_blank(&self) -> bool {
        self.revision.is_none()
    }

    pub fn is_due(&self, revision: u64, now: Now, depends_on_time: bool) -> bool {
        let age_ms = now.mono_ms.saturating_sub(self.mono_ms);
        match self.revision == Some(revision) {
            true => depends_on_time && age_ms >= RECHECK_MS,
            false => !self.is_large || age_ms >= REUSE_MS,
        }
    }
}
