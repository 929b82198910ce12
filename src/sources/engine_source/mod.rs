//! The engine as a source: the one adapter that the simulator, MCP and the library share.

mod mission;
mod reporter;

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::Arc,
};

use color_eyre::eyre::{Result, eyre};
use futures_util::{FutureExt, future::join_all};
use mission::Origin;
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
        admission::{AdmissionRequest, RequestId, RequestKind, Verdict},
        source::{Instruction, Locks, Profile, SourceEvent, StopRequest, StopScope},
    },
    engine::{Registry, Signal, StepCall, StepFault, TokenHandle, ToolReply},
    host::{Host, Port},
    protocol::{Action, Body, Json, Mission, Robot, StopSent, Telemetry},
};

const AGENT: &str = "agent";
const AGENT_TURN_MS: u64 = 100;
const TELEMETRY_EVERY_MS: u64 = 500;

/// What carries out calls and stop sequences.
pub trait Driver: Send + Sync + 'static {
    /// Waits until a call could go out at once. It comes before admission, so that nothing waits
    /// between admission and dispatch.
    fn ready(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// A call is aborted by dropping this future. `robot_id` is the one that really runs it,
    /// and empty if the runner names no robots.
    fn dispatch(
        &self,
        call: &StepCall,
        robot_id: &str,
    ) -> impl Future<Output = Result<ToolReply, StepFault>> + Send;

    /// Hears what an earlier run left standing on a robot, just before a stop that must end it.
    fn inherit(&self, _robot_id: &str, _names: &[String]) {}

    /// Each robot's, if the driver measures any.
    fn telemetry(&self) -> Option<Vec<(String, Telemetry)>> {
        None
    }

    /// Says what was sent, or why it could not be.
    fn stop(
        &self,
        robot_id: &str,
        scope: &StopScope,
    ) -> impl Future<Output = Result<String>> + Send;
}

/// Something that starts work by itself, as an agent would.
pub trait Agent: Send {
    /// `is_free`: that robot is not halted, and no unfinished mission plans to use it.
    fn turn(&mut self, mono_ms: u64, is_free: &dyn Fn(&str) -> bool) -> Vec<AgentAction>;

    /// How a mission ended, or why it never began. It may be another's.
    fn on_reply(&mut self, _mission_id: &str, _answer: &MissionReply) {}
}

pub enum AgentAction {
    Mission {
        mission_id: String,
        mission: Mission,
    },
    Command(Action),
    /// Something that it tells the consoles.
    Event(Box<Body>),
}

/// Each with the words for an agent to read.
pub enum MissionReply {
    Done(String),
    Failed(String),
    Refused(String),
}

pub struct EngineSource<D> {
    pub driver: D,
    pub registry: Registry,
    /// One is marked as the default. With none, missions may name any robot.
    pub robots: Vec<Robot>,
    pub motion: Arc<Motion>,
    pub agent: Option<Box<dyn Agent>>,
}

/// What the tasks of all missions and stop sequences share.
struct Shared<D> {
    driver: D,
    registry: Registry,
    default_robot: String,
    reporter: Reporter,
}

struct Running {
    signal: watch::Sender<Signal>,
    admissions: mpsc::Sender<bool>,
    robots: Vec<String>,
}

struct Adapter<D> {
    shared: Arc<Shared<D>>,
    running: HashMap<String, Running>,
    /// What the agent has asked to start. The call's id becomes the mission's.
    asked: HashMap<String, Mission>,
    /// A mission's task gives its id and its end.
    tasks: JoinSet<Option<(String, MissionReply)>>,
    /// The stop sequences that are out. A retry of one would only queue behind it.
    stops_out: HashSet<u64>,
    stops: JoinSet<u64>,
    locks: Locks,
    agent: Option<Box<dyn Agent>>,
}

impl<D: Driver> EngineSource<D> {
    pub fn profile(&self, kind: &'static str) -> Profile {
        Profile { has_agent: self.agent.is_some(), ..Profile::running(kind) }
    }

    /// Serves until `until` gives a reason to end, and the robots have been sent their stops.
    pub async fn serve(self, host: Host, port: Port, until: impl Future<Output = String>) {
        let Self { driver, registry, robots, motion, agent } = self;
        let default = robots.iter().find(|robot| robot.default);
        let default_robot = default.map(|robot| robot.robot_id.clone()).unwrap_or_default();
        let reporter = Reporter::new(port.events, motion);
        reporter.send(SourceEvent::Capabilities(registry.capabilities())).await;
        reporter.send(SourceEvent::Robots(robots)).await;
        let adapter = Adapter {
            shared: Arc::new(Shared { driver, registry, default_robot, reporter }),
            running: HashMap::new(),
            asked: HashMap::new(),
            tasks: JoinSet::new(),
            stops_out: HashSet::new(),
            stops: JoinSet::new(),
            locks: Locks::default(),
            agent,
        };
        // Dropping the set ends the adapter, and with it every mission's task.
        let mut obeying = JoinSet::new();
        obeying.spawn(adapter.obey(port.instructions));
        host.serve(until).await;
    }
}

impl<D: Driver> Adapter<D> {
    async fn obey(mut self, mut orders: mpsc::Receiver<Instruction>) {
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
                order = orders.recv() => match order {
                    Some(order) => self.carry_out(order),
                    None => return,
                },
                Some(Ok(stop_id)) = self.stops.join_next() => {
                    self.stops_out.remove(&stop_id);
                }
                Some(Ok(ended)) = self.tasks.join_next() => {
                    if let Some((mission_id, answer)) = ended {
                        self.running.remove(&mission_id);
                        self.tell_the_agent(&mission_id, &answer);
                    }
                }
                () = clock::sleep_until(self.agent.as_ref().map(|_| turn_at)) => {
                    turn_at = Now::read().mono_ms + AGENT_TURN_MS;
                    self.give_the_agent_a_turn().await;
                }
            }
        }
    }

    fn carry_out(&mut self, order: Instruction) {
        match order {
            Instruction::Run { mission_id, mission } => {
                self.start(mission_id, mission, Origin::Order)
            }
            Instruction::Token { mission_id, token, abort_any } => {
                if let Some(running) = self.running.get(&mission_id) {
                    running.signal.send_replace(Signal { token, abort_any });
                }
            }
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                // A mission asks about one attempt at a time, so the channel has room.
                let answer = self.running.get(&mission_id).zip(verdict.is_admitted());
                answer.map(|(running, is_admitted)| running.admissions.try_send(is_admitted));
            }
            Instruction::Verdict { verdict: Verdict::Hold(_), .. } | Instruction::Mirror(_) => {}
            Instruction::Lock(change) => self.locks.apply(change),
            Instruction::Stop(stop) => {
                self.agent.take_if(|_| stop.scope == StopScope::Shutdown);
                if self.stops_out.insert(stop.stop_id) {
                    self.stops.spawn(send_stop(self.shared.clone(), stop));
                }
            }
            Instruction::Verdict { id: RequestId::Call { call_id }, verdict } => {
                match (self.asked.remove(&call_id), verdict) {
                    (Some(mission), Verdict::Admit(_)) => {
                        self.start(call_id, mission, Origin::Agent)
                    }
                    (_, Verdict::Refuse(refusal)) => {
                        self.tell_the_agent(&call_id, &MissionReply::Refused(refusal))
                    }
                    _ => {}
                }
            }
        }
    }

    fn tell_the_agent(&mut self, mission_id: &str, answer: &MissionReply) {
        if let Some(agent) = &mut self.agent {
            agent.on_reply(mission_id, answer);
        }
    }

    fn robots_of(&self, mission: &Mission) -> Vec<String> {
        let default = || self.shared.default_robot.clone();
        mission.planned_robots().map(|id| id.map_or_else(default, String::from)).collect()
    }

    fn start(&mut self, mission_id: String, mission: Mission, origin: Origin) {
        let (signal, token) = TokenHandle::new();
        let (admissions, answers) = mpsc::channel(1);
        let robots = self.robots_of(&mission);
        self.running.insert(mission_id.clone(), Running { signal, admissions, robots });
        let shared = self.shared.clone();
        self.tasks.spawn(mission::run(shared, mission_id, mission, origin, token, answers));
    }

    /// Its missions are asked for as an attached agent's are, so pauses and a budget bind it.
    async fn give_the_agent_a_turn(&mut self) {
        let asked: Vec<_> = self.asked.values().flat_map(|asked| self.robots_of(asked)).collect();
        let planned = self.running.values().flat_map(|running| &running.robots).chain(&asked);
        let taken: HashSet<&str> = planned.chain(&self.locks.halted).map(String::as_str).collect();
        let Some(agent) = &mut self.agent else { return };
        for start in agent.turn(Now::read().mono_ms, &|robot_id| !taken.contains(robot_id)) {
            let report = match start {
                AgentAction::Command(action) => SourceEvent::Command { by: AGENT.into(), action },
                AgentAction::Event(body) => SourceEvent::Event(*body),
                AgentAction::Mission { mission_id: call_id, mission } => {
                    let robots = self.robots_of(&mission);
                    let (tool, arguments) =
                        ("run_mission".into(), Json::of(&json!({ "mission": mission })));
                    self.asked.insert(call_id.clone(), mission);
                    let kind =
                        RequestKind::Call { call_id, session_id: AGENT.into(), resumes: None };
                    SourceEvent::Admission(AdmissionRequest {
                        kind,
                        tool,
                        arguments,
                        robots,
                        only_stops: false,
                    })
                }
            };
            self.shared.reporter.send(report).await;
        }
    }
}

/// A stop sequence that has not returned in this time is given up, so that it can be tried again.
const STOP_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

async fn send_stop<D: Driver>(shared: Arc<Shared<D>>, stop: StopRequest) -> u64 {
    // Calls that the same command aborted are dropped first, so that the stop follows them.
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
