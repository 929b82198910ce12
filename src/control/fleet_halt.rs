//! Halting the whole fleet, which takes one command and one stored row however large it is.

use indexmap::{IndexMap, IndexSet};

use super::{
    Control,
    ledger::{FLEET, LedgerRow, LedgerWrite, StoredHalt},
    source::{Instruction, RestrictionChange, StopScope},
    stops::describe_stop,
    tokens::CancelCause,
};
use crate::protocol::{Accepted, Halt, Robot, StopState, TargetKind, new_id};

/// How long the reply waits for the stop sequences. It is less than a client's resend interval.
const SEQUENCE_TIMEOUT_MS: u64 = 500;
/// A reply lists up to this many robots, so that a client can count a shared robot only once.
const MAX_LISTED_BY_DEFAULT: usize = 100;

#[derive(Debug)]
pub struct PendingFleetAnswer {
    command_id: String,
    accepted: Accepted,
    pub until_mono_ms: u64,
    /// The robots whose stop sequence has not been sent yet.
    awaited: Vec<String>,
}

fn summary(by_robot: IndexMap<String, bool>, list: bool, changed: bool) -> Accepted {
    let (robots, list) = (Some(by_robot.len()), list || by_robot.len() <= MAX_LISTED_BY_DEFAULT);
    Accepted { robots, by_robot: list.then(|| by_robot.into()), ..Accepted::changed(changed) }
}

impl Control {
    pub(super) fn halt_fleet(&mut self, halt: Halt, command_id: &str, list: bool) -> Accepted {
        let existing = self.ledger.fleet_halt();
        // Another runner with this name may have stored this same command already.
        let is_known =
            existing.is_some_and(|it| it.command_id.starts_with(&format!("{command_id} ")));
        let was_existing = existing.is_some();
        let changes = |id: String| {
            let changed = is_known || !self.is_halted(&id);
            (id, changed)
        };
        let by_robot = IndexMap::from_iter(self.whole_fleet().into_iter().map(changes));
        // The stored id is unique. Otherwise a robot that was released from this halt would stay
        // free if the same command were resent after a restart.
        let halted = StoredHalt { halt, command_id: format!("{command_id} {}", new_id("halt")) };
        let _ = self.apply_and_store(LedgerWrite::Halt { robot_id: FLEET.into(), halted });
        let changed = !was_existing || by_robot.values().any(|changed| *changed);
        summary(by_robot, list, changed)
    }

    pub(super) fn plan_fleet_release(&self, list: bool) -> (Accepted, LedgerWrite) {
        let (mut seen, mut freed) = (self.ledger.halts.clone(), self.halted_robots());
        freed.retain(|id| seen.get(id).is_none_or(|it| it.halt.locks.is_empty()));
        seen.retain(|_, it| it.halt.locks.is_empty());
        let by_robot = freed.into_iter().map(|id| (id, true)).collect();
        (summary(by_robot, list, !seen.is_empty()), LedgerWrite::ReleaseFleet { seen })
    }

    /// A runner that accepts any robot id may have no record yet of a robot that a mission uses.
    fn whole_fleet(&self) -> IndexSet<String> {
        let mut robots = IndexSet::from_iter(self.robots.ids());
        if self.robots.takes_any_id {
            let used = self.missions.values().flat_map(|running| &running.robots);
            robots.extend(used.map(|id| if id.is_empty() { Robot::UNNAMED } else { id }.into()));
            robots.extend(robots.is_empty().then(|| Robot::UNNAMED.into()));
        }
        robots
    }

    /// Applies a halt or release of the fleet, made by this runner or another with its name.
    pub(super) fn adopt_fleet_halt(&mut self, row: LedgerRow) {
        let (before, mut were_halted) = (self.ledger.fleet_halt().cloned(), self.halted_robots());
        self.ledger.put(row);
        let after = self.ledger.fleet_halt().cloned();
        if after == before {
            return;
        }
        self.instruct(Instruction::Restrict(RestrictionChange::Fleet(after.is_some())));
        if let Some(StoredHalt { halt, .. }) = after {
            self.stop_fleet(&halt);
        } else {
            were_halted.retain(|id| !self.is_halted(id));
            self.lift_restrictions(were_halted);
        }
        if self.ledger.fleet_halt().map(|it| &it.halt) != self.state.fleet_halt.as_ref() {
            self.set_state(self.state.clone());
        }
    }

    fn stop_fleet(&mut self, halt: &Halt) {
        // Another runner with this name may have released a robot before this row arrived.
        let robots = Vec::from_iter(self.whole_fleet().into_iter().filter(|id| self.is_halted(id)));
        self.restrict_halted(&robots);
        let released = Vec::from_iter(self.ledger.released_from_fleet().cloned());
        if !released.is_empty() {
            self.lift_restrictions(released);
        }
        self.invalidate_starts(TargetKind::Robot, FLEET);
        let halted = describe_stop("halted", &halt.by, halt.reason.as_deref());
        let reason = format!("the whole fleet was {halted}");
        for mission_id in Vec::from_iter(self.missions.keys().cloned()) {
            let (by, reason) = (halt.by.clone(), Some(reason.clone()));
            self.cancel_mission(&mission_id, CancelCause::FleetHalt, by, reason);
        }
        self.send_sequence(robots.clone(), StopScope::Halt);
        robots.iter().for_each(|robot_id| self.update_robot(robot_id, |_| {}));
    }

    pub(super) fn await_fleet_sequence(&mut self, command_id: &str, accepted: Accepted) {
        let until_mono_ms = self.now.mono_ms + SEQUENCE_TIMEOUT_MS;
        let (command_id, awaited) = (command_id.into(), self.robots.ids());
        let answer = PendingFleetAnswer { command_id, accepted, until_mono_ms, awaited };
        self.fleet_answers.push(answer);
    }

    fn has_sent_stop(&self, robot_id: &str) -> bool {
        let linked = self.robots.get(robot_id).filter(|robot| robot.own_link.is_some());
        let is_undelivered = linked.is_some_and(|robot| {
            matches!(robot.stop_state(), None | Some(StopState::Sending | StopState::Undelivered))
        });
        self.identity.profile.can_stop()
            && !is_undelivered
            && !self.sequences.has_unsent_halt(robot_id)
    }

    pub(super) fn answer_fleet_halts(&mut self) {
        for mut each in std::mem::take(&mut self.fleet_answers) {
            // This runs after every input, so to stay cheap it stops at the first unsent stop.
            while each.awaited.pop_if(|id| self.has_sent_stop(id)).is_some() {}
            if !each.awaited.is_empty() && self.now.mono_ms < each.until_mono_ms {
                self.fleet_answers.push(each);
                continue;
            }
            let unsent = each.awaited.iter().filter(|id| !self.has_sent_stop(id)).count();
            let stops_sent = each.accepted.robots.map(|robots| robots.saturating_sub(unsent));
            self.answer(&each.command_id, Ok(Accepted { stops_sent, ..each.accepted }));
        }
    }
}
