//! `reins attach`: starts AgenticROS as a child process, and supervises it as a runner.

use std::{ffi::OsString, io, process::ExitCode};

use color_eyre::eyre::{Result, eyre};

use super::{Failure, hosting, ros};
use crate::{protocol::limits, ros::Endpoint, sources::attach};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosting: hosting::HostingFlags,
    /// Use this when CMD is OpenClaw's gateway or the Gemini CLI, not an MCP server. reins then leaves its input and output alone
    #[arg(long)]
    no_mcp: bool,
    /// Give the agent a budget of N rounds, after which it is refused until an operator raises the budget. A round is one call that can move a robot, or with --no-mcp one mission. If a budget is already stored, that one applies
    #[arg(long, value_name = "N", value_parser = super::count)]
    max_rounds: Option<u64>,
    /// Describe what the budget is for. The console shows this text
    #[arg(long, value_name = "TEXT", requires = "max_rounds", value_parser = objective)]
    objective: Option<String>,
    /// Connect the robot link here: ws://HOST:PORT or wss://HOST:PORT for rosbridge, dds, or off [default: from AgenticROS's configuration]
    #[arg(long, value_name = "URL", value_parser = link)]
    ros: Option<LinkEndpoint>,
    /// Serve agents over HTTP at this loopback address, in place of standard input and output
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "no_mcp")]
    mcp_listen: Option<std::net::SocketAddr>,
    /// The command that starts AgenticROS's MCP server, or with --no-mcp the program that loads AgenticROS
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

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { hosting, no_mcp, max_rounds, objective, ros, command, ros_options, mcp_listen } =
        arguments;
    let settings = ros_options.settings()?;
    let link_choice = attach::LinkChoice { endpoint: ros, names: settings.names.clone() };
    let (host, port) = hosting.open("agenticros", attach::profile(), Some(settings)).await?;
    let objective = objective.unwrap_or_else(|| "the agent's work".into());
    let budget = max_rounds.map(|rounds| (objective, rounds));
    let mode = if no_mcp { attach::AttachMode::HookOnly } else { attach::AttachMode::Mcp };
    match attach::run(
        host,
        port,
        attach::AttachOptions { mode, command, budget, link_choice, mcp_listen },
    )
    .await
    {
        Ok(status) => Ok(ExitCode::from(status)),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Failure::Usage(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
