//! Turns a line of Grackle's log into an agent's event, whichever of Grackle's runtimes wrote it.

use serde_json::Value;

use super::record::{Doubt, ParsedRecord, Record, RecordError};
use crate::protocol::{
    AgentEvent, AgentEventFields, Body, Json,
    json::{parse_foreign, shorten_text},
    limits,
};

const MILLICENTS_A_DOLLAR: f64 = 100_000.0;

/// What a runtime's own event, which Grackle keeps in `raw`, says about a tool call.
#[derive(Default)]
struct RuntimeCall<'a> {
    id: Option<&'a str>,
    /// It is `None` until the call has ended, or if the runtime does not say.
    has_failed: Option<bool>,
    error: Option<&'a str>,
}

impl<'a> RuntimeCall<'a> {
    fn of(raw: &'a Value) -> Self {
        let (item, data) = (&raw["item"], &raw["data"]);
        let message = |error: &'a Value| error.as_str().or(error["message"].as_str());
        let by_status = |status: &Value| match status.as_str()? {
            "failed" | "declined" | "cancelled" => Some(true),
            status => (status == "completed").then_some(false),
        };
        let (id, has_failed, error) = if raw["sessionUpdate"].is_string() {
            // The Agent Client Protocol.
            (&raw["toolCallId"], by_status(&raw["status"]), &raw["rawOutput"]["error"])
        } else if item.is_object() {
            // Codex.
            let has_erred = item["exit_code"].as_i64().is_some_and(|code| code != 0)
                || !item["error"].is_null();
            (&item["id"], has_erred.then_some(true).or(by_status(&item["status"])), &item["error"])
        } else if data.is_object() {
            // Copilot.
            let stated = data["success"].as_bool().map(|success| !success);
            let has_erred = !data["error"].is_null();
            (&data["toolCallId"], has_erred.then_some(true).or(stated), &data["error"])
        } else {
            // Claude Code, and the stub runtimes.
            (raw.get("tool_use_id").unwrap_or(&raw["id"]), raw["is_error"].as_bool(), &raw["error"])
        };
        Self { id: id.as_str().filter(|id| !id.is_empty()), has_failed, error: message(error) }
    }
}

pub fn parse(record: &Record) -> Result<ParsedRecord, RecordError> {
    let session_id = record.text("session_id");
    let session_id = session_id.ok_or(RecordError::Unreadable("`session_id` is empty".into()))?;
    let (at, doubt) = record.time("timestamp");
    let mut doubts = Vec::from_iter(doubt);
    let (kind, raw) = (record.text("type").unwrap_or_default(), record.text("raw"));
    let runtime_event = match raw.as_deref().filter(|_| kind.starts_with("tool_")) {
        Some(raw) => parse_foreign(raw).unwrap_or_else(|_| {
            let cause = "`raw` is not JSON, so the call's id and outcome may be wrong";
            doubts.push(Doubt::Lost(cause.into()));
            Value::Null
        }),
        None => Value::Null,
    };
    let call = RuntimeCall::of(&runtime_event);
    let mut content = record.text("content").unwrap_or_default();
    let mut tool_error = None;
    match kind.as_str() {
        "tool_result" => {
            let stated = record.get::<bool>("tool_error");
            let known = stated.max(call.has_failed);
            tool_error = known.or_else(|| shows_failure(&content));
            if content.is_empty() {
                content = call.error.unwrap_or_default().into();
            }
        }
        "usage" => content = in_millicents(record).unwrap_or(content),
        _ => {}
    }
    let event = AgentEventFields {
        content: Some(shortened(content)),
        // The runtime's id comes first, as the ones that Grackle makes for Codex mix up parallel calls.
        tool_call_id: call.id.map(String::from).or_else(|| record.text("tool_call_id")),
        turn_id: record.text("turn_id"),
        diagnostic: record.get("diagnostic"),
        tool_error,
        timestamp: record.text("timestamp"),
        raw: raw.filter(|raw| raw.len() <= limits::STEP_FIELD_BYTES),
        kind,
    };
    // An ACP agent may announce a call that has already ended. No result follows such a line.
    let result = call.has_failed.filter(|_| event.kind == "tool_use").map(|has_failed| {
        let output = runtime_event.get("rawOutput").map(Value::to_string);
        AgentEventFields {
            kind: "tool_result".into(),
            content: Some(shortened(call.error.map(String::from).or(output).unwrap_or_default())),
            tool_error: Some(has_failed),
            raw: None,
            ..event.clone()
        }
    });
    let result = result.filter(|_| runtime_event["sessionUpdate"].is_string());
    let bodies = [event].into_iter().chain(result).map(|event| {
        Body::Agent(AgentEvent { session_id: session_id.clone(), event, ..AgentEvent::default() })
    });
    Ok(ParsedRecord { at, bodies: bodies.collect(), doubts })
}

fn shortened(mut content: String) -> String {
    if shorten_text(&mut content, limits::STEP_FIELD_BYTES) {
        content.push('…');
    }
    content
}

/// Judges a result by its content. Some versions of Grackle wrap every result with `is_ok: true`,
/// so Codex's own marks inside it count for more.
fn shows_failure(content: &str) -> Option<bool> {
    let fields: Value = parse_foreign(content).unwrap_or_default();
    let stated = fields["is_ok"].as_bool().map(|is_ok| !is_ok);
    let wrapped = fields["content"].as_str().filter(|_| stated.is_some());
    let output = wrapped.unwrap_or(content);
    let exit = output.strip_prefix("[exit ").and_then(|rest| rest.split_once(']'));
    let exited = exit.and_then(|(status, _)| status.parse::<i64>().ok()).map(|status| status != 0);
    let patch = wrapped.map_or(fields.clone(), |text| parse_foreign(text).unwrap_or_default());
    let patched = patch["changes"].is_array().then(|| patch["status"] == "failed");
    stated.max(exited).max(patched)
}

/// Adds `cost_millicents` to a usage record from the oldest logs, which give only dollars.
fn in_millicents(record: &Record) -> Option<String> {
    let mut usage = Record::new(&record.nested("content")?);
    let dollars: f64 = usage.get("cost_usd").filter(|_| !usage.has(&["cost_millicents"]))?;
    let cost = (dollars * MILLICENTS_A_DOLLAR).round() as i64;
    usage.0.insert("cost_millicents".into(), Json::of(&cost));
    Some(Json::of(&usage.0).text().into())
}
