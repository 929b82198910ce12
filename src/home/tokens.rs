//! Access tokens, which decide what a client may do on a runner.

use std::{fmt, fs, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Home, SafeName, private_file, with_path};
use crate::{protocol::Role, text};

pub const TOKEN_VARIABLE: &str = "REINS_TOKEN";
/// Holds the bearer token of an MCP server that is given as a URL.
pub const MCP_TOKEN_VARIABLE: &str = "REINS_MCP_TOKEN";
pub const PASSWORD_VARIABLE: &str = "REINS_BROKER_PASSWORD";

/// A secret token. It has no `Display`, and `Debug` hides it, so that it is not logged by accident.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    /// Returns `None` if `text` is blank. An error names `origin`, the text's file or variable.
    pub fn read(text: &str, origin: &str) -> io::Result<Option<Self>> {
        let text = text.trim();
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause = "a token has only ASCII letters, digits and punctuation";
            return Err(io::Error::other(format!("{origin} is not a token: {cause}")));
        }
        Ok((!text.is_empty()).then(|| Self(text.into())))
    }

    pub fn from_environment() -> io::Result<Option<Self>> {
        Self::from_variable(TOKEN_VARIABLE)
    }

    pub fn from_variable(name: &str) -> io::Result<Option<Self>> {
        Self::read(&std::env::var_os(name).unwrap_or_default().to_string_lossy(), name)
    }

    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Token(..)")
    }
}

/// Where a token or a password is kept. It is read at each dial, so a missing token affects only its own runner.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    Variable(String),
    File(PathBuf),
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

    /// A password can have any character, so only the end of its line is taken off.
    pub fn read_password(&self) -> io::Result<String> {
        let text = match self {
            Self::Variable(name) => std::env::var(name).unwrap_or_default(),
            Self::File(path) => text::read_small_file(path)?,
        };
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }

    /// Tells the user how to supply the token.
    pub fn advice(&self) -> String {
        let printed = "what `reins token NAME` prints on the runner's machine, with --issue for a token of your own";
        match self {
            Self::Variable(name) => format!("set {name} to {printed}"),
            Self::File(path) => format!("put in {} {printed}", path.display()),
        }
    }
}

impl fmt::Display for TokenSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => name.fmt(out),
            Self::File(path) => path.display().fmt(out),
        }
    }
}

impl Home {
    /// Reads the token for `role` from this runner's folder, and creates it on first use.
    pub fn stored_token(&self, name: &SafeName, role: Role) -> io::Result<Token> {
        let folder = self.create_runner(name)?;
        let path = folder.join(match role {
            Role::Control => "control.token",
            Role::Stop | Role::Watch => "watch.token",
        });
        if !path.exists() {
            let file = private_file(&folder, Token::random().reveal())?;
            file.as_file().sync_all().map_err(with_path(&path))?;
            // If two runners start at once, the first file written stays, and both read that one.
            match file.persist_noclobber(&path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(with_path(&path)(lost.error));
                }
                _ => {}
            }
        }
        let origin = path.display().to_string();
        Token::read(&fs::read_to_string(&path).map_err(with_path(&path))?, &origin)?.ok_or_else(
            || io::Error::other(format!("{origin} is empty: delete it for a new token")),
        )
    }
}
