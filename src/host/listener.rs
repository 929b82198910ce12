//! Who may connect: the handshake, the tokens and the number of connections.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    net::SocketAddr,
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
use tokio_tungstenite::{
    WebSocketStream, accept_hdr_async_with_config,
    tungstenite::{
        handshake::server::{Callback, ErrorResponse, Request, Response},
        http::{HeaderValue, StatusCode, header},
    },
};

use super::{connection, switchboard::Switchboard};
use crate::{
    clock::Now,
    home::Token,
    protocol::{SUBPROTOCOL, limits, rpc::Role},
    socket,
};

/// Counted by role, so that watchers can never use up the room of those who can stop.
const MOST_CLIENTS_OF_A_ROLE: usize = 64;
/// Past this the oldest is dropped, so that handshakes which never end keep nobody out.
const MOST_HANDSHAKES: usize = 64;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
/// After an error such as too many open files, which would otherwise repeat at once.
const ACCEPT_REST: Duration = Duration::from_millis(100);

pub type Keys = Arc<Vec<(Token, Role)>>;

struct Seat {
    role: Role,
    heard_mono_ms: Arc<AtomicU64>,
    task: AbortHandle,
}

pub struct Listener {
    socket: TcpListener,
    keys: Keys,
    handshakes: JoinSet<Option<(WebSocketStream<TcpStream>, Role)>>,
    oldest_handshakes: VecDeque<AbortHandle>,
    clients: JoinSet<()>,
    seats: BTreeMap<u64, Seat>,
    last_client: u64,
}

impl Listener {
    pub async fn bind(address: SocketAddr, keys: Keys) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await.map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot listen on {address}: {error}; choose another --listen"),
            )
        })?;
        let (handshakes, clients) = Default::default();
        Ok(Self {
            socket,
            keys,
            handshakes,
            oldest_handshakes: VecDeque::new(),
            clients,
            seats: BTreeMap::new(),
            last_client: 0,
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Never returns.
    pub async fn serve(&mut self, board: &Arc<Switchboard>) {
        loop {
            tokio::select! {
                biased;
                Some(_) = self.clients.join_next() => self.seats.retain(|_, seat| !seat.task.is_finished()),
                Some(shaken) = self.handshakes.join_next() => {
                    if let Ok(Some((socket, role))) = shaken {
                        self.seat(socket, role, board);
                    }
                }
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => self.greet(stream),
                    Err(_) => tokio::time::sleep(ACCEPT_REST).await,
                },
            }
        }
    }

    /// Waits until every client has been sent the last events and closed.
    pub async fn drain(&mut self) {
        while self.clients.join_next().await.is_some() {}
    }

    fn greet(&mut self, stream: TcpStream) {
        self.oldest_handshakes.retain(|handshake| !handshake.is_finished());
        if self.oldest_handshakes.len() == MOST_HANDSHAKES {
            self.oldest_handshakes.pop_front().inspect(AbortHandle::abort);
        }
        let full = [Role::Control, Role::Watch]
            .into_iter()
            .filter(|&role| !self.make_room(role))
            .collect();
        let keys = self.keys.clone();
        self.oldest_handshakes.push_back(self.handshakes.spawn(async move {
            let mut role = None;
            let door = Door { keys, full, role: &mut role };
            let shaking = accept_hdr_async_with_config(
                socket::tuned(stream).ok()?,
                door,
                Some(socket::websocket_config()),
            );
            let socket = tokio::time::timeout(HANDSHAKE_PATIENCE, shaking).await.ok()?.ok()?;
            Some((socket, role?))
        }));
    }

    /// A bad link leaves half-open connections behind, so a silent one gives way to a new one.
    fn make_room(&mut self, role: Role) -> bool {
        let of_role = || self.seats.iter().filter(|(_, seat)| seat.role == role);
        if of_role().count() < MOST_CLIENTS_OF_A_ROLE {
            return true;
        }
        let silent_before = Now::read().mono_ms.saturating_sub(limits::REDIAL_AFTER_MS);
        let silent =
            of_role().find(|(_, seat)| seat.heard_mono_ms.load(Ordering::Relaxed) < silent_before);
        let evicted =
            silent.map(|(client, _)| *client).and_then(|client| self.seats.remove(&client));
        evicted.inspect(|seat| seat.task.abort()).is_some()
    }

    fn seat(&mut self, socket: WebSocketStream<TcpStream>, role: Role, board: &Arc<Switchboard>) {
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
            board.clone(),
        ));
        self.seats.insert(self.last_client, Seat { role, heard_mono_ms, task });
    }
}

struct Door<'a> {
    keys: Keys,
    full: Vec<Role>,
    role: &'a mut Option<Role>,
}

impl Door<'_> {
    fn admit(&self, request: &Request) -> Result<Role, (StatusCode, &'static str)> {
        if request.headers().contains_key(header::ORIGIN) {
            return Err((StatusCode::FORBIDDEN, "a web page may not connect to a runner"));
        }
        let offered = request
            .headers()
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let key = offered.and_then(|(_, token)| {
            self.keys.iter().find(|(key, _)| key.matches(token.trim().as_bytes()))
        });
        match key {
            None => Err((
                StatusCode::UNAUTHORIZED,
                "send Authorization: Bearer TOKEN; `reins token NAME` prints it",
            )),
            Some(_) if request.uri().path() != "/" => Err((StatusCode::NOT_FOUND, "the path is /")),
            Some((_, role)) if self.full.contains(role) => {
                Err((StatusCode::SERVICE_UNAVAILABLE, "too many connections"))
            }
            Some((_, role)) => Ok(*role),
        }
    }
}

impl Callback for Door<'_> {
    fn on_request(
        self,
        request: &Request,
        mut response: Response,
    ) -> Result<Response, ErrorResponse> {
        let offers = request.headers().get_all(header::SEC_WEBSOCKET_PROTOCOL);
        let offers: Vec<&str> = offers
            .iter()
            .flat_map(HeaderValue::to_str)
            .flat_map(|offer| offer.split(','))
            .map(str::trim)
            .collect();
        let admitted = self.admit(request).and_then(|role| {
            match offers.is_empty() || offers.contains(&SUBPROTOCOL) {
                true => Ok(role),
                false => {
                    Err((StatusCode::BAD_REQUEST, "this runner speaks the subprotocol reins.v1"))
                }
            }
        });
        *self.role = Some(admitted.map_err(|(status, cause)| {
            let mut refusal = ErrorResponse::new(Some(cause.into()));
            *refusal.status_mut() = status;
            refusal.headers_mut().insert(header::CONTENT_LENGTH, cause.len().into());
            refusal
        })?);
        if !offers.is_empty() {
            response
                .headers_mut()
                .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(SUBPROTOCOL));
        }
        Ok(response)
    }
}
