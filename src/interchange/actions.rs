//! Builds the actions of the Agent Host Protocol (AHP) that the mapper emits.
//!
//! They are plain JSON, because AHP's crate of types is slow to compile. The tests check them
//! against that crate.

use serde_json::{Value, json};

use crate::protocol::{Millis, ToolResult, ToolUse};

/// Clamps a time to the years of RFC 3339. AHP cannot end a turn whose times lie outside them.
pub fn representable(at: Millis) -> Millis {
    at.clamp(0, jiff::Timestamp::MAX.as_second() * 1_000)
}

/// `message` is `None` for a turn that no user began.
pub fn turn_started(turn: &str, at: Millis, message: Option<String>) -> Value {
    let started_at = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
    let kind = if message.is_some() { "user" } else { "agent" };
    json!({
        "type": "chat/turnStarted",
        "turnId": turn,
        "startedAt": format!("{started_at:.3}"),
        "message": { "text": message.unwrap_or_default(), "origin": { "kind": kind } },
    })
}

pub fn turn_complete(turn: String, duration: i64) -> Value {
    json!({ "type": "chat/turnComplete", "turnId": turn, "duration": duration })
}

pub fn turn_cancelled(turn: String, duration: i64) -> Value {
    json!({ "type": "chat/turnCancelled", "turnId": turn, "duration": duration })
}

fn error_info(message: String) -> Value {
    json!({ "errorType": "unknown", "message": message })
}

pub fn turn_failed(turn: String, duration: i64, message: String) -> Value {
    let part = json!({ "kind": "error", "error": error_info(message) });
    json!({ "type": "chat/error", "turnId": turn, "duration": duration, "part": part })
}

pub fn creation_failed(message: String) -> Value {
    json!({ "type": "session/creationFailed", "error": error_info(message) })
}

pub fn meta_changed(meta: &impl serde::Serialize) -> Value {
    json!({ "type": "session/metaChanged", "_meta": meta })
}

fn part(turn: &str, part: Value) -> Value {
    json!({ "type": "chat/responsePart", "turnId": turn, "part": part })
}

pub fn markdown(turn: &str, id: String, content: String) -> Value {
    part(turn, json!({ "kind": "markdown", "id": id, "content": content }))
}

pub fn notification(turn: &str, text: String) -> Value {
    part(turn, json!({ "kind": "systemNotification", "content": text }))
}

/// Returns the actions that start a tool call and mark it ready. The agent has already made the
/// call, so it needs no confirmation.
pub fn call_began(turn: &str, id: &str, tool: &ToolUse) -> [Value; 2] {
    let running = || format!("Running {}", tool.name);
    let start = json!({
        "type": "chat/toolCallStart",
        "turnId": turn,
        "toolCallId": id,
        "toolName": tool.name,
        "displayName": tool.display_name.as_ref().unwrap_or(&tool.name),
    });
    let mut ready = json!({
        "type": "chat/toolCallReady",
        "turnId": turn,
        "toolCallId": id,
        "invocationMessage": tool.invocation_message.clone().unwrap_or_else(running),
    });
    if let Some(args) = &tool.args {
        ready["toolInput"] = args.text().into();
    }
    ready["confirmed"] = "not-needed".into();
    [start, ready]
}

/// `content` is the whole content of the agent's event, which stands in for a missing message.
pub fn call_complete(turn: &str, id: &str, result: &ToolResult, content: &str) -> Value {
    let message = result.past_tense_message.as_deref().unwrap_or(content);
    let mut fields = json!({ "success": result.success, "pastTenseMessage": message });
    match result.success {
        true => fields["content"] = json!([{ "type": "text", "text": result.text }]),
        false => fields["error"] = json!({ "message": result.text_for_agent() }),
    }
    json!({ "type": "chat/toolCallComplete", "turnId": turn, "toolCallId": id, "result": fields })
}
