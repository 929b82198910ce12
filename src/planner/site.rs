//! Counts how the runners of a site stand, and how far a halt of the site has got.

use std::collections::BTreeMap;

use super::{HaltAll, release_all};
use crate::{
    clock::Now,
    fleet::{Fleet, Health, RunnerView, words},
    link::{LinkRequest, OutageKind, RunnerName},
    protocol::{Movement, Robot, Role, StopState},
    site::SiteHalt,
};

#[derive(Debug, Default)]
pub struct SiteCount {
    pub runners: usize,
    /// Runners that only the broker has told of so far, and those that are out of reach.
    pub unconfirmed: usize,
    pub lost: usize,
    pub role: Role,
    pub has_agent: bool,
    /// The runners whose summary cannot hold all that needs attention.
    pub outgrown: Vec<RunnerName>,
    /// The runners that have halted all their robots.
    pub halted: Vec<RunnerName>,
    pub halt: Option<HaltCount>,
}

#[derive(Debug, Default)]
pub struct HaltCount {
    /// It is `None` while the broker has not shown that it holds the halt.
    pub by: Option<String>,
    answered: usize,
    confirmed: usize,
    robots: usize,
    /// The runners that have not answered, or that have been released since.
    pub silent: Vec<RunnerName>,
    /// The robots of the other runners that have not themselves reported that they are still.
    pub unconfirmed: Vec<String>,
    /// The robots that have been released one by one since.
    released: Vec<String>,
}

/// `own` is this client's halt of every robot, whose answers come before the summaries that show it.
pub fn count_sites(
    fleet: &Fleet,
    own: Option<&HaltAll>,
    now: Now,
) -> BTreeMap<RunnerName, SiteCount> {
    let halted = |by| SiteCount {
        halt: Some(HaltCount { by, ..HaltCount::default() }),
        ..SiteCount::default()
    };
    let mut sites = BTreeMap::from_iter(fleet.site_halts.iter().map(|(site, halts)| {
        (site.clone(), halted(Some(words::list(halts.iter().map(|it| &it.by), 2))))
    }));
    let own = own.filter(|own| own.is_in_force());
    for (site, runner) in
        fleet.runners().filter_map(|it| Some((it.site.as_ref().or(it.also_on_site.as_ref())?, it)))
    {
        let count = sites
            .entry(site.clone())
            .or_insert_with(|| own.map(|_| halted(None)).unwrap_or_default());
        let has_left_motion = || !fleet.left_in_motion(runner, now).is_empty();
        if let Some(halt) = &mut count.halt
            && (runner.can_run_work() || has_left_motion())
        {
            let is_shown = runner.fleet_halt().is_some() && !runner.is_unconfirmed();
            let is_accepted = own.is_some_and(|own| own.is_accepted_by(&runner.name));
            halt.add(runner, is_shown || is_accepted, now);
        }
        match runner.health(now) {
            // It is shown under its own link.
            _ if runner.site.is_none() => continue,
            Health::Exited if !has_left_motion() => continue,
            Health::Live | Health::Behind { .. } => {}
            _ if runner.is_unconfirmed() && runner.outage.is_none() => count.unconfirmed += 1,
            _ => count.lost += 1,
        }
        count.runners += 1;
        count.role = runner.session.as_ref().map_or(count.role, |session| session.role);
        count.has_agent |= runner.traits().agent;
        count.halted.extend(runner.fleet_halt().map(|_| runner.name.clone()));
        count.outgrown.extend(runner.outgrows_summary.then(|| runner.name.clone()));
    }
    sites
}

fn has_confirmed(robot: &Robot) -> bool {
    let is_stopped = robot.own_link.is_none() || robot.stop_state() == Some(StopState::Confirmed);
    robot.halted.is_some() && is_stopped && robot.movement == Some(Movement::Still)
}

impl HaltCount {
    fn add(&mut self, runner: &RunnerView, has_answered: bool, now: Now) {
        self.robots += runner.record.robots().count();
        if !has_answered {
            return self.silent.push(runner.name.clone());
        }
        self.answered += 1;
        if runner.is_partly_known() {
            self.unconfirmed.push(format!("the unlisted robots of {}", runner.name));
        }
        for robot in runner.record.robots() {
            match has_confirmed(robot) && runner.health(now) == Health::Live {
                true => self.confirmed += 1,
                false if robot.halted.is_none() && runner.fleet_halt().is_some() => {
                    self.released.push(robot.robot_id.clone())
                }
                false => self.unconfirmed.push(robot.robot_id.clone()),
            }
        }
    }

    /// Such as `9 of 10 runners answered, 8 of 12 robots confirmed`.
    pub fn words(&self) -> String {
        let Self { answered, confirmed, robots, .. } = self;
        let (runners, robots) =
            (words::count(answered + self.silent.len(), "runner"), words::count(*robots, "robot"));
        format!("{answered} of {runners} answered, {confirmed} of {robots} confirmed")
    }

    /// Names up to `most` of each kind that the halt has not been seen to reach.
    pub fn rest(&self, most: usize) -> Option<String> {
        let lists = [
            ("not halted", words::list(self.silent.iter(), most)),
            ("not confirmed", words::list(self.unconfirmed.iter(), most)),
            ("released", words::list(self.released.iter(), most)),
        ];
        let named = lists.into_iter().filter(|(_, names)| !names.is_empty());
        named
            .map(|(what, names)| format!("{what}: {names}"))
            .reduce(|one, other| format!("{one}; {other}"))
    }
}

/// The requests that withdraw these halts from their brokers. They go before [`release_all`]'s commands.
pub fn release_sites(
    fleet: &Fleet,
    halts: &BTreeMap<RunnerName, Vec<SiteHalt>>,
) -> Vec<(RunnerName, LinkRequest)> {
    let released = release_all(fleet, false);
    // A silent runner may be there behind a frozen broker, which would deliver the release late.
    let may_answer = |runner: &RunnerView| {
        let is_offline = runner.outage.as_ref().is_some_and(|it| it.kind == OutageKind::Offline);
        !is_offline && !runner.is_unconfirmed()
    };
    let requests = halts.iter().map(|(site, halts)| {
        let command_ids = halts.iter().map(|halt| halt.command_id.clone()).collect();
        let awaits_runner =
            released.iter().any(|(it, _)| it.site.as_ref() == Some(site) && may_answer(it));
        (site.clone(), LinkRequest::ReleaseSite { command_ids, awaits_runner })
    });
    requests.collect()
}
