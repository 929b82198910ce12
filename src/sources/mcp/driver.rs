//! Steps and stop sequences as tool calls, and what they may have left moving.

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
use rmcp::model::Tool;
use tokio::time::timeout;

use super::{
    arguments,
    bindings::{Bindings, Bound, StopCall},
    server::{Link, Pending, Unanswered},
};
use crate::{
    control::source::StopScope,
    draft::template::is_truthy,
    engine::{JsonObject, StepCall, StepFault, ToolReply, parse_outputs},
    sources::engine_source::{Driver, Motion},
};

/// How long a step waits for a server that is starting again.
const RESTART_TIMEOUT: Duration = Duration::from_secs(15);
/// The rules of control raise their alert much sooner, but a late answer still settles the stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the answer to a call that nobody waits for is still listened for.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Tools {
    link: Link,
    tools: HashMap<String, Tool>,
    bindings: Bindings,
    motion: Arc<Motion>,
    /// The robots of the bindings file, each with how many velocities it has been given. The answer
    /// to a zero or a stop says nothing about one that was given since.
    velocities: HashMap<String, AtomicU64>,
}

/// What stands on a robot is named `capability`, with one of these once its call is over.
const VELOCITY: &str = " velocity";
const UNCONFIRMED: &str = " unconfirmed";

fn is_mark(name: &str) -> bool {
    name.ends_with(VELOCITY) || name.ends_with(UNCONFIRMED)
}

/// A call that stands as motion until it is answered.
struct Standing {
    motion: Option<Arc<Motion>>,
    robot_id: String,
    name: String,
    pending: Option<Pending>,
    /// The tool cannot be aborted, so if its step is, the answer is still worth waiting for.
    outlives_its_step: bool,
}

impl Standing {
    fn change(&self, change: impl FnOnce(&mut Vec<String>)) {
        if let Some(motion) = &self.motion {
            motion.change(&self.robot_id, change);
        }
    }

    /// Leaves a mark that only a stop sequence, or later work, takes away.
    fn leave(&self, suffix: &str) {
        let mark = format!("{}{suffix}", self.name);
        self.change(|names| {
            names.retain(|name| *name != mark);
            names.push(mark);
        });
    }

    async fn reply(&mut self) -> Option<Result<ToolReply, Unanswered>> {
        let reply = self.pending.as_mut()?.reply().await;
        self.pending = None;
        if matches!(reply, Err(Unanswered::Lost(_))) {
            self.leave(UNCONFIRMED);
        }
        Some(reply)
    }
}

impl Drop for Standing {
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
            self.leave(UNCONFIRMED);
        }
        self.change(|names| {
            names.iter().position(|name| *name == self.name).map(|place| names.remove(place));
        });
    }
}

impl Tools {
    pub fn new(
        link: Link,
        tools: HashMap<String, Tool>,
        bindings: Bindings,
        motion: Arc<Motion>,
    ) -> Self {
        let robots = bindings.robots().into_iter();
        let velocities = robots.map(|robot| (robot.robot_id, AtomicU64::new(0))).collect();
        Self { link, tools, bindings, motion, velocities }
    }

    fn velocities_given(&self, robot_id: &str) -> u64 {
        self.velocities.get(robot_id).map_or(0, |given| given.load(Relaxed))
    }

    /// Tells the tool its robot if it takes one, and not if it would refuse the argument.
    fn addressed(&self, tool: &str, mut args: JsonObject, robot_id: &str) -> JsonObject {
        let Some(schema) = self.tools.get(tool).map(|tool| &tool.input_schema) else { return args };
        if schema.get("properties").is_some_and(|fields| fields.get("robot_id").is_some()) {
            if !robot_id.is_empty() {
                args.insert("robot_id".into(), robot_id.into());
            }
        } else if schema.get("additionalProperties") == Some(&false.into()) {
            args.shift_remove("robot_id");
        }
        args
    }

    async fn call(
        &self,
        call: &StepCall,
        bound: &Bound,
        robot_id: &str,
    ) -> Result<ToolReply, StepFault> {
        let velocities = self.velocities.get(robot_id);
        if velocities.is_none() && !self.velocities.is_empty() {
            return Err(StepFault::Failed(format!("the bindings name no robot `{robot_id}`")));
        }
        let mut standing = Standing {
            motion: velocities.map(|_| self.motion.clone()),
            robot_id: robot_id.into(),
            name: call.capability.clone(),
            pending: None,
            outlives_its_step: !bound.interruptible && !self.bindings.stop.is_empty(),
        };
        standing.change(|names| names.push(call.capability.clone()));
        if !bound.velocity.is_empty() && !call.only_stops {
            velocities.map(|given| given.fetch_add(1, Relaxed));
            standing.leave(VELOCITY);
        }
        let given = self.velocities_given(robot_id);
        let args = self.addressed(&call.tool, call.args.clone(), robot_id);
        let sent = Pending::send(&self.link, &call.tool, args).await;
        standing.pending = Some(sent.map_err(|error| StepFault::Failed(format!("{error:#}")))?);
        let time_limit = bound.timeout().unwrap_or(Duration::MAX);
        match timeout(time_limit, standing.reply()).await {
            Ok(Some(Ok(mut reply))) => {
                reply.is_error = has_failed(&reply, bound.ok_if.as_deref());
                standing.change(|names| {
                    let zeroed = call.only_stops && self.velocities_given(robot_id) == given;
                    names.retain(|name| match name.strip_prefix(&call.capability) {
                        Some(UNCONFIRMED) => reply.is_error,
                        Some(VELOCITY) => reply.is_error || !zeroed,
                        _ => true,
                    });
                });
                Ok(reply)
            }
            Ok(Some(Err(Unanswered::Refused(cause) | Unanswered::Lost(cause)))) => {
                Err(StepFault::Failed(cause))
            }
            Ok(None) | Err(_) => {
                if let Some(pending) = standing.pending.take() {
                    pending.cancel().await;
                }
                standing.leave(UNCONFIRMED);
                let late = format!(
                    "no answer in {} s, so the call was cancelled",
                    time_limit.as_secs_f64()
                );
                // No retry may start while the goal that timed out still runs.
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
        let args = self.addressed(&call.tool, args, robot_id);
        let exchange = async {
            match Pending::send(&self.link, &call.tool, args).await?.reply().await {
                Ok(reply) if has_failed(&reply, call.ok_if.as_deref()) => Err(eyre!(reply.text)),
                Ok(_) => Ok(()),
                Err(Unanswered::Refused(cause) | Unanswered::Lost(cause)) => Err(eyre!(cause)),
            }
        };
        let outcome =
            timeout(STOP_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(eyre!("no answer")));
        outcome.wrap_err_with(|| call.tool.clone())
    }
}

impl Driver for Tools {
    async fn ready(&self) {
        let is_up =
            |peer: &Option<rmcp::Peer<_>>| peer.as_ref().is_some_and(|p| !p.is_transport_closed());
        let mut link = self.link.clone();
        let _ = timeout(RESTART_TIMEOUT, link.wait_for(is_up)).await;
    }

    async fn dispatch(&self, call: &StepCall, robot_id: &str) -> Result<ToolReply, StepFault> {
        let bound = self.bindings.capabilities.get(&call.capability);
        let bound =
            bound.ok_or_else(|| StepFault::Failed("the capability has no binding".into()))?;
        let mut reply = self.call(call, bound, robot_id).await?;
        if let (Some(field), Some(outputs)) = (&bound.outputs_from, &reply.outputs) {
            reply.outputs = outputs.get(field).and_then(|inner| inner.as_object()).cloned();
        }
        Ok(reply)
    }

    /// A call that was in flight can no longer be answered.
    fn inherit(&self, robot_id: &str, left: &[String]) {
        let as_mark =
            |name: &String| format!("{name}{}", if is_mark(name) { "" } else { UNCONFIRMED });
        self.motion.change(robot_id, |names| {
            for mark in left.iter().map(as_mark) {
                names.retain(|name| *name != mark);
                names.push(mark);
            }
        });
    }

    async fn stop(&self, robot_id: &str, scope: &StopScope) -> Result<String> {
        if self.bindings.stop.is_empty() {
            return Ok("this runner has no stop sequence".into());
        }
        let (mut standing, given) = (Vec::new(), self.velocities_given(robot_id));
        self.motion.change(robot_id, |names| standing.clone_from(names));
        let spares_uninterruptible = matches!(scope, StopScope::Missions(_) | StopScope::Agent);
        let is_due = |call: &StopCall| {
            call.after.as_ref().is_none_or(|id| {
                let spared = spares_uninterruptible
                    && self.bindings.capabilities.get(id).is_some_and(|bound| !bound.interruptible);
                let stands = |suffix| standing.contains(&format!("{id}{suffix}"));
                stands(VELOCITY) || stands(UNCONFIRMED) || stands("") && !spared
            })
        };
        // A halt sends them all, since a goal may stand that this runner never heard of.
        let calls =
            self.bindings.stop.iter().filter(|call| is_due(call) || *scope == StopScope::Halt);
        // All go out at once and in order, so that one that hangs or fails holds back no other.
        let sending = calls.map(async |call| (call, self.send_stop(call, robot_id).await));
        let mut called = Vec::new();
        for (call, outcome) in join_all(sending.collect::<Vec<_>>()).await {
            match outcome {
                Ok(()) => called.push(call.tool.as_str()),
                Err(cause) if is_due(call) => return Err(cause),
                // A robot that has never done this need not have a way to stop it.
                Err(_) => {}
            }
        }
        self.motion.change(robot_id, |names| {
            if self.velocities_given(robot_id) != given {
                standing.retain(|name| !name.ends_with(VELOCITY));
            }
            names.retain(|name| !(is_mark(name) && standing.contains(name)));
        });
        Ok(match called.join(", ") {
            tools if tools.is_empty() => "no stop call applied".into(),
            tools => format!("called {tools}"),
        })
    }
}

/// `ok_if` names a field of the reply that must be truthy.
fn has_failed(reply: &ToolReply, ok_if: Option<&str>) -> bool {
    let holds = |field| {
        let fields = reply.outputs.clone().or_else(|| parse_outputs(&reply.text));
        fields.is_some_and(|fields| fields.get(field).is_some_and(is_truthy))
    };
    reply.is_error || !ok_if.is_none_or(holds)
}
