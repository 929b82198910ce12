//! The task that runs one mission on the engine, and asks for admission before every dispatch.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::sync::{Mutex, mpsc};

use super::{AGENT, Driver, MissionReply, SharedContext};
use crate::{
    control::{
        admission::AdmissionRequest,
        source::{SourceEvent, mission_started},
    },
    engine::{self, CallResult, Environment, Permission, StepCall, StepProgress, TokenHandle},
    protocol::{Json, Mission, MissionFinished, MissionLost, MissionStatus, StepStarted},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StartedBy {
    /// `Control` ordered the mission, and has already announced it.
    Control,
    /// The agent started it, with an admitted call whose id is also the mission's id.
    Agent,
}

struct Supervised<'a, D> {
    shared: &'a SharedContext<D>,
    token: TokenHandle,
    answers: Mutex<mpsc::Receiver<Permission>>,
}

/// Runs the mission and reports its end. Returns its id, and the reply for the agent.
pub(super) async fn run<D: Driver>(
    shared: Arc<SharedContext<D>>,
    mission_id: String,
    mission: Mission,
    origin: StartedBy,
    token: TokenHandle,
    answers: mpsc::Receiver<Permission>,
) -> Option<(String, MissionReply)> {
    if origin == StartedBy::Agent {
        let started = mission_started(mission_id.clone(), mission.clone(), AGENT);
        let call_id = Some(mission_id.clone());
        shared.reporter.send(SourceEvent::MissionStarted { started, call_id }).await;
    }
    let supervised = Supervised { shared: &shared, token: token.clone(), answers: answers.into() };
    let running = engine::run(&mission, &mission_id, &shared.registry, &supervised, token);
    let (id, outcome) = (mission_id.clone(), AssertUnwindSafe(running).catch_unwind().await);
    let (answer, end) = match outcome.map(|result| result.outcome) {
        Ok(result) => {
            let answer = match result.status {
                MissionStatus::Ok => MissionReply::Done(result.summary.clone()),
                _ => MissionReply::Failed(result.summary.clone()),
            };
            (answer, SourceEvent::Finished(MissionFinished { mission_id: id, result }))
        }
        Err(_) => {
            let lost = MissionLost { mission_id: id, reason: "its dispatcher panicked".into() };
            (MissionReply::Failed("The outcome is unknown.".into()), SourceEvent::Lost(lost))
        }
    };
    shared.reporter.send(end).await;
    if origin == StartedBy::Agent {
        shared
            .reporter
            .send(SourceEvent::CallEnded { call_id: mission_id.clone(), outcome: None })
            .await;
    }
    Some((mission_id, answer))
}

impl<D: Driver> Supervised<'_, D> {
    fn robot<'a>(&'a self, call: &'a StepCall) -> &'a str {
        call.robot_id.as_deref().unwrap_or(&self.shared.default_robot)
    }
}

impl<D: Driver> Environment for Supervised<'_, D> {
    async fn admit(&self, call: &StepCall) -> Permission {
        tokio::select! {
            biased;
            () = self.token.stopped() => return Permission::NotNow,
            () = self.shared.driver.ready() => {}
        }
        let step = StepStarted {
            mission_id: call.mission_id.clone(),
            step_index: call.step_index,
            attempt: call.attempt,
            robot_id: self.robot(call).into(),
            inputs: Json::of(&call.inputs),
            truncated: false,
        };
        let (tool, arguments) = (call.tool.clone(), Json::of(&call.args));
        let request = AdmissionRequest::step(step, tool, arguments, call.kind);
        let request = AdmissionRequest { sets_velocity: call.velocity.is_some(), ..request };
        self.shared.reporter.send(SourceEvent::Admission(request)).await;
        let permission = self.answers.lock().await.recv().await.unwrap_or(Permission::NotNow);
        // This does not wait, so that nothing comes between the verdict and the dispatch.
        if let (Permission::Dispatch, Some(name)) = (&permission, call.velocity.clone()) {
            self.shared.reporter.motion.set_velocity(self.robot(call), name, &call.mission_id);
        }
        permission
    }

    async fn dispatch(&self, call: &StepCall) -> CallResult {
        let mut reply = self.shared.driver.dispatch(call, self.robot(call)).await?;
        if let Some((picture, base64)) = &mut reply.picture {
            let (picture, base64) = ((**picture).clone(), std::mem::take(base64));
            self.shared.reporter.send(SourceEvent::Picture { picture, base64 }).await;
        }
        Ok(reply)
    }

    async fn record(&self, progress: StepProgress) {
        let report = match progress {
            StepProgress::AttemptFailed(failed) => SourceEvent::AttemptFailed(failed),
            StepProgress::Transcript(entry) => SourceEvent::Transcript(entry),
        };
        self.shared.reporter.send(report).await;
    }
}
