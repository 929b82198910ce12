//! One run of a mission, or one plan.

use std::sync::Arc;

use super::{
    Plan, Stamped,
    index::{LaneIds, Placement},
    step::{Dispatch, Failure, Step, StepView},
};
use crate::protocol::{
    Body, ControlChanged, Millis, Mission, MissionOutcome, MissionResult, MissionStarted,
    MissionStatus, Name, Notice, StepResult, StepStatus, Transcript, addressed_robot,
};

/// A transcript can claim any `step_total`; this many steps are listed at most.
const LISTED_STEPS: usize = 10_000;
/// Up to this length, the list of steps grows one at a time, so that short missions waste no memory.
const FEW_STEPS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct MissionRun {
    pub id: Arc<str>,
    /// Of its first known event: the order of missions on one runner.
    pub first_seq: u64,
    /// On the runner's clock, as every time here is.
    pub started_at: Millis,
    pub(super) last_at: Millis,
    /// Seen in the runner's present, not only in its history.
    pub(super) present: bool,
    pub(super) started: Option<Stamped<MissionStarted>>,
    pub(super) heading: Option<Stamped<Heading>>,
    pub(super) steps: Vec<Step>,
    pub(super) controls: Vec<Stamped<ControlChanged>>,
    /// Each time that a pause took hold, with the index of the step that it held.
    pub(super) holds: Vec<Stamped<usize>>,
    pub(super) notices: Vec<Stamped<Notice>>,
    pub(super) finished: Option<Stamped<MissionOutcome>>,
    pub(super) lost: Option<Stamped<String>>,
    /// The newest dispatch or result: a hold that is older has ended.
    pub(super) progress_seq: u64,
    pub(super) robots: LaneIds,
    pub(super) planned: Option<Box<Plan>>,
    pub(super) bytes: usize,
    /// The `seq` of each event that is held without its bulk, in order.
    pub(super) abridged: Vec<u64>,
}

/// What a transcript entry says of its whole mission.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Heading {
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
            heading: None,
            steps: Vec::new(),
            controls: Vec::new(),
            holds: Vec::new(),
            notices: Vec::new(),
            finished: None,
            lost: None,
            progress_seq: 0,
            robots: LaneIds::default(),
            planned: None,
            bytes: 0,
            abridged: Vec::new(),
        }
    }

    /// True if the event took up new room.
    pub(super) fn apply(
        &mut self,
        stamp: Stamped<()>,
        body: Body,
        present: bool,
        is_abridged: bool,
    ) -> bool {
        let place = self.abridged.binary_search(&stamp.seq);
        let (seq, replaces) = (stamp.seq, place.is_ok() && !is_abridged);
        let is_new = self.fold(stamp, body, present, replaces);
        match place {
            Ok(place) if replaces => drop(self.abridged.remove(place)),
            Err(place) if is_abridged && is_new => self.abridged.insert(place, seq),
            _ => {}
        }
        is_new
    }

    /// With `replaces`, the event is the whole of one that is held abridged.
    fn fold(&mut self, stamp: Stamped<()>, body: Body, present: bool, replaces: bool) -> bool {
        // A remark about a mission does not show that it runs, nor move its ends.
        if let Body::Notice(notice) = body {
            return stamp.on(notice).join(&mut self.notices);
        }
        self.present |= present;
        self.first_seq = self.first_seq.min(stamp.seq);
        self.cover(stamp.at);
        if let Some((stage, event)) = body.plan_stage() {
            return self.apply_plan(stage, stamp.on(event.clone()));
        }
        match body {
            Body::MissionStarted(started) => {
                let planned = started.mission.planned_robots().flatten();
                self.robots.add(planned.filter(|robot| !robot.contains("{{")));
                stamp.on(started).claim_or_replace(&mut self.started, replaces)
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
                stamp.on(dispatch).claim_or_replace(&mut attempt.dispatch, replaces)
            }
            Body::AttemptFailed(event) => {
                let failure = Failure { error: event.error, retry_in_ms: event.retry_in_ms };
                let attempt = self.step_mut(event.step_index).attempt_mut(event.attempt);
                stamp.on(failure).claim_or_replace(&mut attempt.failure, replaces)
            }
            Body::Transcript(transcript) => self.transcribe(stamp, transcript, replaces),
            Body::ControlChanged(control) => stamp.on(control).join(&mut self.controls),
            Body::MissionFinished(event) => {
                stamp.on(event.result).claim_or_replace(&mut self.finished, replaces)
            }
            Body::MissionLost(event) => stamp.on(event.reason).claim(&mut self.lost),
            _ => false,
        }
    }

    fn transcribe(&mut self, stamp: Stamped<()>, transcript: Transcript, replaces: bool) -> bool {
        let Transcript { entry, truncated } = transcript;
        let addressed = addressed_robot(&entry.result.inputs);
        let robot = addressed.as_deref().or(entry.robot_id.as_deref()).unwrap_or_default();
        self.robots.add([robot.trim().into()]);
        let heading = Heading {
            name: entry.mission_name,
            robot_id: entry.robot_id,
            step_total: entry.step_total,
        };
        stamp.on(heading).claim(&mut self.heading);
        if entry.result.status == StepStatus::Paused {
            return stamp.on(entry.step_index).join(&mut self.holds);
        }
        let started_at = if entry.started_at > 0 { entry.started_at } else { stamp.at };
        self.cover(started_at);
        self.cover(started_at + entry.result.duration_ms as Millis);
        self.progress_seq = self.progress_seq.max(stamp.seq);
        let ending = super::step::Ending { result: entry.result, started_at, truncated };
        stamp.on(ending).claim_or_replace(&mut self.step_mut(entry.step_index).ending, replaces)
    }

    fn cover(&mut self, at: Millis) {
        self.started_at = self.started_at.min(at);
        self.last_at = self.last_at.max(at);
    }

    pub(super) fn step_mut(&mut self, index: usize) -> &mut Step {
        let place = self.steps.binary_search_by_key(&index, |step| step.index);
        let place = place.unwrap_or_else(|place| {
            if self.steps.len() < FEW_STEPS {
                self.steps.reserve_exact(1);
            }
            self.steps.insert(place, Step::new(index));
            place
        });
        &mut self.steps[place]
    }

    /// `None` while only notices have named it.
    pub(super) fn placement(&self) -> Option<Placement> {
        let started = self.start();
        let ending = self.ending();
        (self.first_seq != u64::MAX).then(|| Placement {
            first_seq: self.first_seq,
            period: (!self.is_live()).then_some((self.started_at, self.last_at)),
            mission_started_at: Some(self.started_at),
            robots: self.robots.clone(),
            round: started.and_then(|start| Some((start.objective_id.clone()?, start.round?))),
            rerun_of: started.and_then(|start| start.rerun_of.clone()),
            failed: self.present
                && (ending == Some(MissionStatus::Error) || ending.is_none() && self.is_over()),
            is_plan: self.planned.is_some(),
            goal: self.as_plan().and_then(Plan::goal_id).map(String::from),
        })
    }

    /// `None` from a runner that sends only transcripts.
    pub fn start(&self) -> Option<&MissionStarted> {
        self.started.as_deref()
    }

    /// It may lack its large inputs: see [`Self::whole_plan`].
    pub fn definition(&self) -> Option<&Mission> {
        self.start().map(|start| &start.mission)
    }

    /// Its name, else its goal, else its id.
    pub fn title(&self) -> &str {
        let planned = self.definition().map(|plan| [plan.name(), plan.goal()]).unwrap_or_default();
        let heard = self.heading.as_ref().and_then(|heading| heading.name.as_deref());
        let mut titles =
            planned.into_iter().chain([heard, self.as_plan().and_then(Plan::title)]).flatten();
        titles.find(|title| !title.trim().is_empty()).unwrap_or(&self.id)
    }

    /// The robots that it used or plans to use, by id.
    pub fn robots(&self) -> impl Iterator<Item = &str> {
        self.robots.iter().map(|id| &**id).filter(|id| !id.is_empty())
    }

    pub fn step_count(&self) -> usize {
        let planned = self.definition().map_or(0, Mission::step_count);
        let claimed = self.heading.as_ref().map_or(0, |heading| heading.step_total);
        let claimed = claimed.max(self.as_plan().and_then(Plan::total_steps).unwrap_or(0));
        let seen = self.steps.last().map_or(0, |step| step.index.saturating_add(1));
        planned.max(claimed).max(seen).min(LISTED_STEPS)
    }

    pub fn step(&self, index: usize) -> StepView<'_> {
        let place = self.steps.binary_search_by_key(&index, |step| step.index);
        StepView::new(self, index, place.ok().and_then(|place| self.steps.get(place)))
    }

    /// Every step, those still to come included.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = StepView<'_>> {
        (0..self.step_count()).map(|index| self.step(index))
    }

    /// The step that is running or held, else the last one heard of.
    pub fn current_step(&self) -> StepView<'_> {
        let heard = self.steps.last().map_or(0, |step| step.index);
        self.step(self.holds.last().map_or(heard, |hold| hold.value.max(heard)))
    }

    /// The first step that ended in an error.
    pub fn failed_step(&self) -> Option<StepView<'_>> {
        let failed = |step: &&Step| step.result().is_some_and(|r| r.status == StepStatus::Error);
        self.steps.iter().find(failed).map(|step| self.step(step.index))
    }

    /// Why it failed or was lost, such as `pick: gripper slipped`.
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

    /// Oldest first, those about single steps included.
    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().map(|notice| &notice.value)
    }

    /// How it ended. Without `mission_started`, the last step's result ends it.
    pub fn ending(&self) -> Option<MissionStatus> {
        if let Some(finished) = &self.finished {
            return Some(finished.status);
        }
        let last = self.steps.last().filter(|_| self.started.is_none())?;
        let total = self.heading.as_ref()?.step_total;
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

    /// Finished or lost.
    pub fn is_over(&self) -> bool {
        self.lost.is_some() || self.ending().is_some()
    }

    /// Unfinished when its runner was last heard.
    pub fn is_live(&self) -> bool {
        self.present && !self.is_over()
    }

    pub fn ended_at(&self) -> Option<Millis> {
        (!self.is_live()).then_some(self.last_at)
    }

    fn step_results(&self) -> impl Iterator<Item = &StepResult> {
        self.steps.iter().filter_map(Step::result)
    }

    /// `None` until it has finished, and for ever if it was lost or is a plan.
    pub fn result(&self) -> Option<MissionResult> {
        let status = self.ending().filter(|_| self.planned.is_none())?;
        let steps: Vec<_> = self.step_results().cloned().collect();
        let ran = |step: &&StepResult| matches!(step.status, StepStatus::Ok | StepStatus::Error);
        let outcome = self.finished.as_deref().cloned().unwrap_or_else(|| MissionOutcome {
            status,
            steps_run: steps.iter().filter(ran).count(),
            steps_total: self.step_count(),
            duration_ms: self.last_at.abs_diff(self.started_at),
            summary: self.failure().unwrap_or_default(),
            robot_id: self
                .heading
                .as_ref()
                .and_then(|heading| heading.robot_id.as_deref())
                .map(String::from),
            mission_id: Some(self.id.to_string()),
            cancellation_reason: None,
        });
        Some(MissionResult { outcome, steps })
    }
}
