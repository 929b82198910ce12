//! The sockets that a runner listens on, and how many connections it keeps.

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
use tokio_tungstenite::{WebSocketStream, accept_hdr_async_with_config};

use super::{
    connection,
    handshake::{Handshake, Tokens},
    shared_hub::SharedHub,
};
use crate::{
    clock::Now,
    protocol::{limits, rpc::Role},
    socket::{self, Stream},
};

/// Counted by role, so that watchers can never use up the room of those who can stop.
const MAX_CLIENTS_OF_A_ROLE: usize = 64;
/// Clients with the control token may only be watching too. So a newcomer with it always gets one
/// of these further seats, if need be from whoever has held one longest.
const SPARE_SLOTS: usize = 64;
/// Past this the oldest is dropped, so that handshakes which never end keep nobody out.
const MAX_HANDSHAKES: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// After an error such as too many open files, which would otherwise repeat at once.
const ACCEPT_REST: Duration = Duration::from_millis(100);

type Socket = WebSocketStream<Box<dyn Stream>>;

struct ClientSlot {
    role: Role,
    heard_mono_ms: Arc<AtomicU64>,
    task: AbortHandle,
}

pub struct Listener {
    /// With TLS this is on loopback, for local clients: the certificate is not made out to them.
    plain: TcpListener,
    secure: Option<(TcpListener, TlsAcceptor)>,
    keys: Tokens,
    handshakes: JoinSet<Option<(Socket, Role)>>,
    oldest_handshakes: VecDeque<AbortHandle>,
    clients: JoinSet<()>,
    slots: BTreeMap<u64, ClientSlot>,
    last_client: u64,
}

impl Listener {
    pub async fn bind(
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        keys: Tokens,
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
            keys,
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

    /// Of the address that it was asked to listen on.
    pub fn url(&self) -> io::Result<String> {
        Ok(match &self.secure {
            Some((socket, _)) => format!("wss://{}", socket.local_addr()?),
            None => format!("ws://{}", self.plain_address()?),
        })
    }

    /// Never returns.
    pub async fn serve(&mut self, shared_hub: &Arc<SharedHub>) {
        loop {
            tokio::select! {
                biased;
                Some(_) = self.clients.join_next() => self.slots.retain(|_, slot| !slot.task.is_finished()),
                Some(shaken) = self.handshakes.join_next() => {
                    if let Ok(Some((socket, role))) = shaken {
                        self.slot(socket, role, shared_hub);
                    }
                }
                accepted = accept(&self.plain, self.secure.as_ref()) => match accepted {
                    Ok((stream, tls)) => self.greet(stream, tls),
                    Err(_) => tokio::time::sleep(ACCEPT_REST).await,
                },
            }
        }
    }

    /// Waits until every client has been sent the last events and closed.
    pub async fn drain(&mut self) {
        while self.clients.join_next().await.is_some() {}
    }

    fn greet(&mut self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        self.oldest_handshakes.retain(|handshake| !handshake.is_finished());
        if self.oldest_handshakes.len() == MAX_HANDSHAKES {
            self.oldest_handshakes.pop_front().inspect(AbortHandle::abort);
        }
        let has_room_to_watch = self.make_room(Role::Watch);
        let keys = self.keys.clone();
        self.oldest_handshakes.push_back(self.handshakes.spawn(async move {
            let mut role = None;
            let handshake = Handshake { keys, has_room_to_watch, role: &mut role };
            let shaking = async {
                let stream = socket::with_low_latency(stream).ok()?;
                let stream: Box<dyn Stream> = match tls {
                    Some(tls) => Box::new(tls.accept(stream).await.ok()?),
                    None => Box::new(stream),
                };
                accept_hdr_async_with_config(stream, handshake, Some(socket::websocket_config()))
                    .await
                    .ok()
            };
            let socket = tokio::time::timeout(HANDSHAKE_TIMEOUT, shaking).await.ok()??;
            Some((socket, role?))
        }));
    }

    /// A bad link leaves half-open connections behind, so a silent one gives way to a new one.
    fn make_room(&mut self, role: Role) -> bool {
        let of_role = || self.slots.iter().filter(|(_, slot)| slot.role == role);
        let spare_slots = if role == Role::Control { SPARE_SLOTS } else { 0 };
        if of_role().count() < MAX_CLIENTS_OF_A_ROLE + spare_slots {
            return true;
        }
        let silent_before = Now::read().mono_ms.saturating_sub(limits::REDIAL_AFTER_MS);
        let silent =
            of_role().find(|(_, slot)| slot.heard_mono_ms.load(Ordering::Relaxed) < silent_before);
        let leaving = silent.or_else(|| of_role().nth(MAX_CLIENTS_OF_A_ROLE));
        let evicted =
            leaving.map(|(client, _)| *client).and_then(|client| self.slots.remove(&client));
        evicted.inspect(|slot| slot.task.abort()).is_some()
    }

    fn slot(&mut self, socket: Socket, role: Role, shared_hub: &Arc<SharedHub>) {
        if !self.make_room(role) {
            return;
        }
        self.last_client += 1;
        let heard_mono_ms = Arc::new(AtomicU64::new(Now::read().mono_ms));
        let task = self.clients.spawn(connection::serve(
            socket,
            self.last_client,
            role,
            heard_mono_ms.clone(),
            shared_hub.clone(),
        ));
        self.slots.insert(self.last_client, ClientSlot { role, heard_mono_ms, task });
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
