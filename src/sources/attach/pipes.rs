//! Lines to and from the agent, the server and the hooks, each on a task of its own.

use futures_util::StreamExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
};
use tokio_util::bytes::Bytes;

/// A peer with this many lines unread has stopped reading.
const MAX_UNWRITTEN: usize = 4_096;

/// Sends each line, without its `\n`, and then `None`: at the end of the input, on an error, and on
/// a line over the limit, after which the stream could no longer be passed on unchanged.
pub async fn read<P: Copy>(
    peer: P,
    input: impl AsyncRead + Unpin,
    lines: mpsc::Sender<(P, Option<Bytes>)>,
) {
    let mut frames = crate::lines::raw(input);
    while let Some(Ok(line)) = frames.next().await
        && lines.send((peer, Some(line))).await.is_ok()
    {}
    let _ = lines.send((peer, None)).await;
}

/// The future writes what is sent until the sender is dropped or the output breaks.
pub fn writer(
    mut output: impl AsyncWrite + Unpin,
) -> (mpsc::Sender<Bytes>, impl Future<Output = ()>) {
    let (sender, mut lines) = mpsc::channel::<Bytes>(MAX_UNWRITTEN);
    let writing = async move {
        while let Some(line) = lines.recv().await
            && output.write_all(&[&line, &b"\n"[..]].concat()).await.is_ok()
            && output.flush().await.is_ok()
        {}
    };
    (sender, writing)
}
