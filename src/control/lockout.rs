//! Locks on a halt. A robot that has any is free only when each operator has taken their own off.

use indexmap::IndexMap;

use super::{
    Control,
    ledger::{LedgerWrite, StoredHalt},
};
use crate::protocol::{
    Accepted, Action, Command, Halt, Level, Lockout, OVERRIDE_ALERT, Refusal,
    RefusalCode::{Invalid, Locked},
    SECOND_TRY, limits,
};

const MAX_LOCKS: usize = 32;
/// An answer names at most this many robots that stay locked.
const MAX_LISTED: usize = 100;

/// What a release does about a halt's locks.
#[derive(Clone, Debug, PartialEq)]
pub enum Unlocking {
    /// Takes this operator's lock off. With `frees`, it ends the halt if no other lock is left.
    Own {
        by: String,
        verified: bool,
        claimed_by: Option<String>,
        frees: bool,
    },
    All,
}

impl Unlocking {
    /// Returns the halt that stays in force, if one does.
    pub fn apply(
        &self,
        robot_id: &str,
        halted: Option<&StoredHalt>,
    ) -> Result<Option<StoredHalt>, Refusal> {
        let (Self::Own { by, verified, claimed_by, frees }, Some(halted)) = (self, halted) else {
            return Ok(None);
        };
        let mut kept = halted.clone();
        let is_claimed =
            |lock: &Lockout| claimed_by.iter().any(|name| lock.belongs_to(name, false));
        kept.halt.locks.retain(|lock| !lock.belongs_to(by, *verified) && !is_claimed(lock));
        match kept.halt.lock_holders() {
            Some(holders) if kept == *halted => {
                Err(Locked.because(format!("{robot_id} is locked by {holders}")))
            }
            None if *frees => Ok(None),
            _ => Ok(Some(kept)),
        }
    }
}

/// Adds `locks` to a halt. An operator who locks twice still has one lock.
pub fn with_locks(halt: &Halt, locks: &[Lockout]) -> Halt {
    let mut halt = halt.clone();
    for lock in locks {
        match halt.locks.iter_mut().find(|it| it.by == lock.by && it.verified == lock.verified) {
            Some(held) => held.reason = lock.reason.clone().or(held.reason.take()),
            None => halt.locks.push(lock.clone()),
        }
    }
    halt
}

impl Control {
    pub(super) fn lock_out(&mut self, command: &Command, robot_id: &str) -> Result<bool, Refusal> {
        self.require_robot(robot_id)?;
        let before = self.ledger.halt_of(robot_id).map(|halted| halted.halt.clone());
        let Command { by, verified, reason, .. } = command.clone();
        let halt = Halt { locks: vec![Lockout { by, verified, reason }], ..command.halt() };
        if before.as_ref().is_some_and(|it| with_locks(it, &halt.locks).locks.len() > MAX_LOCKS) {
            return Err(Invalid.because(format!("{robot_id} has {MAX_LOCKS} locks already")));
        }
        let is_new = self.halt(robot_id, halt, &command.command_id);
        Ok(is_new || self.ledger.halt_of(robot_id).map(|halted| &halted.halt) != before.as_ref())
    }

    /// A client that reaches this runner both ways sends one lock under a claimed name and under a
    /// verified one. If the claimed copy came first, the other must not pass for a mere resend.
    pub(super) fn renamed_if_lock_is_unverified(&self, mut command: Command) -> Command {
        if let (Action::LockRobot { robot_id }, Some(claimed_by)) =
            (&command.action, &command.claimed_by)
            && self.commands.contains_key(&command.command_id)
            && command.command_id.len() + SECOND_TRY.len() <= limits::ID_BYTES
            && let Some(StoredHalt { halt, .. }) = self.ledger.halt_of(robot_id)
            && halt.locks.iter().any(|lock| lock.belongs_to(claimed_by, false))
            && !halt.locks.iter().any(|lock| lock.verified && lock.by == command.by)
        {
            command.command_id += SECOND_TRY;
        }
        command
    }

    /// Plans a release, an unlock or an override.
    pub(super) fn plan_release(&self, command: &Command, robot_id: &str) -> LedgerWrite {
        let unlocking = match command.action {
            Action::OverrideLocks { .. } => Unlocking::All,
            _ => Unlocking::Own {
                by: command.by.clone(),
                verified: command.verified,
                claimed_by: command.claimed_by.clone(),
                frees: !matches!(command.action, Action::UnlockRobot { .. }),
            },
        };
        let seen = self.ledger.halt_ids(robot_id);
        LedgerWrite::Release { robot_id: robot_id.into(), seen, unlocking }
    }

    /// Who holds locks on the robot that this command is for.
    pub(super) fn lock_holders(&self, command: &Command) -> Option<String> {
        self.ledger.halt_of(&command.action.target()?.id)?.halt.lock_holders()
    }

    /// Says what a command that has just taken effect did to locks. `before` is who held them.
    pub(super) fn report_locks(
        &mut self,
        command: &Command,
        before: Option<String>,
        accepted: &mut Accepted,
    ) {
        let locked = match (&command.action, before) {
            (Action::OverrideLocks { robot_id }, Some(holders)) => {
                let halt = command.halt();
                let (by, why) = (halt.signature(), halt.reason.as_deref().unwrap_or_default());
                let message =
                    format!("{OVERRIDE_ALERT} by {by}: {why}. It was locked by {holders}");
                return self.notify_of_robot(robot_id, Level::Alert, message);
            }
            (Action::ReleaseRobot { robot_id } | Action::UnlockRobot { robot_id }, _) => {
                Vec::from_iter(self.ledger.halts.get_key_value(robot_id))
            }
            (Action::ReleaseFleet { .. }, _) => Vec::from_iter(&self.ledger.halts),
            _ => return,
        };
        let locked =
            locked.into_iter().filter_map(|(id, it)| Some((id.clone(), it.halt.lock_holders()?)));
        accepted.still_locked = Some(Box::new(IndexMap::from_iter(locked.take(MAX_LISTED))))
            .filter(|it| !it.is_empty());
    }
}
