//! The attached command: how it is started, and how it is made to end.

use std::{
    ffi::OsString,
    fs::File,
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use super::AttachMode;
use crate::config::withhold_tokens;

/// MCP clients kill a server about four seconds after they close its input.
const SERVER_TIMEOUT: Duration = Duration::from_secs(1);
/// OpenClaw's gateway has sessions to save, and launchd kills it after 20 seconds.
const NO_MCP_TIMEOUT: Duration = Duration::from_secs(15);
const EXIT_POLL: Duration = Duration::from_millis(10);

pub struct Process {
    pub child: Child,
    /// The command's own process group, so that the children of a wrapper such as `npx` end too.
    group: Option<Pid>,
    time_limit: Duration,
}

impl Process {
    pub fn start(
        command: &[OsString],
        mode: AttachMode,
        variables: Vec<(OsString, OsString)>,
    ) -> io::Result<Self> {
        let [program, arguments @ ..] = command else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "give the command after `--`"));
        };
        let mut builder = Command::new(program);
        withhold_tokens(builder.args(arguments).envs(variables));
        if mode == AttachMode::Mcp {
            builder.stdin(Stdio::piped()).stdout(Stdio::piped());
        }
        // In a group of its own, a command could not read the terminal or get Ctrl-C and Ctrl-Z.
        let shares_terminal = mode == AttachMode::HookOnly && File::open("/dev/tty").is_ok();
        if !shares_terminal {
            builder.process_group(0);
        }
        let child = builder.spawn().map_err(|error| {
            let program = program.display();
            let message = format!("cannot run `{program}`: {error}; check the command after `--`");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })?;
        let group = pid(&child).filter(|_| !shares_terminal);
        let time_limit = if mode == AttachMode::Mcp { SERVER_TIMEOUT } else { NO_MCP_TIMEOUT };
        Ok(Self { child, group, time_limit })
    }

    pub async fn end(mut self) -> io::Result<ExitStatus> {
        self.signal(Signal::TERM);
        let gone = async {
            let _ = self.child.wait().await;
            while self.group.is_some_and(|group| test_kill_process_group(group).is_ok()) {
                tokio::time::sleep(EXIT_POLL).await;
            }
        };
        if tokio::time::timeout(self.time_limit, gone).await.is_err() {
            self.signal(Signal::KILL);
            let _ = self.child.start_kill();
        }
        self.child.wait().await
    }

    /// With no group, the signal may reach only a wrapper. The hook then ends AgenticROS itself.
    fn signal(&self, signal: Signal) {
        let _ = match (self.group, pid(&self.child)) {
            (Some(group), _) => kill_process_group(group, signal),
            (None, Some(process)) => kill_process(process, signal),
            (None, None) => Ok(()),
        };
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}
