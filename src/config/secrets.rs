//! Removes the environment variables that hold tokens from reins's child processes.

use std::{fs::File, io::Read};

use super::FILE_NAME;
use crate::home::{Home, MCP_TOKEN_VARIABLE, PASSWORD_VARIABLE, TOKEN_VARIABLE};

/// The most bytes to search: twice the size of the largest valid configuration file in UTF-16.
const MAX_READ_BYTES: u64 = 4 << 20;

pub fn withhold_tokens(command: &mut tokio::process::Command) {
    for name in secret_variables() {
        command.env_remove(name);
    }
}

/// reins's own variables for secrets, and each variable that the configuration file names with `token_env`.
pub fn secret_variables() -> Vec<String> {
    let mut bytes = Vec::new();
    let file = Home::configuration_folder().and_then(|at| File::open(at.join(FILE_NAME)));
    // `Config::load` reports a file that cannot be read.
    drop(file.and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes)));
    named_in(&encoding_rs::UTF_8.decode(&bytes).0)
}

/// Searches the text and does not parse it, so that a mistake elsewhere in the file leaks no token.
pub(super) fn named_in(text: &str) -> Vec<String> {
    let names = text.split("token_env").skip(1).filter_map(|rest| {
        let value = rest.trim_start_matches(['"', '\'', ' ', '\t']).strip_prefix('=')?;
        value.split(|it: char| !it.is_alphanumeric() && it != '_').find(|word| !word.is_empty())
    });
    [TOKEN_VARIABLE, MCP_TOKEN_VARIABLE, PASSWORD_VARIABLE]
        .into_iter()
        .chain(names)
        .map(String::from)
        .collect()
}
