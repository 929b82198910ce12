//! Restarts the server when it exits, and keeps the capabilities in step with its tools.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use color_eyre::eyre::eyre;
use rmcp::{Peer, RoleClient};
use tokio::{
    sync::{Notify, mpsc, watch},
    time::{Instant, sleep, timeout},
};

use super::{
    bindings::Bindings,
    server::{Server, subscribe_to_tools},
    tools::Tools,
};
use crate::{
    control::source::SourceEvent,
    engine::Registry,
    protocol::{Body, Level, Notice},
};

/// After a server has run this long, the restart delay starts again from its minimum.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// The least time between two listings, so that a server cannot flood the journal with them.
const LIST_INTERVAL: Duration = Duration::from_millis(100);
const LIST_RETRY: Duration = Duration::from_secs(5);

pub struct Keeper {
    pub peer: watch::Sender<Option<Peer<RoleClient>>>,
    pub tools: watch::Sender<Tools>,
    pub bindings: Arc<Bindings>,
    pub registry: Registry,
    pub reports: mpsc::Sender<SourceEvent>,
}

impl Keeper {
    async fn notify(&self, level: Level, message: String) {
        let _ =
            self.reports.send(SourceEvent::Event(Body::Notice(Notice::new(level, message)))).await;
    }

    /// Never returns.
    pub async fn keep_running(&self, server: &mut Server) {
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Duration::from_secs(5))
            .without_max_times();
        let mut backoff = waits.build();
        loop {
            let began = Instant::now();
            self.watch(server).await;
            tracing::warn!("the MCP server ended");
            server.end().await;
            self.peer.send_replace(None);
            let message = "the MCP server ended; no stop can be sent until it has started again";
            self.notify(Level::Alert, message.into()).await;
            if began.elapsed() > HEALTHY_AFTER {
                backoff = waits.build();
            }
            let mut last_cause = String::new();
            *server = loop {
                sleep(backoff.next().unwrap_or_default()).await;
                match Server::start(&server.command).await.map_err(|error| format!("{error:#}")) {
                    Ok(server) => break server,
                    Err(cause) if cause != last_cause => {
                        tracing::warn!(cause, "the MCP server could not be restarted");
                        last_cause.clone_from(&cause);
                        self.notify(Level::Alert, cause).await;
                    }
                    Err(_) => {}
                }
            };
            self.adopt(server.tools.clone()).await;
            self.peer.send_replace(Some(server.peer()));
            self.notify(Level::Info, "the MCP server has started again".into()).await;
        }
    }

    /// Returns when the server has ended.
    async fn watch(&self, server: &mut Server) {
        let (peer, changed) = (server.peer(), server.observed.tools_changed.clone());
        let reporting = async {
            while let Some(message) = server.observed.unreadable.recv().await {
                self.notify(Level::Warning, message).await;
            }
        };
        tokio::select! {
            biased;
            () = reporting => {}
            () = subscribe_to_tools(peer.clone(), changed.clone()) => {}
            () = self.follow_tools(&peer, &changed) => {}
        }
    }

    async fn follow_tools(&self, peer: &Peer<RoleClient>, changed: &Notify) {
        let mut has_failed = false;
        loop {
            if !has_failed {
                changed.notified().await;
            }
            let listed = timeout(LIST_TIMEOUT, Tools::list(peer)).await;
            let listed = listed.unwrap_or_else(|_| Err(eyre!("no answer in 60 seconds")));
            let had_failed = std::mem::replace(&mut has_failed, listed.is_err());
            match listed {
                Ok(tools) => self.adopt(tools).await,
                Err(_) if had_failed => {}
                Err(error) => {
                    let message =
                        format!("the MCP server's tools cannot be listed again: {error:#}");
                    self.notify(Level::Warning, message).await;
                }
            }
            sleep(if has_failed { LIST_RETRY } else { LIST_INTERVAL }).await;
        }
    }

    /// Tells the operators only of trouble that is new.
    async fn adopt(&self, tools: Tools) {
        let (registry, warnings) = tools.registry(&self.bindings);
        let stop_sequence = tools.check_stop_sequence(&self.bindings);
        let before = self.tools.send_replace(tools);
        self.registry.replace(&registry);
        let _ = self.reports.send(SourceEvent::Capabilities(registry.capabilities())).await;
        let (_, known) = before.registry(&self.bindings);
        for warning in warnings.into_iter().filter(|warning| !known.contains(warning)) {
            self.notify(Level::Warning, warning).await;
        }
        if let (Ok(()), Err(error)) = (before.check_stop_sequence(&self.bindings), stop_sequence) {
            self.notify(Level::Alert, error.to_string()).await;
        }
    }
}
