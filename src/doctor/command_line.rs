//! Inspects an agent's command line: whether it runs reins, and which words are safe to print.

use std::path::Path;

const KNOWN_WORDS: [&str; 14] = [
    "node",
    "npx",
    "env",
    "exec",
    "source",
    "cd",
    "&&",
    "run",
    "gateway",
    "openclaw",
    "agenticros",
    "agenticros-mcp",
    "@agenticros/claude-code",
    "2>&1",
];
const FLAGS_WITHOUT_SECRETS: [&str; 5] = ["-y", "--yes", "--port", "--max-old-space-size", "--"];
const SCRIPT_ENDINGS: [&str; 6] = [".js", ".mjs", ".cjs", ".sh", ".bash", ".log"];

/// The path of reins, if the command runs `reins attach`, directly or in a `sh -c` script.
pub fn reins_in(command: &[String]) -> Option<String> {
    let direct = |words: &[String]| {
        let is_reins =
            |word: &str| word.rsplit('/').next().is_some_and(|name| name.contains("reins"));
        let pair = words.windows(2).find(|pair| is_reins(&pair[0]) && pair[1] == "attach")?;
        Some(pair[0].clone())
    };
    direct(command).or_else(|| command.iter().find_map(|word| direct(&shlex::split(word)?)))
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
        return is_plain(word) || is_on_disk(word);
    };
    let is_shell = ["sh", "bash", "zsh"].iter().any(|name| Path::new(&command[0]).ends_with(name));
    let is_script_flag = |flag: &str| is_shell && matches!(flag, "-c" | "-lc");
    if is_script_flag(before) {
        // `shlex::split` drops comments unchecked, so a script that may have one is hidden.
        let script = shlex::split(word).filter(|_| !word.contains('#'));
        return script.is_some_and(|words| (0..words.len()).all(|at| is_harmless(&words, at)));
    }
    let is_number = |text: &str| text.parse::<u16>().is_ok();
    let is_value = before.starts_with('-') && !before.contains('=');
    if is_value && !FLAGS_WITHOUT_SECRETS.contains(&before) {
        return false;
    }
    let path = word.trim_start_matches("2>").trim_start_matches('>');
    let is_flag =
        |name: &str| name.chars().all(|letter| letter.is_ascii_lowercase() || letter == '-');
    match word.split_once('=') {
        Some((flag, value)) => FLAGS_WITHOUT_SECRETS.contains(&flag) && is_number(value),
        None if word.starts_with('-') => {
            word.len() == 2 || is_script_flag(word) || word.strip_prefix("--").is_some_and(is_flag)
        }
        None => {
            KNOWN_WORDS.contains(&word)
                || (is_value && is_number(word))
                || is_on_disk(path)
                || (is_plain(path) && SCRIPT_ENDINGS.iter().any(|ending| path.ends_with(ending)))
        }
    }
}

/// Whether `word` looks like a name or a path, rather than a URL, an assignment or shell code.
fn is_plain(word: &str) -> bool {
    word.bytes().all(|byte| {
        !byte.is_ascii() || byte.is_ascii_alphanumeric() || b"/._-@~+%${}".contains(&byte)
    })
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
        ] {
            assert!(!redacted(&split(line)).concat().contains("hunter2"), "{line}");
        }
        assert_eq!(
            redacted(&split("node a.js --pin 1234")),
            split("node a.js --pin '<your argument 3>'")
        );
    }

    #[test]
    fn reins_is_found_inside_a_script() {
        let found = |line| reins_in(&split(line));
        assert_eq!(found("sh -c '/bin/reins attach -- node a.js'").as_deref(), Some("/bin/reins"));
        assert_eq!(found("reins-arm64 attach -- node a.js").as_deref(), Some("reins-arm64"));
        assert_eq!(found("node /home/reins/attach/a.js"), None);
    }
}
