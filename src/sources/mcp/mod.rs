//! A source that runs missions by calling the tools of any MCP server.

mod arguments;
mod bindings;
mod call;
mod driver;
mod keeper;
mod process;
mod server;
mod tools;
mod transport;

use std::sync::Arc;

pub use bindings::Bindings;
use color_eyre::eyre::Result;
use keeper::Keeper;
pub use server::Server;
use tokio::sync::watch;
pub use tools::describe;

use super::engine_source::{EngineSource, Motion};
use crate::{
    control::source::{Profile, SourceEvent},
    engine::Registry,
    host::{Host, Port},
    protocol::{Body, Level, Notice},
};

/// A server that has started, with the bindings checked against its tools.
pub struct McpRunner {
    server: Server,
    bindings: Arc<Bindings>,
    registry: Registry,
    /// One message for each capability that cannot run, saying why.
    pub warnings: Vec<String>,
}

impl McpRunner {
    pub fn new(server: Server, bindings: Bindings) -> Result<Self> {
        server.tools.check_stop_sequence(&bindings)?;
        let (registry, warnings) = server.tools.registry(&bindings);
        Ok(Self { server, bindings: bindings.into(), registry, warnings })
    }

    pub fn profile(&self) -> Profile {
        Profile { has_stop_sequence: !self.bindings.stop.is_empty(), ..Profile::running("mcp") }
    }

    pub async fn serve(self, host: Host, port: Port, until: impl Future<Output = String>) {
        let Self { mut server, bindings, registry, warnings } = self;
        for warning in warnings {
            let notice = Body::Notice(Notice::new(Level::Warning, warning));
            let _ = port.events.try_send(SourceEvent::Event(notice));
        }
        let (robots, motion) = (bindings.robots(), Arc::<Motion>::default());
        let (peer, watched_peer) = watch::channel(Some(server.peer()));
        let (tools, watched_tools) = watch::channel(server.tools.clone());
        let driver =
            driver::McpDriver::new(watched_peer, watched_tools, bindings.clone(), motion.clone());
        let keeper = Keeper {
            peer,
            tools,
            bindings,
            registry: registry.clone(),
            reports: port.events.clone(),
        };
        let source = EngineSource { driver, registry, robots, motion, agent: None };
        tokio::select! {
            () = source.serve(host, port, until) => {}
            () = keeper.keep_running(&mut server) => {}
        }
        server.end().await;
    }
}

#[cfg(test)]
mod tests;
