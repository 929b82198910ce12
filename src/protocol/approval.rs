//! Requests for an operator's approval, and the policy that a runner enforces.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Json, Millis, lenient};

/// A dispatch that waits for a human. It is sent when the wait begins, and again when it ends.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub approval_id: String,
    pub state: ApprovalState,
    /// The robot that would move. It is empty if the runner cannot tell.
    #[serde(default, deserialize_with = "lenient::text")]
    pub robot_id: String,
    /// What would happen, in words that follow "asks to", such as `drive to (9, 1)`.
    #[serde(default, deserialize_with = "lenient::text")]
    pub summary: String,
    /// A step's inputs with their templates resolved, or a direct call's arguments. After an edit,
    /// these are the edited ones.
    #[serde(default)]
    pub inputs: Json,
    #[serde(default, deserialize_with = "lenient::text")]
    pub tool: String,
    /// This field and the next two are set for a step, and absent for a direct call.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub capability: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub mission_id: Option<String>,
    #[serde(default, deserialize_with = "lenient::maybe_index")]
    pub step_index: Option<usize>,
    /// What the work is for: the mission's goal or name, or else the agent's objective.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub goal: Option<String>,
    /// The mission's later steps, in words. The last entry counts any that are not listed.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps_to_come: Vec<String>,
    /// Why the runner asks.
    #[serde(default, deserialize_with = "lenient::text")]
    pub cause: String,
    /// When the request lapses.
    #[serde(default, deserialize_with = "lenient::millis")]
    pub expires_at: Millis,
    /// The operator who answered.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub by: Option<String>,
    /// Why nothing ran. For a denial or a lapse, these are the words that the agent is given.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub edited: bool,
    /// The operator also allowed the mission's later steps.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub rest_of_mission: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    #[default]
    Waiting,
    Approved,
    Denied,
    /// Nobody answered in time.
    Lapsed,
    /// The work was stopped, or its agent gave it up.
    #[serde(other)]
    Withdrawn,
}

impl ApprovalState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Approved => "approved",
            Self::Denied => "denied",
            Self::Lapsed => "lapsed",
            Self::Withdrawn => "withdrawn",
        }
    }
}

/// What limits a runner's dispatches. A runner that never sends this event has no policy, and
/// does not ask.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PolicyUpdated {
    /// The policy file's path on the runner's machine.
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub file: Option<String>,
    /// The policy in force, with the file's keys. `on_alert` is left out, as it may hold a secret.
    pub rules: Option<Json>,
    /// The file has changed and cannot be used, for this reason. `rules` are the last good ones.
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub fault: Option<String>,
    /// While every acting dispatch waits for approval, this is the operator who asked for that,
    /// or [`ASK_FLAG`].
    #[serde(deserialize_with = "lenient::maybe_text")]
    pub asking: Option<String>,
}

/// The value of [`PolicyUpdated::asking`] for a runner that was started with this flag.
pub const ASK_FLAG: &str = "--ask";

/// The `by` of a halt that the policy ordered.
pub const BY_POLICY: &str = "policy";

/// The words that an agent is given when an operator denies its request. Consoles show them first.
pub fn denial_words(by: &str, reason: Option<&str>) -> String {
    let said = reason.map(|reason| format!(", and says: \"{reason}\"")).unwrap_or_default();
    format!("Operator {by} denied this{said}. It did not run. You may go on in another way.")
}

/// The words that an agent is given when an operator steers it. Consoles show them first.
pub fn steering_words(by: &str, message: &str) -> String {
    format!("Operator {by} stopped this, and says: \"{message}\". You may go on with that in mind.")
}
