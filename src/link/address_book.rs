//! The configured runners, and the tokens and certificates that a client needs to connect to them.

use std::{collections::BTreeMap, io, path::PathBuf};

use color_eyre::eyre::{Report, Result, eyre};

use super::{Address, SyncDetail};
use crate::{
    home::{Home, SafeName, TOKEN_VARIABLE, Token},
    text,
};

#[derive(Clone, Debug)]
pub struct AddressBook {
    pub home: Home,
    pub configured: BTreeMap<SafeName, RunnerEntry>,
    /// The certificates to trust for a `wss://` runner whose own entry names none.
    pub ca: Option<PathBuf>,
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
    pub token: TokenSource,
    pub ca: Option<PathBuf>,
    pub read_only: bool,
}

/// Where a token is kept. It is read at each dial, so a missing token affects only its own runner.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    Variable(String),
    File(PathBuf),
}

impl RunnerEntry {
    pub fn new(address: Address) -> Self {
        Self { address, token: TokenSource::default(), ca: None, read_only: false }
    }
}

impl Default for TokenSource {
    fn default() -> Self {
        Self::Variable(TOKEN_VARIABLE.into())
    }
}

impl TokenSource {
    pub fn read(&self) -> io::Result<Option<Token>> {
        match self {
            Self::Variable(name) => Token::from_variable(name),
            Self::File(path) => {
                Token::read(&text::read_small_file(path)?, &path.display().to_string())
            }
        }
    }

    /// Tells the user how to supply the token.
    pub fn advice(&self) -> String {
        let printed = "what `reins token NAME` prints on the runner's machine";
        match self {
            Self::Variable(name) => format!("set {name} to {printed}"),
            Self::File(path) => format!("put in {} {printed}", path.display()),
        }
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
