//! The folders for reins's state and configuration, and the discovery of local runners.

mod directory;
pub mod last_state;
mod operators;
mod tokens;

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

pub use directory::{Claim, Listing, SafeName};
pub use operators::OperatorToken;
use tempfile::NamedTempFile;
pub use tokens::{MCP_TOKEN_VARIABLE, PASSWORD_VARIABLE, TOKEN_VARIABLE, Token, TokenSource};

pub const JOURNAL_FILE: &str = "journal.db";
pub const LEDGER_FILE: &str = "ledger.db";

#[derive(Clone, Debug)]
pub struct Home {
    state: PathBuf,
}

impl Home {
    /// The XDG variables are ignored on purpose. MCP clients pass few variables but `HOME` to their
    /// servers, so a runner and a console could disagree about the folder and not find each other.
    pub fn locate() -> io::Result<Self> {
        reins_folder(".local/state/reins").map(Self::at)
    }

    pub fn configuration_folder() -> io::Result<PathBuf> {
        reins_folder(".config/reins")
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { state: folder }
    }

    fn runners(&self) -> PathBuf {
        self.state.join("runners")
    }

    /// The folder of one runner's journal and tokens, whether or not it exists.
    pub fn runner(&self, name: &SafeName) -> PathBuf {
        self.runners().join(name.as_str())
    }

    /// The diagnostic log that a runner keeps, whether or not it exists.
    pub fn log_file(&self, name: &SafeName) -> PathBuf {
        self.runner(name).join("runner.log")
    }

    fn create_runner(&self, name: &SafeName) -> io::Result<PathBuf> {
        let folder = self.runner(name);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .map_err(with_path(&folder))?;
        Ok(folder)
    }
}

/// `REINS_HOME`, or if that is unset, `default` in the user's home folder.
fn reins_folder(default: &str) -> io::Result<PathBuf> {
    if let Some(folder) = std::env::var_os("REINS_HOME").filter(|folder| !folder.is_empty()) {
        return std::path::absolute(folder);
    }
    let user = std::env::home_dir()
        .ok_or_else(|| io::Error::other("there is no home folder: set HOME or REINS_HOME"))?;
    Ok(user.join(default))
}

/// Expands a leading `~` to the user's home folder, for a path that did not come through a shell.
pub fn expand_user(written: &str) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(user)) => user.join(rest),
        _ => written.into(),
    }
}

/// Writes a temporary file that only this user can read, for the caller to rename into place.
fn private_file(folder: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes()).map_err(with_path(folder))?;
    Ok(file)
}

/// Puts the path into an I/O error's message.
fn with_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
