//! The TCP and WebSocket settings that runners and clients share.

use std::io;

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_tungstenite::tungstenite::{http::Uri, protocol::WebSocketConfig};

use crate::protocol::limits;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The most unsent data that the kernel may buffer. An urgent message has to wait behind all of it.
const UNSENT_BYTES: u32 = 8 << 10;

pub fn is_tls(url: &Uri) -> bool {
    matches!(url.scheme_str(), Some("wss" | "https"))
}

/// The host of `url` without an IPv6 address's brackets, as a resolver or `ssh` expects it.
pub fn bare_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub async fn connect(url: &Uri) -> io::Result<TcpStream> {
    let port = url.port_u16().unwrap_or(if is_tls(url) { 443 } else { 80 });
    TcpStream::connect((bare_host(url), port)).await.and_then(with_low_latency)
}

pub fn with_low_latency(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    let socket = socket2::SockRef::from(&stream);
    // Linux can limit only the unsent data, at no cost in throughput. Other systems limit the whole
    // send buffer instead.
    #[cfg(target_os = "linux")]
    socket.set_tcp_notsent_lowat(UNSENT_BYTES)?;
    #[cfg(not(target_os = "linux"))]
    socket.set_send_buffer_size(4 * UNSENT_BYTES as usize)?;
    Ok(stream)
}

pub fn websocket_config() -> WebSocketConfig {
    WebSocketConfig::default()
        // The read buffer is small because tungstenite zeroes all of it on each read.
        .read_buffer_size(16 << 10)
        .write_buffer_size(0)
        .max_write_buffer_size(2 * limits::MESSAGE_BYTES)
        .max_message_size(Some(limits::MESSAGE_BYTES))
        .max_frame_size(Some(limits::MESSAGE_BYTES))
}
