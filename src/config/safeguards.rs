//! What the file forbids. Runners and stops go ahead when it has a mistake, so this is read from
//! each line that can be understood.

use std::{collections::BTreeMap, fs::File, io::Read};

use toml::{Table, Value};

use super::{Config, FILE_NAME};
use crate::{
    home::{Home, TOKEN_VARIABLE},
    link::{Address, RunnerEntry},
    protocol::limits,
};

/// Twice what a file may hold, in UTF-16.
const READ_BYTES: u64 = 4 << 20;
const SETTINGS: [&str; 4] = ["token_env", "read_only", "url", "operator"];

/// Keeps every token from a runner's child.
pub fn withhold_tokens(command: &mut tokio::process::Command) {
    for name in Config::safeguards().secret_variables() {
        command.env_remove(name);
    }
}

impl Config {
    /// Only which variables are secret, what is read-only, and who the operator is.
    pub fn safeguards() -> Self {
        let mut bytes = Vec::new();
        let file = Home::configuration_folder().and_then(|at| File::open(at.join(FILE_NAME)));
        // Clients report a file that cannot be read.
        drop(file.and_then(|file| file.take(READ_BYTES).read_to_end(&mut bytes)));
        Self::safeguards_in(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    /// No remote runner is kept: after a broken header, one's token could be taken for another's.
    pub(super) fn safeguards_in(text: String) -> Self {
        let parts = understood(&text);
        let read_only = parts.iter().any(is_read_only);
        let operator = parts.iter().find_map(|part| part.get("operator")?.as_str()).map(str::trim);
        let operator = operator.filter(|name| (1..=limits::ID_BYTES).contains(&name.len()));
        let written = || {
            let all = parts.iter().filter_map(|part| part.get("runners")?.as_table()).flatten();
            all.filter_map(|(name, runner)| Some((name.as_str(), runner.as_table()?)))
        };
        let urls: BTreeMap<_, _> = written()
            .filter_map(|(name, runner)| Some((name, runner.get("url")?.as_str()?)))
            .collect();
        let watched = written().filter(|(_, runner)| is_read_only(runner));
        let local = watched.filter_map(|(name, _)| {
            let address = urls.get(name).unwrap_or(&name).parse().ok();
            let address = address.filter(|address| matches!(address, Address::Named(_)))?;
            Some((name.parse().ok()?, RunnerEntry { read_only: true, ..RunnerEntry::new(address) }))
        });
        let (runners, operator) = (local.collect(), operator.map(String::from));
        Self { read_only, runners, operator, text, ..Self::default() }
    }

    /// The variables that may hold a token, which no child process is to inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        let (mut tables, mut names) = (understood(&self.text), vec![TOKEN_VARIABLE.into()]);
        while let Some(table) = tables.pop() {
            for (key, value) in table {
                match value {
                    Value::String(name) if key == "token_env" => names.push(name),
                    Value::Table(inner) => tables.push(inner),
                    _ => {}
                }
            }
        }
        names
    }
}

/// The whole file if it is TOML. Else each line that is, under its header: TOML's own recovery
/// gives up at a line with no `=`.
fn understood(text: &str) -> Vec<Table> {
    if let Ok(whole) = text.parse() {
        return vec![whole];
    }
    let mut header = String::new();
    let tables = text.split(['\n', '\r']).map(str::trim).filter_map(|line| {
        if line.starts_with('[') {
            let name = line.trim_start_matches('[').split([']', '#']).next().unwrap_or_default();
            let mended = format!("[{name}]");
            let is_usable = name.len() <= limits::ID_BYTES && mended.parse::<Table>().is_ok();
            header = if is_usable { mended } else { "[unknown]".into() };
        }
        let matters = SETTINGS.iter().any(|setting| line.contains(setting));
        matters.then(|| format!("{header}\n{}", line.trim_end_matches(',')).parse().ok())?
    });
    tables.collect()
}

fn is_read_only(table: &Table) -> bool {
    table.get("read_only") == Some(&Value::Boolean(true))
}
