//! Why a command did not do its job, and the exit status that says so.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use color_eyre::Report;

use crate::text::clean;

pub const EXIT_STATUS_HELP: &str = "Exit status: 0 done, 1 refused or the mission did not end ok, \
                                    2 usage, 3 a runner could not be reached.";

/// Each message names the cause and the next move.
#[derive(Debug)]
pub enum Failure {
    Refused(String),
    Usage(String),
    Unreachable(String),
}

/// A remark on standard error, apart from what a script reads.
pub fn note(text: &str) {
    // `eprintln!` would panic on a terminal that has gone away.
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

    pub fn into_cause(self) -> String {
        let (Self::Refused(cause) | Self::Usage(cause) | Self::Unreachable(cause)) = self;
        cause
    }

    pub fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::Refused(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::Unreachable(message) => (3, message),
        };
        tracing::error!(status, "exiting: {message}");
        message.lines().for_each(note);
        ExitCode::from(status)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}
