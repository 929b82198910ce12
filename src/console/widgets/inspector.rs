//! The inspector: the inputs, attempts and outputs of one step, and then facts about its mission.

use serde_json::Value;

use super::{
    badges::step_badge_in,
    details::{LABEL, in_a_row, inspector_width, labelled},
    plan, times,
};
use crate::{console::prelude::*, draft::template, fleet::StepView, protocol::Json};

const MAX_TREE_LINES: usize = 2_000;

pub struct InspectorLine {
    pub text: Phrase,
    /// The path of the output value that Enter folds or unfolds on this line.
    pub fold: Option<String>,
}

/// The inspector's lines for the open step. There are none unless the operator opened a mission.
pub fn inspected_lines(ui: &UiState) -> Vec<InspectorLine> {
    let open =
        ui.inspection.as_ref().and_then(|open| Some((ui.mission(&open.mission)?, open.step)));
    open.map(|(run, step)| lines(ui, run, run.1.step(step))).unwrap_or_default()
}

pub fn lines(ui: &UiState, run: MissionRef, step: StepView) -> Vec<InspectorLine> {
    let width = inspector_width(ui.size.width).saturating_sub(LABEL + 1);
    let mut sheet = InspectorLines { ui, lines: Vec::new(), width };
    for notice in step.notices() {
        sheet.text("warning", notice.level.into(), &notice.message);
    }
    if let Some(plan) = run.1.as_plan() {
        let error = step.error().map(|error| ("error", Tone::Alert, error.into()));
        let own = step.of_plan().map(plan::step_facts).unwrap_or_default();
        for (label, tone, text) in
            error.into_iter().chain(own).chain(plan::plan_facts(ui, run, plan))
        {
            sheet.text(label, tone, &text);
        }
        return sheet.lines;
    }
    if !step.unloaded().is_empty() {
        let text = match ui.inspection {
            Some(_) => "its large values have not come yet".into(),
            None => format!("{} loads its large values", ui.key(UiAction::Open)),
        };
        sheet.text("note", Tone::Warning, &text);
    }
    sheet.inputs(step);
    sheet.attempts(run, step);
    if step.is_truncated() {
        sheet.text("warning", Tone::Warning, "shortened by the runner; no rerun builds on it");
    }
    match step.outputs().map(Json::value) {
        Some(outputs) => sheet.outputs(&outputs, step.index),
        None => {
            let said = step.result().and_then(|result| result.message.as_deref());
            if let Some(message) = said.filter(|message| Some(*message) != step.error()) {
                sheet.text("message", Tone::Normal, message);
            }
        }
    }
    sheet.mission(ui, run);
    sheet.lines
}

struct InspectorLines<'a> {
    ui: &'a UiState,
    lines: Vec<InspectorLine>,
    /// The width of the text beside the labels.
    width: usize,
}

impl InspectorLines<'_> {
    fn add(&mut self, label: &str, lines: Vec<Phrase>) {
        self.lines.extend(labelled(label, lines).map(|text| InspectorLine { text, fold: None }));
    }

    fn text(&mut self, label: &str, tone: Tone, text: &str) {
        self.add(label, self.ui.wrap(tone, text, self.width));
    }

    /// Plain inputs share a line. Each template gets its own, with the value that it resolved to.
    fn inputs(&mut self, step: StepView) {
        let planned = step.definition().and_then(|plan| plan.inputs.as_ref()).map(Json::value);
        let resolved = step.inputs().map(Json::value);
        let fields = planned.as_ref().or(resolved.as_ref()).and_then(Value::as_object);
        let (mut literal, mut templated) = (Vec::new(), Vec::new());
        for (name, written) in fields.into_iter().flatten() {
            if planned.is_none() || template::references(written).is_empty() {
                literal.push(format!("{name} {written}"));
                continue;
            }
            let (tone, became) = match resolved.as_ref().map(|resolved| resolved.get(name)) {
                Some(Some(value)) => (Tone::Normal, value.to_string()),
                Some(None) => (Tone::Warning, "nothing".into()),
                None => (Tone::Normal, "not resolved".into()),
            };
            let text = format!("{name} {} {} {became}", template::as_text(written), glyph::BECOMES);
            templated.extend(self.ui.wrap(tone, &text, self.width));
        }
        let literal = (!literal.is_empty())
            .then(|| self.ui.wrap(Tone::Normal, &literal.join("   "), self.width));
        let edited = step.edited_inputs();
        if let Some(ran) = &edited {
            self.text("ran with", Tone::Warning, &format!("{}  (edited)", in_a_row(ran)));
        }
        let label = if edited.is_some() { "planned" } else { "inputs" };
        self.add(label, literal.into_iter().flatten().chain(templated).collect());
    }

    fn attempts(&mut self, run: MissionRef, step: StepView) {
        let attempts = step.attempts();
        let mut last_error = None;
        for attempt in &attempts {
            let badge = step_badge_in(run, attempt.state);
            let mut timing = String::new();
            if let Some(ended_at) = attempt.ended_at {
                timing = format!("  {}", words::duration(ended_at.abs_diff(attempt.started_at)));
            }
            if let Some(ms) = attempt.retry_in_ms {
                timing += &format!(", backoff {}", words::duration(ms));
            }
            let is_same_error = attempt.error.is_some() && attempt.error == last_error;
            last_error = attempt.error;
            let text =
                if is_same_error { "the same error" } else { attempt.error.unwrap_or(&badge.text) };
            let signs = std::iter::once(badge.glyph).chain(std::iter::repeat(' '));
            let lines = signs.zip(self.ui.wrap(badge.tone, text, self.width.saturating_sub(2)));
            let signed =
                lines.map(|(sign, line)| phrase(badge.tone, format!("{sign} ")).then(line));
            let mut lines: Vec<_> = signed.collect();
            match lines
                .last_mut()
                .filter(|last| self.ui.width_of(last) + timing.len() <= self.width)
            {
                Some(last) => *last = std::mem::take(last).quiet(timing),
                None => lines.push(quiet(timing)),
            }
            self.add(&format!("try {}/{}", attempt.number, step.max_attempts()), lines);
        }
        let is_reported =
            |error: &&str| attempts.iter().any(|attempt| attempt.error == Some(error));
        if let Some(error) = step.error().filter(|error| !is_reported(error)) {
            self.text("error", Tone::Alert, error);
        }
    }

    fn outputs(&mut self, outputs: &Value, step: usize) {
        let mut tree = Tree { ui: self.ui, lines: Vec::new(), width: self.width };
        match children(outputs) {
            fields if fields.is_empty() => tree.add("", outputs, step.to_string(), 0),
            fields => tree.add_all(fields, &step.to_string(), 0),
        }
        let (texts, folds): (Vec<_>, Vec<_>) =
            tree.lines.into_iter().map(|l| (l.text, l.fold)).unzip();
        self.lines.extend(
            labelled("outputs", texts).zip(folds).map(|(text, fold)| InspectorLine { text, fold }),
        );
    }

    fn mission(&mut self, ui: &UiState, (runner, mission): MissionRef) {
        let start = mission.start();
        let by = start.and_then(|start| start.by.as_deref().or(start.adapter.as_deref()));
        let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
        let began = times::exact(ui, runner, mission.started_at);
        self.text("mission", Tone::Quiet, &format!("started {began}{by}{SEPARATOR}{}", mission.id));
        if let Some(original) = start.and_then(|start| start.rerun_of.as_deref()) {
            self.text("rerun of", Tone::Normal, original);
        }
        for rerun in runner.record.reruns_of(&mission.id) {
            let text = format!("{}{SEPARATOR}{}", rerun.id, runner.status(rerun).word());
            self.text("rerun as", Tone::Normal, &text);
        }
        if let Some(control) = mission.control() {
            let what = match (control.token.cancelled, control.token.paused) {
                (true, _) => "cancel",
                (_, true) => "pause",
                _ => "resume",
            };
            let why = mission.stop_reason().map(|why| format!(": {why}")).unwrap_or_default();
            let by = control.by.as_deref().unwrap_or("the agent");
            self.text(what, Tone::Normal, &format!("by {by}{why}"));
        }
        if let Some(failure) = mission.failure().filter(|_| mission.failed_step().is_none()) {
            self.text("cause", Tone::Alert, &failure);
        }
        for notice in mission.notices().filter(|notice| notice.step_index.is_none()) {
            self.text("notice", notice.level.into(), &notice.message);
        }
        let goal = mission.definition().and_then(|plan| plan.goal());
        if let Some(goal) = goal.filter(|goal| goal.len() > self.width) {
            self.text("goal", Tone::Normal, goal);
        }
    }
}

fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), value)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, v)| (at.to_string(), v)).collect()
        }
        _ => Vec::new(),
    }
}

struct Tree<'a> {
    ui: &'a UiState,
    lines: Vec<InspectorLine>,

    width: usize,
}

impl Tree<'_> {
    fn add_all(&mut self, fields: Vec<(String, &Value)>, parent: &str, depth: usize) {
        for (index, (name, value)) in fields.iter().enumerate() {
            if self.lines.len() >= MAX_TREE_LINES {
                let text = format!("{} {} more", glyph::MORE, fields.len() - index);
                return self.lines.push(InspectorLine { text: quiet(text), fold: None });
            }
            self.add(name, value, format!("{parent}/{index}"), depth);
        }
    }

    fn add(&mut self, name: &str, value: &Value, path: String, depth: usize) {
        let indent = || Phrase::default().gap(2 * depth);
        let fields = children(value);
        if fields.is_empty() {
            let width = self.width.saturating_sub(2 * depth);
            let lines = self.ui.wrap(Tone::Normal, format!("{name} {value}").trim_start(), width);
            let lines = lines.into_iter().map(|line| indent().then(line));
            return self.lines.extend(lines.map(|text| InspectorLine { text, fold: None }));
        }
        let is_open = self.ui.inspection.as_ref().is_some_and(|it| it.unfolded.contains(&path));
        let text = match is_open {
            true => indent().plain(format!("{} {name}", glyph::UNFOLDED)),
            false => indent().plain(format!("{} {name} ", glyph::FOLDED)).quiet(value.to_string()),
        };
        self.lines.push(InspectorLine { text, fold: Some(path.clone()) });
        if is_open {
            self.add_all(fields, &path, depth + 1);
        }
    }
}
