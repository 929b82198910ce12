//! Gives the state machine its drivers and its timer.

use std::collections::HashMap;

use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Endpoint, RobotLinkInput, RobotLinkSettings, dds,
    driver::{DriverCommand, DriverEvent},
    machine::{RobotLinkMachine, RobotLinkOutput},
    rosbridge,
};
use crate::{
    clock::{self, Now},
    control::robot_link::RobotLinkEvent,
};

/// A driver that is this far behind is stuck, and its probes will show that.
const COMMAND_QUEUE: usize = 4_096;
const EVENT_QUEUE: usize = 1_024;

/// A driver's way to the state machine.
#[derive(Clone)]
pub struct Events {
    connection: u64,
    sender: mpsc::Sender<(u64, DriverEvent)>,
}

impl Events {
    pub async fn send(&self, event: DriverEvent) {
        // It fails only once the link has ended, and the driver's commands end with it.
        let _ = self.sender.send((self.connection, event)).await;
    }
}

/// Dropping it ends its driver.
struct Driver {
    robot_id: String,
    commands: mpsc::Sender<DriverCommand>,
    _task: JoinSet<()>,
}

/// Runs until `inputs` is closed. `report` must not wait.
pub async fn run(
    settings: RobotLinkSettings,
    mut inputs: mpsc::Receiver<RobotLinkInput>,
    report: impl Fn(RobotLinkEvent),
) {
    let (ca, mut link) = (settings.ca.clone(), RobotLinkMachine::new(settings));
    let (sender, mut events) = mpsc::channel(EVENT_QUEUE);
    let (mut drivers, mut last_connection) = (HashMap::<u64, Driver>::new(), 0);
    loop {
        tokio::select! {
            biased;
            input = inputs.recv() => match input {
                Some(input) => link.handle(input, Now::read()),
                None => return,
            },
            Some((connection, event)) = events.recv() => {
                if let Some(driver) = drivers.get(&connection) {
                    link.handle_driver_event(&driver.robot_id, event, Now::read());
                }
            }
            () = clock::sleep_until(link.deadline_mono_ms()) => {}
        }
        // Also after an event, so that one robot's flood cannot keep another's stop from its turn.
        link.tick(Now::read());
        for output in link.take_outputs() {
            let (robot_id, command) = match output {
                RobotLinkOutput::Report(news) => {
                    report(news);
                    continue;
                }
                RobotLinkOutput::Command { robot_id, command } => (robot_id, command),
            };
            if !matches!(command, DriverCommand::Connect | DriverCommand::Disconnect) {
                let driver = drivers.values().find(|driver| driver.robot_id == robot_id);
                drop(driver.map(|driver| driver.commands.try_send(command)));
                continue;
            }
            drivers.retain(|_, driver| driver.robot_id != robot_id);
            let Some((endpoint, names)) = link.route(&robot_id) else { continue };
            last_connection += 1;
            let events = Events { connection: last_connection, sender: sender.clone() };
            let ((commands, receiver), mut _task) = (mpsc::channel(COMMAND_QUEUE), JoinSet::new());
            match endpoint {
                Endpoint::Rosbridge(url) => {
                    _task.spawn(rosbridge::drive(url, ca.clone(), receiver, events))
                }
                Endpoint::Dds { domain, is_local_only } => {
                    _task.spawn(dds::drive(domain, is_local_only, names, receiver, events))
                }
            };
            drivers.insert(last_connection, Driver { robot_id, commands, _task });
        }
    }
}
