//! `reins demo`.

use std::process::ExitCode;

use super::{Failure, console, runners, scratch::Scratch};
use crate::{console::Settings, sources::sim::demo};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only watch: send no command, not even a stop
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    options: console::Options,
}

pub async fn run(Arguments { read_only, options }: Arguments) -> Result<ExitCode, Failure> {
    let mut config = runners::configuration()?;
    config.read_only |= read_only;
    let settings = Settings { tips: demo::TIPS, ..options.settings(&config)? };
    let mut scratch = Scratch::new()?;
    for (name, source) in demo::runners().map_err(Failure::refused)? {
        let profile = source.profile("sim");
        scratch.add(name, profile, |host, port, closed| source.serve(host, port, closed)).await?;
    }
    scratch.show(settings, &config, async {}).await.map(|()| ExitCode::SUCCESS)
}
