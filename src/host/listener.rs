//! Accepts clients on a runner's sockets, and limits how many are connected.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::{WebSocketStream, accept_hdr_async_with_config, tungstenite::Error};
use tracing::{Instrument, info, info_span, warn};

use super::{
    connection::{self, Admitted},
    handshake::Handshake,
    shared_hub::SharedHub,
    tokens::Tokens,
};
use crate::{
    clock::Now,
    protocol::{limits, rpc::Role},
    socket::{self, Stream},
};

/// Each role has its own limit, so that watchers never crowd out clients that can stop robots.
const MAX_CLIENTS_PER_ROLE: usize = 64;
/// Extra slots for a role that can stop robots, whose usual slots may all be held by idle consoles. If these
/// are full too, a new client replaces the one that has held an extra slot longest.
const SPARE_SLOTS: usize = 64;
/// Beyond this the oldest handshake is dropped, so that stalled ones cannot keep clients out.
const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// The pause after an accept error, such as too many open files, that would repeat at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

type Socket = WebSocketStream<Box<dyn Stream>>;

struct ClientSlot {
    role: Role,
    heard_mono_ms: Arc<AtomicU64>,
    task: AbortHandle,
}

pub struct Listener {
    /// With TLS, this is an extra loopback socket, as the certificate does not cover local clients.
    plain: TcpListener,
    secure: Option<(TcpListener, TlsAcceptor)>,
    tokens: Arc<Tokens>,
    handshakes: JoinSet<Option<(Socket, Admitted, Option<SocketAddr>)>>,
    oldest_handshakes: VecDeque<AbortHandle>,
    clients: JoinSet<()>,
    slots: BTreeMap<u64, ClientSlot>,
    last_client: u64,
}

impl Listener {
    pub async fn bind(
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        tokens: Arc<Tokens>,
    ) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await.map_err(|error| {
            let message = format!("cannot listen on {address}: {error}; choose another --listen");
            io::Error::new(error.kind(), message)
        })?;
        let (plain, secure) = match tls {
            None => (socket, None),
            Some(tls) => (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, Some((socket, tls))),
        };
        let (handshakes, clients) = Default::default();
        Ok(Self {
            plain,
            secure,
            tokens,
            handshakes,
            oldest_handshakes: VecDeque::new(),
            clients,
            slots: BTreeMap::new(),
            last_client: 0,
        })
    }

    pub fn plain_address(&self) -> io::Result<SocketAddr> {
        self.plain.local_addr()
    }

    /// The URL of the address given to `bind`.
    pub fn url(&self) -> io::Result<String> {
        Ok(match &self.secure {
            Some((socket, _)) => format!("wss://{}", socket.local_addr()?),
            None => format!("ws://{}", self.plain_address()?),
        })
    }

    /// Accepts clients until this future is dropped.
    pub async fn serve(&mut self, shared_hub: &Arc<SharedHub>) {
        let mut is_failing = false;
        loop {
            tokio::select! {
                biased;
                Some(_) = self.clients.join_next() => self.slots.retain(|_, slot| !slot.task.is_finished()),
                Some(finished) = self.handshakes.join_next() => {
                    if let Ok(Some((socket, admitted, peer))) = finished {
                        let _span = info_span!("client", peer = peer.map(display)).entered();
                        self.add_client(socket, admitted, shared_hub);
                    }
                }
                accepted = accept(&self.plain, self.secure.as_ref()) => match accepted {
                    Ok((stream, tls)) => {
                        is_failing = false;
                        self.start_handshake(stream, tls);
                    }
                    Err(error) => {
                        if !std::mem::replace(&mut is_failing, true) {
                            warn!(%error, "cannot accept clients");
                        }
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                },
            }
        }
    }

    /// Waits until every client has been sent the last events and closed.
    pub async fn drain(&mut self) {
        while self.clients.join_next().await.is_some() {}
    }

    fn start_handshake(&mut self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        self.oldest_handshakes.retain(|handshake| !handshake.is_finished());
        if self.oldest_handshakes.len() == MAX_HANDSHAKES {
            self.oldest_handshakes.pop_front().inspect(AbortHandle::abort);
        }
        let has_room_to_watch = self.make_room(Role::Watch);
        let (tokens, peer) = (self.tokens.clone(), stream.peer_addr().ok());
        let accepting = async move {
            tokens.refresh().await;
            let mut admitted = None;
            let handshake =
                Handshake { tokens: &tokens, has_room_to_watch, admitted: &mut admitted };
            let upgrading = async {
                let stream = socket::with_low_latency(stream)?;
                let stream: Box<dyn Stream> = match tls {
                    Some(tls) => Box::new(tls.accept(stream).await?),
                    None => Box::new(stream),
                };
                accept_hdr_async_with_config(stream, handshake, Some(socket::websocket_config()))
                    .await
            };
            match tokio::time::timeout(HANDSHAKE_TIMEOUT, upgrading).await {
                Ok(Ok(socket)) => {
                    let (token, access) = admitted?;
                    return Some((socket, Admitted { token, access, tokens }, peer));
                }
                // `Handshake` has logged why it refused the client.
                Ok(Err(Error::Http(_))) => {}
                Ok(Err(error)) => warn!(%error, "handshake failed"),
                Err(_) => warn!("handshake timed out"),
            }
            None
        };
        let span = info_span!("client", peer = peer.map(display));
        self.oldest_handshakes.push_back(self.handshakes.spawn(accepting.instrument(span)));
    }

    /// Returns whether a new client fits. A silent client may be half-open, so is evicted for room.
    fn make_room(&mut self, role: Role) -> bool {
        let of_role = || self.slots.iter().filter(|(_, slot)| slot.role == role);
        let spare_slots = if role == Role::Watch { 0 } else { SPARE_SLOTS };
        if of_role().count() < MAX_CLIENTS_PER_ROLE + spare_slots {
            return true;
        }
        let silent_before = Now::read().mono_ms.saturating_sub(limits::REDIAL_AFTER_MS);
        let silent =
            of_role().find(|(_, slot)| slot.heard_mono_ms.load(Ordering::Relaxed) < silent_before);
        let leaving = silent.or_else(|| of_role().nth(MAX_CLIENTS_PER_ROLE));
        let Some(client) = leaving.map(|(client, _)| *client) else { return false };
        warn!(client, "client dropped to make room for another");
        self.slots.remove(&client).inspect(|slot| slot.task.abort()).is_some()
    }

    fn add_client(&mut self, socket: Socket, admitted: Admitted, shared_hub: &Arc<SharedHub>) {
        let role = admitted.access.role;
        if !self.make_room(role) {
            return warn!(?role, "client refused: too many connections");
        }
        self.last_client += 1;
        let (client, heard_mono_ms) = (self.last_client, Arc::new(Now::read().mono_ms.into()));
        info!(client, ?role, operator = admitted.access.operator, "client accepted");
        let serving = connection::serve(
            socket,
            client,
            admitted,
            Arc::clone(&heard_mono_ms),
            shared_hub.clone(),
        );
        let task = self.clients.spawn(serving);
        self.slots.insert(client, ClientSlot { role, heard_mono_ms, task });
    }
}

async fn accept(
    plain: &TcpListener,
    secure: Option<&(TcpListener, TlsAcceptor)>,
) -> io::Result<(TcpStream, Option<TlsAcceptor>)> {
    let Some((secure, tls)) = secure else { return Ok((plain.accept().await?.0, None)) };
    tokio::select! {
        accepted = plain.accept() => Ok((accepted?.0, None)),
        accepted = secure.accept() => Ok((accepted?.0, Some(tls.clone()))),
    }
}
