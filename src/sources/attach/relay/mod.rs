//! The relay's sockets. It stands in for a rosbridge, and opens one connection to the real bridge
//! for each that the server opens. What the bridge sends passes straight through. What the server
//! sends goes to the supervisor, which decides whether it reaches the bridge.

pub mod operation;

use std::{ffi::OsString, io, net::Ipv4Addr, path::PathBuf, sync::Arc, time::Duration};

use color_eyre::eyre::{Result, eyre};
use futures_util::{SinkExt, StreamExt};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::timeout,
};
use tokio_tungstenite::{
    WebSocketStream, accept_hdr_async_with_config,
    tungstenite::{
        Message as Frame,
        handshake::server::{ErrorResponse, Request},
        http::{StatusCode, Uri},
    },
};
use tokio_util::bytes::Bytes;

use super::{effects::Peer, peers::PeerEvent};
use crate::{
    lines::MAX_LINE_BYTES,
    ros::{self, BridgeSocket},
    socket,
};

const URL_VARIABLE: &str = "REINS_RELAY_URL";
const USER_AGENT: &str = concat!("reins-relay/", env!("CARGO_PKG_VERSION"));
const OPEN_TIMEOUT: Duration = Duration::from_secs(4);
/// How long the bridge gets to read the last messages and answer the closing handshake.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_UNFORWARDED_FRAMES: usize = 4;

#[derive(Clone)]
pub struct RelayOptions {
    /// 0 for any free port.
    pub port: u16,
    pub bridge: Uri,
    /// The certificates to trust for a `wss://` bridge, in place of the system's.
    pub ca: Option<PathBuf>,
}

pub struct RelayListener {
    listener: TcpListener,
    pub port: u16,
    options: Arc<RelayOptions>,
}

impl RelayListener {
    pub async fn bind(options: &RelayOptions) -> io::Result<Self> {
        let port = options.port;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            let message = format!("the relay cannot listen on 127.0.0.1:{port}: {error}");
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })?;
        Ok(Self { port: listener.local_addr()?.port(), listener, options: options.clone().into() })
    }

    fn url(&self) -> String {
        format!("ws://127.0.0.1:{}", self.port)
    }

    pub fn variable(&self) -> (OsString, OsString) {
        (URL_VARIABLE.into(), self.url().into())
    }

    /// Puts the relay's URL in place of the bridge's, in each argument and variable that is or ends
    /// in `=` and that URL. Returns the variables that have changed.
    pub fn redirect(
        &self,
        arguments: &mut [OsString],
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> Vec<(OsString, OsString)> {
        let bridge = self.options.bridge.to_string();
        let redirected = |text: &OsString| {
            let text = text.to_str()?.trim_end_matches('/');
            let start = text.strip_suffix(bridge.trim_end_matches('/'))?;
            (start.is_empty() || start.ends_with('='))
                .then(|| (start.to_owned() + &self.url()).into())
        };
        for argument in arguments {
            *argument = redirected(argument).unwrap_or_else(|| argument.clone());
        }
        variables.filter_map(|(name, value)| Some((name, redirected(&value)?))).collect()
    }

    pub async fn accept(&self) -> io::Result<RelayConnection> {
        let stream = socket::with_low_latency(self.listener.accept().await?.0)?;
        Ok(RelayConnection { stream, options: self.options.clone() })
    }
}

pub struct RelayConnection {
    stream: TcpStream,
    options: Arc<RelayOptions>,
}

impl RelayConnection {
    /// Each end closes when its channel of lines does. The bridge's end can outlive the server's.
    pub async fn serve(
        self,
        id: u64,
        [to_client, to_bridge]: [mpsc::Receiver<Bytes>; 2],
        events: mpsc::Sender<PeerEvent>,
    ) {
        let opened = timeout(OPEN_TIMEOUT, self.open()).await;
        let opened = opened.unwrap_or_else(|_| Err(eyre!("it did not open in time")));
        let opened = opened.inspect_err(|error| tracing::debug!(%error, "nothing to relay"));
        let (client, bridge) = opened.ok().unzip();
        let (frame_sender, frames) = mpsc::channel(MAX_UNFORWARDED_FRAMES);
        let client_end = async {
            if let Some(client) = client {
                serve_client(client, Peer::Client(id), to_client, frames, &events).await;
            }
            let _ = events.send(PeerEvent::Closed(Peer::Client(id))).await;
        };
        let bridge_end = async {
            if let Some(bridge) = bridge {
                serve_bridge(bridge, Peer::Bridge(id), to_bridge, frame_sender, &events).await;
            }
            let _ = events.send(PeerEvent::Closed(Peer::Bridge(id))).await;
        };
        tokio::join!(client_end, bridge_end);
    }

    /// The bridge is dialled first, so that the server's connection fails if the bridge is down.
    async fn open(self) -> Result<(WebSocketStream<TcpStream>, BridgeSocket)> {
        if self.stream.peek(&mut [0]).await? == 0 {
            return Err(eyre!("it only checked that the port is open"));
        }
        let RelayOptions { bridge, ca, .. } = &*self.options;
        let bridge = ros::dial_for_large_messages(bridge.clone(), ca.as_deref(), USER_AGENT).await;
        let fault =
            bridge.as_ref().err().map(|error| format!("reins cannot reach rosbridge: {error:#}"));
        let answer = |request: &Request, response| {
            let (status, cause) = match fault {
                _ if is_from_a_web_page(request) => {
                    (StatusCode::FORBIDDEN, "reins does not relay for web pages".into())
                }
                Some(fault) => (StatusCode::BAD_GATEWAY, fault),
                None => return Ok(response),
            };
            let mut refusal = ErrorResponse::new(None);
            refusal.headers_mut().insert("Content-Length", cause.len().into());
            (*refusal.status_mut(), *refusal.body_mut()) = (status, Some(cause));
            Err(refusal)
        };
        let config = socket::websocket_config().max_write_buffer_size(2 * MAX_LINE_BYTES);
        let client = accept_hdr_async_with_config(self.stream, answer, Some(config)).await?;
        Ok((client, bridge?))
    }
}

/// Python's client sends the relay's own address as its `Origin`, which no web page can have.
fn is_from_a_web_page(request: &Request) -> bool {
    let url = |name| request.headers().get(name).map(|value| Uri::try_from(value.as_bytes()).ok());
    let is_own = |origin: Uri| {
        matches!(origin.host(), Some("127.0.0.1" | "localhost"))
            && url("Host").flatten().is_some_and(|host| host.authority() == origin.authority())
    };
    url("Origin").is_some_and(|origin| !origin.is_some_and(is_own))
}

fn text_frame(line: Bytes) -> Frame {
    String::from_utf8_lossy(&line).into_owned().into()
}

async fn serve_client(
    client: WebSocketStream<TcpStream>,
    peer: Peer,
    mut answers: mpsc::Receiver<Bytes>,
    mut from_bridge: mpsc::Receiver<Frame>,
    events: &mpsc::Sender<PeerEvent>,
) {
    let (mut sink, mut frames) = client.split();
    let reading = async {
        while let Some(Ok(frame)) = frames.next().await {
            if frame.is_text() || frame.is_binary() {
                let _ = events.send(PeerEvent::Line(peer, frame.into_data())).await;
            }
        }
    };
    let writing = async {
        while let Some(frame) = tokio::select! {
            biased;
            answer = answers.recv() => answer.map(text_frame),
            frame = from_bridge.recv() => frame,
        } {
            // After a failed write, what the server had sent before it left must still be read.
            let _ = sink.send(frame).await;
        }
    };
    tokio::select! {
        () = reading => {}
        () = writing => {}
    }
}

async fn serve_bridge(
    bridge: BridgeSocket,
    peer: Peer,
    mut operations: mpsc::Receiver<Bytes>,
    to_client: mpsc::Sender<Frame>,
    events: &mpsc::Sender<PeerEvent>,
) {
    let (mut sink, mut frames) = bridge.split();
    let writing = async {
        while let Some(operation) = operations.recv().await
            && sink.send(text_frame(operation)).await.is_ok()
        {}
        let closing = async {
            let _ = sink.close().await;
            std::future::pending::<()>().await
        };
        let _ = timeout(CLOSE_TIMEOUT, closing).await;
    };
    let reading = async {
        while let Some(Ok(frame)) = frames.next().await {
            if let Frame::Text(text) = &frame
                && text.contains("\"action_result\"")
            {
                let _ = events.send(PeerEvent::Line(peer, text.clone().into())).await;
            }
            if frame.is_text() || frame.is_binary() {
                let _ = to_client.send(frame).await;
            }
        }
    };
    tokio::select! {
        biased;
        () = writing => {}
        () = reading => {}
    }
}
