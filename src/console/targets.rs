//! Expands rows into the robots, missions, objectives and runners that a command would act on.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{
    list::{MissionKey, Row},
    lookup::{MissionRef, SessionRef, agent_budget, objective_of},
};
use crate::{
    clock::Now,
    fleet::{Fleet, ObjectiveView, RobotView, RunnerView, ToolCall, Work, WorkStatus},
    protocol::{Method, Phase},
};

pub struct Targets<'a> {
    fleet: &'a Fleet,
    now: Now,
    pub robots: IndexMap<&'a str, RobotView<'a>>,
    /// Only unfinished missions are targets.
    pub missions: IndexMap<MissionKey, MissionRef<'a>>,
    /// The objectives whose own rows were chosen.
    pub objectives: Vec<ObjectiveView<'a>>,
    /// The open objectives whose budgets limit the work on the chosen rows.
    pub open_objectives: IndexMap<&'a str, ObjectiveView<'a>>,
    pub runners: IndexMap<&'a str, &'a RunnerView>,
    /// How many rows were only counted. Commands leave none out.
    pub left_out: usize,
    has_plan: bool,
}

impl<'a> Targets<'a> {
    pub fn of(fleet: &'a Fleet, now: Now, rows: impl IntoIterator<Item = Row>) -> Self {
        let (robots, missions, objectives, open_objectives, runners, has_plan) = Default::default();
        let mut targets = Self {
            fleet,
            now,
            robots,
            missions,
            objectives,
            open_objectives,
            runners,
            left_out: 0,
            has_plan,
        };
        for row in rows {
            targets.add(&row);
        }
        for runner in targets.runners.clone().into_values() {
            if targets.objectives.is_empty() {
                targets.add_objective(agent_budget(fleet, now, runner));
            }
        }
        targets
    }

    pub fn of_first(fleet: &'a Fleet, now: Now, rows: Vec<Row>, most: usize) -> Self {
        let left_out = rows.len().saturating_sub(most);
        Self { left_out, ..Self::of(fleet, now, rows.into_iter().take(most)) }
    }

    fn add(&mut self, row: &Row) -> Option<()> {
        let (fleet, now) = (self.fleet, self.now);
        match row {
            Row::Robot(id) => {
                let robot = fleet.robot(id, now)?;
                robot.live_missions().into_iter().for_each(|run| self.add_mission(run));
                let last = robot.last_mission();
                self.add_objective(last.and_then(|(_, last)| objective_of(fleet, now, last)));
                self.add_runners(robot.runners());
                self.has_plan |= robot.is_emitter();
                self.add_robot(id);
            }
            Row::Mission(key) => {
                let (runner, mission) = key.find(fleet)?;
                self.add_mission((runner, mission));
                self.add_runners([runner]);
                mission.robots().for_each(|id| self.add_robot(id));
            }
            Row::Objective(id) => {
                let objective = fleet.objective(id, now)?;
                self.add_runners(objective.runners());
                for round in objective.rounds(1) {
                    match round.work {
                        Work::Mission(run) => run.robots().for_each(|id| self.add_robot(id)),
                        Work::Call(call) => self.add_robot(call.robot().unwrap_or_default()),
                    }
                }
                self.objectives.push(objective);
                self.add_objective(fleet.objective(id, now));
            }
            Row::Session(key) => self.add_session(SessionRef::find(fleet, key)?),
            Row::Custom(_) => {}
        }
        Some(())
    }

    /// Adds what the agent is running and what it last used, whichever entry is selected.
    fn add_session(&mut self, agent: SessionRef<'a>) {
        self.add_runners([agent.runner]);
        let acts = |call: &&ToolCall| call.robot().is_some() || agent.mission_of(call).is_some();
        let running = agent.session.conversation().running_calls();
        for call in running.chain(agent.recent_calls().find(acts)) {
            self.add_robot(call.robot().unwrap_or_default());
            if let Some((runner, mission)) = agent.mission_of(call) {
                self.add_mission((runner, mission));
                self.add_runners([runner]);
                mission.robots().for_each(|id| self.add_robot(id));
            }
        }
    }

    fn add_mission(&mut self, (runner, mission): MissionRef<'a>) {
        if mission.as_plan().is_some() {
            self.has_plan = true;
        } else if mission.is_live() && !runner.has_exited() {
            self.missions.insert(MissionKey::of(runner, mission), (runner, mission));
        }
        self.add_objective(objective_of(self.fleet, self.now, mission));
    }

    fn add_robot(&mut self, id: &str) {
        let robot =
            self.fleet.robot(id, self.now).filter(|robot| !id.is_empty() && !robot.is_emitter());
        self.robots.extend(robot.map(|robot| (robot.id, robot)));
    }

    fn add_objective(&mut self, objective: Option<ObjectiveView<'a>>) {
        let open = objective.filter(ObjectiveView::is_open);
        self.open_objectives.extend(open.map(|objective| (&*objective.record().id, objective)));
    }

    fn add_runners(&mut self, runners: impl IntoIterator<Item = &'a RunnerView>) {
        self.runners.extend(runners.into_iter().map(|runner| (&*runner.name, runner)));
    }

    /// Whether only plans or their planners were chosen. Those cannot be sent commands.
    pub fn are_only_plans(&self) -> bool {
        self.has_plan && self.robots.is_empty() && self.missions.is_empty()
    }

    pub fn allow(&self, methods: &[Method]) -> bool {
        let mut present = self.runners.values().filter(|runner| !runner.has_exited());
        present.any(|runner| methods.iter().any(|method| runner.allows(*method)))
    }

    pub fn paused_missions(&self) -> impl Iterator<Item = MissionRef<'a>> {
        self.missions.values().copied().filter(|(_, mission)| {
            matches!(mission.status(), WorkStatus::Paused | WorkStatus::Pausing { .. })
        })
    }

    /// The objectives that a stop must go to: those chosen directly, or else any that is between
    /// rounds and would start its next round by itself.
    pub fn stoppable_objectives(&self) -> Vec<&ObjectiveView<'a>> {
        if !self.objectives.is_empty() {
            return self.objectives.iter().collect();
        }
        let starts = self.missions.values().filter_map(|(_, mission)| mission.start());
        let in_flight = HashSet::<_>::from_iter(starts.filter_map(|s| s.objective_id.as_ref()));
        let goes_on = |budget: &&ObjectiveView| {
            budget.record().phase == Phase::Active
                && !budget.updated().agent_budget
                && budget.runner().can_run_work()
                && !in_flight.contains(&budget.record().id)
        };
        self.open_objectives.values().filter(goes_on).collect()
    }

    /// The runners whose agents call tools directly, and so have no missions to pause.
    pub fn tool_runners(&self) -> impl Iterator<Item = &'a RunnerView> {
        self.runners.values().copied().filter(|it| it.traits().tools && !it.has_exited())
    }

    pub fn stopped_objectives(&self) -> impl Iterator<Item = &ObjectiveView<'a>> {
        self.open_objectives.values().filter(|budget| budget.record().phase != Phase::Active)
    }

    pub fn halted_robots(&self) -> impl Iterator<Item = &RobotView<'a>> {
        self.robots.values().filter(|robot| robot.halt().is_some())
    }
}
