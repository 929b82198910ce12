//! Where work stands, without claiming more than its runner has said.

use std::borrow::Cow;

use super::{CallOutcome, Health, MissionRun, RunnerView, StepState, ToolCall, words};
use crate::{
    clock::Now,
    protocol::{Millis, MissionStatus, Movement},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkStatus {
    Running,
    /// Waiting for its step's next attempt.
    Retrying {
        due_at: Millis,
    },
    /// A pause was accepted and is not in effect. `moving`: an attempt is still out.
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
    /// The runner died or threw.
    Lost,
    /// Its end is in history that has not been loaded, its runner exited without telling it, or
    /// its log has fallen silent.
    Unknown,
}

impl WorkStatus {
    /// One word, for columns, filters and scripts.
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
    /// It is a goal that someone else gave the robot, which its runner only sees.
    pub fn is_observed(&self) -> bool {
        self.start().is_some_and(|start| start.observed)
    }

    /// The index of the step that a pause is holding now.
    pub(super) fn held_step(&self) -> Option<usize> {
        let hold = self.holds.last().filter(|hold| hold.seq > self.progress_seq)?;
        let stands = self.control().is_none_or(|control| control.token.paused);
        (stands && self.is_live()).then_some(hold.value)
    }

    /// As its events tell it. [`RunnerView::status`] also knows whether the runner is still there.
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

    /// Why it was paused or cancelled, if anyone said.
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
        let is_untold = mission.is_live() && self.has_exited() || self.silence(mission).is_some();
        if is_untold { WorkStatus::Unknown } else { mission.status() }
    }

    /// Such as `silent for 2d`, if the mission is unfinished in a log that has fallen silent.
    pub fn silence(&self, mission: &MissionRun) -> Option<String> {
        self.silence_since((!mission.is_over()).then_some(mission.last_at)?)
    }

    /// The mission to show the steps of. None of a silent one's runs: it stops at its last record.
    pub fn as_shown<'a>(&self, mission: &'a MissionRun) -> Cow<'a, MissionRun> {
        match self.silence(mission) {
            Some(_) => Cow::Owned(MissionRun { present: false, ..mission.clone() }),
            None => Cow::Borrowed(mission),
        }
    }

    /// A goal or a velocity stands on a robot that this mission was the last to use.
    pub fn may_be_moving(&self, mission: &MissionRun) -> bool {
        mission.robots().filter_map(|id| self.record.lane(id)).any(|lane| {
            lane.robot.as_ref().is_some_and(|robot| !robot.motion.is_empty())
                && lane.newest_seq() == Some(mission.first_seq)
        })
    }

    /// What to say of a step that runs on after a stop. The robot's own word comes first.
    pub fn step_words(&self, mission: &MissionRun) -> &'static str {
        let lane = self.record.lane(&mission.current_step().robot());
        match lane.and_then(|lane| lane.robot.as_ref()?.movement) {
            Some(Movement::Still) => "not yet in effect",
            Some(Movement::Unknown) => "MAY BE MOVING",
            Some(Movement::Moving) | None => "STILL MOVING",
        }
    }

    /// The status as a phrase, such as `pausing, STILL MOVING` or `ok, may be moving`.
    pub fn status_words(&self, mission: &MissionRun, now: Now) -> String {
        if let Some(silence) = self.silence(mission) {
            return format!("unknown, {silence}");
        }
        let status = self.status(mission);
        let step = mission.current_step();
        let mut text = match status {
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

    /// A call that was running when its runner exited has no known end.
    pub fn outcome(&self, call: &ToolCall) -> CallOutcome {
        match call.outcome() {
            CallOutcome::Running if self.has_exited() => CallOutcome::Unknown,
            outcome => outcome,
        }
    }

    /// Words for a state that can still change, with their age if this runner is stale.
    pub fn dated(&self, text: String, now: Now) -> String {
        match self.health(now) {
            Health::Stale { silent_ms } => format!("{text} (as of {} ago)", words::age(silent_ms)),
            _ => text,
        }
    }
}
