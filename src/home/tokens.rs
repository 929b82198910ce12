//! Access tokens, which decide whether a client may control a runner or only watch it.

use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{Home, SafeName, private_file, with_path};
use crate::protocol::rpc::Role;

pub const TOKEN_VARIABLE: &str = "REINS_TOKEN";
/// Holds the bearer token of an MCP server that is given as a URL.
pub const MCP_TOKEN_VARIABLE: &str = "REINS_MCP_TOKEN";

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

impl Home {
    /// Reads the token for `role` from this runner's folder, and creates it on first use.
    pub fn stored_token(&self, name: &SafeName, role: Role) -> io::Result<Token> {
        let folder = self.create_runner(name)?;
        let path = folder.join(match role {
            Role::Control => "control.token",
            Role::Watch => "watch.token",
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
