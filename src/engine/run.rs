//! Runs a mission's steps in order, and sums them up in its result.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::{Environment, Registry, StepProgress, TokenHandle};
use crate::{
    clock::Now,
    draft::Outputs,
    protocol::{
        Json, Mission, MissionOutcome, MissionResult, MissionStatus, MissionStep, StepResult,
        StepStatus, TranscriptEntry,
    },
};

pub(super) struct MissionExecution<'a, E> {
    pub mission: &'a Mission,
    pub mission_id: &'a str,
    pub registry: &'a Registry,
    pub environment: &'a E,
    pub token: TokenHandle,
    pub outputs: Outputs,
    /// Why the dispatcher aborted a call by itself, if it did.
    pub aborted: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) struct CurrentStep<'a> {
    pub index: usize,
    pub step: &'a MissionStep,
    pub began: Now,
}

impl CurrentStep<'_> {
    pub fn result(&self, status: StepStatus, message: Option<String>) -> StepResult {
        StepResult {
            id: self.step.id.clone(),
            capability: self.step.capability.clone(),
            status,
            inputs: Json::default(),
            outputs: None,
            message,
            error: None,
            duration_ms: 0,
            attempts: None,
            picture: None,
        }
    }
}

pub async fn run(
    mission: &Mission,
    mission_id: &str,
    registry: &Registry,
    environment: &impl Environment,
    token: TokenHandle,
) -> MissionResult {
    let began = Now::read();
    let (outputs, aborted) = (Outputs::new(), None);
    let mut run =
        MissionExecution { mission, mission_id, registry, environment, token, outputs, aborted };
    let mut steps = Vec::new();
    let mut skipping = false;
    for (index, step) in mission.steps().iter().enumerate() {
        let mut current = CurrentStep { index, step, began: Now::read() };
        let cancellation = run.hold(current).await;
        // Time spent paused before a step does not count towards its duration.
        current.began = Now::read();
        let result = match cancellation {
            Some(reason) => {
                current.result(StepStatus::Cancelled, Some(format!("cancelled: {reason}")))
            }
            None if skipping => {
                current.result(StepStatus::Skipped, Some("an earlier step failed".into()))
            }
            None => run.step(current).await,
        };
        skipping |= result.status == StepStatus::Error && !step.continues_on_fail();
        run.transcribe(current, result.clone()).await;
        steps.push(result);
    }
    run.conclude(steps, Now::read().mono_ms - began.mono_ms)
}

impl<E: Environment> MissionExecution<'_, E> {
    /// Returns the reason if the mission has been cancelled.
    pub fn cancellation(&self) -> Option<String> {
        let token = self.token.read().token;
        let asked = token.cancelled.then(|| token.reason.unwrap_or_else(|| "cancelled".into()));
        asked.or_else(|| self.aborted.clone())
    }

    /// Waits for a pause to end, and then returns [`Self::cancellation`].
    pub async fn hold(&self, current: CurrentStep<'_>) -> Option<String> {
        let token = self.token.read().token;
        if token.paused && self.cancellation().is_none() {
            self.transcribe(current, current.result(StepStatus::Paused, token.reason)).await;
            self.token.until(|signal| !signal.token.paused || signal.token.cancelled).await;
        }
        self.cancellation()
    }

    async fn transcribe(&self, current: CurrentStep<'_>, result: StepResult) {
        let entry = TranscriptEntry {
            mission_id: self.mission_id.into(),
            mission_name: self.mission.name().map(Into::into),
            adapter: Some("reins".into()),
            started_at: current.began.wall_ms,
            robot_id: Some(self.mission.robot_id().unwrap_or_default().into()),
            step_index: current.index,
            step_total: self.mission.steps().len(),
            result,
        };
        self.record(StepProgress::Transcript(entry)).await;
    }

    pub async fn record(&self, progress: StepProgress) {
        let recording = async { self.environment.record(progress).await };
        let _ = AssertUnwindSafe(recording).catch_unwind().await;
    }

    fn conclude(&self, steps: Vec<StepResult>, duration_ms: u64) -> MissionResult {
        let ran = |step: &&StepResult| matches!(step.status, StepStatus::Ok | StepStatus::Error);
        let (steps_run, steps_total) = (steps.iter().filter(ran).count(), steps.len());
        let failed = steps.iter().find(|step| step.status == StepStatus::Error);
        let cancellation_reason = self.cancellation();
        let (status, words) = match (&cancellation_reason, failed) {
            (Some(reason), _) if reason == "cancelled" => {
                (MissionStatus::Cancelled, reason.clone())
            }
            (Some(reason), _) => (MissionStatus::Cancelled, format!("cancelled: {reason}")),
            (None, Some(StepResult { id, error, .. })) => {
                let error = error.as_deref().unwrap_or_default();
                (MissionStatus::Error, format!("step `{id}` failed: {error}"))
            }
            (None, None) => (MissionStatus::Ok, "ok".into()),
        };
        let name = self.mission.name().unwrap_or("mission");
        let outcome = MissionOutcome {
            status,
            steps_run,
            steps_total,
            duration_ms,
            summary: format!("{name} ran {steps_run} of {steps_total} steps; {words}"),
            robot_id: Some(self.mission.robot_id().unwrap_or_default().into()),
            mission_id: Some(self.mission_id.into()),
            cancellation_reason,
        };
        MissionResult { outcome, steps }
    }
}
