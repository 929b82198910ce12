//! A mission's JSON, linted as one types.

use crossterm::event::{KeyCode, KeyEvent};
use indexmap::IndexMap;
use ratatui::{
    layout::Rect,
    style::Style,
    widgets::{Clear, Widget},
};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::{Flow, Overlay, review::Review};
use crate::{
    console::{
        app::{App, ConsoleEffect},
        canvas::{Canvas, Phrase, phrase, spelled, take_bottom, wrapped},
        glyph::{self, SEPARATOR},
        keymap::Act,
        list::MissionKey,
        targets::{Run, telling_step},
        theme::Tone,
    },
    draft::{self, Finding},
    fleet::{RunnerView, words},
    protocol::{Level, Mission, limits},
    text,
};

const KEPT_DRAFTS: usize = 16;
const FINDING_ROWS: usize = 4;
/// Room for the largest mission, laid out.
const MAX_BYTES: usize = 4 * limits::MISSION_BYTES;

/// Edits that have not run, by the text that they began from: an agent's next try at the same
/// plan is another mission, and the draft should still be there.
#[derive(Default)]
pub struct Drafts(IndexMap<String, String>);

impl Drafts {
    fn keep(&mut self, original: &str, draft: String) {
        self.forget(original);
        if inert_lines(draft.trim_end()) != inert_lines(original.trim_end()) {
            self.0.insert(original.into(), draft);
        }
        if self.0.len() > KEPT_DRAFTS {
            self.0.shift_remove_index(0);
        }
    }

    pub(super) fn forget(&mut self, original: &str) {
        self.0.shift_remove(original);
    }
}

pub struct Editor {
    mission: MissionKey,
    plan: Mission,
    title: String,
    reason: Option<String>,
    original: String,
    area: TextArea<'static>,
    /// `None` until the text as it stands has been linted.
    findings: Option<Vec<Finding>>,
    is_kept_draft: bool,
}

pub(super) fn finding_lines(finding: &Finding, width: usize) -> Vec<Phrase> {
    let tone = if finding.is_error() { Tone::Alert } else { Tone::Warning };
    wrapped(tone, &finding.to_string(), width)
}

/// Any line ending becomes `\n`, and nothing is left that a terminal would act on.
fn inert_lines(text: &str) -> Vec<String> {
    let text = text.replace("\r\n", "\n");
    text.split(['\n', '\r']).map(|line| spelled(&text::clean_json(line), |_| false)).collect()
}

/// Where [`draft::pretty`] puts the inputs of a step, or else the step.
fn line_of_step(lines: &[String], index: usize) -> Option<usize> {
    let opens_step = |(_, line): &(usize, &String)| line.trim_end() == "    {";
    let (opening, _) = lines.iter().enumerate().filter(opens_step).nth(index)?;
    let mut fields = lines.iter().skip(opening + 1).take_while(|line| line.starts_with("     "));
    let inputs = fields.position(|line| line.trim_start().starts_with("\"inputs\""));
    Some(opening + 1 + inputs.unwrap_or(0))
}

impl Editor {
    pub fn new(app: &App, (runner, mission): Run, plan: &Mission, reason: Option<&str>) -> Self {
        let original = draft::pretty(plan);
        let kept = app.drafts.0.get(&original);
        let mut editor = Self {
            mission: MissionKey::of(runner, mission),
            plan: plan.clone(),
            title: mission.title().into(),
            reason: reason.map(String::from),
            area: TextArea::new(inert_lines(kept.unwrap_or(&original).trim_end())),
            is_kept_draft: kept.is_some(),
            original,
            findings: None,
        };
        let step = app.inspection.as_ref().map_or(telling_step(mission).index, |open| open.step);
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

    fn lint(&self, app: &App) -> Vec<Finding> {
        let recorded = app.mission(&self.mission).map(|(_, run)| run.recorded_outputs().for_lint());
        RunnerView::lint(app.fleet.runner(&self.mission.runner), &self.text(), recorded.as_ref())
    }

    fn review(&mut self, app: &mut App) {
        app.drafts.keep(&self.original, self.text());
        match draft::parse(&self.text()) {
            Ok(edited) => {
                let (key, findings) = (self.mission.clone(), self.lint(app));
                let review =
                    Review::new(app, key, &self.plan, edited, findings, self.reason.clone());
                app.overlays.push(Box::new(review));
            }
            Err(finding) => {
                self.jump(finding.line.saturating_sub(1), finding.column.saturating_sub(1));
                app.say(Level::Warning, "it cannot run until this error is fixed");
            }
        }
    }
}

impl Overlay for Editor {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        let mut is_changed = false;
        match app.settings.keys.lookup(key, true) {
            Some(Act::Review) => self.review(app),
            Some(Act::ExternalEditor) => app.effects.push(ConsoleEffect::Edit(self.text())),
            Some(Act::Undo) => is_changed = self.area.undo(),
            Some(Act::Revert) => self.replace_text(&self.original.clone()),
            _ if key.code == KeyCode::Esc => {
                app.drafts.keep(&self.original, self.text());
                if app.drafts.0.contains_key(&self.original) {
                    app.say(Level::Info, format!("draft kept: {} reopens it", app.key(Act::Edit)));
                }
                return Flow::Close;
            }
            _ if matches!(key.code, KeyCode::Char(typed) if text::is_unsafe_to_print(typed)) => {}
            _ => is_changed = self.area.input(key),
        }
        self.findings.take_if(|_| is_changed);
        Flow::Stay
    }

    fn is_editor(&self) -> bool {
        true
    }

    fn scroll(&mut self, rows: isize) {
        self.area.scroll((rows as i16, 0));
    }

    fn paste(&mut self, text: &str, app: &mut App) {
        if self.text().len() + text.len() > MAX_BYTES {
            return app.say(Level::Warning, "not pasted: a mission is at most 1 MiB");
        }
        self.area.insert_str(inert_lines(text).join("\n"));
        self.findings = None;
    }

    fn replace_text(&mut self, text: &str) {
        let cursor = self.area.cursor();
        self.area.select_all();
        self.area.insert_str(inert_lines(text.trim_end()).join("\n"));
        self.jump(cursor.0, cursor.1);
        (self.findings, self.is_kept_draft) = (None, false);
    }

    fn follow(&mut self, app: &App) {
        if self.findings.is_none() {
            self.findings = Some(self.lint(app));
        }
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let mut title = phrase(Tone::Strong, format!("Edit {}", self.title));
        if let Some(failure) = app.mission(&self.mission).and_then(|(_, run)| run.failure()) {
            title = title.and(Tone::Quiet, SEPARATOR).and(Tone::Alert, failure);
        }
        let kept = if self.is_kept_draft { "your kept draft" } else { "" };
        canvas.rule(&mut area, title, phrase(Tone::Warning, kept));

        let findings = self.findings.as_deref().unwrap_or_default();
        let cursor = self.area.cursor();
        let mut nearest: Vec<_> = findings.iter().collect();
        nearest.sort_by_key(|finding| (!finding.is_error(), finding.line.abs_diff(cursor.0 + 1)));
        let lines = nearest.iter().flat_map(|finding| finding_lines(finding, area.width.into()));
        let lines: Vec<_> = lines.take(FINDING_ROWS).collect();
        let mut foot = take_bottom(&mut area, lines.len() + 1);
        let verdict = match findings.len() {
            0 => phrase(Tone::Good, format!("{} no problems found", glyph::OK)),
            count => phrase(Tone::Warning, words::count(count, "problem")),
        };
        let place = format!("line {}, column {}", cursor.0 + 1, cursor.1 + 1);
        canvas.rule(&mut foot, verdict, phrase(Tone::Quiet, place));
        canvas.lines(&mut foot, lines);
        if !area.is_empty() {
            self.area.render(area, canvas.buffer);
        }
    }

    fn hints(&self, app: &App) -> Phrase {
        Phrase::default()
            .hint(app.key(Act::Review), "review and run")
            .hint(app.key(Act::ExternalEditor), "$EDITOR")
            .hint(app.key(Act::Revert), "start again")
            .hint("Esc", "close")
    }
}
