//! Commands, alerts and whatever else is worth a line in the log.

use crate::protocol::{CommandLogged, Level, Notice, RunnerState, RunnerUpdated, StopSent};

#[derive(Clone, Debug, PartialEq)]
pub enum LogEntry {
    Command(CommandLogged),
    Notice(Notice),
    Stop(StopSent),
    Runner(RunnerUpdated),
    /// The runner refused an agent's call, and told it this.
    AgentRefused(String),
    /// An event that this version has no view of.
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
    pub fn line(&self) -> LogLine {
        let (level, text) = match self {
            Self::Command(command) => command_line(command),
            Self::Notice(notice) => {
                let about = notice.robot_id.as_deref().or(notice.mission_id.as_deref());
                let about = about.map(|id| format!("{id}: ")).unwrap_or_default();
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
            Self::AgentRefused(told) => (Level::Warning, format!("to the agent: {told}")),
            Self::Unknown { kind } => (Level::Info, format!("event of unknown type `{kind}`")),
            Self::Unreadable { kind, cause } => {
                (Level::Warning, format!("unreadable `{kind}` event: {cause}"))
            }
        };
        LogLine { level, text }
    }
}

fn detailed(what: &str, detail: &Option<String>) -> String {
    detail.as_ref().map_or_else(|| what.into(), |detail| format!("{what}: {detail}"))
}

fn command_line(command: &CommandLogged) -> (Level, String) {
    let created = command
        .result
        .as_ref()
        .and_then(|accepted| accepted.mission_id.as_deref().or(accepted.objective_id.as_deref()));
    let target = command.target.as_ref().map(|target| &*target.id).or(created);
    let target = target.map(|id| format!(" {id}")).unwrap_or_default();
    let reason = command.reason.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    let (level, outcome) = match command.answer() {
        Some(Ok(accepted)) if accepted.durable == Some(false) => {
            (Level::Alert, "accepted, NOT SAVED: a restart would forget it".into())
        }
        Some(Ok(accepted)) if accepted.changed => (Level::Info, "accepted".into()),
        Some(Ok(_)) => (Level::Info, "accepted, nothing to change".into()),
        Some(Err(refusal)) => (Level::Warning, format!("refused: {refusal}")),
        None => (Level::Warning, "outcome unknown".into()),
    };
    (level, format!("{}{target} by {}{reason}: {outcome}", command.method, command.by))
}
