//! Runs steps and stop sequences as MCP tool calls, and tracks what they may have left moving.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use color_eyre::eyre::{Result, WrapErr, eyre};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::{sync::watch, time::timeout};

use super::{
    arguments,
    bindings::{Bindings, StopCall, ToolBinding},
    call::{CallError, SentCall},
    server::PeerWatch,
    tools::Tools,
};
use crate::{
    control::source::StopScope,
    draft::template::is_truthy,
    engine::{JsonObject, StepCall, StepFault, ToolReply, parse_outputs},
    mcp_reply::failure_in,
    policy::ToolKind,
    sources::engine_source::{Driver, Motion},
};

/// How long a step waits for a server that is restarting.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);
/// `control` raises an alert much sooner than this, but a late answer still completes the stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to keep listening for the answer to a call whose step was aborted.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(600);

pub struct McpDriver {
    peer: PeerWatch,
    tools: watch::Receiver<Tools>,
    bindings: Arc<Bindings>,
    motion: Arc<Motion>,
    /// For each robot, how many velocities it has been sent. If this changes while a zero or a stop
    /// is in flight, that call's answer does not prove that the robot has stopped.
    velocities: HashMap<String, AtomicU64>,
}

/// A call in flight is listed as motion under its capability's name. If the robot may still be
/// moving after the call, the name stays with one of these suffixes, and is said to *linger*.
pub const VELOCITY: &str = " velocity";
const UNCONFIRMED: &str = " unconfirmed";

fn is_lingering(name: &str) -> bool {
    name.ends_with(VELOCITY) || name.ends_with(UNCONFIRMED)
}

/// Lists a call as motion on its robot until it is answered.
struct CallInFlight {
    motion: Option<Arc<Motion>>,
    robot_id: String,
    name: String,
    pending: Option<SentCall>,
    /// The tool cannot be aborted, so its answer is still awaited if its step is aborted.
    outlives_its_step: bool,
}

impl CallInFlight {
    fn change(&self, change: impl FnOnce(&mut Vec<String>)) {
        if let Some(motion) = &self.motion {
            motion.change(&self.robot_id, change);
        }
    }

    /// Keeps the call listed as motion, until a stop sequence or a later successful call.
    fn linger(&self, suffix: &str) {
        let lingering = format!("{}{suffix}", self.name);
        self.change(|names| {
            names.retain(|name| *name != lingering);
            names.push(lingering);
        });
    }

    async fn reply(&mut self) -> Option<Result<ToolReply, CallError>> {
        let reply = self.pending.as_mut()?.reply().await;
        self.pending = None;
        if matches!(reply, Err(CallError::Lost(_))) {
            self.linger(UNCONFIRMED);
        }
        Some(reply)
    }
}

impl Drop for CallInFlight {
    fn drop(&mut self) {
        if self.outlives_its_step
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && let pending @ Some(_) = self.pending.take()
        {
            let (motion, robot_id, name) =
                (self.motion.take(), self.robot_id.clone(), self.name.clone());
            let mut orphan = Self { motion, robot_id, name, pending, outlives_its_step: false };
            runtime.spawn(async move { drop(timeout(ORPHAN_TIMEOUT, orphan.reply()).await) });
            return;
        }
        if self.pending.is_some() {
            self.linger(UNCONFIRMED);
        }
        self.change(|names| {
            names.iter().position(|name| *name == self.name).map(|place| names.remove(place));
        });
    }
}

impl McpDriver {
    pub fn new(
        peer: PeerWatch,
        tools: watch::Receiver<Tools>,
        bindings: Arc<Bindings>,
        motion: Arc<Motion>,
    ) -> Self {
        let robots = bindings.robots().into_iter();
        let velocities = robots.map(|robot| (robot.robot_id, AtomicU64::new(0))).collect();
        Self { peer, tools, bindings, motion, velocities }
    }

    fn velocities_given(&self, robot_id: &str) -> u64 {
        self.velocities.get(robot_id).map_or(0, |given| given.load(Relaxed))
    }

    /// Adds `robot_id` if the tool takes it, and removes it if the tool's schema would reject it.
    fn addressed(&self, tool: &str, mut args: JsonObject, robot_id: &str) -> JsonObject {
        let tools = self.tools.borrow();
        let Some(schema) = tools.get(tool).map(|tool| &tool.input_schema) else { return args };
        if schema.get("properties").is_some_and(|fields| fields.get("robot_id").is_some()) {
            if !robot_id.is_empty() {
                args.insert("robot_id".into(), robot_id.into());
            }
        } else if schema.get("additionalProperties") == Some(&false.into()) {
            args.shift_remove("robot_id");
        }
        args
    }

    async fn send(&self, tool: &str, args: JsonObject, robot_id: &str) -> Result<SentCall> {
        let needs_task = self.tools.borrow().needs_task(tool);
        SentCall::send(&self.peer, tool, self.addressed(tool, args, robot_id), needs_task).await
    }

    async fn call(
        &self,
        call: &StepCall,
        binding: &ToolBinding,
        robot_id: &str,
    ) -> Result<ToolReply, StepFault> {
        let velocities = self.velocities.get(robot_id);
        if velocities.is_none() && !self.velocities.is_empty() {
            return Err(StepFault::Failed(format!("the bindings name no robot `{robot_id}`")));
        }
        let mut in_flight = CallInFlight {
            motion: velocities.map(|_| self.motion.clone()),
            robot_id: robot_id.into(),
            name: call.capability.clone(),
            pending: None,
            outlives_its_step: !binding.interruptible && !self.bindings.stop.is_empty(),
        };
        in_flight.change(|names| names.push(call.capability.clone()));
        if call.velocity.is_some() {
            velocities.map(|given| given.fetch_add(1, Relaxed));
            in_flight.linger(VELOCITY);
        }
        let given = self.velocities_given(robot_id);
        let sent = self.send(&call.tool, call.args.clone(), robot_id).await;
        in_flight.pending = Some(sent.map_err(|error| StepFault::Failed(format!("{error:#}")))?);
        let time_limit = binding.timeout().unwrap_or(Duration::MAX);
        match timeout(time_limit, in_flight.reply()).await {
            Ok(Some(Ok(mut reply))) => {
                reply.is_error = has_failed(&reply, binding.ok_if.as_deref());
                if binding.check_reply && !reply.is_error {
                    check_reply(&mut reply);
                }
                tracing::debug!(call.tool, reply.is_error, "tool answered");
                in_flight.change(|names| {
                    let zeroed =
                        call.kind == ToolKind::Stops && self.velocities_given(robot_id) == given;
                    names.retain(|name| match name.strip_prefix(&call.capability) {
                        Some(UNCONFIRMED) => reply.is_error,
                        Some(VELOCITY) => reply.is_error || !zeroed,
                        _ => true,
                    });
                });
                Ok(reply)
            }
            Ok(Some(Err(CallError::Refused(cause) | CallError::Lost(cause)))) => {
                tracing::warn!(call.tool, robot_id, "tool call got no result");
                Err(StepFault::Failed(cause))
            }
            Ok(None) | Err(_) => {
                if let Some(pending) = in_flight.pending.take() {
                    pending.cancel().await;
                }
                in_flight.linger(UNCONFIRMED);
                let seconds = time_limit.as_secs_f64();
                tracing::warn!(call.tool, robot_id, seconds, "tool call timed out");
                let late = format!("no answer in {seconds} s, so the call was cancelled");
                // Stop the robot, so that no retry starts while the timed-out goal still runs.
                let scope = StopScope::Missions(vec![call.mission_id.clone()]);
                Err(match self.stop(robot_id, &scope).await {
                    Ok(_) => StepFault::Failed(late),
                    Err(cause) => {
                        StepFault::Aborted(format!("{late}; the stop sequence failed: {cause}"))
                    }
                })
            }
        }
    }

    async fn send_stop(&self, call: &StopCall, robot_id: &str) -> Result<()> {
        let args = arguments::fill(&call.args, &JsonObject::new(), Some(robot_id))?;
        let exchange = async {
            match self.send(&call.tool, args, robot_id).await?.reply().await {
                Ok(reply) if has_failed(&reply, call.ok_if.as_deref()) => Err(eyre!(reply.text)),
                Ok(_) => Ok(()),
                Err(CallError::Refused(cause) | CallError::Lost(cause)) => Err(eyre!(cause)),
            }
        };
        let outcome =
            timeout(STOP_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(eyre!("no answer")));
        match outcome.is_ok() {
            true => tracing::info!(call.tool, robot_id, "stop call succeeded"),
            false => tracing::warn!(call.tool, robot_id, "stop call failed"),
        }
        outcome.wrap_err_with(|| call.tool.clone())
    }
}

impl Driver for McpDriver {
    async fn ready(&self) {
        let is_up =
            |peer: &Option<rmcp::Peer<_>>| peer.as_ref().is_some_and(|p| !p.is_transport_closed());
        let mut peer = self.peer.clone();
        let _ = timeout(RESTART_TIMEOUT, peer.wait_for(is_up)).await;
    }

    async fn dispatch(&self, call: &StepCall, robot_id: &str) -> Result<ToolReply, StepFault> {
        let plain = ToolBinding::plain(&call.tool);
        let binding = self.bindings.capabilities.get(&call.capability).unwrap_or(&plain);
        let mut reply = self.call(call, binding, robot_id).await?;
        if let (Some(field), Some(outputs)) = (&binding.outputs_from, &reply.outputs) {
            reply.outputs = outputs.get(field).and_then(|inner| inner.as_object()).cloned();
        }
        Ok(reply)
    }

    /// A call that the previous run had in flight will never be answered, so its name lingers.
    fn inherit(&self, robot_id: &str, left: &[String]) {
        let as_lingering =
            |name: &String| format!("{name}{}", if is_lingering(name) { "" } else { UNCONFIRMED });
        self.motion.change(robot_id, |names| {
            for lingering in left.iter().map(as_lingering) {
                names.retain(|name| *name != lingering);
                names.push(lingering);
            }
        });
    }

    async fn stop(&self, robot_id: &str, scope: &StopScope) -> Result<String> {
        if *scope == StopScope::DirectCalls {
            return Ok("only missions run here".into());
        }
        if self.bindings.stop.is_empty() {
            return Ok("this runner has no stop sequence".into());
        }
        let (mut listed, given) = (Vec::new(), self.velocities_given(robot_id));
        self.motion.change(robot_id, |names| listed.clone_from(names));
        let spares_uninterruptible = matches!(scope, StopScope::Missions(_) | StopScope::Agent);
        let is_due = |call: &StopCall| {
            call.after.as_ref().is_none_or(|id| {
                let spared = spares_uninterruptible
                    && self.bindings.capabilities.get(id).is_some_and(|it| !it.interruptible);
                let is_listed = |suffix| listed.contains(&format!("{id}{suffix}"));
                is_listed(VELOCITY) || is_listed(UNCONFIRMED) || is_listed("") && !spared
            })
        };
        // A halt sends every stop call, since there may be a goal that this runner does not know.
        let calls =
            self.bindings.stop.iter().filter(|call| is_due(call) || *scope == StopScope::Halt);
        // The calls start in order but run concurrently, so that one that hangs delays no other.
        let sending = calls.map(async |call| (call, self.send_stop(call, robot_id).await));
        let mut called = Vec::new();
        for (call, outcome) in join_all(sending.collect::<Vec<_>>()).await {
            match outcome {
                Ok(()) => called.push(call.tool.as_str()),
                Err(cause) if is_due(call) => return Err(cause),
                // A stop may fail for something that this robot was not known to be doing.
                Err(_) => {}
            }
        }
        self.motion.change(robot_id, |names| {
            if self.velocities_given(robot_id) != given {
                listed.retain(|name| !name.ends_with(VELOCITY));
            }
            names.retain(|name| !(is_lingering(name) && listed.contains(name)));
        });
        Ok(match called.join(", ") {
            tools if tools.is_empty() => "no stop call applied".into(),
            tools => format!("called {tools}"),
        })
    }
}

/// Whether a call failed. `ok_if` names a field of the reply that must be truthy.
fn has_failed(reply: &ToolReply, ok_if: Option<&str>) -> bool {
    let holds = |field| {
        let fields = reply.outputs.clone().or_else(|| parse_outputs(&reply.text));
        fields.is_some_and(|fields| fields.get(field).is_some_and(is_truthy))
    };
    reply.is_error || !ok_if.is_none_or(holds)
}

/// Makes an error of a reply whose body reports a failure. The body stays, as the step's outputs.
fn check_reply(reply: &mut ToolReply) {
    let in_text = parse_outputs(&reply.text);
    let mut bodies = reply.outputs.iter().chain(&in_text);
    if let Some(cause) = bodies.find_map(|body| failure_in(&Value::Object(body.clone()))) {
        reply.outputs = reply.outputs.take().or(in_text);
        (reply.text, reply.is_error) = (cause, true);
    }
}
