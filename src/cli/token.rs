//! `reins token`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use super::{Failure, runners};
use crate::{
    home::{Home, Name},
    protocol::rpc::Role,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The runner's name
    name: Name,
    /// Print the token that can watch but not command
    #[arg(long)]
    watch: bool,
}

pub fn run(Arguments { name, watch }: Arguments) -> Result<ExitCode, Failure> {
    let home = Home::locate()?;
    runners::require_known(&home, &name).map_err(Failure::Refused)?;
    let token = match (home.listing(&name), watch) {
        (Some(listing), false) => listing.control_token,
        (Some(listing), true) => listing.watch_token,
        (None, _) => home.kept_token(&name, if watch { Role::Watch } else { Role::Control })?,
    };
    writeln!(io::stdout(), "{}", token.reveal())?;
    Ok(ExitCode::SUCCESS)
}
