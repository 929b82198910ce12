//! `reins doctor`: what is not under reins, and what to change. It changes nothing.
//!
//! The agents' files hold secrets. Nothing of them is shown but an entry's name, and what
//! [`words::shown`] lets through of its command.

mod files;
pub mod link;
mod node;
mod openclaw;
mod servers;
mod words;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::sources::attach::probe::Loading;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[serde(rename = "ok")]
    Fine,
    Note,
    Fix,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub verdict: Verdict,
    pub summary: String,
    /// What to do, a line each.
    pub remedy: Vec<String>,
}

impl Verdict {
    pub fn that(self, summary: impl Into<String>) -> Diagnosis {
        Diagnosis { verdict: self, summary: summary.into(), remedy: Vec::new() }
    }
}

impl Diagnosis {
    /// Adds a sentence, and under it the lines to copy.
    fn then(mut self, sentence: impl Into<String>, lines: &[String]) -> Self {
        self.remedy.push(sentence.into());
        self.remedy.extend(lines.iter().map(|line| format!("  {line}")));
        self
    }
}

pub struct Places {
    pub home: PathBuf,
    pub working: PathBuf,
    /// In full, as desktop apps and services have a `PATH` of their own.
    pub reins: String,
}

impl Places {
    /// The folder that `variable` names, or else `usual` in the home folder.
    fn moved(&self, variable: &str, usual: &str) -> PathBuf {
        let named = std::env::var_os(variable).filter(|value| !value.is_empty());
        named.map_or_else(|| self.home.join(usual), PathBuf::from)
    }

    /// The working folder, and those above it in the same repository.
    fn projects(&self) -> impl Iterator<Item = &Path> {
        let root = self.working.ancestors().position(|folder| folder.join(".git").exists());
        self.working.ancestors().take(root.unwrap_or(0) + 1)
    }
}

/// This machine's Node.js, and its agents.
pub async fn examine(places: &Places) -> Vec<Diagnosis> {
    let mut findings = servers::examine(places);
    findings.extend(openclaw::examine(places).await);
    if findings.is_empty() {
        findings.push(Verdict::Note.that(
            "no agent's configuration starts AgenticROS, in the home folder or in this project",
        ));
    }
    if places.moved("AGENTICROS_CONFIG_PATH", ".agenticros").exists() {
        let command = "reins attach --no-mcp -- agenticros-gemini \"MESSAGE\"".into();
        findings.push(
            Verdict::Note
                .that("AgenticROS's Gemini CLI is started by hand, so it has no entry to check")
                .then("If you use it, start it as:", &[command]),
        );
    }
    findings.insert(0, node::examine("node", Loading::Import).await);
    findings
}
