//! The state of one attached host, between the rules, the agent, the server and the hook. No I/O.

use std::collections::{BTreeMap, HashMap};

use hashlink::LruCache;
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::bytes::Bytes;

use super::{
    Mode,
    calls::Calls,
    hooks::Hook,
    internal_calls::InternalCall,
    motion::LinkChoice,
    stopping::{Following, PendingStop},
    tools::{self, Roster},
};
use crate::{
    control::{
        admission::{RequestId, Verdict},
        source::{Instruction, Locks, SourceEvent},
    },
    protocol::{Body, Json, Level, MissionLost, Notice, RunnerState, RunnerUpdated},
    ros,
};

pub const WAITING_FOR_HOOK: &str = "the hook has not checked in";
pub const TICK_MS: u64 = 50;
/// Long enough for `npx` to fetch a package.
const START_TIMEOUT_MS: u64 = 30_000;
/// Once the server speaks it has loaded its core, and with it the hook if it ever will.
pub const HOOK_TIMEOUT_MS: u64 = 2_000;
const MAX_REQUESTS: usize = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Peer {
    Agent,
    Server,
    Hook(u64),
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "each is carried out at once, and none is kept")]
pub enum Output {
    Report(SourceEvent),
    Link(ros::RobotLinkInput),
    Line(Peer, Bytes),
    /// For standard error, where a person who is not at a console may see it.
    Complaint(String),
}

#[derive(Debug, Default)]
pub struct Tracked {
    /// The hook that runs it. An operator's mission has none until it has begun.
    pub hook: Option<u64>,
    pub by_operator: bool,
    /// What the attempt that awaits admission would start or end following.
    pub asked: Option<(String, Value)>,
}

pub struct Supervisor {
    pub(super) mode: Mode,
    pub(super) secret: String,
    pub(super) link_choice: LinkChoice,
    pub(super) now_ms: u64,
    pub(super) outputs: Vec<Output>,
    pub(super) roster: Roster,
    pub(super) locks: Locks,
    pub(super) hooks: BTreeMap<u64, Hook>,
    pub(super) state: RunnerUpdated,
    /// While the host is starting, the agent's acting calls wait and are not refused.
    pub(super) starting_until_ms: Option<u64>,
    pub(super) robots_asked: bool,
    pub(super) missions: HashMap<String, Tracked>,
    pub(super) calls: Calls,
    pub(super) following: Vec<Following>,
    pub(super) shown_motion: BTreeMap<String, Vec<String>>,
    pub(super) gatherings: LruCache<u64, PendingStop>,
    pub(super) internal_calls: LruCache<u64, InternalCall>,
    last_request: u64,
}

impl Supervisor {
    pub fn new(mode: Mode, secret: String, link_choice: LinkChoice, now_ms: u64) -> Self {
        let mut supervisor = Self {
            mode,
            secret,
            link_choice,
            now_ms,
            outputs: Vec::new(),
            roster: Roster::default(),
            locks: Locks::default(),
            hooks: BTreeMap::new(),
            state: RunnerUpdated::new(RunnerState::NotSupervised, Some(WAITING_FOR_HOOK.into())),
            starting_until_ms: Some(now_ms + START_TIMEOUT_MS),
            robots_asked: mode == Mode::HookOnly,
            missions: HashMap::new(),
            calls: Calls::default(),
            following: Vec::new(),
            shown_motion: BTreeMap::new(),
            gatherings: LruCache::new(MAX_REQUESTS),
            internal_calls: LruCache::new(MAX_REQUESTS),
            last_request: 0,
        };
        match mode {
            // It makes the server load its configuration, which the hook then reports.
            Mode::Mcp => supervisor.send_internal_call(
                InternalCall::ListRobots,
                "ros2_list_robots",
                json!({}),
            ),
            Mode::HookOnly => supervisor.review_dispatchers(),
        }
        supervisor
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    pub fn line(&mut self, peer: Peer, line: Bytes, now_ms: u64) {
        self.now_ms = now_ms;
        match peer {
            Peer::Agent => self.agent_line(line),
            Peer::Server => {
                self.starting_until_ms =
                    self.starting_until_ms.map(|until| until.min(now_ms + HOOK_TIMEOUT_MS));
                self.server_line(line);
            }
            Peer::Hook(hook) => self.hook_line(hook, &line),
        }
        self.finish_starting();
    }

    pub fn tick(&mut self, now_ms: u64) {
        self.now_ms = now_ms;
        self.ping_hooks();
        self.finish_starting();
        self.expire_calls();
    }

    pub fn order(&mut self, order: Instruction, now_ms: u64) {
        self.now_ms = now_ms;
        match order {
            Instruction::Run { mission_id, mission } => {
                let mut plan = mission.json().value();
                plan.as_object_mut()
                    .map(|plan| plan.insert(self.secret.clone(), mission_id.as_str().into()));
                self.missions.insert(
                    mission_id.clone(),
                    Tracked { by_operator: true, ..Tracked::default() },
                );
                self.send_internal_call(
                    InternalCall::Run { mission_id },
                    tools::RUN_MISSION,
                    json!({ "mission": plan }),
                );
            }
            Instruction::Token { mission_id, token, abort_any } => {
                self.tell_hooks(&json!({ "type": "token", "mission_id": mission_id, "token": token, "abort_any": abort_any }));
            }
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                let Some(admitted) = verdict.is_admitted() else { return };
                self.tell_hooks(
                    &json!({ "type": "admission", "mission_id": mission_id, "admitted": admitted }),
                );
                let asked =
                    self.missions.get_mut(&mission_id).and_then(|tracked| tracked.asked.take());
                if let Some((tool, args)) = asked.filter(|_| admitted) {
                    self.note_following(&tool, &args, Some(&mission_id));
                }
            }
            Instruction::Verdict { id: RequestId::Call { call_id }, verdict } => match verdict {
                Verdict::Admit(round) => self.call_decided(call_id, Ok(round)),
                Verdict::Refuse(reason) => self.call_decided(call_id, Err(reason)),
                Verdict::Hold(_) => {}
            },
            Instruction::Lock(change) => {
                self.locks.apply(change);
                self.send_locks();
            }
            Instruction::Stop(stop) => self.stop(stop),
            Instruction::Mirror(_) => {}
        }
    }

    fn finish_starting(&mut self) {
        let ready = self.state.state == RunnerState::Ready;
        let now_ms = self.now_ms;
        let settled = (ready && self.robots_asked) || self.hook_problem().is_some();
        if self.starting_until_ms.take_if(|until| settled || *until <= now_ms).is_none() {
            return;
        }
        if !ready {
            let advice = "The command must start AgenticROS under Node.js 20.6 or later, and pass NODE_OPTIONS on";
            match self.hook_problem() {
                Some(problem) => self.alert_unsupervised(&problem, ""),
                None => {
                    let cause = self.state.detail.clone().unwrap_or(WAITING_FOR_HOOK.into());
                    self.alert_unsupervised(&cause, &format!(". {advice}"));
                }
            }
        }
        self.ask_about_calls();
    }

    pub(super) fn alert_unsupervised(&mut self, cause: &str, advice: &str) {
        let consequence = match self.mode {
            Mode::Mcp => "Every acting call is refused",
            Mode::HookOnly => "Its agent may move robots, and reins can neither see nor stop that",
        };
        self.alert(format!("NOT SUPERVISED: {cause}. {consequence}{advice}"));
    }

    pub(super) fn next_request(&mut self) -> u64 {
        self.last_request += 1;
        self.last_request
    }

    pub(super) fn lose_mission(&mut self, mission_id: String, reason: String) {
        self.report(SourceEvent::Lost(MissionLost { mission_id: mission_id.clone(), reason }));
        self.mission_over(&mission_id);
    }

    pub(super) fn mission_over(&mut self, mission_id: &str) {
        self.missions.remove(mission_id);
        self.mission_call_over(mission_id);
    }

    pub(super) fn report(&mut self, report: SourceEvent) {
        self.outputs.push(Output::Report(report));
    }

    pub(super) fn alert(&mut self, message: String) {
        self.outputs.push(Output::Complaint(message.clone()));
        self.report(SourceEvent::Event(Body::Notice(Notice::new(Level::Alert, message))));
    }

    pub(super) fn tell_hooks(&mut self, message: &impl Serialize) {
        let line = Bytes::from(Json::of(message).text().to_owned());
        self.outputs
            .extend(self.hooks.keys().map(|&hook| Output::Line(Peer::Hook(hook), line.clone())));
    }
}
