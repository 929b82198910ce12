//! Capabilities, and the tools that carry them out.

use std::sync::Arc;

use color_eyre::eyre::{Result, eyre};
use indexmap::IndexMap;
use tokio::sync::watch;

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

/// Clones share their entries, so a source can change its capabilities while missions run.
#[derive(Clone, Default)]
pub struct Registry(watch::Sender<Entries>);

#[derive(Clone, Default)]
struct Entries {
    bound: IndexMap<String, (Capability, Arc<dyn CapabilityBinding>)>,
    unavailable: IndexMap<String, String>,
}

impl Registry {
    pub fn add(&mut self, capability: Capability, binding: impl CapabilityBinding + 'static) {
        self.0.send_modify(|entries| {
            entries.bound.insert(capability.id.clone(), (capability, Arc::new(binding)));
        });
    }

    /// A step that needs this capability fails with `why`, and not as if its id were unknown.
    pub fn add_unavailable(&mut self, id: &str, why: String) {
        self.0.send_modify(|entries| drop(entries.unavailable.insert(id.into(), why)));
    }

    /// A step that has begun keeps the binding that it began with.
    pub fn replace(&self, other: &Self) {
        let entries = other.0.borrow().clone();
        self.0.send_replace(entries);
    }

    pub fn capabilities(&self) -> Vec<Capability> {
        let Entries { bound, unavailable } = &*self.0.borrow();
        let unavailable = unavailable.iter().map(|(id, why)| Capability {
            id: id.clone(),
            unavailable: Some(why.clone()),
            ..Capability::default()
        });
        bound.values().map(|(capability, _)| capability.clone()).chain(unavailable).collect()
    }

    pub(super) fn get(&self, id: &str) -> Result<(Capability, Arc<dyn CapabilityBinding>)> {
        let Entries { bound, unavailable } = &*self.0.borrow();
        match (bound.get(id), unavailable.get(id)) {
            (Some(entry), _) => Ok(entry.clone()),
            (None, Some(why)) => Err(eyre!("{why}")),
            (None, None) => {
                let hint = hint(id, bound.keys().map(String::as_str));
                Err(eyre!("unknown capability `{id}`{hint}"))
            }
        }
    }
}
