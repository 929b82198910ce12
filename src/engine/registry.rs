//! Capabilities, and the tools that carry them out.

use color_eyre::eyre::{Result, eyre};
use indexmap::IndexMap;

use super::JsonObject;
use crate::{draft::hint, policy::ToolKind, protocol::Capability};

/// How a capability becomes a tool call.
pub trait CapabilityBinding: Send + Sync {
    fn tool(&self) -> &str;

    /// `robot_id` is the step's robot, or else the mission's. One in the result overrides it.
    fn build_args(&self, inputs: &JsonObject, _robot_id: Option<&str>) -> Result<JsonObject> {
        Ok(inputs.clone())
    }

    /// Reads outputs from a reply's text. It is used when the reply has no outputs of its own.
    fn parse_outputs(&self, _text: &str) -> Option<JsonObject> {
        None
    }

    /// What a call with these inputs can do to the robot.
    fn kind(&self, _inputs: &JsonObject) -> ToolKind {
        ToolKind::Acts
    }

    /// If this capability sets a velocity, the name under which its driver lists that as motion.
    fn velocity(&self, _capability: &str) -> Option<String> {
        None
    }
}

/// A plain tool name is a binding that passes the inputs on as the arguments.
impl CapabilityBinding for String {
    fn tool(&self) -> &str {
        self
    }
}

#[derive(Default)]
pub struct Registry {
    bound: IndexMap<String, (Capability, Box<dyn CapabilityBinding>)>,
    unavailable: IndexMap<String, String>,
}

impl Registry {
    pub fn add(&mut self, capability: Capability, binding: impl CapabilityBinding + 'static) {
        self.bound.insert(capability.id.clone(), (capability, Box::new(binding)));
    }

    /// A step that needs this capability fails with `why`, and not as if its id were unknown.
    pub fn add_unavailable(&mut self, id: &str, why: String) {
        self.unavailable.insert(id.into(), why);
    }

    pub fn capabilities(&self) -> Vec<Capability> {
        let unavailable = self.unavailable.iter().map(|(id, why)| Capability {
            id: id.clone(),
            unavailable: Some(why.clone()),
            ..Capability::default()
        });
        self.bound.values().map(|(capability, _)| capability.clone()).chain(unavailable).collect()
    }

    pub(super) fn get(&self, id: &str) -> Result<(&Capability, &dyn CapabilityBinding)> {
        match (self.bound.get(id), self.unavailable.get(id)) {
            (Some((capability, binding)), _) => Ok((capability, binding.as_ref())),
            (None, Some(why)) => Err(eyre!("{why}")),
            (None, None) => {
                let hint = hint(id, self.bound.keys().map(String::as_str));
                Err(eyre!("unknown capability `{id}`{hint}"))
            }
        }
    }
}
