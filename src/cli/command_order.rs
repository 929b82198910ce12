//! Lets flags come before the command: `reins --ca dock.pem halt amr`.

use std::ffi::OsString;

/// Moves the command to the front of `words` if only flags come before it. Otherwise clap would
/// parse the command as a runner's name.
pub fn command_first(cli: &clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let commands = || cli.get_subcommands().chain([cli]);
    let takes_value = |long: &str| {
        let mut flags = commands().flat_map(clap::Command::get_arguments);
        flags.any(|flag| flag.get_long() == Some(long) && flag.get_action().takes_values())
    };
    let mut place = 1;
    while let Some(word) = words.get(place).and_then(|word| word.to_str()) {
        match word.strip_prefix("--").filter(|long| !long.is_empty()) {
            Some(long) => place += 1 + usize::from(takes_value(long)),
            None if cli.find_subcommand(word).is_some() => {
                words[1..=place].rotate_right(1);
                break;
            }
            None => break,
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn only_a_command_that_follows_flags_moves() {
        for (typed, meant) in [
            ("--ascii demo", "demo --ascii"),
            ("--ca a.pem --read-only halt amr", "halt --ca a.pem --read-only amr"),
            ("--runner=dock --json ls", "ls --runner=dock --json"),
            ("--runner run halt --all", "halt --runner run --all"),
            ("attach -- node ls", "attach -- node ls"),
            ("--theme demo", "--theme demo"),
            ("--bell dock halt", "--bell dock halt"),
            ("-- demo", "-- demo"),
            ("--ca", "--ca"),
        ] {
            let words = |line: &str| {
                Vec::from_iter(["reins"].into_iter().chain(line.split(' ')).map(OsString::from))
            };
            assert_eq!(command_first(&crate::cli::Cli::command(), words(typed)), words(meant));
        }
    }
}
