//! A start command is checked, stored, checked again, and only then carried out.

use super::{
    CommitResult, Control, MAX_PENDING, MAX_REMEMBERED, PendingWork,
    ledger::{LedgerWrite, ObjectiveMission, StoredObjective},
    objective::ObjectiveChange,
    source::mission_started,
};
use crate::{
    draft::{self, FindingKind, Severity},
    protocol::{
        Accepted, Action, Command, Mission, MissionStarted, Objective, Phase, Refusal,
        RefusalCode::{Expired, Finished, Halted, Invalid, NotFound, Stale, Storage, Unsupported},
        Target, TargetKind, new_id,
    },
};

const MAX_MISSIONS: usize = 10_000;

impl Control {
    pub(super) fn begin_start(&mut self, command: Command) {
        let checked = self.check_still_allowed(&command).and_then(|()| self.plan_start(&command));
        let (accepted, write) = match checked {
            Ok(planned) => planned,
            Err(refusal) => return self.log_and_answer(&command, Err(refusal)),
        };
        let ticket = self.commit(write, Some(&command));
        self.pending.insert(ticket, PendingWork::Start { command: Box::new(command), accepted });
    }

    pub(super) fn expiry_mono_ms(&self, command: &Command) -> Option<u64> {
        let guard = command.guard.as_ref()?;
        Some(guard.expires_at_uptime_ms.saturating_add(self.identity.started_mono_ms))
    }

    pub(super) fn start_committed(
        &mut self,
        command: Command,
        mut accepted: Accepted,
        outcome: CommitResult,
    ) {
        let holders = self.lock_holders(&command);
        let allowed =
            outcome.and_then(|rows| self.adopt_start(rows, self.check_still_allowed(&command)));
        if let Err(refusal) = allowed {
            return self.log_and_answer(&command, Err(refusal));
        }
        if self.identity.profile.mirrors {
            return self.delegate(command);
        }
        let expiry = self.expiry_mono_ms(&command);
        match (&command.action, accepted.mission_id.clone()) {
            (Action::ResumeMission { mission_id }, _) => {
                accepted.changed = self.resume_mission(mission_id, &command.by, expiry);
            }
            (Action::StepMission { mission_id }, _) => {
                self.begin_single_step(mission_id, &command.by, expiry)
            }
            (Action::Approve { approval_id, rest_of_mission, inputs }, _) => {
                self.approve(&command, approval_id, *rest_of_mission, inputs.as_ref())
            }
            (Action::Acknowledge { key }, _) => self.acknowledge(&command, key),
            (Action::LeaveNote {}, _) => {
                let answer = self.leave_note(&command).map(|()| accepted);
                return self.log_and_answer(&command, answer);
            }
            (Action::WaiveApproval {}, _) => accepted.changed = self.set_asking(None),
            (Action::RunMission { mission, rerun_of }, Some(mission_id)) => {
                let started = mission_started(mission_id, mission.clone(), &command.by);
                self.run(MissionStarted { rerun_of: rerun_of.clone(), ..started }, expiry);
            }
            _ => {}
        }
        self.report_locks(&command, holders, &mut accepted);
        self.log_and_answer(&command, Ok(accepted));
    }

    /// Checks what can change while the command is being stored: its expiry, and newer stops.
    fn check_still_allowed(&self, command: &Command) -> Result<(), Refusal> {
        let (targets, robots) = self.targets_and_robots(&command.action)?;
        if let Some(guard) = &command.guard {
            if guard.seen.stream != self.identity.stream {
                return Err(Stale.because("the runner has restarted since you looked: look again"));
            }
            if self.now.mono_ms - self.identity.started_mono_ms > guard.expires_at_uptime_ms {
                return Err(
                    Expired.because("it arrived too late to be safe: look again and resend")
                );
            }
            let halted_at = match command.action {
                Action::ReleaseFleet { .. } => self.any_halted_at,
                Action::ReleaseRobot { .. }
                | Action::UnlockRobot { .. }
                | Action::OverrideLocks { .. } => self.fleet_halted_at,
                _ if robots.is_empty() => 0,
                _ => self.fleet_halted_at,
            };
            if guard.seen.seq < halted_at {
                return Err(Stale.because("someone halted robots after you looked: look again"));
            }
            if let Some(id) = self.stopped_since(guard.seen.seq, targets, &robots) {
                return Err(
                    Stale.because(format!("someone stopped {id} after you looked: look again"))
                );
            }
        }
        if let Some(cause) = robots.iter().find_map(|robot_id| self.halt_reason(robot_id)) {
            return Err(Halted.because(format!("{cause}; release it first")));
        }
        match self.unavailable_reason() {
            Some(cause) if !robots.is_empty() => Err(Unsupported.because(cause)),
            _ => Ok(()),
        }
    }

    /// Returns the targets whose stop would make this command stale, and the robots it would move.
    fn targets_and_robots(&self, action: &Action) -> Result<(Vec<Target>, Vec<String>), Refusal> {
        let mut targets: Vec<Target> = action.target().into_iter().collect();
        let mut also = |kind, id: Option<&String>| {
            targets.extend(id.map(|id| Target { kind, id: id.clone() }))
        };
        let robots = match action {
            Action::Approve { approval_id, .. } => {
                let (work, robots) = self.approval_targets(approval_id)?;
                work.iter().for_each(|work| also(work.kind, Some(&work.id)));
                robots
            }
            Action::ResumeMission { mission_id } | Action::StepMission { mission_id } => {
                if self.ended_missions.contains_key(mission_id) {
                    return Err(
                        Finished.because(format!("{mission_id} has ended: rerun it instead"))
                    );
                }
                let running = self.require_running(mission_id)?;
                if running.token.cancelled {
                    return Err(Finished
                        .because(format!("{mission_id} has been cancelled: rerun it instead")));
                }
                if matches!(action, Action::StepMission { .. }) && !running.is_held() {
                    return Err(Invalid.because(format!(
                        "{mission_id} is not paused between steps: pause it, and wait for that"
                    )));
                }
                also(TargetKind::Objective, running.objective_id.as_ref());
                running.robots.iter().cloned().collect()
            }
            Action::RunMission { mission, rerun_of } => {
                also(TargetKind::Mission, rerun_of.as_ref());
                self.robots.planned(mission)
            }
            Action::ResumeObjective { objective_id, .. } if self.identity.profile.mirrors => {
                self.mirrored_revision(objective_id).map(|_| Vec::new())?
            }
            Action::ResumeObjective { objective_id, .. } => {
                let work = self.objective(objective_id)?.work.as_ref();
                work.map(|work| self.robots.planned(&work.mission)).unwrap_or_default()
            }
            Action::CreateObjective { mission: Some(mission), .. } => self.robots.planned(mission),
            Action::CreateObjective { mission: None, .. } => {
                also(TargetKind::Objective, self.ledger.budget().map(|budget| &budget.record.id));
                Vec::new()
            }
            _ => Vec::new(),
        };
        Ok((targets, robots))
    }

    fn plan_start(&self, command: &Command) -> Result<(Accepted, Option<LedgerWrite>), Refusal> {
        if self.pending.len() >= MAX_PENDING {
            return Err(Storage.because("the runner's disk is not answering"));
        }
        let mut accepted = Accepted::changed(true);
        let write = match &command.action {
            Action::RunMission { mission, rerun_of } => {
                self.check_mission(mission)?;
                rerun_of.as_deref().map_or(Ok(()), |original| self.require_ended(original))?;
                accepted.mission_id = Some(new_id("mn"));
                None
            }
            Action::Approve { approval_id, rest_of_mission, inputs } => {
                self.check_answer(approval_id, *rest_of_mission, inputs.as_ref())?;
                None
            }
            Action::ReleaseRobot { robot_id }
            | Action::UnlockRobot { robot_id }
            | Action::OverrideLocks { robot_id } => {
                self.require_robot(robot_id)?;
                accepted.changed = match command.action {
                    Action::UnlockRobot { .. } => self.lock_holders(command).is_some(),
                    _ => self.is_halted(robot_id),
                };
                Some(self.plan_release(command, robot_id))
            }
            Action::ReleaseFleet { list } => {
                let write;
                (accepted, write) = self.plan_fleet_release(*list);
                Some(write)
            }
            Action::ResumeObjective { objective_id, max_rounds }
                if !self.identity.profile.mirrors =>
            {
                let record = &self.objective(objective_id)?.record;
                accepted.changed = record.phase != Phase::Active
                    || max_rounds.is_some_and(|budget| budget != record.max_rounds);
                let (expected_revision, max_rounds) = (record.revision, *max_rounds);
                let change = ObjectiveChange::Resume { expected_revision, max_rounds };
                Some(LedgerWrite::Change { objective_id: objective_id.clone(), change })
            }
            Action::CreateObjective { objective, max_rounds, mission, until } => {
                let work =
                    self.plan_objective_mission(command, mission.as_ref(), until.as_deref())?;
                let entry = self.new_objective(objective, *max_rounds, work);
                accepted.objective_id = Some(entry.record.id.clone());
                Some(LedgerWrite::Create { entry, unless_budgeted: false })
            }
            _ => None,
        };
        if let Some(write) = &write {
            self.ledger.plan(write, self.now.wall_ms)?;
        }
        Ok((accepted, write))
    }

    fn plan_objective_mission(
        &self,
        command: &Command,
        mission: Option<&Mission>,
        until: Option<&str>,
    ) -> Result<Option<ObjectiveMission>, Refusal> {
        let mission = match (mission, until) {
            (Some(mission), _) => mission,
            (None, Some(_)) => {
                return Err(Invalid.because("`until` needs a `mission` to read from"));
            }
            (None, None) if self.identity.profile.has_agent => return Ok(None),
            (None, None) => {
                return Err(
                    Unsupported.because("no agent is attached here: give the objective a mission")
                );
            }
        };
        self.check_mission(mission)?;
        if let Some(until) = until {
            check_until(until, mission)?;
        }
        Ok(Some(ObjectiveMission {
            runner: self.identity.name.clone(),
            by: command.by.clone(),
            mission: mission.clone(),
            until: until.map(String::from),
        }))
    }

    pub(super) fn new_objective(
        &self,
        text: &str,
        max_rounds: u64,
        work: Option<ObjectiveMission>,
    ) -> Box<StoredObjective> {
        let id = new_id("ob");
        let record = Objective {
            topic_id: if work.is_some() { id.replacen("ob", "top", 1) } else { "agent".into() },
            tenant_id: self.identity.family.clone(),
            id,
            revision: 1,
            objective: text.into(),
            phase: Phase::Active,
            blocked_reason: None,
            max_rounds,
            rounds_started: 0,
            last_turn: None,
            last_run_id: None,
            updated_at: self.now.wall_ms,
        };
        Box::new(StoredObjective { record, work, replaced_by: None })
    }

    pub(super) fn lint(&self, mission: &Mission) -> Vec<draft::Finding> {
        let robots = self.robots.is_listed().then(|| self.robots.ids());
        let context = draft::LintContext {
            capabilities: self.capabilities.as_deref(),
            robots: robots.as_deref(),
            agenticros: self.identity.profile.agenticros,
            recorded: None,
            policy: Some(&self.enforced.policy),
            default_robot: &self.robots.default_id(),
        };
        let mut findings = draft::lint(mission.json().text(), &context);
        // Only a client that has seen an earlier run can know which outputs a step gives.
        findings.retain(|finding| {
            finding.severity == Severity::Error && finding.kind != FindingKind::Output
        });
        findings
    }

    fn check_mission(&self, mission: &Mission) -> Result<(), Refusal> {
        if let Some(cause) = self.cannot_run {
            return Err(Unsupported.because(cause));
        }
        if self.missions.len() >= MAX_MISSIONS {
            return Err(
                Invalid.because(format!("{MAX_MISSIONS} missions are running: cancel some"))
            );
        }
        match self.lint(mission).into_iter().next() {
            Some(draft::Finding { step_index: Some(index), message, .. }) => {
                Err(Invalid.because(format!("step {}: {message}", index + 1)))
            }
            Some(finding) => Err(Invalid.because(finding.message)),
            None => Ok(()),
        }
    }

    fn require_ended(&self, mission_id: &str) -> Result<(), Refusal> {
        if self.missions.contains_key(mission_id) {
            Err(Invalid
                .because(format!("{mission_id} has not ended: cancel it, or wait, before a rerun")))
        } else if self.ended_missions.contains_key(mission_id)
            || self.ended_missions.len() == MAX_REMEMBERED
        {
            Ok(())
        } else {
            Err(NotFound.because(format!("this runner has not run {mission_id}")))
        }
    }
}

fn check_until(until: &str, mission: &Mission) -> Result<(), Refusal> {
    let references = draft::template::references(&until.into());
    let whole = until.trim().starts_with("{{") && until.trim().ends_with("}}");
    match references.as_slice() {
        [only] if whole && mission.steps().iter().any(|step| step.id == only.step) => Ok(()),
        [only] if whole => Err(Invalid
            .because(format!("`until` names `{}`, which is no step of the mission", only.step))),
        _ => Err(Invalid.because("`until` must be one template, such as {{look.outputs.found}}")),
    }
}
