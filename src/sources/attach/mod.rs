//! `reins attach` sits between an agent and its unmodified MCP server, and supervises the agent.
//!
//! [`proxy`] passes the MCP messages, and holds each acting call until it is admitted. Around it is
//! one of two supervisors. [`agenticros`] also loads a hook into AgenticROS's process. [`generic`]
//! takes any other server, and can put a [`relay`] between that server and its rosbridge.
//! [`server`], [`peers`], [`process`] and [`wiring`] do the I/O.

mod agenticros;
mod effects;
mod generic;
pub mod identify;
mod peers;
mod pending_stops;
mod process;
mod proxy;
mod relay;
mod server;
mod wiring;

use std::{io, os::unix::process::ExitStatusExt, time::Duration};

pub use agenticros::{probe, routes::LinkChoice};
use effects::Peer;
use futures_util::future::OptionFuture;
pub use generic::{Setup, ToolsFile};
pub use identify::ServerKind;
pub use relay::RelayOptions;
pub use server::{Server, ServerOptions};
use tokio::sync::{mpsc, oneshot};
use wiring::{Supervise, Wiring};

use crate::{
    clock::Now,
    control::source::{Profile, SourceEvent},
    host::{Host, Port},
    protocol::new_id,
};

/// How long the last answers get to reach an agent that is still listening.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a server at a URL gets to hear that its session is over.
const SESSION_END_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_UNHANDLED_STEPS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachMode {
    Mcp,
    /// The command keeps its own input and output, so reins supervises it through the hook alone.
    HookOnly,
}

/// Which supervisor to use, with what it needs to know.
pub enum Supervision {
    AgenticRos(LinkChoice),
    Generic(Box<Setup>),
}

impl Supervision {
    pub fn profile(&self) -> Profile {
        let attached = Profile { has_agent: true, ..Profile::running("attach") };
        match self {
            Self::AgenticRos(_) => {
                let first_state = agenticros::hooks::first_state();
                Profile { agenticros: true, first_state, ..attached }
            }
            Self::Generic(setup) => Profile {
                shares_tools: true,
                has_stop_sequence: !setup.file.stop.is_empty(),
                has_relay: setup.has_relay(),
                ..attached
            },
        }
    }
}

/// Runs until the agent's input ends, a signal comes or the command exits. Then stops the robots,
/// and only afterwards ends the command. An MCP server that failed is an error. Without MCP, the
/// command's exit status is passed on as a shell would give it, for a service manager to read.
///
/// `budget` is the text of the agent's objective, and its rounds. A stored budget takes precedence.
pub async fn run(
    (host, port): (Host, Port),
    server: Server,
    supervision: Supervision,
    budget: Option<(String, u64)>,
) -> io::Result<u8> {
    let Server { mode, mut process, mut peers, hook_files, mut agent_writing, signal, .. } = server;
    if let Some((objective, max_rounds)) = budget {
        let _ = port.events.send(SourceEvent::Budget { objective, max_rounds }).await;
    }
    let secret = hook_files.as_ref().map_or_else(|| new_id("reins"), |files| files.secret());
    let (step_sender, steps) = mpsc::channel(MAX_UNHANDLED_STEPS);
    let supervisor: Box<dyn Supervise> = match supervision {
        Supervision::AgenticRos(link_choice) => {
            peers.relay = None;
            Box::new(agenticros::Supervisor::new(mode, secret, link_choice, Now::read().mono_ms))
        }
        Supervision::Generic(mut setup) => {
            setup.relay_port = peers.relay.as_ref().map(|relay| relay.port);
            setup.is_at_url = process.is_none();
            let (engine, running) = generic::engine(port.events.clone(), step_sender);
            peers.tasks.spawn(running);
            Box::new(generic::Supervisor::new(*setup, &secret, engine))
        }
    };
    let (ending, ended) = oneshot::channel();
    let mut wiring = Wiring { supervisor, port, peers, steps, ending: Some(ending) };
    let until = async {
        let exit = OptionFuture::from(process.as_mut().map(|process| process.child.wait()));
        tokio::select! {
            reason = signal => reason,
            Ok(reason) = ended => reason,
            Some(Ok(status)) = exit => format!("its command ended ({status})"),
        }
    };
    tokio::select! {
        () = host.serve(until) => {}
        () = wiring.run() => {}
        Some(()) = OptionFuture::from(hook_files.as_ref().map(|files| files.keep_fresh())) => {}
    }
    wiring.supervisor.runner_ended();
    let exited = process.as_mut().map(|process| process.child.try_wait()).transpose()?;
    let failure = exited.flatten().filter(|status| !status.success());
    // A closed socket tells the hook that reins has died, so keep it open until the process ends.
    let status = tokio::select! {
        biased;
        () = wiring.run() => None,
        status = OptionFuture::from(process.map(|process| process.end())) => status.transpose()?,
    };
    if status.is_none() {
        let _ = tokio::time::timeout(SESSION_END_TIMEOUT, wiring.peers.hang_up(Peer::Server)).await;
    }
    drop(wiring);
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, agent_writing.join_next()).await;
    match (mode, failure) {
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
