//! Tests of `Control`, with a disk that commits only when the test says so.

mod admission;
mod approvals;
mod commands;
mod leftovers;
mod lockout;
mod mirror;
mod objectives;
mod policy;
mod properties;
mod robot_link;
mod steering;
mod supervising;

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::robot_link::{RobotLinkEvent, RobotLinkInstruction};
use super::{admission::*, ledger::Ledger, source::*, *};
use crate::{
    policy::{Policy, ToolKind},
    protocol::*,
};

pub struct ControlRig {
    pub control: Control,
    pub now: Now,
    pub stored: Ledger,
    pub commits: VecDeque<Commit>,
    pub orders: Vec<Instruction>,
    pub link_orders: Vec<RobotLinkInstruction>,
    pub events: Vec<Event>,
    pub answers: Vec<(u64, Answer)>,
    pub pages: Vec<paging::Page>,
    last_request: u64,
}

pub fn mission(robots: &[&str]) -> Value {
    let steps = robots.iter().enumerate().map(|(index, robot)| {
        json!({ "id": format!("s{index}"), "capability": "go", "inputs": { "robot_id": robot } })
    });
    json!({ "steps": steps.collect::<Vec<_>>() })
}

pub fn call_request(call_id: &str, robot_id: &str) -> AdmissionRequest {
    AdmissionRequest {
        kind: RequestKind::AgentCall {
            call_id: call_id.into(),
            session_id: "s".into(),
            purpose: CallPurpose::Direct,
        },
        tool: "go".into(),
        arguments: Json::default(),
        robots: vec![robot_id.into()],
        tool_kind: ToolKind::Acts,
        sets_velocity: false,
    }
}

pub fn code(answer: Option<Answer>) -> Option<RefusalCode> {
    answer.unwrap().err().map(|refusal| refusal.code)
}

impl ControlRig {
    pub fn new() -> Self {
        Self::recovering(Ledger::default(), Recovered::default())
    }

    pub fn recovering(stored: Ledger, recovered: Recovered) -> Self {
        let profile = Profile { has_agent: true, ..Profile::running("test") };
        Self::recovering_as(profile, stored, recovered)
    }

    pub fn recovering_as(profile: Profile, stored: Ledger, mut recovered: Recovered) -> Self {
        let halts =
            stored.halts.iter().map(|(id, halted)| LedgerRow::robot(id, Some(halted.clone())));
        recovered.rows = halts
            .chain(
                stored
                    .objectives
                    .values()
                    .map(|entry| LedgerRow::Objective(Box::new(entry.clone()))),
            )
            .collect();
        let identity = Identity {
            name: "dock".into(),
            family: "dock".into(),
            stream: "run".into(),
            profile,
            started_mono_ms: 0,
        };
        let (control, effects) = Control::start(identity, recovered, Now::default());
        let (commits, orders, events, answers) = Default::default();
        let mut rig = Self {
            control,
            now: Now::default(),
            stored,
            commits,
            orders,
            link_orders: Vec::new(),
            events,
            answers,
            pages: Vec::new(),
            last_request: 0,
        };
        rig.take(effects);
        let robot =
            |id: &str| Robot { robot_id: id.into(), default: id == "amr", ..Robot::default() };
        rig.report(SourceEvent::Robots(vec![robot("amr"), robot("arm")]));
        rig
    }

    fn take(&mut self, effects: Vec<ControlEffect>) {
        for effect in effects {
            match effect {
                ControlEffect::Source(order) => self.orders.push(order),
                ControlEffect::Link(order) => self.link_orders.push(order),
                ControlEffect::Page(page) => self.pages.push(page),
                ControlEffect::Emit(event) => self.events.push(event),
                ControlEffect::Commit(commit) => self.commits.push_back(commit),
                ControlEffect::Reply { caller, answer } => {
                    self.answers.push((caller.request.as_u64().unwrap(), answer))
                }
            }
        }
    }

    pub fn handle(&mut self, input: ControlInput) {
        let effects = self.control.handle(input, self.now);
        self.take(effects);
    }

    pub fn report(&mut self, report: SourceEvent) {
        self.handle(ControlInput::Source(report));
    }

    pub fn wait(&mut self, ms: u64) {
        self.now.mono_ms += ms;
        self.handle(ControlInput::Tick);
    }

    pub fn commit_one(&mut self) {
        let Some(Commit { ticket, write, intent, .. }) = self.commits.pop_front() else { return };
        let outcome = write.as_ref().map_or(Ok(Vec::new()), |write| self.stored.plan(write, 0));
        let standing = || write.iter().filter_map(|write| self.stored.current_row(write)).collect();
        let rows: Vec<LedgerRow> = outcome.clone().unwrap_or_else(|_| standing());
        rows.iter().for_each(|row| self.stored.put(row.clone()));
        let mut inputs = [
            ControlInput::Stored { rows, through: ticket },
            ControlInput::Committed { ticket, outcome },
        ];
        if intent.is_some() {
            inputs.reverse();
        }
        inputs.into_iter().for_each(|input| self.handle(input));
    }

    pub fn commit_all(&mut self) {
        while !self.commits.is_empty() {
            self.commit_one();
        }
    }

    pub fn fail_commits(&mut self) {
        while let Some(Commit { ticket, .. }) = self.commits.pop_front() {
            self.handle(ControlInput::Committed {
                ticket,
                outcome: Err(RefusalCode::Storage.because("disk full")),
            });
        }
    }

    /// Sends a command as an operator who has seen every event, unless `params` says otherwise.
    pub fn send_as(&mut self, role: impl Into<Access>, method: Method, params: Value) -> u64 {
        self.last_request += 1;
        let mut all = json!({
            "command_id": format!("c{}", self.last_request),
            "by": "operator",
            "seen": { "stream": "run", "seq": self.control.seq() },
            "expires_at_uptime_ms": self.now.mono_ms + 5_000,
        });
        all.as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
        let caller = Caller { client: 1, request: self.last_request.into() };
        self.handle(ControlInput::Command {
            caller,
            access: role.into(),
            method,
            params: Some(Json::of(&all)),
        });
        self.last_request
    }

    pub fn send(&mut self, method: Method, params: Value) -> u64 {
        self.send_as(rpc::Role::Control, method, params)
    }

    pub fn answer(&self, request: u64) -> Option<Answer> {
        self.answers.iter().find(|(id, _)| *id == request).map(|(_, answer)| answer.clone())
    }

    pub fn command(&mut self, method: Method, params: Value) -> Option<Answer> {
        let request = self.send(method, params);
        self.commit_all();
        self.answer(request)
    }

    pub fn run(&mut self, robots: &[&str]) -> String {
        self.command(Method::RunMission, json!({ "mission": mission(robots) }))
            .unwrap()
            .unwrap()
            .mission_id
            .unwrap()
    }

    pub fn attempt(&mut self, mission_id: &str, robot_id: &str) -> bool {
        matches!(self.step_verdict(mission_id, robot_id, false), Verdict::Admit(_))
    }

    pub fn step_verdict(&mut self, mission_id: &str, robot_id: &str, only_stops: bool) -> Verdict {
        let (mission_id, robot_id) = (mission_id.into(), robot_id.into());
        let step = StepStarted {
            mission_id,
            step_index: 0,
            attempt: 1,
            robot_id,
            inputs: Json::default(),
            truncated: false,
        };
        let kind = if only_stops { ToolKind::Stops } else { ToolKind::Acts };
        let request = AdmissionRequest::step(step, "go".into(), Json::default(), kind);
        let id = request.id();
        self.report(SourceEvent::Admission(request));
        match self.orders.last() {
            Some(Instruction::Verdict { id: answered, verdict }) if *answered == id => {
                verdict.clone()
            }
            other => panic!("a step must get its verdict at once, not {other:?}"),
        }
    }

    pub fn transcribe(&mut self, mission_id: &str, result: Value) {
        let entry = json!({ "mission_id": mission_id, "step_index": 0, "result": result });
        self.report(SourceEvent::Transcript(Json::of(&entry).read().unwrap()));
    }

    pub fn finish(&mut self, mission_id: &str, status: &str) {
        let result = Json::of(&json!({ "status": status })).read().unwrap();
        self.report(SourceEvent::Finished(MissionFinished {
            mission_id: mission_id.into(),
            result,
        }));
    }

    pub fn call(&mut self, call_id: &str, robot_id: &str) {
        self.report(SourceEvent::Admission(call_request(call_id, robot_id)));
    }

    /// Every verdict on that call so far.
    pub fn verdicts(&self, call_id: &str) -> Vec<Verdict> {
        let wanted = RequestId::AgentCall { call_id: call_id.into() };
        let verdicts = self.orders.iter().filter_map(|order| match order {
            Instruction::Verdict { id, verdict } if *id == wanted => Some(verdict.clone()),
            _ => None,
        });
        verdicts.collect()
    }

    /// The call's round or its refusal, once it is not held.
    pub fn verdict(&self, call_id: &str) -> Option<Result<Option<Round>, String>> {
        self.verdicts(call_id).into_iter().find_map(|verdict| match verdict {
            Verdict::Admit(round) => Some(Ok(round)),
            Verdict::Hold(_) | Verdict::AskAgain(_) => None,
            Verdict::Refuse(reason) => Some(Err(reason)),
        })
    }

    pub fn runs(&self) -> Vec<String> {
        let runs = self.orders.iter().filter_map(|order| match order {
            Instruction::Run { mission_id, .. } => Some(mission_id.clone()),
            _ => None,
        });
        runs.collect()
    }

    pub fn stops(&self) -> Vec<StopRequest> {
        let stops = self.orders.iter().filter_map(|order| match order {
            Instruction::Stop(stop) => Some(stop.clone()),
            _ => None,
        });
        stops.collect()
    }

    /// The newest objective record that consoles were sent.
    pub fn objective(&self) -> Objective {
        let mut records = self.events.iter().rev().filter_map(|event| match &event.body {
            Body::ObjectiveUpdated(update) => Some(update.objective.clone()),
            _ => None,
        });
        records.next().unwrap()
    }

    pub fn count(&self, kind: &str) -> usize {
        self.events.iter().filter(|event| event.body.kind() == kind).count()
    }
}
