//! `reins demo`.

use std::process::ExitCode;

use super::{Failure, console, scratch::Scratch};
use crate::{control::source::Profile, sources::sim::demo};

pub async fn run(options: console::Options) -> Result<ExitCode, Failure> {
    let mut scratch = Scratch::new()?;
    for (name, source) in demo::runners().map_err(Failure::Refused)? {
        let serve = |host, port, closed| source.serve(host, port, closed);
        scratch.add(name, Profile::running("sim"), serve).await?;
    }
    scratch.show(options, demo::TIPS).await
}
