//! Tells which robot server a command starts, from its words and from the files that they name.

use std::path::{Path, PathBuf};

use super::{Setup, entry::parse_url, files::FileFormat};
use crate::text::read_small_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Server {
    AgenticRos,
    RosMcp,
    Other,
}

const ROBOT_WORDS: [&str; 7] = ["robot", "robotics", "ros", "ros1", "ros2", "rosbridge", "dimos"];
const DIMOS_PORT: u16 = 9990;
/// The word after one of these is the folder or the package that the server comes from.
const SOURCE_WORDS: [&str; 5] = ["cd", "--directory", "--project", "--from", "--spec"];
const SCRIPT_ENDINGS: [&str; 5] = [".js", ".mjs", ".cjs", ".ts", ".py"];

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric())
}

pub fn mentions_robots(text: &str) -> bool {
    by_name(text).is_some()
}

/// The server that a name suggests. Only whole words count, so `routeros-mcp` suggests none.
pub fn by_name(name: &str) -> Option<Server> {
    let name = name.to_ascii_lowercase();
    if name.contains("agenticros") {
        Some(Server::AgenticRos)
    } else if parts(&name).zip(parts(&name).skip(1)).any(|pair| pair == ("ros", "mcp")) {
        Some(Server::RosMcp)
    } else {
        parts(&name).any(|part| ROBOT_WORDS.contains(&part)).then_some(Server::Other)
    }
}

/// The server that `words` start, if they are run in `folder`.
pub fn by_command(words: &[String], folder: &Path, setup: &Setup) -> Option<Server> {
    let (mut folder, mut found, mut before) = (folder.to_owned(), Vec::new(), "");
    for word in words {
        let (flag, word) = match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => (flag, value),
            _ => (before, word.as_str()),
        };
        before = word;
        let path = folder.join(setup.expand(word));
        if SOURCE_WORDS.contains(&flag) {
            found.push(by_name(last_part(word)).or_else(|| by_manifest(&path)));
            folder = if matches!(flag, "cd" | "--directory") { path } else { folder };
        } else if let Some(url) = parse_url(word) {
            found.push((url.port_u16() == Some(DIMOS_PORT)).then_some(Server::Other));
            found.extend([url.host().and_then(by_name), by_name(url.path())]);
        } else if SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending)) {
            found.push(by_script(&path));
        // A folder that is only an argument, as a file server's is, says nothing of the server.
        } else if !(word.contains('/') && path.is_dir()) {
            found.push(by_name(if word.starts_with('@') { word } else { last_part(word) }));
        }
    }
    found.into_iter().flatten().min()
}

fn last_part(word: &str) -> &str {
    word.trim_end_matches('/').rsplit('/').next().unwrap_or(word)
}

fn by_script(script: &Path) -> Option<Server> {
    let real: PathBuf = script.canonicalize().unwrap_or_else(|_| script.into());
    let packaged = real.ancestors().skip(1).take(3).find_map(by_manifest);
    // Any folder may be called `robot` or `ros`, so only a known server's name counts in the path.
    let named = by_name(&script.to_string_lossy()).filter(|server| *server != Server::Other);
    packaged.or(named).or_else(|| by_name(script.file_name()?.to_str()?))
}

/// The known server whose package is in `folder`, whatever that folder is called.
fn by_manifest(folder: &Path) -> Option<Server> {
    let manifests = [
        ("package.json", FileFormat::Json, "/name"),
        ("pyproject.toml", FileFormat::Toml, "/project/name"),
    ];
    manifests.into_iter().find_map(|(file, format, pointer)| {
        let path = Some(folder.join(file)).filter(|path| path.is_file())?;
        let manifest = format.parse(&read_small_file(&path).ok()?).ok()?;
        by_name(manifest.pointer(pointer)?.as_str()?).filter(|server| *server != Server::Other)
    })
}
