//! The messages between reins and the hook in `assets/hook/`: a line of JSON each.
//!
//! `type` must come before `body`. Otherwise serde would buffer the body, and a [`Json`] value
//! cannot be read from that buffer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{hook_calls::HookLimits, motion::HookMotion, tools::ConfiguredRobot};
use crate::{
    control::source::{Restrictions, StopRequest},
    protocol::{
        AttemptFailed, Capability, ControlToken, Json, Millis, MissionFinished, MissionLost,
        MissionStarted, Notice, RobotLink, StepStarted, StopSent, TranscriptEntry,
        json::mend_surrogates,
    },
};

#[derive(Deserialize)]
#[serde(tag = "type", content = "body", rename_all = "snake_case")]
pub enum FromHook {
    /// Lists the reasons why this process cannot be supervised, if there are any.
    Hello(Vec<String>),
    /// The answer to a ping.
    Pong,
    /// A message for the operator.
    Notice(Notice),
    /// Every robot in AgenticROS's configuration.
    Robots(Vec<ConfiguredRobot>),
    /// The capabilities that a step can ask for.
    Capabilities(Vec<Capability>),
    /// The state of AgenticROS's own connection to a robot.
    Link { robot_id: String, link: Option<RobotLink> },
    /// Whether the hook can run a mission for reins when AgenticROS has no MCP.
    CanRunMissions(bool),
    /// The answer to [`ToHook::CallTool`].
    ToolResult { request: u64, error: Option<String> },
    /// A step asked for a tool that this AgenticROS process does not have.
    NoSuchTool(Option<String>),
    /// A goal or a velocity has gone to a robot.
    MotionBegan(HookMotion),
    /// The velocity with this id has been published, for the first time or again.
    VelocitySet(u64),
    /// The motion with this id has ended.
    MotionEnded(u64),
    /// The agent's goal or service call waits for [`ToHook::CallVerdict`].
    Call { request: u64, tool: String, args: Json },
    /// That call has ended, or was never sent.
    CallEnded { request: u64, error: Option<String> },
    /// The mission waits for [`ToHook::Begin`].
    Mission(MissionStarted),
    /// The mission waits for [`ToHook::Admission`].
    Attempt { step: StepStarted, tool: Option<String>, args: Option<Json> },
    /// An attempt failed, and the step will be tried again.
    AttemptFailed(AttemptFailed),
    /// A step's result, or the news that a pause has taken effect.
    Transcript(TranscriptEntry),
    /// The agent has paused, resumed or cancelled its own mission.
    AgentToken { mission_id: String, token: ControlToken },
    /// A mission has ended with a result.
    Finished(MissionFinished),
    /// AgenticROS's mission runner threw an exception.
    Lost(MissionLost),
    /// The answer to [`ToHook::Stop`].
    Stopped { request: u64, results: Vec<StopSent> },
}

#[derive(Serialize)]
#[serde(tag = "type", content = "body", rename_all = "snake_case")]
pub enum ToHook<'a> {
    /// A hook that gets no message for 3 seconds stops its robots.
    Ping,
    /// Says which robots are halted or paused.
    Restrictions(&'a Restrictions),
    /// Gives the parts of the policy that apply to each published message.
    Limits(&'a HookLimits),
    /// Lets a call go ahead, perhaps with edited arguments, unless there is a refusal.
    CallVerdict { request: u64, at: Millis, refusal: Option<&'a str>, edit: Option<&'a Value> },
    /// Lists the actions whose goals must never be cancelled.
    LeaveAlone(&'a [String]),
    /// Lets a mission begin, unless there is a refusal.
    Begin { mission_id: &'a str, refusal: Option<String> },
    /// Pauses, resumes or cancels a mission.
    Token { mission_id: &'a str, token: ControlToken, abort_any: bool },
    /// Says whether the attempt may be dispatched, and gives the step's inputs if they were edited.
    Admission {
        mission_id: &'a str,
        admitted: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        inputs: Option<Json>,
    },
    /// Asks for the stop sequence.
    Stop { request: u64, stop: &'a StopRequest },
    /// Calls a tool for reins, when AgenticROS has no MCP.
    CallTool { request: u64, tool: &'a str, args: Value },
    /// reins is shutting down, so the hook must stop all work and accept no more.
    Close,
}

impl FromHook {
    pub fn parse(line: &[u8]) -> serde_json::Result<Self> {
        let text = String::from_utf8_lossy(line);
        trace("message from a hook", &text);
        serde_json::from_str(&mend_surrogates(&text))
    }
}

impl ToHook<'_> {
    pub fn encode(&self) -> String {
        let line = Json::of(self).text().to_owned();
        trace("message to the hooks", &line);
        line
    }
}

/// Logs a message's type and size. The frequent ones would crowd everything else out of the log.
fn trace(what: &str, line: &str) {
    let kind = line.strip_prefix(r#"{"type":""#).and_then(|rest| rest.split('"').next());
    if !matches!(kind, Some("ping" | "pong" | "velocity_set")) {
        tracing::debug!(kind, bytes = line.len(), "{what}");
    }
}
