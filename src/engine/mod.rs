//! Runs missions: templates, retries, and the control token.
//!
//! The engine's results match AgenticROS's, with three differences: a pause or a cancel also acts
//! between attempts, a template that cannot be resolved fails its step, and templates allow
//! hyphens.

mod registry;
mod reply;
mod run;
mod step;
mod token;

pub use registry::{CapabilityBinding, Registry};
pub use reply::{StepFault, ToolReply, parse_outputs};
pub use run::run;
pub use token::{TokenHandle, TokenState};

use crate::{
    policy::ToolKind,
    protocol::{AttemptFailed, TranscriptEntry},
};

pub type CallResult = Result<ToolReply, StepFault>;
pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// One attempt at a step.
#[derive(Clone, Debug)]
pub struct StepCall {
    pub mission_id: String,
    pub step_index: usize,
    /// The first attempt is 1.
    pub attempt: u64,
    pub capability: String,
    /// The step's inputs, with their templates resolved.
    pub inputs: JsonObject,
    pub tool: String,
    pub args: JsonObject,
    /// The robot that `args` address. With `None`, the dispatcher chooses.
    pub robot_id: Option<String>,
    pub kind: ToolKind,
    /// If the call sets a velocity, the name under which its driver lists that as motion.
    pub velocity: Option<String>,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "each is passed on at once")]
pub enum StepProgress {
    /// Reported only if the step will be tried again.
    AttemptFailed(AttemptFailed),
    Transcript(TranscriptEntry),
}

#[derive(Debug, PartialEq)]
pub enum Permission {
    Dispatch,
    /// The engine obeys the token, and may ask again.
    NotNow,
    /// An operator has edited the step's inputs. The engine asks again, with these.
    Edited(JsonObject),
}

/// Everything that a running mission needs from outside the engine.
pub trait Environment: Sync {
    /// Asked before every dispatch.
    fn admit(&self, call: &StepCall) -> impl Future<Output = Permission> + Send;

    /// A call is aborted by dropping this future.
    fn dispatch(&self, call: &StepCall) -> impl Future<Output = CallResult> + Send;

    /// Receives the mission's progress. Even a panic here does not fail the mission.
    fn record(&self, progress: StepProgress) -> impl Future<Output = ()> + Send;
}

#[cfg(test)]
mod tests;
