//! The commands that read and control runners without a screen. None asks a question.

mod answer_line;
mod check;
pub(super) mod client;
mod confirm;
mod control;
pub(super) mod describe;
mod halt;
mod halt_all;
mod ls;
pub(super) mod output;
mod release;
mod run;
mod sent;
mod show;
mod tail;
mod target;
mod wait;

use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::Failure;
use crate::link::Address;

#[derive(Subcommand)]
pub enum Command {
    /// List runners, robots, objectives and recent missions
    Ls(ls::Arguments),
    /// Show a mission's steps, an objective's rounds, or a robot
    Show(show::Arguments),
    /// Print events as they happen
    Tail(tail::Arguments),
    /// Hold a mission before its next step or retry, or an objective before its next round
    Pause(control::Arguments),
    /// Let a paused mission, or a paused or blocked objective, go on
    Resume(control::ResumeArguments),
    /// End a mission or an objective; a step that cannot be interrupted finishes first
    Cancel(control::CancelArguments),
    /// Cancel robots' work, send the stop sequence, and refuse all work until `release`
    Halt(halt::HaltArguments),
    /// Let halted robots take work again; nothing is resumed
    Release(halt::Arguments),
    /// Lint a mission and start it
    Run(run::Arguments),
    /// Start an ended mission again, edited or from a later step
    Rerun(run::RerunArguments),
    /// Run a mission round after round until it succeeds
    Pursue(run::PursueArguments),
    /// Lint a mission, against a runner's capabilities and robots if there is one
    Check(check::Arguments),
}

pub async fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Ls(arguments) => ls::run(arguments).await,
        Command::Show(arguments) => show::run(arguments).await,
        Command::Tail(arguments) => tail::run(arguments).await,
        Command::Pause(arguments) => control::pause(arguments).await,
        Command::Resume(arguments) => control::resume(arguments).await,
        Command::Cancel(arguments) => control::cancel(arguments).await,
        Command::Halt(arguments) => halt::halt(arguments).await,
        Command::Release(arguments) => release::run(arguments).await,
        Command::Run(arguments) => run::run(arguments).await,
        Command::Rerun(arguments) => run::rerun(arguments).await,
        Command::Pursue(arguments) => run::pursue(arguments).await,
        Command::Check(arguments) => check::run(arguments).await,
    }
    .map(|()| ExitCode::SUCCESS)
}

#[derive(Args)]
pub(super) struct Common {
    /// A runner's name, or its ws://, wss:// or ssh:// address; repeat it for several [default: every known runner]
    #[arg(long = "runner", value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    access: super::runners::Access,
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
struct Commanding {
    /// Why; it goes into the journal, and every console shows it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

/// An id as it is typed or pasted. An empty one, as an unset variable gives, would match anything.
fn id(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|id| !id.is_empty()).map(String::from).ok_or("it is empty")
}
