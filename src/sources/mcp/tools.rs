//! The server's tools, and the capabilities that they and the bindings make.

use color_eyre::eyre::{Result, WrapErr, bail};
use indexmap::IndexMap;
use rmcp::{Peer, RoleClient, model::Tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    bindings::{Bindings, ToolBinding},
    call,
};
use crate::{
    draft::hint,
    engine::{JsonObject, Registry},
    protocol::{Capability, Field},
};

const MAX_PAGES: usize = 1_000;

#[derive(Clone, Deserialize)]
struct ListedTool {
    #[serde(flatten)]
    tool: Tool,
    /// Only MCP 2025-11-25 has this field.
    #[serde(default)]
    execution: Value,
}

#[derive(Clone, Default)]
pub struct Tools(IndexMap<String, ListedTool>);

impl Tools {
    pub async fn list(peer: &Peer<RoleClient>) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<ListedTool>,
            next_cursor: Option<String>,
        }
        let (mut tools, mut params) = (IndexMap::new(), JsonObject::new());
        for _ in 0..MAX_PAGES {
            let page = call::request(peer, "tools/list", params.clone().into()).await?;
            let page = Page::deserialize(page).wrap_err("its list of tools is not valid")?;
            tools.extend(page.tools.into_iter().map(|it| (it.tool.name.to_string(), it)));
            let Some(cursor) = page.next_cursor else { return Ok(Self(tools)) };
            params.insert("cursor".into(), json!(cursor));
        }
        bail!("its list of tools has more than {MAX_PAGES} pages")
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.get(name).map(|listed| &listed.tool)
    }

    pub fn needs_task(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|listed| listed.execution["taskSupport"] == "required")
    }

    fn lacking(&self, tool: &str) -> String {
        format!("the server has no tool `{tool}`{}", hint(tool, self.0.keys().map(String::as_str)))
    }

    pub fn check_stop_sequence(&self, bindings: &Bindings) -> Result<()> {
        match bindings.stop.iter().find(|call| self.get(&call.tool).is_none()) {
            Some(call) => bail!("the stop sequence cannot be sent: {}", self.lacking(&call.tool)),
            None => Ok(()),
        }
    }

    /// Also returns one message for each capability that cannot run, saying why.
    pub fn registry(&self, bindings: &Bindings) -> (Registry, Vec<String>) {
        let bound = match bindings.capabilities.is_empty() {
            true => self.0.keys().map(|name| (name.clone(), ToolBinding::plain(name))).collect(),
            false => bindings.capabilities.clone(),
        };
        let (mut registry, mut warnings) = (Registry::default(), Vec::new());
        for (id, mut binding) in bound {
            match self.get(&binding.tool) {
                Some(tool) => {
                    let hint = tool.annotations.as_ref().and_then(|it| it.read_only_hint);
                    binding.only_reads = binding.only_reads.or(hint);
                    registry.add(binding.capability(&id, describe(tool)), binding);
                }
                None => {
                    registry.add_unavailable(&id, self.lacking(&binding.tool));
                    warnings
                        .push(format!("`{id}` is unavailable: {}", self.lacking(&binding.tool)));
                }
            }
        }
        (registry, warnings)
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
