//! The driver for DDS, through rustdds. A connection is a participant, on a thread of its own.
//!
//! rustdds 0.15 has two faults that silently disable a participant, and a new one cures both:
//! - A signal that interrupts a `poll` ends its threads. They block every signal, and SIGSTOP,
//!   which cannot be blocked, is noticed at the next probe.
//! - It never finds a peer again whose lease has run out. So losing one of the robot's ends the
//!   connection.

mod graph;
mod participant;
mod writer;

use color_eyre::eyre::eyre;
use nix::sys::signal::SigSet;
use participant::Participant;
use tokio::sync::mpsc;

use super::{
    driver::{DriverCommand, DriverEvent},
    names::RobotNames,
    task::Events,
};

/// Runs one connection to its end. rustdds blocks, so none of it runs on the caller's thread.
pub async fn drive(
    domain: u16,
    is_local_only: bool,
    names: RobotNames,
    commands: mpsc::Receiver<DriverCommand>,
    events: Events,
) {
    let own_events = events.clone();
    let spawned = std::thread::Builder::new().name("dds".into()).spawn(move || {
        // The threads that rustdds starts inherit this.
        let _ = SigSet::all().thread_block();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        // If this fails nothing answers, and the state machine dials again.
        let Ok(runtime) = runtime else { return };
        runtime.block_on(async {
            let ended = match Participant::join(domain, is_local_only, names) {
                Ok(mut participant) => participant.serve(commands, &own_events).await,
                Err(error) => Err(eyre!(error).wrap_err("DDS could not be started")),
            };
            if let Err(error) = ended {
                own_events.send(DriverEvent::Lost(format!("{error:#}"))).await;
            }
        });
    });
    if let Err(error) = spawned {
        events.send(DriverEvent::Lost(format!("DDS could not be started: {error}"))).await;
    }
}
