//! Finds the mission, agent session or objective that a row refers to.

use super::list::SessionKey;
use crate::{
    clock::Now,
    fleet::{
        AgentSession, ConversationEntry, Fleet, MissionRun, ObjectiveView, RunnerView, Stamped,
        StepView, ToolCall, WorkStatus,
    },
};

pub type MissionRef<'a> = (&'a RunnerView, &'a MissionRun);

/// Only this many of a session's newest entries are searched for a call.
const RECENT_ENTRIES: usize = 200;

/// An agent's session, with the runner that reports it.
#[derive(Clone, Copy)]
pub struct SessionRef<'a> {
    fleet: &'a Fleet,
    pub runner: &'a RunnerView,
    pub session: &'a AgentSession,
}

impl<'a> SessionRef<'a> {
    pub fn find(fleet: &'a Fleet, key: &SessionKey) -> Option<Self> {
        let runner = fleet.runner(&key.runner)?;
        Some(Self { fleet, runner, session: runner.record.session(&key.id)? })
    }

    /// Whether its runner has history that is not loaded, which may hold more of the session.
    pub fn is_partial(self) -> bool {
        self.runner.known_from().is_some()
    }

    pub fn entries(self) -> &'a [Stamped<ConversationEntry>] {
        self.session.conversation().entries()
    }

    /// Text such as `silent for 2d`, if the session is from a log that has stopped mentioning it.
    pub fn silence(self) -> Option<String> {
        self.runner.silence_since(self.session.last_at())
    }

    pub fn recent_calls(self) -> impl Iterator<Item = &'a ToolCall> {
        self.entries().iter().rev().take(RECENT_ENTRIES).filter_map(|entry| entry.call())
    }

    pub fn mission_of(self, call: &ToolCall) -> Option<MissionRef<'a>> {
        self.fleet.mission_of(self.runner, call)
    }

    pub fn last_mission(self) -> Option<MissionRef<'a>> {
        self.recent_calls().find_map(|call| self.mission_of(call))
    }
}

/// The step to show first: the one that failed, or else the last that ran, or else the current one.
pub fn focus_step(mission: &MissionRun) -> StepView<'_> {
    let failed = || mission.failed_step().filter(|_| mission.status() == WorkStatus::Failed);
    let last_run = || mission.begun_steps().filter(|step| !step.attempts().is_empty()).last();
    let ended = (!mission.is_live()).then(|| failed().or_else(last_run));
    ended.flatten().unwrap_or_else(|| mission.current_step())
}

pub fn objective_of<'a>(fleet: &'a Fleet, now: Now, of: &MissionRun) -> Option<ObjectiveView<'a>> {
    fleet.objective(of.start()?.objective_id.as_deref()?, now)
}

/// The open objective whose budget a runner's agent is spending.
pub fn agent_budget<'a>(fleet: &'a Fleet, now: Now, of: &RunnerView) -> Option<ObjectiveView<'a>> {
    let held = of.record.agent_budget()?;
    fleet.objective(&held.id, now).filter(ObjectiveView::is_open)
}
