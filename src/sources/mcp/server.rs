//! Starts the MCP server or connects to it, in whichever version of MCP it speaks.

use std::{ffi::OsString, sync::Arc, time::Duration};

use color_eyre::eyre::{OptionExt, Report, Result, WrapErr, eyre};
use rmcp::{
    Peer, RoleClient,
    model::{
        ClientCapabilities, ClientConfig, ErrorCode, Implementation, ProtocolVersion,
        SubscriptionFilter, TASKS_EXTENSION_ID,
    },
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use super::{
    process::{self, ProcessGroup},
    tools::Tools,
    transport::{LineTransport, Observed},
};
use crate::mcp_http::{self, ServerUrl};

/// This is long because `npx` may have to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);
const RESUBSCRIBE_AFTER: Duration = Duration::from_secs(1);

/// The connection to the server, or `None` while the server is down.
pub type PeerWatch = watch::Receiver<Option<Peer<RoleClient>>>;

type Service = RunningService<RoleClient, ClientConfig>;

pub struct Server {
    pub(super) command: Vec<OsString>,
    service: Service,
    process_group: Option<ProcessGroup>,
    pub(super) observed: Observed,
    pub(super) tools: Tools,
}

impl Server {
    pub async fn start(command: &[OsString]) -> Result<Self> {
        let url = mcp_http::server_url(command).transpose()?;
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let legacy_version = Some(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let either = ClientLifecycleMode::Auto {
            preferred_versions: preferred_versions.clone(),
            legacy_version,
        };
        let failure = match Self::greet(command, url.as_ref(), either).await {
            Ok(server) => return Ok(server),
            Err(failure) => failure,
        };
        // Asking which version it speaks can itself go wrong. An old server may exit on the question,
        // and a new one that is slow to start answers it too late, and then refuses `initialize`.
        let only = match failure.downcast_ref::<Greeting>() {
            Some(Greeting { refused_initialize: true, .. }) => {
                ClientLifecycleMode::Discover { preferred_versions }
            }
            Some(_) => ClientLifecycleMode::Initialize,
            None => return Err(failure),
        };
        Self::greet(command, url.as_ref(), only).await
    }

    async fn greet(
        command: &[OsString],
        url: Option<&ServerUrl>,
        mode: ClientLifecycleMode,
    ) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or_eyre("no command was given")?;
        let (process_group, (transport, observed), complaint) = match url {
            Some(url) => {
                tracing::info!(host = url.host(), "connecting to the MCP server");
                let (input, output) = tokio::io::split(mcp_http::connect(url.clone()));
                (None, LineTransport::new(input, output), "cannot use the URL after `--`".into())
            }
            None => {
                let name = program.to_string_lossy();
                tracing::info!(program = &*name, "starting the MCP server");
                let (group, input, output) =
                    process::spawn(program, arguments).map_err(|error| {
                        eyre!("cannot start `{name}`: {error}; check the command after `--`")
                    })?;
                let complaint = format!(
                    "`{name}` did not answer as an MCP server on standard input and output"
                );
                (Some(group), LineTransport::new(input, output), complaint)
            }
        };
        let greeting = async {
            let mut capabilities = ClientCapabilities::default();
            capabilities.extensions =
                Some([(TASKS_EXTENSION_ID.into(), Default::default())].into());
            let client = Implementation::new("reins", env!("CARGO_PKG_VERSION"));
            let mut config = ClientConfig::new(capabilities, client);
            config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
            let service =
                config.serve_with_lifecycle(transport, mode).await.map_err(Greeting::of)?;
            let tools = Tools::list(service.peer()).await?;
            tracing::info!(is_stateless = is_stateless(service.peer()), "the MCP server is ready");
            Ok::<_, Report>(Self {
                command: command.into(),
                service,
                process_group,
                observed,
                tools,
            })
        };
        let greeted = timeout(START_TIMEOUT, greeting).await;
        greeted
            .unwrap_or_else(|_| Err(eyre!("no answer in 60 seconds")))
            .wrap_err::<String>(complaint)
    }

    pub(super) fn peer(&self) -> Peer<RoleClient> {
        self.service.peer().clone()
    }

    /// Ends a process at once, or waits while a server at a URL is told that its session is over.
    pub(super) async fn end(&mut self) {
        if self.process_group.take().is_none() {
            let _ = self.service.close().await;
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Greeting {
    cause: String,
    refused_initialize: bool,
}

impl Greeting {
    fn of(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => Self::of(*fallback),
            ClientInitializeError::JsonRpcError(error) => Self {
                refused_initialize: error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION,
                cause: error.message.into(),
            },
            other => Self { cause: other.to_string(), refused_initialize: false },
        }
    }
}

/// Whether the server speaks MCP 2026-07-28 or later.
pub fn is_stateless(peer: &Peer<RoleClient>) -> bool {
    peer.peer_info().is_some_and(|server| !server.protocol_version.has_initialize())
}

/// A stateless server announces changes of its tools only while it is asked to. Never returns.
pub async fn subscribe_to_tools(peer: Peer<RoleClient>, changed: Arc<Notify>) {
    let announces = peer.peer_info().and_then(|it| it.capabilities.tools.as_ref()?.list_changed);
    if !is_stateless(&peer) || announces != Some(true) {
        return std::future::pending().await;
    }
    let mut filter = SubscriptionFilter::default();
    filter.tools_list_changed = Some(true);
    loop {
        if let Ok(mut subscription) = peer.listen(filter.clone()).await {
            // The tools may have changed while nobody was subscribed.
            changed.notify_one();
            while let Ok(Some(_)) = subscription.next().await {}
        }
        sleep(RESUBSCRIBE_AFTER).await;
    }
}
