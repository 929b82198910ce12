//! Opens a WebSocket to a runner, and explains any failure in words for the operator.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_tungstenite::{
    WebSocketStream, client_async_with_config,
    tungstenite::{
        ClientRequestBuilder, Error,
        error::ProtocolError,
        http::{StatusCode, Uri},
        protocol::Role,
    },
};
use tokio_util::io::InspectReader;

use super::{
    Outage,
    OutageKind::{Exited, Rejected, Unreachable},
    TokenSource,
    ssh::Machine,
};
use crate::{
    clock::Now,
    home::{Home, Listing, SafeName, Token},
    protocol::{SUBPROTOCOL, limits, rpc},
    socket::{self, Stream, bare_host, is_tls},
    tls,
};

const TLS_ADVICE: tls::ErrorAdvice =
    tls::ErrorAdvice { ca_flag: "--ca", if_plain: "if that runner has no --tls-cert, use ws://" };

pub struct Connection {
    pub socket: WebSocketStream<Box<dyn Stream>>,
    /// When a byte last arrived. On a slow link, a live runner can take seconds over one message.
    pub heard_mono_ms: Arc<AtomicU64>,
}

#[derive(Clone)]
pub enum Route {
    Local(Home, SafeName, rpc::Role),
    Url { url: Uri, token: TokenSource, ca: Option<PathBuf> },
    Ssh(Machine, SafeName),
}

impl Route {
    pub async fn dial(self) -> Result<Connection, Outage> {
        let heard_mono_ms = Arc::new(AtomicU64::new(0));
        let socket = match self {
            Self::Local(home, name, role) => {
                let (url, listing) = local_runner(&home, &name)?;
                with_timeout(async {
                    let stream = track_reads(connect(&url).await?, &heard_mono_ms);
                    handshake(Box::new(stream) as _, url, Some(listing.token(role)), None).await
                })
                .await?
            }
            Self::Url { url, token, ca } => {
                with_timeout(dial_url(url, &token, ca.as_deref(), &heard_mono_ms)).await?
            }
            // The proxy has already done the handshake, so the token never leaves its machine.
            Self::Ssh(machine, name) => {
                let stream = Box::new(track_reads(machine.open(&name).await?, &heard_mono_ms)) as _;
                let config = Some(socket::websocket_config());
                WebSocketStream::from_raw_socket(stream, Role::Client, config).await
            }
        };
        Ok(Connection { socket, heard_mono_ms })
    }
}

pub fn not_running() -> Outage {
    Exited.because("not running: nothing can be stopped through it")
}

pub fn local_runner(home: &Home, name: &SafeName) -> Result<(Uri, Listing), Outage> {
    let listing = home.listing(name).ok_or_else(not_running)?;
    let url = listing.url.parse();
    let url =
        url.map_err(|error| Rejected.because(format!("its listing has a bad URL: {error}")))?;
    Ok((url, listing))
}

pub async fn with_timeout<T>(
    dialling: impl Future<Output = Result<T, Outage>>,
) -> Result<T, Outage> {
    let time_limit = Duration::from_millis(limits::REDIAL_AFTER_MS);
    tokio::time::timeout(time_limit, dialling).await.unwrap_or_else(|_| {
        let seconds = time_limit.as_secs();
        let cause = format!("no answer in {seconds} s: check the address and the network");
        Err(Unreachable.because(cause))
    })
}

/// Wraps `stream` so that each read that brings bytes stores the time in `heard_mono_ms`.
pub fn track_reads<S: AsyncRead>(
    stream: S,
    heard_mono_ms: &Arc<AtomicU64>,
) -> InspectReader<S, impl FnMut(&[u8]) + use<S>> {
    let heard = heard_mono_ms.clone();
    InspectReader::new(stream, move |bytes| {
        if !bytes.is_empty() {
            heard.store(Now::read().mono_ms, Ordering::Relaxed);
        }
    })
}

async fn connect(url: &Uri) -> Result<TcpStream, Outage> {
    let stream = socket::connect(url).await;
    stream.map_err(|error| Unreachable.because(format!("{error}: is a runner listening at {url}?")))
}

async fn dial_url(
    url: Uri,
    source: &TokenSource,
    ca: Option<&Path>,
    heard_mono_ms: &Arc<AtomicU64>,
) -> Result<WebSocketStream<Box<dyn Stream>>, Outage> {
    let token = source.read().map_err(|error| Rejected.because(error.to_string()))?;
    let stream = track_reads(connect(&url).await?, heard_mono_ms);
    let stream: Box<dyn Stream> = match is_tls(&url) {
        false => Box::new(stream),
        true => match tls::connect(stream, bare_host(&url), ca, TLS_ADVICE).await {
            Ok(stream) => Box::new(stream),
            Err(tls::ConnectError::Refused(cause)) => return Err(Rejected.because(cause)),
            Err(tls::ConnectError::Broken(cause)) => return Err(Unreachable.because(cause)),
        },
    };
    handshake(stream, url, token, Some(source)).await
}

pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    url: Uri,
    token: Option<Token>,
    source: Option<&TokenSource>,
) -> Result<WebSocketStream<S>, Outage> {
    let hint = if is_tls(&url) { "" } else { ", and does it want wss://" };
    let mut request = ClientRequestBuilder::new(url).with_sub_protocol(SUBPROTOCOL);
    if let Some(token) = &token {
        request = request.with_header("Authorization", format!("Bearer {}", token.reveal()));
    }
    let upgraded =
        client_async_with_config(request, stream, Some(socket::websocket_config())).await;
    upgraded.map(|(socket, _)| socket).map_err(|error| match error {
        Error::Http(response) => match response.status() {
            StatusCode::UNAUTHORIZED => Rejected.because(format!(
                "it {} (401): {}",
                if token.is_some() { "refused the token" } else { "needs a token" },
                source.map_or("start that runner again".into(), TokenSource::advice),
            )),
            StatusCode::SERVICE_UNAVAILABLE => {
                Unreachable.because("it has too many connections (503): close another console")
            }
            status => {
                Rejected.because(format!("it answered HTTP {status}: is this a reins runner?"))
            }
        },
        Error::Io(error) => Unreachable.because(error.to_string()),
        Error::Protocol(ProtocolError::HandshakeIncomplete) => {
            Unreachable.because(format!("it hung up: is this a reins runner{hint}?"))
        }
        _ => {
            Rejected.because(format!("its answer was no WebSocket: is this a reins runner{hint}?"))
        }
    })
}
