//! The parts of `attach` that know AgenticROS: its tools, its hook and its stops.
//!
//! [`Supervisor`] passes each input to the parts that it concerns. It does no I/O, and neither do
//! the modules here except `hook_files` and `probe`.

mod from_hook;
mod hook_calls;
pub mod hook_files;
pub mod hooks;
mod messages;
mod missions;
mod motion;
pub mod probe;
pub mod routes;
mod tools;

use std::sync::Arc;

use hashlink::LruCache;
use hook_calls::HookCalls;
use hooks::Hooks;
use messages::{FromHook, ToHook};
use missions::HookMissions;
use motion::{Following, MotionTracker};
use routes::LinkChoice;
use serde_json::{Value, json};
use tokio_util::bytes::Bytes;
use tools::Roster;

use super::{
    AttachMode,
    effects::{AttachEffect, AttachEffects, Peer},
    pending_stops::{MAX_REQUESTS, PendingStops},
    proxy::{McpProxy, ProxyOutput, ToolCatalog},
    wiring::Supervise,
};
use crate::{
    clock::Now,
    control::{
        admission::RequestId,
        source::{Instruction, SourceEvent, StopRequest},
    },
    protocol::{Millis, MissionLost, MissionStarted, StopSent},
};

const CANNOT_RUN_YET: &str = "AgenticROS has no MCP here, so reins can start a mission only once its agent \
                              has run one on the present connection to the robots: ask the agent for any mission first";

/// Why reins has called one of AgenticROS's tools itself.
enum InternalCall {
    ListRobots,
    Run { mission_id: String },
    EndFollowing { stop_request: u64, following: Following },
}

pub struct Supervisor {
    mode: AttachMode,
    /// An operator's mission carries its id under this key, so that the agent cannot fake one.
    secret: String,
    link_choice: LinkChoice,
    roster: Arc<Roster>,
    has_listed_robots: bool,
    proxy: McpProxy,
    hooks: Hooks,
    missions: HookMissions,
    hook_calls: HookCalls,
    motion: MotionTracker,
    stops: PendingStops,
    /// Each call is kept with the hook that is making it, unless the call went over MCP.
    internal_calls: LruCache<u64, (InternalCall, Option<u64>)>,
    last_request: u64,
    effects: AttachEffects,
}

impl Supervisor {
    pub fn new(mode: AttachMode, secret: String, link_choice: LinkChoice, now_ms: u64) -> Self {
        let roster = Arc::new(Roster::default());
        let mut supervisor = Self {
            mode,
            proxy: McpProxy::new(roster.clone(), &secret),
            secret,
            link_choice,
            roster,
            has_listed_robots: mode == AttachMode::HookOnly,
            hooks: Hooks::new(mode, now_ms),
            missions: HookMissions::default(),
            hook_calls: HookCalls::default(),
            motion: MotionTracker::default(),
            stops: PendingStops::new(),
            internal_calls: LruCache::new(MAX_REQUESTS),
            last_request: 0,
            effects: AttachEffects::default(),
        };
        supervisor.report_whether_it_can_run();
        supervisor
    }

    fn drain_proxy(&mut self, wall_ms: Millis) {
        while let Some(output) = self.proxy.next_output() {
            match output {
                ProxyOutput::ToServer(line) => self.effects.line(Peer::Server, line),
                ProxyOutput::ToAgent(line) => self.effects.line(Peer::Agent, line),
                ProxyOutput::Event(event) => self.effects.event(event),
                ProxyOutput::InternalResult { request, result } => {
                    self.tool_ended(request, result.is_error.then_some(result.text))
                }
                ProxyOutput::CallClosed { .. }
                | ProxyOutput::CallLost { .. }
                | ProxyOutput::SessionOpened
                | ProxyOutput::ToolsInDoubt { .. } => {}
                ProxyOutput::CallStarted { call_id, tool, arguments, is_edited } => {
                    let edit = is_edited.then_some(&arguments);
                    self.hook_calls.answer(&call_id, Ok(edit), wall_ms, &mut self.effects);
                    self.track_following(&tool, &arguments, None);
                    if let Some(started) = self.missions.take_held(&call_id) {
                        self.begin_agent_mission(call_id, started);
                    }
                }
                ProxyOutput::CallRefused { call_id, reason } => {
                    self.hook_calls.answer(&call_id, Err(&reason), wall_ms, &mut self.effects);
                    let Some(started) = self.missions.take_held(&call_id) else { continue };
                    let mission_id = started.mission_id;
                    self.missions.by_id.remove(&mission_id);
                    self.send(ToHook::Begin { mission_id: &mission_id, refusal: Some(reason) });
                }
            }
        }
    }

    fn hook_connected(&mut self, hook_id: u64, now_ms: u64) {
        self.hooks.connect(hook_id, &mut self.effects);
        // This makes the server load its configuration, which the hook then reports. Only AgenticROS
        // is known to take a call before `initialize`, and the hook shows that it is AgenticROS.
        if !self.has_listed_robots {
            self.call_tool(InternalCall::ListRobots, tools::LIST_ROBOTS, json!({}));
        }
        self.tick(now_ms);
    }

    fn hook_closed(&mut self, hook_id: u64, now_ms: u64) {
        if !self.hooks.disconnect(hook_id, now_ms) {
            return;
        }
        for mission_id in self.missions.run_by(hook_id) {
            self.lose_mission(mission_id, "AgenticROS died while it was running".into());
        }
        self.hook_calls.end(hook_id, None, Some("AgenticROS has ended".into()), &mut self.proxy);
        let left = self.motion.forget_hook(hook_id);
        for (robot_id, names) in &left {
            tracing::warn!(robot_id, ?names, "a hook ended with motion still active");
            let names = names.join(", ");
            self.effects.alert(format!("AgenticROS died with {names} still active on {robot_id}"));
        }
        if !left.is_empty() {
            self.stop_without_hook("AgenticROS has died");
        }
        for request in self.stops.awaiting(hook_id) {
            let cause = "AgenticROS ended before it answered";
            self.effects.event(self.stops.fail(request, self.motion.moving_robots(), cause));
        }
        let unanswered = self.internal_calls.iter().filter(|(_, (_, by))| *by == Some(hook_id));
        for request in Vec::from_iter(unanswered.map(|(request, _)| *request)) {
            self.tool_ended(request, Some("AgenticROS has ended".into()));
        }
        if self.mode == AttachMode::HookOnly && self.hooks.ids().is_empty() {
            self.motion.change_following(&mut self.effects, Vec::clear);
        }
        self.report_whether_it_can_run();
        self.update_state();
    }

    fn send(&mut self, message: ToHook) {
        self.hooks.send(message, &mut self.effects);
    }

    fn update_state(&mut self) {
        let is_idle = self.missions.by_id.is_empty() && self.motion.moving_robots().is_empty();
        if self.hooks.update_state(is_idle, &mut self.effects) {
            self.stop_without_hook(hooks::FROZEN);
        }
    }

    fn report_whether_it_can_run(&mut self) {
        if self.mode == AttachMode::HookOnly {
            let reason = self.hooks.tool_caller(true).is_none().then_some(CANNOT_RUN_YET);
            self.effects.event(SourceEvent::CannotRun(reason));
        }
    }

    fn begin_agent_mission(&mut self, call_id: String, mut started: MissionStarted) {
        let mission_id = started.mission_id.clone();
        self.proxy.mission_started(&call_id, &mission_id);
        let agent = self.proxy.agent_name().or(started.adapter.as_deref());
        started.by = Some(agent.unwrap_or("agent").into());
        self.effects.event(SourceEvent::MissionStarted { started, call_id: Some(call_id) });
        self.send(ToHook::Begin { mission_id: &mission_id, refusal: None });
    }

    fn lose_mission(&mut self, mission_id: String, reason: String) {
        self.missions.end(&mission_id, &mut self.proxy);
        self.effects.event(SourceEvent::Lost(MissionLost { mission_id, reason }));
    }

    fn track_following(&mut self, tool: &str, arguments: &Value, mission_id: Option<String>) {
        if tool != tools::FOLLOW_START && tool != tools::FOLLOW_STOP {
            return;
        }
        let (robot_id, mode) = (self.roster.addressed(arguments), tools::follow_mode(arguments));
        // The mode `node` runs on the robot, and the hook reports that mode like a velocity.
        let starts =
            tool == tools::FOLLOW_START && mode != "node" && self.roster.has_robot(&robot_id);
        let mission = mission_id.as_ref().and_then(|id| self.missions.by_id.get(id));
        let by_operator = mission.is_some_and(|mission| mission.by_operator);
        self.motion.change_following(&mut self.effects, |loops| {
            loops.retain(|it| (&it.robot_id, it.mode) != (&robot_id, mode));
            loops.extend(starts.then_some(Following { robot_id, mode, mission_id, by_operator }));
        });
    }

    /// The hooks cancel goals and zero velocities, and a tool call ends each follow-me loop.
    fn stop(&mut self, stop: StopRequest) {
        self.last_request += 1;
        let (stop_request, loops) = (self.last_request, self.motion.following_covered_by(&stop));
        self.send(ToHook::Stop { request: stop_request, stop: &stop });
        self.proxy.interrupt(&stop);
        self.stops.begin(stop_request, stop, self.hooks.ids(), loops.len());
        for following in loops {
            let arguments = json!({ "robot_id": following.robot_id, "mode": following.mode });
            let call = InternalCall::EndFollowing { stop_request, following };
            self.call_tool(call, tools::FOLLOW_STOP, arguments);
        }
        if self.hooks.ids().is_empty() {
            let cause = "no hook is connected to send it";
            self.effects.event(self.stops.fail(stop_request, self.motion.moving_robots(), cause));
        }
    }

    /// AgenticROS has died or frozen, so the robot link must end the motion that it left active.
    fn stop_without_hook(&mut self, cause: &str) {
        let robots = self.motion.moving_robots().to_vec();
        if !robots.is_empty() {
            self.effects.event(SourceEvent::Failed { robots, cause: cause.into() });
        }
    }

    fn call_tool(&mut self, call: InternalCall, tool: &str, args: Value) {
        self.last_request += 1;
        let (request, has_mcp) = (self.last_request, self.mode == AttachMode::Mcp);
        let hook_id = self.hooks.tool_caller(tool == tools::RUN_MISSION).filter(|_| !has_mcp);
        tracing::debug!(request, tool, hook_id, "internal tool call");
        self.internal_calls.insert(request, (call, hook_id));
        match hook_id {
            Some(id) => {
                self.effects.line(Peer::Hook(id), ToHook::CallTool { request, tool, args }.encode())
            }
            None if has_mcp => self.proxy.send_internal_call(request, tool, args),
            None => self.tool_ended(request, Some(CANNOT_RUN_YET.into())),
        }
    }

    fn tool_ended(&mut self, request: u64, error: Option<String>) {
        let Some((call, _)) = self.internal_calls.remove(&request) else { return };
        error.as_ref().inspect(|_| tracing::warn!(request, "an internal tool call failed"));
        match call {
            InternalCall::ListRobots => {
                self.has_listed_robots = true;
                if let Some(error) = error {
                    self.effects.alert(format!("AgenticROS could not list its robots: {error}"));
                }
            }
            InternalCall::Run { mission_id } => {
                if self.missions.by_id.get(&mission_id).is_some_and(|it| it.hook_id.is_none()) {
                    let cause = error.unwrap_or("it ran where the hook could not see it".into());
                    self.lose_mission(mission_id, format!("AgenticROS did not start it: {cause}"));
                }
            }
            InternalCall::EndFollowing { stop_request, following } => {
                let (ok, name) = (error.is_none(), following.name());
                if ok {
                    let end = |loops: &mut Vec<_>| loops.retain(|it| *it != following);
                    self.motion.change_following(&mut self.effects, end);
                }
                let detail =
                    error.map_or(format!("stop sent for {name}"), |it| format!("{name}: {it}"));
                let result = StopSent { robot_id: following.robot_id, ok, detail: Some(detail) };
                self.effects.event(self.stops.answer(stop_request, None, vec![result]));
            }
        }
    }
}

impl Supervise for Supervisor {
    fn take_effects(&mut self, now: Now) -> Vec<AttachEffect> {
        self.drain_proxy(now.wall_ms);
        let is_starting =
            self.hooks.update_starting(self.has_listed_robots, now.mono_ms, &mut self.effects);
        self.proxy.set_server_starting(is_starting);
        self.drain_proxy(now.wall_ms);
        std::mem::take(&mut self.effects.0)
    }

    fn line(&mut self, peer: Peer, line: Bytes, now_ms: u64) {
        match peer {
            Peer::Agent => self.proxy.agent_line(line, now_ms),
            Peer::Server => {
                self.hooks.server_spoke(now_ms);
                self.proxy.server_line(line);
            }
            Peer::Hook(hook_id) => match FromHook::parse(&line) {
                Ok(message) => self.hook_message(hook_id, message),
                Err(error) => {
                    tracing::warn!(hook_id, column = error.column(), "unreadable hook message");
                    self.effects
                        .alert(format!("a message from the hook could not be read: {error}"));
                }
            },
            Peer::Client(_) | Peer::Bridge(_) => {}
        }
    }

    fn tick(&mut self, now_ms: u64) {
        if self.hooks.ping(now_ms, &mut self.effects) {
            self.update_state();
        }
        self.proxy.tick(now_ms);
    }

    fn instruction(&mut self, instruction: Instruction) {
        match instruction {
            Instruction::Run { mission_id, mission } => {
                let mut plan = mission.json().value();
                plan.as_object_mut().map(|it| it.insert(self.secret.clone(), json!(mission_id)));
                self.missions.by_id.entry(mission_id.clone()).or_default().by_operator = true;
                let arguments = json!({ "mission": plan });
                self.call_tool(InternalCall::Run { mission_id }, tools::RUN_MISSION, arguments);
            }
            Instruction::Token { mission_id, token, abort_any } => {
                self.send(ToHook::Token { mission_id: &mission_id, token, abort_any });
            }
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                let Some(admitted) = verdict.is_admitted() else { return };
                let inputs = verdict.into_edit();
                self.send(ToHook::Admission { mission_id: &mission_id, admitted, inputs });
                let attempt =
                    self.missions.by_id.get_mut(&mission_id).and_then(|it| it.attempt.take());
                if let Some((tool, arguments)) = attempt.filter(|_| admitted) {
                    self.track_following(&tool, &arguments, Some(mission_id));
                }
            }
            Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict } => {
                self.proxy.verdict(&call_id, verdict);
            }
            Instruction::Interrupt { call_id, words } => self.proxy.answer_early(&call_id, words),
            Instruction::Policy { policy, is_asking } => {
                self.proxy.set_reads_need_admission(policy.judges_reads());
                self.hooks.change_limits(&policy, is_asking, &mut self.effects);
            }
            Instruction::Restrict(change) => {
                self.hooks.change_restrictions(change, &mut self.effects)
            }
            Instruction::Stop(stop) => self.stop(stop),
            Instruction::Mirror(_) => {}
        }
    }

    fn connected(&mut self, peer: Peer, now_ms: u64) {
        if let Peer::Hook(hook_id) = peer {
            self.hook_connected(hook_id, now_ms);
        }
    }

    fn closed(&mut self, peer: Peer, now_ms: u64) {
        match peer {
            Peer::Server => self.proxy.server_ended(),
            Peer::Hook(hook_id) => self.hook_closed(hook_id, now_ms),
            _ => {}
        }
    }

    fn runner_ended(&mut self) {
        self.send(ToHook::Close);
    }
}

#[cfg(test)]
mod tests;
