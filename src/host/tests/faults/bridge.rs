//! The real robot link, on connections to a bridge that stall, break and go silent.

use std::collections::BTreeMap;

use super::{
    ROBOTS, Simulation,
    network::OneWay,
    robots::{ModelRobot, action},
};
use crate::{
    clock::Now,
    control::robot_link::RobotLinkEvent,
    ros::{
        MotionKind, RobotLinkInput, RobotLinkSettings, SourceMotion,
        driver::{DriverCommand, DriverEvent},
        machine::{RobotLinkMachine, RobotLinkOutput, tests::spec},
    },
};

pub type Robots = BTreeMap<&'static str, ModelRobot>;

pub struct Bridge {
    link: RobotLinkMachine,
    connections: BTreeMap<String, BridgeConnection>,
    last_goal: u64,
}

struct BridgeConnection {
    up: OneWay<DriverCommand>,
    down: OneWay<DriverEvent>,
    /// How often odometry is wanted, and when it is next due.
    odometry: Option<(u64, u64)>,
    /// The number of the last change of goal status that this connection was sent.
    status: Option<u64>,
}

impl Bridge {
    pub fn new(now: Now) -> Self {
        let mut link = RobotLinkMachine::new(RobotLinkSettings::default());
        link.handle(
            RobotLinkInput::Robots(ROBOTS.map(|id| spec(id, &format!("/{id}"))).into()),
            now,
        );
        Self { link, connections: BTreeMap::new(), last_goal: 0 }
    }

    pub fn tell(&mut self, input: RobotLinkInput, now: Now) {
        self.link.handle(input, now);
    }

    /// Sends a goal as the hook would. The hook's cancels are lost, as when a goal blocks the
    /// bridge.
    pub fn send_goal(
        &mut self,
        robot_id: &str,
        mission_id: &str,
        robots: &mut Robots,
        world: &mut Simulation,
        now: Now,
    ) {
        self.last_goal += 1;
        robots.get_mut(robot_id).unwrap().send_goal(Some(self.last_goal), world);
        let (id, mission_id) = (self.last_goal, Some(mission_id.into()));
        let kind = MotionKind::Goal { action: action(robot_id) };
        let standing =
            SourceMotion { id, kind, mission_id, by_operator: false, must_finish: false };
        self.link.handle(
            RobotLinkInput::Began { robot_ids: vec![robot_id.into()], motion: standing },
            now,
        );
    }

    pub fn turn(&mut self, robots: &mut Robots, world: &mut Simulation, now: Now) {
        self.connections.retain(|robot_id, connection| {
            connection.up.misbehave(world);
            connection.down.misbehave(world);
            connection.serve(robot_id, robots.get_mut(&**robot_id).unwrap(), world.time);
            while let Some(event) = connection.down.receive(world.time) {
                self.link.handle_driver_event(robot_id, event, now);
            }
            let is_reset = world.fault_occurs(20_000);
            if is_reset {
                self.link.handle_driver_event(robot_id, DriverEvent::Lost("reset".into()), now);
            }
            !is_reset
        });
        self.link.tick(now);
    }

    /// Sends the link's messages to the robots, and returns its events for `Control`.
    pub fn route(&mut self, world: &mut Simulation) -> Vec<RobotLinkEvent> {
        let mut reports = Vec::new();
        for output in self.link.take_outputs() {
            match output {
                RobotLinkOutput::Report(report) => reports.push(report),
                RobotLinkOutput::Command { robot_id, command: DriverCommand::Connect } => {
                    let delay_ms = world.rng.choice([0, 0, 20, 150]).unwrap();
                    let (up, mut down) = (OneWay::new(delay_ms), OneWay::new(delay_ms));
                    let is_refused = world.is_stormy() && world.rng.u8(..4) == 0;
                    down.send(
                        if is_refused {
                            DriverEvent::Lost("refused".into())
                        } else {
                            DriverEvent::Connected
                        },
                        world.time,
                    );
                    self.connections.insert(
                        robot_id,
                        BridgeConnection { up, down, odometry: None, status: None },
                    );
                }
                RobotLinkOutput::Command { robot_id, command } => {
                    self.connections
                        .entry(robot_id)
                        .and_modify(|it| it.up.send(command, world.time));
                }
            }
        }
        reports
    }
}

impl BridgeConnection {
    fn serve(&mut self, robot_id: &str, robot: &mut ModelRobot, time: u64) {
        while let Some(command) = self.up.receive(time) {
            robot.obey(robot_id, &command, time);
            match command {
                DriverCommand::Probe(number) => {
                    self.down.send(DriverEvent::ProbeAnswered(number), time)
                }
                DriverCommand::WatchOdometry { period_ms, .. } => {
                    self.odometry = Some((period_ms, time))
                }
                DriverCommand::WatchGoals { action: name } if name == action(robot_id) => {
                    self.status = Some(0)
                }
                DriverCommand::ListActions => {
                    self.down.send(DriverEvent::Actions(ROBOTS.map(action).into()), time)
                }
                DriverCommand::Cancel { action: name, .. } => {
                    assert!(
                        name.starts_with(&format!("/{robot_id}/")),
                        "{name} is not of {robot_id}"
                    );
                    let is_served = name == action(robot_id);
                    self.down.send(DriverEvent::CancelAnswered { action: name, is_served }, time);
                }
                _ => {}
            }
        }
        if self.status.is_some_and(|sent| sent < robot.status_changes) {
            self.status = Some(robot.status_changes);
            self.down.send(robot.status(robot_id), time);
        }
        if let Some((period_ms, due)) = self.odometry.as_mut().filter(|(_, due)| *due <= time) {
            *due = time + (*period_ms).max(100);
            robot.odometry(time).into_iter().for_each(|event| self.down.send(event, time));
        }
    }
}
