//! The dialog before a rerun. It shows the diff, which steps will run, and any conflicting work.

use color_eyre::eyre::Result;
use indexmap::IndexSet;
use ratatui::widgets::{Clear, Widget};

use super::{
    dialog_keys,
    overlay::{AfterKey, Overlay},
};
use crate::{
    console::{
        bindings::key_name,
        intents::{cancel_mission, pause_objective},
        lookup::{agent_budget, focus_step},
        navigate,
        prelude::*,
        tracker::Intent,
        widgets::{mission_summary, step_badge},
    },
    draft::{self, DiffLine, Finding, RerunError},
    fleet::{StepState, WorkStatus},
    link::Delivery,
    protocol::{Cursor, Mission, MissionStep, Phase},
};

const STEP_ROWS: usize = 6;
const FINDING_ROWS: usize = 3;

enum ReviewStage {
    Deciding,
    /// The conflicting work has been told to stop, and has not ended yet.
    Waiting,
    Sent {
        command_id: String,
    },
}

pub struct Review {
    key: MissionKey,
    original: String,
    edited: Mission,
    diff: Vec<DiffLine>,
    findings: Vec<Finding>,
    reason: Option<String>,
    first: usize,
    seen: Option<Cursor>,
    stage: ReviewStage,
    refusal: Option<String>,
}

impl Review {
    pub fn new(
        ui: &UiState,
        key: MissionKey,
        plan: &Mission,
        edited: Mission,
        findings: Vec<Finding>,
        reason: Option<String>,
    ) -> Self {
        // Propose to start at the step that went wrong, but never after an edited step.
        let unfinished = ui.mission(&key).filter(|(_, run)| run.status() != WorkStatus::Ok);
        let failed_at = unfinished.map_or(0, |(_, run)| {
            let step = focus_step(run);
            step.index + usize::from(step.state() == StepState::Ok)
        });
        let inputs = |step: &MissionStep| step.inputs.as_ref().map(|json| json.value());
        let same = std::iter::zip(plan.steps(), edited.steps()).take_while(|(old, new)| {
            (&old.id, &old.capability, inputs(old)) == (&new.id, &new.capability, inputs(new))
        });
        let same = if plan.robot_id() == edited.robot_id() { same.count() } else { 0 };
        Self {
            first: failed_at.min(same).min(edited.steps().len().saturating_sub(1)),
            seen: cursor(ui, &key),
            original: draft::pretty(plan),
            diff: draft::diff(plan, &edited),
            key,
            edited,
            findings,
            reason,
            stage: ReviewStage::Deciding,
            refusal: None,
        }
    }

    fn mission(&self, ui: &UiState) -> Result<Mission, RerunError> {
        let recorded =
            ui.mission(&self.key).map(|(_, run)| run.recorded_outputs()).unwrap_or_default();
        draft::from_step(&self.edited, self.first, &recorded)
    }

    fn robots(&self, ui: &UiState) -> IndexSet<String> {
        let listed = ui.fleet.runner(&self.key.runner).into_iter().flat_map(|r| r.record.robots());
        let default = listed.into_iter().find(|robot| robot.default).map(|robot| &robot.robot_id);
        let planned = self.edited.planned_robots().skip(self.first);
        planned.filter_map(|robot| robot.map(String::from).or_else(|| default.cloned())).collect()
    }

    fn unfinished_original<'a>(&self, ui: &'a UiState) -> Option<MissionRef<'a>> {
        ui.mission(&self.key).filter(|(_, mission)| mission.is_live())
    }

    /// The original, if it is unfinished, and other unfinished missions on the rerun's robots.
    fn conflicting<'a>(&self, ui: &'a UiState) -> Vec<MissionRef<'a>> {
        let robots = self.robots(ui);
        let on_robots = robots.iter().filter_map(|id| ui.fleet.robot(id, ui.now));
        let runs = on_robots.flat_map(|robot| robot.live_missions());
        let mut known = IndexSet::new();
        let runs = self.unfinished_original(ui).into_iter().chain(runs);
        runs.filter(|(runner, mission)| known.insert(MissionKey::of(runner, mission))).collect()
    }

    /// The agent's objective, if its budget would let the agent start a round during the rerun.
    fn active_budget<'a>(&self, ui: &'a UiState) -> Option<ObjectiveView<'a>> {
        let budget = agent_budget(&ui.fleet, ui.now, ui.fleet.runner(&self.key.runner)?)?;
        (budget.record().phase == Phase::Active && budget.rounds_left() > 0).then_some(budget)
    }

    fn is_clear(&self, ui: &UiState) -> bool {
        self.conflicting(ui).is_empty() && self.active_budget(ui).is_none()
    }

    fn stop_conflicting(&mut self, ui: &mut UiState) {
        let pause = self.active_budget(ui).as_ref().and_then(|it| pause_objective(ui, it));
        let cancels = self.conflicting(ui).into_iter().filter_map(cancel_mission);
        for intent in Vec::from_iter(pause.into_iter().chain(cancels)) {
            ui.send(intent, Some(self.reason.as_deref().unwrap_or("to make way for a rerun")));
            self.stage = ReviewStage::Waiting;
        }
    }

    fn has_errors(&self) -> bool {
        let will_run = |finding: &&Finding| finding.step_index.is_none_or(|at| at >= self.first);
        self.findings.iter().filter(will_run).any(Finding::is_error)
    }

    fn run(&mut self, ui: &mut UiState, despite_errors: bool) -> Result<(), String> {
        if self.unfinished_original(ui).is_some() {
            return Err("the original must end first: c cancels it".into());
        }
        if self.has_errors() && !despite_errors {
            return Err("it has errors: Esc to fix them, or Y to run it as it is".into());
        }
        let mission = self.mission(ui).map_err(|error| error.to_string())?;
        let label = format!("rerun {}", mission.name().unwrap_or(&self.key.id));
        let action = Action::RunMission { mission, rerun_of: Some(self.key.id.to_string()) };
        let to = vec![(self.key.runner.clone(), self.seen.clone())];
        let intent = Intent { action, label, to, speculative: Default::default() };
        self.refusal = None;
        self.stage = ReviewStage::Sent { command_id: ui.send(intent, self.reason.as_deref()) };
        Ok(())
    }

    fn step_line(&self, ui: &UiState, index: usize) -> Option<Phrase> {
        let step = self.edited.steps().get(index)?;
        let before = ui.mission(&self.key).map(|(_, run)| run.step(index));
        let before = before.filter(|old| old.definition().is_some_and(|plan| plan.id == step.id));
        let (tone, effect) = match index.cmp(&self.first) {
            std::cmp::Ordering::Less => (Tone::Quiet, "not run again"),
            std::cmp::Ordering::Equal => (Tone::Strong, "STARTS HERE"),
            std::cmp::Ordering::Greater => (Tone::Normal, "runs"),
        };
        let cursor = if index == self.first { glyph::CURSOR } else { ' ' };
        let robot = step.robot_id().or(self.edited.robot_id().map(Into::into));
        let line = strong(format!("{cursor} "))
            .column(phrase(tone, effect), 14)
            .column(phrase(tone, &step.id), 12)
            .column(phrase(tone, &step.capability), 16)
            .column(phrase(tone, robot.unwrap_or_default()), 10);
        let was = before.map(|old| quiet("was ").then(step_badge(old.state()).phrase()));
        Some(line.then(was.unwrap_or_default()))
    }

    fn obstacles(&self, ui: &UiState, width: usize) -> Vec<Phrase> {
        let findings = self.findings.iter().flat_map(|finding| finding_lines(ui, finding, width));
        let mut lines: Vec<_> = findings.take(FINDING_ROWS).collect();
        let mut warn = |tone, text: &str| lines.extend(ui.wrap(tone, text, width));
        if let Some(refusal) = &self.refusal {
            warn(Tone::Alert, refusal);
        }
        if let Err(error) = self.mission(ui) {
            warn(Tone::Alert, &error.to_string());
        }
        for id in self.robots(ui) {
            if ui.fleet.robot(&id, ui.now).is_some_and(|robot| robot.halt().is_some()) {
                warn(Tone::Alert, &format!("{id} is halted: release it first, the draft is kept"));
            }
        }
        let original = ui.mission(&self.key).into_iter().flat_map(|(_, run)| run.begun_steps());
        for old in original.filter(|old| old.index >= self.first) {
            let draft = self.edited.steps().get(old.index).and_then(|it| it.inputs.as_ref());
            let is_in_draft = |ran: &_| draft.is_some_and(|draft| draft.value() == *ran);
            if let Some(ran) = old.edited_inputs().filter(|ran| !is_in_draft(ran)) {
                let name = old.name();
                warn(Tone::Warning, &format!("An operator edited {name} to {ran}; this differs."));
            }
        }
        if self.active_budget(ui).is_some() {
            warn(Tone::Warning, "The agent has rounds left, and may start one beside the rerun.");
        }
        let conflicting = self.conflicting(ui).into_iter().take(FINDING_ROWS);
        let summaries = conflicting.map(|run| mission_summary(ui, run));
        lines.extend(summaries.map(|line| phrase(Tone::Warning, "In the way: ").then(line)));
        lines
    }
}

fn cursor(ui: &UiState, key: &MissionKey) -> Option<Cursor> {
    ui.fleet.runner(&key.runner)?.cursor.clone()
}

fn diff_line(line: &DiffLine) -> Phrase {
    match line {
        DiffLine::Same(text) => quiet(format!("  {text}")),
        DiffLine::Removed(text) => phrase(Tone::Alert, format!("- {text}")),
        DiffLine::Added(text) => phrase(Tone::Good, format!("+ {text}")),
        DiffLine::Gap => quiet(format!("  {}", glyph::MORE)),
    }
}

impl Overlay for Review {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        let last = self.edited.steps().len().saturating_sub(1);
        match (key_name(key).as_str(), &self.stage) {
            // A rerun that was sent cannot be undone, so the editor closes too.
            ("Esc", ReviewStage::Sent { .. }) => return AfterKey::CloseAll,
            (_, ReviewStage::Sent { .. }) => dialog_keys::ignore(key, ui),
            ("Esc" | "n", _) => return AfterKey::Close,
            ("Up" | "k" | "Left", _) => self.first = self.first.saturating_sub(1),
            ("Down" | "j" | "Right", _) => self.first = last.min(self.first + 1),
            ("PageUp", _) => ui.overlay_scroll.move_by(-5),
            ("PageDown", _) => ui.overlay_scroll.move_by(5),
            ("c" | "C", _) if !dialog_keys::confirms(ui, key, true) => {}
            ("c" | "C", _) => self.stop_conflicting(ui),
            ("y" | "Y", ReviewStage::Deciding) if !dialog_keys::confirms(ui, key, false) => {}
            (yes @ ("y" | "Y"), ReviewStage::Deciding) => {
                if let Err(why) = self.run(ui, yes == "Y") {
                    ui.warn(why);
                }
            }
            ("Enter", ReviewStage::Deciding) => {
                ui.say(Level::Info, "nothing was sent: only y runs it")
            }
            _ => dialog_keys::ignore(key, ui),
        }
        AfterKey::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn unloaded(&self, ui: &UiState) -> Option<(RunnerName, Vec<u64>)> {
        let (runner, original) = ui.mission(&self.key)?;
        Some((runner.name.clone(), original.unloaded_for(&self.edited)))
    }

    fn refresh(&mut self, ui: &UiState) {
        if matches!(self.stage, ReviewStage::Waiting) && self.is_clear(ui) {
            // Update `seen`, or the runner would refuse the rerun because of those stops.
            (self.stage, self.seen) = (ReviewStage::Deciding, cursor(ui, &self.key));
        }
    }

    fn answered(&mut self, id: &str, state: &Delivery, line: &LogLine, ui: &mut UiState) -> bool {
        match (&self.stage, state) {
            (ReviewStage::Sent { command_id }, _) if command_id != id => {}
            (ReviewStage::Sent { .. }, Delivery::Answered(Ok(accepted))) => {
                ui.drafts.shift_remove(&self.original);
                ui.inspection = None;
                if let Some(id) = accepted.mission_id.as_deref()
                    && ui.is_showing(ViewId::MISSIONS)
                {
                    let rerun = MissionKey { runner: self.key.runner.clone(), id: id.into() };
                    navigate::reveal(ui, Row::Mission(rerun));
                }
                return true;
            }
            // The rerun may be running, so close the dialog before a second `y` can start another.
            (ReviewStage::Sent { .. }, Delivery::Unknown) => return true,
            (ReviewStage::Sent { .. }, _) => {
                self.refusal = Some(line.text.clone());
                (self.stage, self.seen) = (ReviewStage::Deciding, cursor(ui, &self.key));
            }
            _ => {}
        }
        false
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let title = strong(format!("Rerun {}?", self.edited.name().unwrap_or("it")));
        let origin = format!("{} on {}", self.key.id, self.key.runner);
        canvas.rule(&mut area, title, quiet(origin));
        let count = self.edited.steps().len();
        let mut steps = take_top(&mut area, count.min(STEP_ROWS));
        let shown = layout::window(
            ui.overlay_scroll.list_top,
            Some(self.first),
            count,
            steps.height.into(),
        );
        canvas.layout.overlay.list_top = shown.start;
        canvas.lines(&mut steps, shown.filter_map(|index| self.step_line(ui, index)));
        let obstacles = self.obstacles(ui, area.width.into());
        canvas.lines(&mut take_bottom(&mut area, obstacles.len()), obstacles);

        let hidden = (self.diff.len() + 1).saturating_sub(area.height.into());
        let first = ui.overlay_scroll.text_top.min(hidden);
        canvas.layout.overlay.text_top = first;
        let title = if self.diff.is_empty() { "no changes" } else { "changes" };
        let more = if hidden > 0 { "PageDown for more" } else { "" };
        canvas.rule(&mut area, strong(title), phrase(Tone::Warning, more));
        canvas.lines(&mut area, self.diff.iter().skip(first).map(diff_line));
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        let hints = Phrase::default();
        let hints = match self.stage {
            ReviewStage::Sent { .. } => return hints.hint("Esc", "close; the rerun has been sent"),
            ReviewStage::Waiting => hints.and(Tone::Warning, "waiting for it to end  "),
            ReviewStage::Deciding if self.unfinished_original(ui).is_some() => {
                hints.hint("c", "cancel the original first")
            }
            ReviewStage::Deciding if self.has_errors() => hints.hint("Y", "run despite errors"),
            ReviewStage::Deciding if !self.is_clear(ui) => {
                hints.hint("c", "stop the other work first").hint("y", "run anyway")
            }
            ReviewStage::Deciding => hints.hint("y", "run"),
        };
        hints.hint("Up Down", "first step").hint("Esc", "back")
    }
}

pub(super) fn finding_lines(ui: &UiState, finding: &Finding, width: usize) -> Vec<Phrase> {
    let tone = if finding.is_error() { Tone::Alert } else { Tone::Warning };
    ui.wrap(tone, &finding.to_string(), width)
}
