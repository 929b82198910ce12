//! The server's side: accepts agents on loopback, and joins them all to one stream of lines.

mod endpoint;
mod router;

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use endpoint::Endpoint;
use futures_util::{FutureExt, StreamExt};
use hyper::{StatusCode, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use router::Router;
use tokio::{
    io::DuplexStream,
    net::TcpListener,
    sync::mpsc,
    task::{JoinSet, yield_now},
    time::sleep,
};

use super::{PIPE_BYTES, locked, message};
use crate::{lines, socket};

const PATH: &str = "/mcp";
const MAX_CONNECTIONS: usize = 256;
/// Also how long a connection may stay idle between requests.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// The wait after a failed `accept`, which mostly means that the process is out of open files.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long the last answers get to reach their agents.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

/// An HTTP error, with a JSON-RPC error as its body.
struct Refusal {
    status: StatusCode,
    code: i32,
    reason: String,
}

impl Refusal {
    fn new(status: StatusCode, reason: &str) -> Self {
        Self { status, code: message::INVALID_REQUEST, reason: reason.into() }
    }

    fn busy(reason: &str) -> Self {
        Self { code: message::NOT_DELIVERED, ..Self::new(StatusCode::SERVICE_UNAVAILABLE, reason) }
    }
}

/// Serves MCP until the stream is dropped or shut down. Returns the URL for agents, and the stream.
pub async fn listen(address: SocketAddr) -> io::Result<(String, DuplexStream)> {
    if !address.ip().is_loopback() {
        let port = address.port();
        let advice = format!("agents are served on loopback only: listen on 127.0.0.1:{port}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, advice));
    }
    let listener = TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
    })?;
    let url = format!("http://{}{PATH}", listener.local_addr()?);
    let (near, far) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(serve(listener, far));
    Ok((url, near))
}

async fn serve(listener: TcpListener, server: DuplexStream) {
    let (input, output) = tokio::io::split(server);
    let (to_server, unread) = mpsc::channel(router::MAX_UNREAD_LINES);
    let endpoint = Arc::new(Endpoint::new(Router::new(to_server)));
    let reading = async {
        let mut lines = lines::raw(input);
        while let Some(Ok(line)) = lines.next().await {
            locked(&endpoint.router).server_line(&line);
            // Let the connections write, so that a burst does not fill their queues.
            yield_now().await;
        }
    };
    let mut connections = JoinSet::new();
    tokio::select! {
        () = reading => {}
        () = accept(listener, &endpoint, &mut connections) => {}
        () = lines::write(unread, output) => {}
    }
    locked(&endpoint.router).close();
    sleep(FLUSH_TIMEOUT).await;
}

async fn accept(listener: TcpListener, endpoint: &Arc<Endpoint>, connections: &mut JoinSet<()>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    loop {
        let accepted = listener.accept().await.and_then(|(tcp, _)| socket::with_low_latency(tcp));
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok(_) if connections.len() >= MAX_CONNECTIONS => {
                tracing::warn!("closed an agent's connection, because too many are open");
            }
            Ok(tcp) => {
                let endpoint = endpoint.clone();
                let respond =
                    move |request| endpoint.clone().respond(request).map(Ok::<_, Infallible>);
                connections
                    .spawn(http.serve_connection(TokioIo::new(tcp), service_fn(respond)).map(drop));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept an agent's connection");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

#[cfg(test)]
mod tests;
