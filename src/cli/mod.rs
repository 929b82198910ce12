//! Parses the command line and runs the chosen command. Each command has a file of its own.

mod attach;
mod command_order;
mod console;
mod demo;
mod doctor;
mod doctor_fix;
mod export;
mod failure;
mod file;
mod follow;
mod headless;
mod hosting;
mod input;
mod open;
mod proxy;
mod record;
mod reference;
mod ros;
mod runners;
mod serve;
mod since;
mod temporary;
mod token;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use failure::{Failure, note};

use crate::{log, text::is_unsafe_to_print};

/// Watch and stop the missions that agents run on robots.
///
/// With no command, opens the console. reins is not a safety-rated emergency stop.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = failure::EXIT_STATUS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<CliCommand>,
    #[command(flatten)]
    console: console::Arguments,
    /// Append a diagnostic log of connections, commands, hook and robot traffic, and failures to this file
    #[arg(long, value_name = "FILE", global = true, help_heading = "Diagnostics")]
    log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Try the console on simulated robots, without leaving any files behind
    Demo(demo::Arguments),
    /// Sit between an agent and its robot's MCP server, so that consoles can watch and stop the agent
    Attach(attach::Arguments),
    /// Start a runner for ROS 2 robots, simulated robots, an MCP server's tools, or another system's log
    Serve(serve::Arguments),
    /// Open the console on a recording, a runner's journal, or another system's log
    Open(open::Arguments),
    #[command(flatten)]
    Headless(headless::HeadlessCommand),
    /// Record the past and live events of runners to a file
    Record(record::Arguments),
    /// Convert a recording, a runner's journal, or another system's log to another format
    Export(export::Arguments),
    /// Print a local runner's token for a client on another machine, or issue, list and revoke a token for each operator
    Token(token::Arguments),
    /// Find agents that reins does not supervise, and check Node.js, the runners and their robot links. Only --fix changes anything
    Doctor(doctor::Arguments),
    /// Relay this machine's runners over standard input and output. `reins ssh://…` starts this for you
    Proxy(proxy::Arguments),
    /// Print a commented policy file to start from, for --policy
    Policy,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

/// Parses a count of 1 or more. It must be below 2^53, so that every JSON reader keeps it exact.
fn count(text: &str) -> Result<u64, &'static str> {
    match text.parse() {
        Ok(0) | Err(_) => Err("give a whole number, 1 or more"),
        Ok(number) if number >= 1 << 53 => Err("that is too large"),
        Ok(number) => Ok(number),
    }
}

async fn dispatch(cli: Cli) -> Result<ExitCode, Failure> {
    match cli.command {
        None => console::run(cli.console).await?,
        // Only `attach` has an exit status of its own, which is that of its child process.
        Some(CliCommand::Attach(arguments)) => return attach::run(arguments).await,
        Some(CliCommand::Demo(arguments)) => demo::run(arguments).await?,
        Some(CliCommand::Export(arguments)) => export::run(arguments)?,
        Some(CliCommand::Open(arguments)) => open::run(arguments).await?,
        Some(CliCommand::Record(arguments)) => record::run(arguments).await?,
        Some(CliCommand::Headless(command)) => headless::run(command).await?,
        Some(CliCommand::Serve(arguments)) => serve::run(arguments).await?,
        Some(CliCommand::Completions { shell }) => reference::completions(shell)?,
        Some(CliCommand::Policy) => reference::policy()?,
        Some(CliCommand::Man) => reference::man()?,
        Some(CliCommand::Token(arguments)) => token::run(arguments)?,
        Some(CliCommand::Doctor(arguments)) => doctor::run(arguments).await?,
        Some(CliCommand::Proxy(arguments)) => proxy::run(arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The `:PASSWORD@` of a URL, which an error must not repeat.
fn password_in(word: &str) -> Option<String> {
    let (login, _) = word.split_once("://")?.1.rsplit_once('@')?;
    Some(format!(":{}@", login.split_once(':')?.1))
}

/// How many tasks tokio runs before it checks for I/O again. It is low so that busy connections
/// cannot keep a key press waiting for long.
const TASKS_PER_IO_POLL: u32 = 16;

/// The entry point of the `reins` binary.
pub fn main() -> ExitCode {
    log::panic::install_hooks();
    let words = command_order::command_first(&Cli::command(), std::env::args_os().collect());
    let passwords = Vec::from_iter(words.iter().filter_map(|word| password_in(word.to_str()?)));
    let parsed = Cli::command().try_get_matches_from(&words).and_then(|matches| {
        let flag = matches.subcommand().and_then(|(_, flags)| flags.try_get_one("json").ok()?);
        Ok((Cli::from_arg_matches(&matches)?, flag == Some(&true)))
    });
    let (cli, is_json) = match parsed {
        Ok(parsed) => parsed,
        Err(error) if passwords.iter().any(|password| error.to_string().contains(password)) => {
            let hide = |text: String, password: &String| text.replace(password, ":…@");
            return Failure::Usage(passwords.iter().fold(error.to_string(), hide)).report();
        }
        // clap echoes a bad argument unchanged, so print an error with unsafe characters here.
        Err(error) if error.to_string().contains(|c| c != '\n' && is_unsafe_to_print(c)) => {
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
    let runtime = builder.event_interval(TASKS_PER_IO_POLL).enable_all().build();
    let outcome = runtime.map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // Do not wait for blocking tasks: a pending read of standard input cannot be cancelled.
        runtime.shutdown_background();
        outcome
    });
    outcome.as_ref().err().filter(|_| is_json).into_iter().for_each(headless::output::json_failure);
    let status = outcome.unwrap_or_else(Failure::report);
    log::flush();
    status
}
