//! The acknowledgements and notes that a runner keeps for all its consoles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Millis, lenient};

/// Each event has the whole of both lists, with the oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct InboxUpdated {
    pub acknowledged: Vec<Acknowledgement>,
    /// The notes that nobody has acknowledged yet.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    /// Names a kind of problem. Clients make it, and the runner only stores it.
    pub key: String,
    /// The newest event that the operator had seen. If the problem comes again later, it is open.
    #[serde(deserialize_with = "lenient::count")]
    pub through: u64,
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// The id of the command that left the note. Acknowledging this key removes the note.
    pub key: String,
    pub text: String,
    pub by: String,
    /// A token of the operator's own, or a broker's ACL, vouched for the name in `by`.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub verified: bool,
    #[serde(deserialize_with = "lenient::millis")]
    pub at: Millis,
}
