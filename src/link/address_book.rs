//! The configured runners, and the tokens and certificates that a client needs to connect to them.

use std::{collections::BTreeMap, path::PathBuf};

use color_eyre::eyre::{Report, Result, eyre};

use super::{Address, SyncDetail};
use crate::home::{Home, PASSWORD_VARIABLE, SafeName, TokenSource};

#[derive(Clone, Debug)]
pub struct AddressBook {
    pub home: Home,
    pub configured: BTreeMap<SafeName, RunnerEntry>,
    /// The certificates to trust for a `wss://` runner or a broker whose own entry names none.
    pub ca: Option<PathBuf>,
    /// The file that holds the password for any site, in place of what its entry says.
    pub password_file: Option<PathBuf>,
    /// If set, no link may send a command.
    pub read_only: bool,
    /// The environment variables that hold tokens. Child processes must not inherit them.
    pub secret_variables: Vec<String>,
    pub detail: SyncDetail,
    /// The name under which runners list this client, if it is a console.
    pub operator: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunnerEntry {
    /// An [`Address::Named`] here always means a local runner, never another entry.
    pub address: Address,
    /// For a site, this is the password.
    pub token: TokenSource,
    pub ca: Option<PathBuf>,
    pub read_only: bool,
}

impl RunnerEntry {
    pub fn new(address: Address) -> Self {
        let token = match address {
            Address::Site(_) => TokenSource::Variable(PASSWORD_VARIABLE.into()),
            _ => TokenSource::default(),
        };
        Self { address, token, ca: None, read_only: false }
    }
}

impl AddressBook {
    /// Returns the name to show for `address`, and the entry that says how to dial it.
    pub fn look_up(&self, address: Address) -> Result<(String, RunnerEntry)> {
        let label = address.label();
        let entry = match &address {
            Address::Named(name) => match self.configured.get(name) {
                Some(entry) => entry.clone(),
                None => {
                    self.home.require_known(name).map_err(|cause| self.with_choices(cause))?;
                    RunnerEntry::new(address)
                }
            },
            _ => RunnerEntry::new(address),
        };
        Ok((label, entry))
    }

    fn with_choices(&self, cause: Report) -> Report {
        let configured: Vec<&str> = self.configured.keys().map(SafeName::as_str).collect();
        match configured.as_slice() {
            [] => cause,
            _ => eyre!("{cause}; these are configured: {}", configured.join(", ")),
        }
    }
}
