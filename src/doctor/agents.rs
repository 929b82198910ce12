//! Finds the agents' configuration files, and has each MCP server in them checked.

use std::path::PathBuf;

use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::Value;

use super::{
    Diagnosis, Note, Setup,
    entry::Entry,
    files::{
        self, FileFormat,
        FileFormat::{Json, Json5, Toml, Yaml},
    },
    recognize::{self, Server},
    servers,
};

#[derive(PartialEq, Eq, Hash)]
struct AgentConfig {
    agent: &'static str,
    path: PathBuf,
    format: FileFormat,
}

#[derive(Default)]
pub struct Survey {
    pub findings: Vec<Diagnosis>,
    /// The robot servers that the findings are about.
    pub servers: Vec<Server>,
    /// The name of every entry.
    pub names: IndexSet<String>,
}

fn agent_configs(setup: &Setup) -> IndexSet<AgentConfig> {
    let desktop = "Claude/claude_desktop_config.json";
    let macos_support = setup.home.join("Library/Application Support");
    let mut all = vec![
        ("Claude Code", setup.env_or_home("CLAUDE_CONFIG_DIR", "").join(".claude.json"), Json),
        // AgenticROS writes to the macOS path on Linux too.
        ("Claude Desktop", macos_support.join(desktop), Json),
        ("Claude Desktop", setup.env_or_home("XDG_CONFIG_HOME", ".config").join(desktop), Json),
        ("Codex", setup.env_or_home("CODEX_HOME", ".codex").join("config.toml"), Toml),
        ("Cursor", setup.home.join(".cursor/mcp.json"), Json),
        ("Hermes", setup.env_or_home("HERMES_HOME", ".hermes").join("config.yaml"), Yaml),
        ("Gemini", setup.env_or_home("GEMINI_CLI_HOME", "").join(".gemini/settings.json"), Json),
    ];
    all.extend(setup.openclaw_configs().into_iter().map(|path| ("OpenClaw", path, Json5)));
    for project in setup.projects() {
        all.extend([
            ("Claude Code", project.join(".mcp.json"), Json),
            ("Codex", project.join(".codex/config.toml"), Toml),
            ("Cursor", project.join(".cursor/mcp.json"), Json),
            ("Gemini", project.join(".gemini/settings.json"), Json),
        ]);
    }
    let config = |(agent, path, format): (_, PathBuf, _)| AgentConfig {
        agent,
        path: path.canonicalize().unwrap_or(path),
        format,
    };
    all.into_iter().map(config).collect()
}

pub fn examine(setup: &Setup) -> Survey {
    let mut survey = Survey::default();
    for config in agent_configs(setup) {
        match config.read() {
            Ok(root) => config.examine(&root, setup, &mut survey),
            Err(unchecked) => survey.findings.push(unchecked),
        }
    }
    survey
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl AgentConfig {
    fn read(&self) -> Result<Value, Diagnosis> {
        let text = files::read(self.agent, &self.path)?.unwrap_or_default();
        self.format.parse(&text).map_err(|cause| {
            let mut unchecked = files::unchecked(self.agent, &self.path, &cause.to_string());
            if !recognize::mentions_robots(&text) {
                unchecked.verdict = Note;
            }
            unchecked
        })
    }

    fn examine(&self, root: &Value, setup: &Setup, survey: &mut Survey) {
        let table: &[&str] = match self.format {
            Json => &["mcpServers"],
            Json5 => &["mcp", "servers"],
            Toml | Yaml => &["mcp_servers"],
        };
        let mut passed_over = Vec::new();
        let projects = fields(&root["projects"]).map(|(folder, _)| Some(folder.as_str()));
        for project in [None].into_iter().chain(projects) {
            let scope = project.into_iter().flat_map(|folder| ["projects", folder]);
            let keys = Vec::from_iter(scope.chain(table.iter().copied()));
            let start = project.map_or(setup.working.clone(), PathBuf::from);
            let project = project.map(|folder| format!(", project {folder}")).unwrap_or_default();
            for (name, fields) in fields(keys.iter().fold(root, |value, key| &value[key])) {
                let entry = Entry {
                    agent: self.agent,
                    file: &self.path,
                    format: self.format,
                    keys: keys.iter().copied().chain([&**name]).map(String::from).collect(),
                    fields,
                    label: format!("{}: `{name}` in {}{project}", self.agent, self.path.display()),
                    folder: start.join(setup.expand(fields["cwd"].as_str().unwrap_or_default())),
                };
                survey.names.insert(name.clone());
                match servers::examine(&entry, setup) {
                    Some((server, finding)) => {
                        survey.servers.push(server);
                        survey.findings.push(finding);
                    }
                    None if entry.is_disabled() => {}
                    None => passed_over.push(format!("`{name}`")),
                }
            }
        }
        if !passed_over.is_empty() {
            let (names, path) = (passed_over.iter().unique().join(", "), self.path.display());
            let summary =
                format!("{}: nothing suggests a robot behind {names} in {path}", self.agent);
            let advice = "If there is one, check that entry with `reins doctor --server NAME`.";
            survey.findings.push(Note.report(summary).advise(advice, &[]));
        }
    }
}
