//! Halting and releasing one robot, and finding the halt that forbids a piece of work.

use super::{
    Control,
    ledger::{FLEET, LedgerRow, StoredHalt},
    robot_link::RobotLinkInstruction,
    source::{Instruction, RestrictionChange, StopScope, stopped_call_words},
    stops::describe_stop,
    tokens::CancelCause,
};
use crate::protocol::TargetKind;

impl Control {
    pub(super) fn recover_halts(&mut self) {
        let named = self.ledger.halts.keys().filter(|id| *id != FLEET);
        for robot_id in Vec::from_iter(named.cloned()) {
            self.update_robot(&robot_id, |_| {});
        }
        if self.ledger.fleet_halt().is_some() {
            let released = self.ledger.released_from_fleet().cloned().collect();
            self.instruct(Instruction::Restrict(RestrictionChange::Fleet(true)));
            self.instruct(Instruction::Restrict(RestrictionChange::Released(released)));
        }
        self.restrict_halted(&self.halted_robots());
    }

    pub(super) fn is_halted(&self, robot_id: &str) -> bool {
        robot_id != FLEET && self.ledger.halt_of(robot_id).is_some()
    }

    pub(super) fn halted_robots(&self) -> Vec<String> {
        self.robots.ids().into_iter().filter(|id| self.is_halted(id)).collect()
    }

    /// Describes the halt that forbids work on `robot_id`. Any halt forbids an unknown robot.
    pub(super) fn halt_reason(&self, robot_id: &str) -> Option<String> {
        let describe = |subject: &str, StoredHalt { halt, .. }: &StoredHalt| {
            format!("{subject} was {}", describe_stop("halted", &halt.by, halt.reason.as_deref()))
        };
        if self.robots.has(robot_id)
            || robot_id != FLEET && self.ledger.halts.contains_key(robot_id)
        {
            return Some(describe(robot_id, self.ledger.halt_of(robot_id)?));
        }
        // With no list of robots, an unknown id is a new robot, which the fleet's halt covers.
        if let Some(fleet) = self.ledger.halt_of(robot_id).filter(|_| !self.robots.is_listed()) {
            return Some(describe("the whole fleet", fleet));
        }
        let other = match self.ledger.fleet_halt() {
            Some(_) => self.halted_robots().into_iter().next()?,
            None => self.ledger.halts.keys().next()?.clone(),
        };
        let other = describe(&other, self.ledger.halt_of(&other)?);
        Some(format!("this work cannot be attributed to a robot, and {other}"))
    }

    /// Applies a halt or release of one robot, made by this runner or another with its name.
    pub(super) fn adopt_halt(&mut self, robot_id: String, row: LedgerRow) {
        let before = self.ledger.halt_of(&robot_id).cloned();
        self.ledger.put(row);
        let after = self.ledger.halt_of(&robot_id).cloned();
        let Some(halted) = after.as_ref().filter(|_| after != before) else {
            if after != before {
                self.lift_restrictions(vec![robot_id]);
            }
            return;
        };
        if before.is_some_and(|it| it.command_id == halted.command_id) {
            // It is the same halt, and only its locks have changed.
            return self.update_robot(&robot_id, |_| {});
        }
        self.restrict_halted(std::slice::from_ref(&robot_id));
        let on_robot = self.missions.iter().filter(|(_, running)| {
            running.robots.iter().any(|id| *id == robot_id || !self.robots.has(id))
        });
        for mission_id in Vec::from_iter(on_robot.map(|(id, _)| id.clone())) {
            let (cause, reason) =
                (CancelCause::Halt(robot_id.clone()), self.halt_reason(&robot_id));
            self.cancel_mission(&mission_id, cause, halted.halt.by.clone(), reason);
            // The halt sends this robot its own stop sequence, which a second one would only delay.
            self.stop_mission_motion_except(&mission_id, Some(&robot_id));
        }
        let cause = self.halt_reason(&robot_id).unwrap_or_default();
        self.explain_stop(&robot_id, &stopped_call_words(&cause));
        self.send_sequence(vec![robot_id.clone()], StopScope::Halt);
        self.invalidate_starts(TargetKind::Robot, &robot_id);
        self.update_robot(&robot_id, |_| {});
    }

    pub(super) fn restrict_halted(&mut self, robots: &[String]) {
        if !robots.is_empty() {
            self.instruct(Instruction::Restrict(RestrictionChange::Halted(robots.into())));
        }
    }

    /// Tells the source, the robot link and the consoles that these robots have been released.
    pub(super) fn lift_restrictions(&mut self, robots: Vec<String>) {
        self.instruct(Instruction::Restrict(RestrictionChange::Released(robots.clone())));
        self.watchdog.release(&robots);
        for robot_id in robots {
            // A release is the only way to clear old motion that no stop sequence can reach.
            self.forget_leftovers(&robot_id);
            self.instruct_link(RobotLinkInstruction::Released { robot_id: robot_id.clone() });
            self.update_robot(&robot_id, |_| {});
        }
    }

    pub(super) fn restrict_paused(&mut self) {
        let held = self.missions.iter().filter(|(_, running)| running.operator_pause.is_some());
        let paused = held.flat_map(|(id, running)| {
            running.robots.iter().map(move |robot| (robot.clone(), id.clone()))
        });
        self.instruct(Instruction::Restrict(RestrictionChange::Paused(paused.collect())));
    }
}
