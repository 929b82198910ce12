//! Turns a key and its targets into commands: stops at once, and starts through a dialog.

pub mod starts;
pub mod stops;

use super::{
    app::App,
    keymap::{Act, View},
    list::Row,
    orders::Intent,
    overlays::Overlay,
    targets::Targets,
};
use crate::{
    fleet::{Runner, words},
    protocol::{Level, Method, rpc::Role},
};

pub enum Move {
    Send(Vec<Intent>),
    Ask(Box<dyn Overlay>),
}

/// The move, or why there is none and what to do instead.
type Plan = Result<Move, String>;

pub fn command(app: &mut App, act: Act, argument: Option<&str>) {
    let (act, reason) = aim(app, act, argument);
    // The past shows work that may have ended, so these act on what the same rows are now.
    if matches!(act, Act::Pause | Act::Cancel) && app.past.is_some() && is_offered(app, act) {
        app.return_to_now();
    }
    let targets = Targets::chosen(app);
    let plan = match act {
        _ if act.methods().is_empty() => return,
        _ if app.tape.is_file() => Err("nothing was sent: this is a recording".into()),
        _ if app.is_read_only => Err("nothing was sent: this console is read-only".into()),
        _ if is_read_only(app) => Err(obstacle(app.live_fleet().runners(), act.methods())),
        _ if app.past.is_some() && !is_stop(act) => {
            Err(format!("nothing starts from the past: {} returns to now", app.key(Act::Present)))
        }
        Act::HaltAll => stops::halt_all(app),
        Act::Budget => starts::budget(app, &targets),
        _ if targets.runners.is_empty() => Err("select a robot, mission or objective first".into()),
        _ if targets.are_only_plans() => Err("nothing was sent: reins only watches a plan".into()),
        Act::Halt => stops::halt(app, &targets),
        _ if !targets.allow(act.methods()) => {
            Err(obstacle(targets.runners.values().copied(), act.methods()))
        }
        Act::Pause => stops::pause(app, &targets, reason),
        Act::Cancel => stops::cancel(app, &targets, reason),
        Act::Resume => starts::resume(app, &targets, reason),
        Act::Release => starts::release(&targets, reason),
        Act::Edit => starts::edit(app, reason),
        Act::Pursue => starts::pursue(app, reason),
        _ => return,
    };
    match plan {
        Ok(Move::Send(intents)) => {
            let missed = unstopped(app, act, &targets, &intents);
            let runners = stops::runners_left_out(app, act, &targets);
            let left_out = missed.into_iter().chain(runners).reduce(|a, b| format!("{a}; {b}"));
            for intent in intents {
                app.send(intent, reason);
            }
            if let Some(warning) = left_out {
                app.say(Level::Warning, warning);
            }
        }
        Ok(Move::Ask(overlay)) => app.overlays.push(overlay),
        Err(why) => app.say(Level::Warning, why),
    }
}

/// `halt rover` in the palette means that robot, as it does on the command line. As a reason, the
/// word would halt whichever robot was selected. Returns the action, and its reason if it has one.
fn aim<'a>(app: &mut App, act: Act, argument: Option<&'a str>) -> (Act, Option<&'a str>) {
    match (act, argument) {
        (Act::HaltAll, _) => (act, argument),
        (_, Some(id)) if app.live_fleet().robot_ids().contains(id) => {
            app.reveal(View::Fleet, Row::Robot(id.into()));
            (act, None)
        }
        (Act::Halt, Some("all" | "--all")) => (Act::HaltAll, None),
        _ => (act, argument),
    }
}

/// Names what a halt or a pause was meant for and does not go to.
fn unstopped(app: &App, act: Act, targets: &Targets, intents: &[Intent]) -> Option<String> {
    let (mut meant, noun) = match act {
        Act::HaltAll => (app.live_fleet().robot_ids(), "robot"),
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

fn is_stop(act: Act) -> bool {
    act.methods().iter().any(|method| method.is_stop())
}

/// Every runner that has answered may only be watched.
pub fn is_read_only(app: &App) -> bool {
    let mut sessions = app.live_fleet().runners().filter_map(|r| r.session.as_ref()).peekable();
    app.is_read_only
        || app.tape.is_file()
        || sessions.peek().is_some() && sessions.all(|s| s.role == Role::Watch)
}

/// Some runner would carry out this action, or it needs none.
pub fn is_offered(app: &App, act: Act) -> bool {
    let allows = |runner: &Runner| act.methods().iter().any(|method| runner.allows(*method));
    match act {
        Act::Abandon => [Act::Halt, Act::Pause, Act::Cancel].iter().any(|a| is_offered(app, *a)),
        Act::Review | Act::ExternalEditor | Act::Undo | Act::Revert => is_offered(app, Act::Edit),
        Act::Connect | Act::Disconnect => !app.tape.is_file(),
        _ if act.methods().is_empty() => true,
        _ => (app.past.is_none() || is_stop(act)) && app.live_fleet().runners().any(allows),
    }
}

/// Why none of these runners can be sent any of these commands.
fn obstacle<'a>(runners: impl IntoIterator<Item = &'a Runner>, methods: &[Method]) -> String {
    let Some(runner) = runners.into_iter().next() else {
        return "nothing was sent: there is no runner".into();
    };
    let name = &runner.name;
    match (&runner.session, methods.first()) {
        _ if runner.has_exited() => format!("{name} has exited: nothing can be sent through it"),
        (Some(session), _) if session.role == Role::Watch => {
            format!("nothing was sent: this console may only watch {name}")
        }
        (Some(session), _) if session.methods.is_empty() => {
            format!("nothing was sent: {name} can only be watched")
        }
        (Some(_), Some(method)) => format!("nothing was sent: {name} has no {}", method.name()),
        _ => format!("nothing was sent: {name} has not answered yet"),
    }
}

fn present<'a>(runners: impl Iterator<Item = &'a Runner>) -> impl Iterator<Item = &'a Runner> {
    runners.filter(|runner| !runner.has_exited())
}

/// `intents`, unless there are none because no runner allows `method`.
fn allowed(intents: Vec<Intent>, targets: &Targets, method: Method) -> Result<Vec<Intent>, String> {
    match intents.is_empty() {
        true => Err(obstacle(targets.runners.values().copied(), &[method])),
        false => Ok(intents),
    }
}
