//! Starts the MCP server, calls its tools, and restarts it when it exits.

use std::{ffi::OsString, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use color_eyre::eyre::{OptionExt, Result, WrapErr, eyre};
use rmcp::{
    Peer, RoleClient, ServiceError, ServiceExt,
    model::{
        CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, Implementation,
        ServerResult, Tool,
    },
    service::{PeerRequestOptions, RequestHandle, RunningService},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, timeout},
};

use super::process::{self, ProcessGroup};
use crate::{
    control::source::SourceEvent,
    engine::{JsonObject, ToolReply},
    protocol::{Body, Level, Notice},
};

/// This is long because `npx` may have to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// After a server has run this long, the restart delay starts again from its minimum.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

/// The connection to the server, or `None` while the server is down.
pub type PeerWatch = watch::Receiver<Option<Peer<RoleClient>>>;

pub struct Server {
    command: Vec<OsString>,
    service: RunningService<RoleClient, ClientConfig>,
    process_group: ProcessGroup,
    pub tools: Vec<Tool>,
}

impl Server {
    pub async fn start(command: &[OsString]) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or_eyre("no command was given")?;
        let name = program.to_string_lossy();
        tracing::info!(program = &*name, "starting the MCP server");
        let (process_group, streams) = process::spawn(program, arguments).map_err(|error| {
            eyre!("cannot start `{name}`: {error}; check the command after `--`")
        })?;
        let client = Implementation::new("reins", env!("CARGO_PKG_VERSION"));
        let greeting = async {
            let config = ClientConfig::new(Default::default(), client);
            let service = config.serve(streams).await?;
            let tools = service.list_all_tools().await?;
            tracing::info!(tools = tools.len(), "the MCP server is ready");
            Ok(Self { command: command.into(), service, process_group, tools })
        };
        let greeted = timeout(START_TIMEOUT, greeting).await;
        greeted.unwrap_or_else(|_| Err(eyre!("no answer in 60 seconds"))).wrap_err_with(|| {
            format!("`{name}` did not answer as an MCP server on standard input and output")
        })
    }

    pub fn peer(&self) -> Peer<RoleClient> {
        self.service.peer().clone()
    }

    /// Restarts the server whenever it exits. Dropping this future ends its process group.
    pub async fn keep_running(
        mut self,
        peer: watch::Sender<Option<Peer<RoleClient>>>,
        reports: mpsc::Sender<SourceEvent>,
    ) {
        let notify = async |level, message: String| {
            let _ =
                reports.send(SourceEvent::Event(Body::Notice(Notice::new(level, message)))).await;
        };
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(5))
            .without_max_times();
        let mut backoff = waits.build();
        loop {
            let (Self { command, service, process_group, .. }, began) = (self, Instant::now());
            let _ = service.waiting().await;
            tracing::warn!("the MCP server ended");
            drop(process_group);
            peer.send_replace(None);
            let message = "the MCP server ended; no stop can be sent until it has started again";
            notify(Level::Alert, message.into()).await;
            if began.elapsed() > HEALTHY_AFTER {
                backoff = waits.build();
            }
            let mut last_cause = String::new();
            self = loop {
                tokio::time::sleep(backoff.next().unwrap_or_default()).await;
                match Self::start(&command).await.map_err(|error| format!("{error:#}")) {
                    Ok(server) => break server,
                    Err(cause) if cause != last_cause => {
                        tracing::warn!(cause, "the MCP server could not be restarted");
                        last_cause.clone_from(&cause);
                        notify(Level::Alert, cause).await;
                    }
                    Err(_) => {}
                }
            };
            peer.send_replace(Some(self.peer()));
            notify(Level::Info, "the MCP server has started again".into()).await;
        }
    }
}

/// A call in flight. Dropping it before the answer sends MCP's cancellation.
pub struct SentCall(Option<RequestHandle<RoleClient>>);

pub enum CallError {
    /// The server returned a protocol error, so the tool is not running.
    Refused(String),
    /// No usable answer came, so the tool may have run or may still be running.
    Lost(String),
}

impl SentCall {
    pub async fn send(peer: &PeerWatch, tool: &str, args: JsonObject) -> Result<Self> {
        const DOWN: &str = "the MCP server is down, and is being started again";
        tracing::debug!(tool, "calling a tool");
        let peer = peer.borrow().clone().ok_or_eyre(DOWN)?;
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(args);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        sent.map(|handle| Self(Some(handle))).map_err(|_| eyre!(DOWN))
    }

    /// Waits for the answer. Cancel-safe.
    pub async fn reply(&mut self) -> Result<ToolReply, CallError> {
        let answer = match &mut self.0 {
            Some(handle) => (&mut handle.rx).await.ok(),
            None => None,
        };
        self.0 = None;
        match answer {
            Some(Ok(ServerResult::CallToolResult(result))) => {
                let texts = result.content.iter().filter_map(|block| block.as_text());
                Ok(ToolReply {
                    text: texts.map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n"),
                    outputs: result.structured_content.and_then(|json| json.as_object().cloned()),
                    is_error: result.is_error == Some(true),
                })
            }
            Some(Err(ServiceError::McpError(error))) => {
                Err(CallError::Refused(format!("{} (MCP error {})", error.message, error.code.0)))
            }
            None | Some(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                let message = "the MCP server ended during the call, and is being started again";
                Err(CallError::Lost(message.into()))
            }
            Some(Ok(_)) => Err(CallError::Lost("the MCP server's answer is no tool result".into())),
            Some(Err(error)) => Err(CallError::Lost(error.to_string())),
        }
    }

    pub async fn cancel(mut self) {
        if let Some(handle) = self.0.take() {
            let _ = handle.cancel(Some("stopped by reins".into())).await;
        }
    }
}

impl Drop for SentCall {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(handle.cancel(Some("stopped by reins".into())));
        }
    }
}
