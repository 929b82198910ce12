//! `reins [RUNNER…]`.

use std::process::ExitCode;

use super::{Failure, runners};
use crate::{
    config::Config,
    console::{self, Settings},
    link::{Address, Links},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A name, ws://HOST:PORT, wss://HOST:PORT or ssh://[USER@]HOST[:PORT][/NAME]
    /// [default: every configured runner and every local one, also those that start later]
    #[arg(value_name = "RUNNER")]
    runners: Vec<Address>,
    #[command(flatten)]
    access: runners::Access,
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
        config: &Config,
        tips: &'static [&'static str],
    ) -> Result<ExitCode, Failure> {
        let settings =
            Settings { operator: config.operator(), bell: self.bell || config.console.bell, tips };
        console::run(links, settings).await?;
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn run(Arguments { runners, access, options }: Arguments) -> Result<ExitCode, Failure> {
    let config = runners::configuration()?;
    let links = runners::connect(runners, &access, &config)?;
    runners::log_in(&links).await?;
    options.open(links, &config, &[]).await
}
