//! The events of agents, in Grackle's format, and of outside planners, in motebit's format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Json, lenient};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentEvent {
    pub session_id: String,
    pub event: AgentEventFields,
    /// The robot that a direct call is for. It is set on both the `tool_use` and the `tool_result`.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub robot_id: Option<String>,
    /// The objective that this call was charged to. `round` says as which round.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub objective_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub round: Option<u64>,
    /// The mission that a `run_mission` call ran. It may be set only on the call's result.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub mission_id: Option<String>,
    /// The runner refused this call, so it never reached a robot.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub refused: bool,
    /// The call was stopped, or its agent gave it up, before the tool had answered.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub cancelled: bool,
    /// The pictures in a call's result.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pictures: Vec<super::Picture>,
}

/// The `content` of a `tool_use` is `{"tool": …, "args": …}` as text.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentEventFields {
    #[serde(rename = "type", deserialize_with = "lenient::text")]
    pub kind: String,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub content: Option<String>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub tool_call_id: Option<String>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub turn_id: Option<String>,
    #[serde(deserialize_with = "lenient::or_default")]
    pub diagnostic: Option<bool>,
    #[serde(deserialize_with = "lenient::or_default")]
    pub tool_error: Option<bool>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub timestamp: Option<String>,
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub raw: Option<String>,
}

/// Any of the seven events in the life of a plan. The event's `type` says which.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanEvent {
    pub payload: PlanPayload,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub source_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub event_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub version_clock: Option<u64>,
}

impl PlanEvent {
    /// The lane id for plans that come without a `source_id`.
    pub const UNNAMED_EMITTER: &str = "planner";

    pub fn named_emitter(&self) -> Option<&str> {
        self.source_id.as_deref().and_then(super::robot_id)
    }
}

/// The seven events in the life of a plan, in the order in which they may come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlanStage {
    Created,
    StepStarted,
    StepDelegated,
    StepCompleted,
    StepFailed,
    Completed,
    Failed,
}

impl PlanStage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "plan_created",
            Self::StepStarted => "plan_step_started",
            Self::StepDelegated => "plan_step_delegated",
            Self::StepCompleted => "plan_step_completed",
            Self::StepFailed => "plan_step_failed",
            Self::Completed => "plan_completed",
            Self::Failed => "plan_failed",
        }
    }

    pub fn is_step_event(self) -> bool {
        (Self::StepStarted..=Self::StepFailed).contains(&self)
    }

    /// True if the event ends a step or the whole plan.
    pub fn is_end(self) -> bool {
        self >= Self::StepCompleted
    }
}

/// The fields of all seven plan events. Each event uses only some of them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanPayload {
    pub plan_id: String,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub title: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_index")]
    pub total_steps: Option<usize>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub step_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_index")]
    pub ordinal: Option<usize>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub tool_calls_made: Option<u64>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub error: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub task_id: Option<String>,
    pub routing_choice: Option<Json>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub goal_id: Option<String>,
}
