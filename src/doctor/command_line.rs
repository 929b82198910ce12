//! Decides which words of an agent's command line are safe to print.

use std::path::Path;

use super::entry::parse_url;

const KNOWN_WORDS: &str = "node npx env exec source cd && run tool gateway openclaw agenticros \
    agenticros-mcp @agenticros/claude-code 2>&1 reins attach uv uvx pipx python python3 sh bash zsh \
    ros-mcp ros-mcp@latest ros-mcp-server ros_mcp ros_mcp.main mcp-remote docker podman ssh stdio \
    host dds off";
/// A word after one of these is judged by its looks. After any other flag, it is hidden.
const FLAGS_WITHOUT_SECRETS: &str = "-y --yes --port --max-old-space-size -- -m -i --rm --from \
    --spec --directory --project --transport --network --net --ros --max-rounds --policy --ask --no-mcp";
/// The value of one of these is only a name.
const NAMING_FLAGS: &str = "--name --robots --directory --project";
const SCRIPT_ENDINGS: &str = ".js .mjs .cjs .py .sh .bash .log .toml";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Replaces each word that could be a secret with a placeholder. Secrets can look like anything, so
/// this keeps only words that it recognises from the usual commands.
pub fn redacted(command: &[String]) -> Vec<String> {
    let each = command.iter().enumerate().map(|(index, word)| match index {
        _ if is_harmless(command, index) => word.clone(),
        0 => "<your command>".into(),
        _ => format!("<your argument {index}>"),
    });
    each.collect()
}

/// The note to print with a [`redacted`] command. It is empty if nothing was hidden.
pub fn redaction_note(command: &[String]) -> &'static str {
    match redacted(command) == command {
        true => "",
        false => {
            " (copy each <your …> from the present command; it is not shown, as it may be a secret)"
        }
    }
}

fn is_harmless(command: &[String], index: usize) -> bool {
    let word = command[index].as_str();
    let Some(before) = index.checked_sub(1).map(|before| command[before].as_str()) else {
        return is_plain(word) || is_on_disk(word) || is_bare_url(word);
    };
    let is_shell =
        |word: &String| ["sh", "bash", "zsh"].iter().any(|it| Path::new(word).ends_with(it));
    let is_shell = command[..index].iter().rev().take(2).any(is_shell);
    let is_script_flag = |flag: &str| is_shell && matches!(flag, "-c" | "-lc");
    if is_script_flag(before) {
        // `shlex::split` drops comments unchecked, so a script that may have one is hidden.
        let script = shlex::split(word).filter(|_| !word.contains('#'));
        return script.is_some_and(|words| (0..words.len()).all(|at| is_harmless(&words, at)));
    }
    let is_number = |text: &str| text.parse::<u16>().is_ok();
    let is_value = before.starts_with('-') && !before.contains('=');
    if word == "--" || (is_among(NAMING_FLAGS, before) && word.split(',').all(is_plain)) {
        return true;
    }
    if is_value && !is_among(FLAGS_WITHOUT_SECRETS, before) {
        return false;
    }
    let path = word.trim_start_matches("2>").trim_start_matches('>');
    let is_flag =
        |name: &str| name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-');
    match word.split_once('=') {
        Some((flag, value)) => {
            is_among(FLAGS_WITHOUT_SECRETS, flag)
                && (is_number(value) || is_among(KNOWN_WORDS, value) || is_bare_url(value))
        }
        None if word.starts_with('-') => {
            word.len() == 2 || is_script_flag(word) || word.strip_prefix("--").is_some_and(is_flag)
        }
        None => {
            is_among(KNOWN_WORDS, word)
                || is_bare_url(word)
                || (is_value && is_number(word))
                || is_on_disk(path)
                || (is_plain(path)
                    && SCRIPT_ENDINGS.split(' ').any(|ending| path.ends_with(ending)))
        }
    }
}

/// Whether `word` looks like a name or a path, rather than a URL, an assignment or shell code.
fn is_plain(word: &str) -> bool {
    word.bytes().all(|byte| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-@~+%${}".contains(&byte)
    })
}

/// Whether `word` is a URL that has no room for a key: no user, no query, and only a usual path.
fn is_bare_url(word: &str) -> bool {
    !word.contains(['@', '?', '#'])
        && parse_url(word).is_some_and(|url| matches!(url.path(), "" | "/" | "/mcp" | "/mcp/"))
}

fn is_on_disk(word: &str) -> bool {
    word.starts_with('/') && Path::new(word).exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn the_usual_commands_are_shown_whole() {
        for line in [
            "sh -c 'node /opt/agenticros/dist/index.js 2>>/tmp/agenticros-mcp.log'",
            "bash -lc 'source /opt/ros/jazzy/setup.bash && exec node ~/mcp/index.js'",
            "npx -y @agenticros/claude-code",
            "uv --directory /opt/ros-mcp-server run server.py",
            "reins attach --ros ws://127.0.0.1:9090 --robots a,b -- uvx ros-mcp --transport=stdio",
            "http://localhost:9990/mcp",
            "node /Users/Jose\u{301}/index.js",
            "/usr/bin/node --max-old-space-size=4096 %h/openclaw/dist/index.js gateway --port 18789",
        ] {
            assert_eq!(redacted(&split(line)), split(line));
        }
    }

    #[test]
    fn a_secret_is_hidden_wherever_it_stands() {
        for line in [
            "node a.js --token hunter2",
            "node a.js --token /hunter2.js",
            "node a.js --token=hunter2",
            "node a.js -phunter2",
            "node a.js hunter2",
            "node a.js wss://robot:hunter2@example.com/a.js",
            "env KEY=hunter2 node a.js",
            "'KEY=hunter2 node a.js'",
            "sh -c 'KEY=hunter2 node a.js'",
            "sh -c 'export KEY=hunter2; node a.js'",
            "sh -c 'node a.js # hunter2'",
            "sh -c 'node a.js \"hunter2'",
            "node a.js -c hunter2",
            "https://example.com/hunter2/mcp",
            "https://example.com/mcp?key=hunter2",
            "reins attach --ros=ws://sam:hunter2@robot -- ros-mcp",
            "uvx --from git+https://hunter2@example.com/ros-mcp ros-mcp",
        ] {
            assert!(!redacted(&split(line)).concat().contains("hunter2"), "{line}");
        }
        assert_eq!(
            redacted(&split("node a.js --pin 1234")),
            split("node a.js --pin '<your argument 3>'")
        );
    }
}
