//! The connections of `attach`, as lines to and from the agent, the server, hooks and the relay.

use std::collections::{HashMap, VecDeque};

use futures_util::{StreamExt, future::OptionFuture};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::UnixListener,
    sync::mpsc,
    task::JoinSet,
};
use tokio_util::bytes::Bytes;

use super::{effects::Peer, relay::RelayListener};

/// A connection through the relay counts as two.
const MAX_PEERS: usize = 160;
const MAX_UNHANDLED_LINES: usize = 16;
/// A peer that leaves this many lines unread has stopped reading.
const MAX_UNWRITTEN_LINES: usize = 4_096;

#[derive(Clone)]
pub enum PeerEvent {
    Connected(Peer),
    Line(Peer, Bytes),
    /// The peer has closed its output.
    Closed(Peer),
}

pub struct Peers {
    event_sender: mpsc::Sender<PeerEvent>,
    events: mpsc::Receiver<PeerEvent>,
    writers: HashMap<Peer, mpsc::Sender<Bytes>>,
    pub tasks: JoinSet<()>,
    pub hooks: Option<UnixListener>,
    pub relay: Option<RelayListener>,
    last_id: u64,
    /// Events from before there was a supervisor, for it to see first.
    pub backlog: VecDeque<PeerEvent>,
    /// Lines of the backlog that have been passed on, and must not be sent twice.
    pub already_sent: Vec<(Peer, Bytes)>,
}

impl Peers {
    pub fn new() -> Self {
        let (event_sender, events) = mpsc::channel(MAX_UNHANDLED_LINES);
        let (writers, tasks, hooks, relay, last_id, backlog, already_sent) = Default::default();
        Self { event_sender, events, writers, tasks, hooks, relay, last_id, backlog, already_sent }
    }

    /// Starts reading from a peer, and returns the task that writes to it.
    pub fn connect<R: AsyncRead + Send + Unpin + 'static, W: AsyncWrite + Unpin>(
        &mut self,
        peer: Peer,
        input: R,
        mut output: W,
    ) -> impl Future<Output = ()> + use<R, W> {
        tracing::info!(?peer, "connected");
        let (mut frames, events) = (crate::lines::raw(input), self.event_sender.clone());
        self.tasks.spawn(async move {
            // A line over the limit ends the stream too, because it cannot be passed on unchanged.
            while let Some(line) = frames.next().await
                && let Ok(line) =
                    line.inspect_err(|error| tracing::warn!(?peer, %error, "cannot read"))
                && events.send(PeerEvent::Line(peer, line)).await.is_ok()
            {}
            let _ = events.send(PeerEvent::Closed(peer)).await;
        });
        let mut unwritten = self.add_writer(peer);
        async move {
            while let Some(line) = unwritten.recv().await
                && output.write_all(&[&line, &b"\n"[..]].concat()).await.is_ok()
                && output.flush().await.is_ok()
            {}
            let _ = output.shutdown().await;
        }
    }

    fn add_writer(&mut self, peer: Peer) -> mpsc::Receiver<Bytes> {
        let (writer, unwritten) = mpsc::channel(MAX_UNWRITTEN_LINES);
        self.writers.insert(peer, writer);
        unwritten
    }

    /// Returns false if the peer has stopped reading. This never waits, so that such a peer cannot
    /// hold up a stop.
    pub fn send(&mut self, peer: Peer, line: Bytes) -> bool {
        let sent = self.already_sent.iter().position(|(to, sent)| (to, sent) == (&peer, &line));
        if let Some(place) = sent {
            self.already_sent.remove(place);
            return true;
        }
        self.writers.get(&peer).is_none_or(|writer| writer.try_send(line).is_ok())
    }

    pub fn close(&mut self, peer: Peer) {
        self.writers.remove(&peer);
    }

    /// Ends a peer's input, and waits until it ends its output.
    pub async fn hang_up(&mut self, peer: Peer) {
        self.close(peer);
        while !matches!(self.next().await, PeerEvent::Closed(closed) if closed == peer) {}
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> PeerEvent {
        if let Some(event) = self.backlog.pop_front() {
            return event;
        }
        loop {
            let has_room = self.writers.len() < MAX_PEERS;
            let hook = OptionFuture::from(self.hooks.as_ref().map(UnixListener::accept));
            let client = OptionFuture::from(self.relay.as_ref().map(RelayListener::accept));
            tokio::select! {
                biased;
                Some(Ok((stream, _))) = hook, if has_room => {
                    self.last_id += 1;
                    let (peer, (input, output)) = (Peer::Hook(self.last_id), stream.into_split());
                    let writing = self.connect(peer, input, output);
                    self.tasks.spawn(writing);
                    return PeerEvent::Connected(peer);
                }
                Some(Ok(connection)) = client, if has_room => {
                    self.last_id += 1;
                    let id = self.last_id;
                    let ends = [Peer::Client(id), Peer::Bridge(id)].map(|end| self.add_writer(end));
                    self.tasks.spawn(connection.serve(id, ends, self.event_sender.clone()));
                    return PeerEvent::Connected(Peer::Client(id));
                }
                Some(event) = self.events.recv() => return event,
                Some(_) = self.tasks.join_next() => {}
            }
        }
    }
}
