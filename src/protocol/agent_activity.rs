//! Interprets an agent's event, whose `content` is text, often JSON, that differs between agents.

use serde_json::{Map, Value};

use super::{AgentEventFields, Json, json::parse_foreign};

const UNKNOWN_TOOL: &str = "unknown_tool";
const MILLICENTS_A_DOLLAR: f64 = 100_000.0;

#[derive(Clone, Debug, PartialEq)]
pub enum AgentActivity {
    /// A turn began with this message from the user.
    TurnStarted(String),
    TurnComplete,
    InputNeeded,
    Text(String),
    ToolUse(ToolUse),
    ToolResult(ToolResult),
    Usage(Usage),
    Error(String),
    Status(String),
    System(String),
    /// A system event that is meant for telemetry, not for a reader.
    Diagnostic,
    RuntimeSessionId(String),
    /// An event of a type that reins does not know.
    Other {
        kind: String,
        content: String,
    },
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ToolUse {
    pub name: String,
    pub display_name: Option<String>,
    pub invocation_message: Option<String>,
    pub args: Option<Json>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub success: bool,
    pub text: String,
    /// The agent's own summary of the call, such as `Read 3 files`, if it gave one.
    pub past_tense_message: Option<String>,
}

/// Tokens and cost, as an increment or as a total. A figure that was never reported is `None`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Usage {
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    /// The cost in thousandths of a cent.
    pub cost_millicents: Option<i64>,
}

impl Usage {
    /// Adds up the input and output tokens.
    pub fn tokens(self) -> Option<i64> {
        self.input_tokens.into_iter().chain(self.output_tokens).reduce(i64::saturating_add)
    }

    /// Adds an increment. It may be negative, as a correction, but no total goes below zero.
    pub fn add(&mut self, more: Self) {
        let add = |total: &mut Option<i64>, more: Option<i64>| {
            *total = more.map(|more| total.unwrap_or(0).saturating_add(more).max(0)).or(*total);
        };
        add(&mut self.input_tokens, more.input_tokens);
        add(&mut self.output_tokens, more.output_tokens);
        add(&mut self.cost_millicents, more.cost_millicents);
    }
}

impl ToolUse {
    pub fn unknown() -> Self {
        Self { name: UNKNOWN_TOOL.into(), display_name: None, invocation_message: None, args: None }
    }
}

impl ToolResult {
    /// Returns the text that the agent received. Newer logs put a failure's only in
    /// `past_tense_message`.
    pub fn text_for_agent(&self) -> &str {
        self.past_tense_message.as_deref().filter(|_| self.text.is_empty()).unwrap_or(&self.text)
    }
}

impl AgentEventFields {
    /// Returns the tool call's id. An empty id counts as missing.
    pub fn call_id(&self) -> Option<&str> {
        self.tool_call_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn turn(&self) -> Option<&str> {
        self.turn_id.as_deref().filter(|id| !id.is_empty())
    }

    fn text(&self) -> &str {
        self.content.as_deref().unwrap_or_default()
    }

    /// True if the event says that the agent has died or been stopped.
    pub fn is_fatal_status(&self) -> bool {
        self.kind == "status" && matches!(self.text(), "failed" | "killed" | "terminated")
    }

    /// True if the event says that the session will do nothing more, unless a new turn starts.
    pub fn is_last_status(&self) -> bool {
        self.is_fatal_status() || self.kind == "status" && self.text() == "completed"
    }

    pub fn activity(&self) -> AgentActivity {
        let text = self.text();
        let fields = || ContentFields(parse_foreign(text).unwrap_or_default());
        match &*self.kind {
            "turn_started" => AgentActivity::TurnStarted(
                fields().text("user_message").unwrap_or_else(|| text.into()),
            ),
            "turn_complete" => AgentActivity::TurnComplete,
            "input_needed" => AgentActivity::InputNeeded,
            "text" => AgentActivity::Text(text.into()),
            "tool_use" => AgentActivity::ToolUse(fields().tool_use()),
            "tool_result" => AgentActivity::ToolResult(fields().tool_result(text, self.tool_error)),
            "usage" => AgentActivity::Usage(fields().usage()),
            "error" if text.is_empty() => AgentActivity::Error("Unknown error".into()),
            "error" => AgentActivity::Error(text.into()),
            "status" => AgentActivity::Status(text.into()),
            "system" if self.diagnostic == Some(true) || fields().is_telemetry() => {
                AgentActivity::Diagnostic
            }
            "system" => AgentActivity::System(text.into()),
            "runtime_session_id" => AgentActivity::RuntimeSessionId(text.into()),
            kind => AgentActivity::Other { kind: kind.into(), content: text.into() },
        }
    }
}

/// The fields of an event's `content`. There are none if the content is not a JSON object.
struct ContentFields(Map<String, Value>);

impl ContentFields {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name).filter(|value| !value.is_null())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    fn name(&self, name: &str) -> Option<String> {
        self.text(name).filter(|text| !text.is_empty())
    }

    fn number(&self, name: &str) -> Option<f64> {
        let number = match self.get(name)? {
            Value::String(text) => text.trim().parse().ok(),
            Value::Bool(flag) => Some(f64::from(*flag)),
            other => other.as_f64(),
        };
        number.filter(|number| number.is_finite())
    }

    fn tool_use(&self) -> ToolUse {
        let name = ["tool_name", "name", "tool"].into_iter().find_map(|key| self.name(key));
        let args = ["args", "input", "arguments"].into_iter().find_map(|key| self.get(key));
        ToolUse {
            name: name.unwrap_or_else(|| UNKNOWN_TOOL.into()),
            display_name: self.name("display_name"),
            invocation_message: self.name("invocation_message"),
            args: args.map(Json::of),
        }
    }

    fn tool_result(&self, content: &str, tool_error: Option<bool>) -> ToolResult {
        let claimed = self.0.get("is_ok").or(self.0.get("success")).map(|flag| *flag == true);
        let (text, past_tense_message) = (self.text("content"), self.text("past_tense_message"));
        let is_bare = text.is_none() && past_tense_message.is_some();
        ToolResult {
            success: tool_error.map(|failed| !failed).or(claimed).unwrap_or(true),
            text: text.unwrap_or_else(|| if is_bare { String::new() } else { content.into() }),
            past_tense_message,
        }
    }

    fn usage(&self) -> Usage {
        let dollars = || self.number("cost_usd").map(|cost| (cost * MILLICENTS_A_DOLLAR).round());
        Usage {
            input_tokens: self.number("input_tokens").map(|count| count as i64),
            output_tokens: self.number("output_tokens").map(|count| count as i64),
            cost_millicents: self.number("cost_millicents").or_else(dollars).map(|n| n as i64),
        }
    }

    fn is_telemetry(&self) -> bool {
        let has = |names: [&str; 3]| names.iter().any(|name| self.0.contains_key(*name));
        has(["span", "trace", "level"]) && !has(["text", "content", "tool_name"])
    }
}
