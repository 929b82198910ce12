//! The witness's checks on commands: that each is answered truly, runs once and runs in time.

use super::{Check, ROBOTS, Witness, robots};
use crate::{
    link::{self, Delivery},
    protocol::{Accepted, Action, CommandLogged, Phase, limits},
};

fn is_halt(action: &Action) -> bool {
    matches!(action, Action::HaltRobot { .. } | Action::HaltFleet { .. } | Action::LockRobot { .. })
}

impl Witness {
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

    pub(super) fn logged(&mut self, logged: CommandLogged, time: u64) {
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
                    || is_halt(&order.action);
                self.require(!(is_stop && is_there), Check::NoStopIsLost, (order, refusal));
            }
            Ok(accepted) => {
                self.count(format!("accepted {}", logged.method));
                // A stop may be sent again to a runner that has restarted, but a start command may
                // not.
                let is_first = self.accepted.insert(id);
                self.require(is_first || is_stop, Check::NoCommandRunsTwice, &order);
                self.follow_locks(&order.action, &logged.by);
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

    fn follow_locks(&mut self, action: &Action, by: &str) {
        let locks = &mut self.run.locks;
        match action {
            Action::LockRobot { robot_id } => _ = locks.insert((robot_id.clone(), by.into())),
            Action::ReleaseRobot { robot_id } | Action::UnlockRobot { robot_id } => {
                _ = locks.remove(&(robot_id.clone(), by.into()))
            }
            Action::OverrideLocks { robot_id } => locks.retain(|(robot, _)| robot != robot_id),
            _ => {}
        }
    }

    fn stopped(&mut self, order: &link::OutgoingCommand, target: String) {
        let run = &mut self.run;
        run.stopped_at.insert(target.clone(), self.present.cursor.seq);
        run.approvals.stopped(&target);
        match order.action {
            _ if is_halt(&order.action) => {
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
            Action::Approve { rest_of_mission, inputs, .. } => {
                let is_first = run.approvals.approved(&target, inputs.as_ref(), *rest_of_mission);
                self.require(is_first, Check::OneDispatchForOneApproval, order);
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
        let is_locked = run.locks.iter().any(|(robot, _)| *robot == target);
        if !is_locked && !matches!(order.action, Action::UnlockRobot { .. }) {
            run.halted.remove(&target);
        }
        run.paused.remove(&target);
        let mut stops = involved.iter().chain([&target]).filter_map(|id| run.stopped_at.get(id));
        let is_informed =
            seen.stream == self.present.cursor.stream && stops.all(|&at| at <= seen.seq);
        self.require(is_informed, Check::NoStartOverridesANewerStop, order);
    }
}
