//! What the file forbids. Runners and stops go ahead when it has a mistake, so this is read from
//! as much of it as can be understood.

use toml::de::{DeTable, DeValue};

use super::{Config, FILE_NAME};
use crate::{
    home::{Home, TOKEN_VARIABLE},
    link::{Address, Entry},
    text,
};

/// Keeps every token from a runner's child.
pub fn withhold_tokens(command: &mut tokio::process::Command) {
    for name in Config::safeguards().secret_variables() {
        command.env_remove(name);
    }
}

impl Config {
    /// Only which variables are secret, and what is read-only. No remote runner is kept: after a
    /// broken header, one runner's token could be taken for another's.
    pub fn safeguards() -> Self {
        let file = Home::configuration_folder().map(|folder| folder.join(FILE_NAME));
        let text = file.and_then(|file| text::read_small_file(&file)).unwrap_or_default();
        let written = understood(&text);
        let read_only = is_read_only(&written);
        let watched = runners(&written).filter(|(_, runner)| is_read_only(runner));
        let local = watched.filter_map(|(name, runner)| {
            let address = field(runner, "url")?.as_str()?.parse().ok();
            let address = address.filter(|address| matches!(address, Address::Named(_)))?;
            Some((name.parse().ok()?, Entry { read_only: true, ..Entry::new(address) }))
        });
        let runners = local.collect();
        drop(written);
        Self { read_only, runners, text, ..Self::default() }
    }

    /// The variables that may hold a token, which no child process is to inherit.
    pub fn secret_variables(&self) -> Vec<String> {
        let written = understood(&self.text);
        let named =
            runners(&written).filter_map(|(_, runner)| field(runner, "token_env")?.as_str());
        named.chain([TOKEN_VARIABLE]).map(String::from).collect()
    }
}

fn understood(text: &str) -> DeTable<'_> {
    let (written, _mistakes) = DeTable::parse_recoverable(text);
    written.into_inner()
}

fn field<'a>(table: &'a DeTable<'a>, name: &str) -> Option<&'a DeValue<'a>> {
    table.get(name).map(|value| value.get_ref())
}

fn is_read_only(table: &DeTable) -> bool {
    field(table, "read_only").and_then(DeValue::as_bool) == Some(true)
}

fn runners<'a>(written: &'a DeTable<'a>) -> impl Iterator<Item = (&'a str, &'a DeTable<'a>)> {
    let all = field(written, "runners").and_then(DeValue::as_table).into_iter().flatten();
    all.filter_map(|(name, runner)| Some((&**name.get_ref(), runner.get_ref().as_table()?)))
}
