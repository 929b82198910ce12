//! `reins demo`.

use std::process::ExitCode;

use super::{Failure, console, runners, scratch::Scratch};
use crate::{console::Settings, sources::sim::demo};

pub async fn run(options: console::Options) -> Result<ExitCode, Failure> {
    let config = runners::configuration()?;
    let settings = Settings { tips: demo::TIPS, ..options.settings(&config)? };
    let mut scratch = Scratch::new()?;
    for (name, source) in demo::runners().map_err(Failure::Refused)? {
        let profile = source.profile("sim");
        scratch.add(name, profile, |host, port, closed| source.serve(host, port, closed)).await?;
    }
    scratch.show(settings, &config, async {}).await.map(|()| ExitCode::SUCCESS)
}
