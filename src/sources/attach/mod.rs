//! `reins attach` runs an unmodified AgenticROS as a child process, and supervises it.
//!
//! A hook inside that process checks the goals and velocities that AgenticROS sends. If AgenticROS
//! is an MCP server, [`proxy`] also relays the messages between the agent and the server.
//! [`agenticros`] has the rest of the logic, and [`wiring`] and [`process`] do the I/O.

mod agenticros;
mod effects;
mod process;
mod proxy;
mod wiring;

use std::{ffi::OsString, io, os::unix::process::ExitStatusExt, time::Duration};

use agenticros::{Supervisor, hook_files::HookFiles};
pub use agenticros::{probe, routes::LinkChoice};
use effects::Peer;
use process::Process;
use tokio::{sync::oneshot, task::JoinSet};
use wiring::Wiring;

use crate::{
    clock::Now,
    control::source::{Profile, SourceEvent},
    host::{Host, Port},
    mcp_http, signals,
};

/// How long the last answers get to reach an agent that is still listening.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachMode {
    Mcp,
    /// The command keeps its own input and output, so reins supervises it through the hook alone.
    HookOnly,
}

pub struct AttachOptions {
    pub mode: AttachMode,
    pub command: Vec<OsString>,
    /// The text of the agent's objective, and its budget. A stored budget takes precedence.
    pub budget: Option<(String, u64)>,
    pub link_choice: LinkChoice,
    /// Where to listen for agents, in place of standard input and output.
    pub mcp_listen: Option<std::net::SocketAddr>,
}

pub fn profile() -> Profile {
    let first_state = agenticros::hooks::first_state();
    Profile { agenticros: true, has_agent: true, first_state, ..Profile::running("attach") }
}

/// Runs until the agent's input ends, a signal comes or the command exits. Then stops the robots,
/// and only afterwards ends the command. An MCP server that failed is an error. Without MCP, the
/// command's exit status is passed on as a shell would give it, for a service manager to read.
pub async fn run(host: Host, port: Port, options: AttachOptions) -> io::Result<u8> {
    let signal = signals::termination()?;
    let (files, listener) = HookFiles::install()?;
    if let Some((objective, max_rounds)) = options.budget {
        let _ = port.events.send(SourceEvent::Budget { objective, max_rounds }).await;
    }
    let url = mcp_http::server_url(&options.command).transpose();
    let url =
        url.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error.to_string()))?;
    let listening = match options.mcp_listen {
        Some(address) => Some(mcp_http::listen(address).await?),
        None => None,
    };
    let start = || Process::start(&options.command, options.mode, files.node_options());
    let mut process = url.is_none().then(start).transpose()?;

    let (ending, ended) = oneshot::channel();
    let now_ms = Now::read().mono_ms;
    let supervisor = Supervisor::new(options.mode, files.secret(), options.link_choice, now_ms);
    let mut wiring = Wiring::new(supervisor, port, ending);
    let mut agent_writing = JoinSet::new();
    if let Some((url, agents)) = listening {
        eprintln!("reins: agents can connect at {url}");
        let (input, output) = tokio::io::split(agents);
        agent_writing.spawn(wiring.connect(Peer::Agent, input, output));
    } else if options.mode == AttachMode::Mcp {
        agent_writing.spawn(wiring.connect(Peer::Agent, tokio::io::stdin(), tokio::io::stdout()));
    }
    if let Some(url) = url {
        let (input, output) = tokio::io::split(mcp_http::connect(url));
        let writing = wiring.connect(Peer::Server, input, output);
        wiring.tasks.spawn(writing);
    } else if let Some(Process { child, .. }) = &mut process
        && let (Some(stdout), Some(stdin)) = (child.stdout.take(), child.stdin.take())
    {
        let writing = wiring.connect(Peer::Server, stdout, stdin);
        wiring.tasks.spawn(writing);
    }
    let exited = async { process.as_mut()?.child.wait().await.ok() };
    let until = async {
        tokio::select! {
            reason = signal => reason,
            Ok(reason) = ended => reason,
            Some(status) = exited => format!("its command ended ({status})"),
        }
    };
    tokio::select! {
        () = host.serve(until) => {}
        () = wiring.run(&listener) => {}
        () = files.keep_fresh() => {}
    }
    wiring.supervisor.close_hooks();
    let Some(mut process) = process else {
        drop(wiring);
        tokio::time::sleep(FLUSH_TIMEOUT).await;
        return Ok(0);
    };
    let failure = process.child.try_wait()?.filter(|status| !status.success());
    // A closed socket tells the hook that reins has died, so keep it open until the process ends.
    let status = tokio::select! {
        status = process.end() => Some(status?),
        () = wiring.run(&listener) => None,
    };
    drop(wiring);
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, agent_writing.join_next()).await;
    match (options.mode, failure) {
        (AttachMode::Mcp, None) => Ok(0),
        (AttachMode::Mcp, Some(status)) => {
            Err(io::Error::other(format!("the attached command failed ({status})")))
        }
        (AttachMode::HookOnly, _) => {
            let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
            Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
        }
    }
}
