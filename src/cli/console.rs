//! `reins [RUNNER…]`.

use std::process::ExitCode;

use super::{Failure, runners};
use crate::{
    console::{self, Settings},
    link::Address,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A name or ws://HOST:PORT [default: every local runner, also those that start later]
    #[arg(value_name = "RUNNER")]
    runners: Vec<Address>,
    /// Ring the terminal's bell when something new needs attention
    #[arg(long)]
    bell: bool,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode, Failure> {
    let links = runners::connect(arguments.runners)?;
    console::run(links, Settings { operator: runners::operator(), bell: arguments.bell }).await?;
    Ok(ExitCode::SUCCESS)
}
