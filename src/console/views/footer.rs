//! The bottom lines: advice, attention, commands under way, the last message, and the keys.

use ratatui::layout::Rect;

use super::{advice::advice, log::news};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_bottom, wrapped},
        control::{self, aim},
        glyph,
        keymap::{Act, Keymap, Travel, View},
        targets::{Targets, shown_mission},
        theme::Tone,
    },
    fleet::{Concern, words},
    protocol::Method,
    replay::Direction,
};

const TIP_MS: u64 = 7_000;
const MESSAGE_ROWS: usize = 3;
/// Rows of the screen for each line of advice, and for each of attention.
const ROWS_FOR_ADVICE: usize = 8;
const ROWS_FOR_ATTENTION: usize = 16;

pub fn draw(app: &App, canvas: &mut Canvas, area: &mut Rect) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let targets = Targets::selected(app);
    let mut lines: Vec<(Phrase, Phrase)> = Vec::new();
    // Their keys do not work in an overlay.
    if app.overlays.is_empty() {
        lines.extend(attention(app, height / ROWS_FOR_ATTENTION));
        lines.extend(fleet_halt(app));
        let advice = advice(app, &targets).into_iter().take(height / ROWS_FOR_ADVICE);
        lines.extend(advice.map(|advice| {
            let state = advice.state.clipped(width.saturating_sub(advice.next_move.width() + 1));
            (state.gap(1).then(advice.next_move), Phrase::default())
        }));
    }
    lines.extend(tip(app));
    lines.extend(news(app).map(|line| (line, Phrase::default())));
    lines.extend(pending(app));
    if let Some((message, _)) = &app.message {
        let text = wrapped(message.level.into(), &message.text, width.saturating_sub(1));
        let text = text.into_iter().take(MESSAGE_ROWS);
        lines.extend(text.map(|line| (Phrase::default().gap(1).then(line), Phrase::default())));
    }
    lines.push(match app.overlays.last() {
        _ if app.arming.is_armed(app.real_now) => {
            let text = format!(" {} again halts EVERY robot ", app.key(Act::HaltAll));
            (phrase(Tone::Alarm, text), Phrase::default())
        }
        Some(overlay) => (Phrase::default().gap(1).then(overlay.hints(app)), Phrase::default()),
        None => hints(app, &targets, width),
    });
    let mut foot = take_bottom(area, lines.len());
    for (left, right) in lines {
        canvas.ends(&mut foot, left, right);
    }
}

fn attention(app: &App, rows: usize) -> impl Iterator<Item = (Phrase, Phrase)> {
    let current = app.alerts.current();
    let items = app.alerts.items.iter().enumerate().skip((current + 1).saturating_sub(rows));
    items.take(rows).map(move |(place, item)| {
        let tone = if item.concern <= Concern::Alert { Tone::Alert } else { Tone::Warning };
        let mut keys = Phrase::default();
        if place == current {
            keys = keys
                .gap(1)
                .hint(app.key(Act::NextAttention), "go")
                .hint(app.key(Act::Acknowledge), "ack");
        }
        (phrase(tone, format!(" {} {}", glyph::WARNING, item.text)), keys)
    })
}

/// No lane shows that a robot which is not here yet will be halted.
fn fleet_halt(app: &App) -> Option<(Phrase, Phrase)> {
    let stands = app.is_halting_newcomers()
        || app.fleet.runners().any(|runner| runner.fleet_halt().is_some());
    let text = format!(" {} all were halted, and so is any robot that appears", glyph::HALTED);
    let mut keys = Phrase::default();
    if control::is_offered(app, Act::Release) {
        keys = keys.gap(1).hint(format!("{}release all", app.key(Act::Palette)), "ends it");
    }
    (stands && app.past.is_none()).then(|| (phrase(Tone::Alert, text), keys))
}

fn tip(app: &App) -> Option<(Phrase, Phrase)> {
    let tips = app.settings.tips;
    let turn = ((app.now.mono_ms / TIP_MS) as usize).checked_rem(tips.len())?;
    let line = phrase(Tone::Key, " > ").and(Tone::Normal, tips[turn]);
    // They name the usual keys, and speak of the present.
    let is_apt =
        app.overlays.is_empty() && app.past.is_none() && app.settings.keys == Keymap::default();
    (is_apt && !control::is_read_only(app)).then(|| (line, Phrase::default()))
}

fn pending(app: &App) -> Option<(Phrase, Phrase)> {
    let oldest = app.orders.pending_stops().next().or_else(|| app.orders.pending().next())?;
    let waited = words::age(app.real_now.mono_ms.saturating_sub(oldest.sent_mono_ms));
    let others = match app.orders.pending().count() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    let silent = oldest.silent();
    let (pending, label) = (glyph::PENDING, &oldest.label);
    let text = format!(" {pending} PENDING {waited}: {label}{others}, no answer from {silent}");
    let mut keys = Phrase::default();
    if oldest.action.method().is_stop() && app.overlays.is_empty() {
        keys = keys.gap(1).hint(app.key(Act::Abandon), "abandon");
    }
    Some((phrase(Tone::Warning, text), keys))
}

/// As many as fit of the keys that would do something here, the most important first.
fn hints(app: &App, targets: &Targets, width: usize) -> (Phrase, Phrase) {
    let is_fleet = app.view == View::Fleet;
    let is_inside = app.is_inside();
    let has_mission = shown_mission(app).is_some() && app.view != View::Objectives;
    let is_agents = app.view == View::Agents;
    let plan = shown_mission(app).and_then(|(_, mission)| mission.as_plan());
    let can_rerun = has_mission && plan.is_none() && !is_agents;
    let can_stop = is_fleet && !targets.are_only_plans()
        || !targets.missions.is_empty()
        || !targets.stoppable_objectives().is_empty();
    let is_stopped =
        targets.paused_missions().next().is_some() || targets.stopped_budgets().next().is_some();
    let has_cap = targets.objectives.iter().any(|objective| objective.is_open());
    let is_halted = targets.halted_robots().next().is_some();
    let has_agent = app.fleet.runners().any(|runner| runner.traits().agent);
    let is_reading = app.inspection.as_ref().is_some_and(|open| open.line.is_some());
    let going_in = match app.view {
        View::Agents if is_inside => "details",
        View::Agents => "read",
        _ if is_reading => "fold",
        _ if is_inside => "details",
        View::Objectives => "rounds",
        _ => "steps",
    };
    let wants_budget =
        app.view == View::Objectives || (is_fleet || is_agents) && targets.budgets.is_empty();
    let is_past = app.past.is_some();
    let is_playing = app.past.as_ref().is_some_and(|past| past.is_playing());
    let has_kin = shown_mission(app).is_some_and(|(runner, mission)| {
        mission.start().is_some_and(|start| start.rerun_of.is_some())
            || runner.record.reruns_of(&mission.id).next().is_some()
    });
    let can_go_in = match is_agents {
        true => app.selected_talk().is_some() && app.reading().is_none_or(|at| at.line.is_none()),
        false => has_mission || !targets.objectives.is_empty(),
    };
    let offers = [
        (Act::Travel(Travel::Freeze), if is_playing { "stop" } else { "play" }, is_past),
        (Act::Open, "go there", app.view == View::Log && app.list().selected().is_some()),
        (Act::Travel(Travel::Slower), "speed", is_playing),
        (Act::Travel(Travel::Failure(Direction::Back)), "failure", is_past),
        (Act::Travel(Travel::Event(Direction::Back)), "event", is_past),
        (Act::Earlier, "scrub", is_past),
        (Act::Present, "back to now", is_fleet && app.timeline.is_panned()),
        (Act::Pause, "pause", can_stop),
        (Act::Cancel, "cancel", can_stop),
        (Act::Back, "back", is_inside),
        (Act::Release, "release", is_halted),
        (Act::Resume, "resume", is_stopped),
        (Act::Resume, "raise budget", has_cap && !is_stopped),
        (Act::Edit, "edit+rerun", can_rerun),
        (Act::Compare, "compare", has_mission && has_kin),
        (Act::Mission, "mission", is_agents && has_mission),
        (Act::Open, going_in, can_go_in),
        (Act::Mission, "same goal", plan.is_some_and(|plan| plan.goal_id().is_some())),
        (Act::Budget, "budget", has_agent && wants_budget),
        (Act::Filter, "filter", !app.list().rows.is_empty()),
        (Act::Pursue, "pursue", can_rerun),
        (Act::Mark, "mark", !is_inside && !targets.runners.is_empty()),
        (Act::ZoomOut, "zoom out", is_fleet && !targets.robots.is_empty()),
        (Act::Earlier, "pan back", !is_past && is_fleet && !targets.robots.is_empty()),
        (Act::Travel(Travel::Freeze), "freeze", !is_past && !app.list().rows.is_empty()),
        (Act::Save, "save", has_mission),
        (Act::Palette, "actions", true),
    ];
    let always = phrase(Tone::Key, app.key(Act::Help)).and(Tone::Normal, " help  ");
    let always = always.and(Tone::Key, app.key(Act::Quit)).and(Tone::Normal, " quit ");
    let mut line = Phrase::default().gap(1);
    let can_halt = targets.robots.is_empty()
        || app.has_marks()
        || targets.runners.values().any(|runner| runner.allows(Method::HaltRobot));
    if control::is_offered(app, Act::Halt) {
        let does = if can_halt { aim::halt_hint(app, targets) } else { "cannot halt this".into() };
        line = line.hint(app.key(Act::Halt), &does);
    }
    for (act, does, applies) in offers {
        let is_allowed = match act {
            Act::Budget => control::is_offered(app, act),
            _ => act.methods().is_empty() || targets.allow(act.methods()),
        };
        let keys = [act].into_iter().chain(opposite(act).filter(|_| is_past));
        let longer =
            line.clone().hint(Vec::from_iter(keys.map(|act| app.key(act))).join(" "), does);
        if applies && is_allowed && longer.width() + always.width() <= width {
            line = longer;
        }
    }
    (line, always)
}

/// The way forward in time, which shares the hint of the way back.
fn opposite(act: Act) -> Option<Act> {
    match act {
        Act::Earlier => Some(Act::Later),
        Act::Travel(Travel::Slower) => Some(Act::Travel(Travel::Faster)),
        Act::Travel(Travel::Event(_)) => Some(Act::Travel(Travel::Event(Direction::Forward))),
        Act::Travel(Travel::Failure(_)) => Some(Act::Travel(Travel::Failure(Direction::Forward))),
        _ => None,
    }
}
