//! What a halt of every robot has come to: a summary, and by name whatever it has not reached.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{HaltAll, OneByOne, Progress, robots_of};
use crate::{
    clock::Now,
    fleet::{Fleet, RunnerView, Work, words},
    link::Delivery,
    protocol::{Method, RefusalCode},
};

/// How many robots or runners the summary names.
const NAMED: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct HaltReport {
    /// `None` until a runner has accepted.
    pub summary: Option<String>,
    /// The worst first.
    pub problems: Vec<(HaltProblem, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HaltProblem {
    /// Its runner has died, or has not answered.
    Unreached,
    Refused,
    /// The halt is in effect, and a restart would forget it.
    Unsaved,
    /// It is only in a log, so no runner here was ever able to halt it.
    Uncontrolled,
    /// Its runner's link is up, and the answer is not here yet.
    Awaited,
}

#[derive(Default)]
struct Tally<'a> {
    accepting: Vec<&'a str>,
    halted: BTreeSet<&'a str>,
    /// Halted by runners that have too many robots to name.
    unnamed: usize,
    problems: Vec<(HaltProblem, String)>,
}

impl HaltAll {
    pub fn report(&self, fleet: &Fleet, now: Now) -> HaltReport {
        let mut tally = Tally::default();
        for (name, progress) in &self.runners {
            let Some(runner) = fleet.runner(name) else { continue };
            match progress {
                Progress::Halted { accepted, .. } => {
                    tally.accept(runner, accepted.durable);
                    match &accepted.by_robot {
                        Some(robots) => tally.halted.extend(robots.keys().map(String::as_str)),
                        None => tally.unnamed += accepted.robots.unwrap_or(0),
                    }
                }
                Progress::OneByOne(halts) => tally.count_each(runner, halts),
                Progress::Following => {}
                // It runs no work, so it matters only if it left a robot in motion.
                _ if runner.has_exited() => {}
                Progress::Asked(_) | Progress::Listing => {
                    tally.miss(runner, None, &robots_of(runner))
                }
                Progress::Failed(delivery) => {
                    tally.miss(runner, Some(delivery), &robots_of(runner))
                }
                Progress::Closed(why) => {
                    let text = format!(
                        "NOT HALTED{}: {why}{}",
                        named(&robots_of(runner)),
                        cancels(runner)
                    );
                    tally.problems.push((HaltProblem::Refused, text));
                }
            }
        }
        tally.problems.extend(
            fleet
                .runners()
                .filter_map(|it| fleet.exit_warning(it, now))
                .map(|it| (HaltProblem::Unreached, it)),
        );
        tally.name_uncontrolled(fleet, now);
        tally.problems.sort_by_key(|(problem, _)| *problem);
        HaltReport { summary: tally.summary(), problems: tally.problems }
    }
}

impl<'a> Tally<'a> {
    fn accept(&mut self, runner: &'a RunnerView, durable: Option<bool>) {
        self.accepting.push(&runner.name);
        if durable == Some(false) {
            let text = format!("NOT SAVED by {}, so a restart would forget the halt", runner.name);
            self.problems.push((HaltProblem::Unsaved, text));
        }
    }

    fn count_each(&mut self, runner: &'a RunnerView, halts: &'a OneByOne) {
        let listed = BTreeSet::from_iter(runner.record.robots().map(|robot| &robot.robot_id));
        let (mut accepted, mut failed) = (Vec::new(), IndexMap::<_, (_, BTreeSet<_>)>::new());
        for (robot_id, delivery) in &halts.answered {
            let code = match delivery {
                Delivery::Answered(Ok(answer)) => {
                    self.halted.insert(robot_id);
                    accepted.push(answer.durable);
                    continue;
                }
                Delivery::Answered(Err(refusal)) => Some(refusal.code),
                _ => None,
            };
            // Work for a robot that the runner does not have was stopped with the rest.
            if code != Some(RefusalCode::NotFound) || listed.contains(robot_id) || listed.is_empty()
            {
                let alike = (std::mem::discriminant(delivery), code.map(|code| code as u8));
                failed
                    .entry(alike)
                    .or_insert((delivery, BTreeSet::new()))
                    .1
                    .insert(robot_id.clone());
            }
        }
        if !accepted.is_empty() {
            self.accept(runner, accepted.contains(&Some(false)).then_some(false));
        }
        for (delivery, robots) in failed.values() {
            self.miss(runner, Some(delivery), robots);
        }
        if !halts.unanswered.is_empty() {
            self.miss(runner, None, &halts.unanswered.values().cloned().collect());
        }
        if runner.record.has_unkept_robots {
            let text = format!(
                "NOT HALTED: the robots of {} beyond those that a client can hold",
                runner.name
            );
            self.problems.push((HaltProblem::Unreached, text));
        }
    }

    fn miss(
        &mut self,
        runner: &RunnerView,
        delivery: Option<&Delivery>,
        robots: &BTreeSet<String>,
    ) {
        let (name, robots) = (&runner.name, named(robots));
        let unconfirmed = |cause: &str| format!("NOT CONFIRMED by {name}{robots}: {cause}");
        self.problems.push(match (delivery, &runner.outage) {
            (Some(Delivery::Answered(Err(refusal))), _) => {
                (HaltProblem::Refused, format!("NOT HALTED{robots}: refused by {name}: {refusal}"))
            }
            (Some(Delivery::Unknown), _) => {
                (HaltProblem::Unreached, unconfirmed("the halt is no longer resent"))
            }
            (Some(_), _) => (
                HaltProblem::Unreached,
                format!("NOT SENT to {name}{robots}: too many commands have no answer"),
            ),
            (None, Some(outage)) => (HaltProblem::Unreached, unconfirmed(&outage.message)),
            (None, None) => (HaltProblem::Awaited, unconfirmed("no answer")),
        });
    }

    fn name_uncontrolled(&mut self, fleet: &Fleet, now: Now) {
        let logged = fleet.runners().filter(|it| it.follows()).flat_map(|it| it.record.robot_ids());
        let is_uncontrolled = |id: &&str| {
            let robot =
                fleet.robot(id, now).filter(|_| !id.is_empty() && !self.halted.contains(id));
            robot.is_some_and(|robot| robot.runners().all(RunnerView::follows))
        };
        let robots = BTreeSet::from_iter(logged.filter(is_uncontrolled).map(String::from));
        if !robots.is_empty() {
            let text = format!(
                "NOT HALTED{}: only in a log that reins follows, and nothing here controls it",
                named(&robots)
            );
            self.problems.push((HaltProblem::Uncontrolled, text));
        }
    }

    fn summary(&self) -> Option<String> {
        let runners = match self.accepting.len() {
            0 => return None,
            1..=NAMED => self.accepting.join(", "),
            count => words::count(count, "runner"),
        };
        let robots = match self.halted.len() + self.unnamed {
            0 => "any robot that appears".into(),
            1..=NAMED if self.unnamed == 0 => words::list(self.halted.iter(), NAMED),
            count => words::count(count, "robot"),
        };
        Some(format!("halt all: accepted by {runners}, for {robots}"))
    }
}

/// Such as ` (amr, arm)`.
fn named(robots: &BTreeSet<String>) -> String {
    if robots.is_empty() {
        String::new()
    } else {
        format!(" ({})", words::list(robots.iter(), usize::MAX))
    }
}

/// A runner that has no halt may still have a cancel.
fn cancels(runner: &RunnerView) -> String {
    let running = runner.record.live_work().filter_map(Work::mission).map(|mission| &*mission.id);
    match Vec::from_iter(running.filter(|_| runner.allows(Method::CancelMission))) {
        ids if ids.is_empty() => String::new(),
        ids => format!(", and still runs {}: `reins cancel {}`", ids.join(", "), ids[0]),
    }
}
