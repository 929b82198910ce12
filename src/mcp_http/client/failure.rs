//! Why a request failed on HTTP, and the JSON-RPC error that says so.

use hyper::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::{
    home::MCP_TOKEN_VARIABLE,
    mcp_http::{
        ServerUrl, headers,
        message::{self, NOT_DELIVERED, OUTCOME_UNKNOWN},
    },
};

const QUOTED_CHARACTERS: usize = 200;

/// Each text completes a sentence that starts with the server.
pub enum Failure {
    NotDelivered(String),
    OutcomeUnknown(String),
    /// The server answered with an HTTP error, and with this JSON-RPC error if it gave one.
    Status {
        status: StatusCode,
        detail: String,
        error: Option<Value>,
    },
    SessionExpired,
}

impl Failure {
    pub fn cut(cause: impl std::fmt::Display) -> Self {
        Self::OutcomeUnknown(format!("broke off before it had answered ({cause})"))
    }

    pub fn too_large() -> Self {
        Self::OutcomeUnknown("sent a message that is over the limit of 64 MiB".into())
    }

    pub fn of_status(status: StatusCode, head: &HeaderMap, body: &[u8], in_session: bool) -> Self {
        let text = String::from_utf8_lossy(body);
        // The protocol asks for 404, but many servers answer an unknown session with 400.
        let blames_session =
            ["session", "not initialized"].map(|it| text.to_lowercase().contains(it));
        let is_expired = status == StatusCode::NOT_FOUND
            || status == StatusCode::BAD_REQUEST && blames_session.contains(&true);
        if in_session && is_expired {
            return Self::SessionExpired;
        }
        let error = message::parse(body).ok().map(|body| body["error"].clone());
        let error = error.filter(|error| error["code"].is_i64() && error["message"].is_string());
        let location = headers::text(head, "location").and_then(|to| to.split('?').next());
        let (detail, error) = match (status.as_u16(), location) {
            // The body is left out, since it may quote the token.
            (401, _) => (format!("put a token that it accepts in {MCP_TOKEN_VARIABLE}"), None),
            (300..=399, Some(to)) => (format!("it redirects to {to}, so give that URL"), None),
            (404 | 405, _) => ("check the URL's path, which is often /mcp".into(), error),
            _ => (text.trim().chars().take(QUOTED_CHARACTERS).collect(), error),
        };
        Self::Status { status, detail, error }
    }

    pub fn cause(&self) -> String {
        match self {
            Self::NotDelivered(cause) | Self::OutcomeUnknown(cause) => cause.clone(),
            Self::Status { status, detail, error } => {
                match error.as_ref().and_then(|error| error["message"].as_str()).unwrap_or(detail) {
                    "" => format!("answered HTTP {status}"),
                    detail => format!("answered HTTP {status}: {detail}"),
                }
            }
            Self::SessionExpired => {
                "has ended the session, so this was not run; the next request opens a new one"
                    .into()
            }
        }
    }

    /// A server's own code and data are kept, because clients choose a protocol version by them.
    pub fn answer(&self, id: &Value, url: &ServerUrl) -> Value {
        let code = match self {
            Self::OutcomeUnknown(_) => OUTCOME_UNKNOWN,
            Self::Status { status, .. } if status.is_server_error() => OUTCOME_UNKNOWN,
            _ => NOT_DELIVERED,
        };
        let mut answer =
            message::error(id, code, &format!("the MCP server at {url} {}", self.cause()));
        if let (NOT_DELIVERED, Self::Status { error: Some(own), .. }) = (code, self) {
            answer["error"]["code"] = own["code"].clone();
            if let Some(data) = own.get("data") {
                answer["error"]["data"] = data.clone();
            }
        }
        answer
    }
}
