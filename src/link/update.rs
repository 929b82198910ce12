//! What a link tells its owner, and what its owner can ask of it.

use crate::protocol::{
    Action, Answer, Cursor, Event, Millis, TelemetryPage,
    rpc::{HistoryQuery, Subscribed},
};

/// News of one runner. Times named `mono_ms` are this machine's [`crate::clock::Now::mono_ms`].
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// The first update of every link: it is dialling `address`.
    Added {
        address: String,
    },
    /// The runner accepted a subscription. Its state is not here until [`Update::Synced`].
    Connected(Subscribed),
    /// The runner's present, or its outline if [`Subscribed::outline`] said so. With `reset` it takes the place of all that was known of the runner,
    /// and the past starts to load afresh; without, it is every event that was missed.
    Synced {
        reset: bool,
        events: Vec<Event>,
        cursor: Cursor,
    },
    /// A page of what an outline left out of the present. `more` is false on the last.
    Rest {
        events: Vec<Event>,
        more: bool,
    },
    /// What the journal of a local runner that has died says that it left in motion.
    LeftBehind(Vec<Event>),
    /// Events as they happen, in order.
    Live(Vec<Event>),
    /// A page of the past, asked for by [`LinkRequest::LoadPast`]. `more` is false on the last.
    Past {
        events: Vec<Event>,
        more: bool,
    },
    /// A page of the answer to [`LinkRequest::Find`]. `more` is false on the last.
    Found {
        events: Vec<Event>,
        more: bool,
    },
    /// Sent on connecting and about once a second for as long as bytes arrive.
    Heartbeat(Heartbeat),
    /// The newest of the robots of [`LinkRequest::WatchTelemetry`].
    Telemetry(TelemetryPage),
    /// A message that was not of the protocol. The link carries on.
    Garbled {
        cause: String,
    },
    /// The connection failed or ended. The link keeps dialling, and repeats this only for a new cause.
    Down(Outage),
    Command {
        command_id: String,
        state: Delivery,
    },
    /// The last update of a link that is no longer wanted.
    Removed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Heartbeat {
    /// When the last byte came. The runner is stale once this is `STALE_AFTER_MS` old.
    pub heard_mono_ms: u64,
    pub round_trip_ms: u64,
    /// The runner's clock reads this plus `mono_ms`.
    pub clock_offset_ms: Millis,
    /// How long ago the runner announced an event that has not arrived yet; 0 when caught up.
    pub behind_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub kind: OutageKind,
    /// For a person: the cause and the next move.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutageKind {
    Unreachable,
    /// It answers, but not to this token, or not as a runner.
    Rejected,
    /// A local runner whose process has ended. It may be started again under the same name.
    Exited,
}

/// Where a command stands. Until the first of these arrives it is pending.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Answered(Answer),
    /// A start that never left, because the link was down. Starts are never queued.
    NotSent,
    /// It never left, because too many commands to this runner have no answer yet.
    Overflowed,
    /// A start whose link dropped before the answer, or an abandoned stop that may still arrive.
    /// The link asks the runner when it can, and [`Delivery::Answered`] follows if it learns.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LinkRequest {
    Command(OutgoingCommand),
    /// Only a link with [`SyncDetail::OnRequest`] waits for this.
    Subscribe,
    /// Stops resending a stop.
    Abandon {
        command_id: String,
    },
    /// Pulls this many more pages of the past, one small request at a time.
    LoadPast {
        pages: usize,
    },
    /// Pulls every page of a query, ahead of the pages of [`LinkRequest::LoadPast`].
    Find(HistoryQuery),
    /// Asks for these robots' telemetry now, and about once a second, in place of any before.
    WatchTelemetry {
        robot_ids: Vec<String>,
    },
}

/// How much of a runner's state a link asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyncDetail {
    /// Nothing until [`LinkRequest::Subscribe`], and then as `Abridged`.
    OnRequest,
    /// How things stand first. Large inputs and outputs come only in answer to [`LinkRequest::Find`].
    #[default]
    Abridged,
    /// Every event whole.
    Whole,
}

/// A command before the link has given it an expiry.
#[derive(Clone, Debug, PartialEq)]
pub struct OutgoingCommand {
    /// One halt or release sent to several runners keeps one id.
    pub command_id: String,
    pub by: String,
    pub reason: Option<String>,
    pub action: Action,
    /// For a start: the newest event on the operator's screen when they decided.
    pub seen: Option<Cursor>,
}

impl OutageKind {
    pub fn because(self, message: impl Into<String>) -> Outage {
        Outage { kind: self, message: message.into() }
    }
}
