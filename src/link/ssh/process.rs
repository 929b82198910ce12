//! The user's own `ssh`: how it is started, and what its failures mean.

use std::{
    io::{self, Write},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessSession};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
    task::JoinHandle,
};

use crate::{
    link::{
        Outage,
        OutageKind::{Rejected, Unreachable},
        address::Login,
    },
    text::clean,
};

/// A command over ssh gets no login shell, so the folders that installers use are seldom on its
/// `PATH`. `sh -c` makes the line mean the same to every user's shell.
const REMOTE_COMMAND: &str = "sh -c 'PATH=\"$PATH:$HOME/.cargo/bin:$HOME/.local/bin:\
                              /usr/local/bin:/opt/homebrew/bin\"; exec reins proxy'";
/// They switch off what a host's configuration may ask for a person's sessions.
const OPTIONS: [&str; 6] = [
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    // Ending a master would end the user's other sessions too.
    "ControlMaster=no",
    "ConnectTimeout=15",
    // With less, a rejected login would pass for a bad link, and be tried until the server bans us.
    "LogLevel=INFO",
];
const COMMAND_NOT_FOUND: i32 = 127;
const SSH_ITSELF_FAILED: i32 = 255;
const LAST_LINES: usize = 4;
const LINE_BYTES: u64 = 1 << 10;
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// It may ask for a password, or about a new host key, on the terminal. What else it says is
    /// shown there too until it is hushed: a server's banner can ask for a visit to a web page.
    Asking,
    Silent,
    /// Silent, and past the user's `ControlMaster`, whose connection may be the one that died.
    Unshared,
}

/// Dropping it ends `ssh`.
pub struct Ssh {
    child: Box<dyn ChildWrapper>,
    last_words: JoinHandle<Vec<String>>,
    is_aloud: Arc<AtomicBool>,
}

impl Ssh {
    pub fn start(
        login: &Login,
        manner: Manner,
        secret_variables: &[String],
    ) -> Result<(Self, ChildStdout, ChildStdin), Outage> {
        let mut command = CommandWrap::with_new("ssh", |command| {
            command.args(["-T", "-a", "-x", "-C"]);
            command.args(OPTIONS.into_iter().flat_map(|option| ["-o", option]));
            command.args(["-o", "BatchMode=yes"].iter().filter(|_| manner != Manner::Asking));
            command.args(["-S", "none"].iter().filter(|_| manner == Manner::Unshared));
            command.args(login.user.iter().flat_map(|user| ["-l", user]));
            command.args(login.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
            command.args(["--", &login.host, REMOTE_COMMAND]);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            for name in secret_variables {
                command.env_remove(name);
            }
        });
        if manner != Manner::Asking {
            // BatchMode does not reach the ssh of a jump host. With no terminal, nothing can prompt.
            command.wrap(ProcessSession);
        }
        let started = command.spawn().and_then(|mut child| {
            let pipes = child.stdout().take().zip(child.stdin().take()).zip(child.stderr().take());
            let ((output, input), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            let is_aloud = Arc::new(AtomicBool::new(manner == Manner::Asking));
            let last_words = tokio::spawn(last_words(errors, is_aloud.clone()));
            Ok((Self { child, last_words, is_aloud }, output, input))
        });
        started.map_err(|error| {
            Rejected.because(format!("cannot run ssh: {error}; install OpenSSH's client"))
        })
    }

    /// The login is over, and the terminal is the console's.
    pub fn hush(&self) {
        self.is_aloud.store(false, Ordering::Relaxed);
    }

    /// Why the proxy did not answer.
    pub async fn explain(mut self, login: &Login) -> Outage {
        let status = tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await;
        let status = status.ok().and_then(|status| status.ok()?.code());
        drop(self.child.start_kill());
        let words = tokio::time::timeout(EXIT_TIMEOUT, &mut self.last_words).await;
        explain(login, status, &words.ok().and_then(Result::ok).unwrap_or_default())
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        drop(self.child.start_kill());
        self.last_words.abort();
    }
}

async fn last_words(errors: ChildStderr, is_aloud: Arc<AtomicBool>) -> Vec<String> {
    let (mut errors, mut lines) = (BufReader::new(errors), Vec::new());
    loop {
        let mut line = Vec::new();
        if !matches!((&mut errors).take(LINE_BYTES).read_until(b'\n', &mut line).await, Ok(1..)) {
            return lines;
        }
        let line = String::from_utf8_lossy(&line);
        if is_aloud.load(Ordering::Relaxed) {
            drop(writeln!(io::stderr(), "{}", clean(line.trim_end())));
        }
        lines.push(line.trim().trim_start_matches("ssh: ").to_owned());
        lines.retain(|line| !line.is_empty());
        lines.drain(..lines.len().saturating_sub(LAST_LINES));
    }
}

fn explain(login: &Login, status: Option<i32>, words: &[String]) -> Outage {
    let said = |phrase: &str| words.iter().find(|line| line.contains(phrase));
    let host = &login.host;
    // A shell names `exec` when it is our command that finds no reins.
    let is_forced = said("exec").is_none() && said("not found").is_some();
    if status == Some(COMMAND_NOT_FOUND) && is_forced {
        return Rejected.because(format!(
            "{host} did not find reins ({}): a command= in authorized_keys needs its full path",
            words.join("; ")
        ));
    }
    if status == Some(COMMAND_NOT_FOUND) && said("error while loading").is_none() {
        return Rejected.because(format!(
            "reins is not installed on {host}: install it there, on the PATH or in ~/.cargo/bin"
        ));
    }
    if let Some(line) = said("Permission denied (").or_else(|| said("authentication failures")) {
        return Rejected.because(format!(
            "the login failed ({}): `ssh {login}` must work without a question, so use \
             ssh-copy-id or ssh-add",
            line.trim_end_matches('.')
        ));
    }
    if said("Host key verification failed").is_some() {
        return Rejected.because(format!(
            "a host key is unknown or has changed: run `ssh {login}` and check it"
        ));
    }
    let words = if words.is_empty() { "it gave no reason".into() } else { words.join("; ") };
    match status {
        None | Some(SSH_ITSELF_FAILED) => Unreachable.because(format!("ssh failed: {words}")),
        Some(status) => {
            Rejected.because(format!("`reins proxy` on {host} ended with status {status}: {words}"))
        }
    }
}
