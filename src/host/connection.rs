//! Serves one client. Reading never waits for writing, so even a backed-up client can send a stop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        protocol::{CloseFrame, frame::coding::CloseCode},
    },
};

use super::{hub::Frame, shared_hub::SharedHub, tokens::Tokens};
use crate::{home::Token, protocol::Access, socket::Stream};

/// A slow client must read all the events already sent to it before it sees the close frame.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Admitted {
    pub token: Token,
    pub access: Access,
    pub tokens: Arc<Tokens>,
}

struct Registration(u64, Arc<SharedHub>);

impl Drop for Registration {
    fn drop(&mut self) {
        self.1.update(|hub, _| hub.disconnect(self.0));
    }
}

fn close(code: CloseCode, reason: &'static str) -> Option<CloseFrame> {
    Some(CloseFrame { code, reason: reason.into() })
}

pub async fn serve(
    socket: WebSocketStream<impl Stream>,
    client: u64,
    Admitted { token, access, tokens }: Admitted,
    heard_mono_ms: Arc<AtomicU64>,
    shared_hub: Arc<SharedHub>,
) {
    shared_hub.update(|hub, _| hub.connect(client, access));
    let registration = Registration(client, shared_hub.clone());
    let (mut sink, mut incoming) = socket.split();
    let reading = async {
        loop {
            match incoming.next().await? {
                Ok(Message::Text(text)) => shared_hub.update(|hub, now| {
                    heard_mono_ms.store(now.mono_ms, Ordering::Relaxed);
                    hub.receive(client, &text, now);
                }),
                Ok(Message::Binary(_)) => return close(CloseCode::Unsupported, "send text frames"),
                Ok(_) => {}
                Err(Error::Capacity(_)) => {
                    return close(CloseCode::Size, "a message is at most 4 MiB");
                }
                Err(error) => {
                    tracing::debug!(client, %error, "reading from a client failed");
                    return None;
                }
            }
            // Yield, or a burst of buffered frames would keep the source's task from running.
            tokio::task::yield_now().await;
        }
    };
    let writing = async {
        let mut changed = shared_hub.changed.subscribe();
        loop {
            match shared_hub.update_quietly(|hub| hub.next_frame(client)) {
                Some(Frame::Text(text)) => sink.send(text.into()).await.ok()?,
                Some(Frame::TooSlow) => return close(CloseCode::Again, "this client is too slow"),
                None if shared_hub.has_exited() => {
                    return close(CloseCode::Away, "the runner has exited");
                }
                None => changed.changed().await.ok()?,
            }
        }
    };
    let close_frame = tokio::select! {
        biased;
        () = tokens.revoked(&token) => close(CloseCode::Policy, "the token was revoked"),
        close_frame = reading => close_frame,
        close_frame = writing => close_frame,
    };
    let reason = close_frame.as_ref().map_or("its connection ended", |frame| &frame.reason);
    tracing::info!(client, reason, "client disconnected");
    drop(registration);
    let closing = async {
        // If the client closed first this send fails, and the flush answers its close frame.
        let _ = sink.send(Message::Close(close_frame)).await;
        let _ = sink.flush().await;
        let mut stream = sink.reunite(incoming).ok()?.into_inner();
        stream.shutdown().await.ok()?;
        // Closing with bytes unread would reset the connection and lose the close frame.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok()
    };
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
}
