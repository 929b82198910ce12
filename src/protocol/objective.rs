//! The wire types of objectives. Their field names are those of Namzu, an agent framework.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Millis, lenient};

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Objective {
    pub id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub topic_id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub tenant_id: String,
    #[serde(default, deserialize_with = "lenient::count")]
    pub revision: u64,
    #[serde(default, deserialize_with = "lenient::text")]
    pub objective: String,
    pub phase: Phase,
    pub blocked_reason: Option<Block>,
    #[serde(deserialize_with = "lenient::count")]
    pub max_rounds: u64,
    /// How many rounds have begun. A round counts even if it crashed.
    #[serde(deserialize_with = "lenient::count")]
    pub rounds_started: u64,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub last_turn: Option<Turn>,
    /// The id of the last run, which version 31 of Namzu writes in place of `lastTurn`.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub last_run_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::millis")]
    pub updated_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Active,
    Paused,
    Blocked,
    Complete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    pub code: BlockCode,
    #[serde(default, deserialize_with = "lenient::text")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlockCode {
    RoundCap,
    RunnerFailed,
    External,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub session_id: String,
    pub turn_id: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectiveUpdated {
    pub objective: Objective,
    /// How many rounds are running now. It is absent if the runner cannot know.
    #[serde(default, deserialize_with = "lenient::maybe_count")]
    pub rounds_in_flight: Option<u64>,
    /// The objective's rounds are an attached agent's calls. Runners of the same name share it.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub agent_budget: bool,
    /// The id of the new budget that replaced this one. A replaced budget needs no attention.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub replaced_by: Option<String>,
}
