//! `reins demo`.

use std::process::ExitCode;

use super::{Failure, console, scratch::Scratch};
use crate::sources::sim::demo;

pub async fn run(options: console::Options) -> Result<ExitCode, Failure> {
    let mut scratch = Scratch::new()?;
    for (name, source) in demo::runners().map_err(Failure::Refused)? {
        let profile = source.profile("sim");
        scratch.add(name, profile, |host, port, closed| source.serve(host, port, closed)).await?;
    }
    scratch.show(options, demo::TIPS).await
}
