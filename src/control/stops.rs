//! A stop takes effect at once. It is stored and answered afterwards.

use super::{
    Control, PendingWork,
    commands::log_entry,
    ledger::{FLEET, LedgerWrite, StoredHalt},
    objective::ObjectiveChange,
    robot_link::RobotLinkInstruction,
    source::StopScope,
    tokens::CancelCause,
};
use crate::protocol::{
    Accepted, Action, Answer, Block, BlockCode, Command, Halt, Phase, Refusal, RefusalCode, Target,
    TargetKind,
};

/// How long the reply to a stop waits for a stalled disk. The stop itself never waits.
const COMMIT_TIMEOUT_MS: u64 = 2_000;

impl Control {
    pub(super) fn stop(&mut self, command: Command) {
        if self.identity.profile.mirrors {
            return self.delegate(command);
        }
        if let Action::HaltFleet { list } = command.action {
            let accepted = self.halt_fleet(command.halt(), &command.command_id, list);
            return self.stop_accepted(command, accepted);
        }
        let answer = match &command.action {
            Action::Deny { approval_id } => self.deny(&command, approval_id),
            Action::SteerMission { mission_id } => self.steer_mission(&command, mission_id),
            Action::SteerRobot { robot_id } => self.steer_robot(&command, robot_id),
            _ => self.act_on_stop(&command).map(Accepted::changed),
        };
        self.stop_acted(command, answer);
    }

    pub(super) fn stop_acted(&mut self, command: Command, answer: Answer) {
        match answer {
            Ok(accepted) => self.stop_accepted(command, accepted),
            Err(refusal) => self.log_and_answer(&command, Err(refusal)),
        }
    }

    fn stop_accepted(&mut self, command: Command, accepted: Accepted) {
        self.log(log_entry(&command), &Ok(accepted.clone()));
        let fleet = || Target { kind: TargetKind::Robot, id: FLEET.into() };
        self.note_stop(command.action.target().unwrap_or_else(fleet), self.seq);
        // This commit fails unless the log entry and the stop's own writes have reached the disk.
        let (command_id, until_mono_ms) =
            (command.command_id, self.now.mono_ms + COMMIT_TIMEOUT_MS);
        self.commit_then(None, PendingWork::Stop { command_id, accepted, until_mono_ms });
    }

    fn act_on_stop(&mut self, command: &Command) -> Result<bool, Refusal> {
        let (by, reason) = (command.by.clone(), command.reason.clone());
        match &command.action {
            Action::PauseMission { mission_id } => {
                self.require_running(mission_id)?;
                Ok(self.pause_mission(mission_id, command.halt()))
            }
            Action::CancelMission { mission_id } => {
                self.require_running(mission_id)?;
                let changed = self.cancel_mission(mission_id, CancelCause::Cancel, by, reason);
                self.stop_mission_motion(mission_id);
                Ok(changed)
            }
            Action::HaltRobot { robot_id } => {
                self.require_robot(robot_id)?;
                Ok(self.halt(robot_id, command.halt(), &command.command_id))
            }
            Action::LockRobot { robot_id } => self.lock_out(command, robot_id),
            Action::PauseObjective { objective_id } => {
                self.stop_objective(objective_id, ObjectiveChange::Pause)
            }
            Action::CancelObjective { objective_id } => {
                self.stop_objective(objective_id, cancellation(command))
            }
            Action::RequireApproval {} => Ok(self.set_asking(Some(&by))),
            _ => Err(RefusalCode::Invalid.because("that is not a stop")),
        }
    }

    pub(super) fn halt(&mut self, robot_id: &str, halt: Halt, command_id: &str) -> bool {
        let existing = self.ledger.halt_of(robot_id);
        let (changed, known) =
            (existing.is_none(), existing.is_some_and(|halted| halted.command_id == command_id));
        let halted = StoredHalt { halt, command_id: command_id.into() };
        let _ = self.apply_and_store(LedgerWrite::Halt { robot_id: robot_id.into(), halted });
        // This same command may have been stored by another runner with this name, or by an earlier
        // run that died before it could send the stop sequence.
        if known {
            self.send_sequence(vec![robot_id.into()], StopScope::Halt);
        }
        changed || known
    }

    pub(super) fn stop_objective(
        &mut self,
        id: &str,
        change: ObjectiveChange,
    ) -> Result<bool, Refusal> {
        let status = |control: &Self| {
            control.objective(id).map(|entry| (entry.record.phase, entry.is_cancelled()))
        };
        let before = status(self)?;
        self.invalidate_starts(TargetKind::Objective, id);
        self.apply_and_store(LedgerWrite::Change { objective_id: id.into(), change })?;
        Ok(status(self) != Ok(before))
    }

    /// Refuses later start commands on this target unless their sender has seen the next event.
    pub(super) fn invalidate_starts(&mut self, kind: TargetKind, id: &str) {
        self.note_stop(Target { kind, id: id.into() }, self.seq + 1);
    }

    fn note_stop(&mut self, target: Target, seq: u64) {
        if target.kind == TargetKind::Robot {
            self.any_halted_at = seq;
            if target.id == FLEET {
                self.fleet_halted_at = seq;
            }
        }
        self.stopped_at.insert(target, seq);
        self.approvals.are_in_doubt = true;
    }

    /// Returns the id of one of these targets or robots that was stopped after the event `seq`.
    pub(super) fn stopped_since(
        &self,
        seq: u64,
        targets: impl IntoIterator<Item = Target>,
        robots: &[String],
    ) -> Option<String> {
        let robots = robots.iter().map(|id| Target { kind: TargetKind::Robot, id: id.clone() });
        let is_newer = |target: &Target| self.stopped_at.peek(target).is_some_and(|&at| at > seq);
        targets.into_iter().chain(robots).find(is_newer).map(|target| target.id)
    }

    pub(super) fn stop_committed(&mut self, command_id: &str, accepted: Accepted, durable: bool) {
        let accepted = Accepted { durable: (!durable).then_some(false), ..accepted };
        match accepted.robots {
            Some(_) => self.await_fleet_sequence(command_id, accepted),
            None => self.answer(command_id, Ok(accepted)),
        }
    }

    pub(super) fn answer_slow_stops(&mut self) {
        let now = self.now.mono_ms;
        let slow = |_: &u64, waiting: &mut PendingWork| matches!(waiting, PendingWork::Stop { until_mono_ms, .. } if *until_mono_ms <= now);
        for (_, waiting) in self.pending.extract_if(.., slow).collect::<Vec<_>>() {
            if let PendingWork::Stop { command_id, accepted, .. } = waiting {
                self.stop_committed(&command_id, accepted, false);
            }
        }
    }

    fn cancel_all(&mut self, reason: &str) {
        for mission_id in self.missions.keys().cloned().collect::<Vec<_>>() {
            self.cancel_as_reins(&mission_id, CancelCause::ShutDown, reason);
        }
    }

    pub(super) fn source_failed(&mut self, robots: Vec<String>, cause: &str) {
        self.cancel_all(cause);
        self.send_sequence(robots, StopScope::Shutdown);
    }

    pub(super) fn shut_down(&mut self) {
        if std::mem::replace(&mut self.shutting_down, true) {
            return;
        }
        if self.identity.profile.shows_goals {
            // Other clients sent these goals, so they are not cancelled.
            self.lose_all_missions("the runner stopped watching it");
        }
        self.cancel_all("the runner is shutting down");
        if !self.identity.profile.mirrors {
            self.send_sequence(self.robots.ids(), StopScope::Shutdown);
        }
        self.is_link_busy = self.identity.profile.has_link;
        self.instruct_link(RobotLinkInstruction::ShutDown);
        let active = self.own_objectives().filter(|entry| entry.record.phase == Phase::Active);
        let with_missions = active.filter(|entry| entry.work.is_some());
        for objective_id in with_missions.map(|entry| entry.record.id.clone()).collect::<Vec<_>>() {
            let _ = self.stop_objective(&objective_id, ObjectiveChange::Pause);
        }
    }
}

pub(super) fn cancellation(command: &Command) -> ObjectiveChange {
    let message = describe_stop("cancelled", &command.by, command.reason.as_deref());
    ObjectiveChange::Block(Block { code: BlockCode::External, message })
}

/// Returns words such as "halted by operator@field-2: human in aisle".
pub fn describe_stop(verb: &str, by: &str, reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("{verb} by {by}: {reason}"),
        None => format!("{verb} by {by}"),
    }
}
