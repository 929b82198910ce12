//! What a runner has: robots, capabilities, and its own condition.

use std::collections::HashMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Movement, StopProgress, StopState, Telemetry, lenient};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capability {
    pub id: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub description: Option<String>,
    /// `None` says nothing about the inputs; an empty map says that there are none.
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
    /// Why no step can use it on this runner.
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
    /// `None` is unknown.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub link: Option<RobotLink>,
    pub halted: Option<Halt>,
    /// The goals and velocities still standing: while there are any, the robot may be moving.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub motion: Vec<String>,
    /// The runner once had this robot and no longer does.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub retired: bool,
    /// The robot's own word. `None` from a runner that does not listen for it.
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
    /// As it was when this record was sent. The method `telemetry` gives the newest.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub telemetry: Option<Box<Telemetry>>,
}

impl Robot {
    /// The id to halt where a runner lists no robot: any halt also stops the work that names none.
    pub const UNNAMED: &str = "default";

    /// A goal or a velocity stands on it, or it says itself that it moves.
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

    /// It moves though it is halted, and no stop is under way that would explain or end that.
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
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StopSent {
    pub robot_id: String,
    /// Handed to the robot's transport. It does not say that the robot has stopped.
    #[serde(default, deserialize_with = "lenient::flag")]
    pub ok: bool,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub detail: Option<String>,
}

/// A runner that never sends this counts as [`RunnerState::Ready`].
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunnerUpdated {
    pub state: RunnerState,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub detail: Option<String>,
    /// Why it cannot store anything, for as long as it cannot.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub disk_fault: Option<String>,
    /// A halt of the whole fleet stands, so any robot that appears is halted too.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub fleet_halt: Option<Halt>,
}

impl RunnerUpdated {
    pub fn new(state: RunnerState, detail: Option<String>) -> Self {
        Self { state, detail, disk_fault: None, fleet_halt: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunnerState {
    Ready,
    /// The runner cannot see or stop what its host does, so it admits no work.
    NotSupervised,
    /// The last event of a runner that shut down in order.
    Exited,
}
