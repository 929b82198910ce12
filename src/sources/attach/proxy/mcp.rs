//! Reads and writes the few MCP messages that the proxy has to understand.

use serde_json::{Value, json};

use crate::{
    engine::{JsonObject, parse_outputs},
    mcp_reply,
    protocol::{
        Json, Picture,
        json::{mend_surrogates, parse_foreign, shorten_text},
        rpc,
    },
};

/// The timeline keeps this much of a call's arguments, and of its result.
const SHOWN_BYTES: usize = 16 << 10;
/// A console shows one picture of a call, so only the first is kept.
const MAX_PICTURES: usize = 1;

/// `Unclear` may hide a tool call: a batch, a call with no id, too deep a value, or a line that a
/// server could read otherwise than reins does.
pub enum FromAgent {
    Call { id: Value, tool: String, arguments: Value },
    Cancelled { id: Value },
    ListTools,
    Unclear { id: Value },
    Other,
}

/// Returns what the line asks for, and the whole message.
pub fn read_agent(line: &[u8]) -> (FromAgent, Value) {
    let text = String::from_utf8_lossy(line.trim_ascii());
    if text.is_empty() {
        return (FromAgent::Other, Value::Null);
    }
    // Python reads `NaN` as a number, and a bare carriage return as the end of a line.
    let parsed = serde_json::from_str::<Value>(&mend_surrogates(&text));
    let Some(message) = parsed.ok().filter(|_| !text.contains('\r')) else {
        let id = rpc::Message::parse(&text).ok().and_then(|message| message.id);
        return (FromAgent::Unclear { id: id.unwrap_or_default() }, Value::Null);
    };
    let params = &message["params"];
    let is_call = |message: &Value| message["method"] == "tools/call";
    let request = match message["method"].as_str() {
        None if message.as_array().is_some_and(|batch| batch.iter().any(is_call)) => {
            FromAgent::Unclear { id: Value::Null }
        }
        Some("tools/call") if message["id"].is_null() => FromAgent::Unclear { id: Value::Null },
        Some("tools/call") => FromAgent::Call {
            id: message["id"].clone(),
            tool: params["name"].as_str().unwrap_or_default().into(),
            arguments: params["arguments"].clone(),
        },
        Some("notifications/cancelled") => FromAgent::Cancelled { id: params["requestId"].clone() },
        Some("tools/list") => FromAgent::ListTools,
        _ => FromAgent::Other,
    };
    (request, message)
}

/// Whether the agent's line can go to the server before there is a runner to admit calls.
pub fn is_harmless(line: &[u8]) -> bool {
    !matches!(read_agent(line).0, FromAgent::Call { .. } | FromAgent::Unclear { .. })
}

/// An answer that cannot be parsed reads as an error, so that its call does not run for ever.
pub fn read_server(line: &[u8]) -> Option<rpc::Message> {
    let parsed = rpc::Message::parse(&String::from_utf8_lossy(mcp_reply::message_in(line)));
    parsed.ok().or_else(|| {
        let message = "the server's answer is not readable JSON".into();
        let error = rpc::Error { code: rpc::INVALID_REQUEST, message, data: None };
        rpc::Message::parse(&rpc::failure(mcp_reply::id_of_unreadable(line)?, error)).ok()
    })
}

pub fn unclear(id: Value) -> String {
    let message = "reins cannot tell what this asks: send each tools/call alone, as strict JSON, with an id and under 128 levels".into();
    rpc::failure(id, rpc::Error { code: rpc::INVALID_REQUEST, message, data: None })
}

/// Numbers are compared by value, because JavaScript answers the id `1.0` as `1`.
pub fn same_id(one: &Value, other: &Value) -> bool {
    one == other || (one.is_number() && one.as_f64() == other.as_f64())
}

#[derive(Default)]
pub struct McpResult {
    pub text: String,
    pub is_error: bool,
    /// The call ended without the tool's answer, because it was stopped or given up.
    pub is_cancelled: bool,
    /// Each picture, with its base64 text.
    pub pictures: Vec<(Picture, String)>,
    /// The result as the server sent it.
    pub whole: Value,
}

impl McpResult {
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true, ..Self::default() }
    }

    pub fn cancelled(text: impl Into<String>) -> Self {
        Self { is_cancelled: true, ..Self::error(text) }
    }

    /// Robot servers report a failed goal with `"success": false`, and without `isError`.
    pub fn outcome(&self) -> Result<(), String> {
        let reply = || parse_foreign::<Value>(&self.text).unwrap_or_default();
        if self.is_error || reply()["success"] == false { Err(self.text.clone()) } else { Ok(()) }
    }

    pub fn of(response: rpc::Message) -> Self {
        if let Some(error) = response.error {
            return Self::error(error.message);
        }
        let result = response.result.map(|json| json.value()).unwrap_or_default();
        let mut text = text_of(&result);
        shorten_text(&mut text, SHOWN_BYTES);
        let images = result["content"].as_array().into_iter().flatten();
        let pictures = images.filter(|part| part["type"] == "image").filter_map(|image| {
            let base64 = image["data"].as_str()?;
            Some((Picture::new(image["mimeType"].as_str()?, base64), base64.into()))
        });
        let pictures = pictures.take(MAX_PICTURES).collect();
        let is_error = result["isError"] == true;
        Self { text, is_error, is_cancelled: false, pictures, whole: result }
    }

    pub fn whole_text(&self) -> String {
        if self.whole.is_null() { self.text.clone() } else { text_of(&self.whole) }
    }

    /// The tool's structured result, or else the JSON object in its text.
    pub fn body(&self) -> Option<JsonObject> {
        let structured = self.whole["structuredContent"].as_object().cloned();
        structured.or_else(|| parse_outputs(&self.whole_text()))
    }
}

fn text_of(result: &Value) -> String {
    let parts = result["content"].as_array().into_iter().flatten().map(|part| {
        let kind = part["mimeType"].as_str().or(part["type"].as_str()).unwrap_or("content");
        part["text"].as_str().map_or_else(|| format!("[{kind}]"), String::from)
    });
    parts.collect::<Vec<String>>().join("\n")
}

/// The agent's request, with other arguments.
pub fn with_arguments(request: &[u8], arguments: &Value) -> Option<String> {
    let mut message = Json::parse(&String::from_utf8_lossy(request)).ok()?.value();
    message.get_mut("params")?.as_object_mut()?.insert("arguments".into(), arguments.clone());
    Some(message.to_string())
}

/// The server's answer, with one more piece of text for the agent to read first.
pub fn with_note(response: &[u8], text: &str) -> Option<String> {
    let response = String::from_utf8_lossy(mcp_reply::message_in(response));
    let mut message = Json::parse(&response).ok()?.value();
    let content = message.pointer_mut("/result/content")?.as_array_mut()?;
    content.insert(0, json!({ "type": "text", "text": text }));
    Some(message.to_string())
}

/// A tool error reaches the model, whereas an MCP client may hide a protocol error.
pub fn tool_error(id: Value, text: &str, needs_result_type: bool) -> String {
    let mut result = json!({ "content": [{ "type": "text", "text": text }], "isError": true });
    if needs_result_type {
        result["resultType"] = "complete".into();
    }
    rpc::success(id, &result)
}

/// The `content` of a `tool_use` event.
pub fn describe_call(tool: &str, args: &Value) -> String {
    let tool = &tool[..tool.floor_char_boundary(SHOWN_BYTES)];
    let mut whole = args.to_string();
    match shorten_text(&mut whole, SHOWN_BYTES) {
        true => json!({ "tool": tool, "args": { "truncated": whole } }).to_string(),
        false => json!({ "tool": tool, "args": args }).to_string(),
    }
}
