//! A model source, and an agent that keeps making calls. The source asks for its next dispatch even
//! after a pause or a cancel, as a real one does while the token is still on its way. After an
//! approval it may be slow to ask again, or ask with other inputs.

use std::collections::VecDeque;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{ROBOTS, Simulation, approvals::ASKED_ROBOT};
use crate::{
    control::{
        admission::{AdmissionRequest, CallPurpose, RequestId, RequestKind, Verdict},
        source::{Instruction, SourceEvent},
    },
    policy::ToolKind,
    protocol::{ControlToken, Json, Mission, Robot, StopSent, new_id},
};

pub struct ModelSource {
    pub orders: VecDeque<Instruction>,
    reports: Vec<SourceEvent>,
    missions: IndexMap<String, ModelMission>,
    /// Each call that has no verdict yet, and when it will ask if it is not asking now.
    calls: IndexMap<String, (AdmissionRequest, Option<u64>)>,
}

struct ModelMission {
    robots: Vec<String>,
    step_index: usize,
    token: ControlToken,
    call_id: Option<String>,
    stage: MissionPhase,
    /// The robot and the inputs of the present step, once it has asked.
    asked: Option<(String, Json)>,
    ready_at: u64,
}

#[derive(PartialEq)]
enum MissionPhase {
    Ready,
    Asking,
    Held,
    Moving { until: u64 },
}

fn read<T: serde::de::DeserializeOwned>(value: Value) -> T {
    Json::of(&value).read().unwrap()
}

pub fn random_inputs(world: &mut Simulation) -> Json {
    Json::of(&json!({ "x": world.rng.u32(..) }))
}

/// The inputs with which to ask again after an approval, and when.
fn after_approval(inputs: &Json, edit: Option<Json>, world: &mut Simulation) -> (Json, u64) {
    let longest_ms = world.rng.choice([50, 4_000, 7_000]).unwrap();
    let inputs = match world.rng.u8(..8) {
        0 => random_inputs(world),
        _ => edit.unwrap_or(inputs.clone()),
    };
    (inputs, world.time + world.rng.u64(..longest_ms))
}

pub fn mission(robots: &[String]) -> Mission {
    let steps = robots.iter().enumerate().map(|(index, robot)| {
        json!({ "id": format!("s{index}"), "capability": "go", "inputs": { "robot_id": robot } })
    });
    read(json!({ "steps": Vec::from_iter(steps) }))
}

impl ModelSource {
    pub fn new() -> Self {
        let robots = ROBOTS.map(|id| Robot { robot_id: id.into(), ..Robot::default() });
        let budget = SourceEvent::Budget { objective: "patrol".into(), max_rounds: 4 };
        let (orders, missions, calls) = Default::default();
        Self { orders, reports: vec![SourceEvent::Robots(robots.into()), budget], missions, calls }
    }

    pub fn is_at_rest(&self) -> bool {
        let is_held =
            |running: &ModelMission| running.stage == MissionPhase::Held && running.token.paused;
        self.orders.is_empty() && self.calls.is_empty() && self.missions.values().all(is_held)
    }

    pub fn turn(&mut self, world: &mut Simulation) -> Vec<SourceEvent> {
        while let Some(order) = self.orders.pop_front() {
            self.obey(order, world);
        }
        if world.fault_occurs(2_500) {
            let (call_id, robot) = (new_id("call"), world.robot());
            let is_direct = robot == ASKED_ROBOT && world.rng.u8(..4) > 0;
            let purpose = if is_direct { CallPurpose::Direct } else { CallPurpose::StartsMission };
            let kind = RequestKind::AgentCall {
                call_id: call_id.clone(),
                session_id: "agent".into(),
                purpose,
            };
            let request =
                AdmissionRequest::call(kind, "go", &random_inputs(world).value(), vec![robot]);
            self.calls.insert(call_id, (request, Some(world.time)));
        }
        for (request, asks_at) in self.calls.values_mut() {
            if asks_at.take_if(|at| *at <= world.time).is_some() {
                self.reports.push(SourceEvent::Admission(request.clone()));
            }
        }
        for mission_id in Vec::from_iter(self.missions.keys().cloned()) {
            self.advance(&mission_id, world);
        }
        std::mem::take(&mut self.reports)
    }

    fn obey(&mut self, order: Instruction, world: &mut Simulation) {
        match order {
            Instruction::Run { mission_id, mission } => self.begin(mission_id, &mission, None),
            Instruction::Token { mission_id, token, .. } => {
                self.missions.entry(mission_id).and_modify(|running| running.token = token);
            }
            Instruction::Verdict { verdict, .. } if verdict.is_admitted().is_none() => {}
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                let running = &mut self.missions[&mission_id];
                if let Verdict::AskAgain(edit) = verdict {
                    let (_, inputs) = running.asked.as_mut().unwrap();
                    (*inputs, running.ready_at) = after_approval(inputs, edit, world);
                    running.stage = MissionPhase::Ready;
                } else if matches!(verdict, Verdict::Admit(_)) && world.rng.u8(..8) == 0 {
                    // A hook that was frozen asks again, and does not use an old admission.
                    running.stage = MissionPhase::Ready;
                } else if matches!(verdict, Verdict::Admit(_)) {
                    running.asked = None;
                    running.stage =
                        MissionPhase::Moving { until: world.time + world.rng.u64(..3_000) };
                } else if running.token.cancelled {
                    self.end(&mission_id, "cancelled");
                } else {
                    running.stage = MissionPhase::Held;
                    self.transcribe(&mission_id, "paused");
                }
            }
            Instruction::Verdict {
                id: RequestId::AgentCall { call_id },
                verdict: Verdict::AskAgain(edit),
            } => {
                let (request, asks_at) = &mut self.calls[&call_id];
                let (inputs, at) = after_approval(&request.arguments, edit, world);
                (request.arguments, *asks_at) = (inputs, Some(at));
            }
            Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict } => {
                let (mut request, _) = self.calls.shift_remove(&call_id).unwrap();
                let robot = request.robots.remove(0);
                if request.reaches_a_robot() {
                    self.reports.push(SourceEvent::CallEnded { call_id, outcome: None });
                } else if matches!(verdict, Verdict::Admit(_)) {
                    let (mission_id, mission) = (new_id("mn"), mission(&[robot, world.robot()]));
                    let started = read(json!({ "mission_id": mission_id, "mission": mission }));
                    let call_id = Some(call_id);
                    self.begin(mission_id, &mission, call_id.clone());
                    self.reports.push(SourceEvent::MissionStarted { started, call_id });
                }
            }
            Instruction::Stop(stop) => {
                let ok = !world.is_stormy() || world.rng.u8(..10) > 0;
                let results = stop.robots.into_iter();
                let results = results.map(|robot_id| StopSent { robot_id, ok, detail: None });
                let stop_id = stop.stop_id;
                self.reports.push(SourceEvent::Stopped { stop_id, results: results.collect() });
            }
            _ => {}
        }
    }

    fn begin(&mut self, mission_id: String, mission: &Mission, call_id: Option<String>) {
        let (robots, token) =
            (mission.planned_robots().flatten().map(String::from).collect(), Default::default());
        let running = ModelMission {
            robots,
            step_index: 0,
            token,
            call_id,
            stage: MissionPhase::Ready,
            asked: None,
            ready_at: 0,
        };
        self.missions.insert(mission_id, running);
    }

    fn advance(&mut self, mission_id: &str, world: &mut Simulation) {
        let running = &mut self.missions[mission_id];
        match running.stage {
            MissionPhase::Held if !running.token.paused => running.stage = MissionPhase::Ready,
            MissionPhase::Ready if running.ready_at <= world.time => {
                running.stage = MissionPhase::Asking;
                // A template can send a step to a robot that the plan does not name.
                let planned = running.robots[running.step_index].clone();
                let robot_id = if world.rng.u8(..8) == 0 { world.robot() } else { planned };
                let (robot_id, inputs) =
                    running.asked.get_or_insert((robot_id, random_inputs(world)));
                let step = read(json!({ "mission_id": mission_id, "robot_id": robot_id,
                    "step_index": running.step_index, "attempt": 1, "inputs": inputs }));
                let request =
                    AdmissionRequest::step(step, "go".into(), Json::default(), ToolKind::Acts);
                self.reports.push(SourceEvent::Admission(request));
            }
            MissionPhase::Moving { until } if until <= world.time => {
                let status = if world.rng.u8(..3) == 0 { "error" } else { "ok" };
                self.transcribe(mission_id, status);
                let running = &mut self.missions[mission_id];
                (running.step_index, running.stage) = (running.step_index + 1, MissionPhase::Ready);
                if status == "error" || running.step_index == running.robots.len() {
                    self.end(mission_id, status);
                }
            }
            _ => {}
        }
    }

    fn transcribe(&mut self, mission_id: &str, status: &str) {
        let running = &self.missions[mission_id];
        self.reports.push(SourceEvent::Transcript(read(json!({
            "mission_id": mission_id,
            "step_index": running.step_index,
            "step_total": running.robots.len(),
            "result": { "status": status },
        }))));
    }

    fn end(&mut self, mission_id: &str, status: &str) {
        let finished = read(json!({ "mission_id": mission_id, "result": { "status": status } }));
        self.reports.push(SourceEvent::Finished(finished));
        let call_id = self.missions.shift_remove(mission_id).unwrap().call_id;
        self.reports
            .extend(call_id.map(|call_id| SourceEvent::CallEnded { call_id, outcome: None }));
    }
}
