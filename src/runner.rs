//! The library's public API, which lets a Rust program be a runner with its own [`Dispatcher`].

use std::{error::Error, io, sync::Arc};

use color_eyre::eyre::{Report, Result, eyre};
use serde_json::{Map, Value};

use crate::{
    control::source::{Profile, StopScope},
    engine::{Registry, StepCall, StepFault, ToolReply},
    home::Home,
    host::{self, Host},
    protocol::{self, Field, Robot},
    signals,
    sources::engine_source::{Driver, EngineSource, Motion},
};

/// Why a call or a stop failed. Its text is what the operator reads.
pub type DispatchError = Box<dyn Error + Send + Sync>;

/// Carries out the steps of missions. Many calls can be in progress at once.
pub trait Dispatcher: Send + Sync + 'static {
    /// Makes one attempt at a step. The fields of a JSON object become the step's outputs; any
    /// other value is its text. An error fails the attempt.
    ///
    /// The future is dropped to abort the call: on a cancel if the capability is interruptible,
    /// and on a halt or a shutdown in any case. It must not block its thread.
    fn call(&self, call: Call) -> impl Future<Output = Result<Value, DispatchError>> + Send;

    /// Stops any motion that calls have started on this robot, and describes what was sent, such as
    /// `zero sent to /amr/cmd_vel`. After an error it is called again every second.
    fn stop(&self, robot_id: &str) -> impl Future<Output = Result<String, DispatchError>> + Send;
}

/// One attempt at a step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The id of one of the runner's capabilities.
    pub capability: String,
    /// The id of one of the runner's robots.
    pub robot_id: String,
    /// The step's inputs, with templates resolved.
    pub inputs: Map<String, Value>,
}

/// The error of a call that something other than reins has stopped, such as a bumper.
/// The step is not tried again, and its mission ends as cancelled, with this reason.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Aborted(pub String);

/// Something that a step can ask for. Missions are linted against what it declares.
#[derive(Clone, Debug)]
pub struct Capability(protocol::Capability);

impl Capability {
    /// Creates a capability that is not interruptible and declares no inputs or outputs.
    pub fn new(id: &str) -> Self {
        Self(protocol::Capability { id: id.into(), ..Default::default() })
    }

    /// Lets a cancel abort a call of this capability, instead of waiting for it to finish.
    pub fn interruptible(mut self) -> Self {
        self.0.interruptible = true;
        self
    }

    /// Declares a required input. `kind` is a JSON Schema type, such as `number`.
    pub fn input(mut self, name: &str, kind: &str) -> Self {
        self.0.inputs.get_or_insert_default().insert(name.into(), field(kind, false));
        self
    }

    /// Declares an input that a step may leave out.
    pub fn optional_input(mut self, name: &str, kind: &str) -> Self {
        self.0.inputs.get_or_insert_default().insert(name.into(), field(kind, true));
        self
    }

    /// Declares an output that later steps can use in templates.
    pub fn output(mut self, name: &str, kind: &str) -> Self {
        self.0.outputs.get_or_insert_default().insert(name.into(), field(kind, false));
        self
    }
}

fn field(kind: &str, optional: bool) -> Field {
    Field { kind: kind.into(), optional, description: None }
}

/// A runner on loopback, which the `reins` command finds like any other on this machine.
#[derive(Clone, Debug)]
pub struct Runner {
    name: String,
    robots: Vec<String>,
    capabilities: Vec<Capability>,
}

impl Runner {
    /// Creates a runner whose journal, halts and objectives are stored under `name`.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), robots: Vec::new(), capabilities: Vec::new() }
    }

    /// Adds a robot. The first one added runs the steps that name no robot.
    pub fn robot(mut self, id: &str) -> Self {
        self.robots.extend(protocol::robot_id(id).map(String::from));
        self
    }

    /// Adds a capability.
    pub fn capability(mut self, capability: Capability) -> Self {
        self.capabilities.push(capability);
        self
    }

    /// Serves, on a tokio runtime, until the process is asked to end. It then cancels all work,
    /// stops every robot, and returns.
    ///
    /// # Errors
    ///
    /// Fails if the name is not valid, there is no robot, or the journal or socket cannot be
    /// opened.
    pub async fn serve(self, dispatcher: impl Dispatcher) -> io::Result<()> {
        let invalid = |cause: Report| io::Error::new(io::ErrorKind::InvalidInput, cause);
        if self.robots.is_empty() {
            return Err(invalid(eyre!("a runner needs at least one robot")));
        }
        let options = host::HostOptions::new(Home::locate()?, self.name.parse().map_err(invalid)?);
        let termination = signals::termination()?;
        let (host, port) = Host::open(options, Profile::running("library")).await?;
        let mut registry = Registry::default();
        for Capability(capability) in self.capabilities {
            let tool = capability.id.clone();
            registry.add(capability, tool);
        }
        let robots = self.robots.iter().enumerate().map(|(index, id)| Robot {
            robot_id: id.clone(),
            default: index == 0,
            ..Robot::default()
        });
        let (robots, motion) = (robots.collect(), Arc::<Motion>::default());
        let driver = DispatcherDriver { dispatcher, robots: self.robots };
        let source = EngineSource { driver, registry, robots, motion, agent: None };
        source.serve(host, port, termination).await;
        Ok(())
    }
}

struct DispatcherDriver<D> {
    dispatcher: D,
    robots: Vec<String>,
}

impl<D: Dispatcher> Driver for DispatcherDriver<D> {
    async fn dispatch(&self, call: &StepCall, robot_id: &str) -> Result<ToolReply, StepFault> {
        if !self.robots.iter().any(|known| known == robot_id) {
            return Err(StepFault::Failed(format!("there is no robot `{robot_id}`")));
        }
        let (capability, inputs) = (call.capability.clone(), call.inputs.clone());
        match self.dispatcher.call(Call { capability, robot_id: robot_id.into(), inputs }).await {
            Ok(Value::Object(outputs)) => {
                Ok(ToolReply { outputs: Some(outputs), ..ToolReply::default() })
            }
            Ok(other) => Ok(ToolReply {
                text: crate::draft::template::as_text(&other),
                ..ToolReply::default()
            }),
            Err(error) if error.is::<Aborted>() => Err(StepFault::Aborted(error.to_string())),
            Err(error) => Err(StepFault::Failed(error.to_string())),
        }
    }

    async fn stop(&self, robot_id: &str, _: &StopScope) -> Result<String> {
        self.dispatcher.stop(robot_id).await.map_err(|error| eyre!(error))
    }
}
