//! Ends an agent's work without stopping the agent: when an operator steers it, or it gives a call up.

use super::{
    Control,
    admission::RequestId,
    source::{Instruction, StopScope},
    tokens::CancelCause,
};
use crate::protocol::{
    Accepted, ApprovalState, Body, Command, Level, Notice, Refusal, RefusalCode, steering_words,
};

const GAVE_UP: &str = "its agent has stopped waiting for it";
/// This ends the words of a steer that the agent gets in place of its next call.
const NEXT_CALL: &str = " The call that you have just made did not run.";

impl Control {
    pub(super) fn steer_mission(
        &mut self,
        command: &Command,
        id: &str,
    ) -> Result<Accepted, Refusal> {
        let running = self.require_running(id)?;
        let (has_agent, robots) = (running.by_agent, running.robots.clone());
        let mut words = steering_words(&command.by, command.reason.as_deref().unwrap_or_default());
        let (changed, is_told) = self.cancel_with_words(id, &command.by, &words);
        if has_agent && !is_told {
            words.push_str(NEXT_CALL);
            self.unheard.extend(robots.into_iter().take(1).map(|id| (id, words.clone())));
        }
        let told = has_agent.then_some(words);
        Ok(Accepted { changed: changed || told.is_some(), told, ..Accepted::default() })
    }

    /// Returns whether the mission was cancelled now, and whether its agent will read the words.
    fn cancel_with_words(&mut self, mission_id: &str, by: &str, words: &str) -> (bool, bool) {
        let is_awaited = self.missions.get(mission_id).is_some_and(|it| !it.is_abandoned);
        let changed =
            self.cancel_mission(mission_id, CancelCause::Steer, by.into(), Some(words.into()));
        self.stop_mission_motion(mission_id);
        (changed, changed && is_awaited)
    }

    pub(super) fn steer_robot(&mut self, command: &Command, id: &str) -> Result<Accepted, Refusal> {
        self.require_robot(id)?;
        if !self.identity.profile.has_agent {
            return Err(
                RefusalCode::Unsupported.because("no agent is attached here: cancel or halt")
            );
        }
        let (by, robot_id) = (&command.by, id.to_owned());
        let mut words = steering_words(by, command.reason.as_deref().unwrap_or_default());
        let mut is_told = false;
        let missions = self.missions.iter().filter(|(_, it)| it.by_agent && it.robots.contains(id));
        for mission_id in Vec::from_iter(missions.map(|(id, _)| id.clone())) {
            is_told |= self.cancel_with_words(&mission_id, by, &words).1;
        }
        for request in self.approvals.calls_on(id) {
            is_told |=
                self.refuse_waiting(&request, ApprovalState::Denied, Some(by), words.clone());
        }
        is_told |= self.interrupt_calls(id, &words);
        self.send_sequence(vec![robot_id.clone()], StopScope::DirectCalls);
        if !is_told {
            words.push_str(NEXT_CALL);
            self.unheard.insert(robot_id, words.clone());
        }
        Ok(Accepted { told: Some(words), ..Accepted::changed(true) })
    }

    /// Answers the agent's direct calls on this robot with these words. Returns whether it had any.
    fn interrupt_calls(&mut self, robot_id: &str, words: &str) -> bool {
        let calls = self.calls.iter().filter(|(_, call)| {
            let is_on_it = self.robots.meant_by(&call.robots).iter().any(|id| id == robot_id);
            call.is_direct && !call.is_abandoned && is_on_it
        });
        let calls = Vec::from_iter(calls.map(|(call_id, _)| call_id.clone()));
        for call_id in calls.iter().cloned() {
            self.instruct(Instruction::Interrupt { call_id, words: words.into() });
        }
        !calls.is_empty()
    }

    /// A stop sequence carries no cause, so an agent that only calls tools is told it beforehand.
    pub(super) fn explain_stop(&mut self, robot_id: &str, words: &str) {
        if self.identity.profile.shares_tools {
            self.interrupt_calls(robot_id, words);
        }
    }

    /// The agent has cancelled a call that was admitted, as Esc does in Claude Code.
    pub(super) fn call_abandoned(&mut self, call_id: &str) {
        let Some(call) = self.calls.get_mut(call_id).filter(|call| !call.is_abandoned) else {
            return;
        };
        call.is_abandoned = true;
        let (tool, robots) = (call.tool.clone(), self.robots.meant_by(&call.robots));
        if !call.is_direct {
            let started =
                self.missions.iter().find(|(_, it)| it.call_id.as_deref() == Some(call_id));
            let mission_id = started.map(|(id, _)| id.clone());
            return mission_id.into_iter().for_each(|id| self.mission_abandoned(&id));
        }
        let stops = self.cancels_abandoned_calls();
        for robot_id in &robots {
            let (level, effect) = match stops {
                true => (Level::Warning, "so its motion is being stopped"),
                false => (Level::Alert, "and its motion carries on"),
            };
            let message = format!("the agent has stopped waiting for {tool}, {effect}");
            self.notify_of_robot(robot_id, level, message);
        }
        if stops {
            self.send_sequence(robots, StopScope::DirectCalls);
        }
    }

    pub(super) fn mission_abandoned(&mut self, mission_id: &str) {
        let Some(running) = self.missions.get_mut(mission_id) else { return };
        running.is_abandoned = true;
        if running.token.cancelled {
            return;
        }
        let id = RequestId::Step { mission_id: mission_id.into() };
        let is_held = self.approvals.is_waiting(&id) || self.approvals.has_grant(&id);
        let (level, effect) = if is_held || self.cancels_abandoned_calls() {
            self.cancel_as_reins(mission_id, CancelCause::Agent, GAVE_UP);
            self.stop_mission_motion(mission_id);
            (Level::Warning, "the mission is cancelled")
        } else {
            (Level::Alert, "the mission carries on")
        };
        let robot_id = self.missions.get(mission_id).and_then(|it| it.robots.first().cloned());
        let notice = Notice { robot_id, ..Notice::new(level, format!("{GAVE_UP}; {effect}")) };
        self.emit(Body::Notice(Notice { mission_id: Some(mission_id.into()), ..notice }));
    }

    fn cancels_abandoned_calls(&self) -> bool {
        self.enforced.policy.cancel_abandoned_calls && !self.enforced.policy.dry_run
    }
}
