//! What the selection means: the robots, missions and objectives that a key would act on.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{
    app::App,
    list::{MissionKey, Row},
    reading::Talk,
};
use crate::{
    fleet::{
        MissionRun, ObjectiveView, RobotView, RunnerView, StepView, ToolCall, Work, WorkStatus,
    },
    protocol::{Method, Phase},
};

pub type Run<'a> = (&'a RunnerView, &'a MissionRun);

/// The mission beneath the list: on a lane its running one, else its last.
pub fn shown_mission(app: &App) -> Option<Run<'_>> {
    if let Some(open) = &app.inspection {
        return app.mission(&open.mission);
    }
    match app.list().selected()? {
        Row::Robot(id) => {
            let robot = app.fleet.robot(id, app.now)?;
            robot.live_missions().first().copied().or_else(|| robot.last_mission())
        }
        Row::Mission(key) => app.mission(key),
        Row::Objective(id) => {
            let round = *app.fleet.objective(id, app.now)?.rounds(1).first()?;
            Some((round.runner, round.work.mission()?))
        }
        Row::Session(key) => match app.read_entry() {
            Some(entry) => app.talk(key)?.mission_of(app, entry.call()?),
            None => app.talk(key)?.last_mission(app),
        },
        Row::Log(_) => None,
    }
}

/// The step that explains how a mission stands.
pub fn telling_step(mission: &MissionRun) -> StepView<'_> {
    let failed = || mission.failed_step().filter(|_| mission.status() == WorkStatus::Failed);
    let last_run = || mission.begun_steps().filter(|step| !step.attempts().is_empty()).last();
    let ended = (!mission.is_live()).then(|| failed().or_else(last_run));
    ended.flatten().unwrap_or_else(|| mission.current_step())
}

/// The objective that a mission is a round of.
pub fn objective_of<'a>(app: &'a App, mission: &MissionRun) -> Option<ObjectiveView<'a>> {
    app.fleet.objective(mission.start()?.objective_id.as_deref()?, app.now)
}

/// The budget that a runner's agent is spending.
pub fn agent_budget<'a>(app: &'a App, runner: &'a RunnerView) -> Option<ObjectiveView<'a>> {
    let held = runner.record.agent_budget()?;
    app.fleet.objective(&held.id, app.now).filter(ObjectiveView::is_open)
}

#[derive(Default)]
pub struct Targets<'a> {
    pub robots: IndexMap<&'a str, RobotView<'a>>,
    /// Unfinished ones only.
    pub missions: IndexMap<MissionKey, Run<'a>>,
    /// Those chosen in their own right.
    pub objectives: Vec<ObjectiveView<'a>>,
    /// The open objectives that govern the chosen rows' work.
    pub budgets: IndexMap<&'a str, ObjectiveView<'a>>,
    pub runners: IndexMap<&'a str, &'a RunnerView>,
    has_plan: bool,
}

impl<'a> Targets<'a> {
    /// The marked rows, else the selected one.
    pub fn chosen(app: &'a App) -> Self {
        match app.inspection {
            Some(_) => Self::selected(app),
            None => Self::of(app, app.list().chosen()),
        }
    }

    pub fn selected(app: &'a App) -> Self {
        let mut targets = Self::of(app, app.list().selected());
        if let Some(open) = &app.inspection {
            targets.missions.retain(|key, _| *key == open.mission);
        }
        targets
    }

    pub fn of<'r>(app: &'a App, rows: impl IntoIterator<Item = &'r Row>) -> Self {
        let mut targets = Self::default();
        for row in rows {
            targets.add(app, row);
        }
        for runner in targets.runners.clone().into_values() {
            if targets.objectives.is_empty() {
                targets.add_budget(agent_budget(app, runner));
            }
        }
        targets
    }

    fn add(&mut self, app: &'a App, row: &Row) -> Option<()> {
        match row {
            Row::Robot(id) => {
                let robot = app.fleet.robot(id, app.now)?;
                robot.live_missions().into_iter().for_each(|run| self.add_mission(app, run));
                self.add_budget(robot.last_mission().and_then(|(_, last)| objective_of(app, last)));
                self.add_runners(robot.runners());
                self.has_plan |= robot.is_emitter();
                self.add_robot(app, id);
            }
            Row::Mission(key) => {
                let (runner, mission) = app.mission(key)?;
                self.add_mission(app, (runner, mission));
                self.add_runners([runner]);
                mission.robots().for_each(|id| self.add_robot(app, id));
            }
            Row::Objective(id) => {
                let objective = app.fleet.objective(id, app.now)?;
                self.add_runners(objective.runners());
                for round in objective.rounds(1) {
                    match round.work {
                        Work::Mission(run) => run.robots().for_each(|id| self.add_robot(app, id)),
                        Work::Call(call) => self.add_robot(app, call.robot().unwrap_or_default()),
                    }
                }
                self.objectives.push(objective);
                self.add_budget(app.fleet.objective(id, app.now));
            }
            Row::Session(key) => self.add_session(app, app.talk(key)?),
            Row::Log(_) => {}
        }
        Some(())
    }

    /// What the agent has running, or else what it last used, whichever entry is being read.
    fn add_session(&mut self, app: &'a App, talk: Talk<'a>) {
        self.add_runners([talk.runner]);
        let acts =
            |call: &&ToolCall| call.robot().is_some() || talk.mission_of(app, call).is_some();
        let running = talk.session.conversation().running_calls();
        for call in running.chain(talk.recent_calls().find(acts)) {
            self.add_robot(app, call.robot().unwrap_or_default());
            if let Some((runner, mission)) = talk.mission_of(app, call) {
                self.add_mission(app, (runner, mission));
                self.add_runners([runner]);
                mission.robots().for_each(|id| self.add_robot(app, id));
            }
        }
    }

    fn add_mission(&mut self, app: &'a App, (runner, mission): Run<'a>) {
        if mission.as_plan().is_some() {
            self.has_plan = true;
        } else if mission.is_live() && !runner.has_exited() {
            self.missions.insert(MissionKey::of(runner, mission), (runner, mission));
        }
        self.add_budget(objective_of(app, mission));
    }

    fn add_robot(&mut self, app: &'a App, id: &str) {
        let robot =
            app.fleet.robot(id, app.now).filter(|robot| !id.is_empty() && !robot.is_emitter());
        self.robots.extend(robot.map(|robot| (robot.id, robot)));
    }

    fn add_budget(&mut self, objective: Option<ObjectiveView<'a>>) {
        let open = objective.filter(ObjectiveView::is_open);
        self.budgets.extend(open.map(|objective| (&*objective.record().id, objective)));
    }

    fn add_runners(&mut self, runners: impl IntoIterator<Item = &'a RunnerView>) {
        self.runners.extend(runners.into_iter().map(|runner| (&*runner.name, runner)));
    }

    /// Only plans or their emitters were chosen, and no command reaches those.
    pub fn are_only_plans(&self) -> bool {
        self.has_plan && self.robots.is_empty() && self.missions.is_empty()
    }

    pub fn allow(&self, methods: &[Method]) -> bool {
        let mut present = self.runners.values().filter(|runner| !runner.has_exited());
        present.any(|runner| methods.iter().any(|method| runner.allows(*method)))
    }

    pub fn paused_missions(&self) -> impl Iterator<Item = Run<'a>> {
        self.missions.values().copied().filter(|(_, mission)| {
            matches!(mission.status(), WorkStatus::Paused | WorkStatus::Pausing { .. })
        })
    }

    /// The objectives that a stop is for: those chosen, and any that would start its next round by
    /// itself because none of the chosen missions is its round.
    pub fn stoppable_objectives(&self) -> Vec<&ObjectiveView<'a>> {
        if !self.objectives.is_empty() {
            return self.objectives.iter().collect();
        }
        let starts = self.missions.values().filter_map(|(_, mission)| mission.start());
        let in_flight = HashSet::<_>::from_iter(starts.filter_map(|s| s.objective_id.as_ref()));
        let goes_on = |budget: &&ObjectiveView| {
            let runner = budget.runner();
            budget.record().phase == Phase::Active
                && !(budget.updated().agent_budget || runner.follows() || runner.has_exited())
                && !in_flight.contains(&budget.record().id)
        };
        self.budgets.values().filter(goes_on).collect()
    }

    pub fn stopped_budgets(&self) -> impl Iterator<Item = &ObjectiveView<'a>> {
        self.budgets.values().filter(|budget| budget.record().phase != Phase::Active)
    }

    pub fn halted_robots(&self) -> impl Iterator<Item = &RobotView<'a>> {
        self.robots.values().filter(|robot| robot.halt().is_some())
    }
}
