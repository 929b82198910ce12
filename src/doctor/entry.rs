//! One MCP server's entry in an agent's configuration, whichever agent it is for.

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tokio_tungstenite::tungstenite::http::Uri;

use super::files::FileFormat;

/// Gemini prefers the first of these.
const URL_KEYS: [&str; 2] = ["httpUrl", "url"];

pub struct Entry<'a> {
    pub agent: &'static str,
    pub file: &'a Path,
    pub format: FileFormat,
    /// The keys that lead to the entry from the top of the file. The last is its name.
    pub keys: Vec<String>,
    pub fields: &'a Value,
    /// Names the agent, the entry and its file.
    pub label: String,
    /// The folder that the agent starts the command in.
    pub folder: PathBuf,
}

impl Entry<'_> {
    pub fn name(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    pub fn is_disabled(&self) -> bool {
        self.fields["enabled"] == false || self.fields["disabled"] == true
    }

    /// The key that holds the server's URL, and the URL.
    pub fn url(&self) -> Option<(&'static str, &str)> {
        URL_KEYS.into_iter().find_map(|key| {
            Some((key, self.fields[key].as_str().filter(|url| !url.trim().is_empty())?))
        })
    }

    /// Whether the entry gives several ways to its server. Agents differ in which they take.
    pub fn is_ambiguous(&self) -> bool {
        let is_given = |key: &&str| self.fields[key].as_str().is_some_and(|it| !it.is_empty());
        URL_KEYS.into_iter().chain(["command"]).filter(is_given).count() > 1
    }

    /// The program and its arguments, or nothing if there is no program.
    pub fn command(&self) -> Vec<String> {
        let program = self.fields["command"].as_str().filter(|program| !program.is_empty());
        let Some(program) = program else { return Vec::new() };
        let arguments = match &self.fields["args"] {
            Value::Array(arguments) => arguments.as_slice(),
            Value::Null => &[],
            lone => std::slice::from_ref(lone),
        };
        [program.into()].into_iter().chain(arguments.iter().map(word_of)).collect()
    }
}

/// YAML users leave numbers unquoted, and their agent passes them on as text.
pub fn word_of(argument: &Value) -> String {
    argument.as_str().map_or_else(|| argument.to_string(), String::from)
}

pub fn parse_url(word: &str) -> Option<Uri> {
    word.parse().ok().filter(|url: &Uri| url.scheme().is_some())
}

pub fn is_on_this_machine(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}
