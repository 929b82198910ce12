//! Stores the events of agents' sessions, and builds a [`Conversation`] from them when one is needed.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use super::{CallOutcome, Conversation, Fleet, MissionRun, RunnerView, Stamped, ToolCall};
use crate::protocol::{AgentActivity, AgentEvent, Millis, Mission, Picture};

/// An agent's event whose `content` has been parsed, so that it need not be parsed again.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ParsedAgentEvent {
    pub activity: AgentActivity,
    pub call_id: Option<String>,
    pub turn_id: Option<String>,
    pub robot_id: Option<String>,
    pub objective_id: Option<String>,
    pub round: Option<u64>,
    pub mission_id: Option<String>,
    pub refused: bool,
    pub cancelled: bool,
    pub picture: Option<Box<Picture>>,
    pub is_fatal: bool,
    pub is_last: bool,
}

impl From<AgentEvent> for ParsedAgentEvent {
    fn from(agent: AgentEvent) -> Self {
        let AgentEvent { event, robot_id, objective_id, round, mission_id, refused, .. } = agent;
        Self {
            activity: event.activity(),
            call_id: event.call_id().map(String::from),
            turn_id: event.turn().map(String::from),
            robot_id,
            objective_id,
            round,
            mission_id,
            refused,
            cancelled: agent.cancelled,
            picture: agent.pictures.into_iter().next().map(Box::new),
            is_fatal: event.is_fatal_status(),
            is_last: event.is_last_status(),
        }
    }
}

#[derive(Clone, Debug)]
struct SessionEvent {
    event: Arc<Stamped<ParsedAgentEvent>>,
    present: bool,
    bytes: usize,
}

#[derive(Clone, Debug)]
pub struct AgentSession {
    pub id: Arc<str>,
    /// The session's events by `seq`. There is always at least one.
    events: BTreeMap<u64, SessionEvent>,
    /// A cache. Pairing calls with results depends on order, so an older event clears it.
    conversation: OnceLock<Conversation>,
}

impl AgentSession {
    pub fn conversation(&self) -> &Conversation {
        self.conversation.get_or_init(|| {
            let mut conversation = Conversation::default();
            self.events.values().for_each(|stored| conversation.add(&stored.event, stored.present));
            conversation
        })
    }

    pub fn started_at(&self) -> Millis {
        self.events.first_key_value().map_or(0, |(_, stored)| stored.event.at)
    }

    /// Returns the time of the session's newest event.
    pub fn last_at(&self) -> Millis {
        self.events.last_key_value().map_or(0, |(_, stored)| stored.event.at)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct AgentSessions {
    pub by_id: BTreeMap<Arc<str>, AgentSession>,
    pub bytes: usize,
}

impl AgentSessions {
    pub fn apply(
        &mut self,
        id: &str,
        event: Arc<Stamped<ParsedAgentEvent>>,
        bytes: usize,
        present: bool,
    ) {
        let session = self.by_id.entry(id.into()).or_insert_with_key(|id| AgentSession {
            id: id.clone(),
            events: BTreeMap::new(),
            conversation: OnceLock::new(),
        });
        if let Some(known) = session.events.get_mut(&event.seq) {
            if present && !std::mem::replace(&mut known.present, true) {
                session.conversation.take();
            }
            return;
        }
        let is_newest = session.events.last_key_value().is_none_or(|(last, _)| *last < event.seq);
        match session.conversation.get_mut() {
            Some(conversation) if is_newest => conversation.add(&event, present),
            _ => drop(session.conversation.take()),
        }
        session.events.insert(event.seq, SessionEvent { event, present, bytes });
        self.bytes += bytes;
    }

    /// Drops the oldest events if all take more than `limit` bytes. Returns the newest dropped time.
    pub fn trim(&mut self, limit: usize) -> Option<Millis> {
        if self.bytes <= limit {
            return None;
        }
        let all = self.by_id.values().flat_map(|session| session.events.values());
        let mut all =
            Vec::from_iter(all.map(|stored| (stored.event.seq, stored.event.at, stored.bytes)));
        all.sort_unstable();
        // Dropping to well below the limit means that this slow pass is seldom needed.
        let (last_seq, last_at, _) = all.into_iter().find(|(.., bytes)| {
            self.bytes -= bytes;
            self.bytes <= limit - limit / 8
        })?;
        self.by_id.retain(|_, session| {
            session.events.retain(|seq, _| *seq > last_seq);
            session.conversation.take();
            !session.events.is_empty()
        });
        Some(last_at)
    }
}

impl Fleet {
    /// Finds the mission that a call ran. Every runner is searched, because one runner may follow
    /// the agent's log while another runs its missions.
    pub fn mission_of<'a>(
        &'a self,
        runner: &'a RunnerView,
        call: &ToolCall,
    ) -> Option<(&'a RunnerView, &'a MissionRun)> {
        let Some(id) = call.mission_id() else {
            return running_for(runner, call).map(|mission| (runner, mission));
        };
        let mut runners = std::iter::once(runner).chain(self.runners());
        runners.find_map(|runner| Some((runner, runner.record.mission(id)?)))
    }
}

/// Guesses the mission of a `run_mission` call that has no result yet, and so names no mission. It
/// is the only later mission that has the call's round or, with no round, the same steps.
fn running_for<'a>(runner: &'a RunnerView, call: &ToolCall) -> Option<&'a MissionRun> {
    if !call.runs_a_mission() || call.outcome() != CallOutcome::Running {
        return None;
    }
    let outline = |mission: &Mission| {
        Vec::from_iter(mission.steps().iter().map(|s| (s.id.clone(), s.capability.clone())))
    };
    let args = call.args.as_ref().map(|args| args.value()).unwrap_or_default();
    let asked = args.get("mission").unwrap_or(&args);
    let asked = Mission::from_json(crate::protocol::Json::of(asked)).ok();
    let asked = asked.as_ref().map(outline);
    let later = runner.record.missions().take_while(|mission| mission.first_seq > call.seq());
    let mut alike = later.filter(|mission| {
        mission.start().is_some_and(|start| match call.round() {
            Some(round) => start.objective_id.as_deref().zip(start.round) == Some(round),
            None => start.rerun_of.is_none() && asked == Some(outline(&start.mission)),
        })
    });
    alike.next().filter(|_| alike.next().is_none())
}
