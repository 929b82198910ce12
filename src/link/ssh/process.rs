//! Starts the user's own `ssh` program, and explains its failures.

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
/// These override settings that the user's ssh configuration may have for interactive sessions.
const OPTIONS: [&str; 6] = [
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    // If our ssh became the master, ending it would end the user's other sessions too.
    "ControlMaster=no",
    "ConnectTimeout=15",
    // At a quieter level a rejected login looks like a bad link, and retries would get us banned.
    "LogLevel=INFO",
];
const COMMAND_NOT_FOUND: i32 = 127;
const SSH_ITSELF_FAILED: i32 = 255;
const LAST_LINES: usize = 4;
const LINE_BYTES: u64 = 1 << 10;
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoginMode {
    /// ssh may prompt for a password or about a host key. Its other output is shown on the terminal
    /// too until the login ends, since a server's banner may ask the user to visit a web page.
    Interactive,
    Batch,
    /// Like `Batch`, but bypasses the user's `ControlMaster`, whose connection may be dead.
    BatchUnshared,
}

/// A running `ssh` process, which is killed when this is dropped.
pub struct Ssh {
    child: Box<dyn ChildWrapper>,
    stderr_tail: JoinHandle<Vec<String>>,
    echoes: Arc<AtomicBool>,
}

impl Ssh {
    pub fn start(
        login: &Login,
        mode: LoginMode,
        secret_variables: &[String],
    ) -> Result<(Self, ChildStdout, ChildStdin), Outage> {
        tracing::info!(login.host, login.port, ?mode, "starting ssh");
        let mut command = CommandWrap::with_new("ssh", |command| {
            command.args(["-T", "-a", "-x", "-C"]);
            command.args(OPTIONS.into_iter().flat_map(|option| ["-o", option]));
            command.args(["-o", "BatchMode=yes"].iter().filter(|_| mode != LoginMode::Interactive));
            command.args(["-S", "none"].iter().filter(|_| mode == LoginMode::BatchUnshared));
            command.args(login.user.iter().flat_map(|user| ["-l", user]));
            command.args(login.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
            command.args(["--", &login.host, REMOTE_COMMAND]);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            for name in secret_variables {
                command.env_remove(name);
            }
        });
        if mode != LoginMode::Interactive {
            // BatchMode does not reach a jump host's ssh, so take away its terminal.
            command.wrap(ProcessSession);
        }
        let started = command.spawn().and_then(|mut child| {
            let pipes = child.stdout().take().zip(child.stdin().take()).zip(child.stderr().take());
            let ((output, input), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            let echoes = Arc::new(AtomicBool::new(mode == LoginMode::Interactive));
            let stderr_tail = tokio::spawn(stderr_tail(errors, echoes.clone()));
            Ok((Self { child, stderr_tail, echoes }, output, input))
        });
        started.map_err(|error| {
            Rejected.because(format!("cannot run ssh: {error}; install OpenSSH's client"))
        })
    }

    /// Stops copying ssh's error output to the terminal, which the console needs after the login.
    pub fn stop_echo(&self) {
        self.echoes.store(false, Ordering::Relaxed);
    }

    /// Ends ssh, and explains from its exit status and error output why the proxy did not answer.
    pub async fn explain(mut self, login: &Login) -> Outage {
        let status = tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await;
        let status = status.ok().and_then(|status| status.ok()?.code());
        drop(self.child.start_kill());
        let lines = tokio::time::timeout(EXIT_TIMEOUT, &mut self.stderr_tail).await;
        explain(login, status, &lines.ok().and_then(Result::ok).unwrap_or_default())
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        drop(self.child.start_kill());
        self.stderr_tail.abort();
    }
}

async fn stderr_tail(errors: ChildStderr, echoes: Arc<AtomicBool>) -> Vec<String> {
    let (mut errors, mut lines) = (BufReader::new(errors), Vec::new());
    loop {
        let mut line = Vec::new();
        if !matches!((&mut errors).take(LINE_BYTES).read_until(b'\n', &mut line).await, Ok(1..)) {
            return lines;
        }
        let line = String::from_utf8_lossy(&line);
        if echoes.load(Ordering::Relaxed) {
            drop(writeln!(io::stderr(), "{}", clean(line.trim_end())));
        }
        lines.push(line.trim().trim_start_matches("ssh: ").to_owned());
        lines.retain(|line| !line.is_empty());
        lines.drain(..lines.len().saturating_sub(LAST_LINES));
    }
}

fn explain(login: &Login, status: Option<i32>, lines: &[String]) -> Outage {
    let find_line = |phrase: &str| lines.iter().find(|line| line.contains(phrase));
    let host = &login.host;
    // Our command uses `exec`. An error without that word comes from a forced command.
    let is_forced = find_line("exec").is_none() && find_line("not found").is_some();
    if status == Some(COMMAND_NOT_FOUND) && is_forced {
        return Rejected.because(format!(
            "{host} did not find reins ({}): a command= in authorized_keys needs its full path",
            lines.join("; ")
        ));
    }
    if status == Some(COMMAND_NOT_FOUND) && find_line("error while loading").is_none() {
        return Rejected.because(format!(
            "reins is not installed on {host}: install it there, on the PATH or in ~/.cargo/bin"
        ));
    }
    if let Some(line) =
        find_line("Permission denied (").or_else(|| find_line("authentication failures"))
    {
        return Rejected.because(format!(
            "the login failed ({}): `ssh {login}` must work without a question, so use \
             ssh-copy-id or ssh-add",
            line.trim_end_matches('.')
        ));
    }
    if find_line("Host key verification failed").is_some() {
        return Rejected.because(format!(
            "a host key is unknown or has changed: run `ssh {login}` and check it"
        ));
    }
    let lines = if lines.is_empty() { "it gave no reason".into() } else { lines.join("; ") };
    match status {
        None | Some(SSH_ITSELF_FAILED) => Unreachable.because(format!("ssh failed: {lines}")),
        Some(status) => {
            Rejected.because(format!("`reins proxy` on {host} ended with status {status}: {lines}"))
        }
    }
}
