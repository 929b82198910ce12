//! The commands that read and control runners without the console. None of them prompts the user.

mod answer_line;
mod approvals;
mod check;
mod check_policy;
pub(super) mod client;
mod confirm;
mod control;
pub(super) mod describe;
mod halt;
mod halt_all;
mod ls;
pub(super) mod output;
mod release;
mod report;
mod run;
mod sent;
mod show;
mod site_halt;
mod tail;
mod target;
mod wait;

use clap::{Args, Subcommand};

use super::Failure;
use crate::link::Address;

#[derive(Subcommand)]
pub enum HeadlessCommand {
    /// List runners, robots, requests for approval, objectives and recent missions
    Ls(ls::Arguments),
    /// Show a mission's steps, an objective's rounds, a robot, or a request for approval
    Show(show::Arguments),
    /// Sum up a period for a handover: what is still open, what failed and why, and who did what
    Report(report::Arguments),
    /// Print events as they happen
    Tail(tail::Arguments),
    /// Pause a mission before its next step or retry, or an objective before its next round
    Pause(control::Arguments),
    /// Continue a paused mission, or a paused or blocked objective
    Resume(control::ResumeArguments),
    /// Cancel a mission or an objective. A step that cannot be interrupted finishes first
    Cancel(control::CancelArguments),
    /// Stop robots, cancel their work, and refuse new work for them until `release`
    Halt(halt::HaltArguments),
    /// Let halted robots accept work again. This does not resume anything, and takes off only your own lock
    Release(release::ReleaseArguments),
    /// Take your own lock off robots, and leave them halted
    Unlock(release::UnlockArguments),
    /// Let a dispatch that waits for approval go ahead, optionally with other inputs
    Approve(approvals::ApproveArguments),
    /// Refuse a dispatch that waits for approval. The agent is told your --reason, and may go on
    Deny(approvals::Arguments),
    /// Turn asking for approval on or off, on running runners
    Ask(approvals::AskArguments),
    /// Run only the next step of a paused mission
    Step(approvals::StepArguments),
    /// Cancel what an agent is doing, tell it your --reason, and let it go on
    Steer(approvals::SteerArguments),
    /// Check a mission for mistakes, and start it
    Run(run::Arguments),
    /// Run a finished mission again, optionally edited or from a later step
    Rerun(run::RerunArguments),
    /// Create an objective, which runs a mission round after round until it succeeds or its budget is spent
    Pursue(run::PursueArguments),
    /// Check a mission or a policy file for mistakes, against a runner's capabilities and robots if one is running
    Check(check::Arguments),
}

pub async fn run(command: HeadlessCommand) -> Result<(), Failure> {
    match command {
        HeadlessCommand::Ls(arguments) => ls::run(arguments).await,
        HeadlessCommand::Show(arguments) => show::run(arguments).await,
        HeadlessCommand::Report(arguments) => report::run(arguments).await,
        HeadlessCommand::Tail(arguments) => tail::run(arguments).await,
        HeadlessCommand::Pause(arguments) => control::pause(arguments).await,
        HeadlessCommand::Resume(arguments) => control::resume(arguments).await,
        HeadlessCommand::Cancel(arguments) => control::cancel(arguments).await,
        HeadlessCommand::Halt(arguments) => halt::halt(arguments).await,
        HeadlessCommand::Release(arguments) => release::run(arguments).await,
        HeadlessCommand::Unlock(arguments) => release::unlock(arguments).await,
        HeadlessCommand::Approve(arguments) => approvals::approve(arguments).await,
        HeadlessCommand::Deny(arguments) => approvals::deny(arguments).await,
        HeadlessCommand::Ask(arguments) => approvals::ask(arguments).await,
        HeadlessCommand::Step(arguments) => approvals::step(arguments).await,
        HeadlessCommand::Steer(arguments) => approvals::steer(arguments).await,
        HeadlessCommand::Run(arguments) => run::run(arguments).await,
        HeadlessCommand::Rerun(arguments) => run::rerun(arguments).await,
        HeadlessCommand::Pursue(arguments) => run::pursue(arguments).await,
        HeadlessCommand::Check(arguments) => check::run(arguments).await,
    }
}

#[derive(Args, Clone)]
pub(super) struct CommonFlags {
    /// Use this runner, given by name or by its ws://, wss:// or ssh:// address, or the runners of this mqtts:// site. Give the flag once for each runner [default: every known runner]
    #[arg(long = "runner", value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    access: super::runners::ConnectionFlags,
    /// Print JSON, for scripts
    #[arg(long)]
    pub json: bool,
}

/// The flags of every command that changes something on a runner.
#[derive(Args)]
struct CommandFlags {
    /// Say why you are doing this. The reason is saved in the journal and shown on every console
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    common: CommonFlags,
}

/// Trims an id. An empty id, as from an unset shell variable, is refused: it would match anything.
fn id(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|id| !id.is_empty()).map(String::from).ok_or("it is empty")
}
