//! `reins attach`.

use std::{ffi::OsString, io, process::ExitCode};

use super::{Failure, hosting};
use crate::{protocol::limits, sources::attach};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    hosting: hosting::Arguments,
    /// CMD is no MCP server but OpenClaw's gateway or the Gemini CLI: leave its input and output alone
    #[arg(long)]
    no_mcp: bool,
    /// Refuse the agent after N acting calls (with --no-mcp, missions), until an operator raises the cap. A stored budget beats this
    #[arg(long, value_name = "N", value_parser = super::count)]
    max_rounds: Option<u64>,
    /// What the budget is for, as the console shows it
    #[arg(long, value_name = "TEXT", requires = "max_rounds", value_parser = objective)]
    objective: Option<String>,
    /// The command that starts AgenticROS's MCP server, or with --no-mcp its host
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn objective(text: &str) -> Result<String, String> {
    match text.trim().len() {
        1..=limits::REASON_BYTES => Ok(text.trim().into()),
        _ => Err(format!("give 1 to {} bytes of text", limits::REASON_BYTES)),
    }
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { hosting, no_mcp, max_rounds, objective, command } = arguments;
    let (host, port) = hosting.open("agenticros", attach::profile()).await?;
    let budget =
        max_rounds.map(|cap| (objective.unwrap_or_else(|| "the agent's work".into()), cap));
    let mode = if no_mcp { attach::Mode::HookOnly } else { attach::Mode::Mcp };
    match attach::run(host, port, attach::Options { mode, command, budget }).await {
        Ok(status) => Ok(ExitCode::from(status)),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            Err(Failure::Usage(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}
