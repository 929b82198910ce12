//! `reins serve`: starts a runner on the source that the flags choose.

use std::{ffi::OsString, path::PathBuf};

use super::{
    Failure, file, follow,
    hosting::HostingFlags,
    note,
    ros::{self, LinkFlags, RosOptions},
};
use crate::{
    host::Host,
    protocol::{limits, robot_id},
    ros::{Endpoint, RobotLinkInput},
    signals,
    sources::{self, mcp, sim},
};

const MAX_ROBOTS: usize = 10_000;

// To add a source, add a flag to the group `source`, a struct for its options, and an arm to `run`,
// which otherwise serves MCP. The group allows several flags, so that `--ros` can go with `--mcp`:
// list every other source and its options in the new flag's `conflicts_with_all`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("with_robots").args(["sim", "ros"]))]
#[command(mut_group("RosOptions", |group| group.requires("ros")))]
pub struct Arguments {
    /// Connect the robot link to ROS 2 robots at ws://HOST:PORT or wss://HOST:PORT (rosbridge), or by dds. On its own, this lets you watch and halt them. With --mcp, it stops that server's robots
    #[arg(long, value_name = "URL", group = "source")]
    #[arg(conflicts_with_all = ["SimOptions", "FollowOptions"])]
    ros: Option<Endpoint>,
    /// Serve simulated robots
    #[arg(long, group = "source")]
    #[arg(conflicts_with_all = ["ros", "mcp", "follow", "McpOptions", "RosOptions", "FollowOptions"])]
    sim: bool,
    /// Run missions with the tools of the MCP server that CMD starts
    #[arg(long, group = "source", requires = "command")]
    #[arg(conflicts_with_all = ["follow", "SimOptions", "FollowOptions"])]
    mcp: bool,
    /// Follow a log of motebit, Grackle, Namzu or AgenticROS as it grows. Use - for standard input
    #[arg(long, value_name = "PATH", group = "source")]
    #[arg(conflicts_with_all = ["ros", "robots", "SimOptions", "McpOptions", "RosOptions"])]
    follow: Option<PathBuf>,
    /// List the robots' ids, separated by commas. With --ros, an id is also the robot's namespace,
    /// unless you write ID=NAMESPACE, or ID=/ for none [default: one robot with no namespace]. With
    /// --sim, you can give a number of robots instead [default: 3]. If two runners use the same id,
    /// reins treats it as the same robot
    #[arg(long, value_name = "IDS", requires = "with_robots")]
    robots: Option<String>,
    #[command(flatten)]
    hosting: HostingFlags,
    #[command(flatten, next_help_heading = ros::HEADING)]
    ros_options: RosOptions,
    #[command(flatten, next_help_heading = "With --sim")]
    sim_options: SimOptions,
    #[command(flatten, next_help_heading = "With --mcp")]
    mcp_options: McpOptions,
    #[command(flatten, next_help_heading = "With --follow")]
    follow_options: follow::FollowOptions,
}

#[derive(clap::Args)]
struct SimOptions {
    /// Seed the random faults. The same seed gives each robot the same faults
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
    /// Make this fraction of drives and grasps fail at random, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = sim::DEFAULT_FAULT_RATE)]
    #[arg(value_parser = rate)]
    faults: f64,
    /// Keep the robots idle until you start a mission
    #[arg(long)]
    idle: bool,
}

#[derive(clap::Args)]
struct McpOptions {
    /// Read the robots, capabilities and stop sequence from this TOML file [default: each tool is one capability]
    #[arg(long, value_name = "FILE", requires = "mcp")]
    bindings: Option<PathBuf>,
    /// The command that starts the MCP server, or the http:// or https:// URL of one that is running
    #[arg(last = true, value_name = "CMD", requires = "mcp")]
    command: Vec<OsString>,
}

fn sim_robots(text: &str) -> Result<Vec<String>, Failure> {
    let ids: indexmap::IndexSet<String> = match text.trim().parse::<f64>() {
        Ok(count) if count.fract() != 0.0 => Default::default(),
        Ok(count) => sim::robot_names((count as usize).min(MAX_ROBOTS + 1)).into_iter().collect(),
        Err(_) => text.split(',').filter_map(robot_id).map(String::from).collect(),
    };
    if !(1..=MAX_ROBOTS).contains(&ids.len()) || ids.iter().any(|id| id.len() > limits::ID_BYTES) {
        let advice = "--robots: give a number from 1 to 10000, or short ids such as amr,arm";
        return Err(Failure::Usage(advice.into()));
    }
    Ok(ids.into_iter().collect())
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|rate| (0.0..=1.0).contains(rate)).ok_or("give a number from 0 to 1")
}

pub async fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { ros, sim, mcp, follow, robots, hosting, ros_options, .. } = arguments;
    let link =
        ros.map(|endpoint| LinkFlags { endpoint, robots: robots.clone(), options: ros_options });
    match (follow, link) {
        _ if sim => {
            serve_sim(hosting, robots.as_deref().unwrap_or("3"), arguments.sim_options).await
        }
        (Some(path), _) => follow::serve(path, arguments.follow_options, hosting).await,
        (_, Some(link)) if !mcp => serve_ros(hosting, link).await,
        (_, link) => serve_mcp(hosting, arguments.mcp_options, link).await,
    }
}

async fn serve_ros(hosting: HostingFlags, link: LinkFlags) -> Result<(), Failure> {
    let termination = signals::termination()?;
    let (settings, specs) = link.resolve(&[])?;
    let (host, port) = hosting.open("ros", sources::ros::profile(), Some(settings)).await?;
    announce(&host);
    note("it keeps dialling a robot that it cannot reach; `reins doctor` says what it has found");
    sources::ros::serve(specs, host, port, termination).await;
    Ok(())
}

async fn serve_sim(
    hosting: HostingFlags,
    robots: &str,
    options: SimOptions,
) -> Result<(), Failure> {
    let (robots, SimOptions { seed, faults: fault_rate, idle }) = (sim_robots(robots)?, options);
    let termination = signals::termination()?;
    let source =
        sim::source(sim::SimSettings { robots, seed, fault_rate, scheduled: Vec::new(), idle });
    let (host, port) = hosting.open("sim", source.profile("sim"), None).await?;
    announce(&host);
    source.serve(host, port, termination).await;
    Ok(())
}

async fn serve_mcp(
    hosting: HostingFlags,
    options: McpOptions,
    link: Option<LinkFlags>,
) -> Result<(), Failure> {
    let mut termination = Box::pin(signals::termination()?);
    let mut bindings = options
        .bindings
        .as_deref()
        .map(|it| file::read_toml(it, mcp::Bindings::parse))
        .transpose()?
        .unwrap_or_default();
    let bound = Vec::from_iter(bindings.robots().into_iter().map(|robot| robot.robot_id));
    let (settings, specs) = link.map(|link| link.resolve(&bound)).transpose()?.unzip();
    bindings.add_robots(specs.iter().flatten().map(|spec| spec.robot_id.clone()));
    let server = tokio::select! {
        server = mcp::Server::start(&options.command) => server.map_err(Failure::usage)?,
        _ = &mut termination => return Ok(()),
    };
    let runner = mcp::McpRunner::new(server, bindings).map_err(Failure::usage)?;
    runner.warnings.iter().for_each(|warning| note(warning));
    if !runner.profile().has_stop_sequence && settings.is_none() {
        note(
            "there is no stop sequence, so a halt cannot end a motion; give one with --bindings or --ros",
        );
    }
    let (host, port) = hosting.open("mcp", runner.profile(), settings).await?;
    port.send_to_robot_link(RobotLinkInput::Robots(specs.unwrap_or_default()));
    announce(&host);
    runner.serve(host, port, termination).await;
    Ok(())
}

pub fn announce(host: &Host) {
    note(&format!("{} is serving at {}; open the console with `reins`", host.name(), host.url()));
}
