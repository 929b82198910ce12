//! Does the I/O of one [`ClientSession`]: runs its socket and timers, and redials when needed.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use color_eyre::eyre::{Result, eyre};
use futures_util::{SinkExt, StreamExt, stream::SplitStream};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Error, Message, Utf8Bytes, error::ProtocolError},
};
use tracing::{debug, info, warn};

use super::{
    Delivery, LinkRequest, Outage, OutageKind, RunnerName, Update,
    dial::{Connection, Route},
    outbox::MAX_COMMANDS,
    session::{ClientSession, SessionOutput},
};
use crate::{
    clock::{self, Now},
    protocol::{RefusalCode, limits, rpc::Role},
    socket::Stream,
};

/// Reading from the socket pauses while this many updates wait for the owner. Stops still go out.
const MAX_QUEUED_UPDATES: usize = 16;
/// Limits the side connections that resend stops. One may start each second, and each can be slow.
const MAX_SIDE_CONNECTIONS: usize = 4;

struct OpenSocket {
    incoming: SplitStream<WebSocketStream<Box<dyn Stream>>>,
    outgoing: mpsc::Sender<String>,
    heard_mono_ms: Arc<AtomicU64>,
    /// Writing has a task of its own, because a dead peer can block a write for minutes.
    _writer: JoinSet<()>,
}

impl OpenSocket {
    fn new(connection: Connection) -> Self {
        let (mut sink, incoming) = connection.socket.split();
        let (outgoing, mut frames) = mpsc::channel::<String>(2 * MAX_COMMANDS);
        let mut writer = JoinSet::new();
        writer.spawn(async move {
            while let Some(frame) = frames.recv().await
                && sink.send(frame.into()).await.is_ok()
            {}
        });
        Self { incoming, outgoing, heard_mono_ms: connection.heard_mono_ms, _writer: writer }
    }
}

pub struct LinkDriver {
    route: Route,
    read_only: bool,
    session: ClientSession,
    open: Option<OpenSocket>,
    dialling: JoinSet<Result<Connection, Outage>>,
    redial_at_ms: Option<u64>,
    backoff: ExponentialBackoff,
    side_connections: JoinSet<Vec<String>>,
    queued: VecDeque<Update>,
}

fn backoff(route: &Route) -> ExponentialBackoff {
    // Jitter can double these delays. Retrying a local runner is cheap: it costs one file read.
    let longest = if matches!(route, Route::Local(..)) { 250 } else { 2_000 };
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_millis(longest))
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(fastrand::u64(..))
        .build()
}

impl LinkDriver {
    pub fn new(route: Route, read_only: bool, session: ClientSession) -> Self {
        Self {
            queued: VecDeque::new(),
            backoff: backoff(&route),
            route,
            read_only,
            session,
            open: None,
            dialling: JoinSet::new(),
            redial_at_ms: Some(0),
            side_connections: JoinSet::new(),
        }
    }

    pub async fn run(
        mut self,
        name: RunnerName,
        mut requests: mpsc::Receiver<LinkRequest>,
        updates: mpsc::Sender<(RunnerName, Update)>,
    ) {
        let now = || Now::read().mono_ms;
        loop {
            let keeping_up = self.queued.len() < MAX_QUEUED_UPDATES;
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(LinkRequest::Command(command)) if self.read_only => self.queued.push_back(refused_as_read_only(command.command_id)),
                    Some(request) => self.session.request(request, now()),
                    None => return,
                },
                Ok(permit) = updates.reserve(), if !self.queued.is_empty() => {
                    if let Some(update) = self.queued.pop_front() {
                        permit.send((name.clone(), update));
                    }
                }
                () = clock::sleep_until(self.session.deadline_ms()) => {
                    if let Some(open) = &self.open {
                        self.session.heard(open.heard_mono_ms.load(Ordering::Relaxed));
                    }
                    self.session.tick(now());
                }
                () = clock::sleep_until(self.redial_at_ms), if keeping_up => {
                    self.redial_at_ms = None;
                    debug!("dialling");
                    self.dialling.spawn(self.route.clone().dial());
                }
                Some(Ok(dialled)) = self.dialling.join_next() => match dialled {
                    Ok(connection) => {
                    info!("connected");
                        self.open = Some(OpenSocket::new(connection));
                        self.session.opened(now());
                    }
                    Err(outage) => self.connection_lost(outage),
                },
                Some(Ok(replies)) = self.side_connections.join_next() => {
                    replies.iter().for_each(|reply| self.session.receive_side_reply(reply));
                }
                frame = next_frame(&mut self.open), if keeping_up => match frame {
                    Ok(Some(text)) => self.session.receive(&text, now()),
                    Ok(None) => {}
                    Err(error) => self.connection_lost(OutageKind::Unreachable.because(format!("{error:#}"))),
                },
            }
            self.apply_outputs();
        }
    }

    fn connection_lost(&mut self, outage: Outage) {
        debug!(cause = outage.message, "dial or connection failed");
        self.session.closed(outage);
        self.dial_later();
    }

    fn dial_later(&mut self) {
        self.open = None;
        let delay = self.backoff.next().unwrap_or_default();
        self.redial_at_ms = Some(Now::read().mono_ms + delay.as_millis() as u64);
    }

    fn apply_outputs(&mut self) {
        for output in self.session.take_outputs() {
            match output {
                // A full queue means that the runner is not reading. The session will time out.
                SessionOutput::Send(frame) => {
                    drop(self.open.as_ref().map(|open| open.outgoing.try_send(frame)))
                }
                SessionOutput::SendOnSideConnection(stops)
                    if self.side_connections.len() < MAX_SIDE_CONNECTIONS =>
                {
                    self.side_connections.spawn(send_on_side_connection(self.route.clone(), stops));
                }
                SessionOutput::SendOnSideConnection(_) => {}
                SessionOutput::HangUp => self.dial_later(),
                SessionOutput::Update(mut update) => {
                    log(&update);
                    match &mut update {
                        Update::Synced { .. } => self.backoff = backoff(&self.route),
                        Update::Connected(hello) if self.read_only => {
                            (hello.role, hello.methods) = (Role::Watch, Vec::new());
                        }
                        _ => {}
                    }
                    self.queued.push_back(update);
                }
            }
        }
    }
}

pub(super) fn refused_as_read_only(command_id: String) -> Update {
    let cause = "it is read-only here, by --read-only or the configuration";
    Update::Command {
        command_id,
        state: Delivery::Answered(Err(RefusalCode::Forbidden.because(cause))),
    }
}

pub(super) fn log(update: &Update) {
    match update {
        Update::Down(outage) => warn!(cause = outage.message, "the link is down"),
        Update::Garbled { .. } => warn!("the runner sent a message that could not be used"),
        Update::Synced { reset, cursor, .. } => info!(reset, seq = cursor.seq, "synced"),
        Update::Command { command_id, state } => match state {
            Delivery::Answered(Ok(_)) => info!(command_id, "command accepted"),
            Delivery::Answered(Err(it)) => warn!(command_id, code = ?it.code, "command refused"),
            _ => warn!(command_id, ?state, "command has no answer"),
        },
        _ => {}
    }
}

/// Waits for the next frame. Returns `None` for one that carries no message, such as a ping.
async fn next_frame(open: &mut Option<OpenSocket>) -> Result<Option<Utf8Bytes>> {
    let Some(open) = open else { return std::future::pending().await };
    match open.incoming.next().await {
        Some(Ok(Message::Text(text))) => Ok(Some(text)),
        Some(Ok(Message::Close(Some(frame)))) if !frame.reason.is_empty() => {
            Err(eyre!("it closed the connection: {}", frame.reason))
        }
        Some(Ok(Message::Close(_))) | None => Err(eyre!("it closed the connection")),
        Some(Ok(_)) => Ok(None),
        Some(Err(Error::Capacity(_))) => Err(eyre!("it sent a message over the limit of 4 MiB")),
        Some(Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => {
            Err(eyre!("the connection was cut"))
        }
        Some(Err(error)) => Err(eyre!("the connection broke: {error}")),
    }
}

/// Sends stops on a new connection, in case the main one is blocked, and returns the replies.
async fn send_on_side_connection(route: Route, stops: Vec<String>) -> Vec<String> {
    let mut replies = Vec::new();
    let dialled = route.dial().await;
    let dialled = dialled.inspect_err(|it| debug!(cause = it.message, "side connection failed"));
    let Ok(Connection { socket, .. }) = dialled else { return replies };
    let (mut sink, incoming) = socket.split();
    let receiving = incoming.take(stops.len()).for_each(|frame| {
        replies.extend(frame.iter().flat_map(Message::to_text).map(String::from));
        async {}
    });
    let mut frames = futures_util::stream::iter(stops).map(|stop| Ok(stop.into()));
    let exchange = async { tokio::join!(sink.send_all(&mut frames), receiving) };
    let _ = tokio::time::timeout(Duration::from_millis(limits::STALE_AFTER_MS), exchange).await;
    replies
}
