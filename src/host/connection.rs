//! One client's socket. Reading never waits for writing, so a stop is heard from a clogged client.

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

use super::{hub::Frame, shared_hub::SharedHub};
use crate::{protocol::rpc::Role, socket::Stream};

/// A slow client has to read its backlog before it can read why it was closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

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
    role: Role,
    heard_mono_ms: Arc<AtomicU64>,
    shared_hub: Arc<SharedHub>,
) {
    shared_hub.update(|hub, _| hub.connect(client, role));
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
                Err(_) => return None,
            }
            // Frames that are already buffered would otherwise keep the source from its orders.
            tokio::task::yield_now().await;
        }
    };
    let writing = async {
        let mut changed = shared_hub.changed.subscribe();
        loop {
            match shared_hub.next_frame(client) {
                Some(Frame::Text(text)) => sink.send(text.into()).await.ok()?,
                Some(Frame::TooSlow) => return close(CloseCode::Again, "this client is too slow"),
                None if shared_hub.has_exited() => {
                    return close(CloseCode::Away, "the runner has exited");
                }
                None => changed.changed().await.ok()?,
            }
        }
    };
    let farewell = tokio::select! {
        biased;
        farewell = reading => farewell,
        farewell = writing => farewell,
    };
    drop(registration);
    let closing = async {
        // If the client closed first this fails, and the flush sends the reply to its frame.
        let _ = sink.send(Message::Close(farewell)).await;
        let _ = sink.flush().await;
        let mut stream = sink.reunite(incoming).ok()?.into_inner();
        stream.shutdown().await.ok()?;
        // Closing with bytes unread would reset the connection and lose the close frame.
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok()
    };
    let _ = tokio::time::timeout(CLOSE_TIMEOUT, closing).await;
}
