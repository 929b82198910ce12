//! A halt of every robot. Each runner is sent one message, before anything is known of it. One that
//! does not understand it is asked for its robots, and sent a halt for each.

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
    /// Each runner is to name its robots in its answer, however many they are.
    list: bool,
    /// By robot, with the fleet under the empty id. One halt keeps its id on every runner.
    command_ids: HashMap<String, String>,
    runners: BTreeMap<RunnerName, Progress>,
    /// Until a release, runners that appear are halted too.
    stands: bool,
}

enum Progress {
    /// With the command's id.
    Asked(String),
    Halted {
        accepted: Accepted,
        /// The runner's events have shown the halt, so if they no longer do, it was released.
        is_shown: bool,
    },
    /// It has no halt of its fleet, and has yet to say which robots it has.
    Listing,
    OneByOne(OneByOne),
    /// It only follows a log.
    Following,
    /// It was sent nothing, for this reason.
    Closed(String),
    /// Refused, never sent, or abandoned.
    Failed(Delivery),
}

#[derive(Default)]
struct OneByOne {
    /// The robots, by the id of their command.
    unanswered: HashMap<String, String>,
    answered: BTreeMap<String, Delivery>,
}

impl Progress {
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
            stands: true,
        }
    }

    /// What `earlier` is still resending with no answer at all is not sent a second time.
    pub fn taking_over(mut self, earlier: Self) -> Self {
        self.runners.extend(earlier.runners.into_iter().filter(|(_, progress)| match progress {
            Progress::OneByOne(halts) => halts.answered.is_empty(),
            other => matches!(other, Progress::Asked(_)),
        }));
        self
    }

    /// What to send this runner now. Call it for every runner at first, and after each update of one.
    pub fn next_requests(&mut self, runner: &RunnerView, now: Now) -> Vec<LinkRequest> {
        let is_known = runner.cursor.is_some() && !runner.has_exited();
        let lacks_fleet_halt = is_known && !runner.offers(Method::HaltFleet);
        let only_watches =
            is_known && runner.session.as_ref().is_some_and(|it| it.role == Role::Watch);
        let (progress, requests) = match self.runners.get_mut(&runner.name) {
            None if !self.stands => return Vec::new(),
            None if lacks_fleet_halt || only_watches => self.halt_each(runner),
            None => {
                let (command_id, request) = self.command("", Action::HaltFleet { list: self.list });
                (Progress::Asked(command_id), vec![request])
            }
            Some(Progress::Listing) if is_known => self.halt_each(runner),
            // Some runners leave a method that they do not know unanswered.
            Some(Progress::Asked(command_id)) if lacks_fleet_halt && runner.is_heard(now) => {
                let abandon = LinkRequest::Abandon { command_id: command_id.clone() };
                let (progress, requests) = self.halt_each(runner);
                (progress, requests.into_iter().chain([abandon]).collect())
            }
            Some(Progress::Halted { is_shown, .. }) if runner.is_heard(now) => {
                let was_shown = std::mem::replace(is_shown, runner.fleet_halt().is_some());
                self.stands &= *is_shown || !was_shown;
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

    fn halt_each(&mut self, runner: &RunnerView) -> (Progress, Vec<LinkRequest>) {
        if runner.follows() {
            return (Progress::Following, Vec::new());
        }
        if !runner.allows(Method::HaltRobot) {
            return (Progress::Closed(why_not_allowed(runner, Method::HaltRobot)), Vec::new());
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
        (Progress::OneByOne(halts), requests)
    }

    /// Takes in news of a command, which need not be one of its own. Returns what to send the runner.
    pub fn record_delivery(
        &mut self,
        runner: &RunnerName,
        command_id: &str,
        delivery: &Delivery,
    ) -> Option<LinkRequest> {
        let progress = self.runners.get_mut(runner)?;
        match progress {
            Progress::OneByOne(halts) => {
                let robot_id = halts.unanswered.remove(command_id)?;
                halts.answered.insert(robot_id, delivery.clone());
            }
            Progress::Asked(asked) if asked == command_id => {
                *progress = match delivery {
                    Delivery::Answered(Ok(accepted)) if accepted.robots.is_some() => {
                        Progress::Halted { accepted: accepted.clone(), is_shown: false }
                    }
                    Delivery::Answered(Err(refusal)) if refusal.code == RefusalCode::Forbidden => {
                        Progress::Failed(delivery.clone())
                    }
                    // Whatever else it says, it has not halted its fleet, and may halt a robot.
                    Delivery::Answered(_) => Progress::Listing,
                    _ => Progress::Failed(delivery.clone()),
                };
                return matches!(progress, Progress::Listing).then_some(LinkRequest::Subscribe);
            }
            _ => {}
        }
        None
    }

    /// The link is no longer wanted.
    pub fn forget(&mut self, runner: &RunnerName) {
        self.runners.remove(runner);
    }

    /// The runners that owe an answer.
    pub fn waiting(&self) -> impl Iterator<Item = &RunnerName> {
        self.runners.iter().filter(|(_, progress)| progress.is_waiting()).map(|(name, _)| name)
    }

    pub fn is_waiting_for(&self, runner: &str) -> bool {
        self.runners.get(runner).is_some_and(Progress::is_waiting)
    }

    pub fn is_in_force(&self) -> bool {
        self.stands
    }

    /// Runners that appear from now on are not halted.
    pub fn end(&mut self) {
        self.stands = false;
    }

    /// Gives up on this runner. Returns the requests that end the resending.
    pub fn abandon(&mut self, runner: &RunnerName) -> Vec<LinkRequest> {
        let Some(progress) = self.runners.get_mut(runner) else { return Vec::new() };
        if matches!(progress, Progress::Listing) {
            *progress = Progress::Failed(Delivery::Unknown);
        }
        progress
            .unanswered()
            .into_iter()
            .map(|id| LinkRequest::Abandon { command_id: id.clone() })
            .collect()
    }

    /// The runners that have halted robots, and have not said that every stop sequence went out.
    pub fn with_unsent_stops(&self) -> impl Iterator<Item = &RunnerName> {
        let is_unproven = |progress: &Progress| match progress {
            Progress::Halted { accepted, .. } => accepted.stops_sent != accepted.robots,
            other => matches!(other, Progress::OneByOne(_)),
        };
        self.runners.iter().filter(move |(_, progress)| is_unproven(progress)).map(|(name, _)| name)
    }

    /// Each runner's answer for each robot that it names, or else for its fleet, with the command's id.
    pub fn answers(&self) -> Vec<(&RunnerName, &str, Action, Delivery)> {
        let id = |robot_id: &str| self.command_ids.get(robot_id).map_or("", String::as_str);
        let halt = |robot_id: &str| Action::HaltRobot { robot_id: robot_id.into() };
        let mut answers = Vec::new();
        for (name, progress) in &self.runners {
            let of_fleet =
                |delivery| (name, id(""), Action::HaltFleet { list: self.list }, delivery);
            match progress {
                Progress::Halted { accepted, .. } => {
                    answers.push(of_fleet(Delivery::Answered(Ok(accepted.clone()))))
                }
                Progress::Failed(delivery) => answers.push(of_fleet(delivery.clone())),
                Progress::Asked(_) | Progress::Listing => answers.push(of_fleet(Delivery::Unknown)),
                Progress::Closed(why) => {
                    answers.push(of_fleet(Delivery::Answered(Err(
                        RefusalCode::Unsupported.because(why)
                    ))));
                }
                Progress::OneByOne(halts) => {
                    let unknown =
                        halts.unanswered.values().map(|robot_id| (robot_id, &Delivery::Unknown));
                    let each = halts.answered.iter().chain(unknown);
                    answers.extend(
                        each.map(|(robot_id, it)| (name, id(robot_id), halt(robot_id), it.clone())),
                    );
                }
                Progress::Following => {}
            }
        }
        answers
    }
}

/// A runner need not list its robots, and then its work is all that names them.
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
