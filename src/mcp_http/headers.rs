//! MCP's HTTP headers. A stateless request repeats parts of its body in them, for gateways to route by.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{
    HeaderMap,
    header::{CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde_json::Value;

use super::message;

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
const METHOD: &str = "mcp-method";
const NAME: &str = "mcp-name";

pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

const MAX_TOOLS: usize = 10_000;

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn has_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = text(headers, CONTENT_TYPE.as_str()).and_then(|value| value.split(';').next());
    given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
}

/// The headers that every stateless request has, with their values before encoding.
fn repeated(request: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let (method, params) = (message::method(request), &request["params"]);
    let name = match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        _ => None,
    };
    let all =
        [(VERSION, message::stateless_version(request)), (METHOD, Some(method)), (NAME, name)];
    all.into_iter().filter_map(|(header, value)| Some((header, value?)))
}

/// The first header of a stateless request that is missing, or that disagrees with its body.
pub fn mismatch(headers: &HeaderMap, request: &Value) -> Option<&'static str> {
    let differs = |&(header, value): &(&str, &str)| {
        text(headers, header).and_then(decode).is_none_or(|given| given != value.as_bytes())
    };
    repeated(request).find(differs).map(|(header, _)| header)
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

fn decode(text: &str) -> Option<Vec<u8>> {
    wrapped(text).map_or_else(|| Some(text.into()), |base64| BASE64_STANDARD.decode(base64).ok())
}

fn encode(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~')) && text.trim() == text;
    match is_plain && wrapped(text).is_none() {
        true => text.parse().ok(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse().ok(),
    }
}

/// For each tool, the arguments that its schema marks with `x-mcp-header`, as JSON pointers.
#[derive(Default)]
pub struct ArgumentHeaders(HashMap<String, Vec<(String, HeaderName)>>);

impl ArgumentHeaders {
    /// Takes note of one page of the answer to `tools/list`.
    pub fn learn(&mut self, page: &Value) {
        for tool in page["tools"].as_array().into_iter().flatten() {
            let (name, mut marked) = (tool["name"].as_str().unwrap_or_default(), Vec::new());
            find_marked(&tool["inputSchema"], "", &mut marked);
            self.0.remove(name);
            if !marked.is_empty() && self.0.len() < MAX_TOOLS {
                self.0.insert(name.into(), marked);
            }
        }
    }

    /// All of MCP's headers for a stateless request.
    pub fn for_request(&self, request: &Value) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (header, value) in repeated(request) {
            encode(value).map(|value| headers.insert(header, value));
        }
        let params = &request["params"];
        let tool = params["name"].as_str().filter(|_| message::method(request) == "tools/call");
        for (pointer, header) in tool.and_then(|tool| self.0.get(tool)).into_iter().flatten() {
            let value = match params["arguments"].pointer(pointer) {
                Some(Value::String(text)) => encode(text),
                Some(value @ (Value::Number(_) | Value::Bool(_))) => encode(&value.to_string()),
                _ => None,
            };
            value.map(|value| headers.try_insert(header, value));
        }
        headers
    }
}

fn find_marked(schema: &Value, pointer: &str, marked: &mut Vec<(String, HeaderName)>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        find_marked(property, &pointer, marked);
        let header = property["x-mcp-header"].as_str().map(|name| format!("mcp-param-{name}"));
        marked.extend(header.and_then(|header| Some((pointer, header.parse().ok()?))));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_call_repeats_its_name_and_marked_arguments_in_a_form_that_headers_can_hold() {
        let marked = |header| json!({ "x-mcp-header": header });
        let properties = json!({
            "robot": marked("Robot"), "absent": marked("Absent"), "bad": marked("a b"),
            "to": { "properties": { "a/b": marked("Floor") } },
        });
        let mut known = ArgumentHeaders::default();
        known.learn(&json!({"tools": [{"name": "gå", "inputSchema": {"properties": properties}}]}));
        let mut call = json!({"method": "tools/call", "params": {
            "name": "gå", "arguments": {"robot": " amr", "bad": 1, "to": {"a/b": 3}},
            "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"},
        }});
        let headers = known.for_request(&call);
        let lines = headers.iter().map(|(name, it)| format!("{name}: {}", it.to_str().unwrap()));
        assert_eq!(
            Vec::from_iter(lines),
            [
                "mcp-protocol-version: 2026-07-28",
                "mcp-method: tools/call",
                "mcp-name: =?base64?Z8Ol?=",
                "mcp-param-robot: =?base64?IGFtcg==?=",
                "mcp-param-floor: 3",
            ]
        );
        assert_eq!(mismatch(&headers, &call), None);
        call["params"]["name"] = "stop".into();
        assert_eq!(mismatch(&headers, &call), Some(NAME));
    }
}
