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
    home::{Home, Name, expand_user},
    link::{Address, AddressBook, RunnerEntry, TokenSource},
    protocol::limits,
    text,
};

const FILE_NAME: &str = "config.toml";

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Where the file is, or would be. Themes and relative paths are looked for beside it.
    pub folder: PathBuf,
    operator: Option<String>,
    pub read_only: bool,
    pub runners: BTreeMap<Name, RunnerEntry>,
    /// The console knows the valid choices, and reports a wrong one through [`Config::mistake`].
    pub console: ConsoleSettings,
    text: String,
}

#[derive(Clone, Debug, Default)]
pub struct ConsoleSettings {
    pub theme: Option<Spanned<String>>,
    /// From an action's name to the keys that take the place of its usual ones.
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    operator: Option<Spanned<String>>,
    read_only: bool,
    theme: Option<Spanned<String>>,
    ascii: bool,
    bell: bool,
    low_bandwidth: bool,
    mouse: Option<bool>,
    keys: BTreeMap<Spanned<String>, Spanned<Keys>>,
    runners: BTreeMap<Spanned<String>, WrittenRunner>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
struct WrittenRunner {
    url: Spanned<String>,
    token_file: Option<Spanned<String>>,
    token_env: Option<Spanned<String>>,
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
    /// Having no file is no mistake.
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
        let written: Written = toml::from_str(&config.text)
            .map_err(|error| config.mistake(error.span().unwrap_or_default(), error.message()))?;
        let Written {
            operator,
            read_only,
            theme,
            ascii,
            bell,
            low_bandwidth,
            mouse,
            keys,
            runners,
        } = written;
        config.read_only = read_only;
        config.console = ConsoleSettings { theme, keys, ascii, bell, low_bandwidth, mouse };
        if let Some(operator) = operator {
            let name = operator.get_ref().trim();
            if name.is_empty() || name.len() > limits::ID_BYTES {
                let advice = format!("an operator's name is 1 to {} bytes long", limits::ID_BYTES);
                return Err(config.mistake(operator.span(), &advice));
            }
            config.operator = Some(name.into());
        }
        for (name, runner) in runners {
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
            read_only: self.read_only,
            secret_variables: secrets::secret_variables(),
            detail: Default::default(),
        }
    }

    /// `message` with the file and line of `span`.
    pub fn mistake(&self, span: Range<usize>, message: &str) -> Report {
        let line = text::line_at(&self.text, span.start);
        let hint =
            hints::hint(&self.text, line).map(|hint| format!("; {hint}")).unwrap_or_default();
        eyre!("{}:{line}: {}{hint}", self.folder.join(FILE_NAME).display(), message.trim())
    }

    /// Who commands are journalled as: the configured name, or else `user@machine`.
    pub fn operator(&self) -> String {
        self.operator.clone().unwrap_or_else(|| {
            let user = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
            let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
            format!("{}@{machine}", user.as_deref().unwrap_or("operator"))
        })
    }

    fn parsed<T: std::str::FromStr<Err = Report>>(&self, at: &Spanned<String>) -> Result<T> {
        at.get_ref().parse().map_err(|error| self.mistake(at.span(), &format!("{error:#}")))
    }

    fn entry(&self, written: WrittenRunner) -> Result<RunnerEntry> {
        let WrittenRunner { url, token_file, token_env, ca, read_only } = written;
        let address: Address = self.parsed(&url)?;
        let scheme = if let Address::Url(url) = &address { url.scheme_str() } else { None };
        let refuse = |at: &Spanned<String>, advice| Err(self.mistake(at.span(), advice));
        let token = match (&token_file, &token_env) {
            (None, None) => TokenSource::default(),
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
        if let Some(at) = ca.as_ref().filter(|_| scheme != Some("wss")) {
            return refuse(at, "only a wss:// runner takes a `ca`");
        }
        Ok(RunnerEntry { address, token, ca: ca.map(|ca| self.path(ca.get_ref())), read_only })
    }

    fn path(&self, written: &str) -> PathBuf {
        self.folder.join(expand_user(written))
    }
}

/// Upper case only, so that a token written here by mistake is never printed as a name.
fn is_variable(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
    !name.is_empty() && name.bytes().all(allowed)
}

#[cfg(test)]
mod tests;
