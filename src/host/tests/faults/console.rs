//! A console with the real session and fold, and an operator who acts on them after a short delay.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{
    Clock, Simulation,
    network::Network,
    site::ConsoleEnd,
    source::{mission, random_inputs},
    witness::{Check, RunnerTruth},
};
use crate::{
    fleet::{Fleet, Health, WorkStatus},
    link::{
        Delivery, LinkRequest, OutageKind, OutgoingCommand, Update,
        session::{ClientSession, SessionOutput},
    },
    protocol::{Action, BlockCode, Objective, Phase, limits, new_id},
};

pub struct Console {
    name: String,
    clock: Clock,
    session: ClientSession,
    /// If this is set, it takes the place of `session` and its wires.
    on_site: Option<ConsoleEnd>,
    fleet: Fleet,
    wire: Option<u64>,
    redial_at: u64,
    /// Connections that carry only stops, each with the time at which it is closed.
    asides: Vec<(u64, u64)>,
    /// An open dialog, and when it will be confirmed.
    dialog: Option<(u64, OutgoingCommand)>,
    /// What the operator does next, after having second thoughts about an approval.
    planned: VecDeque<Action>,
    /// The commands that the screen shows as pending or unknown.
    unanswered: BTreeMap<String, Action>,
}

impl Console {
    pub fn new(number: usize, is_on_site: bool, world: &mut Simulation) -> Self {
        let (name, clock) = (format!("console {number}"), Clock::random(&mut world.rng));
        let (session, fleet, wire, asides, dialog, planned, unanswered) = Default::default();
        let on_site = is_on_site.then(|| ConsoleEnd::new(number));
        Self {
            name,
            clock,
            session,
            on_site,
            fleet,
            wire,
            redial_at: 0,
            asides,
            dialog,
            planned,
            unanswered,
        }
    }

    pub fn turn(&mut self, world: &mut Simulation, network: &mut Network) {
        let now = self.clock.read(world.time).mono_ms;
        if let Some((end, broker)) = self.on_site.as_mut().zip(network.broker.as_mut()) {
            end.turn(broker, world, now).into_iter().for_each(|update| self.take(update, world));
            return self.operate(world, now);
        }
        match self.wire.map(|id| network.wires.get_mut(&id).filter(|wire| !wire.is_reset)) {
            Some(Some(wire)) => {
                while let Some(frame) = wire.down.receive(world.time) {
                    self.session.receive(&frame, now);
                }
            }
            Some(None) => {
                self.session.closed(OutageKind::Unreachable.because("reset"));
                self.hang_up(world, network);
            }
            None if world.time >= self.redial_at => {
                (self.wire, self.redial_at) = (network.dial(world), world.time + 500);
                self.wire.inspect(|_| self.session.opened(now));
            }
            None => {}
        }
        self.asides.retain(|(id, until)| {
            let Some(wire) = network.wires.get_mut(id) else { return false };
            while let Some(frame) = wire.down.receive(world.time) {
                self.session.receive_side_reply(&frame);
            }
            wire.is_abandoned = world.time >= *until;
            !wire.is_abandoned
        });
        if self.session.deadline_ms().is_some_and(|deadline| deadline <= now) {
            self.session.tick(now);
        }
        self.carry_out(world, network);
        self.operate(world, now);
        self.carry_out(world, network);
    }

    fn hang_up(&mut self, world: &mut Simulation, network: &mut Network) {
        if let Some(wire) = self.wire.take().and_then(|id| network.wires.get_mut(&id)) {
            wire.is_abandoned = true;
        }
        self.redial_at = world.time + world.rng.u64(100..1_000);
    }

    fn carry_out(&mut self, world: &mut Simulation, network: &mut Network) {
        for output in self.session.take_outputs() {
            match output {
                SessionOutput::Send(frame) => {
                    if let Some(wire) = self.wire.and_then(|id| network.wires.get_mut(&id)) {
                        // A script may send any command again.
                        if frame.contains("command_id") && world.rng.u8(..10) == 0 {
                            wire.up.send(frame.clone(), world.time);
                        }
                        wire.up.send(frame, world.time);
                    }
                }
                SessionOutput::SendOnSideConnection(stops) => {
                    let Some(id) = network.dial(world) else { continue };
                    let lane = &mut network.wires.get_mut(&id).unwrap().up;
                    stops.into_iter().for_each(|stop| lane.send(stop, world.time));
                    self.asides.push((id, world.time + limits::STALE_AFTER_MS));
                }
                SessionOutput::HangUp => self.hang_up(world, network),
                SessionOutput::Update(update) => self.take(update, world),
            }
        }
    }

    fn take(&mut self, update: Update, world: &mut Simulation) {
        let Update::Command { command_id, state } = update else {
            return self.fleet.apply(&"dock".into(), update, self.clock.read(world.time));
        };
        world.witness.delivered(&command_id, &state);
        // A halt of the site is given up only when an operator who has seen it releases the site.
        let is_released =
            matches!(self.unanswered.get(&command_id), Some(Action::HaltFleet { .. }));
        if state != Delivery::Unknown || is_released {
            self.unanswered.remove(&command_id);
        }
    }

    fn request(&mut self, request: LinkRequest, now: u64) {
        match &mut self.on_site {
            Some(end) => end.request(request, now),
            None => self.session.request(request, now),
        }
    }

    /// Does for a command through the site what the real console does beside sending it.
    fn prepare(&mut self, action: &Action, world: &mut Simulation, now: u64) -> bool {
        let Some(end) = &mut self.on_site else { return true };
        match action {
            Action::HaltFleet { .. } if self.unanswered.values().any(|it| it == action) => {
                return false;
            }
            Action::HaltFleet { .. } => world.witness.count("halt of the site"),
            Action::ReleaseFleet { .. } => end.release_site(now),
            _ => {}
        }
        if self.fleet.summarized_count() > 0 {
            world.witness.count(if action.method().is_stop() {
                "stop from a summary"
            } else {
                "start from a summary"
            });
        }
        true
    }

    fn operate(&mut self, world: &mut Simulation, now: u64) {
        if world.fault_occurs(20_000) {
            self.request(LinkRequest::LoadPast { pages: 1 }, now);
        }
        if self.dialog.is_none() && world.fault_occurs(900) {
            self.dialog = self.choose(world).map(|action| {
                let is_stop = action.method().is_stop();
                let seen = self.fleet.runner("dock").and_then(|runner| runner.cursor.clone());
                let (command_id, by) = (new_id("cmd"), self.name.clone());
                let reason = matches!(action, Action::OverrideLocks { .. }).then(|| "clear".into());
                let thought_ms = if is_stop { 0 } else { world.rng.u64(..1_200) };
                (world.time + thought_ms, OutgoingCommand { command_id, by, reason, action, seen })
            });
        }
        if let Some((_, order)) = self.dialog.take_if(|(due, _)| *due <= world.time)
            && self.prepare(&order.action, world, now)
        {
            world.witness.asked(&order, world.time);
            self.unanswered.insert(order.command_id.clone(), order.action.clone());
            self.request(LinkRequest::Command(order), now);
        }
    }

    fn choose(&mut self, world: &mut Simulation) -> Option<Action> {
        if let Some(action) = self.planned.pop_front() {
            return Some(action);
        }
        let record = &self.fleet.runner("dock")?.record;
        let missions = |status: Option<WorkStatus>| {
            let live = record.live_work().filter_map(|work| work.mission());
            let wanted = live.filter(|mission| status.is_none_or(|it| mission.status() == it));
            Vec::from_iter(wanted.map(|mission| mission.id.to_string()))
        };
        let halted = record.robots().filter(|robot| robot.halted.is_some());
        let halted = Vec::from_iter(halted.map(|robot| robot.robot_id.clone()));
        let now = self.clock.read(world.time);
        let objectives = self.fleet.objective_ids().into_iter();
        let open =
            objectives.filter(|id| self.fleet.objective(id, now).is_some_and(|it| it.is_open()));
        let objectives = Vec::from_iter(open.map(String::from));
        let robots = [world.robot(), world.robot()];
        let waiting = self.fleet.waiting_approvals(now);
        if let Some((_, approval)) = world.rng.choice(waiting).filter(|_| world.rng.bool()) {
            let approval_id = approval.approval_id.clone();
            let rest_of_mission = approval.mission_id.is_some() && world.rng.u8(..6) == 0;
            let inputs = world.rng.bool().then(|| random_inputs(world));
            if let Some(mission_id) = approval.mission_id.clone().filter(|_| world.rng.bool()) {
                self.planned.push_back(Action::PauseMission { mission_id: mission_id.clone() });
                self.planned.push_back(Action::ResumeMission { mission_id });
            }
            return Some(match world.rng.u8(..8) {
                0 => Action::Deny { approval_id },
                _ => Action::Approve { approval_id, rest_of_mission, inputs },
            });
        }
        let rng = &mut world.rng;
        Some(match rng.u8(..24) {
            0..3 => Action::PauseMission { mission_id: rng.choice(missions(None))? },
            3 => Action::CancelMission { mission_id: rng.choice(missions(None))? },
            4 => {
                Action::StepMission { mission_id: rng.choice(missions(Some(WorkStatus::Paused)))? }
            }
            5..7 => Action::ResumeMission {
                mission_id: rng.choice(missions(Some(WorkStatus::Paused)))?,
            },
            7..9 => Action::RunMission { mission: mission(&robots), rerun_of: None },
            9 if rng.u8(..3) == 0 => Action::HaltFleet { list: false },
            11 if !halted.is_empty() => Action::ReleaseFleet { list: false },
            10 if rng.u8(..3) == 0 => Action::LockRobot { robot_id: robots[0].clone() },
            12 if rng.u8(..4) == 0 => Action::UnlockRobot { robot_id: rng.choice(halted)? },
            13 if rng.u8(..4) == 0 => Action::OverrideLocks { robot_id: rng.choice(halted)? },
            9..11 => Action::HaltRobot { robot_id: robots[0].clone() },
            11..16 => Action::ReleaseRobot { robot_id: rng.choice(halted)? },
            16 => Action::PauseObjective { objective_id: rng.choice(objectives)? },
            17 => Action::CancelObjective { objective_id: rng.choice(objectives)? },
            18..22 => {
                let max_rounds = rng.bool().then(|| rng.u64(2..9));
                Action::ResumeObjective { objective_id: rng.choice(objectives)?, max_rounds }
            }
            _ => Action::CreateObjective {
                objective: "find it".into(),
                max_rounds: rng.u64(1..5),
                mission: rng.bool().then(|| mission(&robots)),
                until: None,
            },
        })
    }

    /// Describes how this console differs from the runner, or a command that is still unsettled.
    pub fn disagreement(&self, world: &Simulation) -> Option<(Check, String)> {
        let (name, now) = (&self.name, self.clock.read(world.time));
        let stop = self.unanswered.values().find(|action| action.method().is_stop());
        if let Some(stop) = stop {
            return Some((Check::NoStopIsLost, format!("{name} has no answer to {stop:?}")));
        }
        let fault = |what: String| Some((Check::ConsolesCatchUp, format!("{name} {what}")));
        let Some(runner) = self.fleet.runner("dock").filter(|it| it.health(now) == Health::Live)
        else {
            return fault("is not live".into());
        };
        let missions = runner.record.live_work().filter_map(|work| work.mission());
        let halted = runner.record.robots().filter(|robot| robot.halted.is_some());
        let objectives = self.fleet.objective_ids().into_iter();
        let objectives = objectives.filter_map(|id| self.fleet.objective(id, now));
        let mut shown = RunnerTruth {
            cursor: runner.cursor.clone().unwrap_or_default(),
            halted: BTreeSet::from_iter(halted.map(|robot| robot.robot_id.clone())),
            missions: missions
                .map(|it| (it.id.to_string(), it.status() == WorkStatus::Paused))
                .collect(),
            objectives: objectives
                .map(|it| (it.record().id.clone(), it.record().clone()))
                .collect(),
            approvals: runner.waiting_approvals().map(|(_, it)| it.approval_id.clone()).collect(),
        };
        let truth = &world.witness.present;
        // A summary leaves out the objectives that have ended.
        let has_ended = |it: &Objective| {
            it.phase == Phase::Complete
                || it.blocked_reason.as_ref().is_some_and(|it| it.code == BlockCode::External)
        };
        let left_out =
            truth.objectives.iter().filter(|(_, it)| runner.is_summarized() && has_ended(it));
        shown.objectives.extend(left_out.map(|(id, it)| (id.clone(), it.clone())));
        let unsettled = self.unanswered.iter().find(|(id, _)| !world.witness.is_in_doubt(id));
        match unsettled {
            _ if shown != *truth => fault(format!("shows {shown:?} for {truth:?}")),
            _ if self.dialog.is_some() => fault("has a dialog open".into()),
            Some((_, start)) => fault(format!("never learnt what became of {start:?}")),
            None => None,
        }
    }
}
