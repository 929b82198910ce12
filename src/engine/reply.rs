//! What a tool answers.

use super::JsonObject;
use crate::protocol::json::mend_surrogates;

#[derive(Clone, Debug, Default)]
pub struct ToolReply {
    pub text: String,
    /// With none, the outputs are read from the text.
    pub outputs: Option<JsonObject>,
    pub is_error: bool,
}

/// A call that brought no reply.
#[derive(Clone, Debug, PartialEq)]
pub enum StepFault {
    /// A failed attempt, like a reply that is an error.
    Failed(String),
    /// Something else stopped the call. It is not tried again, and the mission ends as cancelled.
    Aborted(String),
}

/// The whole text as a JSON object, else its last line as one.
pub fn parse_outputs(text: &str) -> Option<JsonObject> {
    let mut candidates = [text].into_iter().chain(text.rsplit('\n').next());
    candidates.find_map(|json| serde_json::from_str(&mend_surrogates(json.trim())).ok())
}
