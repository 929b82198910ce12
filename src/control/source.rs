//! The messages between `Control` and a source. They travel on one ordered channel each way.
//!
//! A source makes no decisions. It runs missions, asks before every dispatch, and reports back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Serialize;

use super::{
    admission::{AdmissionRequest, RequestId, Verdict},
    mirror,
};
use crate::policy::Policy;
use crate::protocol::{
    Action, AttemptFailed, Body, Capability, ControlToken, Method, Mission, MissionFinished,
    MissionLost, MissionStarted, Movement, Robot, RobotLink, RunnerState, RunnerUpdated, StopSent,
    Telemetry, TranscriptEntry,
};

/// What a source can do.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The `kind` that the runner reports to clients.
    pub kind: &'static str,
    pub methods: Vec<Method>,
    /// Missions run on AgenticROS, whose templates are narrower and fail silently.
    pub agenticros: bool,
    /// An agent's calls pass through the source, so the agent can be given a budget.
    pub has_agent: bool,
    /// The capabilities are the tools that the agent calls, so a call can be run again as a step.
    pub shares_tools: bool,
    /// A source without one gets [`Instruction::Stop`] only if it has an agent, and owes no answer.
    pub has_stop_sequence: bool,
    /// The source reports each velocity that it relays, so the robot link can zero it.
    pub has_relay: bool,
    /// The runner has a robot link beside the source.
    pub has_link: bool,
    /// The source runs no missions, so the goals that the robot link sees are shown as missions.
    pub shows_goals: bool,
    /// The objectives belong to another system, and the source carries out commands on them.
    pub mirrors: bool,
    /// The runner's state until the source reports a different one.
    pub first_state: RunnerUpdated,
}

impl Profile {
    /// The profile of a source that runs missions and supports every command.
    pub fn running(kind: &'static str) -> Self {
        Self {
            kind,
            methods: Method::ALL.into(),
            agenticros: false,
            has_agent: false,
            shares_tools: false,
            has_stop_sequence: true,
            has_relay: false,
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
    /// The source has become ready, or can no longer be supervised.
    State(RunnerUpdated),
    /// Why [`Instruction::Run`] would fail for now, or `None` once it would not.
    CannotRun(Option<&'static str>),
    /// The capabilities that a step can ask for.
    Capabilities(Vec<Capability>),
    /// Lists every robot. An empty list means that any id is accepted. `Control` ignores `link`,
    /// `halted`, `motion` and the fields that come from the robot link.
    Robots(Vec<Robot>),
    /// The state of the source's own connection to a robot.
    Link { robot_id: String, link: Option<RobotLink> },
    /// What limits the source in seeing or stopping any of its robots.
    Caveat(Option<String>),
    /// The names of all the goals and velocities that are active on that robot. A source that
    /// measures the robot itself, as the simulator does, also gives `sensed`.
    Motion { robot_id: String, active: Vec<String>, sensed: Option<(Movement, Telemetry)> },
    /// A velocity that is not zero has gone to the robot. [`Self::Motion`] lists it under `name`.
    VelocitySet { robot_id: String, name: String, mission_id: Option<String> },
    /// The newest measurements, by robot.
    Telemetry(Vec<(String, Telemetry)>),
    /// The source died or froze while these robots had active motion. All work is cancelled.
    Failed { robots: Vec<String>, cause: String },
    /// Gives the agent a budget, unless one is stored.
    Budget { objective: String, max_rounds: u64 },
    /// Asks whether a tool call may go out. [`Instruction::Verdict`] answers.
    Admission(AdmissionRequest),
    /// The agent has stopped waiting for an admitted call, whose work may go on.
    CallAbandoned { call_id: String },
    /// An admitted call has ended, which ends its round, or a held call has been withdrawn. It has
    /// an outcome if its tool answered it without running a mission.
    CallEnded { call_id: String, outcome: Option<Result<(), String>> },
    /// A mission that reins did not ask for, with the admitted call that started it, if any.
    MissionStarted { started: MissionStarted, call_id: Option<String> },
    /// An attempt failed, and the step will be tried again.
    AttemptFailed(AttemptFailed),
    /// A step's result. The status `paused` means instead that a pause has taken effect.
    Transcript(TranscriptEntry),
    /// The agent changed its mission's token. A resume waits for an [`Instruction::Token`].
    AgentToken { mission_id: String, token: ControlToken },
    /// A mission has ended with a result.
    Finished(MissionFinished),
    /// A mission has ended, and its outcome is unknown.
    Lost(MissionLost),
    /// The outcome of an [`Instruction::Stop`] for each of its robots.
    Stopped { stop_id: u64, results: Vec<StopSent> },
    /// A command from the source itself, such as a simulated agent's. It gets no reply.
    Command { by: String, action: Action },
    /// An event that goes to the consoles unchanged, such as a notice or agent activity.
    Event(Body),
    /// The file of a picture that an event is about to name.
    Picture { picture: crate::protocol::Picture, base64: String },
    /// Sent only by a source that has [`Profile::mirrors`].
    Mirror(mirror::MirrorEvent),
}

pub fn mission_started(mission_id: String, mission: Mission, by: &str) -> MissionStarted {
    let (adapter, objective_id, round, rerun_of, observed) = Default::default();
    let by = Some(by.into());
    MissionStarted { mission_id, mission, by, adapter, objective_id, round, rerun_of, observed }
}

/// What an agent reads in place of the answer to a call that a stop has ended.
pub fn stopped_call_words(cause: &str) -> String {
    format!(
        "Stopped by reins: {cause}, and this call did not finish. A human operator must continue it."
    )
}

#[derive(Clone, Debug, PartialEq)]
pub enum Instruction {
    /// Runs a mission. `Control` has already sent its `mission_started` event.
    Run { mission_id: String, mission: Mission },
    /// A pause holds the mission before its next dispatch. A cancel aborts an interruptible step,
    /// or any step if `abort_any` is set, as it is by a halt or a shutdown.
    Token { mission_id: String, token: ControlToken, abort_any: bool },
    /// A step that is held or refused gets its mission's [`Instruction::Token`] just before this.
    Verdict { id: RequestId, verdict: Verdict },
    /// Answers a running direct call with these words. A stop sequence follows, to end its motion.
    Interrupt { call_id: String, words: String },
    /// The policy in force, for a source that sends messages which admission never sees.
    Policy { policy: Arc<Policy>, is_asking: bool },
    /// Says which robots are halted or paused, for a source that can enforce that itself too.
    Restrict(RestrictionChange),
    /// Send the stop sequence, and answer with [`SourceEvent::Stopped`]. A retry has the same id.
    Stop(StopRequest),
    /// Sent only to a source that has [`Profile::mirrors`].
    Mirror(mirror::MirrorInstruction),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Round {
    pub objective_id: String,
    pub number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Restrictions {
    pub halted: BTreeSet<String>,
    /// While the whole fleet is halted, this lists the robots that were released. Every other robot
    /// is halted, even one that `Control` has not heard of yet.
    pub all_but: Option<BTreeSet<String>>,
    /// Each robot on which an operator has paused a mission, with that mission's id.
    pub paused: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RestrictionChange {
    Halted(Vec<String>),
    Released(Vec<String>),
    /// Whether the whole fleet is halted.
    Fleet(bool),
    /// Replaces the whole of [`Restrictions::paused`].
    Paused(Vec<(String, String)>),
}

impl Restrictions {
    pub fn apply(&mut self, change: RestrictionChange) {
        match change {
            RestrictionChange::Halted(robots) => self.halted.extend(robots),
            RestrictionChange::Released(robots) => {
                robots.iter().for_each(|id| _ = self.halted.remove(id));
                if let Some(released) = &mut self.all_but {
                    released.extend(robots);
                }
            }
            RestrictionChange::Fleet(is_halted) => self.all_but = is_halted.then(BTreeSet::new),
            RestrictionChange::Paused(paused) => self.paused = paused,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StopRequest {
    pub stop_id: u64,
    pub robots: Vec<String>,
    #[serde(flatten)]
    pub scope: StopScope,
    /// For each robot, the names of motion that an earlier run left active, which must end too.
    pub leftovers: BTreeMap<String, Vec<String>>,
    /// The robots whose robot link is up. The link zeroes their default velocity topics.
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
    /// The motion of these missions, except the goal of an uninterruptible step that is running.
    Missions(Vec<String>),
    /// The motion of the agent's missions and direct calls, with the same exception.
    Agent,
    /// The motion on the listed robots that belongs to no mission.
    DirectCalls,
    /// All motion on the listed robots. Their default velocity topics are zeroed too.
    Halt,
    /// All motion on every robot.
    Shutdown,
}
