//! Halts every robot. Each runner is sent one `fleet/halt`, without waiting for its state to load.
//! A runner that does not support it is asked for its robots, and is sent a halt for each.

mod report;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use report::HaltProblem;

use super::why_not_allowed;
use crate::{
    clock::Now,
    fleet::{RunnerView, Work},
    link::{Delivery, LinkRequest, OutgoingCommand, RunnerName},
    protocol::{Accepted, Action, Method, RefusalCode, Robot, new_id, rpc::Role},
};

pub struct HaltAll {
    by: String,
    reason: Option<String>,
    /// Asks each runner to name all its robots in its answer, however many there are.
    list: bool,
    /// The command id of each robot's halt, which is the same on every runner. The halt of a whole
    /// fleet is under the empty robot id.
    command_ids: HashMap<String, String>,
    runners: BTreeMap<RunnerName, RunnerProgress>,
    /// While this is true, any runner that appears is halted too. A release clears it.
    is_in_force: bool,
}

enum RunnerProgress {
    /// The runner was sent `fleet/halt` with this command id, and has not answered.
    Asked(String),
    Halted {
        accepted: Accepted,
        /// The runner's events have shown the halt, so its later absence means a release.
        is_shown: bool,
    },
    /// The runner does not support `fleet/halt`, and has not yet said which robots it has.
    Listing,
    OneByOne(OneByOne),
    /// The runner only follows a log, so it has nothing to halt.
    Following,
    /// The runner cannot be sent a halt, for this reason.
    NotAllowed(String),
    /// The halt was refused, was never sent, or was abandoned.
    Failed(Delivery),
}

#[derive(Default)]
struct OneByOne {
    /// The robots whose halts have no answer yet, by command id.
    unanswered: HashMap<String, String>,
    answered: BTreeMap<String, Delivery>,
}

impl RunnerProgress {
    fn unanswered(&self) -> Vec<&String> {
        match self {
            Self::Asked(command_id) => vec![command_id],
            Self::OneByOne(halts) => halts.unanswered.keys().collect(),
            _ => Vec::new(),
        }
    }

    fn is_waiting(&self) -> bool {
        match self {
            Self::Asked(_) | Self::Listing => true,
            Self::OneByOne(halts) => !halts.unanswered.is_empty(),
            _ => false,
        }
    }
}

impl HaltAll {
    pub fn new(by: &str, reason: Option<&str>, list: bool) -> Self {
        let (command_ids, runners) = Default::default();
        Self {
            by: by.into(),
            reason: reason.map(String::from),
            list,
            command_ids,
            runners,
            is_in_force: true,
        }
    }

    /// Adopts the wholly unanswered halts that `earlier` is still resending, to avoid duplicates.
    pub fn taking_over(mut self, earlier: Self) -> Self {
        self.runners.extend(earlier.runners.into_iter().filter(|(_, progress)| match progress {
            RunnerProgress::OneByOne(halts) => halts.answered.is_empty(),
            other => matches!(other, RunnerProgress::Asked(_)),
        }));
        self
    }

    /// Returns what to send this runner. Call it for every runner at first, and after each update.
    pub fn next_requests(&mut self, runner: &RunnerView, now: Now) -> Vec<LinkRequest> {
        let is_known = runner.cursor.is_some() && !runner.has_exited();
        let lacks_fleet_halt = is_known && !runner.offers(Method::HaltFleet);
        let only_watches =
            is_known && runner.session.as_ref().is_some_and(|it| it.role == Role::Watch);
        let (progress, requests) = match self.runners.get_mut(&runner.name) {
            None if !self.is_in_force => return Vec::new(),
            None if lacks_fleet_halt || only_watches => self.halt_each(runner),
            None => {
                let (command_id, request) = self.command("", Action::HaltFleet { list: self.list });
                (RunnerProgress::Asked(command_id), vec![request])
            }
            Some(RunnerProgress::Listing) if is_known => self.halt_each(runner),
            // Some runners never answer a method that they do not know, so do not wait for an answer.
            Some(RunnerProgress::Asked(command_id)) if lacks_fleet_halt && runner.is_heard(now) => {
                let abandon = LinkRequest::Abandon { command_id: command_id.clone() };
                let (progress, requests) = self.halt_each(runner);
                (progress, requests.into_iter().chain([abandon]).collect())
            }
            Some(RunnerProgress::Halted { is_shown, .. }) if runner.is_heard(now) => {
                let was_shown = std::mem::replace(is_shown, runner.fleet_halt().is_some());
                self.is_in_force &= *is_shown || !was_shown;
                return Vec::new();
            }
            Some(_) => return Vec::new(),
        };
        self.runners.insert(runner.name.clone(), progress);
        requests
    }

    fn command(&mut self, robot_id: &str, action: Action) -> (String, LinkRequest) {
        let command_id =
            self.command_ids.entry(robot_id.into()).or_insert_with(|| new_id("cmd")).clone();
        let (by, reason) = (self.by.clone(), self.reason.clone());
        (
            command_id.clone(),
            LinkRequest::Command(OutgoingCommand { command_id, by, reason, action, seen: None }),
        )
    }

    fn halt_each(&mut self, runner: &RunnerView) -> (RunnerProgress, Vec<LinkRequest>) {
        if runner.follows() {
            return (RunnerProgress::Following, Vec::new());
        }
        if !runner.allows(Method::HaltRobot) {
            return (
                RunnerProgress::NotAllowed(why_not_allowed(runner, Method::HaltRobot)),
                Vec::new(),
            );
        }
        let mut robots = robots_of(runner);
        robots.extend(runner.lists_no_robot().then(|| Robot::UNNAMED.into()));
        let (mut halts, mut requests) = (OneByOne::default(), Vec::new());
        for robot_id in robots {
            let (command_id, request) =
                self.command(&robot_id, Action::HaltRobot { robot_id: robot_id.clone() });
            halts.unanswered.insert(command_id, robot_id);
            requests.push(request);
        }
        (RunnerProgress::OneByOne(halts), requests)
    }

    /// Records what became of a command, ignoring unrelated ones. Returns what to send the runner.
    pub fn record_delivery(
        &mut self,
        runner: &RunnerName,
        command_id: &str,
        delivery: &Delivery,
    ) -> Option<LinkRequest> {
        let progress = self.runners.get_mut(runner)?;
        match progress {
            RunnerProgress::OneByOne(halts) => {
                let robot_id = halts.unanswered.remove(command_id)?;
                halts.answered.insert(robot_id, delivery.clone());
            }
            RunnerProgress::Asked(asked) if asked == command_id => {
                *progress = match delivery {
                    Delivery::Answered(Ok(accepted)) if accepted.robots.is_some() => {
                        RunnerProgress::Halted { accepted: accepted.clone(), is_shown: false }
                    }
                    Delivery::Answered(Err(refusal)) if refusal.code == RefusalCode::Forbidden => {
                        RunnerProgress::Failed(delivery.clone())
                    }
                    // Any other answer means that the fleet is not halted, so try halting each robot.
                    Delivery::Answered(_) => RunnerProgress::Listing,
                    _ => RunnerProgress::Failed(delivery.clone()),
                };
                return matches!(progress, RunnerProgress::Listing)
                    .then_some(LinkRequest::Subscribe);
            }
            _ => {}
        }
        None
    }

    /// Stops tracking a runner that the client has disconnected from.
    pub fn forget(&mut self, runner: &RunnerName) {
        self.runners.remove(runner);
    }

    /// Lists the runners that have not answered yet.
    pub fn waiting(&self) -> impl Iterator<Item = &RunnerName> {
        self.runners.iter().filter(|(_, progress)| progress.is_waiting()).map(|(name, _)| name)
    }

    pub fn is_waiting_for(&self, runner: &str) -> bool {
        self.runners.get(runner).is_some_and(RunnerProgress::is_waiting)
    }

    /// True if the runner has accepted the halt, and its events have yet to show that.
    pub fn is_accepted_by(&self, runner: &str) -> bool {
        matches!(self.runners.get(runner), Some(RunnerProgress::Halted { is_shown: false, .. }))
    }

    pub fn is_in_force(&self) -> bool {
        self.is_in_force
    }

    /// Stops halting runners that appear from now on.
    pub fn end(&mut self) {
        self.is_in_force = false;
    }

    /// Gives up on this runner. Returns the requests that end the resending.
    pub fn abandon(&mut self, runner: &RunnerName) -> Vec<LinkRequest> {
        let Some(progress) = self.runners.get_mut(runner) else { return Vec::new() };
        if matches!(progress, RunnerProgress::Listing) {
            *progress = RunnerProgress::Failed(Delivery::Unknown);
        }
        progress
            .unanswered()
            .into_iter()
            .map(|id| LinkRequest::Abandon { command_id: id.clone() })
            .collect()
    }

    /// Lists the runners that have not confirmed sending the stop sequence to every halted robot.
    pub fn with_unsent_stops(&self) -> impl Iterator<Item = &RunnerName> {
        let has_unsent_stops = |progress: &RunnerProgress| match progress {
            RunnerProgress::Halted { accepted, .. } => accepted.stops_sent != accepted.robots,
            other => matches!(other, RunnerProgress::OneByOne(_)),
        };
        self.runners
            .iter()
            .filter(move |(_, progress)| has_unsent_stops(progress))
            .map(|(name, _)| name)
    }

    /// Lists every halt with its runner, command id and outcome: one per fleet, or one per robot.
    pub fn answers(&self) -> Vec<(&RunnerName, &str, Action, Delivery)> {
        let id = |robot_id: &str| self.command_ids.get(robot_id).map_or("", String::as_str);
        let halt = |robot_id: &str| Action::HaltRobot { robot_id: robot_id.into() };
        let mut answers = Vec::new();
        for (name, progress) in &self.runners {
            let of_fleet =
                |delivery| (name, id(""), Action::HaltFleet { list: self.list }, delivery);
            match progress {
                RunnerProgress::Halted { accepted, .. } => {
                    answers.push(of_fleet(Delivery::Answered(Ok(accepted.clone()))))
                }
                RunnerProgress::Failed(delivery) => answers.push(of_fleet(delivery.clone())),
                RunnerProgress::Asked(_) | RunnerProgress::Listing => {
                    answers.push(of_fleet(Delivery::Unknown))
                }
                RunnerProgress::NotAllowed(why) => {
                    answers.push(of_fleet(Delivery::Answered(Err(
                        RefusalCode::Unsupported.because(why)
                    ))));
                }
                RunnerProgress::OneByOne(halts) => {
                    let unknown =
                        halts.unanswered.values().map(|robot_id| (robot_id, &Delivery::Unknown));
                    let each = halts.answered.iter().chain(unknown);
                    answers.extend(
                        each.map(|(robot_id, it)| (name, id(robot_id), halt(robot_id), it.clone())),
                    );
                }
                RunnerProgress::Following => {}
            }
        }
        answers
    }
}

/// Lists a runner's robots, including any that only its running missions name.
fn robots_of(runner: &RunnerView) -> BTreeSet<String> {
    let listed = runner.record.robots().map(|robot| robot.robot_id.clone());
    let missions =
        runner.record.live_work().filter_map(Work::mission).filter(|it| it.as_plan().is_none());
    let used = missions.flat_map(|mission| {
        let named = Vec::from_iter(mission.robots().filter(|id| !id.is_empty()).map(String::from));
        if named.is_empty() { vec![Robot::UNNAMED.into()] } else { named }
    });
    listed.chain(used).collect()
}
