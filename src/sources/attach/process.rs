//! The attached command, in a process group of its own so that a wrapper cannot outlive its server.

use std::{ffi::OsString, io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};

use crate::home::TOKEN_VARIABLE;

const EXIT_PATIENCE: Duration = Duration::from_secs(1);
const EXIT_POLL: Duration = Duration::from_millis(10);

pub struct Process {
    pub child: Child,
    group: Option<Pid>,
}

impl Process {
    pub fn start(command: &[OsString], node_options: OsString) -> io::Result<Self> {
        let [program, arguments @ ..] = command else {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "give the command after `--`"));
        };
        let child = Command::new(program)
            .args(arguments)
            .env("NODE_OPTIONS", node_options)
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|error| {
                let message = format!(
                    "cannot run `{}`: {error}; check the command after `--`",
                    program.display()
                );
                io::Error::new(io::ErrorKind::InvalidInput, message)
            })?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { child, group })
    }

    pub async fn end(mut self) {
        let Some(group) = self.group else { return };
        let _ = kill_process_group(group, Signal::TERM);
        let gone = async {
            let _ = self.child.wait().await;
            while test_kill_process_group(group).is_ok() {
                tokio::time::sleep(EXIT_POLL).await;
            }
        };
        if tokio::time::timeout(EXIT_PATIENCE, gone).await.is_err() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
