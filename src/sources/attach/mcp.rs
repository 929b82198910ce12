//! As much of MCP as it takes to tell what a line is.

use serde_json::{Value, json};

use crate::protocol::{Json, json::shorten_text, rpc};

/// What the timeline keeps of a call's arguments and of its result.
const SHOWN_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq)]
pub enum FromAgent {
    Call {
        id: Value,
        tool: String,
        args: Value,
    },
    Cancelled {
        id: Value,
    },
    Initialize {
        client: String,
    },
    /// JSON that the server might act on and that reins cannot vouch for.
    Opaque {
        id: Value,
    },
    Other,
}

pub fn read_agent(line: &[u8]) -> FromAgent {
    // What is not JSON the server cannot read either.
    let Ok(json) = Json::parse(&String::from_utf8_lossy(line)) else { return FromAgent::Other };
    let Ok(message) = json.read::<Value>() else {
        return FromAgent::Opaque {
            id: json.read::<rpc::Message>().ok().and_then(|message| message.id).unwrap_or_default(),
        };
    };
    let params = &message["params"];
    let is_call = |message: &Value| message["method"] == "tools/call";
    match message["method"].as_str() {
        None if message.as_array().is_some_and(|batch| batch.iter().any(is_call)) => {
            FromAgent::Opaque { id: Value::Null }
        }
        Some("tools/call") if message["id"].is_null() => FromAgent::Opaque { id: Value::Null },
        Some("tools/call") => FromAgent::Call {
            id: message["id"].clone(),
            tool: params["name"].as_str().unwrap_or_default().into(),
            args: params["arguments"].clone(),
        },
        Some("notifications/cancelled") => FromAgent::Cancelled { id: params["requestId"].clone() },
        Some("initialize") => FromAgent::Initialize {
            client: params["clientInfo"]["name"].as_str().unwrap_or("agent").into(),
        },
        _ => FromAgent::Other,
    }
}

/// JavaScript answers the id `1.0` as `1`.
pub fn same_id(one: &Value, other: &Value) -> bool {
    one == other || (one.is_number() && one.as_f64() == other.as_f64())
}

#[derive(Debug)]
pub struct Outcome {
    pub text: String,
    pub is_error: bool,
}

impl Outcome {
    pub fn error(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_error: true }
    }

    pub fn of(response: rpc::Message) -> Self {
        if let Some(error) = response.error {
            return Self::error(error.message);
        }
        let result = response.result.map(|json| json.value()).unwrap_or_default();
        let parts =
            result["content"].as_array().into_iter().flatten().map(|part| {
                match part["text"].as_str() {
                    Some(text) => text.into(),
                    None => format!(
                        "[{}]",
                        part["mimeType"].as_str().or(part["type"].as_str()).unwrap_or("content")
                    ),
                }
            });
        let mut text = parts.collect::<Vec<String>>().join("\n");
        shorten_text(&mut text, SHOWN_BYTES);
        Self { text, is_error: result["isError"] == true }
    }
}

/// A tool error, which the model reads, and not a protocol error, which its client may swallow.
pub fn tool_error(id: Value, text: &str) -> String {
    rpc::success(id, &json!({ "content": [{ "type": "text", "text": text }], "isError": true }))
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
