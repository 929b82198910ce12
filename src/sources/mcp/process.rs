//! Starts the MCP server's process, and adapts its standard streams for rmcp.

use std::{ffi::OsStr, io, process::Stdio};

use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::AsyncRead,
    process::{ChildStdin, Command},
};
use tokio_util::{bytes::Bytes, io::StreamReader};

use crate::{config::withhold_tokens, lines, protocol::json::mend_surrogates};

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
) -> io::Result<(ProcessGroup, (impl AsyncRead + Unpin + Send + 'static, ChildStdin))> {
    let mut command = Command::new(program);
    withhold_tokens(command.args(arguments).process_group(0));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (output, input) =
        child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // Repair invalid text, since rmcp skips a line that it cannot read and the call would hang.
    let lines = lines::raw(output).map(|line| {
        let line = line.map_err(io::Error::other)?;
        let text = format!("{}\n", mend_surrogates(&String::from_utf8_lossy(&line)));
        io::Result::Ok(Bytes::from(text))
    });
    Ok((group, (StreamReader::new(lines), input)))
}
