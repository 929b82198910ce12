//! The I/O around the supervisor: lines to and from the agent, the server and the hooks.

use std::{
    collections::HashMap,
    io::{self, Write},
    time::Duration,
};

use futures_util::StreamExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::UnixListener,
    sync::{mpsc, oneshot},
    task::JoinSet,
    time::MissedTickBehavior,
};
use tokio_util::bytes::Bytes;

use super::{
    agenticros::Supervisor,
    effects::{AttachEffect, Peer},
};
use crate::{clock::Now, host::Port, text};

const MAX_PEERS: usize = 32;
const MAX_UNHANDLED_LINES: usize = 16;
/// A peer that leaves this many lines unread has stopped reading.
const MAX_UNWRITTEN_LINES: usize = 4_096;
const TICK: Duration = Duration::from_millis(50);

pub struct Wiring {
    pub supervisor: Supervisor,
    port: Port,
    /// `None` in place of a line means that the peer has closed its output.
    line_sender: mpsc::Sender<(Peer, Option<Bytes>)>,
    lines: mpsc::Receiver<(Peer, Option<Bytes>)>,
    writers: HashMap<Peer, mpsc::Sender<Bytes>>,
    pub tasks: JoinSet<()>,
    /// Takes the reason why `attach` must end.
    ending: Option<oneshot::Sender<String>>,
    last_hook: u64,
}

impl Wiring {
    pub fn new(supervisor: Supervisor, port: Port, ending: oneshot::Sender<String>) -> Self {
        let (line_sender, lines) = mpsc::channel(MAX_UNHANDLED_LINES);
        let (writers, tasks, ending) = (HashMap::new(), JoinSet::new(), Some(ending));
        Self { supervisor, port, line_sender, lines, writers, tasks, ending, last_hook: 0 }
    }

    /// Starts reading from a peer, and returns the task that writes to it.
    pub fn connect<R: AsyncRead + Send + Unpin + 'static, W: AsyncWrite + Unpin>(
        &mut self,
        peer: Peer,
        input: R,
        mut output: W,
    ) -> impl Future<Output = ()> + use<R, W> {
        tracing::info!(?peer, "connected");
        let (mut frames, lines) = (crate::lines::raw(input), self.line_sender.clone());
        self.tasks.spawn(async move {
            // A line over the limit ends the stream too, because it cannot be passed on unchanged.
            while let Some(line) = frames.next().await
                && let Ok(line) =
                    line.inspect_err(|error| tracing::warn!(?peer, %error, "cannot read"))
                && lines.send((peer, Some(line))).await.is_ok()
            {}
            let _ = lines.send((peer, None)).await;
        });
        let (writer, mut unwritten) = mpsc::channel::<Bytes>(MAX_UNWRITTEN_LINES);
        self.writers.insert(peer, writer);
        async move {
            while let Some(line) = unwritten.recv().await
                && output.write_all(&[&line, &b"\n"[..]].concat()).await.is_ok()
                && output.flush().await.is_ok()
            {}
        }
    }

    /// Runs until the future is dropped.
    pub async fn run(&mut self, listener: &UnixListener) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let now = || Now::read().mono_ms;
        loop {
            self.carry_out().await;
            tokio::select! {
                biased;
                Some(next) = self.port.instructions.recv() => self.supervisor.instruction(next),
                _ = ticks.tick() => self.supervisor.tick(now()),
                Ok((stream, _)) = listener.accept(), if self.writers.len() < MAX_PEERS => {
                    self.last_hook += 1;
                    let (input, output) = stream.into_split();
                    let writing = self.connect(Peer::Hook(self.last_hook), input, output);
                    self.tasks.spawn(writing);
                    self.supervisor.hook_connected(self.last_hook, now());
                }
                Some((peer, line)) = self.lines.recv() => match line {
                    Some(line) => self.supervisor.line(peer, line, now()),
                    None => self.disconnect(peer, "closed its output"),
                },
                Some(_) = self.tasks.join_next() => {}
            }
        }
    }

    fn disconnect(&mut self, peer: Peer, how: &str) {
        tracing::info!(?peer, how, "disconnected");
        let reason = match peer {
            Peer::Agent => format!("its agent {how}"),
            Peer::Server => {
                self.supervisor.server_ended();
                format!("its command {how}")
            }
            Peer::Hook(hook) => {
                self.writers.remove(&peer);
                return self.supervisor.hook_closed(hook, Now::read().mono_ms);
            }
        };
        self.ending.take().map(|ending| ending.send(reason));
    }

    async fn carry_out(&mut self) {
        for effect in self.supervisor.take_effects(Now::read()) {
            match effect {
                AttachEffect::Event(event) => drop(self.port.events.send(event).await),
                AttachEffect::Link(input) => self.port.send_to_robot_link(input),
                // This never waits, because a peer that does not read must not hold up a stop.
                AttachEffect::Line(peer, line) => {
                    if self.writers.get(&peer).is_some_and(|writer| writer.try_send(line).is_err())
                    {
                        self.disconnect(peer, "stopped reading");
                    }
                }
                AttachEffect::Stderr(message) if !self.port.events.is_closed() => {
                    let line = format!("reins: {}\n", text::clean(&message));
                    self.tasks
                        .spawn_blocking(move || drop(io::stderr().write_all(line.as_bytes())));
                }
                AttachEffect::Stderr(_) => {}
            }
        }
    }
}
