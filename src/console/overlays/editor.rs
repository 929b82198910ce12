//! An editor for a mission's JSON, which lints it as the operator types.

use ratatui::{
    style::Style,
    widgets::{Clear, Widget},
};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};
use serde_json::Value;

use super::{
    completion::{self, Completed},
    launch::{Destination, Launch},
    overlay::{AfterKey, Overlay},
    review::{Review, finding_lines},
};
use crate::{
    console::{lookup::focus_step, phrase::Charset, prelude::*},
    draft::{self, Finding},
    protocol::{Json, Mission, limits},
    text,
};

const BLANK_CAPABILITY: &str = r#""capability": """#;
const KEPT_DRAFTS: usize = 16;
const FINDING_ROWS: usize = 4;
/// This is enough for the largest allowed mission once it is pretty-printed.
const MAX_BYTES: usize = 4 * limits::MISSION_BYTES;

enum Purpose {
    Rerun { mission: MissionKey, plan: Mission, reason: Option<String> },
    New(Destination),
}

pub struct Editor {
    purpose: Purpose,
    title: String,
    /// The ways to complete the name that the cursor was in, with the one in use first.
    completions: Vec<Completed>,
    original: String,
    area: TextArea<'static>,
    /// This is `None` until the current text has been linted.
    findings: Option<Vec<Finding>>,
    is_kept_draft: bool,
    charset: Charset,
}

/// Splits text at any kind of line ending, and removes whatever a terminal would act on.
pub(super) fn sanitized_lines(charset: Charset, text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n");
    let sanitize = |line| charset.escape(&text::clean_json(line), |_| false).into_owned();
    text.split(['\n', '\r']).map(sanitize).collect()
}

/// The line on which [`draft::pretty`] puts a step's inputs, or else the step's first field.
fn line_of_step(lines: &[String], index: usize) -> Option<usize> {
    let opens_step = |(_, line): &(usize, &String)| line.trim_end() == "    {";
    let (opening, _) = lines.iter().enumerate().filter(opens_step).nth(index)?;
    let mut fields = lines.iter().skip(opening + 1).take_while(|line| line.starts_with("     "));
    let inputs = fields.position(|line| line.trim_start().starts_with("\"inputs\""));
    Some(opening + 1 + inputs.unwrap_or(0))
}

impl Editor {
    pub fn new(ui: &UiState, run: MissionRef, plan: &Mission, reason: Option<&str>) -> Self {
        let (runner, mission) = run;
        let (key, reason) = (MissionKey::of(runner, mission), reason.map(String::from));
        let purpose = Purpose::Rerun { mission: key, plan: plan.clone(), reason };
        let mut editor =
            Self::open(ui, purpose, format!("Edit {}", mission.title()), draft::pretty(plan));
        let step = ui.inspection.as_ref().map_or(focus_step(mission).index, |open| open.step);
        let line = line_of_step(editor.area.lines(), step).unwrap_or(0);
        let indent = editor.area.lines().get(line).map_or(0, |l| l.len() - l.trim_start().len());
        editor.jump(line, indent);
        editor
    }

    pub(super) fn of_new(ui: &UiState, destination: Destination, text: &str) -> Self {
        let title = format!("New mission on {}", destination.words());
        let mut editor = Self::open(ui, Purpose::New(destination), title, text.into());
        editor.jump_to_blank_capability();
        editor
    }

    fn open(ui: &UiState, purpose: Purpose, title: String, original: String) -> Self {
        let (kept, charset) = (ui.drafts.get(&original), ui.charset());
        let mut area =
            TextArea::new(sanitized_lines(charset, kept.unwrap_or(&original).trim_end()));
        area.set_tab_length(2);
        area.set_wrap_mode(WrapMode::Glyph);
        area.set_cursor_line_style(Style::new());
        area.set_line_number_style(Style::new().dim());
        let (is_kept_draft, completions) = (kept.is_some(), Vec::new());
        Self { purpose, title, completions, area, is_kept_draft, original, findings: None, charset }
    }

    fn jump_to_blank_capability(&mut self) {
        let mut lines = self.area.lines().iter().enumerate().rev();
        let found = lines.find_map(|(row, line)| {
            Some((row, line[..line.find(BLANK_CAPABILITY)?].chars().count()))
        });
        found
            .into_iter()
            .for_each(|(row, column)| self.jump(row, column + BLANK_CAPABILITY.len() - 1));
    }

    fn rerun_of<'a>(&self, ui: &'a UiState) -> Option<MissionRef<'a>> {
        let Purpose::Rerun { mission, .. } = &self.purpose else { return None };
        ui.mission(mission)
    }

    fn runner<'a>(&self, ui: &'a UiState) -> Option<&'a RunnerView> {
        ui.fleet.runner(match &self.purpose {
            Purpose::Rerun { mission, .. } => &mission.runner,
            Purpose::New(destination) => destination.first_runner()?,
        })
    }

    /// The cursor's line, split at the cursor.
    fn around_cursor(&self) -> (&str, &str) {
        let cursor = self.area.cursor();
        let line = &self.area.lines()[cursor.0];
        line.split_at(line.char_indices().nth(cursor.1).map_or(line.len(), |(at, _)| at))
    }

    /// Completes the name at the cursor, or goes on to its next completion. `None` if it has none.
    fn complete(&mut self, ui: &UiState, mut earlier: Vec<Completed>) -> Option<()> {
        let row = self.area.cursor().0;
        if earlier.is_empty() {
            let (before, after) = self.around_cursor();
            let above = self.area.lines()[..row].concat() + before;
            earlier = completion::completions(self.runner(ui)?, &above, before, after);
        } else {
            earlier.rotate_left(1);
        }
        let (line, at) = earlier.first()?;
        self.area.move_cursor(CursorMove::Head);
        self.area.delete_str(self.area.lines()[row].chars().count());
        self.area.insert_str(sanitized_lines(self.charset, line).concat());
        self.jump(row, line[..*at].chars().count());
        (self.completions, self.findings) = (earlier, None);
        Some(())
    }

    /// Adds a blank step, which needs the text to be a mission.
    fn add_step(&mut self, ui: &mut UiState) {
        let Ok(mission) = draft::parse(&self.text()) else {
            return ui.warn("fix the mistake first");
        };
        let mut whole = mission.json().value();
        let id = format!("step{}", mission.steps().len() + 1);
        whole["steps"].as_array_mut().into_iter().for_each(|steps| steps.push(Value::Null));
        let Ok(longer) = Mission::from_json(Json::of(&whole)) else { return };
        let text = draft::pretty(&longer);
        let Some((before, after)) = text.rsplit_once("\n    null") else { return };
        self.replace_text(&format!(
            "{before}\n    {{\"id\": \"{id}\", {BLANK_CAPABILITY}, \"inputs\": {{}}}}{after}"
        ));
        self.jump_to_blank_capability();
    }

    fn jump(&mut self, line: usize, column: usize) {
        let narrow = |place: usize| u16::try_from(place).unwrap_or(u16::MAX);
        self.area.move_cursor(CursorMove::Jump(narrow(line), narrow(column)));
    }

    fn text(&self) -> String {
        self.area.lines().join("\n") + "\n"
    }

    fn lint(&self, ui: &UiState) -> Vec<Finding> {
        let recorded = self.rerun_of(ui).map(|(_, run)| run.recorded_outputs().for_lint());
        RunnerView::lint(self.runner(ui), &self.text(), recorded.as_ref())
    }

    fn keep_draft(&self, ui: &mut UiState) {
        let lines = |text: &str| sanitized_lines(self.charset, text.trim_end());
        ui.drafts.shift_remove(&self.original);
        if lines(&self.text()) != lines(&self.original) {
            ui.drafts.insert(self.original.clone(), self.text());
        }
        if ui.drafts.len() > KEPT_DRAFTS {
            ui.drafts.shift_remove_index(0);
        }
    }

    fn review(&mut self, ui: &mut UiState) -> AfterKey {
        self.keep_draft(ui);
        match draft::parse(&self.text()) {
            Ok(edited) => AfterKey::Open(match &self.purpose {
                Purpose::Rerun { mission, plan, reason } => Box::new(Review::new(
                    ui,
                    mission.clone(),
                    plan,
                    edited,
                    self.lint(ui),
                    reason.clone(),
                )),
                Purpose::New(destination) => {
                    Box::new(Launch::new(ui, destination, edited, self.original.clone()))
                }
            }),
            Err(finding) => {
                self.jump(finding.line.saturating_sub(1), finding.column.saturating_sub(1));
                ui.warn("it cannot run until this error is fixed");
                AfterKey::Stay
            }
        }
    }
}

impl Overlay for Editor {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        let (mut is_changed, completions) = (false, std::mem::take(&mut self.completions));
        match ui.settings.keys.lookup(key, true) {
            Some(UiAction::Review) => return self.review(ui),
            Some(UiAction::ExternalEditor) => ui.effects.push(ConsoleEffect::Edit(self.text())),
            Some(UiAction::AddStep) => self.add_step(ui),
            _ if key.code == KeyCode::Tab && self.complete(ui, completions).is_some() => {}
            Some(UiAction::Undo) => is_changed = self.area.undo(),
            Some(UiAction::Revert) => {
                self.replace_text(&self.original.clone());
                self.jump_to_blank_capability();
            }
            _ if key.code == KeyCode::Esc => {
                self.keep_draft(ui);
                if ui.drafts.contains_key(&self.original) {
                    let key = ui.key(if self.rerun_of(ui).is_some() {
                        UiAction::Edit
                    } else {
                        UiAction::New
                    });
                    ui.say(Level::Info, format!("draft kept: {key} reopens it"));
                }
                return AfterKey::CloseAll;
            }
            _ if matches!(key.code, KeyCode::Char(typed) if text::is_unsafe_to_print(typed)) => {}
            _ => is_changed = self.area.input(key),
        }
        self.findings.take_if(|_| is_changed);
        AfterKey::Stay
    }

    fn is_editor(&self) -> bool {
        true
    }

    fn scroll(&mut self, rows: isize, _: &mut UiState) {
        self.area.scroll((rows as i16, 0));
    }

    fn paste(&mut self, text: &str, ui: &mut UiState) {
        if self.text().len() + text.len() > MAX_BYTES {
            return ui.warn("not pasted: a mission is at most 1 MiB");
        }
        self.area.insert_str(sanitized_lines(self.charset, text).join("\n"));
        self.findings = None;
    }

    fn replace_text(&mut self, text: &str) {
        let cursor = self.area.cursor();
        self.area.select_all();
        self.area.insert_str(sanitized_lines(self.charset, text.trim_end()).join("\n"));
        self.jump(cursor.0, cursor.1);
        (self.findings, self.is_kept_draft) = (None, false);
    }

    fn refresh(&mut self, ui: &UiState) {
        if self.findings.is_none() {
            self.findings = Some(self.lint(ui));
        }
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let mut title = strong(&self.title);
        if let Some(failure) = self.rerun_of(ui).and_then(|(_, run)| run.failure()) {
            title = title.quiet(SEPARATOR).and(Tone::Alert, failure);
        }
        let kept = if self.is_kept_draft { "your kept draft" } else { "" };
        canvas.rule(&mut area, title, phrase(Tone::Warning, kept));

        let findings = self.findings.as_deref().unwrap_or_default();
        let cursor = self.area.cursor();
        let mut nearest: Vec<_> = findings.iter().collect();
        nearest.sort_by_key(|finding| (!finding.is_error(), finding.line.abs_diff(cursor.0 + 1)));
        let lines =
            nearest.iter().flat_map(|finding| finding_lines(ui, finding, area.width.into()));
        let lines: Vec<_> = lines.take(FINDING_ROWS).collect();
        let mut foot = take_bottom(&mut area, lines.len() + 1);
        let verdict = match findings.len() {
            0 => phrase(Tone::Good, format!("{} no problems found", glyph::OK)),
            count => phrase(Tone::Warning, words::count(count, "problem")),
        };
        let place = format!("line {}, column {}", cursor.0 + 1, cursor.1 + 1);
        canvas.rule(&mut foot, verdict, quiet(place));
        canvas.lines(&mut foot, lines);
        let typed = completion::typed_capability(self.around_cursor().0);
        if let Some(runner) =
            self.runner(ui).filter(|_| typed.is_some() || self.rerun_of(ui).is_none())
        {
            let typed = typed.filter(|_| self.completions.is_empty()).unwrap_or_default();
            let lines = completion::capability_lines(runner, typed);
            let rows = lines.len().min(usize::from(area.height / 2));
            let mut foot = take_bottom(&mut area, rows + usize::from(rows > 0));
            let more = if rows < lines.len() {
                format!("{} more: type their first letters", lines.len() - rows)
            } else {
                String::new()
            };
            canvas.rule(&mut foot, strong(format!("capabilities of {}", runner.name)), quiet(more));
            canvas.lines(&mut foot, lines);
        }
        if !area.is_empty() {
            self.area.render(area, canvas.buffer);
        }
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        let hints = Phrase::default().hint(ui.key(UiAction::Review), "review, run");
        let external = Phrase::default().hint(ui.key(UiAction::ExternalEditor), "$EDITOR");
        let hints = match self.purpose {
            Purpose::Rerun { .. } => {
                hints.then(external).hint(ui.key(UiAction::Revert), "start again")
            }
            Purpose::New(_) => hints
                .hint("Tab", "complete")
                .hint(ui.key(UiAction::AddStep), "add step")
                .then(external),
        };
        hints.hint("Esc", "close")
    }
}
