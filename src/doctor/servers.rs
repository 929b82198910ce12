//! The agents that start AgenticROS as an MCP server.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use serde_json::Value;

use super::{
    Diagnosis, Places, Verdict,
    files::{self, Format},
    words,
};

/// How an entry of any other name is known to start AgenticROS.
const SERVER_PATHS: [&str; 3] =
    ["agenticros-claude-code", "agenticros-mcp", "@agenticros/claude-code"];

#[derive(PartialEq, Eq, Hash)]
struct Source {
    agent: &'static str,
    path: PathBuf,
    format: Format,
}

fn sources(places: &Places) -> IndexSet<Source> {
    let desktop = "Claude/claude_desktop_config.json";
    let mut all = vec![
        ("Claude Code", places.moved("CLAUDE_CONFIG_DIR", "").join(".claude.json"), Format::Json),
        // AgenticROS writes the first of these on Linux too.
        (
            "Claude Desktop",
            places.home.join("Library/Application Support").join(desktop),
            Format::Json,
        ),
        ("Claude Desktop", places.moved("XDG_CONFIG_HOME", ".config").join(desktop), Format::Json),
        ("Codex", places.moved("CODEX_HOME", ".codex").join("config.toml"), Format::Toml),
        ("Hermes", places.moved("HERMES_HOME", ".hermes").join("config.yaml"), Format::Yaml),
        ("Gemini", places.home.join(".gemini/settings.json"), Format::Json),
    ];
    for project in places.projects() {
        all.extend([
            ("Claude Code", project.join(".mcp.json"), Format::Json),
            ("Codex", project.join(".codex/config.toml"), Format::Toml),
            ("Gemini", project.join(".gemini/settings.json"), Format::Json),
        ]);
    }
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    all.into_iter()
        .map(|(agent, path, format)| Source { agent, path: real(path), format })
        .collect()
}

pub fn examine(places: &Places) -> Vec<Diagnosis> {
    let each = sources(places).into_iter().map(|source| source.examine(places));
    each.flat_map(|findings| findings.unwrap_or_else(|unchecked| vec![unchecked])).collect()
}

fn mentions_agenticros(text: &str) -> bool {
    text.to_ascii_lowercase().contains("agenticros")
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

impl Source {
    fn examine(&self, places: &Places) -> Result<Vec<Diagnosis>, Diagnosis> {
        let text = files::read(self.agent, &self.path)?;
        let Some(text) = text.filter(|text| mentions_agenticros(text)) else {
            return Ok(Vec::new());
        };
        let root = self.format.parse(&text);
        let root =
            root.map_err(|cause| files::unchecked(self.agent, &self.path, &cause.to_string()))?;
        let key = if self.format == Format::Json { "mcpServers" } else { "mcp_servers" };
        let projects =
            fields(&root["projects"]).map(|(folder, own)| (format!(", project {folder}"), own));
        let mut findings = Vec::new();
        for (scope, owner) in [(String::new(), &root)].into_iter().chain(projects) {
            findings.extend(fields(&owner[key]).filter_map(|(name, entry)| {
                let label = format!("{}: `{name}` in {}{scope}", self.agent, self.path.display());
                let command = command_of(entry);
                let is_server = |word: &String| SERVER_PATHS.iter().any(|path| word.contains(path));
                (mentions_agenticros(name) || command.iter().any(is_server))
                    .then(|| self.judge(&label, entry, &command, places))
            }));
        }
        Ok(findings)
    }

    fn judge(&self, label: &str, entry: &Value, command: &[String], places: &Places) -> Diagnosis {
        if entry["enabled"] == false {
            return Verdict::Note.that(format!("{label} is disabled"));
        }
        if command.is_empty() {
            let cause = "has no command, and reins can attach only to a server that it starts";
            return Verdict::Fix.that(format!("{label} {cause}"));
        }
        if let Some(reins) = words::reins_in(command) {
            return under_reins(label, &reins, places);
        }
        // A JSON string or list of strings reads the same in TOML and in YAML.
        let quoted = |word: &str| Value::from(word).to_string();
        let arguments = ["attach".into(), "--".into()].into_iter().chain(words::shown(command));
        let arguments = arguments.map(|word| quoted(&word)).collect::<Vec<_>>().join(", ");
        let reins = quoted(&places.reins);
        let lines = match self.format {
            Format::Json => [format!("\"command\": {reins},"), format!("\"args\": [{arguments}]")],
            Format::Toml => [format!("command = {reins}"), format!("args = [{arguments}]")],
            Format::Yaml => [format!("command: {reins}"), format!("args: [{arguments}]")],
        };
        let caveat = words::caveat(command);
        Verdict::Fix
            .that(format!("{label} is not under reins"))
            .then(format!("Change these two fields, and restart {}{caveat}:", self.agent), &lines)
    }
}

pub fn under_reins(label: &str, reins: &str, places: &Places) -> Diagnosis {
    match reins.starts_with('/') && !Path::new(reins).exists() {
        true => Verdict::Fix
            .that(format!("{label} names a reins that is not there"))
            .then("Change its path to:", std::slice::from_ref(&places.reins)),
        false => Verdict::Fine.that(format!("{label} is under reins")),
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
