//! Checks the simulation. It sees everything in the order that it really happens, and works out
//! what is stopped from the accepted commands alone, never from the state of `Control`.

mod commands;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{ROBOTS, approvals::ApprovalWitness, bridge::Robots};
use crate::{
    control::{
        Commit,
        admission::{HoldReason, RequestId, Verdict},
        ledger::{Ledger, LedgerRow, LedgerWrite},
        source::{Instruction, Restrictions, SourceEvent, StopScope},
    },
    link,
    protocol::{
        ApprovalState, Body, Cursor, Event, Mission, Movement, Objective, Robot, StopState,
    },
    ros::machine::MAX_READING_AGE_MS,
};

/// Each of these must happen under some seed, or the simulation would prove little.
pub const MUST_HAPPEN: [&str; 25] = [
    "accepted robot/unlock",
    "accepted robot/override",
    "refused Locked",
    "approved dispatch",
    "approval denied",
    "approval lapsed",
    "approval withdrawn",
    "accepted mission/step",
    "refused Finished",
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

pub const MUST_HAPPEN_ON_A_SITE: [&str; 5] = [
    "broker restart",
    "message dropped",
    "stop from a summary",
    "start from a summary",
    "halt of the site",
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
    NoDispatchWithoutApproval,
    OneDispatchForOneApproval,
    OnlyShownInputsAreDispatched,
    NoApprovalOutlivesAStop,
    NoLockIsLiftedByAnother,
}

#[derive(Debug, Default, PartialEq)]
pub struct RunnerTruth {
    pub cursor: Cursor,
    pub halted: BTreeSet<String>,
    /// The unfinished missions, and whether each is held by a pause.
    pub missions: BTreeMap<String, bool>,
    pub objectives: BTreeMap<String, Objective>,
    /// The ids of the requests that wait for approval.
    pub approvals: BTreeSet<String>,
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
    /// Each lock, as its robot and its operator.
    locks: BTreeSet<(String, String)>,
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
    restrictions: Restrictions,
    approvals: ApprovalWitness,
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

    pub fn check_locks(&mut self) {
        let mut locks = self.run.locks.iter();
        let lifted = locks.find(|(robot, _)| !self.present.halted.contains(robot)).cloned();
        self.require(lifted.is_none(), Check::NoLockIsLiftedByAnother, lifted);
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

    pub fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    fn require(&mut self, holds: bool, check: Check, about: impl std::fmt::Debug) {
        if !holds {
            self.faults.push((check, format!("{about:?} at {}", self.present.cursor.seq)));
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
        for (id, halted) in &ledger.halts {
            self.run.locks.extend(halted.halt.locks.iter().map(|it| (id.clone(), it.by.clone())));
        }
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
                self.run.approvals.requested(request);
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
                let is_held = *verdict == Verdict::Hold(HoldReason::Paused);
                self.present.missions.insert(mission_id.clone(), is_held);
                if matches!(verdict, Verdict::Admit(_)) {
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
            Instruction::Restrict(change) => {
                self.run.restrictions.apply(change.clone());
                self.present.halted = self.run.restrictions.halted.clone();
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
        match self.run.approvals.dispatched(id) {
            Ok(true) => self.count("approved dispatch"),
            Ok(false) => {}
            Err(check) => self.require(false, check, id),
        }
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
            Body::ApprovalUpdated(approval) if approval.state == ApprovalState::Waiting => {
                self.run.approvals.shown(&approval);
                let involved = approval.mission_id.into_iter().chain([approval.robot_id]);
                self.run.involved.insert(approval.approval_id.clone(), involved.collect());
                self.present.approvals.insert(approval.approval_id);
            }
            Body::ApprovalUpdated(approval) => {
                self.count(format!("approval {}", approval.state.word()));
                self.present.approvals.remove(&approval.approval_id);
            }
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
}
