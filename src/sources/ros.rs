//! A source that runs no missions. Its runner only watches and stops robots, by the robot link.

use crate::{
    control::source::{Profile, SourceEvent},
    host::{Host, Port},
    protocol::{Method, Robot},
    ros::{RobotLinkInput, RobotSpec},
};

pub fn profile() -> Profile {
    Profile {
        methods: vec![
            Method::HaltRobot,
            Method::ReleaseRobot,
            Method::LockRobot,
            Method::UnlockRobot,
            Method::OverrideLocks,
            Method::CancelMission,
            Method::HaltFleet,
            Method::ReleaseFleet,
            Method::Acknowledge,
            Method::LeaveNote,
        ],
        has_stop_sequence: false,
        shows_goals: true,
        ..Profile::running("ros")
    }
}

pub async fn serve(
    specs: Vec<RobotSpec>,
    host: Host,
    mut port: Port,
    until: impl Future<Output = String>,
) {
    let robots = specs.iter().map(|spec| Robot {
        robot_id: spec.robot_id.clone(),
        transport: spec.endpoint.as_ref().ok().map(|endpoint| endpoint.transport().into()),
        ..Robot::default()
    });
    let _ = port.events.send(SourceEvent::Robots(robots.collect())).await;
    port.send_to_robot_link(RobotLinkInput::Robots(specs));
    tokio::select! {
        () = host.serve(until) => {}
        // Instructions are discarded, because the robot link carries out every stop.
        () = async { while port.instructions.recv().await.is_some() {} } => {}
    }
}
