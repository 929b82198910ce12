//! Joins a supervisor to its peers and to the runner's host, and carries out its effects.

use std::{
    io::{self, Write},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot},
    time::MissedTickBehavior,
};
use tokio_util::bytes::Bytes;

use super::{
    effects::{AttachEffect, Peer},
    generic::StepRequest,
    peers::{PeerEvent, Peers},
};
use crate::{clock::Now, control::source::Instruction, host::Port, text};

const TICK: Duration = Duration::from_millis(50);

/// The logic of `attach` for one kind of server. It does no I/O.
pub trait Supervise {
    fn connected(&mut self, peer: Peer, now_ms: u64);
    fn line(&mut self, peer: Peer, line: Bytes, now_ms: u64);
    fn closed(&mut self, peer: Peer, now_ms: u64);
    fn instruction(&mut self, instruction: Instruction);
    fn tick(&mut self, now_ms: u64);

    /// A step of an operator's mission, if reins's own engine runs those.
    fn step(&mut self, _request: StepRequest) {}

    /// No operator is watching from here on, so the server must do nothing more while it ends.
    fn runner_ended(&mut self);

    /// Call this after every input, and carry out the effects in order.
    fn take_effects(&mut self, now: Now) -> Vec<AttachEffect>;
}

pub struct Wiring {
    pub supervisor: Box<dyn Supervise>,
    pub port: Port,
    pub peers: Peers,
    pub steps: mpsc::Receiver<StepRequest>,
    /// Takes the reason why `attach` must end.
    pub ending: Option<oneshot::Sender<String>>,
}

impl Wiring {
    /// Runs until the future is dropped.
    pub async fn run(&mut self) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let now = || Now::read().mono_ms;
        loop {
            self.carry_out().await;
            tokio::select! {
                biased;
                Some(next) = self.port.instructions.recv() => self.supervisor.instruction(next),
                _ = ticks.tick() => self.supervisor.tick(now()),
                Some(request) = self.steps.recv() => self.supervisor.step(request),
                event = self.peers.next() => match event {
                    PeerEvent::Connected(peer) => self.supervisor.connected(peer, now()),
                    PeerEvent::Line(peer, line) => self.supervisor.line(peer, line, now()),
                    PeerEvent::Closed(peer) => self.disconnect(peer, "closed its output"),
                },
            }
        }
    }

    fn disconnect(&mut self, peer: Peer, how: &str) {
        self.supervisor.closed(peer, Now::read().mono_ms);
        let reason = match peer {
            Peer::Agent => format!("its agent {how}"),
            Peer::Server => format!("its command {how}"),
            _ => {
                tracing::debug!(?peer, how, "disconnected");
                return self.peers.close(peer);
            }
        };
        tracing::info!(?peer, how, "disconnected");
        self.ending.take().map(|ending| ending.send(reason));
    }

    async fn carry_out(&mut self) {
        for effect in self.supervisor.take_effects(Now::read()) {
            match effect {
                AttachEffect::Event(event) => drop(self.port.events.send(event).await),
                AttachEffect::Link(input) => self.port.send_to_robot_link(input),
                AttachEffect::Line(peer, line) => {
                    if !self.peers.send(peer, line) {
                        self.disconnect(peer, "stopped reading");
                    }
                }
                AttachEffect::Close(peer) => self.peers.close(peer),
                AttachEffect::Stderr(message) if !self.port.events.is_closed() => {
                    let line = format!("reins: {}\n", text::clean(&message));
                    let write = move || drop(io::stderr().write_all(line.as_bytes()));
                    self.peers.tasks.spawn_blocking(write);
                }
                AttachEffect::Stderr(_) => {}
            }
        }
    }
}
