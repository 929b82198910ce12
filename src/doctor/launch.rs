//! Works out how a command reaches its server: through which scripts, whether under
//! `reins attach`, and past what that keeps reins from the robot.

use std::{fs, path::Path};

use super::{
    Setup,
    entry::{is_on_this_machine, parse_url},
};
use crate::text::read_prefix;

const MAX_SCRIPT_BYTES: usize = 32 << 10;
const MAX_SCRIPT_COMMANDS: usize = 200;
const MAX_SCRIPT_DEPTH: usize = 2;

const CONTAINER_PROGRAMS: [&str; 5] = ["docker", "podman", "nerdctl", "docker-compose", "finch"];
const REMOTE_PROGRAMS: [&str; 5] = ["ssh", "autossh", "kubectl", "lxc", "incus"];
/// These drop `NODE_OPTIONS`, or are not Node.js.
const HOOKLESS_PROGRAMS: [&str; 6] = ["sudo", "doas", "su", "bun", "bunx", "deno"];
/// These pass MCP on to a URL.
const FORWARDERS: [&str; 3] = ["mcp-remote", "mcp-proxy", "supergateway"];

pub fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn find_program(words: &[String], programs: &[&'static str]) -> Option<&'static str> {
    let known = |word: &String| programs.iter().find(|it| **it == program_name(word)).copied();
    words.iter().find_map(known)
}

/// Every simple command that `words` run, with a shell's script or script file written out in place.
pub fn simple_commands(words: &[String], folder: &Path, setup: &Setup) -> Vec<Vec<String>> {
    expand(words, &|word| read_script(&folder.join(setup.expand(word))), MAX_SCRIPT_DEPTH)
}

fn expand(
    words: &[String],
    read: &dyn Fn(&str) -> Option<String>,
    depth: usize,
) -> Vec<Vec<String>> {
    let script_at = |at: usize| {
        let (word, before) = (&words[at], words[..at].last().map_or("--", String::as_str));
        let is_text =
            (before.starts_with('-') && !before.starts_with("--") && before.ends_with('c'))
                || find_program(&words[..at], &REMOTE_PROGRAMS).is_some();
        let is_program = matches!(program_name(before), "--" | "exec" | "sh" | "bash" | "zsh");
        match is_text && word.contains(char::is_whitespace) {
            true => Some((at, word.clone())),
            false if is_program && !is_reins(words, at) => Some((at, read(word)?)),
            false => None,
        }
    };
    let found = (0..words.len()).filter(|_| depth > 0).find_map(script_at);
    let Some((at, script)) = found else { return vec![words.to_vec()] };
    // A file's name may tell which server it starts, so the name stays.
    let before = if script == words[at] { &words[..at] } else { &words[..=at] };
    let inner = split_script(&script).into_iter().flat_map(|inner| expand(&inner, read, depth - 1));
    let whole = inner.map(|inner| [before, &inner, &words[at + 1..]].concat());
    Some(Vec::from_iter(whole))
        .filter(|all| !all.is_empty())
        .unwrap_or_else(|| vec![words.to_vec()])
}

fn read_script(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| fs::File::open(path))?.ok()?;
    let text = read_prefix(file, MAX_SCRIPT_BYTES).ok()?;
    let first = text.lines().next()?.trim_end();
    let is_shell = first.starts_with("#!") && first.split(' ').any(|word| word.ends_with("sh"));
    (is_shell || path.extension().is_some_and(|ending| ending == "sh")).then_some(text)
}

fn split_script(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    for line in script.replace("\\\n", " ").lines() {
        let loosely = || line.split_whitespace().map(String::from).collect();
        commands.push(Vec::new());
        for word in shlex::split(line).unwrap_or_else(loosely) {
            let is_operator = matches!(&*word, "&&" | "||" | ";" | "&");
            if let Some(command) = commands.last_mut().filter(|_| !is_operator) {
                command.push(word.trim_end_matches(';').to_owned());
            }
            if is_operator || word.ends_with(';') {
                commands.push(Vec::new());
            }
        }
    }
    commands.into_iter().filter(|command| !command.is_empty()).take(MAX_SCRIPT_COMMANDS).collect()
}

fn is_reins(words: &[String], at: usize) -> bool {
    let (name, next) = (program_name(&words[at]), words.get(at + 1).map_or("", String::as_str));
    (name.contains("reins") && next == "attach")
        || (name == "reins" && (at == 0 || next.starts_with("--log")))
}

/// A command that runs reins, cut into its parts.
pub struct Attached<'a> {
    /// What comes before reins, such as `ssh robot`.
    pub outer: &'a [String],
    pub reins: &'a str,
    /// `attach` and its flags.
    pub flags: &'a [String],
    pub server: &'a [String],
    pub has_separator: bool,
}

impl<'a> Attached<'a> {
    pub fn find(words: &'a [String], setup: &Setup) -> Option<Self> {
        let at = (0..words.len()).find(|&at| is_reins(words, at))?;
        let rest = &words[at + 1..];
        // If `--` was forgotten, the server starts at the first word that reins cannot take.
        let starts_server = |&end: &usize| {
            !rest[end].starts_with('-') && (setup.check_attach)(&rest[..end]).is_ok()
        };
        let separator = rest.iter().position(|word| word == "--");
        let forgotten = (1..separator.unwrap_or(rest.len())).find(starts_server);
        let end = forgotten.or(separator).unwrap_or(rest.len());
        let has_separator = separator == Some(end);
        let (flags, server) = (&rest[..end], &rest[end + usize::from(has_separator)..]);
        Some(Self { outer: &words[..at], reins: &words[at], flags, server, has_separator })
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|word| word.split('=').next() == Some(flag))
    }

    pub fn value(&self, flag: &str) -> Option<&'a str> {
        value_of(self.flags, flag)
    }

    /// Whether reins runs in a container or on another machine, whose files cannot be seen.
    pub fn is_elsewhere(&self) -> bool {
        find_program(self.outer, &[CONTAINER_PROGRAMS, REMOTE_PROGRAMS].concat()).is_some()
    }
}

/// The value of `flag`, written as `FLAG VALUE` or as `FLAG=VALUE`.
pub fn value_of<'a>(words: &'a [String], flag: &str) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(flag)? {
        "" => words.get(at + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// The URL of the server, if the command is one or only forwards to one.
fn forwarded_url(server: &[String]) -> Option<&String> {
    let forwards = |word: &String| FORWARDERS.iter().any(|name| word.contains(name));
    let urls = if server.iter().any(forwards) { server } else { server.get(..1)? };
    urls.iter().find(|word| word.starts_with("http://") || word.starts_with("https://"))
}

/// What keeps the hook, which travels in `NODE_OPTIONS`, out of the process that `server` starts.
pub fn hook_obstacle(server: &[String]) -> Option<String> {
    let programs = [&CONTAINER_PROGRAMS[..], &REMOTE_PROGRAMS, &HOOKLESS_PROGRAMS].concat();
    match find_program(server, &programs) {
        Some(program) => Some(format!("it runs under `{program}`")),
        None if forwarded_url(server).is_some() => Some("it is reached by a URL".into()),
        None => drops_node_options(server).then(|| "its command drops NODE_OPTIONS".into()),
    }
}

pub fn drops_node_options(words: &[String]) -> bool {
    let replaces = |word: &String| {
        word.strip_prefix("NODE_OPTIONS=").is_some_and(|value| !value.contains("NODE_OPTIONS"))
    };
    let clears = |pair: &[String]| {
        matches!(
            (program_name(&pair[0]), &*pair[1]),
            ("env", "-i" | "-" | "--ignore-environment") | ("-u" | "unset", "NODE_OPTIONS")
        )
    };
    words.iter().any(replaces) || words.windows(2).any(clears)
}

/// Whether a server can connect to the relay, which listens on this machine's loopback.
#[derive(PartialEq, Eq)]
pub enum RelayReach {
    Reaches,
    /// It runs in a container that was set up elsewhere, so its network is not known.
    Unknown,
    OwnNetwork,
    OtherMachine,
}

pub fn relay_reach(server: &[String]) -> RelayReach {
    let is_far = |url: &String| !parse_url(url).is_some_and(|url| is_on_this_machine(&url));
    let has = |wanted: &str| server.iter().any(|word| word.ends_with(wanted));
    let network = value_of(server, "--network").or(value_of(server, "--net"));
    if find_program(server, &REMOTE_PROGRAMS).is_some() || forwarded_url(server).is_some_and(is_far)
    {
        RelayReach::OtherMachine
    } else if find_program(server, &CONTAINER_PROGRAMS).is_none() || network == Some("host") {
        RelayReach::Reaches
    } else if has("compose") || !has("run") {
        RelayReach::Unknown
    } else {
        RelayReach::OwnNetwork
    }
}

/// The command of the running `reins attach --mcp-listen` that serves `url`. Only Linux lists it.
pub fn listener_at(url: &str, setup: &Setup) -> Option<Vec<String>> {
    let port = format!(":{}", parse_url(url).filter(is_on_this_machine)?.port_u16()?);
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let line = fs::read_to_string(process.path().join("cmdline")).ok()?;
        let words = Vec::from_iter(line.split_terminator('\0').map(String::from));
        let serves = value_of(&words, "--mcp-listen")?.ends_with(&port)
            && Attached::find(&words, setup)?.outer.is_empty();
        serves.then_some(words)
    })
}
