//! The wire types for a runner's robots, its capabilities and its own state.

use std::{borrow::Cow, collections::HashMap};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Lockout, Movement, StopProgress, StopState, Telemetry, lenient, signature};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capability {
    pub id: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub description: Option<String>,
    /// If this is absent, the inputs are unknown. An empty map means that there are none.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[schemars(with = "Option<HashMap<String, Field>>")]
    pub inputs: Option<IndexMap<String, Field>>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[schemars(with = "Option<HashMap<String, Field>>")]
    pub outputs: Option<IndexMap<String, Field>>,
    #[serde(default, deserialize_with = "lenient::flag")]
    pub interruptible: bool,
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub blocks_base: bool,
    /// If this is set, no step can use the capability on this runner, and it says why.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub unavailable: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Field {
    #[serde(rename = "type", deserialize_with = "lenient::text")]
    pub kind: String,
    #[serde(deserialize_with = "lenient::flag", skip_serializing_if = "lenient::is_false")]
    pub optional: bool,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub description: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Robot {
    pub robot_id: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub kind: Option<String>,
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub default: bool,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub transport: Option<String>,
    /// Whether the connection to the robot is up. It is absent if that is unknown.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub link: Option<RobotLink>,
    pub halted: Option<Halt>,
    /// The goals and velocities that nothing has ended. While there are any, the robot may be moving.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub motion: Vec<String>,
    /// The robot has been removed from this runner.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub retired: bool,
    /// What the robot itself reports. It is absent if the runner does not listen to the robot.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub movement: Option<Movement>,
    /// The actions on which the robot reports an active goal, whoever sent it.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub goals: Vec<String>,
    /// The actions that the runner knows the robot to have. A halt cancels their goals.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    /// Where the runner's own link to the robot goes, if it has one.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub own_link: Option<String>,
    /// What limits the runner in seeing or stopping this robot.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub caveat: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub stop: Option<Box<StopProgress>>,
    /// The telemetry when this record was sent. The method `telemetry` gives the newest.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub telemetry: Option<Box<Telemetry>>,
}

impl Robot {
    /// The id to halt if a runner lists no robot. Any halt also stops the work that names no robot.
    pub const UNNAMED: &str = "default";

    /// Goes by the robot's own report if it gives one, or else by its open goals and velocities.
    pub fn may_be_moving(&self) -> bool {
        match self.movement {
            Some(Movement::Moving) => true,
            Some(Movement::Still) => false,
            _ => !self.motion.is_empty(),
        }
    }

    pub fn stop_state(&self) -> Option<StopState> {
        self.stop.as_ref().map(|stop| stop.state)
    }

    /// True if the robot is halted yet moving, and no stop is still on its way to it.
    pub fn is_moving_while_halted(&self) -> bool {
        let is_being_stopped = match self.stop_state() {
            Some(state) => state != StopState::Confirmed,
            None => !self.motion.is_empty(),
        };
        self.halted.is_some() && self.movement == Some(Movement::Moving) && !is_being_stopped
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RobotLink {
    Up,
    Down,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Halt {
    #[serde(deserialize_with = "lenient::text")]
    pub by: String,
    /// A token of the operator's own, or a broker's ACL, vouched for the name in `by`.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub verified: bool,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<Lockout>,
}

impl Halt {
    pub fn new(by: impl Into<String>, reason: Option<String>) -> Self {
        Self { by: by.into(), reason, ..Self::default() }
    }

    pub fn signature(&self) -> Cow<'_, str> {
        signature(&self.by, self.verified)
    }

    /// Such as `ana and bo`, or `None` if the halt has no lock.
    pub fn lock_holders(&self) -> Option<String> {
        let names = self.locks.iter().map(|lock| lock.signature().into_owned());
        names.reduce(|names, name| format!("{names} and {name}"))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StopSent {
    pub robot_id: String,
    /// The stop was handed to the robot's transport. This does not mean that the robot has stopped.
    #[serde(default, deserialize_with = "lenient::flag")]
    pub ok: bool,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub detail: Option<String>,
}

impl StopSent {
    /// The `detail` from a runner that has no way to stop a robot.
    pub const NO_SEQUENCE: &str =
        "this runner has no stop sequence: a goal or velocity that was already sent stays active";

    pub fn was_impossible(&self) -> bool {
        !self.ok && self.detail.as_deref() == Some(Self::NO_SEQUENCE)
    }
}

/// The runner's own state. A runner that never sends this event counts as `ready`.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunnerUpdated {
    pub state: RunnerState,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub detail: Option<String>,
    /// While the runner cannot write to its disk, this says why.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub disk_fault: Option<String>,
    /// While the runner should be on a site and is not, this says why.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub site_fault: Option<String>,
    /// A halt of the whole fleet is in force, so any robot that appears is halted too.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub fleet_halt: Option<Halt>,
}

impl RunnerUpdated {
    pub fn new(state: RunnerState, detail: Option<String>) -> Self {
        Self { state, detail, disk_fault: None, site_fault: None, fleet_halt: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunnerState {
    Ready,
    /// The runner cannot see or stop the work of the server it is attached to, so it admits none.
    NotSupervised,
    /// The runner has shut down cleanly. This is its last event.
    Exited,
}
