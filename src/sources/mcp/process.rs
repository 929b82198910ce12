//! Starts the MCP server's process.

use std::{ffi::OsStr, io, process::Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{ChildStdin, ChildStdout, Command};

use crate::config::withhold_tokens;

/// Dropping this ends the server and every process that it started.
pub struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::TERM));
    }
}

/// The server gets its own process group, so that it survives Ctrl-C and can still stop robots.
pub fn spawn(
    program: &OsStr,
    arguments: &[impl AsRef<OsStr>],
) -> io::Result<(ProcessGroup, ChildStdout, ChildStdin)> {
    let mut command = Command::new(program);
    withhold_tokens(command.args(arguments).process_group(0));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (output, input) =
        child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((group, output, input))
}
