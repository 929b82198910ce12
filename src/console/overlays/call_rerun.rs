//! Opens an agent's tool call in the editor, as a mission of one step.

use serde_json::json;

use super::{editor::Editor, launch::Destination, overlay::Overlay};
use crate::{
    console::{permissions::why_not_sent, prelude::*},
    draft,
    fleet::{ToolCall, Work},
    protocol::{Json, Mission},
};

/// The call that the screen shows for the selection, if its runner can run tools as steps.
pub fn shown_call(ui: &UiState) -> Option<(&RunnerView, &ToolCall)> {
    let rows = ui.view().targets(ui, ui.list().selected().filter(|_| ui.inspection.is_none())?);
    let shown = match rows.first()? {
        Row::Robot(id) => {
            let robot = ui.fleet.robot(id, ui.now).filter(|it| it.live_missions().is_empty())?;
            let (runner, Work::Call(call)) = robot.last_work()? else { return None };
            (runner, call)
        }
        Row::Session(key) => {
            let agent = ui.session(key)?;
            let selected = ui.selected_entry().map(|entry| entry.call());
            (agent.runner, selected.unwrap_or_else(|| agent.recent_calls().next())?)
        }
        _ => return None,
    };
    shown.0.traits().tools.then_some(shown)
}

pub fn edit_call(
    ui: &UiState,
    runner: &RunnerView,
    call: &ToolCall,
) -> Result<Box<dyn Overlay>, String> {
    if runner.has_exited() || !runner.allows(Method::RunMission) {
        return Err(why_not_sent([runner], &[Method::RunMission]));
    }
    let inputs = call.args.as_ref().map(Json::value).filter(|it| it.is_object());
    let inputs = inputs.unwrap_or_else(|| json!({}));
    if inputs.as_object().is_some_and(|fields| fields.keys().eq(["truncated"])) {
        return Err("this call's arguments were too long to keep, so it cannot be run again".into());
    }
    let step = json!({ "id": "call", "capability": call.tool, "inputs": inputs });
    let plan = Mission::from_json(Json::of(&json!({ "name": call.tool, "steps": [step] })));
    let text = draft::pretty(&plan.map_err(|error| error.to_string())?);
    let destination = Destination::one(call.robot().unwrap_or_default(), runner);
    Ok(Box::new(Editor::of_new(ui, destination, &text)))
}
