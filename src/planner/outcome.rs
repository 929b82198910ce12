//! Describes what became of a command, or why it cannot be sent.

use crate::{
    fleet::{LogLine, RunnerView, words},
    link::Delivery,
    protocol::{Level, Method, RefusalCode, rpc::Role},
};

/// Makes the log line for a command's outcome. `label` names the command, such as `halt amr`.
pub fn outcome(label: &str, method: Method, delivery: &Delivery, runner: &str) -> LogLine {
    let (level, text) = match delivery {
        Delivery::Answered(Ok(accepted)) if accepted.durable == Some(false) => (
            Level::Alert,
            format!("accepted by {runner} but NOT SAVED, so a restart would forget it"),
        ),
        Delivery::Answered(Ok(accepted)) if let Some(locked) = words::still_locked(accepted) => {
            (Level::Warning, format!("accepted by {runner}, but {locked}"))
        }
        Delivery::Answered(Ok(accepted)) => {
            let effect = match accepted.robots {
                _ if !accepted.changed => ", with nothing to change".into(),
                Some(robots) => format!(", for {}", words::count(robots, "robot")),
                None => String::new(),
            };
            (Level::Info, format!("accepted by {runner}{effect}{}", words::told(accepted)))
        }
        Delivery::Answered(Err(refusal)) if refusal.code == RefusalCode::Locked => (
            Level::Warning,
            format!("refused by {runner}: {refusal}; only they can take their lock off"),
        ),
        Delivery::Answered(Err(refusal)) => {
            (Level::Warning, format!("refused by {runner}: {refusal}"))
        }
        Delivery::NotSent => (Level::Warning, format!("NOT SENT, as the link to {runner} is down")),
        Delivery::Overflowed => {
            (Level::Alert, format!("NOT SENT, as too many commands to {runner} have no answer yet"))
        }
        Delivery::Unknown if method.is_stop() => {
            (Level::Warning, format!("NOT CONFIRMED by {runner}, so the robot may still be moving"))
        }
        Delivery::Unknown => (
            Level::Warning,
            format!("outcome unknown, as {runner} did not answer; look before trying again"),
        ),
    };
    LogLine { level, text: format!("{label}: {text}") }
}

/// True if a refusal means only that the runner does not have the target, or only follows a log.
/// That is not worth reporting for a stop that was sent to it just in case. Returns `None` if the
/// answer depends on the runner's traits, and they have not arrived yet.
pub fn lacks_target(delivery: &Delivery, runner: &RunnerView) -> Option<bool> {
    match delivery {
        Delivery::Answered(Err(refusal)) if refusal.code == RefusalCode::Unsupported => {
            runner.session.is_some().then(|| runner.follows())
        }
        Delivery::Answered(Err(refusal)) => Some(refusal.code == RefusalCode::NotFound),
        _ => Some(false),
    }
}

/// Says why `method` cannot be sent to a runner that does not allow it.
pub fn why_not_allowed(runner: &RunnerView, method: Method) -> String {
    let name = &runner.name;
    match &runner.session {
        _ if runner.has_exited() => format!("{name} has exited"),
        Some(session) if session.role == Role::Watch => {
            format!("this client may only watch {name}")
        }
        Some(session) if !session.role.allows(method) => {
            format!("this client may only send stops to {name}")
        }
        Some(session) if session.methods.is_empty() => format!("{name} can only be watched"),
        Some(_) => format!("{name} cannot {}", method.verb()),
        None => format!("{name} has not answered yet"),
    }
}
