//! The parts of `attach` that supervise any MCP server but AgenticROS.
//!
//! [`Supervisor`] passes each input to the parts that it concerns. It does no I/O.

mod calls;
mod catalog;
mod gate;
mod listing;
mod motion;
mod ros_mcp;
mod steps;
mod stops;
mod tools_file;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use calls::{AdmittedCall, RunningCall};
use catalog::Catalog;
pub use catalog::Setup;
use gate::Gate;
use hashlink::LruCache;
use indexmap::IndexMap;
use itertools::Itertools;
use listing::Listing;
use motion::{Motions, Owner};
use steps::Engine;
pub use steps::{StepRequest, engine};
use stops::StopToolCall;
use tokio_util::bytes::Bytes;
pub use tools_file::ToolsFile;

use super::{
    effects::{AttachEffect, AttachEffects, Peer},
    pending_stops::{MAX_REQUESTS, PendingStops},
    proxy::{CallInfo, McpProxy, ProxyOutput},
    wiring::Supervise,
};
use crate::{
    clock::Now,
    control::{
        admission::RequestId,
        source::{Instruction, RestrictionChange, Restrictions, SourceEvent},
    },
    engine::StepFault,
    policy::ToolKind,
    protocol::Robot,
    ros::RobotLinkInput,
};

/// How long calls wait for a server that is starting, before they are refused.
const START_TIMEOUT_MS: u64 = 30_000;
/// The same for a server that is busy. A call must not move a robot long after it was made.
const BUSY_TIMEOUT_MS: u64 = 3_000;
const BUSY: &str =
    "the server is still busy, so this call did not run. Try it again in a few seconds";
const NO_AGENT_YET: &str = "the server takes no calls until an agent has connected to it";

/// Why reins has sent the server a request of its own.
enum InternalRequest {
    ListTools,
    /// Points ros-mcp at the relay.
    Redirect,
    Stop(StopToolCall),
    Step {
        call_id: String,
    },
}

pub struct Supervisor {
    setup: Arc<Setup>,
    catalog: Arc<Catalog>,
    proxy: McpProxy,
    listing: Listing,
    gate: Gate,
    engine: Engine,
    /// The acting and stopping calls that the server has not answered, oldest first.
    calls: IndexMap<String, RunningCall>,
    /// By mission, the steps that have been admitted and have not reached the server yet.
    admitted_steps: HashMap<String, Owner>,
    /// The steps that wait for ros-mcp to be pointed at the relay.
    waiting_steps: Vec<StepRequest>,
    motions: Motions,
    /// The robots that have had acting calls since the stop tools were last called for them.
    acted_on: HashSet<String>,
    /// The robots that a call which its agent gave up may still be moving.
    abandoned_on: HashSet<String>,
    stops: PendingStops,
    restrictions: Restrictions,
    requests: LruCache<u64, InternalRequest>,
    last_request: u64,
    /// Why the runner is not supervised.
    fault: Option<String>,
    caveat: Option<String>,
    waiting_since_ms: Option<u64>,
    now_ms: u64,
    effects: AttachEffects,
}

impl Supervisor {
    pub fn new(setup: Setup, secret: &str, engine: Engine) -> Self {
        let setup = Arc::new(setup);
        let catalog = Arc::new(Catalog::new(setup.clone(), Vec::new()));
        let mut effects = AttachEffects::default();
        let robots = setup.robot_ids().map(|robot_id| Robot {
            robot_id: robot_id.clone(),
            transport: Some(setup.link().map_or("mcp", |link| link.transport()).into()),
            ..Robot::default()
        });
        if setup.link().is_some() {
            effects.push(AttachEffect::Link(RobotLinkInput::Robots(setup.specs.clone())));
        }
        effects.event(SourceEvent::Robots(robots.collect()));
        effects.event(SourceEvent::CannotRun(Some(NO_AGENT_YET)));
        Self {
            proxy: McpProxy::new(catalog.clone(), secret),
            setup,
            catalog,
            listing: Listing::default(),
            gate: Gate::new(),
            engine,
            calls: IndexMap::new(),
            admitted_steps: HashMap::new(),
            waiting_steps: Vec::new(),
            motions: Motions::default(),
            acted_on: HashSet::new(),
            abandoned_on: HashSet::new(),
            stops: PendingStops::new(),
            restrictions: Restrictions::default(),
            requests: LruCache::new(MAX_REQUESTS),
            last_request: 0,
            fault: None,
            caveat: None,
            waiting_since_ms: None,
            now_ms: 0,
            effects,
        }
    }

    /// Returns the number to send the request under.
    fn remember(&mut self, request: InternalRequest) -> u64 {
        self.last_request += 1;
        self.requests.insert(self.last_request, request);
        self.last_request
    }

    fn drain_proxy(&mut self) {
        while let Some(output) = self.proxy.next_output() {
            match output {
                ProxyOutput::ToServer(line) => self.effects.line(Peer::Server, line),
                ProxyOutput::ToAgent(line) => self.effects.line(Peer::Agent, line),
                ProxyOutput::Event(event) => {
                    if let SourceEvent::CallAbandoned { call_id } = &event {
                        self.abandoned_on.extend(self.robots_of_acting(call_id));
                    }
                    self.effects.event(event)
                }
                ProxyOutput::CallLost { call_id } => self.call_lost(&call_id),
                ProxyOutput::SessionOpened => self.list_tools(true),
                ProxyOutput::ToolsInDoubt { have_changed } => self.list_tools(have_changed),
                ProxyOutput::CallStarted { call_id: id, tool, arguments, .. } => {
                    let kind = self.catalog.kind(&tool, &arguments);
                    if !self.operation_decided(&id, Ok(&arguments)) && kind != ToolKind::Reads {
                        let robots = self.setup.meant_by(self.setup.addressed(&arguments));
                        let owner = Owner { robots, mission_id: None };
                        let call = AdmittedCall { id, tool, arguments, owner }.into();
                        self.call_started(RunningCall {
                            call,
                            kind,
                            step: None,
                            is_stopped: false,
                        });
                    }
                }
                ProxyOutput::CallRefused { call_id, reason } => {
                    self.operation_decided(&call_id, Err(&reason));
                }
                ProxyOutput::CallClosed { call_id, is_error } => {
                    self.call_closed(&call_id, is_error);
                }
                ProxyOutput::InternalResult { request, result } => {
                    match self.requests.remove(&request) {
                        Some(InternalRequest::ListTools) => self.page_arrived(result),
                        Some(InternalRequest::Redirect) => self.redirected(result),
                        Some(InternalRequest::Stop(call)) => self.stop_tool_answered(call, result),
                        Some(InternalRequest::Step { call_id }) => {
                            self.step_answered(&call_id, result)
                        }
                        None => {}
                    }
                }
            }
        }
    }

    /// Holds acting calls until the tools are known, and while the server is busy.
    fn hold_calls_if_busy(&mut self) {
        let has_waiting = self.proxy.has_waiting_calls() || !self.waiting_steps.is_empty();
        if let Some(port) = self.port_to_repeat().filter(|_| has_waiting && !self.is_server_busy())
        {
            self.point_at_relay(port);
        }
        let is_busy = self.is_server_busy();
        let since_ms = *self.waiting_since_ms.get_or_insert(self.now_ms);
        self.waiting_since_ms.take_if(|_| !has_waiting);
        let timeout_ms = if self.listing.is_loaded { BUSY_TIMEOUT_MS } else { START_TIMEOUT_MS };
        if is_busy && self.now_ms >= since_ms + timeout_ms {
            self.proxy.refuse_waiting_calls(BUSY);
            self.waiting_steps.drain(..).for_each(|step| step.fail(BUSY));
        }
        // The agent must hear of a halt at once, and admission says who made it and why.
        if is_busy && self.listing.is_loaded {
            let (setup, halted) = (&self.setup, &self.restrictions.halted);
            let meant =
                |call: &CallInfo| setup.meant_by(call.direct_robot.as_deref().unwrap_or_default());
            self.proxy.end_waiting_of(|_, call| meant(call).iter().any(|id| halted.contains(id)));
        }
        let holds = match self.proxy.is_session_open() {
            true => is_busy || self.port_to_repeat().is_some(),
            // The agent's first call may be what opens the session, and must then wait.
            false => !self.proxy.has_waiting_calls(),
        };
        self.proxy.set_server_starting(holds);
    }

    /// Says what this runner can stop, and what it can only refuse.
    fn describe_limits(&self) -> Option<String> {
        let exists =
            |tool: &&String| !self.listing.is_loaded || self.catalog.tools.contains_key(*tool);
        let tools =
            self.setup.file.stop.iter().map(|it| &it.tool).filter(exists).unique().join(", ");
        Some(match self.setup.link() {
            _ if self.gate.has_client => return None,
            Some(_) if self.setup.has_relay() => {
                "the server has not used the relay, so reins can stop the robot but not a running call".into()
            }
            Some(_) => "reins can stop the robot, but not a running call, which may move it again".into(),
            None if !tools.is_empty() => {
                format!("reins can stop it only by calling {tools}, and nothing confirms that")
            }
            None => {
                let remedy = if self.catalog.is_ros_mcp { "--ros" } else { "--ros or --tools" };
                format!("reins can only refuse new calls, and CANNOT STOP it. For that, give {remedy}")
            }
        })
    }
}

impl Supervise for Supervisor {
    fn connected(&mut self, peer: Peer, _: u64) {
        if let Peer::Hook(_) = peer {
            self.set_fault(Some(listing::WITHOUT_HOOK.into()));
        }
    }

    fn line(&mut self, peer: Peer, line: Bytes, now_ms: u64) {
        self.now_ms = now_ms;
        match peer {
            Peer::Agent => self.proxy.agent_line(line, now_ms),
            Peer::Server => self.proxy.server_line(line),
            Peer::Client(connection) => self.client_message(connection, &line),
            Peer::Bridge(connection) => self.bridge_message(connection, &line),
            Peer::Hook(_) => {}
        }
    }

    fn closed(&mut self, peer: Peer, _: u64) {
        match peer {
            Peer::Server => self.proxy.server_ended(),
            Peer::Client(connection) => self.client_left(connection),
            _ => {}
        }
    }

    fn instruction(&mut self, instruction: Instruction) {
        match instruction {
            Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict } => {
                self.verdict(&call_id, verdict)
            }
            Instruction::Interrupt { call_id, words } => {
                self.interrupt(&call_id, &words, StepFault::Aborted)
            }
            Instruction::Policy { policy, .. } => {
                self.proxy.set_reads_need_admission(policy.judges_reads());
                self.gate.forget_streams();
            }
            Instruction::Restrict(change) => {
                if let RestrictionChange::Released(robots) = &change {
                    self.motions.settle(robots, &mut self.effects);
                }
                self.restrictions.apply(change);
            }
            Instruction::Stop(stop) => self.stop(stop),
            Instruction::Mirror(_) => {}
            about_a_mission => self.instruct_engine(about_a_mission),
        }
    }

    fn tick(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.proxy.tick(now_ms);
        self.retry_listing();
    }

    fn step(&mut self, request: StepRequest) {
        match self.port_to_repeat().is_some() && request.acts() {
            true => self.waiting_steps.push(request),
            false => self.send_step(request),
        }
    }

    fn runner_ended(&mut self) {
        let robots = self.setup.robot_ids().cloned().collect_vec();
        self.gate.restrict(&robots, "Refused by reins: the runner has ended.");
    }

    fn take_effects(&mut self, now: Now) -> Vec<AttachEffect> {
        self.now_ms = now.mono_ms;
        loop {
            self.drain_proxy();
            self.hold_calls_if_busy();
            self.drain_proxy();
            if !self.advance_gate() {
                break;
            }
        }
        let caveat = self.describe_limits();
        if std::mem::replace(&mut self.caveat, caveat.clone()) != caveat {
            self.effects.event(SourceEvent::Caveat(caveat));
        }
        std::mem::take(&mut self.effects.0)
    }
}
