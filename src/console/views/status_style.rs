//! Each state's glyph, word and role: colour never says anything alone.

use super::times;
use crate::{
    console::{
        app::App,
        canvas::{Phrase, phrase},
        glyph::{self, SEPARATOR},
        orders::Ticket,
        targets::Run,
        theme::Tone,
    },
    fleet::{
        CallOutcome, ObjectiveView, RobotView, RunnerView, StepState, ToolCall, Work, WorkStatus,
    },
    planner::RobotCondition,
    protocol::{Movement, Phase, TargetKind},
};

pub struct Look {
    pub tone: Tone,
    pub glyph: char,
    pub text: String,
}

pub fn look(tone: Tone, glyph: char, text: impl Into<String>) -> Look {
    Look { tone, glyph, text: text.into() }
}

impl Look {
    pub fn phrase(&self) -> Phrase {
        phrase(self.tone, format!("{} {}", self.glyph, self.text))
    }
}

pub fn step_look(state: StepState) -> Look {
    let (tone, glyph) = match state {
        StepState::Waiting => (Tone::Quiet, glyph::WAITING),
        StepState::Running => (Tone::Active, glyph::RUNNING),
        StepState::BackingOff { .. } => (Tone::Warning, glyph::RETRYING),
        StepState::Held => (Tone::Warning, glyph::PAUSED),
        StepState::Ok => (Tone::Normal, glyph::OK),
        StepState::Failed => (Tone::Alert, glyph::FAILED),
        StepState::Skipped => (Tone::Quiet, glyph::SKIPPED),
        StepState::Cancelled => (Tone::Warning, glyph::CANCELLED),
        StepState::Unknown => (Tone::Warning, glyph::UNKNOWN),
    };
    look(tone, glyph, state.word())
}

/// Nothing is said to go on in a mission whose own state is unknown.
pub fn step_look_in((runner, mission): Run, state: StepState) -> Look {
    let is_open =
        matches!(state, StepState::Running | StepState::BackingOff { .. } | StepState::Held);
    let is_unknown = is_open && runner.status(mission) == WorkStatus::Unknown;
    step_look(if is_unknown { StepState::Unknown } else { state })
}

pub fn call_look(outcome: CallOutcome) -> Look {
    match outcome {
        CallOutcome::Running => step_look(StepState::Running),
        CallOutcome::Ok => step_look(StepState::Ok),
        CallOutcome::Failed => step_look(StepState::Failed),
        CallOutcome::Unknown => step_look(StepState::Unknown),
        CallOutcome::Refused => look(Tone::Warning, glyph::CANCELLED, "refused"),
    }
}

/// As far as its runner is still heard.
pub fn direct_call_look(app: &App, runner: &RunnerView, call: &ToolCall) -> Look {
    let outcome = runner.outcome(call);
    let look = call_look(outcome);
    match outcome {
        CallOutcome::Running => Look { text: runner.dated(look.text, app.now), ..look },
        _ => look,
    }
}

/// A command that was asked and not yet accepted.
fn asked(app: &App, kind: TargetKind, id: &str) -> Option<Look> {
    asked_look(app, app.orders.asked_of(kind, id)?)
}

fn asked_look(app: &App, ticket: &Ticket) -> Option<Look> {
    let text = format!("{} asked, no answer yet", ticket.action.method().verb());
    app.past.is_none().then(|| look(Tone::Warning, glyph::PENDING, text))
}

pub fn mission_look(app: &App, (runner, mission): Run) -> Look {
    if let Some(asked) = asked(app, TargetKind::Mission, &mission.id) {
        return asked;
    }
    let (tone, glyph) = match runner.status(mission) {
        WorkStatus::Running => (Tone::Active, glyph::RUNNING),
        WorkStatus::Retrying { .. } => (Tone::Warning, glyph::RETRYING),
        WorkStatus::Pausing { moving: true } | WorkStatus::Cancelling { moving: true } => {
            (Tone::Alert, glyph::WARNING)
        }
        WorkStatus::Pausing { .. } | WorkStatus::Paused => (Tone::Warning, glyph::PAUSED),
        WorkStatus::Cancelling { .. } | WorkStatus::Cancelled => (Tone::Warning, glyph::CANCELLED),
        WorkStatus::Ok if runner.may_be_moving(mission) => (Tone::Warning, glyph::WARNING),
        WorkStatus::Ok => (Tone::Normal, glyph::OK),
        WorkStatus::Failed => (Tone::Alert, glyph::FAILED),
        WorkStatus::Lost => (Tone::Alert, glyph::UNKNOWN),
        WorkStatus::Unknown => (Tone::Warning, glyph::UNKNOWN),
    };
    look(tone, glyph, runner.status_words(mission, app.now))
}

/// One line that names a mission and says how it stands now.
pub fn mission_summary(app: &App, run: Run) -> Phrase {
    let (_, mission) = run;
    let robots = Vec::from_iter(mission.robots()).join(", ");
    let round = mission.start().and_then(|start| start.round);
    let round = round.map(|round| format!("round {round}{SEPARATOR}")).unwrap_or_default();
    phrase(Tone::Strong, mission.title())
        .clipped(30)
        .and(Tone::Normal, format!("{SEPARATOR}{round}{robots}{SEPARATOR}"))
        .then(mission_look(app, run).phrase())
}

/// When a mission or a call began, what it was, and how it stands.
pub fn work_line(app: &App, runner: &RunnerView, work: Work) -> Phrase {
    let (title, look) = match work {
        Work::Mission(mission) => (mission.title(), mission_look(app, (runner, mission))),
        Work::Call(call) => (&*call.tool, direct_call_look(app, runner, call)),
    };
    let started = times::brief(app, times::local(app, runner, work.started_at()));
    Phrase::default()
        .and(Tone::Quiet, started)
        .gap(1)
        .column(phrase(Tone::Normal, title), 20)
        .then(look.phrase())
        .and(Tone::Normal, work.failure().map(|why| format!(" {why}")).unwrap_or_default())
}

pub fn objective_look(app: &App, objective: &ObjectiveView) -> Look {
    let record = objective.record();
    let (tone, glyph) = match record.phase {
        _ if objective.updated().replaced_by.is_some() => (Tone::Quiet, glyph::SKIPPED),
        Phase::Active => (Tone::Normal, glyph::RUNNING),
        Phase::Paused => (Tone::Warning, glyph::PAUSED),
        Phase::Blocked => (Tone::Alert, glyph::HALTED),
        Phase::Complete => (Tone::Normal, glyph::OK),
    };
    let (runner, words) = (objective.runner(), objective.phase_words());
    asked(app, TargetKind::Objective, &record.id).unwrap_or_else(|| match record.phase {
        _ if !objective.is_open() => look(tone, glyph, words),
        Phase::Active if runner.has_exited() => {
            look(Tone::Quiet, glyph::WAITING, "active, its runner exited")
        }
        _ => look(tone, glyph, runner.dated(words.into(), app.now)),
    })
}

/// The one thing to know about a robot now.
pub fn lane_words(app: &App, robot: &RobotView) -> Look {
    let is_asked = |all: &&Ticket| robot.runners().any(|runner| all.waiting.contains(&runner.name));
    let ticket = app.orders.asked_of(TargetKind::Robot, robot.id).or(app
        .orders
        .halt_all
        .as_ref()
        .filter(is_asked));
    if let Some(asked) = ticket.and_then(|ticket| asked_look(app, ticket)) {
        return asked;
    }
    if let Some(&condition) = RobotCondition::of(robot).first() {
        return condition_look(condition);
    }
    live_words(app, robot).unwrap_or_else(|| match robot.movement() {
        Movement::Moving if robot.is_stopping() => {
            look(Tone::Alert, glyph::WARNING, "stopping, STILL MOVING")
        }
        Movement::Moving => {
            let goal = robot.goals().first().and_then(|action| action.rsplit('/').next());
            look(Tone::Warning, glyph::RUNNING, goal.unwrap_or("moving, no mission"))
        }
        _ if !robot.possible_motion().is_empty() => {
            look(Tone::Warning, glyph::WARNING, "may be moving")
        }
        _ => idle_words(robot),
    })
}

fn condition_look(condition: RobotCondition) -> Look {
    let (tone, glyph) = match condition {
        RobotCondition::Exited => (Tone::Quiet, glyph::UNKNOWN),
        RobotCondition::Stale { .. } => (Tone::Warning, glyph::UNKNOWN),
        RobotCondition::Alarm(_) => (Tone::Alarm, glyph::WARNING),
        RobotCondition::Halting => (Tone::Alert, glyph::PENDING),
        RobotCondition::Halted => (Tone::Alert, glyph::HALTED),
        _ => (Tone::Alert, glyph::WARNING),
    };
    look(tone, glyph, condition.words())
}

fn live_words(app: &App, robot: &RobotView) -> Option<Look> {
    let missions = robot.live_missions();
    let Some(&(runner, mission)) = missions.first() else {
        return robot.live_work().find_map(|(_, work)| match work {
            Work::Call(call) => Some(look(Tone::Active, glyph::RUNNING, &call.tool)),
            Work::Mission(_) => None,
        });
    };
    let is_here = |(_, mission): &&Run| mission.current_step().robot() == robot.id;
    let step = mission.current_step();
    let is_asked = asked(app, TargetKind::Mission, &mission.id).is_some();
    Some(match (missions.iter().filter(is_here).count(), mission.status()) {
        (count @ 2.., _) if robot.is_emitter() => {
            look(Tone::Active, glyph::RUNNING, format!("{count} plans running"))
        }
        (count @ 2.., _) => look(Tone::Alert, glyph::WARNING, format!("{count} missions at once")),
        (0, WorkStatus::Running | WorkStatus::Retrying { .. }) if !is_asked => {
            match robot.possible_motion()[..] {
                [] => look(
                    Tone::Quiet,
                    glyph::WAITING,
                    format!("mission is on {}", step.robot_words()),
                ),
                _ => look(Tone::Warning, glyph::WARNING, "may be moving"),
            }
        }
        (0, status @ (WorkStatus::Pausing { .. } | WorkStatus::Cancelling { .. }))
            if !is_asked && robot.possible_motion().is_empty() =>
        {
            look(
                Tone::Warning,
                glyph::WAITING,
                format!("{} on {}", status.word(), step.robot_words()),
            )
        }
        (_, WorkStatus::Running) if !is_asked => {
            let progress = format!("{}/{}", step.index.saturating_add(1), mission.step_count());
            let text = match step.attempt_number() {
                ..=1 => format!("{progress} {}", mission.title()),
                attempt => format!("{}, try {attempt}/{}", step.name(), step.max_attempts()),
            };
            look(Tone::Active, glyph::RUNNING, text)
        }
        _ => mission_look(app, (runner, mission)),
    })
}

fn idle_words(robot: &RobotView) -> Look {
    if let Some(silence) = robot.silence() {
        return look(Tone::Warning, glyph::UNKNOWN, silence);
    }
    let ending = robot.last_work().map(|(runner, work)| match work {
        Work::Mission(mission) => runner.status(mission).word().into(),
        Work::Call(call) => call_look(call.outcome()).text,
    });
    match ending.as_deref() {
        None => look(Tone::Quiet, glyph::WAITING, "idle"),
        Some(word @ ("failed" | "lost")) => {
            look(Tone::Alert, glyph::FAILED, format!("idle, last {word}"))
        }
        Some(word) => look(Tone::Quiet, glyph::WAITING, format!("idle, last {word}")),
    }
}
