//! The state of one run of a mission, folded from its events. A plan is stored the same way.

use std::sync::Arc;

use super::{
    Plan, Stamped,
    index::{LaneIds, Placement},
    step::{AttemptFailure, Dispatch, StepRecord, StepView},
};
use crate::protocol::{
    Body, ControlChanged, Millis, Mission, MissionOutcome, MissionResult, MissionStarted,
    MissionStatus, Name, Notice, StepResult, StepStatus, Transcript, addressed_robot,
};

/// A transcript can claim any `step_total`, so no more than this many steps are listed.
const MAX_LISTED_STEPS: usize = 10_000;
/// Up to this length, the list of steps grows one at a time, so that short missions waste no memory.
const FEW_STEPS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct MissionRun {
    pub id: Arc<str>,
    /// The `seq` of the mission's first known event, which orders the missions of one runner.
    pub first_seq: u64,
    /// This and every other time here are on the runner's clock.
    pub started_at: Millis,
    pub(super) last_at: Millis,
    /// The mission is part of the runner's present, and not only of its history.
    pub(super) present: bool,
    pub(super) started: Option<Stamped<MissionStarted>>,
    pub(super) header: Option<Stamped<TranscriptHeader>>,
    pub(super) steps: Vec<StepRecord>,
    pub(super) controls: Vec<Stamped<ControlChanged>>,
    /// Each time that a pause took effect, with the index of the step that it held back.
    pub(super) holds: Vec<Stamped<usize>>,
    pub(super) notices: Vec<Stamped<Notice>>,
    pub(super) finished: Option<Stamped<MissionOutcome>>,
    pub(super) lost: Option<Stamped<String>>,
    /// The `seq` of the newest dispatch or result. Any hold that is older than this has ended.
    pub(super) progress_seq: u64,
    pub(super) robots: LaneIds,
    pub(super) plan: Option<Box<Plan>>,
    pub(super) bytes: usize,
    /// The `seq` of each event that is stored without its large inputs and outputs, in order.
    pub(super) abridged: Vec<u64>,
}

/// The fields of a transcript entry that describe the whole mission.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TranscriptHeader {
    name: Option<Name>,
    pub robot_id: Option<Name>,
    step_total: usize,
}

impl MissionRun {
    pub(super) fn new(id: Arc<str>) -> Self {
        Self {
            id,
            first_seq: u64::MAX,
            started_at: Millis::MAX,
            last_at: Millis::MIN,
            present: false,
            started: None,
            header: None,
            steps: Vec::new(),
            controls: Vec::new(),
            holds: Vec::new(),
            notices: Vec::new(),
            finished: None,
            lost: None,
            progress_seq: 0,
            robots: LaneIds::default(),
            plan: None,
            bytes: 0,
            abridged: Vec::new(),
        }
    }

    /// Returns true if the event was new, and so takes more memory.
    pub(super) fn apply(
        &mut self,
        stamp: Stamped<()>,
        body: Body,
        present: bool,
        is_abridged: bool,
    ) -> bool {
        let position = self.abridged.binary_search(&stamp.seq);
        let (seq, replaces) = (stamp.seq, position.is_ok() && !is_abridged);
        let is_new = self.fold(stamp, body, present, replaces);
        match position {
            Ok(position) if replaces => drop(self.abridged.remove(position)),
            Err(position) if is_abridged && is_new => self.abridged.insert(position, seq),
            _ => {}
        }
        is_new
    }

    /// `replaces` means that this is the full form of an event that is stored abridged.
    fn fold(&mut self, stamp: Stamped<()>, body: Body, present: bool, replaces: bool) -> bool {
        // A notice does not show that the mission is running, so it changes neither state nor times.
        if let Body::Notice(notice) = body {
            return stamp.with(notice).insert_sorted(&mut self.notices);
        }
        self.present |= present;
        self.first_seq = self.first_seq.min(stamp.seq);
        self.extend_period(stamp.at);
        if let Some((stage, event)) = body.plan_stage() {
            return self.apply_plan(stage, stamp.with(event.clone()));
        }
        match body {
            Body::MissionStarted(started) => {
                let planned = started.mission.planned_robots().flatten();
                self.robots.add(planned.filter(|robot| !robot.contains("{{")));
                stamp.with(started).store_or_replace(&mut self.started, replaces)
            }
            Body::StepStarted(event) => {
                self.progress_seq = self.progress_seq.max(stamp.seq);
                self.robots.add([event.robot_id.clone()]);
                let dispatch = Dispatch {
                    robot_id: event.robot_id,
                    inputs: event.inputs,
                    truncated: event.truncated,
                };
                let attempt = self.step_mut(event.step_index).attempt_mut(event.attempt);
                stamp.with(dispatch).store_or_replace(&mut attempt.dispatch, replaces)
            }
            Body::AttemptFailed(event) => {
                let failure = AttemptFailure { error: event.error, retry_in_ms: event.retry_in_ms };
                let attempt = self.step_mut(event.step_index).attempt_mut(event.attempt);
                stamp.with(failure).store_or_replace(&mut attempt.failure, replaces)
            }
            Body::Transcript(transcript) => self.apply_transcript(stamp, transcript, replaces),
            Body::ControlChanged(control) => stamp.with(control).insert_sorted(&mut self.controls),
            Body::MissionFinished(event) => {
                stamp.with(event.result).store_or_replace(&mut self.finished, replaces)
            }
            Body::MissionLost(event) => stamp.with(event.reason).store_if_newer(&mut self.lost),
            _ => false,
        }
    }

    fn apply_transcript(
        &mut self,
        stamp: Stamped<()>,
        transcript: Transcript,
        replaces: bool,
    ) -> bool {
        let Transcript { entry, truncated } = transcript;
        let addressed = addressed_robot(&entry.result.inputs);
        let robot = addressed.as_deref().or(entry.robot_id.as_deref()).unwrap_or_default();
        self.robots.add([robot.trim().into()]);
        let header = TranscriptHeader {
            name: entry.mission_name,
            robot_id: entry.robot_id,
            step_total: entry.step_total,
        };
        stamp.with(header).store_if_newer(&mut self.header);
        if entry.result.status == StepStatus::Paused {
            return stamp.with(entry.step_index).insert_sorted(&mut self.holds);
        }
        let started_at = if entry.started_at > 0 { entry.started_at } else { stamp.at };
        self.extend_period(started_at);
        self.extend_period(started_at + entry.result.duration_ms as Millis);
        self.progress_seq = self.progress_seq.max(stamp.seq);
        let ending = super::step::StepEnd { result: entry.result, started_at, truncated };
        stamp.with(ending).store_or_replace(&mut self.step_mut(entry.step_index).ending, replaces)
    }

    fn extend_period(&mut self, at: Millis) {
        self.started_at = self.started_at.min(at);
        self.last_at = self.last_at.max(at);
    }

    pub(super) fn step_mut(&mut self, index: usize) -> &mut StepRecord {
        let position = self.steps.binary_search_by_key(&index, |step| step.index);
        let position = position.unwrap_or_else(|position| {
            if self.steps.len() < FEW_STEPS {
                self.steps.reserve_exact(1);
            }
            self.steps.insert(position, StepRecord::new(index));
            position
        });
        &mut self.steps[position]
    }

    /// Returns `None` if only notices have named the mission, which keeps it out of the index.
    pub(super) fn placement(&self) -> Option<Placement> {
        let started = self.start();
        (self.first_seq != u64::MAX).then(|| Placement {
            first_seq: self.first_seq,
            period: (!self.is_live()).then_some((self.started_at, self.last_at)),
            mission_started_at: Some(self.started_at),
            robots: self.robots.clone(),
            round: started.and_then(|start| Some((start.objective_id.clone()?, start.round?))),
            rerun_of: started.and_then(|start| start.rerun_of.clone()),
            is_plan: self.plan.is_some(),
            goal: self.as_plan().and_then(Plan::goal_id).map(String::from),
        })
    }

    /// Returns `mission_started`, which a runner that sends only transcripts never gives.
    pub fn start(&self) -> Option<&MissionStarted> {
        self.started.as_deref()
    }

    /// Returns the mission as written. It may lack large inputs: see [`Self::full_definition`].
    pub fn definition(&self) -> Option<&Mission> {
        self.start().map(|start| &start.mission)
    }

    /// Returns the mission's name, or else its goal, or else its id.
    pub fn title(&self) -> &str {
        let planned = self.definition().map(|plan| [plan.name(), plan.goal()]).unwrap_or_default();
        let heard = self.header.as_ref().and_then(|header| header.name.as_deref());
        let mut titles =
            planned.into_iter().chain([heard, self.as_plan().and_then(Plan::title)]).flatten();
        titles.find(|title| !title.trim().is_empty()).unwrap_or(&self.id)
    }

    /// Lists the ids of the robots that the mission used or will use.
    pub fn robots(&self) -> impl Iterator<Item = &str> {
        self.robots.iter().map(|id| &**id).filter(|id| !id.is_empty())
    }

    pub fn step_count(&self) -> usize {
        let planned = self.definition().map_or(0, Mission::step_count);
        let claimed = self.header.as_ref().map_or(0, |header| header.step_total);
        let claimed = claimed.max(self.as_plan().and_then(Plan::total_steps).unwrap_or(0));
        let seen = self.steps.last().map_or(0, |step| step.index.saturating_add(1));
        planned.max(claimed).max(seen).min(MAX_LISTED_STEPS)
    }

    pub fn step(&self, index: usize) -> StepView<'_> {
        let position = self.steps.binary_search_by_key(&index, |step| step.index);
        StepView::new(self, index, position.ok().and_then(|position| self.steps.get(position)))
    }

    /// Lists every step, including those that have not begun.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = StepView<'_>> {
        (0..self.step_count()).map(|index| self.step(index))
    }

    /// Returns the step that is running or paused, or else the last one that has an event.
    pub fn current_step(&self) -> StepView<'_> {
        let heard = self.steps.last().map_or(0, |step| step.index);
        self.step(self.holds.last().map_or(heard, |hold| hold.value.max(heard)))
    }

    pub fn failed_step(&self) -> Option<StepView<'_>> {
        let failed =
            |step: &&StepRecord| step.result().is_some_and(|r| r.status == StepStatus::Error);
        self.steps.iter().find(failed).map(|step| self.step(step.index))
    }

    /// Says why the mission failed or was lost, such as `pick: gripper slipped`.
    pub fn failure(&self) -> Option<String> {
        let reason = self.as_plan().and(self.finished.as_ref()).map(|end| &end.summary);
        match self.ending() {
            Some(MissionStatus::Error) if reason.is_some_and(|why| !why.is_empty()) => {
                reason.cloned()
            }
            Some(MissionStatus::Error) => Some(match self.failed_step() {
                Some(step) => format!("{}: {}", step.name(), step.error().unwrap_or("failed")),
                None => self.finished.as_ref()?.summary.clone(),
            }),
            Some(_) => None,
            None => self.lost.as_ref().map(|reason| reason.value.clone()),
        }
    }

    /// The newest pause, resume or cancel, with who asked and why.
    pub fn control(&self) -> Option<&ControlChanged> {
        self.controls.last().map(|control| &control.value)
    }

    /// Lists the notices about the mission or any of its steps, oldest first.
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().map(|notice| &notice.value)
    }

    /// Returns how the mission ended. Without `mission_started`, the last step's result is the end.
    pub fn ending(&self) -> Option<MissionStatus> {
        if let Some(finished) = &self.finished {
            return Some(finished.status);
        }
        let last = self.steps.last().filter(|_| self.started.is_none())?;
        let total = self.header.as_ref()?.step_total;
        if last.ending.is_none() || last.index.saturating_add(1) < total {
            return None;
        }
        let any = |status| self.step_results().any(|result| result.status == status);
        Some(match (any(StepStatus::Cancelled), any(StepStatus::Error)) {
            (true, _) => MissionStatus::Cancelled,
            (_, true) => MissionStatus::Error,
            _ => MissionStatus::Ok,
        })
    }

    /// True if the mission has finished or was lost.
    pub fn is_over(&self) -> bool {
        self.lost.is_some() || self.ending().is_some()
    }

    /// True if the mission was unfinished when its runner last reported.
    pub fn is_live(&self) -> bool {
        self.present && !self.is_over()
    }

    pub fn ended_at(&self) -> Option<Millis> {
        (!self.is_live()).then_some(self.last_at)
    }

    fn step_results(&self) -> impl Iterator<Item = &StepResult> {
        self.steps.iter().filter_map(StepRecord::result)
    }

    /// Returns `None` until the mission has finished. A lost mission or a plan never has a result.
    pub fn result(&self) -> Option<MissionResult> {
        let status = self.ending().filter(|_| self.plan.is_none())?;
        let steps: Vec<_> = self.step_results().cloned().collect();
        let ran = |step: &&StepResult| matches!(step.status, StepStatus::Ok | StepStatus::Error);
        let outcome = self.finished.as_deref().cloned().unwrap_or_else(|| MissionOutcome {
            status,
            steps_run: steps.iter().filter(ran).count(),
            steps_total: self.step_count(),
            duration_ms: self.last_at.abs_diff(self.started_at),
            summary: self.failure().unwrap_or_default(),
            robot_id: self
                .header
                .as_ref()
                .and_then(|header| header.robot_id.as_deref())
                .map(String::from),
            mission_id: Some(self.id.to_string()),
            cancellation_reason: None,
        });
        Some(MissionResult { outcome, steps })
    }
}
