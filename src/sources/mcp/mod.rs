//! A source that runs missions by calling the tools of any MCP server.

mod arguments;
mod bindings;
mod driver;
mod process;
mod server;

use std::{collections::HashMap, sync::Arc};

pub use bindings::Bindings;
use bindings::ToolBinding;
use color_eyre::eyre::{Result, bail};
use indexmap::IndexMap;
use rmcp::model::Tool;
use serde_json::Value;
pub use server::Server;
use tokio::sync::watch;

use super::engine_source::{EngineSource, Motion};
use crate::{
    control::source::{Profile, SourceEvent},
    draft::hint,
    engine::{JsonObject, Registry},
    host::{Host, Port},
    protocol::{Body, Capability, Field, Level, Notice},
};

/// A server that has started, with the bindings checked against its tools.
pub struct McpRunner {
    server: Server,
    bindings: Bindings,
    tools: HashMap<String, Tool>,
    registry: Registry,
    /// One message for each capability that cannot run, saying why.
    pub warnings: Vec<String>,
}

impl McpRunner {
    pub fn new(server: Server, mut bindings: Bindings) -> Result<Self> {
        let names = || server.tools.iter().map(|tool| &*tool.name);
        let lacking =
            |tool: &str| format!("the server has no tool `{tool}`{}", hint(tool, names()));
        let tools: HashMap<_, _> = names().map(String::from).zip(server.tools.clone()).collect();
        if let Some(call) = bindings.stop.iter().find(|call| !tools.contains_key(&call.tool)) {
            bail!("the stop sequence cannot be sent: {}", lacking(&call.tool));
        }
        if bindings.capabilities.is_empty() {
            bindings.capabilities =
                names().map(|name| (name.into(), ToolBinding::plain(name))).collect();
        }
        let (mut registry, mut warnings) = (Registry::default(), Vec::new());
        for (id, binding) in &mut bindings.capabilities {
            match tools.get(&binding.tool) {
                Some(tool) => {
                    let hint = tool.annotations.as_ref().and_then(|it| it.read_only_hint);
                    binding.only_reads = binding.only_reads.or(hint);
                    registry.add(binding.capability(id, describe(tool)), binding.clone())
                }
                None => {
                    registry.add_unavailable(id, lacking(&binding.tool));
                    warnings.push(format!("`{id}` is unavailable: {}", lacking(&binding.tool)));
                }
            }
        }
        Ok(Self { server, bindings, tools, registry, warnings })
    }

    pub fn profile(&self) -> Profile {
        Profile { has_stop_sequence: !self.bindings.stop.is_empty(), ..Profile::running("mcp") }
    }

    pub async fn serve(self, host: Host, port: Port, until: impl Future<Output = String>) {
        let Self { server, bindings, tools, registry, warnings } = self;
        for warning in warnings {
            let notice = Body::Notice(Notice::new(Level::Warning, warning));
            let _ = port.events.try_send(SourceEvent::Event(notice));
        }
        let (robots, motion) = (bindings.robots(), Arc::<Motion>::default());
        let (peer, watched) = watch::channel(Some(server.peer()));
        let driver = driver::McpDriver::new(watched, tools, bindings, motion.clone());
        let source = EngineSource { driver, registry, robots, motion, agent: None };
        let restarting = server.keep_running(peer, port.events.clone());
        tokio::select! {
            () = source.serve(host, port, until) => {}
            () = restarting => {}
        }
    }
}

pub fn describe(tool: &Tool) -> Capability {
    Capability {
        description: tool.description.as_deref().map(String::from),
        inputs: fields(&tool.input_schema),
        outputs: tool.output_schema.as_deref().and_then(fields),
        ..Capability::default()
    }
}

/// Converts a JSON Schema's properties to fields. A `type` that is not one name becomes `any`.
fn fields(schema: &JsonObject) -> Option<IndexMap<String, Field>> {
    let required = schema.get("required").and_then(Value::as_array);
    let properties = schema.get("properties")?.as_object()?.iter().map(|(name, property)| {
        let text = |key| property.get(key).and_then(Value::as_str).map(String::from);
        let field = Field {
            kind: text("type").unwrap_or_else(|| "any".into()),
            optional: !required.is_some_and(|names| names.iter().any(|other| other == name)),
            description: text("description"),
        };
        (name.clone(), field)
    });
    Some(properties.collect())
}

#[cfg(test)]
mod tests;
