//! A model source, and an agent that keeps making calls. The source asks for its next dispatch even
//! after a pause or a cancel, as a real one does while the token is still on its way.

use std::collections::VecDeque;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{ROBOTS, Simulation};
use crate::{
    control::{
        admission::{AdmissionRequest, RequestId, RequestKind, Verdict},
        source::{Instruction, SourceEvent},
    },
    protocol::{ControlToken, Json, Mission, Robot, StopSent, new_id},
};

pub struct ModelSource {
    pub orders: VecDeque<Instruction>,
    reports: Vec<SourceEvent>,
    missions: IndexMap<String, ModelMission>,
    /// The robot of each call that has no verdict yet.
    calls: IndexMap<String, String>,
}

struct ModelMission {
    robots: Vec<String>,
    step_index: usize,
    token: ControlToken,
    call_id: Option<String>,
    stage: MissionPhase,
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
            self.calls.insert(call_id.clone(), robot.clone());
            self.reports.push(SourceEvent::Admission(AdmissionRequest {
                kind: RequestKind::AgentCall { call_id, session_id: "agent".into(), resumes: None },
                tool: "run_mission".into(),
                arguments: Json::default(),
                robots: vec![robot],
                only_stops: false,
            }));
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
                if matches!(verdict, Verdict::Admit(_)) {
                    running.stage =
                        MissionPhase::Moving { until: world.time + world.rng.u64(..3_000) };
                } else if running.token.cancelled {
                    self.end(&mission_id, "cancelled");
                } else {
                    running.stage = MissionPhase::Held;
                    self.transcribe(&mission_id, "paused");
                }
            }
            Instruction::Verdict { id: RequestId::AgentCall { call_id }, verdict } => {
                let robot = self.calls.shift_remove(&call_id).unwrap();
                if matches!(verdict, Verdict::Admit(_)) {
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
            Instruction::Lock(_) | Instruction::Mirror(_) => {}
        }
    }

    fn begin(&mut self, mission_id: String, mission: &Mission, call_id: Option<String>) {
        let (robots, token) =
            (mission.planned_robots().flatten().map(String::from).collect(), Default::default());
        let running =
            ModelMission { robots, step_index: 0, token, call_id, stage: MissionPhase::Ready };
        self.missions.insert(mission_id, running);
    }

    fn advance(&mut self, mission_id: &str, world: &mut Simulation) {
        let running = &mut self.missions[mission_id];
        match running.stage {
            MissionPhase::Held if !running.token.paused => running.stage = MissionPhase::Ready,
            MissionPhase::Ready => {
                running.stage = MissionPhase::Asking;
                // A template can send a step to a robot that the plan does not name.
                let planned = running.robots[running.step_index].clone();
                let robot_id = if world.rng.u8(..8) == 0 { world.robot() } else { planned };
                let step = read(json!({ "mission_id": mission_id, "robot_id": robot_id,
                    "step_index": running.step_index, "attempt": 1 }));
                let request = AdmissionRequest::step(step, "go".into(), Json::default(), false);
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
        self.reports.extend(call_id.map(|call_id| SourceEvent::CallEnded { call_id }));
    }
}
