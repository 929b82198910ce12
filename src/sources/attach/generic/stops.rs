//! Carries out a stop: ends the calls that it covers, closes the relay to them, and calls the
//! server's own stop tools. The robot link gets the stop from `control`.

use itertools::Itertools;
use serde_json::Value;

use super::{
    InternalRequest, Supervisor,
    motion::{MotionKey, Owner},
};
use crate::{
    control::{
        robot_link::RobotLinkInstruction,
        source::{SourceEvent, StopRequest, StopScope},
    },
    engine::StepFault,
    protocol::{Level, StopSent},
    ros::RobotLinkInput,
    sources::attach::{
        effects::AttachEffect,
        proxy::{McpResult, stopped_words},
    },
};

/// The robot link may have got a stop before it heard of motion that is this new.
const JUST_BEGUN_MS: u64 = 100;
/// A stop is not sent again while the server may still answer it, as it would only queue behind.
const STOP_TIMEOUT_MS: u64 = 30_000;

/// One call of a stop tool that awaits its answer.
pub struct StopToolCall {
    stop_id: u64,
    /// The number under which the answers of the whole stop are collected.
    attempt: u64,
    sent_ms: u64,
    tool: String,
    robots: Vec<String>,
}

impl Supervisor {
    pub(super) fn stop(&mut self, stop: StopRequest) {
        let words = |robots: &[String]| {
            let stopped = robots.iter().filter(|id| stop.robots.contains(id)).join(", ");
            stopped_words(&stop.scope, if stopped.is_empty() { "its robot" } else { &stopped })
        };
        let covered = self.calls.values().filter(|running| running.is_acting());
        let covered = covered.map(|it| it.call.clone()).filter(|it| it.owner.is_covered_by(&stop));
        for call in covered.collect_vec() {
            self.interrupt(&call.id, &words(&call.owner.robots), StepFault::Aborted);
        }
        self.admitted_steps.retain(|_, owner| !owner.is_covered_by(&stop));
        self.abandoned_on.retain(|id| !stop.robots.contains(id));
        self.stop_streams(&stop, &words(&stop.robots));
        self.stop_motion(&stop);
        if !self.setup.file.stop.is_empty() {
            self.call_stop_tools(stop);
        }
    }

    fn stop_motion(&mut self, stop: &StopRequest) {
        let newest_ms = self.motions.stop(stop);
        if self.setup.link().is_none() {
            return;
        }
        if newest_ms.is_some_and(|began_ms| self.now_ms < began_ms + JUST_BEGUN_MS) {
            self.send_to_link(stop.clone());
        }
        self.motions.leave_to_link();
        self.close_unused_connections();
    }

    /// The agent's stop would wait in the server behind the call that it gave up, so reins acts on it.
    pub(super) fn stop_abandoned_work(&mut self, robots: &[String]) {
        let robots = self.abandoned_on.extract_if(|id| robots.contains(id)).collect_vec();
        if !robots.is_empty() && self.setup.link().is_some() {
            let stop = StopRequest::new(robots, StopScope::DirectCalls);
            self.stop_streams(&stop, "Refused by reins: the agent has sent a stop since.");
            self.stop_by_link(stop);
        }
    }

    /// Zeroes a velocity that stands on this topic, since the rest of its stream will never come.
    pub(super) fn zero_topic(&mut self, topic: &str, cause: &str) {
        let Some(standing) = self.motions.get(&MotionKey::Topic(topic.into())) else { return };
        let Owner { robots, mission_id } = standing.owner.clone();
        let scope = mission_id.map_or(StopScope::DirectCalls, |id| StopScope::Missions(vec![id]));
        self.stop_by_link(StopRequest::new(robots, scope));
        self.effects.notice(Level::Warning, format!("{cause}, so a zero is being sent to {topic}"));
    }

    fn stop_by_link(&mut self, stop: StopRequest) {
        self.motions.stop(&stop);
        self.motions.leave_to_link();
        self.send_to_link(stop);
    }

    fn send_to_link(&mut self, stop: StopRequest) {
        let instruction = RobotLinkInstruction::Stop(stop);
        self.effects.push(AttachEffect::Link(RobotLinkInput::Instruction(instruction)));
    }

    /// A halt always calls them. Another stop does if the robot has had an acting call since the last.
    fn call_stop_tools(&mut self, stop: StopRequest) {
        let is_being_sent = |(_, request): (&u64, &InternalRequest)| {
            matches!(request, InternalRequest::Stop(call)
                if call.stop_id == stop.stop_id && self.now_ms < call.sent_ms + STOP_TIMEOUT_MS)
        };
        if self.requests.iter().any(is_being_sent) {
            return;
        }
        let is_due = |id: &&String| stop.scope == StopScope::Halt || self.acted_on.contains(*id);
        let robots = stop.robots.iter().filter(is_due).cloned().collect_vec();
        let (setup, mut calls) = (self.setup.clone(), Vec::new());
        for call in setup.file.stop.iter().filter(|_| !robots.is_empty()) {
            let argument = setup.robot_argument();
            if self.catalog.names_its_robot(&call.tool) {
                calls.extend(robots.iter().map(|robot_id| {
                    let mut arguments = call.args.clone();
                    arguments.insert(argument.into(), robot_id.clone().into());
                    (&call.tool, arguments, vec![robot_id.clone()])
                }));
            } else {
                calls.push((&call.tool, call.args.clone(), robots.clone()));
            }
        }
        self.last_request += 1;
        let (attempt, stop_id, sent_ms) = (self.last_request, stop.stop_id, self.now_ms);
        if !calls.is_empty() && !self.listing.is_loaded {
            self.stops.begin(attempt, stop, Vec::new(), 0);
            let cause = "the server takes no calls until an agent has connected";
            return self.effects.event(self.stops.fail(attempt, &robots, cause));
        }
        self.stops.begin(attempt, stop, Vec::new(), calls.len());
        for (tool, arguments, robots) in calls {
            let call = StopToolCall { stop_id, attempt, sent_ms, tool: tool.clone(), robots };
            let request = self.remember(InternalRequest::Stop(call));
            self.proxy.send_internal_call(request, tool, Value::Object(arguments));
        }
        self.effects.event(self.stops.answer(attempt, None, Vec::new()));
    }

    pub(super) fn stop_tool_answered(&mut self, call: StopToolCall, result: McpResult) {
        let StopToolCall { attempt, tool, robots, .. } = call;
        let ok = !result.is_error;
        let detail = if ok { format!("called {tool}") } else { format!("{tool}: {}", result.text) };
        let results = robots.into_iter().map(|robot_id| StopSent {
            robot_id,
            ok,
            detail: Some(detail.clone()),
        });
        let stopped = self.stops.answer(attempt, None, results.collect());
        if let Some(SourceEvent::Stopped { results, .. }) = &stopped {
            let done =
                results.iter().filter(|it| it.ok).map(|it| it.robot_id.clone()).collect_vec();
            // A call that began after the stop was sent may have moved the robot again.
            let is_busy = |id: &String| {
                self.calls.values().any(|it| it.is_acting() && it.call.owner.robots.contains(id))
            };
            self.acted_on.retain(|id| !done.contains(id) || is_busy(id));
            self.motions.settle(&done, &mut self.effects);
        }
        self.effects.event(stopped);
    }
}
