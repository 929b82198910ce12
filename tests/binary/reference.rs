//! Completions and the man page.

use std::process::Command;

use crate::support::machine::{Finished, Machine};

#[test]
fn bash_completes_commands_and_flags() {
    let machine = Machine::new();
    let script = machine.write("reins.bash", machine.run(&["completions", "bash"]).stdout);
    let complete = |line: &str| {
        let ask = r#"source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _reins reins "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD-1]}"
            echo "${COMPREPLY[@]}""#;
        Finished::of(Command::new("bash").args(["-c", ask]).arg(&script).arg(line)).stdout
    };
    assert_eq!(complete("reins hal"), "halt\n");
    assert_eq!(complete("reins attach --max"), "--max-rounds\n");
}

#[test]
fn the_man_page_has_a_section_for_each_command_in_the_help() {
    let machine = Machine::new();
    let (help, page) = (machine.run(&["--help"]).stdout, machine.run(&["man"]).stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = Vec::from_iter(names.filter(|name| !["", "help"].contains(name)));
    assert!(names.contains(&"halt"), "{help}");
    for name in names {
        assert!(page.contains(&format!(".SS \"reins {name}\"")), "{name}");
    }
}
