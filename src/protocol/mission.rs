//! Missions and their results, with AgenticROS's field names.

use std::{collections::HashMap, sync::OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::IgnoredAny};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::{Json, Millis, Name, json::shorten_text, lenient, limits};

/// A list of steps for robots to run. It is written back exactly as it was read, unknown fields
/// included.
///
/// Reading accepts whatever a real runner would start, such as missing or duplicate step ids.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "MissionFields<MissionStep>")]
pub struct Mission {
    json: Json,
    fields: MissionFields<IgnoredAny>,
    /// The steps are parsed on first use, to save memory: nobody looks at most of a fleet's
    /// missions.
    steps: OnceLock<Box<[MissionStep]>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(expecting = "a mission: an object with `steps`")]
struct MissionFields<Step> {
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    name: Option<Name>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    goal: Option<String>,
    #[serde(default, deserialize_with = "lenient::or_default")]
    robot_id: Option<Name>,
    steps: Vec<Step>,
}

impl PartialEq for Mission {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Mission {
    pub(crate) fn from_json(json: Json) -> serde_json::Result<Self> {
        Ok(Self { fields: json.read()?, json, steps: OnceLock::new() })
    }

    pub(crate) fn json(&self) -> &Json {
        &self.json
    }

    /// Cuts a mission that is too large for an event down to its name, robot, step ids and
    /// capabilities.
    pub(crate) fn within_limits(self) -> Self {
        let text = self.json.text();
        if text.len() <= 2 * limits::MISSION_BYTES {
            return self;
        }
        let short = |text: &str| text[..text.floor_char_boundary(limits::ID_BYTES)].to_owned();
        let steps = self.steps().iter().take(limits::MISSION_STEPS);
        let steps = steps
            .map(|step| json!({ "id": short(&step.id), "capability": short(&step.capability) }));
        let outline = json!({
            "name": self.name().map(short),
            "robot_id": self.robot_id().map(short),
            "truncated": true,
            "steps": steps.collect::<Vec<_>>(),
        });
        Self::from_json(Json::of(&outline)).unwrap_or(self)
    }

    pub fn name(&self) -> Option<&str> {
        self.fields.name.as_deref()
    }

    pub fn goal(&self) -> Option<&str> {
        self.fields.goal.as_deref()
    }

    /// Returns the robot for steps that name none. The id is trimmed, and a blank one counts as unset.
    pub fn robot_id(&self) -> Option<&str> {
        self.fields.robot_id.as_deref().and_then(robot_id)
    }

    pub(crate) fn step_count(&self) -> usize {
        self.fields.steps.len()
    }

    /// Returns the steps. One that cannot be read, such as `null`, becomes a step with empty fields.
    pub(crate) fn steps(&self) -> &[MissionStep] {
        self.steps.get_or_init(|| self.parse_steps().collect())
    }

    fn parse_steps(&self) -> impl Iterator<Item = MissionStep> {
        let texts =
            self.json.read::<MissionFields<Json>>().into_iter().flat_map(|whole| whole.steps);
        texts.map(|step| step.read().unwrap_or_default())
    }

    /// Lists each step's robot, which may still be a template. `None` means the runner's default robot.
    pub(crate) fn planned_robots(&self) -> impl Iterator<Item = Option<Name>> {
        // This runs for every mission, so it avoids `steps`, which would keep the result in memory.
        self.parse_steps().map(|step| step.robot_id().or_else(|| self.robot_id().map(Name::from)))
    }
}

/// Normalizes a robot id as runners do: it is trimmed, and a blank one counts as unset.
pub fn robot_id(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|id| !id.is_empty())
}

impl Serialize for Mission {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Mission {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::from_json(Json::deserialize(input)?).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MissionStep {
    #[serde(deserialize_with = "lenient::text")]
    pub id: Name,
    #[serde(deserialize_with = "lenient::text")]
    pub capability: Name,
    /// The step's inputs as written, with any templates unresolved.
    pub inputs: Option<Json>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    on_fail: Option<Name>,
    #[serde(deserialize_with = "lenient::or_default")]
    pub retry: Retry,
}

impl MissionStep {
    pub fn continues_on_fail(&self) -> bool {
        self.on_fail.as_deref().is_some_and(|choice| choice != "stop")
    }

    pub fn robot_id(&self) -> Option<Name> {
        addressed_robot(self.inputs.as_ref()?)
    }
}

/// The robot that a step's inputs name.
pub fn addressed_robot(inputs: &Json) -> Option<Name> {
    let fields: HashMap<Name, Json> = inputs.read().ok()?;
    robot_id(&fields.get("robot_id")?.read::<Name>().ok()?).map(Name::from)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Retry {
    #[serde(deserialize_with = "lenient::count")]
    max_attempts: u64,
    #[serde(deserialize_with = "lenient::maybe_number")]
    pub backoff_ms: Option<f64>,
    #[serde(deserialize_with = "lenient::maybe_number")]
    pub backoff_multiplier: Option<f64>,
}

impl Retry {
    pub fn max_attempts(&self) -> u64 {
        self.max_attempts.max(1)
    }
}

/// Whether a mission has been told to cancel or to pause.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ControlToken {
    #[serde(deserialize_with = "lenient::flag")]
    pub cancelled: bool,
    #[serde(deserialize_with = "lenient::flag")]
    pub paused: bool,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Ok,
    Error,
    Skipped,
    Cancelled,
    /// This appears only in a transcript. A pause is in effect before this step or its next attempt.
    Paused,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepResult {
    #[serde(default, deserialize_with = "lenient::text")]
    pub id: Name,
    #[serde(default, deserialize_with = "lenient::text")]
    pub capability: Name,
    pub status: StepStatus,
    #[serde(default)]
    pub inputs: Json,
    pub outputs: Option<Json>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub message: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub error: Option<String>,
    #[serde(default, deserialize_with = "lenient::count")]
    pub duration_ms: u64,
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub attempts: Option<u64>,
    /// The picture in the tool's reply.
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub picture: Option<Box<super::Picture>>,
}

impl StepResult {
    /// Shortens the result to fit in an event. Returns true if anything was cut.
    pub(crate) fn shorten(&mut self) -> bool {
        let values = [Some(&mut self.inputs), self.outputs.as_mut()];
        let texts = [self.message.as_mut(), self.error.as_mut()];
        let cut_values = values.into_iter().flatten().map(Json::shorten);
        let cut_texts =
            texts.into_iter().flatten().map(|text| shorten_text(text, limits::STEP_FIELD_BYTES));
        cut_values.chain(cut_texts).filter(|&cut| cut).count() > 0
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TranscriptEntry {
    pub mission_id: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub mission_name: Option<Name>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub adapter: Option<String>,
    #[serde(default, deserialize_with = "lenient::millis")]
    pub started_at: Millis,
    /// The mission's robot, which may not be the step's. It is empty if the mission names none.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub robot_id: Option<Name>,
    #[serde(deserialize_with = "lenient::required_index")]
    pub step_index: usize,
    #[serde(default, deserialize_with = "lenient::index")]
    pub step_total: usize,
    pub result: StepResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissionStatus {
    Ok,
    Error,
    Cancelled,
}

/// A `MissionResult` without its `steps`, which the transcript carries.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MissionOutcome {
    pub status: MissionStatus,
    #[serde(default, deserialize_with = "lenient::index")]
    pub steps_run: usize,
    #[serde(default, deserialize_with = "lenient::index")]
    pub steps_total: usize,
    #[serde(default, deserialize_with = "lenient::count")]
    pub duration_ms: u64,
    #[serde(default, deserialize_with = "lenient::text")]
    pub summary: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub robot_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub mission_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub cancellation_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MissionResult {
    #[serde(flatten)]
    pub outcome: MissionOutcome,
    pub steps: Vec<StepResult>,
}
