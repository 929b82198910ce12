//! Tracks running missions from start to end.

use std::collections::BTreeSet;

use super::{
    Control,
    admission::RequestId,
    objective::RoundOutcome,
    robot_link::{AdmittedStep, RobotLinkInstruction},
    source::{Instruction, StopScope},
    stops::describe_stop,
    tokens::CancelCause,
};
use crate::{
    draft::{FindingKind, Outputs, template},
    policy::ToolKind,
    protocol::{
        AttemptFailed, Body, ControlToken, Halt, Level, Mission, MissionFinished, MissionLost,
        MissionStarted, MissionStatus, Notice, Refusal, RefusalCode, StepStarted, StepStatus,
        Transcript, TranscriptEntry, json::shorten_text, limits, new_id,
    },
};

const MAX_WARNINGS: usize = 20;

#[derive(Debug)]
pub struct RunningMission {
    pub mission: Mission,
    pub began_mono_ms: u64,
    /// The agent's call that started the mission.
    pub call_id: Option<String>,
    /// The agent has stopped waiting for that call.
    pub is_abandoned: bool,
    /// An operator has allowed the rest of the mission, so its steps wait for no approval.
    pub is_approved: bool,
    /// The pause to put back once the next attempt has been admitted.
    pub single_step: Option<Halt>,
    /// The present pause is the one that was put back after a single step.
    pub has_stepped: bool,
    pub token: ControlToken,
    /// Who paused the mission and why, for as long as an operator has it paused.
    pub operator_pause: Option<Halt>,
    /// The robots that the plan names, and any others that a step turned out to address.
    pub robots: BTreeSet<String>,
    /// The robots that a step has been dispatched to.
    pub moved: BTreeSet<String>,
    pub last_robot: String,
    pub objective_id: Option<String>,
    /// An agent started the mission, and not an operator or an operator's objective.
    pub by_agent: bool,
    pub abort_any: bool,
    /// The source's report that the pause has taken effect. The next admitted step clears it.
    pub hold: Option<TranscriptEntry>,
    pub hold_shown: bool,
    /// After a run or resume command, the next attempt must be admitted by this time or not at all.
    pub start_by_mono_ms: Option<u64>,
    /// When the step that last failed may be tried again.
    pub retry_at_mono_ms: u64,
    pub was_resumed: bool,
    pub outputs: Outputs,
}

impl RunningMission {
    /// Whether a pause has taken effect.
    pub fn is_held(&self) -> bool {
        self.token.paused && self.hold.is_some()
    }
}

impl Control {
    pub(super) fn require_running(&self, mission_id: &str) -> Result<&RunningMission, Refusal> {
        self.missions.get(mission_id).ok_or_else(|| match self.ended_missions.peek(mission_id) {
            Some(()) => RefusalCode::Finished.because(format!(
                "{mission_id} has already ended; halt its robot if that may be moving"
            )),
            None => {
                RefusalCode::NotFound.because(format!("this runner has no mission {mission_id}"))
            }
        })
    }

    pub(super) fn run(&mut self, started: MissionStarted, expiry: Option<u64>) {
        let (mission_id, mission) = (started.mission_id.clone(), started.mission.clone());
        self.track(started, false);
        self.missions.entry(mission_id.clone()).and_modify(|it| it.start_by_mono_ms = expiry);
        self.instruct(Instruction::Run { mission_id, mission });
    }

    pub(super) fn agent_mission(&mut self, mut started: MissionStarted, call_id: Option<String>) {
        let call = call_id.as_ref().and_then(|id| self.calls.get(id));
        let is_abandoned = call.is_some_and(|call| call.is_abandoned);
        if let Some(round) = call.and_then(|call| call.round.clone()) {
            (started.objective_id, started.round) = (Some(round.objective_id), Some(round.number));
        }
        let (mission_id, findings) = (started.mission_id.clone(), self.lint(&started.mission));
        // A stop may have come after the agent's call was admitted but before its mission appeared.
        let objective = started.objective_id.as_ref().and_then(|id| self.ledger.objectives.get(id));
        let cancelled = objective.is_some_and(|entry| entry.is_cancelled());
        self.track(started, true);
        self.missions.entry(mission_id.clone()).and_modify(|it| it.call_id = call_id);
        if is_abandoned {
            self.mission_abandoned(&mission_id);
        }
        if cancelled || self.shutting_down {
            let reason = self.unavailable_reason().unwrap_or("its objective was cancelled");
            self.cancel_as_reins(&mission_id, CancelCause::ShutDown, reason);
        }
        let of_templates = findings.into_iter().filter(|it| it.kind == FindingKind::Template);
        for finding in of_templates.take(MAX_WARNINGS) {
            self.warn_of_step(&mission_id, finding.step_index, finding.message);
        }
    }

    /// Tracks a goal that another client gave the robot. It runs without admission.
    pub(super) fn track_observed(&mut self, started: MissionStarted, robot_id: String) {
        let mission_id = started.mission_id.clone();
        self.track(started, false);
        self.missions.entry(mission_id).and_modify(|running| _ = running.moved.insert(robot_id));
    }

    fn track(&mut self, mut started: MissionStarted, by_agent: bool) {
        let running = RunningMission {
            robots: self.robots.planned(&started.mission).into_iter().collect(),
            mission: started.mission.clone(),
            began_mono_ms: self.now.mono_ms,
            call_id: None,
            is_abandoned: false,
            is_approved: false,
            single_step: None,
            has_stepped: false,
            token: ControlToken::default(),
            operator_pause: None,
            moved: BTreeSet::new(),
            last_robot: String::new(),
            objective_id: started.objective_id.clone(),
            by_agent,
            abort_any: false,
            hold: None,
            hold_shown: false,
            start_by_mono_ms: None,
            retry_at_mono_ms: 0,
            was_resumed: false,
            outputs: Outputs::new(),
        };
        self.missions.insert(started.mission_id.clone(), running);
        started.mission = started.mission.within_limits();
        self.emit(Body::MissionStarted(started));
    }

    pub(super) fn step_admitted(&mut self, mut step: StepStarted, tool_kind: ToolKind) {
        let mission_id = step.mission_id.clone();
        let Some(running) = self.missions.get_mut(&mission_id) else { return };
        running.robots.insert(step.robot_id.to_string());
        running.moved.insert(step.robot_id.to_string());
        (running.last_robot, running.hold) = (step.robot_id.to_string(), None);
        let planned = running.mission.steps().get(step.step_index);
        let should_warn = self.identity.profile.agenticros && step.attempt <= 1;
        let unresolved = planned
            .and_then(|planned| planned.inputs.as_ref())
            .filter(|inputs| should_warn && inputs.text().contains("{{"))
            .and_then(|inputs| template::resolve(&inputs.value(), &running.outputs).err());
        let capability = planned.map(|it| &*it.capability);
        let mut listed = self.capabilities.iter().flatten();
        let must_finish = !listed.any(|it| Some(&*it.id) == capability && it.interruptible);

        if tool_kind != ToolKind::Stops {
            let admitted = AdmittedStep { mission_id: mission_id.clone(), must_finish };
            self.work_started(&step.robot_id, Some(admitted));
        }
        let step_index = Some(step.step_index);
        step.truncated |= step.inputs.shorten();
        self.emit(Body::StepStarted(step));
        if let Some(unresolved) = unresolved {
            let message = format!(
                "{unresolved}; AgenticROS ran the step without that value, which can mean 0"
            );
            self.warn_of_step(&mission_id, step_index, message);
        }
    }

    pub(super) fn warn_of_step(&mut self, id: &str, step_index: Option<usize>, mut text: String) {
        shorten_text(&mut text, limits::REASON_BYTES);
        let (mission_id, notice) = (Some(id.into()), Notice::new(Level::Warning, text));
        self.emit(Body::Notice(Notice { mission_id, step_index, ..notice }));
    }

    pub(super) fn attempt_failed(&mut self, mut failed: AttemptFailed) {
        shorten_text(&mut failed.error, limits::STEP_FIELD_BYTES);
        let mission_id = failed.mission_id.clone();
        if let Some(running) = self.missions.get_mut(&mission_id) {
            running.start_by_mono_ms = None;
            running.retry_at_mono_ms = self.now.mono_ms.saturating_add(failed.retry_in_ms);
        }
        self.instruct_link(RobotLinkInstruction::AttemptEnded { mission_id, is_retried: true });
        self.emit(Body::AttemptFailed(failed.clone()));
        self.count_attempt(&failed.mission_id, failed.step_index, Some(failed.error));
    }

    fn count_attempt(&mut self, mission_id: &str, step_index: usize, error: Option<String>) {
        let running = self.missions.get(mission_id).filter(|running| !running.token.cancelled);
        let Some((running, step)) =
            running.and_then(|it| Some((it, it.mission.steps().get(step_index)?)))
        else {
            return;
        };
        let last = Some(&running.last_robot).filter(|id| !id.is_empty());
        let robot_id = last.or(running.robots.first()).cloned().unwrap_or_default();
        self.count_outcome(&robot_id, &step.capability.clone(), error);
    }

    pub(super) fn transcript(&mut self, mut entry: TranscriptEntry) {
        let Some(running) = self.missions.get_mut(&entry.mission_id) else { return };
        if entry.result.status == StepStatus::Paused {
            let mission_id = entry.mission_id.clone();
            running.hold = Some(entry);
            return self.show_hold(&mission_id);
        }
        running.start_by_mono_ms = None;
        if let Some(outputs) = &entry.result.outputs {
            running.outputs.insert(entry.result.id.to_string(), outputs.value());
        }
        let mission_id = entry.mission_id.clone();
        self.instruct_link(RobotLinkInstruction::AttemptEnded { mission_id, is_retried: false });
        let truncated = entry.result.shorten();
        let TranscriptEntry { mission_id, step_index, result, .. } = entry.clone();
        self.emit(Body::Transcript(Transcript { entry, truncated }));
        match result.status {
            StepStatus::Ok => self.count_attempt(&mission_id, step_index, None),
            StepStatus::Error => {
                let error = result.error.or(result.message).unwrap_or_default();
                self.count_attempt(&mission_id, step_index, Some(error))
            }
            _ => {}
        }
    }

    pub(super) fn stop_mission_motion(&mut self, mission_id: &str) {
        self.stop_mission_motion_except(mission_id, None);
    }

    pub(super) fn stop_mission_motion_except(&mut self, mission_id: &str, except: Option<&String>) {
        let moved = self.missions.get(mission_id).into_iter().flat_map(|running| &running.moved);
        let robots = moved.filter(|id| Some(*id) != except).cloned().collect();
        self.send_sequence(robots, StopScope::Missions(vec![mission_id.into()]));
    }

    pub(super) fn mission_finished(&mut self, mut finished: MissionFinished) {
        let result = &mut finished.result;
        for text in result.cancellation_reason.iter_mut().chain([&mut result.summary]) {
            shorten_text(text, limits::STEP_FIELD_BYTES);
        }
        let is_ok = result.status == MissionStatus::Ok;
        let outcome = if is_ok { RoundOutcome::Complete } else { RoundOutcome::Unfinished };
        self.end_mission(finished.mission_id.clone(), outcome, Body::MissionFinished(finished));
    }

    pub(super) fn mission_lost(&mut self, mut lost: MissionLost) {
        shorten_text(&mut lost.reason, limits::REASON_BYTES);
        let outcome = match self.shutting_down {
            true => RoundOutcome::Unfinished,
            false => RoundOutcome::RunnerFailed(lost.reason.clone()),
        };
        self.end_mission(lost.mission_id.clone(), outcome, Body::MissionLost(lost));
    }

    pub(super) fn lose_all_missions(&mut self, reason: &str) {
        for mission_id in Vec::from_iter(self.missions.keys().cloned()) {
            self.mission_lost(MissionLost { mission_id, reason: reason.into() });
        }
    }

    fn end_mission(&mut self, mission_id: String, outcome: RoundOutcome, last_event: Body) {
        // A cancelled mission ends when its step does, so this also stops that step's motion.
        if outcome != RoundOutcome::Complete && !self.identity.profile.shows_goals {
            self.stop_mission_motion(&mission_id);
        }
        let Some(running) = self.missions.swap_remove(&mission_id) else { return };
        self.ended_missions.insert(mission_id.clone(), ());
        let request = RequestId::Step { mission_id: mission_id.clone() };
        self.withdraw_approval(&request, "its mission has ended");
        self.emit(last_event);
        if let Some(pause) = &running.operator_pause {
            let is_stepped_through = running.has_stepped && outcome == RoundOutcome::Complete;
            self.keep_pause(&mission_id, &running, pause, is_stepped_through);
        }
        self.round_mission_ended(mission_id, running, outcome);
    }

    /// A paused mission has ended, so its objective is paused, or its robots halted. There is no
    /// halt if the operator asked for its last step, and that succeeded.
    fn keep_pause(
        &mut self,
        mission_id: &str,
        running: &RunningMission,
        pause: &Halt,
        is_stepped_through: bool,
    ) {
        let paused = describe_stop("paused", &pause.by, pause.reason.as_deref());
        let cause = format!("{mission_id} ended while {paused}");
        self.restrict_paused();
        let has_mission = |id: &&String| self.objective(id).is_ok_and(|entry| entry.work.is_some());
        if let Some(objective_id) = running.objective_id.as_ref().filter(has_mission) {
            let moved = running.moved.iter().cloned().collect();
            self.send_sequence(moved, StopScope::Missions(vec![mission_id.into()]));
            return self.pause_objective_because(objective_id, &cause);
        }
        if is_stepped_through {
            return;
        }
        let known = Vec::from_iter(running.robots.iter().filter(|id| self.robots.has(id)));
        let consequence = match known.is_empty() {
            true => "and this runner has no robot to halt",
            false => "so the pause became a halt",
        };
        for robot_id in known {
            let halt = Halt { reason: Some(cause.clone()), ..pause.clone() };
            self.halt(robot_id, halt, &new_id("cmd"));
        }
        self.notify(Level::Warning, format!("{cause}, {consequence}"));
    }
}
