//! The actions of the Agent Host Protocol (AHP) that the mapper emits.

use ahp_types::{actions::*, common::StringOrMarkdown::Plain, state::*};
use serde_json::json;

use crate::protocol::{Millis, ToolResult, ToolUse};

/// AHP cannot end a turn whose times lie outside RFC 3339's years.
pub fn representable(at: Millis) -> Millis {
    at.clamp(0, jiff::Timestamp::MAX.as_second() * 1_000)
}

/// `message` is `None` for a turn that no user began.
pub fn turn_started(turn: &str, at: Millis, message: Option<String>) -> StateAction {
    let started_at = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
    let kind = if message.is_some() { MessageKind::User } else { MessageKind::Agent };
    StateAction::ChatTurnStarted(ChatTurnStartedAction {
        turn_id: turn.into(),
        started_at: format!("{started_at:.3}"),
        message: Message {
            text: message.unwrap_or_default(),
            origin: MessageOrigin { kind },
            attachments: None,
            model: None,
            agent: None,
            meta: None,
        },
        queued_message_id: None,
        meta: None,
    })
}

pub fn turn_complete(turn_id: String, duration: i64) -> StateAction {
    StateAction::ChatTurnComplete(ChatTurnCompleteAction { turn_id, duration, meta: None })
}

pub fn turn_cancelled(turn_id: String, duration: i64) -> StateAction {
    StateAction::ChatTurnCancelled(ChatTurnCancelledAction { turn_id, duration, meta: None })
}

fn error_info(message: String) -> ErrorInfo {
    ErrorInfo { error_type: "unknown".into(), message, stack: None, meta: None }
}

pub fn turn_failed(turn_id: String, duration: i64, message: String) -> StateAction {
    let part = ErrorResponsePart { error: error_info(message), resumable: None };
    StateAction::ChatError(ChatErrorAction { turn_id, duration, part, meta: None })
}

pub fn creation_failed(message: String) -> StateAction {
    StateAction::SessionCreationFailed(SessionCreationFailedAction { error: error_info(message) })
}

fn part(turn: &str, part: ResponsePart) -> StateAction {
    StateAction::ChatResponsePart(ChatResponsePartAction { turn_id: turn.into(), part, meta: None })
}

pub fn markdown(turn: &str, id: String, content: String) -> StateAction {
    part(turn, ResponsePart::Markdown(MarkdownResponsePart { id, content }))
}

pub fn notification(turn: &str, text: String) -> StateAction {
    let notice = SystemNotificationResponsePart { content: Plain(text), meta: None };
    part(turn, ResponsePart::SystemNotification(notice))
}

/// Start and Ready. The agent has already made the call, so it awaits no confirmation.
pub fn call_began(turn: &str, id: &str, tool: &ToolUse) -> [StateAction; 2] {
    let running = || format!("Running {}", tool.name);
    let start = ChatToolCallStartAction {
        turn_id: turn.into(),
        tool_call_id: id.into(),
        meta: None,
        tool_name: tool.name.clone(),
        display_name: tool.display_name.as_ref().unwrap_or(&tool.name).clone(),
        intention: None,
        contributor: None,
    };
    let ready = ChatToolCallReadyAction {
        turn_id: turn.into(),
        tool_call_id: id.into(),
        meta: None,
        contributor: None,
        intention: None,
        invocation_message: Plain(tool.invocation_message.clone().unwrap_or_else(running)),
        tool_input: tool.args.as_ref().map(|args| ToolInput::Inline(args.text().into())),
        confirmation_title: None,
        risk_assessment: None,
        edits: None,
        editable: None,
        confirmed: Some(ToolCallConfirmationReason::NotNeeded),
        options: None,
    };
    [StateAction::ChatToolCallStart(start), StateAction::ChatToolCallReady(ready)]
}

/// `whole` is the event's content.
pub fn call_complete(turn: &str, id: &str, result: &ToolResult, whole: &str) -> StateAction {
    let text = || ToolResultContent::Text(ToolResultTextContent { text: result.text.clone() });
    StateAction::ChatToolCallComplete(ChatToolCallCompleteAction {
        turn_id: turn.into(),
        tool_call_id: id.into(),
        meta: None,
        result: ToolCallResult {
            success: result.success,
            past_tense_message: Plain(result.past_tense_message.as_deref().unwrap_or(whole).into()),
            content: result.success.then(|| vec![text()]),
            structured_content: None,
            error: (!result.success).then(|| json!({"message": result.told()})),
        },
        requires_result_confirmation: None,
    })
}
