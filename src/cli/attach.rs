//! `reins attach`: puts a runner between an agent and its MCP server.

use std::{ffi::OsString, io, net::SocketAddr, path::PathBuf, process::ExitCode};

use color_eyre::eyre::{Result, eyre};

use super::{Failure, file, hosting, note, ros};
use crate::{
    host::{Host, Port},
    mcp_http,
    protocol::limits,
    ros::Endpoint,
    sources::attach::{
        self, AttachMode, LinkChoice, RelayOptions, Server, ServerKind, ServerOptions, Setup,
        Supervision, ToolsFile, identify,
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosting: hosting::HostingFlags,
    /// Use this when CMD is OpenClaw's gateway or the Gemini CLI, not an MCP server. reins then leaves its input and output alone
    #[arg(long, conflicts_with_all = ["robots", "tools", "relay_port", "mcp_listen"])]
    no_mcp: bool,
    /// Give the agent a budget of N rounds, after which it is refused until an operator raises the budget. A round is one call that can move a robot, or with --no-mcp one mission. If a budget is already stored, that one applies
    #[arg(long, value_name = "N", value_parser = super::count)]
    max_rounds: Option<u64>,
    /// Describe what the budget is for. The console shows this text
    #[arg(long, value_name = "TEXT", requires = "max_rounds", value_parser = objective)]
    objective: Option<String>,
    /// Connect the robot link here: ws://HOST:PORT or wss://HOST:PORT for rosbridge, dds, or off. A server such as ros-mcp then reaches that rosbridge through reins's relay [default: under AgenticROS, from its configuration; otherwise off]
    #[arg(long, value_name = "URL", value_parser = link)]
    ros: Option<LinkEndpoint>,
    /// The robots of a server that is not AgenticROS, as ID[=NAMESPACE],… An id is its ROS namespace unless you give another, or / for none [default: one robot, with no namespace]
    #[arg(long, value_name = "IDS")]
    robots: Option<String>,
    /// Read from this TOML file which of the server's tools stop or only read, which argument names the robot, and how a failure looks
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Have the rosbridge relay listen on this loopback port [default: a free one]
    #[arg(long, value_name = "PORT", requires = "ros")]
    relay_port: Option<u16>,
    /// Serve the agent at http://ADDR/mcp, in place of standard input and output. ADDR is a HOST:PORT on loopback
    #[arg(long, value_name = "ADDR", value_parser = hosting::socket_address)]
    mcp_listen: Option<SocketAddr>,
    /// The command that starts the MCP server, or the server's URL. With --no-mcp, the program that loads AgenticROS
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = ros::HEADING)]
    ros_options: ros::RosOptions,
}

/// Where the robot link connects, or the reason to show operators for having no robot link.
type LinkEndpoint = Result<Endpoint, String>;

fn link(text: &str) -> Result<LinkEndpoint> {
    match text.trim() {
        "off" => Ok(Err("--ros is off".into())),
        _ => text.parse().map(Ok).map_err(|cause| eyre!("{cause}; or off for no link")),
    }
}

fn objective(text: &str) -> Result<String> {
    match text.trim().len() {
        1..=limits::REASON_BYTES => Ok(text.trim().into()),
        _ => Err(eyre!("give 1 to {} bytes of text", limits::REASON_BYTES)),
    }
}

impl Arguments {
    /// The kind of server, if that is clear before it starts.
    fn server_kind(&self, has_url: bool) -> Option<ServerKind> {
        let is_named = self.hosting.name().is_some_and(|name| identify::mentions_agenticros(&name));
        match () {
            () if self.no_mcp => Some(ServerKind::AgenticRos),
            () if has_url || self.robots.is_some() || self.tools.is_some() => {
                Some(ServerKind::Generic)
            }
            () => {
                identify::by_command(&self.command).or(is_named.then_some(ServerKind::AgenticRos))
            }
        }
    }

    fn server_options(&self) -> Result<ServerOptions, Failure> {
        let url = mcp_http::server_url(&self.command).transpose().map_err(Failure::usage)?;
        if url.is_some() && self.no_mcp {
            return Err(Failure::Usage("--no-mcp needs a command after `--`, not a URL".into()));
        }
        let kind = self.server_kind(url.is_some());
        let relay = match &self.ros {
            Some(Ok(Endpoint::Rosbridge(bridge))) if kind != Some(ServerKind::AgenticRos) => {
                let (port, ca) = (self.relay_port.unwrap_or(0), self.ros_options.ca());
                Some(RelayOptions { port, bridge: bridge.clone(), ca })
            }
            _ if self.relay_port.is_some() => {
                let cause = "--relay-port: there is a relay only for a rosbridge URL, and not under AgenticROS";
                return Err(Failure::Usage(cause.into()));
            }
            _ => None,
        };
        let mode = if self.no_mcp { AttachMode::HookOnly } else { AttachMode::Mcp };
        let (command, listen) = (self.command.clone(), self.mcp_listen);
        Ok(ServerOptions { mode, command, url, kind, listen, relay })
    }

    /// Opens the runner for a server of this kind.
    async fn open(
        self,
        kind: ServerKind,
        options: &ServerOptions,
    ) -> Result<((Host, Port), Supervision), Failure> {
        let settings = self.ros_options.settings()?;
        let (name, supervision, link) = match kind {
            ServerKind::AgenticRos => {
                let choice = LinkChoice { endpoint: self.ros, names: settings.names.clone() };
                (identify::AGENTICROS.into(), Supervision::AgenticRos(choice), Some(settings))
            }
            ServerKind::Generic => {
                let endpoint = self.ros.and_then(Result::ok);
                let tools = self.tools.as_deref().map(|it| file::read_toml(it, ToolsFile::parse));
                let tools = tools.transpose()?.unwrap_or_default();
                if tools.robot_argument.is_some() && self.robots.is_none() {
                    let cause = "--tools has a `robot_argument`, so list its values with --robots";
                    return Err(Failure::Usage(cause.into()));
                }
                let specs = ros::robots(endpoint.as_ref(), self.robots.as_deref(), &[]);
                let specs = specs.map_err(Failure::usage)?;
                settings.names.check(&specs).map_err(Failure::usage)?;
                let setup = Setup::new(tools, specs, &settings.names);
                let name = match &options.url {
                    Some(url) => identify::name_of_url(&url.to_string()),
                    None => identify::name_of_command(&options.command),
                };
                (name, Supervision::Generic(setup.into()), endpoint.map(|_| settings))
            }
        };
        Ok((self.hosting.open(&name, supervision.profile(), link).await?, supervision))
    }
}

fn failure(error: io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
        _ => error.into(),
    }
}

pub async fn run(mut arguments: Arguments) -> Result<ExitCode, Failure> {
    let objective = arguments.objective.take().unwrap_or_else(|| "the agent's work".into());
    let budget = arguments.max_rounds.map(|rounds| (objective, rounds));
    let options = arguments.server_options()?;
    // The server starts after its runner, unless it has to run to show what kind it is.
    let (server, (runner, supervision)) = match options.kind {
        Some(kind) => {
            let opened = arguments.open(kind, &options).await?;
            (Server::start(&options).await.map_err(failure)?, opened)
        }
        None => {
            let mut server = Server::start(&options).await.map_err(failure)?;
            match arguments.open(server.identify().await, &options).await {
                Ok(opened) => (server, opened),
                Err(failure) => {
                    server.abandon().await;
                    return Err(failure);
                }
            }
        }
    };
    server.agent_url.iter().for_each(|url| note(&format!("agents can connect at {url}")));
    attach::run(runner, server, supervision, budget).await.map(ExitCode::from).map_err(failure)
}
