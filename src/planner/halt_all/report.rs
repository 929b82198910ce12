//! Reports on a halt of every robot: a summary, and the name of everything it did not reach.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{HaltAll, OneByOne, RunnerProgress, robots_of};
use crate::{
    clock::Now,
    fleet::{Fleet, RunnerView, Work, words},
    link::Delivery,
    protocol::{Method, RefusalCode},
};

/// The summary names up to this many robots or runners, and only counts more than that.
const MAX_NAMED: usize = 4;

#[derive(Debug, Default, PartialEq)]
pub struct HaltReport {
    /// This is `None` until a runner has accepted the halt.
    pub summary: Option<String>,
    /// Each problem with its message, the worst first.
    pub problems: Vec<(HaltProblem, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HaltProblem {
    /// A runner has died, or the halt could not be delivered to it.
    Unreached,
    Refused,
    /// The halt is in effect but is not on disk, so a restart would forget it.
    Unsaved,
    /// A robot appears only in a followed log, so no connected runner can halt it.
    Uncontrolled,
    /// The link to a runner is up, but its answer has not come yet.
    Awaited,
}

#[derive(Default)]
struct ReportBuilder<'a> {
    accepting: Vec<&'a str>,
    halted: BTreeSet<&'a str>,
    /// How many robots were halted by runners that gave a count and no names.
    unnamed: usize,
    problems: Vec<(HaltProblem, String)>,
}

impl HaltAll {
    pub fn report(&self, fleet: &Fleet, now: Now) -> HaltReport {
        let mut builder = ReportBuilder::default();
        for (name, progress) in &self.runners {
            let Some(runner) = fleet.runner(name) else { continue };
            match progress {
                RunnerProgress::Halted { accepted, .. } => {
                    builder.accept(runner, accepted.durable);
                    match &accepted.by_robot {
                        Some(robots) => builder.halted.extend(robots.keys().map(String::as_str)),
                        None => builder.unnamed += accepted.robots.unwrap_or(0),
                    }
                }
                RunnerProgress::OneByOne(halts) => builder.count_each(runner, halts),
                RunnerProgress::Following => {}
                // An exited runner runs no work. Any robots that it left moving are reported below.
                _ if runner.has_exited() => {}
                RunnerProgress::Asked(_) | RunnerProgress::Listing => {
                    builder.add_unhalted(runner, None, &robots_of(runner))
                }
                RunnerProgress::Failed(delivery) => {
                    builder.add_unhalted(runner, Some(delivery), &robots_of(runner))
                }
                RunnerProgress::NotAllowed(why) => {
                    let text = format!(
                        "NOT HALTED{}: {why}{}",
                        in_brackets(&robots_of(runner)),
                        cancel_advice(runner)
                    );
                    builder.problems.push((HaltProblem::Refused, text));
                }
            }
        }
        builder.problems.extend(fleet.exit_warnings(now).map(|it| (HaltProblem::Unreached, it)));
        builder.name_uncontrolled(fleet, now);
        builder.problems.sort_by_key(|(problem, _)| *problem);
        HaltReport { summary: builder.summary(), problems: builder.problems }
    }
}

impl<'a> ReportBuilder<'a> {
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
            // A robot that the runner never listed is no failure: any halt also stops such work.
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
            self.add_unhalted(runner, Some(delivery), robots);
        }
        if !halts.unanswered.is_empty() {
            self.add_unhalted(runner, None, &halts.unanswered.values().cloned().collect());
        }
        if runner.record.has_unkept_robots {
            let text = format!(
                "NOT HALTED: the robots of {} beyond those that a client can hold",
                runner.name
            );
            self.problems.push((HaltProblem::Unreached, text));
        }
    }

    fn add_unhalted(
        &mut self,
        runner: &RunnerView,
        delivery: Option<&Delivery>,
        robots: &BTreeSet<String>,
    ) {
        let (name, robots) = (&runner.name, in_brackets(robots));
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
                in_brackets(&robots)
            );
            self.problems.push((HaltProblem::Uncontrolled, text));
        }
    }

    fn summary(&self) -> Option<String> {
        let runners = match self.accepting.len() {
            0 => return None,
            1..=MAX_NAMED => self.accepting.join(", "),
            count => words::count(count, "runner"),
        };
        let robots = match self.halted.len() + self.unnamed {
            0 => "any robot that appears".into(),
            1..=MAX_NAMED if self.unnamed == 0 => words::list(self.halted.iter(), MAX_NAMED),
            count => words::count(count, "robot"),
        };
        Some(format!("halt all: accepted by {runners}, for {robots}"))
    }
}

/// Formats robot ids as ` (amr, arm)`, or as nothing if there are none.
fn in_brackets(robots: &BTreeSet<String>) -> String {
    if robots.is_empty() {
        String::new()
    } else {
        format!(" ({})", words::list(robots.iter(), usize::MAX))
    }
}

/// Suggests `reins cancel` for the running missions of a runner that can cancel but cannot halt.
fn cancel_advice(runner: &RunnerView) -> String {
    let running = runner.record.live_work().filter_map(Work::mission).map(|mission| &*mission.id);
    match Vec::from_iter(running.filter(|_| runner.allows(Method::CancelMission))) {
        ids if ids.is_empty() => String::new(),
        ids => format!(", and still runs {}: `reins cancel {}`", ids.join(", "), ids[0]),
    }
}
