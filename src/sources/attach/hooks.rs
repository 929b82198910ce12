//! The hooks that have called in: what they say, and whether they can be relied on.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Mode,
    internal_calls::Dispatcher,
    motion::Motions,
    supervisor::{HOOK_TIMEOUT_MS, Supervisor, WAITING_FOR_HOOK},
    tools::{self, Configured, Roster, ToolKind},
};
use crate::{
    control::source::{SourceEvent, StopRequest},
    protocol::{
        Body, Capability, ControlToken, Json, MissionFinished, MissionLost, MissionStarted,
        RobotLink, RunnerState, RunnerUpdated, StepStarted, StopSent, TranscriptEntry, limits,
    },
};

const FROZEN: &str = "AgenticROS has stopped answering";
const PING_EVERY_MS: u64 = 500;
/// Pings are counted, not time, as reins may be the one that was held up.
const SILENT_PINGS: u64 = limits::STALE_AFTER_MS / PING_EVERY_MS;

/// One Node.js process that has loaded AgenticROS. There is nearly always just one.
#[derive(Debug, Default)]
pub struct Hook {
    problems: BTreeSet<String>,
    /// It has answered a ping, so it also has the locks that were sent before that.
    checked_in: bool,
    unanswered_pings: u64,
    next_ping_ms: u64,
    pub motions: Motions,
    pub dispatcher: Option<Dispatcher>,
    /// The requests that it has yet to answer.
    pub internal_calls: Vec<u64>,
    pub stops: BTreeMap<u64, StopRequest>,
}

/// The fields of every message; its `type` says which are there.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    #[serde(rename = "type")]
    kind: String,
    problems: Vec<String>,
    robots: Vec<Configured>,
    capabilities: Vec<Capability>,
    robot_id: Option<String>,
    link: Option<RobotLink>,
    id: u64,
    mission_id: Option<String>,
    step: Option<StepStarted>,
    tool: String,
    args: Json,
    entry: Option<TranscriptEntry>,
    token: ControlToken,
    request: u64,
    results: Vec<StopSent>,
    usable: bool,
    error: Option<String>,
}

impl Supervisor {
    pub fn hook_connected(&mut self, hook: u64) {
        self.hooks.insert(hook, Hook::default());
        self.send_locks();
        self.ping_hooks();
    }

    pub fn hook_closed(&mut self, hook: u64) {
        let Some(gone) = self.hooks.remove(&hook) else { return };
        let running = self.missions.iter().filter(|(_, tracked)| tracked.hook == Some(hook));
        for mission_id in running.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.lose_mission(mission_id, "AgenticROS died while it was running".into());
        }
        let left = BTreeMap::from_iter(gone.motions.names().into_group_map());
        for (robot_id, names) in &left {
            self.alert(format!(
                "AgenticROS died with {} standing on {robot_id}",
                names.iter().unique().join(", ")
            ));
        }
        if !left.is_empty() {
            self.stop_without_hook("AgenticROS has died");
        }
        for (request, stop) in gone.stops {
            self.stop_unsent(request, &stop, "AgenticROS ended before it answered");
        }
        for request in gone.internal_calls {
            self.internal_call_done(request, Some("AgenticROS has ended".into()));
        }
        if self.mode == Mode::HookOnly && self.hooks.is_empty() {
            // This is how such a host ends, so it is an alert only if the command lives on.
            self.starting_until_ms = Some(self.now_ms + HOOK_TIMEOUT_MS);
            self.forget_following();
        }
        self.review_dispatchers();
        self.review_supervision();
    }

    /// Nobody is watching from here on, so the host may do nothing more while it ends.
    pub fn close_hooks(&mut self) {
        self.tell_hooks(&json!({ "type": "close" }));
    }

    pub(super) fn hook_problem(&self) -> Option<String> {
        let problems = self.hooks.values().flat_map(|hook| &hook.problems).map(String::as_str);
        Some(problems.collect::<Vec<_>>().join("; ")).filter(|all| !all.is_empty())
    }

    pub(super) fn send_locks(&mut self) {
        self.tell_hooks(&json!({ "type": "locks", "locks": self.locks }));
    }

    pub(super) fn ping_hooks(&mut self) {
        if self.hooks.values().all(|hook| self.now_ms < hook.next_ping_ms) {
            return;
        }
        for hook in self.hooks.values_mut() {
            hook.next_ping_ms = self.now_ms + PING_EVERY_MS;
            hook.unanswered_pings += 1;
        }
        self.tell_hooks(&json!({ "type": "ping" }));
        self.review_supervision();
    }

    fn review_supervision(&mut self) {
        let hooks = || self.hooks.values();
        let fault = if let Some(problem) = self.hook_problem() {
            Some(problem)
        } else if hooks().any(|hook| hook.checked_in && hook.unanswered_pings > SILENT_PINGS) {
            Some(FROZEN.into())
        } else if hooks().any(|hook| hook.checked_in) {
            None
        } else if self.state.detail.as_deref() == Some(WAITING_FOR_HOOK) {
            Some(WAITING_FOR_HOOK.into())
        } else {
            Some("no hook is connected".into())
        };
        let state = if fault.is_some() { RunnerState::NotSupervised } else { RunnerState::Ready };
        let update = RunnerUpdated::new(state, fault);
        if update == self.state {
            return;
        }
        let is_news = self.starting_until_ms.is_none()
            && (self.state.state == RunnerState::Ready || self.hook_problem().is_some());
        self.state = update.clone();
        if let Some(fault) = update.detail.as_ref().filter(|_| is_news) {
            self.alert_unsupervised(fault, "");
        }
        if update.detail.as_deref() == Some(FROZEN) {
            self.stop_without_hook(FROZEN);
        }
        self.report(SourceEvent::State(update));
    }

    pub(super) fn hook_line(&mut self, hook: u64, line: &[u8]) {
        let read = Json::parse(&String::from_utf8_lossy(line))
            .and_then(|json| self.hook_message(hook, &json));
        if let Err(error) = read {
            self.alert(format!("a message from the hook could not be read: {error}"));
        }
    }

    fn hook_message(&mut self, hook_id: u64, json: &Json) -> serde_json::Result<()> {
        let message: Message = json.read()?;
        let Some(hook) = self.hooks.get_mut(&hook_id) else { return Ok(()) };
        hook.unanswered_pings = 0;
        match (message.kind.as_str(), message.step, message.entry) {
            ("hello", ..) => {
                hook.problems.extend(message.problems);
                self.review_supervision();
            }
            ("pong", ..) => {
                hook.checked_in = true;
                self.review_supervision();
            }
            ("dispatcher", ..) => {
                hook.dispatcher = match message.usable {
                    true => Some(Dispatcher::Usable),
                    false => hook.dispatcher.and(Some(Dispatcher::Disconnected)),
                };
                self.review_dispatchers();
            }
            ("errand_done", ..) => {
                hook.internal_calls.retain(|&request| request != message.request);
                self.internal_call_done(message.request, message.error);
            }
            ("no_such_tool", ..) if message.tool == tools::FOLLOW_START => self.forget_following(),
            ("no_such_tool", ..) => {}
            ("began", ..) => self.motion_began(hook_id, json.read()?),
            ("ended", ..) => self.motion_ended(hook_id, message.id),
            ("robots", ..) => {
                self.report(SourceEvent::Robots(
                    message.robots.iter().map(|robot| robot.record.clone()).collect(),
                ));
                self.roster = Roster(message.robots);
                self.link_robots();
            }
            ("capabilities", ..) => self.report(SourceEvent::Capabilities(message.capabilities)),
            ("link", ..) => self.report(SourceEvent::Link {
                robot_id: message.robot_id.unwrap_or_default(),
                link: message.link,
            }),
            ("mission", ..) => self.mission_began(hook_id, json.read()?),
            ("attempt", Some(step), _) => self.attempt(step, message.tool, message.args.value()),
            ("attempt_failed", ..) => self.report(SourceEvent::AttemptFailed(json.read()?)),
            ("transcript", _, Some(entry)) => self.report(SourceEvent::Transcript(entry)),
            ("agent_token", ..) => {
                self.report(SourceEvent::AgentToken {
                    mission_id: message.mission_id.unwrap_or_default(),
                    token: message.token,
                });
            }
            ("finished", ..) => {
                let finished: MissionFinished = json.read()?;
                self.report(SourceEvent::Finished(finished.clone()));
                self.mission_over(&finished.mission_id);
            }
            ("lost", ..) => {
                let MissionLost { mission_id, reason } = json.read()?;
                self.lose_mission(mission_id, reason);
            }
            ("stopped", ..) => {
                hook.stops.remove(&message.request);
                self.gather(message.request, message.results);
            }
            ("notice", ..) => self.report(SourceEvent::Event(Body::Notice(json.read()?))),
            (other, ..) => return Err(serde::de::Error::custom(format!("its type is `{other}`"))),
        }
        Ok(())
    }

    fn mission_began(&mut self, hook: u64, started: MissionStarted) {
        let mission_id = started.mission_id.clone();
        let tracked = self.missions.entry(mission_id.clone()).or_default();
        tracked.hook = Some(hook);
        if tracked.by_operator {
            self.begin_mission(&mission_id, None);
        } else {
            self.place_mission(started);
        }
    }

    pub(super) fn begin_mission(&mut self, mission_id: &str, refusal: Option<String>) {
        self.tell_hooks(&json!({ "type": "begin", "mission_id": mission_id, "refusal": refusal }));
    }

    fn attempt(&mut self, mut step: StepStarted, tool: String, args: Value) {
        step.robot_id = self.roster.addressed(&args).into();
        let only_stops = tools::effect(&tool, &args) == ToolKind::Stops;
        if let Some(tracked) = self.missions.get_mut(&step.mission_id) {
            tracked.asked = Some((tool.clone(), args.clone()));
        }
        self.report(SourceEvent::Admission(crate::control::admission::AdmissionRequest::step(
            step,
            tool,
            Json::of(&args),
            only_stops,
        )));
    }
}
