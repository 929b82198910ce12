//! The MCP server's process, and its standard streams as a transport.

use std::{ffi::OsStr, io, process::Stdio};

use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::AsyncRead,
    process::{ChildStdin, Command},
};
use tokio_util::{bytes::Bytes, io::StreamReader};

use crate::{config::withhold_tokens, lines, protocol::json::mend_surrogates};

/// Dropping it ends the server and all that it started.
pub struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|leader| kill_process_group(leader, Signal::TERM));
    }
}

/// The group is the server's own, so that Ctrl-C leaves it up for the stop sequence.
pub fn spawn(
    program: &OsStr,
    arguments: &[impl AsRef<OsStr>],
) -> io::Result<(Group, (impl AsyncRead + Unpin + Send + 'static, ChildStdin))> {
    let mut command = Command::new(program);
    withhold_tokens(command.args(arguments).process_group(0));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (output, input) =
        child.stdout.take().zip(child.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    // rmcp skips a line that it cannot read, and the call would then wait for ever.
    let lines = lines::raw(output).map(|line| {
        let line = line.map_err(io::Error::other)?;
        io::Result::Ok(Bytes::from(format!(
            "{}\n",
            mend_surrogates(&String::from_utf8_lossy(&line))
        )))
    });
    Ok((group, (StreamReader::new(lines), input)))
}
