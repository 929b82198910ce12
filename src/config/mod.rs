//! The user's configuration: one TOML file, for the console and the commands.
//!
//! A file with any mistake is ignored as a whole. Stops then go to the local runners with the default
//! settings, and everything else that reads the file is refused.

mod hints;
mod secrets;

use std::{collections::BTreeMap, io, ops::Range, path::PathBuf};

use color_eyre::eyre::{Report, Result, eyre};
pub use secrets::withhold_tokens;
use serde::Deserialize;
use toml::Spanned;

use crate::{
    home::{Home, SafeName, expand_user},
    link::{Address, AddressBook, RunnerEntry, TokenSource},
    protocol::limits,
    text,
};

const FILE_NAME: &str = "config.toml";

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The folder of the configuration file. Themes and relative paths are looked up in it.
    pub folder: PathBuf,
    operator: Option<String>,
    pub read_only: bool,
    pub runners: BTreeMap<SafeName, RunnerEntry>,
    /// Not validated here: the console checks these, and reports errors through
    /// [`Config::error_at`].
    pub console: ConsoleSettings,
    text: String,
}

#[derive(Clone, Debug, Default)]
pub struct ConsoleSettings {
    pub theme: Option<Spanned<String>>,
    /// For each action's name, the keys that replace its default ones.
    pub keys: BTreeMap<Spanned<String>, Spanned<Keys>>,
    pub ascii: bool,
    pub bell: bool,
    pub low_bandwidth: bool,
    pub mouse: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "write a key such as \"ctrl-x\", or a list of keys")]
pub enum Keys {
    One(String),
    Many(Vec<String>),
}

/// The file as it is parsed, before validation.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RawConfig {
    operator: Option<Spanned<String>>,
    read_only: bool,
    theme: Option<Spanned<String>>,
    ascii: bool,
    bell: bool,
    low_bandwidth: bool,
    mouse: Option<bool>,
    keys: BTreeMap<Spanned<String>, Spanned<Keys>>,
    runners: BTreeMap<Spanned<String>, RawRunner>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
struct RawRunner {
    url: Spanned<String>,
    token_file: Option<Spanned<String>>,
    token_env: Option<Spanned<String>>,
    password_file: Option<Spanned<String>>,
    ca: Option<Spanned<String>>,
    #[serde(default)]
    read_only: bool,
}

impl Keys {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Many(keys) => keys,
        }
    }
}

impl Config {
    /// Reads the configuration file. If there is none, returns the defaults.
    pub fn load() -> Result<Self> {
        let folder = Home::configuration_folder()?;
        match text::read_small_file(&folder.join(FILE_NAME)) {
            Ok(text) => Self::parse(folder, text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { folder, ..Self::default() })
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn parse(folder: PathBuf, text: String) -> Result<Self> {
        let mut config = Self { folder, text, ..Self::default() };
        let raw: RawConfig = toml::from_str(&config.text)
            .map_err(|error| config.error_at(error.span().unwrap_or_default(), error.message()))?;
        let RawConfig { theme, keys, ascii, bell, low_bandwidth, mouse, .. } = raw;
        config.console = ConsoleSettings { theme, keys, ascii, bell, low_bandwidth, mouse };
        config.read_only = raw.read_only;
        if let Some(operator) = raw.operator {
            let name = operator.get_ref().trim();
            if name.is_empty() || name.len() > limits::ID_BYTES {
                let advice = format!("an operator's name is 1 to {} bytes long", limits::ID_BYTES);
                return Err(config.error_at(operator.span(), &advice));
            }
            config.operator = Some(name.into());
        }
        for (name, runner) in raw.runners {
            let entry = config.entry(runner)?;
            config.runners.insert(config.parsed(&name)?, entry);
        }
        Ok(config)
    }

    pub fn address_book(&self, home: Home) -> AddressBook {
        AddressBook {
            home,
            configured: self.runners.clone(),
            ca: None,
            password_file: None,
            read_only: self.read_only,
            secret_variables: secrets::secret_variables(),
            detail: Default::default(),
            operator: self.operator(),
        }
    }

    /// An error that gives `message` with the file's path and the line on which `span` starts.
    pub fn error_at(&self, span: Range<usize>, message: &str) -> Report {
        let line = text::line_at(&self.text, span.start);
        let hint =
            hints::hint(&self.text, line).map(|hint| format!("; {hint}")).unwrap_or_default();
        eyre!("{}:{line}: {}{hint}", self.folder.join(FILE_NAME).display(), message.trim())
    }

    /// The name that commands are recorded under: the configured one, or else `user@machine`.
    pub fn operator(&self) -> String {
        self.operator.clone().unwrap_or_else(|| {
            let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
            let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
            format!("{}@{machine}", user.as_deref().unwrap_or("operator"))
        })
    }

    fn parsed<T: std::str::FromStr<Err = Report>>(&self, at: &Spanned<String>) -> Result<T> {
        at.get_ref().parse().map_err(|error| self.error_at(at.span(), &format!("{error:#}")))
    }

    fn entry(&self, raw: RawRunner) -> Result<RunnerEntry> {
        let RawRunner { url, token_file, token_env, password_file, ca, read_only } = raw;
        let address: Address = self.parsed(&url)?;
        let scheme = if let Address::Url(url) = &address { url.scheme_str() } else { None };
        let refuse = |at: &Spanned<String>, advice| Err(self.error_at(at.span(), advice));
        let token = match (&token_file, &token_env) {
            (None, None) => RunnerEntry::new(address.clone()).token,
            (Some(at), _) | (_, Some(at)) if scheme.is_none() => {
                return refuse(at, "only a ws:// or wss:// runner takes a token");
            }
            (Some(_), Some(at)) => return refuse(at, "give `token_file` or `token_env`, not both"),
            (Some(file), None) => TokenSource::File(self.path(file.get_ref())),
            (None, Some(name)) if is_variable(name.get_ref()) => {
                TokenSource::Variable(name.get_ref().clone())
            }
            (None, Some(at)) => {
                return refuse(at, "`token_env` is the name of a variable, such as \"YARD_TOKEN\"");
            }
        };
        let site = if let Address::Site(url) = &address { Some(url) } else { None };
        let token = match &password_file {
            Some(at) if site.is_none() => return refuse(at, "only a site takes a `password_file`"),
            Some(file) => TokenSource::File(self.path(file.get_ref())),
            None => token,
        };
        let is_tls = scheme == Some("wss") || site.is_some_and(|url| url.is_tls);
        if let Some(at) = ca.as_ref().filter(|_| !is_tls) {
            return refuse(at, "only a wss:// runner or an mqtts:// site takes a `ca`");
        }
        Ok(RunnerEntry { address, token, ca: ca.map(|ca| self.path(ca.get_ref())), read_only })
    }

    fn path(&self, raw: &str) -> PathBuf {
        self.folder.join(expand_user(raw))
    }
}

/// Accepts only upper case, so that a token pasted here by mistake is rejected rather than printed
/// later as a variable's name.
fn is_variable(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    !name.is_empty() && name.bytes().all(allowed)
}

#[cfg(test)]
mod tests;
