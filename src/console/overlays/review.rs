//! The last look before a rerun: the diff, which steps will run, and what is in the way.

use std::cell::Cell;

use crossterm::event::KeyEvent;
use indexmap::IndexSet;
use ratatui::{
    layout::Rect,
    widgets::{Clear, Widget},
};

use super::{Flow, Overlay, editor::finding_lines};
use crate::{
    console::{
        app::App,
        canvas::{Canvas, Phrase, phrase, take_bottom, take_top, wrapped},
        control::stops,
        glyph,
        keymap::{self, View},
        list::{MissionKey, Row, Scroll},
        orders::Intent,
        targets::{Run, agent_budget, telling_step},
        theme::Tone,
        views::{mission_summary, step_look},
    },
    draft::{self, DiffLine, Finding, RerunError},
    fleet::{LogLine, ObjectiveView, StepState, WorkStatus},
    link::{Delivery, RunnerName},
    protocol::{Action, Cursor, Level, Mission, Phase},
};

const STEP_ROWS: usize = 6;
const FINDING_ROWS: usize = 3;

enum Stage {
    Deciding,
    /// For the work in the way to end.
    Waiting,
    Sent {
        command_id: String,
    },
}

pub struct Review {
    key: MissionKey,
    /// The text that the draft began from.
    original: String,
    edited: Mission,
    diff: Vec<DiffLine>,
    findings: Vec<Finding>,
    reason: Option<String>,
    first: usize,
    seen: Option<Cursor>,
    stage: Stage,
    refusal: Option<String>,
    steps_scroll: Scroll,
    diff_scroll: Cell<usize>,
}

impl Review {
    pub fn new(
        app: &App,
        key: MissionKey,
        plan: &Mission,
        edited: Mission,
        findings: Vec<Finding>,
        reason: Option<String>,
    ) -> Self {
        // Where it went wrong, but never past an edit, which would then have no effect.
        let unfinished = app.mission(&key).filter(|(_, run)| run.status() != WorkStatus::Ok);
        let trouble = unfinished.map_or(0, |(_, run)| {
            let step = telling_step(run);
            step.index + usize::from(step.state() == StepState::Ok)
        });
        let same = std::iter::zip(plan.steps(), edited.steps()).take_while(|(old, new)| {
            let inputs =
                |step: &crate::protocol::MissionStep| step.inputs.as_ref().map(|json| json.value());
            (&old.id, &old.capability, inputs(old)) == (&new.id, &new.capability, inputs(new))
        });
        let same = if plan.robot_id() == edited.robot_id() { same.count() } else { 0 };
        Self {
            first: trouble.min(same).min(edited.steps().len().saturating_sub(1)),
            seen: cursor(app, &key),
            original: draft::pretty(plan),
            diff: draft::diff(plan, &edited),
            key,
            edited,
            findings,
            reason,
            stage: Stage::Deciding,
            refusal: None,
            steps_scroll: Scroll::default(),
            diff_scroll: Cell::new(0),
        }
    }

    fn mission(&self, app: &App) -> Result<Mission, RerunError> {
        let recorded =
            app.mission(&self.key).map(|(_, run)| run.recorded_outputs()).unwrap_or_default();
        draft::from_step(&self.edited, self.first, &recorded)
    }

    fn robots(&self, app: &App) -> IndexSet<String> {
        let listed = app.fleet.runner(&self.key.runner).into_iter().flat_map(|r| r.record.robots());
        let default = listed.into_iter().find(|robot| robot.default).map(|robot| &robot.robot_id);
        let planned = self.edited.planned_robots().skip(self.first);
        planned.filter_map(|robot| robot.map(String::from).or_else(|| default.cloned())).collect()
    }

    fn unfinished_original<'a>(&self, app: &'a App) -> Option<Run<'a>> {
        app.mission(&self.key).filter(|(_, mission)| mission.is_live())
    }

    /// The unfinished missions on the robots that the rerun needs, the original among them.
    fn rivals<'a>(&self, app: &'a App) -> Vec<Run<'a>> {
        let robots = self.robots(app);
        let on_robots = robots.iter().filter_map(|id| app.fleet.robot(id, app.now));
        let runs = on_robots.flat_map(|robot| robot.live_missions());
        let mut known = IndexSet::new();
        let runs = self.unfinished_original(app).into_iter().chain(runs);
        runs.filter(|(runner, mission)| known.insert(MissionKey::of(runner, mission))).collect()
    }

    /// The budget with which an agent could start a round beside the rerun.
    fn active_budget<'a>(&self, app: &'a App) -> Option<ObjectiveView<'a>> {
        let budget = agent_budget(app, app.fleet.runner(&self.key.runner)?)?;
        (budget.record().phase == Phase::Active && budget.rounds_left() > 0).then_some(budget)
    }

    fn is_clear(&self, app: &App) -> bool {
        self.rivals(app).is_empty() && self.active_budget(app).is_none()
    }

    fn make_way(&mut self, app: &mut App) {
        let pause = self.active_budget(app).as_ref().and_then(|it| stops::pause_objective(app, it));
        let cancels = self.rivals(app).into_iter().filter_map(stops::cancel_mission);
        for intent in Vec::from_iter(pause.into_iter().chain(cancels)) {
            app.send(intent, Some(self.reason.as_deref().unwrap_or("to make way for a rerun")));
            self.stage = Stage::Waiting;
        }
    }

    fn has_errors(&self) -> bool {
        let will_run = |finding: &&Finding| finding.step_index.is_none_or(|at| at >= self.first);
        self.findings.iter().filter(will_run).any(Finding::is_error)
    }

    fn run(&mut self, app: &mut App, despite_errors: bool) -> Result<(), String> {
        if self.unfinished_original(app).is_some() {
            return Err("the original must end first: c cancels it".into());
        }
        if self.has_errors() && !despite_errors {
            return Err("it has errors: Esc to fix them, or Y to run it as it is".into());
        }
        let mission = self.mission(app).map_err(|error| error.to_string())?;
        let label = format!("rerun {}", mission.name().unwrap_or(&self.key.id));
        let action = Action::RunMission { mission, rerun_of: Some(self.key.id.to_string()) };
        let intent = Intent {
            action,
            label,
            to: vec![(self.key.runner.clone(), self.seen.clone())],
            blind: Default::default(),
        };
        self.refusal = None;
        self.stage = Stage::Sent { command_id: app.send(intent, self.reason.as_deref()) };
        Ok(())
    }

    fn step_line(&self, app: &App, index: usize) -> Option<Phrase> {
        let step = self.edited.steps().get(index)?;
        let before = app.mission(&self.key).map(|(_, run)| run.step(index));
        let before = before.filter(|old| old.definition().is_some_and(|plan| plan.id == step.id));
        let (tone, fate) = match index.cmp(&self.first) {
            std::cmp::Ordering::Less => (Tone::Quiet, "not run again"),
            std::cmp::Ordering::Equal => (Tone::Strong, "STARTS HERE"),
            std::cmp::Ordering::Greater => (Tone::Normal, "runs"),
        };
        let cursor = if index == self.first { glyph::CURSOR } else { ' ' };
        let robot = step.robot_id().or(self.edited.robot_id().map(Into::into));
        let line = phrase(Tone::Strong, format!("{cursor} "))
            .column(phrase(tone, fate), 14)
            .column(phrase(tone, &step.id), 12)
            .column(phrase(tone, &step.capability), 16)
            .column(phrase(tone, robot.unwrap_or_default()), 10);
        let was =
            before.map(|old| phrase(Tone::Quiet, "was ").then(step_look(old.state()).phrase()));
        Some(line.then(was.unwrap_or_default()))
    }

    fn obstacles(&self, app: &App, width: usize) -> Vec<Phrase> {
        let findings = self.findings.iter().flat_map(|finding| finding_lines(finding, width));
        let mut lines: Vec<_> = findings.take(FINDING_ROWS).collect();
        let mut warn = |tone, text: &str| lines.extend(wrapped(tone, text, width));
        if let Some(refusal) = &self.refusal {
            warn(Tone::Alert, refusal);
        }
        if let Err(error) = self.mission(app) {
            warn(Tone::Alert, &error.to_string());
        }
        for id in self.robots(app) {
            if app.fleet.robot(&id, app.now).is_some_and(|robot| robot.halt().is_some()) {
                warn(Tone::Alert, &format!("{id} is halted: release it first, the draft is kept"));
            }
        }
        if self.active_budget(app).is_some() {
            warn(Tone::Warning, "The agent has rounds left, and may start one beside the rerun.");
        }
        let rivals = self.rivals(app).into_iter().take(FINDING_ROWS);
        lines.extend(
            rivals.map(|run| phrase(Tone::Warning, "In the way: ").then(mission_summary(app, run))),
        );
        lines
    }
}

fn cursor(app: &App, key: &MissionKey) -> Option<Cursor> {
    app.fleet.runner(&key.runner)?.cursor.clone()
}

fn diff_line(line: &DiffLine) -> Phrase {
    match line {
        DiffLine::Same(text) => phrase(Tone::Quiet, format!("  {text}")),
        DiffLine::Removed(text) => phrase(Tone::Alert, format!("- {text}")),
        DiffLine::Added(text) => phrase(Tone::Good, format!("+ {text}")),
        DiffLine::Gap => phrase(Tone::Quiet, format!("  {}", glyph::MORE)),
    }
}

impl Overlay for Review {
    fn key(&mut self, key: KeyEvent, app: &mut App) -> Flow {
        let last = self.edited.steps().len().saturating_sub(1);
        match (keymap::key_name(key).as_str(), &self.stage) {
            // A rerun that was sent cannot be taken back, so the editor closes too.
            ("Esc", Stage::Sent { .. }) => return Flow::CloseAll,
            (_, Stage::Sent { .. }) => super::ignore(key, app),
            ("Esc" | "n", _) => return Flow::Close,
            ("Up" | "k" | "Left", _) => self.first = self.first.saturating_sub(1),
            ("Down" | "j" | "Right", _) => self.first = last.min(self.first + 1),
            ("PageUp", _) => self.diff_scroll.update(|first| first.saturating_sub(5)),
            ("PageDown", _) => self.diff_scroll.update(|first| first + 5),
            ("c" | "C", _) if !app.confirms(key, true) => {}
            ("c" | "C", _) => self.make_way(app),
            ("y" | "Y", Stage::Deciding) if !app.confirms(key, false) => {}
            (yes @ ("y" | "Y"), Stage::Deciding) => {
                if let Err(why) = self.run(app, yes == "Y") {
                    app.say(Level::Warning, why);
                }
            }
            ("Enter", Stage::Deciding) => app.say(Level::Info, "nothing was sent: only y runs it"),
            _ => super::ignore(key, app),
        }
        Flow::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn unloaded(&self, app: &App) -> Option<(RunnerName, Vec<u64>)> {
        let (runner, original) = app.mission(&self.key)?;
        Some((runner.name.clone(), original.unloaded_for(&self.edited)))
    }

    fn scroll(&mut self, rows: isize) {
        self.diff_scroll.update(|first| first.saturating_add_signed(rows));
    }

    fn follow(&mut self, app: &App) {
        if matches!(self.stage, Stage::Waiting) && self.is_clear(app) {
            // The question is put afresh, so the operator's own stops do not make it stale.
            (self.stage, self.seen) = (Stage::Deciding, cursor(app, &self.key));
        }
    }

    fn answered(&mut self, id: &str, state: &Delivery, line: &LogLine, app: &mut App) -> Flow {
        match (&self.stage, state) {
            (Stage::Sent { command_id }, _) if command_id != id => {}
            (Stage::Sent { .. }, Delivery::Answered(Ok(accepted))) => {
                app.drafts.forget(&self.original);
                app.inspection = None;
                if let (View::Missions, Some(id)) = (app.view, accepted.mission_id.as_deref()) {
                    let rerun = MissionKey { runner: self.key.runner.clone(), id: id.into() };
                    app.reveal(View::Missions, Row::Mission(rerun));
                }
                return Flow::CloseAll;
            }
            // It may be running, so a second `y` must not be at hand.
            (Stage::Sent { .. }, Delivery::Unknown) => return Flow::CloseAll,
            (Stage::Sent { .. }, _) => {
                self.refusal = Some(line.text.clone());
                (self.stage, self.seen) = (Stage::Deciding, cursor(app, &self.key));
            }
            _ => {}
        }
        Flow::Stay
    }

    fn draw(&self, app: &App, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let title = phrase(Tone::Strong, format!("Rerun {}?", self.edited.name().unwrap_or("it")));
        let origin = format!("{} on {}", self.key.id, self.key.runner);
        canvas.rule(&mut area, title, phrase(Tone::Quiet, origin));
        let count = self.edited.steps().len();
        let mut steps = take_top(&mut area, count.min(STEP_ROWS));
        let shown = self.steps_scroll.window(Some(self.first), count, steps.height.into());
        canvas.lines(&mut steps, shown.filter_map(|index| self.step_line(app, index)));
        let obstacles = self.obstacles(app, area.width.into());
        canvas.lines(&mut take_bottom(&mut area, obstacles.len()), obstacles);

        let hidden = (self.diff.len() + 1).saturating_sub(area.height.into());
        self.diff_scroll.update(|first| first.min(hidden));
        let title = if self.diff.is_empty() { "no changes" } else { "changes" };
        let more = if hidden > 0 { "PageDown for more" } else { "" };
        canvas.rule(&mut area, phrase(Tone::Strong, title), phrase(Tone::Warning, more));
        canvas.lines(&mut area, self.diff.iter().skip(self.diff_scroll.get()).map(diff_line));
    }

    fn hints(&self, app: &App) -> Phrase {
        let hints = Phrase::default();
        let hints = match self.stage {
            Stage::Sent { .. } => return hints.hint("Esc", "close; the rerun has been sent"),
            Stage::Waiting => hints.and(Tone::Warning, "waiting for it to end  "),
            Stage::Deciding if self.unfinished_original(app).is_some() => {
                hints.hint("c", "cancel the original first")
            }
            Stage::Deciding if self.has_errors() => hints.hint("Y", "run despite errors"),
            Stage::Deciding if !self.is_clear(app) => {
                hints.hint("c", "stop the other work first").hint("y", "run anyway")
            }
            Stage::Deciding => hints.hint("y", "run"),
        };
        hints.hint("Up Down", "first step").hint("Esc", "back")
    }
}
