//! Opens a WebSocket to a runner, and says in words why it could not.

use std::{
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
        http::{StatusCode, Uri},
    },
};
use tokio_util::io::InspectReader;

use super::{Address, Outage, OutageKind};
use crate::{
    clock::Now,
    home::{Home, TOKEN_VARIABLE, Token},
    protocol::{SUBPROTOCOL, limits},
    socket,
};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub socket: WebSocketStream<Box<dyn Stream>>,
    /// When the last byte came. On a slow link one message can take longer than the stale limit.
    pub heard_mono_ms: Arc<AtomicU64>,
}

#[derive(Clone)]
pub struct Dialler {
    pub address: Address,
    pub home: Home,
    /// For a URL. A local runner's is in its listing.
    pub token: Option<Token>,
}

impl Dialler {
    pub async fn dial(self) -> Result<Connection, Outage> {
        let patience = Duration::from_millis(limits::REDIAL_AFTER_MS);
        tokio::time::timeout(patience, self.connect()).await.unwrap_or_else(|_| {
            let cause =
                format!("no answer in {} s: check the address and the network", patience.as_secs());
            Err(OutageKind::Unreachable.because(cause))
        })
    }

    async fn connect(&self) -> Result<Connection, Outage> {
        let (url, token) = match &self.address {
            Address::Url(url) => (url.clone(), self.token.clone()),
            Address::Local(name) => {
                let listing = self.home.listing(name).ok_or_else(|| {
                    OutageKind::Exited.because("not running: nothing can be stopped through it")
                })?;
                let url = listing.url.parse::<Uri>().map_err(|error| {
                    OutageKind::Rejected.because(format!("its listing has a bad URL: {error}"))
                })?;
                (url, Some(listing.control_token))
            }
        };
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, url.port_u16().unwrap_or(80))).await;
        let stream = stream.and_then(socket::tuned).map_err(|error| {
            OutageKind::Unreachable.because(format!("{error}: is a runner listening at {url}?"))
        })?;
        handshake(stream, url, token).await
    }
}

async fn handshake(
    stream: impl Stream + 'static,
    url: Uri,
    token: Option<Token>,
) -> Result<Connection, Outage> {
    let heard_mono_ms = Arc::new(AtomicU64::new(Now::read().mono_ms));
    let heard = heard_mono_ms.clone();
    let stream: Box<dyn Stream> = Box::new(InspectReader::new(stream, move |bytes| {
        if !bytes.is_empty() {
            heard.store(Now::read().mono_ms, Ordering::Relaxed);
        }
    }));
    let mut request = ClientRequestBuilder::new(url).with_sub_protocol(SUBPROTOCOL);
    if let Some(token) = &token {
        request = request.with_header("Authorization", format!("Bearer {}", token.reveal()));
    }
    match client_async_with_config(request, stream, Some(socket::websocket_config())).await {
        Ok((socket, _)) => Ok(Connection { socket, heard_mono_ms }),
        Err(error) => Err(explain(error, token.is_some())),
    }
}

fn explain(error: Error, sent_token: bool) -> Outage {
    use OutageKind::{Rejected, Unreachable};
    match error {
        Error::Http(response) => match response.status() {
            StatusCode::UNAUTHORIZED => Rejected.because(format!(
                "{}: set {TOKEN_VARIABLE} to what `reins token NAME` prints on the runner's machine",
                if sent_token { "it refused the token (401)" } else { "it needs a token (401)" }
            )),
            StatusCode::SERVICE_UNAVAILABLE => {
                Unreachable.because("it has too many connections (503): close another console")
            }
            status => Rejected.because(format!("it answered HTTP {status}: is this a reins runner?")),
        },
        Error::Io(error) => Unreachable.because(error.to_string()),
        other => Rejected.because(format!("{other}: is this a reins runner?")),
    }
}
