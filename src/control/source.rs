//! What passes between the rules of control and a source, on one ordered channel each way.
//!
//! A source holds no policy. It runs missions, asks before every dispatch, obeys, and reports.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    admission::{AdmissionRequest, RequestId, Verdict},
    mirror,
};
use crate::protocol::{
    Action, AttemptFailed, Body, Capability, ControlToken, Method, Mission, MissionFinished,
    MissionLost, MissionStarted, Movement, Robot, RobotLink, RunnerState, RunnerUpdated, StopSent,
    Telemetry, TranscriptEntry,
};

/// What a source can do.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The runner's `kind` on the wire.
    pub kind: &'static str,
    pub methods: Vec<Method>,
    /// Missions run on AgenticROS, whose templates are narrower and fail silently.
    pub agenticros: bool,
    /// An agent's calls pass through it, so it can have a budget.
    pub has_agent: bool,
    /// Without one, no [`Instruction::StopRequest`] is given.
    pub has_stop_sequence: bool,
    /// The runner has a link of its own to the robots, beside the source.
    pub has_link: bool,
    /// The goals that the link sees are shown as missions, since the source runs none.
    pub shows_goals: bool,
    /// Its objectives are another system's, and the source carries out commands on them.
    pub mirrors: bool,
    /// Until the source reports another.
    pub first_state: RunnerUpdated,
}

impl Profile {
    /// A source that runs missions and carries out every command.
    pub fn running(kind: &'static str) -> Self {
        Self {
            kind,
            methods: Method::ALL.into(),
            agenticros: false,
            has_agent: false,
            has_stop_sequence: true,
            has_link: false,
            shows_goals: false,
            mirrors: false,
            first_state: RunnerUpdated::new(RunnerState::Ready, None),
        }
    }

    pub fn can_stop(&self) -> bool {
        self.has_stop_sequence || self.has_link
    }
}

#[derive(Clone, Debug)]
pub enum SourceEvent {
    State(RunnerUpdated),
    /// Why [`Instruction::Run`] would fail for now, or `None` once it would not.
    CannotRun(Option<&'static str>),
    Capabilities(Vec<Capability>),
    /// Every robot, or none if any id will do. `link`, `halted`, `motion` and what the robot
    /// link tells are not read.
    Robots(Vec<Robot>),
    Link {
        robot_id: String,
        link: Option<RobotLink>,
    },
    /// The names of all the goals and velocities now standing on that robot.
    Motion {
        robot_id: String,
        standing: Vec<String>,
        /// From a source that hears the robot itself, as the simulator does.
        sensed: Option<(Movement, Telemetry)>,
    },
    Telemetry(Vec<(String, Telemetry)>),
    /// The source has died or frozen with motion standing on these robots. All work is cancelled.
    Failed {
        robots: Vec<String>,
        cause: String,
    },
    /// Gives the agent a budget, unless one is stored.
    Budget {
        objective: String,
        max_rounds: u64,
    },
    /// Asks whether a tool call may go out. [`Instruction::Verdict`] answers.
    Admission(AdmissionRequest),
    /// An admitted call has ended, which ends its round. For a held call, this withdraws it.
    CallEnded {
        call_id: String,
    },
    /// A mission that no [`Instruction::Run`] asked for, and the admitted call that started it, if any.
    MissionStarted {
        started: MissionStarted,
        call_id: Option<String>,
    },
    AttemptFailed(AttemptFailed),
    /// A step's result, or with status `paused`, that a hold is in effect.
    Transcript(TranscriptEntry),
    /// The agent flipped its own mission's token. A resume counts only once [`Instruction::Token`] says so.
    AgentToken {
        mission_id: String,
        token: ControlToken,
    },
    Finished(MissionFinished),
    Lost(MissionLost),
    /// The outcome of an [`Instruction::StopRequest`], for each of its robots.
    Stopped {
        stop_id: u64,
        results: Vec<StopSent>,
    },
    /// A command of the source's own, such as a simulated agent's objective. Nobody is answered.
    Command {
        by: String,
        action: Action,
    },
    /// An event that the rules have no say in: a notice, or agent activity.
    Event(Body),
    Mirror(mirror::MirrorEvent),
}

pub fn mission_started(mission_id: String, mission: Mission, by: &str) -> MissionStarted {
    let (adapter, objective_id, round, rerun_of, observed) = Default::default();
    let by = Some(by.into());
    MissionStarted { mission_id, mission, by, adapter, objective_id, round, rerun_of, observed }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Instruction {
    /// `mission_started` has been sent; report the rest.
    Run { mission_id: String, mission: Mission },
    /// Pause holds before the next dispatch. Cancel aborts an interruptible step, and with
    /// `abort_any`, which a halt or a shutdown sets, any step.
    Token { mission_id: String, token: ControlToken, abort_any: bool },
    /// A step that is held or refused gets its mission's [`Instruction::Token`] just before this.
    Verdict { id: RequestId, verdict: Verdict },
    /// For a source that can also enforce the locks further down.
    Lock(LockChange),
    /// Send the stop sequence, and answer with [`SourceEvent::Stopped`]. A retry has the same id.
    Stop(StopRequest),
    /// Only for a source whose profile says that it mirrors.
    Mirror(mirror::MirrorInstruction),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub objective_id: String,
    pub number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Locks {
    pub halted: BTreeSet<String>,
    /// While the whole fleet is halted, the robots that have been released from that. Any other
    /// is halted, though the rules may not have heard of it yet.
    pub all_but: Option<BTreeSet<String>>,
    /// RobotTable on which an operator has paused a mission, each with that mission.
    pub paused: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LockChange {
    Halted(Vec<String>),
    Released(Vec<String>),
    /// Whether the whole fleet is halted.
    Fleet(bool),
    /// All of [`Locks::paused`].
    Paused(Vec<(String, String)>),
}

impl Locks {
    pub fn apply(&mut self, change: LockChange) {
        match change {
            LockChange::Halted(robots) => self.halted.extend(robots),
            LockChange::Released(robots) => {
                robots.iter().for_each(|id| _ = self.halted.remove(id));
                if let Some(released) = &mut self.all_but {
                    released.extend(robots);
                }
            }
            LockChange::Fleet(is_halted) => self.all_but = is_halted.then(BTreeSet::new),
            LockChange::Paused(paused) => self.paused = paused,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StopRequest {
    pub stop_id: u64,
    pub robots: Vec<String>,
    #[serde(flatten)]
    pub scope: StopScope,
    /// By robot, the names that an earlier run gave to motion that it left standing. End it too.
    pub leftovers: BTreeMap<String, Vec<String>>,
    /// The robots to which the runner's own link is up. It zeroes their default velocity topics.
    pub linked: Vec<String>,
}

impl StopRequest {
    pub fn new(robots: Vec<String>, scope: StopScope) -> Self {
        Self { stop_id: 0, robots, scope, leftovers: BTreeMap::new(), linked: Vec::new() }
    }
}

/// Whose goals and velocities a stop sequence ends.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "scope", content = "missions", rename_all = "snake_case")]
pub enum StopScope {
    /// Those missions', except the goal of an uninterruptible step that is still running.
    Missions(Vec<String>),
    /// The attached agent's, by missions or direct calls, with the same exception.
    Agent,
    /// Everyone's on those robots, and their default velocity is zeroed too.
    Halt,
    /// Everyone's.
    Shutdown,
}
