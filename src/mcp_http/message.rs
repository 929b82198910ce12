//! The parts of a JSON-RPC message that decide how it travels over HTTP.

use serde_json::{Value, json};

use crate::protocol::json::parse_foreign;

/// The error of a request that the server never acted on. reins's own two codes are outside the
/// range that JSON-RPC reserves, so that no server's error is mistaken for them.
pub const NOT_DELIVERED: i32 = -31000;
/// The error of a request that got no usable answer, and so may have run or may still be running.
pub const OUTCOME_UNKNOWN: i32 = -31001;
pub const HEADER_MISMATCH: i32 = -32020;
pub const INVALID_REQUEST: i32 = -32600;
pub const ONE_OBJECT: &str = "send each JSON-RPC message alone, as one JSON object";

pub const INITIALIZE: &str = "initialize";
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    parse_foreign(&String::from_utf8_lossy(bytes))
}

pub fn method(message: &Value) -> &str {
    message["method"].as_str().unwrap_or_default()
}

/// The id of a message that expects an answer.
pub fn request_id(message: &Value) -> Option<&Value> {
    message.get("method").and(message.get("id")).filter(|id| !id.is_null())
}

pub fn is_answer(message: &Value) -> bool {
    message.get("method").is_none() && message.get("result").or(message.get("error")).is_some()
}

/// The version that a stateless request names.
pub fn stateless_version(message: &Value) -> Option<&str> {
    let version = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
    version.filter(|_| method(message) != INITIALIZE)
}

pub fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

pub fn notification(method: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method })
}
