//! Turns a key and its targets into commands: stops at once, and starts through a dialog.

pub mod aim;
pub mod starts;
pub mod stops;

use std::collections::BTreeSet;

use aim::{Aim, Scope};

use super::{
    app::App,
    keymap::{Act, View},
    list::Row,
    orders::Intent,
    overlays::Overlay,
    targets::Targets,
};
use crate::{
    fleet::{RunnerView, words},
    planner,
    protocol::{Action, Level, Method, rpc::Role},
};

pub enum Move {
    Send(Vec<Intent>),
    Ask(Box<dyn Overlay>),
    HaltAll,
}

/// The move, or why there is none and what to do instead.
type Plan = Result<Move, String>;

pub fn command(app: &mut App, aim: Aim) {
    let act = aim.act;
    // The past shows work that may have ended, so these act on what the same rows are now.
    let needs_present = matches!(act, Act::Pause | Act::Cancel)
        || act == Act::Halt && matches!(aim.scope, Scope::Named(_));
    if needs_present && app.past.is_some() && is_offered(app, act) {
        app.return_to_now();
    }
    if let Err(why) = check(app, act).and_then(|()| select_sole_target(app, &aim)) {
        return app.say(Level::Warning, why);
    }
    if matches!(act, Act::Edit | Act::Pursue)
        && app.lacks_bulk(act, |mission| Vec::from_iter(mission.unloaded_definition()))
    {
        return;
    }
    let uses_marks = matches!(aim.scope, Scope::Chosen) && app.has_marks();
    let (targets, reason) = (aim.targets(app), aim.reason.as_deref());
    match plan(app, &aim, &targets) {
        Ok(Move::Send(intents)) => {
            let missed = unstopped(act, &targets, &intents);
            let runners = stops::runners_left_out(app, &targets).filter(|_| act == Act::Halt);
            let left_out = missed.into_iter().chain(runners).reduce(|a, b| format!("{a}; {b}"));
            for intent in intents {
                app.send(intent, reason);
            }
            if uses_marks {
                app.clear_marks();
            }
            if let Some(warning) = left_out {
                app.say(Level::Warning, warning);
            }
        }
        Ok(Move::Ask(overlay)) => {
            app.asks_of_marks = uses_marks;
            app.overlays.push(overlay);
        }
        Ok(Move::HaltAll) => app.start_halt_all(reason),
        Err(why) => app.say(Level::Warning, why),
    }
}

/// Why this console can send no such command, whatever it is aimed at.
fn check(app: &App, act: Act) -> Result<(), String> {
    Err(match act {
        _ if app.event_store.is_file() => "nothing was sent: this is a recording".into(),
        _ if app.is_read_only => "nothing was sent: this console is read-only".into(),
        _ if is_read_only(app) => obstacle(app.live_fleet().runners(), act.methods()),
        _ if app.past.is_some() && !act.is_stop() => {
            format!("nothing starts from the past: {} returns to now", app.key(Act::Present))
        }
        _ => return Ok(()),
    })
}

/// A lone target that was named is brought into view. So is the one that an action needs which
/// cannot take several.
fn select_sole_target(app: &mut App, aim: &Aim) -> Result<(), String> {
    let takes_one = matches!(aim.act, Act::Edit | Act::Pursue | Act::Budget);
    let rows = match &aim.scope {
        Scope::Named(rows) => rows.clone(),
        Scope::Chosen if takes_one && app.has_marks() => app.list().marks.iter().cloned().collect(),
        Scope::All => Vec::new(),
        Scope::Chosen | Scope::Unlisted(_) => return Ok(()),
    };
    match &rows[..] {
        [row] => {
            let view = match row {
                Row::Robot(_) => View::Fleet,
                Row::Mission(_) => View::Missions,
                Row::Objective(_) => View::Objectives,
                Row::Session(_) | Row::Log(_) => app.view,
            };
            app.reveal(view, row.clone());
        }
        _ if takes_one && matches!(aim.scope, Scope::Chosen) => {
            let (marked, key) = (rows.len(), app.key(Act::Back));
            return Err(format!(
                "this takes one row, and {marked} are marked: {key} clears the marks"
            ));
        }
        _ if takes_one => return Err("this takes one target".into()),
        _ => {}
    }
    Ok(())
}

fn plan(app: &App, aim: &Aim, targets: &Targets) -> Plan {
    let (act, reason) = (aim.act, aim.reason.as_deref());
    match (act, &aim.scope) {
        (Act::HaltAll, _) => Ok(Move::HaltAll),
        (_, Scope::Unlisted(id)) => stops::halt_by_id(app, [id.as_str()]),
        (Act::Release, Scope::All) => starts::release_all(app, reason),
        (Act::Budget, _) => starts::budget(app, targets),
        _ if targets.runners.is_empty() => Err("select a robot, mission or objective first".into()),
        _ if targets.are_only_plans() => Err("nothing was sent: reins only watches a plan".into()),
        (Act::Halt, _) => stops::halt(app, targets),
        _ if !targets.allow(act.methods()) => {
            Err(obstacle(targets.runners.values().copied(), act.methods()))
        }
        (Act::Pause, _) => stops::pause(app, targets, reason),
        (Act::Cancel, _) => stops::cancel(app, targets, reason),
        (Act::Resume, _) => starts::resume(app, targets, reason),
        (Act::Release, Scope::Chosen) if starts::marks_cover_fleet(app, targets) => {
            starts::release_all(app, reason)
        }
        (Act::Release, _) => starts::release(app, targets, reason),
        (Act::Edit, _) => starts::edit(app, reason),
        _ => starts::pursue(app, reason),
    }
}

/// Names what a halt or a pause was meant for and does not go to.
fn unstopped(act: Act, targets: &Targets, intents: &[Intent]) -> Option<String> {
    let (mut meant, noun): (BTreeSet<&str>, _) = match act {
        Act::Halt => (targets.robots.keys().copied().collect(), "robot"),
        Act::Pause if targets.objectives.is_empty() => {
            (targets.missions.keys().map(|key| &*key.id).collect(), "mission")
        }
        Act::Pause => {
            (targets.objectives.iter().map(|view| &*view.record().id).collect(), "objective")
        }
        _ => return None,
    };
    meant.remove("");
    for target in intents.iter().filter_map(|intent| intent.action.target()) {
        meant.remove(&*target.id);
    }
    let (done, verb) = if act == Act::Pause { ("PAUSED", "pause") } else { ("HALTED", "halt") };
    let (count, ids) = (words::count(meant.len(), noun), Vec::from_iter(meant).join(", "));
    (!ids.is_empty()).then(|| format!("NOT {done}: {count} that no runner here can {verb}: {ids}"))
}

/// Every runner that has answered may only be watched.
pub fn is_read_only(app: &App) -> bool {
    let mut sessions = app.live_fleet().runners().filter_map(|r| r.session.as_ref()).peekable();
    app.is_read_only
        || app.event_store.is_file()
        || sessions.peek().is_some() && sessions.all(|s| s.role == Role::Watch)
}

/// Some runner would carry out this action, or it needs none.
pub fn is_offered(app: &App, act: Act) -> bool {
    // A halt needs nothing to be known of a runner.
    let is_speculative = |runner: &RunnerView| {
        matches!(act, Act::Halt | Act::HaltAll) && runner.session.is_none() && !app.is_read_only
    };
    let allows = |runner: &RunnerView| {
        is_speculative(runner) || act.methods().iter().any(|method| runner.allows(*method))
    };
    match act {
        Act::Abandon => [Act::Halt, Act::Pause, Act::Cancel].iter().any(|a| is_offered(app, *a)),
        Act::Review | Act::ExternalEditor | Act::Undo | Act::Revert => is_offered(app, Act::Edit),
        Act::Connect | Act::Disconnect => !app.event_store.is_file(),
        _ if act.methods().is_empty() => true,
        _ => (app.past.is_none() || act.is_stop()) && app.live_fleet().runners().any(allows),
    }
}

/// Why none of these runners can be sent any of these commands.
fn obstacle<'a>(runners: impl IntoIterator<Item = &'a RunnerView>, methods: &[Method]) -> String {
    let why = runners
        .into_iter()
        .next()
        .zip(methods.first())
        .map(|(runner, method)| planner::why_not_allowed(runner, *method));
    format!("nothing was sent: {}", why.as_deref().unwrap_or("there is no runner"))
}

/// `None` if no runner that has its target allows it.
fn intent(app: &App, action: Action, label: String) -> Option<Intent> {
    let recipients = planner::recipients(app.live_fleet(), &action, app.real_now);
    Intent::new(action, label, recipients)
}

/// `intents`, unless there are none because no runner allows `method`.
fn allowed(intents: Vec<Intent>, targets: &Targets, method: Method) -> Result<Vec<Intent>, String> {
    match intents.is_empty() {
        true => Err(obstacle(targets.runners.values().copied(), &[method])),
        false => Ok(intents),
    }
}
