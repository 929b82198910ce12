//! Carries out each action of the key table. Those that command a runner go on to `commands`.

use super::{
    app::App,
    commands, copy, cursor, inbox, navigate,
    overlays::{
        AfterKey, Compare, Confirm, Filter, Help, NewMission, NoteField, OnConfirm, Palette,
    },
    overview::SortKey,
    permissions, picture_loading,
    prelude::*,
    request::CommandRequest,
    save, travel,
};

pub fn perform(app: &mut App, act: UiAction, argument: Option<&str>) {
    let ui = &mut app.ui;
    let page = (ui.size.height / 3).max(1) as isize;
    match act {
        UiAction::Show(view) => navigate::show(ui, view),
        UiAction::Up => cursor::step(ui, -1),
        UiAction::Down => cursor::step(ui, 1),
        UiAction::PageUp => cursor::step(ui, -page),
        UiAction::PageDown => cursor::step(ui, page),
        UiAction::First => cursor::step(ui, isize::MIN),
        UiAction::Last => cursor::step(ui, isize::MAX),
        UiAction::Open => cursor::go_in(ui),
        UiAction::Back => cursor::go_back(ui),
        UiAction::Mission => navigate::go_to_mission(ui),
        UiAction::Mark | UiAction::MarkAll if !permissions::can_mark(ui) => {}
        UiAction::Mark => {
            ui.list_mut().toggle_mark();
            cursor::step(ui, 1);
        }
        UiAction::MarkAll => {
            navigate::reach_row(ui, usize::MAX);
            let list = ui.list_mut();
            list.marks.extend(list.rows.iter().cloned());
        }
        UiAction::Filter => {
            ui.inspection = None;
            let is_session = matches!(ui.list().selected(), Some(Row::Session(_)));
            ui.story_cursor.take_if(|_| is_session);
            app.overlays.push(Box::new(Filter::new(&ui.list().filter)));
        }
        UiAction::NextAttention => match ui.alerts.visit_next() {
            Some(subject) => navigate::jump(ui, subject),
            None => ui.say(Level::Info, "nothing needs attention"),
        },
        UiAction::Acknowledge => inbox::acknowledge(ui),
        UiAction::Note => app.overlays.push(Box::new(NoteField::new(argument.unwrap_or_default()))),
        UiAction::New => match commands::check(ui, UiAction::Edit)
            .and_then(|()| NewMission::open(ui, argument))
        {
            Ok(overlay) => app.overlays.push(Box::new(overlay)),
            Err(why) => ui.warn(why),
        },
        UiAction::Sort => navigate::sort(ui, argument, false),
        UiAction::Reverse => {
            let present = SortKey::ALL.into_iter().find(|(key, ..)| *key == ui.overview.sort);
            navigate::sort(ui, present.map(|(_, name, _)| name), !ui.overview.is_reversed);
        }
        UiAction::SavePicture => picture_loading::save(ui),
        UiAction::ZoomIn | UiAction::ZoomOut => {
            let levels = if act == UiAction::ZoomIn { -1 } else { 1 };
            ui.view().zoom_out(ui, levels).unwrap_or_else(|| ui.timeline.zoom_out(levels));
        }
        UiAction::Earlier if ui.past.is_some() => travel::scrub(ui, -1),
        UiAction::Later if ui.past.is_some() => travel::scrub(ui, 1),
        UiAction::Earlier if ui.view().has_timeline() => ui.timeline.pan(-1, ui.now),
        UiAction::Later if ui.view().has_timeline() => ui.timeline.pan(1, ui.now),
        UiAction::Present => travel::return_to_now(ui),
        UiAction::Travel(travel) => travel::travel(ui, travel, argument),
        UiAction::Copy(what) => copy::copy(ui, what),
        UiAction::Save => save::save(ui, argument, &mut app.saving),
        UiAction::Compare => match Compare::open(ui) {
            Ok(overlay) => app.overlays.push(Box::new(overlay)),
            Err(why) => ui.warn(why),
        },
        UiAction::Connect | UiAction::Disconnect if ui.event_store.is_file() => {}
        UiAction::Connect => match argument {
            Some(runner) => ui.effects.push(ConsoleEffect::Connect(runner.into())),
            None => ui.warn("say which: connect NAME, or connect ssh://HOST"),
        },
        UiAction::Disconnect => disconnect(ui, argument.unwrap_or_default()),
        UiAction::Theme => ui.effects.push(ConsoleEffect::Theme(argument.map(String::from))),
        UiAction::Redraw => ui.effects.push(ConsoleEffect::Redraw),
        UiAction::Suspend if ui.commands.pending_stops().next().is_some() => {
            ui.warn("not suspended: a stop is pending, and would not be resent");
        }
        UiAction::Suspend => ui.effects.push(ConsoleEffect::Suspend),
        UiAction::Palette => app.overlays.push(Box::new(Palette::default())),
        UiAction::Help => app.overlays.push(Box::new(Help::default())),
        UiAction::Quit if ui.commands.pending_stops().next().is_none() => {
            ui.effects.push(ConsoleEffect::Quit);
        }
        UiAction::Quit => confirm(app, "Quit with stops unanswered?", "quit", OnConfirm::Quit),
        UiAction::Abandon => {
            let on_confirm = OnConfirm::Abandon(ui.commands.abandon_requests());
            confirm(app, "Stop resending?", "stop resending", on_confirm);
        }
        _ if act.methods().is_empty() => {}
        _ => app.overlays.extend(commands::run(ui, CommandRequest::of_key(act))),
    }
}

/// Opens a dialog that lists the pending stops, for an action that would stop resending them.
fn confirm(app: &mut App, title: &str, verb: &'static str, on_confirm: OnConfirm) {
    let ui = &mut app.ui;
    let stops = ui.commands.pending_stops();
    let named: Vec<_> = stops.map(|t| format!("{} ({})", t.label, t.waiting_names())).collect();
    if named.is_empty() {
        return ui.say(Level::Info, "no stop is pending");
    }
    ui.dialog_uses_marks = false;
    let dialog = Confirm::new(title, verb, on_confirm).with_targets(named);
    let warning = "They will not be sent again, and may or may not have arrived.";
    app.overlays.push(Box::new(dialog.warning(warning)));
}

fn disconnect(ui: &mut UiState, name: &str) {
    let names = Vec::from_iter(ui.live_fleet().runners().map(|runner| runner.name.clone()));
    // The name of a machine, such as `yard`, means all of its runners, such as `yard/sim`.
    let machine = format!("{name}/");
    let meant = names.iter().filter(|known| ***known == *name || known.starts_with(&machine));
    let meant = Vec::from_iter(meant.cloned());
    if meant.is_empty() {
        return ui.warn(format!("say which of these: {}", names.join(", ")));
    }
    if ui.commands.pending().flat_map(|sent| &sent.waiting).any(|to| meant.contains(to)) {
        let advice = format!("{} abandons a stop", ui.key(UiAction::Abandon));
        return ui.warn(format!("{name} has a command to answer; {advice}"));
    }
    ui.effects.extend(meant.into_iter().map(ConsoleEffect::Disconnect));
    ui.say(Level::Info, format!("dropped {name}; its robots carry on"));
}

/// Gives a key to the top overlay, and does what the overlay asks for in return.
pub fn give_to_overlay(app: &mut App, key: KeyEvent) {
    let Some(mut overlay) = app.overlays.pop() else { return };
    let after = overlay.key(key, &mut app.ui);
    if !matches!(after, AfterKey::Stay) {
        app.ui.overlay_scroll = OverlayScroll::default();
    }
    match after {
        AfterKey::Stay => app.overlays.push(overlay),
        AfterKey::Open(next) => app.overlays.extend([overlay, next]),
        AfterKey::Close => {}
        AfterKey::CloseAll => app.overlays.clear(),
        AfterKey::Perform(act, argument) => perform(app, act, argument.as_deref()),
        AfterKey::Command(request) => app.overlays.extend(commands::run(&mut app.ui, request)),
    }
}
