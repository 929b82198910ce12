//! Agents' sessions: their events by `seq`, from which a [`Conversation`] is told when it is looked at.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use super::{CallOutcome, Conversation, Fleet, MissionRun, RunnerView, Stamped, ToolCall};
use crate::protocol::{AgentActivity, AgentEvent, Millis, Mission};

/// An agent's event, read once.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Act {
    pub activity: AgentActivity,
    pub call_id: Option<String>,
    pub turn_id: Option<String>,
    pub robot_id: Option<String>,
    pub objective_id: Option<String>,
    pub round: Option<u64>,
    pub mission_id: Option<String>,
    pub refused: bool,
    pub is_fatal: bool,
    pub is_last: bool,
}

impl From<AgentEvent> for Act {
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
            is_fatal: event.is_fatal_status(),
            is_last: event.is_last_status(),
        }
    }
}

#[derive(Clone, Debug)]
struct Heard {
    act: Arc<Stamped<Act>>,
    present: bool,
    bytes: usize,
}

#[derive(Clone, Debug)]
pub struct AgentSession {
    pub id: Arc<str>,
    /// Never empty.
    heard: BTreeMap<u64, Heard>,
    /// Pairing depends on order, so an event from the past has the story told again.
    story: OnceLock<Conversation>,
}

impl AgentSession {
    pub fn conversation(&self) -> &Conversation {
        self.story.get_or_init(|| {
            let mut story = Conversation::default();
            self.heard.values().for_each(|heard| story.add(&heard.act, heard.present));
            story
        })
    }

    /// Of its first known event.
    pub fn started_at(&self) -> Millis {
        self.heard.first_key_value().map_or(0, |(_, heard)| heard.act.at)
    }

    /// Of its newest event.
    pub fn last_at(&self) -> Millis {
        self.heard.last_key_value().map_or(0, |(_, heard)| heard.act.at)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct AgentSessions {
    pub by_id: BTreeMap<Arc<str>, AgentSession>,
    pub bytes: usize,
}

impl AgentSessions {
    pub fn apply(&mut self, id: &str, act: Arc<Stamped<Act>>, bytes: usize, present: bool) {
        let session = self.by_id.entry(id.into()).or_insert_with_key(|id| AgentSession {
            id: id.clone(),
            heard: BTreeMap::new(),
            story: OnceLock::new(),
        });
        if let Some(known) = session.heard.get_mut(&act.seq) {
            if present && !std::mem::replace(&mut known.present, true) {
                session.story.take();
            }
            return;
        }
        let is_newest = session.heard.last_key_value().is_none_or(|(last, _)| *last < act.seq);
        match session.story.get_mut() {
            Some(story) if is_newest => story.add(&act, present),
            _ => drop(session.story.take()),
        }
        session.heard.insert(act.seq, Heard { act, present, bytes });
        self.bytes += bytes;
    }

    /// Lets the oldest events go once all take more than `limit` bytes. Returns the time of the
    /// last that went.
    pub fn trim(&mut self, limit: usize) -> Option<Millis> {
        if self.bytes <= limit {
            return None;
        }
        let all = self.by_id.values().flat_map(|session| session.heard.values());
        let mut all = Vec::from_iter(all.map(|heard| (heard.act.seq, heard.act.at, heard.bytes)));
        all.sort_unstable();
        // Going well below the limit makes this pass rare.
        let (last_seq, last_at, _) = all.into_iter().find(|(.., bytes)| {
            self.bytes -= bytes;
            self.bytes <= limit - limit / 8
        })?;
        self.by_id.retain(|_, session| {
            session.heard.retain(|seq, _| *seq > last_seq);
            session.story.take();
            !session.heard.is_empty()
        });
        Some(last_at)
    }
}

impl Fleet {
    /// The mission that a call ran, on any runner: an agent's log and its robots' runner may be two.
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

/// Only a call's result names its mission. Until then it is the one of the call's round, or else
/// the only one that began after the call and has its steps.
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
