//! An editor for a mission's JSON, which lints it as the operator types.

use ratatui::{
    style::Style,
    widgets::{Clear, Widget},
};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::{
    overlay::{AfterKey, Overlay},
    review::{Review, finding_lines},
};
use crate::{
    console::{lookup::focus_step, phrase::Charset, prelude::*},
    draft::{self, Finding},
    protocol::{Mission, limits},
    text,
};

const KEPT_DRAFTS: usize = 16;
const FINDING_ROWS: usize = 4;
/// This is enough for the largest allowed mission once it is pretty-printed.
const MAX_BYTES: usize = 4 * limits::MISSION_BYTES;

pub struct Editor {
    mission: MissionKey,
    plan: Mission,
    title: String,
    reason: Option<String>,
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
        let original = draft::pretty(plan);
        let kept = ui.drafts.get(&original);
        let mut editor = Self {
            mission: MissionKey::of(runner, mission),
            plan: plan.clone(),
            title: mission.title().into(),
            reason: reason.map(String::from),
            area: TextArea::new(sanitized_lines(
                ui.charset(),
                kept.unwrap_or(&original).trim_end(),
            )),
            is_kept_draft: kept.is_some(),
            original,
            findings: None,
            charset: ui.charset(),
        };
        let step = ui.inspection.as_ref().map_or(focus_step(mission).index, |open| open.step);
        let line = line_of_step(editor.area.lines(), step).unwrap_or(0);
        let indent = editor.area.lines().get(line).map_or(0, |l| l.len() - l.trim_start().len());
        editor.jump(line, indent);
        editor.area.set_tab_length(2);
        editor.area.set_wrap_mode(WrapMode::Glyph);
        editor.area.set_cursor_line_style(Style::new());
        editor.area.set_line_number_style(Style::new().dim());
        editor
    }

    fn jump(&mut self, line: usize, column: usize) {
        let narrow = |place: usize| u16::try_from(place).unwrap_or(u16::MAX);
        self.area.move_cursor(CursorMove::Jump(narrow(line), narrow(column)));
    }

    fn text(&self) -> String {
        self.area.lines().join("\n") + "\n"
    }

    fn lint(&self, ui: &UiState) -> Vec<Finding> {
        let recorded = ui.mission(&self.mission).map(|(_, run)| run.recorded_outputs().for_lint());
        RunnerView::lint(ui.fleet.runner(&self.mission.runner), &self.text(), recorded.as_ref())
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
            Ok(edited) => {
                let (key, findings) = (self.mission.clone(), self.lint(ui));
                let review =
                    Review::new(ui, key, &self.plan, edited, findings, self.reason.clone());
                AfterKey::Open(Box::new(review))
            }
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
        let mut is_changed = false;
        match ui.settings.keys.lookup(key, true) {
            Some(UiAction::Review) => return self.review(ui),
            Some(UiAction::ExternalEditor) => ui.effects.push(ConsoleEffect::Edit(self.text())),
            Some(UiAction::Undo) => is_changed = self.area.undo(),
            Some(UiAction::Revert) => self.replace_text(&self.original.clone()),
            _ if key.code == KeyCode::Esc => {
                self.keep_draft(ui);
                if ui.drafts.contains_key(&self.original) {
                    let key = ui.key(UiAction::Edit);
                    ui.say(Level::Info, format!("draft kept: {key} reopens it"));
                }
                return AfterKey::Close;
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
        let mut title = strong(format!("Edit {}", self.title));
        if let Some(failure) = ui.mission(&self.mission).and_then(|(_, run)| run.failure()) {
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
        if !area.is_empty() {
            self.area.render(area, canvas.buffer);
        }
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        Phrase::default()
            .hint(ui.key(UiAction::Review), "review and run")
            .hint(ui.key(UiAction::ExternalEditor), "$EDITOR")
            .hint(ui.key(UiAction::Revert), "start again")
            .hint("Esc", "close")
    }
}
