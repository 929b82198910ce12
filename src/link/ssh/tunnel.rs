//! The client's end of the tunnel to `reins proxy`, for the length of one ssh login.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream},
    sync::watch,
    task::JoinSet,
};
use tokio_tungstenite::tungstenite::http::{Request, Response};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    CHUNK_BYTES, LISTING_BYTES, WINDOW_BYTES,
    process::{LoginMode, Ssh},
    read_listing, splice,
};
use crate::{
    clock::{self, Now},
    home::SafeName,
    link::{
        Outage,
        OutageKind::Unreachable,
        address::Login,
        dial::{self, track_reads},
    },
    protocol::limits,
};

/// Long enough to log in through two jump hosts on a bad link.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// Large enough that one runner whose events go unread never blocks another's stream.
const CONNECTION_WINDOW_BYTES: u32 = 64 << 20;

/// An open tunnel. Dropping it kills `ssh`.
pub struct Tunnel {
    requests: SendRequest<Bytes>,
    /// The runners that are running on the machine. The channel closes when the tunnel ends.
    pub runners: watch::Receiver<Vec<SafeName>>,
    heard_mono_ms: Arc<AtomicU64>,
    _task: JoinSet<()>,
}

fn broken(error: impl std::fmt::Display) -> Outage {
    Unreachable.because(format!("the ssh connection broke: {error}"))
}

impl Tunnel {
    pub async fn connect(
        login: &Login,
        mode: LoginMode,
        secrets: &[String],
    ) -> Result<Self, Outage> {
        let (ssh, output, input) = Ssh::start(login, mode, secrets)?;
        let heard_mono_ms = Arc::new(AtomicU64::new(0));
        let mut output = BufReader::new(track_reads(output, &heard_mono_ms));
        let time_limit = if mode == LoginMode::Interactive { Duration::MAX } else { LOGIN_TIMEOUT };
        let runners = match tokio::time::timeout(time_limit, greeting(&mut output)).await {
            Ok(Some(runners)) => runners,
            Ok(None) => return Err(ssh.explain(login).await),
            Err(_) => {
                let cause = format!("ssh did not log in within {} s", LOGIN_TIMEOUT.as_secs());
                return Err(Unreachable.because(cause));
            }
        };
        ssh.stop_echo();
        let (requests, connection) = h2::client::Builder::new()
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .handshake(tokio::io::join(output, input))
            .await
            .map_err(broken)?;
        let (listings, _) = post(&requests, "", true)?;
        let (listed, runners) = watch::channel(runners);
        let (heard, host) = (heard_mono_ms.clone(), login.host.clone());
        tracing::info!(host, "logged in over ssh");
        let _task = JoinSet::from_iter([async move {
            tokio::select! {
                biased;
                _ = connection => {}
                _ = follow_listings(listings, listed) => {}
                () = silence(&heard) => {}
            }
            tracing::warn!(host, "the ssh tunnel ended");
            drop(ssh);
        }]);
        Ok(Self { requests, runners, heard_mono_ms, _task })
    }

    pub fn has_ended(&self) -> bool {
        self.runners.has_changed().is_err()
    }

    /// The proxy sends a line every second, so a few seconds of silence mean that the link is down.
    pub fn is_silent(&self) -> bool {
        Now::read().mono_ms >= self.heard_mono_ms.load(Ordering::Relaxed) + limits::STALE_AFTER_MS
    }

    /// Opens a stream to `runner` without waiting for the proxy's answer, which saves a stop one
    /// round trip. If the proxy cannot reach the runner, it closes the WebSocket with the reason.
    pub fn open(&self, runner: &SafeName) -> Result<DuplexStream, Outage> {
        if !self.runners.borrow().contains(runner) {
            let running: Vec<_> = self.runners.borrow().iter().map(SafeName::to_string).collect();
            let mut outage = dial::not_running();
            if !running.is_empty() {
                outage.message += &format!("; running there: {}", running.join(", "));
            }
            return Err(outage);
        }
        let (response, to) = post(&self.requests, runner.as_str(), false)?;
        let (ours, theirs) = tokio::io::duplex(CHUNK_BYTES);
        tokio::spawn(splice(theirs, to, response.map_ok(Response::into_body)));
        Ok(ours)
    }
}

fn post(
    requests: &SendRequest<Bytes>,
    name: &str,
    without_body: bool,
) -> Result<(ResponseFuture, SendStream<Bytes>), Outage> {
    let path = percent_encoding::utf8_percent_encode(name, percent_encoding::NON_ALPHANUMERIC);
    let request = Request::post(format!("http://proxy/{path}")).body(()).map_err(broken)?;
    requests.clone().send_request(request, without_body).map_err(broken)
}

async fn greeting(output: impl AsyncBufRead + Unpin) -> Option<Vec<SafeName>> {
    let mut lines = output.take(LISTING_BYTES as u64).split(b'\n');
    loop {
        let line = lines.next_segment().await.ok()??;
        if let Some(runners) = read_listing(&String::from_utf8_lossy(&line)) {
            return Some(runners);
        }
    }
}

async fn follow_listings(
    response: ResponseFuture,
    listed: watch::Sender<Vec<SafeName>>,
) -> Option<()> {
    let mut body: RecvStream = response.await.ok()?.into_body();
    let mut window = body.flow_control().clone();
    let chunks = futures_util::stream::poll_fn(|context| body.poll_data(context))
        .inspect_ok(|chunk| drop(window.release_capacity(chunk.len())))
        .map_err(std::io::Error::other);
    let codec = LinesCodec::new_with_max_length(LISTING_BYTES);
    let mut lines = FramedRead::new(StreamReader::new(chunks), codec);
    loop {
        // An empty line says that nothing has changed.
        if let Some(runners) = read_listing(&lines.next().await?.ok()?) {
            listed.send_replace(runners);
        }
    }
}

async fn silence(heard_mono_ms: &AtomicU64) {
    let deadline = || heard_mono_ms.load(Ordering::Relaxed) + limits::REDIAL_AFTER_MS;
    while Now::read().mono_ms < deadline() {
        clock::sleep_until(Some(deadline())).await;
    }
}
