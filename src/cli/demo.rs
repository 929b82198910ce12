//! `reins demo`: opens the console on temporary runners with simulated robots.

use super::{Failure, console, runners, temporary::TemporaryRunners};
use crate::{console::Settings, sources::sim::demo};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only watch, and never send a command, not even a stop
    #[arg(long)]
    read_only: bool,
    #[command(flatten)]
    options: console::ConsoleFlags,
}

pub async fn run(Arguments { read_only, options }: Arguments) -> Result<(), Failure> {
    let mut config = runners::configuration()?;
    config.read_only |= read_only;
    let settings = Settings { tips: demo::TIPS, ..options.settings(&config)? };
    let mut temporary = TemporaryRunners::new()?;
    for demo::DemoRunner { name, source, policy } in demo::runners().map_err(Failure::refused)? {
        let profile = source.profile("sim");
        temporary
            .add(name, profile, policy, |host, port, closed| source.serve(host, port, closed))
            .await?;
    }
    temporary.show(settings, &config, async {}).await
}
