//! `reins proxy`, the far end of the tunnel: serves this machine's runners on stdin and stdout.

use std::{io, time::Duration};

use bytes::Bytes;
use h2::{Ping, PingPong, RecvStream, SendStream};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
    task::JoinSet,
};
use tokio_tungstenite::tungstenite::{
    http::{Request, Response},
    protocol::{
        CloseFrame,
        frame::{Frame, coding::CloseCode},
    },
};

use super::{WINDOW_BYTES, listing, send_all, splice};
use crate::{
    home::{Home, SafeName},
    link::{Outage, OutageKind, dial},
    protocol::{limits, rpc::Role},
    socket,
};

const MAX_STREAMS: u32 = 5_000;
/// sshd can take hours to notice a client that has vanished.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest reason that fits in a WebSocket close frame.
const REASON_BYTES: usize = 123;

/// Serves until the client disconnects. Each runner is reached with its own token for `role`.
pub async fn serve(home: Home, role: Role) -> io::Result<()> {
    let mut output = tokio::io::stdout();
    output.write_all(format!("{}\n", listing(&home.running())).as_bytes()).await?;
    output.flush().await?;
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        .handshake(tokio::io::join(tokio::io::stdin(), output));
    let mut connection =
        tokio::time::timeout(CLIENT_TIMEOUT, handshake).await?.map_err(io::Error::other)?;
    let mut client_gone = std::pin::pin!(until_unanswered(connection.ping_pong()));
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            accepted = connection.accept() => {
                let Some(Ok((request, mut respond))) = accepted else { return Ok(()) };
                if let Ok(to) = respond.send_response(Response::new(()), false) {
                    streams.spawn(answer(request, to, home.clone(), role));
                }
            }
            Some(_) = streams.join_next() => {}
            _ = &mut client_gone => return Ok(()),
        }
    }
}

async fn until_unanswered(pings: Option<PingPong>) -> Option<()> {
    let mut pings = pings?;
    loop {
        tokio::time::sleep(CLIENT_TIMEOUT / 4).await;
        tokio::time::timeout(CLIENT_TIMEOUT, pings.ping(Ping::opaque())).await.ok()?.ok()?;
    }
}

async fn answer(
    request: Request<RecvStream>,
    mut to: SendStream<Bytes>,
    home: Home,
    role: Role,
) -> io::Result<()> {
    let path = request.uri().path().trim_start_matches('/');
    let name = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    if name.is_empty() {
        return keep_listing(to, &home).await;
    }
    let name: SafeName = name.parse().map_err(io::Error::other)?;
    match dial::with_timeout(connect(&home, &name, role)).await {
        Ok(stream) => splice(stream, to, async { Ok(request.into_body()) }).await,
        Err(Outage { message, .. }) => {
            let reason = message[..message.floor_char_boundary(REASON_BYTES)].into();
            let mut frame = Vec::new();
            let close = Frame::close(Some(CloseFrame { code: CloseCode::Again, reason }));
            close.format(&mut frame).map_err(io::Error::other)?;
            to.send_data(frame.into(), true).map_err(io::Error::other)
        }
    }
}

async fn keep_listing(mut to: SendStream<Bytes>, home: &Home) -> io::Result<()> {
    let mut last = String::new();
    loop {
        let now = listing(&home.running());
        let line = if now == last { "\n".into() } else { format!("{now}\n") };
        send_all(&mut to, line.into()).await?;
        last = now;
        tokio::time::sleep(Duration::from_millis(limits::PING_EVERY_MS)).await;
    }
}

/// Connects to a runner and does the handshake. No bytes are lost, as a runner never sends first.
async fn connect(home: &Home, name: &SafeName, role: Role) -> Result<TcpStream, Outage> {
    let (url, listing) = dial::local_runner(home, name)?;
    let connecting = async {
        let address = url.authority().map_or("", |authority| authority.as_str());
        let address: std::net::SocketAddr = address.parse().map_err(io::Error::other)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // A small buffer makes events wait in the runner, where a reply can go ahead of them.
        socket.set_recv_buffer_size(WINDOW_BYTES / 2)?;
        socket::with_low_latency(socket.connect(address).await?)
    };
    let stream =
        connecting.await.map_err(|error| OutageKind::Unreachable.because(error.to_string()))?;
    Ok(dial::handshake(stream, url, Some(listing.token(role)), None).await?.into_inner())
}
