//! A tool's reply, and the ways in which a call can fail to get one.

use super::JsonObject;
use crate::protocol::json::parse_foreign;

#[derive(Clone, Debug, Default)]
pub struct ToolReply {
    pub text: String,
    /// If this is `None`, the outputs are read from the text.
    pub outputs: Option<JsonObject>,
    pub is_error: bool,
    /// A picture, with its base64 text.
    pub picture: Option<(Box<crate::protocol::Picture>, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepFault {
    /// The attempt failed and may be retried, as after a reply that is an error.
    Failed(String),
    /// Something else stopped the call. It is not tried again, and the mission ends as cancelled.
    Aborted(String),
}

/// Reads the whole text as a JSON object, or failing that its last line.
pub fn parse_outputs(text: &str) -> Option<JsonObject> {
    let mut candidates = [text].into_iter().chain(text.rsplit('\n').next());
    candidates.find_map(|json| parse_foreign(json.trim()).ok())
}
