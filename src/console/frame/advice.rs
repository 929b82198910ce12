//! The advice beneath the selection: what is wrong with it, and the key that deals with that.

use indexmap::IndexSet;

use crate::{
    console::{permissions, prelude::*},
    fleet::{Alarm, Health, WorkStatus},
    protocol::{Movement, Phase, StopState},
};

const TIP_MS: u64 = 7_000;
/// The screen gets one line of advice for each so many of its rows.
const ROWS_FOR_ADVICE: usize = 8;
const CELLS_FOR_A_NAME: usize = 32;

pub struct AdviceLine {
    pub state: Phrase,
    /// The key to press. On a narrow screen, `state` is cut to make room for this.
    pub next_move: Phrase,
}

/// The lines to show, with the most urgent first.
pub fn lines(ui: &UiState, targets: &Targets) -> Vec<AdviceLine> {
    let own = advice(ui, targets).into_iter().take(usize::from(ui.size.height) / ROWS_FOR_ADVICE);
    let halts = site_halts(ui);
    let halts = if halts.is_empty() { Vec::from_iter(fleet_halt(ui)) } else { halts };
    halts.into_iter().chain(own).chain(tip(ui)).collect()
}

/// A line that says that new robots will be halted too, which no robot's own row can show.
fn fleet_halt(ui: &UiState) -> Option<AdviceLine> {
    if !ui.is_fleet_halted() || ui.past.is_some() {
        return None;
    }
    let on_sites = Vec::from_iter(ui.sites.counts.values().flat_map(|site| &site.halted));
    if !on_sites.is_empty() {
        let text = format!(
            " {} {} still halted: {}",
            glyph::HALTED,
            words::count(on_sites.len(), "runner"),
            words::list(on_sites.iter(), 2)
        );
        return Some(AdviceLine { state: phrase(Tone::Alert, text), next_move: release_hint(ui) });
    }
    // A runner may have started after the halt, or be too old to halt robots that appear later.
    let exempt = ui.fleet.runners().filter(|it| it.can_run_work() && it.fleet_halt().is_none());
    let exempt = Vec::from_iter(exempt.map(|it| &it.name));
    let text = if exempt.is_empty() {
        "all were halted, and so is any robot that appears".into()
    } else {
        let names = words::list(exempt.iter(), 3);
        format!("robots that appear are halted, but not on {names}")
    };
    Some(AdviceLine {
        state: phrase(Tone::Alert, format!(" {} {text}", glyph::HALTED)),
        next_move: release_hint(ui),
    })
}

fn release_hint(ui: &UiState) -> Phrase {
    let keys = format!("{}release all", ui.key(UiAction::Palette));
    match permissions::is_offered(ui, UiAction::Release) {
        true => Phrase::default().gap(1).hint(keys, "ends it"),
        false => Phrase::default(),
    }
}

/// For each site that is halted, how far the halt has got, and what it has not reached.
fn site_halts(ui: &UiState) -> Vec<AdviceLine> {
    let halts =
        ui.sites.counts.iter().filter_map(|(site, count)| Some((site, count.halt.as_ref()?)));
    let lines = halts.filter(|_| ui.past.is_none()).flat_map(|(site, halt)| {
        let state = match &halt.by {
            Some(by) => format!("{site} halted by {by}"),
            None => format!("halting {site}"),
        };
        let count = phrase(Tone::Alert, format!(" {} {state}: {}", glyph::HALTED, halt.words()));
        let rest = match halt.rest(usize::from(ui.size.width) / CELLS_FOR_A_NAME) {
            Some(rest) => (phrase(Tone::Warning, format!("   {rest}")), Phrase::default()),
            None => (quiet("   any runner that joins is halted too"), release_hint(ui)),
        };
        [(count, Phrase::default()), rest].map(|(state, next_move)| AdviceLine { state, next_move })
    });
    lines.collect()
}

fn tip(ui: &UiState) -> Option<AdviceLine> {
    let tips = ui.settings.tips;
    let turn = ((ui.now.mono_ms / TIP_MS) as usize).checked_rem(tips.len())?;
    let line = phrase(Tone::Key, " > ").quiet(tips[turn]);
    // Tips name the default keys and describe the live screen, so otherwise they would mislead.
    let applies = ui.past.is_none() && ui.settings.keys.is_default();
    (applies && !permissions::is_read_only(ui))
        .then(|| AdviceLine { state: line, next_move: Phrase::default() })
}

fn advice(ui: &UiState, targets: &Targets) -> Vec<AdviceLine> {
    let mut lines = Vec::new();
    let mut add = |tone, glyph: char, text: String, next: Option<(UiAction, &str)>| {
        let next = next.filter(|(act, _)| targets.allow(act.methods()) && ui.past.is_none());
        let next_move = next.map(|(act, does)| Phrase::default().gap(1).hint(ui.key(act), does));
        let state = phrase(tone, format!(" {glyph} {text}"));
        lines.push(AdviceLine { state, next_move: next_move.unwrap_or_default() });
    };
    let halts = Some((UiAction::Halt, "halts"));
    if let Some(gone) = targets.runners.values().next()
        && targets.runners.values().all(|runner| runner.has_exited())
    {
        let text = format!("{} has exited: nothing can be stopped through it", gone.name);
        add(Tone::Warning, glyph::FAILED, text, None);
    }
    for (runner, mission) in targets.missions.values().take(1) {
        let step = mission.current_step();
        let (name, robot) = (step.name(), step.robot_words());
        let state = runner.step_words(mission);
        match mission.status() {
            _ if matches!(runner.health(ui.now), Health::Stale { .. }) => {}
            WorkStatus::Pausing { moving: true } => {
                let text = format!("pausing, {state}: {robot} finishes {name} first");
                add(Tone::Alert, glyph::WARNING, text, halts);
            }
            WorkStatus::Cancelling { moving: true } => {
                let text = format!("cancelling, {state}: {name} has not ended on {robot}");
                add(Tone::Alert, glyph::WARNING, text, halts);
            }
            WorkStatus::Paused | WorkStatus::Pausing { .. }
                if has_other_work(ui, targets, &step.robot()) =>
            {
                let text = format!("this mission is paused, but OTHER WORK GOES ON on {robot}");
                add(Tone::Alert, glyph::WARNING, text, halts);
            }
            WorkStatus::Paused | WorkStatus::Pausing { .. } => {
                let text = format!("nothing more goes to {robot} until this is resumed");
                add(Tone::Warning, glyph::PAUSED, text, Some((UiAction::Resume, "resumes")));
            }
            _ => {}
        }
    }
    for robot in targets.robots.values() {
        let motion = robot.possible_motion();
        let is_working =
            robot.live_missions().iter().any(|(_, m)| m.status() != WorkStatus::Paused)
                || robot.live_work().any(|(_, work)| work.mission().is_none());
        if let Some((alarm, _)) = robot.alarm() {
            let (text, next) = match alarm {
                Alarm::MovingWhileHalted => {
                    ("was still, and reins does not fight whoever moves it now", halts)
                }
                Alarm::NotTakingEffect if robot.halt().is_none() => {
                    ("goes on after the cancel, which stops only its own work", halts)
                }
                _ => ("is being sent its stop again and again: STOP IT ANOTHER WAY", None),
            };
            add(Tone::Alert, glyph::WARNING, format!("{} {text}", robot.id), next);
        } else if !motion.is_empty() && (!is_working || robot.halt().is_some()) {
            let is_or_may_be = if robot.movement() == Movement::Moving { "is" } else { "may be" };
            let text = format!("{} {is_or_may_be} moving: {}", robot.id, motion.join(", "));
            match robot.failed_stop().is_some_and(|(_, stop)| stop.was_impossible()) {
                true => {
                    add(Tone::Alert, glyph::WARNING, format!("STOP IT ANOTHER WAY: {text}"), None)
                }
                false => add(Tone::Alert, glyph::WARNING, text, halts),
            }
        }
        if let Some(halt) = robot.halt() {
            let effect = match robot.is_partly_halted() {
                true => "SOME RUNNERS STILL TAKE WORK",
                false if robot.cannot_refuse_work() => "other nodes can still move it",
                false => "all work is refused",
            };
            let unlocks = (UiAction::Unlock, "if yours");
            let (state, next) = match halt.lock_holders() {
                None => (words::halted(halt), (UiAction::Release, "releases")),
                Some(_) if halt.locks.len() == 1 => (words::halted(halt), unlocks),
                // The count comes first, since the names may not fit.
                Some(holders) => (format!("has {} LOCKS, by {holders}", halt.locks.len()), unlocks),
            };
            let text = match robot.health() {
                Health::Stale { .. } => format!("when last heard, {} {state}", robot.id),
                _ => format!("{} {state}: {effect}", robot.id),
            };
            add(Tone::Alert, glyph::HALTED, text, Some(next));
        }
    }
    for objective in targets.stopped_objectives() {
        let (text, does) = stopped_objective(objective);
        add(Tone::Warning, glyph::PAUSED, text, Some((UiAction::Resume, does)));
    }
    for text in targets.robots.values().filter_map(|robot| fresh_stop(ui, robot)) {
        add(Tone::Quiet, ' ', text, None);
    }
    lines
}

/// Whether other work can move the robot. A pause blocks only one runner's agent, not operators.
fn has_other_work(ui: &UiState, targets: &Targets, robot: &str) -> bool {
    let missions = ui.fleet.robot(robot, ui.now).map(|robot| robot.live_missions());
    let is_running = |(runner, mission): MissionRef| {
        matches!(runner.status(mission), WorkStatus::Running | WorkStatus::Retrying { .. })
    };
    missions.into_iter().flatten().any(is_running) || !targets.stoppable_objectives().is_empty()
}

fn stopped_objective(objective: &ObjectiveView) -> (String, &'static str) {
    let record = objective.record();
    let (why, does) = match (objective.rounds_left(), record.phase) {
        (0, _) => {
            let rounds = words::count(record.max_rounds as usize, "round");
            (format!("budget of {rounds} spent"), "raises the budget")
        }
        (_, Phase::Paused) => ("objective paused".into(), "resumes"),
        _ => match objective.external_block() {
            Some(why) => (format!("objective blocked ({why})"), "resumes"),
            None => (format!("objective {}", objective.phase_words()), "resumes"),
        },
    };
    let text = match (objective.is_refusing_agent(), objective.updated().agent_budget) {
        (true, _) => format!("agent refused: {why}"),
        (false, true) => format!("{why}: the agent's next call will be refused"),
        (false, false) => format!("{why}: no new round starts"),
    };
    (text, does)
}

/// Describes the last stop sent to the robot, unless work has started on it since.
fn fresh_stop(ui: &UiState, robot: &RobotView) -> Option<String> {
    if let Some((runner, stop)) =
        robot.link_stops().find(|(_, stop)| stop.state == StopState::Confirmed)
    {
        let sent_at = ui.time(runner.wall_time(stop.at, ui.now), "%T");
        let rest = if robot.movement() == Movement::Moving { ", and is moving now" } else { "" };
        return Some(format!("{} confirmed the stop that was sent at {sent_at}{rest}", robot.id));
    }
    if let Some((runner, stop)) = robot.link_stops().find(|(_, stop)| stop.state == StopState::Sent)
    {
        let sent_at = ui.time(runner.wall_time(stop.at, ui.now), "%T");
        return Some(format!("{sent_at} {}: {}", robot.id, stop.detail.as_deref()?));
    }
    let is_halted = robot.halt().is_some();
    let sent = || {
        robot.fresh_stops().filter(|(_, stop)| stop.ok && (is_halted || !stop.changed_nothing()))
    };
    let sent_at = sent().map(|(sent_at, _)| sent_at).max()?;
    let has_acted = sent().any(|(_, stop)| !stop.changed_nothing());
    let told = sent().filter(|(_, stop)| !has_acted || !stop.changed_nothing());
    let details: IndexSet<_> = told.filter_map(|(_, stop)| stop.detail.as_deref()).collect();
    let mut details = Vec::from_iter(details);
    // The longest detail says most about what was sent, so it goes first and is not cut off.
    details.sort_by_key(|detail| std::cmp::Reverse(detail.len()));
    (!details.is_empty())
        .then(|| format!("{} {}: {}", ui.time(sent_at, "%T"), robot.id, details.join("; ")))
}
