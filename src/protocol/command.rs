//! The commands that an operator sends to a runner.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Halt, Json, Mission, lenient};

/// Ends the id of a command that is carried out a second time, under its sender's verified name.
pub const SECOND_TRY: &str = "-site";

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Command {
    pub command_id: String,
    pub by: String,
    /// Only the runner sets this, so it is never on the wire.
    #[serde(skip)]
    pub verified: bool,
    /// The name that the client claimed, if a verified one has taken its place in `by`.
    #[serde(skip)]
    pub claimed_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub action: Action,
    /// Every start command has a guard, with which the runner refuses it if it is late or outdated.
    #[serde(flatten)]
    #[schemars(skip)]
    pub guard: Option<StartGuard>,
}

impl Command {
    /// A command under a claimed name, with no guard.
    pub fn new(command_id: String, by: String, reason: Option<String>, action: Action) -> Self {
        Self { command_id, by, verified: false, claimed_by: None, reason, action, guard: None }
    }

    /// Who sent this stop, and why.
    pub fn halt(&self) -> Halt {
        Halt { verified: self.verified, ..Halt::new(&self.by, self.reason.clone()) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct StartGuard {
    /// The newest event that the operator had seen when they decided.
    pub seen: Cursor,
    pub expires_at_uptime_ms: u64,
}

/// A position in a runner's events. `stream` changes each time that the runner restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cursor {
    pub stream: String,
    #[serde(deserialize_with = "lenient::count")]
    pub seq: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Action {
    PauseMission {
        mission_id: String,
    },
    CancelMission {
        mission_id: String,
    },
    ResumeMission {
        mission_id: String,
    },
    RunMission {
        mission: Mission,
        rerun_of: Option<String>,
    },
    HaltRobot {
        robot_id: String,
    },
    ReleaseRobot {
        robot_id: String,
    },
    PauseObjective {
        objective_id: String,
    },
    CancelObjective {
        objective_id: String,
    },
    ResumeObjective {
        objective_id: String,
        max_rounds: Option<u64>,
    },
    /// Creates an objective. Without a mission, it becomes the budget of the attached agent.
    CreateObjective {
        objective: String,
        max_rounds: u64,
        mission: Option<Mission>,
        until: Option<String>,
    },
    /// Halts every robot that the runner has, and any that appears until the fleet is released.
    HaltFleet {
        /// Asks for `by_robot` in the result.
        #[serde(skip_serializing_if = "lenient::is_false")]
        #[schemars(default)]
        list: bool,
    },
    /// Ends every halt.
    ReleaseFleet {
        #[serde(skip_serializing_if = "lenient::is_false")]
        #[schemars(default)]
        list: bool,
    },
    /// Lets a waiting dispatch go ahead, once.
    Approve {
        approval_id: String,
        /// The mission's later steps then wait for no approval. The policy's limits still apply.
        #[serde(skip_serializing_if = "lenient::is_false")]
        #[schemars(default)]
        rest_of_mission: bool,
        /// The inputs to use in place of those that were shown.
        inputs: Option<Json>,
    },
    /// The agent is told the command's `reason`.
    Deny {
        approval_id: String,
    },
    /// Makes every acting dispatch of the agent wait for approval.
    RequireApproval {},
    /// Ends that. The policy's own rules still ask, and waiting requests still wait.
    WaiveApproval {},
    /// Lets a paused mission make one attempt, and pauses it again.
    StepMission {
        mission_id: String,
    },
    /// Cancels an agent's mission, tells the agent the command's `reason`, and lets it go on.
    SteerMission {
        mission_id: String,
    },
    /// The same, for all that the agent is doing on a robot, direct calls included.
    SteerRobot {
        robot_id: String,
    },
    /// Tells every console that a problem has been seen, or that a note has been dealt with.
    Acknowledge {
        key: String,
    },
    /// Leaves the command's `reason` as a note for other operators.
    LeaveNote {},
    /// Halts a robot, and adds the operator's lock to the halt.
    LockRobot {
        robot_id: String,
    },
    /// Takes the operator's own lock off, and leaves the robot halted.
    UnlockRobot {
        robot_id: String,
    },
    /// Releases a robot in spite of its locks. It needs a `reason`, and raises an alert.
    OverrideLocks {
        robot_id: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    PauseMission,
    CancelMission,
    ResumeMission,
    RunMission,
    HaltRobot,
    ReleaseRobot,
    PauseObjective,
    CancelObjective,
    ResumeObjective,
    CreateObjective,
    HaltFleet,
    ReleaseFleet,
    Approve,
    Deny,
    RequireApproval,
    WaiveApproval,
    StepMission,
    SteerMission,
    SteerRobot,
    Acknowledge,
    LeaveNote,
    LockRobot,
    UnlockRobot,
    OverrideLocks,
}

impl Method {
    pub const ALL: [Self; 24] = [
        Self::PauseMission,
        Self::CancelMission,
        Self::ResumeMission,
        Self::RunMission,
        Self::HaltRobot,
        Self::ReleaseRobot,
        Self::PauseObjective,
        Self::CancelObjective,
        Self::ResumeObjective,
        Self::CreateObjective,
        Self::HaltFleet,
        Self::ReleaseFleet,
        Self::Approve,
        Self::Deny,
        Self::RequireApproval,
        Self::WaiveApproval,
        Self::StepMission,
        Self::SteerMission,
        Self::SteerRobot,
        Self::Acknowledge,
        Self::LeaveNote,
        Self::LockRobot,
        Self::UnlockRobot,
        Self::OverrideLocks,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::PauseMission => "mission/pause",
            Self::CancelMission => "mission/cancel",
            Self::ResumeMission => "mission/resume",
            Self::RunMission => "mission/run",
            Self::HaltRobot => "robot/halt",
            Self::ReleaseRobot => "robot/release",
            Self::PauseObjective => "objective/pause",
            Self::CancelObjective => "objective/cancel",
            Self::ResumeObjective => "objective/resume",
            Self::CreateObjective => "objective/create",
            Self::HaltFleet => "fleet/halt",
            Self::ReleaseFleet => "fleet/release",
            Self::Approve => "approval/approve",
            Self::Deny => "approval/deny",
            Self::RequireApproval => "approval/require",
            Self::WaiveApproval => "approval/waive",
            Self::StepMission => "mission/step",
            Self::SteerMission => "mission/steer",
            Self::SteerRobot => "robot/steer",
            Self::Acknowledge => "inbox/acknowledge",
            Self::LeaveNote => "inbox/note",
            Self::LockRobot => "robot/lock",
            Self::UnlockRobot => "robot/unlock",
            Self::OverrideLocks => "robot/override",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|method| method.name() == name)
    }

    /// Returns the part of the name after the slash, such as `halt` or `pause`.
    pub fn verb(self) -> &'static str {
        self.name().split_once('/').map_or("", |(_, verb)| verb)
    }

    /// The command in an operator's words, to go before its target.
    pub fn words(self) -> &'static str {
        match self {
            Self::HaltFleet => "halt all robots",
            Self::ReleaseFleet => "release all robots",
            Self::CreateObjective => "start the objective",
            Self::RequireApproval => "turn asking on for",
            Self::WaiveApproval => "turn asking off for",
            Self::OverrideLocks => "override the locks of",
            _ => self.verb(),
        }
    }

    pub fn is_stop(self) -> bool {
        matches!(
            self,
            Self::PauseMission
                | Self::CancelMission
                | Self::HaltRobot
                | Self::LockRobot
                | Self::PauseObjective
                | Self::HaltFleet
                | Self::CancelObjective
                | Self::Deny
                | Self::RequireApproval
                | Self::SteerMission
                | Self::SteerRobot
        )
    }
}

impl Action {
    pub fn method(&self) -> Method {
        match self {
            Self::PauseMission { .. } => Method::PauseMission,
            Self::CancelMission { .. } => Method::CancelMission,
            Self::ResumeMission { .. } => Method::ResumeMission,
            Self::RunMission { .. } => Method::RunMission,
            Self::HaltRobot { .. } => Method::HaltRobot,
            Self::ReleaseRobot { .. } => Method::ReleaseRobot,
            Self::PauseObjective { .. } => Method::PauseObjective,
            Self::CancelObjective { .. } => Method::CancelObjective,
            Self::ResumeObjective { .. } => Method::ResumeObjective,
            Self::CreateObjective { .. } => Method::CreateObjective,
            Self::HaltFleet { .. } => Method::HaltFleet,
            Self::ReleaseFleet { .. } => Method::ReleaseFleet,
            Self::Approve { .. } => Method::Approve,
            Self::Deny { .. } => Method::Deny,
            Self::RequireApproval {} => Method::RequireApproval,
            Self::WaiveApproval {} => Method::WaiveApproval,
            Self::StepMission { .. } => Method::StepMission,
            Self::SteerMission { .. } => Method::SteerMission,
            Self::SteerRobot { .. } => Method::SteerRobot,
            Self::Acknowledge { .. } => Method::Acknowledge,
            Self::LeaveNote {} => Method::LeaveNote,
            Self::LockRobot { .. } => Method::LockRobot,
            Self::UnlockRobot { .. } => Method::UnlockRobot,
            Self::OverrideLocks { .. } => Method::OverrideLocks,
        }
    }

    /// Returns `None` for a command that creates its target, or is for the whole fleet.
    pub fn target(&self) -> Option<Target> {
        let (kind, id) = match self {
            Self::PauseMission { mission_id }
            | Self::CancelMission { mission_id }
            | Self::ResumeMission { mission_id }
            | Self::StepMission { mission_id }
            | Self::SteerMission { mission_id } => (TargetKind::Mission, mission_id),
            Self::HaltRobot { robot_id }
            | Self::ReleaseRobot { robot_id }
            | Self::LockRobot { robot_id }
            | Self::UnlockRobot { robot_id }
            | Self::OverrideLocks { robot_id }
            | Self::SteerRobot { robot_id } => (TargetKind::Robot, robot_id),
            Self::Approve { approval_id, .. } | Self::Deny { approval_id } => {
                (TargetKind::Approval, approval_id)
            }
            Self::RequireApproval {} | Self::WaiveApproval {} => {
                return Some(Target { kind: TargetKind::Approval, id: "all".into() });
            }
            Self::PauseObjective { objective_id }
            | Self::CancelObjective { objective_id }
            | Self::ResumeObjective { objective_id, .. } => (TargetKind::Objective, objective_id),
            Self::RunMission { .. }
            | Self::CreateObjective { .. }
            | Self::Acknowledge { .. }
            | Self::LeaveNote {}
            | Self::HaltFleet { .. }
            | Self::ReleaseFleet { .. } => return None,
        };
        Some(Target { kind, id: id.clone() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    pub kind: TargetKind,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    Mission,
    Robot,
    Objective,
    Approval,
    #[serde(other)]
    Other,
}
