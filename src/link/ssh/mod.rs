//! Runners on another machine, through one `ssh` whose far end is `reins proxy`.
//!
//! The proxy prints a line that lists the machine's runners. After it the two ends speak HTTP/2,
//! for its streams and its flow control: `/` repeats the listing, and `/NAME` carries the frames
//! of a WebSocket that the proxy has opened to that runner.

mod machine;
mod process;
pub mod proxy;
mod tunnel;

use std::{future::poll_fn, io};

use bytes::{Bytes, BytesMut};
use h2::{RecvStream, SendStream};
pub use machine::{Listed, Machine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{home::SafeName, socket::Stream};

/// The first word of every listing. Anything that a login script prints before it is skipped.
const GREETING: &str = "reins-proxy/1";
/// Limits the size of one listing, and of the output that may come before the first.
const LISTING_BYTES: usize = 128 << 10;
/// The HTTP/2 window for one runner. Without it, ssh would buffer 2 MiB of events ahead of a stop's
/// answer. Compressed, this much takes about half a second at 64 kbit/s.
const WINDOW_BYTES: u32 = 16 << 10;
const CHUNK_BYTES: usize = 4 << 10;

fn listing(runners: &[SafeName]) -> String {
    runners.iter().fold(GREETING.into(), |line, name| format!("{line} {name}"))
}

fn read_listing(line: &str) -> Option<Vec<SafeName>> {
    let (_, names) = line.split_once(GREETING)?;
    Some(names.split_whitespace().filter_map(|name| name.parse().ok()).collect())
}

/// Sends `bytes` as the other end makes room. `send_data` alone would buffer without limit.
async fn send_all(to: &mut SendStream<Bytes>, mut bytes: Bytes) -> io::Result<()> {
    while !bytes.is_empty() {
        to.reserve_capacity(bytes.len());
        while to.capacity() == 0 {
            let room = poll_fn(|context| to.poll_capacity(context)).await;
            room.ok_or(io::ErrorKind::BrokenPipe)?.map_err(io::Error::other)?;
        }
        let part = bytes.split_to(to.capacity().min(bytes.len()));
        to.send_data(part, false).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Copies bytes both ways between `stream` and an HTTP/2 stream, until both directions end.
async fn splice(
    stream: impl Stream,
    mut to: SendStream<Bytes>,
    from: impl Future<Output = Result<RecvStream, h2::Error>>,
) -> io::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(stream);
    let outward = async {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            if reader.read_buf(&mut chunk).await.unwrap_or(0) == 0 {
                return to.send_data(Bytes::new(), true).map_err(io::Error::other);
            }
            send_all(&mut to, chunk.freeze()).await?;
        }
    };
    let inward = async {
        let mut from = from.await.map_err(io::Error::other)?;
        while let Some(chunk) = from.data().await.transpose().map_err(io::Error::other)? {
            // Ignore a failed write, so that the last bytes read from `stream` are still sent.
            drop(writer.write_all(&chunk).await);
            from.flow_control().release_capacity(chunk.len()).map_err(io::Error::other)?;
        }
        drop(writer.shutdown().await);
        Ok(())
    };
    tokio::try_join!(outward, inward).map(drop)
}
