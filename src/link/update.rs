//! The updates that a link gives its owner, and the requests that the owner can make.

use super::RunnerName;
use crate::protocol::{
    Action, Answer, Cursor, Event, Millis, Role, TelemetryPage,
    rpc::{HistoryQuery, Subscribed},
};
use crate::site::{SiteHalt, Summary};

/// An update about one runner. Times named `mono_ms` are on this machine's monotonic clock.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// The first update of every link: it has started to dial `address`.
    Added { address: String },
    /// The runner accepted the subscription. Its state follows in [`Update::Synced`].
    Connected(Subscribed),
    /// With `reset`, `events` is the runner's snapshot (only its outline if [`Subscribed::outline`]
    /// was set) and replaces all that was known. Without it, `events` are those that were missed.
    Synced { reset: bool, events: Vec<Event>, cursor: Cursor },
    /// A site's runner, as its summary tells of it. This replaces all that was known.
    Summary(Box<RunnerSummary>),
    /// The runner itself has said that its summary holds. Until then, only the broker had.
    Confirmed(Heartbeat),
    /// The halts of a site that its broker holds. This comes under the site's own name.
    SiteHalts(Vec<SiteHalt>),
    /// This operator has released this client's halt of a site. It comes under the site's own name.
    SiteReleased { by: String },
    /// The runner is reached through its own link, and is also on this site.
    AlsoOnSite(RunnerName),
    /// A page of the snapshot's events that its outline left out. `more` is false on the last page.
    Rest { events: Vec<Event>, more: bool },
    /// Events from the journal of a dead local runner, which show the robots that it left moving.
    LeftBehind(Vec<Event>),
    /// Events as they happen, in order.
    Live(Vec<Event>),
    /// A page of history, requested by [`LinkRequest::LoadPast`]. `more` is false on the last page.
    Past { events: Vec<Event>, more: bool },
    /// A page of results for [`LinkRequest::Find`]. `more` is false on the last page.
    Found { events: Vec<Event>, more: bool },
    /// Sent on connecting and about once a second for as long as bytes arrive.
    Heartbeat(Heartbeat),
    /// The latest telemetry of the robots named in [`LinkRequest::WatchTelemetry`].
    Telemetry(TelemetryPage),
    /// The operators of the runner's other consoles have changed.
    Consoles(Vec<String>),
    /// The base64 text of the picture that [`LinkRequest::Picture`] asked for, or why it is missing.
    Picture { picture_id: String, base64: Result<String, String> },
    /// The runner sent a message that could not be read. The link stays up.
    Garbled { cause: String },
    /// The connection failed or ended. The link redials, and repeats this only for a new cause.
    Down(Outage),
    /// The delivery state of a command has changed.
    Command { command_id: String, state: Delivery },
    /// The last update of a link that has been removed.
    Removed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunnerSummary {
    pub site: RunnerName,
    pub session: Subscribed,
    pub seq: u64,
    pub events: Vec<Event>,
    pub is_partial: bool,
    /// The link is about to load the runner's whole state.
    pub is_loading: bool,
    /// `None` for a summary that the broker had retained.
    pub heartbeat: Option<Heartbeat>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Heartbeat {
    /// When a byte last arrived. The runner counts as stale once this is `STALE_AFTER_MS` old.
    pub heard_mono_ms: u64,
    pub round_trip_ms: u64,
    /// Add this to the local `mono_ms` to get the time on the runner's wall clock.
    pub clock_offset_ms: Millis,
    /// How long ago the runner announced an event that has not arrived yet; 0 when caught up.
    pub behind_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub kind: OutageKind,
    /// The cause, and what the operator can do about it.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutageKind {
    Unreachable,
    /// The address answers, but it refuses the token or is not a reins runner.
    Rejected,
    /// A local runner whose process has ended. It may be started again under the same name.
    Exited,
    /// A site's broker has said that the runner is not connected to it.
    Offline,
}

/// What happened to a command. A command is pending until its first `Delivery` arrives.
#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Answered(Answer),
    /// A start command was dropped because the link was down. Start commands are never queued.
    NotSent,
    /// The command was dropped because too many commands to this runner are unanswered.
    Overflowed,
    /// The link dropped before a start command was answered, or a stop was abandoned and may still
    /// arrive. The link asks the runner later, and [`Delivery::Answered`] follows if it finds out.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LinkRequest {
    /// Sends a command to the runner.
    Command(OutgoingCommand),
    /// Asks for the runner's state. Only [`SyncDetail::OnRequest`] and a site's runner need this.
    Subscribe,
    /// Lets a site's runner go back to its summary.
    Unsubscribe,
    /// Makes the link start from nothing, because its owner has had the runner's state another way.
    Reload,
    /// Withdraws these halts from a site's broker. This goes to the site's own name. With
    /// `awaits_runner`, it waits until a runner accepts one of the `fleet/release` commands that follow.
    ReleaseSite { command_ids: Vec<String>, awaits_runner: bool },
    /// Gives up resending an unanswered stop.
    Abandon { command_id: String },
    /// Loads this many more pages of history, one at a time.
    LoadPast { pages: usize },
    /// Loads every page of a query's results, ahead of the pages of [`LinkRequest::LoadPast`].
    Find(HistoryQuery),
    /// Polls these robots' telemetry about once a second. It replaces the previous list.
    WatchTelemetry { robot_ids: Vec<String> },
    /// Fetches the picture with this id, in place of any that is being fetched.
    Picture(Option<String>),
}

/// How much of a runner's state a link asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SyncDetail {
    /// Ask for nothing until [`LinkRequest::Subscribe`], and then behave as `Abridged`.
    OnRequest,
    /// Load an outline first. Large inputs and outputs come only through [`LinkRequest::Find`].
    Abridged,
    /// As `Abridged`, and the runner counts this client as a console that a person is watching.
    #[default]
    Console,
    /// Load every event in full.
    Whole,
}

/// A command before the link has given it an expiry.
#[derive(Clone, Debug, PartialEq)]
pub struct OutgoingCommand {
    /// A halt or release that is sent to several runners has the same id on all of them.
    pub command_id: String,
    pub by: String,
    pub reason: Option<String>,
    pub action: Action,
    /// For a start command, the newest event on the operator's screen when they decided.
    pub seen: Option<Cursor>,
}

impl RunnerSummary {
    pub fn new(
        site: RunnerName,
        summary: Summary,
        role: Role,
        heartbeat: Option<Heartbeat>,
    ) -> Self {
        let Summary { introduction, seq, partial: is_partial, events, .. } = summary;
        let (session, events) =
            (Subscribed { role, ..introduction }, events.into_iter().map(Event::decode).collect());
        Self { site, session, seq, events, is_partial, is_loading: false, heartbeat }
    }
}

impl OutageKind {
    pub fn because(self, message: impl Into<String>) -> Outage {
        Outage { kind: self, message: message.into() }
    }
}

impl Update {
    /// The events that the update brings from a running runner.
    pub fn events(&self) -> &[Event] {
        match self {
            Self::Synced { events, .. }
            | Self::Rest { events, .. }
            | Self::Live(events)
            | Self::Past { events, .. }
            | Self::Found { events, .. } => events,
            _ => &[],
        }
    }
}
