//! `reins token`: prints a local runner's access token.

use std::io::{self, Write};

use super::Failure;
use crate::{
    home::{Home, SafeName},
    protocol::rpc::Role,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The runner's name
    name: SafeName,
    /// Print the token that lets a client watch but not send commands
    #[arg(long)]
    watch: bool,
}

pub fn run(Arguments { name, watch }: Arguments) -> Result<(), Failure> {
    let home = Home::locate()?;
    home.require_known(&name).map_err(Failure::refused)?;
    let role = if watch { Role::Watch } else { Role::Control };
    let token = match home.listing(&name) {
        Some(listing) => listing.token(role),
        None => home.stored_token(&name, role)?,
    };
    Ok(writeln!(io::stdout(), "{}", token.reveal())?)
}
