//! Tells AgenticROS from any other MCP server, and finds a name for the runner.
//!
//! A runner's halts are stored under its name, so this must be known before the runner opens.

use std::{ffi::OsString, path::Path, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    effects::Peer,
    peers::{PeerEvent, Peers},
    proxy,
};
use crate::home::SafeName;

pub const AGENTICROS: &str = "agenticros";
const ROS_MCP: &str = "ros-mcp";
const UNNAMED: &str = "mcp";
/// How long AgenticROS's hook gets to connect, while the server has no request to answer.
const QUIET_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BACKLOG: usize = 64;
/// Programs and subcommands that only start a server.
const LAUNCHERS: [&str; 21] = [
    "bash", "bun", "bunx", "deno", "docker", "dlx", "env", "exec", "node", "npm", "npx", "pipx",
    "pnpm", "podman", "run", "sh", "ssh", "tool", "tsx", "uv", "uvx",
];
/// Names of files and folders that say nothing of the server in them.
const PLAIN_NAMES: [&str; 9] =
    ["app", "bin", "build", "cli", "dist", "index", "main", "server", "src"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerKind {
    AgenticRos,
    Generic,
}

pub fn mentions_agenticros(text: &str) -> bool {
    text.to_ascii_lowercase().contains(AGENTICROS)
}

fn mentions_ros_mcp(command: &[OsString]) -> bool {
    let mentions = |word: &OsString| {
        let word = word.to_string_lossy().replace('_', "-");
        let mut parts = word.split(|it: char| !it.is_alphanumeric() && it != '-');
        parts.any(|part| part == ROS_MCP || part == "ros-mcp-server")
    };
    // An interpreter in ros-mcp's environment may run any other server.
    let is_python = |word: &&OsString| {
        Path::new(word)
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
    };
    command.iter().filter(|word| !is_python(word)).any(mentions)
}

/// The kind of server, if its command shows it.
pub fn by_command(command: &[OsString]) -> Option<ServerKind> {
    let is_agenticros = command.iter().any(|word| mentions_agenticros(&word.to_string_lossy()));
    let generic = mentions_ros_mcp(command).then_some(ServerKind::Generic);
    generic.or(is_agenticros.then_some(ServerKind::AgenticRos))
}

/// Names a runner after the first word of its command that is no launcher, flag or variable.
pub fn name_of_command(command: &[OsString]) -> String {
    if mentions_ros_mcp(command) {
        return ROS_MCP.into();
    }
    let mut words = command.iter().filter_map(|word| word.to_str());
    let word = words.find(|word| {
        let program = word.rsplit('/').next().unwrap_or_default();
        let is_launcher = LAUNCHERS.contains(&program) || program.starts_with("python");
        !(is_launcher || word.starts_with('-') || word.contains(['=', ' ']))
    });
    let stems = word.into_iter().flat_map(|word| Path::new(word).ancestors());
    let names = stems.filter_map(|path| path.file_stem()?.to_str()?.split(['@', ':']).next());
    valid_name(names.min_by_key(|name| PLAIN_NAMES.contains(name)).unwrap_or_default())
}

/// Names a runner after the host and port of a URL that is shown as `SCHEME://HOST:PORT`.
pub fn name_of_url(shown: &str) -> String {
    valid_name(&shown.rsplit("//").next().unwrap_or_default().replace(':', "-"))
}

fn valid_name(name: &str) -> String {
    if name.parse::<SafeName>().is_ok() { name } else { UNNAMED }.into()
}

/// Passes on all but tool calls, until a hook connects or the server answers a request. Every event
/// goes into the backlog, and that answer is kept back, so the runner is open once the agent has it.
pub async fn by_listening(peers: &mut Peers) -> ServerKind {
    let (mut events, mut sent) = (Vec::new(), Vec::new());
    let quiet_until = || Some(Instant::now() + QUIET_TIMEOUT);
    let (mut deadline, mut is_holding) = (quiet_until(), false);
    let kind = loop {
        let event = match deadline {
            Some(deadline) => timeout_at(deadline, peers.next()).await.ok(),
            None => Some(peers.next().await),
        };
        events.extend(event.clone());
        let (to, line) = match event.filter(|_| events.len() < MAX_BACKLOG) {
            Some(PeerEvent::Connected(Peer::Hook(_))) => break ServerKind::AgenticRos,
            Some(PeerEvent::Line(Peer::Agent, line)) => {
                is_holding |= !proxy::is_harmless(&line);
                if is_holding {
                    deadline = deadline.or_else(quiet_until);
                    continue;
                }
                deadline = None;
                (Peer::Server, line)
            }
            Some(PeerEvent::Line(Peer::Server, line)) => {
                match proxy::read_server(&line).and_then(|message| message.result) {
                    Some(result) if is_agenticros(&result.value()) => break ServerKind::AgenticRos,
                    Some(_) => break ServerKind::Generic,
                    None => (Peer::Agent, line),
                }
            }
            _ => break ServerKind::Generic,
        };
        peers.send(to, line.clone());
        sent.push((to, line));
    };
    (peers.backlog, peers.already_sent) = (events.into(), sent);
    kind
}

fn is_agenticros(result: &serde_json::Value) -> bool {
    result["serverInfo"]["name"].as_str().is_some_and(mentions_agenticros)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(command: &str) -> Vec<OsString> {
        command.split(' ').map(OsString::from).collect()
    }

    #[test]
    fn a_runner_is_named_after_its_server_and_not_its_launcher() {
        for (command, name) in [
            ("uvx ros-mcp@3.1.2 --transport=stdio", "ros-mcp"),
            ("uv --directory /opt/ros-mcp-server run server.py", "ros-mcp"),
            ("/usr/bin/python3.11 -m ros_mcp.main", "ros-mcp"),
            ("npx -y @acme/arm-mcp@1.2.0", "arm-mcp"),
            ("env A=b node /opt/gantry/dist/index.js", "gantry"),
            ("docker run -i acme/lift:2", "lift"),
            ("python server.py", "server"),
            ("./macros-mcp", "macros-mcp"),
            ("/opt/ros-mcp/bin/python lift.py", "lift"),
            ("node", "mcp"),
        ] {
            assert_eq!(name_of_command(&words(command)), name, "{command}");
        }
    }

    #[test]
    fn only_a_command_that_names_its_server_shows_the_kind() {
        let kind = |command| by_command(&words(command));
        assert_eq!(kind("node /opt/AgenticROS/index.js"), Some(ServerKind::AgenticRos));
        assert_eq!(kind("/home/agenticros/bin/ros-mcp"), Some(ServerKind::Generic));
        assert_eq!(kind("node /opt/mcp/index.js"), None);
    }
}
