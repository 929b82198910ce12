//! The calls that the server is carrying out, whether for the agent or for an operator's step.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::oneshot;

use super::{
    Supervisor,
    motion::{Motion, MotionKey, Owner},
};
use crate::{
    control::source::SourceEvent,
    engine::{CallResult, StepFault},
    policy::{self, ToolKind},
    ros::MotionKind,
};

#[derive(Debug)]
pub struct AdmittedCall {
    pub id: String,
    pub tool: String,
    pub arguments: Value,
    pub owner: Owner,
}

pub struct RunningCall {
    pub call: Arc<AdmittedCall>,
    pub kind: ToolKind,
    /// For an operator's step, the number of its request and where its result goes.
    pub step: Option<(u64, oneshot::Sender<CallResult>)>,
    /// reins has answered in the server's place, and the server has not answered yet.
    pub is_stopped: bool,
}

impl RunningCall {
    pub fn is_acting(&self) -> bool {
        self.kind == ToolKind::Acts && !self.is_stopped
    }
}

impl Supervisor {
    pub(super) fn call_started(&mut self, running: RunningCall) {
        let call = running.call.clone();
        if running.kind == ToolKind::Acts {
            if !self.may_send_stopped_work() {
                self.gate.lift(&call.owner.robots);
            }
            self.acted_on.extend(call.owner.robots.iter().cloned());
            if !self.gate.has_client {
                self.infer_motion(&call);
            }
        }
        if running.kind == ToolKind::Stops {
            self.stop_abandoned_work(&call.owner.robots);
        }
        self.calls.insert(call.id.clone(), running);
    }

    pub(super) fn robots_of_acting(&self, call_id: &str) -> Vec<String> {
        let running = self.calls.get(call_id).filter(|running| running.is_acting());
        running.map(|running| running.call.owner.robots.clone()).unwrap_or_default()
    }

    /// The server may have died in the middle of a motion, so `control` stops those robots.
    pub(super) fn call_lost(&mut self, call_id: &str) {
        let robots = self.robots_of_acting(call_id);
        if !robots.is_empty() {
            let cause = "the connection to the server broke during a call";
            self.effects.alert(format!("{cause}, so {} is being stopped", robots.join(", ")));
            self.effects.event(SourceEvent::Failed { robots, cause: cause.into() });
        }
    }

    /// Without the relay, only a call itself says what may be moving.
    fn infer_motion(&mut self, call: &AdmittedCall) {
        let AdmittedCall { id, tool, arguments, owner } = call;
        let mut motions = vec![(MotionKey::Call(id.clone()), tool.clone(), None)];
        for robot_id in owner.robots.iter().cloned() {
            if self.setup.link().is_some() {
                let key = MotionKey::Unseen { robot_id: robot_id.clone() };
                motions.push((key, String::new(), Some(MotionKind::Inferred)));
            }
            if policy::sets_velocity(arguments) {
                let (name, mission_id) = (format!("{tool} velocity"), owner.mission_id.clone());
                let key = MotionKey::Velocity { robot_id: robot_id.clone() };
                motions.push((key, name.clone(), None));
                self.effects.event(SourceEvent::VelocitySet { robot_id, name, mission_id });
            }
        }
        for (key, name, kind) in motions {
            let motion = Motion { name, owner: owner.clone(), kind };
            self.motions.begin(key, motion, self.now_ms, &mut self.effects);
        }
    }

    pub(super) fn call_closed(&mut self, call_id: &str, is_error: bool) -> Option<RunningCall> {
        let running = self.calls.shift_remove(call_id);
        // An SDK answers a cancelled call with an error at once, even if its work goes on.
        if running.is_some() || !is_error {
            self.motions.end(&MotionKey::Call(call_id.into()), &mut self.effects);
        }
        let running = running?;
        let is_abandoned =
            running.call.owner.robots.iter().any(|id| self.abandoned_on.contains(id));
        if running.is_acting() && is_error && !is_abandoned {
            self.zero_streams_of(call_id);
        } else if running.is_acting() && !is_error {
            self.abandoned_on.retain(|id| !running.call.owner.robots.contains(id));
        }
        if let (ToolKind::Stops, false, [robot_id]) =
            (running.kind, is_error, &running.call.owner.robots[..])
        {
            self.motions
                .end(&MotionKey::Velocity { robot_id: robot_id.clone() }, &mut self.effects);
        }
        Some(running)
    }

    /// Answers a running call with these words, and lets nothing more of it through the relay.
    pub(super) fn interrupt(&mut self, call_id: &str, words: &str, fault: fn(String) -> StepFault) {
        let Some(running) = self.calls.get_mut(call_id).filter(|it| it.is_acting()) else { return };
        running.is_stopped = true;
        self.gate.restrict(&running.call.owner.robots, words);
        // A server need not answer a cancelled call, and the relay must know when this one is over.
        let cancels = !self.gate.has_client;
        let doubt = if cancels { " The robot may still be moving." } else { "" };
        let words = format!("{words}{doubt}");
        match running.step.take() {
            Some((request, reply)) => {
                let _ = reply.send(Err(fault(words)));
                if cancels {
                    self.proxy.cancel_internal_call(request);
                }
            }
            None => {
                self.proxy.answer_early(call_id, words);
                if cancels {
                    self.proxy.cancel_at_server(call_id);
                }
            }
        }
        // Such a call may never be answered, so it is not waited for.
        if cancels {
            self.calls.shift_remove(call_id);
        }
    }

    /// Whether the server's next message may belong to a call that was stopped.
    pub(super) fn may_send_stopped_work(&self) -> bool {
        self.listing.awaits_idle || self.calls.values().any(|running| running.is_stopped)
    }

    pub(super) fn is_server_busy(&self) -> bool {
        self.listing.is_under_way() || self.may_send_stopped_work()
    }
}
