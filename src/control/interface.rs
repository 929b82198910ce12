//! What the host gives to [`Control`](super::Control), and what it gets back.

use serde_json::Value;

use super::{
    enforcement::PolicyInput,
    ledger::{LedgerRow, LedgerWrite},
    paging::Page,
    robot_link::{RobotLinkEvent, RobotLinkInstruction},
    source::{Instruction, Profile, SourceEvent},
};
use crate::clock::Now;
use crate::protocol::{
    Access, Answer, Approval, CommandLogged, Event, InboxUpdated, Json, Method, PolicyUpdated,
    Refusal, Robot,
    rpc::{RunnerInfo, Subscribed, Traits},
};

/// The client and the JSON-RPC request id that a reply goes to.
#[derive(Clone, Debug, PartialEq)]
pub struct Caller {
    pub client: u64,
    pub request: Value,
}

#[derive(Debug)]
pub enum ControlInput {
    /// A command from a client, not yet parsed.
    Command {
        caller: Caller,
        access: Access,
        method: Method,
        params: Option<Json>,
    },
    /// An event from the source.
    Source(SourceEvent),
    /// An event from the robot link.
    Link(RobotLinkEvent),
    /// Ledger rows that this runner, or another with its name, has changed in the store. They
    /// include every write of this runner up to the ticket `through`.
    Stored {
        rows: Vec<LedgerRow>,
        through: u64,
    },
    /// The outcome of a [`Commit`]. For a start command it arrives before the rows do in
    /// [`ControlInput::Stored`], so that it can still be refused. Otherwise it comes after.
    Committed {
        ticket: u64,
        outcome: CommitResult,
    },
    Policy(PolicyInput),
    /// Why the policy's `on_alert` program failed. That is an alert, but is not sent to the program.
    PageFailed(String),
    /// Why writes to the disk are failing, or `None` once they succeed again.
    Disk(Option<String>),
    /// Why the runner is not on its site, or `None` once it is.
    Site(Option<String>),
    /// The time that `Control::deadline_mono_ms` gave has come.
    Tick,
    /// Refuses new work, cancels running work, and stops the robots.
    ShutDown,
    /// The last input. Every mission that is still running is reported as lost.
    Exit {
        reason: String,
    },
}

#[derive(Debug)]
pub enum ControlEffect {
    Source(Instruction),
    Link(RobotLinkInstruction),
    Emit(Event),
    Commit(Commit),
    Reply {
        caller: Caller,
        answer: Answer,
    },
    /// An alert for the policy's `on_alert` program, if there is one.
    Page(Page),
}

/// The ledger rows that a commit wrote, or why it failed.
pub type CommitResult = Result<Vec<LedgerRow>, Refusal>;

/// Asks the store to put every event so far on disk, and then `intent` and `write`.
#[derive(Debug)]
pub struct Commit {
    pub ticket: u64,
    /// A start command about to act. If the runner then dies, its next run logs the command.
    pub intent: Option<Box<CommandLogged>>,
    pub write: Option<LedgerWrite>,
    /// The store skips this commit if this time passes while the commit is queued.
    pub expires_mono_ms: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    /// The runner's own name, such as `dock-2`.
    pub name: String,
    /// The name without its number, such as `dock`. Runners of one family share halts and a budget.
    pub family: String,
    pub stream: String,
    pub profile: Profile,
    pub started_mono_ms: u64,
}

impl Identity {
    pub fn uptime_ms(&self, now: Now) -> u64 {
        now.mono_ms - self.started_mono_ms
    }

    /// What the runner tells any client of itself.
    pub fn introduction(&self, now: Now) -> Subscribed {
        let Self { name, stream, profile, .. } = self;
        Subscribed {
            runner: RunnerInfo {
                name: name.clone(),
                kind: profile.kind.into(),
                version: env!("CARGO_PKG_VERSION").into(),
            },
            stream: stream.clone(),
            now: now.wall_ms,
            uptime_ms: self.uptime_ms(now),
            methods: profile.methods.iter().map(|method| method.name().into()).collect(),
            traits: Some(Traits {
                agent: profile.has_agent,
                follows: profile.mirrors,
                agenticros: profile.agenticros,
                tools: profile.shares_tools,
            }),
            ..Subscribed::default()
        }
    }
}

/// What the store held when the runner started.
#[derive(Debug, Default)]
pub struct Recovered {
    pub last_seq: u64,
    pub rows: Vec<LedgerRow>,
    pub robots: Vec<Robot>,
    pub unfinished_missions: Vec<String>,
    /// The oldest comes first.
    pub ended_missions: Vec<String>,
    pub unlogged_starts: Vec<CommandLogged>,
    pub unanswered_approvals: Vec<Approval>,
    pub policy: Option<PolicyUpdated>,
    pub inbox: Option<InboxUpdated>,
    /// The ledger had lost budgets or spent rounds, and they were restored from the journal.
    pub has_restored_rounds: bool,
}
