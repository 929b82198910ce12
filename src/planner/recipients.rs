//! Chooses the runners that a command is sent to.

use crate::{
    clock::Now,
    fleet::{Fleet, RunnerView},
    protocol::{Action, Method, TargetKind},
};

#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub runner: &'a RunnerView,
    /// The runner is sent the command only in case it has the target, so "not found" is no failure.
    pub is_speculative: bool,
}

impl<'a> From<&'a RunnerView> for Recipient<'a> {
    fn from(runner: &'a RunnerView) -> Self {
        Self { runner, is_speculative: false }
    }
}

/// Chooses the runners for a command about a robot or an objective, which several runners can
/// share. A mission has only one runner, so this returns none for a mission's command.
pub fn recipients<'a>(fleet: &'a Fleet, action: &Action, now: Now) -> Vec<Recipient<'a>> {
    let Some(target) = action.target() else { return Vec::new() };
    let method = action.method();
    let halts = matches!(method, Method::HaltRobot | Method::LockRobot);
    let mut holders = match target.kind {
        TargetKind::Robot => {
            let robot = fleet.robot(&target.id, now);
            robot.iter().flat_map(|it| it.runners()).filter(|it| !it.follows()).collect()
        }
        TargetKind::Objective => {
            fleet.objective(&target.id, now).iter().flat_map(|it| it.runners()).collect()
        }
        TargetKind::Mission | TargetKind::Approval | TargetKind::Other => Vec::new(),
    };
    // Skip exited runners. If all have exited, a halt is still sent, in case one starts again.
    if !halts || holders.iter().any(|runner| !runner.has_exited()) {
        holders.retain(|runner| !runner.has_exited());
    }
    if method == Method::SteerRobot {
        holders.retain(|runner| runner.traits().agent);
    }
    if method == Method::ResumeObjective {
        // Runners that share a budget also share its ledger, so only one of them needs the command.
        holders.sort_by_key(|runner| !runner.allows(method));
        holders.truncate(1);
    }
    let may_have_it = |runner: &&RunnerView| {
        halts
            && runner.has_unknown_robots()
            && holders.iter().all(|holder| holder.name != runner.name)
    };
    let speculative = fleet
        .runners()
        .filter(may_have_it)
        .map(|runner| Recipient { runner, is_speculative: true });
    holders.iter().copied().map(Recipient::from).chain(speculative).collect()
}

/// Lists the commands that end every halt: one for each runner, or one for each robot if a runner
/// does not support `fleet/release`. `list` asks each runner to name the robots in its answer.
pub fn release_all(fleet: &Fleet, list: bool) -> Vec<(&RunnerView, Action)> {
    let mut commands = Vec::new();
    for runner in fleet.runners().filter(|runner| runner.can_run_work()) {
        let mut halted = runner.record.robots().filter(|robot| robot.halted.is_some());
        if !runner.offers(Method::ReleaseFleet) {
            let releases = halted.map(|it| Action::ReleaseRobot { robot_id: it.robot_id.clone() });
            commands.extend(releases.map(|action| (runner, action)));
        } else if runner.fleet_halt().is_some() || halted.next().is_some() {
            commands.push((runner, Action::ReleaseFleet { list }));
        }
    }
    commands
}
