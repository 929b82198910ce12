//! The command line: argument types, and one file for each family of commands.

mod attach;
mod console;
mod demo;
mod doctor;
mod export;
mod failure;
mod file;
mod follow;
mod headless;
mod hosting;
mod open;
mod order;
mod proxy;
mod record;
mod records;
mod reference;
mod ros;
mod runners;
mod scratch;
mod serve;
mod token;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use failure::{Failure, note};

use crate::log;

/// Watch and stop the missions that agents run on robots.
///
/// With no command, opens the console. reins is not a safety-rated emergency stop.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = failure::EXIT_STATUS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    console: console::Arguments,
    /// Append a diagnostic log to this file: connections, commands, hook and robot traffic, and failures
    #[arg(long, value_name = "FILE", global = true, help_heading = "Diagnostics")]
    log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Try the console on simulated robots; it leaves nothing behind
    Demo(demo::Arguments),
    /// Run an unmodified AgenticROS host, and make it a runner
    Attach(attach::Arguments),
    /// Be a runner: of ROS 2 robots, simulated ones, any MCP server's tools, or another system's log
    Serve(serve::Arguments),
    /// Open the console on a recording, a runner's journal, or another system's log
    Open(open::Arguments),
    #[command(flatten)]
    Headless(headless::Command),
    /// Write what runners have done, and go on doing, to a file
    Record(record::Arguments),
    /// Convert a recording, a runner's journal, or another system's log
    Export(export::Arguments),
    /// Print a local runner's token, for a client on another machine
    Token(token::Arguments),
    /// Find agents that are not under reins, and check Node.js, the runners and their robot links; it changes nothing
    Doctor(doctor::Arguments),
    /// The far end of `reins ssh://…`: this machine's runners, on standard input and output
    Proxy(proxy::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// A number of rounds or the like, small enough for any JSON reader to keep exact.
fn count(text: &str) -> Result<u64, &'static str> {
    match text.parse() {
        Ok(0) | Err(_) => Err("give a whole number, 1 or more"),
        Ok(number) if number >= 1 << 53 => Err("that is too large"),
        Ok(number) => Ok(number),
    }
}

async fn dispatch(cli: Cli) -> Result<ExitCode, Failure> {
    match cli.command {
        None => console::run(cli.console).await,
        Some(Command::Attach(arguments)) => attach::run(arguments).await,
        Some(Command::Demo(arguments)) => demo::run(arguments).await,
        Some(Command::Export(arguments)) => export::run(arguments),
        Some(Command::Open(arguments)) => open::run(arguments).await,
        Some(Command::Record(arguments)) => record::run(arguments).await,
        Some(Command::Headless(command)) => headless::run(command).await,
        Some(Command::Serve(arguments)) => serve::run(arguments).await,
        Some(Command::Completions { shell }) => reference::completions(shell),
        Some(Command::Man) => reference::man(),
        Some(Command::Token(arguments)) => token::run(arguments),
        Some(Command::Doctor(arguments)) => doctor::run(arguments).await,
        Some(Command::Proxy(arguments)) => proxy::run(arguments).await,
    }
}

/// A key waits behind at most this many busy links.
const TASKS_A_TURN: u32 = 16;

/// The `reins` binary.
pub fn main() -> ExitCode {
    log::panic::install_hooks();
    let words = order::command_first(&Cli::command(), std::env::args_os().collect());
    let cli = match Cli::try_parse_from(words) {
        Ok(cli) => cli,
        // clap quotes a wrong argument as it came.
        Err(error)
            if error.to_string().contains(|c| c != '\n' && crate::text::is_unsafe_to_print(c)) =>
        {
            return Failure::Usage(error.to_string()).report();
        }
        Err(error) => error.exit(),
    };
    // A log that cannot be written must not keep a stop from being sent.
    if let Some(path) = &cli.log
        && let Err(error) = log::start(path)
    {
        note(&format!("going on without a log: cannot use {}: {error}", path.display()));
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "started");
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.event_interval(TASKS_A_TURN).enable_all().build();
    let outcome = runtime.map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A read of standard input cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let status = outcome.unwrap_or_else(Failure::report);
    log::flush();
    status
}
