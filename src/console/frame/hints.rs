//! The last line of the screen: the keys that would do something to the selection.

use itertools::Itertools;

use crate::{
    console::{
        bindings::Travel, focus::Inspection, overlays::shown_call, permissions, prelude::*, request,
    },
    replay::Direction,
};

/// Returns the left and right ends of the line. The most important keys come first, as many as fit.
pub fn line(ui: &UiState, targets: &Targets, width: usize) -> (Phrase, Phrase) {
    let (view, selected, shown) = (ui.view(), ui.list().selected(), ui.shown_mission());
    let (has_timeline, is_inside) = (view.has_timeline(), ui.is_inside());
    let is_session = matches!(selected, Some(Row::Session(_)));
    let has_mission = shown.is_some() && !matches!(selected, Some(Row::Objective(_)));
    let plan = shown.and_then(|(_, mission)| mission.as_plan());
    let can_rerun = has_mission && plan.is_none() && !is_session;
    let can_stop = matches!(selected, Some(Row::Robot(_))) && !targets.are_only_plans()
        || !targets.missions.is_empty()
        || !targets.stoppable_objectives().is_empty();
    let is_stopped =
        targets.paused_missions().next().is_some() || targets.stopped_objectives().next().is_some();
    let has_objective = targets.objectives.iter().any(|objective| objective.is_open());
    let is_halted = targets.halted_robots().next().is_some();
    let has_agent = ui.fleet.detailed_runners().any(|runner| runner.traits().agent)
        || ui.sites.counts.values().any(|site| site.has_agent);
    let is_asking = targets.robots.values().any(|it| it.waiting_approvals().next().is_some());
    let inspect = match &ui.inspection {
        Some(Inspection { line: Some(_), .. }) => "fold",
        Some(_) => "details",
        None => "steps",
    };
    let open = view.open_hint(ui).or((has_mission && !is_session).then_some(inspect));
    let (open, can_open) = (open.unwrap_or_default(), open.is_some());
    // Few other keys apply to a custom row, so Enter comes early there.
    let is_custom = matches!(selected, Some(Row::Custom(_)));
    let is_past = ui.past.is_some();
    let is_playing = ui.past.as_ref().is_some_and(|past| past.is_playing());
    let is_or_has_rerun = shown.is_some_and(|(runner, mission)| {
        mission.start().is_some_and(|start| start.rerun_of.is_some())
            || runner.record.reruns_of(&mission.id).next().is_some()
    });

    let offers = [
        (UiAction::Travel(Travel::Freeze), if is_playing { "stop" } else { "play" }, is_past),
        (UiAction::Open, open, can_open && is_custom),
        (UiAction::Travel(Travel::Slower), "speed", is_playing),
        (UiAction::Travel(Travel::Failure(Direction::Back)), "failure", is_past),
        (UiAction::Travel(Travel::Event(Direction::Back)), "event", is_past),
        (UiAction::Earlier, "scrub", is_past),
        (UiAction::Present, "back to now", has_timeline && ui.timeline.is_panned()),
        (UiAction::Answer, "answer", is_asking),
        (UiAction::Pause, "pause", can_stop),
        (UiAction::Cancel, "cancel", can_stop),
        (UiAction::Back, "back", is_inside),
        (UiAction::Release, "release", is_halted),
        (UiAction::Resume, "resume", is_stopped),
        (UiAction::Resume, "raise budget", has_objective && !is_stopped),
        (UiAction::Edit, "edit", can_rerun || shown_call(ui).is_some()),
        (UiAction::Step, "one step", targets.paused_missions().next().is_some()),
        (UiAction::Compare, "compare", has_mission && is_or_has_rerun),
        (UiAction::Mission, "mission", is_session && has_mission),
        (UiAction::Open, open, can_open && !is_custom),
        (UiAction::Mission, "same goal", plan.is_some_and(|plan| plan.goal_id().is_some())),
        (UiAction::New, "new", !is_inside && matches!(selected, Some(Row::Robot(_)))),
        (UiAction::Budget, "budget", has_agent && view.suggests_budget(targets)),
        (UiAction::Filter, "filter", !ui.list().rows.is_empty()),
        (UiAction::Sort, "sort", has_timeline && ui.list().total > 1),
        (UiAction::Steer, "steer", has_agent && can_stop),
        (UiAction::Pursue, "pursue", can_rerun),
        (UiAction::Mark, "mark", !is_inside && !targets.runners.is_empty()),
        (UiAction::ZoomOut, "zoom out", has_timeline && !targets.robots.is_empty()),
        (UiAction::Earlier, "pan back", !is_past && has_timeline && !targets.robots.is_empty()),
        (UiAction::Travel(Travel::Freeze), "freeze", !is_past && !ui.list().rows.is_empty()),
        (UiAction::Save, "save", has_mission),
        (UiAction::Palette, "actions", true),
    ];
    let always = phrase(Tone::Key, ui.key(UiAction::Help)).plain(" help  ");
    let always = always.and(Tone::Key, ui.key(UiAction::Quit)).plain(" quit ");
    let mut line = Phrase::default().gap(1);
    let can_halt = targets.robots.is_empty()
        || ui.has_marks()
        || targets.runners.values().any(|runner| runner.allows(Method::HaltRobot));
    if permissions::is_offered(ui, UiAction::Halt) {
        let does =
            if can_halt { request::halt_hint(ui, targets) } else { "cannot halt this".into() };
        line = line.hint(ui.key(UiAction::Halt), &does);
    }
    let own =
        view.hints(ui).into_iter().map(|(act, does)| (act, does, permissions::is_offered(ui, act)));
    for (act, does, applies) in
        own.chain(offers).unique_by(|(act, _, applies)| (ui.key(*act), *applies))
    {
        let is_allowed = match act {
            UiAction::Budget | UiAction::New => permissions::is_offered(ui, act),
            _ => act.methods().is_empty() || targets.allow(act.methods()),
        };
        let keys = [act].into_iter().chain(opposite(act).filter(|_| is_past));
        let longer = line.clone().hint(Vec::from_iter(keys.map(|act| ui.key(act))).join(" "), does);
        if applies && is_allowed && ui.width_of(&longer) + ui.width_of(&always) <= width {
            line = longer;
        }
    }
    (line, always)
}

/// The action that goes forward in time where `act` goes back. The two share one hint.
fn opposite(act: UiAction) -> Option<UiAction> {
    let forward = match act {
        UiAction::Earlier => return Some(UiAction::Later),
        UiAction::Travel(Travel::Slower) => Travel::Faster,
        UiAction::Travel(Travel::Event(_)) => Travel::Event(Direction::Forward),
        UiAction::Travel(Travel::Failure(_)) => Travel::Failure(Direction::Forward),
        _ => return None,
    };
    Some(UiAction::Travel(forward))
}
