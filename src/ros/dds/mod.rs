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

use std::pin::pin;

use color_eyre::eyre::{Result, WrapErr};
use futures_util::StreamExt;
use graph::GRID;
use nix::sys::signal::SigSet;
use participant::Participant;
use rustdds::policy::Durability;
use tokio::sync::{mpsc, oneshot};

use super::{
    driver::{DriverCommand, DriverEvent},
    map::MapSender,
    messages::OccupancyGrid,
    names::RobotNames,
    task::EventSender,
};

const NOT_STARTED: &str = "DDS could not be started";

/// Runs `work` on a new thread, because rustdds blocks.
async fn on_own_thread(work: impl AsyncFnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let (ended, outcome) = oneshot::channel();
    let run = move || {
        // The threads that rustdds starts inherit this signal mask.
        let _ = SigSet::all().thread_block();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let _ = ended.send(runtime.wrap_err(NOT_STARTED).and_then(|it| it.block_on(work())));
    };
    std::thread::Builder::new().name("dds".into()).spawn(run).wrap_err(NOT_STARTED)?;
    outcome.await.wrap_err("the DDS library has stopped")?
}

/// Runs one connection until it fails or `commands` is closed.
pub async fn drive(
    domain: u16,
    is_local_only: bool,
    names: RobotNames,
    commands: mpsc::Receiver<DriverCommand>,
    events: EventSender,
) {
    let own_events = events.clone();
    let ended = on_own_thread(async move || {
        let joined = Participant::join(domain, is_local_only, names);
        joined.wrap_err(NOT_STARTED)?.serve(commands, &own_events).await
    });
    if let Err(error) = ended.await {
        events.send(DriverEvent::Lost(format!("{error:#}"))).await;
    }
}

/// Follows the occupancy grid on `topic`, through a participant of its own, until nobody listens.
pub async fn read_maps(
    domain: u16,
    is_local_only: bool,
    topic: String,
    maps: MapSender,
) -> Result<()> {
    on_own_thread(async move || {
        let participant = participant::join_domain(domain, is_local_only)?;
        let latched = participant::qos(true, Durability::TransientLocal);
        let topic = participant::topic(&participant, &format!("rt{topic}"), GRID, &latched)?;
        let subscriber = participant.create_subscriber(&latched)?;
        let reader =
            subscriber.create_datareader_no_key_cdr::<OccupancyGrid>(&topic, Some(latched));
        let mut grids = pin!(reader?.async_sample_stream().take_until(maps.closed()));
        while let Some(grid) = grids.next().await {
            grid?.into_value().send_to(&maps);
        }
        Ok(())
    })
    .await
}
