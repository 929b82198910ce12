//! Shows a rerun beside its original mission, step by step.

use color_eyre::eyre::Result;
use indexmap::IndexSet;
use ratatui::widgets::{Clear, Widget};
use serde_json::Value;
use similar::{Algorithm, DiffTag};

use super::{
    overlay::{AfterKey, Overlay},
    pager,
};
use crate::{
    console::{
        prelude::*,
        widgets::{mission_badge, step_badge},
    },
    fleet::StepView,
    protocol::{Json, rpc::HistoryQuery},
};

const LABEL: usize = 18;
/// At most this many differences are shown for one step. A saved recording has all of them.
const MAX_DIFFERENCES: usize = 40;

pub struct Compare {
    original: MissionKey,
    rerun: MissionKey,
}

impl Compare {
    /// A rerun is compared with what it reran, and an original with its newest rerun.
    pub fn open(ui: &mut UiState) -> Result<Self, &'static str> {
        let (runner, mission) = ui.shown_mission().ok_or("select a mission first")?;
        let own = MissionKey::of(runner, mission);
        let (original, rerun) = match mission.start().and_then(|start| start.rerun_of.as_deref()) {
            Some(id) => (MissionKey { runner: own.runner.clone(), id: id.into() }, own),
            None => {
                let rerun = runner.record.reruns_of(&mission.id).next();
                let rerun = rerun.ok_or("this mission is no rerun, and has none")?;
                (own, MissionKey::of(runner, rerun))
            }
        };
        if ui.mission(&original).is_none() {
            let query = HistoryQuery { id: Some(original.id.to_string()), ..Default::default() };
            ui.request(original.runner.clone(), LinkRequest::Find(query));
        }
        Ok(Self { original, rerun })
    }
}

type Pair<'a> = [Option<StepView<'a>>; 2];

/// Pairs steps by name, not index, since a rerun can skip the first steps and an edit can add some.
fn pairs<'a>(old: &'a MissionRun, new: &'a MissionRun) -> Vec<Pair<'a>> {
    // Matching starts at the end, so that a name used twice pairs with the original's later step.
    let names = |run: &'a MissionRun| Vec::from_iter(run.steps().rev().map(|step| step.name()));
    let step = |run: &'a MissionRun, index: usize| run.step(run.step_count() - 1 - index);
    let mut pairs = Vec::new();
    for change in similar::capture_diff_slices(Algorithm::Myers, &names(old), &names(new)) {
        let (tag, olds, news) = change.as_tag_tuple();
        let olds = olds.map(|index| Some(step(old, index)));
        let news = news.map(|index| Some(step(new, index)));
        match tag {
            DiffTag::Equal => pairs.extend(olds.zip(news).map(Pair::from)),
            _ => pairs.extend(news.map(|new| [None, new]).chain(olds.map(|old| [old, None]))),
        }
    }
    pairs.reverse();
    pairs
}

fn outcome(step: StepView, until: i64) -> Phrase {
    let took = step.duration_ms(until).filter(|_| !step.attempts().is_empty());
    let took = took.map(|ms| format!("  {}", words::duration(ms))).unwrap_or_default();
    let tries = step.attempts().len();
    let tries = if tries > 1 { format!(", {tries} tries") } else { String::new() };
    step_badge(step.state()).phrase().quiet(took + &tries)
}

/// Adds the path, the old value and the new value of each leaf that differs to `found`.
fn differ(path: &str, old: Option<&Value>, new: Option<&Value>, found: &mut Vec<[String; 3]>) {
    match (old, new) {
        _ if old == new => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for name in old.keys().chain(new.keys()).collect::<IndexSet<_>>() {
                differ(&format!("{path}.{name}"), old.get(name), new.get(name), found);
            }
        }
        _ => {
            let text = |value: Option<&Value>| value.map_or("none".into(), Value::to_string);
            found.push([path.into(), text(old), text(new)]);
        }
    }
}

fn differences(old: StepView, new: StepView) -> Vec<[String; 3]> {
    let facts = |step: StepView| {
        let inputs = step.inputs().or_else(|| step.definition()?.inputs.as_ref());
        [
            ("capability", Some(step.capability().into())),
            ("robot", Some(step.robot().into())),
            ("inputs", inputs.map(Json::value)),
            ("error", step.error().map(Value::from)),
            ("outputs", step.outputs().map(Json::value)),
        ]
    };
    let mut found = Vec::new();
    for ((name, old), (_, new)) in facts(old).into_iter().zip(facts(new)) {
        differ(name, old.as_ref(), new.as_ref(), &mut found);
    }
    found
}

fn lines(ui: &UiState, old: MissionRef, new: MissionRef, width: usize) -> Vec<Phrase> {
    let side = (width.saturating_sub(LABEL + 3) / 2).max(1);
    let row =
        |label, old, new| Phrase::default().gap(1).column(label, LABEL).column(old, side).then(new);
    let title = |word, (_, run): MissionRef| strong(word).quiet(&run.id);
    let mut lines = vec![
        row(Phrase::default(), title("ORIGINAL ", old), title("RERUN ", new)),
        row(Phrase::default(), mission_badge(ui, old).phrase(), mission_badge(ui, new).phrase()),
    ];
    let until = old.0.known_until(ui.now);
    for pair @ [before, after] in pairs(old.1, new.1) {
        let name = before.or(after).map(|step| strong(step.name())).unwrap_or_default();
        let [before_badge, after_badge] = pair.map(|step| step.map(|step| outcome(step, until)));
        let before_badge = before_badge.unwrap_or(quiet("not in it"));
        let after_badge = after_badge.unwrap_or(quiet("not run again"));
        lines.push(row(name, before_badge, after_badge));
        let Some((before, after)) = before.zip(after) else { continue };
        if let Some(error) = before.error().filter(|error| after.error() == Some(error)) {
            let label = Phrase::default().gap(2).quiet("the same error");
            let labels = std::iter::once(label).chain(std::iter::repeat(Phrase::default()));
            let text = ui.wrap(Tone::Normal, error, 2 * side).into_iter();
            let line = |(label, text)| Phrase::default().gap(1).column(label, LABEL).then(text);
            lines.extend(labels.zip(text).map(line));
        }
        let found = differences(before, after);
        for [path, was, is] in found.iter().take(MAX_DIFFERENCES) {
            let mut columns = [
                ui.wrap(Tone::Quiet, path, LABEL - 2).into_iter(),
                ui.wrap(Tone::Normal, was, side).into_iter(),
                ui.wrap(Tone::Normal, is, side).into_iter(),
            ];
            while columns.iter().any(|column| column.len() > 0) {
                let [path, was, is] =
                    columns.each_mut().map(|rest| rest.next().unwrap_or_default());
                lines.push(row(Phrase::default().gap(2).then(path), was, is));
            }
        }
        if let more @ 1.. = found.len().saturating_sub(MAX_DIFFERENCES) {
            lines.push(quiet(format!("   {} {more} more", glyph::MORE)));
        }
    }
    lines
}

impl Overlay for Compare {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        pager::key(UiAction::Compare, key, ui)
    }

    fn unloaded(&self, ui: &UiState) -> Option<(RunnerName, Vec<u64>)> {
        let runs = [&self.original, &self.rerun].into_iter().filter_map(|key| ui.mission(key));
        let seqs = runs.flat_map(|(_, run)| run.unloaded()).copied().collect();
        Some((self.rerun.runner.clone(), seqs))
    }

    fn shown_mission(&self) -> Option<&MissionKey> {
        Some(&self.original)
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let lines = match (ui.mission(&self.original), ui.mission(&self.rerun)) {
            (Some(old), Some(new)) => lines(ui, old, new, area.width.into()),
            (old, _) => {
                let id = if old.is_none() { &self.original.id } else { &self.rerun.id };
                vec![phrase(Tone::Warning, format!(" {id} is not in the history loaded so far"))]
            }
        };
        let hidden = (lines.len() + 1).saturating_sub(area.height.into());
        let first = ui.overlay_scroll.text_top.min(hidden);
        canvas.layout.overlay.text_top = first;
        let more = if first < hidden { "more below" } else { "" };
        let title = strong("Each step, and what differed in it");
        canvas.rule(&mut area, title, quiet(more));
        canvas.lines(&mut area, lines.into_iter().skip(first));
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        pager::hints(ui)
    }
}
