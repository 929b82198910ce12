//! The error that a command returns, and the exit status that goes with it.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use color_eyre::Report;
use itertools::Itertools;

use crate::text::clean;

pub const EXIT_STATUS_HELP: &str = "Exit status: 0 done, 1 refused or the mission did not end ok, \
                                    2 usage, 3 a runner could not be reached.";

/// Why a command failed. Each message should give the cause, and what the user can do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub enum Failure {
    Refused(String),
    Usage(String),
    Unreachable(String),
}

/// Prints a remark on standard error, so that it stays out of the output that scripts read.
pub fn note(text: &str) {
    // `eprintln!` would panic if the terminal has been closed.
    let _ = writeln!(io::stderr(), "reins: {}", clean(text));
}

impl Failure {
    pub fn usage(error: Report) -> Self {
        Self::Usage(format!("{error:#}"))
    }

    pub fn unreachable(error: Report) -> Self {
        Self::Unreachable(format!("{error:#}"))
    }

    pub fn refused(error: Report) -> Self {
        Self::Refused(format!("{error:#}"))
    }

    /// Fails with every message, and with the highest exit status, if any outcome is a failure.
    pub fn join(outcomes: impl IntoIterator<Item = Result<(), Self>>) -> Result<(), Self> {
        let failures = Vec::from_iter(outcomes.into_iter().filter_map(Result::err));
        let message = failures.iter().join("\n");
        Err(match failures.iter().max_by_key(|failure| failure.status()) {
            None => return Ok(()),
            Some(Self::Refused(_)) => Self::Refused(message),
            Some(Self::Usage(_)) => Self::Usage(message),
            Some(Self::Unreachable(_)) => Self::Unreachable(message),
        })
    }

    fn status(&self) -> u8 {
        match self {
            Self::Refused(_) => 1,
            Self::Usage(_) => 2,
            Self::Unreachable(_) => 3,
        }
    }

    pub fn report(self) -> ExitCode {
        let status = self.status();
        tracing::error!(status, "exiting: {self}");
        self.to_string().lines().for_each(note);
        ExitCode::from(status)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}
