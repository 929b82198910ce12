//! `reins completions`, `man` and `policy`: prints shell completions, the man page and a starter policy.

use std::io::{self, Write};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::{Cli, Failure};

pub fn completions(shell: Shell) -> Result<(), Failure> {
    // Generate into memory, because `generate` panics if a write fails, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "reins", &mut script);
    print(&script)
}

/// Prints a single man page with a section for each command.
pub fn man() -> Result<(), Failure> {
    let mut reins = Cli::command().disable_help_subcommand(true);
    reins.build();
    let (mut page, top) = (Vec::new(), Man::new(reins.clone()));
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_description_section(&mut page)?;
    top.render_options_section(&mut page)?;
    writeln!(page, ".SH COMMANDS")?;
    for command in reins.get_subcommands() {
        writeln!(page, ".SS \"reins {}\"\n{}", command.get_name(), section(command)?)?;
    }
    page.extend(include_bytes!("../../assets/man-footer.roff"));
    print(&page)
}

pub fn policy() -> Result<(), Failure> {
    print(include_bytes!("../../assets/policy.toml"))
}

fn section(command: &Command) -> io::Result<String> {
    let (mut roff, man) = (Vec::new(), Man::new(command.clone()));
    man.render_synopsis_section(&mut roff)?;
    man.render_description_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    let roff = String::from_utf8_lossy(&roff);
    let lines = roff.lines().map(|line| if line.starts_with(".SH") { ".PP" } else { line });
    Ok(Vec::from_iter(lines).join("\n"))
}

fn print(bytes: &[u8]) -> Result<(), Failure> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
