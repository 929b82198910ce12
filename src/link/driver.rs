//! Gives one [`ClientSession`] its sockets and timers, and dials for ever.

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
    tungstenite::{Error, Message, error::ProtocolError},
};

use super::{
    Delivery, LinkRequest, Outage, OutageKind, RunnerName, SyncDetail, Update,
    dial::{Connection, Route},
    outbox::MAX_COMMANDS,
    session::{ClientSession, SessionOutput},
};
use crate::{
    clock::{self, Now},
    protocol::{RefusalCode, limits, rpc::Role},
    socket::Stream,
};

/// With this many updates untaken the socket is left unread, while stops still go out.
const MAX_UNTAKEN: usize = 16;
/// One a second may start, and each may take as long as a dial does on a bad link.
const MAX_ASIDES: usize = 4;

struct Open {
    incoming: SplitStream<WebSocketStream<Box<dyn Stream>>>,
    outgoing: mpsc::Sender<String>,
    heard_mono_ms: Arc<AtomicU64>,
    /// Writing has a task of its own, because a dead peer can block it for minutes.
    _writer: JoinSet<()>,
}

impl Open {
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
    open: Option<Open>,
    dialling: JoinSet<Result<Connection, Outage>>,
    redial_at_ms: Option<u64>,
    backoff: ExponentialBackoff,
    asides: JoinSet<Vec<String>>,
    untaken: VecDeque<Update>,
}

fn backoff(route: &Route) -> ExponentialBackoff {
    // Jitter adds up to as much again. Looking for a local runner costs one file read.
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
    pub fn new(route: Route, read_only: bool, detail: SyncDetail) -> Self {
        Self {
            untaken: VecDeque::new(),
            backoff: backoff(&route),
            route,
            read_only,
            session: ClientSession::new(detail),
            open: None,
            dialling: JoinSet::new(),
            redial_at_ms: Some(0),
            asides: JoinSet::new(),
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
            let keeping_up = self.untaken.len() < MAX_UNTAKEN;
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(LinkRequest::Command(order)) if self.read_only => self.forbid(order.command_id),
                    Some(request) => self.session.request(request, now()),
                    None => return,
                },
                Ok(permit) = updates.reserve(), if !self.untaken.is_empty() => {
                    if let Some(update) = self.untaken.pop_front() {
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
                    self.dialling.spawn(self.route.clone().dial());
                }
                Some(Ok(dialled)) = self.dialling.join_next() => match dialled {
                    Ok(connection) => {
                        self.open = Some(Open::new(connection));
                        self.session.opened(now());
                    }
                    Err(outage) => self.lose(outage),
                },
                Some(Ok(replies)) = self.asides.join_next() => {
                    replies.iter().for_each(|reply| self.session.receive_side_reply(reply));
                }
                frame = next_frame(&mut self.open), if keeping_up => match frame {
                    Ok(Some(text)) => self.session.receive(&text, now()),
                    Ok(None) => {}
                    Err(error) => self.lose(OutageKind::Unreachable.because(format!("{error:#}"))),
                },
            }
            self.carry_out();
        }
    }

    fn forbid(&mut self, command_id: String) {
        let cause = "it is read-only here, by --read-only or the configuration";
        let state = Delivery::Answered(Err(RefusalCode::Forbidden.because(cause)));
        self.untaken.push_back(Update::Command { command_id, state });
    }

    fn lose(&mut self, outage: Outage) {
        self.session.closed(outage);
        self.dial_later();
    }

    fn dial_later(&mut self) {
        self.open = None;
        let delay = self.backoff.next().unwrap_or_default();
        self.redial_at_ms = Some(Now::read().mono_ms + delay.as_millis() as u64);
    }

    fn carry_out(&mut self) {
        for output in self.session.take_outputs() {
            match output {
                // If the queue is full the peer is not reading, and the session will hang up.
                SessionOutput::Send(frame) => {
                    drop(self.open.as_ref().map(|open| open.outgoing.try_send(frame)))
                }
                SessionOutput::SendOnSideConnection(stops) if self.asides.len() < MAX_ASIDES => {
                    self.asides.spawn(send_aside(self.route.clone(), stops));
                }
                SessionOutput::SendOnSideConnection(_) => {}
                SessionOutput::HangUp => self.dial_later(),
                SessionOutput::Update(mut update) => {
                    match &mut update {
                        Update::Synced { .. } => self.backoff = backoff(&self.route),
                        Update::Connected(hello) if self.read_only => {
                            (hello.role, hello.methods) = (Role::Watch, Vec::new());
                        }
                        _ => {}
                    }
                    self.untaken.push_back(update);
                }
            }
        }
    }
}

/// `None` for a frame that carries no message.
async fn next_frame(
    open: &mut Option<Open>,
) -> Result<Option<tokio_tungstenite::tungstenite::Utf8Bytes>> {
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

/// Sends stops past whatever blocks the main connection, and returns the replies.
async fn send_aside(route: Route, stops: Vec<String>) -> Vec<String> {
    let mut replies = Vec::new();
    let Ok(Connection { socket, .. }) = route.dial().await else { return replies };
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
