//! The dialog before a new mission runs. It says which robots are free, busy, or cannot take it.

use ratatui::widgets::{Clear, Widget};

use super::{
    dialog_keys,
    overlay::{AfterKey, Overlay},
};
use crate::{
    console::{bindings::key_name, navigate, permissions, prelude::*, tracker::Intent},
    draft::{self, Finding},
    policy::Dispatch,
    protocol::{Json, Mission},
};

const MAX_ROBOTS: usize = 1_000;
const STEP_ROWS: usize = 5;

/// The robots that a new mission is for, each with the runner that would run it.
#[derive(Clone)]
pub struct Destination {
    robots: Vec<(String, RunnerName)>,
    /// The robots were marked. Otherwise a `robot_id` in the mission goes before the selection.
    is_marked: bool,
}

fn runner_of(robot: &RobotView) -> Option<RunnerName> {
    let mut runners =
        robot.runners().filter(|it| it.can_run_work() && it.allows(Method::RunMission));
    runners.next().map(|runner| runner.name.clone())
}

impl Destination {
    /// An empty id leaves the robot to the runner.
    pub fn one(robot_id: &str, runner: &RunnerView) -> Self {
        Self { robots: vec![(robot_id.into(), runner.name.clone())], is_marked: false }
    }

    pub fn chosen(ui: &UiState) -> Result<Self, String> {
        let targets = ui.chosen_targets();
        let robots =
            targets.robots.values().filter_map(|robot| Some((robot.id.into(), runner_of(robot)?)));
        let mut robots = Vec::from_iter(robots);
        let unlisted =
            ui.fleet.runners().find(|it| it.lists_no_robot() && it.allows(Method::RunMission));
        if targets.robots.is_empty() {
            robots.extend(unlisted.map(|runner| (String::new(), runner.name.clone())));
        }
        match robots.len() {
            0 if targets.robots.is_empty() => Err("select a robot first, or mark several".into()),
            0 => Err(permissions::why_not_sent(
                targets.runners.values().copied(),
                &[Method::RunMission],
            )),
            count if count < targets.robots.len() => {
                Err("some of these robots have no runner that runs missions".into())
            }
            1..=MAX_ROBOTS => Ok(Self { robots, is_marked: ui.has_marks() }),
            _ => Err(format!("a mission can be sent to at most {MAX_ROBOTS} robots at once")),
        }
    }

    pub fn words(&self) -> String {
        match &self.robots[..] {
            [(id, runner)] if id.is_empty() => runner.to_string(),
            [(id, _)] => id.clone(),
            robots => words::count(robots.len(), "robot"),
        }
    }

    pub fn first_runner(&self) -> Option<&RunnerName> {
        self.robots.first().map(|(_, runner)| runner)
    }
}

struct Start {
    robot_id: String,
    /// It has the events that the operator had seen when the dialog opened.
    intent: Option<Intent>,
    mistake: Option<String>,
}

enum Readiness {
    Free,
    Busy(String),
    Unable(String),
}

pub struct Launch {
    mission: Mission,
    /// The text that the editor began with, under which its draft is kept.
    original: String,
    starts: Vec<Start>,
}

impl Launch {
    pub fn new(
        ui: &UiState,
        destination: &Destination,
        mission: Mission,
        original: String,
    ) -> Self {
        let named = mission.robot_id().filter(|_| !destination.is_marked).and_then(|id| {
            let runner = ui.fleet.robot(id, ui.now).as_ref().and_then(runner_of);
            Some(vec![(id.to_owned(), runner.or(destination.first_runner().cloned())?)])
        });
        let starts =
            named.as_ref().unwrap_or(&destination.robots).iter().map(|(robot_id, runner)| {
                let mission =
                    draft::on_robot(&mission, Some(&**robot_id).filter(|id| !id.is_empty()));
                let runner = ui.fleet.runner(runner);
                let mistake = RunnerView::lint(runner, mission.json().text(), None)
                    .into_iter()
                    .find(Finding::is_error);
                let label =
                    format!("run {} on {robot_id}", mission.name().unwrap_or("the mission"));
                let intent =
                    Intent::new(Action::RunMission { mission, rerun_of: None }, label, runner);
                Start { robot_id: robot_id.clone(), intent, mistake: mistake.map(|it| it.message) }
            });
        Self { starts: starts.collect(), mission, original }
    }

    fn count(&self, ui: &UiState) -> (usize, usize) {
        let all = Vec::from_iter(self.starts.iter().map(|start| start.readiness(ui)));
        let free = all.iter().filter(|it| matches!(it, Readiness::Free)).count();
        (free, all.iter().filter(|it| matches!(it, Readiness::Busy(_))).count())
    }

    fn run(&self, ui: &mut UiState, on_busy_too: bool) -> AfterKey {
        let goes = self.starts.iter().filter(|start| match start.readiness(ui) {
            Readiness::Free => true,
            Readiness::Busy(_) => on_busy_too,
            Readiness::Unable(_) => false,
        });
        let intents = Vec::from_iter(goes.filter_map(|start| start.intent.clone()));
        if intents.is_empty() {
            ui.warn("nothing was sent: no robot here can take it now");
            return AfterKey::Stay;
        }
        intents.into_iter().for_each(|intent| drop(ui.send(intent, None)));
        ui.drafts.shift_remove(&self.original);
        navigate::clear_marks(ui);
        AfterKey::CloseAll
    }
}

impl Start {
    fn readiness(&self, ui: &UiState) -> Readiness {
        let robot = ui.fleet.robot(&self.robot_id, ui.now);
        let work = robot.as_ref().and_then(|robot| robot.live_work().next());
        match (&self.mistake, robot.as_ref().and_then(RobotView::halt), work) {
            (Some(mistake), ..) => Readiness::Unable(mistake.clone()),
            (_, Some(halt), _) => Readiness::Unable(format!("halted by {}", halt.signature())),
            _ if robot.as_ref().is_some_and(|it| !it.runner().is_heard(ui.now))
                || self.intent.is_none() =>
            {
                Readiness::Unable("its runner is not answering".into())
            }
            (.., Some((_, work))) => {
                Readiness::Busy(work.mission().map_or("a direct call", |it| it.title()).into())
            }
            _ if robot.is_some_and(|it| !it.possible_motion().is_empty()) => {
                Readiness::Busy("it may be moving".into())
            }
            _ => Readiness::Free,
        }
    }
}

impl Overlay for Launch {
    fn key(&mut self, key: KeyEvent, ui: &mut UiState) -> AfterKey {
        match key_name(key).as_str() {
            "Esc" | "n" => return AfterKey::Close,
            "Up" | "k" => ui.overlay_scroll.move_by(-1),
            "Down" | "j" => ui.overlay_scroll.move_by(1),
            "y" | "Y" if !dialog_keys::confirms(ui, key, false) => {}
            yes @ ("y" | "Y") => return self.run(ui, yes == "Y"),
            "Enter" => ui.say(Level::Info, "nothing was sent: only y runs it"),
            _ => dialog_keys::ignore(key, ui),
        }
        AfterKey::Stay
    }

    fn is_dialog(&self) -> bool {
        true
    }

    fn draw(&self, ui: &UiState, canvas: &mut Canvas, mut area: Rect) {
        Clear.render(area, canvas.buffer);
        let title = strong(format!("Run {}?", self.mission.name().unwrap_or("it")));
        canvas.rule(&mut area, title, quiet(words::count(self.mission.steps().len(), "step")));
        let steps = self.mission.steps().iter().take(STEP_ROWS).map(|step| {
            let inputs = step.inputs.as_ref().map(Json::value);
            let planned = Dispatch {
                capability: Some(&step.capability),
                inputs: inputs.as_ref(),
                is_planned: true,
                ..Dispatch::default()
            };
            let own = step.robot_id().map(|id| format!("  on {id}, which this step names itself"));
            Phrase::default()
                .gap(2)
                .column(quiet(&step.id), 12)
                .plain(planned.summary())
                .and(Tone::Warning, own.unwrap_or_default())
        });
        canvas.lines(&mut area, steps);
        let (free, busy) = self.count(ui);
        let counts =
            format!("{free} free, {busy} busy, {} left out", self.starts.len() - free - busy);
        let shown = layout::window(
            ui.overlay_scroll.text_top,
            None,
            self.starts.len(),
            usize::from(area.height).saturating_sub(1),
        );
        canvas.layout.overlay.text_top = shown.start;
        let more = if shown.len() < self.starts.len() { "Down for more" } else { "" };
        canvas.rule(&mut area, strong(counts), phrase(Tone::Warning, more));
        for start in &self.starts[shown] {
            let state = match start.readiness(ui) {
                Readiness::Free => quiet("free"),
                Readiness::Busy(work) => {
                    phrase(Tone::Warning, format!("{} BUSY: {work}", glyph::WARNING))
                }
                Readiness::Unable(why) => {
                    phrase(Tone::Alert, format!("{} left out: {why}", glyph::FAILED))
                }
            };
            canvas.line(
                &mut area,
                Phrase::default().gap(2).column(plain(&start.robot_id), 12).then(state),
            );
        }
    }

    fn hints(&self, ui: &UiState) -> Phrase {
        let (free, busy) = self.count(ui);
        let mut hints = Phrase::default();
        if free > 0 {
            hints = hints.hint("y", &format!("run on the {free} free"));
        }
        if busy > 0 {
            hints = hints.hint("Y", &format!("run on {}, beside their other work", free + busy));
        }
        hints.hint("Esc", "back")
    }
}
