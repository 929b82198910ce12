//! Connects a command or the console to its runners.

use std::path::PathBuf;

use super::Failure;
use crate::{
    config::Config,
    home::Home,
    link::{Address, AddressBook, Links, OutageKind, SyncDetail},
    tls,
};

#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct ConnectionFlags {
    /// Trust this PEM certificate for wss:// runners and mqtts:// brokers, instead of the system's certificates
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Read the password for a site's broker from this file [default: the variable REINS_BROKER_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Only watch, and never send a command, not even a stop
    #[arg(long)]
    read_only: bool,
}

pub fn configuration() -> Result<Config, Failure> {
    Config::load().map_err(Failure::usage)
}

/// Dials `addresses`, or every configured and local runner if there are none.
pub fn connect(
    addresses: Vec<Address>,
    access: &ConnectionFlags,
    config: &Config,
    detail: SyncDetail,
) -> Result<Links, Failure> {
    access.ca.as_deref().map(tls::certificates).transpose().map_err(Failure::usage)?;
    let address_book = AddressBook {
        ca: access.ca.clone(),
        password_file: access.password_file.clone(),
        read_only: access.read_only || config.read_only,
        detail,
        ..config.address_book(Home::locate()?)
    };
    Links::start(address_book, addresses).map_err(Failure::unreachable)
}

/// Like [`connect`], for a command that only reads events. It connects read-only, so that it does
/// not use up the connections that runners reserve for clients that can send stops.
pub fn watch(
    addresses: Vec<Address>,
    access: &ConnectionFlags,
    config: &Config,
) -> Result<Links, Failure> {
    let access = ConnectionFlags { read_only: true, ..access.clone() };
    connect(addresses, &access, config, SyncDetail::Whole)
}

/// If every runner is behind one ssh host, logs in to it first, so that ssh can ask for a password
/// before the console takes over the terminal. Otherwise one slow host must not delay the rest.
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
