//! What a robot says of itself: whether it moves, whether a stop has worked, and its telemetry.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Millis, Name, lenient};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    /// Fresh odometry says so, and no goal is active.
    Still,
    /// Its odometry says so, or a goal is active.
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

/// How the newest stop on the runner's own link to a robot stands.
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
    /// It has reached the robot's bridge or network. The robot has yet to confirm it.
    Sent,
    Confirmed,
    /// It is overdue, and has not reached the robot's bridge or network.
    Undelivered,
    /// It is overdue, and the robot reports that it is moving.
    NotTakingEffect,
    /// It is overdue, and the robot reports nothing that would confirm it.
    #[serde(other)]
    Unconfirmed,
}

/// Each part has the time at which it was measured.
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
    /// In metres.
    pub x: f64,
    pub y: f64,
    /// In radians, anticlockwise from the x axis.
    pub heading: f64,
    pub frame: Option<Name>,
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Speed {
    /// In metres a second, in whatever direction.
    pub linear: f64,
    /// In radians a second, about whatever axis.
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
    /// When its newest part was measured.
    pub fn at(&self) -> Option<Millis> {
        let pose = self.pose.as_ref().map(|pose| pose.at);
        pose.max(self.speed.map(|speed| speed.at)).max(self.battery.map(|battery| battery.at))
    }
}

/// Three decimals are finer than any robot knows itself, and keep a message short.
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
    /// By robot. One that has no telemetry is left out.
    #[schemars(with = "std::collections::HashMap<String, Telemetry>")]
    pub robots: IndexMap<String, Telemetry>,
}
