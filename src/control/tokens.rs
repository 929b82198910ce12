//! Pauses, steps, resumes and cancels a running mission, by changing its control token.

use super::{Control, objective::ObjectiveChange, source::Instruction};
use crate::protocol::{
    Body, ControlChanged, ControlToken, Halt, Transcript, json::shorten_text, limits,
};

#[derive(Debug, PartialEq)]
pub enum CancelCause {
    /// An operator steered the agent or denied its step. The agent is told why, and may go on.
    Steer,
    /// The same, but reins decided it, so an operator's pause stands.
    Refusal,
    Cancel,
    Halt(String),
    FleetHalt,
    Objective,
    Agent,
    ShutDown,
}

impl Control {
    /// If a pause follows a resume so closely that the source never woke up, the source does not
    /// report the new pause. So its earlier report is shown again.
    pub(super) fn show_hold(&mut self, mission_id: &str) {
        let Some(running) = self.missions.get_mut(mission_id) else { return };
        let Some(entry) =
            running.hold.clone().filter(|_| running.token.paused && !running.hold_shown)
        else {
            return;
        };
        running.hold_shown = true;
        self.stop_mission_motion(mission_id);
        self.emit(Body::Transcript(Transcript { entry, truncated: false }));
    }

    pub(super) fn pause_mission(&mut self, mission_id: &str, pause: Halt) -> bool {
        let Some(running) = self.missions.get_mut(mission_id) else { return false };
        (running.single_step, running.has_stepped) = (None, false);
        if running.token.cancelled || running.operator_pause.is_some() {
            return false;
        }
        running.operator_pause = Some(pause.clone());
        let Halt { by, reason, .. } = pause;
        self.change_token(mission_id, ControlToken { cancelled: false, paused: true, reason }, by);
        self.restrict_paused();
        true
    }

    pub(super) fn begin_single_step(&mut self, id: &str, by: &str, expiry: Option<u64>) {
        self.resume_mission(id, by, expiry);
        let pause = Halt::new(by, Some("one step at a time".into()));
        self.missions.entry(id.into()).and_modify(|running| running.single_step = Some(pause));
    }

    /// Call this once the source has been told to dispatch, or the pause would hold that attempt.
    pub(super) fn end_single_step(&mut self, id: &str) {
        if let Some(pause) = self.missions.get_mut(id).and_then(|it| it.single_step.take()) {
            self.pause_mission(id, pause);
            self.missions.entry(id.into()).and_modify(|running| running.has_stepped = true);
        }
    }

    pub(super) fn resume_mission(&mut self, id: &str, by: &str, expiry: Option<u64>) -> bool {
        let Some(running) = self.missions.get_mut(id) else { return false };
        let was_stepping = running.single_step.take().is_some();
        if !running.token.paused {
            return was_stepping;
        }
        // If a step is still running, it may take any time, so the resume gets no deadline.
        if running.hold.is_some() || running.moved.is_empty() {
            let after_backoff = running.retry_at_mono_ms.saturating_add(limits::START_LIFETIME_MS);
            running.start_by_mono_ms = expiry.map(|expiry| expiry.max(after_backoff));
            running.was_resumed = true;
        }
        if running.operator_pause.take().is_some() {
            self.restrict_paused();
        }
        self.change_token(id, ControlToken::default(), by.into());
        true
    }

    pub(super) fn cancel_as_reins(&mut self, id: &str, cause: CancelCause, reason: &str) -> bool {
        self.cancel_mission(id, cause, "reins".into(), Some(reason.into()))
    }

    /// The caller sends the stop sequence, because a halt or a shutdown needs a wider one.
    pub(super) fn cancel_mission(
        &mut self,
        mission_id: &str,
        cause: CancelCause,
        by: String,
        reason: Option<String>,
    ) -> bool {
        let Some(running) = self.missions.get_mut(mission_id) else { return false };
        running.abort_any |= match &cause {
            // If the current step is on another robot, which is not halted, it gets a plain cancel.
            CancelCause::Halt(robot_id) => {
                running.last_robot == *robot_id || !self.robots.has(&running.last_robot)
            }
            CancelCause::FleetHalt | CancelCause::ShutDown => true,
            _ => false,
        };
        let pauses_objective = match cause {
            CancelCause::Cancel | CancelCause::Halt(_) | CancelCause::FleetHalt => true,
            // An agent can do better next time, but an objective's next round would do the same.
            CancelCause::Steer | CancelCause::Refusal => !running.by_agent,
            CancelCause::Objective | CancelCause::Agent | CancelCause::ShutDown => false,
        };
        // An agent must not escape an operator's pause by cancelling its mission or by restarting.
        let keeps_pause = cause == CancelCause::Agent
            || matches!(cause, CancelCause::ShutDown | CancelCause::Refusal) && running.by_agent;
        let unlocked = !keeps_pause && running.operator_pause.take().is_some();
        let (changed, objective_id) = (!running.token.cancelled, running.objective_id.clone());
        if changed {
            let token = ControlToken { cancelled: true, paused: false, reason };
            self.change_token(mission_id, token, by);
        } else {
            self.send_token(mission_id);
        }
        if unlocked {
            self.restrict_paused();
        }
        if let Some(objective_id) = objective_id.filter(|_| pauses_objective) {
            let _ = self.stop_objective(&objective_id, ObjectiveChange::Pause);
        }
        changed
    }

    pub(super) fn agent_token(&mut self, mission_id: &str, token: ControlToken) {
        let Some(running) =
            self.missions.get(mission_id).filter(|running| !running.token.cancelled)
        else {
            return;
        };
        if token.cancelled {
            self.cancel_mission(mission_id, CancelCause::Agent, "agent".into(), token.reason);
            self.stop_mission_motion(mission_id);
        } else if running.operator_pause.is_some() || token.paused == running.token.paused {
            self.send_token(mission_id);
        } else {
            let reason = token.reason.filter(|_| token.paused);
            self.change_token(mission_id, ControlToken { reason, ..token }, "agent".into());
        }
    }

    fn change_token(&mut self, mission_id: &str, mut token: ControlToken, by: String) {
        let Some(running) = self.missions.get_mut(mission_id) else { return };
        token.reason.iter_mut().for_each(|reason| _ = shorten_text(reason, limits::REASON_BYTES));
        (running.token, running.hold_shown) = (token.clone(), false);
        self.approvals.are_in_doubt = true;
        self.send_token(mission_id);
        let changed = ControlChanged { mission_id: mission_id.into(), token, by: Some(by) };
        self.emit(Body::ControlChanged(changed));
        self.show_hold(mission_id);
    }

    /// Returns the token and `abort_any`. A mission that is unknown here counts as cancelled.
    pub(super) fn token_of(&self, mission_id: &str) -> (ControlToken, bool) {
        let Some(running) = self.missions.get(mission_id) else {
            let reason = Some("reins has lost track of it".into());
            return (ControlToken { cancelled: true, paused: false, reason }, true);
        };
        (running.token.clone(), running.abort_any)
    }

    pub(super) fn send_token(&mut self, mission_id: &str) {
        let (token, abort_any) = self.token_of(mission_id);
        self.instruct(Instruction::Token { mission_id: mission_id.into(), token, abort_any });
    }
}
