//! The path of every command: check the role, detect a resend, journal the outcome, and reply.

use super::{Caller, Control, ControlEffect};
use crate::protocol::{
    Accepted, Access, Action, Answer, Body, Command, CommandLogged, Method, Params, RefusalCode,
    Role, Target, TargetKind, new_id,
};

/// A client resends a stop once a second, so several callers can be waiting for one answer.
const MAX_CALLERS: usize = 16;

#[derive(Debug)]
pub enum RememberedCommand {
    Waiting(Vec<Caller>),
    Answered(Answer),
}

pub fn log_entry(command: &Command) -> CommandLogged {
    CommandLogged {
        command_id: command.command_id.clone(),
        method: command.action.method().name().into(),
        target: command.action.target(),
        by: command.by.clone(),
        verified: command.verified,
        reason: command.reason.clone(),
        ..CommandLogged::default()
    }
}

impl Control {
    pub(super) fn receive(
        &mut self,
        caller: Caller,
        access: &Access,
        method: Method,
        params: Params,
    ) {
        let operator = access.operator.as_deref();
        let command = match (access.role, operator) {
            (role, _) if role.allows(method) => params.command(method, operator),
            (Role::Watch, None) => {
                Err(RefusalCode::Forbidden
                    .because("this token can only watch: use the control token"))
            }
            (role, name) => {
                let (name, role) = (name.unwrap_or("this client"), role.name());
                let can_unlock =
                    method == Method::ReleaseRobot && access.role.allows(Method::UnlockRobot);
                let advice = if can_unlock { "; `unlock` takes off their own lock" } else { "" };
                Err(RefusalCode::Forbidden.because(format!("{name} may only {role}{advice}")))
            }
        };
        let command = match command {
            Ok(command) => self.renamed_if_lock_is_unverified(command),
            // The id is not remembered, or a watcher could use up the id of someone else's stop.
            Err(refusal) => {
                let answer = Err(refusal);
                self.log(params.log_entry(method, operator), &answer);
                return self.effects.push(ControlEffect::Reply { caller, answer });
            }
        };
        match self.commands.get_mut(&command.command_id) {
            Some(RememberedCommand::Answered(answer)) => {
                self.effects.push(ControlEffect::Reply { caller, answer: answer.clone() });
            }
            Some(RememberedCommand::Waiting(callers)) => {
                if callers.len() == MAX_CALLERS {
                    callers.remove(0);
                }
                callers.push(caller);
            }
            None => {
                self.commands
                    .insert(command.command_id.clone(), RememberedCommand::Waiting(vec![caller]));
                self.execute(command);
            }
        }
    }

    pub(super) fn own_command(&mut self, by: String, reason: Option<String>, action: Action) {
        self.execute(Command::new(new_id("cmd"), by, reason, action));
    }

    fn execute(&mut self, command: Command) {
        let method = command.action.method();
        if !self.identity.profile.methods.contains(&method) {
            let message = format!("this runner does not carry out {}", method.name());
            self.log_and_answer(&command, Err(RefusalCode::Unsupported.because(message)));
        } else if method.is_stop() {
            self.stop(command);
        } else {
            self.begin_start(command);
        }
    }

    pub(super) fn log_and_answer(&mut self, command: &Command, answer: Answer) {
        self.log(log_entry(command), &answer);
        self.answer(&command.command_id, answer);
    }

    pub(super) fn log(&mut self, mut logged: CommandLogged, answer: &Answer) {
        match answer {
            Ok(accepted) => {
                let target = |kind, id: &Option<String>| id.clone().map(|id| Target { kind, id });
                let mission = target(TargetKind::Mission, &accepted.mission_id);
                let objective = target(TargetKind::Objective, &accepted.objective_id);
                logged.target = logged.target.or(mission).or(objective);
                logged.result = Some(Accepted { by_robot: None, ..accepted.clone() });
            }
            Err(refusal) => {
                (logged.refused, logged.message) =
                    (Some(refusal.code), Some(refusal.message.clone()))
            }
        }
        let CommandLogged { command_id, method, target, by, refused, .. } = &logged;
        tracing::info!(?command_id, ?method, ?target, ?by, ?refused, "command");
        self.emit(Body::CommandLogged(logged));
    }

    pub(super) fn answer(&mut self, command_id: &str, answer: Answer) {
        // Only the newest answer keeps its list of robots, because such lists can be very long.
        if answer.as_ref().is_ok_and(|accepted| accepted.by_robot.is_some())
            && let Some(earlier) = self.last_listing.replace(command_id.into())
            && let Some(RememberedCommand::Answered(Ok(accepted))) =
                self.commands.peek_mut(&earlier)
        {
            accepted.by_robot = None;
        }
        let Some(state) = self.commands.get_mut(command_id) else { return };
        if let RememberedCommand::Waiting(callers) =
            std::mem::replace(state, RememberedCommand::Answered(answer.clone()))
        {
            let reply = |caller| ControlEffect::Reply { caller, answer: answer.clone() };
            self.effects.extend(callers.into_iter().map(reply));
        }
    }
}
