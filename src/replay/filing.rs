//! What an event is about, which decides for how long it counts.

use crate::protocol::{AgentActivity, AgentEvent, Body, MissionStatus, Phase, StepStatus};

/// The events that belong together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexKey {
    Condition,
    Capabilities,
    Robot(String),
    Stops(String),
    Objective(String),
    /// An agent session's newest event of one type, outside any turn or call.
    Session(String, String),
    Mission(String),
    Plan(String),
    Turn(String, String),
    Call(String, String),
    /// The commands aimed at an id, or that made it.
    Commands(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    /// Each event takes the place of the one before.
    Record,
    /// Its events count together, until it has ended.
    Work,
    /// Lines for the log.
    Remarks,
}

impl IndexKey {
    pub(super) fn of(body: &Body) -> Self {
        match body {
            Body::RunnerUpdated(_) => Self::Condition,
            Body::CapabilitiesListed(_) => Self::Capabilities,
            Body::RobotUpdated(robot) => Self::Robot(robot.robot_id.clone()),
            Body::StopSent(stop) => Self::Stops(stop.robot_id.clone()),
            Body::ObjectiveUpdated(updated) => Self::Objective(updated.objective.id.clone()),
            Body::Agent(AgentEvent { session_id, event, .. }) => {
                match (session_id.clone(), &event.tool_call_id, &event.turn_id) {
                    (session, Some(call), _) => Self::Call(session, call.clone()),
                    (session, _, Some(turn)) => Self::Turn(session, turn.clone()),
                    (session, ..) => Self::Session(session, event.kind.clone()),
                }
            }
            Body::CommandLogged(command) => {
                let made = command.result.as_ref().and_then(|accepted| {
                    accepted.mission_id.as_ref().or(accepted.objective_id.as_ref())
                });
                let target = command.target.as_ref().map(|target| &target.id);
                target.or(made).cloned().map_or(Self::Other, Self::Commands)
            }
            _ => match (body.mission_id(), body.plan()) {
                (Some(id), _) => Self::Mission(id.into()),
                (_, Some(plan)) => Self::Plan(plan.payload.plan_id.clone()),
                _ => Self::Other,
            },
        }
    }

    pub(super) fn nature(&self) -> Nature {
        match self {
            Self::Mission(_) | Self::Plan(_) | Self::Turn(..) | Self::Call(..) => Nature::Work,
            Self::Commands(_) | Self::Other => Nature::Remarks,
            _ => Nature::Record,
        }
    }
}

/// Its work, or its objective, is over. A mission's last result may be followed by
/// `mission_finished`, and the later of the two counts.
pub fn is_ending(body: &Body) -> bool {
    match body {
        Body::MissionFinished(_)
        | Body::MissionLost(_)
        | Body::PlanCompleted(_)
        | Body::PlanFailed(_) => true,
        Body::Transcript(transcript) => {
            let entry = &transcript.entry;
            entry.result.status != StepStatus::Paused
                && entry.step_index.saturating_add(1) >= entry.step_total
        }
        Body::Agent(agent) => {
            matches!(&*agent.event.kind, "tool_result" | "turn_complete" | "error")
        }
        Body::ObjectiveUpdated(updated) => {
            updated.objective.phase == Phase::Complete || updated.replaced_by.is_some()
        }
        _ => false,
    }
}

/// `has_failed`: its work already has a failure, which the end of that work only repeats.
pub fn is_failure(body: &Body, has_failed: bool) -> bool {
    match body {
        Body::Transcript(transcript) => transcript.entry.result.status == StepStatus::Error,
        Body::MissionFinished(end) => end.result.status == MissionStatus::Error && !has_failed,
        Body::PlanFailed(_) => !has_failed,
        Body::MissionLost(_) | Body::PlanStepFailed(_) => true,
        Body::StopSent(stop) => !stop.ok,
        Body::Agent(agent) => {
            let is_own = !agent.refused && agent.mission_id.is_none();
            match agent.event.activity() {
                AgentActivity::ToolResult(result) => is_own && !result.success,
                deed => matches!(deed, AgentActivity::Error(_)),
            }
        }
        _ => false,
    }
}

/// The robot, or a plan's source, on whose lane it puts work.
pub fn lane(body: &Body) -> Option<&str> {
    match body {
        Body::MissionStarted(started) => started.mission.robot_id(),
        Body::StepStarted(step) => Some(&step.robot_id),
        Body::Transcript(transcript) => transcript.entry.robot_id.as_deref(),
        Body::Agent(agent) => agent.robot_id.as_deref().filter(|_| !agent.refused),
        _ => Some(body.plan()?.source_id.as_deref().unwrap_or_default()),
    }
}

/// What an event's `at` says of its runner's clock. A runner that follows another system's log
/// gives each record its own time, and between them speaks in the present.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dating {
    Own,
    /// It may be another system's, so going back does not mean that the clock was set.
    MaybeCopied,
    /// It does not hold later events to its time.
    Aside,
}

impl Dating {
    pub fn of(body: &Body) -> Self {
        match body {
            Body::RunnerUpdated(_) | Body::Notice(_) | Body::CommandLogged(_) => Self::Aside,
            Body::Transcript(_) | Body::Agent(_) | Body::ObjectiveUpdated(_) => Self::MaybeCopied,
            _ if body.plan().is_some() => Self::MaybeCopied,
            _ => Self::Own,
        }
    }
}
