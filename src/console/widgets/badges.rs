//! A badge shows a state as a symbol, a word and a colour, so that colour is never the only sign.

use super::times;
use crate::{
    console::{prelude::*, tracker::TrackedCommand},
    fleet::{Attention, CallOutcome, Concern, StepState, ToolCall, Work, WorkStatus},
    planner::{RobotCondition, Standing, failures_in_a_row},
    protocol::{Movement, Phase, TargetKind},
};

pub struct Badge {
    pub tone: Tone,
    pub glyph: char,
    pub text: String,
}

pub fn badge(tone: Tone, glyph: char, text: impl Into<String>) -> Badge {
    Badge { tone, glyph, text: text.into() }
}

impl Badge {
    pub fn phrase(&self) -> Phrase {
        phrase(self.tone, format!("{} {}", self.glyph, self.text))
    }
}

pub fn step_badge(state: StepState) -> Badge {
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
    badge(tone, glyph, state.word())
}

/// A step's badge. If its mission's state is unknown, an unfinished step is shown as unknown too.
pub fn step_badge_in((runner, mission): MissionRef, state: StepState) -> Badge {
    let is_open =
        matches!(state, StepState::Running | StepState::BackingOff { .. } | StepState::Held);
    let is_unknown = is_open && runner.status(mission) == WorkStatus::Unknown;
    step_badge(if is_unknown { StepState::Unknown } else { state })
}

pub fn call_badge(outcome: CallOutcome) -> Badge {
    match outcome {
        CallOutcome::Running => step_badge(StepState::Running),
        CallOutcome::Ok => step_badge(StepState::Ok),
        CallOutcome::Failed => step_badge(StepState::Failed),
        CallOutcome::Cancelled => step_badge(StepState::Cancelled),
        CallOutcome::Unknown => step_badge(StepState::Unknown),
        CallOutcome::Refused => badge(Tone::Warning, glyph::CANCELLED, "refused"),
    }
}

/// The badge of an agent's direct call. A running call says so if its runner's data is old.
pub fn direct_call_badge(ui: &UiState, runner: &RunnerView, call: &ToolCall) -> Badge {
    let outcome = runner.outcome(call);
    let badge = call_badge(outcome);
    match outcome {
        CallOutcome::Running => Badge { text: runner.dated(badge.text, ui.now), ..badge },
        _ => badge,
    }
}

/// The badge for a target to which a command was sent that has not been answered.
fn pending(ui: &UiState, kind: TargetKind, id: &str) -> Option<Badge> {
    pending_badge(ui, ui.commands.pending_for(kind, id)?)
}

fn pending_badge(ui: &UiState, sent: &TrackedCommand) -> Option<Badge> {
    let text = format!("{} asked, no answer yet", sent.action.method().verb());
    ui.past.is_none().then(|| badge(Tone::Warning, glyph::PENDING, text))
}

pub fn mission_badge(ui: &UiState, (runner, mission): MissionRef) -> Badge {
    if let Some(pending) = pending(ui, TargetKind::Mission, &mission.id) {
        return pending;
    }
    let (tone, glyph) = match runner.status(mission) {
        _ if runner.approval_for(&mission.id).is_some() => (Tone::Warning, glyph::ASKING),
        WorkStatus::Running => (Tone::Active, glyph::RUNNING),
        WorkStatus::Retrying { .. } => (Tone::Warning, glyph::RETRYING),
        WorkStatus::Pausing { moving: true } | WorkStatus::Cancelling { moving: true } => {
            (Tone::Alert, glyph::WARNING)
        }
        WorkStatus::Pausing { .. } | WorkStatus::Paused => (Tone::Warning, glyph::PAUSED),
        WorkStatus::Cancelling { .. } | WorkStatus::Cancelled => (Tone::Warning, glyph::CANCELLED),
        WorkStatus::Ok if runner.may_be_moving(mission) => (Tone::Warning, glyph::WARNING),
        WorkStatus::Ok => (Tone::Quiet, glyph::OK),
        WorkStatus::Failed => (Tone::Alert, glyph::FAILED),
        WorkStatus::Lost => (Tone::Alert, glyph::UNKNOWN),
        WorkStatus::Unknown => (Tone::Warning, glyph::UNKNOWN),
    };
    badge(tone, glyph, runner.status_words(mission, ui.now))
}

/// One line with a mission's name, round, robots and current state.
pub fn mission_summary(ui: &UiState, run: MissionRef) -> Phrase {
    let (_, mission) = run;
    let robots = Vec::from_iter(mission.robots()).join(", ");
    let round = mission.start().and_then(|start| start.round);
    let round = round.map(|round| format!("round {round}{SEPARATOR}")).unwrap_or_default();
    strong(mission.title())
        .clipped(30)
        .plain(format!("{SEPARATOR}{round}{robots}{SEPARATOR}"))
        .then(mission_badge(ui, run).phrase())
}

/// One line with the start time, the name and the state of a mission or a call.
pub fn work_line(ui: &UiState, runner: &RunnerView, work: Work) -> Phrase {
    let (title, badge) = match work {
        Work::Mission(mission) => (mission.title(), mission_badge(ui, (runner, mission))),
        Work::Call(call) => (&*call.tool, direct_call_badge(ui, runner, call)),
    };
    let started = times::brief(ui, times::local(ui, runner, work.started_at()));
    quiet(started)
        .gap(1)
        .column(plain(title), 20)
        .then(badge.phrase())
        .plain(work.failure().map(|why| format!(" {why}")).unwrap_or_default())
}

pub fn objective_badge(ui: &UiState, objective: &ObjectiveView) -> Badge {
    let record = objective.record();
    let (tone, glyph) = match record.phase {
        _ if objective.updated().replaced_by.is_some() => (Tone::Quiet, glyph::SKIPPED),
        Phase::Active => (Tone::Normal, glyph::RUNNING),
        Phase::Paused => (Tone::Warning, glyph::PAUSED),
        Phase::Blocked => (Tone::Alert, glyph::HALTED),
        Phase::Complete => (Tone::Normal, glyph::OK),
    };
    let (runner, words) = (objective.runner(), objective.phase_words());
    pending(ui, TargetKind::Objective, &record.id).unwrap_or_else(|| match record.phase {
        _ if !objective.is_open() => badge(tone, glyph, words),
        Phase::Active if runner.has_exited() => {
            badge(Tone::Quiet, glyph::WAITING, "active, its runner exited")
        }
        _ => badge(tone, glyph, runner.dated(words.into(), ui.now)),
    })
}

/// The most important fact about a robot's current state.
pub fn robot_badge(ui: &UiState, robot: &RobotView) -> Badge {
    let is_pending =
        |all: &&TrackedCommand| robot.runners().any(|runner| all.waiting.contains(&runner.name));
    let halt_of_all = ui.commands.halt_all.as_ref().filter(is_pending);
    let sent = ui.commands.pending_for(TargetKind::Robot, robot.id).or(halt_of_all);
    if let Some(pending) = sent.and_then(|sent| pending_badge(ui, sent)) {
        return pending;
    }
    if let Some(&condition) = RobotCondition::of(robot).first() {
        return condition_badge(condition);
    }
    if let Some((_, approval)) = robot.waiting_approvals().next() {
        return badge(Tone::Warning, glyph::ASKING, format!("asks to {}", approval.summary));
    }
    live_badge(ui, robot).unwrap_or_else(|| match robot.movement() {
        Movement::Moving if robot.is_stopping() => {
            badge(Tone::Alert, glyph::WARNING, "stopping, STILL MOVING")
        }
        Movement::Moving => {
            let goal = robot.goals().first().and_then(|action| action.rsplit('/').next());
            let text = goal.unwrap_or("moving, no mission");
            match robot.is_left_moving() {
                true => badge(Tone::Alert, glyph::WARNING, text),
                false => badge(Tone::Warning, glyph::RUNNING, text),
            }
        }
        _ if !robot.possible_motion().is_empty() => {
            badge(Tone::Warning, glyph::WARNING, "may be moving")
        }
        _ => idle_badge(robot),
    })
}

/// A robot that is failing says so even while it runs its next mission. One that a failure or a
/// halt has left idle says why.
pub fn robot_state(ui: &UiState, robot: &RobotView) -> Phrase {
    let mut badge = robot_badge(ui, robot);
    let is_routine = matches!(badge.tone, Tone::Active | Tone::Quiet);
    if badge.tone == Tone::Active {
        badge.tone = Tone::Normal;
    }
    let failed = |text: String| phrase(Tone::Alert, format!("{} {text}", glyph::FAILED));
    let cause =
        robot.last_work().filter(|_| badge.glyph == glyph::FAILED).and_then(|(on, work)| {
            work.mission().filter(|it| on.status(it) == WorkStatus::Failed)?.cause()
        });
    match (failures_in_a_row(robot), cause) {
        (..=1, Some(cause)) => failed("failed".into()).plain(format!(": {cause}")),
        (count, Some(cause)) => {
            failed(format!("failed {count}{}", glyph::TIMES)).plain(format!(": {cause}"))
        }
        (1, _) if is_routine => failed("last failed; ".into()).quiet(badge.text),
        (count @ 2.., _) if is_routine || badge.glyph == glyph::FAILED => {
            let now = if is_routine { &badge.text } else { "idle" };
            failed(format!("failed {count}{}; ", glyph::TIMES)).quiet(now)
        }
        _ if badge.glyph == glyph::HALTED => {
            badge.phrase().plain(words::because(robot.halt().and_then(|it| it.reason.as_deref())))
        }
        _ => badge.phrase(),
    }
}

/// One item of the inbox, with a symbol and a colour for how urgent it is.
pub fn attention_line(item: &Attention) -> Phrase {
    let (tone, glyph) = match item.concern {
        _ if item.acknowledged_by.is_some() => (Tone::Quiet, glyph::OK),
        Concern::Approval => (Tone::Warning, glyph::ASKING),
        Concern::Note => (Tone::Normal, glyph::MARK),
        Concern::Halted => (Tone::Normal, glyph::HALTED),
        concern if concern <= Concern::Alert => (Tone::Alert, glyph::WARNING),
        _ => (Tone::Warning, glyph::WARNING),
    };
    phrase(tone, format!("{glyph} {}", item.text))
}

pub fn standing_tone(standing: Standing) -> Tone {
    match standing {
        Standing::Unsafe | Standing::Stuck | Standing::Failed | Standing::Halted => Tone::Alert,
        Standing::NoData | Standing::Asking | Standing::Paused => Tone::Warning,
        Standing::Running => Tone::Normal,
        Standing::Idle => Tone::Quiet,
    }
}

fn condition_badge(condition: RobotCondition) -> Badge {
    let (tone, glyph) = match condition {
        RobotCondition::Exited => (Tone::Quiet, glyph::UNKNOWN),
        RobotCondition::Stale { .. } => (Tone::Warning, glyph::UNKNOWN),
        RobotCondition::Alarm(_) => (Tone::Alarm, glyph::WARNING),
        RobotCondition::Halting => (Tone::Alert, glyph::PENDING),
        RobotCondition::Halted | RobotCondition::Locked => (Tone::Alert, glyph::HALTED),
        _ => (Tone::Alert, glyph::WARNING),
    };
    badge(tone, glyph, condition.words())
}

fn live_badge(ui: &UiState, robot: &RobotView) -> Option<Badge> {
    let missions = robot.live_missions();
    let Some(&(runner, mission)) = missions.first() else {
        return robot.live_work().find_map(|(_, work)| match work {
            Work::Call(call) => Some(badge(Tone::Active, glyph::RUNNING, &call.tool)),
            Work::Mission(_) => None,
        });
    };
    let is_here = |(_, mission): &&MissionRef| mission.current_step().robot() == robot.id;
    let step = mission.current_step();
    let is_pending = pending(ui, TargetKind::Mission, &mission.id).is_some();
    Some(match (missions.iter().filter(is_here).count(), mission.status()) {
        (count @ 2.., _) if robot.is_emitter() => {
            badge(Tone::Active, glyph::RUNNING, format!("{count} plans running"))
        }
        (count @ 2.., _) => badge(Tone::Alert, glyph::WARNING, format!("{count} missions at once")),
        (0, WorkStatus::Running | WorkStatus::Retrying { .. }) if !is_pending => {
            let text = format!("mission is on {}", step.robot_words());
            match robot.possible_motion()[..] {
                [] => badge(Tone::Quiet, glyph::WAITING, text),
                _ => badge(Tone::Warning, glyph::WARNING, "may be moving"),
            }
        }
        (0, status @ (WorkStatus::Pausing { .. } | WorkStatus::Cancelling { .. }))
            if !is_pending && robot.possible_motion().is_empty() =>
        {
            let text = format!("{} on {}", status.word(), step.robot_words());
            badge(Tone::Warning, glyph::WAITING, text)
        }
        (_, WorkStatus::Running) if !is_pending => {
            let progress = format!("{}/{}", step.index.saturating_add(1), mission.step_count());
            let text = match step.attempt_number() {
                ..=1 => format!("{}, step {progress}", mission.title()),
                attempt => format!("{}, try {attempt}/{}", step.name(), step.max_attempts()),
            };
            badge(Tone::Active, glyph::RUNNING, text)
        }
        _ => mission_badge(ui, (runner, mission)),
    })
}

fn idle_badge(robot: &RobotView) -> Badge {
    if let Some(silence) = robot.silence() {
        return badge(Tone::Warning, glyph::UNKNOWN, silence);
    }
    if let Some(refusal) = robot.fresh_warning().filter(|it| it.starts_with("refused ")) {
        return badge(Tone::Warning, glyph::CANCELLED, refusal);
    }
    let ending = robot.last_work().map(|(runner, work)| match work {
        Work::Mission(mission) => runner.status(mission).word().into(),
        Work::Call(call) => call_badge(call.outcome()).text,
    });
    let failed_step = robot.last_work().and_then(|(_, work)| work.mission()?.failed_step());
    match ending.as_deref() {
        Some("failed") if let Some(step) = failed_step.filter(|step| step.robot() != robot.id) => {
            badge(Tone::Quiet, glyph::WAITING, format!("idle, failed on {}", step.robot_words()))
        }
        None => badge(Tone::Quiet, glyph::WAITING, "idle"),
        Some(word @ ("failed" | "lost")) => {
            badge(Tone::Alert, glyph::FAILED, format!("idle, last {word}"))
        }
        Some(word) => badge(Tone::Quiet, glyph::WAITING, format!("idle, last {word}")),
    }
}
