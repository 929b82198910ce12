//! Checks the simulation. It sees everything in the order that it really happens, and works out
//! what is stopped from the accepted commands alone, never from the state of `Control`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{ROBOTS, bridge::Robots};
use crate::{
    control::{
        Commit,
        admission::{RequestId, Verdict},
        ledger::{Ledger, LedgerRow, LedgerWrite},
        source::{Instruction, Locks, SourceEvent, StopScope},
    },
    link::{self, Delivery},
    protocol::{
        Accepted, Action, Body, CommandLogged, Cursor, Event, Mission, Movement, Objective, Phase,
        Robot, StopState, limits,
    },
    ros::machine::MAX_READING_AGE_MS,
};

/// Each of these must happen under some seed, or the simulation would prove little.
pub const MUST_HAPPEN: [&str; 16] = [
    "accepted fleet/halt",
    "accepted fleet/release",
    "still",
    "moving while halted",
    "stop Confirmed",
    "stop NotTakingEffect",
    "stop Undelivered",
    "dispatch",
    "restart",
    "round",
    "stop not durable",
    "start unknown",
    "refused Expired",
    "refused Stale",
    "refused Halted",
    "refused Storage",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    ConsolesCatchUp,
    NoStopIsLost,
    NoCommandRunsTwice,
    NoStartRunsLate,
    NoStartOverridesANewerStop,
    NoDispatchAfterACancel,
    NoDispatchWhilePaused,
    NoDispatchOnAHaltedRobot,
    RoundsNeverFall,
    RoundsStayWithinBudget,
    AnswersAreTrue,
    NeverStillWhileMoving,
    OnlyTheRobotConfirmsAHalt,
}

#[derive(Debug, Default, PartialEq)]
pub struct RunnerTruth {
    pub cursor: Cursor,
    pub halted: BTreeSet<String>,
    /// The unfinished missions, and whether each is held by a pause.
    pub missions: BTreeMap<String, bool>,
    pub objectives: BTreeMap<String, Objective>,
}

#[derive(Default)]
pub struct Witness {
    pub faults: Vec<(Check, String)>,
    pub present: RunnerTruth,
    pub narrates: bool,
    tally: BTreeMap<String, usize>,
    /// Each command, and when its operator sent it.
    asked: HashMap<String, (link::OutgoingCommand, u64)>,
    accepted: HashSet<String>,
    /// Start commands that were being stored when the runner died.
    in_doubt: HashSet<String>,
    /// The halts of each robot since the last release of it was sent to the store.
    halts: HashMap<String, HashSet<String>>,
    answered_durable: HashSet<String>,
    /// Each objective's newest record, through restarts, and the rounds of it that have run.
    objectives: HashMap<String, Objective>,
    rounds: HashSet<(String, u64)>,
    /// For each robot, when its real movement began, and when it was last still.
    robots: HashMap<&'static str, (Option<u64>, u64)>,
    run: SinceRestart,
}

/// What is forgotten when the runner restarts.
#[derive(Default)]
struct SinceRestart {
    logged: HashSet<String>,
    /// By the id of a mission, a robot or an objective, the `seq` of its newest stop.
    stopped_at: HashMap<String, u64>,
    /// What operators have stopped and not started again.
    halted: HashSet<String>,
    paused: HashSet<String>,
    cancelled: HashSet<String>,
    /// The ids whose stop would make a start command for this mission or objective stale.
    involved: HashMap<String, Vec<String>>,
    objective_of: HashMap<String, String>,
    /// The robot that each mission or call is asking for.
    asking: HashMap<String, String>,
    budget: Option<String>,
    /// For each new budget, the budget that it replaced.
    replaced: HashMap<String, Vec<String>>,
    /// Robots that were sent a halt's stop sequence.
    sequenced: HashSet<String>,
    locks: Locks,
    records: BTreeMap<String, Robot>,
    /// When each robot's newest halt was ordered, until that is confirmed or released.
    halted_at: BTreeMap<String, u64>,
}

fn robots(mission: &Mission) -> Vec<String> {
    mission.planned_robots().flatten().map(String::from).collect()
}

impl Witness {
    /// Returns the first failure of each check, and how often each notable thing happened.
    pub fn results(self) -> (BTreeMap<Check, String>, BTreeMap<String, usize>) {
        (self.faults.into_iter().rev().collect(), self.tally)
    }

    pub fn is_in_doubt(&self, command_id: &str) -> bool {
        self.in_doubt.contains(command_id)
    }

    /// The robot that a mission's attempt is for.
    pub fn asking(&self, mission_id: &str) -> String {
        self.run.asking[mission_id].clone()
    }

    pub fn robots_moved(&mut self, robots: &Robots) {
        self.robots.extend(robots.iter().map(|(id, it)| (*id, (it.moving_since, it.last_still))));
    }

    pub fn check_movement(&mut self, time: u64) {
        let claimed = self.run.records.values().filter(|it| it.movement == Some(Movement::Still));
        let mut moving_for = claimed
            .filter_map(|it| Some((it.robot_id.clone(), time - self.robots[&*it.robot_id].0?)));
        let too_long = moving_for.find(|(_, ms)| *ms > MAX_READING_AGE_MS);
        self.require(too_long.is_none(), Check::NeverStillWhileMoving, too_long);
    }

    pub fn unconfirmed_halt(&self) -> Option<&String> {
        self.run.halted_at.keys().next()
    }

    fn robot_updated(&mut self, robot: Robot, time: u64) {
        let (id, state) = (robot.robot_id.clone(), robot.stop_state());
        state.inspect(|state| self.count(format!("stop {state:?}")));
        self.count(match robot.is_moving_while_halted() {
            true => "moving while halted",
            false => robot.movement.unwrap_or_default().word(),
        });
        if robot.halted.is_none() {
            self.run.halted_at.remove(&id);
        } else if self.run.records.get(&id).is_some_and(|before| before.halted.is_none()) {
            self.run.halted_at.insert(id.clone(), time);
        } else if state == Some(StopState::Confirmed)
            && let Some(halted_at) = self.run.halted_at.remove(&id)
        {
            let has_been_still = self.robots[&*id].1 >= halted_at;
            self.require(has_been_still, Check::OnlyTheRobotConfirmsAHalt, &id);
        }
        self.run.records.insert(id, robot);
    }

    fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    fn require(&mut self, holds: bool, check: Check, about: impl std::fmt::Debug) {
        if !holds {
            self.faults.push((check, format!("{about:?} at {}", self.present.cursor.seq)));
        }
    }

    pub fn asked(&mut self, order: &link::OutgoingCommand, time: u64) {
        self.asked.insert(order.command_id.clone(), (order.clone(), time));
    }

    pub fn delivered(&mut self, command_id: &str, state: &Delivery) {
        let action = self.asked[command_id].0.action.clone();
        let (is_stop, ran) = (action.method().is_stop(), self.accepted.contains(command_id));
        match state {
            Delivery::Answered(Ok(Accepted { durable, .. })) => {
                self.require(ran, Check::AnswersAreTrue, action);
                match durable {
                    Some(false) => self.count("stop not durable"),
                    _ => drop(self.answered_durable.insert(command_id.into())),
                }
            }
            Delivery::Answered(Err(refusal)) => {
                self.require(is_stop || !ran, Check::AnswersAreTrue, (action, refusal));
            }
            Delivery::NotSent | Delivery::Overflowed => {
                self.require(!is_stop, Check::NoStopIsLost, action)
            }
            Delivery::Unknown => self.count("start unknown"),
        }
    }

    pub fn restarted(&mut self, stream: &str, rows: &[LedgerRow]) {
        self.count("restart");
        self.run = SinceRestart::default();
        self.present = RunnerTruth::default();
        self.present.cursor.stream = stream.into();
        let mut ledger = Ledger::default();
        rows.iter().for_each(|row| ledger.put(row.clone()));
        self.run
            .halted
            .extend(ROBOTS.into_iter().filter(|id| ledger.halt_of(id).is_some()).map(String::from));
        for (id, entry) in &ledger.objectives {
            let involved = entry.work.iter().flat_map(|it| robots(&it.mission));
            self.run.involved.insert(id.clone(), involved.collect());
        }
        for (robot, halts) in self.halts.clone() {
            let stands = self.run.halted.contains(&robot);
            let was_promised = !halts.is_disjoint(&self.answered_durable);
            self.require(stands || !was_promised, Check::NoStopIsLost, ("a restart freed", robot));
        }
        self.halts.retain(|robot, _| self.run.halted.contains(robot));
    }

    pub fn committing(&mut self, commit: &Commit) {
        self.in_doubt.extend(commit.intent.iter().map(|start| start.command_id.clone()));
        match &commit.write {
            Some(LedgerWrite::Release { robot_id, .. }) => drop(self.halts.remove(robot_id)),
            Some(LedgerWrite::ReleaseFleet { .. }) => self.halts.clear(),
            Some(LedgerWrite::Create { entry, .. }) => {
                let involved = entry.work.iter().flat_map(|it| robots(&it.mission));
                self.run.involved.insert(entry.record.id.clone(), involved.collect());
            }
            _ => {}
        }
    }

    pub fn reported(&mut self, report: &SourceEvent) {
        let (missions, asking) = (&mut self.present.missions, &mut self.run.asking);
        match report {
            SourceEvent::Admission(request) => {
                let (RequestId::Step { mission_id: id } | RequestId::AgentCall { call_id: id }) =
                    request.id();
                asking.insert(id, request.robots[0].clone());
            }
            SourceEvent::MissionStarted { started, .. } => {
                missions.insert(started.mission_id.clone(), false);
            }
            SourceEvent::Finished(finished) => drop(missions.remove(&finished.mission_id)),
            _ => {}
        }
    }

    pub fn ordered(&mut self, order: &Instruction) {
        match order {
            Instruction::Run { mission_id, .. } => {
                self.present.missions.insert(mission_id.clone(), false);
            }
            Instruction::Verdict { id: RequestId::Step { mission_id }, verdict } => {
                let admitted = matches!(verdict, Verdict::Admit(_));
                self.present.missions.insert(mission_id.clone(), !admitted);
                if admitted {
                    self.dispatch(mission_id);
                }
            }
            Instruction::Verdict {
                id: RequestId::AgentCall { call_id },
                verdict: Verdict::Admit(round),
            } => {
                self.dispatch(call_id);
                round.iter().for_each(|round| self.round(&round.objective_id, round.number));
            }
            Instruction::Lock(change) => {
                self.run.locks.apply(change.clone());
                self.present.halted = self.run.locks.halted.clone();
            }
            Instruction::Stop(stop) if stop.scope == StopScope::Halt => {
                self.run.sequenced.extend(stop.robots.iter().cloned());
            }
            _ => {}
        }
    }

    fn dispatch(&mut self, id: &str) {
        self.count("dispatch");
        let robot = self.run.asking[id].clone();
        self.require(
            !self.run.halted.contains(&robot),
            Check::NoDispatchOnAHaltedRobot,
            (id, robot),
        );
        self.require(!self.run.cancelled.contains(id), Check::NoDispatchAfterACancel, id);
        self.require(!self.run.paused.contains(id), Check::NoDispatchWhilePaused, id);
    }

    fn round(&mut self, objective_id: &str, number: u64) {
        self.count("round");
        let is_new = self.rounds.insert((objective_id.into(), number));
        self.require(is_new, Check::RoundsNeverFall, ("ran again", objective_id, number));
        let budget = self.objectives[objective_id].max_rounds;
        self.require(number <= budget, Check::RoundsStayWithinBudget, (objective_id, number));
        self.require(
            !self.run.paused.contains(objective_id),
            Check::NoDispatchWhilePaused,
            objective_id,
        );
        self.require(
            !self.run.cancelled.contains(objective_id),
            Check::NoDispatchAfterACancel,
            objective_id,
        );
    }

    pub fn emitted(&mut self, event: Event, time: u64) {
        if self.narrates {
            println!("{time:>6} {:?}", event.json);
        }
        self.present.cursor.seq = event.seq;
        match event.body {
            Body::CommandLogged(logged) => self.logged(logged, time),
            Body::RobotUpdated(robot) => self.robot_updated(robot, time),
            Body::MissionStarted(started) => {
                let mut involved = robots(&started.mission);
                if let Some((objective_id, round)) = started.objective_id.zip(started.round) {
                    if started.by.is_some() {
                        self.round(&objective_id, round);
                    }
                    involved.push(objective_id.clone());
                    self.run.objective_of.insert(started.mission_id.clone(), objective_id);
                }
                self.run.involved.insert(started.mission_id, involved);
            }
            Body::ObjectiveUpdated(update) => {
                let record = update.objective;
                let before = self.objectives.insert(record.id.clone(), record.clone());
                let spent = before.map_or(0, |before| before.rounds_started);
                self.require(record.rounds_started >= spent, Check::RoundsNeverFall, &record);
                let is_within = record.rounds_started <= record.max_rounds;
                self.require(is_within, Check::RoundsStayWithinBudget, &record);
                if update.agent_budget && update.replaced_by.is_none() {
                    self.run.budget = Some(record.id.clone());
                }
                let replaced = update.replaced_by.map(|fresh| (fresh, vec![record.id.clone()]));
                self.run.replaced.extend(replaced);
                self.present.objectives.insert(record.id.clone(), record);
            }
            _ => {}
        }
    }

    fn logged(&mut self, logged: CommandLogged, time: u64) {
        let Some(answer) = logged.answer() else { return };
        let (order, sent_at) = self.asked[&logged.command_id].clone();
        let (id, is_stop) = (order.command_id.clone(), order.action.method().is_stop());
        let is_first = self.run.logged.insert(id.clone());
        self.require(is_first, Check::NoCommandRunsTwice, &order);
        let target = order.action.target().map(|target| target.id).unwrap_or_default();
        match answer {
            Err(refusal) => {
                self.count(format!("refused {:?}", refusal.code));
                let is_there = self.present.missions.contains_key(&target)
                    || self.run.budget.as_ref() == Some(&target)
                    || matches!(order.action, Action::HaltRobot { .. } | Action::HaltFleet { .. });
                self.require(!(is_stop && is_there), Check::NoStopIsLost, (order, refusal));
            }
            Ok(accepted) => {
                self.count(format!("accepted {}", logged.method));
                // A stop may be sent again to a runner that has restarted, but a start command may
                // not.
                let is_first = self.accepted.insert(id);
                self.require(is_first || is_stop, Check::NoCommandRunsTwice, &order);
                let targets = match order.action {
                    Action::HaltFleet { .. } | Action::ReleaseFleet { .. } => {
                        ROBOTS.map(String::from).into()
                    }
                    _ => vec![target],
                };
                if is_stop {
                    targets.into_iter().for_each(|target| self.stopped(&order, target));
                } else {
                    let is_in_time = time <= sent_at + limits::START_LIFETIME_MS;
                    self.require(is_in_time, Check::NoStartRunsLate, (time - sent_at, &order));
                    targets
                        .into_iter()
                        .for_each(|target| self.started(&order, target, accepted.clone()));
                }
            }
        }
    }

    fn stopped(&mut self, order: &link::OutgoingCommand, target: String) {
        let run = &mut self.run;
        run.stopped_at.insert(target.clone(), self.present.cursor.seq);
        match order.action {
            Action::HaltRobot { .. } | Action::HaltFleet { .. } => {
                run.halted.insert(target.clone());
                self.halts.entry(target.clone()).or_default().insert(order.command_id.clone());
                let is_told = self.present.halted.contains(&target);
                let is_sent = run.sequenced.remove(&target);
                self.require(is_told && is_sent, Check::NoStopIsLost, order);
            }
            Action::PauseMission { .. } | Action::PauseObjective { .. } => {
                _ = run.paused.insert(target)
            }
            _ => {
                let rounds = run.objective_of.iter().filter(|(_, objective)| **objective == target);
                run.cancelled.extend(rounds.map(|(mission, _)| mission.clone()));
                run.cancelled.insert(target);
            }
        }
    }

    fn started(&mut self, order: &link::OutgoingCommand, target: String, accepted: Accepted) {
        let run = &mut self.run;
        let mut involved = run.involved.get(&target).cloned().unwrap_or_default();
        match &order.action {
            Action::RunMission { mission, .. }
            | Action::CreateObjective { mission: Some(mission), .. } => involved = robots(mission),
            Action::CreateObjective { .. } => {
                involved = run.replaced.remove(&accepted.objective_id.unwrap()).unwrap_or_default();
            }
            Action::ResumeObjective { .. } => {
                run.cancelled.remove(&target);
                // The objective's last round may have ended meanwhile, so it need not be active.
                let is_unpaused = self.present.objectives[&target].phase != Phase::Paused;
                self.require(is_unpaused, Check::AnswersAreTrue, order);
            }
            _ => {}
        }
        let (run, seen) = (&mut self.run, order.seen.as_ref().unwrap());
        run.halted.remove(&target);
        run.paused.remove(&target);
        let mut stops = involved.iter().chain([&target]).filter_map(|id| run.stopped_at.get(id));
        let is_informed =
            seen.stream == self.present.cursor.stream && stops.all(|&at| at <= seen.seq);
        self.require(is_informed, Check::NoStartOverridesANewerStop, order);
    }
}
