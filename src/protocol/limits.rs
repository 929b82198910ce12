//! The limits and timings that both ends agree on.

pub const MESSAGE_BYTES: usize = 4 << 20;
pub const MISSION_BYTES: usize = 1 << 20;
pub const MISSION_STEPS: usize = 1_000;
pub const NESTING: usize = 64;

/// A step's inputs, outputs, message and error may each be this long and still share a message.
pub const STEP_FIELD_BYTES: usize = 512 << 10;
/// Ids, `by` and `reason` are kept in memory and shown to everyone.
pub const ID_BYTES: usize = 256;
pub const REASON_BYTES: usize = 4 << 10;

/// Of one `telemetry` request: more than a screen shows, and little for a reply to wait behind.
pub const TELEMETRY_ROBOTS: usize = 100;

pub const PING_EVERY_MS: u64 = 1_000;
pub const STALE_AFTER_MS: u64 = 3_000;
pub const REDIAL_AFTER_MS: u64 = 10_000;
pub const RESUBSCRIBE_BEHIND_MS: u64 = 10_000;
pub const STOP_RESEND_MS: u64 = 1_000;
pub const START_LIFETIME_MS: u64 = 5_000;
