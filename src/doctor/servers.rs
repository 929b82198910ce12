//! Checks the agents that start AgenticROS as an MCP server, such as Claude Code and Codex.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Diagnosis, Fix, Grade, Note, Paths,
    command_line::{redacted, redaction_note, reins_in},
    files::{self, FileFormat},
};

use FileFormat::{Json, Toml, Yaml};

/// An entry starts AgenticROS if its command contains one of these, whatever the entry is called.
const SERVER_PATHS: [&str; 3] =
    ["agenticros-claude-code", "agenticros-mcp", "@agenticros/claude-code"];

#[derive(PartialEq, Eq, Hash)]
struct AgentConfig {
    agent: &'static str,
    path: PathBuf,
    format: FileFormat,
}

fn agent_configs(paths: &Paths) -> IndexSet<AgentConfig> {
    let desktop = "Claude/claude_desktop_config.json";
    let macos_support = paths.home.join("Library/Application Support");
    let mut all = vec![
        ("Claude Code", paths.env_or_home("CLAUDE_CONFIG_DIR", "").join(".claude.json"), Json),
        // AgenticROS writes to the macOS path on Linux too.
        ("Claude Desktop", macos_support.join(desktop), Json),
        ("Claude Desktop", paths.env_or_home("XDG_CONFIG_HOME", ".config").join(desktop), Json),
        ("Codex", paths.env_or_home("CODEX_HOME", ".codex").join("config.toml"), Toml),
        ("Hermes", paths.env_or_home("HERMES_HOME", ".hermes").join("config.yaml"), Yaml),
        ("Gemini", paths.home.join(".gemini/settings.json"), Json),
    ];
    for project in paths.projects() {
        all.extend([
            ("Claude Code", project.join(".mcp.json"), Json),
            ("Codex", project.join(".codex/config.toml"), Toml),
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

pub fn examine(paths: &Paths) -> Vec<Diagnosis> {
    let each = agent_configs(paths).into_iter().map(|config| config.examine(paths));
    each.flat_map(|findings| findings.unwrap_or_else(|unchecked| vec![unchecked])).collect()
}

fn mentions_agenticros(text: &str) -> bool {
    text.to_ascii_lowercase().contains("agenticros")
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl AgentConfig {
    fn examine(&self, paths: &Paths) -> Result<Vec<Diagnosis>, Diagnosis> {
        let text = files::read(self.agent, &self.path)?;
        let Some(text) = text.filter(|text| mentions_agenticros(text)) else {
            return Ok(Vec::new());
        };
        let root = self.format.parse(&text);
        let root =
            root.map_err(|cause| files::unchecked(self.agent, &self.path, &cause.to_string()))?;
        let key = if self.format == Json { "mcpServers" } else { "mcp_servers" };
        let projects =
            fields(&root["projects"]).map(|(folder, own)| (format!(", project {folder}"), own));
        let mut findings = Vec::new();
        for (scope, owner) in [(String::new(), &root)].into_iter().chain(projects) {
            findings.extend(fields(&owner[key]).filter_map(|(name, entry)| {
                let label = format!("{}: `{name}` in {}{scope}", self.agent, self.path.display());
                let command = command_of(entry);
                let is_server = |word: &String| SERVER_PATHS.iter().any(|path| word.contains(path));
                (mentions_agenticros(name) || command.iter().any(is_server))
                    .then(|| self.diagnose(&label, entry, &command, paths))
            }));
        }
        Ok(findings)
    }

    fn diagnose(&self, label: &str, entry: &Value, command: &[String], paths: &Paths) -> Diagnosis {
        if entry["enabled"] == false {
            return Note.report(format!("{label} is disabled"));
        }
        if command.is_empty() {
            let cause = "has no command, and reins can attach only to a server that it starts";
            return Fix.report(format!("{label} {cause}"));
        }
        if let Some(reins) = reins_in(command) {
            return under_reins(label, &reins, paths);
        }
        // JSON's quoting is also valid in TOML and YAML, so it serves all three formats.
        let quoted = |word: &str| Value::from(word).to_string();
        let arguments = ["attach".into(), "--".into()].into_iter().chain(redacted(command));
        let arguments = arguments.map(|word| quoted(&word)).collect::<Vec<_>>().join(", ");
        let reins = quoted(&paths.reins);
        let lines = match self.format {
            Json => [format!("\"command\": {reins},"), format!("\"args\": [{arguments}]")],
            Toml => [format!("command = {reins}"), format!("args = [{arguments}]")],
            Yaml => [format!("command: {reins}"), format!("args: [{arguments}]")],
        };
        let caveat = redaction_note(command);
        Fix.report(format!("{label} is not under reins"))
            .advise(format!("Change these two fields, and restart {}{caveat}:", self.agent), &lines)
    }
}

pub fn under_reins(label: &str, reins: &str, paths: &Paths) -> Diagnosis {
    match reins.starts_with('/') && !Path::new(reins).exists() {
        true => Fix
            .report(format!("{label} names a reins that is not there"))
            .advise("Change its path to:", std::slice::from_ref(&paths.reins)),
        false => Grade::Ok.report(format!("{label} is under reins")),
    }
}

fn command_of(entry: &Value) -> Vec<String> {
    let Some(program) = entry["command"].as_str() else { return Vec::new() };
    let arguments = match &entry["args"] {
        Value::Array(arguments) => arguments.as_slice(),
        Value::Null => &[],
        lone => std::slice::from_ref(lone),
    };
    let text = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
    [program.into()].into_iter().chain(arguments.iter().map(text)).collect()
}
