//! Runs an operator's missions on reins's engine, with each of the server's tools as a capability.
//! That is how a call is edited and run again.

use std::sync::Arc;

use color_eyre::eyre::{Result, bail};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{
    BUSY, Catalog, InternalRequest, Supervisor,
    calls::{AdmittedCall, RunningCall},
    motion::Owner,
};
use crate::{
    control::{
        admission::{RequestId, Verdict},
        source::{Instruction, SourceEvent, StopScope},
    },
    engine::{CallResult, CapabilityBinding, JsonObject, Registry, StepCall, StepFault, ToolReply},
    policy::ToolKind,
    protocol::{Capability, new_id},
    sources::{
        attach::proxy::{McpResult, ToolCatalog},
        engine_source::{Driver, EngineSource},
        mcp,
    },
};

const MAX_INSTRUCTIONS: usize = 65_536;
/// The engine reads a step's robot from this argument, whatever the tool calls it.
const ROBOT_ID: &str = "robot_id";

pub struct StepRequest {
    call: StepCall,
    reply: oneshot::Sender<CallResult>,
}

impl StepRequest {
    pub(super) fn acts(&self) -> bool {
        self.call.kind == ToolKind::Acts
    }

    pub(super) fn fail(self, cause: &str) {
        let _ = self.reply.send(Err(StepFault::Failed(cause.into())));
    }
}

/// The supervisor's end of the engine.
pub struct Engine {
    instructions: mpsc::Sender<Instruction>,
    registry: Registry,
}

struct StepDriver {
    requests: mpsc::Sender<StepRequest>,
}

/// Returns the engine's handle, and the task that runs it.
pub fn engine(
    events: mpsc::Sender<SourceEvent>,
    requests: mpsc::Sender<StepRequest>,
) -> (Engine, impl Future<Output = ()> + Send) {
    let (instructions, received) = mpsc::channel(MAX_INSTRUCTIONS);
    let (robots, motion, registry) = <(_, _, Registry)>::default();
    let driver = StepDriver { requests };
    let source = EngineSource { driver, registry: registry.clone(), robots, motion, agent: None };
    (Engine { instructions, registry }, source.run_missions(events, received))
}

impl Driver for StepDriver {
    async fn dispatch(&self, call: &StepCall, _: &str) -> CallResult {
        let (reply, result) = oneshot::channel();
        let _ = self.requests.send(StepRequest { call: call.clone(), reply }).await;
        result.await.unwrap_or_else(|_| Err(StepFault::Failed("the server gave no answer".into())))
    }

    async fn stop(&self, _: &str, _: &StopScope) -> Result<String> {
        bail!("the supervisor sends every stop itself")
    }
}

impl Engine {
    /// Returns the capabilities, for the consoles.
    pub fn use_catalog(&self, catalog: &Arc<Catalog>) -> Vec<Capability> {
        let mut registry = Registry::default();
        for (name, tool) in &catalog.tools {
            let capability =
                Capability { id: name.clone(), interruptible: true, ..mcp::describe(tool) };
            registry.add(capability, ToolAsStep { tool: name.clone(), catalog: catalog.clone() });
        }
        self.registry.replace(&registry);
        registry.capabilities()
    }
}

struct ToolAsStep {
    tool: String,
    catalog: Arc<Catalog>,
}

impl CapabilityBinding for ToolAsStep {
    fn tool(&self) -> &str {
        &self.tool
    }

    fn build_args(&self, inputs: &JsonObject, robot_id: Option<&str>) -> Result<JsonObject> {
        let (mut args, setup) = (inputs.clone(), &self.catalog.setup);
        if self.catalog.names_its_robot(&self.tool) {
            let named = args.entry(setup.robot_argument()).or_insert(robot_id.into());
            if !named.as_str().is_some_and(|id| self.catalog.has_robot(id)) {
                bail!("`{}` must be one of this runner's robots", setup.robot_argument());
            }
        }
        let addressed = setup.addressed(&args.clone().into());
        args.extend((!addressed.is_empty()).then(|| (ROBOT_ID.into(), addressed.into())));
        Ok(args)
    }

    fn kind(&self, inputs: &JsonObject) -> ToolKind {
        self.catalog.kind(&self.tool, &inputs.clone().into())
    }
}

impl Supervisor {
    pub(super) fn instruct_engine(&mut self, instruction: Instruction) {
        match &instruction {
            Instruction::Verdict {
                id: RequestId::Step { mission_id },
                verdict: Verdict::Admit(_),
            } => {
                let owner =
                    Owner { robots: self.setup.meant_by(""), mission_id: Some(mission_id.clone()) };
                self.admitted_steps.insert(mission_id.clone(), owner);
            }
            Instruction::Token { mission_id, token, .. } if token.cancelled => {
                self.admitted_steps.remove(mission_id);
            }
            _ => {}
        }
        if self.engine.instructions.try_send(instruction).is_err() {
            self.effects.alert("an operator's mission has missed an instruction".into());
        }
    }

    pub(super) fn send_step(&mut self, StepRequest { call, reply }: StepRequest) {
        let arguments = match self.arguments_of(&call) {
            Ok(arguments) => arguments,
            Err(fault) => return drop(reply.send(Err(fault))),
        };
        let (id, StepCall { tool, kind, mission_id, .. }) = (new_id("step"), call);
        let request = self.remember(InternalRequest::Step { call_id: id.clone() });
        self.proxy.send_internal_call(request, &tool, arguments.clone());
        let robots = self.setup.meant_by(self.setup.addressed(&arguments));
        let owner = Owner { robots, mission_id: Some(mission_id) };
        let call = AdmittedCall { id, tool, arguments, owner }.into();
        self.call_started(RunningCall {
            call,
            kind,
            step: Some((request, reply)),
            is_stopped: false,
        });
    }

    /// The arguments for the server, or why the step must not reach it.
    fn arguments_of(&mut self, call: &StepCall) -> Result<Value, StepFault> {
        let is_admitted = self.admitted_steps.remove(&call.mission_id).is_some();
        if call.kind == ToolKind::Acts && !is_admitted {
            return Err(StepFault::Aborted("a stop came before it could be sent".into()));
        }
        if call.kind == ToolKind::Acts
            && (self.may_send_stopped_work() || !self.listing.is_loaded || self.fault.is_some())
        {
            return Err(StepFault::Failed(BUSY.into()));
        }
        let mut arguments = call.args.clone();
        let own =
            call.inputs.get(ROBOT_ID).filter(|_| self.catalog.takes_argument(&call.tool, ROBOT_ID));
        let is_wanted =
            self.catalog.names_its_robot(&call.tool) && self.setup.robot_argument() == ROBOT_ID;
        match own {
            Some(own) => drop(arguments.insert(ROBOT_ID.into(), own.clone())),
            None if is_wanted => {}
            None => drop(arguments.shift_remove(ROBOT_ID)),
        }
        let arguments = Value::Object(arguments);
        let redirect = self.catalog.redirect(&call.tool, &arguments).map_err(StepFault::Failed)?;
        Ok(redirect.map_or(arguments, |redirect| redirect.arguments))
    }

    pub(super) fn step_answered(&mut self, call_id: &str, result: McpResult) {
        let running = self.call_closed(call_id, result.is_error);
        if let Some((_, reply)) = running.and_then(|running| running.step) {
            let (text, outputs, is_error) = (result.whole_text(), result.body(), result.is_error);
            let picture =
                result.pictures.into_iter().next().map(|(it, base64)| (it.into(), base64));
            let _ = reply.send(Ok(ToolReply { text, outputs, is_error, picture }));
        }
    }
}
