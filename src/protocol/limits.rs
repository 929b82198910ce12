//! The size limits and timings that clients and runners agree on.

pub const MESSAGE_BYTES: usize = 4 << 20;
pub const MISSION_BYTES: usize = 1 << 20;
pub const MISSION_STEPS: usize = 1_000;
pub const NESTING: usize = 64;

/// A step's inputs, outputs, message and error may each be this long and still fit in one message.
pub const STEP_FIELD_BYTES: usize = 512 << 10;
/// Ids, `by` and `reason` are limited because every client stores and shows them.
pub const ID_BYTES: usize = 256;
pub const REASON_BYTES: usize = 4 << 10;
/// An operator must be able to read what they approve, so larger inputs are refused.
pub const APPROVAL_INPUT_BYTES: usize = 16 << 10;

/// The most robots in one `telemetry` request. It fills a screen, yet keeps the reply small.
pub const TELEMETRY_ROBOTS: usize = 100;

pub const PING_EVERY_MS: u64 = 1_000;
pub const STALE_AFTER_MS: u64 = 3_000;
pub const REDIAL_AFTER_MS: u64 = 10_000;
pub const RESUBSCRIBE_BEHIND_MS: u64 = 10_000;
pub const STOP_RESEND_MS: u64 = 1_000;
pub const START_LIFETIME_MS: u64 = 5_000;
/// A larger picture is passed to its agent, but not kept for the consoles.
pub const PICTURE_BYTES: usize = 8 << 20;
pub const NOTE_BYTES: usize = 500;
