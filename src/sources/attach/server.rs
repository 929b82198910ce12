//! Starts the attached server or connects to it, and connects the agent.

use std::{ffi::OsString, io, net::SocketAddr, pin::Pin};

use futures_util::FutureExt;
use tokio::{io::DuplexStream, task::JoinSet};

use super::{
    AttachMode, ServerKind,
    agenticros::hook_files::HookFiles,
    effects::Peer,
    identify,
    peers::{PeerEvent, Peers},
    process::Process,
    relay::{RelayListener, RelayOptions},
};
use crate::{
    mcp_http::{self, ServerUrl},
    signals,
};

pub struct ServerOptions {
    pub mode: AttachMode,
    pub command: Vec<OsString>,
    /// The server is at this URL, and there is no command to run.
    pub url: Option<ServerUrl>,
    /// The kind of server, if it is known before the server starts.
    pub kind: Option<ServerKind>,
    /// Where to listen for the agent, in place of standard input and output.
    pub listen: Option<SocketAddr>,
    pub relay: Option<RelayOptions>,
}

pub struct Server {
    pub(super) mode: AttachMode,
    pub(super) process: Option<Process>,
    pub(super) peers: Peers,
    pub(super) hook_files: Option<HookFiles>,
    pub(super) agent_writing: JoinSet<()>,
    /// Resolves once, to the signal that asks reins to exit.
    pub(super) signal: Pin<Box<dyn Future<Output = String>>>,
    /// The URL for the agent, if it connects over HTTP.
    pub agent_url: Option<String>,
}

impl Server {
    pub async fn start(options: &ServerOptions) -> io::Result<Self> {
        let signal = Box::pin(signals::termination()?.fuse());
        let (mut peers, mut agent_writing) = (Peers::new(), JoinSet::new());
        let mut agent_url = None;
        if let Some(address) = options.listen {
            let (url, stream) = mcp_http::listen(address).await?;
            agent_writing.spawn(connect_stream(&mut peers, Peer::Agent, stream));
            agent_url = Some(url);
        }
        let (mut command, mut variables) = (options.command.clone(), Vec::new());
        if let Some(relay) = &options.relay {
            let listener = peers.relay.insert(RelayListener::bind(relay).await?);
            variables.push(listener.variable());
            // AgenticROS has its hook, and must keep its own connection to the bridge.
            if options.kind == Some(ServerKind::Generic) {
                variables.extend(listener.redirect(&mut command, std::env::vars_os()));
            }
        }
        let mut hook_files = None;
        if options.kind != Some(ServerKind::Generic) {
            let (files, listener) = HookFiles::install()?;
            variables.push(("NODE_OPTIONS".into(), files.node_options()));
            (hook_files, peers.hooks) = (Some(files), Some(listener));
        }
        let mut process = None;
        if let Some(url) = options.url.clone() {
            let writing = connect_stream(&mut peers, Peer::Server, mcp_http::connect(url));
            peers.tasks.spawn(writing);
        } else {
            let child =
                &mut process.insert(Process::start(&command, options.mode, variables)?).child;
            if let Some((stdout, stdin)) = child.stdout.take().zip(child.stdin.take()) {
                let writing = peers.connect(Peer::Server, stdout, stdin);
                peers.tasks.spawn(writing);
            }
        }
        if options.mode == AttachMode::Mcp && agent_url.is_none() {
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            agent_writing.spawn(peers.connect(Peer::Agent, input, output));
        }
        let mode = options.mode;
        Ok(Self { mode, process, peers, hook_files, agent_writing, signal, agent_url })
    }

    /// Finds out what kind of server this is, before any call can reach it.
    pub async fn identify(&mut self) -> ServerKind {
        tokio::select! {
            kind = identify::by_listening(&mut self.peers) => return kind,
            _ = &mut self.signal => {}
        }
        self.peers.backlog.push_back(PeerEvent::Closed(Peer::Agent));
        ServerKind::Generic
    }

    /// Ends a server whose runner could not open.
    pub async fn abandon(self) {
        if let Some(process) = self.process {
            let _ = process.end().await;
        }
    }
}

fn connect_stream(
    peers: &mut Peers,
    peer: Peer,
    stream: DuplexStream,
) -> impl Future<Output = ()> + use<> {
    let (input, output) = tokio::io::split(stream);
    peers.connect(peer, input, output)
}
