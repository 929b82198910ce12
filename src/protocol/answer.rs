//! A runner's answer to a command, and the journal's entry for both.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Target, lenient, signature};

pub type Answer = Result<Accepted, Refusal>;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Accepted {
    pub changed: bool,
    pub mission_id: Option<String>,
    pub objective_id: Option<String>,
    /// If false, the stop is in effect but would not survive a restart of the runner.
    pub durable: Option<bool>,
    /// For a command to the whole fleet, how many robots are now halted, or were released.
    pub robots: Option<usize>,
    /// For a halt of the whole fleet, how many robots have been sent their stop sequence.
    pub stops_sent: Option<usize>,
    /// Whether the command changed each robot. It is given if there are few, or if `list` was set.
    #[schemars(with = "Option<std::collections::HashMap<String, bool>>")]
    pub by_robot: Option<Box<IndexMap<String, bool>>>,
    /// For a denial or a steer, the words that the agent is given.
    pub told: Option<String>,
    /// For a release or an unlock, the robots that stay locked, each with who holds its locks.
    #[schemars(with = "Option<std::collections::HashMap<String, String>>")]
    pub still_locked: Option<Box<IndexMap<String, String>>>,
}

impl Accepted {
    pub fn changed(changed: bool) -> Self {
        Self { changed, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: RefusalCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusalCode {
    Forbidden,
    NotFound,
    Finished,
    Expired,
    Stale,
    Halted,
    Locked,
    Storage,
    Invalid,
    Unsupported,
    /// A code that this version does not know.
    #[serde(other)]
    Other,
}

impl RefusalCode {
    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: message.into() }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CommandLogged {
    pub command_id: String,
    #[serde(default, deserialize_with = "lenient::text")]
    pub method: String,
    #[serde(default, deserialize_with = "lenient::or_default")]
    pub target: Option<Target>,
    #[serde(default, deserialize_with = "lenient::text")]
    pub by: String,
    /// A token of the operator's own, or a broker's ACL, vouched for the name in `by`.
    #[serde(default, deserialize_with = "lenient::flag")]
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub verified: bool,
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub reason: Option<String>,
    pub result: Option<Accepted>,
    pub refused: Option<RefusalCode>,
    /// Why the command was refused, for people to read.
    #[serde(default, deserialize_with = "lenient::maybe_text")]
    pub message: Option<String>,
}

impl CommandLogged {
    pub fn signature(&self) -> Cow<'_, str> {
        signature(&self.by, self.verified)
    }

    /// Returns `None` if the runner died after storing the command and before acting on it.
    pub fn answer(&self) -> Option<Answer> {
        match self.refused {
            Some(code) => Some(Err(code.because(self.message.as_deref().unwrap_or("refused")))),
            None => self.result.clone().map(Ok),
        }
    }
}
