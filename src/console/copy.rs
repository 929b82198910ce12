//! Copies the selection's id, error or JSON to the clipboard.

use serde::Serialize;
use serde_json::json;

use super::{bindings::CopyKind, loading, prelude::*};
use crate::{
    fleet::{CallOutcome, ConversationEntry, Stamped},
    protocol::Json,
    text,
};

/// In base64 this is just under 100,000 bytes, above which common terminals silently drop a copy.
const MAX_BYTES: usize = 74_000;
/// This much takes three seconds on a slow link, and nothing else can be drawn meanwhile.
const MAX_SLOW_BYTES: usize = 1_200;

fn json(value: &impl Serialize) -> String {
    Json::of(value).text().into()
}

pub fn copy(ui: &mut UiState, what: CopyKind) {
    let inspected = ui.inspection.as_ref().map(|open| open.step);
    let unloaded = |mission: &MissionRun| match (what, inspected) {
        (CopyKind::Id, _) => Vec::new(),
        (CopyKind::Json, None) => Vec::from_iter(mission.unloaded_definition()),
        (_, Some(step)) => {
            mission.step(step).unloaded().into_iter().chain(mission.unloaded_definition()).collect()
        }
        (CopyKind::Error, None) if mission.current_step().error().is_none() => Vec::new(),
        (CopyKind::Error, None) => mission.current_step().unloaded(),
    };
    let unloaded = ui.shown_mission().map(|(_, mission)| unloaded(mission)).unwrap_or_default();
    if loading::lacks_large_values(ui, UiAction::Copy(what), unloaded) {
        return;
    }

    let (noun, found) = match what {
        CopyKind::Id => ("id", selected_id(ui)),
        CopyKind::Error => ("error", selected_error(ui)),
        CopyKind::Json => ("JSON", selected_json(ui)),
    };
    let Some(found) = found.filter(|text| !text.is_empty()) else {
        return ui.warn(format!("nothing was copied: there is no {noun} here"));
    };
    // The text may be pasted into a shell, where a line break or an escape could run something.
    let text = if what == CopyKind::Json { text::clean_json(&found) } else { text::clean(&found) };
    let most = if ui.settings.low_bandwidth { MAX_SLOW_BYTES } else { MAX_BYTES };
    let size = words::count(text.len(), "byte");
    if text.len() > most {
        let advice = format!("{} saves the mission to a file", ui.key(UiAction::Save));
        return ui.warn(format!("not copied: {size} is over {most}; {advice}"));
    }
    let named =
        if what == CopyKind::Id { text.to_string() } else { format!("the {noun}, {size},") };
    ui.say(Level::Info, format!("sent {named} to the terminal's clipboard"));
    ui.effects.push(ConsoleEffect::Copy(text.into()));
}

fn selected_id(ui: &UiState) -> Option<String> {
    if let Some(open) = &ui.inspection {
        return Some(open.mission.id.to_string());
    }
    match ui.list().selected()? {
        Row::Robot(id) | Row::Objective(id) => Some(id.clone()),
        Row::Mission(key) => Some(key.id.to_string()),
        Row::Session(key) => Some(key.id.to_string()),
        row @ Row::Custom(_) => ui.view().copy(ui, row, CopyKind::Id),
    }
}

fn selected_error(ui: &UiState) -> Option<String> {
    let of_mission = || {
        let (_, mission) = ui.shown_mission()?;
        let step = ui.inspection.as_ref().map_or(mission.current_step(), |o| mission.step(o.step));
        let of_step = step.error().or_else(|| step.attempts().iter().rev().find_map(|a| a.error));
        let of_step = of_step.map(String::from);
        match ui.inspection {
            Some(_) => of_step.or(mission.failure()),
            None => mission.failure().or(of_step),
        }
    };
    match ui.list().selected().filter(|_| ui.inspection.is_none()) {
        Some(row @ Row::Custom(_)) => ui.view().copy(ui, row, CopyKind::Error),
        Some(Row::Robot(id)) => {
            let (_, last) = ui.fleet.robot(id, ui.now)?.last_work()?;
            last.failure().or_else(of_mission)
        }
        Some(Row::Session(key)) => {
            let error = |entry: &Stamped<ConversationEntry>| match &entry.value {
                ConversationEntry::Error(error) => Some(error.clone()),
                ConversationEntry::Call(call) if call.outcome() != CallOutcome::Ok => {
                    call.reply().map(String::from)
                }
                _ => None,
            };
            let own = match ui.selected_entry() {
                Some(entry) => error(entry),
                None => ui.session(key)?.entries().iter().rev().find_map(error),
            };
            own.or_else(of_mission)
        }
        Some(Row::Objective(id)) => of_mission().or_else(|| {
            let block = ui.fleet.objective(id, ui.now)?.record().blocked_reason.as_ref()?;
            Some(block.message.clone())
        }),
        _ => of_mission(),
    }
}

fn selected_json(ui: &UiState) -> Option<String> {
    if let Some(open) = &ui.inspection {
        let (_, mission) = ui.mission(&open.mission)?;
        let planned = || mission.definition()?.json().value()["steps"].get(open.step).map(json);
        return mission.step(open.step).result().map(json).or_else(planned);
    }
    let of_mission = || {
        let (_, mission) = ui.shown_mission()?;
        mission.definition().map(json).or_else(|| mission.result().as_ref().map(json))
    };
    match ui.list().selected()? {
        Row::Robot(id) => of_mission().or_else(|| ui.fleet.robot(id, ui.now)?.record().map(json)),
        Row::Objective(id) => Some(json(ui.fleet.objective(id, ui.now)?.record())),
        row @ Row::Custom(_) => ui.view().copy(ui, row, CopyKind::Json),
        Row::Session(_) => match ui.selected_entry().and_then(|entry| entry.call()) {
            Some(call) => {
                Some(json(&json!({"tool": call.tool, "args": call.args, "result": call.reply()})))
            }
            None => of_mission(),
        },
        _ => of_mission(),
    }
}
