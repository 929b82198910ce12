//! Classifies events by what they are about, which decides how long each one affects the state.

use crate::protocol::{
    AgentActivity, AgentEvent, ApprovalState, Body, MissionStatus, Phase, StepStatus,
};

/// Identifies a group of events that are about the same thing, such as one mission.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexKey {
    Condition,
    Capabilities,
    Policy,
    Inbox,
    Map,
    Approval(String),
    Robot(String),
    Stops(String),
    Objective(String),
    /// An agent's events outside any turn or call, by session id and event type.
    Session(String, String),
    Mission(String),
    Plan(String),
    Turn(String, String),
    Call(String, String),
    /// The commands that target an id, or that created it.
    Commands(String),
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupKind {
    /// Only the latest event matters, as with a robot's record.
    Latest,
    /// All the events matter until the work has ended, as with a mission.
    Work,
    /// The events only add lines to the log.
    LogOnly,
}

impl IndexKey {
    pub(super) fn of(body: &Body) -> Self {
        match body {
            Body::RunnerUpdated(_) => Self::Condition,
            Body::CapabilitiesListed(_) => Self::Capabilities,
            Body::PolicyUpdated(_) => Self::Policy,
            Body::InboxUpdated(_) => Self::Inbox,
            Body::MapUpdated(_) => Self::Map,
            Body::ApprovalUpdated(approval) => Self::Approval(approval.approval_id.clone()),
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

    pub(super) fn kind(&self) -> GroupKind {
        match self {
            Self::Mission(_) | Self::Plan(_) | Self::Turn(..) | Self::Call(..) => GroupKind::Work,
            Self::Approval(_) => GroupKind::Work,
            Self::Commands(_) | Self::Other => GroupKind::LogOnly,
            _ => GroupKind::Latest,
        }
    }
}

/// True if the event ends its work or its objective. A mission can have two such events, its last
/// step's result and `mission_finished`, and then the later one counts.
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
        Body::ApprovalUpdated(approval) => approval.state != ApprovalState::Waiting,
        Body::ObjectiveUpdated(updated) => {
            updated.objective.phase == Phase::Complete || updated.replaced_by.is_some()
        }
        _ => false,
    }
}

/// `has_failed` means that the work already had a failure, so its end does not count as another.
pub fn is_failure(body: &Body, has_failed: bool) -> bool {
    match body {
        Body::Transcript(transcript) => transcript.entry.result.status == StepStatus::Error,
        Body::MissionFinished(end) => end.result.status == MissionStatus::Error && !has_failed,
        Body::PlanFailed(_) => !has_failed,
        Body::MissionLost(_) | Body::PlanStepFailed(_) => true,
        Body::StopSent(stop) => !stop.ok,
        Body::Agent(agent) => {
            let is_own = !agent.refused && !agent.cancelled && agent.mission_id.is_none();
            match agent.event.activity() {
                AgentActivity::ToolResult(result) => is_own && !result.success,
                activity => matches!(activity, AgentActivity::Error(_)),
            }
        }
        _ => false,
    }
}

/// Returns the id of the robot, or of the emitter of plans, on whose lane the event puts work.
pub fn lane(body: &Body) -> Option<&str> {
    match body {
        Body::MissionStarted(started) => started.mission.robot_id(),
        Body::StepStarted(step) => Some(&step.robot_id),
        Body::Transcript(transcript) => transcript.entry.robot_id.as_deref(),
        Body::Agent(agent) => agent.robot_id.as_deref().filter(|_| !agent.refused),
        _ => Some(body.plan()?.source_id.as_deref().unwrap_or_default()),
    }
}

/// Which clock an event's `at` comes from. A runner that follows another system's log gives each
/// copied record its original time, but gives its own notices the current time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeOrigin {
    Own,
    /// The time may come from another system's log, so going back does not mean that a clock was set.
    MaybeCopied,
    /// A notice or the like, dated now. The copied records that follow it may have earlier times.
    Remark,
}

impl TimeOrigin {
    pub fn of(body: &Body) -> Self {
        match body {
            Body::RunnerUpdated(_) | Body::Notice(_) | Body::CommandLogged(_) => Self::Remark,
            Body::Transcript(_) | Body::Agent(_) | Body::ObjectiveUpdated(_) => Self::MaybeCopied,
            _ if body.plan().is_some() => Self::MaybeCopied,
            _ => Self::Own,
        }
    }
}
