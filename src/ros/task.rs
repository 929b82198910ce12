//! Runs the robot link: feeds the state machine its inputs and timer, and starts its drivers.

use std::collections::HashMap;

use tokio::{
    sync::mpsc::{self, error::TrySendError},
    task::JoinSet,
};
use tracing::{debug, warn};

use super::{
    Endpoint, RobotLinkInput, RobotLinkSettings, dds,
    driver::{DriverCommand, DriverEvent},
    machine::{RobotLinkMachine, RobotLinkOutput},
    map::MapReader,
    rosbridge,
};
use crate::{
    clock::{self, Now},
    control::robot_link::RobotLinkEvent,
};

/// A driver that falls this far behind is stuck. Its probes then time out, and it is replaced.
const COMMAND_QUEUE: usize = 4_096;
const EVENT_QUEUE: usize = 1_024;

/// Sends a driver's events to the state machine, tagged with the number of its connection.
#[derive(Clone)]
pub struct EventSender {
    connection: u64,
    sender: mpsc::Sender<(u64, DriverEvent)>,
}

impl EventSender {
    pub async fn send(&self, event: DriverEvent) {
        // This fails only after the robot link has ended, which ends the driver too.
        let _ = self.sender.send((self.connection, event)).await;
    }
}

/// A running driver, which ends when this is dropped.
struct DriverHandle {
    robot_id: String,
    commands: mpsc::Sender<DriverCommand>,
    _task: JoinSet<()>,
}

/// Runs until `inputs` is closed. `report` must not block.
pub async fn run(
    settings: RobotLinkSettings,
    mut inputs: mpsc::Receiver<RobotLinkInput>,
    report: impl Fn(RobotLinkEvent),
) {
    let (ca, mut link) = (settings.ca.clone(), RobotLinkMachine::new(settings));
    let (sender, mut events) = mpsc::channel(EVENT_QUEUE);
    let (mut drivers, mut last_connection) = (HashMap::<u64, DriverHandle>::new(), 0);
    let mut map = MapReader::new();
    loop {
        tokio::select! {
            biased;
            input = inputs.recv() => match input {
                Some(input) => link.handle(input, Now::read()),
                None => return,
            },
            Some((connection, event)) = events.recv() => {
                if let Some(driver) = drivers.get(&connection) {
                    log_received(&driver.robot_id, &event);
                    if let DriverEvent::MapFound(topic) = &event
                        && let Some((endpoint, _)) = link.route(&driver.robot_id)
                    {
                        map.start_once(endpoint, topic.clone(), ca.clone());
                    }
                    link.handle_driver_event(&driver.robot_id, event, Now::read());
                }
            }
            changed = map.next() => report(RobotLinkEvent::Map(changed.into())),
            () = clock::sleep_until(link.deadline_mono_ms()) => {}
        }
        // Tick after every input, so that a flood from one robot cannot delay another's stop.
        link.tick(Now::read());
        for output in link.take_outputs() {
            let (robot_id, command) = match output {
                RobotLinkOutput::Report(event) => {
                    report(event);
                    continue;
                }
                RobotLinkOutput::Command { robot_id, command } => (robot_id, command),
            };
            if !matches!(command, DriverCommand::Connect | DriverCommand::Disconnect) {
                log_sent(&robot_id, &command);
                let driver = drivers.values().find(|driver| driver.robot_id == robot_id);
                if let Some(Err(TrySendError::Full(_))) =
                    driver.map(|it| it.commands.try_send(command))
                {
                    warn!(robot = robot_id, "the driver is stuck, so a command was dropped");
                }
                continue;
            }
            drivers.retain(|_, driver| driver.robot_id != robot_id);
            let Some((endpoint, names)) = link.route(&robot_id) else { continue };
            debug!(robot = robot_id, %endpoint, "dialling");
            last_connection += 1;
            let events = EventSender { connection: last_connection, sender: sender.clone() };
            let ((commands, receiver), mut _task) = (mpsc::channel(COMMAND_QUEUE), JoinSet::new());
            match endpoint {
                Endpoint::Rosbridge(url) => {
                    _task.spawn(rosbridge::drive(url, ca.clone(), receiver, events))
                }
                Endpoint::Dds { domain, is_local_only } => {
                    _task.spawn(dds::drive(domain, is_local_only, names, receiver, events))
                }
            };
            drivers.insert(last_connection, DriverHandle { robot_id, commands, _task });
        }
    }
}

/// Leaves out probes and listings, which are periodic.
fn log_sent(robot: &str, command: &DriverCommand) {
    let (kind, name) = match command {
        DriverCommand::WatchOdometry { topic, .. } | DriverCommand::WatchBattery { topic } => {
            ("subscribe", topic)
        }
        DriverCommand::WatchGoals { action } => ("subscribe", action),
        DriverCommand::Advertise { topic } => ("advertise", topic),
        DriverCommand::Cancel { action, goal: Some(_) } => ("cancel one goal", action),
        DriverCommand::Cancel { action, goal: None } => ("cancel all goals", action),
        DriverCommand::Publish { topic, .. } => ("publish", topic),
        _ => return,
    };
    debug!(robot, kind, name, "sent");
}

/// Leaves out periodic events, and unreadable messages, which the robot's status reports.
fn log_received(robot: &str, event: &DriverEvent) {
    match event {
        DriverEvent::Connected => debug!(robot, "connected"),
        DriverEvent::Lost(cause) => debug!(robot, cause, "dial or connection failed"),
        DriverEvent::Goals { action, goals } => {
            debug!(robot, action, goals = goals.len(), "status received")
        }
        DriverEvent::CancelAnswered { action, is_served } => {
            debug!(robot, action, is_served, "cancel answered")
        }
        _ => {}
    }
}
