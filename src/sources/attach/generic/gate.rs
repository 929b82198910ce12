//! Decides which of the server's rosbridge operations the relay passes to the robot.
//!
//! An acting operation of an admitted call is checked against the halts and the policy. One that
//! belongs to no call is admitted like a call of its own. After a stop or a refusal the robot is
//! restricted, and nothing acts on it until its next call is admitted, so no stream can take up again.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use hashlink::LruCache;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    Supervisor,
    calls::AdmittedCall,
    motion::{Motion, MotionKey, Owner},
};
use crate::{
    control::{
        admission::{AdmissionRequest, CallPurpose, RequestKind, Verdict},
        source::{SourceEvent, StopRequest, StopScope},
    },
    engine::StepFault,
    policy::ToolKind,
    protocol::{Json, new_id},
    sources::attach::{
        effects::{AttachEffect, Peer},
        relay::operation::{self, Operation},
    },
};

const MAX_QUEUED: usize = 1_024;
const MAX_STREAMS: usize = 256;
/// Connections that are kept open to hear the results of goals, after the server has left them.
const MAX_ABANDONED: usize = 16;
/// Messages on one topic that are no further apart than this are one stream.
const STREAM_GAP_MS: u64 = 1_000;

struct Relayed {
    connection: u64,
    operation: Operation,
}

enum Queued {
    Operation(Relayed),
    ClientLeft(u64),
}

/// An operation that awaits a verdict.
struct Asking {
    relayed: Relayed,
    /// The call that it is part of. With none, the proxy tracks it as a call of its own.
    call: Option<Arc<AdmittedCall>>,
    request_id: String,
}

pub struct Gate {
    /// The server is known to reach the robot through the relay.
    pub has_client: bool,
    /// What follows [`Self::asking`] waits here, so that operations keep their order.
    queue: VecDeque<Queued>,
    asking: Option<Asking>,
    /// The operations that wait for a human, by the id of their request. Others pass them.
    awaiting_approval: IndexMap<String, Relayed>,
    /// By topic, the call that began each stream, and the time of its last message.
    streams: LruCache<String, (Arc<AdmittedCall>, u64)>,
    /// By robot, the words with which its acting operations are refused.
    restricted: HashMap<String, String>,
    abandoned: IndexSet<u64>,
    /// The names of no robot that the operators have been told of.
    unowned: LruCache<String, ()>,
}

impl Gate {
    pub fn new() -> Self {
        let (has_client, queue, asking, awaiting_approval, restricted, abandoned) =
            Default::default();
        let (streams, unowned) = (LruCache::new(MAX_STREAMS), LruCache::new(MAX_STREAMS));
        Self {
            has_client,
            queue,
            asking,
            awaiting_approval,
            streams,
            restricted,
            abandoned,
            unowned,
        }
    }

    pub fn restrict(&mut self, robots: &[String], words: &str) {
        self.restricted.extend(robots.iter().map(|id| (id.clone(), words.into())));
    }

    pub fn lift(&mut self, robots: &[String]) {
        self.restricted.retain(|id, _| !robots.contains(id));
    }

    /// Makes every stream that has outlived its call ask for admission again.
    pub fn forget_streams(&mut self) {
        self.streams.clear();
    }
}

impl Supervisor {
    pub(super) fn client_message(&mut self, connection: u64, message: &[u8]) {
        self.gate.has_client = true;
        let operation = match Operation::parse(message) {
            Ok(operation) => operation,
            Err(answer) => {
                self.proxy.note_on_running_calls(
                    "reins could not read a message for the robot, and did not send it.",
                );
                return self.effects.line(Peer::Client(connection), answer);
            }
        };
        if self.gate.queue.len() >= MAX_QUEUED && operation.kind() != ToolKind::Stops {
            let answer = operation.refusal("Refused by reins: too many messages are waiting.");
            return self.effects.line(Peer::Client(connection), answer);
        }
        let relayed = Relayed { connection, operation };
        match self.gate.queue.len() < MAX_QUEUED {
            true => self.gate.queue.push_back(Queued::Operation(relayed)),
            false => self.pass_stop(relayed),
        }
    }

    pub(super) fn client_left(&mut self, connection: u64) {
        self.gate.queue.push_back(Queued::ClientLeft(connection));
    }

    pub(super) fn bridge_message(&mut self, connection: u64, message: &[u8]) {
        let Ok(result) = Json::parse(&String::from_utf8_lossy(message)) else {
            return;
        };
        let result = result.value();
        if result["op"] == "action_result" {
            let key = MotionKey::Goal { connection, id: result["id"].clone() };
            self.motions.end(&key, &mut self.effects);
            self.close_unused_connections();
        }
    }

    /// Returns false if nothing was waiting, or if the next operation must wait for a verdict.
    pub(super) fn advance_gate(&mut self) -> bool {
        let next = self.gate.asking.is_none().then(|| self.gate.queue.pop_front());
        match next.flatten() {
            None => return false,
            Some(Queued::Operation(relayed)) => match relayed.operation.kind() {
                ToolKind::Reads => self.send_to_bridge(&relayed),
                ToolKind::Stops => self.pass_stop(relayed),
                ToolKind::Acts => self.ask_to_pass(relayed),
            },
            Some(Queued::ClientLeft(connection)) => {
                self.withdraw(|it| it.connection == connection, "the server gave it up");
                self.gate.abandoned.insert(connection);
                self.close_unused_connections();
            }
        }
        true
    }

    /// ros-mcp leaves a goal's connection when it times out, and the result can arrive only there.
    pub(super) fn close_unused_connections(&mut self) {
        let excess = self.gate.abandoned.len().saturating_sub(MAX_ABANDONED);
        for (place, id) in std::mem::take(&mut self.gate.abandoned).into_iter().enumerate() {
            let is_its_goal =
                |key: &_| matches!(key, MotionKey::Goal { connection, .. } if *connection == id);
            match place >= excess && self.motions.keys().any(is_its_goal) {
                true => _ = self.gate.abandoned.insert(id),
                false => self.effects.push(AttachEffect::Close(Peer::Bridge(id))),
            }
        }
    }

    fn send_to_bridge(&mut self, relayed: &Relayed) {
        self.effects.line(Peer::Bridge(relayed.connection), relayed.operation.encode());
    }

    fn pass_stop(&mut self, mut relayed: Relayed) {
        let (name, id) = (relayed.operation.name(), relayed.operation.id());
        // A bridge cancels a goal only for the connection that sent it.
        let sender = self.motions.keys().find_map(|key| match key {
            MotionKey::Goal { connection, id: sent } if sent == id => Some(*connection),
            _ => None,
        });
        let sender = sender.filter(|_| relayed.operation.op() == operation::CANCEL_GOAL);
        relayed.connection = sender.unwrap_or(relayed.connection);
        self.send_to_bridge(&relayed);
        self.withdraw(|it| it.operation.name() == name, "the server sent a stop after it");
        self.motions.end(&MotionKey::Topic(name), &mut self.effects);
    }

    fn withdraw(&mut self, is_meant: impl Fn(&Relayed) -> bool, cause: &str) {
        for (request_id, _) in self.gate.awaiting_approval.extract_if(.., |_, it| is_meant(it)) {
            self.proxy.refuse(&request_id, cause);
        }
    }

    fn owner_of(&self, operation: &Operation, call: Option<&AdmittedCall>) -> Owner {
        let robots = self.setup.meant_by(self.setup.owner(&operation.name()));
        Owner { robots, mission_id: call.and_then(|call| call.owner.mission_id.clone()) }
    }

    fn restriction_on(&self, owner: &Owner, call: Option<&AdmittedCall>) -> Option<String> {
        // A name that is no robot's own is taken to be that of the call's robots.
        let robots = call.filter(|_| owner.robots.len() > 1).map_or(owner, |call| &call.owner);
        robots.robots.iter().find_map(|id| self.gate.restricted.get(id).cloned())
    }

    fn ask_to_pass(&mut self, relayed: Relayed) {
        let (operation, name) = (&relayed.operation, relayed.operation.name());
        let owner = self.owner_of(operation, None);
        // A server that does one thing at a time is at work on the oldest of its calls.
        let mut running = self.calls.values().filter(|it| it.is_acting()).map(|it| &it.call);
        let stream = self.gate.streams.peek(&name).filter(|(_, last_ms)| {
            operation.op() == operation::PUBLISH && self.now_ms <= last_ms + STREAM_GAP_MS
        });
        let call = running.find(|call| call.owner.is_on_any(&owner.robots));
        let call = call.or(stream.map(|(call, _)| call)).cloned();
        if let Some(words) = self.restriction_on(&owner, call.as_deref()) {
            return self.refuse(relayed, call, &words);
        }
        let request_id = match &call {
            Some(call) => self.request_as_part_of(call, operation),
            None if self.is_server_busy() || !self.listing.is_loaded => {
                let answer = operation.refusal("Refused by reins: the server is not ready.");
                return self.effects.line(Peer::Client(relayed.connection), answer);
            }
            None if self.gate.awaiting_approval.values().any(|it| it.operation.name() == name) => {
                let answer = operation.refusal("Refused by reins: the last one awaits approval.");
                return self.effects.line(Peer::Client(relayed.connection), answer);
            }
            None => {
                let call_id = self.proxy.open_call(operation.tool(), operation.arguments(), None);
                // It must not wait for the server, whose own zeroes would be queued behind it.
                self.proxy.end_waiting_of(|id, _| id == call_id);
                call_id
            }
        };
        self.gate.asking = Some(Asking { relayed, call, request_id });
    }

    /// The policy's rules for a tool name its arguments, so those go with the operation.
    fn request_as_part_of(&mut self, call: &AdmittedCall, operation: &Operation) -> String {
        let mut arguments =
            Some(call.arguments.clone()).filter(Value::is_object).unwrap_or(json!({}));
        arguments["rosbridge"] = operation.arguments();
        let (call_id, session_id) = (new_id("op"), self.proxy.session_id().into());
        let purpose = CallPurpose::PartOfCall;
        let kind = RequestKind::AgentCall { call_id: call_id.clone(), session_id, purpose };
        let robots = vec![self.setup.owner(&operation.name()).into()];
        let request = AdmissionRequest::call(kind, &call.tool, &arguments, robots);
        self.effects.event(SourceEvent::Admission(request));
        call_id
    }

    /// Takes the verdicts of operations that are part of a call. The proxy takes all others.
    pub(super) fn verdict(&mut self, request_id: &str, verdict: Verdict) {
        let is_held = matches!(verdict, Verdict::Hold(_));
        let is_meant =
            |it: &mut Asking| it.request_id == request_id && (it.call.is_some() || is_held);
        match (self.gate.asking.take_if(is_meant), verdict) {
            (None, verdict) => self.proxy.verdict(request_id, verdict),
            (Some(Asking { relayed, call: None, request_id }), _) => {
                self.gate.awaiting_approval.insert(request_id, relayed);
            }
            (Some(Asking { relayed, call, .. }), Verdict::Refuse(words)) => {
                self.refuse(relayed, call, &words)
            }
            (Some(Asking { relayed, call: Some(call), .. }), _) => self.pass(relayed, call),
        }
    }

    /// Takes the proxy's decision on an operation of no call: its arguments, or else the refusal.
    /// Returns false if the id is not of such an operation.
    pub(super) fn operation_decided(&mut self, id: &str, decision: Result<&Value, &str>) -> bool {
        let asking = self.gate.asking.take_if(|it| it.request_id == id).map(|it| it.relayed);
        let Some(mut relayed) = asking.or_else(|| self.gate.awaiting_approval.shift_remove(id))
        else {
            return false;
        };
        match decision {
            Ok(arguments) => {
                relayed.operation = relayed.operation.with_arguments(arguments);
                let owner = self.owner_of(&relayed.operation, None);
                let (tool, arguments) = (relayed.operation.tool(), arguments.clone());
                let refusal = self.restriction_on(&owner, None);
                self.pass(relayed, AdmittedCall { id: id.into(), tool, arguments, owner }.into());
                self.proxy.call_ended(id, refusal);
            }
            Err(words) => self.refuse(relayed, None, words),
        }
        true
    }

    fn pass(&mut self, relayed: Relayed, call: Arc<AdmittedCall>) {
        let (operation, name) = (&relayed.operation, relayed.operation.name());
        let owner = self.owner_of(operation, Some(&call));
        // A stop may have come while the verdict was on its way.
        if let Some(words) = self.restriction_on(&owner, Some(&call)) {
            return self.refuse(relayed, Some(call), &words);
        }
        self.send_to_bridge(&relayed);
        self.acted_on.extend(owner.robots.iter().cloned());
        let mut key =
            MotionKey::Goal { connection: relayed.connection, id: operation.id().clone() };
        if operation.op() == operation::PUBLISH {
            self.gate.streams.insert(name.clone(), (call, self.now_ms));
            key = MotionKey::Topic(name.clone());
        }
        let Some(kind) = operation.motion() else { return };
        self.warn_if_unowned(&name);
        let velocities = owner.robots.iter().filter(|_| operation.op() == operation::PUBLISH);
        for robot_id in velocities.cloned() {
            let (name, mission_id) = (name.clone(), owner.mission_id.clone());
            self.effects.event(SourceEvent::VelocitySet { robot_id, name, mission_id });
        }
        let motion = Motion { name, owner, kind: Some(kind) };
        self.motions.begin(key, motion, self.now_ms, &mut self.effects);
    }

    fn refuse(&mut self, relayed: Relayed, call: Option<Arc<AdmittedCall>>, words: &str) {
        let Relayed { connection, operation } = relayed;
        let (name, owner) = (operation.name(), self.owner_of(&operation, call.as_deref()));
        tracing::debug!(op = operation.op(), name, "the relay refused an operation");
        self.effects.line(Peer::Client(connection), operation.refusal(words));
        // ros-mcp reads no answers while it streams, and opens a new connection for its next call.
        if self.catalog.is_ros_mcp && operation.op() == operation::PUBLISH {
            self.effects.push(AttachEffect::Close(Peer::Client(connection)));
        }
        let robots =
            call.as_ref().filter(|_| owner.robots.len() > 1).map_or(&owner, |it| &it.owner);
        self.gate.restrict(&robots.robots, words);
        match call.filter(|call| self.calls.contains_key(&call.id)) {
            Some(call) => self.interrupt(&call.id, words, StepFault::Failed),
            None if self.may_send_stopped_work() => {}
            None => self.proxy.note_on_running_calls(&format!("{name}: {words}")),
        }
        self.zero_topic(&name, "a message was refused");
    }

    pub(super) fn zero_streams_of(&mut self, call_id: &str) {
        let own = self.gate.streams.iter().filter(|(_, (call, _))| call.id == call_id);
        for topic in own.map(|(topic, _)| topic.clone()).collect_vec() {
            self.zero_topic(&topic, "a call failed");
        }
    }

    /// Odometry would show nothing of a robot that is not listed, so say that one may be moving.
    fn warn_if_unowned(&mut self, name: &str) {
        if self.setup.sure_owner(name).is_none()
            && self.gate.unowned.insert(name.into(), ()).is_none()
        {
            let namespace = name.split('/').nth(1).filter(|_| name.matches('/').count() > 1);
            let id = namespace.unwrap_or("NAME=/");
            self.effects.alert(format!(
                "the agent is using {name}, which belongs to no listed robot, so its movement is not shown. Add {id} to --robots"
            ));
        }
    }

    /// Ends the streams that the stop covers, and restricts their robots.
    pub(super) fn stop_streams(&mut self, stop: &StopRequest, words: &str) {
        let covered = self.gate.streams.iter().filter(|(_, (it, _))| it.owner.is_covered_by(stop));
        let covered = covered.map(|(topic, (call, _))| (topic.clone(), call.clone())).collect_vec();
        for (topic, call) in &covered {
            self.gate.streams.remove(topic);
            self.gate.restrict(&call.owner.robots, words);
        }
        if matches!(stop.scope, StopScope::Halt | StopScope::Agent | StopScope::Shutdown) {
            self.gate.restrict(&stop.robots, words);
        }
        // The agent may have given up a call that still blocks the server. This waits for its end.
        if !covered.is_empty() && self.proxy.is_session_open() {
            self.listing.awaits_idle = true;
            self.list_tools(false);
        }
    }
}
