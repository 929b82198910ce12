//! The events in which a runner reports everything that happens to its clients.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_with::skip_serializing_none;

use super::{
    AgentEvent, Approval, Capability, CommandLogged, ControlToken, FloorMap, InboxUpdated, Json,
    Millis, Mission, MissionOutcome, Name, ObjectiveUpdated, PlanEvent, PlanStage, PolicyUpdated,
    Robot, RunnerUpdated, StopSent, TranscriptEntry, lenient,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The event's number, which alone decides the order of events. It is 0 if it could not be read.
    pub seq: u64,
    pub at: Millis,
    pub body: Body,
    /// The event's text as it was sent, including any fields that this version does not know.
    pub json: Json,
}

/// Defines [`Body`] from one list of event types. serde's derived reader for tagged enums is not
/// used, because it buffers the fields and so cannot keep a [`Json`] as text.
macro_rules! bodies {
    ($($tag:literal => $variant:ident($fields:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
        #[serde(tag = "type")]
        pub enum Body {
            $(#[serde(rename = $tag)] $variant($fields),)*
            /// An event of a type that this version does not know. Clients log and count it.
            #[serde(skip)]
            Unknown { kind: String },
            /// An event that lacks what its type requires. Clients log and count it.
            #[serde(skip)]
            Unreadable { kind: String, cause: String },
        }

        impl Body {
            /// Reads an event's fields as the type `kind`.
            pub(super) fn read<'de, D: Deserializer<'de>>(kind: &str, fields: D) -> Result<Self, D::Error> {
                match kind {
                    $($tag => Deserialize::deserialize(fields).map(Self::$variant),)*
                    _ => IgnoredAny::deserialize(fields).map(|_| Self::Unknown { kind: kind.into() }),
                }
            }

            /// Returns the event's `type`.
            pub fn kind(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $tag,)*
                    Self::Unknown { kind } | Self::Unreadable { kind, .. } => kind,
                }
            }
        }
    };
}

bodies! {
    "runner_updated" => RunnerUpdated(RunnerUpdated),
    "capabilities_listed" => CapabilitiesListed(CapabilitiesListed),
    "robot_updated" => RobotUpdated(Robot),
    "mission_started" => MissionStarted(MissionStarted),
    "step_started" => StepStarted(StepStarted),
    "attempt_failed" => AttemptFailed(AttemptFailed),
    "transcript" => Transcript(Transcript),
    "control_changed" => ControlChanged(ControlChanged),
    "mission_finished" => MissionFinished(MissionFinished),
    "mission_lost" => MissionLost(MissionLost),
    "stop_sent" => StopSent(StopSent),
    "objective_updated" => ObjectiveUpdated(ObjectiveUpdated),
    "plan_created" => PlanCreated(PlanEvent),
    "plan_step_started" => PlanStepStarted(PlanEvent),
    "plan_step_completed" => PlanStepCompleted(PlanEvent),
    "plan_step_failed" => PlanStepFailed(PlanEvent),
    "plan_step_delegated" => PlanStepDelegated(PlanEvent),
    "plan_completed" => PlanCompleted(PlanEvent),
    "plan_failed" => PlanFailed(PlanEvent),
    "agent_event" => Agent(AgentEvent),
    "approval_updated" => ApprovalUpdated(Box<Approval>),
    "policy_updated" => PolicyUpdated(PolicyUpdated),
    "inbox_updated" => InboxUpdated(InboxUpdated),
    "map_updated" => MapUpdated(Box<FloorMap>),
    "command_logged" => CommandLogged(CommandLogged),
    "notice" => Notice(Notice),
}

impl Event {
    pub fn new(seq: u64, at: Millis, body: Body) -> Self {
        #[derive(Serialize)]
        struct Numbered<'a> {
            seq: u64,
            at: Millis,
            #[serde(flatten)]
            body: &'a Body,
        }
        let json = Json::of(&Numbered { seq, at, body: &body });
        Self { seq, at, body, json }
    }
}

impl Body {
    /// The mission that this event is part of.
    pub fn mission_id(&self) -> Option<&str> {
        match self {
            Self::MissionStarted(MissionStarted { mission_id, .. })
            | Self::StepStarted(StepStarted { mission_id, .. })
            | Self::AttemptFailed(AttemptFailed { mission_id, .. })
            | Self::ControlChanged(ControlChanged { mission_id, .. })
            | Self::MissionFinished(MissionFinished { mission_id, .. })
            | Self::MissionLost(MissionLost { mission_id, .. }) => Some(mission_id),
            Self::Transcript(transcript) => Some(&transcript.entry.mission_id),
            Self::Notice(notice) => notice.mission_id.as_deref(),
            _ => None,
        }
    }

    pub fn plan(&self) -> Option<&PlanEvent> {
        self.plan_stage().map(|(_, plan)| plan)
    }

    pub fn plan_stage(&self) -> Option<(PlanStage, &PlanEvent)> {
        Some(match self {
            Self::PlanCreated(plan) => (PlanStage::Created, plan),
            Self::PlanStepStarted(plan) => (PlanStage::StepStarted, plan),
            Self::PlanStepDelegated(plan) => (PlanStage::StepDelegated, plan),
            Self::PlanStepCompleted(plan) => (PlanStage::StepCompleted, plan),
            Self::PlanStepFailed(plan) => (PlanStage::StepFailed, plan),
            Self::PlanCompleted(plan) => (PlanStage::Completed, plan),
            Self::PlanFailed(plan) => (PlanStage::Failed, plan),
            _ => return None,
        })
    }

    /// The mission or the plan that this event is part of.
    pub fn work_id(&self) -> Option<&str> {
        self.mission_id().or_else(|| self.plan().map(|plan| &*plan.payload.plan_id))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CapabilitiesListed {
    pub capabilities: Vec<Capability>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissionStarted {
    pub mission_id: String,
    pub mission: Mission,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub by: Option<Name>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub adapter: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub objective_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub round: Option<u64>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub rerun_of: Option<String>,
    /// This is a goal that someone else gave the robot, which the runner only observes.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub observed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepStarted {
    pub mission_id: String,
    #[serde(deserialize_with = "lenient::required_index")]
    pub step_index: usize,
    /// Attempts are counted from 1.
    #[serde(default, deserialize_with = "lenient::count")]
    pub attempt: u64,
    /// The robot that really runs the step. It is empty if the runner cannot tell.
    #[serde(default, deserialize_with = "lenient::text")]
    pub robot_id: Name,
    #[serde(default)]
    pub inputs: Json,
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub truncated: bool,
}

/// An attempt at a step failed, and another is due. The last attempt's failure is in the
/// transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AttemptFailed {
    pub mission_id: String,
    #[serde(deserialize_with = "lenient::required_index")]
    pub step_index: usize,
    #[serde(default, deserialize_with = "lenient::count")]
    pub attempt: u64,
    #[serde(default, deserialize_with = "lenient::text")]
    pub error: String,
    #[serde(default, deserialize_with = "lenient::count")]
    pub retry_in_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    pub entry: TranscriptEntry,
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub truncated: bool,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ControlChanged {
    pub mission_id: String,
    pub token: ControlToken,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissionFinished {
    pub mission_id: String,
    pub result: MissionOutcome,
}

/// The runner crashed or hit an exception, so the mission's outcome is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissionLost {
    pub mission_id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub reason: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Notice {
    #[serde(deserialize_with = "lenient::or_default")]
    pub level: Level,
    #[serde(deserialize_with = "lenient::text")]
    pub message: String,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub mission_id: Option<String>,
    #[serde(deserialize_with = "lenient::maybe_index")]
    pub step_index: Option<usize>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub robot_id: Option<String>,
}

impl Notice {
    pub fn new(level: Level, message: impl Into<String>) -> Self {
        Self { level, message: message.into(), ..Self::default() }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    #[default]
    Warning,
    Alert,
}
