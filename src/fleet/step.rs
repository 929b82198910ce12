//! The stored record of a mission's steps and their attempts, and a view for reading them.

use std::borrow::Cow;

use serde_json::Value;

use super::{MissionRun, Stamped};
use crate::{
    draft::{RecordedOutputs, template},
    protocol::{
        Json, Millis, MissionStep, Name, Notice, StepResult, StepStatus, addressed_robot, json,
    },
};

/// How far a step's own duration may exceed the time between its events without having waited.
const CLOCK_SLACK_MS: u64 = 250;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct StepRecord {
    pub index: usize,
    pub attempts: Vec<AttemptRecord>,
    pub ending: Option<Stamped<StepEnd>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct AttemptRecord {
    pub number: u64,
    pub dispatch: Option<Stamped<Dispatch>>,
    pub failure: Option<Stamped<AttemptFailure>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dispatch {
    pub robot_id: Name,
    pub inputs: Json,
    pub truncated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct AttemptFailure {
    pub error: String,
    pub retry_in_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct StepEnd {
    pub result: StepResult,
    pub started_at: Millis,
    pub truncated: bool,
}

impl StepRecord {
    pub fn new(index: usize) -> Self {
        // Most steps have one attempt, and an empty `Vec` would grow straight to four.
        Self { index, attempts: Vec::with_capacity(1), ending: None }
    }

    pub fn attempt_mut(&mut self, number: u64) -> &mut AttemptRecord {
        let number = number.max(1);
        let position = self.attempts.binary_search_by_key(&number, |attempt| attempt.number);
        let position = position.unwrap_or_else(|position| {
            self.attempts.insert(position, AttemptRecord { number, dispatch: None, failure: None });
            position
        });
        &mut self.attempts[position]
    }

    pub fn result(&self) -> Option<&StepResult> {
        self.ending.as_ref().map(|ending| &ending.value.result)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepState {
    /// The step has not begun.
    Waiting,
    Running,
    /// An attempt failed, and the next is due at this time.
    BackingOff {
        due_at: Millis,
    },
    /// A pause is keeping the step from being dispatched.
    Held,
    Ok,
    Failed,
    Skipped,
    Cancelled,
    /// The mission has ended or moved on, and this step's result is lost or not loaded.
    Unknown,
}

impl StepState {
    /// Returns the state as one word, for the screen and for scripts.
    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::BackingOff { .. } => "retrying",
            Self::Held => "paused",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
            Self::Unknown => "unknown",
        }
    }
}

/// One attempt at a step. A step that is known only from its transcript has exactly one.
#[derive(Clone, Debug, PartialEq)]
pub struct AttemptView<'a> {
    pub number: u64,
    pub started_at: Millis,
    /// This is `None` while the attempt is running.
    pub ended_at: Option<Millis>,
    /// This is one of `Running`, `Ok`, `Failed`, `Cancelled` and `Unknown`.
    pub state: StepState,
    pub error: Option<&'a str>,
    /// The wait before the next attempt, if one was due.
    pub retry_in_ms: Option<u64>,
}

/// One step of a mission: its definition together with what happened when it ran.
#[derive(Clone, Copy)]
pub struct StepView<'a> {
    pub index: usize,
    pub(super) mission: &'a MissionRun,
    pub(super) record: Option<&'a StepRecord>,
}

impl<'a> StepView<'a> {
    pub(super) fn new(
        mission: &'a MissionRun,
        index: usize,
        record: Option<&'a StepRecord>,
    ) -> Self {
        Self { index, mission, record }
    }

    /// Returns the step as it was written, with its templates unresolved.
    pub fn definition(&self) -> Option<&'a MissionStep> {
        self.mission.definition()?.steps().get(self.index)
    }

    pub fn result(&self) -> Option<&'a StepResult> {
        self.record?.result()
    }

    /// The step's id, or `#3` for a third step with none. A plan's step uses its description.
    pub fn name(&self) -> Cow<'a, str> {
        if let Some(description) = self.of_plan().and_then(|step| step.description()) {
            return description.into();
        }
        let id = self.definition().map(|plan| &plan.id).or(self.result().map(|result| &result.id));
        match id.filter(|id| !id.is_empty()) {
            Some(id) => id.as_str().into(),
            None => format!("#{}", self.index.saturating_add(1)).into(),
        }
    }

    pub fn capability(&self) -> &'a str {
        let planned = self.definition().map(|plan| &plan.capability);
        planned.or(self.result().map(|result| &result.capability)).map_or("", Name::as_str)
    }

    fn records(&self) -> &'a [AttemptRecord] {
        self.record.map_or(&[], |step| &step.attempts)
    }

    fn dispatch(&self) -> Option<&'a Dispatch> {
        self.records().iter().rev().find_map(|attempt| attempt.dispatch.as_deref())
    }

    /// Returns the robot that ran the step, or else the one planned. It is empty if neither is known.
    pub fn robot(&self) -> Cow<'a, str> {
        if let Some(plan) = self.mission.as_plan() {
            return plan.emitter().into();
        }
        if let Some(dispatch) = self.dispatch() {
            return Cow::Borrowed(&dispatch.robot_id);
        }
        let resolved = self.result().and_then(|result| addressed_robot(&result.inputs));
        if let Some(named) = resolved.or_else(|| self.definition()?.robot_id()) {
            return String::from(named).into();
        }
        let planned = self.mission.definition().and_then(|plan| plan.robot_id());
        let heard = || self.mission.header.as_ref()?.robot_id.as_deref();
        let named = planned.or_else(heard).map(str::trim).filter(|id| !id.is_empty());
        named.or_else(|| self.default_robot()).unwrap_or_default().into()
    }

    /// Infers the runner's default robot from where it sent the first step that named no robot.
    fn default_robot(&self) -> Option<&'a str> {
        let mut begun = self.mission.steps.iter().map(|step| self.mission.step(step.index));
        let unnamed =
            begun.find(|step| step.definition().is_some_and(|plan| plan.robot_id().is_none()));
        Some(&unnamed?.dispatch()?.robot_id)
    }

    /// Like [`Self::robot`], but it says `the default robot` if the robot is unknown.
    pub fn robot_words(&self) -> Cow<'a, str> {
        Some(self.robot()).filter(|id| !id.is_empty()).unwrap_or("the default robot".into())
    }

    /// Returns the inputs with their templates resolved, or `None` if the step never ran.
    pub fn inputs(&self) -> Option<&'a Json> {
        let ran =
            |result: &&StepResult| matches!(result.status, StepStatus::Ok | StepStatus::Error);
        let dispatched = self.dispatch().map(|dispatch| &dispatch.inputs);
        let inputs = dispatched.or(self.result().filter(ran).map(|result| &result.inputs));
        inputs.filter(|_| self.mission.plan.is_none())
    }

    /// The inputs that the step really ran with, if they are all known and differ from the plan's
    /// by more than its templates. An operator has then edited them at an approval.
    pub fn edited_inputs(&self) -> Option<Value> {
        let is_whole = !self.is_truncated() && self.mission.abridged.is_empty();
        let ran = self.dispatch().filter(|_| is_whole)?.inputs.value();
        let planned = self.definition()?.inputs.as_ref()?.value();
        let is_changed = |(name, written): (&String, &Value)| {
            template::references(written).is_empty()
                && ran.get(name).is_some_and(|value| !json::is_same(value, written))
        };
        planned.as_object()?.iter().any(is_changed).then_some(ran)
    }

    pub fn outputs(&self) -> Option<&'a Json> {
        self.result()?.outputs.as_ref()
    }

    /// True if the runner shortened the step's result, so that a rerun must not use its outputs.
    pub fn is_truncated(&self) -> bool {
        match self.record.and_then(|step| step.ending.as_ref()) {
            Some(ending) => ending.truncated,
            None => self.dispatch().is_some_and(|dispatch| dispatch.truncated),
        }
    }

    /// Says why the step failed or, while it is being retried, why its last attempt did.
    pub fn error(&self) -> Option<&'a str> {
        match self.result() {
            Some(result) if result.status == StepStatus::Error => {
                result.error.as_deref().or(result.message.as_deref())
            }
            Some(_) => None,
            None => {
                let mut failures =
                    self.records().iter().filter_map(|attempt| attempt.failure.as_ref());
                failures.next_back().map(|failure| failure.value.error.as_str())
            }
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = &'a Notice> + use<'a> {
        let index = self.index;
        self.mission.notices().filter(move |notice| notice.step_index == Some(index))
    }

    /// Returns the number of the newest attempt, or 0 before the first.
    pub fn attempt_number(&self) -> u64 {
        let heard = self.records().last().map_or(0, |attempt| attempt.number);
        heard.max(self.result().and_then(|result| result.attempts).unwrap_or(0))
    }

    pub fn max_attempts(&self) -> u64 {
        self.definition().map_or(1, |plan| plan.retry.max_attempts()).max(self.attempt_number())
    }

    /// True if a later step has begun. It is never true in a plan, whose steps run in any order.
    fn is_passed(&self) -> bool {
        self.mission.plan.is_none()
            && self.mission.steps.last().is_some_and(|last| last.index > self.index)
    }

    pub fn state(&self) -> StepState {
        if let Some(result) = self.result() {
            return match result.status {
                StepStatus::Ok => StepState::Ok,
                StepStatus::Error => StepState::Failed,
                StepStatus::Skipped => StepState::Skipped,
                StepStatus::Cancelled => StepState::Cancelled,
                StepStatus::Paused => StepState::Held,
            };
        }
        match self.records().last() {
            _ if self.mission.held_step() == Some(self.index) => StepState::Held,
            None if self.is_passed() => StepState::Unknown,
            None if self.mission.ending().is_some() => StepState::Skipped,
            None if self.mission.is_over() => StepState::Unknown,
            None => StepState::Waiting,
            Some(_) if !self.mission.is_live() || self.is_passed() => StepState::Unknown,
            Some(AttemptRecord { failure: Some(failure), .. }) => {
                StepState::BackingOff { due_at: failure.at + failure.retry_in_ms as Millis }
            }
            Some(_) => StepState::Running,
        }
    }

    /// Lists the attempts, oldest first.
    pub fn attempts(&self) -> Vec<AttemptView<'a>> {
        let ending = self.record.and_then(|step| step.ending.as_ref());
        let records = self.records();
        let attempts = records.iter().enumerate().filter_map(|(position, record)| {
            let failure = record.failure.as_ref();
            let started_at = record.dispatch.as_ref().map(|d| d.at).or(failure.map(|f| f.at))?;
            let next = records.get(position + 1).and_then(|next| next.dispatch.as_ref());
            let (state, ended_at, error) = match (failure, next, ending) {
                (Some(failure), ..) => {
                    (StepState::Failed, Some(failure.at), Some(&*failure.value.error))
                }
                (_, Some(next), _) => (StepState::Unknown, Some(next.at), None),
                (.., Some(ending)) => (self.state(), Some(ending.at), self.error()),
                _ if self.mission.is_live() => (StepState::Running, None, None),
                _ => (StepState::Unknown, self.mission.ended_at(), None),
            };
            let retry_in_ms = failure.map(|failure| failure.retry_in_ms);
            Some(AttemptView {
                number: record.number,
                started_at,
                ended_at,
                state,
                error,
                retry_in_ms,
            })
        });
        let transcribed = ending.filter(|ending| {
            let ran = matches!(ending.result.status, StepStatus::Ok | StepStatus::Error);
            let timed = self.mission.started.is_none() && ending.result.duration_ms > 0;
            records.is_empty() && (ran || timed)
        });
        let transcribed = transcribed.map(|ending| AttemptView {
            number: self.attempt_number().max(1),
            started_at: ending.started_at,
            ended_at: Some(ending.started_at + ending.result.duration_ms as Millis),
            state: self.state(),
            error: self.error(),
            retry_in_ms: None,
        });
        attempts.chain(transcribed).collect()
    }

    /// Measures from the step's first attempt to its end, or to `until` if it has not ended.
    pub fn duration_ms(&self, until: Millis) -> Option<u64> {
        let started_at = self.attempts().first()?.started_at;
        let so_far = || (self.mission.ended_at().unwrap_or(until) - started_at).max(0) as u64;
        let Some(ending) = self.record?.ending.as_ref() else { return Some(so_far()) };
        // A source's own figure includes any wait for approval before the first attempt.
        let (reported, seen) = (ending.result.duration_ms, ending.at.abs_diff(started_at));
        let has_waited = self.dispatch().is_some() && reported > seen + CLOCK_SLACK_MS;
        Some(if has_waited { seen } else { reported })
    }
}

impl MissionRun {
    /// Collects the outputs of the mission's steps, for a rerun to use.
    pub fn recorded_outputs(&self) -> RecordedOutputs {
        let mut recording = RecordedOutputs::default();
        for (step, result) in self.begun_steps().filter_map(|step| Some((step, step.result()?))) {
            recording.add(&result.id, result.status, step.outputs(), step.is_truncated());
            if step.lacks_result() {
                recording.note_unloaded(&result.id);
            }
        }
        recording
    }
}
