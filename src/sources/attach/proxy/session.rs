//! What the agent's own messages say of its session: its name, and which kind of MCP it speaks.

use serde_json::{Value, json};

use crate::protocol::{json::shorten_text, limits};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub struct AgentSession {
    /// Operators see this id, so it begins with the agent's name, as in `claude-code-4f1c09`.
    pub id: String,
    pub agent_name: Option<String>,
    /// The server now takes requests, so reins may send its own.
    pub is_open: bool,
    /// From 2026-07-28 MCP has no `initialize`, and each request names its version instead.
    version: Option<Value>,
}

fn session_id(agent: &str) -> String {
    format!("{}-{:06x}", &agent[..agent.floor_char_boundary(32)], fastrand::u32(..1 << 24))
}

impl AgentSession {
    pub fn new() -> Self {
        Self { id: session_id("agent"), agent_name: None, is_open: false, version: None }
    }

    /// Returns true if this message opens a session. Over HTTP there can be one after another.
    pub fn observe(&mut self, message: &Value) -> bool {
        let (method, params) = (&message["method"], &message["params"]);
        let client = if method == "initialize" {
            &params["clientInfo"]
        } else {
            &params["_meta"][CLIENT_KEY]
        };
        if let Some(name) = client["name"].as_str().filter(|_| self.agent_name.is_none()) {
            let mut name = name.to_owned();
            shorten_text(&mut name, limits::ID_BYTES);
            (self.id, self.agent_name) = (session_id(&name), Some(name));
        }
        // A client sends `server/discover` before it knows whether the server speaks its version.
        let version = params["_meta"].get(VERSION_KEY).filter(|_| method != "server/discover");
        let opens = match version {
            Some(version) => self.version.replace(version.clone()).as_ref() != Some(version),
            None if method == "notifications/initialized" => {
                self.version = None;
                true
            }
            None => false,
        };
        self.is_open |= opens;
        opens
    }

    pub fn has_version_in_requests(&self) -> bool {
        self.version.is_some()
    }

    /// Adds what the agent's version of MCP requires in the parameters of a request.
    pub fn complete(&self, mut params: Value) -> Value {
        if let Some(version) = &self.version {
            let client = json!({ "name": "reins", "version": env!("CARGO_PKG_VERSION") });
            params["_meta"] =
                json!({ VERSION_KEY: version, CLIENT_KEY: client, CAPABILITIES_KEY: {} });
        }
        params
    }
}
