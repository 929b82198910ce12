//! `reins serve`.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use super::{Failure, file, follow, hosting, note};
use crate::{
    host::Host,
    protocol::{limits, robot_id},
    signals,
    sources::{mcp, sim},
};

const MOST_ROBOTS: usize = 10_000;

// A source is a flag in the group `source`, a struct of its options, and an arm of `run`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Arguments {
    /// Simulated robots
    #[arg(long, group = "source", conflicts_with_all = ["McpOptions", "FollowOptions"])]
    sim: bool,
    /// The tools of the MCP server that CMD starts
    #[arg(long, group = "source", requires = "command")]
    #[arg(conflicts_with_all = ["SimOptions", "FollowOptions"])]
    mcp: bool,
    /// The records of motebit, Grackle, Namzu or AgenticROS, as they grow; - is standard input
    #[arg(long, value_name = "PATH", group = "source")]
    #[arg(conflicts_with_all = ["SimOptions", "McpOptions"])]
    follow: Option<PathBuf>,
    #[command(flatten)]
    hosting: hosting::Arguments,
    #[command(flatten, next_help_heading = "With --sim")]
    sim_options: SimOptions,
    #[command(flatten, next_help_heading = "With --mcp")]
    mcp_options: McpOptions,
    #[command(flatten, next_help_heading = "With --follow")]
    follow_options: follow::Options,
}

#[derive(clap::Args)]
struct SimOptions {
    /// How many robots to simulate, or their ids with commas between. Runners that have an id in
    /// common are taken to share that robot
    #[arg(long, value_name = "N", default_value = "3", value_parser = robots)]
    robots: Robots,
    /// The same seed gives each robot the same faults
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// The share of drives and grasps that fail by chance, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = sim::DEFAULT_FAULT_RATE)]
    #[arg(value_parser = rate)]
    faults: f64,
    /// Start no missions unasked
    #[arg(long)]
    idle: bool,
}

#[derive(clap::Args)]
struct McpOptions {
    /// A TOML file of robots, capabilities and the stop sequence [default: each tool as it is]
    #[arg(long, value_name = "FILE")]
    bindings: Option<PathBuf>,
    /// The command that starts the MCP server
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

#[derive(Clone)]
struct Robots(Vec<String>);

fn robots(text: &str) -> Result<Robots, String> {
    let ids: indexmap::IndexSet<String> = match text.trim().parse::<f64>() {
        Ok(count) if count.fract() != 0.0 => Default::default(),
        Ok(count) => sim::robot_names((count as usize).min(MOST_ROBOTS + 1)).into_iter().collect(),
        Err(_) => text.split(',').filter_map(robot_id).map(String::from).collect(),
    };
    if !(1..=MOST_ROBOTS).contains(&ids.len()) || ids.iter().any(|id| id.len() > limits::ID_BYTES) {
        return Err("give a number from 1 to 10000, or short ids such as amr,arm".into());
    }
    Ok(Robots(ids.into_iter().collect()))
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)).ok_or("give a number from 0 to 1")
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    match arguments {
        Arguments { sim: true, hosting, sim_options, .. } => serve_sim(hosting, sim_options).await,
        Arguments { follow: Some(path), hosting, follow_options, .. } => {
            follow::serve(path, follow_options, hosting).await
        }
        Arguments { hosting, mcp_options, .. } => serve_mcp(hosting, mcp_options).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

async fn serve_sim(hosting: hosting::Arguments, options: SimOptions) -> Result<(), Failure> {
    let SimOptions { robots: Robots(robots), seed, faults: fault_rate, idle } = options;
    let termination = signals::termination()?;
    let source = sim::source(sim::Options { robots, seed, fault_rate, cues: Vec::new(), idle });
    let (host, port) = hosting.open("sim", source.profile("sim")).await?;
    announce(&host);
    source.serve(host, port, termination).await;
    Ok(())
}

async fn serve_mcp(hosting: hosting::Arguments, options: McpOptions) -> Result<(), Failure> {
    let mut termination = Box::pin(signals::termination()?);
    let bindings = options.bindings.as_deref().map(read_bindings).transpose()?;
    let server = tokio::select! {
        server = mcp::Server::start(&options.command) => server.map_err(Failure::Usage)?,
        _ = &mut termination => return Ok(()),
    };
    let runner = mcp::Runner::new(server, bindings.unwrap_or_default()).map_err(Failure::Usage)?;
    runner.warnings.iter().for_each(|warning| note(warning));
    if !runner.profile().has_stop_sequence {
        note("there is no stop sequence, so a halt cannot end a motion; give one with --bindings");
    }
    let (host, port) = hosting.open("mcp", runner.profile()).await?;
    announce(&host);
    runner.serve(host, port, termination).await;
    Ok(())
}

fn read_bindings(path: &Path) -> Result<mcp::Bindings, Failure> {
    let text = file::read_text(path)?;
    let invalid = |cause| Failure::Usage(format!("{}: {cause}", path.display()));
    if text.len() > limits::MISSION_BYTES {
        return Err(invalid("it is over the limit of 1 MiB".into()));
    }
    mcp::Bindings::parse(&text).map_err(invalid)
}

pub fn announce(host: &Host) {
    note(&format!("{} is serving at {}; open the console with `reins`", host.name(), host.url()));
}
