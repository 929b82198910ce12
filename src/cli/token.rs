//! `reins token`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use super::Failure;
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
    home.require_known(&name).map_err(Failure::refused)?;
    let role = if watch { Role::Watch } else { Role::Control };
    let token = match home.listing(&name) {
        Some(listing) => listing.token(role),
        None => home.stored_token(&name, role)?,
    };
    writeln!(io::stdout(), "{}", token.reveal())?;
    Ok(ExitCode::SUCCESS)
}
