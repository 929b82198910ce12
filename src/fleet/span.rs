//! Turns steps and calls into spans of time, which timelines draw as bars.

use super::{CallOutcome, MissionRun, StepState, StepView, ToolCall};
use crate::protocol::Millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub from: Millis,
    /// This is `None` while the span has not ended.
    pub to: Option<Millis>,
    pub kind: SpanKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// An attempt or a direct call, with its state.
    Work(StepState),
    Backoff,
    Hold,
}

impl StepView<'_> {
    /// Lists the step's attempts and backoffs in order, then its pauses, which may overlap a backoff.
    pub fn spans(&self) -> Vec<Span> {
        let attempts = self.attempts();
        let ending = self.record.and_then(|step| step.ending.as_ref());
        let ended_at = ending.map(|ending| ending.at).or(self.mission.ended_at());
        let mut spans = Vec::with_capacity(attempts.len() * 2);
        for (position, attempt) in attempts.iter().enumerate() {
            let kind = SpanKind::Work(attempt.state);
            spans.push(Span { from: attempt.started_at, to: attempt.ended_at, kind });
            if let (Some(from), Some(_)) = (attempt.ended_at, attempt.retry_in_ms) {
                let to = attempts.get(position + 1).map(|next| next.started_at).or(ended_at);
                spans.push(Span { from, to, kind: SpanKind::Backoff });
            }
        }
        for hold in self.mission.holds.iter().filter(|hold| hold.value == self.index) {
            let released_by = self.mission.controls.iter().find(|control| {
                control.seq > hold.seq && (control.token.cancelled || !control.token.paused)
            });
            let dispatched =
                attempts.iter().map(|attempt| attempt.started_at).find(|&at| at > hold.at);
            let to = released_by.map(|control| control.at).or(dispatched).or(ended_at);
            let to = to.filter(|_| {
                let is_newest = self.mission.holds.last().is_some_and(|last| last.seq == hold.seq);
                !(is_newest && self.state() == StepState::Held)
            });
            spans.push(Span { from: hold.at, to, kind: SpanKind::Hold });
        }
        spans
    }
}

impl MissionRun {
    /// Lists the steps that have any event, and the current step.
    pub fn begun_steps(&self) -> impl Iterator<Item = StepView<'_>> {
        let current = self.current_step();
        let recorded = self.steps.iter().map(|step| StepView::new(self, step.index, Some(step)));
        recorded.chain(current.record.is_none().then_some(current))
    }
}

impl ToolCall {
    /// Returns `None` for a refused call, which never reached a robot.
    pub fn span(&self) -> Option<Span> {
        let state = match self.outcome() {
            CallOutcome::Running => StepState::Running,
            CallOutcome::Ok => StepState::Ok,
            CallOutcome::Failed => StepState::Failed,
            CallOutcome::Cancelled => StepState::Cancelled,
            CallOutcome::Unknown => StepState::Unknown,
            CallOutcome::Refused => return None,
        };
        Some(Span { from: self.started_at(), to: self.ended_at(), kind: SpanKind::Work(state) })
    }
}
