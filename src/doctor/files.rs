//! Reads and parses agents' configuration files. Errors never quote them, as they hold secrets.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use color_eyre::eyre::{Result, eyre};
use itertools::Itertools;
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::{Diagnosis, Grade};
use crate::{
    outline::Outline,
    protocol::json::mend_surrogates,
    text::{line_at, read_prefix},
};

/// The largest file that is read. The limit is high, as Claude Code keeps its history in its file.
const MAX_MIB: u64 = 64;
pub const MAX_BYTES: u64 = MAX_MIB << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileFormat {
    /// With comments, which Gemini allows.
    Json,
    Json5,
    Toml,
    Yaml,
}

pub fn unchecked(agent: &str, path: &Path, cause: &str) -> Diagnosis {
    Grade::Fix.report(format!("{agent}: {} could not be checked: {cause}", path.display()))
}

/// Reads a file, or returns `None` if it does not exist.
pub fn read(agent: &str, path: &Path) -> Result<Option<String>, Diagnosis> {
    let text = fs::metadata(path).and_then(|metadata| match metadata.len() {
        _ if !metadata.is_file() => Err(io::Error::other("it is not a file")),
        length if length > MAX_BYTES => Err(io::Error::other(format!("it is over {MAX_MIB} MiB"))),
        _ => read_prefix(fs::File::open(path)?, MAX_BYTES as usize),
    });
    match text.map_err(|error| (error.kind(), error)) {
        Ok(text) => Ok(Some(text)),
        Err((io::ErrorKind::NotFound | io::ErrorKind::NotADirectory, _)) => Ok(None),
        Err((_, error)) => Err(unchecked(agent, path, &error.to_string())),
    }
}

/// The sorted paths of the files in `folder` whose names have this start and this end.
pub fn list_matching(folder: &Path, start: &str, end: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let fits = |name: &str| name.starts_with(start) && name.ends_with(end);
    let fitting = entries.filter(|entry| entry.file_name().to_str().is_some_and(fits));
    let mut paths: Vec<PathBuf> = fitting.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

impl FileFormat {
    /// Errors give only a line number, because the parser's message could quote a secret.
    pub fn parse(self, text: &str) -> Result<Value> {
        let (name, parsed) = match self {
            Self::Json | Self::Json5 => {
                let is_loose = self == Self::Json5;
                let options = ParseOptions {
                    allow_missing_commas: false,
                    allow_trailing_commas: is_loose,
                    allow_single_quoted_strings: is_loose,
                    allow_loose_object_property_names: is_loose,
                    ..ParseOptions::default()
                };
                // Claude Code leaves half a surrogate pair in its file when it shortens a
                // conversation in the middle of an emoji.
                let read = jsonc_parser::parse_to_serde_value(&mend_surrogates(text), &options);
                ("JSON", read.map_err(|error| Some(error.line_display() as u64)))
            }
            Self::Toml => {
                let placed =
                    |error: toml::de::Error| Some(line_at(text, error.span()?.start) as u64);
                ("TOML", toml::from_str(text).map_err(placed))
            }
            Self::Yaml => {
                let placed = |error: serde_saphyr::Error| Some(error.location()?.line());
                ("YAML", serde_saphyr::from_str(text).map_err(placed))
            }
        };
        parsed.map_err(|line| {
            let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
            eyre!("it is not valid {name}{place}; fix that and run this again")
        })
    }

    pub fn outline(self, text: &str) -> Option<Outline> {
        match self {
            Self::Json | Self::Json5 => Outline::of_json(&mend_surrogates(text)),
            Self::Toml => Outline::of_toml(text),
            Self::Yaml => Outline::of_yaml(text),
        }
    }

    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Json5)
    }

    pub fn key(self, name: &str) -> String {
        if self.is_json() { Value::from(name).to_string() } else { name.into() }
    }

    /// Writes a value on one line. JSON's quoting is also valid in TOML and YAML.
    pub fn value(self, value: &Value) -> String {
        match value {
            Value::Array(items) => {
                format!("[{}]", items.iter().map(|it| self.value(it)).join(", "))
            }
            Value::Object(fields) => {
                format!("{{{}}}", fields.iter().map(|(key, it)| self.field(key, it)).join(", "))
            }
            _ => value.to_string(),
        }
    }

    pub fn field(self, name: &str, value: &Value) -> String {
        let separator = if self == Self::Toml { " =" } else { ":" };
        format!("{}{separator} {}", self.key(name), self.value(value))
    }
}
