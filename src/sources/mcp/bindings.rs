//! Parses the bindings file: the robots, the tool for each capability, and the stop calls.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::{arguments, driver::VELOCITY};
use crate::{
    draft::hint,
    engine::{CapabilityBinding, JsonObject, parse_outputs},
    policy::{ToolKind, is_zero_velocity},
    protocol::{Capability, Field, Robot, limits, robot_id},
};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bindings {
    robots: Vec<NamedRobot>,
    /// If this is empty, each of the server's tools becomes a capability of the same name.
    pub capabilities: IndexMap<String, ToolBinding>,
    pub stop: Vec<StopCall>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedRobot {
    id: String,
    name: Option<String>,
    kind: Option<String>,
    #[serde(default)]
    default: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolBinding {
    pub tool: String,
    description: Option<String>,
    pub interruptible: bool,
    timeout_seconds: Option<f64>,
    inputs: Option<IndexMap<String, DeclaredField>>,
    outputs: Option<IndexMap<String, DeclaredField>>,
    /// The tool's arguments, as templates. If this is missing, the step's inputs are passed as is.
    args: Option<JsonObject>,
    /// The inputs that set a velocity. The robot keeps moving until a call sets them all to zero.
    pub velocity: Vec<String>,
    /// The call moves nothing. Without this key, the tool's own `readOnlyHint` says whether it does.
    pub only_reads: Option<bool>,
    /// The field of the reply that must be truthy, for tools that fail without `isError`.
    pub ok_if: Option<String>,
    /// A failure that the reply's body reports in one of the usual ways fails the step.
    pub check_reply: bool,
    /// The field of the reply that holds the outputs.
    pub outputs_from: Option<String>,
    #[serde(skip)]
    default_robot: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DeclaredField {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    optional: bool,
    default: Option<Value>,
    description: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StopCall {
    pub tool: String,
    #[serde(default)]
    pub args: JsonObject,
    /// Except in a halt, the call is sent only if this capability may have left the robot moving.
    pub after: Option<String>,
    pub ok_if: Option<String>,
}

impl Bindings {
    pub fn parse(text: &str) -> Result<Self> {
        let mut bindings: Self = toml::from_str(text)?;
        if bindings.robots.is_empty()
            && bindings.capabilities.is_empty()
            && bindings.stop.is_empty()
        {
            bail!("it is empty; leave --bindings out to serve each tool as it is");
        }
        bindings.check_robots()?;
        bindings.share_default_robot();
        for (id, binding) in &mut bindings.capabilities {
            if binding.tool.is_empty() {
                binding.tool.clone_from(id);
            }
            binding.check().wrap_err_with(|| format!("capabilities.{id}"))?;
        }
        for StopCall { tool, args, after, .. } in &bindings.stop {
            arguments::check(args, Some(&[])).wrap_err_with(|| format!("stop `{tool}`"))?;
            if let Some(id) = after.as_ref().filter(|id| !bindings.capabilities.contains_key(*id)) {
                let hint = hint(id, bindings.capabilities.keys().map(String::as_str));
                bail!("stop `{tool}`: `after` names no capability `{id}`{hint}");
            }
        }
        Ok(bindings)
    }

    /// Adds the robots that the file does not already list.
    pub fn add_robots(&mut self, ids: impl Iterator<Item = String>) {
        let new = Vec::from_iter(ids.filter(|id| self.robots.iter().all(|robot| robot.id != *id)));
        self.robots.extend(new.into_iter().map(|id| NamedRobot { id, ..NamedRobot::default() }));
        self.share_default_robot();
    }

    fn share_default_robot(&mut self) {
        let default =
            self.robots().into_iter().find(|robot| robot.default).map(|robot| robot.robot_id);
        self.capabilities.values_mut().for_each(|it| it.default_robot.clone_from(&default));
    }

    fn check_robots(&self) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        for NamedRobot { id, .. } in &self.robots {
            if robot_id(id) != Some(id) || id.len() > limits::ID_BYTES || !seen.insert(id) {
                bail!("robots: the id `{id}` is blank, padded, too long or repeated");
            }
        }
        if self.robots.iter().filter(|robot| robot.default).count() > 1 {
            bail!("robots: only one can be the default");
        }
        if self.robots.is_empty() && !self.stop.is_empty() {
            bail!("a stop sequence is sent to a robot: name one under [[robots]]");
        }
        Ok(())
    }

    /// Lists the robots. The first is the default, unless another is marked as the default.
    pub fn robots(&self) -> Vec<Robot> {
        let default = self.robots.iter().position(|robot| robot.default).unwrap_or(0);
        let robots = self.robots.iter().enumerate().map(|(index, robot)| Robot {
            robot_id: robot.id.clone(),
            name: robot.name.clone(),
            kind: robot.kind.clone(),
            default: index == default,
            transport: Some("mcp".into()),
            ..Robot::default()
        });
        robots.collect()
    }
}

impl ToolBinding {
    pub fn plain(tool: &str) -> Self {
        Self { tool: tool.into(), check_reply: true, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        if self.timeout_seconds.is_some() && self.timeout().is_none_or(|span| span.is_zero()) {
            bail!("`timeout_seconds` must be more than 0");
        }
        let names: Option<Vec<_>> =
            self.inputs.as_ref().map(|inputs| inputs.keys().map(String::as_str).collect());
        self.velocity.iter().try_for_each(|name| arguments::require(name, names.as_deref()))?;
        self.args.iter().try_for_each(|args| arguments::check(args, names.as_deref()))
    }

    pub fn timeout(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.timeout_seconds?).ok()
    }

    /// Builds the capability. Anything that the file leaves out comes from the tool's own schema.
    pub fn capability(&self, id: &str, tool: Capability) -> Capability {
        let field = |(name, declared): (&String, &DeclaredField)| {
            let DeclaredField { kind, optional, default, description } = declared.clone();
            (name.clone(), Field { kind, optional: optional || default.is_some(), description })
        };
        let fields = |all: &IndexMap<String, DeclaredField>| all.iter().map(field).collect();
        let tool_inputs = tool.inputs.filter(|_| self.args.is_none());
        let tool_outputs = tool.outputs.filter(|_| self.outputs_from.is_none());
        Capability {
            id: id.into(),
            description: self.description.clone().or(tool.description),
            inputs: self.inputs.as_ref().map(fields).or(tool_inputs),
            outputs: self.outputs.as_ref().map(fields).or(tool_outputs),
            interruptible: self.interruptible,
            blocks_base: !self.velocity.is_empty(),
            unavailable: None,
        }
    }

    fn with_defaults(&self, inputs: &JsonObject) -> Result<JsonObject> {
        let mut inputs = inputs.clone();
        for (name, declared) in self.inputs.iter().flatten() {
            let given = inputs.get(name).filter(|value| !value.is_null());
            match (given, &declared.default) {
                (None, Some(default)) => drop(inputs.insert(name.clone(), default.clone())),
                (None, None) if !declared.optional => return Err(eyre!("`{name}` is missing")),
                _ => {}
            }
        }
        Ok(inputs)
    }
}

impl CapabilityBinding for ToolBinding {
    fn tool(&self) -> &str {
        &self.tool
    }

    fn build_args(&self, inputs: &JsonObject, robot_id: Option<&str>) -> Result<JsonObject> {
        let inputs = self.with_defaults(inputs)?;
        match &self.args {
            Some(args) => {
                arguments::fill(args, &inputs, robot_id.or(self.default_robot.as_deref()))
            }
            None => Ok(inputs),
        }
    }

    fn parse_outputs(&self, text: &str) -> Option<JsonObject> {
        parse_outputs(text)?.get(self.outputs_from.as_ref()?)?.as_object().cloned()
    }

    fn kind(&self, inputs: &JsonObject) -> ToolKind {
        let is_zero =
            |inputs: &JsonObject, name| inputs.get(name).and_then(Value::as_f64) == Some(0.0);
        let all_zero = |inputs| self.velocity.iter().all(|name| is_zero(&inputs, name));
        let only_stops = match self.velocity.is_empty() {
            true => self.build_args(inputs, None).is_ok_and(|it| is_zero_velocity(&it.into())),
            false => self.with_defaults(inputs).is_ok_and(all_zero),
        };
        match self.only_reads {
            _ if only_stops => ToolKind::Stops,
            Some(true) if self.velocity.is_empty() => ToolKind::Reads,
            _ => ToolKind::Acts,
        }
    }

    fn velocity(&self, capability: &str) -> Option<String> {
        (!self.velocity.is_empty()).then(|| format!("{capability}{VELOCITY}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_shipped_bindings_build_agenticros_s_arguments() {
        let bindings = Bindings::parse(include_str!("../../../assets/bindings/agenticros.toml"));
        let drive = &bindings.unwrap().capabilities["drive_base"];
        let inputs = JsonObject::from_iter([("linear_x".into(), json!(0.3))]);
        let args = drive.build_args(&inputs, None).unwrap();
        assert_eq!(args["message"]["linear"], json!({"x": 0.3, "y": 0, "z": 0}));
        assert_eq!(args["message"]["angular"]["z"], 0);
        assert_eq!(drive.kind(&inputs), ToolKind::Acts);
        assert_eq!(drive.kind(&JsonObject::new()), ToolKind::Stops);
    }

    #[test]
    fn a_wrong_file_names_its_mistake() {
        for (text, cause) in [
            ("# to do", "it is empty"),
            ("[capabilities.go]\ninteruptible = true", "unknown field `interuptible`"),
            ("[capabilities.go]\ntimeout_seconds = -1", "more than 0"),
            ("[capabilities.go]\nargs.x = '{{x}}'", "{{inputs.NAME}} or {{robot_id}}"),
            (
                "[capabilities.go]\ninputs.speed.type = 'number'\nargs.x = '{{inputs.sped}}'",
                "`speed`?",
            ),
            ("[[stop]]\ntool = 'brake'", "name one under [[robots]]"),
            ("robots = [{id = 'a'}, {id = 'a'}]", "repeated"),
            ("robots = [{id = 'a'}]\nstop = [{tool = 'b', after = 'go'}]", "no capability `go`"),
        ] {
            let error = format!("{:#}", Bindings::parse(text).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
