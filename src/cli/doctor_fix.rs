//! `reins doctor --fix`: shows each change, asks, and makes it.

use std::io::{self, BufRead, Read, Write};

use super::{Failure, headless::output, note};
use crate::doctor::{Backups, Diagnosis};

const MAX_ANSWER_BYTES: u64 = 1_024;

pub struct Fixer {
    /// Makes every change without asking.
    pub yes: bool,
    /// Standard output is kept for the findings, so everything here goes to standard error.
    pub json: bool,
}

impl Fixer {
    /// Returns how many changes were made. A change that fails does not keep the others back.
    pub fn fix(&self, findings: &[Diagnosis]) -> Result<usize, Failure> {
        let (mut backups, mut made) = (Backups::new(), 0);
        for finding in findings {
            let Some(change) = &finding.change else { continue };
            let path = change.path.display();
            self.say(&finding.summary)?;
            let header = [format!("--- {path}"), format!("+++ {path}")];
            header.iter().chain(&change.diff).try_for_each(|line| self.say(line))?;
            change.caveat.iter().try_for_each(|caveat| self.say(caveat))?;
            if self.yes || ask()? {
                match change.make(&mut backups) {
                    Ok(()) => {
                        made += 1;
                        self.say(&format!("Changed. Now {}.", change.next))?;
                        if let Some(backup) = backups.get(&change.path) {
                            self.say(&format!("The file as it was is in {}", backup.display()))?;
                        }
                    }
                    Err(error) => note(&format!("cannot change {path}: {error:#}")),
                }
            }
            self.say("")?;
        }
        Ok(made)
    }

    fn say(&self, line: &str) -> Result<(), Failure> {
        if !self.json {
            output::line(line)?;
        } else if !line.is_empty() {
            note(line);
        }
        Ok(())
    }
}

fn ask() -> io::Result<bool> {
    write!(io::stderr(), "Make this change? [y/N] ")?;
    let mut answer = Vec::new();
    if io::stdin().lock().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut answer)? == 0 {
        writeln!(io::stderr())?;
        note("there was no answer, so it was left as it is; a script can give --yes");
    }
    Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
}
