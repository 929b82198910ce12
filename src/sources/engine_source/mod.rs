//! A source that runs missions on reins's own engine, for `sim`, `mcp` and the library.

mod mission;
mod reporter;

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use color_eyre::eyre::{Result, eyre};
use futures_util::{FutureExt, future::join_all};
use mission::StartedBy;
pub use reporter::Motion;
use reporter::Reporter;
use serde_json::json;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use crate::{
    clock::{self, Now},
    control::{
        admission::{AdmissionRequest, CallPurpose, RequestId, RequestKind, Verdict},
        source::{Instruction, Profile, Restrictions, SourceEvent, StopRequest, StopScope},
    },
    engine::{CallResult, Permission, Registry, StepCall, TokenHandle, TokenState},
    host::{Host, Port},
    policy::Policy,
    protocol::{Action, Body, Mission, Robot, StopSent, Telemetry},
};

const AGENT: &str = "agent";
const AGENT_TOOL: &str = "run_mission";
const AGENT_TURN_MS: u64 = 100;
const TELEMETRY_EVERY_MS: u64 = 500;

/// Carries out tool calls and stop sequences on robots.
pub trait Driver: Send + Sync + 'static {
    /// Waits until a call could be sent at once. This comes before admission, so that no stop can
    /// slip in between a verdict and its dispatch.
    fn ready(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Makes one attempt at a step. To abort it, the engine drops the future, so the driver must
    /// abort the call on drop. `robot_id` is empty if the runner names no robots.
    fn dispatch(&self, call: &StepCall, robot_id: &str) -> impl Future<Output = CallResult> + Send;

    /// Receives the motion that an earlier run left active, just before a stop that must end it.
    fn inherit(&self, _robot_id: &str, _names: &[String]) {}

    /// Receives the policy in force, for a driver that chooses its robots' speeds itself.
    fn follow_policy(&self, _policy: &Policy) {}

    fn floor_map(&self) -> Option<crate::protocol::FloorMap> {
        None
    }

    /// Returns each robot's telemetry, or `None` if the driver measures none.
    fn telemetry(&self) -> Option<Vec<(String, Telemetry)>> {
        None
    }

    /// Sends the stop sequence to one robot, and returns a description of what was sent.
    fn stop(
        &self,
        robot_id: &str,
        scope: &StopScope,
    ) -> impl Future<Output = Result<String>> + Send;
}

/// A simulated agent, which starts work by itself.
pub trait Agent: Send {
    /// `is_free` is true of a robot that is not halted and that no unfinished mission plans to use.
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction>;

    /// Receives how a mission ended or why it was refused. The mission may be someone else's.
    fn on_reply(&mut self, _mission_id: &str, _answer: &MissionReply) {}
}

pub enum AgentAction {
    Mission {
        mission_id: String,
        mission: Mission,
    },
    Command(Action),
    /// A picture that the next event names, with its base64 text.
    Picture(crate::protocol::Picture, String),
    Event(Box<Body>),
}

/// How a mission ended, in words for an agent to read.
pub enum MissionReply {
    Done(String),
    Failed(String),
    Refused(String),
}

pub struct EngineSource<D> {
    pub driver: D,
    pub registry: Registry,
    /// One robot is marked as the default. If the list is empty, missions may name any robot.
    pub robots: Vec<Robot>,
    pub motion: Arc<Motion>,
    pub agent: Option<Box<dyn Agent>>,
}

struct SharedContext<D> {
    driver: D,
    registry: Registry,
    default_robot: String,
    reporter: Reporter,
}

struct MissionHandle {
    signal: watch::Sender<TokenState>,
    admissions: mpsc::Sender<Permission>,
    robots: Vec<String>,
}

struct Adapter<D> {
    shared: Arc<SharedContext<D>>,
    running: HashMap<String, MissionHandle>,
    /// The agent's missions that await admission. Each call's id is also its mission's id.
    held: HashMap<String, Mission>,
    tasks: JoinSet<Option<(String, MissionReply)>>,
    /// The stop sequences being sent. A retry would only queue behind the original, so is skipped.
    stops_sending: HashSet<u64>,
    stops: JoinSet<u64>,
    restrictions: Restrictions,
    agent: Option<Box<dyn Agent>>,
}

impl<D: Driver> EngineSource<D> {
    pub fn profile(&self, kind: &'static str) -> Profile {
        Profile { has_agent: self.agent.is_some(), ..Profile::running(kind) }
    }

    /// Serves until `until` gives a reason to end, and the robots have been sent their stops.
    pub async fn serve(self, host: Host, port: Port, until: impl Future<Output = String>) {
        let _ = port.events.send(SourceEvent::Capabilities(self.registry.capabilities())).await;
        let _ = port.events.send(SourceEvent::Robots(self.robots.clone())).await;
        if let Some(map) = self.driver.floor_map() {
            let _ = port.events.send(SourceEvent::Event(Body::MapUpdated(map.into()))).await;
        }
        // Dropping the set ends the adapter, and with it every mission's task.
        let mut task = JoinSet::new();
        task.spawn(self.run_missions(port.events, port.instructions));
        host.serve(until).await;
    }

    /// Follows the instructions, for a source that lists its capabilities and robots itself.
    pub async fn run_missions(
        self,
        reports: mpsc::Sender<SourceEvent>,
        instructions: mpsc::Receiver<Instruction>,
    ) {
        let Self { driver, registry, robots, motion, agent } = self;
        let default = robots.iter().find(|robot| robot.default);
        let default_robot = default.map(|robot| robot.robot_id.clone()).unwrap_or_default();
        let reporter = Reporter { reports, motion };
        let adapter = Adapter {
            shared: Arc::new(SharedContext { driver, registry, default_robot, reporter }),
            running: HashMap::new(),
            held: HashMap::new(),
            tasks: JoinSet::new(),
            stops_sending: HashSet::new(),
            stops: JoinSet::new(),
            restrictions: Restrictions::default(),
            agent,
        };
        adapter.run(instructions).await;
    }
}

impl<D: Driver> Adapter<D> {
    async fn run(mut self, mut instructions: mpsc::Receiver<Instruction>) {
        let shared = self.shared.clone();
        self.tasks.spawn(async move { shared.reporter.follow_motion().await });
        let shared = self.shared.clone();
        self.tasks.spawn(async move {
            while let Some(robots) = shared.driver.telemetry() {
                shared.reporter.send(SourceEvent::Telemetry(robots)).await;
                clock::sleep_until(Some(Now::read().mono_ms + TELEMETRY_EVERY_MS)).await;
            }
            None
        });
        let mut turn_at = 0;
        loop {
            tokio::select! {
                biased;
                instruction = instructions.recv() => match instruction {
                    Some(instruction) => self.carry_out(instruction),
                    None => return,
                },
                Some(Ok(stop_id)) = self.stops.join_next() => {
                    self.stops_sending.remove(&stop_id);
                }
                Some(Ok(ended)) = self.tasks.join_next() => {
                    if let Some((mission_id, answer)) = ended {
                        self.running.remove(&mission_id);
                        self.tell_agent(&mission_id, &answer);
                    }
                }
                () = clock::sleep_until(self.agent.as_ref().map(|_| turn_at)) => {
                    turn_at = Now::read().mono_ms + AGENT_TURN_MS;
                    self.give_the_agent_a_turn().await;
                }
            }
        }
    }

    fn carry_out(&mut self, instruction: Instruction) {
        match instruction {
            Instruction::Run { mission_id, mission } => {
                self.start(mission_id, mission, StartedBy::Control)
            }
            Instruction::Token { mission_id, token, abort_any } => {
                if let Some(running) = self.running.get(&mission_id) {
                    running.signal.send_replace(TokenState { token, abort_any });
                }
            }
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                let Some(is_admitted) = verdict.is_admitted() else { return };
                let permission = match verdict.into_edit().and_then(|inputs| inputs.read().ok()) {
                    Some(inputs) => Permission::Edited(inputs),
                    None if is_admitted => Permission::Dispatch,
                    None => Permission::NotNow,
                };
                // A mission asks about one attempt at a time, so the channel has room.
                self.running.get(&mission_id).map(|it| it.admissions.try_send(permission));
            }
            Instruction::Policy { policy, .. } => self.shared.driver.follow_policy(&policy),
            Instruction::Mirror(_) | Instruction::Interrupt { .. } => {}
            Instruction::Restrict(change) => self.restrictions.apply(change),
            Instruction::Stop(stop) => {
                self.agent.take_if(|_| stop.scope == StopScope::Shutdown);
                if self.stops_sending.insert(stop.stop_id) {
                    self.stops.spawn(send_stop(self.shared.clone(), stop));
                }
            }
            Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict } => {
                let Some(mission) = self.held.remove(&call_id) else { return };
                match verdict {
                    Verdict::Refuse(why) => self.tell_agent(&call_id, &MissionReply::Refused(why)),
                    Verdict::Admit(_) => self.start(call_id, mission, StartedBy::Agent),
                    // It is a mission's steps that wait for approval, and never its call.
                    Verdict::Hold(_) | Verdict::AskAgain(_) => {
                        drop(self.held.insert(call_id, mission))
                    }
                }
            }
        }
    }

    fn tell_agent(&mut self, mission_id: &str, answer: &MissionReply) {
        if let Some(agent) = &mut self.agent {
            agent.on_reply(mission_id, answer);
        }
    }

    fn robots_of(&self, mission: &Mission) -> Vec<String> {
        let default = || self.shared.default_robot.clone();
        mission.planned_robots().map(|id| id.map_or_else(default, String::from)).collect()
    }

    fn start(&mut self, mission_id: String, mission: Mission, origin: StartedBy) {
        let (signal, token) = TokenHandle::new();
        let (admissions, answers) = mpsc::channel(1);
        let robots = self.robots_of(&mission);
        self.running.insert(mission_id.clone(), MissionHandle { signal, admissions, robots });
        let shared = self.shared.clone();
        self.tasks.spawn(mission::run(shared, mission_id, mission, origin, token, answers));
    }

    /// The agent's missions go through admission, so pauses and a budget apply to them too.
    async fn give_the_agent_a_turn(&mut self) {
        let held: Vec<_> = self.held.values().flat_map(|mission| self.robots_of(mission)).collect();
        let planned = self.running.values().flat_map(|running| &running.robots).chain(&held);
        let taken: HashSet<&str> =
            planned.chain(&self.restrictions.halted).map(String::as_str).collect();
        let Some(agent) = &mut self.agent else { return };
        for action in agent.turn(Now::read().mono_ms, &|robot_id| !taken.contains(robot_id)) {
            let report = match action {
                AgentAction::Command(action) => SourceEvent::Command { by: AGENT.into(), action },
                AgentAction::Picture(picture, base64) => SourceEvent::Picture { picture, base64 },
                AgentAction::Event(body) => SourceEvent::Event(*body),
                AgentAction::Mission { mission_id: call_id, mission } => {
                    let robots = self.robots_of(&mission);
                    let arguments = json!({ "mission": mission });
                    self.held.insert(call_id.clone(), mission);
                    let (session_id, purpose) = (AGENT.into(), CallPurpose::StartsMission);
                    let kind = RequestKind::AgentCall { call_id, session_id, purpose };
                    SourceEvent::Admission(AdmissionRequest::call(
                        kind, AGENT_TOOL, &arguments, robots,
                    ))
                }
            };
            self.shared.reporter.send(report).await;
        }
    }
}

/// A stop sequence that has not returned in this time is given up, so that it can be tried again.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

async fn send_stop<D: Driver>(shared: Arc<SharedContext<D>>, stop: StopRequest) -> u64 {
    // Yield, so that calls aborted by the same command are dropped before the stop is sent.
    tokio::task::yield_now().await;
    let sending = stop.robots.iter().map(async |robot_id| {
        stop.leftovers.get(robot_id).inspect(|names| shared.driver.inherit(robot_id, names));
        let stopping = AssertUnwindSafe(shared.driver.stop(robot_id, &stop.scope)).catch_unwind();
        let outcome = match tokio::time::timeout(STOP_TIMEOUT, stopping).await {
            Ok(outcome) => outcome.unwrap_or_else(|_| Err(eyre!("it panicked"))),
            Err(_) => Err(eyre!("it never returned")),
        };
        let (ok, detail) = (outcome.is_ok(), outcome.unwrap_or_else(|error| format!("{error:#}")));
        StopSent { robot_id: robot_id.clone(), ok, detail: Some(detail) }
    });
    let results = join_all(sending.collect::<Vec<_>>()).await;
    shared.reporter.send(SourceEvent::Stopped { stop_id: stop.stop_id, results }).await;
    stop.stop_id
}
