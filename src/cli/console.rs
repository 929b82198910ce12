//! `reins [RUNNER…]`.

use std::process::ExitCode;

use super::{Failure, runners};
use crate::{
    console::{self, Settings},
    link::{Address, Links},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A name or ws://HOST:PORT [default: every local runner, also those that start later]
    #[arg(value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    options: Options,
}

/// The flags of every command that opens the console.
#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Ring the terminal's bell when something new needs attention
    #[arg(long)]
    bell: bool,
}

impl Options {
    pub async fn open(
        self,
        links: Links,
        tips: &'static [&'static str],
    ) -> Result<ExitCode, Failure> {
        let settings = Settings { operator: runners::operator(), bell: self.bell, tips };
        console::run(links, settings).await?;
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn run(Arguments { runners, options }: Arguments) -> Result<ExitCode, Failure> {
    options.open(runners::connect(runners)?, &[]).await
}
