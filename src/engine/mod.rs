//! Runs missions: templates, retries, and the control token.
//!
//! It gives AgenticROS's results, except that a pause or a cancel also acts between attempts, that
//! a template which cannot be resolved fails its step, and that templates allow hyphens.

mod registry;
mod reply;
mod run;
mod step;
mod token;

pub use registry::{CapabilityBinding, Registry};
pub use reply::{StepFault, ToolReply, parse_outputs};
pub use run::run;
pub use token::{Signal, TokenHandle};

use crate::protocol::{AttemptFailed, TranscriptEntry};

pub type JsonObject = serde_json::Map<String, serde_json::Value>;

/// One attempt at a step.
#[derive(Clone, Debug)]
pub struct StepCall {
    pub mission_id: String,
    pub step_index: usize,
    /// From 1.
    pub attempt: u64,
    pub capability: String,
    /// With templates resolved.
    pub inputs: JsonObject,
    pub tool: String,
    pub args: JsonObject,
    /// The robot that `args` address; `None` leaves it to the dispatcher.
    pub robot_id: Option<String>,
    /// A zero velocity or a cancel, which nothing may refuse.
    pub only_stops: bool,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "each is passed on at once")]
pub enum StepProgress {
    /// Only when another attempt is due.
    AttemptFailed(AttemptFailed),
    Transcript(TranscriptEntry),
}

/// What one mission runs against.
pub trait Environment: Sync {
    /// Asked before every dispatch. After a no, the token is read and the question asked again.
    fn admit(&self, call: &StepCall) -> impl Future<Output = bool> + Send;

    /// A call is aborted by dropping this future.
    fn dispatch(
        &self,
        call: &StepCall,
    ) -> impl Future<Output = Result<ToolReply, StepFault>> + Send;

    /// The transcript sink. Not even a panic here fails the mission.
    fn record(&self, progress: StepProgress) -> impl Future<Output = ()> + Send;
}

#[cfg(test)]
mod tests;
