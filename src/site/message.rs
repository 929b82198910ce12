//! The messages on a site's topics, and their timings.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::protocol::{Json, Millis, lenient, rpc::Subscribed};

pub const HEARTBEAT_EVERY_MS: u64 = 2_000;
/// A runner that is known from its summaries is stale once three heartbeats are missing.
pub const SILENT_AFTER_MS: u64 = 3 * HEARTBEAT_EVERY_MS;
/// The channel for stops that must not wait. It numbers nothing, so it needs no opening.
pub const SIDE_CHANNEL: u64 = 0;

/// What a runner retains of itself: a few of its events, from which a client can list it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    /// What the runner would answer to `subscribe`. Its `role` and `reset` mean nothing.
    pub introduction: Subscribed,
    /// The id of the runner's connection to the broker, which its [`Will`] repeats.
    pub connection: String,
    pub seq: u64,
    /// Some events did not fit, so only a subscription shows all that needs attention.
    #[serde(default, skip_serializing_if = "lenient::is_false")]
    pub partial: bool,
    pub events: Vec<Json>,
}

/// Says that the summary of this `stream` and `seq` still holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub stream: String,
    pub seq: u64,
    #[serde(deserialize_with = "lenient::millis")]
    pub now: Millis,
    #[serde(deserialize_with = "lenient::count")]
    pub uptime_ms: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Will {
    pub connection: String,
}

/// One JSON-RPC message on a channel, or only an acknowledgement.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    /// A client's id, or the id that a runner gave its end of the channel.
    pub from: String,
    pub channel: u64,
    /// How many messages this end has sent on the channel, with this one.
    pub sent: u64,
    pub received: u64,
    pub message: Option<Json>,
    /// Why this end has closed the channel.
    pub closed: Option<String>,
}

/// A `fleet/halt` for every runner. The broker retains each operator's newest.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteHalt {
    /// The id of the client that takes the answers.
    pub from: String,
    pub command_id: String,
    pub by: String,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "lenient::is_false")]
    pub list: bool,
}

/// Withdraws halts of the site from the runners that have not had them yet. It releases no robot.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SiteRelease {
    pub command_ids: Vec<String>,
}

/// The most halts of a site that are kept, and the most releases. Each operator has one of each.
pub const MAX_SITE_HALTS: usize = 1_000;
