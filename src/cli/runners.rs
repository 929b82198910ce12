//! Which runners a command talks to, and how.

use std::path::PathBuf;

use super::Failure;
use crate::{
    config::Config,
    home::Home,
    link::{Address, AddressBook, Links, OutageKind, SyncDetail},
    tls,
};

#[derive(clap::Args, Default)]
#[group(skip)]
pub struct Access {
    /// Trust this PEM certificate for wss://, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Only watch: send no command, not even a stop
    #[arg(long)]
    read_only: bool,
}

pub fn configuration() -> Result<Config, Failure> {
    Config::load().map_err(Failure::usage)
}

/// Dials `addresses`, or every configured and local runner if there are none.
pub fn connect(
    addresses: Vec<Address>,
    access: &Access,
    config: &Config,
    detail: SyncDetail,
) -> Result<Links, Failure> {
    access.ca.as_deref().map(tls::certificates).transpose().map_err(Failure::usage)?;
    let address_book = AddressBook {
        ca: access.ca.clone(),
        read_only: access.read_only || config.read_only,
        detail,
        ..config.address_book(Home::locate()?)
    };
    Links::start(address_book, addresses).map_err(Failure::unreachable)
}

/// The same for a command that only takes events, and so leaves the room for stops to others.
pub fn watch(addresses: Vec<Address>, access: &Access, config: &Config) -> Result<Links, Failure> {
    connect(
        addresses,
        &Access { ca: access.ca.clone(), read_only: true },
        config,
        SyncDetail::Whole,
    )
}

/// Lets ssh ask for a password before the console takes the terminal. With other runners to show,
/// nothing waits for one machine.
pub async fn log_in(links: &Links) -> Result<(), Failure> {
    let Some(machine) = links.sole_machine() else { return Ok(()) };
    super::note(&format!("logging in to {}", machine.login()));
    match machine.log_in().await {
        Err(outage) if outage.kind == OutageKind::Rejected => {
            Err(Failure::Unreachable(outage.message))
        }
        // The console shows why a machine is out of reach, and keeps trying.
        _ => Ok(()),
    }
}
