//! `reins attach`.

use std::{ffi::OsString, io, process::ExitCode};

use color_eyre::eyre::{Result, eyre};

use super::{Failure, hosting, ros};
use crate::{protocol::limits, ros::Endpoint, sources::attach};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosting: hosting::Arguments,
    /// CMD is no MCP server but OpenClaw's gateway or the Gemini CLI: leave its input and output alone
    #[arg(long)]
    no_mcp: bool,
    /// Refuse the agent after N acting calls (with --no-mcp, missions), until an operator raises the budget. A stored budget beats this
    #[arg(long, value_name = "N", value_parser = super::count)]
    max_rounds: Option<u64>,
    /// What the budget is for, as the console shows it
    #[arg(long, value_name = "TEXT", requires = "max_rounds", value_parser = objective)]
    objective: Option<String>,
    /// reins's own link to the robots: ws://HOST:PORT or wss://HOST:PORT for rosbridge, dds, or off [default: as AgenticROS is configured]
    #[arg(long, value_name = "URL", value_parser = link)]
    ros: Option<Link>,
    /// The command that starts AgenticROS's MCP server, or with --no-mcp its host
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = ros::HEADING)]
    ros_options: ros::RosOptions,
}

/// An endpoint, or why there is to be none.
type Link = Result<Endpoint, String>;

fn link(text: &str) -> Result<Link> {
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
    let Arguments { hosting, no_mcp, max_rounds, objective, ros, command, ros_options } = arguments;
    let settings = ros_options.settings()?;
    let link_choice = attach::LinkChoice { endpoint: ros, names: settings.names.clone() };
    let (host, port) =
        hosting.open_with_link("agenticros", attach::profile(), Some(settings)).await?;
    let budget =
        max_rounds.map(|cap| (objective.unwrap_or_else(|| "the agent's work".into()), cap));
    let mode = if no_mcp { attach::Mode::HookOnly } else { attach::Mode::Mcp };
    match attach::run(host, port, attach::Options { mode, command, budget, link_choice }).await {
        Ok(status) => Ok(ExitCode::from(status)),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Failure::Usage(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
