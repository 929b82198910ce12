//! What a robot itself reports: whether it moves, whether a stop has worked, and its telemetry.
//! The MOTION column shows [`Movement`]. *Motion* in code is active goals and velocities.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Millis, Name, lenient};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    /// Fresh odometry shows no movement, and no goal is active.
    Still,
    /// Odometry shows movement, or a goal is active.
    Moving,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Movement {
    pub fn word(self) -> &'static str {
        match self {
            Self::Still => "still",
            Self::Moving => "moving",
            Self::Unknown => "unknown",
        }
    }
}

/// The progress of the newest stop that the runner sent over its own link to a robot.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StopProgress {
    pub state: StopState,
    /// When the stop was ordered.
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
    /// What was sent, or what is wrong.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopState {
    Sending,
    /// The stop has reached the robot's bridge or network, but the robot has not confirmed it yet.
    Sent,
    Confirmed,
    /// The stop is overdue, and has not reached the robot's bridge or network.
    Undelivered,
    /// The stop is overdue, and the robot reports that it is moving.
    NotTakingEffect,
    /// The stop is overdue, and the robot has reported nothing that would confirm it.
    #[serde(other)]
    Unconfirmed,
}

/// A robot's latest measurements. Each has the time at which it was taken.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Telemetry {
    #[serde(deserialize_with = "lenient::or_default")]
    pub pose: Option<Pose>,
    #[serde(deserialize_with = "lenient::or_default")]
    pub speed: Option<Speed>,
    #[serde(deserialize_with = "lenient::or_default")]
    pub battery: Option<Battery>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pose {
    /// The position, `x` and `y`, is in metres.
    pub x: f64,
    pub y: f64,
    /// The heading is in radians, anticlockwise from the x axis.
    pub heading: f64,
    pub frame: Option<Name>,
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speed {
    /// The speed in metres a second, whatever its direction.
    pub linear: f64,
    /// The rate of turn in radians a second, whatever its axis.
    pub angular: f64,
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Battery {
    pub percent: f64,
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
}

impl Telemetry {
    /// Returns the time of the newest measurement.
    pub fn at(&self) -> Option<Millis> {
        let pose = self.pose.as_ref().map(|pose| pose.at);
        pose.max(self.speed.map(|speed| speed.at)).max(self.battery.map(|battery| battery.at))
    }
}

/// Rounds to three decimals, which is finer than robots measure and keeps messages short.
pub fn rounded(measure: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (measure * 1e3).round() / 1e3 + 0.0
}

/// The params of the method `telemetry`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TelemetryQuery {
    pub robot_ids: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TelemetryPage {
    /// The telemetry of each robot, by id. A robot that has none is left out.
    #[schemars(with = "std::collections::HashMap<String, Telemetry>")]
    pub robots: IndexMap<String, Telemetry>,
}
