//! The checks of `reins doctor`, which find agents that reins does not supervise and say what to
//! edit. They change nothing themselves.
//!
//! Agents' configuration files hold secrets. The checks print only an entry's name, and the parts
//! of its command that [`command_line::redacted`] keeps.

mod command_line;
mod files;
pub mod link;
mod node;
mod openclaw;
mod servers;

use std::path::{Path, PathBuf};

pub use Grade::{Fix, Note};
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
}

impl Grade {
    pub fn report(self, summary: impl Into<String>) -> Diagnosis {
        Diagnosis { verdict: self, summary: summary.into(), remedy: Vec::new() }
    }
}

impl Diagnosis {
    /// Adds a sentence of advice, followed by indented lines for the user to copy.
    fn advise(mut self, sentence: impl Into<String>, lines: &[String]) -> Self {
        self.remedy.push(sentence.into());
        self.remedy.extend(lines.iter().map(|line| format!("  {line}")));
        self
    }
}

pub struct Paths {
    pub home: PathBuf,
    pub working: PathBuf,
    /// The absolute path of this binary. Desktop apps and services may not have it on their `PATH`.
    pub reins: String,
}

impl Paths {
    /// The path in the environment variable, or if that is unset, `default` in the home folder.
    fn env_or_home(&self, variable: &str, default: &str) -> PathBuf {
        let named = std::env::var_os(variable).filter(|value| !value.is_empty());
        named.map_or_else(|| self.home.join(default), PathBuf::from)
    }

    /// The working folder and its parents, up to the root of its Git repository if it is in one.
    fn projects(&self) -> impl Iterator<Item = &Path> {
        let root = self.working.ancestors().position(|folder| folder.join(".git").exists());
        self.working.ancestors().take(root.unwrap_or(0) + 1)
    }
}

/// Checks this machine's Node.js and the configuration of each agent.
pub async fn examine(paths: &Paths) -> Vec<Diagnosis> {
    let mut findings = servers::examine(paths);
    findings.extend(openclaw::examine(paths).await);
    if findings.is_empty() {
        let summary =
            "no agent's configuration starts AgenticROS, in the home folder or in this project";
        findings.push(Note.report(summary));
    }
    if paths.env_or_home("AGENTICROS_CONFIG_PATH", ".agenticros").exists() {
        let command = "reins attach --no-mcp -- agenticros-gemini \"MESSAGE\"".into();
        let summary = "AgenticROS's Gemini CLI is started by hand, so it has no entry to check";
        findings.push(Note.report(summary).advise("If you use it, start it as:", &[command]));
    }
    findings.insert(0, node::examine("node", Loading::Import).await);
    findings
}
