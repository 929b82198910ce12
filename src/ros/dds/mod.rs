//! The driver for DDS, through rustdds. Each connection is a participant on its own thread.
//!
//! rustdds 0.15 has two bugs that silently disable a participant. Both are cured by reconnecting:
//! - A signal that interrupts a `poll` ends its threads. So they block every signal, and the effect
//!   of SIGSTOP, which cannot be blocked, is detected at the next probe.
//! - It never rediscovers a peer whose lease has expired. So the connection is ended when one of
//!   the robot's peers times out.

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
    task::EventSender,
};

/// Starts one connection on a new thread, because rustdds blocks.
pub async fn drive(
    domain: u16,
    is_local_only: bool,
    names: RobotNames,
    commands: mpsc::Receiver<DriverCommand>,
    events: EventSender,
) {
    let own_events = events.clone();
    let spawned = std::thread::Builder::new().name("dds".into()).spawn(move || {
        // The threads that rustdds starts inherit this signal mask.
        let _ = SigSet::all().thread_block();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        // If this fails, the dial times out and the state machine dials again.
        let runtime = runtime.inspect_err(|error| tracing::warn!(%error, "DDS has no runtime"));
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
