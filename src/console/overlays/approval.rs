//! The dialog for one request that waits for approval. It never closes by itself, so that the keys
//! of an operator who is still typing cannot reach the view beneath it.

use itertools::Itertools;
use serde_json::Value;

use super::{
    dialog_keys,
    inputs_editor::InputsEditor,
    overlay::{AfterKey, Overlay},
    text_field::TextField,
};
use crate::{
    console::{
        bindings::key_name,
        intents::{deny, halt_robot},
        prelude::*,
        tracker::Intent,
    },
    link::Delivery,
    policy::Dispatch,
    protocol::{Approval, ApprovalState, Json, denial_words, json},
};

const WIDTH: usize = 76;
const LABEL_WIDTH: usize = 7;

#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Mode {
    Choosing,
    Editing(InputsEditor),
    Denying,
}

pub struct ApprovalDialog {
    runner: RunnerName,
    /// The request as it was when the dialog opened, which is what an answer covers.
    approval: Approval,
    approve: Intent,
    deny: Intent,
    halt: Option<Intent>,
    /// The inputs that an approval would send. They differ from the request's after an edit.
    inputs: Value,
    reason: TextField,
    mode: Mode,
    /// The approval that has been sent. The dialog stays until it is accepted, to keep an edit.
    sent: Option<String>,
}

impl ApprovalDialog {
    /// Returns `None` if this console may not answer.
    pub fn new(
        ui: &UiState,
        runner: &RunnerView,
        approval: &Approval,
        reason: Option<&str>,
    ) -> Option<Self> {
        let approval_id = approval.approval_id.clone();
        let action = Action::Approve { approval_id, rest_of_mission: false, inputs: None };
        Some(Self {
            runner: runner.name.clone(),
            approve: Intent::new(action, format!("allow {}", approval.robot_id), [runner])?,
            deny: deny(runner, approval)?,
            halt: Some(&approval.robot_id)
                .filter(|id| !id.is_empty())
                .and_then(|id| halt_robot(ui, id)),
            inputs: approval.inputs.value(),
            approval: approval.clone(),
            reason: TextField::new(reason.unwrap_or_default()),
            mode: Mode::Choosing,
            sent: None,
        })
    }

    fn is_edited(&self) -> bool {
        !json::is_same(&self.inputs, &self.approval.inputs.value())
    }

    /// Calls `read` with the edited inputs, as the runner's policy would see them.
    fn with_edit<T>(&self, read: impl FnOnce(Dispatch) -> T) -> Option<T> {
        let Approval { capability, tool, robot_id, .. } = &self.approval;
        let (capability, tool, inputs) = (capability.as_deref(), Some(&**tool), Some(&self.inputs));
        let dispatch = Dispatch { capability, tool, robot_id, inputs, ..Dispatch::default() };
        self.is_edited().then(|| read(Dispatch { is_planned: true, ..dispatch }))
    }

    fn reason(&self) -> Option<&str> {
        Some(self.reason.text().trim()).filter(|reason| !reason.is_empty())
    }

    /// Says how the request ended, if it is no longer waiting.
    fn ending(&self, ui: &UiState) -> Option<String> {
        let runner = ui.fleet.runner(&self.runner).filter(|runner| !runner.has_exited());
        match runner.and_then(|it| it.record.approvals.get(&self.approval.approval_id)) {
            Some(Approval { state: ApprovalState::Waiting, .. }) => None,
            Some(Approval { state, by: Some(by), .. }) => Some(format!("{} by {by}", state.word())),
            Some(Approval { state, reason, .. }) => {
                Some(format!("{}{}", state.word(), words::because(reason.as_deref())))
            }
            None => Some("it is no longer waiting".into()),
        }
    }

    fn allow(&mut self, ui: &mut UiState, for_the_rest: bool) {
        let mut intent = self.approve.clone();
        if let Action::Approve { rest_of_mission, inputs, .. } = &mut intent.action {
            *rest_of_mission = for_the_rest;
            *inputs = self.is_edited().then(|| Json::of(&self.inputs));
        }
        self.sent = Some(ui.send(intent, None));
    }

    fn choose(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        let is_halt = ui.settings.keys.lookup(key, false) == Some(UiAction::Halt);
        let has_mission = self.approval.mission_id.is_some();
        match (key_name(key).as_str(), self.ending(ui)) {
            _ if is_halt && let Some(halt) = self.halt.clone() => {
                ui.send(halt, self.reason());
                return AfterKey::Close;
            }
            ("Enter" | "Esc" | "n" | "q", ending) => {
                if ending.is_none() && self.sent.is_none() {
                    ui.say(Level::Info, "nothing was sent: the request is still waiting");
                }
                return AfterKey::Close;
            }
            ("Up", _) => ui.overlay_scroll.move_by(-1),
            ("Down", _) => ui.overlay_scroll.move_by(1),
            ("y" | "m" | "e" | "d", Some(ending)) => ui.warn(format!("nothing was sent: {ending}")),
            ("d", _) => self.mode = Mode::Denying,
            _ if self.sent.is_some() => dialog_keys::ignore(key, ui),
            ("e", _) => self.mode = Mode::Editing(InputsEditor::new(&self.inputs, ui.charset())),
            (name @ ("y" | "m"), _) if name == "y" || has_mission => {
                if dialog_keys::confirms(ui, key, false) {
                    self.allow(ui, name == "m");
                }
            }
            _ => dialog_keys::ignore(key, ui),
        }
        AfterKey::Stay
    }

    /// Every input, and what an edit has changed or removed.
    fn input_words(&self) -> String {
        let asked = self.approval.inputs.value();
        let (before, after) = (json::leaves(&asked), json::leaves(&self.inputs));
        let find = |all: &[(String, &Value)], path: &str| {
            all.iter().find(|(other, _)| other == path).map(|(_, value)| (*value).clone())
        };
        let shown = after.iter().map(|(path, value)| match find(&before, path) {
            Some(old) if json::is_same(&old, value) => format!("{path} = {value}"),
            Some(old) => format!("{path} = {value} (was {old})"),
            None => format!("{path} = {value} (added)"),
        });
        let removed = before.iter().filter(|(path, _)| find(&after, path).is_none());
        let all = shown.chain(removed.map(|(path, _)| format!("{path} is removed"))).join(", ");
        if all.is_empty() { "none".into() } else { all }
    }

    fn details(&self, ui: &UiState, width: usize) -> Vec<Phrase> {
        let Approval { goal, capability, tool, step_index, steps_to_come, cause, .. } =
            &self.approval;
        let what = match (step_index, capability) {
            (Some(index), Some(capability)) => format!("step {}, {capability}", index + 1),
            _ => format!("a direct call of {tool}"),
        };
        let to_come = match steps_to_come.join("; ") {
            none if none.is_empty() => step_index.map(|_| "nothing: this is the last step".into()),
            some => Some(some),
        };
        let policy = ui.fleet.runner(&self.runner).and_then(RunnerView::policy);
        let policy = policy.filter(|policy| !policy.dry_run);
        let tone = if self.is_edited() { Tone::Warning } else { Tone::Strong };
        let rows = [
            ("goal", Tone::Normal, goal.clone()),
            ("what", Tone::Normal, Some(what)),
            (if self.is_edited() { "EDITED" } else { "inputs" }, tone, Some(self.input_words())),
            ("REFUSED", Tone::Alert, self.with_edit(|edit| policy?.judge(&edit).err()).flatten()),
            ("then", Tone::Normal, to_come),
            ("why", Tone::Quiet, Some(cause.clone())),
        ];
        let rows = rows.into_iter().filter_map(|(label, tone, text)| Some((label, tone, text?)));
        rows.flat_map(|(label, tone, text)| labelled(ui, label, tone, &text, width)).collect()
    }

    /// The lines that stay at the foot of the dialog, however far it is scrolled.
    fn foot(&self, ui: &UiState, width: usize) -> Vec<Phrase> {
        let label = |text| Phrase::default().column(quiet(text), LABEL_WIDTH);
        let runner = ui.fleet.runner(&self.runner);
        let mut lines = vec![match (self.ending(ui), runner) {
            (None, Some(runner)) => {
                let left = words::age(runner.ms_left(&self.approval, ui.now));
                let left = format!("{left} left; with no answer, nothing runs");
                label("time").and(Tone::Warning, runner.dated(left, ui.now))
            }
            (ending, _) => label("ended").and(Tone::Alert, ending.unwrap_or_default()),
        }];
        let choices = Phrase::default();
        let choices = match self.mode {
            Mode::Editing(_) => {
                choices.hint("Enter", "done: see it, then allow").hint("Esc", "drop the edit")
            }
            Mode::Denying => {
                lines.push(
                    label("reason").then(self.reason.phrase(width.saturating_sub(LABEL_WIDTH + 1))),
                );
                let told = denial_words(&ui.settings.operator, self.reason());
                lines.extend(labelled(ui, "told", Tone::Quiet, &told, width).into_iter().take(4));
                choices.hint("Enter", "deny, and tell the agent this").hint("Esc", "back")
            }
            Mode::Choosing if self.ending(ui).is_some() => choices.hint("Esc", "close"),
            Mode::Choosing => {
                let mut choices = choices.hint("y", "allow once");
                if self.approval.mission_id.is_some() {
                    choices = choices.hint("m", "allow whole mission");
                }
                choices = choices.hint("e", "edit").hint("d", "deny");
                if self.halt.is_some() {
                    choices = choices.hint(ui.key(UiAction::Halt), "halt");
                }
                choices.hint("n", "not now")
            }
        };
        lines.push(choices);
        lines
    }
}

/// Wraps `text` beside a label. Long text is wrapped in parts, since `wrap` cuts what it is given.
fn labelled(ui: &UiState, label: &str, tone: Tone, text: &str, width: usize) -> Vec<Phrase> {
    const PART_CHARS: usize = 1_000;
    let parts = text.chars().chunks(PART_CHARS);
    let lines = parts.into_iter().flat_map(|part| {
        ui.wrap(tone, &String::from_iter(part), width.saturating_sub(LABEL_WIDTH + 1))
    });
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    let label = |text| Phrase::default().column(quiet(text), LABEL_WIDTH);
    labels.zip(lines).map(|(text, line)| label(text).then(line)).collect()
}

impl Overlay for ApprovalDialog {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        let is_done = key.code == KeyCode::Enter
            || ui.settings.keys.lookup(key, true) == Some(UiAction::Review);
        match (&mut self.mode, key.code) {
            (Mode::Choosing, _) => return self.choose(key, ui),
            (_, KeyCode::Esc) => self.mode = Mode::Choosing,
            (Mode::Editing(editor), _) if is_done => match editor.inputs() {
                Ok(inputs) => (self.inputs, self.mode) = (inputs, Mode::Choosing),
                Err(mistake) => ui.warn(mistake),
            },
            (Mode::Editing(editor), _) => editor.key(key, ui),
            (Mode::Denying, KeyCode::Enter) => {
                ui.send(self.deny.clone(), self.reason());
                return AfterKey::Close;
            }
            (Mode::Denying, _) => self.reason.key(key),
        }
        AfterKey::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn is_editor(&self) -> bool {
        matches!(self.mode, Mode::Editing(_))
    }

    fn paste(&mut self, text: &str, _: &mut UiState) {
        match &mut self.mode {
            Mode::Editing(editor) => editor.paste(text),
            Mode::Denying => self.reason.paste(text),
            Mode::Choosing => {}
        }
    }

    fn answered(&mut self, id: &str, delivery: &Delivery, _: &LogLine, _: &mut UiState) -> bool {
        self.sent.take_if(|sent| sent == id).is_some()
            && matches!(delivery, Delivery::Answered(Ok(_)))
            && matches!(self.mode, Mode::Choosing)
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, area: Rect) {
        let width = WIDTH.min(area.width.saturating_sub(4).into());
        let (details, foot) = (self.details(ui, width), self.foot(ui, width));
        let rows = match &self.mode {
            Mode::Editing(editor) => editor.rows(),
            _ => details.len(),
        };
        let edited = self.with_edit(|it| format!("{}, as edited: {}", it.robot_id, it.summary()));
        let title = edited.unwrap_or_else(|| self.approval.question());
        let mut inside = canvas.panel(area, &title, WIDTH, rows + foot.len());
        canvas.lines(&mut take_bottom(&mut inside, foot.len()), foot);
        if let Mode::Editing(editor) = &self.mode {
            return editor.draw(canvas, inside);
        }
        if details.len() > inside.height.into() {
            let more = phrase(Tone::Warning, "There is more: ").hint("Up Down", "scroll");
            canvas.line(&mut take_bottom(&mut inside, 1), more);
        }
        let shown =
            layout::window(ui.overlay_scroll.text_top, None, details.len(), inside.height.into());
        canvas.layout.overlay.text_top = shown.start;
        canvas.lines(&mut inside, details.into_iter().skip(shown.start));
    }
}
