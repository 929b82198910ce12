//! JSON-RPC messages, and the params and results of the methods that only read, such as `history`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

pub use super::Role;
use super::{
    Answer, Cursor, Json, Method, Millis, Refusal, RefusalCode, json::parse_foreign, lenient,
};

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const REFUSED: i64 = -32000;

/// A request, a notification or a response.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(expecting = "a JSON-RPC object")]
pub struct Message {
    #[serde(skip_deserializing)]
    jsonrpc: &'static str,
    pub id: Option<Value>,
    pub method: Option<String>,
    pub params: Option<Json>,
    pub result: Option<Json>,
    pub error: Option<Error>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Error {
    pub code: i64,
    #[serde(deserialize_with = "lenient::text")]
    pub message: String,
    pub data: Option<Value>,
}

impl Message {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        parse_foreign(text)
    }

    /// Parses the params. If there are none, they are read as `{}`.
    pub fn params<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.params.as_ref().map_or("{}", Json::text))
    }

    /// Reads a response as the answer to a command.
    pub fn into_answer(self) -> Answer {
        match self.error {
            Some(error) => Err(error.into()),
            None => Ok(self.result.and_then(|json| json.read().ok()).unwrap_or_default()),
        }
    }

    fn encode(self) -> String {
        serde_json::to_string(&Self { jsonrpc: "2.0", ..self }).unwrap_or_default()
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: &impl Serialize) -> String {
    let (method, params) = (Some(method.into()), Some(Json::of(params)));
    Message { id: Some(id.into()), method, params, ..Message::default() }.encode()
}

pub fn notification(method: &str, params: &impl Serialize) -> String {
    let (method, params) = (Some(method.into()), Some(Json::of(params)));
    Message { method, params, ..Message::default() }.encode()
}

pub fn success(id: Value, result: &impl Serialize) -> String {
    Message { id: Some(id), result: Some(Json::of(result)), ..Message::default() }.encode()
}

pub fn failure(id: Value, error: impl Into<Error>) -> String {
    Message { id: Some(id), error: Some(error.into()), ..Message::default() }.encode()
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: REFUSED,
            message: refusal.message,
            data: Some(json!({ "code": refusal.code })),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let stated = error.data.and_then(|data| RefusalCode::deserialize(data.get("code")?).ok());
        let implied = match error.code {
            METHOD_NOT_FOUND => RefusalCode::Unsupported,
            _ => RefusalCode::Other,
        };
        stated.unwrap_or(implied).because(error.message)
    }
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Subscribe {
    pub since: Option<Cursor>,
    /// Asks for a faster first load: an outline of the current state first, and large events
    /// abridged.
    #[serde(default, skip_serializing_if = "lenient::is_false")]
    pub abridge: bool,
    /// No person is watching through this client, so it does not count as a connected console.
    #[serde(default, skip_serializing_if = "lenient::is_false")]
    pub headless: bool,
    /// The operator's name, which the runner tells its other consoles.
    pub by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunnerInfo {
    pub name: String,
    /// The kind of runner, such as `attach`, `mcp`, `sim` or `follow`. It is only for people to read.
    pub kind: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subscribed {
    pub runner: RunnerInfo,
    pub stream: String,
    #[serde(deserialize_with = "lenient::millis")]
    pub now: Millis,
    #[serde(deserialize_with = "lenient::count")]
    pub uptime_ms: u64,
    pub role: Role,
    /// The client's verified name, if it has one. Its commands are recorded under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    /// The commands that this runner carries out.
    #[serde(default)]
    pub methods: Vec<String>,
    pub reset: bool,
    /// Only an outline of the current state comes before `synced`. The method `present` gives the rest.
    #[serde(default, skip_serializing_if = "lenient::is_false")]
    pub outline: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traits: Option<Traits>,
}

/// What a client must know of a runner, beyond its methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Traits {
    /// An agent's calls pass through the runner, so the agent can be given a budget.
    pub agent: bool,
    /// The runner shows another system's log, and has no robot of its own to stop.
    pub follows: bool,
    /// The runner's missions run on AgenticROS, which cannot resolve a template that has a hyphen.
    pub agenticros: bool,
    /// The capabilities are the tools that the agent calls, so a call can be run again as a step.
    pub tools: bool,
}

impl Subscribed {
    pub fn offers(&self, method: Method) -> bool {
        self.methods.iter().any(|name| name == method.name())
    }

    /// Infers the traits of an older runner, which sends none, from its `kind` and its methods.
    pub fn with_traits(self) -> Self {
        let implied = Traits {
            agent: self.offers(Method::CreateObjective),
            follows: self.runner.kind == "follow" && !self.offers(Method::HaltRobot),
            agenticros: self.runner.kind == "attach",
            tools: false,
        };
        Self { traits: self.traits.or(Some(implied)), ..self }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pong {
    #[serde(deserialize_with = "lenient::millis")]
    pub now: Millis,
    #[serde(deserialize_with = "lenient::count")]
    pub uptime_ms: u64,
    #[serde(deserialize_with = "lenient::count")]
    pub seq: u64,
    /// The operators of the runner's other consoles. Only a console is told.
    #[serde(default, deserialize_with = "lenient::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consoles: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Events {
    pub events: Vec<Json>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Synced {
    #[serde(deserialize_with = "lenient::count")]
    pub seq: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HistoryQuery {
    pub cursor: Option<Value>,
    #[serde(deserialize_with = "lenient::maybe_index")]
    pub max_bytes: Option<usize>,
    /// Asks only for the events of the mission, plan, objective or command that has this id.
    pub id: Option<String>,
    /// Asks only for items whose id starts with this, the commands that target them, and the rounds
    /// of such objectives. A runner may ignore it and send everything.
    pub about: Option<String>,
    /// Asks only for the events with these numbers. A runner may ignore it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seqs: Vec<u64>,
    /// Allows the runner to leave large inputs, outputs and texts out of the events.
    #[serde(skip_serializing_if = "lenient::is_false")]
    pub abridge: bool,
}

#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct HistoryPage {
    pub events: Vec<Json>,
    pub next: Option<Value>,
}
