//! Works out the status of a mission or a call, without claiming more than its runner has said.

use std::borrow::Cow;

use super::{CallOutcome, Health, MissionRun, RunnerView, StepState, ToolCall, words};
use crate::{
    clock::Now,
    protocol::{Millis, MissionStatus, Movement},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkStatus {
    Running,
    /// The mission is waiting for the next attempt at a failed step.
    Retrying {
        due_at: Millis,
    },
    /// A pause was accepted but is not yet in effect. `moving` means that a step is still running.
    Pausing {
        moving: bool,
    },
    Paused,
    /// A cancel was accepted and the mission has not ended.
    Cancelling {
        moving: bool,
    },
    Ok,
    Failed,
    Cancelled,
    /// The runner crashed or hit an exception, so the outcome is unknown.
    Lost,
    /// The mission's end is in history that has not been loaded, or its runner exited without
    /// reporting it, or the log that it comes from has gone quiet.
    Unknown,
}

impl WorkStatus {
    /// Returns the status as one word, for columns, filters and scripts.
    pub fn word(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Retrying { .. } => "retrying",
            Self::Pausing { .. } => "pausing",
            Self::Paused => "paused",
            Self::Cancelling { .. } => "cancelling",
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
            Self::Unknown => "unknown",
        }
    }
}

impl MissionRun {
    /// True if this is a goal that someone else gave the robot, which the runner only observes.
    pub fn is_observed(&self) -> bool {
        self.start().is_some_and(|start| start.observed)
    }

    /// Returns the index of the step that a pause is holding back now.
    pub(super) fn held_step(&self) -> Option<usize> {
        let hold = self.holds.last().filter(|hold| hold.seq > self.progress_seq)?;
        let is_paused = self.control().is_none_or(|control| control.token.paused);
        (is_paused && self.is_live()).then_some(hold.value)
    }

    /// Uses only the mission's events. [`RunnerView::status`] also knows if the runner has exited.
    pub fn status(&self) -> WorkStatus {
        match self.ending() {
            Some(MissionStatus::Ok) => return WorkStatus::Ok,
            Some(MissionStatus::Error) => return WorkStatus::Failed,
            Some(MissionStatus::Cancelled) => return WorkStatus::Cancelled,
            None if self.lost.is_some() => return WorkStatus::Lost,
            None if !self.present => return WorkStatus::Unknown,
            None => {}
        }
        let step = self.current_step().state();
        let moving = step == StepState::Running;
        match (self.control().map(|control| &control.token), step) {
            (Some(token), _) if token.cancelled => WorkStatus::Cancelling { moving },
            (_, StepState::Held) => WorkStatus::Paused,
            (Some(token), _) if token.paused => WorkStatus::Pausing { moving },
            (_, StepState::BackingOff { due_at }) => WorkStatus::Retrying { due_at },
            _ => WorkStatus::Running,
        }
    }

    /// Says why the mission was paused or cancelled, if anyone gave a reason.
    pub fn stop_reason(&self) -> Option<&str> {
        // Runners fill in these words when no reason was given.
        let says_why = |reason: &&str| !matches!(*reason, "" | "paused" | "cancelled");
        let stopping = self.control().filter(|c| c.token.paused || c.token.cancelled);
        let recorded = self.finished.as_ref().and_then(|end| end.cancellation_reason.as_deref());
        stopping.and_then(|c| c.token.reason.as_deref()).or(recorded).filter(says_why)
    }
}

impl RunnerView {
    pub fn status(&self, mission: &MissionRun) -> WorkStatus {
        let is_end_missing =
            mission.is_live() && self.has_exited() || self.silence(mission).is_some();
        if is_end_missing { WorkStatus::Unknown } else { mission.status() }
    }

    /// Says `silent for 2d`, for example, if the mission is unfinished in a log that has gone quiet.
    pub fn silence(&self, mission: &MissionRun) -> Option<String> {
        self.silence_since((!mission.is_over()).then_some(mission.last_at)?)
    }

    /// Returns the mission as it should be drawn. If its log has gone quiet, no step shows as running.
    pub fn as_shown<'a>(&self, mission: &'a MissionRun) -> Cow<'a, MissionRun> {
        match self.silence(mission) {
            Some(_) => Cow::Owned(MissionRun { present: false, ..mission.clone() }),
            None => Cow::Borrowed(mission),
        }
    }

    /// True if a robot that this mission was the last to use still has an open goal or velocity.
    pub fn may_be_moving(&self, mission: &MissionRun) -> bool {
        mission.robots().filter_map(|id| self.record.lane(id)).any(|lane| {
            lane.robot.as_ref().is_some_and(|robot| !robot.motion.is_empty())
                && lane.newest_seq() == Some(mission.first_seq)
        })
    }

    /// Describes a step that is still running after a stop, by the robot's own report if there is one.
    pub fn step_words(&self, mission: &MissionRun) -> &'static str {
        let lane = self.record.lane(&mission.current_step().robot());
        match lane.and_then(|lane| lane.robot.as_ref()?.movement) {
            Some(Movement::Still) => "not yet in effect",
            Some(Movement::Unknown) => "MAY BE MOVING",
            Some(Movement::Moving) | None => "STILL MOVING",
        }
    }

    /// Describes the status in a phrase, such as `pausing, STILL MOVING` or `ok, may be moving`.
    pub fn status_words(&self, mission: &MissionRun, now: Now) -> String {
        if let Some(silence) = self.silence(mission) {
            return format!("unknown, {silence}");
        }
        let status = self.status(mission);
        let step = mission.current_step();
        let mut text = match status {
            _ if self.approval_for(&mission.id).is_some() => "waits for approval".into(),
            WorkStatus::Retrying { due_at } => {
                let (next, most) = (step.attempt_number() + 1, step.max_attempts());
                let wait = (due_at - self.known_until(now)).max(0) as u64;
                let wait = words::age(wait.next_multiple_of(1_000));
                format!("{}, try {next}/{} in {wait}", step.name(), most.max(next))
            }
            WorkStatus::Pausing { moving: true } => {
                format!("pausing, {}", self.step_words(mission))
            }
            WorkStatus::Pausing { moving: false } => "pausing before the next try".into(),
            WorkStatus::Cancelling { moving: true } => {
                format!("cancelling, {}", self.step_words(mission))
            }
            WorkStatus::Lost => "lost, outcome unknown".into(),
            WorkStatus::Unknown if mission.is_live() => "unknown, its runner exited".into(),
            _ => status.word().into(),
        };
        let at_rest =
            !mission.is_live() || matches!(status, WorkStatus::Paused | WorkStatus::Unknown);
        if at_rest && self.may_be_moving(mission) {
            text.push_str(", may be moving");
        }
        if let (WorkStatus::Paused | WorkStatus::Cancelled, Some(reason)) =
            (status, mission.stop_reason())
        {
            text = format!("{text}: {reason}");
        }
        if mission.is_live() { self.dated(text, now) } else { text }
    }

    /// Returns the call's outcome, which is unknown if the runner exited while the call was running.
    pub fn outcome(&self, call: &ToolCall) -> CallOutcome {
        match call.outcome() {
            CallOutcome::Running if self.has_exited() => CallOutcome::Unknown,
            outcome => outcome,
        }
    }

    /// Adds the age of the information, such as `(as of 12s ago)`, if this runner is stale.
    pub fn dated(&self, text: String, now: Now) -> String {
        match self.health(now) {
            Health::Stale { silent_ms } => format!("{text} (as of {} ago)", words::age(silent_ms)),
            _ => text,
        }
    }
}
