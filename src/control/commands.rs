//! What every command goes through: the role, repeats, the journal and the reply.

use super::{Caller, Control, ControlEffect};
use crate::protocol::{
    Accepted, Action, Answer, Body, Command, CommandLogged, Json, Method, Params, RefusalCode,
    Target, TargetKind, new_id, rpc::Role,
};

/// A stop is resent once a second, so a few callers can wait on one commit, but not many.
const MAX_CALLERS: usize = 16;

#[derive(Debug)]
pub enum Memory {
    Waiting(Vec<Caller>),
    Answered(Answer),
}

pub fn trace(command: &Command) -> CommandLogged {
    CommandLogged {
        command_id: command.command_id.clone(),
        method: command.action.method().name().into(),
        target: command.action.target(),
        by: command.by.clone(),
        reason: command.reason.clone(),
        ..CommandLogged::default()
    }
}

impl Control {
    pub(super) fn receive(
        &mut self,
        caller: Caller,
        role: Role,
        method: Method,
        params: Option<&Json>,
    ) {
        let params = Params::new(params);
        let command =
            match role {
                Role::Watch => Err(RefusalCode::Forbidden
                    .because("this token can only watch: use the control token")),
                Role::Control => params.command(method),
            };
        let command = match command {
            Ok(command) => command,
            // Not remembered, or a watcher could spend the id of someone else's stop.
            Err(refusal) => {
                let answer = Err(refusal);
                self.log(params.log_entry(method), &answer);
                return self.effects.push(ControlEffect::Reply { caller, answer });
            }
        };
        match self.commands.get_mut(&command.command_id) {
            Some(Memory::Answered(answer)) => {
                self.effects.push(ControlEffect::Reply { caller, answer: answer.clone() });
            }
            Some(Memory::Waiting(callers)) => {
                if callers.len() == MAX_CALLERS {
                    callers.remove(0);
                }
                callers.push(caller);
            }
            None => {
                self.commands.insert(command.command_id.clone(), Memory::Waiting(vec![caller]));
                self.carry_out(command);
            }
        }
    }

    pub(super) fn own_command(&mut self, by: String, action: Action) {
        self.carry_out(Command {
            command_id: new_id("cmd"),
            by,
            reason: None,
            action,
            guard: None,
        });
    }

    fn carry_out(&mut self, command: Command) {
        let method = command.action.method();
        if !self.identity.profile.methods.contains(&method) {
            let message = format!("this runner does not carry out {}", method.name());
            self.conclude(&command, Err(RefusalCode::Unsupported.because(message)));
        } else if method.is_stop() {
            self.stop(command);
        } else {
            self.begin_start(command);
        }
    }

    pub(super) fn conclude(&mut self, command: &Command, answer: Answer) {
        self.log(trace(command), &answer);
        self.answer(&command.command_id, answer);
    }

    pub(super) fn log(&mut self, mut logged: CommandLogged, answer: &Answer) {
        match answer {
            Ok(accepted) => {
                let mission =
                    accepted.mission_id.clone().map(|id| Target { kind: TargetKind::Mission, id });
                let objective = accepted
                    .objective_id
                    .clone()
                    .map(|id| Target { kind: TargetKind::Objective, id });
                logged.target = logged.target.or(mission).or(objective);
                logged.result = Some(Accepted { by_robot: None, ..accepted.clone() });
            }
            Err(refusal) => {
                (logged.refused, logged.message) =
                    (Some(refusal.code), Some(refusal.message.clone()))
            }
        }
        self.emit(Body::CommandLogged(logged));
    }

    pub(super) fn answer(&mut self, command_id: &str, answer: Answer) {
        // A list of robots is too long to remember for every command.
        if answer.as_ref().is_ok_and(|accepted| accepted.by_robot.is_some())
            && let Some(earlier) = self.last_listing.replace(command_id.into())
            && let Some(Memory::Answered(Ok(accepted))) = self.commands.peek_mut(&earlier)
        {
            accepted.by_robot = None;
        }
        let Some(memory) = self.commands.get_mut(command_id) else { return };
        if let Memory::Waiting(callers) =
            std::mem::replace(memory, Memory::Answered(answer.clone()))
        {
            let replies = callers
                .into_iter()
                .map(|caller| ControlEffect::Reply { caller, answer: answer.clone() });
            self.effects.extend(replies);
        }
    }
}
