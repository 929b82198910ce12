//! The checks of `reins doctor`, which find agents that reins does not supervise and say what to
//! edit. A finding may carry the [`Change`] that `--fix` makes.
//!
//! Agents' configuration files hold secrets. The checks print only an entry's name, and the parts
//! of its command that [`command_line::redacted`] keeps.

mod agents;
mod change;
mod command_line;
mod entry;
mod files;
mod launch;
pub mod link;
mod node;
mod openclaw;
mod recognize;
mod rewrite;
mod servers;
mod splice;

use std::path::{Path, PathBuf};

pub use Grade::{Fix, Note};
pub use change::{Backups, Change};
use recognize::Server;
use serde::Serialize;

use crate::sources::attach::probe::Loading;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Ok,
    Note,
    Fix,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub verdict: Grade,
    pub summary: String,
    /// The lines that tell the user what to do.
    pub remedy: Vec<String>,
    #[serde(skip)]
    pub change: Option<Box<Change>>,
}

impl Grade {
    pub fn report(self, summary: impl Into<String>) -> Diagnosis {
        Diagnosis { verdict: self, summary: summary.into(), remedy: Vec::new(), change: None }
    }
}

impl Diagnosis {
    /// Adds a sentence of advice, followed by indented lines for the user to copy.
    fn advise(mut self, sentence: impl Into<String>, lines: &[String]) -> Self {
        self.remedy.push(sentence.into());
        self.remedy.extend(lines.iter().map(|line| format!("  {line}")));
        self
    }

    /// Adds a sentence that the user should also read before agreeing to the change.
    fn caution(mut self, sentence: &str) -> Self {
        self.change.iter_mut().for_each(|change| change.caveat = Some(sentence.into()));
        self.advise(sentence, &[])
    }
}

pub struct Setup {
    pub home: PathBuf,
    pub working: PathBuf,
    /// The absolute path of this binary. Desktop apps and services may not have it on their `PATH`.
    pub reins: String,
    /// The names of entries that the user says are robots' servers.
    pub servers: Vec<String>,
    /// The flags that ros-mcp needs after `attach`.
    pub relay_flags: Vec<String>,
    /// The user gave those flags. Otherwise they are a guess.
    pub is_relay_given: bool,
    /// Says why reins would refuse these words, which are `attach` and its flags.
    pub check_attach: fn(&[String]) -> Result<(), String>,
}

impl Setup {
    /// Fills in the home folder, where a path starts with `~` or `$HOME`.
    fn expand(&self, path: &str) -> PathBuf {
        let below = |home: &&str| Path::new(path).strip_prefix(home).ok();
        let below = ["~", "$HOME", "${HOME}"].iter().find_map(below);
        below.map_or_else(|| path.into(), |below| self.home.join(below))
    }

    fn env_path(&self, variable: &str) -> Option<PathBuf> {
        let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
        Some(value.to_str().map_or_else(|| PathBuf::from(&value), |text| self.expand(text)))
    }

    /// The path in the environment variable, or if that is unset, `default` in the home folder.
    fn env_or_home(&self, variable: &str, default: &str) -> PathBuf {
        self.env_path(variable).unwrap_or_else(|| self.home.join(default))
    }

    /// Every place where OpenClaw may keep its configuration, since its service may have other
    /// variables than this shell. AgenticROS's own scripts use `OPENCLAW_CONFIG`.
    fn openclaw_configs(&self) -> Vec<PathBuf> {
        let home = self.env_or_home("OPENCLAW_HOME", "");
        let profiles = files::list_matching(&home, ".openclaw-", "");
        let folders =
            self.env_path("OPENCLAW_STATE_DIR").into_iter().chain([home.join(".openclaw")]);
        let named = ["OPENCLAW_CONFIG_PATH", "OPENCLAW_CONFIG"].map(|name| self.env_path(name));
        let usual = folders.chain(profiles).map(|folder| folder.join("openclaw.json"));
        named.into_iter().flatten().chain(usual).collect()
    }

    /// The working folder and its parents, up to the root of its Git repository if it is in one.
    fn projects(&self) -> impl Iterator<Item = &Path> {
        let root = self.working.ancestors().position(|folder| folder.join(".git").exists());
        self.working.ancestors().take(root.unwrap_or(0) + 1)
    }
}

/// Checks this machine's Node.js and the configuration of each agent.
pub async fn examine(setup: &Setup) -> Vec<Diagnosis> {
    let agents::Survey { mut findings, servers, names } = agents::examine(setup);
    let gateway = openclaw::examine(setup).await;
    if servers.is_empty() && gateway.is_empty() {
        let summary =
            "no agent's configuration has a robot's server, in the home folder or in this project";
        findings.push(Note.report(summary));
    }
    findings.extend(gateway);
    let unknown = setup.servers.iter().filter(|name| !names.contains(*name));
    findings
        .extend(unknown.map(|name| Fix.report(format!("no agent has a server named `{name}`"))));
    if setup.env_or_home("AGENTICROS_CONFIG_PATH", ".agenticros").exists() {
        let command = "reins attach --no-mcp -- agenticros-gemini \"MESSAGE\"".into();
        let summary = "AgenticROS's Gemini CLI is started by hand, so it has no entry to check";
        findings.push(Note.report(summary).advise("If you use it, start it as:", &[command]));
    }
    // Only AgenticROS needs the hook, so someone who uses another server need not mend Node.js.
    if servers.is_empty() || servers.contains(&Server::AgenticRos) {
        findings.insert(0, node::examine("node", Loading::Import).await);
    }
    findings
}
