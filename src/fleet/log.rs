//! The entries of the Log view, such as commands and alerts, and the line of text for each.

use super::words;
use crate::protocol::{
    Approval, ApprovalState, CommandLogged, Level, Method, Notice, PolicyUpdated, RunnerState,
    RunnerUpdated, StopSent, Target, TargetKind,
};

#[derive(Clone, Debug, PartialEq)]
pub enum LogEntry {
    Command(CommandLogged),
    Notice(Notice),
    Stop(StopSent),
    Runner(RunnerUpdated),
    Approval(Box<Approval>),
    Policy(PolicyUpdated),
    /// The runner refused an agent's call with this message.
    AgentRefused(String),
    /// An event of a type that this version does not know.
    Unknown {
        kind: String,
    },
    Unreadable {
        kind: String,
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogLine {
    pub level: Level,
    pub text: String,
}

impl LogEntry {
    /// Returns the robot, mission or objective that the entry is about.
    pub fn about(&self) -> Option<Target> {
        let of = |kind, id: &Option<String>| Some(Target { kind, id: id.clone()? });
        match self {
            Self::Command(command) => command_target(command),
            Self::Notice(notice) => of(TargetKind::Robot, &notice.robot_id)
                .or_else(|| of(TargetKind::Mission, &notice.mission_id)),
            Self::Stop(stop) => Some(Target { kind: TargetKind::Robot, id: stop.robot_id.clone() }),
            Self::Approval(approval) => of(TargetKind::Robot, &Some(approval.robot_id.clone())),
            _ => None,
        }
    }

    /// The entry as scripts see it, with the protocol's name for a command.
    pub fn line(&self) -> LogLine {
        self.describe(self.about().map(|target| target.id), Method::name)
    }

    /// The entry in an operator's words, with `name` for what it is about.
    pub fn line_with_name(&self, name: Option<String>) -> LogLine {
        self.describe(name, Method::words)
    }

    fn describe(&self, name: Option<String>, verb: fn(Method) -> &'static str) -> LogLine {
        let (level, text) = match self {
            Self::Command(command) => command_line(
                command,
                Method::named(&command.method).map_or(&command.method, |it| verb(it)),
                name,
            ),
            Self::Notice(notice) => {
                let about = name.map(|name| format!("{name}: ")).unwrap_or_default();
                (notice.level, format!("{about}{}", notice.message))
            }
            Self::Stop(stop) => {
                let (level, what) = match stop.ok {
                    true => (Level::Info, "stop sequence sent"),
                    false => (Level::Alert, "STOP SEQUENCE FAILED"),
                };
                (level, detailed(&format!("{}: {what}", stop.robot_id), &stop.detail))
            }
            Self::Runner(RunnerUpdated {
                state: RunnerState::Ready,
                disk_fault: Some(fault),
                ..
            }) => (Level::Alert, fault.clone()),
            Self::Runner(runner) => {
                let (level, what) = match runner.state {
                    RunnerState::Ready => (Level::Info, "ready"),
                    RunnerState::NotSupervised => (Level::Alert, "NOT SUPERVISED"),
                    RunnerState::Exited => (Level::Warning, "exited"),
                };
                (level, detailed(what, &runner.detail))
            }
            Self::Approval(approval) if approval.state == ApprovalState::Lapsed => {
                (Level::Warning, approval.line())
            }
            Self::Approval(approval) => (Level::Info, approval.line()),
            Self::Policy(policy) => policy_line(policy),
            Self::AgentRefused(message) => (Level::Warning, format!("to the agent: {message}")),
            Self::Unknown { kind } => (Level::Info, format!("event of unknown type `{kind}`")),
            Self::Unreadable { kind, cause } => {
                (Level::Warning, format!("unreadable `{kind}` event: {cause}"))
            }
        };
        LogLine { level, text }
    }
}

impl StopSent {
    /// True if the robot had nothing to stop, so that no message went to it.
    pub fn changed_nothing(&self) -> bool {
        self.ok && self.detail.as_deref() == Some("nothing to cancel or zero")
    }
}

/// True for an alert about a state, such as a failed stop. That state already raises an attention
/// item for as long as it lasts, so the alert must not raise a second.
pub(super) fn duplicates_attention(notice: &Notice) -> bool {
    [
        "the stop sequence for ",
        "the stop is not taking effect",
        "the stop has not been delivered",
        "moving while halted",
        "NOT SUPERVISED: ",
    ]
    .iter()
    .any(|lead| notice.message.starts_with(lead))
}

fn policy_line(PolicyUpdated { file, fault, asking, .. }: &PolicyUpdated) -> (Level, String) {
    let asking = if asking.is_some() { "asking is on" } else { "asking is off" };
    match (fault, file) {
        (Some(fault), _) => (Level::Alert, format!("the old policy stays in force: {fault}")),
        (None, Some(file)) => (Level::Info, format!("{asking}; the policy is read from {file}")),
        (None, None) => (Level::Info, format!("{asking}; there is no policy")),
    }
}

fn detailed(what: &str, detail: &Option<String>) -> String {
    detail.as_ref().map_or_else(|| what.into(), |detail| format!("{what}: {detail}"))
}

/// Returns the command's target, or else the mission or objective that it created.
fn command_target(command: &CommandLogged) -> Option<Target> {
    command.target.clone().or_else(|| {
        let accepted = command.result.as_ref()?;
        let mission = accepted.mission_id.clone().map(|id| (TargetKind::Mission, id));
        let objective = accepted.objective_id.clone().map(|id| (TargetKind::Objective, id));
        mission.or(objective).map(|(kind, id)| Target { kind, id })
    })
}

fn command_line(command: &CommandLogged, verb: &str, name: Option<String>) -> (Level, String) {
    let target = name.map(|name| format!(" {name}")).unwrap_or_default();
    let reason = command.reason.as_deref().map(words::aside).unwrap_or_default();
    let (level, outcome) = match command.answer() {
        Some(Ok(accepted)) if accepted.durable == Some(false) => {
            (Level::Alert, "accepted, NOT SAVED: a restart would forget it".into())
        }
        Some(Ok(accepted)) if let Some(locked) = words::still_locked(&accepted) => {
            (Level::Info, format!("accepted, but {locked}"))
        }
        Some(Ok(accepted)) if accepted.changed => {
            (Level::Info, format!("accepted{}", words::told(&accepted)))
        }
        Some(Ok(_)) => (Level::Info, "accepted, nothing to change".into()),
        Some(Err(refusal)) => (Level::Warning, format!("refused: {refusal}")),
        None => (Level::Warning, "outcome unknown".into()),
    };
    (level, format!("{verb}{target} by {}{reason}: {outcome}", command.signature()))
}
